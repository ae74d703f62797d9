"""What a lab is doing, as `%pgas status` tells it."""

from __future__ import annotations

from contextlib import suppress

from pgaslab.errors import PgasError, lines
from pgaslab.host import describe
from pgaslab.host.binding import table_of
from pgaslab.lab import access
from pgaslab.lab.conductor import Conductor, LabStoppedError
from pgaslab.lab.stepping import SteppedRun
from pgaslab.telemetry.tables import Variable
from pgaslab.units import counted, format_size


class Status:
    """A live view of a lab, until that is restarted. It prints as the whole report."""

    def __init__(self, conductor: Conductor) -> None:
        self._conductor = conductor

    @property
    def state(self) -> str:
        """One of "starting", "ready", "busy", "stuck", "crashed" and "stopped"."""
        return self._conductor.state

    @property
    def idled(self) -> bool:
        """Whether the lab has stopped by itself, after `PGASLAB_IDLE_MINUTES`."""
        return self._conductor.idled

    @property
    def summary(self) -> str:
        """Such as "a lab of 4 PEs on 2 hosts"."""
        lab = self._conductor
        heaps = f" with {format_size(lab.heap_bytes)} heaps" if lab.plan.heap else ""
        return f"a lab of {counted(lab.n, 'PE')}{heaps}{lab.layout.phrase()}"

    @property
    def trouble(self) -> str:
        """Why the lab can run nothing, if it has crashed or is stuck."""
        return self._conductor.trouble()

    @property
    def stepped_run(self) -> SteppedRun | None:
        """The run in progress, if it was submitted with `step`."""
        job = self._conductor.busy_with
        return job.future if job is not None and isinstance(job.future, SteppedRun) else None

    def arrays(self) -> dict[str, Variable]:
        """The symmetric arrays by name, as far as the heaps can still be read."""
        with suppress(LabStoppedError, PgasError), self._conductor.host() as host:
            return host.variables()
        return {}

    def where(self) -> str:
        """Each PE's call and line."""
        with self._conductor.host(use=True) as host:
            access.refresh(host)
            return describe(host)

    def __repr__(self) -> str:
        lab, job = self._conductor, self._conductor.busy_with
        if lab.stopped:
            return "The lab has stopped."
        with lab.host(use=True) as host:
            sizes = [block.nbytes for block in host.allocations() if block.live]
        state = lab.state if job is None else f"{lab.state} with {job.order.name}"
        heap = f"{format_size(sum(sizes))} of {format_size(lab.heap_bytes)}"
        idle = lab.idle_seconds
        return lines(
            f"A lab of {counted(lab.n, 'PE')}{lab.layout.phrase()}: {state}.",
            self.trouble,
            "" if job is None else self.where(),
            f"Heap: {heap} on each PE, in {counted(len(sizes), 'allocation')}.",
            table_of(lab.layout.seats, lab.pids),
            f"It stops after {idle / 60:g} idle minutes (PGASLAB_IDLE_MINUTES)." if idle else "",
            *(f"Note: {caveat}." for caveat in lab.layout.caveats),
        )
