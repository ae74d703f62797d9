"""Times processes by what they compute and sleep, which a busy machine does not change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

#: How often a stopwatch is to be given readings.
LOOK_SECONDS = 0.25
#: The most seconds by the clock, beyond a limit, that are put down to a busy machine.
WAITING_SECONDS = 600.0


class Reading(NamedTuple):
    """The CPU seconds that a process has used, and whether its main thread is asleep."""

    cpu: float
    asleep: bool


def reading_of(pid: int) -> Reading | None:
    """Give None if the process has gone."""
    # Every PE imports this file, and few need this.
    import psutil

    try:
        process = psutil.Process(pid)
        return Reading(sum(process.cpu_times()[:2]), process.status() == psutil.STATUS_SLEEPING)
    except psutil.Error:
        return None


class Stopwatch:
    """Adds up some processes' CPU seconds, and the seconds in which all of them were asleep.

    A wait for a core or a disk is neither, and nor is the time for which a process is stopped.
    """

    def __init__(self) -> None:
        self.computed = self.slept = 0.0
        self._cpu: float | None = None

    def note(self, readings: Sequence[Reading | None]) -> None:
        """Take a reading of each process. With a None among them, this interval does not count."""
        known = [each for each in readings if each is not None]
        before = self._cpu
        self._cpu = sum(each.cpu for each in known) if len(known) == len(readings) else None
        if before is not None and self._cpu is not None:
            self.computed += self._cpu - before
            if all(each.asleep for each in known):
                # Not the clock's interval, which is longer if the caller had to wait for a core.
                self.slept += LOOK_SECONDS
