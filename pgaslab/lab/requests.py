"""Checking what the user asks for, and packing it for the PEs."""

from __future__ import annotations

import math
import os
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

from pgaslab import seeds
from pgaslab.engine import payloads, pickling, values
from pgaslab.engine.messages import Call, CCell, Cell, Payload, Pull, Task
from pgaslab.errors import did_you_mean
from pgaslab.lab import sources
from pgaslab.lab.submission import RunRequest
from pgaslab.results.run import Run
from pgaslab.telemetry.tables import name_pes

LANGUAGES = ("python", "c", "c++")
#: What all PEs together send in one step of a pull. The controller holds copies of a step.
_PULL_BYTES = 32 << 20
#: The fingerprint of what each name was last pulled as.
_pulled: dict[str, bytes] = {}
#: For each run of a text that somebody still has, how to ask for it again: `for_code`, with the
#: code, its arguments and its language filled in.
made_by: WeakKeyDictionary[Run, Callable[..., RunRequest]] = WeakKeyDictionary()


@dataclass(frozen=True)
class NotebookCell:
    """The text of the notebook's cell `number`, and the notebook's `variables` to push first."""

    number: int
    text: str
    variables: Mapping[str, Any]


def for_code(
    code: Any,
    args: tuple[Any, ...],
    trace: bool,
    timeout: Any,
    lang: str = "python",
    cflags: Any = (),
    **how: Any,
) -> RunRequest:
    """Request a run of source text, a notebook's cell or a call. `how` are more fields."""
    if timeout is not None:
        timeout = seconds_of(timeout)
    if (events := how.get("events")) is not None:
        if isinstance(events, bool) or not isinstance(events, Real):
            raise TypeError(f"events must be the number of events to keep, not {events!r}.")
        if not 1 <= float(events) < math.inf:
            raise ValueError(f"events must be 1 or more, not {events}.")
        how["events"] = int(float(events))
    if how.get("watch") and not trace:
        raise ValueError("a watched run must be traced: leave out trace=False or --no-trace.")
    if how.get("shake") is not None:
        how["shake"] = seeds.seed_of(how["shake"])
    if lang not in LANGUAGES:
        raise ValueError(f"lang must be one of {', '.join(LANGUAGES)}, not {lang!r}.")
    if lang == "python" and cflags:
        raise ValueError('cflags are for a C compiler: give lang="c" too.')
    if lang != "python" and not isinstance(code, NotebookCell | str):
        raise TypeError(f"C code must be source text, not {type(code).__name__}.")
    task: Task
    if isinstance(code, NotebookCell):
        task = Cell(sources.name_cell(code.number, code.text), code.text)
        how["pushed"] = payload_of(code.variables, code.variables) if code.variables else None
    elif isinstance(code, str):
        if args and lang == "python":
            raise TypeError("source text takes no arguments: pass a function, or use lab.push().")
        # Only indented text is touched, since dedent also empties blank lines inside strings.
        text = textwrap.dedent(code) if code.lstrip("\r\n")[:1].isspace() else code
        task = Cell(sources.name_run(text), text)
    elif callable(code):
        name = getattr(code, "__name__", "the callable")
        what = f"{name} with its arguments" if args else name
        functions = [each.func if isinstance(each, partial) else each for each in args]
        task = Call(_pack(what, (code, args), [getattr(code, "func", code), *functions]))
    else:
        raise TypeError(f"code must be source text or a callable, not {type(code).__name__}.")
    if lang != "python":
        assert isinstance(task, Cell)
        task = compiled(task, lang, cflags, args, bool(how.get("check") or how.get("watch")))
        if isinstance(code, NotebookCell) and not task.binary.has_main:
            names = ", ".join(sorted(filter(str.isidentifier, task.binary.info.functions)))
            print(f"There is no main. Later %%spmd cells can call: {names or 'nothing'}.")
            # No function runs yet, and a clean report would seem to be about them.
            how["check"] = False
    return RunRequest(task, trace=bool(trace), timeout=timeout, **how)


def seconds_of(timeout: Any) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, Real):
        raise TypeError(f"timeout must be a number of seconds, not {timeout!r}.")
    if not float(timeout) > 0:
        raise ValueError(f"timeout must be more than 0 seconds, not {timeout}.")
    return float(timeout)


