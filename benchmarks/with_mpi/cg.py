"""NAS CG, with a run of the matrix's rows on each rank."""

import sys

import numpy as np
from mpi4py import MPI
from serial.cg import CLASSES, matrix

world = MPI.COMM_WORLD


class Rows:
    def __init__(self, n: int, nonzer: int, shift: float) -> None:
        cuts = n * np.arange(world.size + 1) // world.size
        self.rows = matrix(n, nonzer, shift)[cuts[world.rank] : cuts[world.rank + 1]]
        self.vector, self.scalar = np.empty(n), np.empty(1)
        self.layout = [self.vector, np.diff(cuts).tolist(), cuts[:-1].tolist(), MPI.DOUBLE]

    def times(self, part: np.ndarray) -> np.ndarray:
        world.Allgatherv([part, MPI.DOUBLE], self.layout)
        return self.rows @ self.vector

    def dot(self, u: np.ndarray, v: np.ndarray) -> float:
        self.scalar[0] = u @ v
        world.Allreduce(MPI.IN_PLACE, [self.scalar, MPI.DOUBLE])
        return float(self.scalar[0])

    def solve(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        z, r, p = np.zeros_like(x), x.copy(), x.copy()
        rho = self.dot(r, r)
        for _ in range(25):
            q = self.times(p)
            alpha = rho / self.dot(p, q)
            z += alpha * p
            r -= alpha * q
            rho, previous = self.dot(r, r), rho
            p = r + rho / previous * p
        r = x - self.times(z)
        return z, self.dot(r, r) ** 0.5


def run(size: str) -> tuple[float, float]:
    n, nonzer, shift = CLASSES[size]
    a = Rows(n, nonzer, shift)
    x = np.ones(a.rows.shape[0])
    a.solve(x)
    world.Barrier()
    start = MPI.Wtime()
    for _ in range(15):
        z, _residual = a.solve(x)
        zeta = shift + 1 / a.dot(x, z)
        x = z / a.dot(z, z) ** 0.5
    return zeta, world.allreduce(MPI.Wtime() - start, MPI.MAX)


if __name__ == "__main__":
    outcome = run(sys.argv[1])
    if world.rank == 0:
        print(*outcome)
