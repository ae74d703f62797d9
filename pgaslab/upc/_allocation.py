"""Allocation in bytes, collective and one-sided, and locks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pgaslab import core, runtime
from pgaslab.records import HEAP_START, Op
from pgaslab.upc import _arena, _descriptor, _liveness
from pgaslab.upc._arguments import at_least
from pgaslab.upc._arrays import SharedArray, shared
from pgaslab.upc._pointers import BYTE, NULL, Lock, Pointer, Region, pointer_to
from pgaslab.upc._together import collective, on_thread_0

_WORD = np.dtype("i8")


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
        core.see_barrier(Op.UPC_ALL_ALLOC, orders=False)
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
                core.see_free(region.start, region.end(thread) - region.start, thread)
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
        core.see_barrier(Op.UPC_ALL_FREE, orders=False)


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
    core.shared_update(core.UPDATES["swap"], word.thread, HEAP_START + word.address, 8, 0)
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
