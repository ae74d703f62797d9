"""Proves, from the PEs' published states, that a run cannot go on."""

from __future__ import annotations

import time

from pgaslab.errors import PgasError
from pgaslab.host.cluster import Cluster
from pgaslab.host.diagnosis import diagnose
from pgaslab.host.host import Host
from pgaslab.records import Op, Status
from pgaslab.telemetry.tables import PEState

#: After an error, how long other PEs get to meet it too, and so to be named in its message.
LATECOMER_SECONDS = 0.5


def same_waits(before: list[PEState], now: list[PEState]) -> bool:
    """Tell whether these are the same PEs, none of which has left its wait in between."""
    return [(s.pe, s.transitions) for s in before] == [(s.pe, s.transitions) for s in now]


def polled_again(before: list[PEState], now: list[PEState]) -> bool:
    """Tell whether each of the `same_waits` has found its condition false since `before`.

    The first poll that is counted afterwards may have begun earlier, so it takes two.
    """
    return all(new.polls >= old.polls + 2 for old, new in zip(before, now, strict=True))


class DeadlockDetector:
    """Looks at one run. With `open_flags`, somebody outside the job may yet set a flag."""

    def __init__(self, host: Host | Cluster, open_flags: bool = False) -> None:
        self._host, self._open_flags = host, open_flags
        self._before: list[PEState] = []
        self._mismatch_seen: float | None = None

    def check(self) -> PgasError | None:
        """Look once, and give the error if a deadlock or a mismatch is now proved."""
        states = self._host.states()
        if any(state.run != self._host.run for state in states):
            return None
        if self._mismatched(states) or self._deadlocked(states):
            return diagnose(self._host, states)
        return None

    def _mismatched(self, states: list[PEState]) -> bool:
        if not any(state.mismatched and state.call for state in states):
            return False
        if self._mismatch_seen is None:
            self._mismatch_seen = time.monotonic()
        return time.monotonic() - self._mismatch_seen > LATECOMER_SECONDS

    def _deadlocked(self, states: list[PEState]) -> bool:
        """Tell whether every living PE found its condition false at a time when all were waiting.

        From then on nobody was left to change anything: a PE completes its transfers before it
        says that it has one thread, and no control message between hosts was on its way.
        """
        living = _living(states)
        if not living or not all(map(self._helpless, living)):
            self._before = []
            return False
        if same_waits(self._before, living):
            return polled_again(self._before, living)
        # Read again, so that every count of polls is from after all were seen waiting.
        again = _living(self._host.states())
        # A message to a dead PE is never delivered.
        in_flight = sum(state.packets for state in again) if len(again) == len(states) else 0
        self._before = again if same_waits(living, again) and not in_flight else []
        return False

    def _helpless(self, state: PEState) -> bool:
        if state.status is not Status.WAITING or not state.single_threaded or state.call is None:
            return False
        if state.call.op == Op.PAUSE:
            return False
        return not (self._open_flags and state.call.op == Op.WAIT_UNTIL)


def _living(states: list[PEState]) -> list[PEState]:
    return [state for state in states if state.status is not Status.DEAD]
