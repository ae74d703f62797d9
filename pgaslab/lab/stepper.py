"""Holds a run after each barrier."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass

from pgaslab.host import Cluster, Host
from pgaslab.records import Op
from pgaslab.telemetry.tables import Place

_ALL = 1 << 62


@dataclass(frozen=True)
class Halt:
    """All PEs are held after the run's barrier number `barrier`, counted from 1, at `places`."""

    barrier: int
    places: tuple[Place | None, ...]
    since: float


class Stepper:
    """The caller's thread says how far the PEs may go, and the scheduler's thread tells them."""

    def __init__(self) -> None:
        self.halt: Halt | None = None
        self._wanted = self._told = 0
        self._held_seconds = 0.0
        self._change = threading.Condition()

    @property
    def holding(self) -> bool:
        """Whether there may be more halts to come."""
        return self._wanted < _ALL

    def clock(self) -> float:
        """Read a clock that stands still while the PEs are held."""
        with self._change:
            return (self.halt.since if self.halt else time.monotonic()) - self._held_seconds

    def allow(self, everything: bool = False) -> None:
        """Let held PEs go to the next barrier, or any PEs to the end."""
        with self._change:
            if everything or self.halt is not None:
                self._wanted = _ALL if everything else self._wanted + 1
                if self.halt is not None:
                    self._held_seconds += time.monotonic() - self.halt.since
                self.halt = None
                self._change.notify_all()

    def advance(self, host: Host | Cluster) -> None:
        """Pass on what has been allowed, and see whether the PEs have all come to the next halt."""
        states = [state for state in host.states() if state.run == host.run]
        with self._change:
            if self._told != self._wanted:
                self._told = self._wanted
                host.release(self._told)
            elif self.halt is None and len(states) == host.n:
                at = (Op.PAUSE, self._told + 1)
                if all(s.call is not None and (s.call.op, s.call.phase) == at for s in states):
                    self.halt = Halt(at[1], tuple(s.place for s in states), time.monotonic())
                    self._change.notify_all()

    def wait(self, timeout: float | None) -> bool:
        """Wait for a halt, or until there can be none. Tell whether there is one."""
        with self._change:
            if not self._change.wait_for(lambda: self.halt or not self.holding, timeout):
                raise TimeoutError(f"the PEs did not reach a barrier within {timeout:g} s.")
            return self.halt is not None
