"""From DWARF's types to NumPy's."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from elftools.dwarf.die import DIE

from pgaslab.dwarf.program import CType

_VOID = CType("void", None)
#: By `DW_AT_encoding`.
_KINDS = {2: "b", 3: "c", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u", 16: "u"}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_RECORDS = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_union_type": "union",
    "DW_TAG_class_type": "class",
}
_ALIASES = (
    "DW_TAG_typedef",
    "DW_TAG_const_type",
    "DW_TAG_volatile_type",
    "DW_TAG_restrict_type",
    "DW_TAG_atomic_type",
)


def holder(entry: DIE, attribute: str) -> DIE | None:
    """Find the entry with an attribute: this one, or the declaration that it completes."""
    while f"DW_AT_{attribute}" not in entry.attributes:
        links = {"DW_AT_specification", "DW_AT_abstract_origin"}.intersection(entry.attributes)
        if not links:
            return None
        entry = entry.get_DIE_from_attribute(links.pop())
    return entry


def value(entry: DIE, attribute: str, default: Any = None) -> Any:
    found = holder(entry, attribute)
    held = default if found is None else found.attributes[f"DW_AT_{attribute}"].value
    return held.decode(errors="replace") if isinstance(held, bytes) else held


def type_entry(entry: DIE) -> DIE | None:
    found = holder(entry, "type")
    return None if found is None else found.get_DIE_from_attribute("DW_AT_type")


def bare_type(entry: DIE) -> DIE | None:
    """Give an entry's type, without typedefs and qualifiers."""
    found = type_entry(entry)
    return bare_type(found) if found is not None and found.tag in _ALIASES else found


def members(record: DIE, start: int = 0) -> Iterator[tuple[str, DIE, int]]:
    """Give the name, entry and offset of each member but the bit-fields."""
    for member in record.iter_children():
        offset = value(member, "data_member_location", 0)
        is_data = member.tag in ("DW_TAG_member", "DW_TAG_inheritance") and isinstance(offset, int)
        if not is_data or value(member, "bit_size") or value(member, "declaration"):
            continue
        if name := value(member, "name"):
            yield name, member, start + offset
        elif (nameless := bare_type(member)) is not None:
            yield from members(nameless, start + offset)


def _extent(dimension: DIE) -> int:
    for name, more in (("DW_AT_count", 0), ("DW_AT_upper_bound", 1)):
        bound = dimension.attributes.get(name)
        if bound and ("data" in bound.form or "const" in bound.form):
            return int(bound.value + more) % 2**64
    return 0


def _number(entry: DIE) -> np.dtype[Any]:
    size, name = value(entry, "byte_size", 0), value(entry, "name", "")
    # NumPy's widest float is the machine's `long double`, whatever else has that size.
    if "128" not in name and "bf16" not in name:
        with contextlib.suppress(KeyError, TypeError):
            return np.dtype(f"{_KINDS[value(entry, 'encoding', 7)]}{size}")
    return np.dtype(f"V{size}")


def _nbytes(held: CType) -> int:
    return 0 if held.dtype is None else held.dtype.itemsize * math.prod(held.shape)


class Types:
    """Translates each type once."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, bool], CType] = {}

    def of(self, entry: DIE, follow: bool = True) -> CType:
        """Give the type of a variable or the like. A pointer has a target only with `follow`."""
        found = type_entry(entry)
        if found is None:
            return _VOID
        if (found.offset, follow) not in self._known:
            self._known[found.offset, follow] = self._translate(found, follow)
        return self._known[found.offset, follow]

    def size(self, entry: DIE) -> int:
        """Give the bytes of the type that an entry is."""
        return _nbytes(self._translate(entry, False))

    def _translate(self, entry: DIE, follow: bool) -> CType:
        tag, name = entry.tag, value(entry, "name", "")
        if tag in _POINTERS:
            target = self.of(entry) if follow else None
            spelling = (target or _VOID).spelling
            return CType(f"{spelling} *".replace("* *", "**"), np.dtype(np.uintp), target=target)
        if tag in _RECORDS:
            return CType(f"{_RECORDS[tag]} {name}".strip(), self._record(entry))
        if tag == "DW_TAG_subroutine_type":
            return CType("function", None)
        if tag == "DW_TAG_enumeration_type" and type_entry(entry):
            return replace(self.of(entry), spelling=f"enum {name}".strip())
        if tag != "DW_TAG_array_type" and tag not in _ALIASES:
            return CType(name, _number(entry))
        inner = self.of(entry, follow)
        if tag == "DW_TAG_array_type":
            shape = tuple(map(_extent, entry.iter_children()))
            spelling = inner.spelling + "".join(f"[{n or ''}]" for n in shape)
            return replace(inner, spelling=spelling, shape=shape + inner.shape)
        if tag == "DW_TAG_const_type" and not inner.const:
            spelling = f"{inner.spelling}const" if inner.target else f"const {inner.spelling}"
            return replace(inner, spelling=spelling, const=True)
        return replace(inner, spelling=name or inner.spelling)

    def _record(self, entry: DIE) -> np.dtype[Any] | None:
        size = value(entry, "byte_size", 0)
        if not 0 < size < 2**31:
            return None
        # A member may point to the struct itself.
        typed = [(at, self.of(member, follow=False), name) for name, member, at in members(entry)]
        fields, end = {}, 0
        # NumPy cannot store fields that overlap, so a union is its largest member.
        for at, held, name in sorted(typed, key=lambda each: (each[0], -_nbytes(each[1]))):
            if _nbytes(held) and at >= end:
                fields[name], end = ((held.dtype, held.shape), at), at + _nbytes(held)
        if not fields:
            return np.dtype(f"V{size}")
        formats, offsets = map(list, zip(*fields.values(), strict=True))
        layout: Any = {"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": size}
        return np.dtype(layout)  # type: ignore[no-any-return]
