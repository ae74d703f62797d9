"""What ended each wait for a flag or a lock. Events are named by their rows in the table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.records import WRITES, Op

TAKES = (Op.SET_LOCK, Op.UPC_LOCK, Op.TEST_LOCK, Op.UPC_LOCK_ATTEMPT)
RELEASES = (Op.CLEAR_LOCK, Op.UPC_UNLOCK)


def _grouped(
    events: NDArray[Any], mask: NDArray[np.bool_], keys: list[str], order: str
) -> Iterator[tuple[tuple[int, ...], NDArray[np.intp]]]:
    """Group the rows under `mask` by the columns `keys`, and sort each by `order`."""
    rows = np.flatnonzero(mask)
    if not len(rows):
        return
    rows = rows[np.lexsort([events[name][rows] for name in (order, *keys)])]
    values = events[keys][rows]
    for group in np.split(rows, np.flatnonzero(values[1:] != values[:-1]) + 1):
        yield events[keys][group[0]].item(), group


def flag_causes(events: NDArray[Any], skew: float) -> dict[int, list[int]]:
    """For each wait on a flag, the other PEs' writes that it was the first to wait for.

    Values are not recorded. If a flag had k writes for each wait, each wait needs the next k, so
    that a producer may run ahead. Otherwise it needs all that began before it ended. Two PEs'
    clocks may differ by `skew` seconds.
    """
    causes: dict[int, list[int]] = {}
    waiting = events["op"] == Op.WAIT_UNTIL
    if not waiting.any():
        return causes
    foreign = np.isin(events["op"], WRITES) & (events["pe"] != events["peer"])
    writes = dict(_grouped(events, foreign, ["peer", "allocation"], "start"))
    anywhere = dict(_grouped(events, foreign, ["peer"], "start"))
    first, width = events["offset"], events["width"]
    reach = np.where(width, (events["nbytes"] // np.maximum(width, 1) - 1) * events["stride"], 0)
    lows = first + np.minimum(reach, 0)
    highs = first + np.maximum(reach, 0) + np.where(width, width, events["nbytes"])
    none = np.empty(0, np.intp)
    for key, waits in _grouped(events, waiting, ["pe", "allocation", "offset", "nbytes"], "end"):
        pe, allocation, offset, nbytes = key
        if allocation:
            rows = writes.get((pe, allocation), none)
            rows = rows[(lows[rows] < offset + nbytes) & (highs[rows] > offset)]
        else:
            # A compiled loop that spins does not say on what.
            rows = anywhere.get((pe,), none)
        each, rest = divmod(len(rows), len(waits))
        regular = allocation and not rest
        ends = events["end"][waits] + (skew if regular else 0)
        stops = events["start"][rows].searchsorted(ends, "right")
        if regular:
            stops = np.minimum(stops, each * np.arange(1, len(waits) + 1))
        for wait, start, stop in zip(waits.tolist(), [0, *stops], stops, strict=False):
            causes[wait] = rows[start:stop].tolist()
    return causes


def lock_causes(events: NDArray[Any]) -> dict[int, list[int]]:
    """For each taking of a lock, the release that it followed, if that was another PE's."""
    causes: dict[int, list[int]] = {}
    lock = ["peer", "allocation", "offset"]
    taken = np.isin(events["op"], TAKES) & (events["nbytes"] > 0)
    for _, rows in _grouped(events, taken | np.isin(events["op"], RELEASES), lock, "start"):
        held: dict[int, list[int]] = defaultdict(list)
        holdings = []
        for row, pe in zip(rows.tolist(), events["pe"][rows].tolist(), strict=True):
            if taken[row]:
                held[pe] = [row]
            else:
                # A lock may have been taken in an earlier cell.
                holdings.append((pe, held.pop(pe, []), row))
        holdings += [(pe, take, -1) for pe, take in held.items()]
        for (before, _, release), (pe, take, _) in pairwise(holdings):
            if take and pe != before and release >= 0:
                causes[take[0]] = [release]
    return causes
