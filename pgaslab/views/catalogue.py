"""The views that a user can ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pgaslab.errors import did_you_mean
from pgaslab.views.charts.affinity import find
from pgaslab.views.charts.heap import CHART as HEAP
from pgaslab.views.charts.linked import AFFINITY, BANDWIDTH
from pgaslab.views.charts.phases import CHART as PHASES
from pgaslab.views.charts.profile import CHART as PROFILE
from pgaslab.views.charts.profile import PAIR
from pgaslab.views.charts.replay import CHART as REPLAY
from pgaslab.views.charts.traffic import CHART as TRAFFIC
from pgaslab.views.focus import Focus
from pgaslab.views.source import Combined, Fixed, Source, Sweep, Viewable, source_of
from pgaslab.views.view import View

if TYPE_CHECKING:
    from pgaslab.models import Network, Replay, Route
    from pgaslab.views.charts.experiment import Experiment

DASHBOARD = (AFFINITY, PHASES, TRAFFIC, PROFILE, BANDWIDTH, HEAP)


def affinity(source: Viewable, name: str | None = None) -> View:
    """Show each PE's copy of a symmetric array, and which PEs wrote and read which elements.

    Without `name`, the view follows the array that the run moved most bytes of. Plain NumPy stores
    are marked where they changed a value; a run with `watch=True` marks all plain reads and writes.
    `.data` has a row for each PE and cell: `pe, index, elements, value, written_by, read_by`. A
    writer of -1 is a plain store whose PE is not known.

    A UPC shared array is drawn whole, coloured by owner, and `.data` has a row for each cell:
    `index, elements, thread, phase, offset, value, written_by, read_by, remote`.
    """
    origin = source_of(source)
    return View([AFFINITY], origin, _focus(origin, variable=name))


def phases(source: Viewable, *, window: tuple[float, float] | None = None) -> View:
    """Show each PE's work, transfers, notifying and waiting, along the time of a run.

    `window` zooms in on the time between two moments, in seconds from the run's start. `.data` has
    a row for each PE and phase: those of `run.phases`; the seconds of `work`, of which `transfer`
    went to transfers; of `wait` at the barrier, of which `notify` is the barrier's own cost; and
    those `blocked` in other waits.
    """
    origin = source_of(source)
    return View([PHASES], origin, _focus(origin, window=window))


def traffic(
    source: Viewable,
    *,
    variable: str | None = None,
    op: str | None = None,
    phase: int | None = None,
    pe: int | None = None,
) -> View:
    """Show the bytes that each PE's puts, gets and atomics moved to or from each PE, and those
    that it gave each PE in collectives.

    Only calls count that are on `variable`, in `phase`, by `pe`, and of the kind `op`: "put",
    "get", "atomic", or a name in `run.events`. `.data` has `pe, peer, bytes, calls,
    collective_bytes`. `bytes` includes the last, and `calls` counts no collective.
    """
    origin = source_of(source)
    return View([TRAFFIC], origin, _focus(origin, variable=variable, op=op, phase=phase, pe=pe))


def profile(source: Viewable, other: Viewable | None = None, **filters: Any) -> View:
    """Show each PE's time by factor, the source with each line's time and bytes, and the advice.

    With `other`, the two are side by side on one scale, as "before" and "after". `filters` are
    those of `traffic`. `.data` has the rows of `run.profile()`; for two, it is a dict of both.
    """
    origin = source_of(source)
    if other is not None:
        origin = Combined(origin, other=source_of(other))
    return View([PROFILE] if other is None else PAIR, origin, _filters(origin, filters))


def heap(source: Viewable) -> View:
    """Show every PE's allocations, and the address equation for the element under the pointer.

    `.data` is as `lab.heap()`.
    """
    return View([HEAP], source_of(source))


def replay(source: Viewable, *, step: int = 0, **filters: Any) -> View:
    """Go through a finished run transfer by transfer, with a slider and a play button.

    It opens at transfer number `step`, from 0. `filters` are those of `traffic`. `.data` has the
    transfers in order, as rows of `run.events` with their `elements` and first `values`.
    """
    origin = source_of(source)
    return View([REPLAY], origin, _filters(origin, filters).changed({"step": step}))


def bandwidth(*sources: Viewable | Sweep) -> View:
    """Show sweeps of put and get beside a local copy, and the rate of a run's own transfers.

    Give any number of sweeps, and at most one lab or run. A lab brings its last three sweeps,
    which grow as `lab.bandwidth()` measures. Under the chart are the figures of `sweep.fit()`.
    `.data` has a row for each point: `curve, op, bytes`, the median `rate` in GB/s, its `low` and
    `high`, and the number of `samples`.
    """
    if not sources:
        raise TypeError("bandwidth() needs a Lab, a Run or a Sweep to show.")
    sweeps = [each for each in sources if isinstance(each, Sweep)]
    others = [source_of(each) for each in sources if not isinstance(each, Sweep)]
    if len(others) > 1:
        raise ValueError(f"A view shows one Lab or Run, not {len(others)}.")
    return View([BANDWIDTH], Combined(others[0] if others else Fixed(), sweeps))


def compare(a: Sweep | Experiment, b: Sweep | Experiment) -> View:
    """Show how many times as long `b` takes as `a`: two sweeps, or two experiments.

    `.data` has a row for each point that both have: what tells it from the others, the medians
    `seconds_a` and `seconds_b`, their `ratio`, and its 95% confidence interval from `low` to
    `high`. A setting that has one value in each, such as `buffers`, need not match.
    """
    # No other view needs SciPy.
    from pgaslab.views.charts.compare import chart_of

    return View([chart_of(a, b)], Fixed())


def network(subject: Network | Route | Replay) -> View:
    """Show a network from `pgaslab.models`, a route on it hop by hop, or a replay's link loads.

    Each of those shows itself as a cell's last line. `.data` has the links' `source` and `target`;
    for a route, those of each step and `why`; and for a replay, its `links`.
    """
    # No other view needs NetworkX.
    from pgaslab.views.charts.network import chart_of

    return View([chart_of(subject)], Fixed())


def dashboard(source: Viewable, **filters: Any) -> View:
    """Show the affinity map, phases and bandwidth in one pane, with the other views in its tabs.

    A phase, PE or variable that is picked in one filters the others. `filters`, which are those
    of `traffic`, pick some to begin with.
    """
    origin = source_of(source)
    return View(DASHBOARD, origin, _filters(origin, filters), front=(AFFINITY, PHASES, BANDWIDTH))


def _filters(origin: Source, given: dict[str, Any]) -> Focus:
    if unknown := sorted(given.keys() - {"variable", "op", "phase", "pe"}):
        raise TypeError(f"There is no filter {unknown[0]!r}. There are variable, op, phase and pe.")
    return _focus(origin, **given)


def _focus(origin: Source, **given: Any) -> Focus:
    """Refuse what the run does not have. A cell that is running may be about to make it."""
    focus = Focus().changed(given)
    if not focus.words or origin.running:
        return focus
    tables, name = origin.tables(), focus.variable
    both = [tables, *([tables.other] if tables.other else [])]
    if name is not None and all(find(each, name) is None for each in both):
        if tables.lookup is not None:
            # A lab raises a NameError that says more.
            tables.lookup(name)
        names = [block.array.name for block in tables.allocations]
        raise NameError(
            f"The run has no symmetric array called {name!r}.{did_you_mean(name, names)}"
        )
    if focus.pe is not None and focus.pe >= (n := max(each.n for each in both)):
        raise ValueError(f"There is no PE {focus.pe}. The PEs are 0 to {n - 1}.")
    if focus.phase is not None and not origin.status:
        last = max(int(each.trace.phases["phase"].max(initial=0)) for each in both if each.trace)
        if focus.phase > last:
            raise ValueError(f"There is no phase {focus.phase}. The run has phases 0 to {last}.")
    return focus
