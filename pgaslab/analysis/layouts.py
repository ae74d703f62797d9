"""A layout that fits a shared array's accesses badly, and the block size that would fit them.

Other layouts are tried on the recorded accesses in two ways. Either each thread would make the
same accesses again, or the loop follows affinity, and an access would be made by whoever then
owned the element that its iteration is about.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.analysis.constructs import is_op
from pgaslab.analysis.stencils import stencils
from pgaslab.analysis.traffic import MIN_CALLS, Traffic
from pgaslab.analysis.wording import Advice, advice, name_places, quoted
from pgaslab.layouts import Layout, affinity_size, describe, index_at, locate, squarest_grid
from pgaslab.records import WRITES
from pgaslab.telemetry.tables import Mark, Variable, name_pes

#: Another layout must make this share of all accesses local, and this much more than are now.
_MIN_LOCAL_SHARE, _MIN_GAIN = 0.6, 0.25
_TRIED_ACCESSES = 20_000
_ARRAYS = 8
_NEIGHBOURS = 26


@dataclass(frozen=True)
class _Accesses:
    """Thread `pe` touched element `index`, in an iteration about element `about`, or -1."""

    pe: NDArray[Any]
    index: NDArray[Any]
    about: NDArray[Any]

    def local_share(self, layout: Layout, following: bool = False) -> float:
        threads = self.pe
        if following:
            threads = np.where(self.about < 0, -1, locate(layout, np.maximum(self.about, 0))[0])
        return float(np.mean(locate(layout, self.index)[0] == threads))


def layouts(traffic: Traffic) -> Iterator[Advice]:
    """Find the shared arrays that another block size would have kept mostly local."""
    arrays = {
        id: block.array
        for id, block in traffic.trace.allocations.items()
        if block.array.layout and block.array.layout.size >= 2 * block.array.layout.threads
    }
    remote = traffic.remote[traffic.remote["allocation"].isin(arrays)]
    for id in remote.groupby("allocation")["cost"].sum().nlargest(_ARRAYS).index:
        array, rows = arrays[id], remote[remote["allocation"] == id]
        load = rows["count"].sum() + rows["nbytes"].sum() / traffic.link.threshold
        if load < MIN_CALLS or (cost := traffic.cost(rows)) < traffic.least:
            continue
        assert array.layout is not None
        accesses, guides = _accesses(traffic, array, arrays)
        if not len(accesses.pe):
            continue
        now = accesses.local_share(array.layout)
        best, share, following = _best(array.layout, accesses)
        if share < max(_MIN_LOCAL_SHARE, now + _MIN_GAIN):
            continue
        counts, places = rows.groupby("pe")["count"].sum(), traffic.places(rows)
        pes = counts[counts >= counts.max() / 4].index.tolist()
        problem = (
            f"The layout of {quoted(array.name)}, {describe(array.layout)}, fits its use badly: "
            f"only {now:.0%} of the accesses were local, and {name_pes(pes)} made "
            f"{counts.sum():,} remote ones{name_places(places)}."
        )
        option = f"block={best.block}" + (f", grid={best.grid}" if best.grid else "")
        names = " and ".join(
            map(quoted, dict.fromkeys([array.name, *(guides if following else ())]))
        )
        cure = f"Allocate {names} with {option}"
        if following:
            cure += ", and let the loop follow its affinity"
        cure += f": {share:.0%} would then be local."
        saving = cost * (share - now) / (1 - now)
        yield replace(
            advice("layout", saving, pes, places, problem, cure, array.name), block=best.block
        )


def _indices(array: Variable, events: NDArray[Any], within: Any = 0) -> NDArray[Any]:
    """The row-by-row index of the element `within` bytes after each event's offset, or -1."""
    layout, peers = array.layout, events["peer"].astype(np.int64)
    assert layout is not None
    offsets = (events["offset"] + within) // array.dtype.itemsize
    sizes = np.array([affinity_size(layout, pe) for pe in range(layout.threads)])
    known = (offsets >= 0) & (offsets < sizes[peers])
    indices = np.full(len(events), -1)
    indices[known] = index_at(layout, peers[known] - layout.owner, offsets[known])
    return indices


def _draw_bytes(
    traffic: Traffic, array: Variable, events: NDArray[Any], random: np.random.Generator
) -> NDArray[Any]:
    """Draw one of the bytes that each event moved, counting from its offset.

    A scattered event gives its pieces as evenly spaced, and some layout would fit that spacing by
    chance. So its byte is one that the PE is marked as having touched, or else any in its reach.
    """
    width = np.where(events["width"], events["width"], events["nbytes"]).astype(np.int64)
    pieces, rest = divmod(random.integers(events["nbytes"]), width)
    drawn: NDArray[Any] = pieces * events["stride"] + rest
    # Its stride was rounded down to whole pieces.
    reach = events["nbytes"] // width * (np.where(events["width"], events["stride"], width) + width)
    room = traffic.trace.allocations[array.allocation].nbytes - events["offset"]
    reach, scattered = np.clip(reach, 1, np.maximum(room, 1)), events["scattered"] != 0
    drawn[scattered] = random.integers(reach[scattered])
    if (marks := traffic.trace.marks) is None or not scattered.any():
        return drawn
    kinds = np.where(is_op(events["op"], *WRITES), Mark.WRITTEN, Mark.READ)
    for bitmap in marks.bitmaps[marks.bitmaps["allocation"] == array.allocation]:
        own = scattered & (events["pe"] == bitmap["pe"]) & (events["peer"] == bitmap["peer"])
        own = np.flatnonzero(own & (kinds == bitmap["kind"]))
        grain, offsets = bitmap["grain"], events["offset"][own]
        marked = np.flatnonzero(marks.bits(bitmap)) * grain
        low, high = marked.searchsorted([offsets - grain + 1, offsets + reach[own]])
        some = high > low
        picked = marked[random.integers(low[some], high[some])]
        drawn[own[some]] = picked + random.integers(grain, size=len(picked)) - offsets[some]
    return drawn


