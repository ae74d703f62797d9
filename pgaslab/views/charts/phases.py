"""The phases chart: each PE's work, transfers, notifying and waiting, along the run's time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.factors import barrier_cost
from pgaslab.analysis.tables import close_open_phases
from pgaslab.colours import pe_colour
from pgaslab.telemetry.tables import Trace
from pgaslab.units import counted, format_duration, time_unit
from pgaslab.views.chart import (
    GREY,
    INK,
    SLATE,
    Axis,
    Chart,
    Columns,
    Frame,
    Key,
    Layer,
    note_if,
    tint,
)
from pgaslab.views.charts import calls, findings
from pgaslab.views.charts.arrows import COLLECTIVE, DELIVERY, arrow_layers
from pgaslab.views.charts.words import pe_axis, quote, rows_height
from pgaslab.views.focus import Focus
from pgaslab.views.narrowing import Rows
from pgaslab.views.source import Tables

#: More phases than this, on all PEs together or on each, are summed into slices of time.
MAX_BARS = 2048
MAX_SLICES = 240
MAX_MARKED = 100
#: More calls than this on one PE take a share of each phase's height.
MAX_CALLS = 120

#: A bar's top and height within its PE's row.
TOP, TALL = 0.12, 0.76

NOTIFY = "#f0d442"
ZOOM_HINT = "Drag to zoom in and see transfers as arrows."

FIELDS = ["phase", "pe", "line", "start", "arrive", "leave", "work", "wait", "blocked"]
FIELDS += ["transfer", "notify"]


def draw(tables: Tables, choice: str | None) -> Frame:
    trace, focus = tables.trace, tables.focus
    if trace is None or not len(trace.phases):
        summary = "No run yet. Each PE's work and waits appear here as a %%spmd cell runs."
        if trace is not None:
            summary = "Starting." if trace.running else "The run failed before it began."
        return Frame("Phases", summary, lambda: pd.DataFrame(columns=FIELDS))
    every, n = close_open_phases(trace, trace.phases), tables.n
    first = int(every["phase"].min())
    begin = float(every["start"].min()) if first else 0.0
    end = max(float(every["leave"].max()), begin + 1e-9)
    scale, unit = time_unit(end)
    whole = (begin * scale, (end + (end - begin) / 80) * scale)
    begin, end = focus.window or (begin, end)
    seen = (every["leave"] >= begin) & (every["start"] <= end)
    rows, cost = every[seen], barrier_cost(trace)
    colours = np.array([pe_colour(pe) for pe in range(n)])

    found, notes = calls.in_view(tables, begin, end), []
    if len(rows) > min(MAX_BARS, MAX_SLICES * n):
        slices = min(MAX_SLICES, max(MAX_BARS // n, 32))
        layers = _slices(rows, cost, colours, np.linspace(begin, end, slices + 1), scale)
        notes.append(
            f"Too many phases to draw each: a bar is {format_duration((end - begin) / slices)}, "
            "filled by its shares."
        )
    else:
        # Where calls were dropped, the gaps between the others would pass for work.
        single = None if trace.dropped or not len(trace.events) else found.every
        # The briefest call is a pixel wide, so a crowd of them would hide the work between.
        if single is not None and np.bincount(single["pe"], minlength=1).max() > MAX_CALLS:
            single = None
        working = np.isnan(trace.phases["arrive"][seen])
        layers = _bars(tables, rows, working, cost, colours, scale, single is None)
        if single is not None:
            layers["calls"] = _calls(tables, single, scale)
    if found.with_arrows is not None:
        layers |= calls.arrows_of(tables, found.with_arrows, scale)
    legend = [
        Key("work", tuple(colours[:8].tolist())),
        Key("transfer", tuple(map(tint, colours[:8].tolist()))),
        Key("notify", (NOTIFY,)),
        Key("wait at a barrier", (GREY,), alpha=0.3),
    ]
    if rows["blocked"].sum() > (end - begin) / 2000:
        legend.append(Key("other waits", (SLATE,)))
    if found.deliveries is not None and len(found.deliveries):
        layers |= calls.delivery_arrows(tables, found.deliveries, scale)
        legend.append(Key("a collective's data", (COLLECTIVE,), "dashes"))
    lasts = _last(trace.phases, n)
    last = lasts[(lasts["arrive"] >= begin) & (lasts["arrive"] <= end)]
    if 0 < len(last) <= MAX_MARKED:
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
        shown = len(np.unique(every["phase"]))
        notes.append(f"This is a sample: {shown:,} of {_count(trace):,} phases.")
    if (trace.dropped or trace.dropped_deliveries) and found.with_arrows is not None:
        notes.append("This is a sample: transfers that the trace dropped have no arrows.")
    left, right = (begin * scale, end * scale) if focus.window else whole
    frame = Frame(
        title=f"Phases{focus.words}",
        summary=_summary(trace, every, lasts),
        table=lambda: _table(every, cost),
        layers={**layers, "picked": _picked(every, focus, n, scale)},
        x=Axis(f"time since the run began ({unit})", left, right, whole=whole, scale=scale),
        y=pe_axis(n),
        height=rows_height(n, 42, 130, 280),
        legend=tuple(legend),
        notes=tuple(notes),
        hints=note_if(found.with_arrows is None or found.deliveries is None, ZOOM_HINT),
    )
    return findings.marked(frame, trace, lambda each: _work_in(rows, each._phases, scale))


def _work_in(rows: Rows, phases: list[tuple[int, int]], scale: float) -> Columns:
    """The boxes of some PEs' work, each in one phase."""
    rows = rows[np.isin(rows["pe"] << 32 | rows["phase"], [pe << 32 | k for pe, k in phases])]
    top = rows["pe"] + TOP
    sides = {"left": rows["start"] * scale, "right": rows["arrive"] * scale}
    return {**sides, "top": top, "bottom": top + TALL}


