"""Watching one run to its end, whatever that end is."""

from __future__ import annotations

import pickle
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pgaslab.checker import Checker
from pgaslab.engine.messages import Cell, Failure, Reply, Request
from pgaslab.errors import PgasError, RunTimeoutError
from pgaslab.host import Host, Watch, describe
from pgaslab.lab import reports, sources
from pgaslab.lab.engines import Deaths, Engines, send
from pgaslab.lab.job import Job
from pgaslab.lab.merge import Merger
from pgaslab.lab.screen import labelled
from pgaslab.records import Status
from pgaslab.results.run import Run
from pgaslab.storage.codec import Description
from pgaslab.telemetry.recorder import POLL_SECONDS
from pgaslab.telemetry.tables import PEState, name_pes

if TYPE_CHECKING:
    from pgaslab.lab.cluster.span import Span

TURN_SECONDS = 0.02
STATUS_AFTER_SECONDS = 3.0
#: How long PEs that still compute get to raise the error that another PE has raised.
GRACE_SECONDS = 0.5
#: How long a cancelled PE gets to stop, and one that has stopped gets to answer.
STOP_SECONDS = 1.2
ANSWER_SECONDS = 15.0

_ACTIVE = (Status.RUNNING, Status.WAITING)

#: Makes a run's error, once the PEs have stopped, from where they were and a last line.
_Verdict = Callable[[str, str], BaseException]


