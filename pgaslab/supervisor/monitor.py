"""The one loop that follows a run, decides why it must end, and stops the PEs."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol

from pgaslab.errors import PgasError, RunTimeoutError, StarvedError, lines
from pgaslab.host import Cluster, DeadlockDetector, Host, describe
from pgaslab.host.crashes import Deaths
from pgaslab.host.deadlock import LATECOMER_SECONDS, polled_again, same_waits
from pgaslab.records import Op, Status
from pgaslab.stopwatch import LOOK_SECONDS, WAITING_SECONDS, Stopwatch
from pgaslab.telemetry.tables import PEState

POLL_SECONDS = 0.02
_STATUS_AFTER_SECONDS = 3.0
_STATUS_EVERY_SECONDS = 0.5
#: How long a cancelled PE gets for its `finally` blocks before it counts as stuck.
STOP_SECONDS = 1.2
#: How long a PE gets for an import or a compilation, and a child that the import has started.
_DEFERRAL_SECONDS, _DEFERRAL_CHILD_SECONDS = 120.0, 5.0


class Workers(Protocol):
    """The processes of a run's PEs: a script's own, or a lab's engines."""

    #: How long a PE that has left the user's code may take to report that.
    report_seconds: float

    @property
    def interrupted(self) -> bool:
        """Whether the user has asked for the run to end."""

    @property
    def deaths(self) -> Deaths:
        """The processes that have crashed."""

    def failed(self) -> Collection[int]:
        """The PEs that have reported an exception."""

    def unfinished(self) -> list[int]:
        """The PEs that have yet to end their part, and still may."""

    def wait(self, seconds: float) -> None:
        """Take in what the PEs say, for that long or until there is reason to look at the run."""

    def interrupt_children(self, pe: int) -> None:
        """Send SIGINT to the processes that `pe` has started in this run."""


class Cause(Enum):
    """The first reason for a run's end."""

    FINISHED = auto()
    INTERRUPTED = auto()
    CRASHED = auto()
    FAILED = auto()
    BLOCKED = auto()
    TIMED_OUT = auto()


@dataclass(frozen=True)
class Outcome:
    """How a run ended."""

    cause: Cause
    #: The deadlock or the mismatch of a `BLOCKED` run, or the error of one that `TIMED_OUT`.
    error: PgasError | None = None
    #: The PEs as they were when the run was cancelled.
    states: tuple[PEState, ...] = ()
    #: In words, the same for those that neither failed nor died.
    where: str = ""
    #: The PEs that will stop once they have finished an import or a compilation.
    deferring: tuple[int, ...] = ()


