"""For each kind of operation: how to set its data up, time it, and see that it worked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .buffers import Buffers, fill, is_filled, rows_of
from .cases import ATOMICS, COLLECTIVES, TRANSFERS, Case
from .library import Bytes, Calls, Library, Step


class Benchmark(ABC):
    """One PE's part in a case. The caller puts a barrier between any two of its steps."""

    #: Whether some of the case's PEs are on one core.
    shares_core = False

    def __init__(self, library: Library, buffers: Buffers, case: Case) -> None:
        self.library: Any = library
        self.buffers = buffers
        self.case = case
        self.is_origin = any(library.me == origin for origin, _ in case.pairs)
        self.is_target = any(library.me == target for _, target in case.pairs)
        self.word = buffers.symmetric[:8].view(np.int64)

    def reset(self) -> None:
        """Fill the sources and clear the destinations."""
        self.word[0] = 0

    def rewind(self) -> None:
        """Reset as much as a sample needs whose data is not checked."""
        self.reset()

    @abstractmethod
    def time(self, count: int) -> float:
        """Do the operation `count` times. Return the seconds, or 0 on a PE that has no part."""

    @abstractmethod
    def worked(self, count: int) -> bool:
        """Tell whether this PE's data is what `count` operations since the reset should leave."""


def _timed(loop: Callable[..., None], calls: Calls, count: int, *arguments: int) -> float:
    turns = list(islice(cycle(calls), count))
    start = perf_counter()
    loop(turns, *arguments)
    return perf_counter() - start


def time_steps(
    library: Any, case: Case, steps: list[Step], count: int, start: Callable[[], object] = tuple
) -> float:
    """Take `count` steps, going round `steps`. `start` is called once all is prepared."""
    if case.loop == "compiled":
        start()
        return float(library.compiled_steps(steps, count)) if steps else 0.0
    prepared = [library.calls(step) for step in steps]
    calls = [call for each in islice(cycle(prepared), count) for call in each]
    start()
    began = perf_counter()
    for call in calls:
        call()
    return perf_counter() - began


def as_words(rows: Bytes) -> NDArray[Any]:
    return rows if rows.shape[1] % 8 else rows.view(np.int64)


class Transfer(Benchmark):
    def rewind(self) -> None:
        pass

    @cached_property
    def _remote(self) -> Bytes:
        return rows_of(self.buffers.symmetric[self.case.lane * self.case.lane_bytes :], self.case)

    @cached_property
    def _local(self) -> Bytes:
        return rows_of(self.buffers.private, self.case)

    def _is_end(self, remote: bool) -> bool:
        return self.is_target if remote else self.is_origin

    def _end(self, remote: bool) -> Bytes:
        return self._remote if remote else self._local

    def reset(self) -> None:
        inward = self.case.op == "get"
        if self._is_end(inward):
            fill(self._end(inward))
        if self._is_end(not inward):
            self._end(not inward)[...] = 0

    def worked(self, count: int) -> bool:
        outward = self.case.op != "get"
        return not self._is_end(outward) or is_filled(self._end(outward)[:count])

    def time(self, count: int) -> float:
        if not self.is_origin:
            return 0.0
        library, case = self.library, self.case
        remote, local = as_words(self._remote), as_words(self._local)
        if case.loop == "compiled":
            ends = (local[0], remote[0]) if case.op == "get" else (remote[0], local[0])
            return float(library.compiled(case.op, *ends, case, count))
        calls = [
            (library.remote(remote[k]), library.local(local[k]))
            for k in range(min(count, case.buffer_count))
        ]
        return _timed(getattr(library, case.op), calls, count, case.target)


