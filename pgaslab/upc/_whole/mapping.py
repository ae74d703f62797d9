"""Applies a function of private arrays to shared operands, box by box, on the result's owners."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.layouts import Layout
from pgaslab.records import Op
from pgaslab.upc import _protocols
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._whole import boxes, results
from pgaslab.upc._whole.operands import View, operand, shape_of
from pgaslab.upc._whole.operation import Operation


@dataclass(frozen=True)
class Kernel:
    """`compute(targets, *values)` fills private arrays from private values that broadcast to them.

    `key` tells it from other kernels. One that is `masked` leaves some elements as they were. One
    that is `buffered` makes temporaries, and is given only a chunk at a time. Each thread calls
    `first` once, when all earlier accesses are complete and no later one has begun.
    """

    compute: Callable[..., Any]
    key: Any
    op: Op = Op.ARRAY_ELEMENTWISE
    masked: bool = False
    buffered: bool = False
    first: Callable[[], None] = lambda: None


def dry(value: Any) -> Any:
    """Give an operand with no elements, on which NumPy can check a call and show its dtype."""
    return np.empty(0, value.dtype) if hasattr(value, "dtype") else value


def apply(
    kernel: Kernel,
    sources: Sequence[Any],
    outs: Sequence[Any],
    layout: Layout | None = None,
    strict: bool = False,
) -> list[Any]:
    """Fill and give `outs`. One that is a dtype is allocated, by default like the first operand."""
    sources = list(map(operand, sources))
    targets = [out if isinstance(out, np.dtype) else operand(out) for out in outs]
    given = [target for target in targets if not isinstance(target, np.dtype)]
    shape = _result_shape(sources, given, layout)
    if not all(isinstance(target, View) for target in given):
        return _apply_privately(kernel, sources, outs, shape)
    for target in given:
        target.array._require_writable()
    sources = [_kept_from(given, source) for source in sources]
    layout = layout or _layout_for([*given, *sources], shape)
    details = [target for target in targets if isinstance(target, np.dtype)], strict
    operation = Operation(kernel.op, [*sources, *given], kernel.key, layout, details)
    arrays = [
        results.new(layout, out, strict) if isinstance(out, np.dtype) else out for out in outs
    ]
    if kernel.masked:
        for array, out in zip(arrays, outs, strict=True):
            if array is not out:
                array.local.fill(0)
    views = list(map(operand, arrays))

    def fill() -> None:
        kernel.first()
        if _is_aligned(layout, sources, views):
            _on_parts(operation, kernel, sources, views)
        else:
            _on_boxes(operation, kernel, sources, views, layout)

    operation.step(fill)
    return arrays


def _result_shape(sources: list[Any], targets: list[Any], layout: Layout | None) -> tuple[int, ...]:
    shapes = {shape_of(each) for each in (*sources, *targets)} | {layout.shape if layout else ()}
    shapes.discard(())
    shape = next(iter(shapes)) if len(shapes) == 1 else _broadcast(shapes)
    for wanted in [*map(shape_of, targets), *([layout.shape] if layout else [])]:
        if wanted != shape:
            raise ValueError(f"could not broadcast values of shape {shape} into shape {wanted}")
    return shape


def _broadcast(shapes: set[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, sorted(shapes)))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def _layout_for(operands: list[Any], shape: tuple[int, ...]) -> Layout:
    """Follow the first whole array of the result's shape, or else the first of any shape."""
    views = [each for each in operands if isinstance(each, View)]
    first = min(
        views,
        key=lambda view: (not view.is_all or view.shape != shape, not view.shape, not view.is_all),
    )
    return results.layout_like(first.layout, shape)


def _kept_from(targets: list[View], source: Any) -> Any:
    """Copy a source that would be changed before it had all been read, as in `M -= M[0]`."""
    if isinstance(source, np.ndarray):
        found = core.locate(source)
        return source.copy() if found and any(t.allocation == found[0] for t in targets) else source
    if isinstance(source, View) and any(
        t.allocation == source.allocation and t.key != source.key for t in targets
    ):
        with results.temporaries():
            return View.of(copy_of(source))
    return source


