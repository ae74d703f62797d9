"""What pickles in both directions share: fingerprints, and classes that keep their identity.

cloudpickle sends a class that cannot be imported by value, and at each arrival overwrites the
receiver's class with the sender's. Here such a class has a key. It is built the first time that
its key arrives, and afterwards is left alone unless `allow_update` says otherwise.
"""

from __future__ import annotations

import copy
import functools
import hashlib
import os
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

#: What `__reduce__` gives: how to make an object, and then how to set its state.
Reduction = tuple[Any, ...]

CACHED_FUNCTION = type(functools.cache(len))

#: The notebook's classes by key. A PE's entries are its copies of them.
notebook_classes: dict[str, type] = {}
#: In the notebook, its copies of the classes that the PEs defined, by fingerprint.
_pe_classes: dict[bytes, type] = {}
_awaiting_state: set[type] = set()


def main_namespace() -> dict[str, Any]:
    """The names of this process's cells: the notebook's here, the PE's on a PE."""
    return vars(sys.modules["__main__"])


class Pickler(cloudpickle.Pickler):
    """Hands each function and class that goes by value to a method of its own."""

    def __init__(self, file: Any, buffer_callback: Any = None) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is CACHED_FUNCTION and obj.__module__ == "__main__":
            # By default it goes by name, which the other side lacks or has for another function.
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        reduction = super().reducer_override(obj)
        if reduction is NotImplemented or len(reduction) == 2:
            return reduction
        reduce = self.reduce_function if isinstance(obj, FunctionType) else self.reduce_class
        return reduce(obj, reduction)

    def reduce_function(self, function: Any, reduction: Reduction) -> Reduction:
        return reduction

    def reduce_class(self, cls: Any, reduction: Reduction) -> Reduction:
        raise NotImplementedError


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _global_generators() -> tuple[Any, ...]:
    # The stubs know neither the bound methods' owners nor `get_bit_generator`.
    python: Any = random
    numpy: Any = np.random
    return python.random.__self__, numpy.random.__self__, numpy.get_bit_generator()


def _global_generator(number: int) -> Any:
    return _global_generators()[number]


def reduce_generator(obj: Any) -> Reduction | None:
    """Have a global random generator unpickle as the receiver's own, and so its bound methods."""
    if issubclass(type(obj), (random.Random, np.random.RandomState, np.random.BitGenerator)):
        for number, generator in enumerate(_global_generators()):
            if obj is generator:
                return _global_generator, (number,)
    return None


class _Fingerprinter(Pickler):
    """Hashes a pickle that is never loaded, so `str` stands in for every constructor."""

    def __init__(self, deep: bool) -> None:
        self.hash, self.deep = hashlib.sha256(), deep
        super().__init__(self, self.write)

    def write(self, data: Any) -> None:
        self.hash.update(data.raw() if hasattr(data, "raw") else data)

    def reducer_override(self, obj: Any) -> Any:
        if issubclass(type(obj), ModuleType):
            return str, (obj.__name__,)
        return reduce_generator(obj) or super().reducer_override(obj)

    def reduce_function(self, function: Any, reduction: Reduction) -> Reduction:
        attributes, slots = reduction[2]
        del slots["_cloudpickle_submodules"]
        if not self.deep:
            del slots["__globals__"]
        return str, (function.__code__,), (attributes, slots)

    def reduce_class(self, cls: Any, reduction: Reduction) -> Reduction:
        if self.deep and notebook_key(cls) is None:
            return str, (cls.__qualname__,), (cls.__bases__, attributes_of(cls))
        return str, (notebook_key(cls) or cls.__qualname__,)


def fingerprint(value: Any, deep: bool = False, otherwise: bytes | None = None) -> bytes:
    """Hash a value's contents. One that cannot be pickled gives `otherwise`, or random bytes.

    Only a `deep` fingerprint covers the attributes of its classes and the globals of its functions.
    """
    hasher = _Fingerprinter(deep)
    try:
        hasher.dump(value)
    except Exception:
        return os.urandom(32) if otherwise is None else otherwise
    return hasher.hash.digest()


def attributes_of(cls: type) -> dict[str, Any]:
    """A class's own methods and data, without the caches that Python keeps in it."""
    return {
        name: value
        for name, value in sorted(vars(cls).items())
        if name not in ("_abc_impl", "__annotate_func__")
        and (callable(value) or isinstance(value, classmethod) or name[0] + name[-1] != "__")
    }


