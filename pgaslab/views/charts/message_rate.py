"""In the bandwidth chart's place: the message rate against the size of the window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgaslab.units import format_number, format_size
from pgaslab.views.chart import Axis, Frame, note_if
from pgaslab.views.charts import bandwidth, curves
from pgaslab.views.source import Sweep, Tables


def suits(tables: Tables) -> bool:
    """Tell whether all that there is to show is sweeps over windows."""
    if not tables.sweeps or (tables.trace is not None and tables.trace.traffic.any()):
        return False
    return all(bandwidth.medians([sweep])["by_window"].any() for sweep in tables.sweeps)


def draw(sweeps: Sequence[Sweep]) -> Frame:
    every = bandwidth.medians(sweeps)
    points = every[every["by_window"]].drop(columns="by_window").sort_values(["bytes", "window"])
    sizes = points["bytes"].map(format_size)
    names = points["curve"].str.rpartition(", window ")[0] + ", " + sizes
    table = points.assign(curve=names, per_second=points["rate"] * 1e9 / points["bytes"])
    drawn = []
    for name, own in table.groupby("curve", sort=False):
        curve = bandwidth.curve_of(points.loc[own.index])
        y, low, high = ((own[key] * 1e3 / own["bytes"]).tolist() for key in ("rate", "low", "high"))
        tips = {**curve.tips, "rate": [f"{format_number(rate)} million/s" for rate in y]}
        x = own["window"].tolist()
        drawn.append(replace(curve, name=str(name), x=x, y=y, low=low, high=high, tips=tips))
    layers, legend = curves.draw(drawn)
    first, widest = drawn[0], int(points["window"].max())
    ends = [f"{format_number(first.y[k])} million/s with a window of {first.x[k]}" for k in (0, -1)]
    ticks = {float(1 << k): str(1 << k) for k in range(widest.bit_length())}
    rates = [rate for curve in drawn for rate in (*curve.low, *curve.high)]
    others = (~every["by_window"] & (every["op"] != "copy")).any()
    return Frame(
        title="Message rate",
        summary=f"{first.name}: {', '.join(ends)}.",
        table=lambda: table.reset_index(drop=True),
        layers=layers,
        x=Axis("window (puts under way at once)", 1 / 1.4, widest * 1.4, ticks),
        y=bandwidth.log_axis("million puts a second", [min(rates) / 3, *rates]),
        legend=tuple(legend),
        notes=bandwidth.notes_of(sweeps) + note_if(others, "summary() has the other operations."),
        progress=next((s.progress[0] / s.progress[1] for s in sweeps if not s.finished), None),
    )
