"""A run from when it is asked for until it ends: what two threads share of it."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from pgaslab.engine.context import Context
from pgaslab.engine.messages import Cell, Payload, Reply, Task
from pgaslab.lab.merge import Said
from pgaslab.lab.screen import Screen
from pgaslab.lab.stepper import Stepper
from pgaslab.results.run import Run
from pgaslab.telemetry.tables import Curve


@dataclass(frozen=True)
class Order:
    """What to run. If `origin` is set, only that PE has the task, and the others just take part.

    A `background` run may be waiting for the notebook to set a flag. An `aside` is the lab's own
    errand: it gives no `Run`, and the views do not see it.
    """

    task: Task
    pushed: Payload | None = None
    origin: int | None = None
    trace: bool = True
    timeout: float | None = None
    background: bool = False
    aside: bool = False
    events: int | None = None
    check: bool = False
    shake: int | None = None
    context: Context | None = None

    @property
    def name(self) -> str:
        return self.task.file.strip("<>") if isinstance(self.task, Cell) else "a call"


class Job:
    """The conductor's thread fills this in, and the caller's thread shows it and waits."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.said: deque[Said] = deque()
        self.status = ""
        self.replies: dict[int, Reply] = {}
        self.values: list[Any] = []
        self.run: Run | None = None
        self.curve: Curve | None = None
        self.error: BaseException | None = None
        self.interrupted = False
        self.written_directly = False
        self.begun = False
        self.done = False
        self.future: RunFuture | None = None
        self.stepper: Stepper | None = None
        #: Set for the caller when there is more to show, and for the conductor when to look.
        self.news = threading.Event()
        self.wake = threading.Event()

    def interrupt(self) -> None:
        self.interrupted = True
        self.wake.set()

    def end(self) -> None:
        self.status = ""
        self.done = True
        self.news.set()
        if self.future is not None:
            self.future._settle()

    def take_output(self) -> list[Said]:
        return [self.said.popleft() for _ in range(len(self.said))]

    def show(self, screen: Screen) -> None:
        """Show what has come since the last call."""
        screen.show(self.take_output())
        screen.status(self.status)


class Progress(NamedTuple):
    """News of a run in the background: its new output, and where its PEs are or how it ended."""

    output: list[Said]
    status: str
    done: bool
    run: Run | None
    error: BaseException | None


class RunFuture(Future[Run]):
    """A run in the background. `result()` waits, then gives its `Run` or raises its error.

    Unlike most futures it can be cancelled while it runs, which stops the PEs as an interrupt
    would.
    """

    def __init__(self, job: Job, lab: object) -> None:
        super().__init__()
        self._job = job
        # A lab that nobody refers to is stopped, and this one is still needed.
        self._lab: object = lab
        job.future = self

    @property
    def name(self) -> str:
        """Such as "cell 5"."""
        return self._job.order.name

    def progress(self) -> Progress:
        """Wait for news. Each piece of output is given once."""
        job = self._job
        if not job.done:
            job.news.wait()
        job.news.clear()
        done = job.done
        return Progress(job.take_output(), job.status, done, job.run, job.error)

    def running(self) -> bool:
        return not self.done()

    def cancel(self) -> bool:
        """Stop the run, and wait until it has stopped. False if it ended by itself first."""
        if not self.done():
            ended = threading.Event()
            self.add_done_callback(lambda _: ended.set())
            self._job.interrupt()
            ended.wait()
        return self.cancelled()

    def _settle(self) -> None:
        job, self._lab = self._job, None
        if isinstance(job.error, KeyboardInterrupt):
            super().cancel()
            self.set_running_or_notify_cancel()
        elif job.error is not None:
            self.set_exception(job.error)
        else:
            assert job.run is not None
            self.set_result(job.run)
