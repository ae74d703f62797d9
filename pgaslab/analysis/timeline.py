"""Who waited for whom, and how much each PE had worked by any moment.

A PE's *own work* is its time outside waits, less the time for which it had no core. Causes are
judged by it, since on a busy machine the clock alone blames whoever the scheduler ran last. So the
critical path is the longest chain of own work, whether or not each PE in it had to wait.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import NAMES, Kind, is_kind, is_op
from pgaslab.analysis.tables import close_open_phases
from pgaslab.records import WRITES, Op
from pgaslab.telemetry.tables import Trace

#: A wait of PE `pe` for the posts to `channel`. `worked` is the PE's own work until `start`.
WAITS = np.dtype(
    [(name, "f8") for name in ("start", "end", "stalled", "worked")]
    + [(name, "i4") for name in ("pe", "channel", "op", "file", "line")]
)
#: At time `at`, PE `pe` did what the waits on `channel` need: it arrived, signalled or unlocked.
POSTS = np.dtype([("at", "f8"), ("pe", "i4"), ("channel", "i4")])
TAKES = (Op.SET_LOCK, Op.UPC_LOCK)
ATTEMPTS = (Op.TEST_LOCK, Op.UPC_LOCK_ATTEMPT)
RELEASES = (Op.CLEAR_LOCK, Op.UPC_UNLOCK)
_WORD = ["peer", "allocation", "offset"]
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
    posts: NDArray[Any]

    def worked(self, pe: int, times: NDArray[Any]) -> NDArray[np.float64]:
        """PE `pe`'s own work until each of `times`."""
        waits = self.waits[pe]
        edges = np.maximum.accumulate(np.column_stack([waits["start"], waits["end"]]).ravel())
        return np.asarray(np.interp(times, edges, np.repeat(waits["worked"], 2)))


def timeline(trace: Trace, events: bool = True) -> Timeline:
    """Follow a run's barriers, and with `events` its other waits."""
    table, posts = _barriers(trace, trace.events if events else None)
    if events:
        others, more = _other_waits(trace.events, int(table["channel"].max(initial=0)) + 1)
        table, posts = np.concatenate([table, others]), np.concatenate([posts, more])
    table = table[np.lexsort((table["start"], table["pe"]))]
    n, lanes = len(trace.traffic), []
    for pe, waits in enumerate(np.split(table, np.searchsorted(table["pe"], np.arange(1, n)))):
        began, ended = trace.spans.get(pe, (0, trace.seconds))
        lane: NDArray[Any] = np.zeros(len(waits) + 2, WAITS)
        lane["pe"], lane["channel"] = pe, -1
        lane[1:-1] = waits
        lane["start"][[0, -1]] = lane["end"][[0, -1]] = began, max(ended, lane["end"].max())
        gaps = lane["start"][1:] - np.maximum.accumulate(lane["end"])[:-1] - lane["stalled"][1:]
        lane["worked"][1:] = np.cumsum(np.maximum(gaps, 0))
        lanes.append(lane)
    return Timeline(lanes, posts)


def _as_waits(rows: NDArray[Any], **columns: Any) -> NDArray[Any]:
    waits: NDArray[Any] = np.zeros(len(rows), WAITS)
    for name in ("pe", "file", "line"):
        waits[name] = rows[name]
    for name, column in columns.items():
        waits[name] = column
    return waits


def _as_posts(at: NDArray[Any], pe: NDArray[Any], channel: NDArray[Any]) -> NDArray[Any]:
    posts: NDArray[Any] = np.empty(len(at), POSTS)
    posts["at"], posts["pe"], posts["channel"] = at, pe, channel
    return posts


def _barriers(trace: Trace, events: NDArray[Any] | None) -> tuple[NDArray[Any], NDArray[Any]]:
    phases, passed = close_open_phases(trace, trace.phases), ~np.isnan(trace.phases["leave"])
    op = np.where(phases["line"], Op.BARRIER_ALL, Op.END)
    waits = _as_waits(phases, start=phases["arrive"], end=departures(phases), op=op)
    waits["channel"] = np.where(passed, phases["phase"], -1)
    if events is None:
        # The other waits are not followed, but are left out of the work all the same.
        waits["stalled"] = phases["stalled"] + phases["blocked"]
    else:
        # A phase's stalls include those before its other waits, which have them too.
        stalls = events[events["stalled"] > 0]
        keys = number_rows(*(np.concatenate([phases[k], stalls[k]]) for k in ("phase", "pe")))
        earlier = np.bincount(keys[len(phases) :], stalls["stalled"], len(phases))
        waits["stalled"] = np.maximum(phases["stalled"] - earlier[: len(phases)], 0)
        # A wait that was cancelled is no event, but its phase has the time.
        for k in np.flatnonzero(~passed):
            own = events[
                (events["pe"] == phases["pe"][k]) & (events["phase"] == phases["phase"][k])
            ]
            own = own[is_wait(own["op"])]
            waits["stalled"][k] += max(phases["blocked"][k] - (own["end"] - own["start"]).sum(), 0)
    return waits, _as_posts(_ready(phases, events), phases["pe"], phases["phase"])[passed]


def _ready(phases: NDArray[Any], events: NDArray[Any] | None) -> NDArray[Any]:
    """When each row's PE let the others go: at its `upc.notify`, if it made one."""
    ready = phases["arrive"].copy()
    if events is not None and len(notifies := events[events["op"] == Op.UPC_NOTIFY]):
        keys = number_rows(*(np.concatenate([phases[k], notifies[k]]) for k in ("phase", "pe")))
        rows = keys[len(phases) :]
        ready[rows[rows < len(phases)]] = notifies["start"][rows < len(phases)]
    return ready


