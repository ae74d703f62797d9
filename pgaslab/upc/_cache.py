"""The switch for MuPC's software cache, and its counts. The cache itself is in the core."""

from __future__ import annotations

from typing import Any, NamedTuple

from pgaslab import core, runtime
from pgaslab.telemetry.catalogue import Catalogue
from pgaslab.units import parse_size

_SHORTEST_LINE, _LONGEST_LINE = 8, 1 << 20


class CacheCounts(NamedTuple):
    """Remote reads of one variable that the cache served, and that fetched a line."""

    hits: int
    misses: int


# The cache that is on, or was on last.
_latest: list[core.Cache] = []


def _size(value: Any, name: str) -> int:
    try:
        return parse_size(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: {error}") from None


def cache(size: int | str | None = "256K", line: int | str = 1024) -> None:
    """Give this thread a cache of `size` bytes for remote elements, or none if `size` is 0 or None.

    A relaxed read of one remote element then fetches the whole `line` that it lies in, a power of
    two of bytes. The cache is direct-mapped, writes go through it at once, and every
    synchronisation empties it, SHMEM's too. It stays on from cell to cell. Turning it on starts the
    counts of `cache_stats` afresh.
    """
    core.my_pe()
    if size is None or size == 0:
        core.use_cache(None)
        return
    nbytes, length = _size(size, "size"), _size(line, "line")
    if not _SHORTEST_LINE <= length <= _LONGEST_LINE or length & (length - 1):
        raise ValueError(f"line must be a power of two from 8 bytes to 1 MiB, not {line!r}")
    if nbytes < length or nbytes % length:
        raise ValueError(f"size must be a whole number of lines of {length} bytes, not {size!r}")
    _latest[:] = [core.Cache(nbytes // length, length.bit_length() - 1)]
    core.use_cache(_latest[0])


def cache_stats() -> dict[str, CacheCounts]:
    """Give this thread's `hits` and `misses` by variable, since `cache` last turned it on.

    Memory from the allocation routines, and arrays that went in earlier cells, count as "other".
    """
    known = Catalogue(runtime.current().window).allocations()
    counts: dict[str, CacheCounts] = {}
    for allocation, (hits, misses) in (_latest[0].counts if _latest else {}).items():
        name = known[allocation].array.name if allocation in known else "other"
        before = counts.get(name, CacheCounts(0, 0))
        counts[name] = CacheCounts(before.hits + hits, before.misses + misses)
    return counts
