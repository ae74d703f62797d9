"""A lab as a `Source` for the views. Every method is thread-safe, and none asks an engine."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pgaslab.lab import sources
from pgaslab.lab.scheduler import LabStoppedError, Scheduler
from pgaslab.telemetry.tables import Allocation, Sample, Trace, Variable

if TYPE_CHECKING:
    from pgaslab.results.sweep import Sweep
    from pgaslab.views.source import Tables

#: A frame of a run in progress is made from about this many events and phases, of all PEs.
LIVE_ROWS = 1 << 15
#: A lab's older sweeps would clutter the chart.
LIVE_SWEEPS = 3


class Feed:
    """A lab's records. The same feed follows the lab through restarts, so `n` may change."""

    def __init__(self, scheduler: Scheduler) -> None:
        #: Oldest first; the last may be in progress.
        self.sweeps: list[Sweep] = []
        self._scheduler = scheduler
        self._life = 0
        self._restarting = False

    @property
    def n(self) -> int:
        return self._scheduler.n

    @property
    def closed(self) -> bool:
        return self._scheduler.stopped and not self._restarting

    @property
    def running(self) -> bool:
        """Whether a run of the user's is under way or about to be, and is not being held."""
        submission = self._scheduler.busy_with
        if submission is None or not submission.request.is_shown:
            return False
        return not self.closed and self.held is None

    @property
    def status(self) -> str:
        if (barrier := self.held) is not None:
            return f"held after barrier {barrier}"
        return "lab stopped" if self.closed else "running" if self.running else "live"

    @property
    def held(self) -> int | None:
        """The number of the barrier after which a stepped run is being held."""
        submission = self._scheduler.busy_with
        halt = submission and submission.stepper and submission.stepper.halt
        return halt.barrier if halt else None

    def version(self) -> Hashable:
        """Changes when a run starts or ends, the notebook writes the heap, or a sweep grows."""
        sweep = [(each.progress, each.finished) for each in self.sweeps[-1:]]
        return (self._life, self._scheduler.changes, self.status, len(self.sweeps), *sweep)

    def tables(self) -> Tables:
        # Only a view calls this, so Bokeh has been imported already.
        from pgaslab.views.source import Tables, recorded

        n, sweeps, job_map = self.n, self.sweeps[-LIVE_SWEEPS:], self._scheduler.job_map
        trace = self.trace(LIVE_ROWS // n if self.running else None)
        if self.closed:
            return replace(recorded(trace, self.sources()) if trace else Tables(n), sweeps=sweeps)
        # After a restart the last run may be that of a lab of another size.
        if trace is not None and len(trace.traffic) != n:
            trace = None
        live = Tables(n, trace, self.allocations(), self.sample, self.sources(), sweeps)
        whole = self.trace if trace is not None and trace.running else None
        live = replace(live, lookup=self.variable, read=self.read, whole=whole)
        return replace(live, bindings=job_map.bindings, emulated=job_map.emulated)

    def trace(self, recent: int | None = None) -> Trace | None:
        """The trace of the run in progress, or else of the last. See `Recorder.trace`."""
        scheduler = self._scheduler
        with suppress(LabStoppedError), scheduler.host():
            if scheduler.recorder is not None:
                trace = scheduler.job_map.stamp(scheduler.recorder.trace(recent))
                return replace(trace, run=scheduler.runs)
        return None if scheduler.last_run is None else scheduler.last_run._trace

    def sources(self) -> dict[str, str]:
        """The text of the code that `trace` is of, and then of the files that it names."""
        scheduler = self._scheduler
        submission, last = scheduler.busy_with, scheduler.last_run
        if submission is None or scheduler.recorder is None:
            return {} if last is None else last._sources
        trace = self.trace(1)
        return sources.texts_of([*submission.request.files, *(trace.files if trace else ())])

    def allocations(self) -> list[Allocation]:
        """The heap's blocks; those of the last run, once the lab has stopped."""
        with suppress(LabStoppedError), self._scheduler.host() as host:
            return host.allocations()
        trace = self.trace()
        return [] if trace is None else list(trace.allocations.values())

    def variable(self, name: str) -> Variable:
        with suppress(LabStoppedError), self._scheduler.host() as host:
            return host.variable(name)
        for block in reversed(self.allocations()):
            if block.array.name == name:
                return block.array
        raise NameError(f"the lab has stopped, and its last run had no symmetric array {name!r}.")

    def sample(self, allocation_id: int, limit: int = 1024) -> Sample:
        with suppress(LabStoppedError), self._scheduler.host() as host:
            return host.sample(allocation_id, limit)
        trace = self.trace()
        return ({} if trace is None else trace.samples)[allocation_id]

    def read(self, variable: Variable, pe: int, index: Any) -> Any:
        """Copy elements of one PE's array. The lab must not have stopped."""
        with self._scheduler.host() as host:
            return host.read(variable, pe, index)

    def _move_to(self, scheduler: Scheduler) -> None:
        """Stop the lab's old life and start its new one, without ever seeming closed."""
        self._restarting = True
        try:
            self._scheduler.stop()
            self._scheduler = scheduler
            self._life += 1
            scheduler.start()
        finally:
            self._restarting = False
