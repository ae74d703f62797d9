"""Which cell set each of a notebook's names, and which are left over from an earlier run of it."""

from __future__ import annotations

import re
import symtable
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple

FAILED = "Your cell ended in an error. Mend that first."
CHANGED = "`{}` is left over from a cell that has since changed. Run the cell that sets it."
_FLAG_LOST = "`{}` is left over from an earlier run. Put `{}` back on your cell's first line."

_FLAGS = re.compile(r"--(?:out|pull|gather)[ =]+(\w+(?:, *\w+)*)")
_STAR_IMPORTS = re.compile(r"\bfrom +([\w.]+) +import *\*")
_IN_C = re.compile(r"\s--lang[ =]+c\b")
_C_FUNCTIONS = re.compile(r"^(?!static\b)\w[\w *]*?(\w+) *\([^;{}]*\)\s*\{", re.MULTILINE)
_STATEMENTS = re.compile(r"^(?:(?:def|class) +(\w+)|(\w+(?: *, *\w+)*) *=(?!=))", re.MULTILINE)

#: The share of its words that a cell with no id has in common with one that it is an edit of.
_ALIKE = 0.6


class _Text(NamedTuple):
    """What a cell's source assigns and imports, and what it may set in ways that cannot be read."""

    source: str
    assigned: Set[str] = frozenset()
    imported: Set[str] = frozenset()
    perhaps: Set[str] = frozenset()


@dataclass
class _Names:
    """The names of the notebook, or those of the PEs."""

    #: The id and the source of the cell that last set each name.
    setters: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: The hint for each name whose value is not to be judged.
    stale: dict[str, str] = field(default_factory=dict)

    def note(self, cell: str, text: _Text, failed: bool, were_set: Iterable[str]) -> None:
        source = text.source
        for name, (setter, old_source) in self.setters.items():
            if setter == cell:
                if failed or (source != old_source and name not in text.perhaps):
                    self.stale[name] = FAILED if failed else _changed(name, old_source, source)
                elif self.stale.get(name) == FAILED or name in text.perhaps:
                    self.stale.pop(name, None)
        for name in were_set:
            self.setters[name] = cell, source
            self.stale.pop(name, None)
        # An import is no answer, and several cells may make the same one.
        for name in text.imported:
            self.setters.pop(name, None)
            self.stale.pop(name, None)


class History:
    """Follows the cells as they run.

    If the front end sends no cells' ids, a cell's text stands for its id. An edit can then only be
    told from another cell by its likeness, and by the student's going back to a check.
    """

    def __init__(self) -> None:
        self._notebook, self._pes = _Names(), _Names()
        # Identities, since a reference would keep a lab or a large array alive.
        self._identities: dict[str, int] = {}
        #: The first module that each name has stood for.
        self.modules: dict[str, ModuleType] = {}
        self._has_ids = False
        self._latest = ""
        #: For each check, the texts that have run just before it, and their edits.
        self._answers: defaultdict[str, set[str]] = defaultdict(set)
        #: Since the last check: for each text, what seems an edit of it, and whether that failed.
        self._edits: dict[str, tuple[str, bool]] = {}

    @property
    def stale(self) -> Mapping[str, str]:
        """The notebook's stale names, each with its hint."""
        return self._notebook.stale

    @property
    def stale_on_pes(self) -> Mapping[str, str]:
        return self._pes.stale

    def note(self, cell: str | None, source: str, failed: bool, names: Mapping[str, Any]) -> None:
        """Note that a cell has run, and left the notebook with `names`."""
        before, self._identities = self._identities, {k: id(v) for k, v in list(names.items())}
        rebound = {name for name, now in self._identities.items() if before.get(name) != now}
        for name in rebound:
            if type(names.get(name)) is ModuleType:
                self.modules.setdefault(name, names[name])
        self._has_ids |= cell is not None
        if source.lstrip().startswith("%%exercise"):
            return
        if not self._has_ids:
            self._note_likeness(source, failed)
        here, there = _texts(source)
        key = source if cell is None else cell
        self._pes.note(key, there, failed, () if failed else there.assigned)
        # `x = 8` may bind the very object that `x` had, so the text has to be read too.
        self._notebook.note(key, here, failed, rebound if failed else rebound | here.assigned)
        if failed and cell is None:
            self._notebook.stale |= dict.fromkeys((here.assigned - rebound) & names.keys(), FAILED)

    def _note_likeness(self, source: str, failed: bool) -> None:
        self._latest = source
        self._edits.pop(source, None)
        known = {
            cell: _likeness(cell, source)
            for names in (self._notebook, self._pes)
            for name, (cell, _) in names.setters.items()
            if cell == source or names.stale.get(name) in (None, FAILED)
        }
        if known and source not in known:
            old = max(known, key=known.__getitem__)
            if known[old] >= _ALIKE:
                self._edits[old] = source, failed

    def begin_check(self, title: str) -> None:
        """Accept the edits of this check's answer. Run All, which comes to it once, makes none."""
        answers = self._answers[title]
        for old, (source, failed) in self._edits.items():
            if old in answers:
                answers.add(source)
                for names, text in zip((self._notebook, self._pes), _texts(source), strict=True):
                    names.note(old, text, failed, ())
        answers.add(self._latest)
        self._edits.clear()

    def forget(self, cell: str) -> None:
        """Note that a cell has been deleted."""
        for names in (self._notebook, self._pes):
            names.note(cell, _Text(""), False, ())


