"""A PE's threads: which are the user's, how many BLAS may start, and the sampler."""

from __future__ import annotations

import os
import threading
import weakref
from itertools import takewhile
from types import FrameType

from pgaslab import core
from pgaslab.core.frames import GENERATED, is_standard, own_line
from pgaslab.host.machine import BLAS_VARIABLES
from pgaslab.records import Status
from pgaslab.runtime.interrupts import is_protected
from pgaslab.runtime.names import Namer
from pgaslab.telemetry.window import Window

_ENGINE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "engine")
_ours: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def own_thread(thread: threading.Thread) -> None:
    """Declare that a thread never communicates, so that it cannot end a wait."""
    _ours.add(thread)


def is_users_thread(thread: threading.Thread) -> bool:
    kind = type(thread)
    # These stay for ever: stand-ins for foreign threads, the progress bars' monitor, and the one
    # that pyzmq starts with the first large message.
    lasting = kind.__name__ in ("_DummyThread", "TMonitor")
    return not (thread in _ours or lasting or kind.__module__.startswith(("zmq.", "ipykernel.")))


def is_single_threaded() -> bool:
    """Tell whether the calling thread is the only one of the user's."""
    caller = threading.current_thread()
    return not any(is_users_thread(each) for each in threading.enumerate() if each is not caller)


def limit_blas() -> None:
    """Keep BLAS to one thread, since the PEs are the parallelism, unless the user has chosen."""
    if any(name in os.environ for name in BLAS_VARIABLES):
        return
    os.environ.update(dict.fromkeys(BLAS_VARIABLES, "1"))
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)


def _line_in(frames: list[FrameType]) -> tuple[str, int] | None:
    stack = ((frame.f_code.co_filename, frame.f_lineno or 0) for frame in frames)
    # What lies outside the engine's frames is the launcher.
    lines = list(takewhile(lambda entry: not entry[0].startswith(_ENGINE), stack))
    found = own_line(lines)
    # With none of the user's frames around it, the standard library is working for the runtime.
    if found and (is_standard(found[0]) or found[0] == GENERATED != lines[-1][0]):
        return None
    return found


def _running_line(frames: list[FrameType], for_sample: bool) -> tuple[str, int] | None:
    instruction = core.running_instruction(for_sample)
    return _line_in(frames) if instruction is None else core.c_line(instruction)


def start_sampler(window: Window, namer: Namer) -> None:
    """Start the thread that tells the host, when asked, which line the calling thread is at.

    It publishes the PE's names at the same time. In a traced run it also samples that line,
    for the profile.
    """

    def note_line() -> None:
        frames = core.running_frames()
        # The signal's handler cannot say so while the PE is inside one long call of LLVM's.
        window.state["deferring"] = any(map(is_protected, frames))
        place = _running_line(frames, False)
        if place is not None and window.state["status"] == Status.RUNNING:
            core.note_place(*place)

    def answer() -> None:
        while True:
            query, due = core.await_query()
            if due and (found := _running_line(core.running_frames(), True)) and found[1]:
                core.record_sample(*found)
            if query != window.state["answered"]:
                with namer.lock:
                    # Once the user's code has ended, the PE itself says where.
                    if namer.refresh():
                        note_line()
                window.state["answered"] = query

    sampler = threading.Thread(target=answer, name="pgaslab-sampler", daemon=True)
    own_thread(sampler)
    sampler.start()
