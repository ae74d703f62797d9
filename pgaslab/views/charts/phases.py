"""The phases chart: each PE's work, and its wait at each barrier."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.lab.colours import pe_colour
from pgaslab.telemetry import Trace
from pgaslab.views.chart import GREY, SLATE, Axis, Chart, Columns, Frame, Key, Layer
from pgaslab.views.charts.words import counted, duration, pe_axis, quote, time_unit
from pgaslab.views.sources import Tables

#: More phases than this, on all PEs together, are summed into slices of time.
MOST_BARS = 2048
MOST_SLICES = 240
MOST_MARKED = 100

#: A bar's top and height within its PE's row.
TOP, TALL = 0.12, 0.76

FIELDS = ["phase", "pe", "line", "start", "arrive", "leave", "work", "wait", "blocked"]


def close(trace: Trace) -> NDArray[np.void]:
    """The trace's phases, with the open ones ending now."""
    rows = trace.phases.copy()
    rows["arrive"] = np.where(np.isnan(rows["arrive"]), trace.seconds, rows["arrive"])
    rows["arrive"] = np.maximum(rows["arrive"], rows["start"])
    rows["leave"] = np.where(np.isnan(rows["leave"]), trace.seconds, rows["leave"])
    rows["leave"] = np.maximum(rows["leave"], rows["arrive"])
    rows["blocked"] = np.clip(np.nan_to_num(rows["blocked"]), 0, rows["arrive"] - rows["start"])
    return rows


