"""The bandwidth chart: sweeps of put and get beside a local copy, and a run's own transfers."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgaslab.records import Op
from pgaslab.telemetry.tables import Trace
from pgaslab.units import counted, format_duration, format_rate, format_size
from pgaslab.views.chart import GREY, Alert, Axis, Chart, Columns, Frame, Key, Layer, note_if
from pgaslab.views.charts import curves
from pgaslab.views.source import Sweep, Tables

OPS = ("put", "get", "put_nbi", "copy")
FIELDS = ["curve", "op", "buffers", "bytes", "rate", "low", "high", "samples"]

OWN = "#e5484d"
OWN_OPS = {"put": (Op.PUT, Op.PUT_NBI), "get": (Op.GET, Op.GET_NBI)}
FLOOR = 5e-4


def named(sweeps: Sequence[Sweep]) -> list[tuple[str, Sweep]]:
    """Each sweep, newest first, with the words that start the names of its curves."""
    labels = [sweep.label for sweep in sweeps]
    prefixes = [
        label if labels.count(label) == 1 else f"{label or 'sweep'} {number}"
        for number, label in enumerate(labels, 1)
    ]
    if len(sweeps) > 1:
        prefixes = [prefix or f"sweep {number}" for number, prefix in enumerate(prefixes, 1)]
    return [(f"{p}: " if p else "", s) for p, s in zip(prefixes, sweeps, strict=True)][::-1]


def medians(sweeps: Sequence[Sweep]) -> pd.DataFrame:
    """The median rate and the range of the samples at each point.

    `by_window` marks the points of a study of several windows.
    """
    parts = [
        points.assign(curve=prefix + points["curve"])
        for prefix, sweep in named(sweeps)
        if len(points := _medians(sweep, sweep.progress))
    ]
    empty = pd.DataFrame(columns=[*FIELDS, "window"]).assign(by_window=False)
    return pd.concat(parts, ignore_index=True) if parts else empty


@functools.lru_cache(8)
def _medians(sweep: Sweep, progress: tuple[int, int]) -> pd.DataFrame:
    """Every frame of a run needs these, and they change only with the sweep's `progress`."""
    points = sweep.summary()
    points = points[points["op"].isin(OPS) & (points["fastest"] > 0) & (points["rate"] > 0)]
    windowed = points["window"] > 0
    points = points.assign(
        low=points["bytes"] / points["slowest"] / 1e9,
        high=points["bytes"] / points["fastest"] / 1e9,
        samples=points["repeats"],
        by_window=windowed & (points["window"][windowed].nunique() > 1),
        order=points["op"].map(OPS.index),
    )
    return points.sort_values(["order", "curve", "bytes"])[
        [*FIELDS, "pairs", "window", "by_window"]
    ]


def notes_of(sweeps: Sequence[Sweep]) -> tuple[str, ...]:
    """What may have skewed each sweep, or was left out of it. What holds for all is said once."""
    said = [(prefix, (*s.machine["caveats"], *s.notes)) for prefix, s in named(sweeps)]
    notes = [
        note if all(note in others for _, others in said) else prefix + note
        for prefix, own in said
        for note in own
    ]
    facts = {sweep.machine.get("emulated") for sweep in sweeps}
    return tuple(note if note in facts else Alert(note) for note in dict.fromkeys(notes))


def own_rates(trace: Trace | None) -> pd.DataFrame:
    """The rate inside a run's puts and gets, for each power of two that their sizes fall in."""
    if trace is None:
        return pd.DataFrame(columns=FIELDS)
    rows = []
    for op, ops in OWN_OPS.items():
        totals = trace.totals[np.isin(trace.totals["op"], ops)]
        for size_class in np.unique(totals["size_class"]):
            same = totals[totals["size_class"] == size_class]
            count, nbytes, seconds = (same[name].sum() for name in ("count", "nbytes", "seconds"))
            if nbytes and seconds > 0:
                rate = nbytes / seconds / 1e9
                size = round(nbytes / count)
                rows.append((f"the run's {op}s", op, "as run", size, rate, rate, rate, count))
    return pd.DataFrame(rows, columns=FIELDS)


