"""STREAM for UPC: what it costs that data is shared, and what it costs that it is remote.

Thread 0 runs the same loops on three kinds of data, while the other threads wait: private arrays,
its own block of shared arrays, and thread 1's block. The first two are in the same memory, so any
difference between them is the language's overhead, which the optimiser ought to remove.

    put     a[i] = private[i]    copy    a[i] = b[i]        sum     a[i] = b[i] + c[i]
    get     private[i] = b[i]    scale   a[i] = 3 * b[i]    triad   a[i] = b[i] + 3 * c[i]

memcpy and memset are one call each.
"""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from pgaslab import shmem, upc
from pgaslab.kernels.compiling import LEVELS, Compiler, jitted
from pgaslab.kernels.report import Report, check_size
from pgaslab.kernels.spread import gather

#: The bytes that each operation reads and writes for one element.
BYTES = {
    "put": 16,
    "get": 16,
    "scale": 16,
    "sum": 24,
    "triad": 24,
    "copy": 16,
    "memcpy": 16,
    "memset": 8,
}
Operations = dict[str, Callable[[], object]]


def copy(n: int, a: Any, to: int, b: Any, at: int) -> None:
    """Copy `n` elements from `b`, starting at `at`, into `a`, starting at `to`."""
    for i in range(n):
        a[to + i] = b[at + i]


def scale(n: int, at: int, a: Any, b: Any) -> None:
    """STREAM's scale, on `n` elements from `at` on."""
    for i in range(at, at + n):
        a[i] = 3.0 * b[i]


def add(n: int, at: int, a: Any, b: Any, c: Any) -> None:
    """STREAM's sum, on `n` elements from `at` on."""
    for i in range(at, at + n):
        a[i] = b[i] + c[i]


def triad(n: int, at: int, a: Any, b: Any, c: Any) -> None:
    """STREAM's triad, on `n` elements from `at` on."""
    for i in range(at, at + n):
        a[i] = b[i] + 3.0 * c[i]


def fill(n: int, a: Any) -> None:
    """Store into the first `n` elements by assignment."""
    for i in range(n):
        a[i] = 1.0


def fill_by_calls(n: int, a: Any) -> None:
    """Do `fill` with a `shmem.p` for each element."""
    for i in range(n):
        # Always PE 0, but the optimiser cannot see that, so it has to leave the call in.
        shmem.p(a[i : i + 1], 1.0, min(i, 0))
    shmem.quiet()  # The next call puts to the same elements.


@cache
def c_library() -> ctypes.CDLL | None:
    """`stream.c`, built for this CPU by the compiler in `CC`, or None if that cannot be done."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "stream.so"), Path(__file__).with_name("stream.c")
        flags = ["-O3", "-march=native", "-shared", "-fPIC", "-o", str(library), str(source)]
        try:
            command = [*shlex.split(os.environ.get("CC", "cc")), *flags]
            subprocess.run(command, check=True, capture_output=True)
            return ctypes.CDLL(str(library))
        except (OSError, subprocess.CalledProcessError):
            return None


def in_c(library: ctypes.CDLL, *arrays: Any) -> Operations:
    """The operations as calls of `c_library`, on three private arrays."""
    n, (a, b, c) = len(arrays[0]), (array.ctypes for array in arrays)
    return {
        "scale": partial(library.scale, ctypes.c_long(n), a, b),
        "sum": partial(library.add, ctypes.c_long(n), a, b, c),
        "triad": partial(library.triad, ctypes.c_long(n), a, b, c),
        "copy": partial(library.copy, ctypes.c_long(n), a, b),
        "memcpy": partial(ctypes.memmove, a, b, 8 * n),
        "memset": partial(ctypes.memset, a, 0, 8 * n),
    }


def in_upc(compiler: Compiler, opt: int, at: int, arrays: Any, private: Any) -> Operations:
    """The operations on the elements of three `arrays`, shared or not, that start at `at`."""
    (a, b, c), (target, source, _), n = arrays, private, len(private[0])

    def loop(function: Callable[..., None], *arguments: object) -> Callable[[], object]:
        return partial(compiler(function, opt, n, *arguments), n, *arguments)

    loops = {
        "put": loop(copy, a, at, source, 0),
        "get": loop(copy, target, 0, b, at),
        "scale": loop(scale, at, a, b),
        "sum": loop(add, at, a, b, c),
        "triad": loop(triad, at, a, b, c),
        "copy": loop(copy, a, at, b, at),
    }
    if arrays is private:
        return loops | {"memcpy": partial(np.copyto, a, b), "memset": lambda: a.view("u1").fill(0)}
    return loops | {
        "memcpy": partial(upc.memcpy, a.ptr(at), b.ptr(at), 8 * n),
        "memset": partial(upc.memset, a.ptr(at), 0, 8 * n),
    }


def best_time(operation: Callable[[], object]) -> float:
    """The shortest of three calls, in seconds."""
    return min(timeit.repeat(operation, number=1, repeat=3))


def measure(operations: Operations, a: Any, at: int, private: Any) -> list[float]:
    """Each operation's seconds: 0 if there is no such operation, and NaN if its answer is wrong."""
    _, b, c = private
    answers = {"scale": 3 * b, "sum": b + c, "triad": b + 3 * c, "memset": 0}
    seconds = dict.fromkeys(BYTES, 0.0)
    for name, operation in operations.items():
        target, start = (private[0], 0) if name == "get" else (a, at)
        target[start : start + len(b)] = -1
        best = best_time(operation)
        right = np.all(target[start : start + len(b)] == answers.get(name, b))
        seconds[name] = best if right else np.nan
    return list(seconds.values())


