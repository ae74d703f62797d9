"""The agents of several hosts, behind the faces that the lab knows from one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pgaslab.errors import PECrashError
from pgaslab.host import Cluster, Placement
from pgaslab.lab.cluster.clocks import aligned
from pgaslab.lab.cluster.switchboard import LineLostError
from pgaslab.lab.spool import Display, Text
from pgaslab.records import Status
from pgaslab.telemetry.tables import EVENTS, PHASES, TOTALS, PEState, Place, Sample, Trace


class Span(Cluster):
    """A `Cluster` that outlives its hosts: a lost one's PEs are dead, and the rest still answer.

    It has no hosts until `join`.
    """

    def __init__(self, n: int) -> None:
        super().__init__(Placement((), ()), self._ask_agents)
        self.n, self.heap_bytes = n, 0
        self._calls: Sequence[Callable[..., Future[Any]]] = ()
        self._states: dict[int, list[PEState]] = {}

    def join(self, placement: Placement, calls: Sequence[Callable[..., Future[Any]]]) -> None:
        """`calls[host](method, *arguments)` reaches a method of that host's `agent.Deputy`."""
        self.placement, self.n, self._calls = placement, placement.n, calls

    def close(self) -> None:
        """Each agent closes its own host."""

    def gather(self, method: str, *arguments: Any, hosts: Sequence[int] = ()) -> dict[int, Any]:
        """Ask all of `hosts` at once, by default every one. Those that are lost are left out."""
        hosts = hosts or range(len(self._calls))
        answers = {}
        for host, future in [(host, self._calls[host](method, *arguments)) for host in hosts]:
            with suppress(LineLostError):
                answers[host] = future.result()
        return answers

    def _ask_agents(self, hosts: Sequence[int], name: str, arguments: tuple[Any, ...]) -> list[Any]:
        answers = self.gather("agent.answer", name, arguments, hosts=hosts)
        if name == "states":
            self._states |= answers
        if not answers and name in ("allocations", "line_names"):
            # The heaps are symmetric, so any host will do.
            others = self.gather("agent.answer", name, arguments)
            answers = dict(zip(hosts, others.values(), strict=False))
        parts = [answers[k] if k in answers else self._stand_in(k, name) for k in hosts]
        return aligned(parts) if name in ("trace", "finish") else parts

    def _stand_in(self, host: int, name: str) -> Any:
        """Answer for a lost host."""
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


class SpanSpools:
    """What `Spools` is for one host. Floods are cut where they are written."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._kept: dict[tuple[int, str], list[str]] = {}

    def begin(self) -> None:
        self._kept = {}
        self._span.gather("spools.begin")

    def read(self) -> list[tuple[int, Text | Display]]:
        return self._fetch("spools.read")

    def finish(self) -> list[tuple[int, Text | Display]]:
        return self._fetch("spools.finish")

    def trim(self) -> None:
        """Each agent sees to its own."""

    def kept(self, pe: int, stream: str) -> str:
        return "".join(self._kept.get((pe, stream), ()))

    def last_words(self, pe: int) -> Place | None:
        host = self._span.placement.hosts[pe]
        return self._span.gather("spools.last_words", pe, hosts=[host]).get(host)

    def _fetch(self, method: str) -> list[tuple[int, Text | Display]]:
        found = [each for outputs in self._span.gather(method).values() for each in outputs]
        for pe, output in found:
            if isinstance(output, Text):
                self._kept.setdefault((pe, output.stream), []).append(output.text)
        return found
