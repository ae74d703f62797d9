"""Transfers whose every byte crosses to the other PE.

A buffer that its target never reads stays in the origin's cache, so a loop of puts into it times
one core's copying. Here the data that moves was always written last by the other PE.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .benchmarks import Benchmark, as_words, time_steps
from .buffers import Buffers, fill, is_filled
from .cases import PAGE, Case
from .library import Library, Step


@dataclass(frozen=True)
class _Lane:
    """A pair's memory on one of its PEs: a flag, and a row of `data` for each message."""

    flag: NDArray[np.int64]
    span: NDArray[Any]
    data: NDArray[Any]

    def write(self, filled: bool) -> None:
        rows = np.zeros_like(self.data) if not self.data[0].flags.c_contiguous else self.data
        rows[...] = 0
        if filled:
            fill(rows.view("u1"))
        self.data[...] = rows


@dataclass(frozen=True)
class _End:
    """This PE's end of a pair."""

    is_origin: bool
    partner: int
    near: _Lane
    far: _Lane


class _Delivered(Benchmark):
    """Each pair has a lane of its own on both its PEs, so that no two pairs touch one byte."""

    @cached_property
    def _ends(self) -> list[_End]:
        me, npes, ends = self.library.me, self.library.npes, []
        used: Counter[int] = Counter()
        for origin, target in self.case.pairs_in_order(npes):
            if me in (origin, target):
                partner = origin + target - me
                lanes = self._lane(used[me]), self._lane(used[partner])
                ends.append(_End(me == origin, partner, *lanes))
            used.update((origin, target))
        return ends

    def _lane(self, number: int) -> _Lane:
        case = self.case
        memory = self.buffers.symmetric[number * case.lane_bytes :]
        rows = memory[PAGE : PAGE + case.buffer_count * case.step].reshape(-1, case.step)
        span = as_words(rows[:, : case.nbytes * case.stride])
        return _Lane(memory[:8].view(np.int64), span, span[:, :: case.stride])


class BackAndForth(_Delivered):
    """Each PE puts back what it has just received. One operation is half a round trip."""

    def reset(self) -> None:
        self.rewind()
        for end in self._ends:
            end.near.write(filled=end.is_origin)

    def rewind(self) -> None:
        for end in self._ends:
            end.near.flag[0] = 0

    def worked(self, count: int) -> bool:
        return all(is_filled(np.ascontiguousarray(end.near.data).view("u1")) for end in self._ends)

    def _round_trip(self, turn: int) -> Iterator[Step]:
        value, stride = np.array([turn], np.int64), self.case.stride
        for outward in (True, False):
            for end in (end for end in self._ends if end.is_origin == outward):
                for remote, local in zip(end.far.span, end.near.span, strict=True):
                    yield Step("put", end.partner, remote, local, stride)
                yield Step("signal", end.partner, end.far.flag, value)
            for end in (end for end in self._ends if end.is_origin != outward):
                yield Step("wait", end.partner, end.near.flag, value)

    def time(self, count: int) -> float:
        # A flag only has to differ from the one before.
        steps = [*self._round_trip(1), *self._round_trip(2)]
        total = count // self.case.buffer_count * len(steps) // 2
        seconds = time_steps(self.library, self.case, steps, total, self.library.synchronise)
        return seconds / 2 / len(self.case.pairs) if self.is_origin else 0.0


def _clocked(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def _in_turn(actions: list[Callable[[], object]]) -> None:
    for action in actions:
        action()


class Rewritten(_Delivered):
    """The owner rewrites its buffer before each get. Only the get is timed."""

    def __init__(self, library: Library, buffers: Buffers, case: Case) -> None:
        super().__init__(library, buffers, case)
        self._owned = [end.near.data for end in self._ends if not end.is_origin]
        words = self._lane(0).data.shape[1]
        self._gets = [
            Step("get", end.partner, end.far.span[0], end.near.span[0, :words], case.stride)
            for end in self._ends
            if end.is_origin
        ]

    def reset(self) -> None:
        for end in self._ends:
            end.near.write(filled=not end.is_origin)
        for get in self._gets:
            get.local[...] = 0

    def rewind(self) -> None:
        pass

    def worked(self, count: int) -> bool:
        """Each rewrite adds one to every element, so a stale copy does not pass."""
        return all(
            is_filled((get.local - np.array(count).astype(get.local.dtype))[None].view("u1"))
            for get in self._gets
        )

    def _timers(self) -> tuple[Callable[[], float], Callable[[], float]]:
        """Give a function that times this PE's gets, and one that times nothing in the same way."""
        library = self.library
        if self.case.loop == "compiled":

            def compiled(count: int) -> float:
                return float(sum(library.compiled_get(get, count) for get in self._gets))

            return partial(compiled, 1), partial(compiled, 0)
        calls = [call for get in self._gets for call in library.calls(get)]
        action = calls[0] if len(calls) == 1 else partial(_in_turn, calls)
        return partial(_clocked, action), partial(_clocked, tuple)

    def time(self, count: int) -> float:
        synchronise, (timer, idle) = self.library.synchronise, self._timers()
        # Reading the clock costs about as much as a small get.
        overhead = min(sum(idle() for _ in range(16)) / 16 for _ in range(4))
        # PEs that take turns on a core have not all finished before the barrier.
        to_barrier = self.shares_core and len(self.case.pairs) > 1
        seconds = 0.0
        for _ in range(count):
            for data in self._owned:
                data += 1
            synchronise()
            seconds += timer()
            closing = _clocked(synchronise)
            seconds += closing if to_barrier else 0.0
        seconds = max(seconds - count * overhead, count * 1e-9)
        return seconds / len(self.case.pairs) if self.is_origin else 0.0
