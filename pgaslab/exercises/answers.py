"""Finds the answers in a handed-in notebook, and puts its cells and the checks in order."""

from __future__ import annotations

import builtins
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from pgaslab.exercises import scope
from pgaslab.exercises.alignment import align, title_in
from pgaslab.exercises.checks import Check
from pgaslab.exercises.history import set_by
from pgaslab.exercises.notebooks import Cell, Notebook, check_in, tags

_OURS = ("np", "lab", "rerun", "pgaslab", "me", "npes", "shmem", "upc", "jit")


@dataclass(frozen=True)
class Step:
    """A cell to run: the student's cell `number`, or with 0 one of the instructor's."""

    source: str
    number: int = 0
    #: Whether the student wrote or changed it.
    own: bool = False
    #: For the instructor's check, its title.
    title: str | None = None


@dataclass(eq=False)
class Exercise:
    """`at` and `starters` are the places of its check and its starting cells in the master."""

    check: Check
    step: Step
    at: int
    starters: list[int]
    #: The names that its answer may set.
    names: set[str]
    #: The student's cells that answer it in its own place, and those that do so from elsewhere.
    answers: list[Step] = field(default_factory=list)
    strays: list[Step] = field(default_factory=list)


@dataclass
class _Stretch:
    """A cell that both notebooks have, and what follows it in each up to the next such cell."""

    places: range
    first: Step | None
    added: list[Step]
    exercises: list[Exercise]


