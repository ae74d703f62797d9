"""Ends a check whose answer hangs."""

from __future__ import annotations

import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from pgaslab.exercises.rerun import ENDLESS, NotYet
from pgaslab.lab.submission import ALLOWANCE
from pgaslab.stopwatch import LOOK_SECONDS


@contextmanager
def limited(seconds: float, call_in: Callable[[FrameType | None], object]) -> Iterator[None]:
    """End a call, or a run on a lab, that lasts `seconds`, not counting its waits for a core.

    `call_in(frame)` gives the call under way at the innermost `frame`, or None if none is timed.
    """
    before = ALLOWANCE.set(seconds)
    try:
        with _timing_calls(seconds, call_in):
            yield
    finally:
        ALLOWANCE.reset(before)


@contextmanager
def _timing_calls(seconds: float, call_in: Callable[[FrameType | None], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        # A subshell's thread gets no signals.
        yield
        return
    call: object = None
    spent, cpu = 0.0, time.thread_time()

    def look(number: int, frame: FrameType | None) -> None:
        nonlocal call, spent, cpu
        last, call = call, call_in(frame)
        before, cpu = cpu, time.thread_time()
        # A call that used next to no CPU was asleep, and then the clock's time counts.
        was_asleep = cpu - before < LOOK_SECONDS / 50 and not _waits_for_a_lab(frame)
        used = LOOK_SECONDS if was_asleep else cpu - before
        spent = spent + used if call is last and call is not None else 0.0
        if spent > seconds:
            raise NotYet(ENDLESS)

    handler = signal.signal(signal.SIGALRM, look)
    timer = signal.setitimer(signal.ITIMER_REAL, LOOK_SECONDS, LOOK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def _waits_for_a_lab(frame: FrameType | None) -> bool:
    """A lab times its own runs."""
    modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
    return any(module.startswith("pgaslab.lab.") for module in modules)
