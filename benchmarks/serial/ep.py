"""NAS EP."""

from time import perf_counter

import numpy as np

from serial.npb import draws

CLASSES = {"S": 2**24, "W": 2**25, "A": 2**28}
BATCH = 2**16


def run(size: str) -> tuple[list[float], float]:
    start = perf_counter()
    sums, rings = np.zeros(2), np.zeros(10, int)
    for first in range(0, CLASSES[size], BATCH):
        x, y = 2 * draws(2 * first, 2 * BATCH, 271828183).reshape(-1, 2).T - 1
        t = x * x + y * y
        inside = np.flatnonzero(t <= 1)
        stretch = np.sqrt(-2 * np.log(t[inside]) / t[inside])
        x, y = x[inside] * stretch, y[inside] * stretch
        sums += x.sum(), y.sum()
        rings += np.bincount(np.maximum(abs(x), abs(y)).astype(int), minlength=10)
    return sums.tolist(), perf_counter() - start
