"""The views that a user can ask for."""

from __future__ import annotations

from difflib import get_close_matches

from pgaslab.lab import Lab, Run
from pgaslab.lab.sweep import Sweep
from pgaslab.views.charts.affinity import CHART as AFFINITY
from pgaslab.views.charts.affinity import find
from pgaslab.views.charts.bandwidth import CHART as BANDWIDTH
from pgaslab.views.charts.phases import CHART as PHASES
from pgaslab.views.sources import Source
from pgaslab.views.view import View


def affinity(source: Lab | Run, name: str | None = None) -> View:
    """Show each PE's copy of a symmetric array, and which PEs wrote and read which elements.

    Without `name`, the view follows the array that the run moved most bytes of. Marks are for
    puts, gets and atomics, not for NumPy's own loads and stores. `.data` has a row for each PE
    and cell: `pe, index, elements, value, written_by, read_by`.

    A UPC shared array is drawn whole, coloured by owner, and `.data` has a row for each cell:
    `index, elements, thread, phase, offset, value, written_by, read_by, remote`.
    """
    origin = _lab_or_run(source)
    if name is not None:
        if not isinstance(name, str):
            raise TypeError(f"Give the array's name as text, such as 'x', not {name!r:.40}.")
        tables = origin.tables()
        # A cell that is running may be about to allocate it.
        if find(tables, name) is None and not origin.running:
            if origin.feed is not None and not origin.feed.closed:
                origin.feed.variable(name)
            names = [block.array.name for block in tables.allocations]
            hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, names, 1))
            raise NameError(f"The run has no symmetric array called {name!r}.{hint}")
    return View([AFFINITY], origin, name)


def phases(source: Lab | Run) -> View:
    """Show each PE's work, and its wait at each barrier, along the time of a run.

    `.data` has a row for each PE and phase: those of `run.phases`, and the seconds of `work`,
    of `wait` at the barrier, and `blocked` in other waits.
    """
    return View([PHASES], _lab_or_run(source))


def bandwidth(*sources: Lab | Run | Sweep) -> View:
    """Show sweeps of put and get beside a local copy, and the rate of a run's own transfers.

    Give any number of sweeps, and at most one lab or run. A lab brings its last three sweeps,
    which grow as `lab.bandwidth()` measures. `.data` has a row for each point: `curve, op, bytes`,
    the median `rate` in GB/s, its `low` and `high`, and the number of `samples`.
    """
    if not sources:
        raise TypeError("bandwidth() needs a Lab, a Run or a Sweep to show.")
    return View([BANDWIDTH], Source(*sources))


def dashboard(source: Lab | Run) -> View:
    """Show the affinity map, the phases and the bandwidth together."""
    return View([AFFINITY, PHASES, BANDWIDTH], _lab_or_run(source))


def _lab_or_run(source: Lab | Run) -> Source:
    if isinstance(source, Sweep):
        raise TypeError("This view shows a Lab or a Run. views.bandwidth() shows a Sweep.")
    return Source(source)
