"""Pointers-to-shared as they lie in shared memory, with all that a reader needs to follow them."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _arena

#: The dtype of an element, or of a field, that holds a pointer-to-shared or a lock. Zeros are NULL.
POINTER = np.dtype(
    [(name, "i8") for name in ("address", "phase", "block", "type", "start", "nbytes", "stripe")]
    + [("allocation", "u4"), ("thread", "u2"), ("strict", "?"), ("lock", "?")],
    align=True,
)

# An element type is stored as the place of its description, which its first user writes once.
_tokens: dict[np.dtype[Any], int] = {}
_types: dict[int, np.dtype[Any]] = {}
_THREAD_SHIFT = 50


def pointers_in(values: NDArray[Any]) -> list[NDArray[Any]]:
    """View the array, or else those of its fields at any depth, whose dtype is POINTER."""
    if values.dtype == POINTER:
        return [values]
    return [found for name in values.dtype.names or () for found in pointers_in(values[name])]


def token_of(dtype: np.dtype[Any]) -> int:
    if dtype not in _tokens:
        text = repr(np.lib.format.dtype_to_descr(dtype)).encode()
        words = np.frombuffer(len(text).to_bytes(8, "little") + text, "u1")
        address = _arena.take(words.size, everywhere=False)
        core.runtime_copy(Op.PUT, core.my_pe(), _arena.extent(address), words)
        core.runtime_quiet()
        _tokens[dtype] = token = core.my_pe() << _THREAD_SHIFT | address
        _types[token] = dtype
    return _tokens[dtype]


def type_of(token: int) -> np.dtype[Any]:
    if token not in _types:
        thread, address = divmod(token, 1 << _THREAD_SHIFT)
        length = np.empty((), "<u4")
        core.runtime_copy(Op.GET, thread, _arena.extent(address), length)
        text = np.empty(int(length), "u1")
        core.runtime_copy(Op.GET, thread, _arena.extent(address + 8), text)
        _types[token] = np.lib.format.descr_to_dtype(ast.literal_eval(text.tobytes().decode()))
    return _types[token]


def storable(value: Any, dtype: np.dtype[Any]) -> Any:
    """Replace the pointers in a value, or in its tuples and lists, by their stored form."""
    if not dtype.names:
        return value
    if type(value) in (tuple, list):
        return type(value)(storable(part, dtype) for part in value)
    if value is None:
        return np.zeros((), POINTER)[()]
    return value._stored() if hasattr(value, "_stored") else value


def record_of(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert one value to an element of `dtype`."""
    record, value = np.zeros(1, dtype), storable(value, dtype)
    if dtype == POINTER and getattr(value, "dtype", None) != POINTER:
        raise TypeError(f"this element holds a pointer-to-shared, not {type(value).__name__}")
    record[0] = value
    return record.reshape(())


def spell(dtype: np.dtype[Any]) -> str:
    """Name a dtype briefly."""
    if dtype == POINTER:
        return "POINTER"
    if dtype.names:
        return "{" + ", ".join(f"{name}: {spell(dtype[name])}" for name in dtype.names) + "}"
    return str(dtype)
