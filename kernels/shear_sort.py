"""Shear sort, on a square mesh of PEs. The keys end in the order of a snake:

    0 -> 1 -> 2
              |
    5 <- 4 <- 3      (places in the order; PEs are numbered row by row)
    |
    6 -> 7 -> 8

Sort the rows in alternate directions, then the columns. That halves the number of rows that are
still mixed, so a mesh of side s needs log2(s) such rounds, and then the rows once more.
"""

from __future__ import annotations

import math

from pgaslab import shmem
from pgaslab.kernels.report import InputError, Report
from pgaslab.kernels.sorting import Keys, run_sort, sort_along


def sort(keys: Keys) -> int:
    """Sort a symmetric array across the PEs, and return this block's place in the order."""
    me, npes = shmem.my_pe(), shmem.n_pes()
    side = math.isqrt(npes)
    if side * side != npes:
        nearest = f"{side**2} or {(side + 1) ** 2}"
        raise InputError(f"shear sort needs a square number of PEs, such as {nearest}, not {npes}")
    y, x = divmod(me, side)
    row = range(y * side, (y + 1) * side)[:: -1 if y % 2 else 1]
    column = range(x, npes, side)

    keys.sort()
    for _ in range(math.ceil(math.log2(side))):
        sort_along(keys, row)
        sort_along(keys, column)
    sort_along(keys, row)
    return y * side + row.index(me)


def run(size: int = 1_000_000) -> Report:
    """Sort `size` random keys. The result is their median."""
    return run_sort("shear-sort", size, sort)


if __name__ == "__main__":
    run().show()
