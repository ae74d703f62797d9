"""Joining a job."""

from __future__ import annotations

import faulthandler
import os
import sys
import threading
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray

from pgaslab import core
from pgaslab.host import Host
from pgaslab.host.diagnosis import diagnose
from pgaslab.host.segment import Segment
from pgaslab.runtime import threads
from pgaslab.runtime.heap import Heap
from pgaslab.runtime.names import Namer
from pgaslab.telemetry import Variable
from pgaslab.telemetry.window import Window
from pgaslab.transport import mpi


class GlobalExit(SystemExit):
    """Raised by `shmem.global_exit`: the whole job is to end, with this status."""

    routine = "shmem.global_exit"
    #: Python tells exit handlers nothing of why it exits.
    last_status: ClassVar[int | None] = None

    def __init__(self, status: int = 0) -> None:
        super().__init__(status)
        GlobalExit.last_status = status


@dataclass(frozen=True)
class PE:
    """What this process holds as a PE."""

    segment: Segment
    window: Window
    heap: Heap
    namer: Namer


class _Process:
    """This process's membership of a job, and the hooks that the core calls."""

    def __init__(self) -> None:
        self.pe: PE | None = None
        self._own_host: Host | None = None
        self._starting = threading.Lock()

    def join(self, fd: int, number: int) -> PE:
        if self.pe is not None:
            raise RuntimeError("this process is a PE already")
        segment = Segment(fd)
        window = segment.window(number)
        window.state["pid"] = os.getpid()
        heap = Heap(segment, window, fd)
        self.pe = PE(segment, window, heap, Namer(window, heap))
        core.attach(segment.mapping.address, number)
        return self.pe

    def start(self) -> None:
        """Join the job that `mpiexec` started, or make one of one PE if nothing launched any."""
        with self._starting:
            if self.pe is None and (ranks := mpi.launched_ranks()) > 1:
                from pgaslab.runtime import unattended

                unattended.start(ranks)
            elif self.pe is None:
                self._own_host = host = Host(1)
                host.leave_unwatched()
                self.join(host.fd, 0)
                core.begin_run(host.begin(), False)
                core.start_run()

    def alone(self) -> bool:
        return threads.alone()

    def stuck(self) -> None:
        """Raise the deadlock of a job of one PE, which has nobody else to notice it."""
        assert self._own_host is not None
        error = diagnose(self._own_host, self._own_host.states())
        core.open_locks()
        raise error


_process = _Process()
core.serve(_process)


def current() -> PE:
    """Give this PE, making a job of one if the process has not joined any."""
    if _process.pe is None:
        _process.start()
    assert _process.pe is not None
    return _process.pe


def attach(
    fd: int, pe: int, *, crash_log: str | os.PathLike[str] | None = None, claim_threads: bool = True
) -> None:
    """Become PE `pe` of the job whose segment is `fd`, on the thread that will run its code.

    If the process crashes, its Python stack goes to the file `crash_log`. With `claim_threads`,
    the threads that are alive now are not the user's.
    """
    os.set_inheritable(fd, False)
    for thread in threading.enumerate() if claim_threads else []:
        threads.own_thread(thread)
    joined = _process.join(fd, pe)
    threads.start_sentry(joined.window, joined.namer.refresh)
    threads.limit_blas()
    # Forked PEs would all draw the same numbers. The `random` module sees to this by itself.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if crash_log is not None:
        log = os.open(crash_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        faulthandler.enable(log, all_threads=False)


def array(variable: Variable) -> NDArray[Any]:
    """View this PE's copy of a variable."""
    return current().heap.view(variable)
