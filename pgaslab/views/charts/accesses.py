"""Who read and wrote which bytes of an array, and what of that a run could not see."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.analysis.constructs import is_op
from pgaslab.records import READS, WRITES
from pgaslab.telemetry.tables import EVENTS, Allocation, Mark, Marks, Trace, name_pes
from pgaslab.units import counted
from pgaslab.views.chart import Alert
from pgaslab.views.narrowing import Rows, first_or_last, mask_of, matcher
from pgaslab.views.source import Tables

#: The PE of a plain store that may be the owner's, another's by a pointer, or the notebook's.
UNKNOWN = -1
MAX_EVENTS = 1 << 18

#: PE `pe` touched `nbytes` of PE `peer`'s copy, in the pieces that these fields of an event give.
STRETCHES = np.dtype(
    [(name, EVENTS[name]) for name in ("pe", "peer", "offset", "nbytes", "stride", "width")]
)


@dataclass(frozen=True)
class Accesses:
    """The stretches of an array that were `written` and `read`.

    `no_write` and `no_read` are all that can be said of an element that is in none of them.
    """

    written: Rows
    read: Rows
    no_write: str
    no_read: str
    notes: tuple[str, ...] = ()

    @property
    def unmarked(self) -> str:
        """The same for a legend."""
        if self.no_write == self.no_read:
            return self.no_write
        return (
            f"none seen; plain {'reads' if self.no_write == _UNCHANGED else 'ones'} not looked for"
        )


_UNCHANGED = "none seen"
NOTHING_KNOWN = Accesses(np.empty(0, STRETCHES), np.empty(0, STRETCHES), "not known", "not known")


def accesses_of(tables: Tables, block: Allocation) -> Accesses:
    """Find the accesses to an array that are in the tables' focus."""
    trace, focus = tables.trace, tables.focus
    if trace is None:
        return NOTHING_KNOWN
    if not trace.traced:
        note = "The run was not traced, so writers and readers are not marked."
        return replace(NOTHING_KNOWN, notes=(note,))
    if trace.marks is None:
        return _from_events(tables, trace, block, "This run was saved without its marks")
    if focus.op is not None or focus.phase is not None:
        return _from_events(tables, trace, block, "Marks have no phase or operation")
    found = _from_marks(trace.marks, block, tables.n)
    if focus.pe is None:
        return found
    written, read = (each[each["pe"] == focus.pe] for each in (found.written, found.read))
    return replace(found, written=written, read=read)


def name_accessors(pes: list[int], noun: str = "PE") -> str:
    """Name some PEs, among which may be `UNKNOWN`."""
    known = [pe for pe in pes if pe != UNKNOWN]
    names = [name_pes(known).replace("PE", noun)] if known else []
    return " and ".join(names + ([f"an unknown {noun}"] if UNKNOWN in pes else []))


def list_accessors(marks: NDArray[np.bool_]) -> list[int]:
    """List the PEs that are set in a row which has an entry for each, and a last for `UNKNOWN`."""
    return [UNKNOWN if pe == len(marks) - 1 else pe for pe in np.flatnonzero(marks).tolist()]