def split_access(compiler: Compiler, opt: int, n: int, shared: Any, symmetric: Any) -> list[float]:
    """The seconds of one store to local shared data: for memory, the call, and translation.

    A private store takes memory's time alone. A `shmem.p` also goes through the runtime, but it is
    told the PE and the place. What is left of a shared store is the finding of those two.
    """
    stores = [(fill, symmetric), (fill_by_calls, symmetric), (fill, shared)]
    times = [best_time(partial(compiler(f, opt, n, a), n, a)) / n for f, a in stores]
    # Where a step costs nothing, noise may put two of the times out of order.
    return list(np.diff([0, min(times), min(times[1:]), times[2]]))


def run(size: int = 2**21, opt: int | None = None) -> Report:
    """Time arrays of `size` floats at the level `opt`, or at every level.

    `seconds` is for scale on local shared data at the highest level. The result is how many
    of the table's measurements gave the right answer.
    """
    check_size(size, "the number of elements in an array")
    levels = LEVELS if opt is None else (opt,)
    compiler, places = Compiler(), ["private", "local", "remote"][: 1 + upc.THREADS]
    jitted(fill, levels[0])  # Every thread must see a bad `opt`, or that Numba is missing.
    shared = [upc.shared(upc.THREADS * size, block=size) for _ in "abc"]
    symmetric = shmem.zeros(size)
    private = [np.zeros(size), np.arange(size) + 1.0, np.full(size, 0.5)]
    for array, values in zip(shared, private, strict=True):
        array.local[:] = values
    rows = [(place, level) for place in places for level in levels]
    times, split = np.zeros((1 + len(rows), len(BYTES))), [0.0] * 3
    upc.barrier()

    if upc.MYTHREAD == 0:
        if library := c_library():
            times[0] = measure(in_c(library, *private), private[0], 0, private)
        for row, (place, level) in enumerate(rows, 1):
            arrays: Any = private if place == "private" else shared
            at = size if place == "remote" else 0
            times[row] = measure(
                in_upc(compiler, level, at, arrays, private), arrays[0], at, private
            )
        split = split_access(compiler, levels[0], size, shared[0], symmetric)
    times, split = gather(times)[0], gather(split)[0]

    names = ["C", *(f"{place}, opt={level}" for place, level in rows)]
    rates = [
        {"data": name} | {op: BYTES[op] * size / t / 1e6 if t else None for op, t in cells}
        for name, cells in zip(names, (zip(BYTES, row, strict=True) for row in times), strict=True)
    ]
    parts = [
        {"part": part, "ns": 1e9 * seconds, "%": 100 * seconds / sum(split)}
        for part, seconds in zip(("memory", "call", "translation"), split, strict=True)
    ]
    tables = {"MB/s": rates, f"One store to local shared data, opt={levels[0]}": parts}
    notes = []
    if not times[0].any():
        notes.append("C was not timed: it needs a compiler, called cc or named by CC")
    if upc.THREADS == 1:
        notes.append("remote data needs a second PE")
    seconds = float(times[1 + rows.index(("local", levels[-1])), list(BYTES).index("scale")])
    checked = int(np.count_nonzero(times > 0))
    return Report(
        "stream", size, seconds, checked, not np.isnan(times).any(), 16 * size / 1e6, "MB",
        levels[-1], compiler.seconds(), tables, tuple(notes),
    )  # fmt: skip


if __name__ == "__main__":
    run().show()
