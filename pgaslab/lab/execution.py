"""One run on a lab's engines: sending it, taking in its output, and making its result."""

from __future__ import annotations

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from pgaslab.checker import Checker
from pgaslab.engine.messages import CCell, Failure, Reply, Request
from pgaslab.errors import PgasError, lines
from pgaslab.host import Cluster, Host
from pgaslab.host.crashes import Deaths
from pgaslab.lab import reports, sources
from pgaslab.lab.merge import Merger
from pgaslab.lab.screen import labelled
from pgaslab.lab.submission import Submission
from pgaslab.launch.engines import Engines
from pgaslab.launch.output import Display, Text
from pgaslab.results.run import Run
from pgaslab.storage.codec import Description
from pgaslab.supervisor import Cause, Monitor, Outcome
from pgaslab.telemetry.recorder import POLL_SECONDS
from pgaslab.telemetry.tables import name_pes


class Execution:
    """Carries out `submission` and fills in its results. It is the monitor's `Workers`.

    Its trace gets the number `count`, since the host numbers the lab's internal runs too.
    """

    #: An engine may have a large value to send.
    report_seconds = 15.0

    def __init__(
        self, host: Host | Cluster, engines: Engines, submission: Submission, count: int
    ) -> None:
        self._host, self._engines, self._submission = host, engines, submission
        request = self.request = submission.request
        self._number, self._count = host.begin(), count
        self.recorder = None if request.internal else host.recorder(self._number, request.events)
        self.over = False
        self._checker = Checker(host.n) if request.check else None
        self._replies: list[Future[Reply]] = []
        self._merger = Merger(host.n)
        self._printed: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._began = time.monotonic()
        self._deferring: tuple[int, ...] = ()

    def run(self, stopping: threading.Event) -> None:
        """Follow the run to its end. Once the lab is `stopping`, no PE is waited for."""
        submission = self._submission
        monitor = Monitor(
            self._host,
            self,
            timeout=submission.request.timeout,
            allowance=submission.allowance,
            open_flags=submission.request.background,
            show=self._show_status,
            clock=time.monotonic if submission.stepper is None else submission.stepper.clock,
        )
        try:
            self._send()
            outcome = monitor.run(give_up=stopping.is_set)
            self._deferring = outcome.deferring
            submission.replies = self._replies_so_far()
            cut_short = outcome.cause is not Cause.FINISHED or outcome.states or self.deaths
            if cut_short and not self._left_with_success(outcome):
                submission.error = self._error_of(outcome)
            self._finish()
        finally:
            self.over = True

    def await_stragglers(self, waiting: Submission) -> None:
        """Give PEs that have yet to stop more time, for the sake of the run that is `waiting`."""
        if deferring := self._deferring:
            waiting.status = f"Waiting for {name_pes(deferring)} to finish {reports.DEFERRED}."
        Monitor(self._host, self).stop(give_up=lambda: waiting.interrupted, await_imports=True)
        waiting.status = ""
        if not waiting.interrupted:
            self._deferring = ()

    def stuck(self) -> list[int]:
        """The PEs that have not stopped, and have no reason not to."""
        return [pe for pe in self.unfinished() if pe not in self._deferring]

    @property
    def interrupted(self) -> bool:
        return self._submission.interrupted

    @property
    def deaths(self) -> Deaths:
        return self._engines.deaths

    def failed(self) -> list[int]:
        return [pe for pe, reply in self._replies_so_far().items() if reply.failure]

    def unfinished(self) -> list[int]:
        deaths = self.deaths
        if any(isinstance(name, str) for name in deaths):
            # Without the controller, the launcher or a link, no reply can be expected.
            return []
        return [pe for pe, each in enumerate(self._replies) if not each.done() and pe not in deaths]

    def interrupt_children(self, pe: int) -> None:
        self._engines.interrupt_children(pe, time.monotonic() - self._began)

    def wait(self, seconds: float) -> None:
        if self.over:
            time.sleep(seconds)
            return
        submission, deadline = self._submission, time.monotonic() + seconds
        while (pause := deadline - time.monotonic()) > 0:
            woken = submission.wake.wait(self._drain_rings(pause))
            submission.wake.clear()
            if submission.stepper is not None:
                submission.stepper.advance(self._host)
                if submission.stepper.halt and submission.status:
                    submission.status = ""
                    submission.changed.set()
            if all(reply.done() for reply in self._replies):
                return
            if woken:
                break
        if self.recorder is not None:
            self.recorder.poll()
        self._take_output(self._engines.output.read())
        if merged := self._merger.take(time.monotonic()):
            submission.output.extend(merged)
            submission.changed.set()

    def _drain_rings(self, pause: float) -> float:
        """Drain the rings that fill faster than the monitor looks, and give the time to pause."""
        if self._submission.request.events and self.recorder is not None:
            self.recorder.poll()
            pause = min(pause, POLL_SECONDS)
        return pause if self._checker is None else self._checker.follow(self._host)

    def _send(self) -> None:
        request, host = self._submission.request, self._host
        if self._submission.stepper is not None:
            host.release(0)
        self._engines.output.begin()
        message = Request(
            self._number, request.trace, request.task, request.pushed, request.context
        )
        message = replace(message, check=request.check, watch=request.watch, shake=request.shake)
        message = replace(message, rerun=request.rerun)
        idle = replace(message, task=None)
        messages = [message if request.origin in (None, pe) else idle for pe in range(host.n)]
        for pe, piece in enumerate(request.pieces):
            messages[pe] = replace(message, pushed=piece)
        wake = self._submission.wake
        replies = self._replies = self._engines.send(messages)

        def wake_if_last(_: object) -> None:
            if all(reply.done() for reply in replies):
                wake.set()

        for reply in replies:
            reply.add_done_callback(wake_if_last)

    def _replies_so_far(self) -> dict[int, Reply]:
        return {pe: _reply(each) for pe, each in enumerate(self._replies) if each.done()}

    def _take_output(self, outputs: Iterable[tuple[int, Text | Display]]) -> None:
        now = time.monotonic()
        for pe, output in outputs:
            self._merger.add(pe, output, now)
            if isinstance(output, Text):
                self._printed[pe, output.stream].append(output.text)

    def _show_status(self, seconds: float, where: str) -> None:
        """Say where the PEs are, and show the lines that they have begun."""
        parts = [f"Running for {seconds:.0f} s:", where] if where else []
        for pe, text in self._merger.unfinished().items():
            parts.append(labelled([pe], text[-200:], False))
        self._submission.status = lines(*parts)
        self._submission.changed.set()

    def _left_with_success(self, outcome: Outcome) -> bool:
        """Tell whether a C program has ended by `shmem_global_exit(0)`, and all PEs have obeyed."""
        failures = [each.failure for each in self._submission.replies.values() if each.failure]
        return (
            isinstance(self.request.task, CCell)
            and outcome.cause is Cause.FAILED
            and {each.status for each in failures} == {0}
            and not (self.deaths or self.unfinished())
        )

    def _error_of(self, outcome: Outcome) -> BaseException:
        if self.deaths:
            return reports.crashed(self._engines, outcome.where, outcome.states)
        deferring = [pe for pe in self.unfinished() if pe in self._deferring]
        last = reports.aftermath(self.stuck(), deferring)
        if outcome.error is not None:
            return type(outcome.error)(lines(str(outcome.error), last), outcome.error.pes)
        if outcome.cause is Cause.INTERRUPTED:
            return KeyboardInterrupt(lines("the run was interrupted.", outcome.where, last))
        failures = {
            pe: reply.failure for pe, reply in self._submission.replies.items() if reply.failure
        }
        failures = {pe: cause for pe, cause in failures.items() if not cause.is_echo} or failures
        if not failures:
            return PgasError(lines("a PE failed and could not say why.", outcome.where, last))
        if any(failure.kind == "OSError" for failure in failures.values()):
            last = lines(self._engines.output.disk_fault(), last)
        return reports.raised(failures, outcome.where, last)

    def _finish(self) -> None:
        submission, pes = self._submission, range(self._host.n)
        self._take_output(self._engines.output.finish())
        submission.output.extend(self._merger.finish(time.monotonic()))
        submission.values = [_value(submission.replies.get(pe, Reply())) for pe in pes]
        if self.recorder is not None:
            trace = self._engines.job_map.stamp(self.recorder.finish())
            trace = replace(trace, run=self._count, curve=submission.curve)
            if (error := submission.error) is not None:
                trace = replace(trace, error=f"{type(error).__name__}: {error}")
            own = submission.request.files
            if self._checker is not None:
                self._checker.follow(self._host)
                check = self._checker.finish(trace.allocations, *own)
                if submission.written_directly:
                    check.unseen.append("The notebook wrote to the heap during the run.")
                trace = replace(trace, check=check)
            stdout, stderr = (
                ["".join(self._printed[pe, name]) for pe in pes] for name in ("stdout", "stderr")
            )
            texts = sources.texts_of([*own, *trace.files])
            submission.run = Run(
                submission.values, stdout, stderr, trace, texts, shake=submission.request.shake
            )
        if submission.error is not None:
            submission.error.run = submission.run  # type: ignore[attr-defined]


def _reply(answer: Future[Reply]) -> Reply:
    """Take a PE's reply. ipyparallel gives its own errors as results too."""
    result: Any = answer.result()
    if isinstance(result, Reply):
        return result
    kind = getattr(result, "ename", type(result).__name__)
    message = getattr(result, "evalue", str(result))
    return Reply(failure=Failure(kind, message, "", f"{kind}: {message}\n", None))


def _value(reply: Reply) -> Any:
    if reply.value is None:
        return None if reply.description is None else Description(f"<{reply.description}>")
    try:
        return pickle.loads(reply.value)
    except Exception as error:
        return Description(f"<{reply.description}: cannot be unpickled here ({error})>")
