"""`pgaslab.experiment`: checks its arguments, and times the user's code at each point."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, cast

from pgaslab.engine import sampling
from pgaslab.engine.messages import CCell, Cell
from pgaslab.errors import PgasError
from pgaslab.lab import requests
from pgaslab.lab.fleet import FreshLabs, OwnLab, pushed
from pgaslab.lab.lab import Lab
from pgaslab.lab.runner import LabRunner
from pgaslab.lab.scheduler import FailedRun
from pgaslab.measure.arguments import label_of, whole
from pgaslab.measure.cores import most_on_a_host, oversubscribed
from pgaslab.measure.experiment import Labs, keeping, measure, shown_live, uncopied
from pgaslab.measure.runner import Runner
from pgaslab.measure.varying import LAB_NAMES, Point, points_of
from pgaslab.results.experiment import OWN_TIME, RESTORED, Experiment, name_point
from pgaslab.units import parse_size

Code = str | Callable[..., Any]
REPEATS = 9
MOST_SAMPLES = 1_000_000
#: Code that takes this long gains nothing from warm caches, so it is warmed up only once.
_LONG_SECONDS = 0.1
_LAZY = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


@dataclass(frozen=True)
class InC:
    """How to build code in C. A varied name fills `{name}` in `args`, or else is a macro."""

    lang: str
    cflags: Sequence[str]
    args: Sequence[str]

    def at(self, points: Sequence[Point], cell: Cell) -> list[CCell]:
        """Build the cell for each point, once for those that have the same macros."""
        built: dict[tuple[str, ...], CCell] = {}
        cells = []
        for point in points:
            args, macros = list(self.args), list[str]()
            for name, value in point.values.items():
                if any(f"{{{name}}}" in word for word in self.args):
                    args = [word.replace(f"{{{name}}}", str(value)) for word in args]
                elif name not in LAB_NAMES:
                    if not re.search(rf"\b{name}\b", cell.text):
                        raise ValueError(
                            f"{name} is varied, but the C code has no macro of that name, and no "
                            f"argument has {{{name}}} in it."
                        )
                    macros.append(f"-D{name}={int(value) if isinstance(value, bool) else value}")
            if (key := tuple(macros)) not in built:
                flags = [*self.cflags, *macros, *(["-w"] if built else [])]
                built[key] = requests.compiled(cell, self.lang, flags, (), observed=False)
                if not built[key].binary.has_main:
                    raise ValueError("the C code has no main to time. Time a cell that calls it.")
            cells.append(replace(built[key], args=tuple(args)))
        return cells


def experiment(
    code: Code,
    vary: Mapping[str, Any] | None = None,
    *,
    setup: Code | None = None,
    repeats: int = REPEATS,
    bytes: Code | float | None = None,
    lab: Lab | None = None,
    label: str = "",
    push: Mapping[str, Any] | str | Iterable[str] | None = None,
    timeout: float | None = None,
    progress: bool = True,
    shell_setup: str | Iterable[str] | None = None,
    **lab_options: Any,
) -> Experiment:
    """Time `code` on every PE, at each combination of the values in `vary`.

        experiment("a.sum()", {"n": "1K..1M"}, setup="a = np.ones(n)", bytes="8 * n * npes")

    Source text sees the varied names as variables, and a function gets them as keywords. `pes`,
    `bind` and `emulate` are the lab's: each of their combinations gets a fresh lab. Values come as
    a list, as a dict that names them, or as text such as "1,8" or "1K..1M" (every doubling).

    There are `repeats` rounds, with a sample of each point. A sample is `setup` and a run to warm
    up, both untimed, and then the slowest PE's time for `code` and the completion of its transfers.
    Code of under 2 ms runs several times, for their median. Data that a run changes is put back,
    untimed, so `x.sort()` never finds `x` sorted. What the PEs print is dropped.

    `bytes` is an expression or a function for what all PEs move in one run, and gives a rate.
    `label` names the result in charts. `push` is a dict, or the names of the notebook's variables,
    for the PEs. `timeout` limits each sample. `progress=False` hides the progress bar and the live
    chart.

    It runs on `lab`, or else on a lab of its own with `lab_options`, where `pes` is the number of
    PEs and `shell_setup` is `Lab`'s `setup`. A point that fails is left out with a warning, and an
    interrupt gives what has been measured.
    """
    if shell_setup is not None:
        lab_options["setup"] = shell_setup
    result, run = prepare(
        code, vary, setup, repeats, bytes, lab, label, push, timeout, bool(progress), lab_options
    )
    keeping(result, run)
    return result


def prepare(
    code: Code | requests.NotebookCell,
    vary: Mapping[str, Any] | None,
    setup: Code | None,
    repeats: int,
    nbytes: Code | float | None,
    lab: Lab | None,
    label: str,
    push: Any,
    timeout: float | None,
    progress: bool,
    lab_options: Mapping[str, Any],
    in_c: InC | None = None,
) -> tuple[Experiment, Callable[[], None]]:
    """Refuse what cannot be run. Give an empty result, and the function that fills it in."""
    points, repeats = points_of(vary), whole("repeats", repeats)
    if len(points) * repeats > MOST_SAMPLES:
        raise ValueError(f"That is over {MOST_SAMPLES:,} samples. Give fewer values or repeats.")
    result = Experiment([point.shown for point in points], len(points) * repeats, label_of(label))
    if isinstance(nbytes, Real) and not isinstance(nbytes, bool):
        nbytes = str(nbytes)
    elif isinstance(nbytes, str):
        with suppress(ValueError):
            nbytes = str(parse_size(nbytes))
    given = {"code": code, "setup": setup, "bytes": nbytes}
    programs = [_program(role, each, timeout, in_c is None) for role, each in given.items()]
    compiled = in_c.at(points, cast("Cell", programs[0])) if in_c else None
    keywords = tuple(
        _keywords(role, each, result.names) for role, each in zip(given, programs, strict=True)
    )
    _check_used(result.names, programs[:2], keywords)
    variables = pushed(push)
    labs = _labs(lab, dict(lab_options), points, variables)
    last: dict[tuple[int, tuple[int, ...]], float] = {}
    read_only = set[int]()
    failures: dict[int, FailedRun] = {}

    def sample(runner: Runner, k: int) -> tuple[float, float, float]:
        # A setup may define a function afresh, which the next run has to compile.
        warm_up = setup is not None or last.get((k, runner.pids), 0) < _LONG_SECONDS
        neighbours = most_on_a_host(runner.job_map)
        plan = sampling.Plan(tuple(result.names), keywords, warm_up, k not in read_only, neighbours)
        arguments = (
            plan,
            compiled[k] if compiled else programs[0],
            *programs[1:],
            *points[k].values.values(),
        )
        try:
            each = runner.call(sampling.sample, *arguments, timeout=timeout)
        except (PgasError, KeyboardInterrupt) as error:
            failures[k] = FailedRun("the experiment", bool(compiled), getattr(error, "pes", []))
            cast("LabRunner", runner)._scheduler.failure = failures[k]
            raise
        timed, stalled = each[0], max(timed.stalled for timed in each)
        last[k, runner.pids] = timed.seconds
        if not any(timed.changed for timed in each):
            read_only.add(k)
        result.notes += [note for note in _notes(each) if note not in result.notes]
        # PEs that outnumber the cores wait for each other, as the lab's own caveat says.
        return timed.seconds, timed.nbytes, 0 if oversubscribed(runner.job_map) else stalled

    def run() -> None:
        if lab is not None and isinstance(labs, OwnLab) and variables:
            lab.push(**variables)
        try:
            measure(result, points, repeats, labs, sample, shown_live(result, progress))
        except PgasError:
            offer_first_failure()
            raise
        offer_first_failure()

    def offer_first_failure() -> None:
        """That is the one whose message is shown, and later samples have replaced its frames."""
        for k, failure in list(failures.items())[:1]:
            if lab is not None and lab._scheduler.failure is not failure:
                again = partial(_again, points[k], variables, partial(sample, k=k))
                lab._scheduler.failure = failure._replace(again=None if compiled else again)

    return result, run


@contextmanager
def _again(
    point: Point, variables: dict[str, Any], sample: Callable[[Runner], object], lab: Lab
) -> Iterator[Runner | None]:
    """See `FailedRun`. A point that varies the lab gets a fresh one, as it did before."""
    offer = lab._scheduler.failure
    print(f"The experiment went on, so {name_point(point.shown)} runs again for its frames.")
    with closing(_labs(lab, {}, [point], variables)) as labs:
        runner = cast("LabRunner", labs.runner(point))
        try:
            sample(runner)
        except (PgasError, KeyboardInterrupt):
            why = "Its PEs have crashed or are stuck." if runner._scheduler.trouble() else ""
        else:
            why, lab._scheduler.failure = "This time it worked. Debug again to retry it.", offer
        if why:
            print(why)
        yield None if why else runner


def _notes(each: Sequence[sampling.Timed]) -> list[str]:
    notes = [OWN_TIME] if each[0].own_time else []
    if any(timed.changed for timed in each):
        notes.append(RESTORED)
    return notes + uncopied(timed.too_large for timed in each)


def _program(
    role: str, code: Any, timeout: float | None, in_python: bool
) -> sampling.Program | None:
    if code is None and role != "code":
        return None
    if not (isinstance(code, str | requests.NotebookCell) or callable(code)):
        raise TypeError(f"{role} must be source text or a callable, not {type(code).__name__}.")
    task = requests.for_code(code, (), False, timeout).task
    if not isinstance(task, Cell):
        if any(is_lazy(code) for is_lazy in _LAZY):
            raise TypeError(
                f"The function for {role} is a generator or a coroutine, so a call would run none "
                "of it. Give a plain function that runs it to its end."
            )
        return cast("Callable[..., Any]", code)
    if in_python or role != "code":
        ast.parse(task.text, task.file, "eval" if role == "bytes" else "exec")
    return task


def _keywords(role: str, program: sampling.Program | None, names: list[str]) -> tuple[str, ...]:
    """Give the varied names that a function takes, and refuse one that needs others."""
    if not callable(program):
        return ()
    try:
        signature = inspect.signature(program)
    except ValueError:
        return ()
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    taken = tuple(name for name in names if takes_all or name in signature.parameters)
    try:
        signature.bind(**dict.fromkeys(taken))
    except TypeError as error:
        raise TypeError(
            f"The function for {role} gets only the varied names, as keywords "
            f"({', '.join(names) or 'there are none'}): {error}. A setup hands its data on in "
            "global variables."
        ) from None
    return taken


def _check_used(
    names: list[str], programs: Sequence[sampling.Program | None], keywords: Sequence[Iterable[str]]
) -> None:
    """Text may use a name through the functions that it calls, so only functions can be judged."""
    if not any(isinstance(program, Cell) for program in programs):
        for name in (k for k in names if k not in (*LAB_NAMES, *keywords[0], *keywords[1])):
            raise TypeError(f"{name} is varied, but the function has no parameter of that name.")


def _labs(
    lab: Lab | None, options: dict[str, Any], points: list[Point], variables: dict[str, Any]
) -> Labs:
    if lab is not None and not isinstance(lab, Lab):
        raise TypeError(f"lab must be a Lab, not {type(lab).__name__}.")
    if lab is not None and options:
        raise TypeError(f"Give lab or the options for a new one ({', '.join(options)}), not both.")
    varied = [name for name in points[0].values if name in LAB_NAMES]
    if lab is not None and not varied:
        return OwnLab(lab)
    if "pes" in options and "n" in options:
        raise TypeError("pes and n both give the number of PEs. Give one of them.")
    options = {LAB_NAMES.get(name, name): value for name, value in options.items()}
    for name in (name for name in varied if LAB_NAMES[name] in options):
        raise TypeError(f"{name} is both varied and given for the lab. Leave one out.")
    if lab is not None:
        options = {"n": lab.n} | lab._options

    def prepare(fresh: Lab) -> None:
        if variables:
            fresh.push(**variables)

    return FreshLabs(options, points, prepare, partial(_place, lab is not None))


def _place(beside_another: bool, point: Point) -> str:
    where = f"This was at {name_point(point.shown)}, " if point.shown else "This was "
    fresh = " It had none of your lab's variables, only what push and setup gave it."
    return f"{where}on a lab of the experiment's own.{fresh if beside_another else ''}"
