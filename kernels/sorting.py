"""What the sorts share.

A textbook's sorting network has one key on each processor, and two processors compare and swap.
With a sorted block on each PE the same network still sorts, if two PEs merge their blocks and one
keeps the lower half, the other the upper.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pgaslab import shmem
from pgaslab.kernels.report import Report, Stopwatch, check_size
from pgaslab.kernels.spread import block, everywhere, share, total

Keys = NDArray[np.int64]

#: Every key is below this, so it can fill up the last PEs' blocks.
BOUND = 10**9


def merge_split(keys: Keys, partner: int | None, keep_low: bool = True) -> None:
    """One step of a network. Every PE must call it, with None if it sits this step out."""
    shmem.barrier_all()  # The partner's block is ready.
    if partner is not None:
        theirs = np.empty_like(keys)
        shmem.get(theirs, keys, partner)
        # The stable sort finds the two sorted runs, and only merges them.
        merged = np.sort(np.concatenate([keys, theirs]), kind="stable")
    shmem.barrier_all()  # The partner has read ours.
    if partner is not None:
        keys[:] = merged[: len(keys)] if keep_low else merged[len(keys) :]


def sort_along(keys: Keys, line: Sequence[int]) -> None:
    """Odd-even transposition along a line of PEs, whose first gets the smallest keys.

    Each PE passes the line that it is on, and all lines must be equally long.
    """
    place = line.index(shmem.my_pe())
    for step in range(len(line)):
        other = place + 1 if place % 2 == step % 2 else place - 1
        merge_split(keys, line[other] if 0 <= other < len(line) else None, place < other)


def random_keys(places: range) -> Keys:
    """A part of one long list, which is the same on any number of PEs."""
    stream = np.random.PCG64(2024).advance(places.start)
    return (stream.random_raw(len(places)) % BOUND).astype(np.int64)


def run_sort(name: str, size: int, sort: Callable[[Keys], int]) -> Report:
    """Time a `sort`, which returns its block's place in the order. The result is the median."""
    check_size(size, "the number of keys")
    keys, mine = shmem.full(block(size), BOUND, np.int64), share(size)
    keys[: len(mine)] = random_keys(mine)
    with Stopwatch() as watch:
        place = sort(keys)
    return judge(name, size, watch.seconds, keys[keys < BOUND], share(size, place))


def judge(name: str, size: int, seconds: float, keys: Keys, ranks: range) -> Report:
    """Report on a sort that should have left this PE with the `keys` of these `ranks`."""
    expected = np.sort(random_keys(range(size)))[ranks.start : ranks.stop]
    verified = everywhere(len(keys) == len(ranks) and np.array_equal(keys, expected))
    middle = size // 2 - ranks.start
    median = total(keys[middle] if 0 <= middle < len(keys) else 0)
    return Report(name, size, seconds, median, verified, size / 1e6, "Mkey")
