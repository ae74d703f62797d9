"""Where a view gets its tables: a lab's feed, a finished run, or sweeps."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pgaslab.lab import Lab
from pgaslab.lab.feed import feed_of, sources_of, trace_of
from pgaslab.results.run import Run
from pgaslab.results.sweep import Sweep
from pgaslab.telemetry import Allocation, Sample, Trace, Variable
from pgaslab.telemetry.tables import Seat
from pgaslab.views.focus import Focus

#: A frame of a run in progress is made from about this many events and phases, of all PEs.
LIVE_ROWS = 1 << 15

#: A lab's older sweeps would crowd the chart.
LIVE_SWEEPS = 3


@dataclass(frozen=True)
class Tables:
    """All that a chart may look at.

    `sample` takes an allocation's id and a limit, and `variable` a name; they give None for what
    is not there. `texts` has the source of the cells, and `other` is a run to compare with. While
    there is a heap, `read` copies from it: it takes a variable, a PE and an index.
    """

    n: int = 0
    trace: Trace | None = None
    allocations: Sequence[Allocation] = ()
    sample: Callable[[int, int], Sample | None] = lambda allocation, limit: None
    variable: Callable[[str], Variable | None] = lambda name: None
    texts: Mapping[str, str] = field(default_factory=dict)
    sweeps: Sequence[Sweep] = ()
    read: Callable[[Variable, int, Any], Any] | None = None
    seats: Sequence[Seat] = ()
    emulated: str = ""
    focus: Focus = field(default_factory=Focus)
    other: Tables | None = None


def recorded(trace: Trace, texts: Mapping[str, str]) -> Tables:
    """The tables of a run that has ended."""
    return Tables(
        n=len(trace.traffic),
        trace=trace,
        allocations=list(trace.allocations.values()),
        sample=lambda allocation, limit: trace.samples.get(allocation),
        texts=texts,
        seats=trace.seats,
        emulated=trace.emulated,
    )


class Source:
    """At most one lab or run, and any number of sweeps. `other` is one to compare with."""

    def __init__(self, *sources: Any) -> None:
        for source in sources:
            if not isinstance(source, Lab | Run | Sweep):
                raise TypeError(
                    f"A view shows a Lab, a Run or a Sweep, not {type(source).__name__}. "
                    "pgaslab.current() is the lab that the magics use."
                )
        self.sweeps = [source for source in sources if isinstance(source, Sweep)]
        others = [source for source in sources if not isinstance(source, Sweep)]
        if len(others) > 1:
            raise ValueError(f"A view shows one Lab or Run, not {len(others)}.")
        self.feed = feed_of(others[0]) if others and isinstance(others[0], Lab) else None
        self.other: Source | None = None
        self._fixed = Tables()
        if others and isinstance(others[0], Run):
            self._fixed = recorded(trace_of(others[0]), sources_of(others[0]))

    @property
    def running(self) -> bool:
        """Whether the tables change from moment to moment."""
        feed = self.feed
        own = feed is not None and not feed.closed and feed.running and feed.held is None
        return own or (self.other is not None and self.other.running)

    @property
    def status(self) -> str:
        """A word for the corner of the view."""
        if self.feed is None:
            return self.other.status if self.other else ""
        if (barrier := self.feed.held) is not None:
            return f"held after barrier {barrier}"
        return "lab stopped" if self.feed.closed else "running" if self.running else "live"

    def version(self) -> Hashable:
        """A value that changes when the tables do, except in the middle of a run."""
        lab = self.feed and (self.feed.version(), self.status)
        other = self.other and self.other.version()
        return lab, other, tuple((sweep.progress, sweep.finished) for sweep in self.sweeps)

    def press(self, button: str) -> None:
        """Do what one of a frame's buttons says."""

    def tables(self, focus: Focus | None = None) -> Tables:
        other = None if self.other is None else self.other.tables()
        return replace(self._own_tables(), focus=focus or Focus(), other=other)

    def _own_tables(self) -> Tables:
        feed = self.feed
        if feed is None:
            return replace(self._fixed, sweeps=self.sweeps)
        sweeps = [*self.sweeps, *feed.sweeps[-LIVE_SWEEPS:]]
        trace = feed.trace(LIVE_ROWS // feed.n if self.running else None)
        if feed.closed:
            last = recorded(trace, feed.sources()) if trace else Tables(feed.n)
            return replace(last, sweeps=sweeps)

        def variable(name: str) -> Variable | None:
            try:
                return feed.variable(name)
            except NameError:
                return None

        # After a restart the last run may be that of a lab of another size.
        if trace is not None and len(trace.traffic) != feed.n:
            trace = None
        allocations = feed.allocations()
        live = Tables(feed.n, trace, allocations, feed.sample, variable, feed.sources(), sweeps)
        return replace(live, read=feed.read, seats=feed.layout.seats, emulated=feed.layout.emulated)
