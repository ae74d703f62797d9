"""Tells whose a piece of code is: the user's, which is rewritten, ours, or a library's."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

from pgaslab.core import frames

_libraries: dict[str, bool] = {}


@functools.cache
def is_users_file(file: str) -> bool:
    return frames.is_users(file) and frames.GENERATED not in file


def is_users(function: FunctionType) -> bool:
    """An installed module counts as the user's if it uses `shmem` or `upc`."""
    file = function.__code__.co_filename
    if is_users_file(file):
        # Libraries make up names for the files of the wrappers that they write.
        return not file.startswith("<") or _is_users_module(function.__module__ or "__main__")
    if file not in _libraries:
        names = (
            ()
            if frames.is_ours(file) or file == frames.GENERATED
            else function.__globals__.values()
        )
        _libraries[file] = any(map(_is_pgas, list(names)))
    return _libraries[file]


def _is_pgas(value: Any) -> bool:
    if type(value) is ModuleType:
        return value.__name__ in ("pgaslab", "pgaslab.shmem", "pgaslab.upc", "pgaslab.shmem.legacy")
    if type(value) in (FunctionType, type(len)):
        return str(value.__module__).startswith(("pgaslab.shmem", "pgaslab.upc", "pgaslab.core"))
    return False


def is_users_class(kind: type) -> bool:
    return _is_users_module(getattr(kind, "__module__", None))


def _is_users_module(name: object) -> bool:
    """A class that came in a pickle may name a module that this PE has not imported."""
    if name == "__main__":
        return True
    if not isinstance(name, str) or name.partition(".")[0] in sys.stdlib_module_names:
        return False
    if name not in sys.modules:
        return not is_our_module(name)
    file = getattr(sys.modules[name], "__file__", None) or ""
    return file.endswith(".py") and is_users_file(file)


def is_our_module(name: str) -> bool:
    return name.partition(".")[0] == "pgaslab" and not name.startswith("pgaslab.kernels")
