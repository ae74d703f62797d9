"""Comparing libraries round by round, so that a change in the machine's speed cancels out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgaslab.probes.cases import Case
from pgaslab.results.sweep import Sweep

#: One library's seconds for one case, a value for each round.
Times = list[float]


@dataclass(frozen=True)
class Estimate:
    """A median, with the quartiles on either side of it."""

    median: float
    low: float
    high: float

    @property
    def spread(self) -> float:
        return (self.high - self.low) / self.median if self.median else 0.0


def estimate(values: Sequence[float]) -> Estimate:
    return Estimate(*map(float, np.quantile(values, [0.5, 0.25, 0.75])))


def ratio(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """Divide each round's figure by the other's of the same round, in the rounds that both had."""
    return estimate([a / b for a, b in zip(above, below, strict=False)])


def times_of(sweep: Sweep) -> dict[Case, dict[str, Times]]:
    """Sort the samples by case and library."""
    cases: dict[Case, dict[str, Times]] = {}
    for row in sweep._rows:
        where = (row.op, row.bytes, row.buffers, row.loop, row.routine, row.origin, row.target)
        case = Case(*where, window=row.window, both_ways=row.both_ways)
        cases.setdefault(case, {}).setdefault(row.library, []).append(row.seconds)
    return cases


def lead_over(peers: dict[str, Times], ours: Times) -> Estimate:
    """Say how many times as fast we are as the peer that comes closest."""
    return min((ratio(times, ours) for times in peers.values()), key=lambda lead: lead.median)
