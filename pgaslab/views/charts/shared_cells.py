"""What is known of each cell of an affinity map: its owner, its value and who has touched it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.colours import pe_colour
from pgaslab.layouts import Layout
from pgaslab.telemetry.tables import Allocation, Variable
from pgaslab.views.chart import (
    tint,
)
from pgaslab.views.charts.accesses import (
    Accesses,
    list_accessors,
)
from pgaslab.views.charts.cells import (
    Viewport,
)
from pgaslab.views.charts.grid import Integers
from pgaslab.views.charts.words import name_elements
from pgaslab.views.source import Tables

#: A row's mixed bins show each owner's share, for up to this many threads.
MAX_BANDS = 16


@dataclass(frozen=True)
class SharedCells:
    """What is known of each cell. `index` is the element that stands for it, and `known` says if
    `values` has that. `written` and `read` are as `accessors` gives them."""

    array: Variable
    layout: Layout
    viewport: Viewport
    owner: Integers
    index: Integers
    values: NDArray[Any]
    known: NDArray[np.bool_]
    written: tuple[NDArray[np.bool_], NDArray[np.bool_]]
    read: tuple[NDArray[np.bool_], NDArray[np.bool_]]
    accesses: Accesses

    @property
    def marked(self) -> bool:
        """Whether any access was seen. Until then, all cells are bright."""
        return bool(len(self.accesses.written) or len(self.accesses.read))

    @property
    def banded(self) -> bool:
        layout = self.layout
        in_a_row = len(layout.shape) == 1 and layout.threads <= MAX_BANDS and layout.block != 0
        return self.viewport.binned and in_a_row

    def colours(self, cell: Integers, thread: Integers) -> NDArray[np.str_]:
        """The colours of some threads' shares of some cells: pale unless they were seen there."""
        bright = list(map(pe_colour, range(self.layout.threads)))
        lit = (self.written[0] | self.read[0])[cell, thread] if self.marked else True
        return np.asarray(np.array([list(map(pale, bright)), bright])[lit * 1, thread])


def read_values(
    tables: Tables, block: Allocation, layout: Layout, viewport: Viewport
) -> tuple[Integers, NDArray[Any], NDArray[np.bool_]]:
    """Read each cell's first element from the heap, or else take any that a run has kept."""
    top, _, left, _ = viewport.bounds()
    index = top * viewport.columns + left
    values, known = np.zeros(len(index), block.array.dtype), np.zeros(len(index), bool)
    if not block.live:
        return index, values, known
    if tables.read is not None:
        thread, _, offset = layouts.locate(layout, index)
        for pe in np.unique(thread).tolist():
            values[thread == pe] = tables.read(block.array, pe, offset[thread == pe])
        return index, values, ~known
    if (sample := tables.sample(block.id, 0)) is not None:
        for pe, kept in enumerate(sample.values):
            offsets = np.arange(0, layouts.affinity_size(layout, pe), sample.step)
            found = layouts.index_at(layout, pe, offsets) if offsets.size else offsets
            cell = viewport.cell_of(found)
            (seen,) = np.nonzero(cell >= 0)
            index[cell[seen]], values[cell[seen]], known[cell[seen]] = found[seen], kept[seen], True
    return index, values, known


def pale(colour: str) -> str:
    return tint(colour, 0.36)


def element_names(shared: SharedCells, index: Integers) -> list[str]:
    return name_elements(shared.array.name, _indices(shared, index))


def _indices(shared: SharedCells, index: Integers) -> list[tuple[int, ...]]:
    shape = shared.layout.shape
    found = np.unravel_index(index, shape) if shape else ()
    return list(zip(*(axis.tolist() for axis in found), strict=True)) or [()] * len(index)


def cell_table(shared: SharedCells) -> pd.DataFrame:
    thread, phase, offset = layouts.locate(shared.layout, shared.index)
    top, bottom, left, right = shared.viewport.bounds()
    values = zip(shared.values.tolist(), shared.known, strict=True)
    written, read = (
        [tuple(list_accessors(cell)) for cell in local | remote]
        for local, remote in (shared.written, shared.read)
    )
    return pd.DataFrame(
        {
            "index": [at[0] if len(at) == 1 else at for at in _indices(shared, shared.index)],
            "elements": (bottom - top) * (right - left),
            "thread": thread,
            "phase": phase,
            "offset": offset,
            "value": [value if known else None for value, known in values],
            "written_by": written,
            "read_by": read,
            "remote": (shared.written[1] | shared.read[1])[:, :-1].any(axis=1),
        }
    )
