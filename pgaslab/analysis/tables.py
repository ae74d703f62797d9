"""A trace's events and allocations as the DataFrames that users see."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.records import Op
from pgaslab.telemetry.tables import Allocation, Trace


def missing_events(trace: Trace) -> str:
    """Say that events were dropped, or nothing if none were."""
    if not trace.dropped:
        return ""
    return (
        f"The events are incomplete: {trace.dropped:,} of {len(trace.events) + trace.dropped:,} "
        "were dropped. The profile's counts and bytes are whole, and `events=` or --events "
        "keeps more."
    )


def missing_phases(trace: Trace) -> str:
    """Say that rows of the phases were dropped, or nothing if none were."""
    if not trace.dropped_phases:
        return ""
    rows = len(trace.phases) + trace.dropped_phases
    return f"The phases are incomplete: {trace.dropped_phases:,} of {rows:,} rows were dropped."


def close_open_phases(trace: Trace, phases: NDArray[Any]) -> NDArray[Any]:
    """Some of the trace's phases, with the open ones ending now, or where their PEs stopped."""
    rows = phases.copy()
    ends = [trace.spans.get(pe, (0, trace.seconds))[1] for pe in range(len(trace.traffic))]
    for name, before in (("arrive", "start"), ("leave", "arrive")):
        times = np.where(np.isnan(rows[name]), np.take(ends, rows["pe"]), rows[name])
        rows[name] = np.maximum(times, rows[before])
    busy = rows["arrive"] - rows["start"]
    rows["blocked"] = np.clip(np.nan_to_num(rows["blocked"]), 0, busy)
    rows["moving"] = np.clip(np.nan_to_num(rows["moving"]), 0, busy - rows["blocked"])
    return rows


def event_table(trace: Trace, events: NDArray[Any]) -> pd.DataFrame:
    """Lay some of a trace's events out as in `Run.events`."""
    names = {key: block.array.name for key, block in trace.allocations.items()}
    variables, regions = _named(events["allocation"], names), events["op"] == Op.REGION
    variables[regions] = _named(events["region"][regions], dict(enumerate(trace.regions)))

    def numbers(field: str) -> NDArray[np.int64]:
        return events[field].astype(np.int64)

    return pd.DataFrame(
        {
            "pe": numbers("pe"),
            "op": _named(events["op"], {int(op): op.name.lower() for op in Op}),
            "peer": numbers("peer"),
            "variable": variables,
            "offset": numbers("offset"),
            "bytes": numbers("nbytes"),
            "start": events["start"],
            "end": events["end"],
            "phase": numbers("phase"),
            "file": _named(events["file"], dict(enumerate(trace.files))),
            "line": numbers("line"),
            "allocation": numbers("allocation"),
        }
    )


def _named(keys: NDArray[Any], names: dict[int, str]) -> NDArray[Any]:
    distinct, where = np.unique(keys, return_inverse=True)
    return np.array([names.get(int(key), "") for key in distinct], dtype=object)[where]


def heap_table(allocations: Iterable[Allocation]) -> pd.DataFrame:
    """Lay the live allocations out as `Lab.heap` describes."""
    rows = [
        (
            *(block.array.name, block.array.offset, block.nbytes),
            *(str(block.array.dtype), (block.array.layout or block.array).shape),
            *((block.place.file, block.place.line) if block.place else ("", 0)),
        )
        for block in sorted(allocations, key=lambda block: block.array.offset)
        if block.live
    ]
    return pd.DataFrame(rows, columns=["name", "offset", "size", "dtype", "shape", "file", "line"])
