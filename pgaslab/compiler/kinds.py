"""What the optimiser must know of a value. Calls whose values are of equal kinds share their code.

Shapes, block sizes and numbers are not part of a kind, so a new size costs no compilation.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from pgaslab import core, upc
from pgaslab.layouts import Layout
from pgaslab.upc._atomics import AtomicDomain


@dataclass(frozen=True)
class Shared:
    """A shared array. Within one call, `memories` and `layouts` number those that it may have."""

    dtype: np.dtype[Any]
    ndim: int
    tiled: bool
    strict: bool
    memories: frozenset[int]
    layouts: frozenset[int]


@dataclass(frozen=True)
class Handle:
    """One of the library's objects, such as a lock. A pointer has the `dtype` that it points to.

    An atomic domain has the `dtype` and the `operators` that it allows.
    """

    dtype: np.dtype[Any] | None = None
    operators: Any = None


@dataclass(frozen=True)
class Private:
    """A NumPy array. It may lie `on_heap`, or be `foreign`: a view of another PE's heap."""

    on_heap: bool = False
    foreign: bool = False


@dataclass(frozen=True)
class Plain:
    """Anything else that Numba is given: a number, say, or a tuple."""


@dataclass(frozen=True)
class Frozen:
    """A global that becomes part of the code: a module, a function, a type or some text."""

    identity: int
    value: Any = field(compare=False)


Kind = Shared | Handle | Private | Plain | Frozen
PLAIN, FOREIGN, ON_HEAP, _OWN = Plain(), Private(foreign=True), Private(on_heap=True), Private()
_NUMBERS = (int, float, complex, np.number, np.bool_)
_FROZEN = (ModuleType, Enum, str, np.dtype, type(None))


class Sorter:
    """Finds the kinds of one call's values."""

    def __init__(self) -> None:
        self._memories: dict[int, int] = {}
        self._layouts: dict[Layout, int] = {}

    def of_global(self, name: str, value: Any) -> Kind:
        if isinstance(value, _FROZEN) or callable(value):
            return Frozen(id(value), value)
        return self.of_argument(name, value)

    def of_argument(self, name: str, value: Any) -> Kind:
        if isinstance(value, _NUMBERS):
            return PLAIN
        if isinstance(value, np.ndarray):
            return ON_HEAP if core.locate(value) else FOREIGN if core.is_foreign(value) else _OWN
        if isinstance(value, upc.SharedArray):
            return self._of_shared(name, value)
        if isinstance(value, tuple | list) and any(isinstance(x, upc.SharedArray) for x in value):
            raise TypeError(f"{name} holds shared arrays: give compiled code each by its own name")
        if isinstance(value, upc.Pointer):
            return Handle(value.dtype)
        if isinstance(value, AtomicDomain) and not value.freed:
            return Handle(value.dtype, value.ops)
        if callable(value) and hasattr(value, "explain"):
            raise TypeError(
                f"{name} is a compiled function: call it by its name, not as an argument"
            )
        return Handle() if type(value).__module__.startswith("pgaslab.") else PLAIN

    def _of_shared(self, name: str, array: upc.SharedArray) -> Shared:
        layout, dtype = array.layout, array.dtype
        if array._fixed[0]:
            raise TypeError(
                f"{name} is the sub-array {array.name}: give compiled code the whole array"
            )
        if dtype.char not in "?bBhHiIlLqQfdFD" or not dtype.isnative:
            raise TypeError(f"{name} holds {dtype}, which compiled code cannot compute with")
        memory = self._memories.setdefault(array._whole.room.allocation, len(self._memories))
        twin = self._layouts.setdefault(layout, len(self._layouts))
        return _shared(
            dtype, len(layout.shape), layout.grid is not None, array.strict, memory, twin
        )


@functools.cache
def _shared(
    dtype: np.dtype[Any], ndim: int, tiled: bool, strict: bool, memory: int, twin: int
) -> Shared:
    # Each call of a compiled function comes this way, and a frozen dataclass is slow to make.
    return Shared(dtype, ndim, tiled, strict, frozenset([memory]), frozenset([twin]))


class _Loan:
    """Stands between an array and the view of it that compiled code gets.

    Numba never lets go of the arguments of a call that raised. Ending the loan then frees the
    array, so that an error or an interrupt does not keep a block of the heap for ever.
    """

    def __init__(self, array: Any) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


def end_loans(values: list[Any]) -> None:
    for value in values:
        if isinstance(loan := getattr(value, "base", None), _Loan):
            loan.array = None


def passed(kind: Kind, value: Any) -> Any:
    """Give a value as compiled code takes it: the library's objects go by their addresses."""
    if kind in (ON_HEAP, FOREIGN) and not value.dtype.names:
        return np.asarray(_Loan(value))
    return id(value) if isinstance(kind, Shared | Handle) else value
