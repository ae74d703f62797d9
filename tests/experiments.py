"""Experiments with made-up samples, whose medians are known."""

from itertools import combinations, product

from pgaslab.host.topology import Place
from pgaslab.results.experiment import Experiment, Sample
from pgaslab.results.studies import Pairs, Roofline

SPREAD = [0.96, 1.04, 0.97, 1.03, 0.98, 1.02, 0.99, 1.01, 1]


def filled(kind, points, seconds, work, label="", spread=SPREAD):
    result = kind(points, len(points) * len(spread), label)
    rows = [
        Sample(k, repeat, seconds(**point) * factor, work(**point), 0.0)
        for repeat, factor in enumerate(spread)
        for k, point in enumerate(points)
    ]
    result._add(rows, len(rows))
    result.finished = True
    return result


def made_up(vary, seconds, bytes=float("nan"), label=""):
    points = [dict(zip(vary, each, strict=True)) for each in product(*vary.values())]
    return filled(Experiment, points, seconds, lambda **_: bytes, label)


def pairs():
    """16 PEs, dealt round two hosts, each with two NUMA nodes of two caches."""

    def place(pe):
        cache = pe // 2 % 2 * 4 + pe // 4 % 2 * 2
        return Place("ab"[pe % 2], cache + pe // 8, cache + pe // 8, pe // 2 % 2, ((3, cache),))

    def seconds(origin, target, bytes):
        apart = origin ^ target
        latency = 2e-6 if apart & 1 else 2e-7 if apart & 2 else 1e-7 if apart & 4 else 5e-8
        return latency if bytes == 8 else latency**0.5 / 5

    points = [
        {"origin": a, "target": b, "bytes": size}
        for a, b in combinations(range(16), 2)
        for size in (8, 1 << 20)
    ]
    result = filled(Pairs, points, seconds, lambda bytes, **_: bytes, spread=[0.9, 1, 1.1])
    result._details["places"] = [(pe, place(pe)) for pe in range(16)]
    return result


def roofline():
    """Each PE has 10 GB/s and 50 GFLOP/s at best."""
    rates = {"copy": 8e9, "triad": 10e9, "peak": 50e9}
    points = [{"pes": pes, "loop": loop} for pes in (1, 2) for loop in rates]
    result = filled(
        Roofline, points, lambda **_: 1, lambda pes, loop: pes * rates[loop], spread=[1, 1.1, 1.2]
    )
    result._details = {"kernels": [], "instructions": "AVX2"}
    return result
