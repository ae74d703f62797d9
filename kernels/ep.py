"""NAS EP: Gaussian random numbers by the polar method. It is embarrassingly parallel.

The pairs of random numbers come in batches, which go to the threads cyclically. Each thread jumps
to its batches' places in the stream, and the only communication is the sum at the end.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pgaslab import upc
from pgaslab.kernels import npb
from pgaslab.kernels.compiling import Compiler
from pgaslab.kernels.npb import MODULUS, MULTIPLIER
from pgaslab.kernels.report import Report, Stopwatch
from pgaslab.kernels.spread import total

#: The number of pairs, and the official sums of x and of y.
CLASSES = {
    "S": (2**24, -3.247834652034740e3, -6.958407078382297e3),
    "W": (2**25, -2.863319731645753e3, -6.320053679109499e3),
    "A": (2**28, -4.295875165629892e3, -1.580732573678431e4),
}
SEED, BATCH = 271828183, 2**16


def add_batch(state: int, sums: NDArray[np.float64], rings: NDArray[np.int64]) -> None:
    """Add up one batch's Gaussian pairs, and count those in each square ring round the origin."""
    sum_x = sum_y = 0.0
    for _ in range(BATCH):
        state = (state * MULTIPLIER) & (MODULUS - 1)
        x = 2 * state / MODULUS - 1
        state = (state * MULTIPLIER) & (MODULUS - 1)
        y = 2 * state / MODULUS - 1
        t = x * x + y * y
        if t <= 1:
            factor = math.sqrt(-2 * math.log(t) / t)
            sum_x += x * factor
            sum_y += y * factor
            rings[int(max(abs(x), abs(y)) * factor)] += 1
    sums[0] += sum_x
    sums[1] += sum_y


def run(size: str = "S", opt: int = 3) -> Report:
    """Run class S, W or A. The result is the sums of x and of y."""
    pairs, *official = npb.problem(CLASSES, size)
    sums, rings = np.zeros(2), np.zeros(10, np.int64)
    compiler = Compiler()
    compiled = compiler(add_batch, opt, SEED, sums, rings)
    with Stopwatch() as watch:
        for batch in upc.forall(range(pairs // BATCH)):
            compiled(npb.state(2 * BATCH * batch, SEED), sums, rings)
        result, counts = total(sums), total(rings)

    verified = all(npb.agrees(*pair, 1e-8) for pair in zip(result, official, strict=True))
    table = [{"ring": ring, "pairs": count} for ring, count in enumerate(counts) if count]
    return Report(
        "ep", size, watch.seconds, result, verified, 2 * pairs / 1e6, "Mop",
        opt, compiler.seconds(), {"Gaussian pairs": table},
    )  # fmt: skip


if __name__ == "__main__":
    run().show()
