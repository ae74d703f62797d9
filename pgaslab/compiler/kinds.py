"""What the optimiser must know of a value. Calls whose values are of equal kinds share their code.

Shapes, block sizes and numbers are not part of a kind, so a new size costs no compilation.
"""

from __future__ import annotations

import functools
import random
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from pgaslab import shmem, upc
from pgaslab.compiler.source import DOT

LIBRARIES = ("numpy", "numba", "math", "cmath", "operator", "random")
#: In bytes. A record that has been read is kept by value.
LARGEST_RECORD = 4096
_GENERATORS = {
    id(value): module
    for module in (np.random, random)
    for name in module.__all__
    if callable(value := getattr(module, name)) and not isinstance(value, type)
}


@dataclass(frozen=True)
class Shared:
    """A shared array. Within one call, `memories` and `layouts` number those that it may have."""

    dtype: np.dtype[Any]
    ndim: int
    tiled: bool
    strict: bool
    memories: frozenset[int]
    layouts: frozenset[int]
    #: Whether it may be a result such as `A.T`, a write to which would be lost.
    read_only: bool = False


@dataclass(frozen=True)
class Handle:
    """One of the library's objects, such as a lock. A pointer has the `dtype` that it points to.

    An atomic domain has the `dtype` and the `operators` that it allows.
    """

    dtype: np.dtype[Any] | None = None
    operators: Any = None


@dataclass(frozen=True)
class Private:
    """A NumPy array."""


@dataclass(frozen=True)
class Plain:
    """Anything else that Numba is given: a tuple, say, or a number, which may be `numpy`'s."""

    numpy: bool = False


@dataclass(frozen=True)
class Frozen:
    """A global that becomes part of the code: a module, a function, a type or some text."""

    identity: int
    value: Any = field(compare=False)


Kind = Shared | Handle | Private | Plain | Frozen
PRIVATE, PLAIN, NUMPY_NUMBER = Private(), Plain(), Plain(numpy=True)


@functools.cache
def shared(
    dtype: np.dtype[Any],
    ndim: int,
    tiled: bool,
    strict: bool,
    memory: int,
    layout: int,
    read_only: bool,
) -> Shared:
    # Each call of a compiled function comes this way, and a frozen dataclass is slow to make.
    return Shared(dtype, ndim, tiled, strict, frozenset([memory]), frozenset([layout]), read_only)


@functools.cache
def is_computable(dtype: np.dtype[Any]) -> bool:
    """Tell whether compiled code can hold an element: a number, or a record of those."""
    if not dtype.names:
        return dtype.char in "?bBhHiIlLqQfdFD" and dtype.isnative
    fields = [dtype[name] for name in dtype.names]
    # Numba has no arrays of records or of booleans within a record.
    plain = all(is_computable(f.base) and not (f.shape and f.base.kind in "Vb") for f in fields)
    return plain and dtype != upc.POINTER and 0 < dtype.itemsize <= LARGEST_RECORD


def may_change(value: Any) -> bool:
    """Tell whether a value is a module whose attributes must be read afresh at each call."""
    if not isinstance(value, ModuleType) or value is shmem or value is upc:
        return False
    return value.__name__.partition(".")[0] not in LIBRARIES


def generator_of(value: Any) -> ModuleType | None:
    """Give `np.random` or `random`, if the value is one of their functions."""
    return _GENERATORS.get(id(value))


def default_name(parameter: str) -> str:
    """Name a parameter's default value, which is read at each call as a global is."""
    return f"{parameter}{DOT}default"
