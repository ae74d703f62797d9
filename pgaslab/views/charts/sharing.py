"""The charts of false sharing: the measured time beside MESI's invalidations, by spacing."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
import pandas as pd

from pgaslab.units import format_number
from pgaslab.views.chart import GREY, Axis, Chart, Frame, Key, Layer
from pgaslab.views.charts.axes import from_zero, lines
from pgaslab.views.charts.curves import COLOURS

MEASURED, MODELLED = COLOURS[:2]
LAYERS = (
    Layer("edge", "lines", dashed=True, size=1.5),
    Layer("spread", "lines", alpha=0.5, size=1.5),
    Layer("curve", "lines", size=2.5),
    Layer("points", "points", (("bytes apart", "spacing"), ("each update", "each")), size=9),
)


class FalseSharing(Protocol):
    """What is drawn of the result of `Lab.false_sharing`."""

    data: pd.DataFrame
    notes: list[str]
    line_bytes: int

    def _summary(self) -> str: ...


def charts(result: FalseSharing) -> list[Chart]:
    data = result.data
    times = [data[column] * 1e9 for column in ("seconds", "fastest", "slowest")]
    measured = Frame(
        "False sharing, measured",
        result._summary(),
        notes=tuple(result.notes),
        **_plot(result, "ns", MEASURED, *times),
    )
    modelled = Frame(
        "Invalidations, modelled",
        "Each update takes the line from the cache that wrote it last, in a MESI model where the "
        "PEs take turns.",
        **_plot(result, "invalidations", MODELLED, *[data["invalidations"]] * 3),
    )
    return [
        Chart("measured", lambda *_: measured, LAYERS),
        Chart("modelled", lambda *_: modelled, LAYERS),
    ]


def _plot(
    result: FalseSharing, unit: str, colour: str, values: Any, low: Any, high: Any
) -> dict[str, Any]:
    spacings = result.data["spacing"].tolist()
    xs, edge = np.log2(spacings), np.log2(result.line_bytes)
    y = from_zero(f"{unit} / update", max(high.max(), 1))
    bars = [([x, x], ends) for x, *ends in zip(xs, low, high, strict=True)]
    points = {
        "x": xs,
        "y": values.to_numpy(float),
        "colour": [colour] * len(xs),
        "spacing": list(map(str, spacings)),
        "each": [f"{format_number(value)} {unit}" for value in values],
    }
    ticks = dict(zip(xs.tolist(), map(str, spacings), strict=True))
    return {
        "table": lambda: result.data,
        "layers": {
            "edge": lines([([edge, edge], [0, y.end])], GREY),
            "spread": lines(bars, colour),
            "curve": lines([(xs, values)], colour),
            "points": points,
        },
        "x": Axis("bytes between counters", min(xs[0], edge) - 0.3, max(xs[-1], edge) + 0.3, ticks),
        "y": y,
        "height": 200,
        "legend": (Key(f"a cache line, {result.line_bytes} bytes", (GREY,), "dashes"),),
    }
