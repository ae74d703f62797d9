"""Sobel edge detection. The result is the edges' mean strength."""

from time import perf_counter

import numpy as np


def rings(size: int, rows: range) -> np.ndarray:
    y, x = np.ix_(rows, range(size))
    squares, ring = (x // 50 + y // 50) % 2, np.hypot(x - size / 3, y - size / 2) // 24 % 2
    return (160 * ring + 64 * squares + x * y % 31).astype(np.float32)


def inner_edges(image: np.ndarray) -> np.ndarray:
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    dx, dy = down[:, 2:] - down[:, :-2], across[2:] - across[:-2]
    return np.sqrt(dx * dx + dy * dy)


def run(size: int) -> tuple[float, float]:
    image = rings(size, range(size))
    start = perf_counter()
    edges = inner_edges(image)
    seconds = perf_counter() - start
    return float(edges.sum(dtype=float) / size**2), seconds
