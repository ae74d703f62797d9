"""Copies of bytes, blocking and not. A shared side is one thread's contiguous memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _arguments, _snapshots
from pgaslab.upc._pointers import Pointer, pointer_to
from pgaslab.upc._queries import Target

# The context of the `_nbi` copies, which `synci` completes.
_NBI = core.NBI_CONTEXT


def private_array(buffer: Any, name: str, written: bool) -> NDArray[Any]:
    """Check a private buffer, and view it as an array."""
    if isinstance(buffer, Pointer | core.Shared):
        raise TypeError(f"{name} must be private memory, such as a NumPy array, and it is shared")
    try:
        array = np.asarray(buffer if isinstance(buffer, np.ndarray) else memoryview(buffer))
    except TypeError:
        raise TypeError(f"{name} must be an array or bytes, not {type(buffer).__name__}") from None
    if array.dtype.hasobject:
        raise TypeError(f"{name} holds Python objects, whose bytes mean nothing to another thread")
    if written and not array.flags.writeable:
        _snapshots.refuse_write(buffer)
        raise ValueError(f"{name} is read-only, and this call fills it")
    return array


@contextmanager
def in_index_order(
    array: NDArray[Any], name: str, nbytes: int | None, written: bool
) -> Iterator[NDArray[np.uint8]]:
    """Lend the first `nbytes` of an array's elements, by default all, as contiguous bytes.

    If they lie otherwise, they are a copy, and what is `written` there is copied back at the end.
    """
    if nbytes is not None and _arguments.at_least(nbytes, "nbytes") > array.nbytes:
        raise ValueError(f"{nbytes} bytes are past the end of {name}, which has {array.nbytes}")
    if array.flags.c_contiguous:
        yield array.reshape(-1).view("u1")[:nbytes]
        return
    packed = array.flat[: None if nbytes is None else -(-nbytes // array.itemsize)]
    yield packed.view("u1")[:nbytes]
    if written:
        array.flat[: packed.size] = packed
    for part in core.leading_parts(array, packed.size):
        (core.emit_write if written else core.emit_read)(part)


def _move(op: Op, pointer: Pointer, data: NDArray[Any], context: int) -> None:
    """Put `data` where `pointer` points, or get it from there."""
    if data.size:
        core.shared_copy(op, pointer.thread, pointer._extent(data.nbytes), data, context)


def _get(op: Op, dst: Any, src: Target, nbytes: int | None, context: int = _NBI) -> None:
    source, array = pointer_to(src, "src"), private_array(dst, "dst", written=True)
    with in_index_order(array, "dst", nbytes, written=True) as data:
        # Bytes that are to be copied back must have arrived.
        _move(op if array.flags.c_contiguous else Op.GET, source, data, context)


def _put(op: Op, dst: Target, src: Any, nbytes: int | None, context: int = _NBI) -> None:
    target, array = pointer_to(dst, "dst"), private_array(src, "src", written=False)
    with in_index_order(array, "src", nbytes, written=False) as data:
        _move(op, target, data, context)


def _set(op: Op, dst: Target, value: int, nbytes: int, context: int = _NBI) -> None:
    target, nbytes = pointer_to(dst, "dst"), _arguments.at_least(nbytes, "nbytes")
    if nbytes:
        target._extent(nbytes)
        _move(op, target, np.full(nbytes, _arguments.integer(value, "value") % 256, "u1"), context)


def copy(dst: Target, src: Target, nbytes: int, blocking: bool, context: int = _NBI) -> None:
    """Copy between two threads' memory, in one step if either of them is the caller."""
    nbytes = _arguments.at_least(nbytes, "nbytes")
    dst, src = pointer_to(dst, "dst"), pointer_to(src, "src")
    if not nbytes:
        return
    get, put = (Op.GET, Op.PUT) if blocking else (Op.GET_NBI, Op.PUT_NBI)
    source, target, me = src._extent(nbytes), dst._extent(nbytes), core.my_pe()
    if src.thread == me:
        _move(put, dst, core.own_bytes(source["offset"], nbytes), context)
    elif dst.thread == me:
        _move(get, src, core.own_bytes(target["offset"], nbytes), context)
    else:
        staging = np.empty(nbytes, "u1")
        core.shared_copy(get, src.thread, source, staging, context, temporary=True)
        core.shared_copy(put, dst.thread, target, staging, context, temporary=True)