def _picked(rows: Rows, focus: Focus, n: int, scale: float) -> Columns:
    """A frame around the phase and the PE that the other views are narrowed to."""
    rows = rows if focus.phase is None else rows[rows["phase"] == focus.phase]
    if not len(rows) or (focus.phase, focus.pe) == (None, None):
        return {"xs": [], "ys": [], "colour": []}
    left, right = float(rows["start"].min() * scale), float(rows["leave"].max() * scale)
    top, bottom = (0.04, n - 0.04) if focus.pe is None else (focus.pe + 0.04, focus.pe + 0.96)
    xs, ys = [left, right, right, left, left], [top, top, bottom, bottom, top]
    return {"xs": [xs], "ys": [ys], "colour": [INK]}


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
    words = f"{counted(_count(trace), 'phase')} in {format_duration(trace.seconds)}"
    if not trace.running and np.isnan(trace.phases["leave"]).any():
        words += ", the last cut short"
    words += f"{' so far' if trace.running else ''}. The PEs waited {share:.0%} of the time"
    if len(last) and share >= 0.1:
        waits = np.bincount(rows["phase"] - rows["phase"].min(), rows["leave"] - rows["arrive"])
        caused = np.bincount(last["pe"], waits[last["phase"] - rows["phase"].min()])
        if caused.max() > waited / 2:
            words += f", mostly for PE {caused.argmax()}"
    return words + "."


def _parts(rows: Rows, cost: float) -> dict[str, NDArray[Any]]:
    """The seconds of each row, by the layer that shows them."""
    busy, stay = rows["arrive"] - rows["start"], rows["leave"] - rows["arrive"]
    notify = np.minimum(stay, cost)
    return {
        "work": busy - rows["blocked"] - rows["moving"],
        "moving": rows["moving"],
        "blocked": rows["blocked"],
        "notify": notify,
        "wait": stay - notify,
    }


def _colours(name: str, pe: NDArray[Any], colours: NDArray[Any]) -> NDArray[Any]:
    if name in ("work", "moving"):
        return np.array([each if name == "work" else tint(each) for each in colours])[pe]  # type: ignore[no-any-return]
    return np.full(len(pe), {"blocked": SLATE, "notify": NOTIFY, "wait": GREY}[name])


def _stack(
    spans: Columns, pe: NDArray[Any], shares: Columns, colours: NDArray[Any]
) -> dict[str, Columns]:
    """Boxes on top of each other, whose heights are `shares` of some spans."""
    layers: dict[str, Columns] = {}
    floor = pe + TOP + TALL
    for name, share in shares.items():
        roof = floor - TALL * share
        boxes = {**spans, "bottom": floor, "top": roof, "colour": _colours(name, pe, colours)}
        some = slice(None) if name in ("work", "wait") else np.flatnonzero(share)
        layers[name] = {key: np.asarray(column)[some] for key, column in boxes.items()}
        floor = roof
    return layers


def _tips(pe: NDArray[Any], parts: Columns) -> Columns:
    def two(main: str, other: str, what: str) -> list[str]:
        pairs = zip(parts[main].tolist(), parts[other].tolist(), strict=True)
        return [
            format_duration(a) + (f", and {format_duration(b)} {what}" if b else "")
            for a, b in pairs
        ]

    return {
        "pe": pe.astype(str),
        "worked": two("work", "moving", "in transfers"),
        "waited": two("wait", "blocked", "for locks, flags and collectives"),
    }


