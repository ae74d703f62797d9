"""From a NumPy index to the elements that it selects, and their transfer."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.upc import _indexing, _snapshots
from pgaslab.upc._indexing import IndexList as IndexList

# The indices of so many listed elements are worked out at a time.
_LISTED = 1 << 20
# From this length on, a listed row is copied as one.
_LONG_ROW = 16


@dataclass(frozen=True)
class Selection:
    """The elements `start + k * step`, counted row by row, for each start and k < `count`.

    They fill `shape` in C order. `flips` then reverses the axes that the index reads backwards.
    """

    shape: tuple[int, ...]
    starts: NDArray[np.int64]
    count: int
    step: int = 1
    flips: tuple[slice, ...] = ()

    def indices(self) -> NDArray[np.int64]:
        """Give each element's index in the whole array, counted row by row."""
        flat = np.add.outer(self.starts, np.arange(self.count) * self.step).reshape(self.shape)
        return flat[self.flips] if self.flips else flat


def progression(first: int, count: int, step: int = 1) -> Selection:
    return Selection((count,), np.array([first], np.int64), count, step)


def is_basic(part: Any) -> bool:
    if isinstance(part, int | np.integer):
        return not isinstance(part, bool)
    return part is None or part is ... or isinstance(part, slice)


def select(shape: tuple[int, ...], first: int, index: Any) -> Selection | IndexList:
    """Apply `index` to the array of `shape` that starts at element `first`."""
    parts = index if isinstance(index, tuple) else (index,)
    if not all(map(is_basic, parts)):
        return _indexing.list_elements(shape, first, parts)
    if not any(part is ... for part in parts):
        parts = (*parts, ...)
    selected = _indexing.dummy(shape)[parts].shape
    if 0 in selected:
        return Selection(selected, np.array([first], np.int64), 0)
    at = next(k for k, part in enumerate(parts) if part is ...)
    given = sum(part is not None for part in parts) - 1
    parts = (*parts[:at], *[slice(None)] * (len(shape) - given), *parts[at + 1 :])
    axis, stride = 0, math.prod(shape)
    strides: list[tuple[int, int]] = []
    backwards = []
    for part in parts:
        if part is None:
            backwards.append(False)
            continue
        extent, axis = shape[axis], axis + 1
        stride //= extent
        if not isinstance(part, slice):
            first += int(part) % extent * stride
            continue
        taken = range(extent)[part]
        backwards.append(taken.step < 0)
        first += min(taken[0], taken[-1]) * stride
        count, step = len(taken), abs(taken.step) * stride
        if strides and strides[-1][1] == count * step:
            count *= strides.pop()[0]
        if count > 1:
            strides.append((count, step))
    count, step = strides.pop() if strides else (1, 1)
    starts = np.array([first], np.int64)
    for rows, gap in strides:
        starts = np.add.outer(starts, np.arange(rows) * gap).ravel()
    flips = tuple(slice(None, None, -1 if back else 1) for back in backwards if any(backwards))
    return Selection(selected, starts, count, step, flips)


def read(
    array: core.Shared, chosen: Selection | IndexList, make: Callable[..., Any] = np.empty
) -> NDArray[Any]:
    """Copy the selected elements, into an array that `make` gives for a shape and a dtype."""
    values: NDArray[Any] = make(chosen.shape, array.dtype)
    if isinstance(chosen, Selection):
        core.shared_elements(array, False, chosen.starts, chosen.count, chosen.step, values)
        return values[chosen.flips] if chosen.flips else values
    row = math.prod(chosen.shape[len(chosen.shape) - chosen.whole_axes :])
    chosen, row = (chosen.rows(), row) if row >= _LONG_ROW and values.size else (chosen, 1)
    flat = _snapshots.plain(values).reshape(-1)
    for start, stop in _parts(chosen.size):
        local = flat[start * row : stop * row]
        core.shared_elements(array, False, chosen.part(start, stop), row, 1, local)
    return values


def write(array: core.Shared, chosen: Selection | IndexList, value: Any) -> None:
    """Assign to the selected elements as NumPy would. A bad value writes nothing."""
    core.emit_read(value)
    value = _snapshots.plain(value)
    if isinstance(chosen, Selection):
        values = _staged(value, array.dtype, chosen)
        core.shared_elements(array, True, chosen.starts, chosen.count, chosen.step, values)
        return
    values = _indexing.spread(_indexing.private(convertible(value, array.dtype)), chosen.shape)
    chosen = chosen.detached()
    for start, stop in _parts(chosen.size):
        ends = (start, stop) if values.ndim else (0, 1)
        local = _indexing.flat_part(values, *ends, array.dtype)
        core.shared_elements(array, True, chosen.part(start, stop), 1, 1, local)


def _parts(count: int) -> list[tuple[int, int]]:
    return [(start, min(start + _LISTED, count)) for start in range(0, count, _LISTED)]


def convertible(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Give `value` as an array whose cast to `dtype` can neither fail nor warn."""
    value = _snapshots.plain(value)
    if type(value) is np.ndarray:
        kinds = value.dtype.kind + dtype.kind
        is_safe = set(kinds) <= set("biufc") and np.can_cast(value.dtype, dtype)
        if is_safe or set(kinds) <= set("biu"):
            return value
    return np.asarray(value, dtype)


def _staged(value: Any, dtype: np.dtype[Any], chosen: Selection) -> NDArray[Any]:
    """Give the values in the order of the transfer, or the one value for all."""
    ready = type(value) is np.ndarray and value.dtype == dtype and value.shape == chosen.shape
    # What lies in the heap may be among the very elements that are to be written.
    if ready and not chosen.flips and core.locate(value) is None:
        return np.ascontiguousarray(value)
    single = np.isscalar(value) or getattr(value, "shape", None) == ()
    values = np.empty(() if single else chosen.shape, dtype)
    values[... if single else chosen.flips or ...] = value
    return values