def notebook_key(cls: type) -> str | None:
    """The key of a class that is the notebook's, and has travelled."""
    return next((key for key, known in notebook_classes.items() if known is cls), None)


def reduce_for_pes(cls: type, reduction: Reduction) -> Reduction:
    """Pickle a class in the notebook. One that came from the PEs becomes each PE's own again."""
    if cls in _pe_classes.values():
        return _keyed(cls, reduction, _load_own_class, cls.__qualname__)
    # With a space, so that no variable has the same key.
    key = notebook_key(cls) or f"{cls.__name__} {os.urandom(8).hex()}"
    notebook_classes[key] = cls
    return _keyed(cls, reduction, _load_notebook_class, key)


def reduce_for_notebook(cls: type, reduction: Reduction) -> Reduction:
    """Pickle a class on a PE. PEs whose classes are alike share one class in the notebook."""
    if key := notebook_key(cls):
        return _find_notebook_class, (key,)
    return _keyed(cls, reduction, _load_pe_class, fingerprint(cls, deep=True))


def allow_update(cls: type, allowed: bool) -> None:
    """Say whether the next pickle of `cls` to be loaded replaces its attributes."""
    if allowed:
        _awaiting_state.add(cls)
    else:
        _awaiting_state.discard(cls)


def _keyed(cls: type, reduction: Reduction, load: Callable[..., type], key: object) -> Reduction:
    make, (*arguments, _, extra), state, _, _, set_state = reduction
    # None is in place of cloudpickle's own key.
    build = functools.partial(make, *arguments, None, extra)
    # cloudpickle leaves out what an enum's `__init__` gave the members.
    members = {each.name: vars(each) for each in cls} if issubclass(cls, Enum) else {}
    return load, (key, build), (set_state, state, members), None, None, _set_state


def _build(build: Callable[[], type]) -> type:
    cls = build()
    _awaiting_state.add(cls)
    return cls


def _set_state(cls: type, whole: tuple[Any, Any, dict[str, Any]]) -> None:
    if cls not in _awaiting_state:
        return
    set_state, state, members = whole
    if notebook_key(cls) and not issubclass(cls, Enum):
        for name in attributes_of(cls).keys() - state[0].keys() - {*getattr(cls, "__slots__", ())}:
            delattr(cls, name)
    set_state(cls, state)
    for name, attributes in members.items():
        vars(getattr(cls, name)).update(attributes)
    _awaiting_state.discard(cls)
    if cls in _pe_classes.values():
        _join_variants(cls)


def _find_notebook_class(key: str) -> type:
    return notebook_classes[key]


def _load_notebook_class(key: str, build: Callable[[], type]) -> type:
    if key not in notebook_classes:
        notebook_classes[key] = _build(build)
    return notebook_classes[key]


def _load_pe_class(key: bytes, build: Callable[[], type]) -> type:
    if key not in _pe_classes:
        _pe_classes[key] = _build(build)
    return _pe_classes[key]


def _load_own_class(name: str, build: Callable[[], type]) -> type:
    with suppress(AttributeError):
        own = functools.reduce(getattr, name.split("."), sys.modules["__main__"])
        if isinstance(own, type) and own.__qualname__ == name:
            return own
    return _build(build)


def _join_variants(cls: type) -> None:
    """Let instances compare equal although their PEs' classes differ, as by a method's use of `me`.

    Such classes must stay apart in the notebook, or every instance would act as PE 0's does.
    """
    variants = [each for each in _pe_classes.values() if each.__qualname__ == cls.__qualname__]
    if len(variants) > 1:
        for each in variants if len(variants) == 2 else [cls]:
            _compare_with_variants(each)


def _compare_with_variants(cls: Any) -> None:
    equal = cls.__eq__

    def __eq__(self: Any, other: Any) -> Any:
        if type(other) is not type(self) and type(other).__qualname__ == type(self).__qualname__:
            if isinstance(self, Enum):
                return (self.name, self.value) == (other.name, other.value)
            other = copy.copy(other)
            with suppress(TypeError):
                object.__setattr__(other, "__class__", type(self))
        return equal(self, other)

    if isinstance(equal, FunctionType) or (equal is object.__eq__ and issubclass(cls, Enum)):
        cls.__eq__ = __eq__
