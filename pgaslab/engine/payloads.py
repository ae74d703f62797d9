"""Pickling for the trip to a PE and back."""

from __future__ import annotations

import builtins
import dis
import io
import linecache
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from pgaslab.engine.messages import Payload
from pgaslab.units import format_size


def main_namespace() -> dict[str, Any]:
    """The names of this process's cells: the notebook's here, the PE's on a PE."""
    return vars(sys.modules["__main__"])


class _TheirNamespace:
    """Unpickles as the namespace of whoever unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return main_namespace, ()


class _Packer(cloudpickle.Pickler):
    """Sends functions so that they run among the PE's names and keep their source lines."""

    def __init__(self, file: io.BytesIO, rename: Callable[[str], str]) -> None:
        super().__init__(file, protocol=5)
        self.rename = rename
        self.sources: dict[str, str] = {}

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, CodeType):
            return super().reducer_override(obj)
        name = self.rename(obj.co_filename)
        if not os.path.isfile(name) and (lines := linecache.getlines(obj.co_filename)):
            self.sources[name] = "".join(lines)
        # cloudpickle would drop the file's name, which tracebacks and records need.
        return marshal.loads, (marshal.dumps(_in_file(obj, name)),)


def _in_file(code: CodeType, file: str) -> CodeType:
    inner = (_in_file(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def pack(payload: Any, functions: Iterable[Any], rename: Callable[[str], str]) -> Payload:
    """Pickle `payload` for the PEs. `functions` are those in it that the user named.

    A function travels by name if a PE can import it and it needs none of the PE's names.
    `rename` gives the name that a file of code should have on the PEs.
    """
    file = io.BytesIO()
    packer = _Packer(file, rename)
    theirs = _TheirNamespace()
    packer.globals_ref[id(main_namespace())] = theirs
    with ExitStack() as undo:
        for function in functions:
            if not isinstance(function, FunctionType):
                continue
            needy = _needs_pe_names(function)
            if needy:
                packer.globals_ref[id(function.__globals__)] = theirs
            module = sys.modules.get(function.__module__)
            if module is not None and (needy or not _importable(module)):
                _send_by_value(module, undo)
        packer.dump(payload)
    return Payload(file.getvalue(), packer.sources)


def _send_by_value(module: ModuleType, undo: ExitStack) -> None:
    if module.__name__ not in {"__main__", *cloudpickle.list_registry_pickle_by_value()}:
        cloudpickle.register_pickle_by_value(module)
        undo.callback(cloudpickle.unregister_pickle_by_value, module)


def _needs_pe_names(function: FunctionType) -> bool:
    """Does it use a global name that its own module lacks, such as `me`?"""
    return any(
        name not in function.__globals__ and not hasattr(builtins, name)
        for name in _global_names(function.__code__)
    )


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname.endswith("_GLOBAL"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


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


class TooLarge(Exception):
    """A value's pickle would pass the limit."""


class _CappedFile:
    def __init__(self, limit: int) -> None:
        self.room = limit
        self.parts: list[bytes] = []

    def write(self, data: Any) -> None:
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise TooLarge
        self.parts.append(data.raw().tobytes() if isinstance(data, pickle.PickleBuffer) else data)


class _CappedPickler(cloudpickle.Pickler):
    def __init__(self, file: _CappedFile) -> None:
        super().__init__(file, protocol=5)
        self.capped = file

    def reducer_override(self, obj: Any) -> Any:
        # NumPy would copy a strided array whole before the file could refuse it.
        if isinstance(obj, np.ndarray) and obj.nbytes > self.capped.room:
            raise TooLarge
        return super().reducer_override(obj)


def pickle_within(value: Any, limit: int) -> bytes:
    """Pickle `value`, or raise TooLarge as soon as that takes more than `limit` bytes."""
    file = _CappedFile(limit)
    _CappedPickler(file).dump(value)
    return b"".join(file.parts)


def describe_value(value: Any) -> str:
    """Say in a few words what `value` is."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        return f"{kind} {value.dtype} {value.shape}, {format_size(value.nbytes)}"
    if type(value) in (bytes, bytearray, str, list, tuple, set, dict):
        return f"{kind} of length {len(value):,}"
    if isinstance(value, FunctionType | type):
        return f"{kind} {value.__qualname__}"
    return kind


def pieces_of(value: Any, nbytes: int) -> Iterator[list[tuple[int, bytes]]]:
    """Pickle `value` in batches of about `nbytes`, without ever copying an array whole.

    A piece is a frame's number and more of its bytes. `assemble` takes the joined frames.
    """
    buffers: list[pickle.PickleBuffer] = []
    head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    batch: list[tuple[int, bytes]] = []
    size = 0
    for number, frame in enumerate([memoryview(head), *(buffer.raw() for buffer in buffers)]):
        for start in range(0, max(len(frame), 1), nbytes):
            if size >= nbytes:
                yield batch
                batch, size = [], 0
            batch.append((number, frame[start : start + nbytes].tobytes()))
            size += len(batch[-1][1])
    yield [*batch, (-1, b"")]


def assemble(frames: dict[int, bytearray]) -> Any:
    """Unpickle what `pieces_of` sent. Frame -1 only marks the end."""
    return pickle.loads(frames[0], buffers=[frames[k] for k in range(1, len(frames) - 1)])
