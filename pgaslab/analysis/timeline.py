"""Who waited for whom, and how much each PE had worked by any moment.

A PE's *own work* is its time outside waits, less the time for which it had no core. Causes are
judged by it, since on a busy machine the clock alone blames whoever the scheduler ran last.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import NAMES, Kind, is_kind, is_op
from pgaslab.records import WRITES, Op
from pgaslab.telemetry.tables import Trace

#: A wait of PE `pe`. If PE `by` ended it, by what it did at time `at`, then `by` is not -1.
#: `worked` is the PE's own work until `start`.
WAITS = np.dtype(
    [(name, "f8") for name in ("start", "end", "stalled", "worked", "at")]
    + [(name, "i4") for name in ("pe", "by", "op", "file", "line")]
)
TAKES = (Op.SET_LOCK, Op.UPC_LOCK)
ATTEMPTS = (Op.TEST_LOCK, Op.UPC_LOCK_ATTEMPT)
RELEASES = (Op.CLEAR_LOCK, Op.UPC_UNLOCK)
#: Two cores' readings of one moment may differ by this much.
_SKEW = 1e-6
_COLLECTIVE_KINDS = (Kind.BARRIER, Kind.COLLECTIVE, Kind.BOOKKEEPING, Kind.IO)


def own_work(phases: NDArray[Any]) -> NDArray[np.float64]:
    """Each row's own work in its phase."""
    busy = phases["arrive"] - phases["start"] - phases["blocked"] - phases["stalled"]
    return np.asarray(np.maximum(np.nan_to_num(busy), 0))


def departures(phases: NDArray[Any]) -> NDArray[np.float64]:
    """When each row's PE went on. After a `upc.notify`, that can be before the last PE's `wait`."""
    order = np.lexsort((phases["phase"], phases["pe"]))
    here, after = order[:-1], order[1:]
    follows = (np.diff(phases["pe"][order]) == 0) & (np.diff(phases["phase"][order]) == 1)
    left = phases["leave"].copy()
    left[here[follows]] = np.minimum(left[here], phases["start"][after])[follows]
    return left


def is_wait(ops: NDArray[Any]) -> NDArray[np.bool_]:
    """Tell the calls in which a PE can be held up by another."""
    return is_kind(ops, *_COLLECTIVE_KINDS, Kind.MEMORY) | is_op(
        ops, Op.WAIT_UNTIL, Op.UPC_NOTIFY, *TAKES, *ATTEMPTS, *RELEASES
    )


def number_rows(*columns: NDArray[Any]) -> NDArray[np.int64]:
    """Number the distinct rows of some columns, from 0."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        keys = pd.factorize(keys * len(distinct) + codes)[0]
    return keys


def latest(
    causes: NDArray[Any], waits: NDArray[Any], cause_key: list[str], wait_key: list[str]
) -> NDArray[np.intp]:
    """For each wait, the index of the last cause with its key to start within it, or -1."""
    if not len(causes) or not len(waits):
        return np.full(len(waits), -1)
    pairs = zip(cause_key, wait_key, strict=True)
    keys = number_rows(*(np.concatenate([causes[a], waits[b]]) for a, b in pairs))
    order = np.lexsort((np.concatenate([causes["start"], waits["end"]]), keys))
    is_cause = order < len(causes)
    last = order[np.maximum.accumulate(np.where(is_cause, np.arange(len(order)), 0))]
    found = np.empty(len(waits), np.intp)
    found[order[~is_cause] - len(causes)] = last[~is_cause]
    cause = np.minimum(found, len(causes) - 1)
    fits = (found == cause) & (keys[cause] == keys[len(causes) :])
    start = causes["start"][cause]
    return np.where(fits & (start > waits["start"]) & (start <= waits["end"]), found, -1)


@dataclass(frozen=True)
class Timeline:
    """Each PE's `WAITS`, in order. The last one is empty, and marks where the PE stopped."""

    waits: list[NDArray[Any]]

    def worked(self, pe: int, times: NDArray[Any]) -> NDArray[np.float64]:
        """PE `pe`'s own work until each of `times`."""
        waits = self.waits[pe]
        edges = np.maximum.accumulate(np.column_stack([waits["start"], waits["end"]]).ravel())
        return np.asarray(np.interp(times, edges, np.repeat(waits["worked"], 2)))


def timeline(trace: Trace, events: bool = True) -> Timeline:
    """Follow a run's barriers, and with `events` its other waits."""
    table = _barriers(trace.phases, trace.events if events else None)
    if events:
        table = np.concatenate([table, _other_waits(trace.events)])
    table = table[np.lexsort((table["start"], table["pe"]))]
    n, lanes = len(trace.traffic), []
    for pe, waits in enumerate(np.split(table, np.searchsorted(table["pe"], np.arange(1, n)))):
        began, ended = trace.spans.get(pe, (0, trace.seconds))
        lane: NDArray[Any] = np.zeros(len(waits) + 2, WAITS)
        lane["pe"], lane["by"] = pe, -1
        lane[1:-1] = waits
        lane["start"][[0, -1]] = lane["end"][[0, -1]] = began, max(ended, lane["end"].max())
        gaps = lane["start"][1:] - np.maximum.accumulate(lane["end"])[:-1] - lane["stalled"][1:]
        lane["worked"][1:] = np.cumsum(np.maximum(gaps, 0))
        lanes.append(lane)
    return Timeline(lanes)


