"""What a view may know of the lab, run or sweep that it shows.

Those lie above the views. Each hands over its `Tables` through a `Source`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from pgaslab.telemetry.tables import Allocation, CpuBinding, Sample, Trace, Variable
from pgaslab.views.focus import Focus


@runtime_checkable
class Sweep(Protocol):
    """What the charts read of a `pgaslab.Sweep`, which may still be growing."""

    machine: dict[str, Any]
    label: str
    notes: list[str]
    finished: bool
    progress: tuple[int, int]

    @property
    def data(self) -> pd.DataFrame: ...
    def summary(self) -> pd.DataFrame: ...
    def headline(self) -> pd.DataFrame: ...
    def fit(self, ranges: bool = False) -> pd.DataFrame: ...
    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Tables:
    """All that a chart may look at.

    `sample` takes an allocation's id and a limit, and gives None if there is no such sample.
    `texts` has the source of the cells, and `other` is a run to compare with. While there is a
    heap, `lookup` finds a name in it or raises NameError, and `read` copies from it: it takes a
    variable, a PE and an index.
    """

    n: int = 0
    trace: Trace | None = None
    allocations: Sequence[Allocation] = ()
    sample: Callable[[int, int], Sample | None] = lambda allocation, limit: None
    texts: Mapping[str, str] = field(default_factory=dict)
    sweeps: Sequence[Sweep] = ()
    lookup: Callable[[str], Variable] | None = None
    read: Callable[[Variable, int, Any], Any] | None = None
    bindings: Sequence[CpuBinding] = ()
    emulated: str = ""
    focus: Focus = field(default_factory=Focus)
    other: Tables | None = None
    #: Gives all of a run in progress, of which `trace` has only the newest events.
    whole: Callable[[], Trace | None] | None = None

    @property
    def origin(self) -> str:
        """Such as "cell 5, run 7". The first text is that of the code that was run."""
        if self.trace is None:
            return ""
        code = next(iter(self.texts), "")
        name = "lab.run" if code.startswith("<run") else os.path.basename(code).strip("<>")
        return f"{name}, run {self.trace.run}".removeprefix(", ")

    @property
    def error(self) -> str | None:
        """The whole message, if the run has failed. `errors.headline` makes one line of it."""
        return self.trace.error if self.trace else None

    def variable(self, name: str) -> Variable | None:
        """The array, or the view of one, that has this name on the PEs at present."""
        try:
            return self.lookup(name) if self.lookup else None
        except NameError:
            return None


def recorded(trace: Trace, texts: Mapping[str, str]) -> Tables:
    """The tables of a run that has ended."""
    return Tables(
        n=len(trace.traffic),
        trace=trace,
        allocations=list(trace.allocations.values()),
        sample=lambda allocation, limit: trace.samples.get(allocation),
        texts=texts,
        bindings=trace.bindings,
        emulated=trace.emulated,
    )


class Source(Protocol):
    """Where a view gets its tables. A view calls it from threads of its own."""

    @property
    def running(self) -> bool:
        """Whether the tables change from moment to moment."""

    @property
    def status(self) -> str:
        """A few words for the corner of the view. They are empty unless a lab is behind it."""

    def version(self) -> Hashable:
        """A value that changes when the tables do, except while `running`."""

    def tables(self) -> Tables: ...


@dataclass(frozen=True)
class Fixed:
    """The source of tables that never change."""

    content: Tables = field(default_factory=Tables)
    running = False
    status = ""

    def version(self) -> Hashable:
        return None

    def tables(self) -> Tables:
        return self.content


@dataclass(frozen=True)
class Combined:
    """A source with more `sweeps`, or with an `other` to compare it with."""

    main: Source
    sweeps: Sequence[Sweep] = ()
    other: Source | None = None

    @property
    def running(self) -> bool:
        return self.main.running or (self.other is not None and self.other.running)

    @property
    def status(self) -> str:
        return self.main.status or (self.other.status if self.other else "")

    def version(self) -> Hashable:
        sweeps = tuple((sweep.progress, sweep.finished) for sweep in self.sweeps)
        return self.main.version(), self.other.version() if self.other else None, sweeps

    def tables(self) -> Tables:
        main, other = self.main.tables(), self.other.tables() if self.other else None
        return replace(main, sweeps=[*self.sweeps, *main.sweeps], other=other)


class Viewable(Protocol):
    """A `Lab` or a `Run`."""

    def _source(self) -> Source: ...


def source_of(subject: Viewable) -> Source:
    """Give the source of what a user passed to a view, or refuse it."""
    if isinstance(subject, Sweep):
        raise TypeError("This view shows a Lab or a Run. views.bandwidth() shows a Sweep.")
    if isinstance(subject, type) or not hasattr(subject, "_source"):
        raise TypeError(
            f"A view shows a Lab, a Run or a Sweep, not {type(subject).__name__}. "
            "pgaslab.current() is the lab that the magics use."
        )
    return subject._source()
