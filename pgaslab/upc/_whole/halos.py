"""A thread's block with the ghost cells around it, for stencils."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, layouts
from pgaslab.records import Op
from pgaslab.upc import _arguments
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements
from pgaslab.upc._whole.operands import View
from pgaslab.upc._whole.operation import Operation


@implements("with_halo")
def _with_halo(array: SharedArray, width: Any, periodic: Any, fill: Any) -> NDArray[Any]:
    source, block = View.of(array), _own_block(array)
    widths = [_arguments.at_least(n, "width") for n in _for_each_axis(width, "width", array)]
    wraps = [bool(each) for each in _for_each_axis(periodic, "periodic", array)]
    padded = np.empty([len(own) + 2 * n for own, n in zip(block, widths, strict=True)], array.dtype)
    outside = np.zeros((), array.dtype) if fill is None else np.array(fill, array.dtype)
    operation = Operation(Op.ARRAY_HALO, [source], widths, wraps)

    def read() -> None:
        for pairs in itertools.product(*map(_stretches, block, array.shape, widths, wraps)):
            to, box = zip(*pairs, strict=True)
            padded[to] = outside if None in box else operation.read(source, box)

    operation.step(read)
    return padded


def _for_each_axis(value: Any, name: str, array: SharedArray) -> list[Any]:
    values = list(value) if np.iterable(value) else [value] * array.ndim
    if len(values) != array.ndim:
        raise ValueError(f"{name} must be one value, or one for each of the {array.ndim} axes")
    return values


def _own_block(array: SharedArray) -> list[range]:
    """Give this thread's indices along each axis. Every thread raises unless all have one block."""
    layout, me = array.layout, core.my_pe()
    axes, places = layouts.dealt_axes(layout), layouts.grid_place(layout, me)
    row = 1 if layout.grid else max(math.prod(layout.shape[1:]), 1)
    if layout.block == 0:
        places = [int(me != layout.owner)]
    elif any(a.grid > 1 and (a.block * a.grid < a.extent or a.block % row) for a in axes):
        cure = '"*"' if array.ndim == 1 else str(("*",) * array.ndim).replace("'", '"')
        raise ValueError(
            f"a halo needs one block of whole rows or one tile on each thread, and {array.name} "
            f"has block={layout.block}. Allocate it with block={cure}, or `redistribute` it so"
        )
    block = []
    for axis, place, extent in zip(axes, places, layout.shape, strict=False):
        length = axis.block // row if axis.grid > 1 else extent
        block.append(range(min(place * length, extent), min((place + 1) * length, extent)))
    return block + [range(extent) for extent in layout.shape[len(block) :]]


def _stretches(
    own: range, extent: int, width: int, wraps: bool
) -> Iterator[tuple[slice, range | None]]:
    """Cut a padded axis into stretches, each with its indices in the array, or None if outside."""
    first = own.start - width
    edges = {first, own.start, own.stop, own.stop + width}
    if extent:
        edges |= set(range(-(-first // extent) * extent, own.stop + width, extent))
    for start, stop in itertools.pairwise(sorted(edges)):
        inside = 0 <= start < extent or (wraps and extent)
        indices = range(start % extent, start % extent + stop - start) if inside else None
        yield slice(start - first, stop - first), indices
