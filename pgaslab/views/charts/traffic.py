"""The traffic matrix: the bytes that each PE's calls moved to or from each PE."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pgaslab.colours import pe_colour
from pgaslab.telemetry.tables import name_pes
from pgaslab.units import counted, format_size
from pgaslab.views.chart import (
    GREY,
    Axis,
    Chart,
    Columns,
    Frame,
    Key,
    Layer,
    labels_on,
    note_if,
    round_ticks,
)
from pgaslab.views.charts.shades import RAMP as PURPLES
from pgaslab.views.narrowing import caveats, narrowed
from pgaslab.views.source import Tables

#: With more PEs than this, a row and a column stand for several.
MAX_ROWS = 64
MAX_LABELS = 256
FIELDS = ["pe", "peer", "bytes", "calls"]
#: The darkest shades would hide the heaviest traffic in a dark theme.
RAMP = PURPLES[:21]


def draw(tables: Tables, choice: str | None) -> Frame:
    focus, n = tables.focus, tables.n
    title = f"Traffic{focus.words}"
    trace = narrowed(tables, focus).trace
    if trace is None:
        summary = "No run yet. The bytes between each two PEs appear here as a %%spmd cell runs."
        return Frame(title, summary, lambda: pd.DataFrame(columns=FIELDS))
    columns = (*np.indices((n, n)).reshape(2, -1), trace.traffic.ravel(), trace.calls.ravel())
    group = -(-n // MAX_ROWS)
    firsts = np.arange(0, n, group)
    nbytes, calls = (
        np.add.reduceat(np.add.reduceat(each, firsts, 0), firsts, 1)
        for each in (trace.traffic, trace.calls)
    )
    names = [name_pes(range(first, min(first + group, n))) for first in firsts.tolist()]
    row, column = np.nonzero(calls)
    sizes, most = nbytes[row, column], int(nbytes.max())
    gap = 0.02 if n <= 16 else 0
    cells = {
        "left": firsts[column] + gap,
        "right": np.minimum(firsts[column] + group, n) - gap,
        "top": firsts[row] + gap,
        "bottom": np.minimum(firsts[row] + group, n) - gap,
        "colour": np.array(RAMP)[np.rint(sizes / max(most, 1) * (len(RAMP) - 1)).astype(int)],
        "by": [names[k] for k in row.tolist()],
        "on": [names[k] for k in column.tolist()],
        "size": [f"{size:,} bytes" for size in sizes.tolist()],
        "calls": [f"{count:,}" for count in calls[row, column].tolist()],
        "pick": firsts[row],
    }
    layers: dict[str, Columns] = {
        "ground": {"left": [0], "right": [n], "top": [0], "bottom": [n], "colour": [GREY]},
        "cells": cells,
        "margins": _margins(n),
    }
    if len(row) <= MAX_LABELS:
        layers["labels"] = labels_on(cells, [format_size(size) for size in sizes.tolist()])
    total, own = int(trace.traffic.sum()), int(trace.traffic.trace())
    summary = f"{format_size(total)} in {counted(int(trace.calls.sum()), 'call')}"
    if trace.running:
        summary += " so far"
    if own:
        summary += f"; {own / total:.0%} on the PE's own heap"
    notes = caveats(tables.trace, focus) + note_if(
        group > 1, f"A cell sums {group} by {group} PEs."
    )
    ticks = {pe + 0.5: f"PE {pe}" for pe in round_ticks(n, 8)}
    return Frame(
        title,
        f"{summary}." if len(row) else "No put, get or atomic.",
        lambda: pd.DataFrame(dict(zip(FIELDS, columns, strict=True))),
        layers,
        x=Axis("whose heap was reached (a row is the PE that called)", -n * 0.03, n, ticks),
        y=Axis("", n * 1.05, 0, ticks),
        height=min(max(48 * n, 160), 300),
        legend=(Key(f"0 to {format_size(most)}", RAMP[::4]),) if most else (),
        notes=notes,
    )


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
CHART = Chart(
    "traffic",
    draw,
    (
        Layer("ground", "boxes", alpha=0.1),
        Layer("cells", "boxes", TIPS, picks="pe"),
        Layer("margins", "boxes"),
        Layer("labels", "labels"),
    ),
    filtered=True,
    pe_rows=True,
)
