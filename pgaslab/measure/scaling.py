"""One program, timed on several numbers of PEs."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from typing import Any

import pandas as pd

from pgaslab.display import notebook_shell
from pgaslab.host import energy
from pgaslab.kernels.report import Report
from pgaslab.measure.cores import oversubscribed
from pgaslab.measure.experiment import OWN_TIME, Labs, measure
from pgaslab.measure.runner import Runner
from pgaslab.measure.varying import points_of
from pgaslab.models import laws
from pgaslab.results.experiment import Experiment
from pgaslab.results.models import Scaling
from pgaslab.results.run import Run
from pgaslab.units import counted

Code = str | Callable[[], Any]
#: PEs that waited for a core for more of their time than this share, and these seconds, are noted.
_STARVED_SHARE, _STARVED_SECONDS = 0.2, 0.01


class Study:
    """An `experiment` that varies the number of PEs, and whose samples are whole runs."""

    def __init__(self, code: Code, sizes: list[int], repeats: int, timeout: float | None) -> None:
        self._code, self._repeats, self._timeout = code, repeats, timeout
        self.points = points_of({"pes": sizes})
        self.experiment = Experiment([point.shown for point in self.points], len(sizes) * repeats)
        self.caveats: list[str] = []
        self._runs: dict[int, Run] = {}
        self._joules: dict[int, list[float]] = defaultdict(list)
        self._oversubscribed: dict[int, bool] = {}

    def measure(self, labs: Labs) -> None:
        progress = notebook_shell() is not None
        measure(self.experiment, self.points, self._repeats, labs, self._sample, progress)

    def result(self, weak: bool, serial: float | None) -> Scaling:
        """Work out the speedups, against `serial` seconds if those are given."""
        sampled = self.experiment.data.groupby("pes")["seconds"]
        times = sampled.agg(seconds="median", fastest="min", slowest="max").reset_index()
        sizes = times["pes"].tolist()
        data = pd.concat([times, laws.figures(sizes, times["seconds"], weak, serial)], axis=1)
        data["oversubscribed"] = [self._oversubscribed[n] for n in sizes]
        joules = [statistics.median(self._joules[n]) for n in sizes]
        if any(each > 0 for each in joules):
            data["joules"] = joules
        fair = data[~data["oversubscribed"]]
        fits = [laws.fit(law, fair["pes"], fair["speedup"]) for law in ("Amdahl", "Gustafson")]
        runs = {n: self._runs[n] for n in sizes}
        caveats = dict.fromkeys(f"{k[0].upper()}{k[1:].rstrip('.')}." for k in self.caveats if k)
        notes = [*self.experiment.notes, *_notes(data), *_busy(fair["pes"], runs), *caveats]
        return Scaling(data, notes, weak, serial, fits[0], fits[1], runs, self.experiment)

    def _sample(self, runner: Runner, point: int) -> tuple[float, float, float]:
        n, job_map = runner.n, runner.job_map
        if n not in self._runs:
            # The first run warms up and compiles.
            _run(runner, self._code, self._timeout)
        run, joules, trouble = _run(runner, self._code, self._timeout)
        self._runs[n], self._oversubscribed[n] = run, oversubscribed(job_map)
        # This machine's counters know nothing of other hosts.
        self._joules[n].append(math.nan if job_map.remote else joules)
        self.caveats += [OWN_TIME] if isinstance(run.values[0], Report) else []
        self.caveats += [trouble, job_map.emulated, *(k for k in job_map.caveats if "quota" in k)]
        # `_busy` reads the stalls from the runs themselves.
        return _seconds(run, counted(n, "PE")), math.nan, 0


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
    notes, sharing = [], data["pes"][data["oversubscribed"]].tolist()
    if sharing:
        notes.append(
            f"With {', '.join(map(str, sharing))} PEs there are more PEs than cores. "
            "They take turns, so those points say little about the program, and the fit leaves "
            "them out."
        )
    if (fair := len(data) - len(sharing)) < 3:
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
