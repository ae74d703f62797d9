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
from pgaslab.engine import inputs
from pgaslab.engine.sampling import Program
from pgaslab.host import energy
from pgaslab.kernels.report import Report
from pgaslab.measure.cores import most_on_a_host, oversubscribed
from pgaslab.measure.experiment import Labs, measure, uncopied
from pgaslab.measure.runner import Runner
from pgaslab.measure.varying import points_of
from pgaslab.models import laws
from pgaslab.results.experiment import OWN_TIME, RESTORED, Experiment, sentence
from pgaslab.results.models import Scaling
from pgaslab.results.run import Run
from pgaslab.units import counted

Code = str | Callable[[], Any]
#: PEs that waited for a core for more of their time than this share, and these seconds, are noted.
_STARVED_SHARE, _STARVED_SECONDS = 0.2, 0.01


class Study:
    """An `experiment` that varies the number of PEs, and whose samples are whole runs."""

    def __init__(
        self, code: Code, program: Program, sizes: list[int], repeats: int, timeout: float | None
    ) -> None:
        self._code, self._program, self._repeats, self._timeout = code, program, repeats, timeout
        self.points = points_of({"pes": sizes})
        self.experiment = Experiment([point.shown for point in self.points], len(sizes) * repeats)
        #: Each text, and whether it is a warning.
        self.caveats: dict[str, bool] = {}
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
        caveats = {sentence(text): warns for text, warns in self.caveats.items() if text}
        warnings = [*self.experiment.notes, *_sharing(data), *_busy(fair["pes"], runs)]
        warnings += [text for text, warns in caveats.items() if warns]
        notes = list(dict.fromkeys([*warnings, *_remarks(data), *caveats]))
        return Scaling(data, notes, weak, serial, fits[0], fits[1], runs, self.experiment, warnings)

    def _sample(self, runner: Runner, point: int) -> tuple[float, float, float]:
        n, job_map = runner.n, runner.job_map
        if n not in self._runs:
            too_large = runner.call(inputs.keep, self._program, most_on_a_host(job_map))
            self.caveats |= dict.fromkeys(uncopied(too_large), True)
            # The first run warms up and compiles.
            _run(runner, self._code, self._timeout)
        if any(runner.call(inputs.put_back)):
            self.caveats[RESTORED] = False
        run, joules, trouble = _run(runner, self._code, self._timeout)
        self._runs[n], self._oversubscribed[n] = run, oversubscribed(job_map)
        # This machine's counters know nothing of other hosts.
        self._joules[n].append(math.nan if job_map.remote else joules)
        own_time = OWN_TIME if isinstance(run.values[0], Report) else ""
        self.caveats |= dict.fromkeys([own_time, trouble, job_map.emulated], False)
        self.caveats |= {text: True for text in job_map.caveats if "quota" in text}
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


def _sharing(data: pd.DataFrame) -> list[str]:
    sizes = ", ".join(map(str, data["pes"][data["oversubscribed"]]))
    note = (
        f"With {sizes} PEs there are more PEs than cores. They take turns, so those points say "
        "little about the program, and the fit leaves them out."
    )
    return [note] if sizes else []


def _remarks(data: pd.DataFrame) -> list[str]:
    notes = []
    if (fair := int((~data["oversubscribed"]).sum())) < 3:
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
