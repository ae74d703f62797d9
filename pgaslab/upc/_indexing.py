"""NumPy's advanced indexing, as a list of elements that is made a part at a time."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pgaslab import core
from pgaslab.upc import _snapshots


@functools.lru_cache(maxsize=256)
def dummy(shape: tuple[int, ...]) -> NDArray[Any]:
    """Give an array of this shape that takes no memory, on which NumPy can check an index."""
    return np.broadcast_to(False, shape)


def flat_part(array: NDArray[Any], start: int, stop: int, dtype: DTypeLike) -> NDArray[Any]:
    """Give `array.flat[start:stop]` as a contiguous array of `dtype`, copying little else."""
    if array.ndim <= 1 or array.flags.c_contiguous:
        return np.ascontiguousarray(array.reshape(-1)[start:stop], dtype)
    row = array.size // len(array)
    first, end = start // row, -(-stop // row)
    if row <= stop - start:
        rows = np.ascontiguousarray(array[first:end], dtype)
        return rows.reshape(-1)[start - first * row : stop - first * row]
    ends = [(k, max(start - k * row, 0), min(stop - k * row, row)) for k in range(first, end)]
    return np.concatenate([flat_part(array[k], a, b, dtype) for k, a, b in ends], dtype=dtype)


def spread(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Broadcast the values of an assignment to the selected elements. A single one becomes 0-d."""
    if values.size == 1:
        return values.reshape(())
    try:
        extra = max(values.ndim - len(shape), 0)
        return np.broadcast_to(values.reshape(values.shape[extra:]), shape)
    except ValueError:
        raise ValueError(
            f"values of shape {values.shape} cannot be broadcast to the {shape} elements that the "
            "index selects"
        ) from None


@dataclass(frozen=True)
class _Term:
    """One axis's coordinates. `mode` brings them into range: "wrap", "clip", "negative" or ""."""

    coordinates: NDArray[Any]
    extent: int
    stride: int
    mode: str = ""

    def offsets(self, start: int, stop: int) -> NDArray[np.int64]:
        is_unsigned = self.coordinates.dtype.kind == "u"
        at = flat_part(self.coordinates, start, stop, np.uint64 if is_unsigned else np.int64)
        if self.mode == "negative":
            at = at + (self.extent & at >> 63)
        elif self.mode:
            at = at % self.extent if self.mode == "wrap" else np.clip(at, 0, self.extent - 1)
        return at.view(np.int64) if self.stride == 1 else at.view(np.int64) * self.stride


@dataclass(frozen=True)
class IndexList:
    """The elements that an index selects, which fill `shape` in C order. An element may repeat.

    The last `whole_axes` of `shape` are the array's own last axes, untouched.
    """

    shape: tuple[int, ...]
    first: int
    terms: tuple[_Term, ...]
    whole_axes: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def part(self, start: int, stop: int) -> NDArray[np.int64]:
        """Give some of the elements' indices in the whole array, counted row by row."""
        if not self.terms or start == stop:
            return np.full(stop - start, self.first, np.int64)
        flat: NDArray[np.int64] = functools.reduce(
            operator.add, (term.offsets(start, stop) for term in self.terms)
        )
        return flat + self.first if self.first else flat

    def indices(self) -> NDArray[np.int64]:
        return self.part(0, self.size).reshape(self.shape)

    def detached(self) -> IndexList:
        """Give the same list, with no coordinates that a write to shared memory may change."""
        terms = (replace(term, coordinates=private(term.coordinates)) for term in self.terms)
        return IndexList(self.shape, self.first, tuple(terms), self.whole_axes)

    def rows(self) -> IndexList:
        """List only the first element of each stretch that the whole axes make."""
        firsts: Any = (..., *[0] * self.whole_axes)
        kept = len(self.terms) - self.whole_axes
        terms = (replace(t, coordinates=t.coordinates[firsts]) for t in self.terms[:kept])
        return IndexList(self.shape[: len(self.shape) - self.whole_axes], self.first, tuple(terms))


def private(value: Any) -> NDArray[Any]:
    """Give an argument as an array that no write to shared memory can change."""
    array = np.asarray(_snapshots.plain(value))
    return array.copy() if core.locate(array) or core.is_foreign(array) else array


