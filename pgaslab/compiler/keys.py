"""Names a program by all that its machine code depends on, so that equal names may share code.

Files and line numbers are left out, since the code finds those through its links.
"""

from __future__ import annotations

import ast
import sys
from enum import Enum
from types import ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import types

from pgaslab import core
from pgaslab.compiler.inputs import Variant
from pgaslab.compiler.kinds import LIBRARIES, Frozen, generator_of
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.source import Definition
from pgaslab.version import VERSION

_VERSIONS = (VERSION, sys.version, np.__version__, numba.__version__, llvmlite.__version__)
_OURS_OR_STANDARD = (*LIBRARIES, "pgaslab", "builtins", "_operator")
_TYPES_WITH_FULL_NAMES = (
    types.Number,
    types.Boolean,
    types.Record,
    types.NoneType,
    types.UnicodeType,
    types.CharSeq,
    types.UnicodeCharSeq,
    types.RangeType,
    types.NumPyRandomGeneratorType,
)


class Key:
    """`text` describes the program. `local` has the objects in it that no text can stand for.

    Those are the user's own classes and Numba functions. They are known by their identity, so
    another PE cannot use the code, and this one can for as long as they are not defined anew.
    """

    def __init__(self, variant: Variant) -> None:
        self._functions = list(variant.outer)
        self.local: list[Any] = []
        # The count of threads follows a PE's binding, and changes no code.
        settings = {
            k: v for k, v in vars(numba.config).items() if k.isupper() and "THREAD" not in k
        }
        self._parts: list[Any] = [_VERSIONS, settings, core.n_pes(), variant.arguments]
        self._parts += variant.controlled, sorted(variant.viewed), variant.foreign
        for function, kinds in variant.outer.items():
            self._parts += function.opt, function._source.lines
            for name, kind in kinds.items():
                self._parts += name, self._name(kind.value) if isinstance(kind, Frozen) else kind

    def add_attributes(self, scope: Scope) -> None:
        """Take in the libraries' attributes that a function reads, which become its constants."""
        for node in ast.walk(scope.tree):
            if isinstance(node, ast.Attribute) and not scope.is_my_pe(node):
                self._parts.append(self._name(scope.resolve(node)))

    def for_types(self, signature: tuple[Any, ...]) -> tuple[str, list[Any]]:
        """Give the text and the local objects, for a call with arguments of these Numba types."""
        local = [given for given in signature if not _has_full_name(given)]
        return repr((self._parts, signature)), self.local + local

    def _name(self, value: Any) -> Any:
        if isinstance(value, Definition):
            # One that a library's attribute leads to is refused before it is compiled.
            return self._functions.index(value) if value in self._functions else None
        if isinstance(value, ModuleType):
            return "module", value.__name__
        if value is None or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if isinstance(value, np.dtype | np.number) or _has_full_name(value):
            return type(value).__name__, repr(value)
        if generator := generator_of(value):
            return generator.__name__, value.__name__
        if type(value).__module__.startswith("pgaslab."):
            return repr(value) if isinstance(value, Enum) else type(value).__name__
        module, name = getattr(value, "__module__", None) or "numpy", getattr(value, "__name__", "")
        is_known = module.partition(".")[0] in _OURS_OR_STANDARD
        if is_known and getattr(sys.modules.get(module), name, None) is value:
            return module, name
        if Scope.is_constant_object(getattr(value, "__self__", None)):
            return name
        self.local.append(value)
        return "local"


def _has_full_name(numba_type: Any) -> bool:
    if isinstance(numba_type, types.BaseAnonymousTuple):
        return all(map(_has_full_name, numba_type))
    if type(numba_type) in (types.Array, types.List, types.ListType):
        return _has_full_name(numba_type.dtype)
    if type(numba_type) is types.DictType:
        return all(map(_has_full_name, numba_type.keyvalue_type))
    return isinstance(numba_type, _TYPES_WITH_FULL_NAMES)
