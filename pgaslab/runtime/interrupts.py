"""Turns the host's SIGINT into `Cancelled`, at a point from which the PE can run again.

An import that is cut short leaves half a package loaded, and Numba loses for good the routines
that it was registering. So in a lab the cancellation waits until either has returned.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import traceback
from types import FrameType
from typing import Any

from pgaslab import core, transport

_RUNTIME = os.path.dirname(os.path.abspath(__file__)) + os.sep
#: These put back what a C program has changed. The program itself is stopped by the core.
_C_PROGRAMS = tuple(
    os.path.normpath(f"{_RUNTIME}../c/{name}.py") for name in ("loading", "programs")
)
_TRANSPORT = os.path.dirname(os.path.abspath(transport.__file__)) + os.sep
#: An import has hung if it loads no module during this many signals, half a second apart. They are
#: counted rather than timed, so that one slow call to the dynamic loader counts once.
_HUNG_SIGNALS = 10


def _callers(frame: FrameType | None) -> list[FrameType]:
    return [caller for caller, _ in traceback.walk_stack(frame)] if frame else []


def _in_numba(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("numba.")


def is_protected(frame: FrameType) -> bool:
    """Tell whether a frame is of an import, or of Numba's."""
    return frame.f_code.co_filename.startswith("<frozen importlib") or _in_numba(frame)


def _protected_call(frame: FrameType | None) -> FrameType | None:
    """Find the outermost such frame that `frame` is inside."""
    return next(filter(is_protected, reversed(_callers(frame))), None)


class Handler:
    """Handles SIGINT during one run. `state` is the PE's shared record."""

    def __init__(self, state: Any, protect_imports: bool) -> None:
        self._state, self._protect_imports = state, protect_imports
        self._modules = self._fruitless_signals = 0

    def install(self) -> None:
        self._state["deferring"] = False
        signal.signal(signal.SIGINT, self._on_signal)

    def remove(self) -> None:
        # The system is told first. Python prints a traceback for a signal that comes in while it is
        # taking the handler away, and the host sends one just as a cancelled PE stops.
        ctypes.pythonapi.PyOS_setsig(signal.SIGINT, ctypes.c_void_p(signal.SIG_IGN))
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._stop_deferring()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        files = [caller.f_code.co_filename for caller in _callers(frame)]
        if any(file.startswith((_RUNTIME, *_C_PROGRAMS)) for file in files):
            # The runtime's own bookkeeping is never cut short. Its waits notice a cancelled run
            # by themselves, and the host repeats the signal.
            return
        call = _protected_call(frame) if self._protect_imports else None
        if any(file.startswith(_TRANSPORT) for file in files):
            core.interrupt_later()
        elif call is not None and not self._has_hung(frame):
            self._defer(call)
        else:
            self._stop_deferring()
            core.interrupt()

    def _has_hung(self, frame: FrameType | None) -> bool:
        # A long compilation loads no module either, but it comes to an end.
        if len(sys.modules) != self._modules or any(map(_in_numba, _callers(frame))):
            self._modules, self._fruitless_signals = len(sys.modules), 0
        self._fruitless_signals += 1
        return self._fruitless_signals > _HUNG_SIGNALS

    def _defer(self, call: FrameType) -> None:
        """Cancel as `call` returns. If another tracer is at work, a later signal does it."""
        self._state["deferring"] = True
        if sys.gettrace() in (None, _trace_no_calls):
            call.f_trace, call.f_trace_lines = self._on_return, False
            sys.settrace(_trace_no_calls)

    def _on_return(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "return":
            self._stop_deferring()
            core.interrupt()

    def _stop_deferring(self) -> None:
        self._state["deferring"] = False
        if sys.gettrace() is _trace_no_calls:
            sys.settrace(None)


def _trace_no_calls(frame: FrameType, event: str, argument: object) -> None:
    """Python calls a frame's own `f_trace` only while the thread has some trace function."""


def forget_cut_imports(error: BaseException) -> None:
    """Unload the submodules of each package whose import `error` ended.

    Python drops only the package. Imported again, it would lack them as attributes.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__")
        if "__path__" in frame.f_globals and package not in sys.modules:
            for name in [name for name in sys.modules if name.startswith(f"{package}.")]:
                del sys.modules[name]