class Windows(Transfer):
    """Non-blocking puts, with a quiet after each window of them."""

    def time(self, count: int) -> float:
        if not self.is_origin:
            return 0.0
        case, steps = self.case, []
        for k, ends in enumerate(zip(as_words(self._remote), as_words(self._local), strict=True)):
            steps.append(Step("put", case.target, *ends))
            if (k + 1) % case.window == 0:
                steps.append(Step("quiet", case.target))
        return time_steps(self.library, case, steps, count // case.buffer_count * len(steps))


class Strided(Transfer):
    """Words that lie side by side at the origin, and `stride` words apart at the target."""

    @cached_property
    def _words(self) -> NDArray[np.int64]:
        case = self.case
        lane = self.buffers.symmetric[case.lane * case.lane_bytes :]
        return rows_of(lane, replace(case, nbytes=case.nbytes * case.stride, stride=1)).view("i8")

    def reset(self) -> None:
        inward, words = self.case.op == "get", self._words[:, :: self.case.stride]
        if self.is_origin:
            self._local[...] = 0
            if not inward:
                fill(self._local)
        if self.is_target:
            packed = np.zeros(words.shape, words.dtype)
            if inward:
                fill(packed.view("u1"))
            words[...] = packed

    def worked(self, count: int) -> bool:
        if self.case.op == "get":
            return super().worked(count)
        landed = self._words[:count, :: self.case.stride]
        return not self.is_target or is_filled(np.ascontiguousarray(landed).view("u1"))

    def time(self, count: int) -> float:
        if not self.is_origin:
            return 0.0
        case, local = self.case, as_words(self._local)
        calls = [(self._words[k], local[k]) for k in range(min(count, case.buffer_count))]
        loop = getattr(self.library, f"strided_{case.op}")
        return _timed(loop, calls, count, case.target, case.stride)


class Together(Benchmark):
    """Several pairs at once."""

    def __init__(self, library: Library, buffers: Buffers, case: Case) -> None:
        super().__init__(library, buffers, case)
        self._parts = []
        lanes: Counter[int] = Counter()
        for origin, target in case.pairs_in_order(library.npes):
            part = replace(case, origin=origin, target=target, together=(), lane=lanes[target])
            lanes[target] += 1
            if library.me in (origin, target):
                self._parts.append(benchmark_for(library, buffers, part))

    def rewind(self) -> None:
        pass

    def reset(self) -> None:
        for part in self._parts:
            part.reset()

    def worked(self, count: int) -> bool:
        return all(part.worked(count) for part in self._parts)

    def time(self, count: int) -> float:
        """From barrier to barrier: PEs that took turns on a core did not run at once."""
        self.library.synchronise()
        timed = sum(part.time(count) for part in self._parts)
        done = perf_counter()
        self.library.synchronise()
        # The loops' preparation is left out, as it is for one pair.
        whole = perf_counter() - done + timed if self.is_origin else 0.0
        return whole / len(self.case.together)


def _copy(calls: Calls) -> None:
    for target, source in calls:
        target[:] = source


class Copy(Transfer):
    """From one private buffer to another, through memoryviews: Python's thinnest `memcpy`."""

    @cached_property
    def _remote(self) -> Bytes:
        return rows_of(self.buffers.spare, self.case)

    def time(self, count: int) -> float:
        if not self.is_origin:
            return 0.0
        target, source, case = self._remote, self._local, self.case
        if case.loop == "compiled":
            return float(self.library.compiled("copy", target[0], source[0], case, count))
        calls = [(target[k].data, source[k].data) for k in range(min(count, case.buffer_count))]
        return _timed(_copy, calls, count)


def _store(calls: Calls) -> None:
    for x, _ in calls:
        x[0] = 1


class Store(Benchmark):
    def time(self, count: int) -> float:
        return _timed(_store, [(self.word, None)], count) if self.is_origin else 0.0

    def worked(self, count: int) -> bool:
        return not self.is_origin or bool(self.word[0] == 1)


class Atomic(Benchmark):
    #: Swaps count up to this and start again, so that every one of them succeeds.
    _WRAP = 251

    def time(self, count: int) -> float:
        if not self.is_origin:
            return 0.0
        library, case = self.library, self.case
        if case.loop == "compiled":
            return float(library.compiled(case.op, self.word, np.ones(1, np.int64), case, count))
        remote, operand = library.remote(self.word), library.operand
        if case.op == "fetch_add":
            calls = [(remote, operand(1))]
        else:
            swaps = range(self._WRAP)
            calls = [(remote, (operand(k), operand((k + 1) % self._WRAP))) for k in swaps]
        return _timed(getattr(library, case.op), calls, count, case.target)

    def worked(self, count: int) -> bool:
        expected = count if self.case.op == "fetch_add" else count % self._WRAP
        return not self.is_target or bool(self.word[0] == expected)


class PingPong(Benchmark):
    """One operation is half a round trip."""

    def time(self, count: int) -> float:
        if not (self.is_origin or self.is_target):
            return 0.0
        library, case = self.library, self.case
        partner = case.target if self.is_origin else case.origin
        if case.loop == "compiled":
            op, message = "ping" if self.is_origin else "pong", np.zeros(1, np.int64)
            seconds = library.compiled(op, self.word, message, replace(case, target=partner), count)
        else:
            start = perf_counter()
            library.pingpong(self.word, count, partner, self.is_origin)
            seconds = perf_counter() - start
        return float(seconds) / 2 if self.is_origin else 0.0

    def worked(self, count: int) -> bool:
        return not (self.is_origin or self.is_target) or bool(self.word[0] == count)


class Barrier(Benchmark):
    def time(self, count: int) -> float:
        if self.case.loop == "compiled":
            return float(self.library.compiled("barrier", self.word, self.word, self.case, count))
        return _timed(self.library.barrier, [(None, None)], count)

    def worked(self, count: int) -> bool:
        return True  # It moves no data.


class Collective(Benchmark):
    """On float64s that are whole numbers, so that a sum is exact in any order."""

    def __init__(self, library: Library, buffers: Buffers, case: Case) -> None:
        super().__init__(library, buffers, case)
        nbytes = case.nbytes * (library.npes if case.op == "alltoall" else 1)
        half = case.heap_bytes(library.npes) // 2
        self._source = buffers.symmetric[:nbytes].view(np.float64)
        self._target = buffers.symmetric[half : half + nbytes].view(np.float64)

    def _values(self, pe: int, start: int, size: int) -> NDArray[np.float64]:
        return np.arange(start, start + size, dtype=np.float64) * int(self.library.npes) + (pe + 1)

    def reset(self) -> None:
        self._source[:] = self._values(self.library.me, 0, self._source.size)
        self._target[:] = 0

    def time(self, count: int) -> float:
        call = (self.library.local(self._target), self.library.local(self._source))
        return _timed(getattr(self.library, self.case.op), [call], count)

    def worked(self, count: int) -> bool:
        me, pes, size = self.library.me, range(self.library.npes), self.case.nbytes // 8
        if self.case.op == "broadcast":
            # MPI leaves the root's target alone.
            return me == 0 or np.array_equal(self._target, self._values(0, 0, size))
        if self.case.op == "alltoall":
            blocks = [self._values(pe, me * size, size) for pe in pes]
            return np.array_equal(self._target, np.concatenate(blocks))
        return np.array_equal(self._target, sum(self._values(pe, 0, size) for pe in pes))


_BENCHMARKS: dict[str, type[Benchmark]] = {
    "copy": Copy,
    "store": Store,
    "pingpong": PingPong,
    "barrier": Barrier,
    **dict.fromkeys(TRANSFERS, Transfer),
    **dict.fromkeys(ATOMICS, Atomic),
    **dict.fromkeys(COLLECTIVES, Collective),
}


def benchmark_for(library: Library, buffers: Buffers, case: Case) -> Benchmark:
    if case.together:
        return Together(library, buffers, case)
    if case.window:
        return Windows(library, buffers, case)
    return (Strided if case.stride > 1 else _BENCHMARKS[case.op])(library, buffers, case)
