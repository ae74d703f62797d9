"""A run's transfers, and what each line's cost."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import is_op
from pgaslab.analysis.latency import link_of
from pgaslab.analysis.timeline import is_wait
from pgaslab.analysis.wording import places_of
from pgaslab.records import READS, WRITES, Op, OpFlag
from pgaslab.telemetry.tables import Place, Trace

#: Fewer calls than this by one PE, or a smaller share of the run's work, is not worth a change.
MIN_CALLS = 200
MIN_SHARE = 0.002
#: What tells one line's transfers from another's.
SITE = ["op", "allocation", "file", "line"]
_COMPILED_SECONDS = 2e-9
#: Patterns are looked for in about this many events, which bounds the time and the memory.
_SAMPLE = 1 << 20
#: The transfers that may still be in flight when their call returns.
_PENDING = [
    op for op in {*READS, *WRITES} if op.has(OpFlag.NONBLOCKING) or not op.has(OpFlag.FETCHES)
]


class Traffic:
    """A run's transfers: exact `totals`, and a sample of the `events`.

    A total's `cost` includes its `completion`: its share of the quiets and fences that follow it.
    `stretch` numbers the stretches of code between a PE's waits, for each event.
    """

    def __init__(self, trace: Trace, work: float) -> None:
        self.trace, self.link, self.least = trace, link_of(trace), MIN_SHARE * work
        events = _sample(trace.events, len(trace.traffic))
        changes = (np.diff(events["phase"], prepend=0) != 0) | (
            np.diff(events["pe"], prepend=0) > 0
        )
        stretch = np.cumsum(is_wait(events["op"]) | changes)
        totals = pd.DataFrame(trace.totals[is_op(trace.totals["op"], *READS, *WRITES)])
        totals["completion"] = self._completion(totals, events, stretch)
        # A transfer's recorded time leaves out the call that made it. A compiled one has neither.
        call = np.where(totals["seconds"] > 0, self.link.call, _COMPILED_SECONDS)
        totals["cost"] = totals["seconds"] + totals["count"] * call + totals["completion"]
        kept = is_op(events["op"], *READS, *WRITES)
        self.totals, self.events, self.stretch = totals, events[kept], stretch[kept]
        self.remote = totals[(totals["pe"] != totals["peer"]) & (totals["peer"] >= 0)]

    def _completion(
        self, totals: pd.DataFrame, events: NDArray[Any], stretch: NDArray[Any]
    ) -> NDArray[Any]:
        """Share the time of each line's quiets among the transfers that they waited for."""
        quiets = np.flatnonzero(is_op(events["op"], Op.QUIET, Op.FENCE))
        sent = np.flatnonzero(is_op(events["op"], *_PENDING) & (events["pe"] != events["peer"]))
        sent = sent[sent < quiets.max(initial=0)]
        after = quiets[quiets.searchsorted(sent)]
        same = stretch[sent] == stretch[after]
        sent, after = events[sent[same]], events[after[same]]
        if not len(sent):
            return np.zeros(len(totals))
        keys, by = ["pe", *SITE], ["pe", "by", "by_file", "by_line"]
        pairs = pd.DataFrame({key: sent[key].astype(int) for key in keys})
        pairs[by[1:]] = np.column_stack([after["op"], after["file"], after["line"]]).astype(int)
        pairs["load"] = 1 + sent["nbytes"] / self.link.threshold
        spent = pd.DataFrame(self.trace.totals).groupby(["pe", "op", "file", "line"])["seconds"]
        seconds = spent.sum().reindex(pd.MultiIndex.from_frame(pairs[by]), fill_value=0).to_numpy()
        pairs["seconds"] = seconds * pairs["load"] / pairs.groupby(by)["load"].transform("sum")
        shares = pairs.groupby(keys)["seconds"].sum()
        own = shares.reindex(pd.MultiIndex.from_frame(totals[keys]), fill_value=0).to_numpy()
        calls = totals["count"] * (totals["pe"] != totals["peer"])
        whole = calls.groupby([totals[key] for key in keys]).transform("sum")
        return np.asarray(own * calls / np.maximum(whole, 1))

    def cost(self, rows: pd.DataFrame, column: str = "cost") -> float:
        """What some totals cost the PE that they cost most."""
        most = float(rows.groupby("pe")[column].sum().to_numpy().max(initial=0))
        return min(most, self.trace.seconds)

    def places(self, rows: pd.DataFrame) -> list[Place]:
        costs = rows.groupby(["file", "line"])["cost"].sum().nlargest(3)
        return places_of(self.trace, costs[costs >= costs.max() / 10].index)


def _sample(events: NDArray[Any], n: int) -> NDArray[Any]:
    """Take eight unbroken stretches of each PE's events."""
    if len(events) <= _SAMPLE:
        return events
    starts = np.linspace(0, len(events), 8 * n, endpoint=False).astype(int)
    return np.concatenate([events[start : start + _SAMPLE // (8 * n)] for start in starts])
