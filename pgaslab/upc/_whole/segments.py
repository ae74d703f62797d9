"""A ufunc's `reduceat`. Each thread reduces the segments that lie in its slab of the array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from pgaslab.records import Op
from pgaslab.upc._protocols import implements, is_whole
from pgaslab.upc._whole import boxes, results, scans
from pgaslab.upc._whole.assignment import fetched
from pgaslab.upc._whole.mapping import delivered
from pgaslab.upc._whole.operands import View, stand_in
from pgaslab.upc._whole.operation import Operation


def _bounds(indices: Any, extent: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Give where each segment starts and stops. As in NumPy, each has at least one element."""
    given = np.asarray(fetched((indices,))[0])
    if given.ndim != 1:
        raise ValueError(f"reduceat takes indices of one axis, and these have {given.ndim}")
    starts = given.astype(np.intp, casting="same_kind" if given.size else "unsafe")
    if (outside := starts[(starts < 0) | (starts >= extent)]).size:
        raise IndexError(f"index {outside[0]} of reduceat is out of bounds for size {extent}")
    return starts, np.maximum(np.append(starts, extent)[1:], starts + 1)


@implements("reduceat")
def _reduceat(
    ufunc: np.ufunc, a: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    if not is_whole(a):
        return NotImplemented
    axis, dtype = normalize_axis_index(axis, a.ndim), scans.dtype_for(ufunc, a, dtype, out)
    element = ufunc.reduceat(stand_in(a), np.empty(0, np.intp), axis, dtype).dtype
    extent, source, across = a.shape[axis], View.of(a), scans.axis_to_cut(ufunc, a, axis)
    if across is None and ufunc not in scans.ASSOCIATIVE:
        return NotImplemented
    starts, stops = _bounds(indices, extent)
    operation = Operation(Op.ARRAY_REDUCE, [source, starts], ufunc.__name__, axis, element)
    shape = boxes.with_axis(a.shape, axis, len(starts))
    result = results.new(results.layout_like(a.layout, shape), element)
    box: Any = scans.slab(operation, a.shape, axis if across is None else across)
    own, before = box[axis], (slice(None),) * axis
    [met] = np.nonzero((np.maximum(starts, own.start) < np.minimum(stops, own.stop)) & all(box))
    begun = starts[met] >= own.start
    partials = np.empty(boxes.with_axis(boxes.shape_of(box), axis, len(met)), element)

    def reduce_own() -> NDArray[Any]:
        """Give what this slab adds to the segments that began in earlier ones."""
        if len(met):
            values = operation.read(source, box)
            ends = np.column_stack([starts[met], stops[met]]).clip(own.start, own.stop) - own.start
            if (ends[1:, 0] == ends[:-1, 1]).all() and ends[-1, 1] == len(own):
                ufunc.reduceat(values, ends[:, 0], axis, dtype, partials)
            else:
                # Every stop must be an index, and what lies between the segments is dropped.
                padded = np.concatenate([values, values.take([0], axis)], axis)
                found = ufunc.reduceat(padded, ends.ravel(), axis, dtype)
                partials[...] = found[(*before, slice(None, None, 2))]
        return partials.compress(~begun, axis)

    def finish(continued: list[NDArray[Any]]) -> None:
        for thread, theirs in enumerate(continued):
            if thread > operation.me and theirs.size:
                edge = boxes.share(extent, thread, operation.threads).start
                [crossing] = np.nonzero((starts < edge) & (edge < stops))
                is_mine = (own.start <= starts[crossing]) & (starts[crossing] < own.stop)
                at = (*before, np.searchsorted(met, crossing[is_mine]))
                partials[at] = ufunc(partials[at], theirs.compress(is_mine, axis))
        if (values := partials.compress(begun, axis)).size:
            along = [met[begun] if k == axis else boxes.listed(box[k]) for k in range(a.ndim)]
            places = np.ravel_multi_index(np.ix_(*along), shape)
            operation.put(View.of(result), places.ravel(), values.ravel())

    continued = operation.step(reduce_own)
    operation.step(lambda: finish(continued))
    return delivered(result, out)
