"""A run's marks: the bitmaps that the core sets, and those of the values that have changed.

No call announces a plain NumPy store. So a PE copies its smaller arrays before a traced run touches
them, and whoever reads the marks compares those *baselines* with the heap, at no cost to the run.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, records
from pgaslab.telemetry.tables import BITMAPS, Allocation, Mark, Marks
from pgaslab.telemetry.window import Window

#: The baselines of all of a job's PEs take no more than this.
_ALL_BASELINES = 128 << 20


class Baselines:
    """Takes one PE's baselines, in a job of `n` PEs. The core forgets them as a run begins."""

    def __init__(self, window: Window, n: int) -> None:
        self._window, self._marks = window, window.records["marks"]
        self._most_elements = core.exact_elements(n)
        self._room = min(records.BASELINE_BYTES, _ALL_BASELINES // n)
        self._end = 0
        self._rows: dict[int, int] = {}
        self._spare_rows: list[int] = []

    def begin_run(self) -> None:
        self._end, self._rows, self._spare_rows = 0, {}, []

    @property
    def half_full(self) -> bool:
        """Whether the rest should be left for the arrays that the run will make."""
        return 2 * self._end >= self._room or 2 * len(self._rows) >= records.MAX_BASELINES

    def take(self, id: int, offset: int, nbytes: int, itemsize: int, own: int) -> None:
        """Copy the `own` bytes that this PE has of an allocation, if that is small enough.

        The choice goes by `nbytes`, so that it is the same on every PE.
        """
        if not 0 < nbytes <= min(self._most_elements * itemsize, self._room // 4):
            return
        table, used = self._marks["baselines"], int(self._marks["baselines_used"])
        row = next((row for row in self._spare_rows if table["room"][row] >= nbytes), used)
        if row < used:
            self._spare_rows.remove(row)
        elif used == records.MAX_BASELINES or self._end + nbytes > self._room:
            return
        else:
            table[row] = (0, 0, self._end, nbytes)
            self._end += -(-nbytes // 64) * 64
        first = int(table["first"][row])
        self._marks["copies"][first : first + own] = _heap_bytes(self._window, offset, own)
        table["nbytes"][row], table["allocation"][row] = own, id
        self._marks["baselines_used"], self._rows[id] = max(used, row + 1), row

    def drop(self, id: int) -> None:
        """Forget an allocation, before its memory goes."""
        if (row := self._rows.pop(id, None)) is not None:
            self._marks["baselines"]["allocation"][row] = 0
            self._spare_rows.append(row)


def _heap_bytes(window: Window, offset: int, nbytes: int) -> NDArray[np.uint8]:
    return np.ndarray(nbytes, "u1", window.mapping, window.heap_offset + offset)


def read_marks(
    windows: Sequence[Window],
    allocations: Mapping[int, Allocation],
    written_directly: Collection[tuple[int, int]],
) -> Marks:
    """Read the marks of a host's PEs. The notebook has `written_directly` some (PE, allocation)."""
    # The comparison comes first, so that a put which it sees has been marked when the rest is read.
    parts = [_changes(window, windows, allocations, written_directly) for window in windows]
    return join_marks(parts + [_accesses(window) for window in windows])


def join_marks(parts: Sequence[Marks]) -> Marks:
    tables = [part.bitmaps.copy() for part in parts]
    starts = np.cumsum([0, *(len(part.data) for part in parts)])
    for table, start in zip(tables, starts, strict=False):
        table["first"] += start
    return Marks(
        np.concatenate([np.empty(0, BITMAPS), *tables]),
        np.concatenate([np.empty(0, "u1"), *(part.data for part in parts)]),
        min((part.incomplete_from for part in parts if part.incomplete_from), default=0),
        any(part.watched for part in parts),
        any(part.missed for part in parts),
    )


def _accesses(window: Window) -> Marks:
    own = window.records["marks"]
    raw = own["bitmaps"][: own["bitmaps_used"]].copy()
    table: NDArray[Any] = np.empty(len(raw), BITMAPS)
    table["allocation"], table["peer"] = raw["key"] >> 32, raw["key"] >> 2 & 0xFFFF
    table["pe"], table["kind"] = window.pe, raw["key"] >> 1 & 1
    table["bits"], table["first"] = raw["bits"], 8 * raw["first"]
    table["grain"] = raw["odd"].astype(np.int64) << raw["shift"]
    data = own["words"][: own["words_used"]].view("u1")
    return Marks(
        table, data, int(own["incomplete_from"]), bool(own["watched"]), bool(own["missed"])
    )


def _changes(
    window: Window,
    neighbours: Sequence[Window],
    allocations: Mapping[int, Allocation],
    written_directly: Collection[tuple[int, int]],
) -> Marks:
    rows, data, pe = [], bytearray(), window.pe
    for id, itemsize, changed in _compared(window, allocations):
        if not changed.any():
            rows.append((id, pe, pe, Mark.CHANGED, itemsize, 0, 0))
            continue
        views = (
            w.records["viewed_pes"][id % records.MAX_ALLOCATIONS] for w in neighbours if w.pe != pe
        )
        shared = (pe, id) in written_directly or any(int(each) >> pe % 64 & 1 for each in views)
        rows.append((id, -1 if shared else pe, pe, Mark.CHANGED, itemsize, len(changed), len(data)))
        data += np.packbits(changed, bitorder="little").tobytes()
    return Marks(np.array(rows, BITMAPS), np.frombuffer(data, "u1"))


def _compared(
    window: Window, allocations: Mapping[int, Allocation]
) -> Iterator[tuple[int, int, NDArray[np.bool_]]]:
    """Give each baseline's allocation, its itemsize, and whether each element's bytes differ."""
    own = window.records["marks"]
    table = own["baselines"][: own["baselines_used"]]
    for row, (id, nbytes, first, _) in enumerate(table.tolist()):
        if (block := allocations.get(id)) is None:
            continue
        itemsize = block.array.dtype.itemsize
        word = min(itemsize & -itemsize, 8)
        now = _heap_bytes(window, block.array.offset, nbytes).view(f"u{word}")
        changed = now != own["copies"][first : first + nbytes].view(now.dtype)
        if word < itemsize:
            changed = changed.reshape(-1, itemsize // word).any(axis=1)
        # The PE may have freed the array meanwhile.
        if table["allocation"][row] == id:
            yield id, itemsize, changed
