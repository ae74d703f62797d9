"""The beginning and end of a checked run, and the modules that are imported in between."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from pgaslab import core
from pgaslab.compiler import Compiled
from pgaslab.core import _hooks
from pgaslab.observer import callees, escapes, functions, instrumented, jitted, origins, rules


@contextmanager
def observing(parse: instrumented.Parser = ast.parse) -> Iterator[None]:
    """Within the block, the user's code reports its accesses. `parse` reads earlier cells."""
    finder = _Finder()
    try:
        functions.parse, Compiled._stand_in = parse, jitted.stand_in
        _hooks.connect(rules)
        sys.meta_path.insert(0, finder)
        with escapes.watching():
            functions.instrument_all()
            yield
    finally:
        _hooks.connect(None)
        Compiled._stand_in = None
        callees.known_rules.clear()
        sys.meta_path[:] = [other for other in sys.meta_path if other is not finder]
        functions.restore_all()


def module_code(code: CodeType, name: str) -> CodeType:
    """Give what to run in place of the code of the module `name`."""
    hooked = code if origins.is_our_module(name) else instrumented.code_for(code)
    if hooked is None:
        core.miss(f"the source of the module {name} is missing")
    return hooked or code


class _Finder:
    """Finds modules as the other finders do, and has the user's modules instrumented."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        file = (spec and spec.origin) or ""
        is_source = file.endswith(".py") and origins.is_users_file(file)
        if spec and is_source and hasattr(spec.loader, "get_code"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        exec(module_code(self._loader.get_code(module.__name__), module.__name__), vars(module))
