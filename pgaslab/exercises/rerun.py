"""`rerun`, with which a check runs an answer again: on other inputs, checked, and shaken."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgaslab.engine.messages import Rerun
from pgaslab.errors import StarvedError, headline
from pgaslab.lab import Lab, reruns
from pgaslab.results.run import Run

ENDLESS = "Your answer does not come to an end. Is there a loop that it can never leave?"
_AGAIN = "When the check ran your answer again"


class NotYet(BaseException):
    """The answer is wrong, and this is the hint. No `except Exception` in a check can lose it."""


@dataclass(frozen=True)
class Rerunner:
    """The `rerun` of one check. `stale` are names that the PEs have from cells since changed."""

    _lab: Lab | None
    _stale: Collection[str] = ()

    def __call__(
        self,
        answer: Run | Callable[..., Any],
        *args: Any,
        inputs: Mapping[str, Any] | None = None,
        then: str = "",
        schedules: int = 4,
        check: bool = True,
        steps: int = 100_000,
    ) -> Iterator[Run]:
        """Give a `Run` of a cell, or of a call, for each schedule. See `docs/exercises.md`."""
        if not isinstance(answer, Run) and not callable(answer):
            raise NotYet(
                "The check needs the run that `--out` keeps. Restore the cell's first line."
            )
        if schedules < 1 or steps < 1:
            raise ValueError("`schedules` and `steps` must be 1 or more.")
        lab = self._lab
        if lab is None or lab.status.state == "stopped":
            raise NotYet("No lab is running. Run the notebook from its top, as far as your answer.")
        given = tuple((_place(old), _code(new)) for old, new in (inputs or {}).items())
        how = Rerun(given, textwrap.dedent(then), steps, frozenset(self._stale))
        ast.parse(how.then)
        request = reruns.request_for(answer, args, how, check)
        if request is None or (isinstance(answer, Run) and len(answer.values) != lab.n):
            raise NotYet("Your answer was not run on this lab. Run its cell again.")
        return (
            _passed(reruns.perform(lab, request, seed), check, bool(given))
            for seed in range(1, schedules + 1)
        )


def _place(key: str) -> str:
    if not key.removesuffix("[...]").isidentifier():
        raise ValueError(
            f"an input is for a name, or for the writes to one, as in 'x[...]'. {key!r} is neither."
        )
    return key


def _code(value: Any) -> str:
    """Text is code already. Any other value is a literal, or an array of those."""
    if isinstance(value, np.ndarray):
        return f"np.array({value.tolist()!r}, {value.dtype.str!r})"
    code = value if isinstance(value, str) else repr(value)
    ast.parse(code.strip(), mode="eval")
    return code.strip()


def _passed(run: Run, checked: bool, on_other_inputs: bool) -> Run:
    if run.error is not None:
        if run.error.startswith("StarvedError"):
            raise StarvedError(run.error)
        if lost := re.search(r"^[\w.]*InputLost: (\w+)", run.error, re.MULTILINE):
            raise NotYet(
                f"The check tries other data in `{lost[1]}`. Fill that as the starting cell did."
            )
        if re.match(r"RunTimeoutError|PEError: [^\n]* raised Endless", run.error):
            raise NotYet(ENDLESS)
        if run.error.startswith("DeadlockError"):
            raise NotYet(f"{_AGAIN}, with the PEs in another order, it ended in a deadlock.")
        inputs = " on other inputs" if on_other_inputs else ""
        raise NotYet(f"{_AGAIN}{inputs}, {summary(run.error.partition(': ')[2])}")
    if checked and not run.complete and not run.findings:
        raise NotYet(
            "The checker cannot follow all of your answer, so it cannot be called right. "
            "`%%spmd --check` says what is hidden from it."
        )
    return run


def summary(error: str) -> str:
    """Say why a run failed, with the last line of a cell that it names and with no source."""
    lines = re.findall(r'File "<cell [\d.]+>", line (\d{1,3})\b', error)
    return headline(error) + (f" (line {lines[-1]} of its cell)" if lines else "")
