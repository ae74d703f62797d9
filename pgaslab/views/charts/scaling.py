"""The charts of a scaling study: speedup beside the ideal and the fitted law, and efficiency."""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pgaslab.markup import Row
from pgaslab.models.laws import Fit
from pgaslab.units import format_duration, format_number
from pgaslab.views.chart import GREY, Alert, Axis, Chart, Columns, Frame, Key, Layer, Sheet
from pgaslab.views.charts.axes import from_zero, lines
from pgaslab.views.charts.bandwidth import OWN
from pgaslab.views.charts.curves import COLOURS

MEASURED, FITTED = COLOURS[:2]
OVERSUBSCRIBED = "more PEs than cores"
TIPS = tuple((name, name) for name in ("PEs", "time", "speedup", "efficiency"))
LAYERS = (
    Layer("ideal", "lines", dashed=True, size=1.5),
    Layer("fit", "lines"),
    Layer("spread", "lines", alpha=0.5, size=1.5),
    Layer("curve", "lines", alpha=0.5, size=1.5),
    Layer("points", "points", TIPS, size=10),
    Layer("oversubscribed", "points", TIPS, marker="diamond", size=16),
)


class Scaling(Protocol):
    """What is drawn of the result of `pgaslab.scaling`."""

    data: pd.DataFrame
    notes: list[str]
    _warnings: list[str]
    weak: bool
    amdahl: Fit | None
    gustafson: Fit | None

    def _summary(self) -> str: ...


def charts(study: Scaling) -> list[Chart]:
    speedup, efficiency = (_plot(study, column) for column in ("speedup", "efficiency"))
    kind = "Weak" if study.weak else "Strong"
    table = Frame(
        f"{kind} scaling",
        study._summary(),
        lambda: study.data,
        sheets=(_sheet(study.data),),
        notes=tuple(Alert(note) if note in study._warnings else note for note in study.notes),
    )
    return [
        Chart("scaling", lambda *_: table, LAYERS[:1], wide=True),
        Chart("speedup", lambda *_: speedup, LAYERS),
        Chart("efficiency", lambda *_: efficiency, LAYERS),
    ]


def _plot(study: Scaling, column: str) -> Frame:
    data, speedup = study.data, column == "speedup"
    pes, values, oversubscribed = data["pes"], data[column], data["oversubscribed"]
    most = int(pes.max())
    along = np.linspace(1, most, 60)
    per = 1 if speedup else along
    low, high = (values * data["seconds"] / data[end] for end in ("slowest", "fastest"))
    bars = [([p, p], ends) for p, *ends in zip(pes, low, high, strict=True)]
    layers = {
        "ideal": lines([(along, along / per)], GREY),
        "spread": lines(bars, MEASURED),
        "curve": lines([(pes, values)], MEASURED),
        "points": _points(data[~oversubscribed], column, MEASURED),
        "oversubscribed": _points(data[oversubscribed], column, OWN),
    }
    legend = [Key("measured", (MEASURED,), "circle"), Key("ideal", (GREY,), "dashes")]
    if (fit := study.gustafson if study.weak else study.amdahl) is not None:
        layers["fit"] = lines([(along, fit.speedup(along) / per)], FITTED)
        legend.append(Key(f"{fit.law}'s fit", (FITTED,), "line"))
    if oversubscribed.any():
        legend.append(Key(OVERSUBSCRIBED, (OWN,), "diamond"))
    name = f"scaled {column}" if study.weak and speedup else column
    margin = 0.05 * max(most - 1, 1)
    return Frame(
        name.capitalize(),
        "",
        lambda: data,
        layers,
        Axis("PEs", 1 - margin, most + margin, {float(p): str(p) for p in pes}),
        from_zero(name, max(high.max(), most if speedup else 1)),
        height=200,
        legend=tuple(legend),
    )


def _points(data: pd.DataFrame, column: str, colour: str) -> Columns:
    return {
        "x": data["pes"].to_numpy(float),
        "y": data[column].to_numpy(float),
        "colour": [colour] * len(data),
        "PEs": [str(pes) for pes in data["pes"]],
        "time": [format_duration(seconds) for seconds in data["seconds"]],
        "speedup": [format_number(speedup) for speedup in data["speedup"]],
        "efficiency": [f"{share:.0%}" for share in data["efficiency"]],
    }


def _sheet(data: pd.DataFrame) -> Sheet:
    def row(point: Any) -> Row:
        times = (str(point.pes), format_duration(point.seconds), f"{point.speedup:.2f}")
        serial = "" if math.isnan(point.serial_fraction) else f"{point.serial_fraction:.0%}"
        joules = [format_number(point.joules)] if "joules" in data else []
        costs = (f"{point.efficiency:.0%}", format_duration(point.cost), serial, *joules)
        return Row((*times, *costs, OVERSUBSCRIBED if point.oversubscribed else ""))

    headings = ("PEs", "time", "speedup", "efficiency", "cost", "serial")
    return Sheet(
        (*headings, *data.columns.intersection(["joules"]), ""), tuple(map(row, data.itertuples()))
    )
