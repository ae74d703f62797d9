"""The owner of a host's segment."""

from __future__ import annotations

import contextlib
import os
import signal
import time

import numpy as np

from pgaslab import core
from pgaslab.host import machine, segment
from pgaslab.host.heaps import Heaps
from pgaslab.host.network import Network
from pgaslab.records import Op, Status
from pgaslab.stopwatch import Reading, reading_of
from pgaslab.telemetry.recorder import Recorder
from pgaslab.telemetry.tables import HeldLock, PEState

_INTERRUPT_EVERY = 0.5


class Host(Heaps):
    """Heaps and records for `n` PEs, which attach by inheriting `fd`.

    `heap` is the most that each PE may allocate; by default, as much as the machine has. With a
    `network`, the PEs reach each other through an emulation of it.
    """

    def __init__(
        self, n: int, heap: int | str | None = None, network: Network | None = None
    ) -> None:
        n = machine.check_pes(n)
        self._own(*segment.create(n, heap, range(n)))
        if network is not None:
            self._header["emulated"], self._header["hosts"][:n] = True, range(n)
            self._header["latency_ns"] = round(network.latency * 1e9)
            self._header["byte_ns"] = 1e9 / network.bandwidth

    @classmethod
    def adopt(cls, fd: int) -> Host:
        """Own a segment that has only some of a job's PEs. A `Cluster` joins such hosts."""
        host = cls.__new__(cls)
        host._own(fd, segment.Segment(fd))
        return host

    def _own(self, fd: int, mapped: segment.Segment) -> None:
        self.fd, self._segment = fd, mapped
        super().__init__([mapped.window(pe) for pe in mapped.pes], int(mapped.header["npes"]))
        self._header = self._segment.header
        self.heap_bytes = int(self._header["heap_bytes"])
        self.run = 0
        self._born = core.clock()
        self._pauses: list[tuple[int, int]] = []
        self._interrupt_at = 0.0

    def close(self) -> None:
        """Give the heaps' memory back, once the PEs have gone."""
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1
            for window in self.windows:
                window.mapping.release(window.heap_offset, int(self._header["heap_span"]))

    def leave_unsupervised(self) -> None:
        """Say that no monitor will run, so that the only PE must find its own deadlocks."""
        self._header["unsupervised"] = True

    def begin(self) -> int:
        """Give the next run its number. The last one must be over on every PE."""
        if any(window.state["status"] != Status.FINISHED for window in self.windows):
            self._header["cancelled"] = self.run
        self.run += 1
        self.written_directly = set()
        self._pauses = []
        self._interrupt_at = 0.0
        return self.run

    def cancel(self) -> None:
        """End the current run. Call it over and over until every PE has stopped."""
        self._header["cancelled"] = self.run
        futexes = self._header["futexes"]
        for team in np.flatnonzero(futexes["has_sleepers"]).tolist():
            core.wake_at(futexes[team:].ctypes.data)
        for window in self.windows:
            window.wake()
        now, states = time.monotonic(), self.states()
        running = [s.pid for s in states if s.status is Status.RUNNING and s.run == self.run]
        if running and now >= self._interrupt_at:
            self._interrupt_at = now + _INTERRUPT_EVERY
            for pid in running:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGINT)

    def mark_dead(self, pe: int) -> None:
        """Note that a PE's process has ended."""
        state = self._window(pe).state
        state["ended"] = state["ended"] or core.now()
        state["status"] = Status.DEAD

    def ask(self, waiting: bool = False) -> None:
        """Have each running PE, and each `waiting` one too, note its line and publish its names.

        The answers show in `states` a moment later.
        """
        asked = (Status.RUNNING, Status.WAITING) if waiting else (Status.RUNNING,)
        for window in self.windows:
            if window.state["status"] in asked:
                window.state["asked"] = window.state["answered"] + 1
                window.wake("sampler_futex")

    def release(self, barriers: int) -> None:
        """Let the current run pass that many barriers, and hold it after the next.

        A run is stepped if this is called before it is sent.
        """
        self._pauses = self.pauses()
        self._header["stepped"], self._header["released"] = self.run, barriers
        core.wake_at(self._header["step_futex"].ctypes.data)

    def pauses(self) -> list[tuple[int, int]]:
        """The ticks from and until which all PEs have been held, in the current run."""
        if self._header["stepped"] != self.run:
            return []
        at = (Op.PAUSE, self._header["released"] + 1)
        if all(s.call is not None and (s.call.op, s.call.phase) == at for s in self.states()):
            return [*self._pauses, (max(int(w.state["arrived"]) for w in self.windows), core.now())]
        return self._pauses

    def states(self) -> list[PEState]:
        return [window.read_state() for window in self.windows]

    def readings(self) -> list[Reading | None]:
        """Read each PE's clock: None unless it is in the run, and not importing or compiling."""
        # The answers are for the next reading.
        self.ask()
        return [reading_of(each.pid) if self._is_timed(each) else None for each in self.states()]

    def _is_timed(self, state: PEState) -> bool:
        is_working = state.status is Status.RUNNING and not state.deferring
        return state.run == self.run and (is_working or state.status is Status.WAITING)

    def held_locks(self) -> list[HeldLock]:
        return [lock for window in self.windows for lock in window.held_locks()]

    def take_accesses(self) -> list[tuple[int, bytes]]:
        """Take each PE's new access events, in a checked run."""
        begun = (window for window in self.windows if window.state["run"] == self.run)
        return [(window.pe, events) for window in begun if (events := window.take_check_events())]

    def recorder(self, run: int, events: int | None = None) -> Recorder:
        """Start to follow run number `run`, keeping at most `events` events."""
        return Recorder(self, run, events)

    def seconds_per_tick(self) -> float:
        """Measure the rate of the PEs' clock, over the segment's whole life."""
        ticks, nanoseconds = core.clock()
        return (nanoseconds - self._born[1]) * 1e-9 / max(ticks - self._born[0], 1)
