"""The one loop behind every measurement: progress, and keeping what was measured before a failure.

A measurement is a list of groups. The points of a group are compared with each other, so they are
warmed up and then sampled in interleaved rounds (`probes.cases.interleaved`), in which a change in
the machine's speed hits all alike. Where a sample is short, those rounds run on the PEs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tqdm import tqdm

from pgaslab.display import notebook_shell
from pgaslab.results.samples import Samples

_Row = TypeVar("_Row")


class NoRoomError(MemoryError):
    """A group does not fit in memory, though the others may."""


@dataclass(frozen=True)
class Group(Generic[_Row]):
    """Some `points` that `measure` samples together. The progress bar shows the `label`."""

    label: str
    points: int
    measure: Callable[[], Iterable[_Row]]


def drive(
    groups: Sequence[Group[_Row]], samples: Samples[_Row] | None = None, progress: bool = False
) -> list[_Row]:
    """Measure each group in turn, and give all their rows.

    `samples` gets each group's rows as it ends, and a note of whatever was left out, however this
    ends. A group that has no room is left out; if all are, that is a MemoryError.
    """
    points = sum(group.points for group in groups)
    samples = Samples(points) if samples is None else samples
    left_out: dict[str, str] = {}
    # A notebook paints stderr as an error, and keeps the empty box after the bar has gone.
    stream = sys.stderr if notebook_shell() is None else sys.stdout
    bar = tqdm(total=points, unit=samples.unit, leave=False, file=stream, disable=not progress)
    try:
        with bar:
            for group in groups:
                bar.set_description(group.label)
                try:
                    samples._add(group.measure(), group.points)
                except NoRoomError as error:
                    left_out[group.label] = str(error)
                bar.update(group.points)
    except BaseException as error:
        cause = "Interrupted" if isinstance(error, KeyboardInterrupt) else "Failed"
        samples.notes.append(f"{cause} after {samples.progress[0]} of {points} {samples.unit}s.")
        raise
    finally:
        if left_out:
            samples.notes.append(_name_left_out(left_out))
        samples.finished = True
    if left_out and not samples.progress[0]:
        raise MemoryError(samples.notes[-1])
    return samples._rows


def _name_left_out(reasons: dict[str, str]) -> str:
    labels = list(reasons)
    listed = ", ".join(labels if len(labels) < 6 else [*labels[:2], "...", labels[-1]])
    return f"Left out for want of memory: {listed}. {reasons[labels[0]]}"
