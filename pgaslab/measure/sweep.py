"""Running a sweep on a lab, one size at a time."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from pgaslab.host.binding import JobMap
from pgaslab.host.machine import available_memory
from pgaslab.measure.conditions import noting_conditions
from pgaslab.measure.driver import Group, NoRoomError, drive
from pgaslab.measure.hardware import cache_bytes, describe_lab
from pgaslab.measure.options import Options, check_options
from pgaslab.measure.runner import Runner
from pgaslab.probes.cases import Case
from pgaslab.probes.ours import time_cases
from pgaslab.results.sweep import Sweep, Timing, timing_of
from pgaslab.units import format_size

#: Long enough for the clock, and short enough that most samples escape the scheduler.
_SAMPLE_SECONDS = 0.002


def measure(
    runner: Runner, on_start: Callable[[Sweep], None], *, progress: bool = True, **given: Any
) -> Sweep:
    """Do the work of `Lab.bandwidth`. `on_start` is handed the sweep while it is still empty.

    Each option takes one value, a list, or text with commas:

    ops       "put,get" (default), "put_nbi". A local copy is always timed beside them.
    sizes     bytes, or text such as "4K". "8..64M" (default) is every doubling in between.
    pairs     (origin, target), by default (0, 1); or "all". Pairs take turns.
    repeats   the samples for each point (default: 5, and up to 20 until it is steady).
    buffers   "delivered" (default: every byte crosses to the other PE), "hot" (it stays in the
              origin's cache), "cold" (pushed out of the caches first), "both" of those, or "all".
    routines  "auto" (default), names from `shmem.copy_routines()` to compare, or "all".
    loop      "python" (default), "compiled" (without the cost of a Python call) or "both".
    strides   the distances between the remote 8-byte words, such as "1,8" (default 1).
    together  whether the pairs run at once, for their total rate. By default they are a ring.
    both_ways whether each pair runs in both directions at once, for their total rate.
    windows   how many `put_nbi` calls are completed together, such as "1..256": the message rate.
    label     a name for the sweep's curves.
    progress  whether to show a progress bar.

    Sizes that do not fit in the heap are left out with a warning. However a sweep ends, the heap
    is as it was: each size is a run of its own, whose buffers are that run's local variables.
    """
    options = check_options(runner.n, with_pairs(given, runner.job_map))
    steps = options.groups()
    refuse_routines_across_hosts(options, runner.job_map)
    sweep = Sweep(describe_lab(runner), sum(map(len, steps)), options.label)
    sample = partial(
        sample_cases, runner, repeats=options.repeats, cache=cache_bytes(sweep.machine)
    )
    on_start(sweep)
    groups = [Group(_label(cases[0]), len(cases), partial(sample, cases)) for cases in steps]
    drive(noting_conditions(groups, sweep), sweep, progress)
    for note in sweep.notes:
        warnings.warn(note, stacklevel=3)
    return sweep


def with_pairs(given: dict[str, Any], job_map: JobMap) -> dict[str, Any]:
    """On several hosts, measure by default one pair within a host and one across hosts."""
    if given.get("pairs") is not None or given.get("together") or len(job_map.hosts) < 2:
        return given
    hosts = [binding.host for binding in job_map.bindings]
    within = [(hosts.index(host), pe) for pe, host in enumerate(hosts) if hosts.index(host) < pe]
    return given | {"pairs": [*within[:1], (0, hosts.index(job_map.hosts[1]))]}


def refuse_routines_across_hosts(options: Options, job_map: JobMap) -> None:
    hosts = [binding.host for binding in job_map.bindings]
    if options.routines != ("auto",) and all(hosts[a] != hosts[b] for a, b in options.pairs):
        raise ValueError("routines: MPI moves the data across hosts. Give a pair within one.")


def _label(case: Case) -> str:
    """Name the size of a case, and what else makes it need more memory."""
    words = [format_size(case.nbytes)]
    if case.buffers == "cold":
        words.append("cold")
    if case.stride > 1:
        words.append(f"at stride {case.stride}")
    return " ".join(words)


def sample_cases(
    runner: Runner, cases: list[Case], repeats: int | None, cache: int | None = None
) -> list[Timing]:
    """Time `cases` in turn. `cache` is the size of the PEs' largest, if they are elsewhere."""
    needed, free = memory_needed(cases, runner.n), available_memory()
    if needed > free and not runner.job_map.remote:
        raise NoRoomError(f"It needs {format_size(needed)}, and {format_size(free)} is free.")
    samples = runner.call(time_cases, cases, repeats, _SAMPLE_SECONDS, cache or cache_bytes())[0]
    if isinstance(samples, str):
        raise NoRoomError(samples)
    return [
        timing_of(case, k, count, took, "pgaslab", runner.n) for case, k, count, took in samples
    ]


def memory_needed(cases: list[Case], n: int) -> int:
    """Count the bytes that `n` PEs touch for `cases`. Private buffers count too."""
    origins = {origin for case in cases for origin, _ in case.pairs}
    evicting = {pe for case in cases if case.buffers == "cold" for pe in case.pes}
    buffer = max(case.heap_bytes(n) for case in cases)
    return buffer * (n + 2 * len(origins)) + 2 * cache_bytes() * len(evicting)
