"""What `x[i]` and `x[i] = v` touch, for any `x` and `i`."""

from __future__ import annotations

from collections.abc import MutableMapping, MutableSequence
from typing import Any

import numpy as np

from pgaslab.core import _hooks
from pgaslab.observer import elements, origins
from pgaslab.observer.call import Call


def fetching(call: Call, target: Any, index: Any, result: Any) -> None:
    array = elements.array_of(target)
    if array is None and elements.is_users_object(target) and not isinstance(target, np.ndarray):
        return
    call.reads(index)
    if array is not None and not is_view(result, array):
        call.touches(False, *elements.selection(target, array, index))


def is_view(result: Any, array: elements.Array) -> bool:
    """Tell whether `result` is, or is a list of, views of `array`. Empty ones count."""
    if isinstance(result, list | tuple):
        return bool(result) and any(is_view(part, array) for part in result)
    if not isinstance(result, np.ndarray | memoryview | np.void):
        return False
    return not result.nbytes or bool(np.may_share_memory(np.asarray(result), array))


def storing_in(call: Call, target: Any, index: Any, value: Any) -> None:
    if isinstance(target, np.ndarray) and target.dtype == object:
        call.reads(index)
    elif (array := elements.array_of(target)) is not None:
        call.reads(index, value)
        call.touches(True, *elements.selection(target, array, index))
    elif isinstance(target, np.ndarray | np.void | np.flatiter | memoryview | bytearray):
        call.reads(index, value)
    elif origins.is_our_module(module := type(target).__module__) or module.startswith("scipy."):
        call.reads(index, value)
    elif isinstance(target, list):
        call.reads(index)
        if (source := elements.array_of(value)) is not None and isinstance(index, slice):
            call.reads(source if source.ndim == 1 else None)
    elif elements.is_users_object(target):
        return
    elif module not in ("builtins", "collections", "weakref") or not isinstance(
        target, MutableMapping | MutableSequence
    ):
        if _hooks.holds(value) or _hooks.holds(index):
            call.misses(f"symmetric memory is stored in a {call.name}", value, index)
