"""The thread that owns a lab's engines, and takes its submissions one at a time.

An interrupt can strike the main thread between any two instructions. So the main thread only
waits and prints, and all that must not be left half done happens here.
"""

from __future__ import annotations

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pgaslab.engine.messages import CCell, Code
from pgaslab.errors import PgasError, lines
from pgaslab.host import Host, Recorder
from pgaslab.host.binding import JobMap
from pgaslab.host.cluster import ClusterRecorder
from pgaslab.lab import reports
from pgaslab.lab.execution import Execution
from pgaslab.lab.options import LabConfig
from pgaslab.lab.screen import Screen
from pgaslab.lab.submission import RunRequest, Submission
from pgaslab.launch.engines import Engines, Start, check_limits
from pgaslab.launch.local import LocalEngines
from pgaslab.results.run import Run
from pgaslab.telemetry.tables import Curve

if TYPE_CHECKING:
    from pgaslab.lab.cluster.proxy import MultiHostProxy


class LabStoppedError(RuntimeError):
    """The lab has stopped."""


class FailedRun(NamedTuple):
    """A run whose frames the PEs keep, and the PEs at fault. Its error would keep the lab alive.

    An experiment goes on past a failure, whose frames are then gone. `again(lab)` repeats that
    sample, and lends the lab that has the new ones, if there are any.
    """

    name: str
    in_c: bool
    pes: list[int]
    again: Callable[[Any], AbstractContextManager[Any]] | None = None


def idle_limit() -> float | None:
    """The seconds after which the administrator wants an idle lab stopped, if any."""
    text = os.environ.get("PGASLAB_IDLE_MINUTES", "").strip() or "0"
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not 0 <= minutes < math.inf:
        raise ValueError(f"PGASLAB_IDLE_MINUTES must be a number of minutes, not {text!r}.")
    return minutes * 60 or None


def _prepare(config: LabConfig, start: Start) -> tuple[Host | MultiHostProxy, Engines]:
    """Give a lab's hosts and its engines, which have yet to be started."""
    if config.way == "local":
        host = Host(config.n, config.heap, config.network)
        try:
            check_limits(config.n, local=True)
        except PgasError:
            host.close()
            raise
        return host, LocalEngines(host, config.bind, str(config.network or ""), start)
    from pgaslab.lab.cluster import borrowed, launched, proxy

    check_limits(0 if config.way == "client" else config.n, local=False)
    hosts = proxy.MultiHostProxy(config.n)
    ways = {"client": borrowed.Borrowed, "ipp_profile": borrowed.FromProfile}
    return hosts, ways.get(config.way, launched.Launched)(hosts, config, start)


