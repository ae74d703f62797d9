"""What the notebook has changed in the user's own modules, as by `config.steps = 5`.

A function of such a module travels by name, and would see the globals of the PE's own import. So
both sides remember each global as the import left it, and the function brings those that differ.
An attribute of one of the module's classes counts as a global, with a name such as `Grid.size`.
"""

from __future__ import annotations

import ast
import importlib
import linecache
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from inspect import getattr_static
from numbers import Number
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from pgaslab.core.frames import is_library, is_ours, is_users
from pgaslab.engine.pickling import CACHED_FUNCTION, attributes_of, fingerprint

_CONTAINERS = (list, dict, set, bytearray, np.ndarray, SimpleNamespace)
#: Where a decorated function, a method or a property keeps the function that it stands for.
_WRAPPED = ("__wrapped__", "__func__", "func", "fget")
_ABSENT = object()
#: A larger array may be a mapped file, which an import should not have to read.
_HASHED_BYTES = 64 << 20

#: A global's module and name, its fingerprint, and its value.
Change = tuple[str, str, bytes, Any]


@dataclass
class _Baseline:
    """The `states` of a module's globals after its import, or on a PE after their last arrival."""

    spec: ModuleSpec | None
    states: dict[str, object]
    #: The notebook's fingerprint of each global that has travelled.
    versions: dict[str, bytes] = field(default_factory=dict)


_baselines: dict[str, _Baseline] = {}


def file_of(module: Any) -> str:
    try:
        # Any other way to the attribute would make a lazy module load.
        return str(object.__getattribute__(module, "__dict__")["__file__"])
    except (AttributeError, KeyError):
        return ""


def _is_users_file(file: str) -> bool:
    return file.endswith(".py") and is_users(file)


def _users_module(name: Any) -> ModuleType | None:
    module = sys.modules.get(name)
    return module if name != "__main__" and _is_users_file(file_of(module)) else None


def _state_of(name: str, value: Any) -> object:
    """A fingerprint of data. Anything else, and a private cache, changes only by assignment."""
    kind, private = type(value), name.rpartition(".")[2].startswith("_")
    mutable = issubclass(kind, _CONTAINERS) or _users_module(kind.__module__)
    if issubclass(kind, np.ndarray) and value.nbytes > _HASHED_BYTES:
        return id(value)
    if issubclass(kind, (Number, str, bytes, tuple)) or (mutable and not private):
        return fingerprint(value, otherwise=b"") or id(value)
    return id(value)


def _attributes(module: ModuleType, cls: Any) -> list[str]:
    """Name the attributes of `cls`, if it is a class that `module` defines."""
    if not issubclass(type(cls), type) or cls.__module__ != module.__name__:
        return []
    is_global = vars(module).get(cls.__name__) is cls
    return [f"{cls.__name__}.{name}" for name in attributes_of(cls)] if is_global else []


def _place_of(module: ModuleType, name: str) -> tuple[Any, str]:
    cls, _, attribute = name.rpartition(".")
    return vars(module)[cls] if cls else module, attribute


def _value_of(module: ModuleType, name: str) -> Any:
    owner, attribute = _place_of(module, name)
    return vars(owner).get(attribute, _ABSENT)


def _note(module: ModuleType, constants: dict[str, Any]) -> None:
    own = {name: value for name, value in vars(module).copy().items() if name[:2] != "__"}
    own |= {k: _value_of(module, k) for cls in own.values() for k in _attributes(module, cls)}
    states = {name: _state_of(name, value) for name, value in (own | constants).items()}
    _baselines[module.__name__] = _Baseline(module.__spec__, states)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _note(module, {})


