"""What the hooks in `core._hooks` ask when a case is not a common one."""

from __future__ import annotations

import ctypes
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pgaslab import core, upc
from pgaslab.core import _hooks
from pgaslab.observer import elements, instrumented, origins
from pgaslab.observer.call import Call
from pgaslab.observer.callees import attention, plan
from pgaslab.observer.elements import array_of, emit, is_searched
from pgaslab.observer.jitted import as_compiled, cast, compute
from pgaslab.observer.subscripts import fetching, storing_in

__all__ = [
    "array_of",
    "as_compiled",
    "attention",
    "cast",
    "compute",
    "emit",
    "is_searched",
    "plan",
]  # fmt: skip
_NUMERIC = ("numpy", "scipy", "builtins", "pgaslab", "fractions", "decimal", "collections")
_NOT_KEEPING = ("pgaslab", "numpy", "numba", "matplotlib", "IPython", "ipykernel", "ipyparallel")
_CTYPES = ctypes.Array.__mro__[1]


def _now(rule: Callable[..., None], *args: Any) -> None:
    call = Call()
    call.follow(rule, call, *args)
    call.finish(None)


def convert(thing: Any) -> None:
    _now(Call.reads, thing)


def show(thing: Any) -> None:
    _now(Call.shows, thing)


def copy(thing: Any) -> None:
    _now(Call.copies, thing)


def operands(op: Callable[..., Any], a: Any, b: Any, in_place: bool) -> None:
    """`op(a, b)` has been computed, and there is watched memory in one of them."""
    name = op.__name__.rstrip("_")
    plain = name.removeprefix("i") if in_place else {"lacks": "contains"}.get(name, name)
    first, second = (b, a) if plain == "contains" else (a, b)
    methods = (getattr(type(first), f"__{each}__", None) for each in (name, plain))
    declined = not isinstance(first, np.ndarray) or getattr(type(b), "__array_ufunc__", 0) is None
    if any(map(_is_users, methods)) or (declined and elements.is_users_object(second)):
        return
    if in_place and isinstance(a, list):
        if (array := array_of(b)) is not None and array.ndim <= 1:
            emit(False, array)
    elif foreign := [x for x in (a, b) if _is_foreign(x)]:
        kind = type(foreign[0]).__name__
        Call().misses(f"a {kind} is computed with symmetric memory", a, b)
    else:
        convert((a, b))
        if in_place and isinstance(a, np.ndarray):
            emit(True, a)


def compared(a: Any, b: Any) -> None:
    """Two containers have been compared, or one searched. That may stop at any element."""
    if not _is_users(type(a).__eq__) and elements.arrays_in((a, b), dataclasses.is_dataclass):
        core.miss(f"symmetric memory is compared inside a {type(b).__name__}")


def _is_users(method: Any) -> bool:
    return inspect.isfunction(method) and origins.is_users(method)


def _is_foreign(thing: Any) -> bool:
    if isinstance(thing, np.ndarray) or elements.is_users_object(thing):
        return False
    return type(thing).__module__.partition(".")[0] not in _NUMERIC


def fetched(target: Any, index: Any, result: Any) -> None:
    _now(fetching, target, index, result)


def storing(target: Any, index: Any, value: Any) -> Callable[[None], None]:
    """Give what to call once `target[index] = value` has been done."""
    call = Call(name=type(target).__name__)
    call.follow(storing_in, call, target, index, value)
    return call.finish


def _field(target: Any, name: str) -> Any:
    """Give the elements that assigning to an attribute changes."""
    if isinstance(target, upc.SharedArray):
        return target.local if name == "local" else None
    array = array_of(target)
    if array is None:
        return None
    if name in (array.dtype.names or ()) and not hasattr(np.ndarray, name):
        return array[name]
    return getattr(array, name) if name in ("real", "imag", "flat") else None


def fetched_attribute(target: Any, name: str) -> None:
    if isinstance(target, np.void):
        emit(False, _field(target, name))


def assigned(target: Any, name: str, value: Any) -> None:
    part = _field(target, name)
    if part is not None or (isinstance(target, np.ndarray) and name in ("real", "imag", "flat")):
        convert(value)
        emit(True, part)
    elif may_keep(type(target)) and array_of(value) is not None:
        core.miss(f"symmetric memory is stored in a {type(target).__name__}", array_of(value))


def may_keep(kind: type) -> bool:
    """Tell whether it is a library's class, whose instances may have been given an array."""
    root = str(kind.__module__).partition(".")[0]
    if issubclass(kind, _CTYPES):
        return True
    if issubclass(kind, type) or origins.is_users_class(kind):
        return False
    return root not in sys.stdlib_module_names and root not in _NOT_KEEPING


def kept(thing: Any) -> None:
    """A library's object that holds watched memory is being used."""
    core.miss(f"this {type(thing).__name__} has symmetric memory, and the checker cannot see in")


def returned(array: Any) -> None:
    """The user's function returns watched memory, perhaps to a library that called it."""
    caller = sys._getframe(1).f_back
    name = str(caller.f_globals.get("__name__")) if caller else "builtins"
    if caller is None or instrumented.is_instrumented(caller.f_code) or origins.is_our_module(name):
        return
    if name.partition(".")[0] not in sys.stdlib_module_names:
        core.miss(f"symmetric memory is returned to {name}.{caller.f_code.co_name}", array)


def iterate(thing: Any) -> Any:
    """Give what to iterate over in place of something watched that is not an ndarray."""
    if isinstance(thing, np.flatiter):
        return _along(thing)
    elif isinstance(thing, np.void):
        emit(False, thing)
    elif isinstance(thing, memoryview) and thing.ndim == 1:
        return (_hooks.at(thing)[k] for k in range(len(thing)))
    return thing


def _along(flat: Any) -> Iterator[Any]:
    for value in flat:
        emit(False, flat.base, elements.flat_offsets(flat.base, flat.index - 1))
        yield value


def unpack(thing: Any, pattern: tuple[Any, ...]) -> None:
    array = array_of(thing)
    if array is not None and (array.ndim <= 1 or isinstance(thing, np.flatiter)):
        emit(False, array)
    elif array is not None or isinstance(thing, tuple | list):
        star = pattern.index(...) if ... in pattern else len(pattern)
        for place, inner in enumerate(pattern):
            if isinstance(inner, tuple) and len(thing) >= len(pattern) - (star < len(pattern)):
                unpack(thing[place if place < star else place - len(pattern)], inner)
