"""An array cut into at most a screenful of cells, and the cells that accesses touched."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.telemetry.tables import Sample, Variable

Integers = NDArray[np.int64]

#: Strided transfers are followed through about this many of their blocks, in all.
MAX_BLOCKS = 1 << 19


@dataclass(frozen=True)
class Grid:
    """A contiguous array as `rows` of `columns` elements in memory order, in cells of
    `tall` by `wide` elements.

    `axes` lists the array's axes from the slowest to the fastest; the fastest gives the columns.
    `start` is in bytes from the start of the allocation.
    """

    variable: Variable
    start: int
    axes: tuple[int, ...]
    rows: int
    columns: int
    tall: int
    wide: int

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.rows // self.tall), -(-self.columns // self.wide)

    def bounds(self, row: Integers, column: Integers) -> tuple[Integers, ...]:
        """The first row, the row past the last, and the same two columns, of some cells."""
        top, left = row * self.tall, column * self.wide
        bottom = np.minimum(top + self.tall, self.rows)
        return top, bottom, left, np.minimum(left + self.wide, self.columns)

    def indices(self, positions: Integers) -> list[tuple[int, ...]]:
        """The index of the element at each position in memory order."""
        if not self.axes:
            return [()] * len(positions)
        found = np.unravel_index(positions, [self.variable.shape[axis] for axis in self.axes])
        return list(zip(*(found[k].tolist() for k in np.argsort(self.axes)), strict=True))


def memory_order(variable: Variable) -> tuple[int, ...] | None:
    """The axes from the slowest to the fastest, or None if the elements have gaps."""
    shape, strides = variable.shape, variable.strides
    axes = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, -strides[axis]))
    expected = variable.dtype.itemsize
    for axis in reversed(axes):
        if shape[axis] > 1 and strides[axis] != expected:
            return None
        expected *= shape[axis]
    return tuple(axes)


def cut(variable: Variable, start: int, cells: int, axes: tuple[int, ...] = ()) -> Grid:
    """Cut a contiguous array into at most `cells` cells, as nearly square as can be."""
    axes = axes or memory_order(variable) or ()
    size = math.prod(variable.shape)
    columns = variable.shape[axes[-1]] if axes else size
    rows = size // columns
    down = min(rows, 128, max(math.isqrt(cells), cells // columns))
    across = min(columns, 256, max(1, cells // down))
    return Grid(variable, start, axes, rows, columns, -(-rows // down), -(-columns // across))


def pick(grid: Grid, sample: Sample) -> tuple[Integers, NDArray[Any]] | None:
    """For each cell, the position of the element that stands for it, and each PE's value there.

    That is the cell's first element in the sample. A cell that has none borrows from a neighbour.
    None if the sample missed the array altogether.
    """
    positions = np.arange(sample.values.shape[1]) * sample.step
    positions -= grid.start // grid.variable.dtype.itemsize
    (inside,) = np.nonzero((positions >= 0) & (positions < grid.rows * grid.columns))
    if not inside.size:
        return None
    row, column = np.divmod(positions[inside], grid.columns)
    cells = row // grid.tall * grid.shape[1] + column // grid.wide
    found, first = np.unique(cells, return_index=True)
    picks = np.full(grid.shape, -1)
    picks.flat[found] = inside[first]
    chosen = _fill(_fill(picks).T).T.ravel()
    return positions[chosen], sample.values[:, chosen]


def _fill(picks: Integers) -> Integers:
    """Replace each -1 with the last entry before it in its row, or else the row's first."""
    known = picks >= 0
    source = np.where(known, np.arange(picks.shape[1]), known.argmax(axis=1)[:, None])
    return np.take_along_axis(picks, np.maximum.accumulate(source, axis=1), axis=1)


