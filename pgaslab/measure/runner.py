"""What a measurement needs of the PEs that it runs on."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from pgaslab.host.binding import JobMap
from pgaslab.results.run import Run


class Runner(Protocol):
    """`n` PEs that are ready to run, and their `job_map` on hosts and cores."""

    @property
    def n(self) -> int: ...
    @property
    def job_map(self) -> JobMap: ...
    @property
    def pids(self) -> tuple[int, ...]: ...

    def call(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> list[Any]:
        """Give each PE's `function(*args)`. It is untraced, and no view or `last_run` sees it."""

    def submit(self, code: str | Callable[[], Any], timeout: float | None) -> Future[Run]:
        """Start an untraced run of the user's code. What it prints is kept, and not shown."""

    def batches(self) -> bool:
        """Tell whether PE 0 sends small operations to other hosts in batches."""

    def describe_host(self) -> dict[str, Any] | None:
        """Give `hardware.describe_machine` of PE 0's host, or None if the PEs were started here."""
