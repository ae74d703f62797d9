"""A run's tables, narrowed to a view's `Focus`.

A run may have ten million events, so they are filtered a piece at a time and never copied whole.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import is_op
from pgaslab.analysis.tables import close_open_phases
from pgaslab.records import Op
from pgaslab.telemetry.tables import TOTALS, Trace
from pgaslab.views.focus import MOVES, OPS, Focus
from pgaslab.views.source import Tables

Rows = NDArray[np.void]
Mask = NDArray[np.bool_]

_PIECE = 1 << 17
_KEYS = ["pe", "peer", "op", "file", "line", "allocation", "size_class"]


def mask_of(rows: Rows, keep: Callable[[Rows], Mask]) -> Mask:
    """Apply `keep` to all of `rows`."""
    mask = np.empty(len(rows), bool)
    for at in range(0, len(rows), _PIECE):
        mask[at : at + _PIECE] = keep(rows[at : at + _PIECE])
    return mask


def first_or_last(events: Rows, mask: Mask, most: int, newest: bool) -> Rows:
    """The events in `mask`; or, if there are over `most`, that many from one end of the run."""
    parts = []
    for at in range(0, len(events), _PIECE):
        parts.append(events[at : at + _PIECE][mask[at : at + _PIECE]])
        if sum(map(len, parts)) > 2 * most:
            parts = [_end(np.concatenate(parts), most, newest)]
    return _end(np.concatenate(parts), most, newest) if parts else events


def _end(events: Rows, most: int, newest: bool) -> Rows:
    if len(events) <= most:
        return events
    times = -events["start"] if newest else events["start"]
    return events[np.sort(np.argpartition(times, most)[:most])]


def allocations_of(tables: Tables, name: str) -> list[int]:
    """The blocks that have gone by a name in this run."""
    known = [*tables.allocations, *(tables.trace.allocations.values() if tables.trace else ())]
    named = tables.variable(name)
    ids = [block.id for block in known if block.array.name == name]
    return ids + ([] if named is None else [named.allocation])


def matcher(tables: Tables, focus: Focus) -> Callable[[Rows], Mask]:
    """A test of events for being in `focus`. With no phase picked, it serves for totals too."""
    blocks = None if focus.variable is None else allocations_of(tables, focus.variable)

    def matches(rows: Rows) -> Mask:
        mask = np.ones(len(rows), bool)
        if blocks is not None:
            mask &= np.isin(rows["allocation"], blocks)
        if focus.op is not None:
            mask &= is_op(rows["op"], *OPS[focus.op])
        for field, value in (("pe", focus.pe), ("phase", focus.phase)):
            if value is not None:
                mask &= rows[field] == value
        return mask

    return matches


def in_phase(trace: Trace, phase: int | None) -> Trace:
    """A trace with the sums and the length of one phase, as if that were the whole run."""
    if phase is None:
        return trace
    rows = close_open_phases(trace, trace.phases[trace.phases["phase"] == phase])
    parts = [np.zeros(len(rows), TOTALS)]
    for field in ("pe", "file", "line"):
        parts[0][field] = rows[field]
    parts[0]["op"] = np.where(rows["line"], Op.BARRIER_ALL, Op.END)
    parts[0]["peer"], parts[0]["count"] = -1, 1
    parts[0]["seconds"] = rows["leave"] - rows["arrive"]
    for at in range(0, len(trace.events), _PIECE):
        piece = trace.events[at : at + _PIECE]
        piece = piece[(piece["phase"] == phase) & (piece["op"] != Op.REGION)]
        parts += [_summed(piece)] if len(piece) else []
    begin, end = (rows["start"].min(), rows["leave"].max()) if len(rows) else (0.0, 0.0)
    spans = {pe: (a - begin, b - begin) for pe, a, b in rows[["pe", "start", "leave"]].tolist()}
    whole = replace(trace, phases=rows, spans=spans, seconds=float(end - begin))
    return _with_totals(whole, np.concatenate(parts))


def _summed(events: Rows) -> Rows:
    columns = {name: events[name].astype(np.int64) for name in (*_KEYS[:-1], "nbytes")}
    columns["size_class"] = np.frexp(events["nbytes"])[1]
    table = pd.DataFrame({**columns, "seconds": events["end"] - events["start"], "count": 1})
    sums = table.groupby(_KEYS, as_index=False, sort=False).sum()
    totals = np.zeros(len(sums), TOTALS)
    for name in sums:
        totals[str(name)] = sums[name]
    return totals


def _with_totals(trace: Trace, totals: Rows) -> Trace:
    moves = totals[is_op(totals["op"], *MOVES) & (totals["peer"] >= 0)]
    traffic, calls = np.zeros((2, *trace.traffic.shape), np.int64)
    np.add.at(traffic, (moves["pe"], moves["peer"]), moves["nbytes"])
    np.add.at(calls, (moves["pe"], moves["peer"]), moves["count"])
    return replace(trace, totals=totals, traffic=traffic, calls=calls)


def narrowed(tables: Tables, focus: Focus) -> Tables:
    """The tables with only the totals and the traffic that are in `focus`. Events stay whole."""
    if tables.trace is None:
        return tables
    trace = in_phase(tables.trace, focus.phase)
    totals = trace.totals[matcher(tables, replace(focus, phase=None))(trace.totals)]
    if focus.variable is not None or focus.op is not None:
        trace = _with_totals(trace, totals)
    elif focus.pe is not None:
        # The counters know the PE, and so need no tracing.
        own = (np.arange(len(trace.traffic)) == focus.pe)[:, None]
        trace = replace(trace, totals=totals, traffic=trace.traffic * own, calls=trace.calls * own)
    return replace(tables, trace=trace)


def caveats(trace: Trace | None, focus: Focus) -> tuple[str, ...]:
    """What `narrowed` cannot know."""
    if trace is None or (focus.variable, focus.op, focus.phase) == (None, None, None):
        return ()
    if not trace.traced:
        return ("The run was not traced, so its transfers have no variable, operation or phase.",)
    if focus.phase is not None and trace.dropped:
        kept = len(trace.events)
        return (
            f"This is a sample: a phase is summed from single events, and the trace has {kept:,} "
            f"of {kept + trace.dropped:,}. --events keeps more.",
        )
    if (trace.totals["peer"][is_op(trace.totals["op"], *MOVES)] < 0).any():
        return ("This is a sample: the run made too many kinds of call to sum each apart.",)
    return ()
