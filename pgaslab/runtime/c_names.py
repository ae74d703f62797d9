"""The C programs that this PE has loaded, and the names that they give to their allocations."""

from __future__ import annotations

import math
from dataclasses import replace

from pgaslab import core
from pgaslab.dwarf import DebugInfo, Pointer, Site
from pgaslab.telemetry.tables import Place, Variable

#: By the address at which each is loaded.
loaded: dict[int, DebugInfo] = {}


def sites_at(instruction: int) -> list[tuple[DebugInfo, Site]]:
    """Give an instruction's line, and those of the inlined calls that led to it."""
    return [
        (info, site) for base, info in loaded.items() for site in info.lines.at(instruction - base)
    ]


def caller_is_unobserved() -> bool:
    """Tell whether C is calling, from a program of which some code has no hooks."""
    call = core.return_address()
    return bool(call) and any(info.has_unseen for info, _ in sites_at(call - 1))


def reshaped(array: Variable, shape: tuple[int, ...]) -> Variable:
    steps = (math.prod(shape[axis + 1 :]) * array.dtype.itemsize for axis in range(len(shape)))
    return replace(array, shape=shape, strides=tuple(steps))


def _pointer(info: DebugInfo, site: Site) -> Pointer | None:
    pointers = info.pointers.get((site.file, site.line), [])
    if len(pointers) == 1:
        return pointers[0]
    return next((each for each in reversed(pointers) if each.column <= site.column), None)


def name_allocation(array: Variable, nbytes: int) -> tuple[Variable, Place | None]:
    """Give the bytes that C is allocating the name and type of the pointer that they go to.

    A function that returns that pointer is only a wrapper, so its caller's name is the better one.
    """
    place = None
    for info, site in (each for call in core.c_calls() for each in sites_at(call)):
        pointer = _pointer(info, site)
        if place is None or (pointer and pointer.name):
            place = Place(site.file, site.line)
        if pointer is None:
            break
        array, held = replace(array, name=pointer.name[:80] or array.name), pointer.target
        if held and held.dtype is not None and held.dtype.itemsize:
            row = held.shape if all(held.shape) else ()
            count, rest = divmod(nbytes, held.dtype.itemsize * math.prod(row))
            array = array if rest else reshaped(replace(array, dtype=held.dtype), (count, *row))
        if not pointer.returns:
            break
    return replace(array, name=array.name or str(place or f"array {array.allocation}")), place
