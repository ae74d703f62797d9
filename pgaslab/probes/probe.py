"""Warming up, checking and sampling a case. All PEs make these calls, and get one answer."""

from __future__ import annotations

from .benchmarks import Benchmark, benchmark_for
from .buffers import Buffers
from .cases import TRANSFERS, Case
from .library import Library

_CHECKED_COUNT = 3
#: The core times its copy routines on the first transfers of a size, and then keeps the fastest.
_TUNING_COUNT = 12
_LARGEST_COUNT = 200_000


class WrongDataError(RuntimeError):
    """An operation did not leave the data that it should have, so its time means nothing."""


class Probe:
    """Times cases that need up to `nbytes` of the heap, where the caches hold `cache_bytes`."""

    def __init__(self, library: Library, nbytes: int, cache_bytes: int) -> None:
        self._library = library
        self._buffers = Buffers(library, nbytes, cache_bytes)
        self._tuned: set[int] = set()

    def warm_up(self, case: Case, seconds: float) -> int:
        """Touch the case's memory, check its result, and count the operations for `seconds`."""
        benchmark = benchmark_for(self._library, self._buffers, case)
        cold = case.buffers == "cold"
        count = case.buffer_count if cold else 1 if self._outgrows_cache(case) else _CHECKED_COUNT
        self._reset(benchmark)
        took = self._time(benchmark, count)
        self._check(benchmark, count)
        if case.op in TRANSFERS and case.routine == "auto" and case.nbytes not in self._tuned:
            self._tuned.add(case.nbytes)
            self._time(benchmark, _TUNING_COUNT)
        if cold:
            return count
        # The first pass paid for page faults, so it says little about a short operation.
        while not self._outgrows_cache(case):
            self._reset(benchmark, only_if_needed=True)
            took = self._time(benchmark, count)
            if took > seconds / 8 or count >= _LARGEST_COUNT:
                break
            count *= 8
        took *= len(case.together) or 1
        return max(1, min(round(count * seconds / max(took, 1e-9)), _LARGEST_COUNT))

    def sample(self, case: Case, count: int) -> float:
        """Return the seconds for one operation, as the slowest PE's mean over `count`."""
        benchmark = benchmark_for(self._library, self._buffers, case)
        if case.buffers == "cold":
            if benchmark.is_origin or benchmark.is_target:
                self._buffers.evict()
        elif not self._outgrows_cache(case):
            # Other cases have had the caches since this one's last turn.
            self._reset(benchmark, only_if_needed=True)
            self._time(benchmark, count // 8 + 1)
        self._reset(benchmark, only_if_needed=True)
        return self._time(benchmark, count) / count

    def _outgrows_cache(self, case: Case) -> bool:
        return case.nbytes >= self._buffers.cache_bytes

    def _reset(self, benchmark: Benchmark, only_if_needed: bool = False) -> None:
        if benchmark.needs_reset or not only_if_needed:
            benchmark.reset()
        self._library.synchronise()

    def _time(self, benchmark: Benchmark, count: int) -> float:
        seconds = benchmark.time(count)
        self._library.synchronise()
        return self._library.maximum(seconds)

    def _check(self, benchmark: Benchmark, count: int) -> None:
        wrong = self._library.maximum(-1 if benchmark.worked(count) else self._library.me)
        if wrong >= 0:
            case = benchmark.case
            raise WrongDataError(
                f"{case.op} of {case.nbytes} bytes left the wrong data on PE {int(wrong)} "
                f"({case.buffers} buffers, {case.loop} loop, copy routine {case.routine})."
            )
