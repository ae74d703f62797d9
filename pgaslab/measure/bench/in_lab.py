"""pgaslab as a contender whose PEs are a lab's, and so may be anywhere that a lab's may."""

from __future__ import annotations

from typing import Any

from pgaslab.errors import PgasError
from pgaslab.measure.bench.contender import OURS, ContenderError
from pgaslab.measure.hardware import cache_bytes
from pgaslab.measure.runner import Runner
from pgaslab.probes import ours
from pgaslab.probes.cases import Case


class InLab:
    """What a race needs of a `Contender`."""

    name = OURS

    def __init__(self, runner: Runner, heap_bytes: int) -> None:
        self._runner = runner
        self._order(ours.hold_probe, heap_bytes, cache_bytes())

    def can_run(self, case: Case) -> bool:
        return True

    def warm_up(self, case: Case, seconds: float) -> int:
        return int(self._order(ours.use_probe, "warm_up", case, seconds))

    def sample(self, case: Case, count: int) -> float:
        return float(self._order(ours.use_probe, "sample", case, count))

    def _order(self, *call: Any) -> Any:
        try:
            return self._runner.call(*call)[0]
        except PgasError as error:
            raise ContenderError(f"{OURS} failed: {error}") from None
