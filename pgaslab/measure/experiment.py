"""Sampling some points in interleaved rounds, on the labs that they need.

A round has one sample of each point, so a change in the machine's speed hits all points alike.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Any, Protocol

from pgaslab.display import notebook_shell
from pgaslab.errors import PgasError
from pgaslab.markup import shortened
from pgaslab.measure.driver import Group, drive
from pgaslab.measure.hardware import describe_lab
from pgaslab.measure.runner import Runner
from pgaslab.measure.varying import LAB_NAMES, Point
from pgaslab.probes.cases import rotated
from pgaslab.results.experiment import Experiment, Sample, name_point

#: Takes a sample of the point with this number: its `seconds`, `work` and `stalled`.
Sampler = Callable[[Runner, int], tuple[float, float, float]]
_IN_TURN = "The labs could not all run at once, so their repeats are not interleaved."
_NAMED_POINTS = 4


class Labs(Protocol):
    """The labs of an experiment, each of which starts when a point first needs it."""

    def runner(self, point: Point) -> Runner:
        """Give PEs that are ready for a sample of `point`, or raise a PgasError."""

    def has_room_for(self, point: Point) -> bool:
        """Tell whether the point's lab may start while the others are running."""

    def explain(self, error: PgasError, point: Point) -> PgasError:
        """Add to an error where it happened."""

    def close(self) -> None:
        """Stop the labs that have been started."""


def measure(
    result: Experiment,
    points: Sequence[Point],
    repeats: int,
    labs: Labs,
    sampler: Sampler,
    progress: bool,
) -> None:
    """Fill in `result`. A point that fails is left out. If all do, raise the first error."""
    rounds = _Rounds(result, points, labs, sampler)
    with ExitStack() as stack:
        stack.callback(labs.close)
        samples = stack.enter_context(closing(rounds.samples(repeats)))
        turn = Group(result.label or "experiment", 1, lambda: next(samples))
        drive([turn] * (len(points) * repeats), result, progress)
    if rounds.errors and not result._rows:
        raise next(iter(rounds.errors.values())) from None


def shown_live(result: Experiment, progress: bool) -> bool:
    """In a notebook, show the chart, which has a progress bar. Tell whether one of text is due."""
    if progress and notebook_shell() is not None:
        result._ipython_display_()
        return False
    return progress


def keeping(result: Experiment, measure: Callable[[], object], stacklevel: int = 3) -> None:
    """Have an interrupt end a measurement that has samples, and warn of what is missing."""
    try:
        measure()
    except KeyboardInterrupt:
        if not result._rows:
            raise
        warnings.warn(result.notes[-1], stacklevel=stacklevel)
    for message in list(result.errors.values())[:1]:
        failed = f"{len(result.errors)} of {len(result.points)} points failed"
        warnings.warn(f"{failed}: see `.errors`. The first:\n{message}", stacklevel=stacklevel)


def uncopied(too_large: Iterable[set[str]]) -> list[str]:
    """Warn of the variables that some PE could not put back between runs."""
    return [
        f"There was no room for a copy of `{name}`. If the code changes it, later runs found it so."
        for name in sorted(set[str]().union(*too_large))
    ]


class _Rounds:
    def __init__(
        self, result: Experiment, points: Sequence[Point], labs: Labs, sampler: Sampler
    ) -> None:
        self._result, self._points, self._labs, self._sampler = result, points, labs, sampler
        self.errors: dict[int, PgasError] = {}
        self._machines: dict[str, dict[str, Any]] = {}
        #: For each cause of a failure, the place of its note and the points that it hit.
        self._causes: dict[str, tuple[int, list[str]]] = {}

    def samples(self, repeats: int) -> Generator[list[Sample], None, None]:
        """Give each turn's sample, or none for a point that has failed."""
        by_lab: dict[str, list[int]] = {}
        for k, point in enumerate(self._points):
            by_lab.setdefault(_lab_of(point), []).append(k)
        waiting = list(by_lab.values())
        while waiting:
            # The first round starts as many labs as there is room for.
            batch: list[int] = []
            while waiting and (not batch or self._labs.has_room_for(self._points[waiting[0][0]])):
                batch += waiting[0]
                yield from (self._sample(k, 0) for k in waiting.pop(0))
            if waiting and _IN_TURN not in self._result.notes:
                self._result.notes.append(_IN_TURN)
            for repeat in range(1, repeats):
                yield from (self._sample(k, repeat) for k in rotated(batch, repeat))
            self._labs.close()

    def _sample(self, k: int, repeat: int) -> list[Sample]:
        if k in self.errors:
            return []
        point = self._points[k]
        try:
            runner = self._labs.runner(point)
            if (lab := _lab_of(point)) not in self._machines:
                self._machines[lab] = describe_lab(runner)
                self._result.machine = _merged(list(self._machines.values()))
            return [Sample(k, repeat, *self._sampler(runner, k))]
        except PgasError as error:
            self._note(point, error)
            self.errors[k] = self._labs.explain(error, point)
            self._result.errors[name_point(point.shown)] = str(self.errors[k])
            return []

    def _note(self, point: Point, error: PgasError) -> None:
        notes = self._result.notes
        cause = shortened(f"{type(error).__name__}: {error}".partition("\n")[0], 120)
        place, names = self._causes.setdefault(cause, (len(notes), []))
        names.append(name_point(point.shown) or "the only point")
        more = f" and {rest} more" if (rest := len(names) - _NAMED_POINTS) > 0 else ""
        notes[place : place + 1] = [f"Failed at {'; '.join(names[:_NAMED_POINTS])}{more}. {cause}"]


def _lab_of(point: Point) -> str:
    return name_point({name: value for name, value in point.shown.items() if name in LAB_NAMES})


def _merged(machines: list[dict[str, Any]]) -> dict[str, Any]:
    """Describe several labs: what they share, and under "labs" what each has of its own."""
    first = machines[0]
    if len(machines) == 1:
        return first
    keys = {key for machine in machines for key in machine} - {"date", "caveats"}
    differing = {key for key in keys if any(m.get(key) != first.get(key) for m in machines)}
    caveats = dict.fromkeys(text for machine in machines for text in machine["caveats"])
    return {key: value for key, value in first.items() if key not in differing} | {
        "caveats": list(caveats),
        "labs": [{key: m[key] for key in m if key in differing} for m in machines],
    }
