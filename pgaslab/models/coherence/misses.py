"""Why each miss on one cache line happened: first use, true sharing or false sharing.

As in Hennessy and Patterson, an upgrade counts as a miss. As in Dubois et al., a miss is judged by
all that its PE does with the copy that it brings, and not only by the access that missed.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from pgaslab.models.coherence.protocol import Event

COLD, TRUE, FALSE = "cold", "true sharing", "false sharing"


@dataclass(slots=True)
class Miss:
    """One bus transaction. Later hits may show that it was needed after all."""

    kind: str
    #: For each copy that it invalidated, needlessly so far: the bytes that its PE was using.
    victims: list[int]


@dataclass(slots=True)
class _Copy:
    """One PE's dealings with the line. A set of bytes is the bits of an int."""

    #: The miss that last brought the data, and the last one of any kind.
    fetch: Miss | None = None
    latest: Miss | None = None
    #: The bytes that the PE has used since `latest`.
    used: int = 0
    #: The bytes that others have written since the PE last needed a new value.
    news: int = 0


@dataclass
class Classifier:
    """Follows the accesses to one line."""

    _copies: defaultdict[int, _Copy] = field(default_factory=lambda: defaultdict(_Copy))

    def note(self, pe: int, writing: bool, touched: int, event: Event) -> Miss | None:
        """Take an access to the bytes `touched` and what it caused. Give its miss, if any."""
        copy = self._copies[pe]
        if event.bus:
            victims = [self._copies[other].used for other in event.invalidated]
            copy.latest, copy.used = Miss(FALSE if copy.latest else COLD, victims), 0
            if event.bus != "BusUpgr":
                copy.fetch = copy.latest
        assert copy.fetch is not None and copy.latest is not None
        copy.used |= touched
        if copy.news & touched:
            # The one fetch brought every new value, so the others need no miss of their own.
            copy.news = 0
            _needed(copy.fetch)
        if writing:
            if any(used & touched for used in copy.latest.victims):
                copy.latest.victims = [used for used in copy.latest.victims if not used & touched]
                _needed(copy.latest)
            for other in self._copies.values():
                if other is not copy:
                    other.news |= touched
        return copy.latest if event.bus else None


def _needed(miss: Miss) -> None:
    if miss.kind == FALSE:
        miss.kind = TRUE
