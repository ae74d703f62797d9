"""A loaded program's table of imports."""

from __future__ import annotations

import ctypes
import mmap

from pgaslab.c import binary, process


def divert(program: binary.Binary, base: int) -> None:
    """Send the program's calls of `exit`, `malloc` and their like to `core/process/`."""
    elf, slots = binary.open_elf(program.image), []
    symbols = elf.get_section_by_name(".dynsym")
    for section in elf.iter_sections("SHT_RELA"):
        for entry in section.iter_relocations():
            if entry["r_info_sym"]:
                slots.append((symbols.get_symbol(entry["r_info_sym"]).name, entry["r_offset"]))
    stand_ins = process.stand_ins([name for name, _ in slots], program.has_main)
    for name, slot in slots:
        if name in stand_ins:
            page = ctypes.c_void_p((base + slot) // mmap.PAGESIZE * mmap.PAGESIZE)
            process.libc().mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
            ctypes.c_void_p.from_address(base + slot).value = stand_ins[name]
