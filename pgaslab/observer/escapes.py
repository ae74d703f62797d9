"""Notices work that goes on out of the checker's sight, so that the run is not called complete."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

from pgaslab import core, runtime
from pgaslab.core import _hooks
from pgaslab.observer import origins

_heap_was_in_use = False
#: The user's code that could not be instrumented, by identity.
_unsourced: dict[int, CodeType] = {}
_reported: set[int] = set()


@contextmanager
def watching() -> Iterator[None]:
    """Report the other threads that live during the block, and the unsourced code that runs."""
    global _heap_was_in_use
    _heap_was_in_use = core.checking() and runtime.current().heap.in_use
    names, profile, thread_profile = _other_threads(), sys.getprofile(), threading.getprofile()

    def note_thread(*_: object) -> None:
        if _is_users(thread := threading.current_thread()):
            names.add(thread.name)
        sys.setprofile(thread_profile)

    threading.setprofile(note_thread)
    try:
        yield
    finally:
        if threading.getprofile() is note_thread:
            threading.setprofile(thread_profile)
        else:
            core.miss("threading.setprofile() has hidden new threads from the checker")
        if sys.getprofile() is _note_call:
            sys.setprofile(profile)
        elif _unsourced:
            core.miss("a profiler has hidden whether functions ran whose source is missing")
        _unsourced.clear()
        _reported.clear()
        if names := names | _other_threads():
            core.miss(f"a second thread, {min(names)!r}, lived, and the checker follows only one")


def _is_users(thread: threading.Thread) -> bool:
    # The thread that delivers a shaken run's transfers is ours, though it can end a wait.
    return runtime.is_users_thread(thread) and not thread.name.startswith("pgaslab-")


def _other_threads() -> set[str]:
    """Name the user's other threads, and those from `_thread` that are in the user's code."""
    known = {thread.ident: thread for thread in threading.enumerate()}
    names = {t.name for t in known.values() if t is not threading.current_thread() and _is_users(t)}
    for ident, top in sys._current_frames().items():
        if ident not in known or isinstance(known[ident], threading._DummyThread):
            codes = (frame.f_code for frame, _ in traceback.walk_stack(top))
            names |= {code.co_name for code in codes if origins.is_users_file(code.co_filename)}
    return names


def watch_unsourced(code: CodeType) -> None:
    """Have it reported if `code` runs, whether an operator, a library or the user calls it."""
    if not _unsourced and sys.getprofile() is None:
        # This slows every call down, so it waits until there is such code.
        sys.setprofile(_note_call)
    _unsourced[id(code)] = code


def _note_call(frame: FrameType, event: str, _: object) -> None:
    code = frame.f_code
    if event == "call" and id(code) in _unsourced and id(code) not in _reported:
        core.miss(missing_source(code))


def missing_source(code: CodeType) -> str:
    """Word the miss for code that is about to run, which need not be reported again."""
    _reported.add(id(code))
    return f"the source of {code.co_name}() is missing, or has changed since"


def miss_kept_address(name: str) -> None:
    """Report a call of native code that could have been given an address in an earlier run."""
    if _heap_was_in_use:
        core.miss(f"{name} is native code, and may have kept the address of an earlier run's array")


def _note_fork() -> None:
    core.miss("a process is forked here, and the checker cannot see what it does")


def _leave_child_unchecked() -> None:
    core.end_checking(False)
    _hooks.connect(None)


os.register_at_fork(before=_note_fork, after_in_child=_leave_child_unchecked)
