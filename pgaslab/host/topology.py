"""Where a hardware thread lies among a host's cores, caches and NUMA nodes."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from pgaslab.host.binding import SYSTEM, read_numbers

UNKNOWN = -1


class Place(NamedTuple):
    """`caches` has a level and a name for each cache, nearest first.

    A cache, like a `core`, is named by the first hardware thread that shares it.
    """

    host: str
    cpu: int = UNKNOWN
    core: int = UNKNOWN
    numa: int = UNKNOWN
    caches: tuple[tuple[int, int], ...] = ()

    @property
    def cache(self) -> int:
        """The last cache before memory."""
        return self.caches[-1][1] if self.caches else UNKNOWN

    @property
    def order(self) -> tuple[int, ...]:
        """Sorts a host's threads so that those which share more are closer."""
        return (self.numa, *(name for _, name in reversed(self.caches)), self.core, self.cpu)

    def shares_with(self, other: Place) -> str:
        """Name the nearest thing that two places have in common."""
        if self.host != other.host:
            return "network"
        parts = {
            "hardware thread": (self.cpu, other.cpu),
            "core": (self.core, other.core),
            **{f"L{k} cache": (name, dict(other.caches).get(k)) for k, name in self.caches},
            "NUMA node": (self.numa, other.numa),
        }
        return next((part for part, (a, b) in parts.items() if a == b != UNKNOWN), "host")


def place_of(host: str, cpu: int, system: Path = SYSTEM) -> Place:
    """Read the place of one of this machine's hardware threads."""
    folder = system / f"cpu/cpu{cpu}"
    caches = {
        min(level): min(sharing)
        for cache in folder.glob("cache/index*")
        if (level := read_numbers(cache / "level"))
        and (sharing := read_numbers(cache / "shared_cpu_list"))
    }
    core = min(read_numbers(folder / "topology/thread_siblings_list"), default=cpu)
    numa = min((int(node.name[4:]) for node in folder.glob("node[0-9]*")), default=UNKNOWN)
    return Place(host, cpu, core, numa, tuple(sorted(caches.items())))
