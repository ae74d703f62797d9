"""The profile: each PE's time by factor, the source with its costs, and the advice."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pgaslab.analysis import FACTORS, Advice, advise, profile
from pgaslab.analysis.constructs import KINDS, NAMES, Kind
from pgaslab.analysis.factors import COLUMNS
from pgaslab.colours import pe_colour
from pgaslab.markup import Row
from pgaslab.telemetry.tables import Place, Trace
from pgaslab.units import counted, format_duration, format_number, format_size, time_unit
from pgaslab.views.chart import (
    Axis,
    Chart,
    Columns,
    Frame,
    Key,
    Layer,
    Sheet,
    labels_on,
    note_if,
    themed,
)
from pgaslab.views.charts.arrows import COLLECTIVE
from pgaslab.views.charts.listing import left_out, listings
from pgaslab.views.charts.words import pe_axis, rows_height
from pgaslab.views.focus import OPS
from pgaslab.views.narrowing import allocations_of, caveats, in_phase
from pgaslab.views.source import Tables

# Paul Tol's "light" scheme, which colour-blind readers can tell apart. It is paler than any PE's
# colour. Waiting is grey, as in the phases.
COLOURS = {
    "execution": "#77aadd",
    "overhead": "#aaaa00",
    "bulk": "#44bb99",
    "small": "#ee8866",
    "local": "#99ddff",
    "cache": "#ffaabb",
    "io": "#bbcc33",
    "collectives": COLLECTIVE,
    "notify": "#eedd88",
    "wait": themed("#c4c4c4", "#4a4a4a"),
}
_NAMES = {"bulk": "bulk transfers", "small": "small transfers", "local": "local", "io": "I/O"}
_COLLECTIVES = [NAMES[op] for op, kind in KINDS.items() if kind is Kind.COLLECTIVE]
#: Less time than this without a core, over all PEs, is any machine's noise.
_NOTED_SHARE, _NOTED_SECONDS = 0.1, 0.02

#: By the id of a finished trace. Advice reads every event, and a filter does not change it.
_advice: dict[int, list[Advice]] = {}


def advice_of(trace: Trace, texts: Mapping[str, str]) -> list[Advice]:
    if id(trace) not in _advice:
        _advice[id(trace)] = advise(trace, texts)
        weakref.finalize(trace, _advice.pop, id(trace), None)
    return _advice[id(trace)]


def draw(tables: Tables, choice: str | None) -> Frame:
    focus, n = tables.focus, tables.n
    title = f"Profile{focus.words}"
    if tables.trace is None:
        summary = "No run yet. The cost of each line appears here as a %%spmd cell runs."
        return Frame(title, summary, lambda: pd.DataFrame(columns=list(COLUMNS)))
    trace = in_phase(tables.trace, focus.phase)
    whole = profile(trace)
    rows = _in_focus(whole, tables)
    parts = _parts(rows)
    seconds = parts.groupby("pe")[list(COLOURS)].sum().reindex(range(n), fill_value=0.0)
    longest = trace.seconds
    if focus.variable is not None or focus.op is not None:
        longest = float(seconds.sum(axis=1).max())
    elif tables.other is not None and tables.other.trace is not None:
        longest = max(longest, in_phase(tables.other.trace, focus.phase).seconds)
    scale, unit = time_unit(longest)
    end = max(longest * scale, 1e-9)
    bars = _bars(seconds, scale)
    pe = np.arange(n)
    margins = {"left": np.full(n, -end * 0.025), "right": np.full(n, -end * 0.008)}
    layers = {
        "factors": bars,
        "margins": {
            **margins,
            "top": pe + 0.1,
            "bottom": pe + 0.9,
            "colour": [*map(pe_colour, range(n))],
        },
        "labels": labels_on(bars, list(bars["factor"])),
    }
    lines, rest = _lines(parts, n if focus.pe is None else 1, trace.seconds)
    headings = ("time", "share", "bytes", "calls")
    sheets = listings(tables.texts, headings, lines)
    if rest is not None and sheets:
        last = replace(
            rest, cells=(*rest.cells, "", "(start, end, and time on no line or no core)")
        )
        sheets = (replace(sheets[0], rows=(*sheets[0].rows, last)), *sheets[1:])
    sampled = caveats(tables.trace, focus)
    return Frame(
        title,
        _summary(trace, whole),
        lambda: rows,
        layers,
        x=Axis(f"time ({unit})", -end * 0.025, end * 1.02),
        y=pe_axis(n),
        height=rows_height(n, 28, 70, 224),
        legend=tuple(
            Key(_NAMES.get(name, name), (colour,))
            for name, colour in COLOURS.items()
            if seconds[name].sum() > 0
        ),
        notes=(
            *(sampled or whole.attrs["notes"]),
            *note_if(
                focus.phase is not None, "Within one phase, execution is not placed on lines."
            ),
            *left_out(lines),
            *_short_of_cores(whole),
        ),
        sheets=(*sheets, *_advice_sheet(tables)),
    )


def _short_of_cores(rows: pd.DataFrame) -> tuple[str, ...]:
    """On a busy machine most of a bar is overhead, which would look like the program's fault."""
    lost, total = rows["seconds"][rows["op"] == "preempted"].sum(), rows["seconds"].sum()
    if lost < max(_NOTED_SHARE * total, _NOTED_SECONDS):
        return ()
    return (
        f"For {lost / total:.0%} of their time the PEs had work and no core, which shows as "
        "overhead. The machine is busy, or has fewer cores than PEs.",
    )


