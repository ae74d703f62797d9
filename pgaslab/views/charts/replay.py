"""The replay: a finished run's transfers one at a time, with their values, on the heaps and in
the source."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pgaslab.analysis.constructs import NAMES, is_op
from pgaslab.analysis.tables import event_table
from pgaslab.colours import pe_colour
from pgaslab.markup import Row
from pgaslab.records import READS
from pgaslab.telemetry.tables import EVENTS, Place, Trace
from pgaslab.units import counted, format_duration, format_size
from pgaslab.views.chart import (
    GREY,
    INK,
    Chart,
    Columns,
    Frame,
    Layer,
    Step,
    ink_on,
    join,
    labels_on,
)
from pgaslab.views.charts.arrows import arrow_layers, arrows
from pgaslab.views.charts.heap import HeapRow, lay_out
from pgaslab.views.charts.listing import key_of, left_out, listings
from pgaslab.views.charts.transfers import Moved, extent_of, moved_by
from pgaslab.views.charts.words import pe_axis, pe_keys, rows_height
from pgaslab.views.focus import MOVES
from pgaslab.views.narrowing import Rows, first_or_last, mask_of, matcher
from pgaslab.views.source import Tables

MAX_STEPS = 2000
#: A transfer of more pieces than this is one box. An array of more elements has no values in it.
MAX_PIECES = 16
MAX_LABELLED = 256


def draw(tables: Tables, choice: str | None) -> Frame:
    trace, focus, n = tables.trace, tables.focus, tables.n
    title = f"Replay{focus.words}"
    if trace is None or trace.running:
        summary = "The transfers of a %%spmd cell can be replayed here once it has ended."
        return Frame(title, summary, pd.DataFrame)
    matches, known = matcher(tables, focus), list(trace.allocations)
    mask = mask_of(
        trace.events,
        lambda rows: is_op(rows["op"], *MOVES) & np.isin(rows["allocation"], known) & matches(rows),
    )
    events = first_or_last(trace.events, mask, MAX_STEPS, newest=False)
    if not len(events):
        summary = "No put, get or atomic." if trace.traced else "The run was not traced."
        return Frame(title, summary, lambda: _table(trace, np.empty(0, EVENTS), []))
    used = Counter(events["allocation"].tolist())
    heap_row, notes = lay_out([trace.allocations[id] for id, _ in used.most_common()], n, top=0.22)
    events = events[np.isin(events["allocation"], [block.id for block in heap_row.blocks])]
    events = events[np.argsort(events["start"], kind="stable")]
    if len(events) < (total := np.count_nonzero(mask)) or trace.dropped:
        whole = f"{total:,} or more" if trace.dropped else f"{total:,}"
        notes += (
            f"This is a sample: {len(events):,} of {whole} transfers. A filter picks others.",
        )

    places = [Place(trace.files[file], line) for file, line in events[["file", "line"]].tolist()]
    counts = Counter(place for place in places if place.line).most_common()
    lines = {place: Row((f"{count:,}",)) for place, count in counts}
    boxes = {**heap_row.boxes(()), "colour": [GREY] * (n * len(heap_row.blocks))}
    texts = {file: text.splitlines() for file, text in tables.texts.items()}
    source = ["".join(texts.get(p.file, [])[p.line - 1 : p.line]) for p in places]
    moved = list(moved_by(trace, events, source))
    marks = _marks(heap_row, events, moved)
    # An arrow meets its transfer's first piece beside the value.
    firsts = np.unique(marks["step"], return_index=True)[1]
    at = (0.85 * marks["left"] + 0.15 * marks["right"])[firsts]
    above = {name: np.asarray(boxes[name])[: len(heap_row.blocks)] for name in ("left", "right")}
    above |= {
        "top": np.full(len(heap_row.blocks), -0.4),
        "bottom": np.full(len(heap_row.blocks), 0.2),
    }
    names = [block.array.name for block in heap_row.blocks]
    return Frame(
        title,
        f"{counted(len(events), 'transfer')}, in the order in which they began. "
        "An element shows the last value that one moved.",
        lambda: _table(trace, events, moved),
        {
            "blocks": boxes,
            "past": marks,
            "now": marks,
            "rules": heap_row.rules(),
            "values": _labels(heap_row, events, moved),
            "labels": {
                **labels_on({**above, "colour": [GREY] * len(names)}, names),
                "colour": [INK] * len(names),
            },
            **arrows(events, (at, at), 0.42, {"step": np.arange(len(events))}),
        },
        x=heap_row.x_axis(),
        y=replace(pe_axis(n), end=-0.4),
        height=rows_height(n, 52, 150, 300),
        legend=tuple(
            replace(key, label=f"by {key.label}")
            for key in pe_keys(np.unique(events["pe"]).tolist())
        ),
        notes=notes + left_out(lines),
        sheets=listings(tables.texts, ("transfers",), lines),
        steps=tuple(
            Step(_caption(event, what), key_of(place), pe_colour(int(event["pe"])))
            for event, what, place in zip(events, moved, places, strict=True)
        ),
        step=min(focus.step or 0, len(events) - 1),
    )


def _table(trace: Trace, events: Rows, moved: list[Moved]) -> pd.DataFrame:
    names, values = [each.name.rstrip(",") for each in moved], [each.words for each in moved]
    return event_table(trace, events).assign(elements=names, values=values)


def _placed(heap_row: HeapRow, events: Rows, low: Any, high: Any) -> dict[str, Any]:
    """Boxes for some bytes of the events' allocations, on their peers."""
    index = {block.id: k for k, block in enumerate(heap_row.blocks)}
    k = np.array([index[id] for id in events["allocation"].tolist()], int)
    per_byte = (heap_row.widths / [max(block.nbytes, 1) for block in heap_row.blocks])[k]
    return {
        "left": heap_row.lefts[k] + low * per_byte,
        "right": heap_row.lefts[k] + high * per_byte,
        "top": events["peer"] + heap_row.top,
        "bottom": events["peer"] + 1 - heap_row.top,
    }