def _from_marks(marks: Marks, block: Allocation, n: int) -> Accesses:
    bitmaps = marks.bitmaps[marks.bitmaps["allocation"] == block.id]
    read, written, compared = (bitmaps[bitmaps["kind"] == kind] for kind in Mark)
    incomplete = 0 < marks.incomplete_from <= block.id
    writes = [_stretches(row, marks.bits(row)) for row in written]
    for row in compared[compared["bits"] > 0]:
        # What no call wrote and yet has changed, a plain store wrote.
        changed = marks.bits(row)
        for other in written[written["peer"] == row["peer"]]:
            bits = marks.bits(other)
            changed &= ~bits[
                np.minimum(np.arange(len(changed)) * row["grain"] // other["grain"], len(bits) - 1)
            ]
        writes.append(_stretches(row, changed))
        if incomplete:
            writes[-1]["pe"] = UNKNOWN
    stretches = _joined(writes), _joined([_stretches(row, marks.bits(row)) for row in read])
    no_write, no_read, notes = _unseen(marks, block, len(compared) == n, n)
    if incomplete:
        no_write = no_read = "not known"
        notes.insert(
            0, Alert("Some accesses are not marked: tracing was paused, or had no more room.")
        )
    if UNKNOWN in stretches[0]["pe"]:
        notes.append(
            "A changed value does not tell who stored it, if another PE has a pointer to it or the "
            "notebook has written."
        )
    if (grain := int(bitmaps["grain"].max(initial=0)) // block.array.dtype.itemsize) > 1:
        notes.append(f"Marks are by bins of {grain:,} of a PE's elements.")
    return Accesses(*stretches, no_write, no_read, tuple(notes))


def _unseen(marks: Marks, block: Allocation, compared: bool, n: int) -> tuple[str, str, list[str]]:
    """Give the words for an element with no mark of a write, of a read, and the note on those."""
    if marks.watched and not marks.missed:
        return "none", "none", []
    if marks.watched:
        note = "Some plain accesses could not be watched: --check says where."
        return "none seen", "none seen", [Alert(note)]
    no_read = "none seen; plain reads were not looked for"
    if compared:
        note = "Plain stores are marked if they changed a value. --watch sees reads too."
        return _UNCHANGED, no_read, [note]
    most, why = core.exact_elements(n), "the room for comparing went to other arrays"
    if not block.live:
        why = "the array has been freed"
    elif math.prod(block.array.shape) > most:
        why = f"a PE has over {most:,} elements"
    note = f"Plain stores and reads were not looked for: {why}. --watch sees them."
    return "none seen; plain stores were not looked for", no_read, [note]


def _stretches(bitmap: Any, bits: NDArray[np.bool_]) -> Rows:
    edges = np.flatnonzero(np.diff(bits, prepend=False, append=False)) * bitmap["grain"]
    rows: Rows = np.zeros(len(edges) // 2, STRETCHES)
    rows["pe"], rows["peer"] = bitmap["pe"], bitmap["peer"]
    rows["offset"], rows["nbytes"] = edges[::2], edges[1::2] - edges[::2]
    return rows


def _joined(parts: list[Rows]) -> Rows:
    words = [np.empty(0, "u1"), *(part.view("u1") for part in parts)]
    return np.concatenate(words).view(STRETCHES)


def _from_events(tables: Tables, trace: Trace, block: Allocation, why: str) -> Accesses:
    """Make do with the single transfers that the trace has, where their elements are certain."""
    matches = matcher(tables, replace(tables.focus, variable=None))

    def wanted(rows: Rows) -> NDArray[np.bool_]:
        own: NDArray[np.bool_] = (rows["allocation"] == block.id) & (rows["peer"] >= 0)
        return own & is_op(rows["op"], *READS, *WRITES) & matches(rows)

    mask = mask_of(trace.events, wanted)
    events = first_or_last(trace.events, mask, MAX_EVENTS, newest=True)
    reads, scattered = is_op(events["op"], *READS), events["scattered"] != 0
    notes = [f"{why}, so only puts, gets and atomics are shown."]
    if trace.dropped or len(events) < np.count_nonzero(mask):
        notes.append("This is a sample: not all transfers were kept.")
    if count := int(scattered.sum()):
        notes.append(
            f"Of {counted(count, 'compiled loop or index array')}, elements may be left out."
        )
    written, read = (
        _joined(
            [_as_stretches(events[kind & ~scattered]), _excerpted(trace, events[kind & scattered])]
        )
        for kind in (~reads, reads)
    )
    return Accesses(written, read, "none seen", "none seen", tuple(notes))


def _as_stretches(events: Rows) -> Rows:
    return events[list(STRETCHES.names or ())].astype(STRETCHES)


def _excerpted(trace: Trace, events: Rows) -> Rows:
    """The pieces of some events that their excerpts name."""
    events, excerpts = events[events["excerpt"] > 0], trace.excerpts
    peers = {(pe, number): peer for pe, number, peer in events[["pe", "excerpt", "peer"]].tolist()}
    pieces = excerpts[["pe", "number", "offset", "nbytes"]].tolist() if peers else []
    rows = [(pe, peers[pe, k], at, size, 0, 0) for pe, k, at, size in pieces if (pe, k) in peers]
    return np.array(rows, STRETCHES)
