"""`Lab.litmus`: a litmus program on the real CPU, beside the models' verdicts."""

from __future__ import annotations

import importlib.util
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any

from pgaslab.measure.arguments import whole
from pgaslab.measure.cores import Participants, choose_pes
from pgaslab.measure.driver import Group, drive
from pgaslab.measure.hardware import describe_lab
from pgaslab.measure.runner import Runner
from pgaslab.models.memory import notation
from pgaslab.models.memory.machines import MODELS
from pgaslab.models.memory.program import Litmus, litmus, verdicts_on
from pgaslab.probes import ordering
from pgaslab.results.models import COLUMNS, Trials


def measure(runner: Runner, program: Any, trials: Any, seconds: Any) -> Trials:
    """Do the work of `Lab.litmus`."""
    if not isinstance(program, Litmus):
        program = litmus(program)
    trials = whole("trials", trials)
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) > 0:
        raise ValueError(f"seconds must be a number above 0, not {seconds!r}.")
    if taken := sorted(set(program.names) & {*MODELS, *COLUMNS}):
        raise ValueError(f"The table of trials has a column {taken[0]!r}: rename that variable.")
    if importlib.util.find_spec("llvmlite") is None:
        raise ImportError('Litmus trials need Numba\'s compiler: pip install "pgaslab[jit]"')
    participants = choose_pes(runner.job_map, program.pes, "This litmus program")
    # A program with too many states is refused before the PEs spend any time on it.
    program.verdicts()
    both = drive(
        [
            Group(column, 1, partial(_try, runner, each, participants, trials, float(seconds) / 2))
            for column, each in zip(COLUMNS, (program, program.fenced()), strict=True)
        ]
    )
    data = verdicts_on(program, both[0].keys() | both[1].keys())
    keys = list(data[list(program.names)].itertuples(index=False, name=None))
    for column, seen in zip(COLUMNS, both, strict=True):
        data[column] = [seen[key] for key in keys]
    notes = []
    if participants.oversubscribed:
        notes.append(
            f"{participants.oversubscription}, so they never all run at once. An outcome that "
            "needs them to cannot show here, whatever the CPU allows."
        )
    if min(seen.total() for seen in both) < trials:
        notes.append(
            f"Time ran out before {trials:,} trials. seconds={2 * float(seconds):g} gives more."
        )
    return Trials(data, notes, program, describe_lab(runner)["cpu"])


def plan_of(program: Litmus, participants: Participants) -> ordering.TrialPlan:
    variables = notation.variables(program._code)
    code = tuple(
        tuple((kind, variables.index(name) if name else 0, operand) for kind, name, operand in each)
        for each in program._code
    )
    registers = notation.registers(program._code)
    return ordering.TrialPlan(
        code,
        registers,
        len(variables),
        participants.pes,
        participants.cores,
        participants.oversubscribed,
    )


def _try(
    runner: Runner, program: Litmus, participants: Participants, trials: int, seconds: float
) -> Iterator[Counter[tuple[int, ...]]]:
    """Count each outcome of up to `trials` trials, in batches, until `seconds` have passed."""
    plan = plan_of(program, participants)
    columns = plan.registers + notation.variables(program._code)
    seen: Counter[tuple[int, ...]] = Counter()
    # Loading the compiler is not to use up the time.
    runner.call(ordering.try_batch, plan, 1, seconds)
    deadline, left = time.monotonic() + seconds, seconds
    while seen.total() < trials and left > 0:
        count = min(trials - seen.total(), ordering.BATCH)
        for row, times in runner.call(ordering.try_batch, plan, count, left)[0]:
            seen[tuple(row[columns.index(name)] for name in program.names)] += times
        left = deadline - time.monotonic()
    yield seen
