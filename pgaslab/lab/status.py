"""What a lab is doing, as `%pgas status` tells it."""

from __future__ import annotations

from contextlib import suppress

from pgaslab.errors import PgasError, lines
from pgaslab.host import describe
from pgaslab.host.binding import table_of
from pgaslab.lab import access
from pgaslab.lab.scheduler import LabStoppedError, Scheduler
from pgaslab.lab.stepping import SteppedRun
from pgaslab.telemetry.tables import Variable
from pgaslab.units import counted, format_size


class Status:
    """A live view of a lab, until that is restarted. It prints as the whole report."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    @property
    def state(self) -> str:
        """One of "starting", "ready", "busy", "stuck", "crashed" and "stopped"."""
        return self._scheduler.state

    @property
    def idled(self) -> bool:
        """Whether the lab has stopped by itself, after `PGASLAB_IDLE_MINUTES`."""
        return self._scheduler.idled

    @property
    def summary(self) -> str:
        """Such as "a lab of 4 PEs on 2 hosts"."""
        lab = self._scheduler
        heaps = f" with {format_size(lab.heap_bytes)} heaps" if lab.config.heap else ""
        return f"a lab of {counted(lab.n, 'PE')}{heaps}{lab.job_map.phrase()}"

    @property
    def trouble(self) -> str:
        """Why the lab can run nothing, if it has crashed or is stuck."""
        return self._scheduler.trouble()

    @property
    def stepped_run(self) -> SteppedRun | None:
        """The run in progress, if it was submitted with `step`."""
        submission = self._scheduler.busy_with
        future = submission.future if submission else None
        return future if isinstance(future, SteppedRun) else None

    def arrays(self) -> dict[str, Variable]:
        """The symmetric arrays by name, as far as the heaps can still be read."""
        with suppress(LabStoppedError, PgasError), self._scheduler.host() as host:
            return host.variables()
        return {}

    def where(self) -> str:
        """Each PE's call and line."""
        with self._scheduler.host(use=True) as host:
            access.refresh(host)
            return describe(host)

    def __repr__(self) -> str:
        lab, submission = self._scheduler, self._scheduler.busy_with
        if lab.stopped:
            return "The lab has stopped."
        with lab.host(use=True) as host:
            sizes = [block.nbytes for block in host.allocations() if block.live]
        state = lab.state if submission is None else f"{lab.state} with {submission.request.name}"
        heap = f"{format_size(sum(sizes))} of {format_size(lab.heap_bytes)}"
        idle = lab.idle_seconds
        return lines(
            f"A lab of {counted(lab.n, 'PE')}{lab.job_map.phrase()}: {state}.",
            self.trouble,
            "" if submission is None else self.where(),
            f"Heap: {heap} on each PE, in {counted(len(sizes), 'allocation')}.",
            table_of(lab.job_map.bindings, lab.pids),
            f"It stops after {idle / 60:g} idle minutes (PGASLAB_IDLE_MINUTES)." if idle else "",
            *(f"Note: {caveat}." for caveat in lab.job_map.caveats),
        )