class Script:
    """A handed-in notebook, read beside the instructor's."""

    def __init__(self, master: Notebook, cells: list[Cell]) -> None:
        self._master = [cell for cell in master["cells"] if "solution" not in tags(cell)]
        self._given = {cell["source"].strip() for cell in self._master}
        self.exercises = list(_exercises(self._master))
        self._stretches = list(self._divide(cells))
        self._find_answers()

    def steps(self) -> list[Step]:
        """The notebook as the student has it, with the instructor's checks where they belong."""
        return [step for each in self._stretches for step in self._walk(each, False, (), ())]

    def mended(self, harmful: Collection[Step], failed: Collection[Step]) -> list[Step]:
        """The same, with stray answers brought to their checks and no `harmful` steps.

        The instructor's cells come back where they were deleted, or changed so that they `failed`.
        """
        steps = (s for each in self._stretches for s in self._walk(each, True, harmful, failed))
        return [step for step in steps if step not in harmful]

    def _divide(self, cells: list[Cell]) -> Iterator[_Stretch]:
        pairs = [(-1, -1), *align(self._master, cells)]
        for (i, j), (end, last) in pairwise([*pairs, (len(self._master), len(cells))]):
            first = None
            if j >= 0 and cells[j]["cell_type"] == "code":
                source = cells[j]["source"]
                first = Step(source, j + 1, source.strip() not in self._given)
            added = [
                Step(cell["source"], number, own=True)
                for number, cell in enumerate(cells[j + 1 : last], j + 2)
                if cell["cell_type"] == "code" and cell["source"].strip()
            ]
            within = [each for each in self.exercises if i < each.at < end]
            yield _Stretch(range(i, end), first, added, within)

    def _find_answers(self) -> None:
        # Each of the student's cells, with the names that it has no business with where it is.
        spare: dict[Step, set[str]] = {}
        for stretch in self._stretches:
            if (first := stretch.first) and first.own:
                place = stretch.places.start
                spare[first] = set_by(first.source) - set_by(self._master[place]["source"])
                for exercise in (each for each in self.exercises if place in each.starters):
                    exercise.answers.append(first)
                    spare[first] -= exercise.names
            for step in stretch.added:
                if title_in(step.source) is not None or step.source.strip() in self._given:
                    continue
                names = spare[step] = set_by(step.source)
                for exercise in (each for each in stretch.exercises if each.names & names):
                    exercise.answers.append(step)
                    spare[step] = spare[step] - exercise.names
        wanted = {name for each in self.exercises for name in each.names}
        added = (step for stretch in self._stretches for step in stretch.added)
        helpers = [step for step in added if step in spare and not set_by(step.source) & wanted]
        for stretch in self._stretches:
            here = max((s.number for s in (stretch.first, *stretch.added) if s), default=0)
            for exercise in stretch.exercises:
                # An answer in its place overrides one further up, as it does in Run All.
                start = here if exercise.answers else 0
                strays = [s for s in spare if s.number > start and spare[s] & exercise.names]
                # What the student added on the way down to them may be their imports and helpers.
                strays += [s for s in helpers if strays and here < s.number < strays[-1].number]
                exercise.strays = sorted(strays, key=lambda step: step.number)

    def _walk(
        self, stretch: _Stretch, mend: bool, harmful: Collection[Step], failed: Collection[Step]
    ) -> Iterator[Step]:
        exercises, reached = stretch.exercises, stretch.places.start + 1

        def advance(to: int) -> Iterator[Step]:
            """Go through the instructor's cells that the student's notebook lacks."""
            nonlocal reached
            for place in range(reached, to):
                yield from (each.step for each in exercises if each.at == place)
                yield from self._original(place) if mend else ()
            reached = max(reached, to)

        if first := stretch.first:
            is_answer = any(first in each.answers for each in self.exercises)
            if first in harmful or (first in failed and first.own and not is_answer):
                yield from self._original(stretch.places.start) if first.own else ()
            yield first
        yield from advance(exercises[0].at if exercises else stretch.places.stop)
        if all(title_in(step.source) is None for step in stretch.added):
            yield from (each.step for each in exercises if first in each.answers)
        for step in stretch.added:
            ahead = [each for each in exercises if each.at >= reached]
            if (title := title_in(step.source)) is not None:
                named = [each for each in exercises if each.check.title == title]
                for exercise in named or ahead[:1]:
                    yield from advance(exercise.at + 1)
                    yield exercise.step
            else:
                yield from advance(next((each.at for each in ahead if step in each.answers), 0))
                yield step
        for exercise in exercises:
            yield from advance(exercise.at)
            yield exercise.step
            if mend and exercise.strays:
                yield from (*exercise.strays, exercise.step)
        yield from advance(stretch.places.stop)

    def _original(self, place: int) -> Iterator[Step]:
        """The master's cell, unless it could be a solution that lacks its tag."""
        cell = self._master[place]
        if cell["cell_type"] != "code" or check_in(cell):
            return
        names = set_by(cell["source"])
        if "exercise" not in tags(cell):
            for each in (each for each in self.exercises if each.starters):
                is_tagged = "exercise" in tags(self._master[each.starters[0]])
                if each.starters[0] <= place < each.at:
                    return
                if names & each.names and (place > each.at or not is_tagged):
                    return
        yield Step(cell["source"])


def _exercises(master: list[Cell]) -> Iterator[Exercise]:
    code: list[int] = []
    starters: list[int] = []
    for at, cell in enumerate(master):
        if check := check_in(cell):
            tagged = [k for k in code if "exercise" in tags(master[k])]
            # Checks that follow each other judge the same answer.
            starters = tagged or code[-1:] or starters
            given = master[: (tagged or code or starters or [0])[0]]
            names = _answer_names(check, [master[k] for k in starters], given)
            step = Step(cell["source"], title=check.title)
            yield Exercise(check, step, at, starters, names)
            code = []
        elif cell["cell_type"] == "code":
            code.append(at)


def _answer_names(check: Check, starters: list[Cell], given: list[Cell]) -> set[str]:
    """The names through which a check reaches the answer, as against those of `given` cells."""
    started, known = (
        {name for cell in cells if cell["cell_type"] == "code" for name in set_by(cell["source"])}
        for cells in (starters, given)
    )
    used = set(scope.free_names(check.body)) - ({*vars(builtins), *_OURS} - started)
    # A check may also find the answer on the PEs, or in a file.
    mentioned = {name for name in started if re.search(rf"\b{re.escape(name)}\b", check.body)}
    return used - (known - started) or mentioned or used | scope.names_on_pes(check.body)
