"""Pickling the notebook's values and functions for the PEs."""

from __future__ import annotations

import builtins
import dis
import io
import linecache
import marshal
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from pgaslab.engine import module_globals, pickling
from pgaslab.engine.messages import Payload
from pgaslab.engine.pickling import Reduction, fingerprint, main_namespace

_GLOBAL_OPS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL")
#: How the body of a class reads a name that may be a global.
_CLASS_BODY_OPS = ("LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


class _ReceiversNamespace:
    """Unpickles as the namespace of whoever unpickles it."""

    def __reduce__(self) -> Reduction:
        return main_namespace, ()


_RECEIVERS = _ReceiversNamespace()


class _Packer(pickling.Pickler):
    """Sends functions so that they run among the PE's names and keep their source lines."""

    def __init__(self, file: io.BytesIO, rename: Callable[[str], str]) -> None:
        super().__init__(file)
        self.rename = rename
        self.sources: dict[str, str] = {}
        #: What the pickle would set on a PE: globals by name, and classes' attributes by key.
        self.carried: dict[str, Any] = {}
        #: The functions, classes and modules in the pickle, whether by name or by value.
        self.code: list[Any] = []
        self.globals_ref[id(main_namespace())] = _RECEIVERS

    def reducer_override(self, obj: Any) -> Any:
        if callable(obj) or type(obj) is ModuleType:
            self.code.append(obj)
        if type(obj).__module__ == "numba.core.registry" and obj.__module__ == "__main__":
            # Numba would pickle the function itself, and a PE that knew the `uuid` would keep the
            # machine code that it has, in which the old values of the globals are constants.
            states = obj._reduce_states() | {"uuid": fingerprint(obj).hex()}
            return partial(type(obj)._rebuild, **states), ()
        if not isinstance(obj, CodeType):
            return pickling.reduce_generator(obj) or super().reducer_override(obj)
        name = self.rename(obj.co_filename)
        if not os.path.isfile(name) and (lines := linecache.getlines(obj.co_filename)):
            self.sources[name] = "".join(lines)
        # cloudpickle would drop the file's name, which tracebacks and records need.
        return marshal.loads, (marshal.dumps(_in_file(obj, name)),)

    def reduce_function(self, function: Any, reduction: Reduction) -> Reduction:
        used, known = reduction[2][1]["__globals__"], function.__globals__
        used |= {k: known[k] for k in _names_in(function.__code__, _CLASS_BODY_OPS) if k in known}
        if self.globals_ref[id(known)] is _RECEIVERS:
            self.carried |= used
        return reduction

    def reduce_class(self, cls: Any, reduction: Reduction) -> Reduction:
        reduction = pickling.reduce_for_pes(cls, reduction)
        if key := pickling.notebook_key(cls):
            self.carried[key] = pickling.attributes_of(cls)
        return reduction


def _in_file(code: CodeType, file: str) -> CodeType:
    inner = (_in_file(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def pack(
    value: Any,
    functions: Iterable[Any],
    rename: Callable[[str], str],
    variables: Mapping[str, Any] | None = None,
) -> Payload:
    """Pickle `value` for the PEs. `functions` are those in it that the user named.

    A function travels by name if a PE can import it and it needs none of the PE's names.
    `rename` gives the name that a file of code should have on the PEs. `variables` are the
    notebook's that `value` pushes: they get versions too, like the globals that it carries.
    """
    file = io.BytesIO()
    packer = _Packer(file, rename)
    with ExitStack() as undo:
        for function in functions:
            if not isinstance(function, FunctionType):
                continue
            among_pe_names = _needs_pe_names(function)
            if among_pe_names:
                packer.globals_ref[id(function.__globals__)] = _RECEIVERS
            module = sys.modules.get(function.__module__)
            if module is not None and (among_pe_names or not _importable(module)):
                _send_by_value(module, undo)
        packer.dump(value)
        packer.dump(module_globals.changes_for(packer.code))
        versions = {k: fingerprint(v) for k, v in {**packer.carried, **(variables or {})}.items()}
    return Payload(file.getvalue(), packer.sources, versions)


def _send_by_value(module: ModuleType, undo: ExitStack) -> None:
    if module.__name__ not in {"__main__", *cloudpickle.list_registry_pickle_by_value()}:
        cloudpickle.register_pickle_by_value(module)
        undo.callback(cloudpickle.unregister_pickle_by_value, module)


def _needs_pe_names(function: FunctionType) -> bool:
    """Does it use a global name that its own module lacks, such as `me`?"""
    return any(
        name not in function.__globals__ and not hasattr(builtins, name)
        for name in _names_in(function.__code__, _GLOBAL_OPS)
    )


def _names_in(code: CodeType, ops: tuple[str, ...]) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname in ops)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant, ops)


def _importable(module: ModuleType) -> bool:
    """Could a fresh process with our `sys.path` import it? Not if it was loaded by its path."""
    path = None
    parts = module.__name__.split(".")
    if parts[0] == "pgaslab":
        return True
    for depth in range(1, len(parts) + 1):
        name = ".".join(parts[:depth])
        specs = (finder.find_spec(name, path) for finder in sys.meta_path)
        spec = next(filter(None, specs), None)
        if spec is None:
            return False
        path = list(spec.submodule_search_locations or ())
    return True


def register_source(file: str, text: str) -> None:
    """Let tracebacks and messages quote the lines of `text`."""
    # str.splitlines would also split at form feeds, which Python does not count as lines.
    lines = io.StringIO(text if text.endswith("\n") else text + "\n", newline=None).readlines()
    linecache.cache[file] = (len(text), None, lines, file)
