"""The routines that a program takes from libraries, and which arguments may be pointers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from elftools.elf.constants import SH_FLAGS

from pgaslab.dwarf import source
from pgaslab.dwarf.assembly import VIA
from pgaslab.dwarf.wording import as_written

#: As in `core/c/unhooked.c`: the first is a string, and is read; it may reach any memory;
#: their number is not known. Any other number counts those that may be pointers.
A_STRING, ANYWHERE, NOT_KNOWN = -1, -2, -3

#: Other libraries are ours, or take no data, or make the whole run incomplete.
_C_LIBRARY = re.compile(r"lib(c|dl|rt|pthread|stdc\+\+)\.")
#: By a pattern of its name, what a routine is given. Those that touch no data are given nothing.
_GIVEN = {
    r"_(_cxa|_gxx|_errno|_ctype|_stack_chk|_assert|ITM|Z[nd][wal]).*|(sig)?(set|long)jmp"
    r"|pthread_(mutex|cond|rwlock|spin|barrier|once|self).*|(mtx|cnd)_.*|bsearch"
    r"|s?rand(om)?|[dlms]rand48|clock|getpid|l*abs|(m|c|re)alloc|free|exit|abort|fflush|putchar": 0,
    r"fopen|open|getenv|perror|remove|unlink|access|mkdir|chdir|system|atoll": A_STRING,
    r"p(read|write)v.*|(send|recv)m?msg|(aio|lio|process_vm)_.*|v\w*(printf|scanf)"
    r"|iconv|dlv?sym": ANYWHERE,
}
#: The few of the maths library's that take pointers. Real numbers come in other registers.
_OF_MATHS = {r"(frexp|modf|remquo)[fl]?|lgamma[fl]?_r|fe[gs]etenv": 1, r"sincos[fl]?": 2}


def read_slots(elf: Any) -> dict[str, list[int]]:
    """Give, for each name that is imported, where the program keeps its address."""
    slots: dict[str, list[int]] = {}
    symbols = elf.get_section_by_name(".dynsym")
    for section in elf.iter_sections("SHT_RELA"):
        for entry in section.iter_relocations() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC else ():
            if entry["r_info_sym"] and not entry["r_addend"]:
                symbol = symbols.get_symbol(entry["r_info_sym"])
                if symbol["st_shndx"] == "SHN_UNDEF":
                    slots.setdefault(symbol.name, []).append(entry["r_offset"])
    return slots


def read_given(elf: Any, files: Iterable[str]) -> dict[str, int]:
    """Say what each routine that may touch the program's data is given. `files` are its sources."""
    needs, versions = map(elf.get_section_by_name, (".gnu.version_r", ".gnu.version"))
    libraries = {
        version["vna_other"]: library.name
        for library, its_versions in (needs.iter_versions() if needs else ())
        for version in its_versions
    }
    counts, given = source.argument_counts(files), dict[str, int]()
    for k, symbol in enumerate(elf.get_section_by_name(".dynsym").iter_symbols()):
        name = symbol.name
        if name.startswith(VIA):
            given[name] = 2
        if symbol["st_info"]["type"] != "STT_FUNC" or versions is None:
            continue
        library, written = libraries.get(versions.get_symbol(k)["ndx"], ""), as_written(name)
        if library.startswith("libm."):
            given[name] = _look_up(_OF_MATHS, [name], 0)
        elif _C_LIBRARY.match(library):
            given[name] = _look_up(_GIVEN, [name, written], counts.get(written, NOT_KNOWN))
    return {name: count for name, count in given.items() if count}


def _look_up(table: dict[str, int], names: list[str], default: int) -> int:
    matching = (n for pattern, n in table.items() for name in names if re.fullmatch(pattern, name))
    return next(matching, default)
