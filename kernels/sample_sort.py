"""Sample sort: every key crosses the network once, on any number of threads.

The sorting networks move whole blocks in each of their many steps. Here the threads first agree on
splitters, which cut the keys' range into a bucket for each thread. Evenly spaced samples of the
sorted blocks make those buckets about equally full, however the keys are distributed.
"""

from __future__ import annotations

import numpy as np

from pgaslab import shmem, upc
from pgaslab.kernels.report import Report, Stopwatch, check_size
from pgaslab.kernels.sorting import Keys, judge, random_keys
from pgaslab.kernels.spread import share

#: How many samples a thread takes for each bucket. More make the buckets more even.
OVERSAMPLING = 16


def evenly_spaced(keys: Keys, count: int) -> Keys:
    """The `count` keys that cut sorted `keys` into equal parts, or none if there are no keys."""
    return keys[np.arange(1, count + 1) * len(keys) // (count + 1)] if len(keys) else keys


def sort(keys: Keys) -> Keys:
    """Sort all threads' private keys, and return this thread's bucket. Thread 0's is the lowest."""
    keys = np.sort(keys)
    samples = shmem.allgather(evenly_spaced(keys, OVERSAMPLING * upc.THREADS))
    splitters = evenly_spaced(np.sort(np.concatenate(samples)), upc.THREADS - 1)
    bucket = upc.all_send(keys, np.searchsorted(splitters, keys))
    # The stable sort finds each sender's sorted run, and only merges them.
    return np.sort(bucket, kind="stable")


def run(size: int = 1_000_000) -> Report:
    """Sort `size` random keys. The result is their median."""
    check_size(size, "the number of keys")
    keys = random_keys(share(size))
    with Stopwatch() as watch:
        bucket = sort(keys)
    lengths = shmem.allgather(len(bucket))
    first = sum(lengths[: upc.MYTHREAD])
    # The last thread answers for all the rest, so that a lost key shows.
    end = size if upc.MYTHREAD == upc.THREADS - 1 else first + len(bucket)
    return judge("sample-sort", size, watch.seconds, bucket, range(first, end))


if __name__ == "__main__":
    run().show()
