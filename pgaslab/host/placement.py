"""Which PE is on which host."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Placement:
    """PE `pe` is on the host named `names[hosts[pe]]`. Hosts are numbered by their first PEs."""

    hosts: tuple[int, ...]
    names: tuple[str, ...]

    @property
    def n(self) -> int:
        return len(self.hosts)

    def pes_of(self, host: int) -> list[int]:
        return [pe for pe, where in enumerate(self.hosts) if where == host]

    def name_of(self, pe: int) -> str:
        return self.names[self.hosts[pe]]


def number_pes(hosts_of_ranks: Sequence[Hashable]) -> list[int]:
    """List the ranks in the order of their PEs.

    A team's PEs are evenly spaced, and a host is a team. So ranks keep their numbers if they were
    dealt out in blocks or in turn, and are otherwise numbered host by host.
    """
    groups: dict[Hashable, list[int]] = {}
    for rank, host in enumerate(hosts_of_ranks):
        groups.setdefault(host, []).append(rank)
    if all(len({b - a for a, b in pairwise(ranks)}) <= 1 for ranks in groups.values()):
        return list(range(len(hosts_of_ranks)))
    return [rank for ranks in groups.values() for rank in ranks]
