"""Keeping the PEs of a transfer on different cores, and noticing when they have to wait for one."""

from __future__ import annotations

import os
import socket
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from .library import Library


def _read(path: str) -> str:
    with suppress(OSError), open(path) as file:
        return file.read()
    return ""


def stalled_seconds() -> float:
    """Give the time for which this thread has been ready to run and had no core, if Linux tells."""
    words = _read("/proc/thread-self/schedstat").split()
    return int(words[1]) * 1e-9 if words else 0.0


@cache
def core_of(cpu: int) -> int:
    """Name a core by its first hardware thread: its threads share all its caches."""
    siblings = _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return int(siblings.replace("-", ",").split(",")[0] or cpu)


def _current_cpu() -> int:
    return int(_read("/proc/thread-self/stat").rpartition(")")[2].split()[36])


@contextmanager
def apart(library: Library, pes: Sequence[int]) -> Iterator[bool]:
    """Hold each of `pes` on a core of its own, within its binding. Give whether some share one.

    The scheduler likes to put PEs that wake each other on one core, where no data has to cross.
    """
    me, host = library.me, zlib.crc32(socket.gethostname().encode())
    if not hasattr(os, "sched_setaffinity"):
        hosts = library.gather(host)[list(pes), 0].tolist()
        yield bool(library.gather(hosts.count(host) > (os.cpu_count() or 1)).any())
        return
    allowed, cpu = os.sched_getaffinity(0), _current_cpu()
    table = library.gather(host, len(allowed), core_of(cpu))
    # Of the PEs on one core, the one with the least choice stays.
    neighbours = sorted((pe for pe in pes if table[pe, 0] == host), key=lambda pe: table[pe, 1])
    staying = {int(table[pe, 2]): pe for pe in reversed(neighbours)}
    leaving = [pe for pe in neighbours if pe not in staying.values()]
    free = list({core_of(k): k for k in allowed if core_of(k) not in staying}.values())
    if me in leaving[: len(free)]:
        cpu = free[leaving.index(me)]
    try:
        if me in neighbours and len(leaving) <= len(free):
            os.sched_setaffinity(0, {cpu})
        places = library.gather(host, core_of(_current_cpu()))[list(pes)].tolist()
        yield len(set(map(tuple, places))) < len(places)
    finally:
        os.sched_setaffinity(0, allowed)