def draw(tables: Tables, choice: str | None) -> Frame:
    trace, sweeps = tables.trace, tables.sweeps
    every, own = medians(sweeps), own_rates(trace)
    swept = every.loc[~every["by_window"], FIELDS]
    points = pd.concat([part for part in (swept, own) if len(part)] or [swept], ignore_index=True)
    moved = 0 if trace is None else int(trace.traffic.sum())
    average = moved / trace.seconds / 1e9 if trace is not None and trace.seconds > 0 else 0.0
    busy = [sweep for sweep in sweeps if not sweep.finished]
    done, planned = busy[-1].progress if busy else (0, 0)

    # These are short, since a line that wrapped now and then would shake the page.
    words = [f"Sweeping: {done} of {planned} points."] if busy else []
    if len(swept) and not busy:
        words.append(_headline(every[every["curve"] == swept["curve"].iloc[0]]))
    if average:
        words.append(f"The run moved {format_size(moved)} at {format_rate(average)}.")
    if not sweeps:
        words.append("%pgas bandwidth measures what this machine can do.")
    apart = note_if(len(swept) < len(every), "A sweep over windows shows in a view of its own.")
    frame: dict[str, Any] = {
        "title": "Bandwidth",
        "summary": " ".join(words) or "The sweep has no points.",
        "table": lambda: points,
        "notes": notes_of(sweeps) + apart,
        "progress": done / max(planned, 1) if busy else None,
    }
    if points.empty and not average and not busy:
        return Frame(**frame)

    x = _size_axis(points["bytes"].tolist())
    # A run that mostly computes has an average so low that it would squash the sweeps flat.
    level = [average] if average > (FLOOR if len(swept) else 0) else []
    y = log_axis("rate (GB/s)", [0.02, 20, *points["low"], *points["high"], *level])
    layers, legend = curves.draw([curve_of(each) for _, each in swept.groupby("curve", sort=False)])
    layers |= _cache_marks(sweeps, x, y)
    if len(own):
        at = {"x": own["bytes"].to_numpy(float), "y": own["rate"].to_numpy(float)}
        layers["own"] = {**at, "colour": [OWN] * len(own), **tips_of(own)}
        legend.append(Key("inside the run's puts and gets", (OWN,), "diamond"))
    if average:
        where = ", all PEs" if average >= y.start else " (below the axis)"
        layers["average"] = {"xs": [[x.start, x.end]], "ys": [[average] * 2], "colour": [OWN]}
        legend.append(Key(f"the run's average{where}", (OWN,), "dashes"))
    return Frame(**frame, layers=layers, x=x, y=y, height=240, legend=tuple(legend))


def _headline(curve: pd.DataFrame) -> str:
    """The small-message latency and the large-message rate."""
    first, last = curve.iloc[0], curve.iloc[-1]
    latency = format_duration(first["pairs"] * first["bytes"] / first["rate"] / 1e9)
    return (
        f"{first['curve']}: {latency} for {format_size(first['bytes'])}, "
        f"{format_rate(last['rate'])} at {format_size(last['bytes'])}."
    )


def _cache_marks(sweeps: Sequence[Sweep], x: Axis, y: Axis) -> dict[str, Columns]:
    """An upright line at the size of each cache, unless the sweeps' machines differ in those."""
    each = [sweep.machine.get("caches", {}) for sweep in sweeps]
    if not each or any(caches != each[0] for caches in each):
        return {}
    caches = {name: size for name, size in each[0].items() if x.start < size < x.end}
    count, top = len(caches), y.end / (y.end / y.start) ** 0.04
    lines = {
        "xs": [[size, size] for size in caches.values()],
        "ys": [[y.start, top / (y.end / y.start) ** 0.04]] * count,
    }
    names = {"x": [*caches.values()], "y": [top] * count, "text": [*caches]}
    room = {"width": [x.end] * count, "height": [y.end] * count}
    grey = {"colour": [GREY] * count}
    return {"caches": lines | grey, "cache_names": {**names, **room, **grey}}


def curve_of(points: pd.DataFrame) -> curves.Curve:
    x, y, low, high = (points[name].tolist() for name in ("bytes", "rate", "low", "high"))
    name, op = points[["curve", "op"]].iloc[0]
    return curves.Curve(name, x, y, low, high, tips_of(points), reference=op == "copy")


def tips_of(points: pd.DataFrame) -> Columns:
    rows = points.to_dict("records")
    return {
        "curve": points["curve"].tolist(),
        "size": [format_size(row["bytes"]) for row in rows],
        "rate": [format_rate(row["rate"]) for row in rows],
        "each": [format_duration(row["bytes"] / row["rate"] / 1e9) for row in rows],
        "from": [
            counted(row["samples"], "sample")
            + (
                f", {format_rate(row['low'])} to {format_rate(row['high'])}"
                if row["low"] < row["high"]
                else ""
            )
            for row in rows
        ],
    }


def _size_axis(sizes: list[int]) -> Axis:
    """The whole default sweep is on the axis from the start, so that a curve grows across it."""
    low, high = min([8, *sizes]), max([64 << 20, *sizes])
    ticks = {float(4**k): format_size(4**k) for k in range(24) if low <= 4**k <= high}
    sparse = {size: text for size, text in ticks.items() if math.log2(size) % 4 == 2}
    return Axis("transfer size (bytes)", low / 1.6, high * 1.6, {8.0: format_size(8), **sparse})


def log_axis(label: str, rates: list[float]) -> Axis:
    low, high = min(rates) / 1.5, max(rates) * 2.5
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    ticks = {10.0**k: f"{10.0**k:g}" if k > -5 else f"1e{k}" for k in powers}
    return Axis(label, low, high, ticks)


TIPS = (("curve", "curve"), ("size", "size"), ("rate", "rate"), ("each", "each"), ("from", "from"))
CHART = Chart(
    "bandwidth",
    draw,
    (
        Layer("average", "lines", dashed=True),
        Layer("caches", "lines", alpha=0.6, size=1, dashed=True),
        Layer("cache_names", "labels"),
        *curves.layers(TIPS),
        Layer("own", "points", TIPS, marker="diamond", size=14),
    ),
    log=True,
)
