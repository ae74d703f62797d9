"""Samples that arrive while a measurement goes on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Generic, TypeVar

_Row = TypeVar("_Row")
#: A quiet machine's own housekeeping takes less than this share of a core.
_BUSY = 0.1


class Samples(Generic[_Row]):
    """`progress` is the points measured so far, and the points asked for.

    `notes` say what was asked for and not measured. `finished` is set once no more will come.
    """

    #: What `progress` counts.
    unit = "point"

    def __init__(self, points: int) -> None:
        self.notes: list[str] = []
        self.finished = False
        self.progress = (0, points)
        self._rows: list[_Row] = []

    def _add(self, rows: Iterable[_Row], points: int) -> None:
        # Rows first: a view on another thread redraws when it sees the progress change.
        self._rows.extend(list(rows))
        self.progress = (self.progress[0] + points, self.progress[1])


def busy_caveat(stalled: Sequence[float]) -> str:
    """Say if the machine was busy, from the share of each sample in which a PE had no core."""
    if (share := fmean(stalled or [0])) <= _BUSY:
        return ""
    return f"the machine was busy: PEs waited for a core for {share:.0%} of the time"
