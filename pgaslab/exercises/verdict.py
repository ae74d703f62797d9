"""Judges an answer by its check, and words the outcome."""

from __future__ import annotations

import ast
import builtins
import html
import linecache
import re
import traceback
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

from pgaslab.engine.edits import pin_builtins
from pgaslab.engine.payloads import register_source
from pgaslab.errors import PgasError, RunTimeoutError, StarvedError
from pgaslab.exercises import scope as scopes
from pgaslab.exercises.checks import Check
from pgaslab.exercises.history import FAILED, History
from pgaslab.exercises.limit import limited
from pgaslab.exercises.rerun import ENDLESS, NotYet, Rerunner, summary
from pgaslab.lab import Lab
from pgaslab.results.run import Run

#: The key, in an output's metadata, under which a verdict is left for `pgaslab mark`.
KEY = "pgaslab-exercise"

_FILE = "<check>"
_LONGEST_HINT = 1500
_STARVED = "The machine is too busy, or an import does not end. Run the check again."
#: The heading and the colour of each outcome. The tints suit a light theme and a dark one.
_STYLES = {
    "right": ("\N{CHECK MARK} Right.", "#2e9e5b"),
    "wrong": ("\N{BALLOT X} Not yet.", "#e08a00"),
    "unanswered": ("\N{WHITE CIRCLE} Not answered yet.", "#8a8f98"),
    "unjudged": ("\N{WHITE CIRCLE} Not judged.", "#8a8f98"),
}


@dataclass(frozen=True)
class Verdict:
    """`outcome` is one of `_STYLES`, and `words` are the hint or the praise."""

    title: str
    outcome: str
    words: str

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        heading, colour = _STYLES[self.outcome]
        words = (
            self.words if len(self.words) <= _LONGEST_HINT else self.words[:_LONGEST_HINT] + " ..."
        )
        marked = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", html.escape(words))
        style = (
            f"border-left:4px solid {colour};background:{colour}1f;padding:6px 10px;"
            "white-space:pre-wrap"
        )
        # The class keeps MathJax away from dollar signs.
        box = f'<div class="tex2jax_ignore" style="{style}"><b>{heading}</b> {marked}</div>'
        data = {"text/plain": f"{heading} {words}".rstrip(), "text/html": box}
        return data, {KEY: {"title": self.title, "outcome": self.outcome, "words": words}}


def judge(
    check: Check, names: Mapping[str, Any], lab: Lab | None = None, history: History | None = None
) -> Verdict:
    """Run `check` among a copy of the notebook's `names`.

    Whatever the answer does, this raises only for an interrupt, or a check that is not Python.
    """
    history = history or History()
    history.begin_check(check.title)
    given: dict[str, Any] = {"rerun": Rerunner(lab, set(history.stale_on_pes))}
    if lab is not None:
        given["lab"] = lab
    scope = scopes.scope_of(check.body, names, history.modules) | given
    # The check's functions may be sent to run among the PEs' names, which are the student's too.
    text = ast.unparse(pin_builtins(ast.parse(check.body, _FILE), but=scope))
    steps, praise = _compiled(text)
    for outcome, words in _obstacles(check.body, scope, names, history):
        return Verdict(check.title, outcome, words)
    # The checker needs the text of those functions. A warning or a traceback would quote it.
    register_source(_FILE, text)
    try:
        with warnings.catch_warnings(action="ignore"), limited(check.timeout, _call_of_answer):
            exec(steps, scope)
            words = eval(praise, scope)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Verdict(check.title, *_explain(error))
    finally:
        linecache.cache.pop(_FILE, None)
    return Verdict(check.title, "right", words if isinstance(words, str) else "")


def _obstacles(
    body: str, scope: Mapping[str, Any], names: Mapping[str, Any], history: History
) -> Iterator[tuple[str, str]]:
    """Give the outcome and the hint for each reason not to run a check at all."""
    used = [k for k in scopes.free_names(body) if k in names and scope.get(k) is names[k]]
    for name in scopes.reached(used, names):
        if name in history.stale and name != "lab":
            yield "wrong", history.stale[name]
    for name in used:
        if names[name] is ...:
            yield "unanswered", f"Replace the `...` that `{name}` is set to."
        if isinstance(names[name], Run) and names[name].error:
            # `--out` keeps a run that failed, whose traffic may look like a right answer's.
            yield "wrong", FAILED
    # The check's functions find on the PEs what the notebook does not have.
    theirs = scopes.names_on_pes(body) | set(scopes.free_names(body)) - {*scope, *dir(builtins)}
    for name in sorted(theirs & history.stale_on_pes.keys()):
        yield "wrong", history.stale_on_pes[name]


def _call_of_answer(frame: FrameType | None) -> FrameType | None:
    """Find the call that the check is making, if that is into the notebook's code."""
    found = None
    while frame is not None and frame.f_code.co_filename != _FILE:
        if frame.f_globals.get("__name__") == "__main__":
            found = frame
        frame = frame.f_back
    return found if frame is not None else None


def _compiled(text: str) -> tuple[Any, Any]:
    """The check's statements, and the expression that ends it."""
    tree = ast.parse(text, _FILE)
    last = ast.parse("None", mode="eval")
    if tree.body and isinstance(final := tree.body[-1], ast.Expr):
        last = ast.Expression(final.value)
        tree.body.pop()
    # Under `python -O` the asserts would go, and every answer would be right.
    return compile(tree, _FILE, "exec", optimize=0), compile(last, _FILE, "eval", optimize=0)


def _explain(error: BaseException) -> tuple[str, str]:
    place = traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, StarvedError):
        return "unjudged", _STARVED
    if isinstance(error, NotYet | RunTimeoutError):
        return "wrong", str(error) if isinstance(error, NotYet) else ENDLESS
    if isinstance(error, NotImplementedError):
        return "unanswered", f"Write `{place.name}`, and run its cell."
    if place.filename == _FILE:
        if isinstance(error, AssertionError):
            return "wrong", str(error)
        if isinstance(error, NameError) and error.name:
            return "unanswered", f"There is no `{error.name}`. Run the cell that sets it."
    where = "Checking your answer" if place.filename == _FILE else _failing_line(error)
    # A run's error goes on to quote the code that the check sent.
    message = summary(str(error)) if isinstance(error, PgasError) else str(error).strip()
    return "wrong", f"{where} raised {type(error).__name__}: {message}".rstrip(": ")


def _failing_line(error: BaseException) -> str:
    """Name the deepest line of the notebook's own code on the way to `error`."""
    where = "Checking your answer"
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "__main__" and frame.f_code.co_filename != _FILE:
            where = f"`{frame.f_code.co_name}`, at line {line} of its cell,"
    return where