def compiled(cell: Cell, lang: str, cflags: Any, args: Iterable[Any], observed: bool) -> CCell:
    """Build a cell in C or C++, here and once for all PEs."""
    from pgaslab.c import building, words

    for each in args:
        if not isinstance(each, str | os.PathLike | Real):
            raise TypeError(f"main takes texts, paths and numbers, not a {type(each).__name__}.")
        if "\0" in str(each):
            raise ValueError(f"an argument of main cannot hold a null character, as {each!r} does.")
    binary = building.from_text(cell.file, cell.text, lang, words.split(cflags, "cflags"), observed)
    if args and not binary.has_main:
        raise ValueError("there are arguments, but the C code has no main to take them.")
    return CCell(cell.file, cell.text, binary, tuple(map(str, args)))


def payload_of(names: Mapping[str, Any], home: Mapping[str, Any]) -> Payload:
    """Pack variables to push. `home` has the globals of the code that pushes them."""
    for name in sorted(names.keys() & {"me", "npes"}):
        raise ValueError(f"cannot push {name!r}: each PE has its own. Use another name.")
    # Any other value, as in `push(size=2 * size)`, is as good as one that the PEs assigned.
    variables = {
        name: value
        for name, value in names.items()
        if any(name in each and each[name] is value for each in (home, pickling.main_namespace()))
    }
    try:
        payload = _pack(", ".join(names), dict(names), names.values(), variables)
    except TypeError:
        for name, value in names.items():
            _pack(name, value, [value])
        raise
    pushed = set(map(id, names.values()))
    classes = {key for key, cls in pickling.notebook_classes.items() if id(cls) in pushed}
    versions = {k: v for k, v in payload.versions.items() if k in variables or k not in names}
    return replace(payload, versions=versions, named=frozenset({*names, *classes}))


def _pack(
    what: str, value: Any, functions: Iterable[Any], variables: Mapping[str, Any] | None = None
) -> Payload:
    try:
        payload = payloads.pack(value, functions, sources.name_for_pes, variables)
    except MemoryError:
        raise
    except Exception as error:
        raise TypeError(f"cannot send {what} to the PEs: {error}.") from None
    # The list that `--pull x` makes is no new value of `x` for the PEs.
    versions = {k: None if v == _pulled.get(k) else v for k, v in payload.versions.items()}
    return replace(payload, versions=versions)


def pull(name: str, n: int, perform: Callable[[RunRequest], list[Any]]) -> list[Any]:
    """Fetch a variable from each of `n` PEs, in steps that `perform` runs."""
    if not isinstance(name, str):
        raise TypeError(f"pull takes a variable's name as text, not {type(name).__name__}.")
    frames: list[dict[int, bytearray]] = [defaultdict(bytearray) for _ in range(n)]
    first: str | None = name
    while not all(-1 in each for each in frames):
        batches = perform(RunRequest(Pull(first, _PULL_BYTES // n), trace=False, internal=True))
        _check(name, batches)
        for mine, batch in zip(frames, batches, strict=True):
            if not batch and -1 not in mine:
                raise RuntimeError(f"another thread's pull cut into the pull of {name!r}.")
            for number, chunk in batch:
                mine[number] += chunk
        first = None
    return [values.assemble(frames.pop(0)) for _ in range(n)]


def note_pulled(name: str, value: Any) -> None:
    """Remember that this value of `name` came from the PEs."""
    _pulled[name] = pickling.fingerprint(value)


def _check(name: str, batches: list[Any]) -> None:
    """In place of chunks, a PE may send the names that it has, or why it cannot pickle."""
    if lacking := [pe for pe, batch in enumerate(batches) if isinstance(batch, set)]:
        names = [each for each in batches[lacking[0]] if not each.startswith("_")]
        raise NameError(
            f"{name!r} is not defined on {name_pes(lacking)}.{did_you_mean(name, names)}"
        )
    if failing := [pe for pe, batch in enumerate(batches) if isinstance(batch, str)]:
        raise TypeError(f"cannot pull {name} from {name_pes(failing)}: {batches[failing[0]]}.")
