"""Reads a shared object: its symbols, and through `lines` and `variables` its DWARF."""

from __future__ import annotations

import os
import re
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from pgaslab.dwarf.lines import Unit, read_lines
from pgaslab.dwarf.program import DebugInfo, Function, Global
from pgaslab.dwarf.types import Types, value
from pgaslab.dwarf.variables import as_bytes, read_globals, read_pointers

#: The files that the compiler links into everything.
_START_UP = re.compile(r"crt(stuff|begin|end|i|n|fastmath)S?\.[co]|<artificial>|")
#: The libraries whose routines have hooks, where they touch the caller's memory.
_KNOWN = re.compile(
    r"ld-|lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|g?omp)\.|.*(pgaslab|shmem)"
)


def read_object(path: str | os.PathLike[str]) -> DebugInfo:
    with open(path, "rb") as stream:
        elf: Any = ELFFile(stream)
        has_units = elf.has_section(".debug_info")
        units = [Unit(unit) for unit in elf.get_dwarf_info().iter_CUs()] if has_units else []
        compiled = {os.path.basename(value(unit.top, "name", "")): unit for unit in units}
        symbols, files = _symbols(elf, set(compiled))
        unobserved = [file for file in files if file not in compiled] + [
            os.path.basename(value(unit.top, "name", ""))
            for unit in units
            if "DW_AT_low_pc" in unit.top.attributes
            and "-fsanitize=thread" not in value(unit.top, "producer", "")
        ]
        needed = elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        unobserved += [tag.needed for tag in needed if not _KNOWN.match(tag.needed)]
        types = Types()
        return DebugInfo(
            read_lines(units),
            read_globals(units, types, symbols),
            _functions(units, types),
            read_pointers(units, types),
            [name for name in dict.fromkeys(unobserved) if not _START_UP.fullmatch(name)]
            if units
            else ["the program"],
        )


def _symbols(elf: Any, described: set[str]) -> tuple[dict[int, Global], list[str]]:
    """Give the writable variables by address, and the files that were linked.

    A variable has a name here only if it is the user's and DWARF may have none for it.
    """
    table = elf.get_section_by_name(".symtab")
    writable = {
        number
        for number, section in enumerate(elf.iter_sections())
        if section["sh_flags"] & (SH_FLAGS.SHF_WRITE | SH_FLAGS.SHF_TLS) == SH_FLAGS.SHF_WRITE
        and ".rel.ro" not in section.name
    }
    symbols, files = {}, [""]
    for symbol in table.iter_symbols() if table else ():
        name, kind, nbytes = symbol.name, symbol["st_info"]["type"], symbol["st_size"]
        if kind == "STT_FILE":
            files.append(os.path.basename(name))
        elif kind == "STT_OBJECT" and nbytes and symbol["st_shndx"] in writable:
            local = symbol["st_info"]["bind"] == "STB_LOCAL"
            if re.search("compound_?literal", name):
                name = "(compound literal)"
            elif name.startswith("_") or (
                local and (files[-1] in described or _START_UP.fullmatch(files[-1]))
            ):
                name = ""
            symbols[symbol["st_value"]] = as_bytes(name, symbol["st_value"], nbytes)
    return symbols, files


def _functions(units: list[Unit], types: Types) -> dict[str, Function]:
    functions = {}
    for unit in units:
        for entry in unit.top.iter_children():
            has_code = not {"DW_AT_low_pc", "DW_AT_ranges"}.isdisjoint(entry.attributes)
            if entry.tag != "DW_TAG_subprogram" or not (has_code and value(entry, "external")):
                continue
            # A copy that was also inlined may lack the parameters that it has no use for.
            if "DW_AT_abstract_origin" in entry.attributes:
                entry = entry.get_DIE_from_attribute("DW_AT_abstract_origin")
            name, parts = value(entry, "name", ""), list(entry.iter_children())
            parameters = tuple(
                (value(part, "name", ""), types.of(part))
                for part in parts
                if part.tag == "DW_TAG_formal_parameter"
            )
            variadic = any(part.tag == "DW_TAG_unspecified_parameters" for part in parts)
            symbol = value(entry, "linkage_name", name)
            functions[name] = Function(name, symbol, types.of(entry), parameters, variadic)
    return functions
