"""Warming up, checking and sampling a case. All PEs make these calls, and get one answer."""

from __future__ import annotations

from .buffers import Buffers
from .cases import TRANSFERS, Case
from .drills import Drill, drill_for
from .library import Library

_CHECKED_COUNT = 3
#: The core tries its copy routines on the first transfers of a size, and then keeps the best.
_SETTLING_COUNT = 12
_LARGEST_COUNT = 200_000


class WrongDataError(RuntimeError):
    """An operation did not leave the data that it should have, so its time means nothing."""


class Probe:
    """Times cases that need up to `nbytes` of the heap, where the caches hold `cache_bytes`."""

    def __init__(self, library: Library, nbytes: int, cache_bytes: int) -> None:
        self._library = library
        self._buffers = Buffers(library, nbytes, cache_bytes)
        self._settled: set[int] = set()

    def warm_up(self, case: Case, seconds: float) -> int:
        """Touch the case's memory, check its result, and count the operations for `seconds`."""
        drill = drill_for(self._library, self._buffers, case)
        cold = case.buffers == "cold"
        count = case.slots if cold else 1 if self._outgrows_cache(case) else _CHECKED_COUNT
        self._reset(drill)
        took = self._time(drill, count)
        self._check(drill, count)
        if case.op in TRANSFERS and case.routine == "auto" and case.nbytes not in self._settled:
            self._settled.add(case.nbytes)
            self._time(drill, _SETTLING_COUNT)
        if cold:
            return count
        # The first pass paid for page faults, so it says little about a short operation.
        while not self._outgrows_cache(case):
            self._reset(drill, only_if_perishable=True)
            took = self._time(drill, count)
            if took > seconds / 8 or count >= _LARGEST_COUNT:
                break
            count *= 8
        took *= len(case.together) or 1
        return max(1, min(round(count * seconds / max(took, 1e-9)), _LARGEST_COUNT))

    def sample(self, case: Case, count: int) -> float:
        """Return the seconds for one operation, as the slowest PE's mean over `count`."""
        drill = drill_for(self._library, self._buffers, case)
        if case.buffers == "cold":
            if drill.is_origin or drill.is_target:
                self._buffers.evict()
        elif not self._outgrows_cache(case):
            # Other cases have had the caches since this one's last turn.
            self._reset(drill, only_if_perishable=True)
            self._time(drill, count // 8 + 1)
        self._reset(drill, only_if_perishable=True)
        return self._time(drill, count) / count

    def _outgrows_cache(self, case: Case) -> bool:
        return case.nbytes >= self._buffers.cache_bytes

    def _reset(self, drill: Drill, only_if_perishable: bool = False) -> None:
        if drill.perishable or not only_if_perishable:
            drill.reset()
        self._library.settle()

    def _time(self, drill: Drill, count: int) -> float:
        seconds = drill.time(count)
        self._library.settle()
        return self._library.maximum(seconds)

    def _check(self, drill: Drill, count: int) -> None:
        wrong = self._library.maximum(-1 if drill.worked(count) else self._library.me)
        if wrong >= 0:
            case = drill.case
            raise WrongDataError(
                f"{case.op} of {case.nbytes} bytes left the wrong data on PE {int(wrong)} "
                f"({case.buffers} buffers, {case.loop} loop, copy routine {case.routine})."
            )