def _is_aligned(layout: Layout, sources: list[Any], targets: list[View]) -> bool:
    """Tell whether the operands' parts line up, element for element."""
    arrays = [*targets, *(source for source in sources if shape_of(source))]
    return all(isinstance(array, View) and array.is_dealt_as(layout) for array in arrays)


def _on_parts(
    operation: Operation, kernel: Kernel, sources: list[Any], targets: list[View]
) -> None:
    parts = [target.array._local.reshape(-1) for target in targets]
    if not (size := parts[0].size):
        return
    values = [x.array._local.reshape(-1) if shape_of(x) else operation.read(x, ()) for x in sources]
    for each in values:
        core.emit_read(each)
    try:
        step = boxes.CHUNK if kernel.buffered else size
        for cut in (slice(at, at + step) for at in range(0, size, step)):
            kernel.compute([p[cut] for p in parts], *(x[cut] if shape_of(x) else x for x in values))
    finally:
        for part in parts:
            core.emit_write(part)


def _on_boxes(
    operation: Operation, kernel: Kernel, sources: list[Any], targets: list[View], layout: Layout
) -> None:
    # Rows of a transposed operand's result would be thin columns of the operand itself.
    square = any(isinstance(x, View) and x.strides[-1:] > (1,) for x in sources)
    for own in boxes.own_pieces(layout, operation.me):
        for piece in own.chunks(square=square):
            rooms = [operation.room(target, piece) for target in targets]
            if kernel.masked:
                for room, target in zip(rooms, targets, strict=True):
                    room[...] = operation.read(target, piece)
            kernel.compute(rooms, *(operation.read(source, piece) for source in sources))
            for room, target in zip(rooms, targets, strict=True):
                operation.write(target, piece, room)


def _apply_privately(
    kernel: Kernel, sources: list[Any], outs: Sequence[Any], shape: tuple[int, ...]
) -> list[Any]:
    """Each thread fills a private array of its own, as in `x += A`, and so needs all elements."""
    if any(isinstance(out, SharedArray | View) for out in outs):
        raise TypeError("the arrays in out must be all shared or all private")
    views = [source for source in sources if isinstance(source, View)]
    operation = Operation(kernel.op, views, kernel.key)
    values = list(sources)

    def read() -> None:
        for k, source in enumerate(sources):
            if isinstance(source, View):
                values[k] = np.array(operation.read(source, boxes.whole(source.shape)))
                _protocols.note_copy(source.array)

    operation.step(read)
    arrays = [np.zeros(shape, out) if isinstance(out, np.dtype) else out for out in outs]
    kernel.compute(arrays, *values)
    return arrays


def _copying(casting: Any = "unsafe") -> Kernel:
    return Kernel(lambda to, values: np.copyto(to[0], values, casting), casting, Op.ARRAY_COPY)


def copy_of(
    source: Any, dtype: Any = None, layout: Layout | None = None, strict: bool = False
) -> SharedArray:
    """Give a new shared array with the values of an operand."""
    element = source.dtype if dtype is None else np.dtype(dtype)
    copy: SharedArray = apply(_copying(), [source], [element], layout, strict)[0]
    return copy


def copy_into(target: Any, source: Any, casting: Any = "unsafe") -> None:
    np.copyto(dry(target), dry(source), casting)
    apply(_copying(casting), [source], [target])


def delivered(result: Any, out: Any, casting: Any = "unsafe") -> Any:
    """Give an operation's result, in `out` if the caller has passed one."""
    (out,) = out if isinstance(out, tuple) else (out,)
    if out is None:
        return result
    if not isinstance(out, np.ndarray | SharedArray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, and the result has shape {result.shape}")
    if isinstance(out, SharedArray) or isinstance(result, SharedArray):
        copy_into(out, result, casting)
    else:
        np.copyto(out, result, casting)
    return out
