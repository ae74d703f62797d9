"""UPC's utility routines: questions about pointers and arrays, the clock, and the exit."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, layouts, runtime
from pgaslab.core import refusals
from pgaslab.records import HEAP_START
from pgaslab.runtime.heap import emit_padding
from pgaslab.upc import _arguments
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._pointers import Pointer, pointer_to
from pgaslab.upc._spans import Span

Target = Pointer | SharedArray
TICK_MIN, TICK_MAX = 0, 2**64 - 1


def threadof(p: Target) -> int:
    """Give the thread that has what `p` points to; 0 for NULL."""
    return pointer_to(p, "p").thread


def phaseof(p: Target) -> int:
    """Give the place in its block of the element that `p` points to."""
    return pointer_to(p, "p").phase


def addrfield(p: Target) -> int:
    """Give the address in `p`: bytes from the start of its thread's heap."""
    return pointer_to(p, "p").address


def resetphase(p: Target) -> Pointer:
    """Give a pointer to the same place, with phase 0."""
    return replace(pointer_to(p, "p"), phase=0)


def blocksizeof(x: Target) -> int | tuple[int, ...]:
    """Give the block size in elements: 0 if indefinite, and a tile's shape in a checkerboard."""
    return (x if isinstance(x, SharedArray) else pointer_to(x, "x")).block


def elemsizeof(x: Target) -> int:
    """Give the bytes in one element."""
    return pointer_to(x, "x").dtype.itemsize


def localsizeof(x: Target) -> int:
    """Give the bytes of the array or allocation on the thread that has most."""
    if isinstance(x, SharedArray):
        return layouts.largest_part(x.layout) * x.itemsize
    region = pointer_to(x, "x")._region
    return region.end(0) - region.start


def affinitysize(totalsize: int, nbytes: int, threadid: int) -> int:
    """Count a thread's bytes of `totalsize` that are dealt out `nbytes` at a time (0: to 0)."""
    threads = core.n_pes()
    total = _arguments.at_least(totalsize, "totalsize")
    block = _arguments.at_least(nbytes, "nbytes")
    thread = _arguments.thread_number(threadid, "threadid", threads)
    return layouts.affinity_size(layouts.Layout((total,), threads, block), thread)


def cast(p: Target) -> NDArray[Any] | None:
    """View the owner's part of the object from `p` on, as a plain array on the same memory.

    This always works on the owner, and on a thread that shares memory with it. On any other, and
    for NULL, the result is None.
    """
    pointer = pointer_to(p, "p")
    if not pointer:
        return None
    pointer._extent(0)
    pointer._require_current()
    if not core.shares_memory(pointer.thread):
        return None
    count = (pointer._region.end(pointer.thread) - pointer.address) // pointer.dtype.itemsize
    if allocation := pointer._region.allocation:
        memory = runtime.current().heap.hold(allocation)
        local = np.frombuffer(memory, pointer.dtype, count, pointer.address - pointer._region.start)
        return core.ptr(local, pointer.thread) if count else local
    emit_padding(pointer.dtype, pointer.address, pointer.thread, count * pointer.dtype.itemsize)
    core.note_view(HEAP_START + pointer.address, pointer.thread)
    window = runtime.current().segment.window(pointer.thread)
    return np.ndarray(count, pointer.dtype, window.mapping, window.heap_offset + pointer.address)


def ticks_now() -> int:
    """Read this thread's clock. Only differences mean anything: see `ticks_to_ns`."""
    return time.perf_counter_ns()


def ticks_to_ns(ticks: int) -> int:
    """Convert a difference between two readings of `ticks_now` to nanoseconds."""
    return _arguments.at_least(ticks, "ticks")


def global_exit(status: int = 0) -> NoReturn:
    """End the program on every thread, with this exit status."""
    ending = runtime.GlobalExit(refusals.integer(status, "status", -(2**31), 2**31 - 1))
    ending.routine = "upc.global_exit"
    raise ending


def span_of(target: Any, name: str, count: int | None, block: int | None = None) -> Span:
    """Take `count` elements, by default all of an array, as if dealt `block` at a time."""
    if count is None and not isinstance(target, SharedArray):
        pointer_to(target, name)
        raise TypeError(f"{name} is a pointer, which has no length: say how many elements")
    count = target.size if count is None else _arguments.at_least(count, "the number of elements")
    if isinstance(target, SharedArray) and block in (None, target.block):
        target._require_live()
        if count > target.size:
            raise IndexError(f"{count} elements are past the end of {target.name}")
        return Span(target, target._bounds()[0], count, target)
    pointer: Pointer = pointer_to(target, name).cast(block=block)
    return Span(*pointer._elements(count), count, pointer)
