"""Plain axes and curves, for the charts of a few measured points."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from matplotlib.ticker import MaxNLocator

from pgaslab.views.chart import Axis, Columns


def from_zero(label: str, most: float) -> Axis:
    """An axis with round ticks, and a little room beyond 0 and `most`."""
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, most)
    return Axis(label, -0.03 * most, 1.08 * most, {float(k): f"{k:g}" for k in ticks if k >= 0})


def lines(pairs: Iterable[tuple[Any, Any]], colour: str) -> Columns:
    """A line through each pair of xs and ys."""
    paths = [([float(x) for x in xs], [float(y) for y in ys]) for xs, ys in pairs]
    return {
        "xs": [xs for xs, _ in paths],
        "ys": [ys for _, ys in paths],
        "colour": [colour] * len(paths),
    }
