"""Odd-even transposition sort, on a line of PEs.

    even steps   0 - 1   2 - 3   4
    odd steps    0   1 - 2   3 - 4

A PE talks to its two neighbours only. A key may have to cross the whole line, so P PEs take P
steps. The steps themselves are in `sorting`, since shear sort takes them too.
"""

from __future__ import annotations

from pgaslab import shmem
from pgaslab.kernels.report import Report
from pgaslab.kernels.sorting import Keys, run_sort, sort_along


def sort(keys: Keys) -> int:
    """Sort a symmetric array across the PEs, and return this block's place in the order."""
    keys.sort()
    sort_along(keys, range(shmem.n_pes()))
    return shmem.my_pe()


def run(size: int = 1_000_000) -> Report:
    """Sort `size` random keys. The result is their median."""
    return run_sort("odd-even-sort", size, sort)


if __name__ == "__main__":
    run().show()
