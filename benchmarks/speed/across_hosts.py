"""The MPI transport beside bare mpi4py, in the same processes, on two of the tests' hosts."""

from __future__ import annotations

import atexit
import functools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from pgaslab.measure.bench.ratios import ratio
from speed import Result, Unavailable

sys.path.append(str(Path(__file__).parents[2]))
from tests.hosts import Hosts, why_not
from tests.ranks import Ranks

cloudpickle.register_pickle_by_value(sys.modules[__name__])

ROUNDS = 15
WORDS = 1 << 16

Call = Callable[[], Any]
Times = tuple[list[float], list[float]]


@functools.cache
def _hosts() -> Hosts:
    if why := why_not() or (find_spec("mpi4py") is None and "mpi4py is not installed"):
        raise Unavailable(why)
    hosts = Hosts(2)
    atexit.register(hosts.close)
    return hosts


@functools.cache
def _ranks(*places: int) -> Ranks:
    ranks = Ranks(_hosts(), places, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    atexit.register(ranks.stop)
    return ranks


def _time(call: Call, count: int) -> float:
    # The first calls wake the progress thread.
    for _ in range(max(count // 10, 1)):
        call()
    began = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - began) / count


def _in_turn(ours: Call, theirs: Call, count: int, rest: float = 0.012) -> Times:
    """Time both libraries, in turn. A PE with a `count` of 0 waits in each one's own barrier."""
    from mpi4py import MPI

    from pgaslab import shmem

    meetings = shmem.barrier_all, MPI.COMM_WORLD.Barrier
    times: Times = [], []
    shmem.pcontrol(0)
    for _ in range(ROUNDS):
        for call, meet, found in zip((ours, theirs), meetings, times, strict=True):
            # Lets the progress thread go to sleep, so that it takes nothing from mpi4py.
            time.sleep(rest)
            meet()
            found.append(_time(call, count) if count else 0)
            meet()
    return times


@contextmanager
def _window(nbytes: int) -> Iterator[Any]:
    from mpi4py import MPI

    window = MPI.Win.Allocate(nbytes, 8, comm=MPI.COMM_WORLD)
    window.Lock_all()
    yield window
    window.Unlock_all()
    window.Free()


def _compare(op: str, nbytes: int) -> Times:
    """On each PE: time one operation."""
    from mpi4py import MPI

    from pgaslab import shmem

    world = MPI.COMM_WORLD
    x, total = shmem.zeros(nbytes // 8, "i8"), shmem.zeros(nbytes // 8, "i8")
    own, back = np.ones_like(x), np.ones_like(x)
    sent, got = [own, MPI.INT64_T], [back, MPI.INT64_T]
    calls = world.rank == 0 or op in ("barrier", "reduce")
    count = max(min((8 << 20) // nbytes, 600), 1) if calls else 0
    with _window(nbytes) as window:
        ours, theirs = {
            "put": (
                lambda: (shmem.put(x, own, 1), shmem.quiet()),
                lambda: (window.Put(sent, 1), window.Flush(1)),
            ),
            "get": (lambda: shmem.get(back, x, 1), lambda: (window.Get(got, 1), window.Flush(1))),
            "fetch_add": (
                lambda: shmem.atomic_fetch_add(x, 1, 1),
                lambda: (window.Fetch_and_op(sent, got, 1), window.Flush(1)),
            ),
            "barrier": (shmem.barrier_all, world.Barrier),
            "reduce": (lambda: shmem.sum_reduce(total, x), lambda: world.Allreduce(sent, got)),
        }[op]
        return _in_turn(ours, theirs, count, 0.012 + 8e-9 * nbytes)


def _stream(op: str) -> Times:
    """On each PE: time PE 0's updates of scattered words of PE 1, and their completion."""
    from pgaslab import shmem

    table, one = shmem.zeros(WORDS, "i8"), np.ones(1, "i8")
    places = np.random.default_rng(0).permutation(WORDS)[:4000].tolist()
    with _window(table.nbytes) as window:
        ours, operand, theirs = {
            "put": (shmem.put, one, window.Put),
            "add": (shmem.atomic_add, 1, window.Accumulate),
        }[op]

        def our_stream() -> None:
            for k in places:
                ours(table[k : k + 1], operand, 1)
            shmem.quiet()

        def their_stream() -> None:
            for k in places:
                theirs(one, 1, k)
            window.Flush(1)

        return _in_turn(our_stream, their_stream, int(shmem.my_pe() == 0))


def _gups() -> Times:
    """On each PE: time the kernel's loop, interpreted as mpi4py's must be."""
    from mpi4py import MPI

    from pgaslab import shmem
    from pgaslab.kernels import gups

    table, size = shmem.zeros(WORDS, "i8"), WORDS * shmem.n_pes()
    values = np.random.default_rng(shmem.my_pe()).integers(2**63, size=4000)
    with _window(table.nbytes) as window:

        def theirs() -> None:
            for k, value in enumerate(values):
                pe, at = divmod(value % size, WORDS)
                window.Accumulate(values[k : k + 1], pe, at, MPI.BXOR)
            window.Flush_all()
            MPI.COMM_WORLD.Barrier()

        return _in_turn(lambda: (gups.update(table, size, values), shmem.barrier_all()), theirs, 1)


def _spmv() -> Times:
    """On each PE: the same for a product that reads the other PE's elements one at a time."""
    from mpi4py import MPI

    from pgaslab import upc
    from pgaslab.kernels import spmv

    rows, me = 500, upc.MYTHREAD
    a = spmv.made_up(rows * upc.THREADS)
    starts, columns, values = a.indptr, a.indices, a.data
    x, y = (upc.shared(rows * upc.THREADS, block=rows) for _ in range(2))
    with _window(8 * rows) as window:
        own, product, fetched = np.frombuffer(window.tomemory()), np.zeros(rows), np.zeros(1)
        own[:] = x.local[:] = spmv.vector(range(me * rows, (me + 1) * rows))

        def ours() -> None:
            spmv.multiply(me * rows, starts, columns, values, x, y)
            upc.barrier()

        def theirs() -> None:
            for i in range(rows):
                dot = 0.0
                for k in range(starts[i], starts[i + 1]):
                    pe, at = divmod(int(columns[k]), rows)
                    if pe != me:
                        window.Get(fetched, pe, at)
                        window.Flush(pe)
                    dot += values[k] * (own[at] if pe == me else fetched[0])
                product[i] = dot
            MPI.COMM_WORLD.Barrier()

        times = _in_turn(ours, theirs, 1)
    assert np.allclose(product, y.local)
    return times


def _detail(ours: list[float], theirs: list[float], other: str) -> str:
    first, second = (float(f"{statistics.median(times) * 1e6:.4g}") for times in (ours, theirs))
    return f"{first:g} µs; {other} {second:g}"


def time_against_mpi(op: str, nbytes: int = 8) -> Result:
    ours, theirs = _ranks(0, 1).run(_compare, op, nbytes)[0]
    return Result(ratio(ours, theirs), _detail(ours, theirs, "mpi4py"))


def _rate(work: Callable[..., Times], *case: str | int) -> Result:
    ours, theirs = _ranks(0, 1).run(work, *case)[0]
    return Result(ratio(theirs, ours), _detail(ours, theirs, "mpi4py"))


rate_against_mpi = functools.partial(_rate, _compare)
stream_against_mpi = functools.partial(_rate, _stream)
gups_against_mpi = functools.partial(_rate, _gups)
spmv_against_mpi = functools.partial(_rate, _spmv)


def _time_neighbour(op: str) -> float:
    from pgaslab import shmem

    x, own = shmem.zeros(1, "i8"), np.ones(1, "i8")
    put, get, quiet, fetch_add = shmem.put, shmem.get, shmem.quiet, shmem.atomic_fetch_add
    shmem.pcontrol(0)
    if shmem.my_pe():
        return 0
    # Until the others have fallen asleep at the run's end.
    time.sleep(0.02)
    calls = {
        "put": lambda: (put(x, own, 1), quiet()),
        "get": lambda: get(own, x, 1),
        "atomic": lambda: fetch_add(x, 1, 1),
    }
    return _time(calls[op], 10**5)


def within_a_host(op: str) -> Result:
    jobs = _ranks(0, 0, 1), _ranks(0, 0, 0)
    rounds = [[job.run(_time_neighbour, op)[0] for job in jobs] for _ in range(ROUNDS)]
    spanning, alone = map(list, zip(*rounds, strict=True))
    return Result(ratio(spanning, alone), _detail(spanning, alone, "on one host"))
