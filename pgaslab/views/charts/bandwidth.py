"""The bandwidth chart: sweeps of put and get beside a local copy, and a run's own transfers."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from pgaslab.records import Op
from pgaslab.telemetry.tables import Trace
from pgaslab.units import counted, format_duration, format_number, format_size
from pgaslab.views.chart import GREY, Axis, Chart, Columns, Frame, Key, Layer
from pgaslab.views.source import Sweep, Tables

OPS = ("put", "get", "copy")
#: What tells one curve of a sweep from another.
CURVE = ["op", "library", "routine", "origin", "target", "buffers", "loop", "stride", "pairs"]
FIELDS = ["curve", "op", "bytes", "rate", "low", "high", "samples"]

COLOURS = ("#2f7ed8", "#e8820c", "#18a37a", "#c9579d", "#8a6fdf", "#b3a000", "#35aebd", "#a9694a")
OWN = "#e5484d"
OWN_OPS = {"put": (Op.PUT, Op.PUT_NBI), "get": (Op.GET, Op.GET_NBI)}
MAX_KEYS = 12
FLOOR = 5e-4


def curves(sweeps: Sequence[Sweep]) -> pd.DataFrame:
    """The median rate and the range of each sweep's samples at each size, newest sweep first."""
    parts = []
    for number, sweep in reversed(list(enumerate(sweeps, 1))):
        points = _medians(sweep, sweep.progress)
        prefix = f"sweep {number}: " if len(sweeps) > 1 else ""
        if len(points):
            parts.append(points.assign(curve=prefix + points["curve"]))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=FIELDS)


@functools.lru_cache(8)
def _medians(sweep: Sweep, progress: tuple[int, int]) -> pd.DataFrame:
    """Every frame of a run needs these, and they change only with the sweep's `progress`."""
    data = sweep.data
    data = data[data["op"].isin(OPS) & (data["rate"] > 0) & np.isfinite(data["rate"])]
    groups = data.groupby([*CURVE, "bytes"], sort=False, dropna=False)["rate"]
    points = groups.agg(rate="median", low="min", high="max", samples="size").reset_index()
    points = points.assign(curve=_names(points, sweep.machine), order=points["op"].map(OPS.index))
    return pd.DataFrame(points.sort_values(["order", "curve", "bytes"]), columns=FIELDS)


def _names(points: pd.DataFrame, machine: dict[str, Any]) -> list[str]:
    """Name each point's curve by its operation, and by whatever else differs within the sweep."""
    remote = points[points["op"] != "copy"]
    differs = {column for column in CURVE if remote[column].nunique() > 1}
    hosts = machine.get("hosts", ())
    names = []
    for point in points[CURVE].to_dict("records"):
        copy = point["op"] == "copy"
        words = ["local copy" if copy else point["op"]]
        if point["pairs"] > 1:
            words.append(f"{point['pairs']} {'PEs' if copy else 'pairs'} at once")
        elif copy and "origin" in differs:
            words.append(f"on PE {point['origin']}")
        elif not copy:
            arrow = "→" if point["op"] == "put" else "←"
            words[0] += f", PE {point['origin']} {arrow} {point['target']}"
            if len(set(hosts)) > 1:
                near = hosts[point["origin"]] == hosts[point["target"]]
                words.append("within a host" if near else "across hosts")
            if "emulated" in machine:
                words.append("emulated")
        wanted = ["library", "buffers", "loop"] + ([] if copy else ["routine"])
        words += [str(point[column]) for column in wanted if column in differs]
        if not copy and (point["stride"] > 1 or "stride" in differs):
            words.append(f"stride {point['stride']}")
        names.append(", ".join(words))
    return names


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
                rows.append(
                    (f"the run's {op}s", op, round(nbytes / count), rate, rate, rate, count)
                )
    return pd.DataFrame(rows, columns=FIELDS)


