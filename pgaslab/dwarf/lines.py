"""From addresses to the user's lines, through the calls that were inlined."""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Iterator

import numpy as np
from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.dwarf.ranges import BaseAddressEntry

from pgaslab.dwarf.program import Lines, Site
from pgaslab.dwarf.types import holder, value

#: The headers of the system, of a compiler and of OpenSHMEM. Their code counts as its caller's.
_NOT_THE_USERS = re.compile(
    r"^/usr/(local/)?(include|lib\w*)/|/include/c\+\+/|/lib\w*/(gcc|clang)/|/sysroot/usr/"
    r"|/pgaslab/.*shmem\w*\.h$|^<built-in>$"
)


class Unit:
    """One compiled file: its entries, and the user's files by their numbers in it."""

    def __init__(self, unit: CompileUnit) -> None:
        self._unit, self.top = unit, unit.get_top_DIE()
        self.entries = [entry for entry in unit.iter_DIEs() if entry.tag]
        self._program = unit.dwarfinfo.line_program_for_CU(unit)
        self.files = {n: file for n, file in self._files() if not _NOT_THE_USERS.search(file)}
        #: By file: the line at which each function begins, and its name.
        self.heads: dict[str, set[tuple[int, str]]] = {}
        for entry in self.entries:
            defines = (
                entry.tag == "DW_TAG_subprogram" and "DW_AT_declaration" not in entry.attributes
            )
            if defines and (site := self.declared(entry)):
                self.heads.setdefault(site.file, set()).add((site.line, value(entry, "name", "?")))

    def _files(self) -> Iterator[tuple[int, str]]:
        if self._program is None:
            return
        header, here = self._program.header, value(self.top, "comp_dir", "")
        # Before version 5, the first file and the first folder are left out of the tables.
        first = int(header["version"] < 5)
        folders = [""] * first + [os.fsdecode(each) for each in header["include_directory"]]
        for number, entry in enumerate(header["file_entry"], first):
            name = os.fsdecode(entry.name)
            if not (name.startswith("<") and name.endswith(">")):
                name = os.path.normpath(os.path.join(here, folders[entry.dir_index], name))
            yield number, name

    def declared(self, entry: DIE) -> Site | None:
        """Say where something is declared, if that is in one of the user's files."""
        found = holder(entry, "decl_file")
        if found is None or found.cu is not self._unit:
            return None
        file = self.files.get(value(found, "decl_file"))
        return Site(file, value(entry, "decl_line", 0), 0) if file else None

    def _site(self, file: int, line: int, column: int) -> tuple[Site, ...]:
        return (Site(self.files[file], line, column),) if line and file in self.files else ()

    def rows(self) -> dict[int, tuple[Site, ...] | None]:
        """Give the site from each address on, or None where this unit's code ends."""
        rows: dict[int, tuple[Site, ...] | None] = {}
        sequence: dict[int, tuple[Site, ...] | None] = {}
        for entry in self._program.get_entries() if self._program else ():
            if (state := entry.state) is None:
                continue
            if state.end_sequence:
                sequence.pop(state.address, None)
                # The linker leaves what it has discarded at address 0.
                if sequence and min(sequence):
                    rows.update(sequence)
                    rows.setdefault(state.address, None)
                sequence = {}
            # Line 0 is code that several lines share. It goes with the one before.
            elif state.line or not sequence:
                sequence[state.address] = self._site(state.file, state.line, state.column)
        return rows

    def inlined(self) -> Iterator[tuple[int, int, tuple[Site, ...]]]:
        """Give the bounds and site of each piece of an inlined call. Outer calls come first."""
        for entry in self.entries:
            if entry.tag == "DW_TAG_inlined_subroutine":
                where = (value(entry, f"call_{part}", 0) for part in ("file", "line", "column"))
                if site := self._site(*where):
                    yield from ((low, high, site) for low, high in self._ranges(entry))

    def _ranges(self, entry: DIE) -> Iterator[tuple[int, int]]:
        if high := entry.attributes.get("DW_AT_high_pc"):
            low = value(entry, "low_pc")
            yield low, high.value + (0 if "addr" in high.form else low)
        elif ranges := entry.attributes.get("DW_AT_ranges"):
            base, lists = value(self.top, "low_pc", 0), self._unit.dwarfinfo.range_lists()
            assert lists is not None
            for piece in lists.get_range_list_at_offset(ranges.value, cu=self._unit):
                if isinstance(piece, BaseAddressEntry):
                    base = piece.base_address
                else:
                    start = 0 if piece.is_absolute else base
                    yield start + piece.begin_offset, start + piece.end_offset


def read_lines(units: list[Unit]) -> Lines:
    rows: dict[int, tuple[Site, ...] | None] = {}
    for unit in units:
        rows |= {at: site for at, site in unit.rows().items() if site is not None or at not in rows}
    calls = [call for unit in units for call in unit.inlined() if call[0]]
    starts = sorted({*rows, *(bound for call in calls for bound in call[:2])})
    callers: list[tuple[Site, ...]] = [()] * len(starts)
    for low, high, caller in calls:
        for k in range(bisect.bisect_left(starts, low), bisect.bisect_left(starts, high)):
            callers[k] = caller + callers[k]
    numbers: dict[tuple[Site, ...], int] = {}
    chosen, site = [], None
    for start, outer in zip(starts, callers, strict=True):
        site = rows.get(start, site)
        chosen.append(numbers.setdefault(() if site is None else site + outer, len(numbers)))
    return Lines(np.array(starts, np.uint64), np.array(chosen, np.uint32), list(numbers))