class Scheduler:
    """One life of a lab, from its start to its stop."""

    def __init__(self, config: LabConfig, idle_seconds: float | None) -> None:
        self.config = config
        self.idle_seconds = idle_seconds
        self.idled = False
        self.pids: list[int] = []
        self.last_run: Run | None = None
        self.failure: FailedRun | None = None
        #: How many runs have begun, not counting the internal ones.
        self.runs = 0
        #: From the latest sweep that measured one.
        self.curve: Curve | None = None
        #: Of the run in progress, unless that is internal.
        self.recorder: Recorder | ClusterRecorder | None = None
        #: Goes up whenever there is something new for a view to show.
        self.changes = 0
        self._lock = threading.RLock()
        self._submissions: list[Submission] = []
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._start = Start(self._stopping)
        self._host, self.engines = _prepare(config, self._start)
        self._ready = threading.Event()
        self._start_error: BaseException | None = None
        self._last: Execution | None = None
        self._used = time.monotonic()
        self._thread = threading.Thread(target=self._live, name="pgaslab scheduler", daemon=True)

    @property
    def n(self) -> int:
        return self._host.n

    @property
    def heap_bytes(self) -> int:
        return self._host.heap_bytes

    @property
    def job_map(self) -> JobMap:
        return self.engines.job_map

    def start(self) -> None:
        screen = Screen()
        try:
            self._thread.start()
            while not self._ready.wait(0.1):
                screen.status(self._start.status)
        except BaseException:
            self.stop()
            raise
        finally:
            screen.status("")
        if self._start_error is not None:
            raise reports.without_frames(self._start_error)

    def stop(self, wait: bool = True) -> None:
        """End the lab. Without `wait` this takes no lock, so a finaliser may call it."""
        self._stopping.set()
        self._wakeups.put(None)
        for submission in list(self._submissions):
            submission.interrupt()
        if wait and self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    @property
    def stopped(self) -> bool:
        return self._stopping.is_set()

    @property
    def busy_with(self) -> Submission | None:
        return next(iter(self._submissions), None)

    @property
    def running(self) -> RunRequest | None:
        """What some PE is still carrying out."""
        last = self._last
        return last.request if last is not None and last.unfinished() else None

    @property
    def stuck(self) -> list[int]:
        """The PEs that have not come back from a run that is over."""
        last = self._last
        return last.stuck() if last is not None and last.over else []

    def trouble(self) -> str:
        """Say why the lab can run nothing, if it has crashed or is stuck."""
        if self.engines.deaths:
            return str(reports.crashed(self.engines))
        return reports.stuck(stuck) if (stuck := self.stuck) else ""

    @property
    def state(self) -> Literal["stopped", "starting", "crashed", "stuck", "busy", "ready"]:
        if self.stopped:
            return "stopped"
        if not self._ready.is_set():
            return "starting"
        if self.engines.deaths:
            return "crashed"
        if self.stuck:
            return "stuck"
        return "busy" if self._submissions or self.running else "ready"

    @contextmanager
    def host(self, use: bool = False) -> Iterator[Host | MultiHostProxy]:
        """Lend the host, which stays open meanwhile. Only a `use` keeps the lab from idling."""
        with self._lock:
            self._require_running()
            if use:
                self._used = time.monotonic()
            yield self._host

    def note_direct_write(self) -> None:
        """The notebook writes the heap. A checked run in progress cannot see that."""
        if (submission := self.busy_with) is not None:
            submission.written_directly = True

    def enqueue(self, submission: Submission) -> None:
        with self._lock:
            self._require_running()
            self._submissions.append(submission)
            self._wakeups.put(None)

    def perform(self, submission: Submission) -> None:
        """Run `submission`, showing its output, and wait for its end. Its error is left in it.

        An interrupt also stops the background runs that it is waiting behind.
        """
        if threading.current_thread() is self._thread:
            raise RuntimeError("a future's callback cannot wait for a run; use lab.submit() there.")
        self.refuse_if_stepping()
        screen = Screen()
        try:
            self.enqueue(submission)
            self._attend(submission, screen)
        except KeyboardInterrupt:
            for each in list(self._submissions):
                each.interrupt()
            # Stopping takes a bounded time, so further interrupts have nothing to add.
            while submission in self._submissions:
                with suppress(KeyboardInterrupt):
                    self._attend(submission, screen)
            submission.status = ""
            submission.show(screen)
            submission.error = submission.error or reports.without_frames(
                KeyboardInterrupt(reports.KEPT)
            )
        except BaseException:
            submission.interrupt()
            raise

    def refuse_if_stepping(self) -> None:
        """Whoever waited behind a stepped run could not press its buttons."""
        for submission in list(self._submissions):
            if submission.stepper is not None and submission.stepper.holding:
                raise RuntimeError(
                    f"the PEs are being stepped through {submission.request.name}. Let it end "
                    "first: with its Continue or Stop button, `%pgas continue`, or its future's "
                    "resume()."
                )

    def _attend(self, submission: Submission, screen: Screen) -> None:
        asked = time.monotonic()
        while not submission.done:
            submission.show(screen)
            submission.changed.wait(0.1)
            submission.changed.clear()
            ahead = self.busy_with
            if ahead is not None and not submission.begun and time.monotonic() - asked > 1:
                wait = f"Waiting for {ahead.request.name} to end. An interrupt stops both."
                submission.status = lines(wait, ahead.status) if ahead is not submission else ""
        submission.status = ""
        submission.show(screen)

    def _require_running(self) -> None:
        if self.stopped:
            raise reports.without_frames(self._stopped_error())

    def _stopped_error(self) -> LabStoppedError:
        why = "has been stopped"
        if self.idled and self.idle_seconds:
            why = f"stopped after {self.idle_seconds / 60:g} idle minutes (PGASLAB_IDLE_MINUTES)"
        return LabStoppedError(f"this lab {why}. {reports.RESTART} starts it afresh.")

    def _live(self) -> None:
        try:
            self.engines.start()
            self.pids = [state.pid for state in self._host.states()]
        except BaseException as error:
            self._start_error = error
            self._close()
            return
        finally:
            self._used = time.monotonic()
            self._ready.set()
        try:
            while not self.stopped:
                self._take_next()
        finally:
            self._close()

    def _take_next(self) -> None:
        submission = self.busy_with
        if submission is None:
            self._rest()
            return
        try:
            self._execute(submission)
        except BaseException as error:
            submission.error = error
            self._host.cancel()
        else:
            if submission.error is not None:
                reports.without_frames(submission.error)
        with self._lock:
            if submission.request.is_shown:
                self.last_run = submission.run or self.last_run
            self.recorder = None
            self._last = self._last if self.running else None
            self.changes += 1
            self._used = time.monotonic()
            self._submissions.remove(submission)
        submission.end()

    def _rest(self) -> None:
        """Sleep for a second or until there is work; stop if the lab has been idle too long."""
        with self._lock:
            idle = 0.0 if self._submissions else time.monotonic() - self._used
            if self.idle_seconds is not None and idle > self.idle_seconds:
                self.idled = True
                self._stopping.set()
                return
        if straggling := self.running:
            # A PE that is finishing an import counts these signals, to tell when that has hung.
            self._host.cancel()
        try:
            self._wakeups.get(timeout=0.1 if straggling else 1)
        except queue.Empty:
            self.engines.tidy()

    def _execute(self, submission: Submission) -> None:
        submission.begun, submission.curve = True, self.curve
        if self._last is not None and self.running:
            self._last.await_stragglers(submission)
        if submission.interrupted:
            submission.error = KeyboardInterrupt("the run was interrupted before it began.")
        elif self.engines.deaths:
            submission.error = reports.crashed(self.engines)
        elif self._last is not None and (stuck := self._last.unfinished()):
            submission.error = PgasError(reports.stuck(stuck), stuck)
        else:
            with self._lock:
                self.runs += submission.request.is_shown
                self._last = Execution(self._host, self.engines, submission, self.runs)
                self.recorder = self._last.recorder if submission.request.is_shown else None
                self.changes += 1
            self._last.run(self._stopping)
            if isinstance(submission.request.task, Code):
                self._note_outcome(submission.request, submission.error)

    def _note_outcome(self, request: RunRequest, error: BaseException | None) -> None:
        self.failure = None
        if error is not None and request.is_shown:
            in_c = isinstance(request.task, CCell)
            self.failure = FailedRun(request.name, in_c, getattr(error, "pes", []))

    def _close(self) -> None:
        with self._lock:
            self._stopping.set()
            submissions, self._submissions = self._submissions, []
        try:
            self.engines.stop()
        finally:
            self._last = None
            self._host.close()
            self.changes += 1
            for submission in submissions:
                submission.error = self._stopped_error()
                submission.end()
