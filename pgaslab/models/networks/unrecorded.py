"""The transfers that have no event of their own, though the counters have them all."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.models.networks.simulation import Action, Step
from pgaslab.records import READS, WRITES, Op
from pgaslab.telemetry.tables import Trace

MOVES = READS + WRITES
#: The transfers whose bytes come to the caller.
FETCHES = tuple(op for op in MOVES if op in READS or "FETCH" in op.name or "SWAP" in op.name)
#: The missing transfers are spread over this many phases at most.
_MOST_SHARES = 256
_LINE = ["pe", "peer", "op", "file", "line"]


def calls_of(trace: Trace, events: NDArray[Any], whole: bool) -> NDArray[np.int64]:
    """How many calls each event stands for: compiled code logs one for all those of a line.

    Such an event is larger than the line's mean call. If `events` is not `whole`, an ordinary one
    may be so by chance, and must be twice as large to count.
    """
    calls, moves = np.ones(len(events), np.int64), np.isin(events["op"], MOVES)
    seen = pd.DataFrame({name: events[name][moves].astype(np.int64) for name in (*_LINE, "nbytes")})
    sums = pd.DataFrame(trace.totals).groupby(_LINE)[["count", "nbytes"]].sum()
    size = seen.join((sums["nbytes"] / sums["count"]).rename("size"), on=_LINE)["size"]
    summed = seen.groupby(_LINE)["nbytes"].transform("mean") > size * (1 + 1e-9 if whole else 1.99)
    calls[moves] = (seen["nbytes"] / size).round().where(summed & (size > 0), 1).clip(lower=1)
    return calls


def missing_steps(
    trace: Trace, events: NDArray[Any], calls: NDArray[Any], untraced: NDArray[Any]
) -> dict[tuple[int, int], list[Step]]:
    """Give the missing transfers' steps, by PE and by the index of the phase that they end.

    They go to the phases by `untraced[pe, index]`, the seconds that were spent in transfers that
    have no event, or else evenly. Those whose direction is not known are taken for puts.
    """
    n = len(trace.traffic)

    def sums(rows: NDArray[Any], counts: NDArray[Any], ops: tuple[Op, ...]) -> NDArray[np.int64]:
        table, mask = np.zeros((n, n, 2), np.int64), np.isin(rows["op"], ops) & (rows["peer"] >= 0)
        values = np.column_stack([counts[mask], rows["nbytes"][mask]])
        np.add.at(table, (rows["pe"][mask], rows["peer"][mask]), values)
        return table

    missing = np.maximum(np.dstack([trace.calls, trace.traffic]) - sums(events, calls, MOVES), 0)
    missing[np.diag_indices(n)] = 0
    gets = sums(trace.totals, trace.totals["count"], FETCHES) - sums(events, calls, FETCHES)
    gets = np.clip(gets, 0, missing)
    phases = untraced.shape[1]
    lasts = np.unique(np.linspace(phases - 1, 0, min(phases, _MOST_SHARES)).astype(int))
    steps: dict[tuple[int, int], list[Step]] = defaultdict(list)
    for pe in np.flatnonzero(missing[..., 1].any(axis=1)).tolist():
        weights = untraced[pe] if untraced[pe].any() else np.ones(phases)
        shares = np.cumsum(weights)[lasts]
        for peer in np.roll(np.arange(n), -pe).tolist():
            for action, table in ((Action.GET, gets), (Action.PUT, missing - gets)):
                count, nbytes = max(table[pe, peer, 0], 1), table[pe, peer, 1]
                if not nbytes:
                    continue
                so_far = np.rint(shares / shares[-1] * count)
                counts = np.diff(so_far, prepend=0)
                sizes = np.diff(np.rint(so_far / count * nbytes), prepend=0)
                for k in np.flatnonzero(counts).tolist():
                    own = steps[pe, int(lasts[k])]
                    own.append(Step(action, peer, int(sizes[k]), blocks=True))
                    if action is Action.GET:
                        own.append(Step(Action.ROUND_TRIPS, peer, int(counts[k]) - 1))
    return steps
