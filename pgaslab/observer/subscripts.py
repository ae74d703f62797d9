"""What `x[i]` and `x[i] = v` touch, for any `x` and `i`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgaslab.observer import elements, origins
from pgaslab.observer.call import Call

_ARRAYS = (np.ndarray, np.void, np.flatiter, memoryview, bytearray)
#: The modules whose containers only keep what they are given.
_KEEPING = ("builtins", "collections", "weakref")


def fetching(call: Call, target: Any, index: Any, result: Any) -> None:
    array = elements.array_of(target)
    if array is None and elements.is_users_object(target) and not isinstance(target, np.ndarray):
        return
    call.reads(index)
    if array is not None and not is_view(result, array):
        call.touches(False, *elements.selection(target, array, index))


def is_view(result: Any, array: elements.Array) -> bool:
    """Tell whether `result` is, or is a list of, views of `array`. Empty ones count."""
    if isinstance(result, (list, tuple)):
        return bool(result) and any(is_view(part, array) for part in result)
    if not isinstance(result, (np.ndarray, memoryview, np.void)):
        return False
    return not result.nbytes or bool(np.may_share_memory(np.asarray(result), array))


def storing_in(call: Call, target: Any, index: Any, value: Any) -> None:
    module = type(target).__module__
    if (array := elements.array_of(target)) is not None:
        call.reads(index, value)
        call.touches(True, *elements.selection(target, array, index))
    elif isinstance(target, np.ndarray) and target.dtype == object:
        call.reads(index)
        if elements.arrays_in(value):
            call.misses("symmetric memory is stored in an array of objects", value)
    elif isinstance(target, _ARRAYS) or origins.is_our_module(module) or module.startswith("scipy"):
        call.reads(index, value)
    elif isinstance(target, list):
        call.reads(index)
        if (source := elements.array_of(value)) is not None and isinstance(index, slice):
            call.reads(source if source.ndim == 1 else None)
    elif not (elements.is_users_object(target) or module in _KEEPING):
        call.misses(f"symmetric memory is stored in a {call.name}", value, index)
