"""The part of a shared array that is on screen, cut into cells: their owners and accessors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.layouts import Layout
from pgaslab.telemetry.tables import Variable
from pgaslab.views.charts.grid import Grid, Integers, cut, strided_blocks, touched

#: The owner of a cell whose elements have several.
MIXED = -1
_PROBES = 24
#: The marks of an array of up to so many elements are followed element by element.
_FOLLOWED = 1 << 20


@dataclass(frozen=True)
class Viewport:
    """`grid` cuts up the rows from `top` and the columns from `left` of an array that is seen as
    rows of `columns` elements. Its cells are counted row by row."""

    grid: Grid
    top: int
    left: int
    columns: int

    @property
    def binned(self) -> bool:
        return self.grid.tall * self.grid.wide > 1

    def bounds(self) -> tuple[Integers, Integers, Integers, Integers]:
        """Each cell's first row, the row past its last, and the same two columns."""
        top, bottom, left, right = self.grid.bounds(*np.indices(self.grid.shape).reshape(2, -1))
        return top + self.top, bottom + self.top, left + self.left, right + self.left

    def before(self, index: Integers) -> Integers:
        """Count the viewport's elements that come before some of the array's."""
        row, column = np.divmod(index, self.columns)
        rows, across = self.grid.rows, self.grid.columns
        counts: Integers = (row - self.top) * across + np.clip(column - self.left, 0, across)
        return np.clip(counts, 0, rows * across)

    def cell_of(self, index: Integers) -> Integers:
        """Find the cell of each element, or -1."""
        at, grid = self.before(index), self.grid
        row, column = np.divmod(at, grid.columns)
        cell = row // grid.tall * grid.shape[1] + column // grid.wide
        return np.where(self.before(index + 1) > at, cell, -1)


def extent(layout: Layout) -> tuple[int, int]:
    """See an array as rows and columns: the last axis runs across, and all others down."""
    columns = layout.shape[-1] if layout.shape else 1
    return layout.size // columns, columns


def viewport_on(layout: Layout, zoom: tuple[float, ...] | None, cells: int) -> Viewport:
    """Cut what lies between x0, x1, y0 and y1 into at most `cells`. Element k spans k ± 0.5."""

    def within(ends: tuple[float, ...], count: int) -> range:
        low, high = np.clip(sorted(ends), -1, count)
        return range(count)[max(int(np.floor(low + 0.5)), 0) : int(np.ceil(high + 0.5))]

    rows, columns = extent(layout)
    across, down = range(columns), range(rows)
    if zoom is not None:
        across, down = within(zoom[:2], columns) or across, within(zoom[2:], rows) or down
    seen = Variable("", 0, 0, np.dtype("u1"), (len(down), len(across)), (len(across), 1))
    grid = cut(seen, 0, cells, (0, 1))
    return Viewport(grid, down.start, across.start, columns)


def probe_owners(layout: Layout, viewport: Viewport, along: tuple[int, int] = (1, 1)) -> Integers:
    """Give [probe, cell]: the owners at each cell's corners and at a scatter within it.

    The probes spread `along` its rows and its columns, or with a 0 keep to the first of those.
    """
    top, bottom, left, right = viewport.bounds()
    shares = np.zeros((2, 1, 1))
    if viewport.binned:
        scatter = np.random.default_rng(0).random((2, _PROBES))
        shares = np.hstack([[[0, 0, 1, 1], [0, 1, 0, 1]], scatter])[:, :, None]
    row = top + np.rint(shares[0] * along[0] * (bottom - top - 1)).astype(np.int64)
    column = left + np.rint(shares[1] * along[1] * (right - left - 1)).astype(np.int64)
    return np.asarray(layouts.locate(layout, row * viewport.columns + column)[0])


def owners(layout: Layout, viewport: Viewport) -> Integers:
    """Give each cell's owner, or `MIXED`."""
    found = probe_owners(layout, viewport)
    return np.where((found == found[0]).all(axis=0), found[0], MIXED)


def accessors(
    array: Variable, viewport: Viewport, owner: Integers, events: NDArray[np.void]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Tell for each [cell, thread] if the thread touched elements of its own there, and others'.

    One more thread, the last, is for the events whose PE is -1.
    """
    layout, itemsize = array.layout, array.dtype.itemsize
    assert layout is not None
    n = layout.threads
    which, begin, end = strided_blocks(events)
    peer = events["peer"][which].astype(np.int64)
    held = np.array([layouts.affinity_size(layout, thread) for thread in range(n)])[peer]
    first, last = begin // itemsize, np.minimum((end - 1) // itemsize, held - 1)
    keep = (first >= 0) & (first <= last)
    spans, first, last = events[which[keep]], first[keep], last[keep]
    if layout.size <= _FOLLOWED:
        marks = _by_element(layout, viewport, spans, first, last)
    else:
        # A thread keeps its elements in index order, so a block is all its own between two indices.
        first, last = (layouts.index_at(layout, peer[keep], at) for at in (first, last))
        spans["offset"], spans["width"] = viewport.before(first), 0
        spans["nbytes"] = viewport.before(last + 1) - spans["offset"]
        marks = touched(viewport.grid, spans, n).reshape(n, -1, n + 1)
        marks &= ((owner == np.arange(n)[:, None]) | (owner == MIXED))[:, :, None]
    own = np.eye(n, n + 1, dtype=bool)[:, None, :]
    return np.asarray((marks & own).any(axis=0)), np.asarray((marks & ~own).any(axis=0))


def _by_element(
    layout: Layout, viewport: Viewport, spans: NDArray[Any], first: Integers, last: Integers
) -> NDArray[np.bool_]:
    """Tell for each [owner, cell, thread] if one of the thread's spans has an element there."""
    n, (down, across) = layout.threads, viewport.grid.shape
    # The spare cell takes the elements that are out of view.
    marks = np.zeros((n, down * across + 1, n + 1), bool)
    for on in np.unique(spans["peer"]).tolist():
        held, (here,) = layouts.affinity_size(layout, on), np.nonzero(spans["peer"] == on)
        cells, pes = (
            viewport.cell_of(layouts.index_at(layout, on, np.arange(held))),
            spans["pe"][here],
        )
        for by in np.unique(pes).tolist():
            own = here[pes == by]
            begun, ended = (
                np.bincount(at, minlength=held + 1) for at in (first[own], last[own] + 1)
            )
            marks[on, cells[(begun - ended).cumsum()[:-1] > 0], by] = True
    return marks[:, :-1]
