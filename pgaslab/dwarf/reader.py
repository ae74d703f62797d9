"""Reads a shared object: its symbols, and through `lines` and `variables` its DWARF."""

from __future__ import annotations

import itertools
import math
import os
import re
from dataclasses import replace
from typing import Any

import numpy as np
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from pgaslab.dwarf import assembly, imports
from pgaslab.dwarf.lines import Unit, read_lines
from pgaslab.dwarf.program import RED_ZONE, DebugInfo, Function, Global
from pgaslab.dwarf.types import Types, value
from pgaslab.dwarf.variables import read_globals, read_pointers

#: The files that the compiler links into everything.
_START_UP = re.compile(
    r"crt(stuff|begin|end|i|n|fastmath)S?\.[co]|offloadstuff\.c|<artificial>|pgaslab\.c|"
)
#: The members of C++'s own library, where that is linked in.
_CXX_MEMBERS = re.compile(r".*\.(o|cc)|cp-demangle\.c")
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
        table = elf.get_section_by_name(".symtab")
        listed = list(table.iter_symbols()) if table else []
        is_cxx = any(symbol.name.startswith("__gxx_personality") for symbol in listed)
        files = [
            os.path.basename(each.name) for each in listed if each["st_info"]["type"] == "STT_FILE"
        ]
        bare = [
            file
            for file in files
            if not (
                file in compiled
                or _START_UP.fullmatch(file)
                or (is_cxx and _CXX_MEMBERS.fullmatch(file))
            )
        ]
        symbols = _symbols(elf, listed, {"", *bare})
        unobserved = bare + [
            os.path.basename(value(unit.top, "name", ""))
            for unit in units
            if "DW_AT_low_pc" in unit.top.attributes
            and "-fsanitize=thread" not in value(unit.top, "producer", "")
        ]
        needed = elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        unobserved += [tag.needed for tag in needed if not _KNOWN.match(tag.needed)]
        unobserved += [
            f"the long doubles and wide vectors of {name}"
            for name, unit in compiled.items()
            if _hides_accesses(unit)
        ]
        types, heads = Types(), dict[str, list[tuple[int, str]]]()
        for unit in units:
            heads |= {
                file: sorted({*heads.get(file, ()), *more}) for file, more in unit.heads.items()
            }
        sealed = [
            range(each["p_vaddr"], each["p_vaddr"] + each["p_memsz"])
            for each in elf.iter_segments("PT_GNU_RELRO")
        ]
        lines, slots = read_lines(units), imports.read_slots(elf)
        sources = {file for unit in units for file in unit.files.values()}
        labels = [each["st_value"] for each in listed if each.name.startswith(assembly.UNHOOKED)]
        return DebugInfo(
            lines,
            read_globals(units, types, symbols),
            _functions(units, types),
            read_pointers(units, types),
            [name for name in dict.fromkeys(unobserved) if not _START_UP.fullmatch(name)]
            if units
            else ["the program"],
            slots,
            sealed[0] if sealed else range(0),
            heads,
            is_cxx,
            list(dict.fromkeys(next(iter(lines.at(label)), None) for label in labels)),
            imports.read_given(elf, sources) if "__tsan_init" in slots else {},
            {
                each.name.replace(assembly.TARGET, assembly.VIA): each["st_value"]
                for each in listed
                if each.name.startswith(assembly.TARGET)
            },
        )


def _hides_accesses(unit: Unit) -> bool:
    """Tell whether clang may have left accesses without hooks, as it does all of odd sizes."""
    producer = value(unit.top, "producer", "")
    return (
        "clang" in producer
        and "-fsanitize=thread" in producer
        and any(
            value(entry, "name") == "long double"
            and unit.top.dwarfinfo.config.machine_arch == "x64"
            if entry.tag == "DW_TAG_base_type"
            else "DW_AT_GNU_vector" in entry.attributes and Types().size(entry) > 16
            for entry in unit.entries
        )
    )


def _symbols(elf: Any, listed: list[Any], bare: set[str]) -> dict[int, Global]:
    """Give the variables by address.

    A variable has a name here only if it may be of one of the `bare` files, which have no DWARF.
    """
    writable = {
        number: bool(section["sh_flags"] & SH_FLAGS.SHF_WRITE) and ".rel.ro" not in section.name
        for number, section in enumerate(elf.iter_sections())
    }
    symbols, file = {}, ""
    for symbol in listed:
        name, kind, nbytes = symbol.name, symbol["st_info"]["type"], symbol["st_size"]
        if kind == "STT_FILE":
            file = os.path.basename(name)
        elif kind == "STT_OBJECT" and nbytes and symbol["st_shndx"] in writable:
            # The linker lists the globals that it has hidden after a file with no name.
            local = symbol["st_info"]["bind"] == "STB_LOCAL"
            if re.search("compound_?literal", name):
                name = "(compound literal)"
            elif name.startswith(("_", "pgaslab_", "DW.ref.")) or (local and file not in bare):
                name = ""
            at, can_change = symbol["st_value"], writable[symbol["st_shndx"]]
            symbols[at] = Global(name, at, nbytes, np.dtype("u1"), (nbytes,), can_change)
    for at, following in itertools.pairwise([*sorted(symbols), math.inf]):
        if (each := symbols[int(at)]).writable:
            unused = max(min(following - at - each.nbytes, RED_ZONE), 0)
            symbols[each.address] = replace(each, red_zone=int(unused))
    return symbols


def _functions(units: list[Unit], types: Types) -> dict[str, Function]:
    functions: dict[str, Function] = {}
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
            twice = name in functions and (
                functions[name].symbol != symbol or functions[name].overloaded
            )
            functions[name] = Function(name, symbol, types.of(entry), parameters, variadic, twice)
    return functions
