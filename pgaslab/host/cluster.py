"""The agents of several hosts, joined so that they can be used as one `Host` is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pgaslab.host.directory import Directory
from pgaslab.host.heaps import check_pe
from pgaslab.host.host import Host
from pgaslab.host.placement import Placement
from pgaslab.stopwatch import Reading
from pgaslab.telemetry.catalogue import Names
from pgaslab.telemetry.joining import join_samples, join_traces
from pgaslab.telemetry.recorder import Recorder
from pgaslab.telemetry.tables import Allocation, HeldLock, PEState, Sample, Trace, Variable

#: `ask(hosts, name, arguments)` has each of those hosts' agents `answer(name, arguments)`, and
#: lists the results or raises the first error. Any thread may call it.
Ask = Callable[[Sequence[int], str, tuple[Any, ...]], list[Any]]


class Agent:
    """One host's end: it answers a `Cluster`. Arguments and results can be pickled."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._recorder: tuple[int, Recorder] | None = None

    def answer(self, name: str, arguments: tuple[Any, ...]) -> Any:
        """Call a method of the host, or else of the recorder that the first argument names."""
        if hasattr(self.host, name):
            return getattr(self.host, name)(*arguments)
        (run, events), *rest = arguments
        if self._recorder is None or self._recorder[0] != run:
            self._recorder = run, self.host.recorder(run, events)
        return getattr(self._recorder[1], name)(*rest)


class Cluster(Directory):
    """The monitor's end. Each method is the one of that name on `Host`, for all the PEs."""

    def __init__(self, placement: Placement, ask: Ask) -> None:
        self.placement, self.n, self.run = placement, placement.n, 0
        self._ask = ask

    def _ask_all(self, name: str, *arguments: Any) -> list[Any]:
        return self._ask(range(len(self.placement.names)), name, arguments)

    def _ask_about(self, pe: int, name: str, *arguments: Any) -> Any:
        return self._ask([self.placement.hosts[check_pe(pe, self.n)]], name, arguments)[0]

    def begin(self) -> int:
        self.run = int(self._ask_all("begin")[0])
        return self.run

    def cancel(self) -> None:
        self._ask_all("cancel")

    def release(self, barriers: int) -> None:
        self._ask_all("release", barriers)

    def ask(self, waiting: bool = False) -> None:
        self._ask_all("ask", waiting)

    def states(self) -> list[PEState]:
        return sorted((s for part in self._ask_all("states") for s in part), key=lambda s: s.pe)

    def readings(self) -> list[Reading | None]:
        return [each for part in self._ask_all("readings") for each in part]

    def held_locks(self) -> list[HeldLock]:
        return [lock for part in self._ask_all("held_locks") for lock in part]

    def take_accesses(self) -> list[tuple[int, bytes]]:
        return [piece for part in self._ask_all("take_accesses") for piece in part]

    def allocations(self) -> list[Allocation]:
        return list(self._ask_about(0, "allocations"))

    def names(self) -> list[tuple[int, Names]]:
        return [each for part in self._ask_all("names") for each in part]

    def line_names(self) -> list[Variable]:
        return list(self._ask_about(0, "line_names"))

    def read(self, variable: Variable, pe: int, index: Any = ...) -> Any:
        return self._ask_about(pe, "read", variable, pe, index)

    def write(self, variable: Variable, pe: int, index: Any, value: Any) -> None:
        self._ask_about(pe, "write", variable, pe, index, value)

    def atomic(self, op: str, variable: Variable, pe: int, index: Any, *values: Any) -> Any:
        return self._ask_about(pe, "atomic", op, variable, pe, index, *values)

    def sample(self, allocation: int, limit: int = 1024) -> Sample:
        return join_samples(self._ask_all("sample", allocation, limit), self.placement.hosts)

    def recorder(self, run: int, events: int | None = None) -> ClusterRecorder:
        return ClusterRecorder(self, run, events)


class ClusterRecorder:
    """A `Recorder` for all hosts. Events stay where they are until a trace is asked for."""

    def __init__(self, cluster: Cluster, run: int, events: int | None) -> None:
        self._cluster, self._run = cluster, (run, events)
        self._final: Trace | None = None

    def poll(self) -> None:
        if self._final is None:
            self._cluster._ask_all("poll", self._run)

    def trace(self, recent: int | None = None) -> Trace:
        return self._final or self._join(self._cluster._ask_all("trace", self._run, recent))

    def finish(self) -> Trace:
        self._final = self._final or self._join(self._cluster._ask_all("finish", self._run))
        return self._final

    def _join(self, parts: list[Trace]) -> Trace:
        return join_traces(parts, self._cluster.placement.hosts)
