"""A lab's PEs as the `Runner` that the measurements use."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from pgaslab.host import Host
from pgaslab.host.binding import Layout
from pgaslab.lab import orders
from pgaslab.lab.conductor import Conductor
from pgaslab.lab.job import Job, Order
from pgaslab.results.run import Run


@dataclass(frozen=True)
class LabRunner:
    """See `pgaslab.measure.runner.Runner`. `_perform` waits for a run, and `_submit` does not."""

    _conductor: Conductor
    _perform: Callable[[Order], Job]
    _submit: Callable[[Order], Future[Run]]

    @property
    def n(self) -> int:
        return self._conductor.n

    @property
    def layout(self) -> Layout:
        return self._conductor.layout

    def call(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return self._perform(orders.for_code(function, args, False, None, aside=True)).values

    def submit(self, code: str | Callable[[], Any], timeout: float | None) -> Future[Run]:
        return self._submit(orders.for_code(code, (), False, timeout))

    def describe_host(self) -> dict[str, Any] | None:
        from pgaslab.measure.hardware import describe_machine

        with self._conductor.host() as host:
            if isinstance(host, Host):
                return None
            return host.gather("call", describe_machine, self.n, self.layout.bind, hosts=[0]).get(0)
