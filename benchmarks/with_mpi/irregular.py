"""A histogram and a gather on a cyclic table: sort by owner, Alltoallv, and let the owner work."""

from __future__ import annotations

import statistics
import sys
from typing import Any

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD


def route(index: Any) -> tuple[Any, Any, Any, Any]:
    """Give the places that are asked of this rank, and the way back to those who asked."""
    places, owners = np.divmod(index, world.size)
    # NumPy's stable sort of single bytes is a radix sort.
    order = np.argsort(owners.astype(np.uint8), kind="stable")
    leaving = np.bincount(owners, minlength=world.size)
    arriving = np.empty_like(leaving)
    world.Alltoall(leaving, arriving)
    asked = np.empty(arriving.sum(), np.int64)
    world.Alltoallv([places[order], leaving], [asked, arriving])
    return asked, order, leaving, arriving


def histogram(part: Any, index: Any) -> None:
    np.add.at(part, route(index)[0], 1)


def gather(part: Any, index: Any) -> Any:
    asked, order, leaving, arriving = route(index)
    answers, values = np.empty_like(index), np.empty_like(index)
    world.Alltoallv([part[asked], arriving], [answers, leaving])
    values[order] = answers
    return values


def main(size: int) -> None:
    indices = [np.random.default_rng(rank).integers(size, size=size) for rank in range(world.size)]
    counts, index = np.bincount(np.concatenate(indices), minlength=size), indices[world.rank]
    part, medians = np.zeros_like(counts[world.rank :: world.size]), []
    for work in (histogram, gather):
        seconds = []
        for _ in range(3):
            world.Barrier()
            began = MPI.Wtime()
            values = work(part, index)
            world.Barrier()
            seconds.append(MPI.Wtime() - began)
        medians.append(statistics.median(seconds))
    assert np.array_equal(values, 3 * counts[index])
    if world.rank == 0:
        print(*medians)


if __name__ == "__main__":
    main(int(sys.argv[1]))