def touched(grid: Grid, events: NDArray[np.void], n: int) -> NDArray[np.bool_]:
    """Whether PE `by` touched a cell of the copy on PE `on`, indexed [on, row, column, by].

    One more `by`, the last, is for the events whose PE is -1.
    """
    down, across = grid.shape
    which, begin, end = strided_blocks(events)
    itemsize = grid.variable.dtype.itemsize
    first = np.maximum((begin - grid.start) // itemsize, 0)
    last = np.minimum((end - 1 - grid.start) // itemsize, grid.rows * grid.columns - 1)
    keep = (first <= last) & (begin < end)
    which = which[keep]
    (top, left), (bottom, right) = (np.divmod(at[keep], grid.columns) for at in (first, last))
    on, by = events["peer"][which].astype(np.int64), events["pe"][which] % (n + 1)
    marks = np.zeros((n, down, across, n + 1), bool)
    row, column = top // grid.tall, left // grid.wide
    marks[on, row, column, by] = True
    # Scattered accesses are many, and most lie within the cell that they begin in.
    rest = (bottom > top) | (right // grid.wide > column)
    top, left, bottom, right = top[rest], left[rest], bottom[rest], right[rest]
    pairs, pair = np.unique(on[rest] * (n + 1) + by[rest], return_inverse=True)

    # A block is up to three rectangles: the rest of its first row, whole rows, and the start of
    # its last. Each adds 1 and -1 at its corners, so that running sums fill it in.
    zero, edge = np.zeros_like(left), np.full_like(left, grid.columns - 1)
    corners = np.zeros((len(pairs), down + 1, across + 1), np.int32)
    for real, row0, row1, column0, column1 in (
        (bottom >= top, top, top, left, np.where(bottom == top, right, edge)),
        (bottom > top + 1, top + 1, bottom - 1, zero, edge),
        (bottom > top, bottom, bottom, zero, right),
    ):
        for row, sign in ((row0[real] // grid.tall, 1), (row1[real] // grid.tall + 1, -1)):
            np.add.at(corners, (pair[real], row, column0[real] // grid.wide), sign)
            np.add.at(corners, (pair[real], row, column1[real] // grid.wide + 1), -sign)
    marks[pairs // (n + 1), :, :, pairs % (n + 1)] |= corners.cumsum(1).cumsum(2)[:, :-1, :-1] > 0
    return marks


def rectangles(marks: NDArray[np.bool_]) -> tuple[Integers, ...]:
    """Join what `touched` gives into rectangles of cells that the same PEs touched.

    Each is the PE that it is on, its first and last rows, and its first and last columns.
    """
    changes = (marks[:, :, 1:] != marks[:, :, :-1]).any(axis=3)
    rim = np.ones((*changes.shape[:2], 1), bool)
    visited = marks.any(axis=3)
    on, row, first = np.nonzero(visited & np.concatenate([rim, changes], axis=2))
    last = np.nonzero(visited & np.concatenate([changes, rim], axis=2))[2]
    order = np.lexsort((row, last, first, on))
    on, row, first, last = on[order], row[order], first[order], last[order]
    accessors = marks[on, row, first]
    joined = (np.diff(row) == 1) & (accessors[1:] == accessors[:-1]).all(axis=1)
    joined &= ~np.diff([on, first, last]).any(axis=0)
    opens, closes = np.ones((2, len(on)), bool)
    opens[1:] = closes[:-1] = ~joined
    return on[opens], row[opens], row[closes], first[opens], last[opens]


def strided_blocks(events: NDArray[np.void]) -> tuple[Integers, Integers, Integers]:
    """Each contiguous block of bytes that the events moved: its event, its start and its end."""
    (plain,) = np.nonzero(events["width"] == 0)
    (strided,) = np.nonzero(events["width"])
    # A loop repeats the same few transfers, which need following only once.
    fields = ("pe", "peer", "offset", "nbytes", "stride", "width")
    keys = np.array([events[field][strided] for field in fields], np.int64)
    order = np.lexsort(keys)
    fresh = np.ones(len(order), bool)
    fresh[1:] = np.diff(keys[:, order]).any(axis=0)
    strided = strided[order[fresh]]

    counts = events["nbytes"][strided] // events["width"][strided]
    taken = np.minimum(counts, max(MAX_BLOCKS // max(len(strided), 1), 16))
    owner = np.repeat(np.arange(len(strided)), taken)
    rank = np.arange(len(owner)) - (taken.cumsum() - taken)[owner]
    block = rank * (counts[owner] - 1) // np.maximum(taken[owner] - 1, 1)
    each = strided[owner]
    begin = np.concatenate(
        [events["offset"][plain], events["offset"][each] + block * events["stride"][each]]
    )
    lengths = np.concatenate([events["nbytes"][plain], events["width"][each]])
    return np.concatenate([plain, each]), begin, begin + lengths
