"""What an operation reads and writes: views of shared arrays, and private values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.layouts import Layout
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._originals import checksum
from pgaslab.upc._whole import boxes
from pgaslab.upc._whole.boxes import Blocks, Box, Piece

#: A layout with more pieces on a thread is not searched for a box.
_SEARCHED = 8


@dataclass(frozen=True, eq=False)
class View:
    """Elements of a shared array, seen as NumPy sees memory: from a `first`, with `strides`.

    Both count the whole array's elements row by row. So a sub-array, a slice, a transpose and a
    reshaped array are all views. One that `is_all` is the whole array as it is.
    """

    array: SharedArray
    first: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_all: bool = False

    @classmethod
    def of(cls, array: SharedArray) -> View:
        array._require_live()
        shape = array.shape
        return cls(array, array._bounds()[0], shape, boxes.strides_of(shape), not array._fixed[0])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def layout(self) -> Layout:
        return self.array.layout

    @property
    def allocation(self) -> int:
        return self.array._whole.room.allocation

    @property
    def key(self) -> tuple[Any, ...]:
        return self.allocation, self.first, self.shape, self.strides

    def reshaped(self, shape: Sequence[int]) -> View:
        """Give another shape to a view whose elements are consecutive."""
        if tuple(shape) == self.shape:
            return self
        return View(self.array, self.first, tuple(shape), boxes.strides_of(shape))

    def transposed(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(each[k] for k in axes) for each in (self.shape, self.strides))
        return self._changed(self.first, shape, strides)

    def __getitem__(self, index: tuple[Any, ...]) -> View:
        """Apply a basic index. NumPy does it, to an array of bytes that is never read."""
        every = np.lib.stride_tricks.as_strided(np.empty(1, "u1"), self.shape, self.strides)
        some = every[index if any(part is ... for part in index) else (*index, ...)]
        return self._changed(
            self.first + some.ctypes.data - every.ctypes.data, some.shape, some.strides
        )

    def _changed(self, first: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> View:
        same = (first, shape, strides) == (self.first, self.shape, self.strides)
        return (
            self if same else replace(self, first=first, shape=shape, strides=strides, is_all=False)
        )

    def is_dealt_as(self, layout: Layout) -> bool:
        return self.is_all and self.layout == layout

    def own(self, where: Box | Piece) -> NDArray[Any] | None:
        """View some elements in this thread's own memory, if they are easily found there."""
        if isinstance(where, Piece):
            return where.of(self.array._local) if self.is_dealt_as(where.layout) else None
        pieces = boxes.own_pieces(self.layout, core.my_pe()) if self.is_all else ()
        for piece in pieces[:_SEARCHED]:
            if found := piece.narrowed(where):
                return found.of(self.array._local)
        return None

    def move(self, box: Box, values: NDArray[Any] | None = None) -> NDArray[Any]:
        """Get a box from its owners, or put `values` there. The box must not be empty."""
        # The transfer follows the array's own order, and is longest along the last of `order`.
        order = sorted(range(len(box)), key=lambda k: (len(box[k]) > 1, -abs(self.strides[k])))
        starts, count, step = _progressions(self.first, [(box[k], self.strides[k]) for k in order])
        if values is None:
            buffer = np.empty([len(box[k]) for k in order], self.dtype)
        else:
            buffer = np.asarray(values.transpose(order), self.dtype, order="C")
        core.shared_elements(self.array, values is not None, starts, count, step, buffer)
        return buffer.transpose([order.index(k) for k in range(len(box))])


def _progressions(first: int, axes: list[tuple[Any, int]]) -> tuple[NDArray[np.int64], int, int]:
    """Turn each axis's indices and stride into few progressions: their starts, count and step."""
    count = step = 1
    while axes and isinstance(indices := axes[-1][0], range):
        gap = indices.step * axes[-1][1]
        if len(indices) > 1 and (gap < 0 or (count > 1 and gap != count * step)):
            break
        first += indices.start * axes.pop()[1]
        step = gap if count == 1 and len(indices) > 1 else step
        count *= len(indices)
    offsets = []
    if count == 1 and axes and isinstance(blocks := axes[-1][0], Blocks) and axes[-1][1] > 0:
        count, step = math.gcd(blocks.block, blocks.held.start, len(blocks)), axes.pop()[1]
        offsets = [blocks.every(count) * step]
    starts = np.array([first], np.int64)
    for along in [*(boxes.listed(indices) * stride for indices, stride in axes), *offsets]:
        starts = np.add.outer(starts, along).ravel()
    return starts, count, step


def operand(value: Any) -> Any:
    """Give a `View`, a private array, or a Python number, which NumPy's type rules treat apart."""
    if isinstance(value, SharedArray):
        return View.of(value)
    if isinstance(value, View) or type(value) in (bool, int, float, complex):
        return value
    if hasattr(value, "_mask"):
        raise TypeError("a shared array cannot keep a mask: use `.filled()`, or `where=`")
    return np.asarray(value)


def shape_of(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


def stand_in(value: Any) -> Any:
    """Give a zero with an operand's axes, on which NumPy can check a call and show its dtype."""
    return np.zeros([min(extent, 1) for extent in value.shape], value.dtype)


def signature(value: Any) -> Any:
    """Give what all threads must agree on: a shared operand's place, or a private one's value."""
    if isinstance(value, View):
        return value.key
    if not isinstance(value, np.ndarray):
        return value
    return value.shape, str(value.dtype), checksum(value)
