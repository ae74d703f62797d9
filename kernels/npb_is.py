"""NAS IS: rank integer keys, which is most of the work of sorting them.

A key's rank is the number of smaller keys. The range of values is cut into buckets, and each PE
takes a range of buckets with about its share of the keys. Every PE puts its keys straight into
their new owners' memory, and an owner then has only to count.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import shmem
from pgaslab.kernels import npb
from pgaslab.kernels.report import Report, Stopwatch
from pgaslab.kernels.spread import block, everywhere, gather, share, total

Integers = NDArray[np.integer[Any]]

#: The number of keys, the bound on their values, the number of buckets, and the official tests:
#: in iteration t, the key at each position must have the rank `base + sign * t`.
CLASSES = {
    "S": (2**16, 2**11, 2**9, [
        (48427, 0, 1), (17148, 18, 1), (23627, 346, 1), (62548, 64917, -1), (4431, 65463, -1),
    ]),
    "W": (2**20, 2**16, 2**10, [
        (357773, 1247, 1), (934767, 11696, 1), (875723, 1039987, -1), (898999, 1043896, -1),
        (404505, 1048018, -1),
    ]),
    "A": (2**23, 2**19, 2**10, [
        (2112377, 103, 1), (662041, 17522, 1), (5336171, 123927, 1), (3642833, 8288933, -1),
        (4250760, 8388265, -1),
    ]),
}  # fmt: skip
ITERATIONS = 10


class Keys:
    """This PE's share of `n` random keys below `bound`, and the arrays for exchanging them."""

    def __init__(self, n: int, bound: int, buckets: int) -> None:
        self.n, self.bound, self.width, self.places = n, bound, bound // buckets, share(n)
        self.block = shmem.empty(block(n), np.int32)
        self.mine = self.block[: len(self.places)]
        draws = npb.draws(4 * self.places.start, 4 * len(self.places))
        self.mine[:] = bound / 4 * draws.reshape(-1, 4).sum(axis=1)
        self.below = shmem.empty(buckets + 1, np.int64)
        self.all_below = shmem.empty((shmem.n_pes(), buckets + 1), np.int64)
        # A PE gets at most one bucket beyond its share, and none is 4 times the average.
        self.inbox = shmem.empty(block(n) + 4 * n // buckets, np.int32)

    def __getitem__(self, place: int) -> int:
        pe, at = divmod(place, len(self.block))
        return int(shmem.g(self.block[at : at + 1], pe))

    def __setitem__(self, place: int, key: int) -> None:
        if place in self.places:
            self.mine[place - self.places.start] = key

    def rank(self) -> tuple[Integers, range, Integers]:
        """Give the keys that come to this PE, the values that it ranks, and each value's rank."""
        me, npes = shmem.my_pe(), shmem.n_pes()
        outbox = np.sort(self.mine)  # NumPy's fastest way to group the keys by bucket.
        edges = np.arange(0, self.bound + 1, self.width).astype(np.int32)
        self.below[:] = np.searchsorted(outbox, edges)
        shmem.fcollect(self.all_below, self.below)

        before = self.all_below  # PE p has before[p, b] keys in the buckets before b.
        smaller = before.sum(axis=0)
        owner = np.minimum(smaller[:-1] * npes // self.n, npes - 1)
        cuts = np.searchsorted(owner, np.arange(npes + 1))
        sends = np.diff(before[:, cuts])  # PE p sends PE q sends[p, q] keys.

        for pe, outgoing in enumerate(np.split(outbox, before[me, cuts[1:-1]])):
            start = sends[:me, pe].sum()
            shmem.put(self.inbox[start : start + len(outgoing)], outgoing, pe)
        shmem.barrier_all()

        arrived = self.inbox[: sends[:, me].sum()]
        values = range(cuts[me] * self.width, cuts[me + 1] * self.width)
        copies = np.bincount(arrived - values.start, minlength=len(values))
        return arrived, values, smaller[cuts[me]] + copies.cumsum() - copies


def sorts(arrived: Integers, values: range, ranks: Integers, n: int) -> bool:
    """Whether the ranks are the keys' places in a sorted array that spans the PEs."""
    ordered, me = np.sort(arrived), shmem.my_pe()
    lengths, tops = gather([len(ordered), ordered.max(initial=-1)]).T
    places = lengths[:me].sum() + np.searchsorted(ordered, values)
    follows = (ordered > tops[:me].max(initial=-1)).all()
    return everywhere(follows and lengths.sum() == n and np.array_equal(ranks, places))


def run(size: str = "S") -> Report:
    """Run class S, W or A. The result is how many of the 51 official checks passed."""
    n, bound, buckets, tests = npb.problem(CLASSES, size)
    keys, passed = Keys(n, bound, buckets), 0
    keys.rank()
    with Stopwatch() as watch:
        for t in range(1, ITERATIONS + 1):
            keys[t], keys[t + ITERATIONS] = t, bound - t
            arrived, values, ranks = keys.rank()
            for place, base, sign in tests:
                if (key := keys[place]) in values:
                    passed += int(ranks[key - values.start] == base + sign * t)
            shmem.barrier_all()  # No PE changes its keys or an inbox while another reads them.
    passed = total(passed) + sorts(arrived, values, ranks, n)
    verified = passed == ITERATIONS * len(tests) + 1
    return Report("is", size, watch.seconds, passed, verified, ITERATIONS * n / 1e6, "Mop")


if __name__ == "__main__":
    run().show()
