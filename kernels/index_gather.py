"""Reads from random places in a table that is spread over all threads: got[k] = table[index[k]].

It is `histogram` in reverse, and harder, since each request needs an answer. A loop of single
reads would wait for a round trip each time. `np.take` asks each owner for all its elements at
once, and puts the answers back in the order of the index.
"""

from __future__ import annotations

import numpy as np

from pgaslab import shmem, upc
from pgaslab.kernels.report import Report, Stopwatch, check_size
from pgaslab.kernels.sorting import BOUND, Keys, random_keys
from pgaslab.kernels.spread import everywhere, share

READS_PER_WORD = 4


def words_at(places: Keys) -> Keys:
    """What the table holds. No two places have the same word, so a stray read shows."""
    return places * places + 1


def run(size: int = 2**22) -> Report:
    """Make `size` reads from a quarter as many words. The result is their sum, modulo 2**32."""
    check_size(size, "the number of reads", most=BOUND)
    words = -(-size // READS_PER_WORD)
    table = upc.shared(words, np.int64)
    table.local[:] = words_at(np.arange(upc.MYTHREAD, words, upc.THREADS))
    index = random_keys(share(size)) % words
    with Stopwatch() as watch:
        got = np.take(table, index)

    verified = everywhere(np.array_equal(got, words_at(index)))
    checksum = shmem.allreduce(int(got.sum())) % 2**32
    return Report("index-gather", size, watch.seconds, checksum, verified, size / 1e6, "Mread")


if __name__ == "__main__":
    run().show()