def _as_waits(rows: NDArray[Any], **columns: Any) -> NDArray[Any]:
    waits: NDArray[Any] = np.zeros(len(rows), WAITS)
    waits["by"] = -1
    for name in ("pe", "file", "line"):
        waits[name] = rows[name]
    for name, column in columns.items():
        waits[name] = column
    return waits


def _barriers(phases: NDArray[Any], events: NDArray[Any] | None) -> NDArray[Any]:
    phases = phases[~np.isnan(phases["leave"])]
    op = np.where(phases["line"], Op.BARRIER_ALL, Op.END)
    waits = _as_waits(phases, start=phases["arrive"], end=departures(phases), op=op)
    # Where the other waits are not followed, they are left out of the work all the same.
    waits["stalled"] = phases["stalled"] + (phases["blocked"] if events is None else 0)
    if len(phases):
        ready = _ready(phases, events)
        firsts = np.flatnonzero(np.diff(phases["phase"], prepend=-1))
        counts = np.diff(firsts, append=len(phases))
        waits["at"] = np.repeat(np.maximum.reduceat(ready, firsts), counts)
        last = np.where(ready == waits["at"], phases["pe"], -1)
        waits["by"] = np.where(last < 0, np.repeat(np.maximum.reduceat(last, firsts), counts), -1)
        waits["by"][(waits["at"] < waits["start"]) | (waits["at"] > waits["end"] + _SKEW)] = -1
    return waits


def _ready(phases: NDArray[Any], events: NDArray[Any] | None) -> NDArray[Any]:
    """When each row's PE let the others go: at its `upc.notify`, if it made one."""
    ready = phases["arrive"].copy()
    if events is not None and len(notifies := events[events["op"] == Op.UPC_NOTIFY]):
        keys = number_rows(*(np.concatenate([phases[k], notifies[k]]) for k in ("phase", "pe")))
        rows = keys[len(phases) :]
        ready[rows[rows < len(phases)]] = notifies["start"][rows < len(phases)]
    return ready


def _other_waits(events: NDArray[Any]) -> NDArray[Any]:
    rows = events[is_wait(events["op"])]
    ops = rows["op"]
    waits = _as_waits(rows, start=rows["start"], end=rows["end"], op=ops)
    waits["stalled"] = rows["stalled"]

    def blame(which: NDArray[Any], causes: NDArray[Any], key: list[str]) -> None:
        index = np.flatnonzero(which & (waits["by"] < 0))
        found = latest(causes, rows[index], key, key)
        index, ending = index[found >= 0], causes[found[found >= 0]]
        waits["by"][index], waits["at"][index] = ending["pe"], ending["start"]

    collectives, flags = is_kind(ops, *_COLLECTIVE_KINDS), ops == Op.WAIT_UNTIL
    blame(collectives, rows[collectives], ["op"])
    blame(is_op(ops, *TAKES), rows[is_op(ops, *RELEASES)], ["peer", "allocation", "offset"])
    if flags.any():
        watched = np.isin(events["allocation"], np.unique(rows["allocation"][flags]))
        writes = events[watched & is_op(events["op"], *WRITES)]
        blame(flags, writes, ["peer", "allocation", "offset"])
        blame(flags, writes, ["peer", "allocation"])
    return waits


def critical_path(trace: Trace) -> pd.DataFrame:
    """Make the table of `Run.critical_path`."""
    path = follow(timeline(trace, events=not trace.dropped))
    return path.assign(
        via=np.where(path["via"] > 0, NAMES[path["via"].to_numpy()], ""),
        file=np.array(trace.files, object)[path["file"].to_numpy()],
    )


def follow(run: Timeline) -> pd.DataFrame:
    """Walk back from the run's end, going over to whoever ended each wait."""
    blocked = [lane[lane["by"] >= 0] for lane in run.waits]
    starts = [np.ascontiguousarray(lane["start"]) for lane in blocked]
    pe = max(range(len(blocked)), key=lambda pe: run.waits[pe]["end"][-1])
    end, steps = float(run.waits[pe]["end"][-1]), []
    while (k := int(starts[pe].searchsorted(end)) - 1) >= 0:
        _, _, _, _, at, _, by, op, file, line = blocked[pe][k].item()
        # One of the PE's other threads may have acted while this one waited.
        if at >= end:
            starts[pe] = starts[pe][:k]
            continue
        steps.append((pe, at, end, op, file, line))
        pe, end = by, at
    steps.append((pe, 0.0, end, 0, 0, 0))
    path = pd.DataFrame(steps[::-1], columns=["pe", "start", "end", "via", "file", "line"])
    work = np.zeros(len(path))
    for pe, rows in enumerate(path["pe"].to_numpy() == pe for pe in range(len(blocked))):
        edges = path[["start", "end"]].to_numpy()[rows]
        work[rows] = np.diff(run.worked(pe, edges))[:, 0]
    path.insert(3, "work", work)
    return path
