"""Finds the answers in a handed-in notebook, and puts its cells and the checks in order."""

from __future__ import annotations

import builtins
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from pgaslab.exercises import given, scope
from pgaslab.exercises.alignment import align, title_in
from pgaslab.exercises.checks import Check
from pgaslab.exercises.history import assigned_by, assigned_on_pes, set_by
from pgaslab.exercises.notebooks import Cell, Notebook, check_in, tags

_OURS = ("np", "lab", "rerun", "pgaslab", "me", "npes", "shmem", "upc", "jit")
_SAVE, _PUT_BACK = "_given_{0} = {0}", "{0} = _given_{0}"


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
    #: The number of PEs that it is to be judged on, if that matters and is known.
    pes: int | None = None
    #: The student's cells that answer it in its own place, and those that do so from elsewhere.
    answers: list[Step] = field(default_factory=list)
    strays: list[Step] = field(default_factory=list)

    @property
    def cells(self) -> list[Step]:
        return sorted({*self.answers, *self.strays}, key=lambda step: step.number)

    @property
    def rivals(self) -> list[Step]:
        """The cells that set one of its names which another sets too."""
        sets = {step: set_by(step.source) & self.names for step in self.cells}
        return [s for s in sets if any(sets[s] & sets[other] for other in sets if other != s)]

    def may_change_in(self, step: Step) -> bool:
        """Tell whether `step` is an answer, or comes after one and mentions its names."""
        if not any(cell.number <= step.number for cell in self.cells):
            return False
        return step in self.answers or not self.names.isdisjoint(re.findall(r"\w+", step.source))

    def replayed(self) -> Iterator[Step]:
        """Its cells in their order, with the check after each that may change the answer."""
        for step in self.cells:
            yield step
            if self.may_change_in(step):
                yield self.step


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
        solutions = [cell["source"] for cell in master["cells"] if "solution" in tags(cell)]
        self._are_solutions_tagged = len(solutions) >= len({(*e.starters,) for e in self.exercises})
        if any(re.search(r"%pgas +(re)?start|%%spmd.* -n", text) for text in solutions):
            for exercise in self.exercises:
                exercise.pes = None
        starters = [self._master[k]["source"] for each in self.exercises for k in each.starters]
        #: The names that are the student's to set, even if a given cell sets them too.
        self._open = {name for source in (*starters, *solutions) for name in set_by(source)}
        self._open.update(*(each.names for each in self.exercises))
        #: What did not count for the marks, in words.
        self.ignored: dict[str, None] = {}
        self._stretches = list(self._divide(cells))
        self._restore_results()
        self._find_answers()

    def steps(self) -> list[Step]:
        """The student's notebook, with the instructor's checks and given cells in their places."""
        steps = (step for each in self._stretches for step in self._walk(each, False, (), ()))
        return list(self._with_inputs(steps, at_once=False))

    def mended(self, harmful: Collection[Step], failed: Collection[Step]) -> list[Step]:
        """The same, with stray answers brought to their checks and no `harmful` steps.

        The instructor's other cells come back too, where they were deleted or have `failed`.
        """
        steps = (s for each in self._stretches for s in self._walk(each, True, harmful, failed))
        harmless = self._with_names_on_pes(step for step in steps if step not in harmful)
        return list(self._with_inputs(harmless, at_once=True))

    def _with_names_on_pes(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Put back the PEs' given names after a cell that takes them over, and is no answer."""
        answers = {step for each in self.exercises for step in each.cells}
        inputs: set[str] = set()
        for step in steps:
            names = assigned_on_pes(step.source) - self._open
            if not step.own:
                inputs |= names
            elif step not in answers and (changed := sorted(names & inputs)):
                saved, back = ("\n".join(map(f.format, changed)) for f in (_SAVE, _PUT_BACK))
                yield from (Step(f"%%spmd\n{saved}"), step, Step(f"%%spmd\n{back}"))
                continue
            yield step

    def _with_inputs(self, steps: Iterable[Step], at_once: bool) -> Iterator[Step]:
        """Put back the given names that the student's cells take over: for a check, or at once."""
        inputs: set[str] = set()
        taken: dict[str, int] = {}
        for step in steps:
            if step.title:
                check = next(each.check for each in self.exercises if each.step == step)
                for name in sorted(taken.keys() & scope.free_names(check.body)):
                    self.ignored[f"cell {taken.pop(name)} changes `{name}`, which is given"] = None
                    yield Step(_PUT_BACK.format(name))
            names = assigned_by(step.source) - self._open
            if not step.own or step.source.strip() in self._given:
                inputs |= names
                taken = {name: cell for name, cell in taken.items() if name not in names}
                yield step
                continue
            changed = sorted(names & inputs - taken.keys())
            yield from (Step(_SAVE.format(name)) for name in changed)
            yield step
            if at_once:
                yield from (Step(_PUT_BACK.format(name)) for name in changed)
            else:
                taken |= dict.fromkeys(changed, step.number)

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

    def _restore_results(self) -> None:
        """Without its `--out`, a right answer would never reach its check."""
        steps = [step for each in self._stretches for step in (each.first, *each.added) if step]
        kept = {name for step in steps if step.own for name in assigned_by(step.source)}
        for each in self._stretches:
            place = each.places.start
            if each.first and each.first.own and any(place in e.starters for e in self.exercises):
                starter = self._master[place]["source"]
                # Exercises may share a name, and then each needs its own flag.
                shared = [e.names for e in self.exercises if place not in e.starters]
                names = kept.difference(*shared) | {*assigned_by(each.first.source)}
                source = given.with_results(each.first.source, starter, names)
                each.first = replace(each.first, source=source)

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
        placed = {step for each in self.exercises for step in each.answers}
        for stretch in self._stretches:
            here = max((s.number for s in (stretch.first, *stretch.added) if s), default=0)
            for exercise in stretch.exercises:
                strays = [s for s in spare if spare[s] & exercise.names]
                if exercise.answers:
                    # An earlier exercise's answer may use the same name for ends of its own.
                    strays = [s for s in strays if s.number > here or s not in placed]
                if strays:
                    exercise.strays = strays
                    # What the student added on the way down to them may be imports and helpers.
                    way = range(here + 1, strays[-1].number)
                    strays += [s for s in helpers if s.number in way or exercise.may_change_in(s)]

    def _walk(
        self, stretch: _Stretch, mend: bool, harmful: Collection[Step], failed: Collection[Step]
    ) -> Iterator[Step]:
        exercises, reached = stretch.exercises, stretch.places.start + 1

        def advance(to: int) -> Iterator[Step]:
            """Go through the instructor's cells that the student's notebook lacks."""
            nonlocal reached
            for place in range(reached, to):
                yield from (each.step for each in exercises if each.at == place)
                yield from self._original(place) if mend or self._is_given(place) else ()
            reached = max(reached, to)

        first = stretch.first
        if first and first.own and self._is_given(stretch.places.start):
            yield from self._as_given(stretch.places.start, first)
        elif first:
            is_answer = any(first in each.answers for each in self.exercises)
            if first in harmful or (first in failed and first.own and not is_answer):
                yield from self._original(stretch.places.start) if first.own else ()
            yield first
        yield from advance(exercises[0].at if exercises else stretch.places.stop)
        # Each answer is judged before the next replaces it, wherever the student's checks are.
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
                yield from (e.step for e in exercises if e.at <= reached and e.may_change_in(step))
        for exercise in exercises:
            yield from advance(exercise.at)
            yield exercise.step
            if mend and (exercise.strays or {*exercise.rivals} - {first, *stretch.added}):
                yield from exercise.replayed()
        yield from advance(stretch.places.stop)

    def _is_given(self, place: int) -> bool:
        """Tell whether a cell is surely no part of an answer. Only the tags can say so."""
        return (
            any(self._original(place))
            and "exercise" not in tags(self._master[place])
            and all(
                e.starters and "exercise" in tags(self._master[e.starters[0]])
                for e in self.exercises
            )
        )

    def _as_given(self, place: int, edited: Step) -> Iterator[Step]:
        """The instructor's cell, with what the student has added to it for their own use."""
        original = self._master[place]["source"]
        if any(each.names & set_by(edited.source) - set_by(original) for each in self.exercises):
            # It holds an answer, which is not to be taken apart.
            yield from (Step(original), edited)
            return
        self.ignored[f"cell {edited.number} is given, so it ran as it was handed out"] = None
        before, after = given.additions(original, edited.source)
        steps = Step(before, own=True), Step(original), replace(edited, source=after)
        yield from (step for step in steps if step.source)

    def _original(self, place: int) -> Iterator[Step]:
        """The master's cell, unless it could be a solution that lacks its tag."""
        cell = self._master[place]
        if cell["cell_type"] != "code" or check_in(cell):
            return
        names = set_by(cell["source"])
        if "exercise" not in tags(cell):
            for each in (each for each in self.exercises if each.starters):
                is_tagged = "exercise" in tags(self._master[each.starters[0]])
                if is_tagged and self._are_solutions_tagged:
                    continue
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
            above = master[: (tagged or code or starters or [0])[0]]
            names = _answer_names(check, [master[k] for k in starters], above)
            step = Step(cell["source"], title=check.title)
            on_pes = {"lab", "rerun"}.intersection(scope.free_names(check.body)) or any(
                master[k]["source"].lstrip().startswith("%%spmd") for k in starters
            )
            pes = given.lab_size([c["source"] for c in master[:at] if c["cell_type"] == "code"])
            yield Exercise(check, step, at, starters, names, pes if on_pes else None)
            code = []
        elif cell["cell_type"] == "code":
            code.append(at)


def _answer_names(check: Check, starters: list[Cell], above: list[Cell]) -> set[str]:
    """The names through which a check reaches the answer, as against those of cells `above`."""
    started, known = (
        {name for cell in cells if cell["cell_type"] == "code" for name in set_by(cell["source"])}
        for cells in (starters, above)
    )
    used = set(scope.free_names(check.body)) - ({*vars(builtins), *_OURS} - started)
    # A check may also find the answer on the PEs, or in a file.
    mentioned = {name for name in started if re.search(rf"\b{re.escape(name)}\b", check.body)}
    return used - (known - started) or mentioned or used | scope.names_on_pes(check.body)
