"""One-sided allocation, in two arenas at the end of each thread's window.

The first arena is the thread's own. The second is laid out alike on all threads, and thread 0 keeps
its header. Headers and chunks change only by atomics, so any thread can free any chunk, no owner
has to take part, and an interrupted run leaves nothing locked. A freed chunk waits on the free list
of its size class for the next request.
"""

from __future__ import annotations

import bisect
import functools

import numpy as np

from pgaslab import core, runtime
from pgaslab.host import machine
from pgaslab.records import HEAP_START, HUGE_PAGE, Op
from pgaslab.units import format_size

_GRAIN = 16
# A chunk's head: whether it is taken, its size class, its free list's next, and a count of frees.
_HEAD = 32
_STATE, _CLASS, _NEXT, _FREES = 0, 8, 16, 24
_TAKEN, _FREE = int.from_bytes(b"upc:live"), int.from_bytes(b"upc:free")
# An arena's header: the bytes handed out, a lock for atomics on pointers, and each free list's top.
_USED, _GUARD, _TOPS, _FIRST_CHUNK = 0, 64, 128, 2048
# A top's low bits are a chunk's number. The rest count changes, against the ABA problem.
_CHANGE = 1 << 44
_SIZES = [(4 + k % 4) * _GRAIN << k // 4 for k in range(160)]


@functools.cache
def _bounds() -> tuple[int, int]:
    """Give the first arena's offset in the heap, and each arena's size."""
    header = runtime.current().segment.header
    return int(header["heap_span"] - 2 * header["arena"]), int(header["arena"])


def extent(address: int, origin: int = 0, allocation: int = 0) -> dict[str, int]:
    """Say where an offset in the heap is, as the core wants it."""
    return {"offset": HEAP_START + address, "within": address - origin, "allocation": allocation}


def _word(op: Op, thread: int, address: int, value: int = 0, other: int = 0) -> int:
    return core.runtime_atomic(op, thread, HEAP_START + address, 8, value, other)


def _replace(thread: int, address: int, old: int, new: int) -> bool:
    return _word(Op.ATOMIC_COMPARE_SWAP, thread, address, new % 2**64, old) == old


def guard() -> dict[str, int]:
    """Locate the lock, on any thread, under which pointers that lie there change atomically."""
    return extent(_bounds()[0] + _GUARD)


def _pop(home: int, arena: int, size_class: int) -> int:
    free_list = arena + _TOPS + 8 * size_class
    while chunk := (top := _word(Op.ATOMIC_FETCH, home, free_list)) % _CHANGE * _GRAIN:
        below = _word(Op.ATOMIC_FETCH, home, arena + chunk + _NEXT) % _CHANGE
        if _replace(home, free_list, top, top - top % _CHANGE + _CHANGE + below):
            break
    return chunk


def _carve(home: int, arena: int, size_class: int) -> int:
    last = _bounds()[1] - _FIRST_CHUNK - _SIZES[size_class]
    while (used := _word(Op.ATOMIC_FETCH, home, arena + _USED)) <= last:
        if _replace(home, arena + _USED, used, used + _SIZES[size_class]):
            _word(Op.ATOMIC_SWAP, home, arena + _FIRST_CHUNK + used + _CLASS, size_class)
            return _FIRST_CHUNK + used
    return 0


def _require_memory(need: int, arena: int, threads: int) -> None:
    if need >= HUGE_PAGE:
        pe = runtime.current()
        kept = min(pe.segment.kept_bytes(pe.window.heap_offset + arena), _bounds()[1])
        if need > (spare := machine.available_memory() + kept * threads):
            has = f"the machine has {format_size(spare)} to spare"
            raise MemoryError(f"cannot allocate {format_size(need)}: {has}")


def take(nbytes: int, everywhere: bool, total: int = 0) -> int:
    """Allocate `nbytes` on this thread, or on each and `total` in all. Give their heap offset."""
    first, size = _bounds()
    home, arena = (0, first + size) if everywhere else (core.my_pe(), first)
    fitting = bisect.bisect_left(_SIZES, nbytes + _HEAD)
    fits = nbytes + _HEAD <= size
    # In an exposed window, a freed chunk has kept its pages.
    chunk = _pop(home, arena, fitting) if fits and runtime.current().segment.exposed else 0
    if not chunk:
        _require_memory(max(nbytes, total), arena, core.n_pes() if everywhere else 1)
    if fits and not chunk:
        chunk = _pop(home, arena, fitting) or _carve(home, arena, fitting)
        larger = (k for k in range(fitting + 1, len(_SIZES)) if _SIZES[k] <= size)
        chunk = chunk or next(filter(None, (_pop(home, arena, k) for k in larger)), 0)
    if not chunk:
        where = " on each thread" if everywhere else ""
        raise MemoryError(
            f"cannot allocate {format_size(nbytes)}{where}: the "
            f"{format_size(size)} for such allocations is used up. Call upc.free, or start with a "
            "larger --heap."
        )
    _word(Op.ATOMIC_SWAP, home, arena + chunk + _STATE, _TAKEN)
    core.emit_heap_order(home)
    if core.checking():
        for pe in range(core.n_pes()) if everywhere else [home]:
            core.emit_allocation(arena + chunk + _HEAD, nbytes, True, pe)
    return arena + chunk + _HEAD


def _home(thread: int, address: int) -> tuple[int, int]:
    first, size = _bounds()
    return (0, first + size) if address >= first + size else (thread, first)


def is_taken_here(thread: int, address: int) -> bool:
    """Tell whether a chunk is allocated. Only its home thread looks: others would need a get."""
    home = _home(thread, address)[0]
    if home != core.my_pe():
        return True
    state = np.empty((), "u8")
    core.runtime_copy(Op.GET, home, extent(address - _HEAD), state)
    return bool(state == _TAKEN)


def times_freed(thread: int, address: int) -> int:
    """Count the times that the chunk whose bytes start at `address` on `thread` has been freed."""
    return _word(Op.ATOMIC_FETCH, _home(thread, address)[0], address - _HEAD + _FREES)


def give_back(thread: int, address: int) -> None:
    """Free the chunk whose bytes start at `address` on `thread`."""
    (home, arena), head = _home(thread, address), address - _HEAD
    core.emit_heap_order(home)
    core.runtime_quiet()
    if not _replace(home, head + _STATE, _TAKEN, _FREE):
        raise ValueError("this memory has been freed already")
    _word(Op.ATOMIC_FETCH_ADD, home, head + _FREES, 1)
    size_class = _word(Op.ATOMIC_FETCH, home, head + _CLASS)
    if _SIZES[size_class] >= HUGE_PAGE:
        segment = runtime.current().segment
        for pe in range(core.n_pes()) if arena != _bounds()[0] else [home]:
            if window := int(segment.header["windows"][pe]):
                segment.release(window + HEAP_START + address, _SIZES[size_class] - _HEAD)
    free_list = arena + _TOPS + 8 * size_class
    while True:
        top = _word(Op.ATOMIC_FETCH, home, free_list)
        _word(Op.ATOMIC_SWAP, home, head + _NEXT, top % _CHANGE)
        if _replace(home, free_list, top, top - top % _CHANGE + _CHANGE + (head - arena) // _GRAIN):
            return
