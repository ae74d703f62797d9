"""A histogram of random numbers, in a table that is spread over all threads.

Like `gups` it has no locality, but it makes no access of its own for each update. `np.add.at` on a
shared array is collective: it sorts the updates by owner, and ships them in full buffers. Each
owner then adds to its own bins, which needs no atomics.
"""

from __future__ import annotations

import numpy as np

from pgaslab import shmem, upc
from pgaslab.kernels.report import Report, Stopwatch, check_size
from pgaslab.kernels.sorting import BOUND, random_keys
from pgaslab.kernels.spread import everywhere, share

UPDATES_PER_BIN = 4


def run(size: int = 2**22) -> Report:
    """Count `size` random numbers into a quarter as many bins. The result is the largest count."""
    check_size(size, "the number of updates", most=BOUND)
    bins = -(-size // UPDATES_PER_BIN)
    counts = upc.shared(bins, np.int64)
    index = random_keys(share(size)) % bins
    with Stopwatch() as watch:
        np.add.at(counts, index, 1)

    expected = np.bincount(random_keys(range(size)) % bins, minlength=bins)
    verified = everywhere(np.array_equal(counts.local, expected[upc.MYTHREAD :: upc.THREADS]))
    largest = shmem.allreduce(int(counts.local.max(initial=0)), "max")
    return Report("histogram", size, watch.seconds, largest, verified, size / 1e6, "Mupdate")


if __name__ == "__main__":
    run().show()
