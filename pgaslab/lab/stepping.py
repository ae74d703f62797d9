"""A run that is held after each barrier, and the future that lets it go on."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pgaslab.engine.messages import Cell
from pgaslab.lab.job import Job, RunFuture
from pgaslab.lab.sources import texts_of
from pgaslab.records import Op
from pgaslab.telemetry.tables import PEState, Place

if TYPE_CHECKING:
    from pgaslab.host import Host
    from pgaslab.host.cluster import Cluster

_ALL = 1 << 62


@dataclass(frozen=True)
class Halt:
    """All PEs are held after the run's barrier number `barrier`, counted from 1, at `places`."""

    barrier: int
    places: tuple[Place | None, ...]
    since: float


class Stepper:
    """The caller's thread says how far the PEs may go, and the conductor's thread tells them."""

    def __init__(self) -> None:
        self.halt: Halt | None = None
        self._wanted = self._told = 0
        self._rested = 0.0
        self._change = threading.Condition()

    @property
    def holding(self) -> bool:
        """Whether there may be more halts to come."""
        return self._wanted < _ALL

    @property
    def rested(self) -> float:
        """The seconds that the PEs have been held for."""
        with self._change:
            return self._rested + (time.monotonic() - self.halt.since if self.halt else 0)

    def allow(self, everything: bool = False) -> None:
        """Let held PEs go to the next barrier, or any PEs to the end."""
        with self._change:
            if everything or self.halt is not None:
                self._wanted = _ALL if everything else self._wanted + 1
                self._rested, self.halt = self.rested, None
                self._change.notify_all()

    def tend(self, host: Host | Cluster, states: list[PEState]) -> None:
        """Pass on what has been allowed, and see whether the PEs have all come to the next halt."""
        with self._change:
            if self._told != self._wanted:
                self._told = self._wanted
                host.release(self._told)
            elif self.halt is None and len(states) == host.n:
                at = (Op.HOLD, self._told + 1)
                if all(s.call is not None and (s.call.op, s.call.count) == at for s in states):
                    self.halt = Halt(at[1], tuple(s.place for s in states), time.monotonic())
                    self._change.notify_all()

    def wait(self, timeout: float | None) -> bool:
        """Wait for a halt, or until there can be none. Tell whether there is one."""
        with self._change:
            if not self._change.wait_for(lambda: self.halt or not self.holding, timeout):
                raise TimeoutError(f"the PEs did not reach a barrier within {timeout:g} s.")
            return self.halt is not None


class SteppedRun(RunFuture):
    """The future of `lab.submit(..., step=True)`. The PEs are held after each barrier of them all.

    Meanwhile `lab.get`, `lab.put` and the views work on the heap. The time for which the PEs are
    held counts neither in the `Run` nor against a `timeout`.
    """

    def __init__(self, job: Job, lab: object) -> None:
        super().__init__(job, lab)
        self._stepper = job.stepper = Stepper()

    @property
    def barrier(self) -> int | None:
        """How many barriers the PEs have reached, while they are held; None otherwise."""
        halt = self._stepper.halt
        return halt.barrier if halt else None

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the PEs are held, and give True; or until the run has ended, and False."""
        if self._stepper.wait(timeout):
            return True
        if not self.cancelled():
            self.exception(timeout)
        return False

    def step(self, timeout: float | None = None) -> bool:
        """Once the PEs are held, let them run to the next barrier. Then `wait` again."""
        if self.wait(timeout):
            self._allow(everything=False)
        return self.wait(timeout)

    def resume(self) -> None:
        """Let the PEs run to the end. It returns at once; `result()` waits."""
        self._allow(everything=True)

    def _show(self) -> None:
        """Display buttons that move this run, and never a later one."""
        from pgaslab.views import stepping

        job, stepper = self._job, self._stepper

        def position() -> stepping.Position:
            halt = stepper.halt
            barrier, places = (halt.barrier, halt.places) if halt else (None, ())
            own = [job.order.task.file] if isinstance(job.order.task, Cell) else []
            texts = texts_of([*own, *(place.file for place in places if place)])
            return stepping.Position(barrier, places, stepper.holding, job.done, texts)

        def press(button: str) -> None:
            if button == stepping.STOP:
                job.interrupt()
            else:
                self._allow(everything=button == stepping.CONTINUE)

        stepping.show(position, press)

    def _allow(self, everything: bool) -> None:
        self._stepper.allow(everything)
        self._job.stirred.set()

    def _settle(self) -> None:
        try:
            super()._settle()
        finally:
            self._stepper.allow(everything=True)
