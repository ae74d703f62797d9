"""Watches a script's PEs from start to end, and turns whatever goes wrong into a verdict."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import TYPE_CHECKING

from pgaslab.cli import verdicts
from pgaslab.cli.processes import Process, Processes
from pgaslab.cli.relay import Relay, share_a_file
from pgaslab.cli.verdicts import Verdict
from pgaslab.engine.script import Ending, Program
from pgaslab.host import Host, Watch, describe
from pgaslab.records import Op, Status
from pgaslab.telemetry import PEState

if TYPE_CHECKING:
    from pgaslab.cli.checking import Checking
    from pgaslab.cli.tracing import Tracing

_TURN = 0.02
_STATUS_AFTER = 3.0
_STATUS_EVERY = 0.5
#: How long PEs that still run get to answer a question, or to meet the error that another met.
_SETTLING = 0.3
#: How long a cancelled PE gets for its `finally` blocks and exit handlers.
_GRACE = 1.2


class Job:
    """One run of `program` on all the PEs of `host`."""

    def __init__(self, host: Host, program: Program, *, timeout: float | None, label: bool) -> None:
        self._host = host
        self._program = program
        self._timeout = timeout
        self._label = label
        self._processes = Processes()
        #: The signals that the launcher has had, and the PEs' failures, in order of arrival.
        self._signals: list[int] = []
        self._failures: dict[int, Ending] = {}
        self._stalled: list[PEState] = []

    def run(self, tracing: Tracing | None = None) -> int:
        """Run the program to its end, report any fault on stderr, and return the exit status."""
        with self._catching_signals():
            try:
                self._processes.start(self._host, self._program, merged=share_a_file())
                outputs = [process.outputs for process in self._processes]
                hear = tracing.hear if tracing else None
                relay = Relay(outputs, self._prompting, label=self._label, hear=hear)
                if tracing:
                    tracing.start()
                checking = self._start_checking()
                verdict = self._watch(relay)
                relay.status = ""
                a_pe_failed, note = bool(self._failures) and not self._signals, self._stop()
                if a_pe_failed:
                    # PEs that were about to meet the same error have met it by now.
                    verdict = verdicts.failed(self._failures)
                verdict = verdict.noting(note)
            finally:
                self._processes.close()
            check = checking.finish() if checking else None
            if check is not None:
                verdict = verdicts.checked(verdict, check)
            relay.finish(verdict.message)
            while not relay.wait(_SETTLING):
                if self._signals:
                    return verdict.status or 128 + self._signals[0]
        if tracing and not tracing.save(check):
            return verdict.status or 1
        if relay.failure and not verdict.status:
            return verdicts.lost_output(relay.failure).status
        return verdict.status

    def _start_checking(self) -> Checking | None:
        if not self._program.check:
            return None
        from pgaslab.cli.checking import Checking

        return Checking(self._host, self._program)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        previous = {
            number: signal.signal(number, lambda number, _: self._signals.append(number))
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _watch(self, relay: Relay) -> Verdict:
        watch = Watch(self._host)
        started = time.monotonic()
        next_status = started + _STATUS_AFTER
        while True:
            self._turn()
            now = time.monotonic()
            if verdict := self._fault(relay):
                return verdict
            if not self._processes.living():
                return Verdict(0)
            if self._working():
                if self._vanished():
                    if verdict := self._after_vanishing():
                        return verdict
                elif error := watch.check():
                    return verdicts.proved(error)
            if self._timeout is not None and now - started > self._timeout:
                return verdicts.timed_out(self._timeout, self._whereabouts())
            if relay.on_terminal and now > next_status - _STATUS_EVERY:
                if now > next_status:
                    relay.status = verdicts.status_line(now - started, describe(self._host))
                    next_status = now + _STATUS_EVERY
                self._host.ask()

    def _fault(self, relay: Relay) -> Verdict | None:
        if self._signals:
            return verdicts.interrupted(self._signals[0], self._whereabouts())
        if relay.failure:
            return verdicts.lost_output(relay.failure)
        if self._failures:
            self._wait_until(lambda: not self._running(), _SETTLING)
            return verdicts.failed(self._failures)
        if any(process.exit_code for process in self._processes):
            self._wait_until(lambda: not self._running(), _SETTLING)
            return self._crash([process for process in self._processes if process.exit_code])
        return None

    def _after_vanishing(self) -> Verdict | None:
        """A PE left by `os._exit(0)`. That is a fault only if the others cannot do without it."""
        states = self._working_states()
        if all(state.call and state.call.op == Op.END for state in states):
            return Verdict(0)
        before, turns = self._stalled, [state.turn for state in states]
        if not all(state.status == Status.WAITING and state.alone for state in states):
            self._stalled = []
        elif [state.turn for state in before] != turns:
            self._stalled = states
        # A PE that shows as waiting may only have yet to wake, so each must have looked again.
        elif all(now.polls > then.polls + 2 for now, then in zip(states, before, strict=True)):
            return self._crash(self._vanished())
        return None

    def _crash(self, dead: list[Process]) -> Verdict:
        return verdicts.crashed(
            {process.pe: (process.exit_code or 0, process.last_place()) for process in dead}
        )

    def _whereabouts(self) -> str:
        self._host.ask()
        self._wait_until(lambda: all(state.responsive for state in self._host.states()), _SETTLING)
        return describe(self._host)

    def _stop(self) -> str:
        """End the PEs that still live, and say which of them had to be killed."""
        signals = len(self._signals)

        def stopped() -> bool:
            self._host.cancel()
            return not self._processes.living() or len(self._signals) > signals

        self._wait_until(stopped, _GRACE)
        stuck = self._processes.living()
        if not stuck:
            return ""
        self._processes.send_signal(signal.SIGTERM)
        self._wait_until(lambda: not self._processes.living(), _SETTLING)
        return verdicts.killed({process.pe: process.last_place() for process in stuck})

    def _turn(self) -> None:
        """Sleep until a PE speaks or a turn has passed, and take note of what has happened."""
        living = self._processes.living()
        channels = [process.channel for process in living if not process.channel.closed]
        if living:
            # A closed channel means that its process is about to exit.
            wait(channels, _TURN if len(channels) == len(living) else _TURN / 10)
        for process in self._processes.poll():
            if process.ending is None:
                self._host.mark_dead(process.pe)
        for process in self._processes:
            if process.ending and (process.ending.status or process.ending.ends_all):
                self._failures.setdefault(process.pe, process.ending)

    def _wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._turn()

    def _prompting(self) -> bool:
        return any(process.reading for process in self._processes)

    def _working(self) -> list[Process]:
        return [process for process in self._processes.living() if process.ending is None]

    def _working_states(self) -> list[PEState]:
        states = self._host.states()
        return [states[process.pe] for process in self._working()]

    def _running(self) -> bool:
        """Whether any PE can yet do something new, without the help of another."""
        settled = (Status.WAITING, Status.FINISHED)
        return any(state.status not in settled for state in self._working_states())

    def _vanished(self) -> list[Process]:
        return [p for p in self._processes if p.exit_code == 0 and p.ending is None]
