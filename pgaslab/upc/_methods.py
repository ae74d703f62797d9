"""A shared array's NumPy methods. On a whole array they are collective, and the owners compute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from pgaslab.upc._protocols import HANDLERS, is_whole


def _like(function: Any) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__name__ = method.__qualname__ = function.__name__
    method.__doc__ = f"Do `numpy.{function.__name__}`. On a whole array, every thread must call."
    return method


def _packed(given: tuple[Any, ...]) -> Any:
    """NumPy's methods take several integers, or one tuple of them."""
    return given[0] if len(given) == 1 else given or None


class ArrayMethods(NDArrayOperatorsMixin):
    """On a sub-array or a shared scalar, each of these is one-sided and gives a private result."""

    __slots__ = ()

    sum, prod, min, max = map(_like, (np.sum, np.prod, np.min, np.max))
    mean, var, std, any, all = map(_like, (np.mean, np.var, np.std, np.any, np.all))
    argmin, argmax, cumsum, cumprod = map(_like, (np.argmin, np.argmax, np.cumsum, np.cumprod))
    dot, clip, round, take, put = map(_like, (np.dot, np.clip, np.round, np.take, np.put))
    copy, ravel, swapaxes = map(_like, (np.copy, np.ravel, np.swapaxes))
    argsort, nonzero, repeat, trace = map(_like, (np.argsort, np.nonzero, np.repeat, np.trace))
    diagonal, searchsorted, squeeze = map(_like, (np.diagonal, np.searchsorted, np.squeeze))

    @property
    def T(self: Any) -> Any:
        """The transpose: a new shared array, and no view. Every thread must ask for it."""
        return np.transpose(self)

    @property
    def real(self: Any) -> Any:
        """The real parts: a new shared array, and no view. Every thread must ask for it."""
        return HANDLERS["part"](self, np.real) if is_whole(self) else np.real(self)

    @property
    def imag(self: Any) -> Any:
        """The imaginary parts: a new shared array, and no view. Every thread must ask for it."""
        return HANDLERS["part"](self, np.imag) if is_whole(self) else np.imag(self)

    def tolist(self) -> Any:
        """Read all elements into nested lists. Like `np.asarray`, this is one-sided."""
        return np.asarray(self).tolist()

    def item(self: Any, *index: Any) -> Any:
        """Read one element as a Python value. This is one-sided."""
        at = _packed(index) if index else ()
        if not isinstance(at, tuple):
            at = np.unravel_index(range(self.size)[at], self.shape)
        return self[(*at, ...)].item()

    def transpose(self: Any, *axes: Any) -> Any:
        """Give a new shared array with the axes in another order. Every thread must call."""
        return np.transpose(self, _packed(axes))

    def reshape(self: Any, *shape: Any, **options: Any) -> Any:
        """Give a new shared array of another shape, and no view. Every thread must call."""
        return np.reshape(self, _packed(shape) if shape else options.pop("shape"), **options)

    def flatten(self: Any, order: Any = "C") -> Any:
        """Give a new shared array of one axis. Every thread must call."""
        if is_whole(self):
            return HANDLERS[np.ravel](self, order, copy=True)
        return self[...].flatten(order).copy()

    def conj(self: Any) -> Any:
        """Give the complex conjugate. Every thread must call."""
        return np.conjugate(self)

    conjugate = conj

    def astype(self: Any, dtype: DTypeLike, *args: Any, **options: Any) -> Any:
        """Give a new shared array of another dtype, in this layout. Every thread must call."""
        if is_whole(self):
            return HANDLERS["astype"](self, dtype, *args, **options)
        return np.asarray(self).astype(dtype, *args, **options)

    def fill(self: Any, value: Any) -> None:
        """Set every element to `value`. Every thread must call, with the same value."""
        if is_whole(self):
            HANDLERS["fill"](self, value)
        else:
            self[...] = value

    def sort(
        self: Any, axis: int = -1, kind: Any = None, order: Any = None, **options: Any
    ) -> None:
        """Sort along an axis, in place. Every thread must call."""
        if is_whole(self):
            HANDLERS["sort"](self, axis, kind=kind, order=order, **options)
        else:
            self[...] = np.sort(self, axis, kind, order, **options)

    def redistribute(self, block: Any = 1, *, grid: Any = None, owner: int | None = None) -> Any:
        """Give a copy in a layout that is given as to `upc.shared`. Every thread must call."""
        return self._on_whole("redistribute", block, grid, owner)

    def with_halo(self, width: Any = 1, periodic: Any = False, fill: Any = None) -> NDArray[Any]:
        """Give a private copy of this thread's block, with `width` ghost cells on every side.

        Every thread must call, and each must have one tile, or one block of whole rows. Beyond the
        array's edge, cells wrap round if `periodic`, and else are `fill`, by default zero. `width`
        and `periodic` may have a value for each axis.
        """
        padded: NDArray[Any] = self._on_whole("with_halo", width, periodic, fill)
        return padded

    def _on_whole(self: Any, name: str, *args: Any) -> Any:
        if not is_whole(self):
            raise ValueError(f"{name} needs a whole array with axes, which {self.name} is not")
        return HANDLERS[name](self, *args)
