"""A PE's part in one run: from the start barrier to the published outcome."""

from __future__ import annotations

import ctypes
import gc
import os
import signal
import traceback
from collections.abc import Mapping
from types import FrameType, TracebackType
from typing import Any

from pgaslab import core, transport
from pgaslab.core.frames import own_line
from pgaslab.errors import Cancelled
from pgaslab.records import Op, Status
from pgaslab.runtime.pe import current
from pgaslab.runtime.regions import forget_regions
from pgaslab.transport.shaking import Shaker

_RUNTIME = os.path.dirname(os.path.abspath(__file__)) + os.sep
_TRANSPORT = os.path.dirname(os.path.abspath(transport.__file__)) + os.sep


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    # The runtime's own bookkeeping is never cut short. Its waits notice a cancelled run by
    # themselves, and the host repeats the signal.
    files = [caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)]
    if any(file.startswith(_RUNTIME) for file in files):
        return
    if any(file.startswith(_TRANSPORT) for file in files):
        core.interrupt_later()
    else:
        core.interrupt()


def _ignore_interrupts() -> None:
    # The system is told first. Python prints a traceback for a signal that comes in while it is
    # taking the handler away, and the host sends one just as a cancelled PE stops.
    ctypes.pythonapi.PyOS_setsig(signal.SIGINT, ctypes.c_void_p(signal.SIG_IGN))
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class running:
    """The block of a `with running(...)` is this PE's part in run number `run`.

    Leaving it completes all transfers, waits for the other PEs, reclaims unused arrays, and
    publishes the names that `namespace` has for the rest. With `check`, somebody must drain the
    PE's deeds. `shake` is the seed of a shaken run.
    """

    def __init__(
        self,
        run: int,
        trace: bool = True,
        namespace: Mapping[str, Any] | None = None,
        check: bool = False,
        shake: int | None = None,
    ) -> None:
        self._run, self._trace, self._check, self._shake = run, trace, check, shake
        self._namespace = {} if namespace is None else namespace

    def __enter__(self) -> None:
        signal.signal(signal.SIGINT, _on_interrupt)
        if current().window.state["status"] in (Status.FAILED, Status.CANCELLED):
            # A traceback is often part of a cycle, and its frames hold arrays.
            gc.collect()
        current().heap.forget_the_dead()
        forget_regions()
        core.begin_run(self._run, self._trace, self._check)
        try:
            if self._shake is not None:
                core.use_shaker(Shaker(self._shake))
            core.start_run()
        except BaseException as error:
            self._stop(error)
            raise

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        try:
            if error is None:
                core.end_run()
                current().heap.reclaim(lambda data: core.frame_group.allgather(Op.END, data))
        except BaseException as late:
            self._stop(late)
            raise
        self._stop(error)

    def _stop(self, error: BaseException | None) -> None:
        _ignore_interrupts()
        status = Status.FINISHED
        if error is not None:
            status = Status.CANCELLED if isinstance(error, Cancelled) else Status.FAILED
            stack = reversed(list(traceback.walk_tb(error.__traceback__)))
            place = own_line((frame.f_code.co_filename, line or 0) for frame, line in stack)
            core.note_place(*(place or ("", 0)))
        try:
            current().namer.publish(self._namespace)
        finally:
            core.stop_run(status)
