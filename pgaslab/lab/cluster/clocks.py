"""Putting several hosts' times on one axis.

Each host counts from its own start of the run, and a busy one starts late. Their clocks cannot be
compared, but nobody leaves a barrier before all have arrived: we take the least delays that make
that true.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgaslab.telemetry.tables import Trace

_ROUNDS = 4


def aligned(parts: Sequence[Trace]) -> list[Trace]:
    """Shift each host's trace of a run by how much later than the first it began."""
    numbers = np.unique(np.concatenate([part.phases["phase"] for part in parts]))
    arrived, left = np.full((2, len(parts), len(numbers)), np.nan)
    for host, part in enumerate(parts):
        at = np.searchsorted(numbers, part.phases["phase"])
        np.fmax.at(arrived[host], at, part.phases["arrive"])
        np.fmin.at(left[host], at, part.phases["leave"])
    delays = np.zeros(len(parts))
    for _ in range(_ROUNDS if len(numbers) else 0):
        last = np.fmax.reduce(arrived + delays[:, None], axis=0)
        delays = np.fmax(delays, np.fmax.reduce(last - left, axis=1))
    return list(map(_delayed, parts, (delays - delays.min()).tolist()))


def _delayed(trace: Trace, delay: float) -> Trace:
    if not delay:
        return trace
    events, phases = trace.events.copy(), trace.phases.copy()
    for table, times in ((events, ("start", "end")), (phases, ("start", "arrive", "leave"))):
        for name in times:
            table[name] += delay
    return replace(trace, seconds=trace.seconds + delay, events=events, phases=phases)
