"""One program, timed on several numbers of PEs."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from pgaslab.display import notebook_shell
from pgaslab.host import energy, machine
from pgaslab.host.binding import JobMap
from pgaslab.kernels.report import Report
from pgaslab.measure.cores import cores_of
from pgaslab.measure.driver import Group, drive
from pgaslab.measure.runner import Runner
from pgaslab.models import laws
from pgaslab.results.experiments import Scaling
from pgaslab.results.run import Run
from pgaslab.units import counted

Code = str | Callable[[], Any]
#: Starts so many PEs, ready for the program. The text names them in a failure's message.
Start = Callable[[int, str], AbstractContextManager[Runner]]
#: PEs that waited for a core for more of their time than this share, and these seconds, are noted.
_STARVED_SHARE, _STARVED_SECONDS = 0.2, 0.01


@dataclass(frozen=True)
class _Point:
    """One size's `row` of the table, its last `run`, and the `notes` on its times."""

    row: dict[str, Any]
    run: Run
    notes: list[str]


def measure(
    start: Start,
    code: Code,
    sizes: list[int],
    repeats: int,
    weak: bool,
    baseline: Code | float | None,
    timeout: float | None,
) -> Scaling:
    """Do the work of `pgaslab.scaling`. A `baseline` is a serial program, or its seconds."""
    programs = [(code, n, counted(n, "PE")) for n in sizes]
    if baseline is not None and not isinstance(baseline, float):
        programs.insert(0, (baseline, 1, "the baseline"))
    groups = [
        Group(label, 1, partial(_time, start, program, n, label, repeats, timeout))
        for program, n, label in programs
    ]
    timed = drive(groups, progress=notebook_shell() is not None)
    points = timed[-len(sizes) :]
    serial = baseline if isinstance(baseline, float | None) else timed[0].row["seconds"]

    times = pd.DataFrame([point.row for point in points])
    figures = laws.figures(sizes, times["seconds"], weak, serial)
    data = pd.concat([times.iloc[:, :4], figures, times.iloc[:, 4:]], axis=1)
    if not (data["joules"] > 0).any():
        del data["joules"]
    fair = data[~data["oversubscribed"]]
    fits = [laws.fit(law, fair["pes"], fair["speedup"]) for law in ("Amdahl", "Gustafson")]
    runs = {n: point.run for n, point in zip(sizes, points, strict=True)}
    caveats = dict.fromkeys(note for point in timed for note in point.notes)
    notes = [*_notes(data), *_busy(fair["pes"], runs), *caveats]
    return Scaling(data, notes, weak, serial, fits[0], fits[1], runs)


def _time(
    start: Start, code: Code, n: int, label: str, repeats: int, timeout: float | None
) -> Iterator[_Point]:
    with start(n, label) as runner:
        job_map = runner.job_map
        # The first run warms up and compiles.
        rounds = [_run(runner, code, timeout) for _ in range(1 + repeats)][1:]
    runs, joules, troubles = zip(*rounds, strict=True)
    seconds = [_seconds(run, label) for run in runs]
    caveats = [*troubles, job_map.emulated, *(text for text in job_map.caveats if "quota" in text)]
    notes = [f"{text[0].upper()}{text[1:].removesuffix('.')}." for text in caveats if text]
    if isinstance(runs[-1].values[0], Report):
        notes.insert(0, "Times are the kernel's own, without its set-up and checking.")
    row = {
        "pes": n,
        "seconds": statistics.median(seconds),
        "fastest": min(seconds),
        "slowest": max(seconds),
        "oversubscribed": _oversubscribed(job_map),
        # This machine's counters know nothing of other hosts.
        "joules": math.nan if job_map.remote else statistics.median(joules),
    }
    yield _Point(row, runs[-1], notes)


def _run(runner: Runner, code: Code, timeout: float | None) -> tuple[Run, float, str]:
    """Give a run, the joules that it took, and why they could not be read, if so."""
    meter = energy.Meter()
    future = runner.submit(code, timeout)
    # The counters wrap around, so they are read often enough to see each wrap.
    while not wait([future], energy.LOOK_SECONDS).done:
        meter.joules()
    joules = meter.joules()
    return future.result(), joules, meter.trouble


def _seconds(run: Run, label: str) -> float:
    report = run.values[0]
    if not isinstance(report, Report):
        return run.seconds
    if not report.verified:
        raise RuntimeError(f"The {report.kernel} kernel got a wrong answer for {label}.")
    return float(report.seconds)


def _oversubscribed(job_map: JobMap) -> bool:
    quota = math.inf if job_map.remote else max(machine.usable_cores(), 1)
    groups = [
        [k for k, at in enumerate(job_map.bindings) if at.host == host] for host in job_map.hosts
    ]
    return any(len(pes) > min(cores_of(job_map, pes), quota) for pes in groups)


def _busy(sizes: Iterable[int], runs: dict[int, Run]) -> list[str]:
    """Other programs may have had the cores, which would look like poor scaling."""
    starved = []
    for n in sizes:
        rows = runs[n].profile()
        lost, total = rows["seconds"][rows["op"] == "preempted"].sum(), rows["seconds"].sum()
        if lost > max(_STARVED_SHARE * total, _STARVED_SECONDS):
            starved.append(f"{lost / total:.0%} of their time on {n}")
    note = f"The machine was busy: PEs waited for a core for {', '.join(starved)}. Measure again."
    return [note] if starved else []


def _notes(data: pd.DataFrame) -> list[str]:
    notes, oversubscribed = [], data["pes"][data["oversubscribed"]].tolist()
    if oversubscribed:
        notes.append(
            f"With {', '.join(map(str, oversubscribed))} PEs there are more PEs than cores. "
            "They take turns, so those points say little about the program, and the fit leaves "
            "them out."
        )
    if (fair := len(data) - len(oversubscribed)) < 3:
        notes.append(
            "A fit needs two points with a core for each PE."
            if fair < 2
            else "The fit has only two points, so it cannot show whether the law holds."
        )
    if "joules" in data:
        notes.append(
            "Joules are those of the whole machine's processors and memory, over the whole of a "
            "run, whatever else was running."
        )
    return notes
