"""Works out which bytes of an array an index, a mask or a printout touches."""

from __future__ import annotations

import ctypes
import gc
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinFunctionType, GeneratorType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.observer import origins

Array = NDArray[Any]
Offsets = NDArray[np.int64]
CTYPES = type(np.empty(0).ctypes)
#: What is no ndarray, and yet gives access to an array's memory.
_BUFFERS = (memoryview, np.void, core.Memory)
_ATOMS = (int, float, str, type, type(None))
_CONTAINERS: tuple[type, ...] = (list, tuple, deque, type({}.values()), type({}.items()))


def array_of(thing: Any) -> Array | None:
    """Give a plain ndarray on the memory that `thing` shows, if that is watched."""
    if type(thing) is np.ndarray:
        return thing if core.is_watched(thing) else None
    if isinstance(thing, np.flatiter):
        thing = thing.base
    elif isinstance(thing, _BUFFERS):
        try:
            thing = np.asarray(thing)
        except (ValueError, TypeError, NotImplementedError):
            return None
    if not isinstance(thing, np.ndarray) or not core.is_watched(thing):
        return None
    return thing if type(thing) is np.ndarray else np.ndarray.view(thing, np.ndarray)


def is_searched(kind: type) -> bool:
    """Tell whether an array may be found among the attributes of such an object."""
    if issubclass(kind, (type, ctypes.Array.__mro__[1])):
        return False
    return kind is SimpleNamespace or origins.is_users_class(kind)


def contents(thing: Any, enter: Callable[[Any], bool] = lambda _: False) -> Iterator[Any]:
    """Give `thing` and all in its containers, and in those other objects that pass `enter`."""
    waiting, seen = [thing], set()
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, _ATOMS) or id(thing) in seen:
            continue
        seen.add(id(thing))
        yield thing
        if isinstance(thing, dict):
            waiting += dict.values(thing)
        elif isinstance(thing, _CONTAINERS):
            waiting += _items(thing)
        elif not isinstance(thing, (np.ndarray, GeneratorType)) and enter(thing):
            waiting += gc.get_referents(thing)


def _items(container: Any) -> list[Any]:
    """A subclass's own `__iter__` is not run. A pair from `dict.items` is not kept, so is split."""
    base: Any = next(kind for kind in _CONTAINERS if isinstance(container, kind))
    items = list(base.__iter__(container))
    return [value for _, value in items] if base is _CONTAINERS[-1] else items


def arrays_in(thing: Any, enter: Callable[[Any], bool] = lambda _: False) -> list[Array]:
    found = (array_of(part) for part in contents(thing, enter))
    return [array for array in found if array is not None]


def is_users_object(thing: Any) -> bool:
    return is_searched(type(thing))


def reachable(thing: Any) -> list[Array]:
    """List the watched arrays that foreign code could get at through `thing`."""
    return arrays_in(
        thing, lambda x: isinstance(x, partial | BuiltinFunctionType | CTYPES) or is_users_object(x)
    )


def emit(writing: bool, thing: Any, offsets: Offsets | None = None) -> None:
    """Report all of an array, or the elements at some byte `offsets`. Padding is left out."""
    array = array_of(thing)
    if array is None:
        return
    fields = array.dtype.fields
    if fields and sum(field[0].itemsize for field in fields.values()) < array.itemsize:
        for name in array.dtype.names or ():
            part = array[name]
            within = offsets_in(part[(slice(0, 1),) * array.ndim]).ravel()
            emit(writing, part, None if offsets is None else np.add.outer(offsets, within))
    elif offsets is None:
        (core.emit_write if writing else core.emit_read)(array)
    elif offsets.size:
        core.emit_elements(writing, array, offsets.ravel())


def offsets_in(array: Array, index: Any = ...) -> Offsets:
    """Give the byte offsets of `array[index]`, at a cost that goes with their number."""
    parts = index if isinstance(index, tuple) else (index,)
    if len(parts) == 1 and type(index) is np.ndarray and index.dtype == bool and array.ndim:
        parts = index.nonzero() if index.shape == array.shape else parts
    if parts and len(parts) == array.ndim and all(map(_is_places, parts)):
        axes = zip(parts, array.shape, array.strides, strict=True)
        first, *rest = [np.asarray(part, np.int64) % (n or 1) * step for part, n, step in axes]
        return np.asarray(sum(rest, first))
    total = np.broadcast_to(np.int64(0), array.shape)[index]
    for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        along = (np.arange(extent) * stride).reshape(-1, *[1] * (array.ndim - axis - 1))
        total = total + np.broadcast_to(along, array.shape)[index]
    return np.asarray(total, np.int64)


def _is_places(part: Any) -> bool:
    kind = np.asarray(part).dtype.kind if isinstance(part, (list, np.ndarray, np.integer)) else ""
    return type(part) is int or kind in ("i", "u")


def flat_offsets(array: Array, places: Any) -> Offsets:
    """The same for `array.flat[places]`."""
    if isinstance(places, tuple) and len(places) == 1:
        places = places[0]
    if isinstance(places, slice):
        places = np.arange(*places.indices(array.size))
    if not _is_places(places) or not array.ndim or not array.size:
        return np.asarray(offsets_in(array).ravel()[places])
    return offsets_in(
        array, np.unravel_index(np.asarray(places, np.int64) % array.size, array.shape)
    )


def masked(array: Array, mask: Any, shape: tuple[int, ...] = ()) -> Offsets:
    """Give the offsets of the elements that meet a true one when the two are broadcast."""
    shape = np.broadcast_shapes(array.shape, np.shape(mask), shape)
    return offsets_in(np.broadcast_to(array, shape), np.broadcast_to(np.asarray(mask, bool), shape))


def selection(target: Any, array: Array, index: Any) -> tuple[Array, Offsets | None]:
    """Give what `target[index]` selects of its `array`, in the form that `emit` takes."""
    if isinstance(target, np.flatiter):
        return array, flat_offsets(array, index)
    if type(index) is np.ndarray:
        return array, offsets_in(array, index)
    names = array.dtype.names
    if names and isinstance(target, np.void) and isinstance(index, int | np.integer):
        index = names[index]
    if isinstance(index, str) or (type(index) is list and index and isinstance(index[0], str)):
        return array[index], None
    if isinstance(index, slice):
        return array[index], None
    return array, offsets_in(array, index)


def printed(array: Array) -> Offsets | None:
    """Give the elements that a printout has, which for a long array are those at the edges."""
    options = np.get_printoptions()
    if array.size <= options["threshold"]:
        return None
    edge = options["edgeitems"]
    axes = (np.r_[:edge, n - edge : n] if n > 2 * edge else np.arange(n) for n in array.shape)
    return offsets_in(array, np.ix_(*axes))
