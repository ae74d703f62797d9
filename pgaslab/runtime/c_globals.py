"""Makes an allocation of each global and static of a C program, out of the block that holds all."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from pgaslab import records
from pgaslab.dwarf import DebugInfo
from pgaslab.runtime import c_names
from pgaslab.runtime.pe import current
from pgaslab.telemetry.tables import Place, Variable


def divide(array: NDArray[Any], first: int, info: DebugInfo) -> None:
    """Divide `array`, which has the program's bytes from address `first` on, on every PE."""
    heap = current().heap
    inside = [v for v in info.variables if 0 <= v.address - first <= array.nbytes - v.nbytes]
    if heap.count + 2 * len(inside) >= records.MAX_ALLOCATIONS:
        raise MemoryError(
            f"a heap holds at most {records.MAX_ALLOCATIONS // 2} globals and statics, and "
            f"this program has {len(inside)}. Join some in arrays or structs."
        )
    # Among constants lie the strings, which have no names and may be sent too. What lies between
    # the other variables is not symmetric.
    constants = min((v.address - first for v in inside if v.writable), default=array.nbytes)
    whole, span = heap.open_up(array)
    at = 0

    def add_gap(end: int) -> None:
        if end > at:
            heap.add_piece(whole, at, max(min(end, constants) - at, 0), end - at)

    for each in inside:
        offset = each.address - first
        # A linker lets constants share their bytes.
        if offset < at:
            continue
        add_gap(offset)
        at = min(offset + each.nbytes + each.red_zone, span)
        part = c_names.reshaped(Variable(each.name[:80], 0, offset, each.dtype, (), ()), each.shape)
        place = Place(each.file, each.line) if each.file else None
        heap.c_names[part.name] = heap.add_part(
            whole, part, place, at - offset, offset >= constants
        )
    add_gap(span)