class Watcher:
    """Sends a job to the PEs, follows it, and fills in its results."""

    def __init__(
        self, host: Host | Span, engines: Engines, job: Job, stopping: threading.Event
    ) -> None:
        self.host, self.engines, self.job = host, engines, job
        self.number = host.begin()
        self.recorder = None if job.order.aside else host.recorder(self.number, job.order.events)
        self._checker = Checker(host.n) if job.order.check else None
        self.answers: list[Future[Reply]] = []
        self.over = False
        if job.stepper is not None:
            host.release(0)
        self._stopping = stopping
        self._watch = Watch(host, open_flags=job.order.background)
        self._merger = Merger(host.n)
        self._started = self._next_status = self._next_look = time.monotonic()
        self._first_failure: tuple[float, list[PEState]] | None = None

    def conduct(self) -> None:
        try:
            self._send()
            self._follow()
            self._finish()
        finally:
            self.over = True

    def _follow(self) -> None:
        verdict = None
        while verdict is None and not self._answered():
            self._pause()
            if self.job.stepper is not None:
                self.job.stepper.tend(self.host, self._states())
            if self.job.interrupted or time.monotonic() >= self._next_look:
                self._collect()
                self._update_status()
                verdict = self._judge()
        if verdict is None:
            self._gather()
            if any(reply.failure for reply in self.job.replies.values()):
                self.job.error = self._raised("", reports.KEPT)
        else:
            self._cancel(verdict)

    def unanswered(self) -> list[int]:
        deaths = self.engines.deaths
        if any(isinstance(name, str) for name in deaths):
            return []
        return [pe for pe, each in enumerate(self.answers) if not each.done() and pe not in deaths]

    def _send(self) -> None:
        order, n = self.job.order, self.host.n
        self.engines.output.begin()
        request = Request(self.number, order.trace, order.task, order.pushed, order.context)
        request = replace(request, check=order.check, shake=order.shake)
        idle = replace(request, task=None)
        requests = [request if order.origin in (None, pe) else idle for pe in range(n)]
        self.answers = send(self.engines.client, self.engines.ids, requests)
        self._next_look = time.monotonic() + TURN_SECONDS
        stirred, answers = self.job.stirred, self.answers

        def stir_if_last(_: object) -> None:
            if all(answer.done() for answer in answers):
                stirred.set()

        for answer in answers:
            answer.add_done_callback(stir_if_last)

    def _answered(self) -> bool:
        return all(answer.done() for answer in self.answers)

    def _pause(self) -> None:
        pause = max(self._next_look - time.monotonic(), 0)
        if self.job.order.events and self.recorder is not None:
            self.recorder.poll()
            pause = min(pause, POLL_SECONDS)
        if self._checker is not None:
            pause = self._checker.follow(self.host)
        self.job.stirred.wait(pause)
        self.job.stirred.clear()

    def _collect(self) -> None:
        now = time.monotonic()
        if self.recorder is not None:
            self.recorder.poll()
        for pe, output in self.engines.output.read():
            self._merger.add(pe, output, now)
        if said := self._merger.take(now):
            self.job.said.extend(said)
            self.job.news.set()
        self._next_look = time.monotonic() + TURN_SECONDS

    def _update_status(self) -> None:
        """Say where the PEs are, after a while, and show the lines that they have begun."""
        now = time.monotonic()
        elapsed = self._elapsed()
        if self.job.stepper is not None and self.job.stepper.halt:
            if self.job.status:
                self.job.status = ""
                self.job.news.set()
            return
        if now < self._next_status or elapsed < 0.5:
            return
        self._next_status = now + 0.5
        parts = []
        if elapsed >= STATUS_AFTER_SECONDS:
            parts += [f"Running for {elapsed:.0f} s:", describe(self.host)]
        if elapsed >= STATUS_AFTER_SECONDS - 1:
            self.host.ask()
        parts += [
            labelled([pe], text[-200:], False) for pe, text in self._merger.unfinished().items()
        ]
        self.job.status = reports.lines(*parts)
        self.job.news.set()

    def _judge(self) -> _Verdict | None:
        """Decide whether the run must be ended, and why."""
        timeout = self.job.order.timeout
        if self.engines.deaths:
            return lambda where, last: crash_of(self.engines, where)
        if self.job.interrupted:
            return lambda where, last: KeyboardInterrupt(
                reports.lines("the run was interrupted.", where, last)
            )
        states = self._states()
        if self._failed(states):
            return self._raised if self._all_have_had_their_say(states) else None
        proof = self._watch.check()
        if proof is not None:
            return lambda where, last: type(proof)(reports.lines(str(proof), last), proof.pes)
        if timeout is not None and self._elapsed() > timeout:
            late = [s.pe for s in states if s.status is Status.RUNNING]
            late = late or [s.pe for s in states if s.status is Status.WAITING]
            return lambda where, last: RunTimeoutError(
                reports.lines(f"the run passed its limit of {timeout:g} s.", where, last),
                late or self.unanswered(),
            )
        return None

    def _elapsed(self) -> float:
        held = 0.0 if self.job.stepper is None else self.job.stepper.rested
        return time.monotonic() - self._started - held

    def _states(self) -> list[PEState]:
        """The states of the PEs that have begun this run."""
        return [state for state in self.host.states() if state.run == self.number]

    def _failed(self, states: Iterable[PEState]) -> bool:
        return any(state.status is Status.FAILED for state in states) or any(
            answer.done() and _reply(answer).failure for answer in self.answers
        )

    def _all_have_had_their_say(self, states: list[PEState]) -> bool:
        """After a failure: has every other PE ended, or found that it must go on waiting?

        Cancelling sooner would blame one PE for an error that all are about to raise.
        """
        if self._first_failure is None:
            self._first_failure = time.monotonic(), states
        since, before = self._first_failure
        polls = {(state.pe, state.turn): state.polls for state in before}
        self._first_failure = (
            since,
            [
                replace(state, polls=polls.get((state.pe, state.turn), state.polls))
                for state in states
            ],
        )
        return time.monotonic() - since > GRACE_SECONDS or (
            len(states) == self.host.n
            and all(
                state.status is Status.WAITING
                and state.polls > polls.get((state.pe, state.turn), state.polls) + 1
                for state in states
                if state.status in _ACTIVE
            )
        )

    def _cancel(self, verdict: _Verdict) -> None:
        """Stop the PEs, and make the job's error from where they were."""
        before = self._states()
        self.host.ask()
        began, patient = time.monotonic(), True
        while unanswered := self.unanswered():
            self.host.cancel()
            waited = time.monotonic() - began
            if waited > 0.2 and self._stopping.is_set():
                break
            if patient and waited > STOP_SECONDS / 2:
                patient = False
                before = self._with_lines(before)
                self._interrupt_children()
            if waited > STOP_SECONDS:
                busy = {state.pe for state in self._states() if state.status is Status.RUNNING}
                # Only a PE that is still in the user's code can be stuck. The rest are just slow.
                if busy.issuperset(unanswered) or waited > ANSWER_SECONDS:
                    break
            self._pause()
            self._collect()
        self.host.cancel()
        self._gather()
        failed = {pe for pe, reply in self.job.replies.items() if reply.failure}
        shown = [
            s
            for s in self._with_lines(before)
            if s.pe not in failed and s.pe not in self.engines.deaths
        ]
        where = describe(self.host, shown) if shown else ""
        last = reports.stuck(unanswered) if unanswered else reports.KEPT
        self.job.error = (
            crash_of(self.engines, where, before) if self.engines.deaths else verdict(where, last)
        )

    def _with_lines(self, before: list[PEState]) -> list[PEState]:
        after = {state.pe: state for state in self._states()}
        return [_where_it_ran(s, after[s.pe]) if s.status is Status.RUNNING else s for s in before]

    def _interrupt_children(self) -> None:
        """A PE in `os.system` ignores SIGINT. In a terminal, its child would get one too."""
        seconds = time.monotonic() - self._started
        for state in self._states():
            if state.status is Status.RUNNING:
                self.engines.interrupt_children(state.pe, seconds)

    def _raised(self, where: str, last: str) -> PgasError:
        failures = {pe: reply.failure for pe, reply in self.job.replies.items() if reply.failure}
        if not failures:
            return PgasError(reports.lines("a PE failed and could not say why.", where, last))
        return reports.raised(failures, where, last)

    def _gather(self) -> None:
        self.job.replies = {pe: _reply(each) for pe, each in enumerate(self.answers) if each.done()}

    def _finish(self) -> None:
        job, pes, now = self.job, range(self.host.n), time.monotonic()
        spools = self.engines.output
        for pe, output in spools.finish():
            self._merger.add(pe, output, now)
        job.said.extend(self._merger.finish(now))
        job.values = [_value(job.replies.get(pe, Reply())) for pe in pes]
        if self.recorder is not None:
            trace = replace(self.engines.layout.stamp(self.recorder.finish()), curve=job.curve)
            own = [job.order.task.file] if isinstance(job.order.task, Cell) else []
            if self._checker is not None:
                self._checker.follow(self.host)
                trace = replace(trace, check=self._checker.finish(trace.allocations, *own))
            stdout, stderr = (
                [spools.kept(pe, name) for pe in pes] for name in ("stdout", "stderr")
            )
            texts = sources.texts_of([*own, *trace.files])
            job.run = Run(job.values, stdout, stderr, trace, texts, shake=job.order.shake)
        if job.error is not None:
            job.error.run = job.run  # type: ignore[attr-defined]