def _as_array(part: Any) -> NDArray[Any]:
    if not isinstance(part, np.ndarray | bool | np.bool_ | core.Shared):
        array = np.asarray(operator.index(part) if hasattr(part, "__index__") else part)
        return array if array.size else array.astype(np.int64)
    return np.asarray(_snapshots.plain(part))


def _needed_mode(coordinates: NDArray[Any], extent: int, axis: int, mode: str) -> str:
    """Check an axis's coordinates, and say what they need to come into range."""
    if coordinates.dtype == np.int64 and coordinates.view(np.uint64).max() < extent:
        return ""
    low, high = int(coordinates.min()), int(coordinates.max())
    if low >= 0 and high < extent:
        return ""
    if mode != "raise" and extent:
        return mode
    if low < -extent or high >= extent:
        bad = high if high >= extent else low
        raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {extent}")
    return "negative"


def _expand(shape: tuple[int, ...], index: Any) -> list[Any]:
    """Give an index's parts, with slices for its ellipsis, which stays to part its neighbours."""
    parts = [
        part if part is None or part is ... or isinstance(part, slice) else _as_array(part)
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    dots = [k for k, part in enumerate(parts) if part is ...]
    given = sum(isinstance(part, slice) for part in parts)
    given += sum(part.ndim if part.dtype == bool else 1 for part in arrays)
    if len(dots) > 1 or given > len(shape) or any(a.dtype.kind not in "biu" for a in arrays):
        dummy(shape)[index]
        raise IndexError("an index must be made of integers, booleans and slices")
    at = dots[0] + 1 if dots else len(parts)
    return [*parts[:at], *[slice(None)] * (len(shape) - given), *parts[at:]]


def list_elements(shape: tuple[int, ...], first: int, index: Any, mode: str = "raise") -> IndexList:
    """Apply any index to the array of `shape` that starts at element `first`, and check it.

    `mode` is that of `np.take`.
    """
    parts = _expand(shape, index)
    # The result's axes that slices make, and the arrays of indices, each with the array's axis.
    sliced: list[tuple[int | None, range]] = []
    listed: list[tuple[int | None, NDArray[Any]]] = []
    axis = place = 0
    for part in parts:
        if part is None:
            sliced.append((None, range(1)))
        elif isinstance(part, slice):
            sliced.append((axis, range(shape[axis])[part]))
            axis += 1
        elif part is not ...:
            place = place if listed else len(sliced)
            if part.dtype != bool:
                listed.append((axis, part))
            elif part.shape != shape[axis : axis + part.ndim]:
                dummy(shape)[index]
                raise IndexError(f"a mask of shape {part.shape} does not fit axis {axis}")
            else:
                listed += enumerate(part.nonzero(), axis) if part.ndim else [(None, part[part])]
            axis += part.ndim if part.dtype == bool else 1
    # Arrays that do not stand side by side have their axes first in the result.
    where = [k for k, part in enumerate(parts) if isinstance(part, np.ndarray)]
    place = place if where and where[-1] - where[0] < len(where) else 0
    shapes = [coordinates.shape for _, coordinates in listed]
    try:
        joint = shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    lengths = [len(taken) for _, taken in sliced]
    result = (*lengths[:place], *joint, *lengths[place:])

    def term(axis: int, coordinates: NDArray[Any], after: int, needed: str = "") -> _Term:
        if coordinates.shape != result or after:
            coordinates = np.broadcast_to(coordinates[(..., *[None] * after)], result)
        return _Term(coordinates, shape[axis], math.prod(shape[axis + 1 :]), needed)

    terms = [
        term(a, coordinates, len(sliced) - place, _needed_mode(coordinates, shape[a], a, mode))
        for a, coordinates in listed
        if a is not None and (0 not in joint or not coordinates.ndim)
    ]
    whole = 0
    for k, (a, taken) in enumerate(sliced):
        is_whole = a is not None and k >= place and taken == range(shape[a])
        whole = whole + 1 if is_whole and a == len(shape) - len(sliced) + k else 0
        if a is not None and 0 not in result:
            after = len(sliced) - 1 - k + (len(joint) if k < place else 0)
            terms.append(term(a, np.arange(taken.start, taken.stop, taken.step), after))
    return IndexList(result, first, tuple(terms), whole)
