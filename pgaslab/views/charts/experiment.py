"""The chart of an experiment: medians with their confidence intervals, as the samples come."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from pgaslab.units import format_duration, format_number
from pgaslab.views.chart import Alert, Chart, Frame
from pgaslab.views.charts import plots
from pgaslab.views.source import Tables

TIME = plots.Estimate("time", ("seconds", "low", "high"), format_duration)
RATE = plots.Estimate("rate (GB/s)", ("rate", "rate_low", "rate_high"), format_number)


@runtime_checkable
class Experiment(Protocol):
    """What the charts read of a `pgaslab.Experiment`, which may still be growing."""

    names: list[str]
    points: list[dict[str, Any]]
    label: str
    machine: dict[str, Any]
    finished: bool
    progress: tuple[int, int]
    _details: dict[str, Any]

    def _samples(self) -> pd.DataFrame: ...
    def _medians(self) -> pd.DataFrame: ...
    def summary(self) -> pd.DataFrame: ...
    def _summary(self) -> str: ...
    def _confidence(self) -> str: ...
    def _notes(self) -> list[str]: ...
    def _warns(self, note: str) -> bool: ...


@dataclass(frozen=True)
class Growing:
    """The source of an experiment's views, whose charts read the experiment itself."""

    experiment: Experiment
    running = False
    status = ""

    def version(self) -> Hashable:
        each = self.experiment
        return each.progress, each.finished, repr(each._details.get("kernels"))

    def tables(self) -> Tables:
        return Tables()


def notes_of(experiment: Experiment) -> tuple[str, ...]:
    return tuple(Alert(note) if experiment._warns(note) else note for note in experiment._notes())


def is_emulated(machine: Mapping[str, Any]) -> bool:
    return any("emulated" in lab for lab in (machine, *machine.get("labs", ())))


def heading(experiment: Experiment, title: str) -> Frame:
    """A frame with an experiment's words and progress, and nothing drawn yet."""
    done, planned = experiment.progress
    return Frame(
        f"{title}: {experiment.label}" if experiment.label else title,
        experiment._summary(),
        experiment.summary,
        notes=notes_of(experiment),
        progress=None if experiment.finished else done / planned,
    )


def charts(experiment: Experiment) -> list[Chart]:
    points = pd.DataFrame(experiment.points, columns=experiment.names)
    along = plots.Along.among(points)
    others = [name for name in experiment.names if name != along.name]
    varied = [name for name in others if points[name].nunique() > 1]
    fixed = plots.name_rows(points, [name for name in others if name not in varied])[:1]

    def draw(tables: Tables, choice: str | None) -> Frame:
        table = experiment._medians()
        estimate = RATE if "rate" in table else TIME
        title = "Rate" if estimate is RATE else "Time"
        if along.name:
            title += f" against {along.name}"
        if any(fixed):
            title += f" at {fixed[0]}"
        if is_emulated(experiment.machine):
            title += " (emulated)"
        names = plots.name_rows(table, varied)
        return plots.plotted(heading(experiment, title), table, names, along, estimate)

    return [Chart("experiment", draw, plots.LAYERS, log=along.log)]
