"""A PE's part in one sample of an experiment: set up, warm up, and time the user's code."""

from __future__ import annotations

import ast
import math
import os
import statistics
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple, TextIO

from pgaslab import core, shmem
from pgaslab.c import programs
from pgaslab.engine.edits import split
from pgaslab.engine.inputs import Inputs, room_for_copies
from pgaslab.engine.messages import CCell, Cell
from pgaslab.engine.payloads import register_source
from pgaslab.engine.pickling import main_namespace
from pgaslab.engine.post_mortem import lending
from pgaslab.errors import PgasError
from pgaslab.kernels.report import Report
from pgaslab.probes.placement import stalled_seconds
from pgaslab.records import Op

#: Short code runs again until this much time has passed, since its first runs find cold caches.
SAMPLE_SECONDS = 0.002
LEAST_RUNS, MOST_RUNS = 5, 100
_AGAIN = (
    "The first run worked. The code runs several times after one setup, so let it make for itself "
    "what it frees or uses up."
)
_TIMES = struct.Struct("dd")

Program = Cell | CCell | Callable[..., Any]


@dataclass(frozen=True)
class Plan:
    """The varied `names`, and those of them that each function takes as `keywords`.

    With `restore`, whatever a run changes is put back. There are `neighbours` PEs on a host.
    """

    names: tuple[str, ...]
    keywords: tuple[tuple[str, ...], ...]
    warm_up: bool
    restore: bool
    neighbours: int


class Timed(NamedTuple):
    """The median over a sample's runs of the slowest PE's `seconds`, and the bytes of one run.

    This PE was `stalled` for that share of the time. `own_time` tells that a kernel reported it.
    `changed` tells that the code changed its data. Some variables were `too_large` to copy.
    """

    seconds: float
    nbytes: float
    stalled: float
    own_time: bool
    changed: bool
    too_large: set[str]


def sample(
    plan: Plan, code: Program, setup: Program | None, nbytes: Program | None, *values: Any
) -> Timed:
    """Every PE calls this, with the `values` of the plan's names."""
    names, varied = main_namespace(), dict(zip(plan.names, values, strict=True))
    run, set_up, count_bytes = (
        _callable(program, {name: varied[name] for name in keywords})
        for program, keywords in zip((code, setup, nbytes), plan.keywords, strict=True)
    )
    with lending(names, varied), open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        set_up()
        # The setup may have changed them, and the code may too.
        start = {name: names[name] for name in varied if name in names}
        inputs = _inputs(plan, code, setup, start)
        if plan.warm_up:
            _time(run)
            changed = inputs.narrow()
        times, began, elapsed = list[float](), perf_counter(), 0.0
        stalled = stalled_seconds()
        # On a busy machine the barriers between the runs could use up the time.
        while sum(times) < SAMPLE_SECONDS and len(times) < (
            MOST_RUNS if elapsed < SAMPLE_SECONDS else LEAST_RUNS
        ):
            if again := bool(times) or plan.warm_up:
                inputs.restore()
            inputs.require_unused()
            names.update(start)
            with _again(nowhere) if again else nullcontext():
                seconds, own_time = _time(run)
            if not again:
                changed = inputs.narrow()
            seconds, elapsed = _greatest(seconds, perf_counter() - began)
            times.append(seconds)
        stalled = (stalled_seconds() - stalled) / (perf_counter() - began)
        names.update(start)
        moved = math.nan if nbytes is None else _checked(count_bytes())
        inputs.restore()
    return Timed(statistics.median(times), moved, stalled, own_time, changed, inputs.too_large)


def _inputs(plan: Plan, code: Program, setup: Program | None, varied: dict[str, Any]) -> Inputs:
    if not plan.restore or isinstance(code, CCell) or isinstance(setup, CCell):
        return Inputs(None, None, {}, 0)
    # The setup's own puts must have landed.
    core.end_run()
    return Inputs(code, setup, varied, room_for_copies(plan.neighbours))


@contextmanager
def _again(nowhere: TextIO) -> Iterator[None]:
    """The sample's first run has shown any warnings, and has worked."""
    try:
        with redirect_stderr(nowhere):
            yield
    except Exception as error:
        if not isinstance(error, PgasError):
            error.add_note(_AGAIN)
        raise


def _time(run: Callable[[], Any]) -> tuple[float, bool]:
    # Each run lies between the barriers that end a cell, so the cell means what it always does.
    core.end_run()
    began = perf_counter()
    value = run()
    shmem.quiet()
    seconds = perf_counter() - began
    core.end_run()
    if isinstance(value, _Main):
        return value.seconds, False
    if not isinstance(value, Report):
        return seconds, False
    if not value.verified:
        raise RuntimeError(f"The {value.kernel} kernel got a wrong answer.")
    return float(value.seconds), True


def _greatest(*times: float) -> list[float]:
    each = map(_TIMES.unpack, core.run_group.allgather(Op.END, _TIMES.pack(*times)))
    return [max(column) for column in zip(*each, strict=True)]


def _callable(program: Program | None, keywords: Mapping[str, Any]) -> Callable[[], Any]:
    if program is None:
        return lambda: None
    if isinstance(program, CCell):
        return partial(_run_silently, program)
    if not isinstance(program, Cell):
        return partial(program, **keywords)
    register_source(program.file, program.text)
    tree, last = split(ast.parse(program.text, program.file))
    body = compile(tree, program.file, "exec", dont_inherit=True)
    value = compile(last, program.file, "eval", dont_inherit=True)
    names = main_namespace()
    return lambda: eval(body, names) or eval(value, names)


class _Main(NamedTuple):
    """The time of a C program, without that of loading it."""

    seconds: float


def _run_silently(cell: CCell) -> _Main:
    register_source(cell.file, cell.text)
    output = os.dup(1)
    try:
        os.dup2(sys.stdout.fileno(), 1)
        return _Main(programs.run(cell.binary, cell.argv))
    finally:
        os.dup2(output, 1)
        os.close(output)


def _checked(nbytes: Any) -> float:
    if (
        isinstance(nbytes, bool)
        or not isinstance(nbytes, Real)
        or not 0 <= float(nbytes) < math.inf
    ):
        raise ValueError(f"`bytes` must come to a number from 0 up, not {nbytes!r}.")
    return float(nbytes)
