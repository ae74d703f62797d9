"""The traffic matrix: the bytes that each PE's calls moved to or from each PE, and those that it
gave each PE in collectives."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import Kind, is_kind
from pgaslab.colours import pe_colour
from pgaslab.telemetry.tables import Trace, name_pes
from pgaslab.units import counted, format_size
from pgaslab.views.chart import (
    GREY,
    Axis,
    Chart,
    Columns,
    Frame,
    Key,
    Layer,
    join,
    labels_on,
    note_if,
    round_ticks,
    tint,
)
from pgaslab.views.charts.arrows import COLLECTIVE
from pgaslab.views.charts.shades import RAMP as PURPLES
from pgaslab.views.narrowing import caveats, mask_of, matcher, narrowed
from pgaslab.views.source import Tables

#: With more PEs than this, a row and a column stand for several.
MAX_ROWS = 64
MAX_LABELS = 256
FIELDS = ["pe", "peer", "bytes", "calls", "collective_bytes"]
#: The darkest shades would hide the heaviest traffic in a dark theme.
RAMP = PURPLES[:21]
COLLECTIVE_RAMP = tuple(tint(COLLECTIVE, 0.2 + 0.04 * k) for k in range(21))


def draw(tables: Tables, choice: str | None) -> Frame:
    focus, n = tables.focus, tables.n
    title = f"Traffic{focus.words}"
    trace = narrowed(tables, focus).trace
    if trace is None:
        summary = "No run yet. The bytes between each two PEs appear here as a %%spmd cell runs."
        return Frame(title, summary, lambda: pd.DataFrame(columns=FIELDS))
    collective, notes = _collective_traffic(tables, trace)
    matrices = (trace.traffic + collective, trace.calls, collective)
    columns = (*np.indices((n, n)).reshape(2, -1), *(each.ravel() for each in matrices))
    group = -(-n // MAX_ROWS)
    firsts = np.arange(0, n, group)
    nbytes, calls, delivered = (
        np.add.reduceat(np.add.reduceat(each, firsts, 0), firsts, 1)
        for each in (trace.traffic, trace.calls, collective)
    )
    most = int(max(nbytes.max(), delivered.max()))
    # A cell with both kinds has the one-sided calls above, and the collectives below.
    both = ((calls > 0) & (delivered > 0)) / 2
    one_sided = _cells(n, group, calls > 0, nbytes, most, RAMP, (0 * both, 1 - both))
    one_sided["calls"] = [f"{count:,}" for count in calls[calls > 0].tolist()]
    given = _cells(n, group, delivered > 0, delivered, most, COLLECTIVE_RAMP, (both, 1 + 0 * both))
    layers: dict[str, Columns] = {
        "ground": {"left": [0], "right": [n], "top": [0], "bottom": [n], "colour": [GREY]},
        "cells": one_sided,
        "collectives": given,
        "margins": _margins(n),
    }
    if len(one_sided["pick"]) + len(given["pick"]) <= MAX_LABELS:
        layers["labels"] = join(*(labels_on(each, each["label"]) for each in (one_sided, given)))
    notes += caveats(tables.trace, focus) + note_if(
        group > 1, f"A cell sums {group} by {group} PEs."
    )
    kinds = (("one-sided calls", RAMP, calls), ("collectives", COLLECTIVE_RAMP, delivered))
    ticks = {pe + 0.5: f"PE {pe}" for pe in round_ticks(n, 8)}
    label = "whose heap was reached (a row is the PE that called)"
    if delivered.any():
        label = "whose heap was reached (a row called, or gave in a collective)"
    return Frame(
        title,
        _summary(trace, int(collective.sum())),
        lambda: pd.DataFrame(dict(zip(FIELDS, columns, strict=True))),
        layers,
        x=Axis(label, -n * 0.03, n, ticks),
        y=Axis("", n * 1.05, 0, ticks),
        height=min(max(48 * n, 160), 300),
        legend=tuple(
            Key(f"{kind}: 0 to {format_size(most)}", ramp[::4])
            for kind, ramp, used in kinds
            if most and used.any()
        ),
        notes=notes,
    )


def _collective_traffic(tables: Tables, trace: Trace) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """The collectives' payload that is in focus, and what must be said of it."""
    focus, matrix = tables.focus, np.zeros_like(trace.traffic)
    if trace.collective_traffic is None:
        had_any = is_kind(trace.totals["op"], Kind.COLLECTIVE).any()
        return matrix, note_if(
            had_any, "This run was saved without the traffic of its collectives."
        )
    if (focus.variable, focus.op, focus.phase) == (None, None, None):
        rows = slice(None) if focus.pe is None else slice(focus.pe, focus.pe + 1)
        matrix[rows] = trace.collective_traffic[rows]
        return matrix, ()
    kept = trace.deliveries[mask_of(trace.deliveries, matcher(tables, focus))]
    np.add.at(matrix, (kept["pe"], kept["peer"]), kept["nbytes"])
    partial = trace.dropped_deliveries and focus.op is None
    return matrix, note_if(partial, "This is a sample: not all collectives were kept one by one.")


