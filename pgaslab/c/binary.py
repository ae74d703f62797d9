"""A built program as plain data, so that it reaches hosts that share no folder with this one."""

from __future__ import annotations

import io
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pgaslab import dwarf
from pgaslab.dwarf.program import RED_ZONE

#: None of these frees the memory of its caller, or closes its files, behind `core/process/`'s back.
_PLAIN_LIBRARIES = re.compile(r"ld-|libpgaslab_|lib(c|m|mvec|dl|rt|pthread|gcc_s|g?omp|atomic)\.")
_POINTER_BYTES = 8
#: The sections that -fdata-sections gives to a variable that is not const.
_OF_A_VARIABLE = re.compile(r"\.l?(bss|data)\.(?!rel\.ro\b)")
#: Where `sh_size` is in a section's header.
_SIZE_AT = 32


@dataclass(frozen=True)
class Binary:
    """A shared object. The ranges are of addresses, counted from where it is loaded.

    The loader runs none of the `constructors` of this `image`, nor a program's `destructors`: they
    are the user's code, and so belong in the run.
    """

    image: bytes = field(repr=False)
    info: dwarf.DebugInfo = field(repr=False)
    has_main: bool
    code: range
    constants: range
    variables: range
    #: What the file gives values to. The rest starts as zeros.
    contents: tuple[range, ...]
    constructors: range
    destructors: range
    needed: tuple[str, ...]
    #: The same functions, built to report their loads and stores.
    instrumented: Binary | None = None

    @property
    def self_contained(self) -> bool:
        """Tell whether it frees and closes what it takes only by calls of its own."""
        return all(map(_PLAIN_LIBRARIES.match, self.needed))


def read(path: str | Path, has_main: bool) -> Binary:
    image = bytearray(Path(path).read_bytes())
    elf = open_elf(image)
    segments = list(elf.iter_segments("PT_LOAD"))
    writable = [each for each in segments if each["p_flags"] & 2]
    relocated = max((_end(each) for each in elf.iter_segments("PT_GNU_RELRO")), default=0)
    variables = range(max(writable[0]["p_vaddr"], relocated), _end(writable[-1]))
    constants = elf.get_section_by_name(".rodata") or elf.get_section_by_name(".eh_frame")
    dynamic, values, needed = elf.get_section_by_name(".dynamic"), {}, []
    for k, tag in enumerate(dynamic.iter_tags()):
        name = tag["d_tag"]
        values[name] = tag["d_val"]
        if name == "DT_NEEDED":
            needed.append(tag.needed)
        elif name == "DT_INIT_ARRAYSZ" or (name == "DT_FINI_ARRAYSZ" and has_main):
            at = dynamic["sh_offset"] + (2 * k + 1) * _POINTER_BYTES
            image[at : at + _POINTER_BYTES] = bytes(_POINTER_BYTES)

    def array(name: str) -> range:
        start = values.get(name, 0)
        return range(start, start + values.get(f"{name}SZ", 0), _POINTER_BYTES)

    code = [each for each in segments if each["p_flags"] & 1]
    return Binary(
        bytes(image),
        dwarf.read(path),
        has_main,
        code=range(code[0]["p_vaddr"], _end(code[-1])),
        constants=range(constants["sh_addr"], variables.start),
        variables=variables,
        contents=tuple(range(s["p_vaddr"], s["p_vaddr"] + s["p_filesz"]) for s in segments),
        constructors=array("DT_INIT_ARRAY"),
        destructors=array("DT_FINI_ARRAY"),
        needed=tuple(needed),
    )


def add_red_zones(path: str) -> None:
    """Lengthen each variable's section in an object file, by whatever bytes follow it there."""
    if not is_elf(image := Path(path).read_bytes()):
        return
    elf, padded = open_elf(image), bytearray(image)
    for k, each in enumerate(elf.iter_sections()):
        if _OF_A_VARIABLE.match(each.name):
            at = elf["e_shoff"] + k * elf["e_shentsize"] + _SIZE_AT
            struct.pack_into("Q", padded, at, each["sh_size"] + RED_ZONE)
    Path(path).write_bytes(padded)


def _end(segment: Any) -> int:
    return int(segment["p_vaddr"] + segment["p_memsz"])


def open_elf(image: bytes | bytearray) -> Any:
    # A PE that is handed a `Binary` need not import pyelftools.
    from elftools.elf.elffile import ELFFile

    return ELFFile(io.BytesIO(image))


def is_elf(image: bytes) -> bool:
    return image.startswith(b"\x7fELF")


def section(image: bytes, name: str) -> bytes | None:
    """Give a section of an object file, or None if it has none of that name or is no such file."""
    found = open_elf(image).get_section_by_name(name) if is_elf(image) else None
    return None if found is None else bytes(found.data())


def defines_main(image: bytes) -> bool:
    """Tell whether an object file has a `main`."""
    table = open_elf(image).get_section_by_name(".symtab") if is_elf(image) else None
    external = map(table.get_symbol, range(table["sh_info"], table.num_symbols())) if table else ()
    return any(each.name == "main" and each["st_shndx"] != "SHN_UNDEF" for each in external)
