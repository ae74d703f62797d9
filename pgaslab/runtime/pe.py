"""Joining a job."""

from __future__ import annotations

import faulthandler
import os
import sys
import threading
from dataclasses import dataclass
from typing import ClassVar

from pgaslab import core
from pgaslab.host.segment import Segment
from pgaslab.runtime import threads
from pgaslab.runtime.heap import Heap
from pgaslab.runtime.names import Namer
from pgaslab.telemetry.window import Window


class GlobalExit(SystemExit):
    """Raised by `shmem.global_exit`: the whole job is to end, with this status."""

    routine = "shmem.global_exit"
    #: Python tells exit handlers nothing of why it exits.
    last_status: ClassVar[int | None] = None
    last_cause: ClassVar[str] = ""

    def __init__(self, status: int = 0, cause: str = "") -> None:
        super().__init__(status)
        GlobalExit.last_status = status
        GlobalExit.last_cause = cause or f"called global_exit({status})"


@dataclass(frozen=True)
class PE:
    """What this process holds as a PE."""

    segment: Segment
    window: Window
    heap: Heap
    namer: Namer


_joined: list[PE] = []


def has_joined() -> bool:
    return bool(_joined)


def join(fd: int, number: int) -> PE:
    """Map the segment `fd`, and become its PE `number`."""
    if _joined:
        raise RuntimeError("this process is a PE already")
    segment = Segment(fd)
    window = segment.window(number)
    window.state["pid"] = os.getpid()
    heap = Heap(segment, window, fd)
    _joined.append(PE(segment, window, heap, Namer(window, heap)))
    core.attach(segment.mapping.address, number)
    if segment.header["emulated"]:
        core.start_emulator()
    return _joined[0]


def current() -> PE:
    """Give this PE. If the process has joined no job, the core has `startup` find or make one."""
    if not _joined:
        core.my_pe()
    return _joined[0]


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
    joined = join(fd, pe)
    threads.start_sampler(joined.window, joined.namer)
    threads.limit_blas()
    # Forked PEs would all draw the same numbers. The `random` module sees to this by itself.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if crash_log is not None:
        log = os.open(crash_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        faulthandler.enable(log, all_threads=False)
        core.log_crashes_to(log)
