"""NAS CG."""

from collections.abc import Iterator
from itertools import count
from time import perf_counter

import numpy as np
from scipy import sparse

from serial.npb import draws

CLASSES = {"S": (1400, 7, 10.0), "W": (7000, 8, 12.0), "A": (14000, 11, 20.0)}


def entries(n: int) -> Iterator[tuple[int, float]]:
    span = 2 ** int(np.ceil(np.log2(n)))
    for skip in count(1, 4096):
        values, places = draws(skip, 4096).reshape(-1, 2).T
        places = (places * span).astype(int)
        yield from zip(places[places < n].tolist(), values[places < n].tolist(), strict=True)


def matrix(n: int, nonzer: int, shift: float) -> sparse.csr_array:
    stream, triples = entries(n), []
    for i in range(n):
        vector = {}
        while len(vector) < nonzer:
            vector.setdefault(*next(stream))
        triples += [(value, i, j) for j, value in (vector | {i: 0.5}).items()]
    values, *places = zip(*triples, strict=True)
    w = sparse.csr_array((values, places), shape=(n, n))
    weights = sparse.diags_array(0.1 ** (np.arange(n) / n))
    return (w.T @ weights @ w + (0.1 - shift) * sparse.eye_array(n)).tocsr()


def solve(a: sparse.csr_array, x: np.ndarray) -> tuple[np.ndarray, float]:
    z, r, p = np.zeros_like(x), x.copy(), x.copy()
    rho = r @ r
    for _ in range(25):
        q = a @ p
        alpha = rho / (p @ q)
        z += alpha * p
        r -= alpha * q
        rho, previous = r @ r, rho
        p = r + rho / previous * p
    return z, np.linalg.norm(x - a @ z)


def run(size: str) -> tuple[float, float]:
    n, nonzer, shift = CLASSES[size]
    a, x = matrix(n, nonzer, shift), np.ones(n)
    solve(a, x)
    start = perf_counter()
    for _ in range(15):
        z, _residual = solve(a, x)
        zeta = shift + 1 / (x @ z)
        x = z / np.linalg.norm(z)
    return float(zeta), perf_counter() - start
