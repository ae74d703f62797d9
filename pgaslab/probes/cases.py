"""The things that can be timed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

#: "put" includes its quiet, "put_nbi" has one quiet for a whole sample, and "put_only" has none.
TRANSFERS = ("put", "get", "put_nbi", "put_only")
#: What transfers are compared with, which never leaves the PE: a copy, and NumPy's `x[0] = 1`.
LOCAL = ("copy", "store")
ATOMICS = ("fetch_add", "compare_swap")
COLLECTIVES = ("broadcast", "alltoall", "reduce")
#: The operations that the core can repeat without returning to Python.
COMPILED = ("put", "get", "put_nbi", "copy", "pingpong", "fetch_add", "barrier")

BUFFERS = ("hot", "cold")
LOOPS = ("python", "compiled")

PAGE = 4096
#: A cold sample walks once through this much memory, or through one buffer if that is larger.
COLD_SPAN = 16 << 20


@dataclass(frozen=True)
class Case:
    """One operation of one size, issued by PE `origin` to PE `target`, or by all PEs together.

    With a `stride`, the remote words lie that many apart. The pairs of origin and target in
    `together` all run at once, and each writes its own part, number `lane`, of its target's buffer.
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

    @property
    def step(self) -> int:
        """The bytes from one buffer to the next: whole pages, which prefetchers do not leave."""
        return -(-self.nbytes * self.stride // PAGE) * PAGE

    @property
    def buffer_count(self) -> int:
        """How many buffers the operations take turns on."""
        return max(COLD_SPAN // self.step, 1) if self.buffers == "cold" else 1

    def heap_bytes(self, npes: int) -> int:
        """Count the symmetric bytes that each PE needs."""
        if self.op in COLLECTIVES:
            return 2 * self.step * (npes if self.op == "alltoall" else 1)
        lanes = max(Counter(target for _, target in self.together).values(), default=1)
        return max(self.buffer_count * self.step * lanes, PAGE)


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
