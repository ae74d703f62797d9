"""`ufunc.at`, `np.take` and `np.put` on a shared array, with each thread's own indices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.core import _irregular, refusals
from pgaslab.records import Op
from pgaslab.upc import _conveyor, _indexing, _lockstep, _selection, _snapshots, _stored
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._conveyor import Columns
from pgaslab.upc._indexing import IndexList
from pgaslab.upc._protocols import implements, is_whole

_PLACE = np.dtype(np.int64)
_MODES = ("raise", "wrap", "clip")
# These give the same low bits whatever integer type they are worked out in.
_MODULAR = (np.add, np.subtract, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_EXTREMES = (np.minimum, np.maximum)


@dataclass(frozen=True)
class _Updates:
    """One thread's updates. `values` is 0-d, or in the order of `elements`, over and over."""

    elements: IndexList
    values: NDArray[Any]
    dtype: np.dtype[Any]

    def offer(self) -> tuple[int, np.dtype[Any], bytes | None]:
        one = None if self.values.ndim else self.values.astype(self.dtype).tobytes()
        return self.elements.size, self.dtype, one

    def values_part(self, start: int, stop: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        if stop <= self.values.size:
            part = _indexing.flat_part(self.values, start, stop, self.dtype)
        else:
            at = np.arange(start, stop) % self.values.size
            part = self.values.flat[at].astype(self.dtype, copy=False)
        return part.astype(dtype, copy=False)


def _elements(
    array: SharedArray, shape: tuple[int, ...], index: Any, mode: str = "raise"
) -> IndexList:
    array._require_live()
    array._require_current()
    try:
        return _indexing.list_elements(shape, array._bounds()[0], index, mode)
    except IndexError as error:
        raise IndexError(f"{array.name} has shape {array.shape}: {error}") from None


def _apart(value: Any, name: str, array: SharedArray) -> Any:
    """Copy an argument that the updates could change while it is still being read."""
    if type(value) is tuple and name == "indices":
        return tuple(_apart(part, name, array) for part in value)
    if isinstance(_conveyor.own(value, name), np.ndarray):
        found = core.locate(value)
        if core.is_foreign(value) or (found and found[0] == array._whole.room.allocation):
            return value.copy()
    return value


def _listed(array: SharedArray, indices: Any, axis: int | None, mode: str | None) -> IndexList:
    """Read the arguments of `np.take` and `np.put`."""
    if mode not in (*_MODES, None):
        raise refusals.unknown("mode", mode, _MODES)
    index = np.asarray(_snapshots.plain(indices))
    if index.dtype.kind == "b" or not index.size:
        index = index.astype(np.int64)
    if index.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {index.dtype}")
    if axis is None:
        return _elements(array, (array.size,), index, mode or "raise")
    before = [slice(None)] * normalize_axis_index(axis, array.ndim)
    return _elements(array, array.shape, (*before, index), mode or "raise")


@implements(np.take)
def take(
    a: SharedArray, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    """Do `np.take`. Between two barriers, each thread reads its elements from their owners."""

    def read() -> NDArray[Any]:
        values = _selection.read(a, _listed(a, indices, axis, mode))
        if out is not None and (isinstance(out, core.Shared) or np.shape(out) != values.shape):
            raise ValueError(f"out must be a private array of shape {values.shape}")
        conveyor.taken = values.nbytes
        return values

    def alone(step: Callable[..., Any], *arguments: Any) -> Any:
        # The other threads get their elements whatever happens here, and only wait for this one.
        try:
            return None if failures else step(*arguments)
        except Exception as error:
            failures.append(error)
            return None

    if not is_whole(a):
        return NotImplemented
    failures: list[Exception] = []
    with _conveyor.conveyor(Op.UPC_TAKE, None, a._whole.room.allocation) as conveyor:
        are_shared = conveyor.agree(lambda: bool(_conveyor.shared_parts(out)), indices)
        with _lockstep.checked_as_collective(Op.UPC_TAKE):
            taken = alone(conveyor.timed, read)
            if any(are_shared):
                # A thread's `out` may be what others are still reading.
                conveyor.meet()
                core.emit_barrier(Op.UPC_TAKE)
            if out is not None:
                alone(np.copyto, out, taken)
                alone(core.emit_write, out)
            conveyor.meet()
    if failures:
        raise failures.pop()
    if out is not None:
        return out
    return taken if taken.ndim else taken[()]


@implements(np.put)
def put(a: SharedArray, ind: Any, v: Any, mode: str = "raise") -> Any:
    """Do `np.put`: the owners store the values."""

    def check() -> _Updates:
        elements = _listed(a, _apart(ind, "indices", a), None, mode)
        values = _selection.convertible(_stored.storable(_apart(v, "values", a), a.dtype), a.dtype)
        if not values.size:
            elements = IndexList((0,), 0, ())
        return _Updates(elements, values.reshape(()) if values.size == 1 else values, a.dtype)

    if not is_whole(a):
        return NotImplemented
    if a.itemsize > _conveyor.WIDEST:
        raise ValueError(f"np.put takes elements of up to {_conveyor.WIDEST} bytes: write A[i] = v")
    return _update(Op.UPC_PUT, a, None, check, (ind, v))


@implements("at")
def at(ufunc: np.ufunc, a: SharedArray, indices: Any, b: Any = None) -> Any:
    """Do `ufunc.at`: the owners apply the updates, and so need no atomics."""
    if not is_whole(a):
        return NotImplemented

    def check() -> _Updates:
        elements = _elements(a, a.shape, _apart(indices, "indices", a))
        if ufunc.nin == 1:
            ufunc.at(np.empty(0, a.dtype), np.empty(0, _PLACE))
            return _Updates(elements, np.zeros((), a.dtype), a.dtype)
        values = np.asarray(_snapshots.plain(_apart(b, "values", a)))
        if values.dtype.hasobject:
            raise TypeError(f"values must be numbers that NumPy has a dtype for, not {b!r:.60}")
        dtype = _operand_type(ufunc, a.dtype, values)
        ufunc.at(np.empty(0, a.dtype), np.empty(0, _PLACE), np.empty(0, dtype))
        return _Updates(elements, _indexing.spread(values, elements.shape), dtype)

    return _update(Op.UPC_AT, a, ufunc, check, (indices, b))


def _operand_type(ufunc: np.ufunc, target: np.dtype[Any], values: NDArray[Any]) -> np.dtype[Any]:
    """Choose the dtype that values travel in: the array's, which is quicker, if that is as good."""
    given = values.dtype
    if not values.size or (target.kind in "iu" and given.kind in "biu" and ufunc in _MODULAR):
        return target
    if ufunc not in _MODULAR + _EXTREMES or target.kind not in "iufc" or given.kind not in "biufc":
        return given
    if target.kind in "iu" and given.kind in "iu":
        limits = np.iinfo(target)
        fits = np.can_cast(given, target)
        return target if fits or limits.min <= values.min() <= values.max() <= limits.max else given
    if values.size == 1 and target.kind == "f" and given.kind != "c":
        with np.errstate(over="ignore"):
            return target if values.astype(target).item() == values.item() else given
    return target if np.can_cast(given, target) else given


def _update(
    op: Op,
    array: SharedArray,
    ufunc: np.ufunc | None,
    check: Callable[[], _Updates],
    arguments: tuple[Any, ...],
) -> Any:
    """Take each thread's updates to their owners, who apply `ufunc`, or with None store them."""
    name, allocation = ufunc.__name__ if ufunc else "put", array._whole.room.allocation
    given: list[_Updates] = []

    def offer() -> tuple[int, np.dtype[Any], bytes | None]:
        array._require_writable()
        given.append(check())
        return given[0].offer()

    def load(start: int, stop: int) -> tuple[NDArray[np.int32], Columns]:
        threads, places = np.empty(stop - start, np.int32), np.empty(stop - start, _PLACE)
        core.address_updates(array, given[0].elements.part(start, stop), threads, places)
        return threads, [places] if one else [places, given[0].values_part(start, stop, dtype)]

    def unload(first: int, sizes: NDArray[np.int64], columns: Columns) -> None:
        places, values = columns[0], np.ndarray((), dtype, one) if one else columns[1]
        core.announce_updates(array, places)
        if ufunc is None or compiled:
            _irregular.update(name, part, places, values)
        else:
            ufunc.at(part, places, *[values][: ufunc.nin - 1])

    with _conveyor.conveyor(op, name, allocation) as conveyor:
        offers = conveyor.agree(offer, *arguments)
        operands = dict.fromkeys(offer[1:] for offer in offers if offer[0])
        dtypes = dict.fromkeys(kind for kind, _ in operands) or [array.dtype]
        dtype = np.result_type(*dtypes) if len(dtypes) > 1 else next(iter(dtypes))
        # A value that all updates share need not travel.
        one = next(iter(operands))[1] if len(operands) == 1 else None
        compiled = (
            ufunc in _MODULAR + _EXTREMES
            and dtype == array.dtype
            and _irregular.has_loop(name, dtype)
        )
        part = array._whole.storage
        with _lockstep.checked_as_collective(op):
            counts = [offer[0] for offer in offers]
            conveyor.carry(counts, [_PLACE] if one else [_PLACE, dtype], load, unload)
            conveyor.meet()
