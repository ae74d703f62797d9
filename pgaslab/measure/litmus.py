"""`Lab.litmus`: a litmus program on the real CPU, beside the models' verdicts."""

from __future__ import annotations

import importlib.util
import time
from collections import Counter
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from pgaslab.measure.cores import Cast, cast
from pgaslab.measure.hardware import describe_lab
from pgaslab.models.memory import notation
from pgaslab.models.memory.machines import MODELS
from pgaslab.models.memory.program import Litmus, litmus, verdicts_on
from pgaslab.probes import ordering
from pgaslab.results.experiments import Result, whole

if TYPE_CHECKING:
    from pgaslab.lab import Lab

COLUMNS = ("seen", "seen_fenced")


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Result):
    """What a `cpu` did with a litmus `program`.

    `data` has a row for each outcome that a model allows or that came: the program's `names`,
    each model's verdict on it as written, and the times that it was `seen`, and `seen_fenced`
    with a fence between every two accesses. Fenced, every model allows just what SC does.
    `notes` say what limits the result. `figure` and `save(path)` are as a view's.
    """

    program: Litmus
    cpu: str

    def count(self, outcome: Any = None, *, fenced: bool = False) -> int:
        """Count the trials that ended in an outcome such as "r0=0 r1=0". By default it is `ask`."""
        names, rows = self.program.names, self.data
        for name, value in notation.condition(self.program._or_asked(outcome), names).items():
            rows = rows[rows[name] == value]
        return int(rows[COLUMNS[bool(fenced)]].sum())

    @property
    def ruled_out(self) -> list[str]:
        """The models that forbid something which was seen. Trials can never prove the others."""
        return [m for m in MODELS if not self.data[m][self.data["seen"] > 0].all()]

    def _summary(self) -> str:
        plain, fenced = (int(self.data[column].sum()) for column in COLUMNS)
        words = [f"{plain:,} trials as written and {fenced:,} with fences, on {self.cpu}."]
        if self.program.ask:
            counts = f"{self.count():,} times, and {self.count(fenced=True):,} with fences"
            words.append(f"{notation.spelled(self.program.ask)} came {counts}.")
        if self.ruled_out:
            return " ".join([*words, f"So this CPU is not {' or '.join(self.ruled_out)}."])
        return " ".join([*words, "That rules out no model, and proves none."])


def measure(lab: Lab, program: Any, trials: Any, seconds: Any) -> Trials:
    """Do the work of `Lab.litmus`."""
    if not isinstance(program, Litmus):
        program = litmus(program)
    trials = whole("trials", trials)
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) > 0:
        raise ValueError(f"seconds must be a number above 0, not {seconds!r}.")
    for name in set(program.names) & {*MODELS, *COLUMNS}:
        raise ValueError(f"The table of trials has a column {name!r}: rename that variable.")
    if importlib.util.find_spec("llvmlite") is None:
        raise ImportError('Litmus trials need Numba\'s compiler: pip install "pgaslab[jit]"')
    players = cast(lab._conductor.layout, program.pes, "This litmus program")
    # A program with too many states is refused before the PEs spend any time on it.
    program.verdicts()
    both = [
        _try(lab, each, players, trials, float(seconds) / 2) for each in (program, program.fenced())
    ]
    data = verdicts_on(program, both[0].keys() | both[1].keys())
    keys = list(data[list(program.names)].itertuples(index=False, name=None))
    for column, seen in zip(COLUMNS, both, strict=True):
        data[column] = [seen[key] for key in keys]
    notes = []
    if players.crowded:
        notes.append(
            f"{players.crowding}, so they never all run at once. An outcome that needs them to "
            "cannot show here, whatever the CPU allows."
        )
    if min(seen.total() for seen in both) < trials:
        notes.append(
            f"Time ran out before {trials:,} trials. seconds={2 * float(seconds):g} gives more."
        )
    return Trials(data, notes, program, describe_lab(lab)["cpu"])


def plan_of(program: Litmus, players: Cast) -> ordering.Plan:
    variables = notation.variables(program._code)
    code = tuple(
        tuple((kind, variables.index(name) if name else 0, operand) for kind, name, operand in each)
        for each in program._code
    )
    registers = notation.registers(program._code)
    return ordering.Plan(
        code, registers, len(variables), players.pes, players.cores, players.crowded
    )


def _try(
    lab: Lab, program: Litmus, players: Cast, trials: int, seconds: float
) -> Counter[tuple[int, ...]]:
    plan = plan_of(program, players)
    columns = plan.registers + notation.variables(program._code)
    seen: Counter[tuple[int, ...]] = Counter()
    # Loading the compiler is not to use up the time.
    lab._run_aside(ordering.try_batch, plan, 1, seconds)
    deadline, left = time.monotonic() + seconds, seconds
    while seen.total() < trials and left > 0:
        count = min(trials - seen.total(), ordering.BATCH)
        for row, times in lab._run_aside(ordering.try_batch, plan, count, left)[0]:
            seen[tuple(row[columns.index(name)] for name in program.names)] += times
        left = deadline - time.monotonic()
    return seen
