"""From a NumPy index to the elements that it selects, and their transfer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.upc import _snapshots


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
    may_repeat: bool = False


def progression(first: int, count: int, step: int = 1) -> Selection:
    return Selection((count,), np.array([first], np.int64), count, step)


@functools.lru_cache(maxsize=256)
def _dummy(shape: tuple[int, ...]) -> NDArray[Any]:
    """An array of this shape that takes no memory, on which NumPy can check an index."""
    return np.broadcast_to(False, shape)


def _is_basic(part: Any) -> bool:
    if isinstance(part, int | np.integer):
        return not isinstance(part, bool)
    return part is None or part is ... or isinstance(part, slice)


def select(shape: tuple[int, ...], first: int, index: Any) -> Selection:
    """Apply `index` to the array of `shape` that starts at element `first`."""
    parts = index if isinstance(index, tuple) else (index,)
    if not all(map(_is_basic, parts)):
        return _select_any(shape, first, parts)
    if not any(part is ... for part in parts):
        parts = (*parts, ...)
    selected = _dummy(shape)[parts].shape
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


def _select_any(shape: tuple[int, ...], first: int, parts: tuple[Any, ...]) -> Selection:
    """Have NumPy index each axis's coordinates, and join them."""
    parts = tuple(np.asarray(part) if isinstance(part, core.Shared) else part for part in parts)
    if len(shape) == len(parts) == 1:
        # A long array's coordinates would take as much memory as the array.
        chosen = np.asarray(parts[0])
        if chosen.dtype.kind in "biu":
            _dummy(shape)[chosen]
        if chosen.dtype.kind in "iu":
            flat = chosen.astype(np.int64) % max(shape[0], 1)
            return Selection(flat.shape, (flat + first).ravel(), 1, may_repeat=True)
        if chosen.dtype.kind == "b" and chosen.ndim == 1:
            flat = np.flatnonzero(chosen)
            return Selection(flat.shape, flat + first, 1)
    flat = np.zeros(np.shape(_dummy(shape)[parts]), np.int64)
    for extent, along in zip(shape, np.indices(shape, sparse=True), strict=True):
        flat *= extent
        flat += np.broadcast_to(along, shape)[parts]
    flat += first
    return Selection(flat.shape, flat.ravel(), 1, may_repeat=True)


def read(
    array: core.Shared, chosen: Selection, make: Callable[..., Any] = np.empty
) -> NDArray[Any]:
    """Copy the selected elements, into an array that `make` gives for a shape and a dtype."""
    values: NDArray[Any] = make(chosen.shape, array.dtype)
    core.shared_elements(array, False, chosen.starts, chosen.count, chosen.step, values)
    return values[chosen.flips] if chosen.flips else values


def write(array: core.Shared, chosen: Selection, value: Any) -> None:
    """Assign to the selected elements as NumPy would. A bad value writes nothing."""
    core.emit_read(value)
    values, starts = _staged(_snapshots.plain(value), array.dtype, chosen), chosen.starts
    if chosen.may_repeat and not all(map(core.shares_memory, range(core.n_pes()))):
        # The last value for an element wins, and a transport keeps no order.
        starts, last = np.unique(starts[::-1], return_index=True)
        values = values.ravel()[::-1][last] if values.size > 1 else values
    core.shared_elements(array, True, starts, chosen.count, chosen.step, values)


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
