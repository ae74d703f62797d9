"""Running results along an axis, such as `cumsum`. Each thread takes one slab of the array."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from pgaslab.layouts import Layout
from pgaslab.records import Op
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements, is_whole
from pgaslab.upc._whole import boxes, results
from pgaslab.upc._whole.mapping import delivered
from pgaslab.upc._whole.operands import View, stand_in
from pgaslab.upc._whole.operation import Operation

#: The ufuncs whose operands may be grouped and ordered in any way.
ASSOCIATIVE = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    *(np.gcd, np.hypot, np.logaddexp, np.logaddexp2),
)


def axis_across(layout: Layout, axis: int) -> int | None:
    """Choose another axis, along which each thread can be given whole lanes, if there is one."""
    long = [k for k, extent in enumerate(layout.shape) if k != axis and extent >= layout.threads]
    return min(long, key=lambda k: (k != _dealt_axis(layout), -layout.shape[k]), default=None)


def axis_to_cut(ufunc: np.ufunc, a: SharedArray, axis: int) -> int | None:
    """Do `axis_across`, unless threads had better hand on a thin cross-section than fetch lanes."""
    threads = a.layout.threads
    is_thin = a.size * threads <= min(a.size, boxes.CHUNK) * a.shape[axis]
    if ufunc in ASSOCIATIVE and axis == _dealt_axis(a.layout) and is_thin:
        return None
    return axis_across(a.layout, axis)


def dtype_for(ufunc: np.ufunc, a: SharedArray, dtype: Any, out: Any) -> Any:
    """As in NumPy, a sum or a product with no `dtype` is at least as wide as its `out`."""
    (out,) = out if isinstance(out, tuple) else (out,)
    is_widened = hasattr(out, "dtype") and ufunc in (np.add, np.multiply)
    if dtype is None and is_widened and a.dtype.kind in "biufc":
        return np.result_type(a.dtype, out.dtype)
    return dtype


def _dealt_axis(layout: Layout) -> int:
    return layout.grid.index(max(layout.grid)) if layout.grid else 0


def slab(operation: Operation, shape: tuple[int, ...], axis: int) -> boxes.Box:
    own = boxes.share(shape[axis], operation.me, operation.threads)
    return boxes.with_axis(boxes.whole(shape), axis, own)


@implements("accumulate")
def accumulate(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    if not is_whole(a):
        return NotImplemented
    dtype = dtype_for(ufunc, a, dtype, out)
    element = ufunc.accumulate(stand_in(a), axis, dtype).dtype
    axis = normalize_axis_index(axis[0] if isinstance(axis, tuple) else axis or 0, a.ndim)
    source, across = View.of(a), axis_to_cut(ufunc, a, axis)
    operation = Operation(Op.ARRAY_ACCUMULATE, [source], ufunc.__name__, axis, element)
    result = results.new(a.layout, element)
    box, target = slab(operation, a.shape, axis if across is None else across), View.of(result)
    room = operation.room(target, box)
    last = (slice(None),) * axis + (slice(-1, None),)

    def scan(before: NDArray[Any] | None = None) -> NDArray[Any] | None:
        if not room.size:
            return before
        values = operation.read(source, box)
        if before is None:
            ufunc.accumulate(values, axis, dtype, room)
        else:
            joined = np.concatenate([before, values.astype(element)], axis)
            room[...] = np.delete(ufunc.accumulate(joined, axis, dtype), 0, axis)
        return room[last] if across is None else None

    def finish(ends: list[NDArray[Any] | None]) -> None:
        if room.size and (earlier := [end for end in ends if end is not None]):
            ufunc(functools.reduce(ufunc, earlier), room, out=room)
        operation.write(target, box, room)

    if across is not None or ufunc in ASSOCIATIVE:
        ends = operation.step(scan)[: operation.me]
    else:
        # Each slab must start from the end of the one before, so the threads take turns.
        end, ends = None, []
        for thread in range(operation.threads):
            turn = functools.partial(scan, end) if thread == operation.me else lambda: None
            end = operation.step(turn)[thread]
    operation.step(lambda: finish(ends))
    return delivered(result, out)


def _by_ufunc(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def handler(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        if axis is None and is_whole(a) and a.ndim > 1:
            with results.temporaries():
                a = a.ravel()
        return accumulate(ufunc, a, 0 if axis is None else axis, dtype, out)


_by_ufunc(np.cumsum, np.add)
_by_ufunc(np.cumprod, np.multiply)