class Monitor:
    """Follows the run that `host` has begun.

    With `open_flags`, somebody outside the job may yet set a flag. `show(seconds, where)` is told
    now and then how long the run has lasted, and after a while where the PEs are. Those seconds
    and the `timeout` go by `clock`. An `allowance` limits the seconds that the PEs compute and
    sleep, which a busy machine does not change.
    """

    def __init__(
        self,
        host: Host | Cluster,
        workers: Workers,
        *,
        timeout: float | None = None,
        allowance: float | None = None,
        open_flags: bool = False,
        show: Callable[[float, str], None] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._host, self._workers = host, workers
        self._timeout, self._show, self._clock = timeout, show, clock
        self._detector = DeadlockDetector(host, open_flags)
        self._allowance, self._stopwatch = allowance, Stopwatch()
        self._began, self._next_reading = clock(), LOOK_SECONDS
        self._next_status = _STATUS_EVERY_SECONDS
        self._proof: PgasError | None = None
        self._limit: tuple[type[RunTimeoutError], float] | None = None
        self._deferring: list[int] = []

    def run(self, give_up: Callable[[], bool]) -> Outcome:
        """Wait for the run's end, and stop the PEs if need be. See `stop` for `give_up`."""
        cause = None
        while cause is None:
            self._workers.wait(POLL_SECONDS)
            cause = self._judge()
        if cause is Cause.FINISHED and not self._workers.unfinished():
            return Outcome(cause)
        if cause in (Cause.CRASHED, Cause.FAILED):
            self._await_latecomers()
        states = self.stop(give_up)
        absent = {*self._workers.failed(), *self._workers.deaths}
        others = [state for state in states if state.pe not in absent]
        where = describe(self._host, others) if others else ""
        error = self._timeout_error(states, where) if cause is Cause.TIMED_OUT else self._proof
        return Outcome(cause, error, tuple(states), where, tuple(self._deferring))

    def _judge(self) -> Cause | None:
        workers = self._workers
        # Asked first, so that a failure or a death that has just ended the run is seen below.
        over = not workers.unfinished()
        if workers.interrupted:
            return Cause.INTERRUPTED
        if workers.failed():
            return Cause.FAILED
        if workers.deaths:
            return Cause.CRASHED
        if over:
            return Cause.FINISHED
        states = self._states()
        if any(state.status is Status.FAILED for state in states):
            return Cause.FAILED
        # A script's PE may leave by `os._exit(0)`. That is a crash only if the others need it.
        living = [state for state in states if state.status is not Status.DEAD]
        some_left = len(living) < len(states) == self._host.n
        if some_left and all(state.call and state.call.op == Op.END for state in living):
            return Cause.FINISHED
        self._proof = self._detector.check()
        if self._proof is not None:
            return Cause.CRASHED if some_left else Cause.BLOCKED
        elapsed = self._clock() - self._began
        self._update_status(elapsed)
        self._limit = self._limit_passed(elapsed)
        return Cause.TIMED_OUT if self._limit else None

    def _limit_passed(self, elapsed: float) -> tuple[type[RunTimeoutError], float] | None:
        """Give the error and the seconds of a limit that the run has passed."""
        if self._timeout is not None and elapsed > self._timeout:
            return RunTimeoutError, self._timeout
        if self._allowance is None or elapsed < self._next_reading:
            return None
        self._next_reading = elapsed + LOOK_SECONDS
        self._stopwatch.note(self._host.readings())
        if self._stopwatch.computed + self._stopwatch.slept > self._allowance:
            return RunTimeoutError, self._allowance
        backstop = self._allowance + WAITING_SECONDS
        return (StarvedError, backstop) if elapsed > backstop else None

    def _states(self) -> list[PEState]:
        """The states of the PEs that have begun this run."""
        return [state for state in self._host.states() if state.run == self._host.run]

    def _update_status(self, elapsed: float) -> None:
        if self._show is None or elapsed < self._next_status:
            return
        self._next_status = elapsed + _STATUS_EVERY_SECONDS
        self._show(elapsed, describe(self._host) if elapsed >= _STATUS_AFTER_SECONDS else "")
        # The answers are for the next status.
        if elapsed >= _STATUS_AFTER_SECONDS - 2 * _STATUS_EVERY_SECONDS:
            self._host.ask()

    def _await_latecomers(self) -> None:
        """Wait until every PE has ended, or has found that it must go on waiting.

        Cancelling sooner would blame one PE for an error that all are about to meet.
        """
        deadline = time.monotonic() + LATECOMER_SECONDS
        before: list[PEState] = []
        while self._workers.unfinished() and time.monotonic() < deadline:
            states = self._states()
            waiting = [state for state in states if state.status is Status.WAITING]
            if not same_waits(before, waiting):
                before = waiting
            running = any(state.status is Status.RUNNING for state in states)
            if len(states) == self._host.n and not running and polled_again(before, waiting):
                return
            self._workers.wait(POLL_SECONDS)

    def stop(self, give_up: Callable[[], bool], await_imports: bool = False) -> list[PEState]:
        """Cancel the run until every PE has stopped or is stuck, and give where each one was.

        The wait is cut short once `give_up()`. With `await_imports`, it goes on for a PE that is
        finishing an import or a compilation.
        """
        states = self._host.states()
        self._host.ask()
        began = time.monotonic()
        signalled: set[int] = set()
        while unfinished := self._workers.unfinished():
            self._host.cancel()
            self._workers.wait(POLL_SECONDS)
            waited = time.monotonic() - began
            running = [s for s in self._states() if s.status is Status.RUNNING]
            self._deferring = [s.pe for s in running if s.deferring and waited < _DEFERRAL_SECONDS]
            for state in running:
                # A PE in `os.system` ignores SIGINT. In a terminal, its child would get one too.
                patience = _DEFERRAL_CHILD_SECONDS if state.deferring else STOP_SECONDS / 2
                if waited > patience and state.pe not in signalled:
                    signalled.add(state.pe)
                    states = self._with_lines(states)
                    self._workers.interrupt_children(state.pe)
            # Only a PE that is still in the user's code can be stuck. The rest are just slow.
            slow = {*unfinished} - {state.pe for state in running}
            expected = (slow and waited < self._workers.report_seconds) or (
                await_imports and self._deferring
            )
            if (waited > STOP_SECONDS and not expected) or (waited > 0.2 and give_up()):
                break
        self._host.cancel()
        return self._with_lines(states)

    def _with_lines(self, before: list[PEState]) -> list[PEState]:
        """Add each running PE's line, which it tells when asked, or else as it stops."""
        states = []
        for then, now in zip(before, self._host.states(), strict=True):
            if then.status is Status.RUNNING:
                responsive = now.responsive or now.status is not Status.RUNNING
                then = replace(then, place=now.place or then.place, responsive=responsive)
            states.append(then)
        return states

    def _timeout_error(self, states: list[PEState], where: str) -> RunTimeoutError:
        running = [state.pe for state in states if state.status is Status.RUNNING]
        waiting = [state.pe for state in states if state.status is Status.WAITING]
        assert self._limit is not None
        kind, seconds = self._limit
        message = lines(f"the run passed its limit of {seconds:g} s.", where)
        return kind(message, running or waiting or [state.pe for state in states])
