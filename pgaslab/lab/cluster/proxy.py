"""The node daemons of several hosts, behind the interfaces that the lab has for one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pgaslab.errors import PECrashError, lines
from pgaslab.host import Cluster, Placement
from pgaslab.lab.cluster.clocks import aligned
from pgaslab.lab.cluster.router import ConnectionLostError
from pgaslab.launch.output import Display, Text
from pgaslab.records import Status
from pgaslab.telemetry.tables import EVENTS, PHASES, TOTALS, PEState, Place, Sample, Trace


class MultiHostProxy(Cluster):
    """A `Cluster` that outlives its hosts: a lost one's PEs are dead, and the rest still answer.

    It has no hosts until `join`.
    """

    def __init__(self, n: int) -> None:
        super().__init__(Placement((), ()), self._ask_daemons)
        self.n, self.heap_bytes = n, 0
        self._calls: Sequence[Callable[..., Future[Any]]] = ()
        self._states: dict[int, list[PEState]] = {}

    def join(self, placement: Placement, calls: Sequence[Callable[..., Future[Any]]]) -> None:
        """`calls[host](method, *arguments)` reaches a method of that host's `NodeDaemon`."""
        self.placement, self.n, self._calls = placement, placement.n, calls

    def close(self) -> None:
        """Each daemon closes its own host."""

    def gather(self, method: str, *arguments: Any, hosts: Sequence[int] = ()) -> dict[int, Any]:
        """Ask all of `hosts` at once, by default every one. Those that are lost are left out."""
        hosts = hosts or range(len(self._calls))
        answers = {}
        for host, future in [(host, self._calls[host](method, *arguments)) for host in hosts]:
            with suppress(ConnectionLostError):
                answers[host] = future.result()
        return answers

    def _ask_daemons(
        self, hosts: Sequence[int], name: str, arguments: tuple[Any, ...]
    ) -> list[Any]:
        answers = self.gather("agent.answer", name, arguments, hosts=hosts)
        if name == "states":
            self._states |= answers
        if not answers and name in ("allocations", "line_names"):
            # The heaps are symmetric, so any host will do.
            others = self.gather("agent.answer", name, arguments)
            answers = dict(zip(hosts, others.values(), strict=False))
        parts = [answers[k] if k in answers else self._answer_for_lost(k, name) for k in hosts]
        return aligned(parts) if name in ("trace", "finish") else parts

    def _answer_for_lost(self, host: int, name: str) -> Any:
        pes = self.placement.pes_of(host)
        if name in ("read", "write", "atomic", "line_names"):
            raise PECrashError(f"host {self.placement.names[host]} was lost, with its heaps.", pes)
        none = np.zeros((len(pes), self.n), np.int64)
        tables = (np.empty(0, kind) for kind in (PHASES, EVENTS, TOTALS))
        blank = Trace(self.run, False, False, 0.0, none, none, *tables, 0, 0, ("",), {}, {})  # type: ignore[arg-type, call-arg]
        return {
            "begin": self.run + 1,
            "states": [
                replace(s, status=Status.DEAD, call=None) for s in self._states.get(host, ())
            ],
            "sample": Sample(1, np.empty((len(pes), 0))),
            "trace": blank,
            "finish": blank,
        }.get(name, [])


class RemoteOutput:
    """The `Output` of all hosts. Floods are cut where they are written."""

    def __init__(self, hosts: MultiHostProxy) -> None:
        self._gather = hosts.gather
        self._hosts = hosts

    def begin(self) -> None:
        self._gather("spools.begin")

    def read(self) -> list[tuple[int, Text | Display]]:
        return [each for part in self._gather("spools.read").values() for each in part]

    def finish(self) -> list[tuple[int, Text | Display]]:
        return [each for part in self._gather("spools.finish").values() for each in part]

    def trim(self) -> None:
        """Each daemon sees to its own."""

    def disk_fault(self) -> str:
        return lines(*self._gather("spools.disk_fault").values())

    def crash_location(self, pe: int) -> Place | None:
        host = self._hosts.placement.hosts[pe]
        return self._gather("spools.crash_location", pe, hosts=[host]).get(host)
