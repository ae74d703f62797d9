"""NAS CG: a large sparse matrix's smallest eigenvalue, by conjugate gradients.

Each PE owns a block of the matrix's rows, and the same block of every vector. Only two steps need
other PEs: a product with the matrix collects the whole vector, and a dot product is a reduction.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgaslab import shmem
from pgaslab.kernels import npb
from pgaslab.kernels.report import Report, Stopwatch
from pgaslab.kernels.spread import block, share

Vector = NDArray[np.float64]

#: Rows, entries in each random vector, the diagonal's shift, and the official answer.
CLASSES = {
    "S": (1400, 7, 10.0, 8.5971775078648),
    "W": (7000, 8, 12.0, 10.362595087124),
    "A": (14000, 11, 20.0, 17.130235054029),
}
ITERATIONS, STEPS, RCOND = 15, 25, 0.1


def entries(n: int) -> Iterator[tuple[int, float]]:
    """Random positions below `n`, each with a value."""
    span = 1 << (n - 1).bit_length()
    for skip in count(1, 2 * n):
        for value, where in npb.draws(skip, 2 * n).reshape(n, 2).tolist():
            if where * span < n:
                yield int(where * span), value


def matrix_rows(n: int, nonzer: int, shift: float, rows: range) -> sparse.csr_array:
    """Some rows of the matrix, which is a weighted sum of `n` outer products."""
    # Draws get rejected, so no PE can jump ahead in this stream: each makes every vector.
    stream, vectors = entries(n), sparse.lil_array((n, n))
    for i in range(n):
        vector: dict[int, float] = {}
        while len(vector) < nonzer:
            vector.setdefault(*next(stream))
        vector[i] = 0.5
        vectors.rows[i], vectors.data[i] = map(list, zip(*sorted(vector.items()), strict=True))
    w, weights = vectors.tocsr(), sparse.diags_array(RCOND ** (np.arange(n) / n))
    diagonal = (RCOND - shift) * sparse.eye_array(len(rows), n, k=rows.start)
    return sparse.csr_array(w[:, rows.start : rows.stop].T @ weights @ w + diagonal)


class Matrix:
    """This PE's rows, and the symmetric arrays through which the PEs work together."""

    def __init__(self, rows: sparse.csr_array) -> None:
        self.rows = rows
        self.part = shmem.empty(block(rows.shape[1]))[: rows.shape[0]]
        self.whole = shmem.empty(rows.shape[1])
        self.sum = shmem.empty(1)

    def times(self, x: Vector) -> Vector:
        """This PE's part of A x, from each PE's part of x. Every PE must call it."""
        self.part[:] = x
        shmem.collect(self.whole, self.part)
        return np.asarray(self.rows @ self.whole)

    def dot(self, x: Vector, y: Vector) -> float:
        """The inner product of two vectors that are spread over the PEs. Every PE must call it."""
        self.sum[0] = x @ y
        shmem.sum_reduce(self.sum, self.sum)
        return float(self.sum[0])


def solve(a: Matrix, x: Vector) -> tuple[Vector, float]:
    """Take some steps towards the z for which A z = x. Give it, and how far off it is."""
    z, r, p = np.zeros_like(x), x.copy(), x.copy()
    rho = a.dot(r, r)
    for _ in range(STEPS):
        q = a.times(p)
        alpha = rho / a.dot(p, q)
        z += alpha * p
        r -= alpha * q
        rho, previous = a.dot(r, r), rho
        p = r + rho / previous * p
    r = x - a.times(z)
    return z, a.dot(r, r) ** 0.5


def eigenvalue(a: Matrix, iterations: int) -> float:
    """Inverse power iteration."""
    x = np.ones(len(a.part))
    for _ in range(iterations):
        z, _residual = solve(a, x)
        estimate = 1 / a.dot(x, z)
        x = z / a.dot(z, z) ** 0.5
    return estimate


def run(size: str = "S") -> Report:
    """Run class S, W or A. The result is the eigenvalue that NAS calls zeta."""
    n, nonzer, shift, official = npb.problem(CLASSES, size)
    a = Matrix(matrix_rows(n, nonzer, shift, share(n)))
    eigenvalue(a, 1)
    with Stopwatch() as watch:
        zeta = shift + eigenvalue(a, ITERATIONS)
    per_row = nonzer * (nonzer + 1)
    work = 2 * ITERATIONS * n * (6 + per_row + STEPS * (5 + per_row)) / 1e6
    return Report("cg", size, watch.seconds, zeta, npb.agrees(zeta, official, 1e-10), work, "Mop")


if __name__ == "__main__":
    run().show()
