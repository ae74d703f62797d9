"""Assignments with a whole array on the right, or as a mask: `C[:] = A` and `A[A < 0] = 0`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.records import Op
from pgaslab.upc import _indexing, _selection, _stored
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements, is_whole
from pgaslab.upc._whole import boxes, results
from pgaslab.upc._whole.mapping import Kernel, apply, copy_into, copy_of, dry
from pgaslab.upc._whole.operands import View, operand, shape_of
from pgaslab.upc._whole.operation import Operation


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    if not isinstance(dst, SharedArray):
        return NotImplemented
    sources = [_without_leading_ones(operand(src), dst.ndim), operand(where)]

    def compute(targets: Sequence[Any], values: Any, mask: Any) -> None:
        np.copyto(targets[0], values, casting, mask)

    compute([dry(dst)], *map(dry, sources))
    apply(Kernel(compute, casting, Op.ARRAY_COPY, masked=where is not True), sources, [dst])
    return None


@implements("fill")
def _fill(array: SharedArray, value: Any) -> None:
    element = np.empty((), array.dtype)
    element.fill(_stored.storable(value, array.dtype))
    copy_into(array, element)


def _without_leading_ones(source: Any, ndim: int) -> Any:
    """NumPy assigns values of shape (1, n) to n elements."""
    extra = shape_of(source)[: max(len(shape_of(source)) - ndim, 0)]
    return source[(0,) * len(extra) + (...,)] if set(extra) == {1} else source


@implements(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> Any:
    if not is_whole(a) or np.shape(mask) != a.shape or np.shape(values) not in ((), a.shape):
        return NotImplemented
    if not isinstance(mask, SharedArray) or mask.dtype != bool:
        mask = np.not_equal(mask, 0)
    is_array = isinstance(values, SharedArray | np.ndarray)
    return _copyto(a, values if is_array else np.asarray(values, a.dtype), "safe", mask)


@implements("assign")
def _assign(array: SharedArray, index: Any, value: Any) -> None:
    """Do `array[index] = value`."""
    parts = index if isinstance(index, tuple) else (index,)
    if all(map(_selection.is_basic, parts)):
        source = _without_leading_ones(View.of(value), len(array._select(index).shape))
        copy_into(View.of(array)[parts], source)
        return
    if not isinstance(value, SharedArray):
        value = _selection.convertible(_stored.storable(value, array.dtype), array.dtype)
    if (mask := _as_where(array, parts, value)) is not None:
        _copyto(array, value, "unsafe", mask)
        return
    chosen = array._select(fetched(parts))
    places = chosen.indices().reshape(chosen.shape)
    source = _without_leading_ones(operand(value), places.ndim)
    if np.broadcast_shapes(source.shape, places.shape) != places.shape:
        raise ValueError(
            f"could not broadcast values of shape {source.shape} into shape {places.shape}"
        )
    np.copyto(dry(array), dry(source), "unsafe")
    (_scatter if isinstance(source, View) else _store)(View.of(array), places, source)


def _as_where(array: SharedArray, parts: tuple[Any, ...], value: Any) -> View | None:
    """Give an index that is only a shared mask as one that broadcasts to the array.

    That serves if `value` is the same wherever the mask is true. Then nobody needs all of it.
    """
    axis = next(k for k, part in enumerate(parts) if not _selection.is_basic(part))
    mask, others = parts[axis], parts[:axis] + parts[axis + 1 :]
    if not (is_whole(mask) and mask.dtype == bool):
        return None
    if not all(isinstance(part, slice) and part == slice(None) for part in others):
        return None
    after = array.ndim - axis - mask.ndim
    fits = array.shape[axis : axis + mask.ndim] == mask.shape and len(others) - axis <= after
    if not fits or value.ndim > after:
        return None
    return View.of(mask).reshaped(mask.shape + (1,) * after)


def fetched(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """Give an index with private copies of its shared arrays, once all threads have made them."""
    views = {k: View.of(part) for k, part in enumerate(parts) if isinstance(part, SharedArray)}
    if not views:
        return parts
    operation, index = Operation(Op.ARRAY_COPY, list(views.values())), list(parts)

    def read() -> None:
        for k, view in views.items():
            index[k] = np.array(operation.read(view, boxes.whole(view.shape)))

    operation.step(read)
    return tuple(index)


def _store(target: View, places: NDArray[np.int64], values: NDArray[Any]) -> None:
    """Have the owners of `places` store values that all threads have."""
    values = np.broadcast_to(_indexing.private(values), places.shape)
    operation = Operation(Op.ARRAY_COPY, [target, places, values])

    def put() -> None:
        if places.size:
            own = _is_last(places) & (layouts.locate(target.layout, places)[0] == operation.me)
            operation.put(target, places[own], values[own].astype(target.dtype))

    operation.step(put)


def _scatter(target: View, places: NDArray[np.int64], source: View) -> None:
    """Have the owners of `source` put its elements in their `places`."""
    if source.allocation == target.allocation:
        with results.temporaries():
            source = View.of(copy_of(source))
    operation, is_last = Operation(Op.ARRAY_COPY, [target, source, places]), _is_last(places)

    def put() -> None:
        layout = results.layout_like(source.layout, places.shape)
        for own in boxes.own_pieces(layout, operation.me):
            for piece in own.chunks():
                at = boxes.as_index(piece.box)
                kept = is_last[at]
                values = np.broadcast_to(operation.read(source, piece), kept.shape)[kept]
                operation.put(target, places[at][kept], values.astype(target.dtype))

    operation.step(put)


def _is_last(places: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Of several values for one element, NumPy keeps the last."""
    is_last = np.zeros(places.shape, bool)
    is_last.flat[places.size - 1 - np.unique(places.ravel()[::-1], return_index=True)[1]] = True
    return is_last