def memget(dst: Any, src: Target, nbytes: int | None = None) -> None:
    """Copy `nbytes`, by default enough to fill it, into the private array `dst`.

    They come from the memory of the one thread that `src` points into, not block by block.
    """
    _get(Op.GET, dst, src, nbytes)


def memput(dst: Target, src: Any, nbytes: int | None = None) -> None:
    """Copy `nbytes` of the private array `src`, by default all, to one thread's memory at `dst`."""
    _put(Op.PUT, dst, src, nbytes)


def memcpy(dst: Target, src: Target, nbytes: int) -> None:
    """Copy `nbytes` from one thread's memory to one thread's. Neither need be the caller."""
    copy(dst, src, nbytes, True)


def memset(dst: Target, value: int, nbytes: int) -> None:
    """Set `nbytes` of one thread's memory to the byte `value`."""
    _set(Op.PUT, dst, value, nbytes)


def memget_nbi(dst: Any, src: Target, nbytes: int | None = None) -> None:
    """Start a `memget`. Do not read `dst` until `synci`."""
    _get(Op.GET_NBI, dst, src, nbytes)


def memput_nbi(dst: Target, src: Any, nbytes: int | None = None) -> None:
    """Start a `memput`. Leave `src` unchanged until `synci`."""
    _put(Op.PUT_NBI, dst, src, nbytes)


def memcpy_nbi(dst: Target, src: Target, nbytes: int) -> None:
    """Start a `memcpy`, which `synci` completes."""
    copy(dst, src, nbytes, False)


def memset_nbi(dst: Target, value: int, nbytes: int) -> None:
    """Start a `memset`, which `synci` completes."""
    _set(Op.PUT_NBI, dst, value, nbytes)


@dataclass(frozen=True)
class Handle:
    """A copy that has been started. Pass it to `sync` or `sync_attempt`."""

    pending: bool
    _context: int = field(default=0, repr=False, compare=False)


#: A handle whose copy is always complete.
COMPLETE_HANDLE = Handle(pending=False)


def _start(routine: Callable[..., None], *arguments: Any) -> Handle:
    handle = Handle(True, core.new_context_number())
    routine(*arguments, handle._context)
    return handle


def memget_nb(dst: Any, src: Target, nbytes: int | None = None) -> Handle:
    """Start a `memget`. Do not read `dst` until `sync` of the handle."""
    return _start(_get, Op.GET_NBI, dst, src, nbytes)


def memput_nb(dst: Target, src: Any, nbytes: int | None = None) -> Handle:
    """Start a `memput`. Leave `src` unchanged until `sync` of the handle."""
    return _start(_put, Op.PUT_NBI, dst, src, nbytes)


def memcpy_nb(dst: Target, src: Target, nbytes: int) -> Handle:
    """Start a `memcpy`, which `sync` of the handle completes."""
    return _start(copy, dst, src, nbytes, False)


def memset_nb(dst: Target, value: int, nbytes: int) -> Handle:
    """Start a `memset`, which `sync` of the handle completes."""
    return _start(_set, Op.PUT_NBI, dst, value, nbytes)


def sync(handle: Handle) -> None:
    """Wait for a copy. A transport completes a thread's copies together, so this waits for all."""
    if not isinstance(handle, Handle):
        raise TypeError(f"handle must come from a routine such as memget_nb, not be {handle!r}")
    if handle.pending:
        core.complete_copies(handle._context)


def sync_attempt(handle: Handle) -> bool:
    """Tell whether a copy is complete. This completes it, as `sync` does, so it always is."""
    sync(handle)
    return True


def synci() -> None:
    """Wait for every copy that an `_nbi` routine started."""
    core.complete_copies(_NBI)


def synci_attempt() -> bool:
    """Tell whether all `_nbi` copies are complete. This completes them, so they always are."""
    synci()
    return True
