"""Single calls on the phases chart, once few enough are in view to tell them apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.analysis.constructs import NAMES, Kind, is_kind, is_op
from pgaslab.records import READS, Op
from pgaslab.telemetry.tables import DELIVERIES
from pgaslab.units import format_duration, format_size
from pgaslab.views.chart import Columns
from pgaslab.views.charts.arrows import DELIVERY, arrows
from pgaslab.views.charts.words import quote
from pgaslab.views.focus import MOVES
from pgaslab.views.narrowing import Mask, Rows, mask_of, matcher
from pgaslab.views.source import Tables

MAX_CALLS = 1500
MAX_ARROWS = 200
#: Across a whole run, more arrows than this would hide the phases.
MAX_UNZOOMED = 24
#: The word before a call's peer.
_WAYS = dict.fromkeys((*MOVES, Op.UPC_ALL_GATHER, Op.UPC_ALL_PERMUTE, Op.UPC_ALL_REDUCE), "to")
_WAYS |= dict.fromkeys((*READS, Op.UPC_ALL_BROADCAST, Op.UPC_ALL_SCATTER), "from")


@dataclass(frozen=True)
class Calls:
    """The calls in view, and the transfers and deliveries that get arrows; None if too many."""

    every: Rows | None
    with_arrows: Rows | None
    deliveries: Rows | None


def in_view(tables: Tables, begin: float, end: float) -> Calls:
    assert tables.trace is not None
    events, matches = tables.trace.events, matcher(tables, tables.focus)

    def seen(rows: Rows) -> Mask:
        inside = (rows["end"] >= begin) & (rows["start"] <= end)
        return inside & ~is_kind(rows["op"], Kind.WORK, Kind.STEP)

    def with_arrows(rows: Rows) -> Mask:
        between = is_op(rows["op"], *MOVES, Op.STEP_GET, Op.STEP_SIGNAL) & (rows["peer"] >= 0)
        between &= (rows["peer"] != rows["pe"]) & (rows["end"] >= begin) & (rows["start"] <= end)
        return between & matches(rows)

    def delivered(rows: Rows) -> Mask:
        inside = (rows["end"] >= begin) & (rows["start"] <= end)
        apart: Mask = inside & (rows["peer"] != rows["pe"]) & ~rows["has_steps"]
        return apart & matches(rows)

    every, few = mask_of(events, seen), mask_of(events, with_arrows)
    given = mask_of(tables.trace.deliveries, delivered)
    most = MAX_ARROWS if tables.focus.window else MAX_UNZOOMED
    return Calls(
        events[every] if np.count_nonzero(every) <= MAX_CALLS else None,
        events[few] if np.count_nonzero(few) <= most else None,
        tables.trace.deliveries[given] if np.count_nonzero(given) <= most else None,
    )


def describe(tables: Tables, events: Rows) -> Columns:
    """The columns of `TIPS`."""
    assert tables.trace is not None
    names = {id: block.array.name for id, block in tables.trace.allocations.items()}
    places = events[["file", "line"]].tolist()
    quotes = {place: quote(tables, *place) for place in set(places)}
    words, delivering = [], events.dtype == DELIVERIES
    for op, allocation, nbytes, peer in events[["op", "allocation", "nbytes", "peer"]].tolist():
        parts = [NAMES[op], format_size(nbytes) if nbytes else ""]
        parts.append(f"of {names[allocation]}" if allocation in names else "")
        way = "to" if delivering else _WAYS.get(op, "on")
        words.append(" ".join(filter(None, [*parts, f"{way} PE {peer}" if peer >= 0 else ""])))
    return {
        "pe": events["pe"].astype(str),
        "call": words,
        "took": [format_duration(each) for each in (events["end"] - events["start"]).tolist()],
        "line": [quotes[place] if place[1] else "" for place in places],
    }


def arrows_of(tables: Tables, events: Rows, scale: float) -> dict[str, Columns]:
    # A collective's own get points inwards, like any other.
    plain = events.copy()
    plain["op"][events["op"] == Op.STEP_GET] = Op.GET
    times = (events["start"] * scale, events["end"] * scale)
    return arrows(plain, times, 0.25, describe(tables, events))


def delivery_arrows(tables: Tables, deliveries: Rows, scale: float) -> dict[str, Columns]:
    """Arrows that leave no PE before it has entered the collective."""
    assert tables.trace is not None
    events, starts = tables.trace.events, deliveries["start"].copy()
    entries = events[mask_of(events, lambda rows: is_op(rows["op"], *np.unique(deliveries["op"])))]
    for k, each in enumerate(deliveries):
        own = (entries["pe"] == each["pe"]) & (entries["op"] == each["op"])
        starts[k] = entries["start"][own & (entries["start"] <= each["end"])].max(initial=starts[k])
    times = (starts * scale, deliveries["end"] * scale)
    return arrows(deliveries, times, 0.25, describe(tables, deliveries), DELIVERY)


def kinds_of(events: Rows) -> NDArray[Any]:
    """0 for a transfer, 1 for a notification and 2 for a wait."""
    moving = is_kind(events["op"], Kind.TRANSFER, Kind.ATOMIC, Kind.LOCAL, Kind.CACHE, Kind.IO)
    return np.where(moving, 0, np.where(is_kind(events["op"], Kind.NOTIFY), 1, 2))


TIPS = (("PE", "pe"), ("call", "call"), ("took", "took"), ("at", "line"))
