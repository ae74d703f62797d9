"""Which cell set each of a notebook's names, and which are left over from an earlier run of it."""

from __future__ import annotations

import re
import symtable
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

FAILED = "Your cell ended in an error. Mend that first."
CHANGED = "`{}` is left over from a cell that has since changed. Run the cell that sets it."

_FLAGS = re.compile(r"--(?:out|pull)[ =]+(\w+(?:, *\w+)*)")
_STATEMENTS = re.compile(r"^(?:(?:def|class) +(\w+)|(\w+(?: *, *\w+)*) *=(?!=))", re.MULTILINE)


@dataclass
class _Names:
    """The names of the notebook, or those of the PEs."""

    #: The id and the source of the cell that last set each name.
    setters: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    #: The hint for each name whose value is not to be judged.
    stale: dict[str, str] = field(default_factory=dict)

    def note(self, cell: str | None, source: str, failed: bool, were_set: Iterable[str]) -> None:
        for name, (setter, old_source) in self.setters.items():
            if cell is not None and setter == cell:
                if failed or source != old_source:
                    self.stale[name] = FAILED if failed else CHANGED.format(name)
                elif self.stale.get(name) == FAILED:
                    del self.stale[name]
        for name in were_set:
            self.setters[name] = cell, source
            self.stale.pop(name, None)

    def exempt(self, imported: Iterable[str]) -> None:
        """An import is no answer, and several cells may make the same one."""
        for name in imported:
            self.setters.pop(name, None)
            self.stale.pop(name, None)


class History:
    """Follows the cells as they run. A front end that sends no cells' ids shows only failures."""

    def __init__(self) -> None:
        self._notebook, self._pes = _Names(), _Names()
        # Identities, since a reference would keep a lab or a large array alive.
        self._identities: dict[str, int] = {}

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
        first, _, rest = source.lstrip().partition("\n")
        if first.startswith("%%exercise"):
            return
        if first.startswith("%%spmd"):
            meant = set(re.findall(r"\w+", " ".join(_FLAGS.findall(first))))
            assigned, imported = _bound_by(rest)
            self._pes.note(cell, source, failed, () if failed else assigned)
            self._pes.exempt(imported)
            imported = set()
        else:
            meant, imported = _bound_by(source)
            self._pes.note(cell, source, failed, ())
        # `x = 8` may bind the very object that `x` had, so the text has to be read too.
        self._notebook.note(cell, source, failed, rebound if failed else rebound | meant)
        self._notebook.exempt(imported)
        if failed and cell is None:
            self._notebook.stale |= dict.fromkeys((meant - rebound) & names.keys(), FAILED)

    def forget(self, cell: str) -> None:
        """Note that a cell has been deleted."""
        for names in (self._notebook, self._pes):
            names.note(cell, "", False, ())


def _bound_by(source: str) -> tuple[set[str], set[str]]:
    """The names that a cell's text assigns, or seems to, and those that it imports."""
    try:
        symbols = symtable.symtable(source, "<cell>", "exec").get_symbols()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set(re.findall(r"\w+", " ".join(map(" ".join, _STATEMENTS.findall(source))))), set()
    assigned = {each.get_name() for each in symbols if each.is_assigned()}
    return assigned, {each.get_name() for each in symbols if each.is_imported()} - assigned
