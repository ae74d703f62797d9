"""New arrays of an array's elements or of its layout. Each is a copy, and never a view."""

from __future__ import annotations

import math
import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pgaslab import core
from pgaslab.upc import _arguments, _stored
from pgaslab.upc._arrays import Rearranged, SharedArray
from pgaslab.upc._protocols import implements, is_whole
from pgaslab.upc._whole import results
from pgaslab.upc._whole.elementwise import mapped
from pgaslab.upc._whole.mapping import copy_of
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


def _for_view(result: SharedArray, original: SharedArray) -> SharedArray:
    """In NumPy the result would be a view. A write to it is refused, since it would be lost."""
    earlier = [ref for ref in original._whole.originals if ref()]
    result._whole.originals.extend([*earlier, weakref.ref(original._whole)])
    result.__class__ = Rearranged
    return result


@implements("part")
def _part(array: SharedArray, real_or_imag: Any) -> Any:
    return _for_view(mapped(real_or_imag, array), array)


def _rearranged(view: View) -> SharedArray:
    return copy_of(view, None, results.layout_like(view.layout, view.shape))


@implements(np.transpose)
def _transpose(a: SharedArray, axes: Any = None) -> SharedArray:
    stand_in(a).transpose(axes)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return _for_view(_rearranged(View.of(a).transposed(order)), a)


@implements(np.swapaxes)
def _swapaxes(a: SharedArray, axis1: int, axis2: int) -> SharedArray:
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    return _transpose(a, [{first: second, second: first}.get(k, k) for k in range(a.ndim)])


@implements(np.reshape)
def _reshape(
    a: SharedArray, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None
) -> SharedArray:
    if copy is False:
        raise ValueError(f"{a.name} is spread over the threads, so it is reshaped by a copy")
    # Elements of no bytes let NumPy check the shape, and fill in a -1, with no memory.
    wanted = np.empty(a.shape, []).reshape(newshape if shape is None else shape, order=order).shape
    if order not in ("F", "f"):
        result = _rearranged(View.of(a).reshaped(wanted))
        return result if copy else _for_view(result, a)
    with results.temporaries():
        columns = View.of(_transpose(a)).reshaped(wanted[::-1])
    view = columns.transposed(range(len(wanted))[::-1])
    result = copy_of(view, None, results.layout_like(a.layout, wanted))
    return result if copy else _for_view(result, a)


@implements(np.ravel)
def ravel(a: SharedArray, order: str = "C", copy: Any = None) -> SharedArray:
    return _reshape(a, math.prod(a.shape), "C" if order in ("K", "k") else order, copy=copy)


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
