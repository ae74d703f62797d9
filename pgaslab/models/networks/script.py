"""A run's records as steps for each PE: its work, its transfers and what it waited for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.models.networks.causes import RELEASES, TAKES, flag_causes, lock_causes
from pgaslab.models.networks.collectives import Collective, Member
from pgaslab.models.networks.simulation import Action, Step
from pgaslab.models.networks.unrecorded import FETCHES, MOVES, calls_of, missing_steps
from pgaslab.records import Op, OpFlag, ops_with
from pgaslab.telemetry.tables import EVENTS, Trace

_COLLECTIVES = tuple({*ops_with(OpFlag.COLLECTIVE)} - {Op.UPC_READ, Op.UPC_WRITE, Op.UPC_FILE})
_WAITS = (*_COLLECTIVES, *TAKES, *RELEASES, Op.WAIT_UNTIL, Op.UPC_NOTIFY)
_STEPS = (Op.STEP_GET, Op.STEP_SIGNAL)
#: Calls that take as long on any network, though the records do not count them as work.
_LOCAL = (Op.UPC_ALLOC, Op.UPC_FREE, Op.UPC_READ, Op.UPC_WRITE, Op.UPC_FILE)
#: By how much two PEs' clocks may differ, on one host and on several.
_SKEWS = 1e-6, 1e-3
_BATCH = 4096
_FETCHES, _NON_BLOCKING = frozenset(FETCHES), frozenset((Op.PUT_NBI, Op.GET_NBI))


class Scripts:
    """The steps of a finished run whose PE k is on node `places[k]`, with work times `compute`.

    `summed` is the number of calls that compiled loops only counted, `unseen_bytes` those of
    transfers that have no event, and `lost_phases` the phases that not every PE has a record of.
    """

    def __init__(self, trace: Trace, places: Sequence[int], compute: float) -> None:
        n, self._compute = len(places), compute
        closed = trace.phases[~np.isnan(trace.phases["leave"])]
        numbers, counts = np.unique(closed["phase"], return_counts=True)
        numbers = numbers[counts == n]
        if not len(numbers):
            raise ValueError("The run kept no phase of all its PEs. Run it with more --events.")
        phases = closed[np.isin(closed["phase"], numbers)]
        self._phases = phases[np.lexsort((phases["phase"], phases["pe"]))].reshape(n, -1)
        self.lost_phases = (len(closed) + trace.dropped_phases) // n - len(numbers)

        events = trace.events[np.isin(trace.events["phase"], numbers)]
        events["phase"] = numbers.searchsorted(events["phase"])
        ops, nodes = events["op"], np.asarray(places)
        moves = np.isin(ops, MOVES)
        self._events, self._calls = events, calls_of(trace, events, not trace.dropped)
        self._on_node = moves & (nodes[events["pe"]] == nodes[events["peer"]])
        self.summed = int(self._calls[(self._calls > 1) & ~self._on_node].sum())
        ordering = np.isin(ops, (Op.QUIET, Op.FENCE))
        self._followed = moves & (events["pe"] != events["peer"]) | ordering | np.isin(ops, _WAITS)

        unseen = self._phases["moving"] - self._seconds_in(moves | ordering)
        self._missing = missing_steps(
            trace, events, self._calls, np.where(unseen > 1e-9, unseen, 0)
        )
        lost = (step for steps in self._missing.values() for step in steps)
        self.unseen_bytes = int(
            sum(step.amount for step in lost if step.action is not Action.ROUND_TRIPS)
        )
        busy = self._phases["arrive"] - self._phases["start"] - self._phases["stalled"]
        away = self._phases["blocked"] + self._phases["moving"]
        self._work = np.maximum(
            busy - away + self._seconds_in(self._on_node | np.isin(ops, _LOCAL)), 0
        )

        skew = _SKEWS[len({binding.host for binding in trace.bindings}) > 1]
        self._causes, locks = flag_causes(events, skew), lock_causes(events)
        self._awaited = {row for rows in self._causes.values() for row in rows}
        self._causes |= locks
        self._next_holders = {
            release: int(events["pe"][take]) for take, (release,) in locks.items()
        }
        self._collectives: dict[Hashable, Collective] = {}
        self._joined: dict[int, Collective] = {}
        for pe in range(n):
            self._join(pe)
        if not trace.dropped:
            self._share_out_scans(trace.deliveries, numbers)

    def _share_out_scans(self, deliveries: NDArray[Any], numbers: NDArray[Any]) -> None:
        """Divide what UPC's prefix reductions delivered in each phase among that phase's."""
        op, scans = Op.UPC_ALL_PREFIX_REDUCE, defaultdict(list)
        for row in np.flatnonzero((self._events["op"] == op) & (self._events["pe"] == 0)).tolist():
            scans[int(numbers[self._events["phase"][row]])].append(self._joined[row])
        sums: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
        given = deliveries[deliveries["op"] == op][["phase", "peer", "pe", "nbytes"]]
        for phase, target, source, nbytes in given.tolist():
            sums[phase][target, source] += nbytes
        for phase, calls in scans.items():
            share = {pair: nbytes // len(calls) for pair, nbytes in sums[phase].items()}
            for call in calls:
                call.delivered = share

    def _seconds_in(self, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The time that some of the events took, by PE and phase."""
        events, table = self._events[mask], np.zeros(self._phases.shape)
        np.add.at(table, (events["pe"], events["phase"]), events["end"] - events["start"])
        return table

    def _join(self, pe: int) -> None:
        """Make a PE a member of its barriers and collectives."""
        events, phases = self._events, self._phases[pe]
        own = events["pe"] == pe
        steps = events[own & np.isin(events["op"], _STEPS)]
        starts, listed = np.ascontiguousarray(steps["start"]), steps[["op", "peer", "nbytes"]]
        calls_so_far: Counter[Hashable] = Counter()

        def join(key: Hashable, op: int, member: Member) -> Collective:
            collective = self._collectives.setdefault(key, Collective(key, op))
            collective.members[pe] = member
            return collective

        rows = np.flatnonzero(own & np.isin(events["op"], _COLLECTIVES))
        calls = events[["op", "phase", "nbytes", "team", "is_root", "peer"]][rows].tolist()
        spans = starts.searchsorted(np.column_stack([events["start"][rows], events["end"][rows]]))
        for row, (op, phase, nbytes, team_id, is_root, peer), (a, b) in zip(
            rows, calls, spans.tolist(), strict=True
        ):
            team = phase, op, team_id
            calls_so_far[team] += 1
            member = Member(nbytes, bool(is_root), listed[a:b].tolist(), peer)
            self._joined[int(row)] = join((*team, calls_so_far[team]), op, member)
        firsts = starts.searchsorted(phases["arrive"]).tolist()
        stops = steps["phase"].searchsorted(np.arange(len(phases)), "right").tolist()
        for phase, (a, b) in enumerate(zip(firsts, stops, strict=True)):
            join(phase, Op.BARRIER_ALL, Member(steps=listed[a:b].tolist() if a < b else ()))

    def _timeline(self, pe: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]:
        """A PE's calls in order, their rows (-1 for a barrier), and the work before each."""
        phases = self._phases[pe]
        rows = np.flatnonzero(self._followed & (self._events["pe"] == pe))
        calls = self._events[rows]
        calls["start"] = np.where(self._on_node[rows], calls["end"], calls["start"])
        stalls = np.where(np.isin(calls["op"], _WAITS), calls["stalled"], 0)
        ends: NDArray[Any] = np.zeros(len(phases), EVENTS)
        ends["op"], ends["phase"] = Op.BARRIER_ALL, np.arange(len(phases))
        ends["start"] = ends["end"] = phases["arrive"]
        rest = phases["stalled"] - np.bincount(calls["phase"], stalls, len(phases))

        order = np.argsort(np.concatenate([calls["phase"], ends["phase"]]), kind="stable")
        calls = np.concatenate([calls, ends])[order]
        rows = np.concatenate([rows, np.full(len(ends), -1)])[order]
        stalls = np.concatenate([stalls, np.maximum(rest, 0)])[order]
        phase = calls["phase"]
        free = np.maximum(np.maximum.accumulate([0, *calls["end"][:-1]]), phases["start"][phase])
        gaps = np.maximum(calls["start"] - free, 0)
        # A wait's event says for how long the PE was descheduled since the wait before.
        waits = np.isin(calls["op"], _WAITS)
        interval: NDArray[Any] = np.cumsum(waits) - waits
        gaps = _shrunk(gaps, interval, np.bincount(interval, gaps - stalls))
        return calls, rows, _shrunk(gaps, phase, self._work[pe]) * self._compute

    def of(self, pe: int) -> Iterator[Step]:
        """One PE's steps, made as they are needed."""
        calls, rows, works = self._timeline(pe)
        fields, notified = calls[["op", "peer", "nbytes", "phase"]], False
        for at in range(0, len(rows), _BATCH):
            piece = (column[at : at + _BATCH].tolist() for column in (fields, rows, works))
            for (op, peer, nbytes, phase), row, work in zip(*piece, strict=True):
                if work:
                    yield Step(Action.WORK, amount=work)
                if row >= 0 and op != Op.UPC_NOTIFY:
                    yield from self._call(pe, row, op, peer, nbytes)
                    continue
                barrier = self._collectives[phase]
                yield from self._missing.pop((pe, phase), ())
                if notified:
                    yield barrier.leave(pe)
                else:
                    yield Step(Action.QUIET)
                    yield from barrier.script(pe) if row < 0 else [barrier.arrive()]
                notified = row >= 0

    def _call(self, pe: int, row: int, op: int, peer: int, nbytes: int) -> Iterator[Step]:
        if Op(op).has(OpFlag.READS | OpFlag.WRITES):
            token, blocks = row if row in self._awaited else None, op not in _NON_BLOCKING
            if op in _FETCHES and blocks and self._calls[row] > 1:
                yield Step(Action.ROUND_TRIPS, peer, int(self._calls[row]) - 1)
            yield Step(Action.GET if op in _FETCHES else Action.PUT, peer, nbytes, token, blocks)
        elif op == Op.QUIET:
            yield Step(Action.QUIET)
        elif op in RELEASES:
            yield Step(Action.QUIET)
            if row in self._next_holders:
                yield Step(Action.SEND, self._next_holders[row], 0, row)
            yield Step(Action.ROUND_TRIPS, peer, 1)
        elif row in self._joined:
            yield from self._joined[row].script(pe)
        else:
            if op in TAKES:
                yield Step(Action.ROUND_TRIPS, peer, 1)
            yield from (Step(Action.AWAIT, token=cause) for cause in self._causes.get(row, ()))


def _shrunk(gaps: NDArray[Any], groups: NDArray[Any], most: NDArray[Any]) -> NDArray[np.float64]:
    """Scale each group of gaps down, if need be, to add up to its entry in `most`."""
    sums = np.bincount(groups, gaps)
    return np.asarray(gaps * np.clip(most / np.where(sums > 0, sums, 1), 0, 1)[groups])