def _accesses(
    traffic: Traffic, array: Variable, arrays: dict[int, Variable]
) -> tuple[_Accesses, list[str]]:
    """Draw accesses at random, each as likely as it is costly.

    Also name the arrays whose affinity the loop seems to follow.
    """
    events, random = traffic.events, np.random.default_rng(0)
    assert array.layout is not None
    own = np.flatnonzero(events["allocation"] == array.allocation)
    own = own[events["nbytes"][own] > 0]
    if len(own):
        weights = 1 + events["nbytes"][own] / traffic.link.threshold
        # A compiled loop has one event for many calls.
        calls = traffic.totals["count"][traffic.totals["allocation"] == array.allocation].sum()
        if calls > 2 * len(own) and not traffic.trace.dropped:
            weights = events["nbytes"][own] / array.dtype.itemsize
        if len(own) > _TRIED_ACCESSES or weights.max() > 1.5:
            own = random.choice(own, _TRIED_ACCESSES, p=weights / weights.sum())
    index = _indices(array, events[own], _draw_bytes(traffic, array, events[own], random))
    own, index = own[index >= 0], index[index >= 0]
    # A trace has no loop indices. An access's iteration is taken to be that of the local element
    # which the thread touches just before or after it, whichever has the nearer index.
    alike = [
        each for each in arrays.values() if each.layout and each.layout.shape == array.layout.shape
    ]
    held = np.full(len(events), -1)
    local = events["pe"] == events["peer"]
    for each in [*alike[:_ARRAYS], array]:
        which = local & (events["allocation"] == each.allocation)
        which &= events["nbytes"] == each.dtype.itemsize
        held[which] = _indices(each, events[which])
    anchors, about, guides = np.flatnonzero(held >= 0), np.full(len(own), -1), []
    if len(anchors) and len(own):
        after = anchors.searchsorted(own)
        near = anchors[np.clip([after, after - 1], 0, len(anchors) - 1)]
        near = near[np.abs(held[near] - index).argmin(axis=0), np.arange(len(own))]
        fits = (events["pe"][near] == events["pe"][own]) & (np.abs(near - own) <= 32)
        # Only neighbours at a few fixed distances, as in a stencil, would move with it.
        far, few = ~local[own], int(np.clip(len(np.unique(index)) // 8, 2, _NEIGHBOURS))
        distances = np.unique((index - held[near])[fits & far], return_counts=True)[1]
        fits &= np.sort(distances)[-few:].sum() >= 0.8 * far.sum()
        about = np.where(fits, held[near], -1)
        guides = [arrays[id].name for id in np.unique(events["allocation"][near[fits]]).tolist()]
    for loop in stencils(traffic.trace, events, array, alike[:_ARRAYS]):
        here = np.isin(events["line"][own], loop.lines) & (events["pe"][own] == loop.pe)
        steps = [random.choice(each, here.sum()) for each in (loop.local, loop.remote)]
        moved = index[here] - np.where(local[own][here], *steps)
        about[here] = np.where((moved >= 0) & (moved < array.layout.size), moved, -1)
        guides.append(loop.guide)
    return _Accesses(events["pe"][own].astype(np.int64), index, about), guides


def _best(layout: Layout, accesses: _Accesses) -> tuple[Layout, float, bool]:
    """Give the first of the layouts that do about best, its share, and how it was tried."""
    # A loop that one thread runs has no affinity to follow.
    parallel = np.bincount(accesses.pe).max() < 0.9 * len(accesses.pe)
    tried = [
        (other, accesses.local_share(other, following), following)
        for following in ((False, True) if parallel else (False,))
        for other in _candidates(layout, accesses)
    ]
    most = max(share for _, share, _ in tried)
    return next(each for each in tried if each[1] >= most - 0.002)


def _candidates(layout: Layout, accesses: _Accesses) -> list[Layout]:
    """The usual layouts, and those that the accesses suggest. All of them use every thread."""
    shape, threads = layout.shape, layout.threads
    row, longest = math.prod(shape[1:]), -(-layout.size // threads)
    by_rows = row * -(-shape[0] // threads)
    blocks = [by_rows, longest, layout.size // threads, 1, row, -(-shape[-1] // threads)]
    # The lengths of the runs of elements that one thread used, and where the threads' runs begin.
    order = np.argsort(accesses.index)
    index, pe = accesses.index[order], accesses.pe[order]
    lengths, counts = np.unique(np.diff(index[np.diff(pe, prepend=-1) != 0]), return_counts=True)
    blocks += lengths[np.argsort(-counts)[:3]].tolist()
    pes, firsts = np.unique(pe, return_index=True)
    blocks += [round(index[first] / each) for each, first in zip(pes, firsts, strict=True) if each][
        -2:
    ]
    blocks += [unit << k for unit in {1, row} for k in range(longest.bit_length())]
    most = by_rows if shape[0] >= threads else longest
    found = [Layout(shape, threads, int(b)) for b in dict.fromkeys(blocks) if 0 < b <= most]
    if len(shape) > 1:
        for grid in (squarest_grid(threads, len(shape)), (*[1] * (len(shape) - 1), threads)):
            tile = tuple(-(-extent // across) for extent, across in zip(shape, grid, strict=True))
            found.append(Layout(shape, threads, tile, grid))
    return found
