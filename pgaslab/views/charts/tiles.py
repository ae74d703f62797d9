"""Where the affinity map puts each PE's cells."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgaslab.views.chart import GREY, Axis, Columns, join, round_ticks
from pgaslab.views.charts.grid import Grid, Integers
from pgaslab.views.charts.words import pe_axis

#: Rows and columns of a grid.
Cells = tuple[Integers, Integers]

VALUES, WRITTEN, READ = range(3)
HEADINGS = ("values", "written by", "read by")

#: Where each lane starts and ends within a PE's row, when they are stacked.
BANDS = {VALUES: (0.32, 0.68), WRITTEN: (0.08, 0.31), READ: (0.69, 0.92)}

#: The gap between blocks and between tiles, as a share of their size.
GAP = 0.06


@dataclass(frozen=True)
class Tiles:
    """Each PE has three lanes: its values, their writers and their readers.

    A few PEs' copies of a vector are rows, with the three lanes stacked. Otherwise the lanes are
    three blocks side by side, each with a tile for every PE. A unit of x is an element, and a unit
    of y is a PE.
    """

    grid: Grid
    n: int

    @property
    def stacked(self) -> bool:
        return self.grid.rows == 1 and self.n <= 12

    @property
    def turned(self) -> bool:
        """Whether rows in memory are columns on the page, as in Fortran order."""
        return self.grid.rows > 1 and self.grid.axes[-1] < self.grid.axes[0]

    @property
    def extent(self) -> tuple[int, int]:
        """A tile's height and width, in elements."""
        rows, columns = self.grid.rows, self.grid.columns
        return (columns, rows) if self.turned else (rows, columns)

    @property
    def across(self) -> int:
        """How many tiles lie side by side in a block."""
        return 1 if self.grid.rows == 1 else -(-self.n // 8)

    @property
    def down(self) -> int:
        return -(-self.n // self.across)

    @property
    def pitch(self) -> float:
        """From one block's left edge to the next one's."""
        return self.extent[1] * (1 + GAP) * self.across + self.extent[1] * GAP * (self.across - 1)

    @property
    def height(self) -> int:
        if self.stacked:
            return min(60 * self.n + 20, 560)
        return min(14 * self.n + 30, 520) if self.grid.rows == 1 else min(200 + 20 * self.n, 400)

    def boxes(self, lane: int, pe: Integers, first: Cells, last: Cells) -> dict[str, Any]:
        """The boxes that reach from cells `first` to cells `last` in some PEs' lanes."""
        top, _, left, _ = self.grid.bounds(*first)
        _, bottom, _, right = self.grid.bounds(*last)
        if self.turned:
            top, bottom, left, right = left, right, top, bottom
        return self._place(lane, pe, top, bottom, left, right)

    def lanes(self) -> Columns:
        """The backing of the lanes for marks, which shows where no PE was seen."""
        pe = np.arange(self.n)
        zero = np.zeros_like(pe)
        tall, wide = self.extent
        lanes = [self._place(k, pe, zero, zero + tall, zero, zero + wide) for k in (WRITTEN, READ)]
        return {**join(*lanes), "colour": np.full(2 * self.n, GREY)}

    def headings(self) -> Columns:
        """What each lane is: over its block, or at the right of each PE's row."""
        wide = self.extent[1]
        if self.stacked:
            lane = np.tile(np.arange(3), self.n)
            middles = np.array([sum(BANDS[k]) / 2 for k in range(3)])
            x = np.full(len(lane), wide * 1.05 - 0.5)
            y = np.repeat(np.arange(self.n), 3) + middles[lane]
            room, tall = wide * 0.14, 0.25
        else:
            lane = np.arange(3)
            x = lane * self.pitch + (self.across * wide * (1 + GAP) - wide * GAP) / 2 - 0.5
            y = np.full(3, -self._headroom / 2)
            room, tall = self.pitch, self._headroom
        return {
            "x": x,
            "y": y,
            "text": np.array(HEADINGS)[lane],
            "colour": np.full(len(lane), GREY),
            "width": np.full(len(lane), room),
            "height": np.full(len(lane), tall),
        }

    def x_axis(self) -> Axis:
        name, wide = self.grid.variable.name, self.extent[1]
        if self.stacked:
            ticks = {float(at): f"{at:,}" for at in round_ticks(wide, 16)}
            return Axis(f"index into {name} (elements)", -0.5, wide * 1.1 - 0.5, ticks)
        marked = round_ticks(wide, 4) if self.across == 1 else ()
        ticks = {lane * self.pitch + at: f"{at:,}" for lane in range(3) for at in marked}
        label = f"{'index into' if self.grid.rows == 1 else 'column of'} {name} (elements)"
        end = 3 * self.pitch - wide * GAP * self.across - 0.5
        return Axis(label if ticks else f"a tile is one PE's {name}", -0.5, end, ticks)

    def y_axis(self) -> Axis:
        axis = pe_axis(self.n, self.across)
        return axis if self.stacked else replace(axis, end=-self._headroom)

    @property
    def _headroom(self) -> float:
        return self.down * 20 / (self.height - 20)

    def _place(
        self,
        lane: int,
        pe: Integers,
        top: Integers,
        bottom: Integers,
        left: Integers,
        right: Integers,
    ) -> dict[str, Any]:
        tall, wide = self.extent
        if self.stacked:
            (above, below), x, y = BANDS[lane], np.full(len(pe), -0.5), pe
        else:
            above, below = GAP / 2, 1 - GAP / 2
            x = lane * self.pitch + pe % self.across * wide * (1 + GAP) - 0.5
            y = pe // self.across
        # A few elements are set apart, so that equal neighbours can be counted.
        inset = wide * 0.001 if self.stacked and wide <= 64 else 0
        return {
            "left": x + left + inset,
            "right": x + right - inset,
            "top": y + above + (below - above) * top / tall,
            "bottom": y + above + (below - above) * bottom / tall,
        }
