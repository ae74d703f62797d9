"""From the bytes of a conflict to the elements that the user knows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.core._detector import Conflict
from pgaslab.dwarf import elements as c_elements
from pgaslab.records import HEAP_START
from pgaslab.telemetry.findings import Stretch
from pgaslab.telemetry.tables import Variable

_LISTED = 3
_STRETCHES = 64


def _offsets(conflicts: Sequence[Conflict], array: Variable) -> NDArray[np.int64]:
    """List the bytes that the conflicts have kept, from the array's start."""
    lines = np.array([pair for conflict in conflicts for pair in conflict.masks.items()], np.uint64)
    bits = np.arange(64, dtype=np.uint64)
    addresses = (lines[:, :1] + bits)[lines[:, 1:] >> bits & np.uint64(1) == 1]
    return np.unique(addresses).astype(np.int64) - HEAP_START - array.offset


def _indices(array: Variable, owner: int, offsets: NDArray[np.int64]) -> list[NDArray[Any]]:
    """Give, for each axis, the indices of the elements that these bytes are in."""
    numbers = np.unique(offsets // array.dtype.itemsize)
    if array.layout is not None:
        flat = layouts.index_at(array.layout, owner, numbers)
        return list(np.unravel_index(flat, array.layout.shape)) if array.layout.shape else []
    starts = numbers * array.dtype.itemsize
    return [starts // s % n for n, s in zip(array.shape, array.strides, strict=True)]


def _as_slice(values: NDArray[Any]) -> str | None:
    steps = set(np.diff(values).tolist())
    if not steps:
        return str(values[0])
    if len(steps) > 1:
        return None
    return f"{values[0]}:{values[-1] + 1}" + (f":{step}" if (step := steps.pop()) > 1 else "")


def name_elements(array: Variable, conflicts: Sequence[Conflict], in_c: bool) -> str:
    """Give "x[3]", "x[0:8:2, 1]", or a few of the elements. The conflicts have one owner."""
    owner, offsets = conflicts[0].owner, _offsets(conflicts, array)
    axes = _indices(array, owner, offsets)
    truncated = any(conflict.truncated for conflict in conflicts)
    member = c_elements.member(array.dtype, offsets) if in_c and not truncated else ""
    if not axes:
        return array.name + member

    def indexed(indices: list[str]) -> str:
        brackets = c_elements.subscripts(indices) if in_c else f"[{', '.join(indices)}]"
        return (f"({array.name})" if array.name.startswith("*") else array.name) + brackets + member

    def element(indices: list[NDArray[Any]], k: int) -> str:
        return indexed([str(axis[k]) for axis in indices])

    if truncated:
        ends = [min(c.low for c in conflicts), max(c.high for c in conflicts) - 1]
        axes = _indices(array, owner, np.array(ends) - HEAP_START - array.offset)
        return f"elements from {element(axes, 0)} to {element(axes, -1)}"
    count, sides = len(axes[0]), [np.unique(axis) for axis in axes]
    slices = [text for text in map(_as_slice, sides) if text]
    if len(slices) == len(sides) and math.prod(map(len, sides)) == count:
        return indexed(slices)
    listed = ", ".join(element(axes, k) for k in range(min(count, _LISTED)))
    return f"{listed} and {count - _LISTED:,} more" if count > _LISTED else listed


def stretches(array: Variable, conflicts: Sequence[Conflict]) -> list[Stretch]:
    """Cover the conflicts' bytes, exactly if a few stretches will do. They have one owner."""
    offsets, base = _offsets(conflicts, array), HEAP_START + array.offset
    runs = np.split(offsets, np.flatnonzero(np.diff(offsets) > 1) + 1)
    bounds = [(int(run[0]), int(run[-1]) + 1) for run in runs[: _STRETCHES + 1]]
    if len(runs) > _STRETCHES or any(conflict.truncated for conflict in conflicts):
        bounds = [(min(c.low for c in conflicts) - base, max(c.high for c in conflicts) - base)]
    return [Stretch(array.allocation, conflicts[0].owner, *each) for each in bounds]
