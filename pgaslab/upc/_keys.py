"""A hash map's keys as whole words, which are equal exactly when the keys are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.upc import _indexing, _snapshots

_CHECKED = 1 << 16  # elements at a time


def _fields(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """View the numbers and strings that an array's elements are made of."""
    if array.dtype.names:
        for name in array.dtype.names:
            yield from _fields(array[name])
    else:
        yield from (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def _packed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Give a dtype with the same fields and no padding, whose bytes could be anything."""
    if dtype.names:
        return np.dtype([(name, _packed(dtype[name])) for name in dtype.names])
    return np.dtype((_packed(dtype.base), dtype.shape)) if dtype.shape else dtype


def _require_fit(array: NDArray[Any], dtype: np.dtype[Any], name: str) -> None:
    """Raise unless all of an array comes back as it was from `dtype`."""
    if array.dtype.kind in "iuO" and dtype.kind in "iu":
        limits, ends = np.iinfo(dtype), (int(array.min()), int(array.max()))
        misfits = [number for number in ends if not limits.min <= number <= limits.max]
    else:
        misfits = []
        for start in range(0, array.size, _CHECKED):
            part = _indexing.flat_part(array, start, min(start + _CHECKED, array.size), array.dtype)
            with np.errstate(all="ignore"):
                there = part.astype(dtype)
                back = (there if array.dtype.kind == "c" else there.real).astype(array.dtype)
            # A NaN differs from itself.
            if misfits := part[(back != part) & (part == part)][:1].tolist():
                break
    if misfits:
        raise ValueError(f"{name} has {misfits[0]!r}, which does not fit dtype {dtype}")


def _loose(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Give a dtype with the same fields, which hold Python's objects as they are."""
    if dtype.names:
        return np.dtype([(name, _loose(dtype[name])) for name in dtype.names])
    return np.dtype((_loose(dtype.base), dtype.shape)) if dtype.shape else np.dtype(object)


def _records(given: Any, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Convert tuples. NumPy would cut their strings and fractions short, and so merge keys."""
    kinds = set(map(type, _innermost(given)))
    if kinds == {np.void}:
        return exactly(np.array(given), dtype, name)
    if not all(issubclass(kind, tuple | np.void) for kind in kinds):
        raise TypeError(f"{name} must be tuples with the fields {dtype.names}, or a record array")
    loose = np.array(given, _loose(dtype))
    records = np.zeros(loose.shape, dtype)

    def convert(source: NDArray[Any], target: NDArray[Any], path: str) -> None:
        for field in target.dtype.names or ():
            convert(source[field], target[field], f"{path}[{field!r}]")
        if not target.dtype.names:
            target[...] = exactly(source, target.dtype, path)

    convert(loose, records, name)
    return records


def _innermost(given: Any) -> Iterator[Any]:
    if isinstance(given, list):
        for each in given:
            yield from _innermost(each)
    else:
        yield given


def exactly(given: Any, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Give an argument as an array that can be cast to `dtype` with nothing lost, or raise."""
    is_array = hasattr(given, "dtype")
    if dtype.names and not is_array:
        return _records(given, dtype, name)
    array = np.asarray(_snapshots.plain(given))
    if array.dtype == dtype or not array.size:
        return array if array.size else np.empty(array.shape, dtype)
    if array.dtype.kind == "O" or (array.dtype.kind == "f" and not is_array):
        # NumPy makes floats of [1, 2**63], and pandas keeps strings as objects.
        things = np.asarray(given, object)
        if dtype.kind in "iu" and all(isinstance(x, int | np.integer) for x in things.flat):
            _require_fit(things, dtype, name)
            return things.astype(dtype)
        array = np.array(things.tolist())
    if array.dtype.names and array.dtype.names == dtype.names:
        for field in array.dtype.names:
            exactly(array[field], dtype[field].base, f"{name}[{field!r}]")
        return array
    kinds = {"i": "biu", "u": "biu", "f": "biuf", "c": "biufc", "S": "SU", "U": "SU", "V": ""}
    if array.dtype.kind not in kinds.get(dtype.kind, dtype.kind):
        raise TypeError(f"{name} must be of dtype {dtype}, not {array.dtype}: convert with astype")
    # NumPy calls the cast from int64 to float64 safe.
    is_safe = array.dtype.kind in (dtype.kind, "f") and np.can_cast(array.dtype, dtype)
    if not is_safe:
        _require_fit(array, dtype, name)
    return array


class Keys:
    """Converts keys of `dtype`. 0.0 and -0.0 are one key, and so are all NaNs."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, packed = dtype, _packed(dtype)
        fields = [field.dtype for field in _fields(np.empty(0, dtype))]
        if any(field.kind == "f" and field.itemsize > 8 for field in fields):
            raise TypeError(f"dtype {dtype} has unused bytes, so it cannot be a key: use float64")
        nbytes = -(-packed.itemsize // 8) * 8
        #: What the table takes a key for.
        self.words = np.dtype(f"V{nbytes}")
        self._padded = np.dtype({"names": ["key"], "formats": [packed], "itemsize": nbytes})
        self._has_floats = any(field.kind == "f" for field in fields)
        self._is_words = dtype.itemsize == nbytes and not self._has_floats and not dtype.names

    def checked(self, keys: Any) -> NDArray[Any]:
        return exactly(keys, self._dtype, "keys")

    def pack(self, keys: NDArray[Any], start: int, stop: int) -> NDArray[Any]:
        part = _indexing.flat_part(keys, start, stop, self._dtype)
        if self._is_words:
            return part.view(self.words)
        padded = np.zeros(len(part), self._padded)
        padded["key"] = part
        for field in _fields(padded) if self._has_floats else ():
            if field.dtype.kind == "f":
                field[field == 0], field[np.isnan(field)] = 0, np.nan
        return padded.view(self.words)

    def unpack(self, words: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(words.view(self._padded)["key"], self._dtype)
