"""Timing PEs that each add to a counter of their own, some distance from the others'."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgaslab import core, shmem

from .cases import PAGE, interleaved
from .ordering import COUNT_SPACING, on_core, on_pe_0

WORD = 8


def time_counters(
    pes: Sequence[int],
    cores: Sequence[int],
    oversubscribed: bool,
    spacings: Sequence[int],
    updates: int,
    repeats: int,
) -> Any:
    """Time one round after another at each spacing. Every PE of the lab calls this.

    Those in `pes` give `[round, spacing]`: when they began, their seconds, and those on a core.
    """
    counters = shmem.zeros(len(pes) * max(spacings) // WORD, "i8", align=PAGE)
    arrivals = shmem.zeros((len(pes), COUNT_SPACING), "i8")
    shmem.barrier_all()
    if shmem.my_pe() not in pes:
        return None
    rank, arrived = pes.index(shmem.my_pe()), on_pe_0(arrivals)[:, 0]

    def timed(spacing: int) -> tuple[float, float, float]:
        own = counters[rank * spacing // WORD :][:1]
        # A barrier would give the core away on a busy machine, and wake the PEs that take no part.
        for _ in range(2):
            arrived[rank] += 1
            while min(arrived.tolist()) < arrived[rank]:
                if oversubscribed:
                    os.sched_yield()
        began, on_cpu = time.monotonic(), time.thread_time()
        seconds = core.time_loop("fetch_add", own, own, 0, updates)
        return began, seconds, time.thread_time() - on_cpu

    with on_core(cores, rank):
        timed(spacings[0])
        times = np.empty((repeats, len(spacings), 3))
        for repeat, k in interleaved(range(len(spacings)), repeats):
            times[repeat, k] = timed(spacings[k])
        return times
