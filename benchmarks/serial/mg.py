"""NAS MG."""

from time import perf_counter

import numpy as np

from serial.npb import draws

CLASSES = {"S": 32, "W": 128, "A": 256}
OPERATOR = (-8 / 3, 0, 1 / 6, 1 / 12)
SMOOTHER = (-3 / 8, 1 / 32, -1 / 64, 0)
RESTRICTION = (1 / 2, 1 / 4, 1 / 8, 1 / 16)


def stencil(grid: np.ndarray, weights: tuple[float, ...]) -> np.ndarray:
    if len(weights) == 1:
        return weights[0] * grid
    axis = len(weights) - 2
    beside = np.roll(grid, 1, axis) + np.roll(grid, -1, axis)
    return stencil(grid, weights[:-1]) + stencil(beside, weights[1:])


def prolong(grid: np.ndarray) -> np.ndarray:
    points = np.arange(2 * len(grid))
    for axis in range(3):
        grid = (grid.take((points - 1) // 2, axis) + grid.take(points // 2, axis)) / 2
    return grid


def correction(r: np.ndarray) -> np.ndarray:
    if len(r) == 2:
        return stencil(r, SMOOTHER)
    z = prolong(correction(stencil(r, RESTRICTION)[1::2, 1::2, 1::2]))
    return z + stencil(r - stencil(z, OPERATOR), SMOOTHER)


def run(size: str) -> tuple[float, float]:
    n = CLASSES[size]
    order = np.argpartition(draws(0, n**3), [10, -10])
    u, v = np.zeros((2, n, n, n))
    v.flat[order[:10]], v.flat[order[-10:]] = -1, 1
    start = perf_counter()
    r = v - stencil(u, OPERATOR)
    for _ in range(4):
        u += correction(r)
        r = v - stencil(u, OPERATOR)
    return float(np.sqrt(np.mean(r * r))), perf_counter() - start
