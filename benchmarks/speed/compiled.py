"""Compiled kernels against their rivals. Each comparison takes turns, round by round."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

import pgaslab
from pgaslab import shmem, upc
from pgaslab.host.machine import usable_cores
from pgaslab.kernels import sobel, stream
from pgaslab.kernels.compiling import Compiler
from pgaslab.kernels.report import Stopwatch
from pgaslab.kernels.spread import share
from pgaslab.measure.bench.ratios import Times, estimate, ratio
from pgaslab.probes.cases import rotated
from pgaslab.units import format_duration
from speed import Result, Unavailable
from speed.operations import timed

ROUNDS = 21
SIDE, ELEMENTS, WORDS, PASSES = 2048, 2**23, 2**11, 2**9
GATHERED = 2**20
Variants = dict[str, Callable[[], object]]


def _sobel(side: int, rival: str) -> tuple[Variants, float]:
    import numba

    @numba.njit
    def by_hand(band: Any, edges: Any, first: int, last: int) -> None:
        for i in range(first, last):
            up, row, down, out = band[i], band[i + 1], band[i + 2], edges[i]
            for j in range(len(row) - 2):
                left = up[j] + 2 * row[j] + down[j]
                right = up[j + 2] + 2 * row[j + 2] + down[j + 2]
                above = up[j] + 2 * up[j + 1] + up[j + 2]
                below = down[j] + 2 * down[j + 1] + down[j + 2]
                dx, dy = right - left, below - above
                out[j + 1] = math.sqrt(dx * dx + dy * dy)

    image, edges, rows, compiler = (
        sobel.rings(side),
        sobel.bands(side, side),
        share(side),
        Compiler(),
    )
    # The hand-tuned program keeps its band between two ghost rows, and gets only those.
    band, own = shmem.zeros((len(rows) + 2, side), np.float32), edges.local.reshape(-1, side)
    band[1:-1] = image.local.reshape(-1, side)
    top, bottom = rows.start == 0, rows.stop == side

    def privatised() -> None:
        if not top:
            shmem.get(band[0], band[-2], upc.MYTHREAD - 1)
        if not bottom:
            shmem.get(band[-1], band[1], upc.MYTHREAD + 1)
        by_hand(band, own, int(top), len(rows) - bottom)

    variants: Variants = {"by hand": privatised}
    for opt in (0, 3):
        variants[f"opt={opt}"] = partial(
            compiler(sobel.find_edges, opt, image, edges), image, edges
        )
    for name, variant in variants.items():
        own[:] = 0
        upc.barrier()
        variant()
        assert sobel.band_is_right(image, edges), name
    return {name: variants[name] for name in ("opt=3", rival)}, compiler.seconds()


def _stream(n: int) -> tuple[Variants, float]:
    import numba

    @numba.njit
    def copy(a: Any, b: Any) -> None:
        for i in range(len(a)):
            a[i] = b[i]

    @numba.njit
    def scale(a: Any, b: Any) -> None:
        for i in range(len(a)):
            a[i] = 3.0 * b[i]

    @numba.njit
    def add(a: Any, b: Any, c: Any) -> None:
        for i in range(len(a)):
            a[i] = b[i] + c[i]

    shared, compiler = [upc.shared(upc.THREADS * n, block=n) for _ in "abc"], Compiler()
    a, b, c = local = [array.local for array in shared]
    b[:], c[:] = np.arange(n), 0.5
    by_hand = {
        "copy": partial(copy, a, b),
        "scale": partial(scale, a, b),
        "sum": partial(add, *local),
    }
    sides = {
        "by hand": by_hand,
        "opt=3": stream.in_upc(compiler, 3, upc.MYTHREAD * n, shared, local),
    }
    if library := stream.c_library():
        sides["C"] = stream.in_c(library, *local)
    variants = {f"{op} {side}": ops[op] for op in by_hand for side, ops in sides.items()}
    for name, variant in variants.items():
        a[:] = -1
        variant()
        assert (a == {"copy": b, "scale": 3 * b, "sum": b + c}[name.split()[0]]).all(), name
    return variants, compiler.seconds()


def _words(n: int, passes: int) -> tuple[Variants, float]:
    import numba

    # The places are shuffled, so that neither side can turn single words into vectors.
    def put(x: Any, places: Any, passes: int, pe: int) -> None:
        for k in range(passes):
            for at in places:
                shmem.p(x[at : at + 1], k, pe)

    def get(x: Any, places: Any, passes: int, pe: int) -> int:
        total = 0
        for k in range(passes):
            for at in places:
                total += shmem.g(x[at : at + 1], pe) ^ k
        return total

    @numba.njit
    def store(x: Any, places: Any, passes: int) -> None:
        for k in range(passes):
            for at in places:
                x[at] = k

    @numba.njit
    def load(x: Any, places: Any, passes: int) -> int:
        total = 0
        for k in range(passes):
            for at in places:
                total += x[at] ^ k
        return total

    x, private, compiler = shmem.zeros(n, np.int64), np.zeros(n, np.int64), Compiler()
    common = (np.random.default_rng(0).permutation(n), passes)
    remote = (x, *common, 1 - upc.MYTHREAD)
    variants = {f.__name__: partial(compiler(f, 3, *remote), *remote) for f in (put, get)}
    variants |= {f.__name__: partial(f, private, *common) for f in (store, load)}
    variants["put"](), variants["store"]()
    shmem.barrier_all()
    assert variants["get"]() == variants["load"]()
    return variants, compiler.seconds()


def _take_turns(
    make: Callable[..., Any], rounds: int, *arguments: object
) -> tuple[dict[str, Times], float]:
    variants, compiling = make(*arguments)
    times: dict[str, Times] = {name: [] for name in variants}
    for repeat in range(rounds):
        for name in rotated(list(variants), repeat):
            with Stopwatch() as watch:
                variants[name]()
            times[name].append(watch.seconds)
    return times, compiling


@cache
def _race(
    make: Callable[..., Any], *arguments: object, emulate: str | None = None
) -> tuple[dict[str, Times], str]:
    with pgaslab.Lab(2, emulate=emulate) as lab:
        times, compiling = lab.run(_take_turns, make, ROUNDS, *arguments, trace=False).values[0]
    return times, f"compiling {format_duration(compiling)}"


def sobel_against(rival: str) -> Result:
    times, compiling = _race(_sobel, SIDE, rival)
    detail = f"{timed(times['opt=3'])}; {rival} {timed(times[rival])}; {compiling}"
    return Result(ratio(times[rival], times["opt=3"]), detail)


def stream_against(rival: str) -> Result:
    """The lowest ratio of copy, scale and sum."""
    times, compiling = _race(_stream, ELEMENTS)
    if f"copy {rival}" not in times:
        raise Unavailable("needs a C compiler")
    ratios, rates = [], []
    for op in ("copy", "scale", "sum"):
        ours, theirs = times[f"{op} opt=3"], times[f"{op} {rival}"]
        ratios.append(ratio(theirs, ours))
        moved = 2 * stream.BYTES[op] * ELEMENTS / 1e9
        rates.append(
            f"{op} {moved / estimate(ours).median:.3g} to {moved / estimate(theirs).median:.3g}"
        )
    return Result(min(ratios, key=lambda r: r.median), f"GB/s: {', '.join(rates)}; {compiling}")


def word_against(ours: str, plain: str) -> Result:
    times, compiling = _race(_words, WORDS, PASSES)
    each = [
        f"{1e9 * estimate(times[name]).median / WORDS / PASSES:.2f} ns" for name in (ours, plain)
    ]
    return Result(ratio(times[ours], times[plain]), f"{each[0]}; {plain} {each[1]}; {compiling}")


def _gather(n: int) -> tuple[Variants, float]:
    def gather(H: Any, index: Any, out: Any) -> None:
        for k in range(len(index)):
            out[k] = H[index[k]]

    table, compiler = upc.shared(upc.THREADS * n, np.int64, block="*"), Compiler()
    table.local[:] = upc.MYTHREAD * n + np.arange(n)
    upc.barrier()
    index, out = np.random.default_rng(upc.MYTHREAD).integers(len(table), size=n), np.zeros(n, "i8")
    loop = partial(compiler(gather, 3, table, index, out), table, index, out)
    loop()
    assert (out == index).all() and (table[index] == index).all()
    return {"loop": loop, "H[index]": lambda: table[index]}, compiler.seconds()


def gather_against_indexing() -> Result:
    times, compiling = _race(_gather, GATHERED, emulate="latency=20us")
    detail = f"{timed(times['loop'])}; H[index] {timed(times['H[index]'])}; {compiling}"
    return Result(ratio(times["loop"], times["H[index]"]), detail)


_COMPILING = """
from time import process_time
@jit
def smooth(A, B):
    for i in upc.forall(range(1, len(A) - 1), affinity=B):
        B[i] = (A[i - 1] + A[i] + A[i + 1]) / {}
