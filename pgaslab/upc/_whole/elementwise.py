"""Ufuncs and `where`: each element needs only the operands' elements at its index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements, of_whole
from pgaslab.upc._whole import products
from pgaslab.upc._whole.mapping import Kernel, apply, delivered, dry
from pgaslab.upc._whole.operands import View, operand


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
