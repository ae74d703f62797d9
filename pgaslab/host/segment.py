"""The shared segment that holds a host's heaps and records.

It has no name in any file system: only a process that inherits its descriptor can map it, and it
goes when the last of them does.
"""

from __future__ import annotations

import ctypes
import math
import os
import re
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgaslab import core, records
from pgaslab.host import limits, machine
from pgaslab.telemetry.window import Window
from pgaslab.units import counted, format_size, parse_size

SMALLEST_HEAP = 4096
# Addresses beyond the heap's size cost nothing. They let freed blocks that still have views, and
# alignment, take no room from new blocks.
_SPARE_SPAN = 64 << 20
_SMALLEST_DEFAULT = 16 << 20
#: Linux's. A Python that was built on an old C library, as conda's are, lacks `os.SEEK_HOLE`.
_SEEK_HOLE = 4
_LARGEST_EXPOSED_DEFAULT = 512 << 20
#: Each block is padded to whole cache lines.
_PADDING = 64 * records.MAX_ALLOCATIONS
_SYMMETRIC_SIZE = re.compile(
    r"\+?((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(?:([kmgt]).*|b|bytes?)?", re.IGNORECASE
)
_CLOSE_ON_EXEC = 1


class Segment:
    """A mapping of the segment in file `fd`.

    If the job has other hosts, its windows are `exposed` to a network adapter, which may pin them.
    """

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self.mapping = core.Mapping(fd, os.fstat(fd).st_size)
        self.header: Any = np.ndarray((), records.HEADER, self.mapping)

    @property
    def exposed(self) -> bool:
        return len(self.pes) < int(self.header["npes"])

    def release(self, offset: int, length: int) -> None:
        """Give a range's memory back, unless an adapter would go on writing to the old pages."""
        if not self.exposed:
            self.mapping.release(offset, length)

    def kept_bytes(self, offset: int) -> int:
        """Count the bytes from `offset` on that were never given back, and so need no memory."""
        with suppress(OSError):
            if self.exposed and sys.platform == "linux":
                return os.lseek(self._fd, offset, _SEEK_HOLE) - offset
        return 0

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


@dataclass(frozen=True)
class _Geometry:
    """A segment's sizes, for heaps of `heap` bytes and `here` of a job's `n` PEs.

    Where there are other hosts every address may cost memory, so none is spare.
    """

    heap: int
    n: int
    here: int

    @property
    def arena(self) -> int:
        return _round_up(self.heap // 8 if self.here < self.n else self.heap + self.heap // 4)

    @property
    def heap_span(self) -> int:
        spare = _PADDING if self.here < self.n else self.heap + _SPARE_SPAN
        return _round_up(self.heap + spare) + 2 * self.arena

    @property
    def first_window(self) -> int:
        sync_arrays = 2 * records.MAX_TEAMS * self.n * records.SLOT.itemsize
        return _round_up(records.HEADER.itemsize + sync_arrays)

    @property
    def window(self) -> int:
        return records.HEAP_START + self.heap_span

    @property
    def length(self) -> int:
        return self.first_window + self.here * self.window


def create(n: int, heap: int | str | None, pes: Sequence[int]) -> tuple[int, Segment]:
    """Make the segment for `pes`, of a job of `n`, and give its descriptor too.

    No heap memory is taken yet.
    """
    if n > records.MAX_PES:
        raise ValueError(f"a job has at most {records.MAX_PES} PEs, not {n}")
    chosen = chosen_heap(heap)
    size = chosen or default_heap(n, len(pes))
    while True:
        sizes = _Geometry(size, n, len(pes))
        try:
            return _create(sizes, pes)
        except (OSError, OverflowError) as error:
            if chosen or size <= _SMALLEST_DEFAULT:
                raise _too_large(sizes, error) from None
            # Some processors and systems have fewer addresses, and no limit says so.
            size //= 4


def _too_large(sizes: _Geometry, error: Exception) -> ValueError:
    heaps = f"{counted(sizes.here, 'heap')} of {format_size(sizes.heap)}"
    if named := limits.name_limits(resource.RLIMIT_AS, resource.RLIMIT_FSIZE):
        cause = f"{named}. Raise that, or ask for fewer PEs or a smaller heap"
    else:
        cause = f"that does not fit in the address space ({error}): ask for a smaller heap"
    return ValueError(f"{heaps} would span {format_size(sizes.length)}, and {cause}")


def _create(sizes: _Geometry, pes: Sequence[int]) -> tuple[int, Segment]:
    fd, n = _anonymous_file(), sizes.n
    try:
        os.ftruncate(fd, sizes.length)
        segment = Segment(fd)
    except BaseException:
        os.close(fd)
        raise
    header = segment.header
    header["npes"], header["heap_bytes"] = n, sizes.heap
    header["heap_span"], header["arena"] = sizes.heap_span, sizes.arena
    header["oversubscribed"], header["portable"] = n > machine.usable_cores(), machine.portable()
    header["windows"][pes] = sizes.first_window + np.arange(len(pes)) * sizes.window
    return fd, segment


def default_heap(n: int, here: int) -> int:
    """Give the machine's memory, or as much as `here` heaps of a job of `n` have addresses for."""
    size, budget = machine.total_memory(), limits.segment_budget()
    while size > _SMALLEST_DEFAULT and _Geometry(size, n, here).length > budget:
        size = max(size * 15 // 16 >> 20 << 20, _SMALLEST_DEFAULT)
    return size


def exposed_heap(rivals: int) -> int:
    """Give a heap such that `rivals` windows, all pinned, leave half of the job's memory free."""
    memory = min(machine.available_memory(), machine.allotted_memory())

    def pinned(size: int) -> int:
        return rivals * _Geometry(size, n=2, here=1).window

    size = _LARGEST_EXPOSED_DEFAULT
    while size > _SMALLEST_DEFAULT and pinned(size) > memory / 2:
        size = max(size * 15 // 16 >> 20 << 20, _SMALLEST_DEFAULT)
    if pinned(size) > memory:
        raise ValueError(
            f"the network may pin {format_size(pinned(size))} for the {counted(rivals, 'PE')} "
            f"here, and the job has {format_size(memory)} to spare. Ask for more memory, or for "
            "fewer PEs on each host."
        )
    return size


def chosen_heap(heap: int | str | None) -> int | None:
    """Read the size that the user has given as `heap`, or else in OpenSHMEM's variable."""
    if heap is None:
        return _symmetric_size()
    try:
        size = parse_size(heap)
    except ValueError as error:
        raise ValueError(f"heap: {error}") from None
    if size < SMALLEST_HEAP:
        raise ValueError(
            f"heap must be at least 4 KiB, not {heap!r}: sizes take a unit, as in 512M"
        )
    return size


def _symmetric_size() -> int | None:
    """By the standard the size is rounded up, and whatever follows the multiplier is ignored."""
    for name in ("SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"):
        if text := os.environ.get(name, "").strip():
            if (match := _SYMMETRIC_SIZE.fullmatch(text)) is None:
                raise ValueError(
                    f"{name} must be a number from 0, perhaps followed by K, M, G or T, as in "
                    f"512M or 1.5G, not {text!r}"
                )
            scale = 1024 ** " kmgt".index((match[2] or " ").lower())
            return max(math.ceil(float(match[1]) * scale), SMALLEST_HEAP)
    return None


def room_in_file(fd: int) -> int | None:
    """Give the bytes left in the file system behind POSIX shared memory, where there is one."""
    try:
        space = os.fstatvfs(fd)
    except OSError:
        return None
    return space.f_bavail * space.f_frsize if space.f_blocks else None
