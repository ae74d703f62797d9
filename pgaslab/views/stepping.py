"""The view of a stepped run: where its PEs are held, its heap, and the buttons that let them go."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from pgaslab.markup import Row
from pgaslab.telemetry.tables import Place, group_pes, name_pes
from pgaslab.views.chart import Chart, Frame, Layer
from pgaslab.views.charts.heap import CHART as HEAP
from pgaslab.views.charts.linked import AFFINITY
from pgaslab.views.charts.listing import listings
from pgaslab.views.source import Source, Tables
from pgaslab.views.view import View

STEP, CONTINUE, STOP = "Step", "Continue", "Stop"


@dataclass(frozen=True)
class Position:
    """How far a stepped run has come.

    The PEs are held after `barrier`, each at its entry of `places`, or are running if that is
    None. While `stepping`, they will be held at the next barrier too. Once it has `ended`, that
    is the source of its tables.
    """

    barrier: int | None
    places: tuple[Place | None, ...]
    stepping: bool
    ended: Source | None = field(hash=False)
    texts: Mapping[str, str] = field(compare=False)


@dataclass(frozen=True)
class _Stepped:
    """The lab while the run lasts, and then the run, whatever the lab goes on to."""

    position: Callable[[], Position]
    lab: Source

    @property
    def running(self) -> bool:
        return not self.position().ended and self.lab.running

    @property
    def status(self) -> str:
        return "ended" if self.position().ended else self.lab.status

    def version(self) -> Hashable:
        at = self.position()
        return at, None if at.ended else self.lab.version()

    def tables(self) -> Tables:
        return (self.position().ended or self.lab).tables()


def show(position: Callable[[], Position], lab: Source, press: Callable[[str], None]) -> View:
    """Display a stepped run's buttons, source and heap. `press` is given a button's label."""
    # Bokeh warns of a figure that has no layer, even if it is never seen.
    chart = Chart("stepping", lambda *_: _frame(position()), (Layer("none", "lines"),))
    charts = (chart, AFFINITY, HEAP)
    return View(charts, _Stepped(position, lab), front=charts, press=press)


def _frame(at: Position) -> Frame:
    if at.ended:
        summary = "The run has ended."
    elif at.barrier is None:
        summary = f"Running to the {'next barrier' if at.stepping else 'end'}."
    else:
        summary = f"All PEs are held after barrier {at.barrier}, the end of phase {at.barrier - 1}."
    held = group_pes(dict(enumerate(at.places)))
    lines = {place: Row((name_pes(pes),), lit=True) for place, pes in held.items() if place}
    return Frame(
        "Stepping",
        summary,
        pd.DataFrame,
        sheets=listings(at.texts, ("held here",), lines),
        buttons=(
            (STEP, at.barrier is not None and not at.ended),
            (CONTINUE, at.stepping and not at.ended),
            (STOP, not at.ended),
        ),
    )
