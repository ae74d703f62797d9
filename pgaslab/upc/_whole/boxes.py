"""Boxes of elements, and a thread's part of any layout as a few of them.

A *box* has some indices for each axis, and stands for all their combinations. NumPy can broadcast,
reduce and multiply a box as it does an array, which it cannot do with a block-cyclic part.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.layouts import Axis, Layout

#: The most elements that are copied at once, unless an algorithm needs more: they fit in a cache.
CHUNK = 1 << 17


@dataclass(frozen=True)
class Blocks:
    """Some of the indices that come `block` at a time, every `period`, from `origin` on.

    They are those whose numbers are in `held`. An array of them could be as large as the data.
    """

    origin: int
    block: int
    period: int
    held: range

    def __len__(self) -> int:
        return len(self.held)

    def __getitem__(self, which: Any) -> Any:
        held = self.held[which]
        if isinstance(held, range):
            return _dealt(self.origin, self.block, self.period, held)
        return self._at(held)

    def _at(self, number: Any) -> Any:
        return self.origin + number + number // self.block * (self.period - self.block)

    def every(self, step: int) -> NDArray[np.int64]:
        return np.asarray(self._at(np.arange(self.held.start, self.held.stop, step)))


Indices: TypeAlias = range | Blocks
Box: TypeAlias = tuple[Indices, ...]


def _dealt(origin: int, block: int, period: int, held: range) -> Indices:
    """Give the indices of such `Blocks`, as a range if they are one."""
    first = origin + held.start // block * period + held.start % block
    if block == 1:
        return range(first, first + len(held) * period, period)
    if block == period or held.start % block + len(held) <= block:
        return range(first, first + len(held))
    return Blocks(origin, block, period, held)


def listed(indices: Indices) -> NDArray[np.int64]:
    if isinstance(indices, Blocks):
        return indices.every(1)
    return np.arange(indices.start, indices.stop, indices.step)


def index_at(indices: Indices, places: NDArray[Any]) -> NDArray[np.int64]:
    """Give `indices[place]` for each of `places`."""
    if isinstance(indices, Blocks):
        return np.asarray(indices._at(indices.held.start + places))
    return np.asarray(indices.start + places * indices.step)


def whole(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def with_axis(items: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def as_index(box: Box) -> tuple[Any, ...]:
    """Give the NumPy index that selects a box of a private array."""
    if sum(isinstance(indices, Blocks) for indices in box) > 1:
        return np.ix_(*map(listed, box))
    return (
        *(slice(i.start, i.stop, i.step) if isinstance(i, range) else listed(i) for i in box),
        ...,
    )


def strides_of(shape: Sequence[int]) -> tuple[int, ...]:
    """Give each axis's stride, in elements counted row by row."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def share(extent: int, thread: int, threads: int) -> range:
    """Give the indices that a blocked layout would deal to a thread."""
    length = -(-extent // threads)
    return range(extent)[thread * length : (thread + 1) * length]


@dataclass(frozen=True)
class Piece:
    """A box of a thread's own elements, and where they lie in its part, counted in elements."""

    layout: Layout
    box: Box
    offset: int
    strides: tuple[int, ...]

    def of(self, part: NDArray[Any]) -> NDArray[Any]:
        """View these elements in the thread's part of an array."""
        size = part.itemsize
        strides = [size * stride for stride in self.strides]
        return np.ndarray(shape_of(self.box), part.dtype, part, size * self.offset, strides)

    def __getitem__(self, slices: Sequence[slice]) -> Piece:
        box = tuple(indices[cut] for indices, cut in zip(self.box, slices, strict=True))
        skipped = sum(cut.start * stride for cut, stride in zip(slices, self.strides, strict=True))
        return replace(self, box=box, offset=self.offset + skipped)

    def narrowed(self, box: Box) -> Piece | None:
        """Give the part of this piece that is `box`, if it is plain to see that there is one."""
        slices = []
        for own, wanted in zip(self.box, box, strict=True):
            if not (isinstance(own, range) and isinstance(wanted, range) and wanted[0] in own):
                return None
            start = own.index(wanted[0])
            slices.append(slice(start, start + len(wanted)))
            if own[slices[-1]] != wanted:
                return None
        return self[slices]

    def chunks(self, most: int = CHUNK, square: bool = False) -> Iterator[Piece]:
        """Cut it into pieces of at most `most` elements: of whole rows, or else nearly `square`."""
        lengths = list(shape_of(self.box))
        while (size := math.prod(lengths)) > most:
            if square:
                axis = lengths.index(max(lengths))
                lengths[axis] = -(-lengths[axis] // 2)
            else:
                axis = next(axis for axis, length in enumerate(lengths) if length > 1)
                lengths[axis] = max(most // (size // lengths[axis]), 1)
        cuts = []
        for indices, step in zip(self.box, lengths, strict=True):
            if isinstance(indices, Blocks) and indices.block < step < len(indices):
                step -= step % indices.block
            cuts.append([slice(at, at + step) for at in range(0, len(indices), step)])
        return map(self.__getitem__, itertools.product(*cuts))


@functools.lru_cache(maxsize=32)
def own_pieces(layout: Layout, thread: int) -> tuple[Piece, ...]:
    """Cover a thread's part with pieces, none of them empty."""
    part, axes = layouts.local_shape(layout, thread), layouts.dealt_axes(layout)
    if 0 in part:
        return ()
    if math.prod(part) == layout.size:
        return (Piece(layout, whole(layout.shape), 0, strides_of(layout.shape)),)
    if layout.grid is not None:
        return (Piece(layout, own_indices(layout, thread), 0, strides_of(part)),)
    block, turn = axes[0].block, axes[0].block * axes[0].grid
    periods = [turn // math.gcd(stride, turn) for stride in strides_of(layout.shape)[:-1]]
    if math.prod(map(min, periods, layout.shape)) <= -(-part[0] // block):
        return tuple(_by_like_rows(layout, thread, periods))
    return tuple(_by_blocks(layout, thread))


def own_indices(layout: Layout, thread: int) -> Box:
    """Give the indices that a thread has along each dealt axis."""
    if layout.block == 0:
        return whole(layouts.local_shape(layout, thread))
    return tuple(
        _dealt(
            place * axis.block, axis.block, axis.grid * axis.block, range(layouts.held(axis, place))
        )
        for axis, place in zip(
            layouts.dealt_axes(layout), layouts.grid_place(layout, thread), strict=True
        )
    )


def _by_like_rows(layout: Layout, thread: int, periods: list[int]) -> Iterator[Piece]:
    """Short blocks: rows that are `periods` apart along the leading axes are dealt alike."""
    (axis,), (*leading, width) = layouts.dealt_axes(layout), layout.shape
    strides = strides_of(layout.shape)[:-1]
    steps = (*(p * stride // axis.grid for p, stride in zip(periods, strides, strict=True)), 1)
    for row in itertools.product(*map(range, map(min, periods, leading))):
        first = sum(index * stride for index, stride in zip(row, strides, strict=True))
        ends = (Axis(end, axis.block, axis.grid) for end in (first, first + width))
        if held := range(*(layouts.held(before, thread) for before in ends)):
            columns = _dealt(thread * axis.block - first, axis.block, axis.block * axis.grid, held)
            yield Piece(layout, (*map(range, row, leading, periods), columns), held.start, steps)


def _by_blocks(layout: Layout, thread: int) -> Iterator[Piece]:
    """Long blocks: each is the end of a row, some whole rows, and the start of a row."""
    (axis,), shape, offset = layouts.dealt_axes(layout), layout.shape, 0
    strides = strides_of(shape)
    for at in range(thread * axis.block, layout.size, axis.block * axis.grid):
        end = min(at + axis.block, layout.size)
        while at < end:
            index = [at // stride % extent for stride, extent in zip(strides, shape, strict=True)]
            k = next(
                k for k, stride in enumerate(strides) if at % stride == 0 and stride <= end - at
            )
            count = min((end - at) // strides[k], shape[k] - index[k])
            lengths = (*[1] * k, count, *shape[k + 1 :])
            box = tuple(range(i, i + n) for i, n in zip(index, lengths, strict=True))
            yield Piece(layout, box, offset, strides)
            at, offset = at + count * strides[k], offset + count * strides[k]
