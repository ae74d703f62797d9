"""The MPI transport beside bare mpi4py, in the same processes, on two of the tests' hosts."""

from __future__ import annotations

import atexit
import functools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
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


def _time(call: Callable[[], Any], count: int) -> float:
    # The first calls wake the progress thread.
    for _ in range(max(count // 10, 1)):
        call()
    began = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - began) / count


def _compare(op: str, nbytes: int) -> tuple[list[float], list[float]]:
    """On each PE: time both libraries, in turn. PE 1 waits in each library's own barrier."""
    from mpi4py import MPI

    from pgaslab import shmem

    world = MPI.COMM_WORLD
    window = MPI.Win.Allocate(nbytes, comm=world)
    window.Lock_all()
    x, total = shmem.zeros(nbytes // 8, "i8"), shmem.zeros(nbytes // 8, "i8")
    own, back = np.ones_like(x), np.ones_like(x)
    sent, got = [own, MPI.INT64_T], [back, MPI.INT64_T]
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
    calls = world.rank == 0 or op in ("barrier", "reduce")
    count, times = max(min((8 << 20) // nbytes, 600), 1), ([], [])
    shmem.pcontrol(0)
    for _ in range(ROUNDS):
        for call, meet, found in zip(
            (ours, theirs), (shmem.barrier_all, world.Barrier), times, strict=True
        ):
            # Lets the progress thread go to sleep, so that it takes nothing from mpi4py.
            time.sleep(0.012 + 8e-9 * nbytes)
            meet()
            found.append(_time(call, count) if calls else 0)
            meet()
    window.Unlock_all()
    window.Free()
    return times


def _detail(ours: list[float], theirs: list[float], other: str) -> str:
    return f"{statistics.median(ours) * 1e6:.4g} µs; {other} {statistics.median(theirs) * 1e6:.4g}"


def time_against_mpi(op: str, nbytes: int = 8) -> Result:
    ours, theirs = _ranks(0, 1).run(_compare, op, nbytes)[0]
    return Result(ratio(ours, theirs), _detail(ours, theirs, "mpi4py"))


def rate_against_mpi(op: str, nbytes: int) -> Result:
    ours, theirs = _ranks(0, 1).run(_compare, op, nbytes)[0]
    return Result(ratio(theirs, ours), _detail(ours, theirs, "mpi4py"))


def _time_neighbour(op: str) -> float:
    from pgaslab import shmem

    x, own = shmem.zeros(1, "i8"), np.ones(1, "i8")
    put, get, quiet = shmem.put, shmem.get, shmem.quiet
    shmem.pcontrol(0)
    if shmem.my_pe():
        return 0
    # Until the others have fallen asleep at the run's end.
    time.sleep(0.02)
    return _time(
        (lambda: (put(x, own, 1), quiet())) if op == "put" else lambda: get(own, x, 1), 10**5
    )


def within_a_host(op: str) -> Result:
    jobs = _ranks(0, 0, 1), _ranks(0, 0, 0)
    rounds = [[job.run(_time_neighbour, op)[0] for job in jobs] for _ in range(ROUNDS)]
    spanning, alone = map(list, zip(*rounds, strict=True))
    return Result(ratio(spanning, alone), _detail(spanning, alone, "on one host"))