def _texts(source: str) -> tuple[_Text, _Text]:
    """What a cell does in the notebook, and what on the PEs."""
    first, _, rest = source.lstrip().partition("\n")
    if first.startswith("%%spmd"):
        there = _Text(rest, {*_C_FUNCTIONS.findall(rest)}) if _IN_C.search(first) else _read(rest)
        return _Text(source, _words(_FLAGS.findall(first))), there
    return _read(source), _Text(source)


def _likeness(one: str, other: str) -> float:
    a, b = (Counter(re.findall(r"\w+", text)) for text in (one, other))
    return 2 * (a & b).total() / max((a + b).total(), 1)


def _changed(name: str, old: str, new: str) -> str:
    if old.lstrip().startswith("%%spmd") and new.lstrip().startswith("%%spmd"):
        for flag in _FLAGS.finditer(old.lstrip().partition("\n")[0]):
            if name in _words([flag[1]]):
                return _FLAG_LOST.format(name, flag[0])
    return CHANGED.format(name)


def _read(source: str) -> _Text:
    modules = (sys.modules.get(name) for name in _STAR_IMPORTS.findall(source))
    starred = {name for module in modules for name in dir(module)}
    try:
        symbols = symtable.symtable(source, "<cell>", "exec").get_symbols()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # It has a mistake, or a magic.
        assigned = _words(map(" ".join, _STATEMENTS.findall(source)))
        return _Text(source, assigned, perhaps=starred | _words([source]))
    assigned = {each.get_name() for each in symbols if each.is_assigned()}
    imported = {each.get_name() for each in symbols if each.is_imported()}
    return _Text(source, assigned, imported - assigned, starred)


def _words(texts: Iterable[str]) -> set[str]:
    return set(re.findall(r"\w+", " ".join(texts)))


def assigned_by(source: str) -> Set[str]:
    """The notebook's names that a cell's text assigns."""
    first = source.lstrip().partition("\n")[0]
    return _words(_FLAGS.findall(first)) if first.startswith("%%") else _read(source).assigned


def assigned_on_pes(source: str) -> Set[str]:
    first, _, rest = source.lstrip().partition("\n")
    return _read(rest).assigned if first.startswith("%%spmd") and "--lang" not in first else set()


def set_by(source: str) -> set[str]:
    """The names that a cell's text sets, in the notebook or on the PEs, or the file it writes."""
    first, _, rest = source.lstrip().partition("\n")
    if first.startswith("%%writefile"):
        return set(first.split()[-1:])
    if not first.startswith("%%"):
        first, rest = "", source
    text = _read(rest)
    return {*_words(_FLAGS.findall(first)), *text.assigned, *text.imported}
