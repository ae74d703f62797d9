"""The things that can be timed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import quantiles
from typing import TypeVar

T = TypeVar("T")

#: "put" is completed one by one, "put_nbi" a window at a time, and "put_only" never.
TRANSFERS = ("put", "get", "put_nbi", "put_only")
#: What transfers are compared with, which never leaves the PE: a copy, and NumPy's `x[0] = 1`.
LOCAL = ("copy", "store")
ATOMICS = ("fetch_add", "compare_swap")
COLLECTIVES = ("broadcast", "alltoall", "reduce")
#: The operations that the core can repeat without returning to Python.
COMPILED = ("put", "get", "put_nbi", "copy", "pingpong", "fetch_add", "barrier")

BUFFERS = ("delivered", "hot", "cold")
LOOPS = ("python", "compiled")

PAGE = 4096
CACHE_LINE = 64
#: A cold sample walks once through this much memory, or through one buffer if that is larger.
COLD_SPAN = 16 << 20
#: Delivered `put_nbi` with no window of its own sends this many at a time, or what fits in these.
_USUAL_WINDOW, _USUAL_WINDOW_BYTES = 64, 1 << 20

#: With no number of repeats given, a point gets from the first to the second of these.
USUAL_REPEATS, MOST_REPEATS = 5, 20
#: A point is steady if its spread is at most this.
STEADY_SPREAD = 0.1


@dataclass(frozen=True)
class Case:
    """One operation of one size, issued by PE `origin` to PE `target`, or by all PEs together.

    With a `stride`, the remote words lie that many apart. The pairs of origin and target in
    `together` all run at once, and each writes its own part, number `lane`, of its target's buffer.
    With `both_ways`, each pair is there in both directions. A `window` is the number of `put_nbi`
    calls, each to a place of its own, that are completed together.
    """

    op: str
    nbytes: int = 8
    buffers: str = "hot"
    loop: str = "python"
    routine: str = "auto"
    origin: int = 0
    target: int = 0
    stride: int = 1
    together: tuple[tuple[int, int], ...] = ()
    lane: int = 0
    window: int = 0
    both_ways: bool = False

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        return self.together or ((self.origin, self.target),)

    def pairs_in_order(self, npes: int) -> list[tuple[int, int]]:
        """Each origin takes its nearest target first, so that they do not all start on one."""
        return sorted(self.pairs, key=lambda pair: (pair[1] - pair[0]) % npes)

    @property
    def pes(self) -> list[int]:
        """The origins and targets. An operation of all PEs has none."""
        pairs = () if self.op in ("barrier", *COLLECTIVES) else self.pairs
        return sorted({pe for pair in pairs for pe in pair})

    @property
    def is_delivered(self) -> bool:
        return self.buffers == "delivered" and self.op in TRANSFERS

    @property
    def step(self) -> int:
        """The bytes from one buffer to the next. Prefetchers do not leave a cold one's pages."""
        unit = CACHE_LINE if self.op == "put_nbi" and self.buffers != "cold" else PAGE
        return -(-self.nbytes * self.stride // unit) * unit

    @property
    def buffer_count(self) -> int:
        """How many buffers the operations take turns on. A sample uses each equally often."""
        window = self.window or 1
        if self.buffers == "cold":
            return max(COLD_SPAN // self.step // window, 1) * window
        if self.is_delivered and self.op == "put_nbi" and not self.window:
            return max(min(_USUAL_WINDOW, _USUAL_WINDOW_BYTES // self.step), 1)
        return window

    @property
    def lane_bytes(self) -> int:
        """One pair's share of a PE's memory. A delivered transfer has a page more, for its flag."""
        return (-(-self.buffer_count * self.step // PAGE) + self.is_delivered) * PAGE

    def heap_bytes(self, npes: int) -> int:
        """Count the symmetric bytes that each PE needs."""
        if self.op in COLLECTIVES:
            return 2 * self.step * (npes if self.op == "alltoall" else 1)
        ends = Counter(pe for pair in self.pairs for pe in pair[0 if self.is_delivered else 1 :])
        return max(self.lane_bytes * max(ends.values()), PAGE)


def rotated(turns: Sequence[T], repeat: int) -> list[T]:
    """Order the turns of one round so that none always comes first, or after the same other."""
    first = repeat // 2 % len(turns)
    order = [*turns[first:], *turns[:first]]
    return order[::-1] if repeat % 2 else order


def interleaved(cases: Sequence[T], repeats: int) -> Iterator[tuple[int, T]]:
    """Give each round's number with each of `cases`, in the order in which to sample them."""
    for repeat in range(repeats):
        for case in rotated(cases, repeat):
            yield repeat, case


def is_steady(times: Sequence[float]) -> bool:
    """Tell whether the spread, the interquartile range over the median, is small."""
    if len(times) < 2:
        return True
    low, median, high = quantiles(times, method="inclusive")
    return high - low <= STEADY_SPREAD * median


def rounds(times: Mapping[T, Sequence[float]], repeats: int | None) -> Iterator[tuple[int, T]]:
    """Interleave the points in `times`, to which the caller adds each sample.

    With no number of `repeats`, a point goes on until it is steady or has had the most.
    """
    points = list(times)
    yield from interleaved(points, repeats or USUAL_REPEATS)
    for repeat in () if repeats else range(USUAL_REPEATS, MOST_REPEATS):
        if points := [point for point in points if not is_steady(times[point])]:
            yield from ((repeat, point) for point in rotated(points, repeat))
