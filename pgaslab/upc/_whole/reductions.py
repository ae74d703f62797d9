"""Reductions. Each owner reduces what it has, and only the partial results travel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import NDArray

from pgaslab import core, layouts
from pgaslab.records import Op
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements, is_whole, of_whole
from pgaslab.upc._whole import boxes, results, scans
from pgaslab.upc._whole.boxes import Box, Piece
from pgaslab.upc._whole.combining import Partials, combine
from pgaslab.upc._whole.elementwise import mapped
from pgaslab.upc._whole.mapping import copy_of, delivered, dry
from pgaslab.upc._whole.operands import View, operand, shape_of, stand_in
from pgaslab.upc._whole.operation import Operation, alike

#: These have no identity, but may see an element twice.
_EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)
_NO_INDEX = np.iinfo(np.intp).max


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _shape_without(
    shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool
) -> tuple[int, ...]:
    return tuple(1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes)


def _collapsed(box: Box, axes: tuple[int, ...]) -> Box:
    return tuple(range(1) if k in axes else indices for k, indices in enumerate(box))


def _as_result(value: Any, a: SharedArray, keepdims: bool) -> Any:
    """Give one number as it is, or with `keepdims` as a shared array."""
    return copy_of(value, None, results.layout_like(a.layout, (1,) * a.ndim)) if keepdims else value


@implements("reduce")
def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if not is_whole(a):
        return NotImplemented
    is_plain = out is None and initial is None and where is True and not keepdims
    is_all = axis is None or (a.ndim == 1 and type(axis) is int and axis == 0)
    if is_all and is_plain and ufunc in scans.ASSOCIATIVE and a.dtype.kind in "biufc" and a.size:
        return _total(ufunc, a, dtype)
    dtype = scans.dtype_for(ufunc, a, dtype, out)
    mask = operand(
        where if isinstance(where, bool | SharedArray | np.ndarray) else np.asarray(where, bool)
    )
    if shape_of(mask) and np.broadcast_shapes(mask.shape, a.shape) != a.shape:
        raise ValueError(f"where has shape {mask.shape}, which does not broadcast to {a.shape}")
    start = {} if initial is None else {"initial": initial}
    with np.errstate(all="ignore"):
        trial_mask = True if where is True else np.ones((), getattr(mask, "dtype", bool))
        tried = ufunc.reduce(stand_in(a), axis, dtype, keepdims=True, where=trial_mask, **start)
    axes, source = axes_of(axis, a.ndim), View.of(a)
    shape = _shape_without(a.shape, axes, keepdims)
    if ufunc not in scans.ASSOCIATIVE and len(axes) > 1:
        return NotImplemented
    details = ufunc.__name__, axes, keepdims, tried.dtype, initial
    operation = Operation(Op.ARRAY_REDUCE, [source, mask], *details)
    fold = functools.partial(ufunc.reduce, dtype=dtype, keepdims=True)
    if ufunc not in scans.ASSOCIATIVE and axes:
        in_order = _in_order(operation, fold, a, axes[0], mask, start, shape, tried.dtype)
        return delivered(in_order, out)
    if ufunc not in scans.ASSOCIATIVE:
        alone = functools.partial(fold, axis=(), **start)
        return delivered(mapped(lambda x, chosen: alone(x, where=chosen), a, mask), out)
    # `initial` must count once, but an extreme of no elements needs it too.
    each = start if ufunc in _EXTREMES else {}

    def partials() -> Iterator[tuple[Box, NDArray[Any]]]:
        for own in boxes.own_pieces(a.layout, operation.me):
            for piece in own.chunks() if shape_of(mask) else [own]:
                values, chosen = operation.read(source, piece), operation.read(mask, piece)
                yield _collapsed(piece.box, axes), fold(values, axes, where=chosen, **each)

    if len(axes) == a.ndim:

        def total() -> Any:
            return np.concatenate([dry(tried), *(values.ravel() for _, values in partials())])

        totals = np.concatenate(operation.step(total))
        value = alike(fold, totals, **start)[0]
        return delivered(_as_result(value, a, keepdims), out)

    def first(box: Box) -> Any:
        if ufunc in _EXTREMES and not start:
            return operation.read(source, box)
        return fold(dry(a), **start)

    return delivered(_along(operation, ufunc, a, axes, shape, tried.dtype, first, partials), out)


def _total(ufunc: np.ufunc, a: SharedArray, dtype: Any) -> Any:
    """The commonest reduction, of all elements. It is brief, since its data empties the caches."""
    operation = Operation(Op.ARRAY_REDUCE, [View.of(a)], ufunc.__name__, dtype)

    def own() -> Any:
        core.emit_read(part := a._local)
        return ufunc.reduce(part, None, dtype) if part.size else None

    totals = [total for total in operation.step(own) if total is not None]
    return alike(ufunc.reduce, totals, None, dtype)


def _in_order(
    operation: Operation,
    fold: Callable[..., NDArray[Any]],
    a: SharedArray,
    axis: int,
    mask: Any,
    start: dict[str, Any],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> Any:
    """Reduce along an axis to `shape`, with a ufunc that must see the elements in order."""
    source, across = View.of(a), scans.axis_across(a.layout, axis)

    def folded(box: Box, start: dict[str, Any]) -> NDArray[Any]:
        return fold(operation.read(source, box), axis, where=operation.read(mask, box), **start)

    if across is not None:
        result = results.new(results.layout_like(a.layout, shape), dtype)
        box = scans.slab(operation, a.shape, across)
        target = View.of(result).reshaped(boxes.with_axis(a.shape, axis, 1))
        operation.step(
            lambda: operation.write(target, _collapsed(box, (axis,)), folded(box, start))
        )
        return result
    # There are few lanes. The threads take turns, and each goes on from the ends of the one before.
    ends = np.zeros(boxes.with_axis(a.shape, axis, 1), dtype)

    def turn() -> NDArray[Any]:
        own = boxes.share(a.shape[axis], operation.me, operation.threads)
        for at in np.ndindex(ends.shape) if own or not operation.me else ():
            lane = boxes.with_axis(tuple(range(k, k + 1) for k in at), axis, own)
            ends[at] = folded(lane, {"initial": ends[at]} if operation.me else start).flat[0]
        return ends

    for thread in range(operation.threads):
        ends = operation.step(turn if thread == operation.me else lambda: None)[thread]
    if not shape:
        return ends[0]
    return copy_of(ends.reshape(shape), None, results.layout_like(a.layout, shape))


def _along(
    operation: Operation,
    ufunc: np.ufunc,
    a: SharedArray,
    axes: tuple[int, ...],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    first: Callable[[Box], Any],
    partials: Callable[[], Iterator[tuple[Box, NDArray[Any]]]],
) -> SharedArray:
    """Make the array of `shape` that starts from `first`, and takes every thread's `partials`.

    The boxes of both have all the axes of `a`.
    """
    result = results.new(results.layout_like(a.layout, shape), dtype)
    target, own = View.of(result), Partials()
    kept = [k for k in range(a.ndim) if len(shape) == a.ndim or k not in axes]

    def begin() -> None:
        for piece in boxes.own_pieces(result.layout, operation.me):
            along = dict(zip(kept, piece.box, strict=True))
            box = tuple(along.get(k, range(1)) for k in range(a.ndim))
            values = np.broadcast_to(first(box), boxes.shape_of(box))
            operation.write(target, piece, values.reshape(boxes.shape_of(piece.box)))
        for box, values in partials():
            box = tuple(box[k] for k in kept)
            own.append((box, values.reshape(boxes.shape_of(box))))

    operation.step(begin)
    combine(operation, ufunc, target, own)
    return result


def _by_ufunc(function: Any, ufunc: np.ufunc, *names: str, **fixed: Any) -> None:
    """Serve a NumPy function whose parameters after the array and `axis` have these `names`."""

    @implements(function)
    def handler(a: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        return reduce(ufunc, a, axis, **dict(zip(names, more, strict=False)), **options, **fixed)


_PARAMETERS = ("dtype", "out", "keepdims", "initial", "where")
_by_ufunc(np.sum, np.add, *_PARAMETERS)
_by_ufunc(np.prod, np.multiply, *_PARAMETERS)
_by_ufunc(np.max, np.maximum, *_PARAMETERS[1:])
_by_ufunc(np.amax, np.maximum, *_PARAMETERS[1:])
_by_ufunc(np.min, np.minimum, *_PARAMETERS[1:])
_by_ufunc(np.amin, np.minimum, *_PARAMETERS[1:])
_by_ufunc(np.any, np.logical_or, "out", "keepdims", dtype=bool)
_by_ufunc(np.all, np.logical_and, "out", "keepdims", dtype=bool)


def _position(
    find: Any, ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """Do `find`, which is argmax or argmin: the first NaN, or else the first extreme."""
    find(stand_in(a), axis)
    if axis is None or a.ndim == 1:
        return delivered(_as_result(_position_in_all(find, a), a, keepdims), out)
    axis, source = normalize_axis_index(axis, a.ndim), View.of(a)
    with results.temporaries():
        extremes = View.of(reduce(ufunc, a, axis, keepdims=True))
    operation = Operation(Op.ARRAY_REDUCE, [source], find.__name__, axis, keepdims)

    def candidates(piece: Piece) -> tuple[Box, NDArray[Any]]:
        values, box = operation.read(source, piece), _collapsed(piece.box, (axis,))
        at = find(values, axis, keepdims=True)
        found = np.take_along_axis(values, at, axis)
        wins = (found == operation.read(extremes, box)) | (found != found)
        return box, np.where(wins, boxes.index_at(piece.box[axis], at), _NO_INDEX)

    def partials() -> Iterator[tuple[Box, NDArray[Any]]]:
        return map(candidates, boxes.own_pieces(a.layout, operation.me))

    shape, index = _shape_without(a.shape, (axis,), keepdims), np.dtype(np.intp)
    positions = _along(
        operation, np.minimum, a, (axis,), shape, index, lambda _: _NO_INDEX, partials
    )
    return delivered(positions, out)


def _position_in_all(find: Any, a: SharedArray) -> Any:
    operation = Operation(Op.ARRAY_REDUCE, [View.of(a)], find.__name__)
    candidate = np.dtype([("index", np.intp), ("value", a.dtype)])

    def own() -> NDArray[Any]:
        core.emit_read(part := a._local.reshape(-1))
        if not part.size:
            return np.empty(0, candidate)
        at = int(find(part))
        index = at if a.block == 0 else layouts.index_at(a.layout, operation.me, at)
        return np.array([(index, part[at])], candidate)

    found = np.concatenate(operation.step(own))
    found = found[np.argsort(found["index"])]
    return found["index"][find(found["value"])]


@implements(np.argmax)
@of_whole
def _argmax(a: SharedArray, *more: Any, **options: Any) -> Any:
    return _position(np.argmax, np.maximum, a, *more, **options)


@implements(np.argmin)
@of_whole
def _argmin(a: SharedArray, *more: Any, **options: Any) -> Any:
    return _position(np.argmin, np.minimum, a, *more, **options)
