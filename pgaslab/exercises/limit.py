"""Ends a check whose answer hangs."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from pgaslab.exercises.rerun import ENDLESS, NotYet

_LOOK_SECONDS = 0.25


@contextmanager
def limited(seconds: float, call_in: Callable[[FrameType | None], object]) -> Iterator[None]:
    """Raise `NotYet` in a call that lasts `seconds`, not counting its waits for a core.

    `call_in(frame)` gives the call under way at the innermost `frame`, or None if none is timed.
    """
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
        used = cpu - before if cpu - before > _LOOK_SECONDS / 50 else _LOOK_SECONDS
        spent = spent + used if call is last and call is not None else 0.0
        if spent > seconds:
            raise NotYet(ENDLESS)

    handler = signal.signal(signal.SIGALRM, look)
    timer = signal.setitimer(signal.ITIMER_REAL, _LOOK_SECONDS, _LOOK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