def _bars(
    tables: Tables,
    rows: Rows,
    working: NDArray[np.bool_],
    cost: float,
    colours: NDArray[Any],
    scale: float,
    stacked: bool,
) -> dict[str, Columns]:
    """Each phase at its own times. If `stacked`, the calls in it take their share of its height."""
    pe, parts = rows["pe"], _parts(rows, cost)
    places = rows[["file", "line"]].tolist()
    quotes = {place: quote(tables, *place) for place in set(places)}
    assert tables.trace is not None
    state = "still at work" if tables.trace.running else "cut short"
    tips = {
        **_tips(pe, parts),
        "pick": rows["phase"],
        "phase": [
            f"{phase}, {state}" if unfinished else f"{phase}, up to {quotes[place]}"
            for phase, place, unfinished in zip(
                rows["phase"].tolist(), places, working.tolist(), strict=True
            )
        ],
    }
    full, busy = np.ones(len(rows)), np.maximum(rows["arrive"] - rows["start"], 1e-12)
    inside = {name: parts[name] / busy for name in ("moving", "blocked") if stacked}
    told = rows["arrive"] + parts["notify"]
    layers: dict[str, Columns] = {}
    for left, right, shares in (
        (rows["start"], rows["arrive"], {"work": full - sum(inside.values()), **inside}),
        (rows["arrive"], told, {"notify": full}),
        (told, rows["leave"], {"wait": full}),
    ):
        layers |= _stack(
            {**tips, "left": left * scale, "right": right * scale}, pe, shares, colours
        )
    return layers


def _calls(tables: Tables, events: Rows, scale: float) -> Columns:
    pe, kinds = events["pe"], calls.kinds_of(events)
    return {
        **calls.describe(tables, events),
        "left": events["start"] * scale,
        "right": events["end"] * scale,
        "top": pe + TOP,
        "bottom": pe + TOP + TALL,
        "colour": [
            (tint(pe_colour(on)), NOTIFY, SLATE)[kind]
            for on, kind in zip(pe.tolist(), kinds.tolist(), strict=True)
        ],
    }


def _slices(
    rows: Rows, cost: float, colours: NDArray[Any], edges: NDArray[Any], scale: float
) -> dict[str, Columns]:
    """Sum the phases over each slice of time, by reading running totals off at its edges."""
    n, slices, parts = len(colours), len(edges) - 1, _parts(rows, cost)
    sums = {name: np.zeros((n, slices)) for name in parts}
    phase = np.zeros((n, slices + 1), np.int64)
    order = np.lexsort((rows["phase"], rows["pe"]))
    for pe, own in enumerate(np.split(order, np.bincount(rows["pe"], minlength=n).cumsum()[:-1])):
        if not len(own):
            continue
        start, arrive, leave = rows["start"][own], rows["arrive"][own], rows["leave"][own]
        for name, part in parts.items():
            span = (arrive, leave) if name in ("notify", "wait") else (start, arrive)
            after = part[own].cumsum()
            times, totals = np.stack(span, 1), np.stack([after - part[own], after], 1)
            sums[name][pe] = np.diff(np.interp(edges, times.ravel(), totals.ravel())).clip(0)
        phase[pe] = rows["phase"][own][np.searchsorted(leave, edges).clip(max=len(own) - 1)]
    on, at = np.nonzero(np.sum([*sums.values()], axis=0))
    bounds = zip(phase[on, at].tolist(), phase[on, at + 1].tolist(), strict=True)
    seconds = {name: each[on, at] for name, each in sums.items()}
    spans = {
        **_tips(on, seconds),
        "pick": phase[on, at],
        "phase": [f"{a:,}" if a == b else f"{a:,} to {b:,}" for a, b in bounds],
        "left": edges[at] * scale,
        "right": edges[at + 1] * scale,
    }
    width = edges[1] - edges[0]
    return _stack(spans, on, {name: each / width for name, each in seconds.items()}, colours)


def _table(rows: Rows, cost: float) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table["work"] = table["arrive"] - table["start"] - table["blocked"]
    table["wait"] = table["leave"] - table["arrive"]
    table["transfer"], table["notify"] = table["moving"], _parts(rows, cost)["notify"]
    return table[FIELDS].sort_values(["phase", "pe"], ignore_index=True)


TIPS = (("PE", "pe"), ("phase", "phase"), ("worked", "worked"), ("waited", "waited"))
CHART = Chart(
    "phases",
    draw,
    (
        Layer("wait", "boxes", TIPS, alpha=0.3, picks="phase"),
        *(
            Layer(name, "boxes", TIPS, picks="phase")
            for name in ("notify", "work", "moving", "blocked")
        ),
        Layer("calls", "boxes", calls.TIPS),
        Layer("barriers", "lines", size=1),
        *arrow_layers(1, calls.TIPS),
        *arrow_layers(1.5, calls.TIPS, kind=DELIVERY),
        Layer("last", "points", marker="diamond", size=12),
        *findings.LAYERS,
        Layer("picked", "lines", size=2.5),
    ),
    free_x=True,
    pe_rows=True,
)
