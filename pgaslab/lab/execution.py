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
from pgaslab.engine.messages import Cell, Failure, Reply, Request
from pgaslab.errors import PgasError, lines
from pgaslab.host import Cluster, Host
from pgaslab.host.crashes import Deaths
from pgaslab.lab import reports, sources
from pgaslab.lab.job import Job
from pgaslab.lab.merge import Merger
from pgaslab.lab.screen import labelled
from pgaslab.launch.engines import Engines
from pgaslab.launch.output import Display, Text
from pgaslab.results.run import Run
from pgaslab.storage.codec import Description
from pgaslab.supervisor import Cause, Monitor, Outcome
from pgaslab.telemetry.recorder import POLL_SECONDS
from pgaslab.telemetry.tables import name_pes


class Execution:
    """Carries out `job` and fills in its results. To the monitor, it is the run's `Workers`."""

    #: An engine may have a large value to send.
    report_seconds = 15.0

    def __init__(self, host: Host | Cluster, engines: Engines, job: Job) -> None:
        self._host, self._engines, self._job = host, engines, job
        order = job.order
        self._number = host.begin()
        self.recorder = None if order.aside else host.recorder(self._number, order.events)
        self.over = False
        self._checker = Checker(host.n) if order.check else None
        self._replies: list[Future[Reply]] = []
        self._merger = Merger(host.n)
        self._printed: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._began = time.monotonic()
        self._deferring: tuple[int, ...] = ()

    def run(self, stopping: threading.Event) -> None:
        """Follow the run to its end. Once the lab is `stopping`, no PE is waited for."""
        job = self._job
        monitor = Monitor(
            self._host,
            self,
            timeout=job.order.timeout,
            open_flags=job.order.background,
            show=self._show_status,
            clock=time.monotonic if job.stepper is None else job.stepper.clock,
        )
        try:
            self._send()
            outcome = monitor.run(give_up=stopping.is_set)
            self._deferring = outcome.deferring
            job.replies = self._replies_so_far()
            if outcome.cause is not Cause.FINISHED or outcome.states:
                job.error = self._error_of(outcome)
            self._finish()
        finally:
            self.over = True

    def await_stragglers(self, waiting: Job) -> None:
        """Give PEs that have yet to stop more time, for the sake of the job that is `waiting`."""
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
        return self._job.interrupted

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
        job, deadline = self._job, time.monotonic() + seconds
        while (pause := deadline - time.monotonic()) > 0:
            woken = job.wake.wait(self._drain_rings(pause))
            job.wake.clear()
            if job.stepper is not None:
                job.stepper.advance(self._host)
                if job.stepper.halt and job.status:
                    job.status = ""
                    job.news.set()
            if all(reply.done() for reply in self._replies):
                return
            if woken:
                break
        if self.recorder is not None:
            self.recorder.poll()
        self._take_output(self._engines.output.read())
        if said := self._merger.take(time.monotonic()):
            job.said.extend(said)
            job.news.set()

    def _drain_rings(self, pause: float) -> float:
        """Drain the rings that fill faster than the monitor looks, and give the time to pause."""
        if self._job.order.events and self.recorder is not None:
            self.recorder.poll()
            pause = min(pause, POLL_SECONDS)
        return pause if self._checker is None else self._checker.follow(self._host)

    def _send(self) -> None:
        order, host = self._job.order, self._host
        if self._job.stepper is not None:
            host.release(0)
        self._engines.output.begin()
        request = Request(self._number, order.trace, order.task, order.pushed, order.context)
        request = replace(request, check=order.check, shake=order.shake)
        idle = replace(request, task=None)
        requests = [request if order.origin in (None, pe) else idle for pe in range(host.n)]
        wake = self._job.wake
        replies = self._replies = self._engines.send(requests)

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
        self._job.status = lines(*parts)
        self._job.news.set()

    def _error_of(self, outcome: Outcome) -> BaseException:
        if self.deaths:
            return reports.crashed(self._engines, outcome.where, outcome.states)
        deferring = [pe for pe in self.unfinished() if pe in self._deferring]
        last = reports.aftermath(self.stuck(), deferring)
        if outcome.error is not None:
            return type(outcome.error)(lines(str(outcome.error), last), outcome.error.pes)
        if outcome.cause is Cause.INTERRUPTED:
            return KeyboardInterrupt(lines("the run was interrupted.", outcome.where, last))
        failures = {pe: reply.failure for pe, reply in self._job.replies.items() if reply.failure}
        if not failures:
            return PgasError(lines("a PE failed and could not say why.", outcome.where, last))
        if any(failure.kind == "OSError" for failure in failures.values()):
            last = lines(self._engines.output.disk_fault(), last)
        return reports.raised(failures, outcome.where, last)

    def _finish(self) -> None:
        job, pes = self._job, range(self._host.n)
        self._take_output(self._engines.output.finish())
        job.said.extend(self._merger.finish(time.monotonic()))
        job.values = [_value(job.replies.get(pe, Reply())) for pe in pes]
        if self.recorder is not None:
            trace = replace(self._engines.layout.stamp(self.recorder.finish()), curve=job.curve)
            own = [job.order.task.file] if isinstance(job.order.task, Cell) else []
            if self._checker is not None:
                self._checker.follow(self._host)
                check = self._checker.finish(trace.allocations, *own)
                if job.written_directly:
                    check.unseen.append("The notebook wrote to the heap during the run.")
                trace = replace(trace, check=check)
            stdout, stderr = (
                ["".join(self._printed[pe, name]) for pe in pes] for name in ("stdout", "stderr")
            )
            texts = sources.texts_of([*own, *trace.files])
            job.run = Run(job.values, stdout, stderr, trace, texts, shake=job.order.shake)
        if job.error is not None:
            job.error.run = job.run  # type: ignore[attr-defined]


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
