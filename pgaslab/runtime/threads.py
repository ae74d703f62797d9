"""A PE's threads: which are the user's, how many BLAS may start, and the sampler."""

from __future__ import annotations

import os
import threading
import weakref
from itertools import takewhile
from types import CodeType, FrameType, FunctionType

from pgaslab import core
from pgaslab.core.frames import GENERATED, is_standard, is_users, own_line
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


def _up_to_the_engine(frames: list[FrameType]) -> list[FrameType]:
    """Leave out the launcher's frames, which are many and whose lines take time to find."""
    ours = (k for k, frame in enumerate(frames) if frame.f_code.co_filename.startswith(_ENGINE))
    return frames[: next(ours, len(frames)) + 1]


def _stack_of(frames: list[FrameType]) -> list[tuple[str, int]]:
    return [(frame.f_code.co_filename, frame.f_lineno or 0) for frame in frames]


def _line_in(stack: list[tuple[str, int]]) -> tuple[str, int] | None:
    # What lies outside the engine's frames is the launcher.
    lines = list(takewhile(lambda entry: not entry[0].startswith(_ENGINE), stack))
    found = own_line(lines)
    # With none of the user's frames around it, the standard library is working for the runtime.
    if found and (is_standard(found[0]) or found[0] == GENERATED != lines[-1][0]):
        return None
    return found


def _note_codes(frames: list[FrameType]) -> None:
    """Note the frames' code and what the user's can call, which may never hand over the GIL."""
    waiting = [(frame.f_code, frame.f_globals) for frame in frames]
    while waiting:
        code, names = waiting.pop()
        if id(code) not in core.sampled_codes:
            core.sampled_codes[id(code)] = code
            if is_users(code.co_filename):
                waiting += [(each, names) for each in code.co_consts if type(each) is CodeType]
                called = (names.get(name) for name in code.co_names)
                waiting += [(f.__code__, f.__globals__) for f in called if type(f) is FunctionType]


def _take_sample() -> None:
    if (instruction := core.running_instruction(True)) is None:
        frames = _up_to_the_engine(core.running_frames())
        _note_codes(frames)
        stack = _stack_of(frames)
        # The sample has only the innermost frames, and those may all be a library's.
        seen, now = _line_in(core.sampled_stack() + stack), _line_in(stack)
    else:
        seen = now = core.c_line(instruction)
    if seen or now:
        core.record_sample(seen, now)


def start_sampler(window: Window, namer: Namer) -> None:
    """Start the thread that tells the host, when asked, which line the calling thread is at.

    It publishes the PE's names at the same time. In a traced run it also samples that line,
    for the profile.
    """

    def note_line() -> None:
        frames = core.running_frames()
        # The signal's handler cannot say so while the PE is inside one long call of LLVM's.
        window.state["deferring"] = any(map(is_protected, frames))
        instruction = core.running_instruction(False)
        place = _line_in(_stack_of(frames)) if instruction is None else core.c_line(instruction)
        if place is not None and window.state["status"] == Status.RUNNING:
            core.note_place(*place)

    def answer() -> None:
        while True:
            query, due = core.await_query()
            if due:
                _take_sample()
            if query != window.state["answered"]:
                with namer.lock:
                    # Once the user's code has ended, the PE itself says where.
                    if namer.refresh():
                        note_line()
                window.state["answered"] = query

    sampler = threading.Thread(target=answer, name="pgaslab-sampler", daemon=True)
    own_thread(sampler)
    sampler.start()