def _cells(
    n: int,
    group: int,
    used: NDArray[np.bool_],
    nbytes: NDArray[Any],
    most: int,
    ramp: tuple[str, ...],
    part: tuple[NDArray[Any], NDArray[Any]],
) -> dict[str, Any]:
    """The boxes of one kind of traffic, each between two shares of its cell's height."""
    top, left = (group * each for each in np.nonzero(used))
    sizes, gap = nbytes[used], 0.02 if n <= 16 else 0
    height = np.minimum(top + group, n) - top - 2 * gap
    names = {first: name_pes(range(first, min(first + group, n))) for first in range(0, n, group)}
    return {
        "left": left + gap,
        "right": np.minimum(left + group, n) - gap,
        "top": top + gap + part[0][used] * height,
        "bottom": top + gap + part[1][used] * height,
        "colour": np.array(ramp)[np.rint(sizes / max(most, 1) * (len(ramp) - 1)).astype(int)],
        "by": [names[first] for first in top.tolist()],
        "on": [names[first] for first in left.tolist()],
        "size": [f"{size:,} bytes" for size in sizes.tolist()],
        "label": [format_size(size) for size in sizes.tolist()],
        "pick": top,
    }


def _summary(trace: Trace, collective: int) -> str:
    total, own, parts = int(trace.traffic.sum()), int(trace.traffic.trace()), []
    if calls := int(trace.calls.sum()):
        parts.append(f"{format_size(total)} in {counted(calls, 'call')}")
        parts[-1] += f", {own / total:.0%} on the PE's own heap" if own else ""
    if collective:
        parts.append(f"{format_size(collective)} in collectives")
    if not parts:
        return "No put, get, atomic or collective."
    return f"{'So far: ' if trace.running else ''}{'; '.join(parts)}."


def _margins(n: int) -> dict[str, list[object]]:
    """Each PE's colour, beside its row and under its column."""
    pes, next_pes = [*range(n)], [*range(1, n + 1)]
    return {
        "left": [*[-n * 0.03] * n, *pes],
        "right": [*[-n * 0.01] * n, *next_pes],
        "top": [*pes, *[n * 1.015] * n],
        "bottom": [*next_pes, *[n * 1.05] * n],
        "colour": [*map(pe_colour, pes * 2)],
    }


TIPS = (("calls by", "by"), ("on the heap of", "on"), ("moved", "size"), ("calls", "calls"))
COLLECTIVE_TIPS = (("collectives from", "by"), ("to", "on"), ("moved", "size"))
CHART = Chart(
    "traffic",
    draw,
    (
        Layer("ground", "boxes", alpha=0.1),
        Layer("cells", "boxes", TIPS, picks="pe"),
        Layer("collectives", "boxes", COLLECTIVE_TIPS, picks="pe"),
        Layer("margins", "boxes"),
        Layer("labels", "labels"),
    ),
    filtered=True,
    pe_rows=True,
)