class Finder:
    """Stands before Python's `PathFinder`, and has a user's module noted as soon as it has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and _is_users_file(spec.loader.path):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def baseline_of(module: ModuleType) -> _Baseline:
    """For an import that went unseen, take the present values, or the constants in its text."""
    known = _baselines.get(module.__name__)
    if known is None or known.spec is not module.__spec__:
        _note(module, _constants_in(file_of(module)))
    return _baselines[module.__name__]


def _constants_in(file: str) -> dict[str, Any]:
    constants: dict[str, Any] = {}
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse("".join(linecache.getlines(file))).body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                continue
            for node in ast.walk(statement):
                # A statement can change a container without assigning its name.
                if isinstance(node, ast.Name) and (
                    isinstance(node.ctx, ast.Store) or type(constants.get(node.id)) in _CONTAINERS
                ):
                    constants.pop(node.id, None)
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    with suppress(TypeError, ValueError):
                        constants[name] = ast.literal_eval(value or ast.Pass())
    return constants


def changes_for(travelling: Iterable[Any]) -> list[Change]:
    """List the changed globals that some functions, classes and modules can reach."""
    changes = []
    for module, name in _reached_from(travelling):
        baseline, value = baseline_of(module), _value_of(module, name)
        # One that has travelled goes on doing so, since it may return to its first value.
        if name in baseline.versions or baseline.states.get(name) != _state_of(name, value):
            is_submodule = sys.modules.get(f"{module.__name__}.{name}", ...) is value
            # What cannot be pickled, such as an open file, belongs to the process that made it.
            if not is_submodule and (version := fingerprint(value, otherwise=b"")):
                baseline.versions[name] = version
                changes.append((module.__name__, name, version, value))
    return changes


def _reached_from(travelling: Iterable[Any]) -> dict[tuple[ModuleType, str], None]:
    reached: dict[tuple[ModuleType, str], None] = {}
    waiting, seen = list(travelling), {}
    while waiting:
        each = waiting.pop()
        if id(each) not in seen:
            seen[id(each)] = each
            used = _globals_of(each)
            reached |= dict.fromkeys(used)
            waiting += [*(_value_of(module, name) for module, name in used), *_parts_of(each)]
    return reached


def _globals_of(value: Any) -> list[tuple[ModuleType, str]]:
    """The globals of the user's that a function uses, or that a module or a class has."""
    if type(value) is FunctionType and (module := _users_module(value.__globals__.get("__name__"))):
        names = _names_in(value.__code__) & vars(module).keys()
    elif type(value) is ModuleType and (module := _users_module(vars(value).get("__name__"))):
        names = set(vars(module))
    elif issubclass(type(value), type) and (module := _users_module(value.__module__)):
        names = set(_attributes(module, value))
    else:
        return []
    return [(module, name) for name in sorted(names) if name[:2] != "__"]


def _parts_of(value: Any) -> Iterator[Any]:
    """What else may hold code that runs when `value` is used."""
    yield (kind := type(value))
    if kind is FunctionType:
        if not (is_ours(file := value.__code__.co_filename) or is_library(file)):
            # It may import a module for itself.
            yield from filter(None, map(_users_module, _names_in(value.__code__)))
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents
    elif kind in (list, tuple, dict):
        yield from filter(callable, value.values() if kind is dict else value)
    elif issubclass(kind, type):
        yield from value.__bases__
    else:
        yield from (getattr(value, k, None) for k in _WRAPPED if getattr_static(value, k, None))


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def receive(changes: Iterable[Change]) -> None:
    """On a PE, set each global that the notebook has changed since it last arrived."""
    for module_name, name, version, value in changes:
        module = importlib.import_module(module_name)
        baseline, own = baseline_of(module), _value_of(module, name)
        if baseline.versions.get(name) == version:
            continue
        changed_here = own is not _ABSENT and baseline.states.get(name) != _state_of(name, own)
        if changed_here and fingerprint(own) != version:
            raise RuntimeError(
                f"the code that is being sent uses {module_name}.{name}, which both the notebook "
                "and the PEs have changed. Give it the same value on both, or start afresh with "
                f"importlib.reload({module_name}) in the notebook. If it is a cache, which each "
                "should keep for itself, begin its name with `_`."
            )
        setattr(*_place_of(module, name), value)
        baseline.states[name], baseline.versions[name] = _state_of(name, value), version
        # What a cached function remembers may rest on the old value.
        for each in vars(module).values():
            if type(each) is CACHED_FUNCTION:
                each.cache_clear()
