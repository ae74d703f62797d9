"""Irregular operations on 2 PEs in a traced run, against mpi4py with NumPy and against pandas."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

import pgaslab
from pgaslab import upc
from pgaslab.measure.bench.ratios import Times, ratio
from speed import Result, Unavailable
from speed.operations import timed

sys.path.append(str(Path(__file__).parents[2]))
from tests.hosts import local_mpiexec

cloudpickle.register_pickle_by_value(sys.modules[__name__])

_ROUNDS = 5
#: The elements of the table, and the indices that each PE has.
_SIZE = 1 << 22
_KEYS = 10_000_000
#: How many different keys those are drawn from.
DISTINCT = {"1k": 1000, "100k": 100_000, "1m": 1_000_000, "all": 1 << 62}


def _median_time(work: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(3):
        result = None
        upc.barrier()
        began = time.perf_counter()
        result = work()
        upc.barrier()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), result


def _time_table(size: int, count: int) -> dict[str, float]:
    """On each PE: time `count` random updates and reads of a cyclic table, and as many sends."""
    indices = [np.random.default_rng(t).integers(size, size=count) for t in range(upc.THREADS)]
    table, index = upc.shared(size, "i8"), indices[upc.MYTHREAD]
    threads = index % upc.THREADS
    seconds = {"at": _median_time(lambda: np.add.at(table, index, 1))[0]}
    seconds["take"], values = _median_time(lambda: np.take(table, index))
    assert np.array_equal(values, 3 * np.bincount(np.concatenate(indices))[index])
    seconds["send"], _ = _median_time(lambda: upc.all_send(index, threads))
    return seconds


def _keys(count: int, distinct: int) -> Any:
    numbers = np.random.default_rng(0).integers(distinct, size=count, dtype=np.uint64)
    return numbers * np.uint64(0x5851F42D4C957F2D)


def _time_map(count: int, distinct: int) -> tuple[float, int]:
    """On each PE: time the counting of `count` keys in all, from a new map. Give its size too."""
    keys = np.array_split(_keys(count, distinct), upc.THREADS)[upc.MYTHREAD]

    def count_keys() -> upc.HashMap:
        table = upc.HashMap("u8", "i8")
        table.add(keys, 1)
        return table

    seconds, table = _median_time(count_keys)
    return seconds, len(table)


def _time_mpi() -> dict[str, float]:
    if find_spec("mpi4py") is None:
        raise Unavailable("mpi4py is not installed")
    words, folder = ("-m", "with_mpi.irregular", str(_SIZE)), Path(__file__).parents[1]
    with local_mpiexec([0, 0], *words, cwd=folder, stdout=subprocess.PIPE, text=True) as job:
        return dict(zip(("at", "take"), map(float, job.stdout.read().split()), strict=True))


@cache
def _rounds_with_mpi() -> list[tuple[dict[str, float], dict[str, float]]]:
    with pgaslab.Lab(2) as lab:
        return [(lab.run(_time_table, _SIZE, _SIZE).values[0], _time_mpi()) for _ in range(_ROUNDS)]


def against_mpi(work: str) -> Result:
    ours, theirs = ([each[side][work] for each in _rounds_with_mpi()] for side in (0, 1))
    return Result(ratio(theirs, ours), f"{timed(ours)}; mpi4py {timed(theirs)}")


def against_pandas(distinct: int) -> Result:
    series = pd.Series(_keys(_KEYS, distinct))
    ours: Times = []
    theirs: Times = []
    with pgaslab.Lab(2) as lab:
        for _ in range(_ROUNDS):
            seconds, entries = lab.run(_time_map, _KEYS, distinct).values[0]
            began = time.perf_counter()
            counts = series.value_counts()
            theirs.append(time.perf_counter() - began)
            ours.append(seconds)
            assert entries == len(counts)
    return Result(ratio(theirs, ours), f"{timed(ours)}; pandas {timed(theirs)}")


@cache
def _rounds_of_two_sizes() -> list[list[dict[str, float]]]:
    def sample(lab: pgaslab.Lab, count: int) -> dict[str, float]:
        seconds: dict[str, float] = lab.run(_time_table, _SIZE, count).values[0]
        return seconds | {"map": lab.run(_time_map, 2 * count, DISTINCT["all"]).values[0][0]}

    with pgaslab.Lab(2) as lab:
        return [[sample(lab, count) for count in (2_000_000, 20_000_000)] for _ in range(3)]


def growth(work: str) -> Result:
    """The time for 20 million items on each PE, over that for 2 million."""
    small, large = ([each[side][work] for each in _rounds_of_two_sizes()] for side in (0, 1))
    return Result(ratio(large, small), f"{timed(large)}; a tenth {timed(small)}")
