"""The view of a stepped run: where its PEs are held, and the buttons that let them go."""

from __future__ import annotations

from collections.abc import Hashable

import pandas as pd

from pgaslab.engine.messages import Cell
from pgaslab.lab.sources import texts_of
from pgaslab.lab.stepping import SteppedRun
from pgaslab.telemetry import Place, name_pes
from pgaslab.views.chart import Chart, Frame, Layer, Row
from pgaslab.views.charts.listing import listings
from pgaslab.views.sources import Source, Tables
from pgaslab.views.view import View

STEP, CONTINUE, STOP = "Step", "Continue", "Stop"


class _Steps(Source):
    """One run, not the lab: an old cell's buttons must never move a newer run."""

    def __init__(self, future: SteppedRun) -> None:
        super().__init__()
        self._future, self._job, self._stepper = future, future._job, future._stepper

    def version(self) -> Hashable:
        return self._stepper.halt, self._stepper.holding, self._job.done

    def press(self, button: str) -> None:
        if button == STOP:
            self._job.interrupt()
        else:
            self._future._allow(everything=button == CONTINUE)

    def draw(self, tables: Tables, choice: str | None) -> Frame:
        job, halt = self._job, self._stepper.halt
        held: dict[Place, list[int]] = {}
        for pe, place in enumerate(halt.places if halt else ()):
            if place is not None:
                held.setdefault(place, []).append(pe)
        if job.done:
            summary = "The run has ended."
        elif halt is not None:
            summary = (
                f"All PEs are held after barrier {halt.barrier}, the end of phase "
                f"{halt.barrier - 1}. %shmem_get and the affinity map show the heap as it is."
            )
        else:
            summary = f"Running to the {'next barrier' if self._stepper.holding else 'end'}."
        own = [job.order.task.file] if isinstance(job.order.task, Cell) else []
        texts = texts_of([*own, *(place.file for place in held)])
        lines = {place: Row((name_pes(pes),), lit=True) for place, pes in held.items()}
        buttons = ((STEP, halt is not None), (CONTINUE, self._stepper.holding), (STOP, True))
        return Frame(
            "Stepping",
            summary,
            pd.DataFrame,
            sheets=() if job.done else listings(texts, ("held here",), lines),
            buttons=() if job.done else buttons,
        )


def show(future: SteppedRun) -> View:
    """Display the buttons of a stepped run."""
    source = _Steps(future)
    # Bokeh warns of a figure that has no layer, even if it is never seen.
    return View([Chart("stepping", source.draw, (Layer("none", "lines"),), wide=True)], source)
