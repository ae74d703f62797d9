"""A program's globals and statics, and the pointers that its calls' results go to."""

from __future__ import annotations

import bisect
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from elftools.dwarf.die import DIE

from pgaslab.dwarf import source
from pgaslab.dwarf.lines import Unit
from pgaslab.dwarf.program import CType, Global, Pointer
from pgaslab.dwarf.types import Types, bare_type, members, value

_OP_ADDR, _OP_ADDRX = 0x03, 0xA1


def _address(entry: DIE) -> int | None:
    """Give a variable's address, if it has a fixed one and lies there whole."""
    location = entry.attributes.get("DW_AT_location")
    if location is None or not isinstance(location.value, list) or len(location.value) < 2:
        return None
    op, *operand = location.value
    if op == _OP_ADDR and len(operand) == 8:
        return int.from_bytes(bytes(operand), "little")
    if op == _OP_ADDRX and all(byte & 128 for byte in operand[:-1]):
        index = sum((byte & 127) << 7 * k for k, byte in enumerate(operand))
        return int(entry.dwarfinfo.get_addr(entry.cu, index))
    return None


def _function_of(entry: DIE) -> DIE | None:
    parent = entry.get_parent()
    return parent if parent is None or parent.tag == "DW_TAG_subprogram" else _function_of(parent)


def read_globals(units: list[Unit], types: Types, symbols: dict[int, Global]) -> list[Global]:
    """Give the `symbols`, which are bytes, the names and types that DWARF has for them."""
    found, functions, files = {}, {}, {}
    for unit in units:
        for entry in unit.entries:
            if entry.tag != "DW_TAG_variable" or (at := _address(entry)) not in symbols:
                continue
            assert at is not None
            symbol, held, site = symbols[at], types.of(entry, follow=False), unit.declared(entry)
            if site is None or not value(entry, "name"):
                continue
            found[at] = replace(symbol, name=value(entry, "name"), file=site.file, line=site.line)
            if held.dtype is not None and (
                held.dtype.itemsize * math.prod(held.shape) == symbol.nbytes
            ):
                found[at] = replace(found[at], dtype=held.dtype, shape=held.shape)
            if function := _function_of(entry):
                # clang keeps no name for a function that it has inlined away.
                functions[at] = value(function, "name") or source.function(site.file, site.line)
            elif not value(entry, "external"):
                files[at] = os.path.basename(value(unit.top, "name", ""))
    found = {at: each for at, each in symbols.items() if each.name} | found
    for scopes in (functions, files):
        uses = Counter(each.name for each in found.values())
        for at, scope in scopes.items():
            if uses[found[at].name] > 1:
                found[at] = replace(found[at], name=f"{scope}::{found[at].name}")
    uses.clear()
    for at, each in sorted(found.items(), key=lambda item: (item[1].file, item[1].line)):
        uses[each.name] += 1
        if uses[each.name] > 1:
            found[at] = replace(each, name=f"{each.name}_{uses[each.name]}")
    return [found[at] for at in sorted(found)]


class _Scopes:
    """Finds the variable that a name means on a line of one unit."""

    def __init__(self, unit: Unit) -> None:
        self._heads = {file: sorted(heads) for file, heads in unit.heads.items()}
        self._globals: dict[str, DIE] = {}
        #: By file and name, and then by line.
        self._locals: dict[tuple[str, str], dict[int, DIE]] = defaultdict(dict)
        for entry in unit.entries:
            if entry.tag not in ("DW_TAG_variable", "DW_TAG_formal_parameter"):
                continue
            if _function_of(entry) is None:
                self._globals.setdefault(value(entry, "name", ""), entry)
            elif site := unit.declared(entry):
                self._locals[site.file, value(entry, "name", "")].setdefault(site.line, entry)

    def find(self, name: str, file: str, line: int) -> DIE | None:
        heads, declared = self._heads.get(file, []), self._locals[file, name]
        after = bisect.bisect_right(heads, line, key=lambda head: head[0])
        lines = range(line, heads[after - 1][0] - 1 if after else line, -1)
        return next((declared[at] for at in lines if at in declared), self._globals.get(name))


def _pointed_to(target: str, variable: DIE | None, types: Types) -> CType | None:
    """Follow a `target` such as "grid->rows[k]" from its variable, to what that points to."""
    steps = re.findall(r"\[[^]]*\]|(?<=[.>])\w+", target.replace("->", "[].")) + ["[]"] * (
        target.startswith("*")
    )
    entry, indices = variable, 0
    for step in steps:
        held = entry and bare_type(entry)
        if held is None:
            return None
        if not step.startswith("["):
            entry = next((member for name, member, _ in members(held) if name == step), None)
        elif held.tag == "DW_TAG_array_type" and indices + 1 < len([*held.iter_children()]):
            indices += 1
        else:
            entry, indices = held, 0
    return None if entry is None else types.of(entry).target


def read_pointers(units: list[Unit], types: Types) -> dict[tuple[str, int], list[Pointer]]:
    pointers: dict[tuple[str, int], list[Pointer]] = {}
    for unit in units:
        scopes, done = _Scopes(unit), {file for file, _ in pointers}
        for file in set(unit.files.values()) - done:
            for line, pointer in _pointers_in(file, scopes, types):
                pointers.setdefault((file, line), []).append(pointer)
    return pointers


def _pointers_in(file: str, scopes: _Scopes, types: Types) -> Iterator[tuple[int, Pointer]]:
    for lines, column, target, returns in source.results(file):
        root = re.search(r"\w+", target)
        variable = root and scopes.find(root[0], file, lines[0])
        pointer = Pointer(column, target, _pointed_to(target, variable, types), returns)
        yield lines[0], pointer
        yield from ((line, replace(pointer, column=0)) for line in lines[1:])
