"""A script's run from start to end: its processes, their output, and its exit status."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pgaslab.cli import verdicts
from pgaslab.cli.relay import Relay, share_a_file
from pgaslab.cli.verdicts import Verdict
from pgaslab.engine.script import Program
from pgaslab.host import Host
from pgaslab.launch.script import ScriptWorkers
from pgaslab.supervisor import Monitor
from pgaslab.telemetry.recorder import POLL_SECONDS

if TYPE_CHECKING:
    from pgaslab.cli.tracing import Tracing


class Job:
    """One run of `program` on all the PEs of `host`."""

    def __init__(self, host: Host, program: Program, *, timeout: float | None, label: bool) -> None:
        self._host, self._program = host, program
        self._timeout, self._label = timeout, label
        self._checker = None
        if program.check:
            from pgaslab.checker import Checker

            self._checker = Checker(host.n)
        self._workers = ScriptWorkers(host)
        #: The signals that the launcher has had.
        self._signals: list[int] = []

    def run(self, tracing: Tracing | None = None) -> int:
        """Run the program to its end, report any fault on stderr, and return the exit status."""
        workers = self._workers
        with self._catching_signals():
            try:
                workers.start(self._program, merged=share_a_file())
                outputs = [process.outputs for process in workers.processes]
                on_output = tracing.keep_output if tracing else None
                relay = Relay(outputs, workers.prompting, self._interrupt, self._label, on_output)
                with self._draining(tracing):
                    verdict = self._supervise(relay)
            finally:
                workers.close()
            check, error = None, verdict.message if verdict.status else None
            if self._checker:
                self._checker.follow(self._host)
                allocations = {each.id: each for each in self._host.allocations()}
                main = "" if self._program.source is None else os.path.abspath(self._program.name)
                check = self._checker.finish(allocations, main)
                verdict = verdicts.checked(verdict, check)
            relay.finish(verdict.message)
            while not relay.wait(0.3):
                if self._signals:
                    return verdict.status or 128 + self._signals[0]
        if tracing and not tracing.save(check, error or None):
            return verdict.status or 1
        if relay.failure and not verdict.status:
            return verdicts.lost_output(relay.failure).status
        return verdict.status

    def _supervise(self, relay: Relay) -> Verdict:
        def show(seconds: float, where: str) -> None:
            relay.status = verdicts.status_line(seconds, where)

        workers = self._workers
        monitor = Monitor(
            self._host, workers, timeout=self._timeout, show=show if relay.on_terminal else None
        )
        outcome = monitor.run(self._impatient)
        relay.status = ""
        if self._signals:
            verdict = verdicts.interrupted(self._signals[0], outcome.where)
        elif relay.failure and not workers.failures:
            verdict = verdicts.lost_output(relay.failure)
        else:
            verdict = verdicts.of_outcome(outcome, workers)
        return verdict.noting(verdicts.killed(workers.terminate(self._impatient)))

    @contextmanager
    def _draining(self, tracing: Tracing | None) -> Iterator[None]:
        """Empty the PEs' rings on a thread, since they fill faster than the monitor looks."""
        over, checker = threading.Event(), self._checker

        def drain() -> None:
            while not over.wait(checker.follow(self._host) if checker else POLL_SECONDS):
                if tracing:
                    tracing.recorder.poll()

        thread = threading.Thread(target=drain, name="rings", daemon=True)
        if tracing or checker:
            thread.start()
        try:
            yield
        finally:
            over.set()
            if thread.is_alive():
                thread.join()

    def _impatient(self) -> bool:
        """Tell whether a second Ctrl-C has asked for no more waiting."""
        return len(self._signals) > 1

    def _interrupt(self) -> None:
        self._workers.interrupted = True

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def note(number: int, _: object) -> None:
            self._signals.append(number)
            self._interrupt()

        previous = {each: signal.signal(each, note) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
