"""Running a sweep on a lab, one size at a time."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from pgaslab.display import notebook_shell
from pgaslab.host.binding import Layout
from pgaslab.host.machine import available_memory
from pgaslab.measure.hardware import cache_bytes, describe_lab
from pgaslab.measure.options import check_options
from pgaslab.probes.cases import Case
from pgaslab.probes.ours import time_cases
from pgaslab.results.sweep import Sweep, row_of
from pgaslab.units import format_size

if TYPE_CHECKING:
    from pgaslab.lab import Lab

#: Long enough for the clock, and short enough that most samples escape the scheduler.
_SAMPLE_SECONDS = 0.002


def measure(
    lab: Lab, on_start: Callable[[Sweep], None], *, progress: bool = True, **given: Any
) -> Sweep:
    """Do the work of `Lab.bandwidth`. `on_start` is handed the sweep while it is still empty.

    Each option takes one value, a list, or text with commas:

    ops       "put,get" (default), "put_nbi". A local copy is always timed beside them.
    sizes     bytes, or text such as "4K". "8..64M" (default) is every doubling in between.
    pairs     (origin, target), by default (0, 1); or "all". Pairs take turns.
    repeats   the samples for each point (default 5).
    buffers   "hot" (default), "cold" (pushed out of the caches first) or "both".
    routines  "auto" (default), names from `shmem.copy_routines()` to race, or "all".
    loop      "python" (default), "compiled" (without the cost of a Python call) or "both".
    strides   the distances between the remote 8-byte words, such as "1,8" (default 1).
    together  whether the pairs run at once, for their total rate. By default they are a ring.
    progress  whether to show a progress bar.

    Sizes that do not fit in the heap are left out with a warning. However a sweep ends, the heap
    is as it was: each size is a run of its own, whose buffers are that run's local variables.
    """
    options = check_options(lab.n, with_pairs(given, lab._conductor.layout))
    points_of = product(options.sizes, options.buffers)
    steps = [cases for size, kind in points_of for cases in options.steps(size, kind)]
    sweep = Sweep(describe_lab(lab), points=sum(map(len, steps)))
    on_start(sweep)
    left_out: list[tuple[Case, str]] = []
    # A notebook paints stderr as an error, and keeps the empty box after the bar has gone.
    stream = sys.stderr if notebook_shell() is None else sys.stdout
    points = sweep.progress[1]
    bar = tqdm(total=points, unit="point", leave=False, file=stream, disable=not progress)
    try:
        with bar:
            for cases in steps:
                bar.set_description(format_size(cases[0].nbytes), refresh=False)
                if shortage := _measure_step(lab, sweep, cases, options.repeats):
                    left_out.append((cases[0], shortage))
                bar.update(len(cases))
    except BaseException as error:
        cause = "Interrupted" if isinstance(error, KeyboardInterrupt) else "Failed"
        sweep.notes.append(f"{cause} after {sweep.progress[0]} of {points} points.")
        raise
    finally:
        if left_out:
            sweep.notes.append(_explain(left_out))
        sweep.finished = True
    if len(left_out) == len(steps):
        raise MemoryError(sweep.notes[-1])
    if left_out:
        warnings.warn(sweep.notes[-1], stacklevel=3)
    return sweep


def with_pairs(given: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """On several hosts, measure by default one pair within a host and one across hosts."""
    if given.get("pairs") is not None or len(layout.hosts) < 2:
        return given
    hosts = [seat.host for seat in layout.seats]
    within = [(hosts.index(host), pe) for pe, host in enumerate(hosts) if hosts.index(host) < pe]
    return given | {"pairs": [*within[:1], (0, hosts.index(layout.hosts[1]))]}


def _measure_step(lab: Lab, sweep: Sweep, cases: list[Case], repeats: int) -> str | None:
    """Add one size's samples to the sweep, or return why there is no room for them."""
    needed = memory_needed(cases, lab.n)
    if needed > available_memory() and not lab._conductor.layout.remote:
        return f"It needs {format_size(needed)}, and {format_size(available_memory())} is free."
    samples = lab._run_aside(time_cases, cases, repeats, _SAMPLE_SECONDS, cache_bytes())[0]
    if isinstance(samples, str):
        return samples
    rows = [row_of(case, k, count, took, "pgaslab", lab.n) for case, k, count, took in samples]
    sweep._add(rows, len(cases))
    return None


def memory_needed(cases: list[Case], n: int) -> int:
    """Count the bytes that `n` PEs touch for `cases`. The heap cannot vouch for private ones."""
    pairs = {pair for case in cases for pair in case.together or [(case.origin, case.target)]}
    origins = {origin for origin, _ in pairs}
    evicting = (
        {pe for pair in pairs for pe in pair}
        if any(case.buffers == "cold" for case in cases)
        else ()
    )
    buffer = max(case.heap_bytes(n) for case in cases)
    return buffer * (n + 2 * len(origins)) + 2 * cache_bytes() * len(evicting)


def _explain(left_out: list[tuple[Case, str]]) -> str:
    points = [
        format_size(case.nbytes)
        + (" cold" if case.buffers == "cold" else "")
        + f" at stride {case.stride}" * (case.stride > 1)
        for case, _ in left_out
    ]
    listed = ", ".join(points if len(points) < 6 else [*points[:2], "...", points[-1]])
    return f"Left out for want of memory: {listed}. {left_out[0][1]}"
