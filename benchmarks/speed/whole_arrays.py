"""Operations on whole shared arrays on 2 PEs, against NumPy on the same elements."""

from __future__ import annotations

import resource
import sys
import time
from typing import Any

import numpy as np

import pgaslab
from pgaslab import upc
from pgaslab.measure.bench.ratios import Times, estimate, ratio
from pgaslab.probes.cases import rotated
from pgaslab.units import format_duration, format_size
from speed import Result
from speed.operations import timed

_ELEMENTS = 8 << 20
_ROUNDS = 15
_ORDER = 2048
#: Our statement, and the same on each thread's part.
_CASES = {
    "add": ("C = A + B", "c = A.local + B.local"),
    "sum": ("A.sum()", "A.local.sum()"),
}
_GROWING = ("C = A + B", "A.sum()", "C = A.cumsum()", "C = A.redistribute(1)", "C = np.sort(A)")


def _filled(shape: Any, block: Any) -> upc.SharedArray:
    array = upc.shared(shape, block=block)
    np.random.default_rng(upc.MYTHREAD).random(out=array.local)
    return array


def _time(statements: tuple[str, ...], shape: Any, block: Any, rounds: int) -> dict[str, Times]:
    """Time each statement until all threads have finished it, from its first call on."""
    names = {"np": np, "A": _filled(shape, block), "B": _filled(shape, block)}
    codes = {statement: compile(statement, "<timed>", "exec") for statement in statements}
    times: dict[str, Times] = {statement: [] for statement in statements}
    for repeat in range(rounds):
        for statement in rotated(list(statements), repeat):
            upc.barrier()
            start = time.perf_counter()
            exec(codes[statement], names)
            upc.barrier()
            times[statement].append(time.perf_counter() - start)
    return times


def _times(*arguments: Any) -> dict[str, Times]:
    with pgaslab.Lab(2) as lab:
        times: dict[str, Times] = lab.run(_time, *arguments).values[0]
    return times


def against_local(case: str) -> Result:
    ours, theirs = _times(_CASES[case], _ELEMENTS, "*", _ROUNDS + 1).values()
    first = "; ".join(
        f"call {k + 1}: {format_duration(ours[k])} and {format_duration(theirs[k])}"
        for k in range(2)
    )
    return Result(
        ratio(ours[1:], theirs[1:]), f"{timed(ours[1:])}; local {timed(theirs[1:])}; {first}"
    )


def growth() -> Result:
    """The worst of several operations: the time for ten times the data, beyond the caches."""
    figures = {}
    for statement in _GROWING:
        small, large = (_times((statement,), n, "*", 5)[statement][2:] for n in (5 << 20, 50 << 20))
        figures[statement] = ratio(large, small)
    worst = max(figures.values(), key=lambda figure: figure.median)
    return Result(
        worst, "; ".join(f"`{text}` {each.median:.1f}x" for text, each in figures.items())
    )


def _growth_of_peak() -> int:
    def peak() -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    before = peak()
    a, b = _filled(_ELEMENTS, "*"), _filled(_ELEMENTS, "*")
    for _ in range(3):
        a + b
    return peak() - before


def peak_memory() -> Result:
    with pgaslab.Lab(2) as lab:
        peak, arrays = sum(lab.run(_growth_of_peak).values), 3 * 8 * _ELEMENTS
    return Result(
        estimate([peak / arrays]), f"{format_size(peak)}; the arrays {format_size(arrays)}"
    )


def product() -> Result:
    """NumPy's time over ours. NumPy's threads have all the cores that the PEs share."""
    a, b = np.random.default_rng(0).random((2, _ORDER, _ORDER))
    ours: Times = []
    theirs: Times = []
    for _ in range(3):
        ours += _times(("C = A @ B",), (_ORDER, _ORDER), ("*", "*"), 5)["C = A @ B"][2:]
        for _ in range(3):
            start = time.perf_counter()
            a @ b
            theirs.append(time.perf_counter() - start)
        # BLAS's threads spin for a while after a call.
        time.sleep(0.3)
    return Result(ratio(theirs, ours), f"{timed(ours)}; NumPy {timed(theirs)}")