def _other_waits(events: NDArray[Any], first: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give each wait a channel, from `first` up. The members of a collective share theirs."""
    rows = events[is_wait(events["op"])]
    ops, channels = rows["op"], first + np.arange(len(rows))
    together = is_kind(ops, *_COLLECTIVE_KINDS)
    calls = rows[together]
    sequence = _ranks(number_rows(calls["pe"], calls["op"], calls["team"]))
    channels[together] = first + len(rows) + number_rows(calls["op"], calls["team"], sequence)
    posts = [_as_posts(calls["start"], calls["pe"], channels[together])]

    def post(causes: NDArray[Any], waits: NDArray[Any]) -> None:
        posts.append(_as_posts(causes["start"], causes["pe"], channels[waits]))

    # Chance decides the order in which PEs get a lock, so only a wait that took place counts.
    takes, releases = np.flatnonzero(is_op(ops, *TAKES)), rows[is_op(ops, *RELEASES)]
    found = latest(releases, rows[takes], _WORD, _WORD)
    post(releases[found[found >= 0]], takes[found >= 0])
    if len(flags := np.flatnonzero(ops == Op.WAIT_UNTIL)):
        watched = np.isin(events["allocation"], np.unique(rows["allocation"][flags]))
        writes = events[watched & is_op(events["op"], *WRITES) & (events["pe"] != events["peer"])]
        writes = writes[np.argsort(writes["start"], kind="stable")]
        awaiting = _pair_off(writes, rows[flags])
        post(writes[awaiting >= 0], flags[awaiting[awaiting >= 0]])
        exact, near = (latest(writes, rows[flags], key, key) for key in (_WORD, _WORD[:2]))
        paired = np.isin(np.arange(len(flags)), awaiting)
        found = np.where(exact < 0, near, np.where(paired, -1, exact))
        post(writes[found[found >= 0]], flags[found >= 0])
    waits = _as_waits(rows, start=rows["start"], end=rows["end"], op=ops, channel=channels)
    waits["stalled"] = rows["stalled"]
    return waits, np.concatenate(posts)


def _ranks(keys: NDArray[Any]) -> NDArray[Any]:
    """For each key, how many like it come before it."""
    return pd.Series(keys).groupby(keys).cumcount().to_numpy()


def _pair_off(writes: NDArray[Any], waits: NDArray[Any]) -> NDArray[Any]:
    """For each write to a flag, the index of the wait that is for it, or -1.

    Where a flag is written m times for each wait, the first wait is for the first m writes, and
    so on. That holds even if the waiter came too late to have to wait.
    """
    keys = number_rows(*(np.concatenate([writes[name], waits[name]]) for name in _WORD))
    written, awaited = keys[: len(writes)], keys[len(writes) :]
    counts = np.bincount(awaited, minlength=len(keys))
    each, rest = np.divmod(np.bincount(written)[written], np.maximum(counts[written], 1))
    even = (counts[written] > 0) & (rest == 0)
    place = (counts.cumsum() - counts)[written] + _ranks(written) // np.maximum(each, 1)
    return np.where(even, np.argsort(awaited, kind="stable")[place * even], -1)


def critical_path(trace: Trace) -> pd.DataFrame:
    """Make the table of `Run.critical_path`."""
    path = follow(timeline(trace, events=not trace.dropped))
    return path.assign(
        via=np.where(path["via"] > 0, NAMES[path["via"].to_numpy()], ""),
        file=np.array(trace.files, object)[path["file"].to_numpy()],
    )


def follow(run: Timeline) -> pd.DataFrame:
    """Find the longest chain of own work, by replaying the waits with a core for every PE."""
    posts, waits, n = run.posts, np.concatenate(run.waits), len(run.waits)
    posted = np.zeros(len(posts))
    for pe in range(n):
        own = posts["pe"] == pe
        posted[own] = run.worked(pe, posts["at"][own])
    order = np.argsort(np.concatenate([posts["at"], waits["end"]]), kind="stable")
    columns = [np.concatenate([posts[name], waits[name]])[order] for name in ("pe", "channel")]
    columns.append(np.concatenate([posted, waits["worked"]])[order])
    # A PE's time in the replay is its own work, and the `idle` time that its waits have added.
    # Its `chain` is the last wait that held it up, the post that ended it, and the poster's chain.
    idle, chains, count = [0.0] * n, [-1] * n, len(posts)
    links: list[tuple[int, int, int]] = []
    ready: dict[int, tuple[float, int, int]] = {}
    for k, pe, channel, worked in zip(order.tolist(), *(c.tolist() for c in columns), strict=True):
        now, last = worked + idle[pe], ready.get(channel)
        if k < count:
            if last is None or now > last[0]:
                ready[channel] = now, k, chains[pe]
        elif last is not None and last[0] > now + 1e-12:
            idle[pe], chains[pe] = last[0] - worked, len(links)
            links.append((k - count, last[1], last[2]))
    pe = max(range(n), key=lambda pe: (run.waits[pe]["worked"][-1] + idle[pe], -chains[pe]))
    end, worked = float(waits["end"].max()), run.waits[pe]["worked"][-1]
    chain, steps = chains[pe], []
    while chain >= 0:
        wait, post, chain = links[chain]
        _, _, _, before, _, _, op, file, line = waits[wait].item()
        at, by, _ = posts[post].item()
        steps.append((pe, at, end, max(worked - before, 0), op, file, line))
        pe, end, worked = by, at, posted[post]
    steps.append((pe, 0.0, end, worked, 0, 0, 0))
    return pd.DataFrame(steps[::-1], columns=["pe", "start", "end", "work", "via", "file", "line"])
