"""What the rest of a lab knows of its engines, however they were started."""

from __future__ import annotations

import math
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pgaslab.errors import PgasError, lines
from pgaslab.host import limits
from pgaslab.host.binding import JobMap
from pgaslab.host.crashes import Deaths, how_it_died
from pgaslab.launch.output import Output
from pgaslab.launch.processes import Processes

_QUIET_SECONDS = 10.0


@dataclass
class Start:
    """A start in progress. It is given up once `abandon` is set. `status` says why it is slow."""

    abandon: threading.Event
    status: str = ""


class Engines:
    """ipyparallel engines that are PEs. A subclass says how to `start` them."""

    output: Output

    def __init__(self, start: Start) -> None:
        #: The `ipyparallel.Client`.
        self.client: Any = None
        #: Each PE's engine.
        self.ids: Sequence[int] = ()
        self.job_map = JobMap()
        self._start = start
        self._processes: Processes | None = None

    def start(self) -> None:
        """Return once the engines answer, on a thread with no event loop. If it raises, `stop`."""
        raise NotImplementedError

    @property
    def deaths(self) -> Deaths:
        return self._processes.deaths() if self._processes else {}

    def tidy(self) -> None:
        """Call this now and then between runs, so that floods are cut and the dead are reaped."""
        self.output.trim()
        _ = self.deaths

    def launcher_log(self) -> str:
        """What a launcher has complained of."""
        return ""

    def interrupt_children(self, pe: int, seconds: float) -> None:
        """Send SIGINT to the processes that `pe` has started in the last `seconds`."""
        raise NotImplementedError

    def send(self, calls: Sequence[Callable[[], Any]]) -> list[Future[Any]]:
        """Have each engine make its own one of `calls`. An engine's error becomes its result."""
        from pgaslab.launch.ipp.client import send

        return send(self.client, self.ids, calls)

    def stop(self) -> None:
        """End every process, and remove every file. A client of the user's is left alone."""
        if self._processes is not None:
            if self.client is not None:
                self.client.disconnect()
            self._processes.stop()

    def _fault(self) -> str:
        """Say why the start cannot go on, if that is known."""
        for name, status in self.deaths.items():
            return lines(f"{how_it_died([name], status)}{self._host_of(name)}.", self._logs(name))
        return ""

    def _host_of(self, name: int | str) -> str:
        return ""

    def _logs(self, name: int | str) -> str:
        """Give what may explain the death of process `name` during the start."""
        return self.launcher_log()

    def _await(
        self, ready: Callable[[], Any], seconds: float = math.inf, late: Callable[[], str] = str
    ) -> None:
        """Wait until `ready()`. After `seconds`, the start fails with the words of `late()`."""
        began = time.monotonic()
        while not ready():
            waited = time.monotonic() - began
            if waited > _QUIET_SECONDS and seconds < math.inf:
                self._start.status = "The PEs are still starting. An interrupt gives it up."
            if self._start.abandon.wait(0.004):
                raise PgasError("the lab was stopped while it started.")
            if fault := self._fault() or (waited > seconds and late()):
                raise start_failure(fault)

    def _greet(self, seconds: float) -> None:
        """Ask until every engine has answered: a message to one that is connecting is dropped."""
        from pgaslab.launch.ipp.client import forget

        deadline, pause, asked = time.monotonic() + seconds, 0.1, []
        while True:
            greetings = self.send([partial(os.getpid)] * len(self.ids))
            asked += greetings
            self._await(partial(_done_or_late, greetings, time.monotonic() + pause))
            if all(greeting.done() for greeting in greetings):
                break
            if time.monotonic() > deadline:
                raise start_failure("some engines do not answer.")
            pause *= 2
        # Answers keep their order: what is unanswered now never will be.
        forget(self.client, asked)


def _done_or_late(futures: list[Future[Any]], deadline: float) -> bool:
    return all(future.done() for future in futures) or time.monotonic() > deadline


def check_limits(n: int, local: bool) -> None:
    """Refuse a lab of `n` PEs that a limit here would break. If `local`, the PEs are here too."""
    # The figures are measured, with a margin. The controller has the most files: six for each PE.
    limits.require_files(80 + 7 * n)
    limits.require_tasks(16 + 10 * n if local else 24)
    limits.require_memory(limits.LAB_THREADS)
    limits.require_disk()


def start_failure(cause: str) -> PgasError:
    """Make the error of a start. A process that met a limit may have had no way to say so."""
    disk = limits.disk_fault(tempfile.gettempdir())
    return PgasError(lines(f"the lab could not start: {cause}", disk, limits.note().strip()))


def interrupt_children(pid: int, seconds: float) -> None:
    """`Engines.interrupt_children`, on the PE's own host."""
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            # A node daemon, which calls this, is itself a child of the first PE. The system
            # knows a process's start only to within a second.
            if child.pid != os.getpid() and child.create_time() > time.time() - seconds - 1:
                child.send_signal(signal.SIGINT)
