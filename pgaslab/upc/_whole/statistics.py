"""Means, variances and the reductions that pass over NaNs, made of other whole-array operations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements, of_whole
from pgaslab.upc._whole import results
from pgaslab.upc._whole.elementwise import mapped
from pgaslab.upc._whole.mapping import copy_of, delivered
from pgaslab.upc._whole.operation import alike, warn
from pgaslab.upc._whole.reductions import axes_of, reduce


def _finished(function: Any, *arguments: Any) -> Any:
    """Apply an elementwise function to the results of reductions: shared arrays, or numbers."""
    if any(isinstance(each, SharedArray) for each in arguments):
        return mapped(function, *arguments)
    return alike(function, *arguments)


def _count(a: SharedArray, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return np.intp(math.prod(a.shape[k] for k in axes_of(axis, a.ndim)))
    return reduce(
        np.add, copy_of(np.True_ & where, bool, a.layout), axis, np.intp, keepdims=keepdims
    )


def _is_ever_at_most(count: Any, limit: Any) -> bool:
    return bool(count.size and count.min() <= limit)


def _mean_of(a: Any, axis: Any, dtype: Any, keepdims: bool, where: Any, count: Any) -> Any:
    """As in NumPy, integers are added as doubles and half floats as single ones."""
    is_half = dtype is None and a.dtype == np.float16
    if dtype is None:
        dtype = "f8" if a.dtype.kind in "biu" else "f4" if is_half else None
    with results.temporaries():
        total = reduce(np.add, a, axis, dtype, keepdims=keepdims, where=where)
    wanted = a.dtype if is_half else total.dtype

    def mean(sums: Any, counts: Any) -> Any:
        return np.true_divide(sums, counts).astype(wanted)

    return _finished(mean, total, count)


@implements(np.mean)
@of_whole
def _mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    with results.temporaries():
        count = _count(a, axis, keepdims, where)
    if _is_ever_at_most(count, 0):
        warn("Mean of empty slice")
    return delivered(_mean_of(a, axis, dtype, keepdims, where, count), out)


def _squared_distance(values: Any, mean: Any) -> Any:
    gap = values - mean
    return gap.real**2 + gap.imag**2 if gap.dtype.kind == "c" else gap * gap


def _spread(
    root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    """Give the variance or its `root`, in two passes, which lose no digits to a large mean."""
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    ddof = ddof if correction is None else correction
    dtype = "f8" if dtype is None and a.dtype.kind in "biu" else dtype
    with results.temporaries():
        if mean is None:
            keep = len(axes_of(axis, a.ndim)) < a.ndim
            mean = _mean_of(a, axis, dtype, keep, where, _count(a, axis, keep, where))
        squares = mapped(_squared_distance, a, mean)
        total = reduce(np.add, squares, axis, dtype, keepdims=keepdims, where=where)
        del squares
        count = _count(a, axis, keepdims, where)
    if _is_ever_at_most(count, ddof):
        warn("Degrees of freedom <= 0 for slice")

    def spread(sums: Any, counts: Any, lost: Any) -> Any:
        variance = np.true_divide(sums, np.maximum(counts - lost, 0)).astype(total.dtype)
        return np.sqrt(variance).astype(total.dtype) if root else variance

    return delivered(_finished(spread, total, count, ddof), out)


@implements(np.var)
@of_whole
def _var(a: Any, *more: Any, **options: Any) -> Any:
    return _spread(False, a, *more, **options)


@implements(np.std)
@of_whole
def _std(a: Any, *more: Any, **options: Any) -> Any:
    return _spread(True, a, *more, **options)


@implements(np.ptp)
@of_whole
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    with results.temporaries():
        ends = [reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum)]
    return delivered(_finished(np.subtract, *ends), out, "same_kind")


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    with results.temporaries():
        is_nonzero = a.astype(bool, copy=False)
    return reduce(np.add, is_nonzero, axis, np.intp, keepdims=keepdims)


def _without_nans(function: Any, plain: Any) -> None:
    """Serve a NumPy function that is `plain` on the elements that are numbers."""

    @implements(function)
    @of_whole
    def handler(a: Any, *more: Any, where: Any = True, **options: Any) -> Any:
        if a.dtype.kind in "fc":
            with results.temporaries():
                where = mapped(lambda values, mask: mask & ~np.isnan(values), a, where)
        # As in NumPy, a slice with no numbers is warned of once, and not again for its 0 / 0.
        with np.errstate(invalid="ignore" if plain in (np.mean, np.var, np.std) else None):
            return plain(a, *more, where=where, **options)


def _extreme_without_nans(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    @of_whole
    def handler(a: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
        extreme = reduce(ufunc, a, axis, None, *more, **options)
        with results.temporaries():
            if a.dtype.kind in "fcmM" and np.isnan(extreme).any():
                warn("All-NaN slice encountered")
        return extreme


_without_nans(np.nansum, np.sum)
_without_nans(np.nanprod, np.prod)
_without_nans(np.nanmean, np.mean)
_without_nans(np.nanvar, np.var)
_without_nans(np.nanstd, np.std)
_extreme_without_nans(np.nanmax, np.fmax)
_extreme_without_nans(np.nanmin, np.fmin)
