"""MESI on a snooping bus, for one cache line. Caches are large enough never to evict."""

from __future__ import annotations

from typing import NamedTuple


class Event(NamedTuple):
    """What one access caused: its `bus` transaction, or "" for a hit; whether a modified copy was
    flushed to memory; and the PEs whose copies were invalidated."""

    bus: str = ""
    flushed: bool = False
    invalidated: tuple[int, ...] = ()


HIT = Event()


def access(states: dict[int, str], pe: int, writing: bool) -> Event:
    """Update a line's `states`: "M", "E" or "S" for each PE that has a valid copy."""
    own = states.get(pe)
    if own is not None and not (writing and own == "S"):
        if writing:
            states[pe] = "M"
        return HIT
    flushed = "M" in states.values()
    if not writing:
        states.update(dict.fromkeys([*states, pe], "S" if states else "E"))
        return Event("BusRd", flushed)
    others = tuple(sorted(states.keys() - {pe}))
    states.clear()
    states[pe] = "M"
    return Event("BusUpgr" if own else "BusRdX", flushed, others)
