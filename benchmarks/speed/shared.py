"""UPC's shared arrays, against NumPy on private memory."""

from __future__ import annotations

import timeit
from functools import cache

import numpy as np

import pgaslab
from pgaslab import upc
from pgaslab.measure.bench.ratios import Times, ratio
from pgaslab.probes.cases import rotated
from speed import Result
from speed.operations import ROUNDS, timed

_ELEMENTS = 1 << 21
_STRIDED = "out = np.empty(a.size)\nfor t, part in enumerate(parts): out[t :: len(parts)] = part"
#: Our statement, NumPy's, and how often to repeat them in a sample.
_CASES = {
    "read": ("blocked[i]", "a[i]", 20_000),
    "write": ("blocked[i] = 1.5", "a[i] = 1.5", 20_000),
    "blocked": ("blocked[:]", "a.copy()", 2),
    "cyclic": ("cyclic[:]", _STRIDED, 2),
}


def _time_on_thread_0() -> dict[str, Times]:
    a = np.ones(_ELEMENTS)
    names = {"np": np, "a": a, "i": _ELEMENTS - 1, "parts": np.split(a, upc.THREADS)}
    names |= {"blocked": upc.shared(_ELEMENTS, block="*"), "cyclic": upc.shared(_ELEMENTS)}
    times: dict[str, Times] = {}
    for *statements, number in _CASES.values() if upc.MYTHREAD == 0 else ():
        for repeat in range(ROUNDS):
            for statement in rotated(statements, repeat):
                seconds = timeit.timeit(statement, globals=names, number=number)
                times.setdefault(statement, []).append(seconds / number)
    return times


@cache
def _times() -> dict[str, Times]:
    with pgaslab.Lab(2) as lab:
        times: dict[str, Times] = lab.run(_time_on_thread_0, trace=False).values[0]
    return times


def against_numpy(case: str, cost: bool) -> Result:
    """Our time over NumPy's if the figure is a `cost`, and else NumPy's over ours."""
    ours, theirs = (_times()[statement] for statement in _CASES[case][:2])
    figure = ratio(ours, theirs) if cost else ratio(theirs, ours)
    return Result(figure, f"{timed(ours)}; NumPy {timed(theirs)}")
