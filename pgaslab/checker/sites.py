"""Where an access or a lock call was made, and the words for it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pgaslab.core._detector import Detector, History
from pgaslab.dwarf.wording import in_c_words, is_c
from pgaslab.records import HEAP_START, CheckFlag, CheckKind, Domain, Op, OpFlag
from pgaslab.telemetry.findings import Finding, Stretch
from pgaslab.telemetry.tables import Allocation, Place, Variable

_ROUTINES = {
    Op.REDUCE: "reduction",
    Op.WAIT_UNTIL: "wait",
    Op.UPC_READ: "file read",
    Op.UPC_WRITE: "file write",
}


@dataclass(frozen=True)
class Site:
    """One kind of event, by one PE, on one allocation, from one line."""

    pe: int
    place: Place | None
    kind: CheckKind
    op: Op
    flags: CheckFlag
    allocation: int
    #: Of an atomic: its `records.Domain`, or a later number.
    domain: int
    #: The number of a text: a private buffer's name, "pSync" or "pWrk", or the reason for a miss.
    text: int
    history: History = field(compare=False)

    def has(self, flags: CheckFlag) -> bool:
        return bool(self.flags & flags)

    @property
    def line(self) -> int:
        return self.place.line if self.place else 0

    @property
    def is_plain(self) -> bool:
        """Whether it looks like no call: NumPy's access, or a shared array's element."""
        shared = (
            self.has(CheckFlag.UPC)
            and not self.has(CheckFlag.BUFFER)
            and self.op in (Op.PUT, Op.GET)
        )
        return self.op is Op.NONE or shared

    @property
    def noun(self) -> str:
        """Give "put", "write" or the like."""
        if self.is_plain:
            noun = "write" if self.has(CheckFlag.WRITES) else "read"
            if self.domain == Domain.CPU:
                return f"C atomic {noun}"
            return f"strict {noun}" if self.has(CheckFlag.ATOMIC) else noun
        if self.op in (Op.BARRIER_ALL, Op.SYNC_ALL, Op.SYNC):
            # Only one on an active set touches memory.
            return "barrier"
        if self.has(CheckFlag.PAYLOAD) and not self.has(CheckFlag.ATOMIC):
            return "put_signal"
        if self.has(CheckFlag.UPC) and self.has(CheckFlag.ATOMIC):
            return "atomic"
        if self.has(CheckFlag.UPC) and self.kind is not CheckKind.COLLECTIVE:
            return "non-blocking copy" if self.kind is CheckKind.NONBLOCKING else "copy"
        waits = self.kind is CheckKind.BLOCKING or not (
            self.has(CheckFlag.ATOMIC) and self.op.has(OpFlag.FETCHES)
        )
        return routine(self.op) if waits else f"{routine(self.op)}_nbi"


def routine(op: Op) -> str:
    return _ROUTINES.get(op) or op.name.lower().replace("upc_", "upc.")


@dataclass(frozen=True)
class Symbols:
    """What the detector's numbers stand for: texts, files, sites and allocations."""

    detector: Detector
    allocations: Mapping[int, Allocation]
    main_file: str

    def text(self, pe: int, number: int) -> str:
        return self.detector.processes[pe].texts.get(number, b"").decode(errors="ignore")

    def buffer(self, site: Site) -> tuple[str, Variable | None]:
        """Name a transfer's private buffer, and give it as if it lay in the heap, if possible."""
        name, _, layout = self.text(site.pe, site.text).partition("\n")
        if not layout.endswith("))"):
            return name, None
        address, itemsize, shape, strides = ast.literal_eval(layout)
        dtype, strides = np.dtype(f"V{itemsize}"), tuple(max(step, 1) for step in strides)
        return name, Variable(name, 0, address - HEAP_START, dtype, shape, strides)

    def work_array(self, site: Site) -> str:
        """Give "pSync" or "pWrk", if that is what a collective uses the memory as."""
        return self.text(site.pe, site.text) if site.op.has(OpFlag.COLLECTIVE) else ""

    def place(self, pe: int, file: int, line: int) -> Place | None:
        return Place(self.text(pe, file), line) if line else None

    def site(self, fields: tuple[int, ...]) -> Site:
        pe, file, line, kind, op, flags, allocation, domain, _, text = fields
        what = CheckKind(kind), Op(op), CheckFlag(flags), allocation, domain, text
        return Site(pe, self.place(pe, file, line), *what, self.detector.history(fields))

    def at(self, place: Place | None) -> str:
        """Give " at line 3", " at cell 2, line 3", or nothing."""
        if place is None:
            return ""
        return f" at line {place.line}" if place.file == self.main_file else f" at {place}"

    def describe(self, site: Site) -> str:
        """Give "PE 0's put at line 3"."""
        return f"PE {site.pe}'s {site.noun}{self.at(site.place)}"


def in_c(sites: Iterable[Site]) -> bool:
    """Tell whether some sites are all in C."""
    return {is_c(site.place.file) for site in sites if site.place} == {True}


def finding(
    kind: str,
    fault: str,
    cure: str,
    variable: str,
    shown: Sequence[Site],
    phases: Iterable[tuple[int, int]],
    stretches: Iterable[Stretch] = (),
) -> Finding:
    """Make a finding about the `shown` sites' lines, and every PE that has one of the `phases`."""
    places = list(dict.fromkeys(site.place for site in shown if site.place))
    lines, marks = list(dict.fromkeys(place.line for place in places)), sorted(set(phases))
    pes = sorted({pe for pe, _ in marks})
    cure = in_c_words(cure) if in_c(shown) else cure
    return Finding(
        kind, f"{fault}: {cure}.", pes, variable, lines, cure, places, marks, list(stretches)
    )
