"""Judges an answer by its check, and words the outcome."""

from __future__ import annotations

import ast
import builtins
import html
import re
import symtable
import traceback
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pgaslab.exercises.checks import Check
from pgaslab.results.run import Run

#: The key, in an output's metadata, under which a verdict is left for `pgaslab mark`.
KEY = "pgaslab-exercise"

_FILE = "<check>"
_LONGEST_HINT = 1500
#: The heading and the colour of each outcome. The tints suit a light theme and a dark one.
_STYLES = {
    "right": ("\N{CHECK MARK} Right.", "#2e9e5b"),
    "wrong": ("\N{BALLOT X} Not yet.", "#e08a00"),
    "unanswered": ("\N{WHITE CIRCLE} Not answered yet.", "#8a8f98"),
}


@dataclass(frozen=True)
class Verdict:
    """`outcome` is "right", "wrong" or "unanswered", and `words` are the hint or the praise."""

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


def judge(check: Check, names: Mapping[str, Any], failed: Container[Run] = ()) -> Verdict:
    """Run `check` among a copy of `names`. `failed` holds the runs that ended in an error.

    Whatever the answer does, this raises only for an interrupt, or a check that is not Python.
    """
    steps, praise = _compiled(check.body)
    scope = dict(names)
    for name in _free_names(symtable.symtable(check.body, _FILE, "exec")):
        value = scope.get(name)
        if value is ...:
            return Verdict(check.title, "unanswered", f"Replace the `...` that `{name}` is set to.")
        if isinstance(value, Run) and value in failed:
            return Verdict(check.title, "wrong", "Your cell ended in an error. Mend that first.")
    try:
        exec(steps, scope)
        words = eval(praise, scope)
    except (Exception, SystemExit) as error:
        return Verdict(check.title, *_explain(error))
    return Verdict(check.title, "right", words if isinstance(words, str) else "")


def _compiled(body: str) -> tuple[Any, Any]:
    """The check's statements, and the expression that ends it."""
    tree = ast.parse(body, _FILE)
    last = ast.parse("None", mode="eval")
    if tree.body and isinstance(final := tree.body[-1], ast.Expr):
        last = ast.Expression(final.value)
        tree.body.pop()
    # Under `python -O` the asserts would go, and every answer would be right.
    return compile(tree, _FILE, "exec", optimize=0), compile(last, _FILE, "eval", optimize=0)


def _free_names(table: symtable.SymbolTable, own: frozenset[str] | None = None) -> Iterator[str]:
    """The names that a check takes from the notebook."""
    symbols = table.get_symbols()
    if own is None:
        own = frozenset(s.get_name() for s in symbols if s.is_assigned() or s.is_imported())
    for symbol in symbols:
        name = symbol.get_name()
        if symbol.is_global() and name not in own and not hasattr(builtins, name):
            yield name
    for child in table.get_children():
        yield from _free_names(child, own)


def _explain(error: BaseException) -> tuple[str, str]:
    place = traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, NotImplementedError):
        return "unanswered", f"Write `{place.name}`, and run its cell."
    if place.filename == _FILE:
        if isinstance(error, AssertionError):
            return "wrong", str(error)
        if isinstance(error, NameError) and error.name:
            return "unanswered", f"There is no `{error.name}`. Run the cell that sets it."
    where = "Checking your answer" if place.filename == _FILE else _failing_line(error)
    return "wrong", f"{where} raised {type(error).__name__}: {str(error).strip()}".rstrip(": ")


def _failing_line(error: BaseException) -> str:
    """Name the deepest line of the notebook's own code on the way to `error`."""
    where = "Checking your answer"
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "__main__" and frame.f_code.co_filename != _FILE:
            where = f"`{frame.f_code.co_name}`, at line {line} of its cell,"
    return where
