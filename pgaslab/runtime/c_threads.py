"""The threads that run C code: those that called it, and those that it started.

All of them have one name, since a thread inherits that of the thread that starts it.
"""

from __future__ import annotations

import os
import threading
import time
from pathlib import Path

from pgaslab import core
from pgaslab.runtime import openmp
from pgaslab.runtime.threads import own_thread

_TASKS = Path("/proc/self/task")
_FUTEX_PRIVATE = 128
#: How long threads are given to end: by the clock, and since the machine may be busy, in CPU time.
_PATIENCE_SECONDS, _PATIENCE_CPU_SECONDS = 1.0, 0.2
# What the threads were doing at the last look.
_last_seen: dict[int, str | None] = {}


def _read(thread: int, name: str) -> str:
    """Read a file of a thread's, which may have just ended."""
    try:
        return (_TASKS / str(thread) / name).read_text(errors="replace")
    except OSError:
        return ""


def _in_c() -> list[int]:
    name = f"{core.c_thread_name.decode()}\n"
    while True:
        listed = os.listdir(_TASKS)
        found = [thread for thread in map(int, listed) if _read(thread, "comm") == name]
        # A listing may skip a thread if another one ends meanwhile.
        if found or listed == os.listdir(_TASKS):
            return found


def _started_by_c() -> list[int]:
    pythons = {thread.native_id for thread in threading.enumerate() if not _is_foreign(thread)}
    # After a fork, Python still has the parent's number for the main thread.
    return [thread for thread in _in_c() if thread not in pythons and thread != os.getpid()]


def _is_foreign(thread: threading.Thread) -> bool:
    return type(thread).__name__ == "_DummyThread"


def has_threads() -> bool:
    """Tell whether a thread that C code started is still there."""
    return bool(_started_by_c())


def _sleep_of(thread: int) -> str | None:
    """Identify a thread's sleep, if only another thread of this process can end it."""
    call = _read(thread, "syscall").split()
    # The call's number, and then futex(word, operation, value, timeout, ...).
    if (
        call[:1] != [str(core.futex_call)]
        or int(call[4], 16)
        or not int(call[2], 16) & _FUTEX_PRIVATE
    ):
        return None
    return _read(thread, "status").partition("voluntary_ctxt_switches")[2]


def are_idle() -> bool:
    """Tell whether none of C's threads can act unless the caller does, as with OpenMP's idle ones.

    One look is not enough: a thread may wake another and go to sleep between their turns.
    """
    seen = {thread: _sleep_of(thread) for thread in _started_by_c()}
    unchanged = seen == _last_seen
    _last_seen.clear()
    _last_seen.update(seen)
    return not seen or (unchanged and all(seen.values()))


def start_watcher() -> None:
    """Start the thread that gets the others out of C when a run is cancelled."""

    def watch() -> None:
        while True:
            core.await_trouble_in_c()
            _signal(_in_c())

    watcher = threading.Thread(target=watch, name="pgaslab-c-watcher", daemon=True)
    own_thread(watcher)
    watcher.start()


def end_threads(failed: bool) -> None:
    """End the threads that C code started, as the end of a process would."""
    # After a failure some may have ended already, and OpenMP would wait for them.
    if not failed and has_threads():
        openmp.end_idle_threads()
    failed |= has_threads()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    cpu_deadline = time.process_time() + _PATIENCE_CPU_SECONDS
    try:
        while (threads := _started_by_c()) and (
            time.monotonic() < deadline or time.process_time() < cpu_deadline
        ):
            core.set_c_stopping(True)
            _signal(threads)
    finally:
        core.set_c_stopping(False)
    if failed:
        openmp.forget_threads()


def _signal(threads: list[int]) -> None:
    core.stop_c_threads(threads)
    time.sleep(0.001)
