"""Putting several hosts' times on one axis.

Each host counts from its own start of the run, and a busy one starts late. Their clocks cannot be
compared, but nobody leaves a barrier before all have arrived: we take the least delays that make
that true.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pgaslab.records import Op
from pgaslab.telemetry.tables import Trace

_ROUNDS = 4
_WHOLE = (Op.BARRIER_ALL, Op.SYNC_ALL, Op.SYNC)


def aligned(parts: Sequence[Trace]) -> list[Trace]:
    """Shift each host's trace of a run by how much later than the first it began."""
    tables = [_at_whole_barriers(part) for part in parts]
    numbers = np.unique(np.concatenate([table["phase"] for table in tables]))
    arrived, left = np.full((2, len(parts), len(numbers)), np.nan)
    for host, table in enumerate(tables):
        at = np.searchsorted(numbers, table["phase"])
        np.fmax.at(arrived[host], at, table["arrive"])
        np.fmin.at(left[host], at, table["leave"])
    delays = np.zeros(len(parts))
    for _ in range(_ROUNDS if len(numbers) else 0):
        last = np.fmax.reduce(arrived + delays[:, None], axis=0)
        delays = np.fmax(delays, np.fmax.reduce(last - left, axis=1))
    return list(map(_delayed, parts, (delays - delays.min()).tolist()))


def _at_whole_barriers(trace: Trace) -> NDArray[np.void]:
    """The phases that end where no PE can leave before all have come. Line 0 is the run's end."""
    phases, calls = trace.phases, trace.totals[np.isin(trace.totals["op"], _WHOLE)]
    places = [table["file"] << 32 | table["line"] for table in (phases, calls)]
    return phases.compress(np.isin(places[0], places[1]) | (phases["line"] == 0))


def _delayed(trace: Trace, delay: float) -> Trace:
    if not delay:
        return trace
    events, deliveries, phases = trace.events.copy(), trace.deliveries.copy(), trace.phases.copy()
    for table in (events, deliveries, phases):
        for name in ("start", "arrive", "leave") if table is phases else ("start", "end"):
            table[name] += delay
    spans = {pe: (start + delay, end + delay) for pe, (start, end) in trace.spans.items()}
    shifted = replace(trace, events=events, deliveries=deliveries, phases=phases)
    return replace(shifted, seconds=trace.seconds + delay, spans=spans)
