"""The causes of waiting: uneven work, a contended lock, and work that is done in turn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import NAMES, is_op
from pgaslab.analysis.latency import across_network, link_of
from pgaslab.analysis.timeline import (
    ATTEMPTS,
    RELEASES,
    TAKES,
    Timeline,
    departures,
    follow,
    latest,
    number_rows,
    own_work,
)
from pgaslab.analysis.wording import Advice, advice, name_places, name_variable, places_of, quoted
from pgaslab.records import Op
from pgaslab.telemetry.tables import Place, Trace, name_pes
from pgaslab.units import format_duration

#: A cause that costs a smaller share of the run is not reported.
MIN_SHARE = 0.1
_MIN_COLLISIONS = 50


@dataclass(frozen=True)
class Noise:
    """How much equal work may differ by chance: as a ratio, and in seconds."""

    ratio: float
    in_a_phase: float
    in_a_run: float


QUIET, OVERSUBSCRIBED = Noise(1.4, 0.003, 0.015), Noise(2.0, 0.02, 0.04)


class Work:
    """The phases that every PE finished, with a row for each and a column for each PE."""

    def __init__(self, trace: Trace) -> None:
        n = len(trace.traffic)
        phases = trace.phases[~np.isnan(trace.phases["leave"])]
        _, rows, counts = np.unique(phases["phase"], return_inverse=True, return_counts=True)
        whole = phases[counts[rows] == n]
        self.phases = whole[np.lexsort((whole["pe"], whole["phase"]))].reshape(-1, n)
        self.own = own_work(self.phases)
        busy = self.phases["arrive"] - self.phases["start"] - self.phases["blocked"]
        #: The part of `own` that was spent outside transfers.
        self.computing = self.own * np.clip(
            1 - self.phases["moving"] / np.maximum(busy, 1e-12), 0, 1
        )
        left = departures(self.phases.ravel()).reshape(-1, n)
        self.waited = left - self.phases["arrive"] + self.phases["blocked"]
        #: How long the run would take if PEs waited only at barriers, and never for a core.
        self.seconds = float(self.own.max(axis=1).sum())
        oversubscribed = self.phases["stalled"].sum() > MIN_SHARE * self.own.sum()
        self.noise = OVERSUBSCRIBED if oversubscribed else QUIET

    def matters(self, seconds: float) -> bool:
        return seconds >= max(self.noise.in_a_run, MIN_SHARE * self.seconds)


def imbalance(trace: Trace, work: Work) -> Iterator[Advice]:
    """Find the barriers at which some PEs had far more to compute than the rest.

    A PE that is late because its data is far away has no more work, and sharing would not help.
    """
    n = len(trace.traffic)
    if n < 2 or not len(work.own):
        return
    ratio = work.noise.ratio
    barriers = number_rows(work.phases["file"][:, 0], work.phases["line"][:, 0])
    weights = np.bincount(barriers, work.own.max(axis=1))
    for barrier in np.flatnonzero(weights >= work.noise.in_a_run):
        phases, own = work.phases[barriers == barrier], work.own[barriers == barrier]
        most = own.max(axis=1, keepdims=True)
        others = (own.sum(axis=1, keepdims=True) - most) / (n - 1)
        late = (own >= (most + others) / 2) & (most >= ratio * others)
        always = own.sum(axis=0) >= ratio * (own.sum() - own.sum(axis=0)) / (n - 1)
        always &= late.mean(axis=0) > 0.5
        late &= always | (most - others >= work.noise.in_a_phase)
        uneven = late.any(axis=1)
        computing = work.computing[barriers == barrier]
        lead = np.where(late, computing, 0).max(axis=1, keepdims=True)
        lead -= (computing.sum(axis=1, keepdims=True) - lead) / (n - 1)
        lead = np.clip(lead, 0, most - others)
        saving = float(lead[uneven].sum()) * (n - 1) / n
        # With `upc.notify`, the others may have had work of their own to do meanwhile.
        waited = work.waited[barriers == barrier].max(axis=1, keepdims=True)
        if not work.matters(float(np.minimum(lead, waited)[uneven].sum())):
            continue
        blame = (late * (own - others)).sum(axis=0)
        pes = np.flatnonzero(blame >= blame.max() / 3).tolist()
        if _untraced_lead(trace, pes) > MIN_SHARE * saving:
            continue
        at = places_of(trace, phases[["file", "line"]][0, pes].tolist())
        code, region = _extra_work(trace, pes)
        extra = float(np.where(late, own, 0).max(axis=1).sum())
        problem = (
            f"{name_pes(pes)} kept the others waiting "
            + (f"for the barrier{name_places(at)}" if at else "until the run's end")
            + (", taking turns" if len(pes) == n else "")
            + f": {format_duration(extra)} of work for the slowest, "
            + f"against a mean of {format_duration(others[uneven].sum())} for the rest."
        )
        if code or region:
            where = f" in region {region!r}" if region else ""
            problem += f" The extra time went to the code{where}{name_places(code)}."
        cure = (
            "Share that work evenly, deal it out in smaller pieces, or give the others "
            "something to do before they wait."
        )
        yield advice("imbalance", saving, pes, code + at, problem, cure)


def _untraced_lead(trace: Trace, pes: list[int]) -> float:
    """How much longer than the others `pes` at least spent on a network, if that was not timed."""
    if trace.traced:
        return 0.0
    link = link_of(trace)
    seconds = trace.calls * link.latency + trace.traffic * link.byte_seconds
    spent = (seconds * across_network(trace)).sum(axis=1)
    return float(spent[pes].mean() - spent.min())


def _extra_work(trace: Trace, pes: list[int]) -> tuple[list[Place], str]:
    """The lines, and the region, in which `pes` spent more time than the other PEs."""
    n, totals = len(trace.traffic), trace.totals
    sign = np.full(n, -1 / max(n - len(pes), 1))
    sign[pes] = 1 / len(pes)

    def leading(op: Op, keys: list[str]) -> list[Any]:
        rows = pd.DataFrame(totals[totals["op"] == op])
        lead = (rows["seconds"] * sign[rows["pe"]]).groupby([rows[key] for key in keys]).sum()
        return list(lead[lead > max(lead.max() / 4, QUIET.in_a_phase)].nlargest(3).index)

    regions = leading(Op.REGION, ["region"])
    lines = places_of(trace, leading(Op.SAMPLE, ["file", "line"]))
    return lines, trace.regions[regions[0]] if regions else ""


def locks(trace: Trace, work: Work, run: Timeline) -> Iterator[Advice]:
    """Find the locks that are held for much of the run, or that are mostly found taken."""
    events = trace.events[is_op(trace.events["op"], *TAKES, *ATTEMPTS, *RELEASES)]
    which = number_rows(events["peer"], events["allocation"], events["offset"])
    order = np.argsort(which, kind="stable")
    edges = np.flatnonzero(np.diff(which[order], prepend=-1, append=-1))
    # Of very many locks, no one is contended enough to matter.
    for k in np.argsort(-np.diff(edges), kind="stable")[:32]:
        if found := _lock(trace, work, run, events[order[edges[k] : edges[k + 1]]]):
            yield found


def _lock(trace: Trace, work: Work, run: Timeline, calls: NDArray[Any]) -> Advice | None:
    n, releases = len(trace.traffic), is_op(calls["op"], *RELEASES)
    failed = is_op(calls["op"], *ATTEMPTS) & (calls["nbytes"] == 0)
    follows = np.append(False, calls["pe"][1:] == calls["pe"][:-1])
    # A PE that polls has been asking since the first of its failed attempts.
    retry = follows & np.roll(failed, 1) & ~releases
    asked = calls["start"][np.maximum.accumulate(np.where(retry, 0, np.arange(len(calls))))]
    taken = np.flatnonzero(~releases & ~failed & np.roll(releases & follows, -1))
    takes, ends = calls[taken], calls[taken + 1]
    takes["start"] = asked[taken]
    collided = latest(ends, takes, ["peer"], ["peer"]) >= 0
    if not collided.any():
        return None
    waits = np.bincount(takes["pe"], (takes["end"] - takes["start"]) * collided, n)
    held = np.zeros(n)
    for pe in np.unique(takes["pe"]).tolist():
        own = takes["pe"] == pe
        held[pe] = (run.worked(pe, ends["start"][own]) - run.worked(pe, takes["end"][own])).sum()
    known = trace.totals[is_op(trace.totals["op"], *RELEASES)]
    sampled = int(is_op(trace.events["op"], *RELEASES).sum())
    scale = max(known["count"].sum() / sampled, 1) if trace.dropped else 1
    waited = scale * waits.max()
    long_held = work.matters(scale * (held.sum() - held.min())) and (
        held.sum() * scale >= work.seconds / 2
    )
    busy = collided.sum() >= max(_MIN_COLLISIONS, len(takes) / 4)
    if not (long_held or busy) or waited < MIN_SHARE * work.seconds:
        return None
    lines, counts = np.unique(takes[["file", "line"]], return_counts=True)
    places = places_of(trace, lines[np.argsort(-counts)[:3]].tolist())
    name = name_variable(trace, int(calls["allocation"][0]))
    pes = np.flatnonzero(held >= held.max() / 4 if long_held else np.bincount(takes["pe"]))
    problem = (
        f"The lock {quoted(name, 'that is taken here')}{name_places(places)} is contended: "
        f"{collided.mean():.0%} of {round(len(takes) * scale):,} requests found it held, and a PE "
        f"waited up to {format_duration(waited)} in all. "
        f"{name_pes(pes.tolist())} held it for {format_duration(scale * held.sum())}."
    )
    cure = (
        "Do the work before taking the lock and hold it only for the update, or use an atomic, "
        "a reduction, or a lock for each part of the data."
    )
    return advice("lock", waited, pes, places, problem, cure, name)


def serial_work(trace: Trace, work: Work, run: Timeline, explained: float) -> Iterator[Advice]:
    """Find a critical path that is far longer than any one PE's work.

    `explained` is the time that contended locks account for.
    """
    path = follow(run)
    length = float(path["work"].sum())
    excess = length - work.seconds - explained
    if not work.matters(excess) or excess < work.seconds * (work.noise.ratio - 1) * 0.8:
        return
    shares = path.groupby("pe")["work"].sum()
    # In order of when each begins its real work, and not of its first moment on the path.
    begun = path["pe"][path.groupby("pe")["work"].cumsum() >= path["pe"].map(shares) / 20]
    pes = [pe for pe in begun.unique().tolist() if shares[pe] >= shares.max() / 4]
    # A PE that polls seems to work, and nobody seems to end its wait.
    if len(pes) < 2:
        return
    # Charge each wait on the path with the work of the PE that it waited for.
    hops = path.assign(work=path["work"].shift()).query("via > 0 and line > 0")
    costs = hops.groupby(["via", "file", "line"])["work"].sum().nlargest(3)
    chief = list(costs[costs >= costs.max() / 4].index)
    places = places_of(trace, [(file, line) for _, file, line in chief])
    calls = " and ".join(dict.fromkeys(f"{NAMES[via]}()" for via, _, _ in chief))
    chain = " → ".join(map(str, pes[:8])) + (" → …" if len(pes) > 8 else "")
    problem = (
        f"The PEs work in turn: the critical path has {format_duration(length)} of work, where the "
        f"busiest PEs alone have {format_duration(work.seconds)}. It runs through PEs "
        f"{chain}, which wait for one another in {calls or 'barriers'}{name_places(places)}."
    )
    cure = (
        "Hand results on earlier or in smaller pieces, so that the stages overlap, and move work "
        "that needs no result to before the wait."
    )
    yield advice("critical-path", excess, pes, places, problem, cure)
