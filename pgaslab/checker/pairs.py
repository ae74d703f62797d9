"""The two accesses of a conflict, in an order that does not depend on this run's timing."""

from __future__ import annotations

from dataclasses import dataclass

from pgaslab.checker.sites import Site, Symbols
from pgaslab.core._detector import Conflict
from pgaslab.records import CheckFlag


@dataclass(frozen=True)
class Pair:
    """If the program has one access begin before the other, that one is `first`."""

    first: Site
    second: Site
    #: The number of each one's context.
    contexts: tuple[int, int]
    conflict: Conflict

    @classmethod
    def of(cls, conflict: Conflict, symbols: Symbols) -> Pair:
        second = symbols.site(conflict.second)
        if conflict.first is None:
            return cls(second, second, (0, 0), conflict)
        first = symbols.site(conflict.first)
        if conflict.issued or conflict.early or _order(first) <= _order(second):
            return cls(first, second, conflict.contexts, conflict)
        return cls(second, first, conflict.contexts[::-1], conflict)

    @property
    def rank(self) -> tuple[object, ...]:
        """Of a finding's pairs, the lowest is the example that is shown."""
        first, second, conflict = self.first, self.second, self.conflict
        return (
            first.pe == second.pe,
            not conflict.issued,
            _order(first),
            _order(second),
            conflict.owner,
        )


def _order(site: Site) -> tuple[object, ...]:
    return (not site.has(CheckFlag.WRITES), site.pe, site.line, site.op, site.flags)
