"""GUPS: updates to random places in a table that is spread over all PEs.

There is no locality to exploit. Each update is one remote atomic, which is what one-sided
communication is good at: the PE that owns the word takes no part. XOR gives the same table
whatever order the updates arrive in, so every word can be checked.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pgaslab import shmem, upc
from pgaslab.kernels.compiling import Compiler
from pgaslab.kernels.report import Report, Stopwatch, check_size
from pgaslab.kernels.spread import block, everywhere, share, total

Words = NDArray[np.int64]

UPDATES_PER_WORD, BATCH = 4, 2**14


def update(table: Words, size: int, values: Words) -> None:
    """XOR each value into word `value % size`. `table` is this PE's part, a symmetric array."""
    for value in values:
        pe, at = divmod(value % size, len(table))
        shmem.atomic_xor(table[at : at + 1], value, pe)


def batch(start: int, updates: int) -> Words:
    """The random values of the updates from `start` on."""
    return np.random.default_rng(start).integers(2**63, size=min(BATCH, updates - start))


def reference(size: int, words: range) -> Words:
    """What some words must hold in the end: every PE's updates, replayed with NumPy."""
    expected, updates = np.arange(words.start, words.stop), UPDATES_PER_WORD * size
    for start in range(0, updates, BATCH):
        values = batch(start, updates)
        at = values % size - words.start
        here = (at >= 0) & (at < len(words))
        np.bitwise_xor.at(expected, at[here], values[here])
    return expected


def run(size: int = 2**22, opt: int = 3) -> Report:
    """Update a table of `size` words. The result is the sum of its words, modulo 2**32."""
    check_size(size, "the number of words in the table")
    words, updates = share(size), UPDATES_PER_WORD * size
    table = shmem.zeros(block(size), np.int64)
    mine = table[: len(words)]
    mine[:] = np.arange(words.start, words.stop)
    starts = range(0, updates, BATCH)
    batches = [batch(starts[k], updates) for k in upc.forall(len(starts))]
    values = np.concatenate([np.empty(0, np.int64), *batches])
    compiler = Compiler()
    compiled = compiler(update, opt, table, size, values)
    with Stopwatch() as watch:
        compiled(table, size, values)
        shmem.barrier_all()

    verified = everywhere(np.array_equal(mine, reference(size, words)))
    checksum = total(int(mine.sum()) % 2**32) % 2**32
    work = updates / 1e9
    return Report(
        "gups", size, watch.seconds, checksum, verified, work, "Gupdate", opt, compiler.seconds()
    )


if __name__ == "__main__":
    run().show()
