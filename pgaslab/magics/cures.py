"""The cure for a cell that ran in the wrong place, or on PEs that lack an earlier cell's names."""

from __future__ import annotations

import operator
import re
import symtable
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from IPython.core.error import UsageError

from pgaslab.core.frames import is_users
from pgaslab.errors import PEError
from pgaslab.lab import current
from pgaslab.magics.inquiry import SPMD

_ADD = "Make `%%spmd` the cell's first line."
_AS_C = "This looks like C. Make `%%spmd --lang c` the cell's first line."
_GIVEN = ("shmem", "upc", "jit", "me", "npes")
_IMPORTS = {"np": "import numpy as np", "pgaslab": "import pgaslab"}
_IN_UPC = ("MYTHREAD", "THREADS")
_C = re.compile(r'^\s*(#\s*include\s*[<"]|(int|void)\s+main\s*\()', re.MULTILINE)
_MAGIC = re.compile(r"^[ \t]*(%*[ \t]*)(spmd|exercise)\b(?![ \t]*[=.(\[,])", re.MULTILINE)
_SENT = re.compile(r"--(?:push|share|scatter)[ =]+([\w, ]+)")
_C_FUNCTION = re.compile(r"^\w[\w \t*]*?(\w+)\s*\([^;{]*\{", re.MULTILINE)


@dataclass(frozen=True)
class _Cell:
    """A `%%spmd` cell that has run, on the PEs whose processes were `pids`."""

    number: int
    text: str
    pids: list[int]

    @property
    def _parts(self) -> tuple[str, str]:
        magic, _, body = self.text.lstrip().partition("\n")
        return magic, body

    @property
    def beginning(self) -> str:
        code = (line for line in self._parts[1].splitlines() if line.strip()[:1] not in ("", "#"))
        return next(code, self._parts[0]).strip()[:60]

    @property
    def makes(self) -> set[str]:
        magic, body = self._parts
        names = set(re.findall(r"\w+", " ".join(_SENT.findall(magic))))
        if "--lang" in magic:
            names |= set(_C_FUNCTION.findall(body)) - {"main"}
        return names | {s.get_name() for s in _globals(body) if s.is_assigned() or s.is_imported()}

    @property
    def needs(self) -> set[str]:
        return {s.get_name() for s in _globals(self._parts[1]) if s.is_referenced()} - self.makes


class Cures:
    """Follows the cells as they run, and after an error says what to do, if it can tell."""

    def __init__(self) -> None:
        #: By their ids, or else their texts. The order of first runs stands for the notebook's.
        self._cells: dict[str, _Cell] = {}

    def after_cell(self, result: Any) -> None:
        if result is None or result.info is None:
            return
        text, lab = result.info.raw_cell, current()
        key, pids = result.info.cell_id or text, [] if lab is None else lab.pids
        error = result.error_before_exec or result.error_in_exec
        if error is not None and (cure := self._cure(error, text, key, pids)):
            print(cure, file=sys.stderr)
        # A cell that has failed is still the one that makes its names, and it has not made them.
        if SPMD.match(text + "\n"):
            self._cells[key] = _Cell(result.execution_count, text, [] if error else pids)

    def _cure(self, error: BaseException, text: str, key: str, pids: list[int]) -> str:
        if isinstance(error, PEError):
            if "raised SyntaxError" in str(error) or "raised IndentationError" in str(error):
                return _AS_C if _is_c(text) else ""
            found = re.search(r"NameError: name '(\w+)' is not defined", str(error))
            if found and found[1] in _IN_UPC:
                return f"Write `upc.{found[1]}`."
            return self._gone(found[1], text, key, pids) if found else ""
        if text.lstrip().startswith(("%%spmd", "%%exercise")):
            return ""
        if isinstance(error, UsageError | SyntaxError | NameError) and (cure := _misplaced(text)):
            return cure
        if isinstance(error, SyntaxError) and _is_c(text):
            return _AS_C
        if isinstance(error, NameError) and error.name:
            return self._on_the_pes(error.name, error)
        if not pids and "current()" in text and "'NoneType'" in str(error):
            return "No lab is running. `%pgas restart` brings the last one back."
        return ""

    def _on_the_pes(self, name: str, error: NameError) -> str:
        """For a name that the notebook lacks."""
        *_, place = traceback.extract_tb(error.__traceback__)
        if not is_users(place.filename):
            return ""
        run_there = _ADD
        if not place.name.startswith("<"):
            run_there = (
                f"Run `{place.name}` there: call it in a cell that begins with "
                f"`%%spmd --push {place.name}`, or give it to `lab.run`."
            )
        if name in _IMPORTS:
            return f"Only the PEs start with `{name}`. {run_there} Or here, `{_IMPORTS[name]}`."
        if name in _IN_UPC:
            return f"It is `upc.{name}`, and only the PEs have it. {run_there}"
        if name in _GIVEN:
            return f"Only the PEs have `{name}`, and this ran in the notebook. {run_there}"
        lab = current()
        held = None if lab is None else lab.look_up(operator.contains, name, timeout=3)
        if any(held) if held else any(name in cell.makes for cell in self._cells.values()):
            return (
                f"`{name}` is a name of the PEs', and this ran in the notebook. {run_there} "
                f"Or fetch it with `%%spmd --pull {name}`."
            )
        return ""

    def _gone(self, name: str, text: str, key: str, pids: list[int]) -> str:
        """Name the cells that made what this one needs, and what those need in their turn."""
        keys, cells = list(self._cells), list(self._cells.values())
        here = keys.index(key) if key in keys else len(keys)
        needs = _Cell(0, text, []).needs if SPMD.match(text) else set()
        wanted, due = [(each, here) for each in (name, *needs)], set[int]()
        for each, user in wanted:
            makers = [k for k, cell in enumerate(cells) if k != here and each in cell.makes]
            before = [k for k in makers if k < user] or makers[:1]
            if not before or (each != name and any(cells[k].pids == pids for k in makers)):
                continue
            if (maker := before[-1]) not in due and cells[maker].pids != pids:
                due.add(maker)
                wanted += [(need, maker) for need in cells[maker].needs]
        if not any(name in cells[k].makes for k in due):
            return ""
        rows = [f"  cell [{cells[k].number}], with `{cells[k].beginning}`" for k in sorted(due)]
        return "\n".join(
            [
                f"These PEs have not run the cell that makes `{name}`. Run, in this order:",
                *rows,
                "and then this cell. JupyterLab's Run menu also has Run All Above Selected Cell.",
            ]
        )


def _is_c(text: str) -> bool:
    return bool(_C.search(text)) and "--lang" not in text


def _misplaced(text: str) -> str:
    """For a cell magic that is not on the first line, or has not just two percent signs."""
    found = _MAGIC.search(text)
    if found is None or ("%" not in found[1] and found[2] != "spmd"):
        return ""
    magic = f"`%%{found[2]}`"
    if text[: found.start()].strip():
        return (
            f"{magic} must be the cell's first line, above even a comment. "
            "Move what is above it below it, or into a cell of its own."
        )
    return f"Write {magic}, with two percent signs and no space, as the cell's first line."


def _globals(source: str) -> Iterator[symtable.Symbol]:
    try:
        tables = [symtable.symtable(re.sub(r"(?m)^[%!].*", "", source), "<cell>", "exec")]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for table in tables:
        tables += table.get_children()
        yield from (symbol for symbol in table.get_symbols() if symbol.is_global())