def _marks(heap_row: HeapRow, events: Rows, moved: list[Moved]) -> Columns:
    """A box for each piece of each transfer."""
    sizes = {block.id: block.array.dtype.itemsize for block in heap_row.blocks}
    pieces = []
    for step, (low, high, what) in enumerate(zip(*extent_of(events), moved, strict=True)):
        own = [(step, low, high)]
        if what.offsets is not None and len(what.offsets) > 1:
            offsets, size = np.unique(what.offsets), sizes[int(events["allocation"][step])]
            if len(gaps := np.flatnonzero(np.diff(offsets) > 1)) < MAX_PIECES:
                ends = zip(offsets[[0, *(gaps + 1)]], offsets[[*gaps, -1]] + 1, strict=True)
                own = [(step, first * size, end * size) for first, end in ends]
        pieces += own
    steps, lows, highs = np.array(pieces, np.int64).T
    boxes = _placed(heap_row, events[steps], lows, highs)
    return {
        **boxes,
        # One element of a large array would be too thin to see.
        "right": np.maximum(boxes["right"], boxes["left"] + heap_row.x_axis().end / 250),
        "colour": [pe_colour(pe) for pe in events["pe"][steps].tolist()],
        "step": steps,
    }


def _labels(heap_row: HeapRow, events: Rows, moved: list[Moved]) -> Columns:
    """Each value that was moved, from its step `until` the next that reaches its element."""
    blocks, rows = {block.id: block for block in heap_row.blocks}, list[list[Any]]()
    showing: dict[tuple[int, int], dict[int, list[Any]]] = {}
    for step, (id, peer) in enumerate(events[["allocation", "peer"]].tolist()):
        size, what = blocks[id].array.dtype.itemsize, moved[step]
        if blocks[id].nbytes > MAX_LABELLED * size:
            continue
        shown = showing.setdefault((id, peer), {})
        for place in shown.keys() & set(shown if what.offsets is None else what.offsets.tolist()):
            shown.pop(place)[1] = step
        for place, text in what.values.items():
            shown[place] = [step, len(events), place * size, (place + 1) * size, text]
            rows.append(shown[place])
    steps, until, low, high = np.array([row[:4] for row in rows], np.int64).reshape(-1, 4).T
    boxes = {**_placed(heap_row, events[steps], low, high), "colour": [GREY] * len(rows)}
    labels = {**labels_on(boxes, [row[4] for row in rows]), "step": steps}
    # A value first stands on its PE's full colour, and then on the trace that this leaves.
    fresh = np.array([ink_on(pe_colour(pe)) for pe in events["pe"][steps].tolist()], str)
    return join(
        {**labels, "colour": fresh, "until": steps + 1},
        {**labels, "colour": np.full(len(rows), INK), "step": steps + 1, "until": until},
    )


def _caption(event: Any, what: Moved) -> str:
    way = "from" if event["op"] in READS else "to"
    return (
        f"PE {event['pe']}: {NAMES[event['op']]} of {format_size(int(event['nbytes']))} {way} "
        f"{what.name} on PE {event['peer']}, in phase {event['phase']}, "
        f"at {format_duration(event['start'])}{': ' if what.words else ''}{what.words}"
    )


CHART = Chart(
    "replay",
    draw,
    (
        Layer("blocks", "boxes", (("array", "array"), ("made at", "made")), alpha=0.25),
        Layer("past", "boxes", alpha=0.35, timed="past"),
        Layer("now", "boxes", timed="now"),
        Layer("rules", "lines", size=1),
        Layer("labels", "labels"),
        Layer("values", "labels", timed="span"),
        *arrow_layers(3, timed="now"),
    ),
    wide=True,
    filtered=True,
    pe_rows=True,
)
