"""Looking a dotted name up among a PE's names, for Tab and `?`. Only attributes are evaluated."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

Names = Mapping[str, Any]
_LONGEST_VALUE = 600


def answer(question: Callable[..., Any], names: Names, *arguments: Any) -> Any:
    """None if the name is not there, or if its owner's code raises."""
    try:
        return question(names, *arguments)
    except Exception:
        return None


def members(names: Names, path: str, prefix: str, call: str = "") -> dict[str, str]:
    """The attributes of `path` that begin with `prefix`, each with its kind.

    Without `path` they are the names themselves, and the keywords of the function `call`.
    """
    if path:
        owner = _find(names, path)
        found = {name: _kind(inspect.getattr_static(owner, name, None)) for name in _public(owner)}
    else:
        found = {name: _kind(value) for name, value in {**vars(builtins), **names}.items()}
        with suppress(KeyError, AttributeError, TypeError, ValueError):
            for each in inspect.signature(_find(names, call)).parameters.values():
                if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                    found[f"{each.name}="] = "param"
    return {
        name: kind
        for name, kind in found.items()
        if name.startswith(prefix) and (prefix or not name.startswith("_"))
    }


def description(names: Names, path: str, with_source: bool) -> str:
    """What `path` is: its signature or value, and its docstring or source."""
    found = _find(names, path)
    if callable(found):
        heading = path
        with suppress(TypeError, ValueError):
            heading += str(_without_annotations(inspect.signature(found)))
    elif isinstance(found, ModuleType):
        heading = f"{path}: the module {found.__name__}"
    elif isinstance(found, np.ndarray):
        heading = f"{path}: an array of {found.dtype}, of shape {found.shape}"
    else:
        heading = f"{path} = {repr(found)[:_LONGEST_VALUE]}"
    if with_source:
        with suppress(OSError, TypeError):
            return f"{heading}\n\n{inspect.getsource(found)}"
    # The manual of `int` or `ndarray` says nothing about a variable that holds one.
    plain = type(found).__module__ in ("builtins", "numpy")
    plain &= not (callable(found) or isinstance(found, ModuleType))
    return f"{heading}\n\n{'' if plain else inspect.getdoc(found) or ''}".rstrip()


def _find(names: Names, path: str) -> Any:
    first, *rest = path.split(".")
    return reduce(getattr, rest, names[first] if first in names else vars(builtins)[first])


def _public(owner: Any) -> list[str]:
    """Our own modules' imports are no part of what they offer."""
    ours = isinstance(owner, ModuleType) and owner.__name__.startswith("pgaslab.")
    return list(vars(owner).get("__all__", dir(owner)) if ours else dir(owner))


def _kind(value: Any) -> str:
    kind = type(value)
    if issubclass(kind, ModuleType):
        return "module"
    return "class" if issubclass(kind, type) else "function" if callable(value) else "instance"


def _without_annotations(signature: inspect.Signature) -> inspect.Signature:
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return inspect.Signature(bare)