def _where_it_ran(before: PEState, after: PEState) -> PEState:
    """A running PE tells its line as it stops, or when asked if it will not stop."""
    responsive = after.responsive or after.status is not Status.RUNNING
    return replace(before, place=after.place or before.place, responsive=responsive)


def _taken_by_mpi(deaths: Deaths) -> list[int]:
    """Some MPIs make a process exit when its peer has gone. That is not what went wrong."""
    exits = {
        k: s for k, s in deaths.items() if isinstance(k, int) and isinstance(s, int) and s >= 0
    }
    first = next(iter(exits.values()), None) if len(exits) == len(deaths) else None
    return [pe for pe, status in exits.items() if status != first]


def crash_of(engines: Engines, others: str = "", states: Iterable[PEState] = ()) -> PgasError:
    """Report the engines' deaths. `others` says where the living PEs were."""
    deaths = engines.deaths
    if fallen := _taken_by_mpi(deaths) if engines.layout.mpi else []:
        deaths = {name: status for name, status in deaths.items() if name not in fallen}
        others = reports.lines(others, f"  {name_pes(fallen)}  then ended by MPI")
    places = {name: engines.output.last_words(name) for name in deaths if isinstance(name, int)}
    seen = {state.pe: f", last seen at {state.place}" for state in states if state.place}
    where = {pe: f" at {place}" if place else seen.get(pe, "") for pe, place in places.items()}
    if engines.layout.mpi:
        seats = engines.layout.seats
        where = {pe: f" on host {seats[pe].host}{words}" for pe, words in where.items()}
    return reports.crashed(deaths, where, others, engines.epitaph())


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
