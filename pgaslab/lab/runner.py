"""A lab's PEs as the `Runner` that the measurements use."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from pgaslab.host import Host
from pgaslab.host.binding import JobMap
from pgaslab.host.machine import batches
from pgaslab.lab import requests
from pgaslab.lab.scheduler import Scheduler
from pgaslab.lab.submission import RunRequest, Submission
from pgaslab.results.run import Run


@dataclass(frozen=True)
class LabRunner:
    """See `pgaslab.measure.runner.Runner`. `_perform` waits for a run, and `_submit` does not."""

    _scheduler: Scheduler
    _perform: Callable[[RunRequest], Submission]
    _submit: Callable[[RunRequest], Future[Run]]

    @property
    def n(self) -> int:
        return self._scheduler.n

    @property
    def job_map(self) -> JobMap:
        return self._scheduler.job_map

    @property
    def pids(self) -> tuple[int, ...]:
        return tuple(self._scheduler.pids)

    def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> list[Any]:
        request = requests.for_code(function, args, False, timeout, internal=True)
        return self._perform(request).values

    def submit(self, code: str | Callable[[], Any], timeout: float | None) -> Future[Run]:
        return self._submit(requests.for_code(code, (), False, timeout))

    def batches(self) -> bool:
        with self._scheduler.host() as host:
            if isinstance(host, Host):
                return False
            # The node daemon has the environment that its PEs were started in.
            return bool(host.gather("call", batches, hosts=[0]).get(0))

    def describe_host(self) -> dict[str, Any] | None:
        from pgaslab.measure.hardware import describe_machine

        with self._scheduler.host() as host:
            if isinstance(host, Host):
                return None
            found = host.gather("call", describe_machine, self.n, self.job_map.bind, hosts=[0])
            return found.get(0)
