"""Turns a run's parts into JSON and one block of bytes, and back, with no pickles.

Our own records are read back by their declared types, so a dataclass that gains a field with a
default is saved with it, and older files still open. Users' values carry their types with them.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable
from enum import Enum
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_DEEPEST = 40
_LONGEST_DESCRIPTION = 10_000
_hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


class Description(str):
    """Text in the place of a value that could not be brought from its PE.

    Text has a length and items too, which would pass for the value's. So those are refused.
    """

    __slots__ = ()
    _cure = "It could not come from its PE. Return less, or name it there and use lab.pull()."

    def __repr__(self) -> str:
        return str(self)

    def __bool__(self) -> bool:
        return True

    def _refusal(self) -> str:
        return f"this is only a value's description: {str.__str__(self)[:80]}. {self._cure}"

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(self._refusal())

    __len__ = __iter__ = __getitem__ = __mul__ = __rmul__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(self._refusal())


class Unsaved(Description):
    """Text in the place of a value that a file could not hold. It equals the value's `repr`."""

    __slots__ = ()
    _cure = "It was not saved. A file keeps numbers, text, bytes, arrays and containers of those."

    def __str__(self) -> str:
        return f"<not saved, only its description: {str.__str__(self)}>"


class Encoder:
    """Gives what JSON can say. The bytes of arrays collect in `block`.

    `unsaved` collects the names of the types whose values could only be described.
    """

    def __init__(self) -> None:
        self.block = bytearray()
        self.unsaved: set[str] = set()

    def record(self, part: Any) -> Any:
        if isinstance(part, Enum):
            return part.name
        if dataclasses.is_dataclass(part):
            return {f.name: self.record(getattr(part, f.name)) for f in dataclasses.fields(part)}
        if isinstance(part, dict):
            return [self.record(pair) for pair in part.items()]
        if isinstance(part, list | tuple):
            return [self.record(each) for each in part]
        if isinstance(part, np.dtype):
            return repr(np.lib.format.dtype_to_descr(part))
        if isinstance(part, np.ndarray):
            where = [len(self.block), self.record(part.dtype), part.shape]
            self.block += part.tobytes()
            return where
        return part.item() if isinstance(part, np.generic) else part

    def value(self, value: Any, within: tuple[int, ...] = ()) -> Any:
        kind, inner = type(value), (*within, id(value))
        if value is None or kind in (bool, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is int:
            return value if abs(value) < 2**53 else ["int", hex(value)]
        if kind in (float, complex):
            return [kind.__name__, repr(value)]
        if kind in (bytes, bytearray):
            return [kind.__name__, self.record(np.frombuffer(value, "u1"))]
        if kind is range:
            return ["range", [self.value(each) for each in (value.start, value.stop, value.step)]]
        if (kind is np.ndarray or isinstance(value, np.generic)) and _is_plain(value.dtype):
            return ["array" if kind is np.ndarray else "scalar", self.record(np.asarray(value))]
        if id(value) not in within and len(within) < _DEEPEST:
            if isinstance(value, dict):
                return ["dict", [[self.value(x, inner) for x in pair] for pair in value.items()]]
            for name, container in _CONTAINERS.items():
                if isinstance(value, container):
                    return [name, [self.value(each, inner) for each in value]]
        if isinstance(value, Description):
            return ["description", str.__str__(value)]
        self.unsaved.add(kind.__name__)
        return ["description", _describe(value)]


def _is_plain(dtype: np.dtype[Any]) -> bool:
    try:
        described = _dtype(repr(dtype.descr if dtype.names else dtype.str))
    except (TypeError, ValueError):
        return False
    return dtype.itemsize > 0 and described == dtype


def _describe(value: Any) -> str:
    try:
        text = repr(value)
    except Exception:
        return f"<{type(value).__name__}>"
    if (cut := len(text) - _LONGEST_DESCRIPTION) > 0:
        return f"{text[:_LONGEST_DESCRIPTION]} ... ({cut:,} more characters were cut)"
    return text


class Decoder:
    """Undoes an `Encoder`. What does not fit raises KeyError, TypeError or ValueError."""

    def __init__(self, block: NDArray[Any]) -> None:
        self._block = _expect(block, np.ndarray).data.cast("B")
        self._left = len(self._block)

    def record(self, saved: Any, hint: Any, **given: Any) -> Any:
        """Read a part of the type `hint`. `given` are the fields that were saved apart."""
        kind, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if hasattr(kind, "__value__"):
            return self.record(saved, kind.__value__)
        if kind in (types.UnionType, typing.Union):
            return self._one_of(saved, arguments)
        if dataclasses.is_dataclass(kind):
            hints, names = _hints(kind), _expect(saved, dict).keys() - given.keys()
            known = {name: self.record(saved[name], hints[name]) for name in names & hints.keys()}
            return kind(**known, **given)  # type: ignore[operator]
        if kind is dict:
            return dict(self.record(saved, list[tuple[arguments]]))  # type: ignore[valid-type]
        if kind in (list, tuple):
            if kind is list or arguments[-1] is ...:
                arguments = arguments[:1] * len(_expect(saved, list))
            pairs = zip(_expect(saved, list), arguments, strict=True)
            return kind(self.record(*pair) for pair in pairs)
        if kind is np.dtype:
            return _dtype(saved)
        if kind is np.ndarray:
            return self._array(saved)
        if issubclass(kind, Enum):
            return kind[saved]
        return float(_expect(saved, int | float)) if kind is float else _expect(saved, kind)

    def _one_of(self, saved: Any, hints: tuple[Any, ...]) -> Any:
        for hint in hints[:-1]:
            try:
                return self.record(saved, hint)
            except TypeError:
                continue
        return self.record(saved, hints[-1])

    def _array(self, saved: Any) -> NDArray[Any]:
        start, descr, shape = _expect(saved, list)
        dtype, shape = _dtype(descr), self.record(shape, tuple[int, ...])
        # No two arrays share bytes, so a small file cannot ask for much memory.
        self._left -= math.prod(shape) * dtype.itemsize
        if self._left < 0 or min(shape, default=0) < 0:
            raise ValueError("an array is larger than the file")
        return np.frombuffer(self._block, dtype, math.prod(shape), start).reshape(shape).copy()

    def value(self, saved: Any) -> Any:
        if not isinstance(saved, list):
            return _expect(saved, None | int | float | str)
        name, content = saved
        if name in _CONTAINERS:
            return _CONTAINERS[name](map(self.value, _expect(content, list)))
        readers: dict[str, Any] = {
            "int": lambda: int(content, 16),
            "float": lambda: float(content),
            "complex": lambda: complex(content),
            "bytes": lambda: self._array(content).tobytes(),
            "bytearray": lambda: bytearray(self._array(content).tobytes()),
            "range": lambda: range(*map(self.value, content)),
            "array": lambda: self._array(content),
            "scalar": lambda: self._array(content)[()],
            "dict": lambda: {self.value(key): self.value(each) for key, each in content},
            "description": lambda: Unsaved(_expect(content, str)),
        }
        return readers[name]()


def _dtype(descr: Any) -> np.dtype[Any]:
    try:
        dtype = np.lib.format.descr_to_dtype(ast.literal_eval(_expect(descr, str)[:100_000]))
    except (SyntaxError, MemoryError):
        raise ValueError("a dtype cannot be read") from None
    if dtype.hasobject:
        raise ValueError("an array holds pickled objects")
    return dtype


def _expect(saved: Any, kind: Any) -> Any:
    if not isinstance(saved, kind):
        raise TypeError(f"found a {type(saved).__name__} in place of {kind}")
    return saved
