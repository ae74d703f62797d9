"""Reads what a call depends on: its arguments, and the globals of each function that it reaches."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Iterable, Mapping
from enum import Enum
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pgaslab import core, upc
from pgaslab.compiler import kinds
from pgaslab.compiler.kinds import Frozen, Handle, Kind, Shared
from pgaslab.compiler.source import DOT, Definition
from pgaslab.layouts import Layout
from pgaslab.upc._atomics import AtomicDomain
from pgaslab.upc._nesting import is_controlled
from pgaslab.upc._snapshots import Record
from pgaslab.upc._stored import spell

_NUMBERS = (int, float, complex, np.number, np.bool_)
_FROZEN = (ModuleType, Enum, str, np.dtype, type(None))
_HOLD_NO_ARRAY = (*_NUMBERS, Enum, str, bytes, range, slice, np.dtype, np.random.Generator)
_MISSING = object()


class Variant(NamedTuple):
    """All that the rewritten code depends on. Calls of one variant share their code."""

    arguments: tuple[Kind, ...]
    #: For each function, the kinds of its globals and its default arguments.
    outer: dict[Definition, dict[str, Kind]]
    #: Whether the call is made from the body of a `forall`.
    controlled: bool
    #: The memories of the shared arrays whose local parts some private array may be a view of.
    viewed: frozenset[int]
    #: Whether some private array may be a view of another PE's heap.
    foreign: bool

    def key(self) -> tuple[Any, ...]:
        key: tuple[Any, ...] = (self.arguments, self.controlled, self.viewed, self.foreign)
        for function, seen in self.outer.items():
            key += (function._source, *seen.items())
        return key


class Inputs:
    """One call's `variant`, and its `objects`: the arguments, then the globals not frozen."""

    def __init__(self, entry: Definition, arguments: dict[str, Any]) -> None:
        self._memories: dict[int, int] = {}
        self._layouts: dict[Layout, int] = {}
        self._viewed: set[int] = set()
        self._foreign = False
        self._values: dict[Definition, dict[str, tuple[Kind, Any]]] = {}
        self.objects = [(self._kind(name, value), value) for name, value in arguments.items()]
        given = tuple(kind for kind, _ in self.objects)
        self._read_globals(entry)
        self.outer: dict[Definition, dict[str, Kind]] = {}
        for function, values in self._values.items():
            self.outer[function] = {name: kind for name, (kind, _) in values.items()}
            self.objects += [pair for pair in values.values() if not isinstance(pair[0], Frozen)]
            for name in function.localised:
                self._note_local(function, name, arguments if function is entry else {})
        viewed = frozenset([self._memories[a] for a in self._viewed if a in self._memories])
        self.variant = Variant(given, self.outer, is_controlled(), viewed, self._foreign)

    def _note_local(self, function: Definition, name: str, arguments: dict[str, Any]) -> None:
        """Note the shared array whose `.local` a function takes, or all if that is not settled."""
        values = self._values
        is_called = any(value is function for each in values.values() for _, value in each.values())
        given = None if is_called else arguments.get(name)
        array = values[function][name][1] if name in values[function] else given
        if isinstance(array, upc.SharedArray):
            self._viewed.add(array._whole.room.allocation)
        else:
            self._viewed.update(self._memories)

    def _read_globals(self, function: Definition) -> None:
        """Read the globals and closure of a function, and then of those that it calls."""
        plain, values = function.py_func, self._values.setdefault(function, {})
        closure = plain.__closure__
        cells = dict(zip(plain.__code__.co_freevars, closure, strict=True)) if closure else {}
        for name in function.free_names:
            try:
                value = cells[name].cell_contents if name in cells else plain.__globals__[name]
            except (KeyError, ValueError):
                if not hasattr(builtins, name):
                    continue
                value = getattr(builtins, name)
            self._read(function, name, value)
        for callee in [value for _, value in values.values() if isinstance(value, Definition)]:
            if callee not in self._values:
                callee.follow_reload()
                self._read_globals(callee)
            for name, value in callee.defaults().items():
                if isinstance(value, Definition):
                    self._find_views(name, value)
                self._read(callee, kinds.default_name(name), value)

    def _read(self, function: Definition, name: str, value: Any) -> None:
        frozen = isinstance(value, _FROZEN) or callable(value)
        kind = Frozen(id(value), value) if frozen else self._kind(name, value)
        self._values[function][name] = kind, value
        if frozen and ((is_class := isinstance(value, type)) or kinds.may_change(value)):
            for attribute in function.attributes.get(name, ()):
                found = getattr(value, attribute, _MISSING)
                # Numba finds a class's methods for itself.
                if found is not _MISSING and not (is_class and inspect.isroutine(found)):
                    self._read(function, name + DOT + attribute, found)

    def _kind(self, name: str, value: Any) -> Kind:
        if isinstance(value, _NUMBERS):
            return kinds.NUMPY_NUMBER if isinstance(value, np.generic) else kinds.PLAIN
        name = name.replace(DOT, ".")
        if isinstance(value, upc.SharedArray):
            return self._shared(name, value)
        if isinstance(value, upc.Pointer):
            return Handle(value.dtype)
        if isinstance(value, AtomicDomain) and not value.freed:
            return Handle(value.dtype, value.ops)
        ours = type(value).__module__.startswith("pgaslab.")
        if ours and not isinstance(value, np.ndarray | np.void | Definition):
            return Handle()
        self._find_views(name, value)
        return kinds.PRIVATE if isinstance(value, np.ndarray) else kinds.PLAIN

    def _find_views(self, name: str, value: Any) -> None:
        """Note the symmetric memory that a value reaches, at any depth."""
        if isinstance(value, np.ndarray):
            if place := core.locate(value):
                self._viewed.add(place[0])
            else:
                self._foreign |= core.is_foreign(value)
        elif isinstance(value, np.void):
            self._find_views(name, value.base)
        elif isinstance(value, upc.SharedArray):
            raise TypeError(f"{name} holds shared arrays: give compiled code each by its own name")
        elif isinstance(value, Definition | ModuleType) or kinds.generator_of(value):
            what = "a module" if isinstance(value, ModuleType) else "a function"
            raise TypeError(f"{name} is or holds {what}: use it by its name, not as an argument")
        elif isinstance(value, Iterable) and not isinstance(value, _HOLD_NO_ARRAY):
            self._find_views_within(name, value)
        elif not (value is None or callable(value) or isinstance(value, _HOLD_NO_ARRAY)):
            # An instance of a Numba class, say, could hold any array.
            self._foreign = True

    def _find_views_within(self, name: str, container: Any) -> None:
        if isinstance(container, memoryview):
            self._find_views(name, np.asarray(container))
        elif hasattr(container, "__len__"):
            for member in container.values() if isinstance(container, Mapping) else container:
                # Only a tuple may mix types, so a long list of numbers needs just one look.
                if isinstance(member, _NUMBERS) and not isinstance(container, tuple):
                    break
                self._find_views(name, member)

    def _shared(self, name: str, array: upc.SharedArray) -> Shared:
        layout, dtype = array.layout, array.dtype
        if array._fixed[0]:
            raise TypeError(
                f"{name} is the sub-array {array.name}: give compiled code the whole array"
            )
        if not kinds.is_computable(dtype):
            raise TypeError(
                f"{name} holds {spell(dtype)}: compiled code takes numbers, and records of up to "
                f"{kinds.LARGEST_RECORD} bytes whose fields are numbers, arrays of them or records"
            )
        memory = self._memories.setdefault(array._whole.room.allocation, len(self._memories))
        number = self._layouts.setdefault(layout, len(self._layouts))
        tiled = layout.grid is not None
        array._require_current()
        read_only = bool(array._whole.originals)
        return kinds.shared(
            dtype, len(layout.shape), tiled, array.strict, memory, number, read_only
        )

    def machine_values(self) -> list[Any]:
        """Give the objects as compiled code takes them: the library's go by their addresses."""
        return [
            id(value) if isinstance(kind, Shared | Handle) else _lent(value)
            for kind, value in self.objects
        ]


class _Loan:
    """Stands between a symmetric array and the view of it that compiled code gets.

    Numba never lets go of the arguments of a call that raised. Ending the loan then frees the
    array, so that an error or an interrupt does not keep a block of the heap for ever.
    """

    def __init__(self, array: Any) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


def _lent(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_lent, value))
    if isinstance(value, Record):
        return value.copy()
    if isinstance(value, np.ndarray) and (core.locate(value) or core.is_foreign(value)):
        if not value.dtype.names:
            return np.asarray(_Loan(value))
        # The array interface would lose a record's padding and alignment.
        return np.asarray(_Loan(value.view(f"V{value.itemsize}"))).view(value.dtype)
    return value


def end_loans(values: Iterable[Any]) -> None:
    for value in values:
        while isinstance(value, np.ndarray):
            value = value.base
        if type(value) is tuple:
            end_loans(value)
        elif isinstance(value, _Loan):
            value.array = None
