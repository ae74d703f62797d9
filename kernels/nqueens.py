"""N-Queens: count the ways to place n queens so that none attacks another.

Each way to fill the first three rows is a task. Tasks differ in size, and nobody knows by how much
until they are done. There are two ways to share them out, and `run` tries both:

- `static` deals them out beforehand. It needs no communication, but the slowest PE sets the pace.
- `stealing` gives each PE a queue. A PE whose queue is empty takes tasks from the others'.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pgaslab import shmem, upc
from pgaslab.kernels.compiling import Compiler
from pgaslab.kernels.report import Report, Stopwatch, check_size
from pgaslab.kernels.spread import gather, share

#: A board with its first rows filled, as three sets of bits: the squares of the next row that are
#: attacked from above, and along each diagonal.
Board = tuple[int, int, int]

#: The known counts for n = 1, 2, ... (sequence A000170 of the OEIS).
KNOWN = (
    1, 0, 0, 2, 10, 4, 40, 92, 352, 724, 2680, 14200, 73712, 365596, 2279184, 14772512, 95815104,
    666090624, 4968057848, 39029188884,
)  # fmt: skip


def openings(n: int) -> list[Board]:
    """Every way to fill the first three rows."""
    boards, squares = [(0, 0, 0)], [1 << column for column in range(n)]
    for _ in range(min(n, 3)):
        boards = [
            (down | queen, (left | queen) << 1, (right | queen) >> 1)
            for down, left, right in boards
            for queen in squares
            if not queen & (down | left | right)
        ]
    return boards


def completions(n: int, down: int, left: int, right: int) -> int:
    """Count the ways to finish a board, by depth-first search."""
    full = (1 << n) - 1
    if down == full:
        return 1
    stack = np.empty((n, 4), np.int64)
    count = depth = 0
    free = full & ~(down | left | right)
    while free or depth:
        if free:
            queen = free & -free
            free ^= queen
            if free:  # Come back later for the row's other squares.
                stack[depth, 0], stack[depth, 1] = down, left
                stack[depth, 2], stack[depth, 3] = right, free
                depth += 1
            down, left, right = down | queen, (left | queen) << 1, (right | queen) >> 1
            free = full & ~(down | left | right)
            count += down == full
        else:
            depth -= 1
            down, left = stack[depth, 0], stack[depth, 1]
            right, free = stack[depth, 2], stack[depth, 3]
    return count


def static(tasks: int) -> Iterator[int]:
    """This PE's tasks, if they go to the PEs cyclically."""
    yield from upc.forall(range(tasks))


def stealing(tasks: int) -> Iterator[int]:
    """This PE's tasks, if it empties its own queue and then each other PE's in turn."""
    me, npes = shmem.my_pe(), shmem.n_pes()
    # A queue is a range of tasks and a counter. The atomic gives each task to exactly one PE.
    taken = shmem.zeros(1, np.int64)
    for victim in (*range(me, npes), *range(me)):
        queue = share(tasks, victim)
        while (place := shmem.atomic_fetch_inc(taken, victim)) < len(queue):
            yield queue[place]
    shmem.barrier_all()  # The counters must outlast the last thief.


def run(size: int = 13, opt: int = 3) -> Report:
    """Count the solutions for `size` queens both ways. `seconds` is the time with stealing."""
    check_size(size, "the number of queens", most=len(KNOWN))
    boards = openings(size)
    compiler = Compiler()
    compiled = compiler(completions, opt, size, 0, 0, 0)
    table = []
    for distribution in (static, stealing):
        with Stopwatch() as watch:
            counts = [compiled(size, *boards[task]) for task in distribution(len(boards))]
        solutions, tasks = gather([sum(counts), len(counts)]).T.tolist()
        row = {"distribution": distribution.__name__, "count": sum(solutions)}
        table.append(
            row | {"seconds": watch.seconds, "fewest tasks": min(tasks), "most tasks": max(tasks)}
        )

    verified = all(row["count"] == KNOWN[size - 1] for row in table)
    count = sum(solutions)
    return Report(
        "nqueens", size, watch.seconds, count, verified, count, "solutions",
        opt, compiler.seconds(), {f"Sharing out {len(boards)} tasks": table},
    )  # fmt: skip


if __name__ == "__main__":
    run().show()
