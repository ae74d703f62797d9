"""The replay: a finished run's transfers one at a time, on the heaps and in the source."""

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
from pgaslab.telemetry.tables import EVENTS, Allocation, Place, Trace
from pgaslab.units import counted, format_duration, format_size
from pgaslab.views.chart import GREY, INK, Chart, Columns, Frame, Layer, Step, labels_on
from pgaslab.views.charts.arrows import arrow_layers, arrows
from pgaslab.views.charts.heap import HeapRow, lay_out
from pgaslab.views.charts.listing import key_of, left_out, listings
from pgaslab.views.charts.words import pe_axis, pe_keys, rows_height
from pgaslab.views.focus import MOVES
from pgaslab.views.narrowing import Rows, first_or_last, mask_of, matcher
from pgaslab.views.source import Tables

MAX_STEPS = 2000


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
        return Frame(title, summary, lambda: event_table(trace, np.empty(0, EVENTS)))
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
    marks = _marks(heap_row, events)
    middle = (marks["left"] + marks["right"]) / 2
    above = {name: np.asarray(boxes[name])[: len(heap_row.blocks)] for name in ("left", "right")}
    above |= {
        "top": np.full(len(heap_row.blocks), -0.4),
        "bottom": np.full(len(heap_row.blocks), 0.2),
    }
    names = [block.array.name for block in heap_row.blocks]
    return Frame(
        title,
        f"{counted(len(events), 'transfer')}, in the order in which they began.",
        lambda: event_table(trace, events),
        {
            "blocks": boxes,
            "past": marks,
            "now": marks,
            "rules": heap_row.rules(),
            "labels": {
                **labels_on({**above, "colour": [GREY] * len(names)}, names),
                "colour": [INK] * len(names),
            },
            **arrows(events, (middle, middle), 0.42, {"step": marks["step"]}),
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
            Step(_caption(trace, event), key_of(place), pe_colour(int(event["pe"])))
            for event, place in zip(events, places, strict=True)
        ),
        step=min(focus.step or 0, len(events) - 1),
    )


def _extent(events: Any) -> tuple[Any, Any]:
    """From the first byte that a transfer touched to just past the last."""
    blocks = events["nbytes"] // np.maximum(events["width"], 1)
    reach = np.where(events["width"], (blocks - 1) * events["stride"], 0)
    length = np.where(events["width"], events["width"], events["nbytes"])
    return events["offset"] + np.minimum(reach, 0), events["offset"] + np.maximum(reach, 0) + length


def _marks(heap_row: HeapRow, events: Rows) -> Columns:
    index = {block.id: k for k, block in enumerate(heap_row.blocks)}
    k = np.array([index[id] for id in events["allocation"].tolist()])
    per_byte = (heap_row.widths / [max(block.nbytes, 1) for block in heap_row.blocks])[k]
    left, right = (heap_row.lefts[k] + edge * per_byte for edge in _extent(events))
    return {
        "left": left,
        # One element of a large array would be too thin to see.
        "right": np.maximum(right, left + heap_row.x_axis().end / 250),
        "top": events["peer"] + heap_row.top,
        "bottom": events["peer"] + 1 - heap_row.top,
        "colour": [pe_colour(pe) for pe in events["pe"].tolist()],
        "step": np.arange(len(events)),
    }


def _caption(trace: Trace, event: Any) -> str:
    way = "from" if event["op"] in READS else "to"
    what = _elements(trace.allocations[int(event["allocation"])], event)
    return (
        f"PE {event['pe']}: {NAMES[event['op']]} of {format_size(int(event['nbytes']))} {way} "
        f"{what} on PE {event['peer']}, in phase {event['phase']}, "
        f"at {format_duration(event['start'])}"
    )


def _elements(block: Allocation, event: Any) -> str:
    array, size = block.array, max(block.array.dtype.itemsize, 1)
    begin, end = _extent(event)
    first, last = int(begin) // size, -(-int(end) // size)
    index = f"{first}" if last - first == 1 else f"{first}:{last}"
    if event["width"] and last - first > 1:
        stride = abs(int(event["stride"]))
        index += f":{stride // size}" if event["width"] == size and stride else ", in blocks"
    if array.layout is not None:
        return f"{array.name}.local{'.flat' if len(array.shape) > 1 else ''}[{index}]"
    flat = "" if len(array.shape) == 1 else ".flat" if array.strides[-1:] == (size,) else ".T.flat"
    return f"{array.name}{flat}[{index}]" if array.shape else array.name


CHART = Chart(
    "replay",
    draw,
    (
        Layer("blocks", "boxes", (("array", "array"), ("made at", "made")), alpha=0.25),
        Layer("past", "boxes", alpha=0.35, timed="past"),
        Layer("now", "boxes", timed="now"),
        Layer("rules", "lines", size=1),
        Layer("labels", "labels"),
        *arrow_layers(3, timed="now"),
    ),
    wide=True,
    filtered=True,
    pe_rows=True,
)
