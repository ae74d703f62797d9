"""A table of estimates as curves: one column along x, and a curve for each mix of some others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from pgaslab.units import format_duration, time_unit
from pgaslab.views.chart import LETTER_WIDTH, Alert, Axis, Frame, note_if
from pgaslab.views.charts import curves

MOST_CURVES = 32
#: Numbers that span this factor get logarithmic axes.
_WIDE = 16
#: The pixels along the x axis in a paper's column.
_COLUMN = 380
_MOST_TICKS = 8
#: An interval that ends this many times beyond every estimate runs off the plot, not to flatten it.
_REACH = 3
TIPS = (("curve", "curve"), ("at", "at"), ("value", "value"), ("interval", "interval"))
LAYERS = curves.layers(TIPS)


def spelled(value: Any) -> str:
    """Write a varied value as `--vary` reads it: 2048 is 2K."""
    if _is_number(value) and float(value).is_integer() and value:
        for power, letter in ((40, "T"), (30, "G"), (20, "M"), (10, "K")):
            if not (count := divmod(int(value), 1 << power))[1] and abs(count[0]) < 1024:
                return f"{count[0]}{letter}"
        return f"{int(value):,}" if abs(value) < 1e7 else f"{value:g}"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Along:
    """The x axis: the column `name`, all the `values` that it may come to have, and their texts."""

    name: str
    values: tuple[Any, ...]
    spell: Callable[[Any], str] = spelled
    label: str = ""

    @classmethod
    def among(cls, points: pd.DataFrame) -> Along:
        """Choose the first column that has several numbers, or else several values."""
        axes = [
            cls(name, tuple(points[name].drop_duplicates().tolist())) for name in points.columns
        ]
        ranked = sorted(axes, key=lambda each: (len(each.values) < 2, not each.numeric))
        return ranked[0] if ranked else cls("", ("",))

    @property
    def numeric(self) -> bool:
        return len(self.values) > 1 and all(map(_is_number, self.values))

    @property
    def log(self) -> bool:
        return self.numeric and 0 < _WIDE * min(self.values) <= max(self.values)

    def places(self, table: pd.DataFrame) -> list[float]:
        if not self.name:
            return [0.0] * len(table)
        return [float(v if self.numeric else self.values.index(v)) for v in table[self.name]]

    def axis(self) -> tuple[Axis, tuple[str, ...]]:
        """Also give the notes that name those values which are too long for their ticks."""
        label, texts = self.label or self.name, [self.spell(value) for value in self.values]
        if self.numeric:
            low, high = min(self.values), max(self.values)
            margin = (high / low) ** 0.04 if self.log else 0.05 * (high - low)
            ends = (low / margin, high * margin) if self.log else (low - margin, high + margin)
            ticks = sorted(zip(map(float, self.values), texts, strict=True))
            return Axis(label, *ends, dict(ticks[:: math.ceil(len(ticks) / _MOST_TICKS)])), ()
        notes: tuple[str, ...] = ()
        if (max(map(len, texts)) + 1) * LETTER_WIDTH * len(texts) > _COLUMN:
            listed = "; ".join(f"({k}) {text}" for k, text in enumerate(texts, 1))
            notes, texts = (f"{label}: {listed}.",), [f"({k + 1})" for k in range(len(texts))]
        return Axis(label, -0.5, len(texts) - 0.5, dict(enumerate(texts))), notes


@dataclass(frozen=True)
class Estimate:
    """The y axis: the `columns` of an estimate and of its interval's ends, and their texts."""

    label: str
    columns: tuple[str, str, str]
    spell: Callable[[float], str]
    #: A value that the axis always reaches.
    level: float | None = None

    def axis(self, values: Sequence[float], log: bool) -> Axis:
        """Times are ticked in one unit, since a tick has room only for a number."""
        label, scale = self.label, 1.0
        if self.spell is format_duration:
            scale, unit = time_unit(math.sqrt(min(values) * max(values)) if log else max(values))
            label = f"{label} ({unit})"
        return (log_axis if log else _linear_axis)(label, values, lambda at: f"{at * scale:g}")


def plotted(
    frame: Frame, table: pd.DataFrame, names: Sequence[str], along: Along, estimate: Estimate
) -> Frame:
    """Add to `frame` a curve for each different one of `names`, which name the table's rows."""
    value, low, high = estimate.columns
    table = table.assign(_curve=names, _x=along.places(table))
    table = table[np.isfinite(table[value]) & ((table[value] > 0) | (not along.log))]
    groups = [rows.sort_values("_x") for _, rows in table.groupby("_curve", sort=False)]
    shown, drawn = groups[:MOST_CURVES], []
    for k, rows in enumerate(shown):
        # Estimates for one category stand side by side.
        shift = 0 if along.numeric else 0.6 * ((k + 0.5) / len(shown) - 0.5)
        name, ends = rows["_curve"].iloc[0], rows[[low, high]].to_numpy().tolist()
        tips = {
            "curve": [name] * len(rows),
            "at": [along.spell(v) for v in rows.get(along.name, [""] * len(rows))],
            "value": [estimate.spell(v) for v in rows[value]],
            "interval": [" to ".join(map(estimate.spell, e)) if e[0] < e[1] else "?" for e in ends],
        }
        x, (y, lows, highs) = rows["_x"] + shift, (rows[c].tolist() for c in estimate.columns)
        drawn.append(curves.Curve(name, x.tolist(), y, lows, highs, tips, joined=along.numeric))
    layers, legend = curves.draw(drawn)
    across, notes = along.axis()
    notes += note_if(
        len(groups) > len(shown), Alert(f"Only {len(shown)} of {len(groups)} curves fit.")
    )
    seen = [v for rows in shown for v in rows[value].tolist()]
    seen = [v for v in (*seen, estimate.level) if v is not None and 0 < v < math.inf] or [1.0]
    least, most = min(seen) / _REACH, max(seen) * _REACH
    reached = [v for rows in shown for v in rows[[low, high]].to_numpy().ravel().tolist()]
    seen += [min(max(v, least), most) for v in reached if v > 0]
    return replace(
        frame,
        layers=layers or {"curves": {"xs": [], "ys": [], "colour": []}},
        x=across,
        y=estimate.axis(seen, along.log),
        legend=tuple(key for key in legend if key.label),
        notes=(*notes, *frame.notes),
    )


def log_axis(label: str, values: Sequence[float], spell: Callable[[float], str]) -> Axis:
    """An axis around `values`, with ticks as fine as its span allows."""
    low, high = min(values) / 1.3, max(values) * 1.3
    decades = math.log10(high / low)
    steps = (1,) if decades > 2.5 else (1, 2, 5) if decades > 0.8 else (1, 1.5, 2, 3, 5, 7)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)), 1 + int(decades / 9))
    ticks = [step * 10.0**power for power in powers for step in steps]
    return Axis(label, low, high, {at: spell(at) for at in ticks if low <= at <= high})


def _linear_axis(label: str, values: Sequence[float], spell: Callable[[float], str]) -> Axis:
    most = max(values)
    ticks = map(float, MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, most))
    return Axis(label, 0, 1.08 * most, {at: spell(at) for at in ticks})


def name_rows(table: pd.DataFrame, columns: Sequence[str], plain: Sequence[str] = ()) -> list[str]:
    """Name each row by its values in `columns`, as "block=8, pes=2". Some are `plain` values."""
    # Not `spelled`, whose rounding could give two curves one name.
    texts = [[f"{v}" if k in plain else f"{k}={v}" for v in table[k].tolist()] for k in columns]
    return [", ".join(row) for row in zip(*texts, strict=True)] if columns else [""] * len(table)
