"""Marks a handed-in notebook by the instructor's checks, and gives the reason for each lost point.

The notebook first runs as it stands. If something other than its answer may have failed an
exercise, the notebook is mended and runs again in a new kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pgaslab.exercises import kernel
from pgaslab.exercises.answers import Exercise, Script, Step
from pgaslab.exercises.checks import Check
from pgaslab.exercises.history import FAILED
from pgaslab.exercises.notebooks import Notebook, checks_of, parse
from pgaslab.exercises.rerun import summary
from pgaslab.exercises.verdict import Verdict
from pgaslab.markup import shortened
from pgaslab.units import counted

#: Of a reason in the table. A page of feedback has the whole.
_LONGEST_NOTE = 300
_TO_THE_LAB = {
    "crashed": "crashed a PE",
    "stuck": "left a PE stuck",
    "busy": "left the lab busy",
    "stopped": "stopped the lab",
    "restarted": "restarted the lab",
}


@dataclass(frozen=True)
class Terms:
    """The instructor's notebook, the seconds allowed, and the files that an answer may read."""

    master: Notebook
    seconds: float
    cell_seconds: float
    files: Sequence[Path]


@dataclass(frozen=True)
class Result:
    """`words` are the check's praise, or the reason for the lost points."""

    check: Check
    right: bool
    words: str
    answers: Sequence[Step] = ()

    @property
    def points(self) -> float:
        return self.check.points if self.right else 0


@dataclass(frozen=True)
class Marks:
    """A result for each exercise, and notes on the notebook as a whole."""

    results: Sequence[Result]
    notes: Sequence[str] = ()

    @property
    def total(self) -> float:
        return sum(result.points for result in self.results)

    def summary(self) -> str:
        """The reasons and the notes in one line."""
        lost = [each for each in self.results if not each.right and each.words]
        reasons = [f"{each.check.title}: {each.words}" for each in lost]
        lines = (" ".join(text.split()).removesuffix(".") for text in (*reasons, *self.notes))
        return "; ".join(shortened(line, _LONGEST_NOTE) for line in lines)


def mark(path: Path, terms: Terms) -> Marks:
    try:
        cells = parse(path.read_bytes())["cells"]
    except (OSError, ValueError) as error:
        results = [Result(check, False, "") for check in checks_of(terms.master)]
        return Marks(results, [getattr(error, "strerror", None) or str(error)])
    return _Marking(Script(terms.master, cells), terms).finish()


