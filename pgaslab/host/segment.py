"""The shared segment that holds a host's heaps and records.

It has no name in any file system: only a process that inherits its descriptor can map it, and it
goes when the last of them does.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgaslab import core, records
from pgaslab.host import machine
from pgaslab.telemetry.window import Window
from pgaslab.units import format_size, parse_size

SMALLEST_HEAP = 4096
# Addresses beyond the heap's size cost nothing. They let freed blocks that still have views, and
# alignment, take no room from new blocks.
_SPARE_SPAN = 64 << 20
_CLOSE_ON_EXEC = 1


class Segment:
    """A mapping of the segment in file `fd`."""

    def __init__(self, fd: int) -> None:
        self.mapping = core.Mapping(fd, os.fstat(fd).st_size)
        self.header: Any = np.ndarray((), records.HEADER, self.mapping)

    @property
    def pes(self) -> list[int]:
        """The PEs whose windows are here."""
        return [int(pe) for pe in np.flatnonzero(self.header["windows"])]

    def memory_of(self, pe: int) -> memoryview:
        """Give all of a PE's window, as bytes."""
        windows = self.header["windows"]
        start, length = int(windows[pe]), self.mapping.length - int(windows.max())
        return np.ndarray(length, "u1", self.mapping, start).data

    def window(self, pe: int) -> Window:
        return Window(self.mapping, int(self.header["windows"][pe]), pe)


def _round_up(nbytes: int) -> int:
    return -(-nbytes // records.HUGE_PAGE) * records.HUGE_PAGE


def _anonymous_file() -> int:
    if machine.portable():
        import _posixshmem  # type: ignore[import-not-found]

        # macOS allows 31 characters. The name is gone before anybody else could use it.
        name = f"/pgaslab-{os.urandom(8).hex()}"
        fd: int = _posixshmem.shm_open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode=0o600)
        _posixshmem.shm_unlink(name)
        return fd
    # Not os.memfd_create, which Pythons built for old systems lack, conda's among them.
    fd = ctypes.CDLL(None, use_errno=True).memfd_create(b"pgaslab", _CLOSE_ON_EXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.fchmod(fd, 0o600)
    return int(fd)


def _create(n: int, heap: int, pes: Sequence[int]) -> tuple[int, Segment]:
    arena = _round_up(heap + heap // 4)
    span = _round_up(2 * heap + _SPARE_SPAN) + 2 * arena
    first = _round_up(records.HEADER.itemsize + 2 * records.MAX_TEAMS * n * records.LETTER.itemsize)
    fd = _anonymous_file()
    try:
        os.ftruncate(fd, first + len(pes) * (records.HEAP_START + span))
        segment = Segment(fd)
    except BaseException:
        os.close(fd)
        raise
    header = segment.header
    header["npes"], header["heap_bytes"], header["heap_span"] = n, heap, span
    header["arena"] = arena
    header["crowded"], header["portable"] = n > machine.usable_cores(), machine.portable()
    header["windows"][pes] = first + np.arange(len(pes)) * (records.HEAP_START + span)
    return fd, segment


def create(n: int, heap: int | str | None, pes: Sequence[int]) -> tuple[int, Segment]:
    """Make the segment for `pes`, of a job of `n`, and give its descriptor too.

    No heap memory is taken yet.
    """
    if n > records.MAX_PES:
        raise ValueError(f"a job has at most {records.MAX_PES} PEs, not {n}")
    size = machine.total_memory() if heap is None else _heap_size(heap)
    while True:
        try:
            return _create(n, size, pes)
        except (OSError, OverflowError) as error:
            if heap is not None or size < _SPARE_SPAN:
                raise ValueError(
                    f"{len(pes)} heaps of {format_size(size)} do not fit in the address "
                    f"space ({error}): ask for a smaller heap, or raise `ulimit -v`"
                ) from None
            size //= 4


def _heap_size(heap: int | str) -> int:
    try:
        size = parse_size(heap)
    except ValueError as error:
        raise ValueError(f"heap: {error}") from None
    if size < SMALLEST_HEAP:
        raise ValueError(
            f"heap must be at least 4 KiB, not {heap!r}: sizes take a unit, as in 512M"
        )
    return size


def room_in_file(fd: int) -> int | None:
    """Give the bytes left in the file system behind POSIX shared memory, where there is one."""
    try:
        space = os.fstatvfs(fd)
    except OSError:
        return None
    return space.f_bavail * space.f_frsize if space.f_blocks else None
