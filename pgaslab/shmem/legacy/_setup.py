"""The legacy routines that move no data and have no modern twin."""

from __future__ import annotations

import time
from typing import NoReturn

from pgaslab import shmem


def start_pes(npes: int = 0) -> None:
    """Start the library. `npes` is ignored: the launcher decides how many PEs there are."""
    shmem.init()


def init(argc: object = None, argv: object = None) -> None:
    """Start the library. The arguments are ignored."""
    shmem.init()


def allocate(nbytes: int) -> memoryview:
    """Allocate `nbytes` on every PE. `shmem.fromalloc` gives an array over them."""
    return shmem.alloc(nbytes)


def control_cache() -> None:
    """Do nothing: caches are coherent."""


def control_cache_line(target: object) -> None:
    """Do nothing: caches are coherent."""


def error(message: str = "") -> NoReturn:
    """Fail with `message`, which ends the run on every PE."""
    raise RuntimeError(message)


def wall_clock() -> float:
    """Seconds since a fixed moment; only differences mean anything."""
    return time.perf_counter()
