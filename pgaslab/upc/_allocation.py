"""Allocating and freeing shared arrays, untyped memory and locks; and taking locks."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pgaslab import core, layouts, runtime
from pgaslab.core import frames
from pgaslab.records import HEAP_START, Op
from pgaslab.telemetry.tables import Variable
from pgaslab.upc import _arena, _arguments, _descriptor, _liveness, _npy
from pgaslab.upc._arguments import at_least
from pgaslab.upc._arrays import SharedArray, Whole
from pgaslab.upc._lockstep import collective, on_thread_0
from pgaslab.upc._pointers import BYTE, NULL, Lock, Pointer, Region, pointer_to
from pgaslab.upc._spans import Span

_WORD = np.dtype("i8")


def shared(
    shape: int | Sequence[int] = (),
    dtype: DTypeLike = float,
    block: int | str | Sequence[int | str] = 1,
    *,
    grid: Sequence[int] | None = None,
    owner: int | None = None,
    strict: bool = False,
) -> SharedArray:
    """Allocate one array of zeros over all threads. Every thread must make the same call.

    `block` elements, counted row by row, go to each thread in turn: 1 is cyclic, "*" gives each
    thread one block, and 0 puts all on thread `owner`, by default 0. A `block` for each axis
    makes a checkerboard, on a `grid` of threads that is by default as square as can be. Shape ()
    is a shared scalar. Accesses to a `strict` array are ordered with all of the thread's others.
    The memory is given back once no thread refers to the array.
    """
    layout = _arguments.layout_of(shape, block, grid, owner, core.n_pes())
    element = _arguments.element_type(dtype)
    own = layouts.affinity_size(layout, core.my_pe()) * element.itemsize
    storage = runtime.current().heap.allocate(
        (layouts.largest_part(layout),),
        element,
        (element.itemsize,),
        None,
        lambda room: np.frombuffer(room.base, "u1", own).fill(0),
        layout,
    )
    name = frames.current_call(frames.user_frame())[1] or "array"
    return array_on(storage, name, layout, strict)


def array_on(storage: NDArray[Any], name: str, layout: layouts.Layout, strict: bool) -> SharedArray:
    """Make the shared array whose parts are in the symmetric `storage`."""
    allocation, offset = core.locate(storage) or (0, 0)
    element = storage.dtype
    own = layouts.affinity_size(layout, core.my_pe()) * element.itemsize
    room = Variable(name, allocation, offset, element, storage.shape, (element.itemsize,), layout)
    start = HEAP_START + offset
    words = _descriptor.descriptor(layout, element.itemsize, start, start, allocation, bool(strict))
    array = SharedArray(words, element, Whole(name, layout, room, storage))
    _liveness.note_array(array, allocation, offset, own)
    return array


def load(
    path: str | os.PathLike[str],
    block: int | str | Sequence[int | str] = 1,
    *,
    grid: Sequence[int] | None = None,
    owner: int | None = None,
    strict: bool = False,
) -> SharedArray:
    """Make a shared array from a `.npy` file, each thread reading a part. Every thread must call.

    The other arguments are those of `shared`: the file may come from any number of threads, or
    from `numpy.save`.
    """
    name = os.fsdecode(path)
    array = shared(*_npy.read_header(name), block, grid=grid, owner=owner, strict=strict)
    _npy.read_into(Span(array, 0, array.size, array), array._whole.room.allocation, name)
    return array


def alloc(nbytes: int) -> Pointer:
    """Allocate `nbytes` of shared memory on this thread alone; NULL for 0. No other takes part.

    Like the other allocation routines, it gives a pointer to bytes, for `Pointer.cast`, and does
    not clear the memory, which stays until `free`.
    """
    nbytes = at_least(nbytes, "nbytes")
    if not nbytes:
        return NULL
    with collective(Op.UPC_ALLOC, 0, nbytes):
        start = _arena.take(nbytes, everywhere=False)
    return Pointer(core.my_pe(), 0, start, BYTE, 0, Region(start, nbytes))


def local_alloc(nblocks: int, nbytes: int) -> Pointer:
    """Do `alloc(nblocks * nbytes)`, as early versions of UPC spelt it."""
    return alloc(at_least(nblocks, "nblocks") * at_least(nbytes, "nbytes"))


def global_alloc(nblocks: int, nbytes: int) -> Pointer:
    """Allocate `nblocks` blocks of `nbytes`, block j on thread j % THREADS; NULL for nothing.

    One thread calls this and no other takes part, so each caller gets an object of its own.
    """
    nblocks, nbytes = at_least(nblocks, "nblocks"), at_least(nbytes, "nbytes")
    if not (total := nblocks * nbytes):
        return NULL
    with collective(Op.UPC_ALLOC, 0, total):
        start = _arena.take(-(-nblocks // core.n_pes()) * nbytes, everywhere=True, total=total)
    return Pointer(0, 0, start, BYTE, nbytes, Region(start, total, nbytes))


def all_alloc(nblocks: int, nbytes: int) -> Pointer:
    """Do one `global_alloc` for all threads. Every thread must call, and gets the same pointer."""
    nblocks, nbytes = at_least(nblocks, "nblocks"), at_least(nbytes, "nbytes")
    with collective(Op.UPC_ALL_ALLOC, 0, nblocks * nbytes):
        key = (nblocks, nbytes)
        pointer = on_thread_0(Op.UPC_ALL_ALLOC, key, lambda: global_alloc(nblocks, nbytes))
        core.emit_barrier(Op.UPC_ALL_ALLOC, orders=False)
        return pointer


def _require_start(pointer: Pointer) -> None:
    if pointer.address != pointer._region.start or (pointer._region.stripe and pointer.thread):
        raise ValueError("p points into the middle of an allocation: free the pointer to its start")


def free(p: Pointer | None) -> None:
    """Free what any of the allocation routines gave. Exactly one thread calls; NULL is ignored."""
    _free(NULL if p is None else pointer_to(p, "p"), alone=True)


def _free(pointer: Pointer, alone: bool = False) -> None:
    """A thread that frees `alone` must know that the others have finished with the memory."""
    region = pointer._region
    if region.allocation:
        raise ValueError(
            "p is an array from upc.shared, which one thread cannot free: have every thread "
            "`del` it, or call upc.all_free"
        )
    if pointer:
        _require_start(pointer)
        if alone and core.checking():
            for thread in range(core.n_pes()) if region.stripe else [pointer.thread]:
                core.emit_free(region.start, region.end(thread) - region.start, thread)
        with collective(Op.UPC_FREE):
            _arena.give_back(pointer.thread, pointer.address)


def all_free(p: Pointer | SharedArray | None) -> None:
    """Free an allocation or a shared array, once every thread has made this call."""
    pointer = NULL if p is None else pointer_to(p, "p")
    if isinstance(p, SharedArray) and p._fixed[0]:
        raise ValueError(f"{p.name} is a part of an array: pass the whole array")
    if allocation := pointer._region.allocation:
        _require_start(pointer)
        pointer._require_live()
        runtime.current().heap.free(allocation)
        _forget(allocation)
        return
    step: Callable[[Any], None] = lock_free if isinstance(pointer, Lock) else _free
    with collective(Op.UPC_ALL_FREE):
        on_thread_0(Op.UPC_ALL_FREE, pointer._place(), lambda: step(pointer))
        core.emit_barrier(Op.UPC_ALL_FREE, orders=False)


def _forget(allocation: int) -> None:
    if (array := _liveness.arrays.get(allocation)) is not None:
        array._descriptor[_descriptor.FREED] = True


def _as_lock(pointer: Pointer) -> Lock:
    return Lock(
        pointer.thread, 0, pointer.address, _WORD, 0, pointer._region, False, pointer._array
    )


def all_lock_alloc() -> Lock:
    """Make one open lock for all threads. Every thread must call."""
    return _as_lock(shared((), _WORD, 0).ptr())


def global_lock_alloc() -> Lock:
    """Make an open lock on this thread. To share it, store it in an array of `upc.POINTER`."""
    word = alloc(_WORD.itemsize)
    core.runtime_atomic(Op.ATOMIC_SWAP, word.thread, HEAP_START + word.address, 8, 0)
    return _as_lock(word)


def _checked(lock: Any) -> Lock:
    if not isinstance(lock, Lock):
        raise TypeError(
            f"lock must come from upc.all_lock_alloc() or upc.global_lock_alloc(), not be {lock!r}"
        )
    return lock


def lock(lock: Lock) -> None:
    """Wait for a lock and take it. Threads get it in the order that they asked."""
    _checked(lock).__enter__()


def lock_attempt(lock: Lock) -> bool:
    """Take a lock and return True, or return False at once if it is busy."""
    return core.upc_lock(_checked(lock).thread, lock._extent(8), False)


def unlock(lock: Lock) -> None:
    """Complete this thread's shared accesses, and release a lock that it holds."""
    _checked(lock).__exit__()


def lock_free(lock: Lock | None) -> None:
    """Free a lock, held or not. Exactly one thread calls; NULL is ignored."""
    if lock is None or lock is NULL:
        return
    core.abandon_lock(_checked(lock).thread, lock._extent(8)["offset"])
    if lock._region.allocation:
        # Its word is on the symmetric heap, which takes it back once no thread refers to it.
        _forget(lock._region.allocation)
    else:
        _free(lock)


def all_lock_free(lock: Lock | None) -> None:
    """Free a lock, held or not, once every thread has made this call."""
    all_free(lock if lock is None or lock is NULL else _checked(lock))
