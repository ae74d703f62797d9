"""pgaslab as the library under test, on a lab's PEs: so on other hosts too."""

from __future__ import annotations

from typing import Any

from pgaslab.errors import PgasError
from pgaslab.measure.bench.job import OURS, LibraryError
from pgaslab.measure.runner import Runner
from pgaslab.probes import ours
from pgaslab.probes.cases import Case
from pgaslab.probes.probe import Sample


class LabJob:
    """Stands in for a `LibraryJob` in a comparison."""

    name = OURS

    def __init__(self, runner: Runner, heap_bytes: int, cache_bytes: int) -> None:
        self._runner = runner
        self._request(ours.hold_probe, heap_bytes, cache_bytes)

    def can_run(self, case: Case) -> bool:
        return True

    def warm_up(self, case: Case, seconds: float) -> int:
        return int(self._request(ours.use_probe, "warm_up", case, seconds))

    def sample(self, case: Case, count: int) -> Sample:
        return Sample(*self._request(ours.use_probe, "sample", case, count))

    def _request(self, *call: Any) -> Any:
        try:
            return self._runner.call(*call)[0]
        except PgasError as error:
            raise LibraryError(f"{OURS} failed: {error}") from None