class _Marking:
    def __init__(self, script: Script, terms: Terms) -> None:
        self._script, self._terms = script, terms
        self._verdicts: dict[Exercise, Verdict] = {}
        self._rivals = {each: each.rivals for each in script.exercises}
        #: Of an exercise's rival answers, the one that ran last until one was right.
        self._latest: dict[Exercise, Step] = {}
        #: What to say of each step that raised, and of each that may have harmed the later ones.
        self._errors: dict[Step, str] = {}
        self._harms: dict[Step, str] = {}
        self._out_of_time = ""

    def finish(self) -> Marks:
        exercises, steps = self._script.exercises, self._script.steps()
        tried: set[tuple[Step, ...]] = set()
        # Each run but the first two leaves out another cell, and each exercise may have two such.
        for _ in range(2 + 2 * len(exercises)):
            due = {each: _up_to(each.step, steps) for each in exercises if not self._is_right(each)}
            due = {each: before for each, before in due.items() if before and before not in tried}
            if not due:
                break
            tried.update(due.values())
            self._run(max(due.values(), key=len), {each.step: each for each in due})
            steps = self._script.mended(self._harms.keys(), self._errors.keys())
        results = [self._result(each) for each in exercises]
        notes = dict.fromkeys(filter(None, [*self._harms.values(), self._out_of_time]))
        if not all(each.right for each in results):
            notes |= self._script.ignored
        notes |= dict.fromkeys(self._on_rivals(each) for each in exercises if self._rivals[each])
        return Marks(results, [n for n in notes if not any(n in each.words for each in results)])

    def _on_rivals(self, exercise: Exercise) -> str:
        *others, last = (str(step.number) for step in self._rivals[exercise])
        latest = self._latest.get(exercise)
        best = f"cell {latest.number} is right" if latest else "it is right"
        return (
            f"cells {', '.join(others)} and {last} each answer {exercise.check.title!r}, and the "
            f"best counts: {best if self._is_right(exercise) else 'none is right'}"
        )

    def _is_right(self, exercise: Exercise) -> bool:
        return exercise in self._verdicts and self._verdicts[exercise].outcome == "right"

    def _run(self, steps: Sequence[Step], due: dict[Step, Exercise]) -> None:
        """Run `steps` in a new kernel, with only the checks that are `due`."""
        terms, left_out = self._terms, set(self._harms)
        # One hang for each exercise is not held against the others' time.
        left, hangs_forgiven = terms.seconds, len(self._script.exercises)
        answers = {step for each in self._script.exercises for step in each.answers}
        just_judged: set[Step] = set()
        is_spoilt = False
        # The step that started the lab, and its number of PEs.
        founder, pes = Step(""), 0
        with kernel.started(terms.files) as running:
            for step in steps:
                exercise = due.get(step)
                if step.title and (not exercise or step in just_judged or self._is_right(exercise)):
                    continue
                just_judged = just_judged | {step} if exercise else set()
                for each, rivals in self._rivals.items():
                    if step in rivals and not self._is_right(each):
                        self._latest[each] = step
                # A check has its own limit for an answer that hangs, and a hint to go with it.
                allowed = terms.cell_seconds + (exercise.check.timeout if exercise else 0)
                # With no id, a cell that fails withdraws the names that it was meant to set.
                cell_id = None if step in answers or not step.number else str(step.number)
                outcome = running.run(step.source, min(allowed, left), cell_id)
                took = outcome.seconds
                if outcome.interrupted and allowed <= left and hangs_forgiven:
                    hangs_forgiven -= 1
                else:
                    left -= took
                if outcome.started:
                    founder, pes = step, outcome.started
                if exercise and founder.own and exercise.pes not in (None, pes):
                    lab = f"a lab of {counted(pes, 'PE')}, where the exercise has {exercise.pes}"
                    self._harms[founder] = f"{_name(founder)} started {lab}"
                elif exercise and (verdict := outcome.verdict):
                    # A hint on the starting cell that stood in for an answer would mislead.
                    is_theirs = left_out.isdisjoint(exercise.answers)
                    if is_theirs or verdict.outcome == "right":
                        self._verdicts[exercise] = verdict
                if left <= 0:
                    self._out_of_time = f"the time ran out in {_name(step)}"
                    if (step.own or exercise) and took > terms.seconds / 2 and not is_spoilt:
                        self._harms[step] = self._out_of_time
                    return
                blamed = step
                if exercise and (outcome.died or outcome.lab in ("crashed", "stuck")):
                    # The check is still needed, for the other answers.
                    blamed = self._latest.get(exercise, step)
                # What goes wrong in a spoilt lab is no fault of the cell that meets it.
                if not is_spoilt:
                    self._note(blamed, outcome, allowed)
                if outcome.died or (is_spoilt and outcome.interrupted):
                    return
                is_spoilt |= outcome.lab is not None and blamed in self._harms

    def _note(self, step: Step, outcome: kernel.Outcome, seconds: float) -> None:
        name = _name(step)
        if outcome.interrupted:
            notes = self._harms if step.own or outcome.died or outcome.lab else self._errors
            notes[step] = f"{name} was interrupted after {seconds:g} s"
        elif outcome.died:
            self._harms[step] = f"the kernel died in {name}"
        elif outcome.lab in ("crashed", "stuck") or (outcome.lab and step.own):
            self._harms[step] = f"{name} {_TO_THE_LAB[outcome.lab]}"
        elif outcome.error:
            self._errors[step] = f"{name} {_in_words(*outcome.error)}"
        else:
            self._errors.pop(step, None)

    def _result(self, exercise: Exercise) -> Result:
        check, verdict = exercise.check, self._verdicts.get(exercise)
        answers = exercise.cells
        if verdict and verdict.outcome == "right":
            return Result(check, True, verdict.words, answers)
        faults = self._errors | self._harms
        reasons = [faults[step] for step in (*answers, exercise.step) if step in faults]
        if verdict is None:
            cause = self._out_of_time or "too many cells above it did harm"
            reasons = reasons or [f"not judged, since {cause}"]
        elif not reasons or (verdict.outcome == "wrong" and verdict.words != FAILED):
            hint = verdict.words or "the check does not accept the answer"
            reasons.append(hint if answers else f"not answered. {hint}")
        return Result(check, False, "; ".join(reasons), answers)


def _up_to(check: Step, steps: Sequence[Step]) -> tuple[Step, ...]:
    """The steps as far as the last run of `check`."""
    return tuple(steps[: max((k for k, step in enumerate(steps, 1) if step == check), default=0)])


def _name(step: Step) -> str:
    if step.title:
        return f"the check of {step.title!r}"
    return f"cell {step.number}" if step.number else "a cell of the handout"


def _in_words(kind: str, message: str) -> str:
    if kind == "StdinNotImplementedError":
        return "waits for input, and nobody is there to type it"
    if kind == "PEError":
        return f"failed: {summary(message)}"
    first = message.partition("\n")[0]
    return f"raised {kind}: {shortened(first, _LONGEST_NOTE)}".rstrip(": .")
