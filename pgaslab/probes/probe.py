"""Warming up, checking and sampling a case. All PEs make these calls, and get one answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from time import perf_counter, sleep
from typing import Any, NamedTuple

from .benchmarks import Benchmark, benchmark_for
from .buffers import Buffers
from .cases import TRANSFERS, Case
from .delivered import BackAndForth, Rewritten
from .library import Library
from .placement import apart, stalled_seconds

_CHECKED_COUNT = 3
#: The core times its copy routines on the first transfers of a size, and then keeps the fastest.
_TUNING_COUNT, _TUNED_BYTES = 12, 1 << 16
_LARGEST_COUNT = 200_000
#: On a machine that turns busy, each wait for the other PE may cost a time slice.
_MOST_ROUND_TRIPS = 1000
#: About a sample's length. A PE with no part sleeps, since waiting in a barrier takes a core.
_BYSTANDER_SLEEP = 0.002
#: An emulated network's times do not vary, so a sample that waited for a core says nothing of it.
#: Its samples are shorter, and are taken again for a while until one is left alone.
_EMULATED_SHARE, _UNDISTURBED, _RETAKE_SECONDS = 1 / 4, 0.01, 0.1
_Take = tuple[float, float, float]


class Sample(NamedTuple):
    """The `seconds` of one operation, as the slowest PE's mean.

    `stalled` is the share of the time for which a PE waited for a core.
    """

    seconds: float
    stalled: float
    shared_core: bool


class WrongDataError(RuntimeError):
    """An operation did not leave the data that it should have, so its time means nothing."""


def _disturbed(takes: list[_Take]) -> bool:
    """Tell whether the last take waited for a core, and there is time for another."""
    _, whole, stalled = takes[-1]
    return stalled > whole * _UNDISTURBED and sum(take[1] for take in takes) < _RETAKE_SECONDS


class Probe:
    """Times cases that need up to `nbytes` of the heap, where the caches hold `cache_bytes`."""

    def __init__(self, library: Library, nbytes: int, cache_bytes: int) -> None:
        self._library: Any = library
        self._buffers = Buffers(library, nbytes, cache_bytes)
        self._emulated = getattr(library, "emulated", False)
        self._tuned: set[int] = set()

    def warm_up(self, case: Case, seconds: float) -> int:
        """Touch the case's memory, check its result, and count the operations for `seconds`."""
        if self._emulated:
            seconds *= _EMULATED_SHARE
        cold, unit = case.buffers == "cold", case.buffer_count
        passes = 1 if cold or self._outgrows_cache(case) else _CHECKED_COUNT
        most = min(
            _MOST_ROUND_TRIPS if case.is_delivered else _LARGEST_COUNT, _LARGEST_COUNT // unit
        )
        with self._placed(case) as benchmark:
            benchmark.reset()
            took = self._duration(benchmark, passes * unit, self._time)
            self._check(benchmark, passes * unit)
            tunes = case.op in TRANSFERS and case.routine == "auto" and case.nbytes >= _TUNED_BYTES
            if tunes and case.nbytes not in self._tuned:
                self._tuned.add(case.nbytes)
                self._time(benchmark, -(-_TUNING_COUNT // unit) * unit)
            if cold:
                return unit
            # The first pass paid for page faults, so it says little about a short operation.
            while not self._outgrows_cache(case):
                took = self._duration(benchmark, passes * unit, self._time_undisturbed)
                if took > seconds / 8 or passes >= most:
                    break
                passes = min(passes * 8, most)
        return unit * max(1, min(round(passes * seconds / max(took, 1e-9)), most))

    def sample(self, case: Case, count: int) -> Sample:
        """Time `count` operations."""
        unit = case.buffer_count
        with self._placed(case) as benchmark:
            if case.buffers == "cold":
                if benchmark.is_origin or benchmark.is_target:
                    self._buffers.evict()
            elif not self._outgrows_cache(case):
                # Other cases have had the caches since this one's last turn.
                self._time(benchmark, (count // unit // 8 + 1) * unit)
            seconds, whole, stalled = self._time_undisturbed(benchmark, count)
        if isinstance(benchmark, Rewritten) and len(case.pes) < self._library.npes:
            stalled = 0.0  # Its untimed barriers lend the cores to the job's own other PEs.
        return Sample(seconds / count, min(stalled / whole, 1.0), benchmark.shares_core)

    @contextmanager
    def _placed(self, case: Case) -> Iterator[Benchmark]:
        library = self._library
        if case.is_delivered:
            kind = Rewritten if case.op == "get" else BackAndForth
            benchmark: Benchmark = kind(library, self._buffers, case)
        else:
            benchmark = benchmark_for(library, self._buffers, case)
        with (
            getattr(library, "timing", nullcontext)(),
            apart(library, case.pes) if len(case.pes) > 1 else nullcontext(False) as shared,
            library.copying_with(case.routine) if case.routine != "auto" else nullcontext(),
        ):
            benchmark.shares_core = shared
            yield benchmark

    def _outgrows_cache(self, case: Case) -> bool:
        return case.nbytes >= self._buffers.cache_bytes

    def _time(self, benchmark: Benchmark, count: int) -> _Take:
        """Give the longest of the PEs' timed seconds, whole seconds, and waits for a core."""
        benchmark.rewind()
        self._library.synchronise()
        began, stalled = perf_counter(), stalled_seconds()
        seconds = benchmark.time(count)
        stalled, whole = stalled_seconds() - stalled, perf_counter() - began
        if benchmark.case.pes and self._library.me not in benchmark.case.pes:
            sleep(_BYSTANDER_SLEEP)
        self._library.synchronise()
        table = self._library.gather(seconds, whole, stalled)
        seconds, whole, stalled = table[benchmark.case.pes or slice(None)].max(axis=0).tolist()
        return seconds, whole, stalled

    def _time_undisturbed(self, benchmark: Benchmark, count: int) -> _Take:
        takes = [self._time(benchmark, count)]
        if self._emulated and benchmark.case.buffers != "cold" and not benchmark.shares_core:
            while _disturbed(takes):
                takes.append(self._time(benchmark, count))
        return min(takes)

    def _duration(self, benchmark: Benchmark, count: int, time: Callable[..., _Take]) -> float:
        """Give what `count` operations take from a sample, of which a delivered get is a part."""
        seconds, whole, _ = time(benchmark, count)
        if isinstance(benchmark, Rewritten):
            return whole
        return seconds * len(benchmark.case.pairs) * (2 if benchmark.case.is_delivered else 1)

    def _check(self, benchmark: Benchmark, count: int) -> None:
        wrong = self._library.gather(-1 if benchmark.worked(count) else self._library.me).max()
        if wrong >= 0:
            case = benchmark.case
            raise WrongDataError(
                f"{case.op} of {case.nbytes} bytes left the wrong data on PE {int(wrong)} "
                f"({case.buffers} buffers, {case.loop} loop, copy routine {case.routine})."
            )
