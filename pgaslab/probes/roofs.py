"""Timing STREAM's loops and the peak arithmetic rate, on some of a lab's PEs at once."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgaslab import shmem
from pgaslab.core import _roofs

from .cases import interleaved
from .placement import stalled_seconds
from .probe import WrongDataError

#: The bytes that each loop reads and writes for an element. As in STREAM, a store counts once,
#: though the CPU reads the line first. "update" needs that line anyway, so it loses nothing.
BYTES = {"copy": 16, "scale": 16, "add": 24, "triad": 24, "update": 24}
LOOPS = (*BYTES, "peak")
_SCALAR = 3.0
_STEPS = 4_000_000
#: Small arrays are gone through several times, until a sample has about so many elements.
_LEAST_ELEMENTS = 1 << 23
_LINE = 64


class Timed(NamedTuple):
    """One PE's part in a sample: its bytes or flops are `work`, and `stalled` is in seconds."""

    loop: str
    repeat: int
    seconds: float
    work: float
    stalled: float


def time_loops(elements: Sequence[int], repeats: int) -> list[Timed]:
    """Every PE calls this, and those that have `elements` work."""
    n = elements[shmem.my_pe()]
    passes = max(_LEAST_ELEMENTS // max(elements), 1)
    # The rows start on cache lines, and at different places in a page, where they cannot alias.
    row = -(-n // 512) * 512 + 136
    memory = np.empty(3 * row + _LINE)
    first = -memory.ctypes.data % _LINE // 8
    a, b, c = memory[first : first + 3 * row].reshape(3, row)[:, :n]
    b[:], c[:] = 2, 5

    def work(loop: str) -> float:
        if not n:
            return 0
        if loop == "peak":
            return 2 * _roofs.multiply_adds(_STEPS)
        _roofs.stream(loop, a, b, c, _SCALAR, passes)
        return BYTES[loop] * n * passes

    answers = {"copy": 2, "scale": 6, "add": 7, "triad": 17, "update": 17 + 6 * passes}
    for loop, answer in answers.items():
        if work(loop) and not a.min() == answer == a.max():
            raise WrongDataError(f"STREAM's {loop} left the wrong data on PE {shmem.my_pe()}.")
    work("peak")
    samples = []
    for repeat, loop in interleaved(LOOPS, repeats):
        stalled = stalled_seconds()
        shmem.barrier_all()
        began = time.perf_counter()
        done = work(loop)
        # PEs that take turns on a core must not seem to have worked at once.
        shmem.barrier_all()
        seconds = time.perf_counter() - began
        samples.append(Timed(loop, repeat, seconds, done, stalled_seconds() - stalled))
    return samples


def instructions() -> str:
    return _roofs.instructions()
