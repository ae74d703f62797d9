"""Tells a compiled stencil from its records, which have its elements and not their order.

A stencil reads each PE a whole number of times for each element that it stores, which reads at
random do not. Its reads begin where its stores do, and the two ranges differ by its reach.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.layouts import affinity_size, index_at
from pgaslab.records import Op
from pgaslab.telemetry.tables import Mark, Trace, Variable

#: A stencil reaches no further than this share of the elements that its loop spans.
_REACH = 1 / 8


@dataclass(frozen=True)
class Stencil:
    """On `lines`, PE `pe` reads at about these distances from what it stores in `guide`."""

    pe: int
    lines: list[int]
    guide: str
    remote: list[int]
    local: list[int]


def stencils(
    trace: Trace, events: NDArray[Any], array: Variable, alike: list[Variable]
) -> Iterator[Stencil]:
    """Try each PE's first compiled loop that reads `array` remotely and stores in one `alike`."""
    guides = {each.allocation: each for each in alike}
    reads = events[(events["allocation"] == array.allocation) & (events["op"] == Op.GET)]
    stores = events[np.isin(events["allocation"], [*guides]) & (events["op"] == Op.LOCAL_PUT)]
    stores = stores[stores["scattered"] != 0]
    compiled = reads[np.isin(reads["end"], stores["end"])]
    for first in compiled[np.unique(compiled["pe"], return_index=True)[1]]:
        # All of a compiled loop's events end together.
        pe, end = int(first["pe"]), first["end"]
        loop, stored = (each[(each["pe"] == pe) & (each["end"] == end)] for each in (reads, stores))
        excerpts = trace.excerpts[trace.excerpts["pe"] == pe]
        began = excerpts["offset"][excerpts["number"] == first["excerpt"]][:1]
        if not len(stored) or not len(began):
            continue
        guide = guides[int(stored["allocation"][0])]
        turns = stored["nbytes"][0] // guide.dtype.itemsize
        counts = np.bincount(loop["peer"], loop["nbytes"]) // array.dtype.itemsize
        own = _ends(trace, guide, pe, pe, Mark.WRITTEN)
        ends = [_ends(trace, array, pe, int(peer), Mark.READ) for peer in np.flatnonzero(counts)]
        if (counts % turns).any() or not all(map(len, [own, *ends])):
            continue
        distances = np.append(ends - own, _index(array, int(first["peer"]), began) - own[0])
        if np.abs(distances).max() <= _REACH * (own[1] - own[0]):
            near = _ends(trace, array, pe, pe, Mark.READ)
            local = (near - own).tolist() if len(near) else [0]
            yield Stencil(pe, loop["line"].tolist(), guide.name, distances.tolist(), local)


def _index(array: Variable, pe: int, offsets: NDArray[Any]) -> NDArray[Any]:
    """The row-by-row indices of the elements at some bytes of a PE's part."""
    assert array.layout is not None
    places = np.minimum(offsets // array.dtype.itemsize, affinity_size(array.layout, pe) - 1)
    return np.asarray(index_at(array.layout, pe - array.layout.owner, places.astype(np.int64)))


def _ends(trace: Trace, array: Variable, pe: int, peer: int, kind: Mark) -> NDArray[Any]:
    """The first and the last of `peer`'s elements that `pe` has marked, if there are any."""
    if (marks := trace.marks) is not None:
        for bitmap in marks.bitmaps[marks.bitmaps["allocation"] == array.allocation]:
            if (bitmap["pe"], bitmap["peer"], bitmap["kind"]) == (pe, peer, kind):
                marked = np.flatnonzero(marks.bits(bitmap)) * bitmap["grain"]
                return _index(array, peer, marked[[0, -1]] if len(marked) else marked)
    return np.empty(0, np.int64)
