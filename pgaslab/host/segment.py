"""The shared segment that holds a host's heaps and records.

It has no name in any file system: only a process that inherits its descriptor can map it, and it
goes when the last of them does.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from pgaslab import core, records
from pgaslab.host import machine
from pgaslab.telemetry.window import Window

SMALLEST_HEAP = 4096
# Addresses beyond the heap's size cost nothing. They let freed blocks that still have views, and
# alignment, take no room from new blocks.
_SPARE_SPAN = 64 << 20


class Segment:
    """A mapping of the segment in file `fd`."""

    def __init__(self, fd: int) -> None:
        self.mapping = core.Mapping(fd, os.fstat(fd).st_size)
        self.header: Any = np.ndarray((), records.HEADER, self.mapping)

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
    fd = os.memfd_create("pgaslab")
    os.fchmod(fd, 0o600)
    return fd


def _create(n: int, heap: int) -> tuple[int, Segment]:
    arena = _round_up(heap + heap // 4)
    span = _round_up(2 * heap + _SPARE_SPAN) + 2 * arena
    first = _round_up(records.HEADER.itemsize + 2 * records.MAX_TEAMS * n * records.LETTER.itemsize)
    fd = _anonymous_file()
    try:
        os.ftruncate(fd, first + n * (records.HEAP_START + span))
        segment = Segment(fd)
    except BaseException:
        os.close(fd)
        raise
    header = segment.header
    header["npes"], header["heap_bytes"], header["heap_span"] = n, heap, span
    header["arena"] = arena
    header["crowded"], header["portable"] = n > machine.usable_cores(), machine.portable()
    header["windows"][:n] = first + np.arange(n) * (records.HEAP_START + span)
    return fd, segment


def create(n: int, heap: int | str | None) -> tuple[int, Segment]:
    """Make the segment for `n` PEs, and give its descriptor too. No heap memory is taken yet."""
    size = machine.total_memory() if heap is None else _heap_size(heap)
    while True:
        try:
            return _create(n, size)
        except (OSError, OverflowError) as error:
            if heap is not None or size < _SPARE_SPAN:
                raise ValueError(
                    f"{n} heaps of {machine.format_size(size)} do not fit in the address space "
                    f"({error}): ask for a smaller heap, or raise `ulimit -v`"
                ) from None
            size //= 4


def _heap_size(heap: int | str) -> int:
    try:
        size = machine.parse_size(heap)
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
