"""Asking about the names on the PEs, without a `Run` and without waiting behind one."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from IPython.utils.tokenutil import token_at_cursor

from pgaslab.engine import lookup
from pgaslab.errors import did_you_mean
from pgaslab.lab import current
from pgaslab.telemetry.tables import Variable, name_pes

#: How long the PEs get to answer, before the notebook answers from what it knows itself.
PATIENCE_SECONDS = 3.0
SPMD = re.compile(r"\s*%%spmd\b.*\n")

_QUESTION = re.compile(r"^(?:(\?\??)([\w.]+)|([\w.]+)(\?\??))[ \t]*$", re.MULTILINE)
# Reading these in the notebook would attach its process to a new job of one PE.
_ONLY_ON_A_PE = ("upc.MYTHREAD", "upc.THREADS")


def arrays() -> dict[str, Variable]:
    """The symmetric arrays by name. They can be read while the PEs are busy or dead."""
    return {} if (lab := current()) is None else lab.status.arrays()


def members(path: str, prefix: str, call: str, history: Iterable[str]) -> dict[str, str]:
    """`lookup.members`, of all PEs together. `history` is the notebook's earlier cells."""
    answers = _ask(lookup.members, path, prefix, call)
    if answers is None:
        names: dict[str, Any] = dict.fromkeys(() if path else _defined_in(history))
        names |= _predefined()
        for name, array in arrays().items():
            names[name] = np.empty(0) if array.layout is None else names["upc"].SharedArray
        answers = [_guess(lookup.members, names, path, prefix, call)]
    return {name: kind for each in answers for name, kind in (each or {}).items()}


def describe(path: str, with_source: bool = False) -> str | None:
    """The help on `path` from the first PE that has it, or None."""
    answers = _ask(lookup.description, path, with_source)
    if answers is None:
        names = {k: v for k, v in _predefined().items() if k not in ("me", "npes")}
        answers = [_guess(lookup.description, names, path, with_source)]
    text = next(filter(None, answers), None)
    if text is None or all(each == text for each in answers):
        return text
    return f"On {name_pes([pe for pe, each in enumerate(answers) if each == text])}: {text}"


def take_questions(cell: str) -> tuple[str, list[tuple[str, bool]]]:
    """Blank out lines such as `shmem.put?`. Also give each one's name, and whether it had `??`."""
    asked = [(b or c, len(a or d) == 2) for a, b, c, d in _QUESTION.findall(cell)]
    if asked:
        try:
            ast.parse(cell)
        except (SyntaxError, ValueError):
            return _QUESTION.sub("", cell), asked
    return cell, []


def reply_to(path: str, with_source: bool) -> str:
    """What a question in a cell prints."""
    if text := describe(path, with_source):
        return text
    lab = current()
    if lab is None or lab.status.state != "ready":
        state = "no lab is running" if lab is None else f"the lab is {lab.status.state}"
        return f"Cannot ask the PEs about `{path}`: {state}."
    owner, _, name = path.rpartition(".")
    return f"The PEs have no `{path}`.{did_you_mean(name, members(owner, '', '', ()))}"


def extend_inspection(kernel: Any) -> None:
    """Have Shift+Tab in a `%%spmd` cell ask the PEs. IPython has no hook that sees the cell."""

    def do_inspect(
        code: str, cursor_pos: int, detail_level: int = 0, *rest: Any, **more: Any
    ) -> Any:
        if (magic := SPMD.match(code)) and cursor_pos >= magic.end():
            name = token_at_cursor(code[magic.end() :], cursor_pos - magic.end())
            if text := describe(name, detail_level > 0):
                return {"status": "ok", "found": True, "data": {"text/plain": text}, "metadata": {}}
        return type(kernel).do_inspect(kernel, code, cursor_pos, detail_level, *rest, **more)

    kernel.do_inspect = do_inspect


def _ask(question: Callable[..., Any], *arguments: Any) -> list[Any] | None:
    """Each PE's answer, or None if they cannot give one now."""
    lab = current()
    return None if lab is None else lab.look_up(question, *arguments, timeout=PATIENCE_SECONDS)


def _guess(question: Callable[..., Any], names: lookup.Names, path: str, *arguments: Any) -> Any:
    asked = [path, *arguments]
    if any(str(each).startswith(_ONLY_ON_A_PE) for each in asked):
        return None
    return lookup.answer(question, names, *asked)


def _predefined() -> dict[str, Any]:
    # Late, since the notebook has no other need of `shmem`, `upc` and the compiler.
    from pgaslab.engine.namespace import given_names

    return given_names(0, 0)


def _defined_in(cells: Iterable[str]) -> list[str]:
    names = []
    for cell in cells:
        if magic := SPMD.match(cell):
            with suppress(SyntaxError, ValueError):
                symbols = symtable.symtable(cell[magic.end() :], "cell", "exec").get_symbols()
                names += [s.get_name() for s in symbols if s.is_assigned() or s.is_imported()]
    return names