def draw(tables: Tables, choice: str | None) -> Frame:
    trace, sweeps = tables.trace, tables.sweeps
    swept, own = curves(sweeps), own_rates(trace)
    points = pd.concat([part for part in (swept, own) if len(part)] or [swept], ignore_index=True)
    moved = 0 if trace is None else int(trace.traffic.sum())
    average = moved / trace.seconds / 1e9 if trace is not None and trace.seconds > 0 else 0.0
    busy = [sweep for sweep in sweeps if not sweep.finished]
    done, planned = busy[-1].progress if busy else (0, 0)

    # These are short, since a line that wrapped now and then would shake the page.
    words = [f"Sweeping: {done} of {planned} points."] if busy else []
    if len(swept) and not busy:
        for best in swept[swept["op"] != "copy"].nlargest(1, "rate").to_dict("records"):
            words.append(f"Peak: {_rate(best['rate'])} at {format_size(best['bytes'])}.")
    if average:
        words.append(f"The run moved {format_size(moved)} at {_rate(average)}.")
    if not sweeps:
        words.append("%pgas bandwidth measures what this machine can do.")
    notes = [note for sweep in sweeps for note in (*sweep.machine["caveats"], *sweep.notes)]
    frame: dict[str, Any] = {
        "title": "Bandwidth",
        "summary": " ".join(words) or "The sweep has no points.",
        "table": lambda: points,
        "notes": tuple(dict.fromkeys(notes)),
        "progress": done / max(planned, 1) if busy else None,
    }
    if points.empty and not average and not busy:
        return Frame(**frame)

    x = _size_axis(points["bytes"].tolist())
    # A run that mostly computes has an average so low that it would squash the sweeps flat.
    level = [average] if average > (FLOOR if len(swept) else 0) else []
    y = _rate_axis([*points["low"], *points["high"], *level])
    layers, legend = _curve_layers(swept)
    if len(own):
        layers["own"] = _points(own, [OWN] * len(own))
        legend.append(Key("inside the run's puts and gets", (OWN,), "diamond"))
    if average:
        where = ", all PEs" if average >= y.start else " (below the axis)"
        layers["average"] = {"xs": [[x.start, x.end]], "ys": [[average] * 2], "colour": [OWN]}
        legend.append(Key(f"the run's average{where}", (OWN,), "dashes"))
    return Frame(**frame, layers=layers, x=x, y=y, height=240, legend=tuple(legend))


def _curve_layers(swept: pd.DataFrame) -> tuple[dict[str, Columns], list[Key]]:
    lines: dict[str, dict[str, list[Any]]] = {
        name: {"xs": [], "ys": [], "colour": []} for name in ("curves", "copies")
    }
    colours: dict[Any, str] = {}
    palette, legend = cycle(COLOURS), []
    for name, curve in swept.groupby("curve", sort=False):
        copy = curve["op"].iloc[0] == "copy"
        colours[name] = GREY if copy and GREY not in colours.values() else next(palette)
        layer = lines["copies" if copy else "curves"]
        layer["xs"].append(curve["bytes"].tolist())
        layer["ys"].append(curve["rate"].tolist())
        layer["colour"].append(colours[name])
        legend.append(Key(str(name), (colours[name],), "dashes" if copy else "line"))
    if len(legend) > MAX_KEYS:
        legend[MAX_KEYS:] = [Key(f"{len(legend) - MAX_KEYS} more: hover to tell which", COLOURS)]
    each = [colours[name] for name in swept["curve"]]
    spread = {
        "xs": [[size] * 2 for size in swept["bytes"].tolist()],
        "ys": swept[["low", "high"]].to_numpy().tolist(),
        "colour": each,
    }
    return {**lines, "spread": spread, "points": _points(swept, each)}, legend


def _points(points: pd.DataFrame, colours: list[str]) -> Columns:
    rows = points.to_dict("records")
    return {
        "x": points["bytes"].to_numpy(float),
        "y": points["rate"].to_numpy(float),
        "colour": colours,
        "curve": points["curve"].tolist(),
        "size": [format_size(row["bytes"]) for row in rows],
        "rate": [_rate(row["rate"]) for row in rows],
        "each": [format_duration(row["bytes"] / row["rate"] / 1e9) for row in rows],
        "from": [
            counted(row["samples"], "sample")
            + (f", {_rate(row['low'])} to {_rate(row['high'])}" if row["low"] < row["high"] else "")
            for row in rows
        ],
    }


def _rate(rate: float) -> str:
    for scale, unit in ((1, "GB/s"), (1e3, "MB/s"), (1e6, "kB/s")):
        if rate * scale >= 1:
            return f"{format_number(rate * scale)} {unit}"
    return f"{format_number(rate * 1e9)} B/s"


def _size_axis(sizes: list[int]) -> Axis:
    """The whole default sweep is on the axis from the start, so that a curve grows across it."""
    low, high = min([8, *sizes]), max([64 << 20, *sizes])
    ticks = {float(4**k): format_size(4**k) for k in range(24) if low <= 4**k <= high}
    sparse = {size: text for size, text in ticks.items() if math.log2(size) % 4 == 2}
    return Axis("transfer size (bytes)", low / 1.6, high * 1.6, {8.0: format_size(8), **sparse})


def _rate_axis(rates: list[float]) -> Axis:
    rates = [0.02, 20, *rates]
    low, high = min(rates) / 1.5, max(rates) * 1.5
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    ticks = {10.0**k: f"{10.0**k:g}" if k > -5 else f"1e{k}" for k in powers}
    return Axis("rate (GB/s)", low, high, ticks)


TIPS = (("curve", "curve"), ("size", "size"), ("rate", "rate"), ("each", "each"), ("from", "from"))
CHART = Chart(
    "bandwidth",
    draw,
    (
        Layer("average", "lines", dashed=True),
        Layer("spread", "lines", alpha=0.5, size=1.5),
        Layer("copies", "lines", dashed=True),
        Layer("curves", "lines", size=2.5),
        Layer("points", "points", TIPS, size=6),
        Layer("own", "points", TIPS, marker="diamond", size=14),
    ),
    log=True,
)
