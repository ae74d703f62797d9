"""Five ways to write one work-sharing loop, over an array that is dealt out cyclically.

A naive compiler turns the first two into the next two, in which every thread goes through every
index and tests it. A good one turns them into the last. Compare the times at opt=0 and opt=3: the
optimiser can help only where the loop says what it means.
"""

from __future__ import annotations

import numpy as np

from pgaslab import upc
from pgaslab.kernels.compiling import Compiler
from pgaslab.kernels.report import Report, Stopwatch, check_size
from pgaslab.kernels.spread import everywhere, total


def forall_by_index(a: upc.SharedArray) -> None:
    """`forall`, with iteration i on thread `i % THREADS`."""
    for i in upc.forall(range(len(a))):
        a[i] += i


def forall_by_address(a: upc.SharedArray) -> None:
    """`forall`, with iteration i on the thread that has `a[i]`."""
    for i in upc.forall(range(len(a)), affinity=a):
        a[i] += i


def for_testing_index(a: upc.SharedArray) -> None:
    """A plain loop in which every thread tests every index."""
    for i in range(len(a)):
        if i % upc.THREADS == upc.MYTHREAD:
            a[i] += i


def for_testing_address(a: upc.SharedArray) -> None:
    """A plain loop in which every thread asks for every element's owner."""
    for i in range(len(a)):
        if a.owner(i) == upc.MYTHREAD:
            a[i] += i


def for_without_overhead(a: upc.SharedArray) -> None:
    """A plain loop that steps through the thread's own indices only."""
    for i in range(upc.MYTHREAD, len(a), upc.THREADS):
        a[i] += i


VARIANTS = (
    forall_by_index,
    forall_by_address,
    for_testing_index,
    for_testing_address,
    for_without_overhead,
)


def run(size: int = 2**22, opt: int | None = None) -> Report:
    """Time loops of `size` iterations at the level `opt`, or at levels 0 and 3.

    `seconds` is for `forall_by_address` at the highest level. The result is the array's sum.
    """
    check_size(size, "the number of iterations", most=2**32)
    levels = (0, 3) if opt is None else (opt,)
    a, expected = upc.shared(size, np.int64), np.arange(upc.MYTHREAD, size, upc.THREADS)
    compiler, verified, seconds = Compiler(), True, {}
    for variant in VARIANTS:
        for level in levels:
            compiled = compiler(variant, level, a)
            a.local[:] = 0
            with Stopwatch() as watch:
                compiled(a)
            verified &= everywhere(np.array_equal(a.local, expected))
            seconds[variant, level] = watch.seconds

    table = [
        {"loop": variant.__name__} | {f"opt={k}": 1e3 * seconds[variant, k] for k in levels}
        for variant in VARIANTS
    ]
    return Report(
        "forall", size, seconds[forall_by_address, levels[-1]], total(a.local.sum()), verified,
        size / 1e6, "Miteration", levels[-1], compiler.seconds(), {"Milliseconds": table},
    )  # fmt: skip


if __name__ == "__main__":
    run().show()
