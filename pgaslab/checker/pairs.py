"""The two accesses of a conflict, in an order that does not depend on this run's timing."""

from __future__ import annotations

from dataclasses import dataclass

from pgaslab.checker.sites import Setting, Site
from pgaslab.core._detector import Clash
from pgaslab.records import Trait


@dataclass(frozen=True)
class Pair:
    """If the program has one access begin before the other, that one is `first`."""

    first: Site
    second: Site
    #: The completion stream of each.
    streams: tuple[int, int]
    clash: Clash

    @classmethod
    def of(cls, clash: Clash, setting: Setting) -> Pair:
        second = setting.site(clash.second)
        if clash.first is None:
            return cls(second, second, (0, 0), clash)
        first = setting.site(clash.first)
        if clash.issued or clash.early or _order(first) <= _order(second):
            return cls(first, second, clash.streams, clash)
        return cls(second, first, clash.streams[::-1], clash)

    @property
    def rank(self) -> tuple[object, ...]:
        """Of a finding's pairs, the lowest is the example that is shown."""
        first, second, clash = self.first, self.second, self.clash
        return (first.pe == second.pe, not clash.issued, _order(first), _order(second), clash.owner)


def _order(site: Site) -> tuple[object, ...]:
    return (not site.has(Trait.WRITES), site.pe, site.line, site.op, site.traits)
