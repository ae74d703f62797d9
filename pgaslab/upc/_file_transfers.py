"""Collective reads and writes of private and shared buffers."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _arguments
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._collectives import Sync, sync_flags
from pgaslab.upc._copies import in_index_order, private_array
from pgaslab.upc._files import File, Mode, descriptor_of
from pgaslab.upc._lockstep import checked_as_collective, collective, gather, on_each
from pgaslab.upc._pointers import pointer_to
from pgaslab.upc._queries import Target, resetphase, span_of
from pgaslab.upc._spans import Span, move_bytes, move_span


def _transfer(op: Op, fd: File, flags: int, key: Any, step: Callable[[int], int]) -> int:
    """Take each thread's `step`, which counts its bytes, and move the file pointer on."""
    descriptor, sync, me = descriptor_of(fd), sync_flags(flags), core.my_pe()
    if (Mode.RDONLY if op is Op.UPC_WRITE else Mode.WRONLY) in fd.flags:
        use = "reading" if op is Op.UPC_WRITE else "writing"
        raise ValueError(f"{fd.name!r} is open only for {use}")
    strong, common = Mode.STRONG_CA in fd.flags, Mode.COMMON_FP in fd.flags
    key = (fd.name, key if common else None)

    def take(turn: range) -> int:
        count = step(descriptor) if me in turn else 0
        if strong and count and op is Op.UPC_WRITE:
            os.fsync(descriptor)
        return count

    with collective(op) as record:
        if strong or Sync.IN_NOSYNC not in sync or core.checking():
            gather(op, key)
        # Writes that may overlap are atomic if the threads take turns.
        width = 1 if strong and not common and op is Op.UPC_WRITE else core.n_pes()
        turns = [range(first, first + width) for first in range(0, core.n_pes(), width)]
        with checked_as_collective(op, sync_flags(0) if strong else sync):
            counts = np.sum([on_each(op, key, partial(take, turn)) for turn in turns], axis=0)
        record.nbytes = int(counts[me])
    count = int(counts.sum() if common else counts[me])
    fd.position += count
    return count


def _nbytes(size: int | None, nmemb: int | None, itemsize: int, room: int | None) -> int:
    """Give `size * nmemb`: by default, elements of the buffer's type, and as many as fit."""
    size = itemsize if size is None else _arguments.at_least(size, "size")
    if nmemb is not None:
        return size * _arguments.at_least(nmemb, "nmemb")
    if room is None:
        raise TypeError("buffer is a pointer, which has no length: pass nmemb")
    return room - room % size if size else 0


def _local(op: Op, fd: File, buffer: Any, size: int | None, nmemb: int | None, flags: int) -> int:
    descriptor_of(fd)
    if Mode.COMMON_FP in fd.flags:
        raise ValueError("private buffers need a file that is open with upc.INDIVIDUAL_FP")

    def step(descriptor: int) -> int:
        if buffer is None and not nmemb:
            return 0
        filled = op is Op.UPC_READ
        array = private_array(buffer, "buffer", filled)
        nbytes = _nbytes(size, nmemb, array.itemsize, array.nbytes)
        with in_index_order(array, "buffer", nbytes, filled) as data:
            count = move_bytes(op, descriptor, data, fd.position)
            (core.emit_write if filled else core.emit_read)(data[:count])
        return count

    return _transfer(op, fd, flags, None, step)


def all_fread_local(
    fd: File, buffer: Any, size: int | None = None, nmemb: int | None = None, flags: int = 0
) -> int:
    """Read `nmemb` items of `size` bytes into a private array, by default until it is full.

    Each thread reads at its own file pointer, and gets its own count of bytes, which is short at
    the file's end.
    """
    return _local(Op.UPC_READ, fd, buffer, size, nmemb, flags)


def all_fwrite_local(
    fd: File, buffer: Any, size: int | None = None, nmemb: int | None = None, flags: int = 0
) -> int:
    """Write a private array, or its first `nmemb` items of `size` bytes, at this thread's pointer.

    Amounts may differ or be 0. Each thread gets its own count of bytes.
    """
    return _local(Op.UPC_WRITE, fd, buffer, size, nmemb, flags)


def _span(buffer: Target, blocksize: int | None, size: int | None, nmemb: int | None) -> Span:
    pointer = pointer_to(buffer, "buffer")
    is_array = isinstance(buffer, SharedArray)
    itemsize = pointer.dtype.itemsize
    nbytes = _nbytes(size, nmemb, itemsize, getattr(buffer, "nbytes", None))
    if size not in (None, 0, itemsize):
        # `blocksize` counts items of `size` bytes, whatever the buffer's own type.
        as_bytes = pointer.cast("u1", None if blocksize is None else blocksize * size)
        irregular = is_array and (isinstance(buffer.block, tuple) or pointer.phase)
        if irregular and blocksize is None and nbytes % itemsize:
            raise ValueError(
                f"{nbytes} bytes end within an element of {itemsize}. In a checkerboard, or a "
                "sub-array that starts within a block, move whole elements"
            )
        if blocksize is not None or nbytes % itemsize:
            return span_of(resetphase(as_bytes), "buffer", nbytes)
    return span_of(
        buffer if is_array else resetphase(pointer), "buffer", nbytes // itemsize, blocksize
    )


def _shared(op: Op, fd: File, buffer: Target, sizes: tuple[Any, Any, Any], flags: int) -> int:
    descriptor_of(fd)
    common = Mode.COMMON_FP in fd.flags

    def step(descriptor: int) -> int:
        pointer_to(buffer, "dst" if op == Op.UPC_READ else "src")
        span = _span(buffer, *sizes)
        return move_span(
            op, descriptor, span, span.share() if common else range(span.count), fd.position
        )

    numbers = [None if n is None else _arguments.at_least(n, "a size") for n in sizes]
    return _transfer(op, fd, flags, (pointer_to(buffer, "buffer")._place(), numbers), step)


def all_fread_shared(
    fd: File,
    buffer: Target,
    blocksize: int | None = None,
    size: int | None = None,
    nmemb: int | None = None,
    flags: int = 0,
) -> int:
    """Read `nmemb` items of `size` bytes into shared memory, in index order, and count the bytes.

    By default the items and the block size are the buffer's own, and an array is filled. With a
    common file pointer the threads make one transfer together; with individual ones, each makes
    its own, with arguments of its own. A pointer's phase is taken as 0.
    """
    return _shared(Op.UPC_READ, fd, buffer, (blocksize, size, nmemb), flags)


def all_fwrite_shared(
    fd: File,
    buffer: Target,
    blocksize: int | None = None,
    size: int | None = None,
    nmemb: int | None = None,
    flags: int = 0,
) -> int:
    """Write shared memory in index order, and count the bytes. See `all_fread_shared`."""
    return _shared(Op.UPC_WRITE, fd, buffer, (blocksize, size, nmemb), flags)
