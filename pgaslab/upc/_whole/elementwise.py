"""Ufuncs, `where` and assignment: each element needs only the operands' elements at its index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgaslab.records import Op
from pgaslab.upc import _selection, _stored
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements, of_whole
from pgaslab.upc._whole import boxes, products, results
from pgaslab.upc._whole.mapping import Kernel, apply, copy_into, copy_of, delivered, dry
from pgaslab.upc._whole.operands import View, operand, shape_of
from pgaslab.upc._whole.operation import Operation


@implements("__call__")
def call(ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, **options: Any) -> Any:
    if ufunc.signature is not None:
        return products.call(ufunc, *inputs, out=out, **options)
    outs = out or (None,) * ufunc.nout
    masked = where is not True
    if masked and not isinstance(where, SharedArray | np.ndarray):
        where = np.asarray(where, bool)
    sources = [*map(operand, inputs), operand(where)]

    def compute(targets: Sequence[Any], *values: Any) -> Any:
        return ufunc(*values[:-1], out=tuple(targets), where=values[-1], **options)

    with np.errstate(all="ignore"):
        tried = compute(list(map(dry, outs)), *map(dry, sources))
    tried = tried if ufunc.nout > 1 else (tried,)
    wanted = [each.dtype if to is None else to for to, each in zip(outs, tried, strict=True)]
    arrays = apply(Kernel(compute, (ufunc.__name__, options), masked=masked), sources, wanted)
    return tuple(arrays) if ufunc.nout > 1 else arrays[0]


@implements("outer")
def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    a, b = (operand(x if isinstance(x, SharedArray) else np.asarray(x)) for x in (a, b))
    shape = a.shape + (1,) * len(b.shape)
    return call(ufunc, a.reshaped(shape) if isinstance(a, View) else a.reshape(shape), b, **options)


def mapped(function: Callable[..., Any], *arguments: Any, key: Any = None) -> Any:
    """Give the shared array of an elementwise `function` of private arrays."""
    sources = list(map(operand, arguments))

    def compute(targets: Sequence[Any], *values: Any) -> None:
        targets[0][...] = function(*values)

    with np.errstate(all="ignore"):
        dtype = function(*map(dry, sources)).dtype
    return apply(Kernel(compute, (function.__name__, key), buffered=True), sources, [dtype])[0]


@implements(np.where)
def _where(*arguments: Any) -> Any:
    # With no choices it is `nonzero`, whose result is an index, and so private.
    return mapped(np.where, *arguments) if len(arguments) == 3 else NotImplemented


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **options: Any) -> Any:
    bounds = {"min": options.pop("min", a_min), "max": options.pop("max", a_max)}
    given = {name: bound for name, bound in bounds.items() if bound is not None}
    if "where" in options:
        return NotImplemented

    def clip(values: Any, *limits: Any) -> Any:
        return np.asarray(values).clip(**dict(zip(given, limits, strict=True)), **options)

    clipped = mapped(clip, a, *given.values(), key=(list(given), options))
    return delivered(clipped, out, options.get("casting", "same_kind"))


@implements(np.round, np.around)
@of_whole
def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    return delivered(mapped(lambda x: np.round(x, decimals), a, key=decimals), out, "same_kind")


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


@implements("assign")
def _assign(array: SharedArray, index: Any, value: SharedArray) -> None:
    """Do `array[index] = value`, for a whole array on the right."""
    parts = index if isinstance(index, tuple) else (index,)
    shape = array._select(index).shape
    source = _without_leading_ones(View.of(value), len(shape))
    if all(map(_selection.is_basic, parts)):
        copy_into(View.of(array)[parts], source)
    else:
        _scatter(array, index, source)


def _scatter(array: SharedArray, index: Any, source: View) -> None:
    """Have the owners of `source` put its elements where an advanced index says."""
    target, chosen = View.of(array), array._select(index)
    places = chosen.indices().reshape(chosen.shape)
    if np.broadcast_shapes(source.shape, places.shape) != places.shape:
        raise ValueError(
            f"could not broadcast values of shape {source.shape} into shape {places.shape}"
        )
    np.copyto(dry(target), dry(source), "unsafe")
    if source.allocation == target.allocation:
        with results.temporaries():
            source = View.of(copy_of(source))
    operation = Operation(Op.ARRAY_COPY, [target, source, places])
    # Of several values for one element, NumPy keeps the last.
    is_last = np.zeros(places.shape, bool)
    is_last.flat[places.size - 1 - np.unique(places.ravel()[::-1], return_index=True)[1]] = True

    def put() -> None:
        layout = results.layout_like(source.layout, places.shape)
        for own in boxes.own_pieces(layout, operation.me):
            for piece in own.chunks():
                at = boxes.as_index(piece.box)
                kept = is_last[at]
                values = np.broadcast_to(operation.read(source, piece), kept.shape)[kept]
                operation.put(target, places[at][kept], values.astype(array.dtype))

    operation.step(put)
