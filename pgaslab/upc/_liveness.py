"""Keeps a shared array alive while a pointer to it is stored in memory that is itself alive.

Before the heap reclaims the arrays that no thread's Python objects refer to, it asks each thread
which of them shared memory still points to. An array whose dtype has pointers is searched then.
Other memory has no type, so a pointer that is assigned there is noted at once.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, runtime
from pgaslab.records import HEAP_START
from pgaslab.upc import _arena, _stored


class _Holder(NamedTuple):
    """An object without a type: an `allocation` of the heap, or else a chunk of an arena."""

    allocation: int
    thread: int
    start: int
    #: How often the chunk had been freed before, which tells its lives apart.
    life: int

    def is_live(self) -> bool:
        if self.allocation:
            return core.holds_block(self.start, self.allocation)
        return _arena.times_freed(self.thread, self.start) == self.life


#: This thread's shared arrays, by allocation, while it refers to them.
arrays: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
# For each array that has pointers, its heap offset and a view of this thread's part.
_searched: dict[int, tuple[int, NDArray[Any]]] = {}
# For each allocation, where this thread has assigned pointers to it.
_holders: dict[int, set[_Holder]] = defaultdict(set)


def note_array(array: Any, allocation: int, start: int, nbytes: int) -> None:
    """Enter a new shared array, of which this thread has `nbytes` from heap offset `start`."""
    arrays[allocation] = array
    runtime.current().heap.pointed_to = _pointed_to
    if _stored.pointers_in(np.empty(0, array.dtype)):
        # Not `array.local`, which would keep the array alive.
        _searched[allocation] = start, core.own_bytes(HEAP_START + start, nbytes).view(array.dtype)


def note_assignment(values: NDArray[Any], allocation: int, thread: int, start: int) -> None:
    """Note the pointers among `values`, which are being written into the object at `start`."""
    if allocation not in _searched and (targets := _targets(values)):
        life = 0 if allocation else _arena.times_freed(thread, start)
        for target in targets:
            _holders[target].add(_Holder(allocation, thread, start, life))


def _targets(values: NDArray[Any]) -> set[int]:
    fields = (np.unique(pointers["allocation"]) for pointers in _stored.pointers_in(values))
    return {int(allocation) for field in fields for allocation in field if allocation}


def _pointed_to(garbage: set[int]) -> set[int]:
    """Give those of the allocations in `garbage` that memory outside it points to."""
    found = {target for target in garbage & _holders.keys() if _is_held(target, garbage)}
    for allocation, (start, part) in list(_searched.items()):
        if not core.holds_block(start, allocation):
            del _searched[allocation]
        elif allocation not in garbage:
            found |= _targets(part) & garbage
    return found


def _is_held(target: int, garbage: set[int]) -> bool:
    for holder in list(_holders[target]):
        if not holder.is_live():
            _holders[target].remove(holder)
        elif holder.allocation not in garbage:
            return True
    return False