def draw(tables: Tables, choice: str | None) -> Frame:
    trace = tables.trace
    if trace is None or not len(trace.phases):
        summary = "No run yet. Each PE's work and waits appear here as a %%spmd cell runs."
        if trace is not None:
            summary = "Starting." if trace.running else "The run was cut short in its first phase."
        return Frame("Phases", summary, lambda: pd.DataFrame(columns=FIELDS))
    rows, n = close(trace), tables.n
    first = int(rows["phase"].min())
    begin = float(rows["start"].min()) if first else 0.0
    end = max(float(rows["leave"].max()), begin + 1e-9)
    scale, unit = time_unit(end)
    colours = np.array([pe_colour(pe) for pe in range(n)])

    legend = [
        Key("work", tuple(colours[:8].tolist())),
        Key("wait at a barrier", (GREY,), alpha=0.3),
    ]
    notes = []
    if len(rows) <= MOST_BARS:
        layers = _bars(tables, rows, colours, scale)
    else:
        slices = min(MOST_SLICES, max(MOST_BARS // n, 32))
        layers = _slices(rows, colours, np.linspace(begin, end, slices + 1), scale)
        notes.append(
            f"Too many phases to draw each: a bar is {duration((end - begin) / slices)}, "
            "filled by the share spent at work."
        )
    if rows["blocked"].max() > (end - begin) / 2000 or rows["blocked"].sum() > (end - begin) / 100:
        legend.append(Key("other waits (share of the phase)", (SLATE,)))
    last = _last(trace.phases, n)
    if 0 < len(last) <= MOST_MARKED:
        layers["barriers"] = {
            "xs": [[at, at] for at in (last["arrive"] * scale).tolist()],
            "ys": [[0, n]] * len(last),
            "colour": [GREY] * len(last),
        }
        layers["last"] = {
            "x": last["arrive"] * scale,
            "y": last["pe"] + 0.5,
            "colour": np.full(len(last), SLATE),
        }
        legend.append(Key("last to arrive", (SLATE,), "diamond"))
    if first or trace.dropped_phases:
        shown = len(np.unique(rows["phase"]))
        notes.append(f"This is a sample: {shown:,} of {_count(trace):,} phases.")

    return Frame(
        title="Phases",
        summary=_summary(trace, rows, last),
        table=lambda: _table(rows),
        layers=layers,
        x=Axis(
            f"time since the run began ({unit})", begin * scale, (end + (end - begin) / 80) * scale
        ),
        y=pe_axis(n),
        height=min(max(34 * n, 130), max(280, min(7 * n, 520))),
        legend=tuple(legend),
        notes=tuple(notes),
    )


def _count(trace: Trace) -> int:
    """How many phases the run has had, those that the trace dropped included."""
    rows = len(trace.phases) + trace.dropped_phases
    return max(int(trace.phases["phase"].max()) + 1, rows // len(trace.traffic))


def _last(phases: NDArray[np.void], n: int) -> NDArray[np.void]:
    """The row of the PE that came last, for each barrier that all have left."""
    done = phases[~np.isnan(phases["leave"])]
    done = done[np.lexsort((-done["arrive"], done["phase"]))]
    _, first, counts = np.unique(done["phase"], return_index=True, return_counts=True)
    return np.asarray(done[first[(counts == n) & (n > 1)]])


def _summary(trace: Trace, rows: NDArray[np.void], last: NDArray[np.void]) -> str:
    waited = (rows["leave"] - rows["arrive"] + rows["blocked"]).sum()
    share = waited / max((rows["leave"] - rows["start"]).sum(), 1e-12)
    words = f"{counted(_count(trace), 'phase')} in {duration(trace.seconds)}"
    words += f"{' so far' if trace.running else ''}. The PEs waited {share:.0%} of the time"
    if len(last) and share >= 0.1:
        waits = np.bincount(rows["phase"] - rows["phase"].min(), rows["leave"] - rows["arrive"])
        caused = np.bincount(last["pe"], waits[last["phase"] - rows["phase"].min()])
        if caused.max() > waited / 2:
            words += f", mostly for PE {caused.argmax()}"
    return words + "."


def _stack(
    spans: Columns,
    pe: NDArray[Any],
    work: NDArray[Any],
    blocked: NDArray[Any],
    colours: NDArray[Any],
) -> dict[str, Columns]:
    """Boxes whose heights are the shares of some spans that went to work and to other waits."""
    floor = pe + TOP + TALL
    roof = floor - TALL * work
    (some,) = np.nonzero(blocked)
    others = {**spans, "bottom": roof, "top": roof - TALL * blocked}
    return {
        "work": {**spans, "bottom": floor, "top": roof, "colour": colours[pe]},
        "blocked": {
            **{name: np.asarray(column)[some] for name, column in others.items()},
            "colour": np.full(len(some), SLATE),
        },
    }


def _tips(pe: NDArray[Any], *times: NDArray[Any]) -> Columns:
    work, wait, blocked = ([duration(seconds) for seconds in each.tolist()] for each in times)
    waits = [
        f"{a}, and {b} for locks, flags and collectives" if other else a
        for a, b, other in zip(wait, blocked, times[2].tolist(), strict=True)
    ]
    return {"pe": pe.astype(str), "worked": work, "waited": waits}


def _bars(
    tables: Tables, rows: NDArray[np.void], colours: NDArray[Any], scale: float
) -> dict[str, Columns]:
    assert tables.trace is not None
    pe, busy = rows["pe"], rows["arrive"] - rows["start"]
    places = rows[["file", "line"]].tolist()
    quotes = {place: quote(tables, *place) for place in set(places)}
    working = np.isnan(tables.trace.phases["arrive"]).tolist()
    tips = {
        **_tips(pe, busy - rows["blocked"], rows["leave"] - rows["arrive"], rows["blocked"]),
        "phase": [
            f"{phase}, still at work" if unfinished else f"{phase}, up to {quotes[place]}"
            for phase, place, unfinished in zip(
                rows["phase"].tolist(), places, working, strict=True
            )
        ],
    }
    blocked = rows["blocked"] / np.maximum(busy, 1e-12)
    spans = {**tips, "left": rows["start"] * scale, "right": rows["arrive"] * scale}
    waits = {**tips, "left": rows["arrive"] * scale, "right": rows["leave"] * scale}
    return {**_stack(spans, pe, 1 - blocked, blocked, colours), "wait": _waits(waits, pe)}


def _slices(
    rows: NDArray[np.void], colours: NDArray[Any], edges: NDArray[Any], scale: float
) -> dict[str, Columns]:
    """Sum the phases over each slice of time, by reading running totals off at its edges."""
    n, slices = len(colours), len(edges) - 1
    work, wait, blocked = np.zeros((3, n, slices))
    phase = np.zeros((n, slices + 1), np.int64)
    order = np.lexsort((rows["phase"], rows["pe"]))
    for pe, own in enumerate(np.split(order, np.bincount(rows["pe"], minlength=n).cumsum()[:-1])):
        if not len(own):
            continue
        start, arrive, leave = rows["start"][own], rows["arrive"][own], rows["leave"][own]
        for sums, begin, end, amount in (
            (work, start, arrive, arrive - start - rows["blocked"][own]),
            (blocked, start, arrive, rows["blocked"][own]),
            (wait, arrive, leave, leave - arrive),
        ):
            after = amount.cumsum()
            times, totals = np.stack([begin, end], 1), np.stack([after - amount, after], 1)
            sums[pe] = np.diff(np.interp(edges, times.ravel(), totals.ravel())).clip(0)
        phase[pe] = rows["phase"][own][np.searchsorted(leave, edges).clip(max=len(own) - 1)]
    on, at = np.nonzero(work + wait + blocked)
    bounds = zip(phase[on, at].tolist(), phase[on, at + 1].tolist(), strict=True)
    spans = {
        **_tips(on, work[on, at], wait[on, at], blocked[on, at]),
        "phase": [f"{a:,}" if a == b else f"{a:,} to {b:,}" for a, b in bounds],
        "left": edges[at] * scale,
        "right": edges[at + 1] * scale,
    }
    width = edges[1] - edges[0]
    layers = _stack(spans, on, work[on, at] / width, blocked[on, at] / width, colours)
    roof = on + TOP + TALL * (1 - (work + blocked)[on, at] / width)
    waits = {**_waits(spans, on), "bottom": roof, "top": roof - TALL * wait[on, at] / width}
    return {**layers, "wait": waits}


def _waits(spans: Columns, pe: NDArray[Any]) -> Columns:
    return {**spans, "top": pe + TOP, "bottom": pe + TOP + TALL, "colour": np.full(len(pe), GREY)}


def _table(rows: NDArray[np.void]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table["work"] = table["arrive"] - table["start"] - table["blocked"]
    table["wait"] = table["leave"] - table["arrive"]
    return table[FIELDS].sort_values(["phase", "pe"], ignore_index=True)


TIPS = (("PE", "pe"), ("phase", "phase"), ("worked", "worked"), ("waited", "waited"))
CHART = Chart(
    "phases",
    draw,
    (
        Layer("wait", "boxes", TIPS, alpha=0.3),
        Layer("work", "boxes", TIPS),
        Layer("blocked", "boxes", TIPS),
        Layer("barriers", "lines", size=1),
        Layer("last", "points", marker="diamond", size=10),
    ),
    free_x=True,
)
