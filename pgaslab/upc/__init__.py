"""UPC in Python: shared arrays with affinity, and UPC's library under its names less `upc_`.

`MYTHREAD` and `THREADS` are the calling thread's number and the number of threads.
May import `runtime` and the layers below it.
"""

from __future__ import annotations

from typing import NoReturn

from pgaslab import core as _core
from pgaslab import runtime as _runtime
from pgaslab.core import refusals as _refusals
from pgaslab.core import upc_barrier as barrier
from pgaslab.core import upc_fence as fence
from pgaslab.core import upc_notify as notify
from pgaslab.core import upc_wait as wait
from pgaslab.upc._allocation import (
    all_alloc,
    all_free,
    all_lock_alloc,
    all_lock_free,
    alloc,
    free,
    global_alloc,
    global_lock_alloc,
    local_alloc,
    lock,
    lock_attempt,
    lock_free,
    unlock,
)
from pgaslab.upc._arrays import SharedArray, shared
from pgaslab.upc._forall import forall
from pgaslab.upc._pointers import NULL, Lock, Pointer
from pgaslab.upc._queries import (
    TICK_MAX,
    TICK_MIN,
    addrfield,
    affinitysize,
    blocksizeof,
    cast,
    elemsizeof,
    localsizeof,
    phaseof,
    resetphase,
    threadof,
    ticks_now,
    ticks_to_ns,
)
from pgaslab.upc._stored import POINTER

__all__ = [
    "MYTHREAD",
    "NULL",
    "POINTER",
    "THREADS",
    "TICK_MAX",
    "TICK_MIN",
    "Lock",
    "NoReturn",
    "Pointer",
    "SharedArray",
    "addrfield",
    "affinitysize",
    "all_alloc",
    "all_free",
    "all_lock_alloc",
    "all_lock_free",
    "alloc",
    "barrier",
    "blocksizeof",
    "cast",
    "elemsizeof",
    "fence",
    "forall",
    "free",
    "global_alloc",
    "global_exit",
    "global_lock_alloc",
    "local_alloc",
    "localsizeof",
    "lock",
    "lock_attempt",
    "lock_free",
    "notify",
    "phaseof",
    "resetphase",
    "shared",
    "threadof",
    "ticks_now",
    "ticks_to_ns",
    "unlock",
    "wait",
]

MYTHREAD: int
THREADS: int


def global_exit(status: int = 0) -> NoReturn:
    """End the program on every thread, with this exit status."""
    raise _runtime.GlobalExit(_refusals.integer(status, "status", -(2**31), 2**31 - 1))


def __getattr__(name: str) -> int:
    # Not at import: a process may import this before it becomes a PE.
    if name not in ("MYTHREAD", "THREADS"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals().update(MYTHREAD=_core.my_pe(), THREADS=_core.n_pes())
    number: int = globals()[name]
    return number
