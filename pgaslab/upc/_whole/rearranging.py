"""New arrays of an array's elements or of its layout. Each is a copy, and never a view.

One that NumPy would give as a view is tied to its originals: see `upc/_originals.py`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pgaslab import core
from pgaslab.layouts import Layout
from pgaslab.records import Op
from pgaslab.upc import _arguments, _selection, _stored
from pgaslab.upc._arrays import Rearranged, SharedArray
from pgaslab.upc._originals import Original
from pgaslab.upc._protocols import implements, is_whole
from pgaslab.upc._whole import boxes, results
from pgaslab.upc._whole.elementwise import mapped
from pgaslab.upc._whole.mapping import Kernel, apply, copy_of, dry
from pgaslab.upc._whole.operands import View, stand_in


@implements(np.copy)
def _copy(a: SharedArray, order: str = "K", subok: bool = False) -> SharedArray:
    return copy_of(a)


@implements("astype", np.astype)
def _astype(
    x: SharedArray,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
    device: Any = None,
) -> Any:
    if not copy and np.dtype(dtype) == x.dtype:
        return x
    return mapped(lambda part: part.astype(dtype, casting=casting, copy=False), x, key=casting)


@implements("redistribute")
def _redistribute(array: SharedArray, block: Any, grid: Any, owner: Any) -> SharedArray:
    layout = _arguments.layout_of(array.shape, block, grid, owner, core.n_pes())
    return copy_of(array, None, layout, array.strict)


def _originals_of(a: SharedArray) -> list[Original]:
    """List the arrays whose memory a view of `a` would share in NumPy, the oldest first."""
    earlier = [replace(each, checksum=None) for each in a._whole.originals if each.is_held]
    return [*earlier, Original.of(a, boxes.strides_of(a.shape))]


def _tied(view: View, layout: Layout, originals: list[Original], part: Any = np.asarray) -> Any:
    """Copy `part` of each of a view's elements, to an array that is tied to its `originals`."""

    def take_checksums() -> None:
        for original in originals if is_kept else ():
            original.take_checksum()

    def compute(targets: Sequence[Any], values: Any) -> None:
        np.copyto(targets[0], part(values))

    is_kept = not results.is_used_at_once()
    kernel = Kernel(compute, part.__name__, Op.ARRAY_COPY, first=take_checksums)
    [result] = apply(kernel, [view], [part(dry(view)).dtype], layout)
    if originals:
        result._whole.originals.extend(originals)
        result.__class__ = Rearranged
    return result


@implements("as_a_view")
def _as_a_view(copy: SharedArray, original: Original, index: Any) -> Any:
    """Read from the original what `copy[index]` would be if it were a view. This is one-sided."""
    elements: Any = original.elements
    shape, parts = copy.layout.shape, index if isinstance(index, tuple) else (index,)
    if all(map(_selection.is_basic, parts)):
        view = View(elements, 0, shape, original.strides)[(*copy._leading(), *parts)]
        is_empty = 0 in view.shape
        values = dry(view) if is_empty else view.move(boxes.whole(view.shape))
    else:
        along = np.unravel_index(copy._select(index).indices().ravel(), shape)
        places = np.sum([k * stride for k, stride in zip(along, original.strides, strict=True)], 0)
        values = np.empty(places.size, elements.dtype)
        core.shared_elements(elements, False, places, 1, 1, values)
    for part in original.parts:
        values = part(values)
    return values


@implements("part")
def _part(a: SharedArray, part: Any) -> Any:
    if part is np.imag and a.dtype.kind != "c":
        return _zeros_like(a)
    originals = [replace(each, parts=(*each.parts, part)) for each in _originals_of(a)]
    return _tied(View.of(a), a.layout, originals, part)


@implements(np.transpose)
def _transpose(a: SharedArray, axes: Any = None) -> Any:
    stand_in(a).transpose(axes)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    view, originals = View.of(a).transposed(order), _originals_of(a)
    for original in originals:
        original.strides = tuple(original.strides[axis] for axis in order)
    return _tied(view, results.layout_like(a.layout, view.shape), originals)


@implements(np.swapaxes)
def _swapaxes(a: SharedArray, axis1: int, axis2: int) -> Any:
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    return _transpose(a, [{first: second, second: first}.get(k, k) for k in range(a.ndim)])


@implements(np.reshape)
def _reshape(
    a: SharedArray, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None
) -> Any:
    if copy is False:
        raise ValueError(f"{a.name} is spread over the threads, so it is reshaped by a copy")
    # Elements of no bytes let NumPy check the shape, and fill in a -1, with no memory.
    wanted = np.empty(a.shape, []).reshape(newshape if shape is None else shape, order=order).shape
    is_turned = (not _restrided(a.shape, each.strides, (a.size,)) for each in a._whole.originals)
    if order in ("A", "a") and a.size and any(is_turned):
        raise ValueError(f"{a.name} is a copy, not in its original's order: ask for 'C' or 'F'")
    way, originals = -1 if order in ("F", "f") else 1, [] if copy else _originals_of(a)
    for original in originals:
        strides = _restrided(a.shape[::way], original.strides[::way], wanted[::way])
        if strides is None:
            originals = []
            break
        original.strides = strides[::way]
    if way == 1:
        view = View.of(a).reshaped(wanted)
    else:
        with results.temporaries():
            columns = View.of(_transpose(a)).reshaped(wanted[::-1])
        view = columns.transposed(range(len(wanted))[::-1])
    return _tied(view, results.layout_like(a.layout, wanted), originals)


def _restrided(
    shape: tuple[int, ...], strides: tuple[int, ...], wanted: tuple[int, ...]
) -> tuple[int, ...] | None:
    """Give a view's strides in another shape, or None if there are none and NumPy too copies."""
    if 0 in shape:
        return None
    axes = [(n, stride) for n, stride in zip(shape, strides, strict=True) if n > 1]
    found, left, step = [], 1, 1
    for extent in reversed(wanted):
        # The `left` elements that are `step` apart grow by the next axes, if those go on evenly.
        while left % extent:
            n, stride = axes.pop()
            if left > 1 and stride != left * step:
                return None
            left, step = left * n, step if left > 1 else stride
        found.append(step)
        left, step = left // extent, step * extent
    return tuple(found[::-1])


@implements(np.ravel)
def _ravel(a: SharedArray, order: str = "C", copy: Any = None) -> Any:
    return _reshape(a, math.prod(a.shape), "A" if order in ("K", "k") else order, copy=copy)


@implements(np.full_like)
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    if not is_whole(a):
        return NotImplemented
    element = _arguments.element_type(a.dtype if dtype is None else dtype)
    extents = a.shape if shape is None else _arguments.layout_of(shape, 1, None, None, 1).shape
    if not isinstance(fill_value, SharedArray):
        value = _stored.storable(fill_value, element)
        fill_value = (
            np.array(value, element)
            if element.names
            else np.full_like(np.empty(np.shape(value), element), value)
        )
    return copy_of(fill_value, element, results.layout_like(a.layout, extents))


@implements(np.zeros_like, np.empty_like)
def _zeros_like(
    a: Any = None, dtype: Any = None, *more: Any, prototype: Any = None, **options: Any
) -> Any:
    a = prototype if a is None else a
    element = _arguments.element_type(a.dtype if dtype is None else dtype)
    return _full_like(a, np.zeros((), element), element, *more, **options)


@implements(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, *more: Any, **options: Any) -> Any:
    element = _arguments.element_type(a.dtype if dtype is None else dtype)
    return _full_like(a, np.ones((), element), element, *more, **options)