A, B = upc.shared(1000, block="*"), upc.shared(1000, block="*")
start = process_time()
smooth.compile(A, B)
process_time() - start
"""


@cache
def _compiling() -> dict[str, Times]:
    """Give the CPU time of the PE that compiles a new function, of the other, and of a rerun."""
    times: dict[str, Times] = {"compiling": [], "other PE": [], "rerun": []}
    with pgaslab.Lab(2) as lab:
        lab.run(_COMPILING.format(1))
        for divisor in range(2, 9):
            first, again = (lab.run(_COMPILING.format(divisor)).values for _ in range(2))
            for each, seconds in zip(
                times.values(), (max(first), min(first), max(again)), strict=True
            ):
                each.append(seconds)
    return times


def compiling_saved(by: str) -> Result:
    times = _compiling()
    detail = f"{timed(times[by])}; compiling {timed(times['compiling'])}"
    return Result(ratio(times["compiling"], times[by]), detail)


def speedup(module: str, rounds: int) -> Result:
    """A kernel's own time on 1 PE over its time on 2, at its default size."""
    if usable_cores() < 2:
        raise Unavailable("needs 2 cores")
    times: dict[int, Times] = {1: [], 2: []}
    code = f"import pgaslab\npgaslab.kernels.{module}.run()"
    with ExitStack() as stack:
        labs = {n: stack.enter_context(pgaslab.Lab(n)) for n in times}
        first = [lab.run(code, trace=False).values[0] for lab in labs.values()]
        for repeat in range(rounds):
            for n in rotated(list(times), repeat):
                report = labs[n].run(code, trace=False).values[0]
                assert report.verified, report
                times[n].append(report.seconds)
    compiling = f"compiling {format_duration(first[0].compile_seconds)}"
    return Result(
        ratio(times[1], times[2]), f"{timed(times[2])}; 1 PE {timed(times[1])}; {compiling}"
    )
