"""Single operations, against the peers, a local copy and NumPy."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import pgaslab
from pgaslab.measure.bench.comparison import Comparison
from pgaslab.measure.bench.job import OURS
from pgaslab.measure.bench.peers import Peer
from pgaslab.measure.bench.plan import BenchPlan
from pgaslab.measure.bench.ratios import Times, estimate, lead_over, ratio, times_of
from pgaslab.measure.hardware import cache_bytes
from pgaslab.probes.cases import Case, rotated
from pgaslab.probes.ours import time_cases
from pgaslab.units import format_duration, format_rate, format_size
from speed import Result, Unavailable

ROUNDS = 31
_SECONDS = 0.005
_PUT = Case("put_only", target=1)

#: What `targets.py` prints under the table: peers' versions, and why one dropped out.
remarks: dict[str, None] = {}


def timed(times: Times) -> str:
    return format_duration(estimate(times).median)


@contextmanager
def _on_cores(count: int | None) -> Iterator[None]:
    if count is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@cache
def _compare(
    n: int, group: tuple[Case, ...], peers: tuple[Peer, ...] = (), cores: int | None = None
) -> dict[Case, dict[str, Times]]:
    with _on_cores(cores):
        sweep = Comparison(BenchPlan(n, [list(group)], ROUNDS, _SECONDS), peers).run(progress=False)
    for versions in sweep.machine.get("peers", {}).values():
        remarks["peer: " + ", ".join(map(" ".join, versions.items()))] = None
    remarks.update(dict.fromkeys(sweep.notes))
    return times_of(sweep)


def against_peers(
    peers: tuple[Peer, ...], case: Case, n: int, cores: int | None = None, only: str | None = None
) -> Result:
    """How many times as fast we are as the faster peer, or as the one called `only`."""
    libraries = dict(_compare(n, (case,), peers, cores)[case]) if peers else {OURS: []}
    ours = libraries.pop(OURS)
    rivals = {name: times for name, times in libraries.items() if only in (None, name)}
    if not rivals:
        raise Unavailable(f"needs {only or 'a peer'}")
    others = ", ".join(f"{name} {timed(times)}" for name, times in rivals.items())
    rate = f" ({format_rate(case.nbytes / estimate(ours).median / 1e9)})"
    detail = timed(ours) + (rate if case.is_delivered and case.nbytes > 8 else "")
    return Result(lead_over(rivals, ours), f"{detail}; {others}")


def against_copy(op: str, sizes: list[int]) -> Result:
    """Our rate over a local copy's, at whichever of `sizes` it is lowest."""
    if not sizes:
        raise Unavailable("every size fits in this CPU's cache")
    results = []
    for size in sizes:
        group = (Case("put", size, target=1), Case("get", size, target=1), Case("copy", size))
        times = {case.op: by_library[OURS] for case, by_library in _compare(2, group).items()}
        ours, copy = (size / estimate(times[name]).median / 1e9 for name in (op, "copy"))
        where = f"lowest at {format_size(size)}: " if len(sizes) > 1 else ""
        detail = f"{where}{ours:.3g} GB/s; copy {copy:.3g} GB/s"
        results.append(Result(ratio(times["copy"], times[op]), detail))
    return min(results, key=lambda result: result.figure.median)


def put_against_store() -> Result:
    times = _compare(2, (_PUT, Case("store")))
    put, store = times[_PUT][OURS], times[Case("store")][OURS]
    return Result(ratio(put, store), f"{timed(put)}; NumPy {timed(store)}")


def traced_put() -> Result:
    times: dict[bool, Times] = {True: [], False: []}
    with pgaslab.Lab(2) as lab:
        for repeat in range(ROUNDS):
            for trace in rotated(list(times), repeat):
                run = lab.run(time_cases, [_PUT], 3, _SECONDS, cache_bytes(), trace=trace)
                times[trace].append(
                    estimate([sample[-1].seconds for sample in run.values[0]]).median
                )
    traced, untraced = times[True], times[False]
    return Result(ratio(traced, untraced), f"{timed(traced)}; untraced {timed(untraced)}")
