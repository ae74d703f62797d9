"""Bitonic sort, on a hypercube: two PEs are neighbours if their numbers differ in one bit.

Stage k sorts each subcube of 2**k PEs, half of them upwards and half downwards. Two such subcubes
side by side rise and then fall, and one step along each of their dimensions sorts a sequence of
that shape. So 2**d PEs take d * (d + 1) / 2 steps.
"""

from __future__ import annotations

from pgaslab import shmem
from pgaslab.kernels.report import InputError, Report
from pgaslab.kernels.sorting import Keys, merge_split, run_sort


def sort(keys: Keys) -> int:
    """Sort a symmetric array across the PEs, and return this block's place in the order."""
    me, npes = shmem.my_pe(), shmem.n_pes()
    dimensions = npes.bit_length() - 1
    if npes != 2**dimensions:
        nearest = f"{2**dimensions} or {2 ** (dimensions + 1)}"
        raise InputError(f"bitonic sort needs a power of two of PEs, such as {nearest}, not {npes}")

    keys.sort()
    for stage in range(1, dimensions + 1):
        upwards = me & 2**stage == 0
        for dimension in reversed(range(stage)):
            partner = me ^ 2**dimension
            merge_split(keys, partner, keep_low=(me < partner) == upwards)
    return me


def run(size: int = 1_000_000) -> Report:
    """Sort `size` random keys. The result is their median."""
    return run_sort("bitonic-sort", size, sort)


if __name__ == "__main__":
    run().show()