def _in_focus(rows: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    focus, keep = tables.focus, np.ones(len(rows), bool)
    if focus.pe is not None:
        keep &= rows["pe"].to_numpy() == focus.pe
    if focus.op is not None:
        keep &= rows["op"].isin([op.name.lower() for op in OPS[focus.op]]).to_numpy()
    if focus.variable is not None and tables.trace is not None:
        known, ids = tables.trace.allocations, allocations_of(tables, focus.variable)
        keep &= (
            rows["variable"].isin([known[id].array.name for id in ids if id in known]).to_numpy()
        )
    return rows[keep].reset_index(drop=True)


def _parts(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each colour a column of seconds. `notify` and `wait`, the two of "sync", have theirs,
    but the collectives that move data are set apart from other waits."""
    factor, seconds = rows["factor"].to_numpy(), rows["seconds"].to_numpy(float)
    own = {name: np.where(factor == name, seconds, 0) for name in FACTORS if name != "sync"}
    own["collectives"] = np.where(rows["op"].isin(_COLLECTIVES), rows["wait"], 0)
    own["wait"] = rows["wait"].to_numpy(float) - own["collectives"]
    return rows.assign(**own, count=np.where(factor == "execution", 0, rows["count"]))


def _bars(seconds: pd.DataFrame, scale: float) -> Columns:
    spent = seconds.to_numpy(float)
    pe, kind = np.nonzero(spent)
    right, own = spent.cumsum(axis=1)[pe, kind], spent[pe, kind]
    return {
        "left": (right - own) * scale,
        "right": right * scale,
        "top": pe + 0.1,
        "bottom": pe + 0.9,
        "colour": np.array(list(COLOURS.values()))[kind],
        "pe": pe.astype(str),
        "factor": np.array([_NAMES.get(name, name) for name in COLOURS])[kind],
        "time": [format_duration(each) for each in own.tolist()],
        "pick": pe,
    }


def _lines(parts: pd.DataFrame, pes: int, length: float) -> tuple[dict[Place, Row], Row | None]:
    """What goes beside each line, costliest first, and what belongs to no line."""
    sums = parts.groupby(["file", "line"])[["seconds", "bytes", "count", *COLOURS]].sum()
    rows = {}
    ordered = sums.sort_values("seconds", ascending=False).reset_index()
    for line in ordered.to_dict("records"):
        share = 1 / pes / max(length, 1e-12)
        cells = (
            format_duration(line["seconds"] / pes),
            f"{line['seconds'] * share:.0%}",
            format_size(int(line["bytes"])) if line["bytes"] else "",
            f"{line['count']:,}" if line["count"] else "",
        )
        bar = tuple((colour, line[name] * share) for name, colour in COLOURS.items() if line[name])
        rows[Place(line["file"], line["line"])] = Row(cells, bar=bar)
    rest = next((row for place, row in rows.items() if not place.line), None)
    return {place: row for place, row in rows.items() if place.line}, rest


def _summary(trace: Trace, whole: pd.DataFrame) -> str:
    return (
        f"{format_duration(trace.seconds)}{' so far' if trace.running else ''} on "
        f"{counted(len(trace.traffic), 'PE')}; set-up {format_duration(trace.setup)}. "
        f"Under {format_size(whole.attrs['threshold'])} is small. A line's time is the PEs' mean."
    )


def _advice_sheet(tables: Tables) -> tuple[Sheet, ...]:
    trace, focus = tables.trace, tables.focus
    if trace is None or trace.running:
        return ()
    everything = advice_of(trace, tables.texts)
    rows = [
        Row((format_duration(each.seconds), each.message))
        for each in everything
        if focus.pe in (None, *each.pes) and focus.variable in (None, each.variable)
    ]
    nothing = "None for what is picked." if everything else "None: no known cause of lost time."
    return (Sheet(("cost", "advice"), tuple(rows) or (Row(("", nothing)),)),)


def _before(tables: Tables, choice: str | None) -> Frame:
    return replace(draw(tables, choice), title=f"Before{tables.focus.words}")


def _after(tables: Tables, choice: str | None) -> Frame:
    assert tables.other is not None
    frame = draw(replace(tables.other, focus=tables.focus, other=tables), choice)
    title = f"After{tables.focus.words}"
    if tables.trace and tables.other.trace and not tables.other.trace.running:
        before, after = tables.trace.seconds, tables.other.trace.seconds
        if min(before, after) > 0:
            ratio = format_number(max(before, after) / min(before, after))
            title += f": {ratio} times as {'fast' if after <= before else 'slow'}"
    return replace(frame, title=title)


CHART = Chart(
    "profile",
    draw,
    (
        Layer("factors", "boxes", (("PE", "pe"), ("in", "factor"), ("for", "time")), picks="pe"),
        Layer("margins", "boxes"),
        Layer("labels", "labels"),
    ),
    free_x=True,
    wide=True,
    filtered=True,
    pe_rows=True,
)
PAIR = (
    replace(CHART, name="before", draw=_before, wide=False),
    replace(CHART, name="after", draw=_after, wide=False),
)
