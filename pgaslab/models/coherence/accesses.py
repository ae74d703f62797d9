"""The reads and writes to replay: written by hand, or taken from a run's trace."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgaslab.records import READS, WRITES
from pgaslab.telemetry.tables import Place, Trace

WORD = 8
#: A replay takes a few microseconds for each access.
MOST_ACCESSES = 1 << 20

_ACCESS = re.compile(
    r"(?:PE?\s*)?(\d{1,4})[\s:]+(r|reads?|w|writes?)\s+([^\W\d]\w*)(?:\[(\d{1,12})\])?", re.I
)
_KEYS = ("pe", "peer", "op", "file", "line", "allocation")


class Line(NamedTuple):
    """Cache line `number` of an allocation, in the memory of PE `home`."""

    variable: str
    allocation: int
    home: int
    number: int


class Access(NamedTuple):
    """PE `pe` reads or writes `nbytes` from byte `first` of a cache line, at a line of a file."""

    pe: int
    writing: bool
    cache_line: Line
    first: int
    nbytes: int
    file: str = ""
    line: int = 0
    phase: int = 0
    #: How a hand-written access named its element.
    element: str = ""


def written(source: str | Iterable[Any], line_bytes: int) -> list[Access]:
    """Read "0 reads x; 1 writes c[3]", a list of such texts, or tuples like (0, "read", "x")."""
    items = [source] if isinstance(source, str) else source
    lines = [" ".join(map(str, it)) if isinstance(it, tuple | list) else str(it) for it in items]
    bare = [line.partition("#")[0] for text in lines for line in text.splitlines()]
    texts = [text.strip() for line in bare for text in re.split("[;,]", line) if text.strip()]
    if not texts:
        raise ValueError("There are no accesses. Write them like '0 reads x; 1 writes x'.")
    accesses = []
    for number, text in enumerate(texts, 1):
        if (match := _ACCESS.fullmatch(text)) is None:
            raise ValueError(
                f"Cannot read access {number}, {text!r}. Give a PE, `reads` or `writes`, and a "
                "variable: '0 reads x' or '1 writes c[3]'."
            )
        pe, verb, name, index = match.groups()
        line, first = divmod(int(index or 0) * WORD, line_bytes)
        where, element = Line(name, 0, 0, line), f"{name}[{index}]" if index else name
        writing = verb[0] in "wW"
        accesses.append(Access(int(pe), writing, where, first, WORD, "", number, 0, element))
    return accesses


def traced(trace: Trace, line_bytes: int) -> tuple[list[Access], list[str]]:
    """Give a run's accesses in the order in which they began, and notes on those it lacks."""
    if not trace.traced:
        raise ValueError("This run has no single accesses: run it again with tracing on.")
    notes = [
        "The trace has puts, gets, atomics and UPC's shared accesses, on the symmetric side only. "
        "It lacks NumPy's own loads and stores, A.local, shmem.ptr, waits, locks and collectives."
    ]
    totals, events = (
        rows[np.isin(rows["op"], READS + WRITES)] for rows in (trace.totals, trace.events)
    )
    # Compiled accesses are not timed, and a whole loop has one event, with estimated addresses.
    compiled = totals[(totals["seconds"] == 0) & (totals["count"] > 0)]
    if len(compiled):
        places = {Place(trace.files[k], line) for k, line in compiled[["file", "line"]].tolist()}
        notes.append(
            f"Left out: {compiled['count'].sum():,} accesses of compiled code "
            f"({'; '.join(sorted(map(str, places))[:3])}), which are only counted. "
            "To replay them, call the function's .py_func on a small problem."
        )
        events = events[~_among(events, compiled)]
    if len(hosts := np.array([binding.host for binding in trace.bindings])):
        far = hosts[events["pe"]] != hosts[events["peer"]]
        if far.any():
            notes.append(f"Left out: {far.sum():,} transfers between hosts, which share no bus.")
            events = events[~far]
    if trace.dropped:
        notes.append(f"Left out: {trace.dropped:,} events that did not fit in the trace.")
    events = events[np.argsort(events["start"], kind="stable")]
    accesses = list(islice(_of_events(trace, events, line_bytes), MOST_ACCESSES + 1))
    if len(accesses) > MOST_ACCESSES:
        notes.append(f"Only the first {MOST_ACCESSES:,} accesses are replayed.")
    return accesses[:MOST_ACCESSES], notes


def _among(events: NDArray[Any], totals: NDArray[Any]) -> NDArray[np.bool_]:
    keys = set(totals[list(_KEYS)].tolist())
    return np.array([key in keys for key in events[list(_KEYS)].tolist()], bool)


def _of_events(trace: Trace, events: NDArray[Any], line_bytes: int) -> Iterator[Access]:
    """A transfer is one access for each cache line of each of its strided blocks."""
    fields = [*_KEYS, "phase", "offset", "nbytes", "stride", "width"]
    writes = frozenset(WRITES)
    for pe, home, op, file, line, key, phase, offset, nbytes, stride, width in events[
        fields
    ].tolist():
        block = trace.allocations.get(key)
        name, lead = (block.array.name, block.array.offset % line_bytes) if block else ("?", 0)
        place = (trace.files[file] if file < len(trace.files) else "", line, phase)
        for strided_block in range(nbytes // width if width else 1):
            at = lead + offset + strided_block * stride
            end = at + (width or nbytes)
            while at < end:
                number, first = divmod(at, line_bytes)
                size = min(end - at, line_bytes - first)
                yield Access(pe, op in writes, Line(name, key, home, number), first, size, *place)
                at += size


def in_turns(accesses: list[Access]) -> list[Access]:
    """Reorder each phase so that the PEs take turns, an access each."""
    made: Counter[tuple[int, int]] = Counter()

    def turn(access: Access) -> tuple[int, int, int]:
        made[access.phase, access.pe] += 1
        return access.phase, made[access.phase, access.pe], access.pe

    return sorted(accesses, key=turn)
