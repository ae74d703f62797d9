"""The functions of a C cell with no `main`, as Python's, with NumPy arrays for pointers."""

from __future__ import annotations

import ctypes
import functools
import inspect
import itertools
import keyword
import math
import numbers
import sys
import weakref
from typing import Any, NoReturn

import numpy as np

from pgaslab import core, runtime
from pgaslab.c import extents, process, signatures
from pgaslab.c.binary import Binary
from pgaslab.c.loading import Loaded
from pgaslab.dwarf import CType, Function
from pgaslab.shmem import Ctx, Team, from_c

_SCALARS: dict[str, Any] = {"b": numbers.Integral, "i": numbers.Integral, "u": numbers.Integral}
_SCALARS |= {"f": numbers.Real, "c": numbers.Complex}
_HANDLES: dict[str, type[Team | Ctx]] = {"struct pgaslab_team": Team, "struct pgaslab_ctx": Ctx}
_CHARACTERS = ("char", "const char")


def load(binary: Binary) -> dict[str, Kernel]:
    """Load a cell on every PE, and give its functions. It stays as long as any of them does."""
    library = _Library(binary)
    functions = signatures.offered(binary.info.functions.values())
    return {each.name: Kernel(library, each) for each in functions}


class _Library:
    def __init__(self, binary: Binary) -> None:
        #: What its calls have taken with `shmem_malloc`. A C program's start must not take it away.
        self._blocks: dict[int, Any] = {}
        self._plain = self._load(binary)
        self._observed = self._load(binary.instrumented) if binary.instrumented else self._plain
        process.library().pgaslab_buffer_streams()

    def _load(self, binary: Binary) -> Loaded:
        loaded = Loaded(binary)
        weakref.finalize(self, loaded.close).atexit = False
        program = loaded.describe()
        _call(loaded, process.address("construct"), ctypes.addressof(program), 0, 0)
        return loaded

    def call(self, thunk: str, frame: int) -> None:
        loaded = self._observed if core.is_observing() else self._plain
        others = from_c.blocks.keys() - self._blocks.keys()
        from_c.blocks.update(self._blocks)
        try:
            _call(loaded, loaded.address(thunk), frame)
        finally:
            live = from_c.blocks.copy()
            self._blocks = {at: live[at] for at in live.keys() - others}


def _call(loaded: Loaded, address: int, *words: int) -> None:
    # Each side's unfinished line keeps its place in the output.
    sys.stdout.flush()
    try:
        with loaded.image.running():
            from_c.call(address, *words)
    except SystemExit as leaving:
        ends_all = isinstance(leaving, runtime.GlobalExit)
        leaving.routine = "shmem_global_exit" if ends_all else "exit"  # type: ignore[attr-defined]
        raise
    finally:
        process.library().pgaslab_flush_output()


class Kernel:
    """A C function. Each argument is checked against its type, and nothing is copied."""

    def __init__(self, library: _Library, function: Function) -> None:
        self._library, self._function = library, function
        self.__name__ = function.name
        self.__doc__ = f"{signatures.prototype(function)}\n\nA C function."
        self._obstacle = signatures.obstacle(function)
        self._frame = None if self._obstacle else signatures.frame(function)
        #: Where each integer is in a call's record.
        self._integers = {
            name: place
            for place, (name, kind) in enumerate(function.parameters, 1)
            if kind.dtype is not None and kind.dtype.kind in "iu" and not kind.target
        }
        names = [_python_name(name, k) for k, (name, _) in enumerate(function.parameters)]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def __repr__(self) -> str:
        return f"<C function {signatures.prototype(self._function)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"the C function {self.__name__} exists only on the PEs")

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        function = self._function
        if self._obstacle:
            raise TypeError(f"Python cannot call {function.name}: {self._obstacle}.")
        if keywords or len(args) != len(function.parameters):
            try:
                args = self.__signature__.bind(*args, **keywords).args
            except TypeError as error:
                raise TypeError(f"{signatures.prototype(function)}: {error}") from None
        values: list[Any] = [0]
        # The copies of texts must outlive the call.
        held: list[Any] = []
        args = tuple(np.asarray(v) if type(v) in (memoryview, bytearray) else v for v in args)
        given = list(zip(function.parameters, args, strict=True))
        try:
            for (name, kind), value in given:  # noqa: B007
                values.append(_pointer(kind, value, held) if kind.target else _number(kind, value))
            for (name, kind), value in given if function.extents else ():
                if name in function.extents:
                    integers = {k: values[place] for k, place in self._integers.items()}
                    _check_size(kind, function.extents[name], value, integers)
        except (TypeError, ValueError, OverflowError) as error:
            what = signatures.declare(kind, name, function.extents.get(name, ()))
            raise type(error)(f"{function.name}'s `{what}` {error}") from None
        frame = np.array(tuple(values), self._frame)
        core.set_kernel_arrays(
            [(name, v) for (name, kind), v in given if kind.target and isinstance(v, np.ndarray)]
        )
        try:
            self._library.call(signatures.thunk_name(function), frame.ctypes.data)
        finally:
            core.set_kernel_arrays([])
        return _result(function.returns, frame["f0"].item())


def _python_name(name: str, k: int) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name if name.isidentifier() else f"_{k}"


def _number(kind: CType, value: Any) -> Any:
    dtype = kind.dtype
    assert dtype is not None
    if type(value) is not int and (type(value) is not float or dtype.kind != "f"):
        value = _plain_number(kind.spelling, dtype, value)
    low, high = _range_of(dtype)
    if dtype.kind in "biu":
        if not low <= value <= high:
            raise OverflowError(f"holds {low} to {high}, not {value}")
    elif high < abs(value) < math.inf:
        raise OverflowError(f"cannot hold {value}")
    return value


