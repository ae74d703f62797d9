"""A run from when it is asked for until it ends: what two threads share of it."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from pgaslab.engine.context import Context
from pgaslab.engine.messages import CCell, Cell, Payload, Reply, Rerun, Task
from pgaslab.lab.merge import MergedOutput
from pgaslab.lab.screen import Screen
from pgaslab.lab.stepper import Stepper
from pgaslab.results.run import Run
from pgaslab.telemetry.tables import Curve

#: While a check is under way, the seconds for which the PEs may compute and sleep in each run.
ALLOWANCE: ContextVar[float | None] = ContextVar("allowance", default=None)


@dataclass(frozen=True)
class RunRequest:
    """What to run. If `origin` is set, only that PE has the task, and the others just take part.

    A `background` run may be waiting for the notebook to set a flag. An `internal` one is the
    lab's own: it gives no `Run`, and the views do not see it. Nor do they see a `rerun`, whose
    output is only in its `Run`.
    """

    task: Task
    pushed: Payload | None = None
    #: What each PE gets in place of `pushed`, under the same names.
    pieces: tuple[Payload, ...] = ()
    origin: int | None = None
    trace: bool = True
    timeout: float | None = None
    background: bool = False
    internal: bool = False
    events: int | None = None
    check: bool = False
    watch: bool = False
    shake: int | None = None
    context: Context | None = None
    rerun: Rerun | None = None

    @property
    def is_shown(self) -> bool:
        return not self.internal and self.rerun is None

    @property
    def name(self) -> str:
        return self.files[0].strip("<>") if self.files else "a call"

    @property
    def files(self) -> list[str]:
        """The name of the cell's text, if a cell is to be run."""
        return [self.task.file] if isinstance(self.task, Cell | CCell) else []


class Submission:
    """The scheduler's thread fills this in, and the caller's thread shows it and waits."""

    def __init__(self, request: RunRequest) -> None:
        self.request = request
        self.allowance = ALLOWANCE.get()
        self.output: deque[MergedOutput] = deque()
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
        #: Set for the caller when there is more to show, and for the scheduler when to look.
        self.changed = threading.Event()
        self.wake = threading.Event()

    def interrupt(self) -> None:
        self.interrupted = True
        self.wake.set()

    def end(self) -> None:
        self.status = ""
        self.done = True
        self.changed.set()
        if self.future is not None:
            self.future._settle()

    def take_output(self) -> list[MergedOutput]:
        return [self.output.popleft() for _ in range(len(self.output))]

    def show(self, screen: Screen) -> None:
        """Show what has come since the last call."""
        if self.request.rerun is None:
            screen.show(self.take_output())
            screen.status(self.status)


class Progress(NamedTuple):
    """News of a run in the background: its new output, and where its PEs are or how it ended."""

    output: list[MergedOutput]
    status: str
    done: bool
    run: Run | None
    error: BaseException | None


class RunFuture(Future[Run]):
    """A run in the background. `result()` waits, then gives its `Run` or raises its error.

    Unlike most futures it can be cancelled while it runs, which stops the PEs as an interrupt
    would.
    """

    def __init__(self, submission: Submission, lab: object) -> None:
        super().__init__()
        self._submission = submission
        # A lab that nobody refers to is stopped, and this one is still needed.
        self._lab: object = lab
        submission.future = self

    @property
    def name(self) -> str:
        """Such as "cell 5"."""
        return self._submission.request.name

    def progress(self) -> Progress:
        """Wait for news. Each piece of output is given once."""
        submission = self._submission
        if not submission.done:
            submission.changed.wait()
        submission.changed.clear()
        done = submission.done
        return Progress(
            submission.take_output(), submission.status, done, submission.run, submission.error
        )

    def running(self) -> bool:
        return not self.done()

    def cancel(self) -> bool:
        """Stop the run, and wait until it has stopped. False if it ended by itself first."""
        if not self.done():
            ended = threading.Event()
            self.add_done_callback(lambda _: ended.set())
            self._submission.interrupt()
            ended.wait()
        return self.cancelled()

    def _settle(self) -> None:
        submission, self._lab = self._submission, None
        if isinstance(submission.error, KeyboardInterrupt):
            super().cancel()
            self.set_running_or_notify_cancel()
        elif submission.error is not None:
            self.set_exception(submission.error)
        else:
            assert submission.run is not None
            self.set_result(submission.run)
