"""Elements and members, as C writes them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray


def subscripts(indices: list[str]) -> str:
    """Turn "2" and "0:7:2" into "[2][0..6 by 2]"."""

    def inclusive(found: re.Match[str]) -> str:
        return f"..{int(found[1]) - 1}" + (f" by {found[2]}" if found[2] else "")

    return "".join("[" + re.sub(r":(\d+)(?::(\d+))?", inclusive, each) + "]" for each in indices)


def member(dtype: np.dtype[Any], offsets: NDArray[np.int64]) -> str:
    """Give ".head.count" or the like, if one member of a struct holds all of these bytes."""
    within = offsets % dtype.itemsize
    low, high = int(within.min()), int(within.max())
    if dtype.subdtype is not None:
        base, shape = dtype.subdtype
        if low // base.itemsize != high // base.itemsize:
            return ""
        index = np.unravel_index(low // base.itemsize, shape)
        return subscripts([str(k) for k in index]) + member(base, within)
    for name, (held, start, *_) in (dtype.fields or {}).items():
        if start <= low and high < start + held.itemsize:
            return f".{name}{member(held, within - start)}"
    return ""


def padding(dtype: np.dtype[Any]) -> list[range]:
    """List the bytes of a struct that belong to no member."""
    edges = np.flatnonzero(np.diff(_is_padding(dtype), prepend=False, append=False)).tolist()
    return [range(low, high) for low, high in zip(edges[::2], edges[1::2], strict=True)]


def _is_padding(dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    if dtype.subdtype is not None:
        return np.resize(_is_padding(dtype.base), dtype.itemsize)
    unused = np.full(dtype.itemsize, dtype.fields is not None)
    for held, start, *_ in (dtype.fields or {}).values():
        unused[start : start + held.itemsize] &= _is_padding(held)
    return unused
