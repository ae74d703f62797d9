"""Notices work that goes on out of the checker's sight, so that the run is not called complete."""

from __future__ import annotations

import gc
import operator
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType
from typing import Any

import numpy as np

from pgaslab import core, runtime
from pgaslab.core import _hooks
from pgaslab.observer import instrumented, origins

_ARRAY_ITERATOR = type(iter(np.empty(0)))
#: What can go on from an earlier run, and the attribute that has its frame.
RESUMABLE = {
    GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame",
    _ARRAY_ITERATOR: "",
}  # fmt: skip
_heap_was_in_use = False
#: By identity, the user's code that is not instrumented, and what to report if it runs.
_uninstrumented: dict[int, tuple[CodeType, str]] = {}
#: Iterators over symmetric arrays from before the run, and how many elements each had left.
_iterators: list[tuple[Any, int]] = []


@contextmanager
def watching() -> Iterator[None]:
    """Report the other threads that live during the block, and uninstrumented code that runs."""
    global _heap_was_in_use
    _heap_was_in_use = core.is_observing() and runtime.current().heap.in_use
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
        elif _uninstrumented:
            core.miss("a profiler has hidden whether code ran that the checker cannot see")
        if any(operator.length_hint(iterator) != left for iterator, left in _iterators):
            core.miss("an iterator over a symmetric array was started before this run")
        _uninstrumented.clear()
        _iterators.clear()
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


def watch_code(code: CodeType, reason: str) -> None:
    """Report it if uninstrumented `code` runs, whether an operator, a library or the user calls."""
    if not _uninstrumented and sys.getprofile() is None:
        # This slows every call down, so it waits until there is such code.
        sys.setprofile(_note_call)
    _uninstrumented.setdefault(id(code), (code, reason))


def _note_call(frame: FrameType, event: str, _: object) -> None:
    if event == "call" and (reason := _uninstrumented.get(id(frame.f_code), (None, ""))[1]):
        core.miss(reason)


def missing_source(code: CodeType) -> str:
    return f"the source of {code.co_name}() is missing, or has changed since"


def reported(code: CodeType) -> None:
    """Note that the caller has reported a call of `code`, at a more useful line than its own."""
    if id(code) in _uninstrumented:
        _uninstrumented[id(code)] = code, ""


def watch_resumable(thing: Any) -> None:
    """Report it if a generator, a coroutine or an array's iterator from before the run goes on."""
    if type(thing) is _ARRAY_ITERATOR:
        # The rows of an array of several axes are views, which are seen when they are used.
        if any(core.is_watched(x) and x.ndim == 1 for x in gc.get_referents(thing)):
            _iterators.append((thing, operator.length_hint(thing)))
    elif (frame := getattr(thing, RESUMABLE[type(thing)])) is not None:
        code = frame.f_code
        if origins.is_users_file(code.co_filename) and not instrumented.is_instrumented(code):
            watch_code(code, f"the generator {code.co_name}() was started before this run")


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
