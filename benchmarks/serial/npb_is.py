"""NAS IS. The result is every value's rank after the last iteration."""

from time import perf_counter

import numpy as np

from serial.npb import draws

CLASSES = {"S": (2**16, 2**11), "W": (2**20, 2**16), "A": (2**23, 2**19)}


def run(size: str) -> tuple[np.ndarray, float]:
    n, bound = CLASSES[size]
    keys = (bound / 4 * draws(0, 4 * n).reshape(n, 4).sum(axis=1)).astype(np.int32)
    start = perf_counter()
    for t in range(1, 11):
        keys[t], keys[t + 10] = t, bound - t
        copies = np.bincount(keys, minlength=bound)
        ranks = copies.cumsum() - copies
    return ranks, perf_counter() - start
