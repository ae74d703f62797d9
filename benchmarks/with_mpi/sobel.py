"""Sobel edge detection on bands of rows, with the ghost rows sent by hand."""

import sys

import numpy as np
from mpi4py import MPI
from serial.sobel import inner_edges, rings

world = MPI.COMM_WORLD


def run(size: int) -> tuple[float, float]:
    if size < world.size:
        raise ValueError("every rank needs a row")
    first, last = (size * rank // world.size for rank in (world.rank, world.rank + 1))
    above = world.rank - 1 if first > 0 else MPI.PROC_NULL
    below = world.rank + 1 if last < size else MPI.PROC_NULL
    band = np.empty((last - first + 2, size), np.float32)
    band[1:-1] = rings(size, range(first, last))

    world.Barrier()
    start = MPI.Wtime()
    world.Sendrecv(band[1], above, recvbuf=band[-1], source=below)
    world.Sendrecv(band[-2], below, recvbuf=band[0], source=above)
    edges = inner_edges(band[first == 0 : len(band) - (last == size)])
    seconds = world.allreduce(MPI.Wtime() - start, MPI.MAX)
    return world.allreduce(edges.sum(dtype=float)) / size**2, seconds


if __name__ == "__main__":
    outcome = run(int(sys.argv[1]))
    if world.rank == 0:
        print(*outcome)
