"""Proves, from the PEs' published states, that a run cannot go on."""

from __future__ import annotations

import time

from pgaslab.errors import PgasError
from pgaslab.host.agent import Host
from pgaslab.host.cluster import Cluster
from pgaslab.host.diagnosis import diagnose
from pgaslab.records import Op, Status
from pgaslab.telemetry import PEState

# A mismatch is certain at once. This is only time for more PEs to arrive and be in the message.
_LATECOMERS = 0.3


class Watch:
    """Watches one run. With `open_flags`, somebody outside the job may yet set a flag."""

    def __init__(self, host: Host | Cluster, open_flags: bool = False) -> None:
        self._host, self._open_flags = host, open_flags
        self._before: list[PEState] | None = None
        self._mismatch_seen: float | None = None

    def check(self) -> PgasError | None:
        """Look once, and give the error if a deadlock or a mismatch is now proved."""
        states = self._host.states()
        if any(state.run != self._host.run for state in states):
            return None
        if self._mismatched(states) or self._stuck(states):
            return diagnose(self._host, states)
        return None

    def _mismatched(self, states: list[PEState]) -> bool:
        if not any(state.mismatched and state.call for state in states):
            return False
        if self._mismatch_seen is None:
            self._mismatch_seen = time.monotonic()
        return time.monotonic() - self._mismatch_seen > _LATECOMERS

    def _stuck(self, states: list[PEState]) -> bool:
        """Tell whether every PE found its condition false at a time when all were waiting.

        From then on nobody was left to change anything: a PE completes its transfers before it
        says that it is alone, and no mail between hosts was on its way. A PE's first poll after
        our earlier look may have begun before it, so the proof takes two.
        """
        if not all(map(self._helpless, states)):
            self._before = None
            return False
        before = self._before
        if before is None or [s.turn for s in before] != [s.turn for s in states]:
            # Read again, so that every count of polls is from after all were seen waiting.
            again = self._host.states()
            same = [s.turn for s in again] == [s.turn for s in states]
            self._before = again if same and not sum(s.mail for s in again) else None
            return False
        return all(now.polls >= then.polls + 2 for now, then in zip(states, before, strict=True))

    def _helpless(self, state: PEState) -> bool:
        if state.status is not Status.WAITING or not state.alone or state.call is None:
            return False
        if state.call.op == Op.HOLD:
            return False
        return not (self._open_flags and state.call.op == Op.WAIT_UNTIL)
