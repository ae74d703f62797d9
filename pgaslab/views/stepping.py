"""The view of a stepped run: where its PEs are held, and the buttons that let them go."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from pgaslab.markup import Row
from pgaslab.telemetry.tables import Place, group_pes, name_pes
from pgaslab.views.chart import Chart, Frame, Layer
from pgaslab.views.charts.listing import listings
from pgaslab.views.source import Tables
from pgaslab.views.view import View

STEP, CONTINUE, STOP = "Step", "Continue", "Stop"


@dataclass(frozen=True)
class Position:
    """How far a stepped run has come.

    The PEs are held after `barrier`, each at its entry of `places`, or are running if that is
    None. While `stepping`, they will be held at the next barrier too.
    """

    barrier: int | None
    places: tuple[Place | None, ...]
    stepping: bool
    ended: bool
    texts: Mapping[str, str] = field(compare=False)


@dataclass(frozen=True)
class _Changes:
    """A source with no tables, which has the view drawn again whenever the run moves."""

    version: Callable[[], Hashable]
    tables = Tables
    running = False
    status = ""


def show(position: Callable[[], Position], press: Callable[[str], None]) -> View:
    """Display the buttons of a stepped run. `press` is given the label of one that is pressed."""
    # Bokeh warns of a figure that has no layer, even if it is never seen.
    chart = Chart("stepping", lambda *_: _frame(position()), (Layer("none", "lines"),), wide=True)
    return View([chart], _Changes(position), press=press)


def _frame(at: Position) -> Frame:
    if at.ended:
        return Frame("Stepping", "The run has ended.", pd.DataFrame)
    if at.barrier is None:
        summary = f"Running to the {'next barrier' if at.stepping else 'end'}."
    else:
        summary = (
            f"All PEs are held after barrier {at.barrier}, the end of phase {at.barrier - 1}. "
            "%shmem_get and the affinity map show the heap as it is."
        )
    held = group_pes(dict(enumerate(at.places)))
    lines = {place: Row((name_pes(pes),), lit=True) for place, pes in held.items() if place}
    return Frame(
        "Stepping",
        summary,
        pd.DataFrame,
        sheets=listings(at.texts, ("held here",), lines),
        buttons=((STEP, at.barrier is not None), (CONTINUE, at.stepping), (STOP, True)),
    )