def _plain_number(spelling: str, dtype: np.dtype[Any], value: Any) -> Any:
    if isinstance(value, np.ndarray | np.bool_) and value.ndim == 0:
        core.emit_read(value)
        value = value.item()
    if spelling in _CHARACTERS and isinstance(value, str | bytes):
        letters = value.encode() if isinstance(value, str) else value
        if len(letters) == 1:
            value = np.frombuffer(letters, dtype)[0]
    if not isinstance(value, _SCALARS[dtype.kind]):
        wanted = {"f": "a real number", "c": "a number"}.get(dtype.kind, "an integer")
        raise TypeError(f"takes {wanted}, not {_describe(value)}")
    return value.item() if isinstance(value, np.generic) else value


@functools.cache
def _range_of(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.kind == "b":
        return 0, 1
    return 0, math.inf if dtype.char in "gG" else float(np.finfo(dtype).max)


def _pointer(kind: CType, value: Any, held: list[Any]) -> int:
    target = kind.target
    assert target is not None
    if value is None:
        return 0
    if isinstance(value, ctypes.c_void_p):
        return value.value or 0
    if handle := _HANDLES.get(target.spelling):
        if not isinstance(value, handle):
            raise TypeError(f"takes a shmem.{handle.__name__}, not {_describe(value)}")
        return from_c.handle_of(value)
    if isinstance(value, str | bytes) and target.spelling in _CHARACTERS:
        held.append(
            ctypes.create_string_buffer(value.encode() if isinstance(value, str) else value)
        )
        return ctypes.addressof(held[-1])
    if not isinstance(value, np.ndarray) or target.spelling == "function":
        cure = " Pass its `.local`, which is this thread's part." if _is_shared(value) else ""
        wanted = "a NumPy array" + ("" if target.dtype is None else f" of {target.dtype}")
        wanted = "a ctypes.c_void_p" if target.spelling == "function" else wanted
        raise TypeError(f"takes {wanted}, or None, not {_describe(value)}.{cure}")
    _check_array(target, value)
    return int(value.ctypes.data)


def _check_array(target: CType, array: np.ndarray[Any, Any]) -> None:
    if array.dtype.hasobject:
        raise TypeError("cannot take an array of Python objects")
    is_text = target.spelling in _CHARACTERS and (array.dtype.kind == "S" or array.itemsize == 1)
    if not (target.dtype is None or is_text or _same_layout(array.dtype, target.dtype)):
        raise TypeError(
            f"takes an array of {target.dtype}, not of {array.dtype}. Make the array with that "
            "dtype, or change the C type: a converted copy would not be the same memory."
        )
    if target.shape and not _has_rows(array.shape, target.shape):
        raise ValueError(f"points to {target.spelling}, and the array has shape {array.shape}")
    if not array.flags.c_contiguous:
        raise ValueError(
            "takes a contiguous array in C order, and this one has gaps or another order. Pass "
            "whole rows, or a copy from np.ascontiguousarray."
        )
    if array.size and target.dtype is not None and not array.flags.aligned:
        raise ValueError("takes an aligned array, and this one is not. Pass a copy.")
    if not (array.flags.writeable or target.const):
        raise ValueError(
            "may be written, and the array is read-only. Declare it const, or copy it."
        )


def _check_size(
    kind: CType, declared: tuple[str, ...], array: Any, integers: dict[str, int]
) -> None:
    """Hold an array against the extents in its parameter's brackets, where they can be known."""
    if array is None and "static" in declared[0].split():
        raise TypeError("takes an array, not None")
    target = kind.target
    if not isinstance(array, np.ndarray) or target is None or target.dtype is None:
        return
    rows, *row = (extents.value(each, integers) for each in declared)
    # A typedef may add extents of its own.
    row = [fixed or given for given, fixed in itertools.zip_longest(row, target.shape)]
    if array.ndim > len(row) and not _has_rows(array.shape, tuple(each or 0 for each in row)):
        wanted = "".join(f"[{each or ''}]" for each in row)
        raise ValueError(
            f"has rows of {wanted} in this call, and the array has shape {array.shape}"
        )
    needed = math.prod(max(each or 0, 0) for each in (rows, *row))
    if (count := array.nbytes // target.dtype.itemsize) < needed:
        raise ValueError(f"takes {needed} elements in this call, and the array has {count}")


def _has_rows(shape: tuple[int, ...], row: tuple[int, ...]) -> bool:
    """An extent of 0 is one that the compiler did not know."""
    pairs = zip(reversed(shape), reversed(row), strict=False)
    return len(shape) >= len(row) and all(wanted in (0, found) for found, wanted in pairs)


def _same_layout(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """A struct's members must lie alike, and may have other names."""
    if given.fields is None or wanted.fields is None:
        return bool(given == wanted)
    ours, theirs = ([each.fields[name][:2] for name in each.names] for each in (given, wanted))  # type: ignore[index,union-attr]
    return (
        given.itemsize == wanted.itemsize
        and [(kind.shape, at) for kind, at in ours] == [(kind.shape, at) for kind, at in theirs]
        and all(_same_layout(a.base, b.base) for (a, _), (b, _) in zip(ours, theirs, strict=True))
    )


def _is_shared(value: Any) -> bool:
    return isinstance(value, core.Shared)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return repr(value) if isinstance(value, numbers.Number | None) else f"a {type(value).__name__}"


def _result(kind: CType, value: Any) -> Any:
    if kind.dtype is None or (kind.target and not value):
        return None
    if kind.target is None:
        return value
    if kind.target.spelling == "const char":
        return ctypes.string_at(value).decode(errors="replace")
    return ctypes.c_void_p(value)
