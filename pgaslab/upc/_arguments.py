"""Checks of sizes, element types and layouts. Each error names the argument."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pgaslab.core import refusals
from pgaslab.layouts import Layout, squarest_grid

_LARGEST = 2**62


def integer(value: Any, name: str) -> int:
    return refusals.integer(value, name, -_LARGEST, _LARGEST)


def at_least(value: Any, name: str, least: int = 0) -> int:
    number = integer(value, name)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def thread_number(value: Any, name: str, threads: int) -> int:
    number = integer(value, name)
    if not 0 <= number < threads:
        raise ValueError(f"{name} is {number}, and the threads are 0 to {threads - 1}")
    return number


def element_type(dtype: DTypeLike) -> np.dtype[Any]:
    """Give the dtype, if shared memory can hold its elements."""
    found: np.dtype[Any] = np.dtype(dtype)
    if found.hasobject:
        raise TypeError(f"dtype {found} holds Python objects, which threads cannot share")
    if found.shape or not found.itemsize:
        raise TypeError(f"dtype {found} must be one element of a fixed size, such as 'f8' or 'S10'")
    return found


def _is_sequence(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def _block(value: Any, extent: int, places: int) -> int:
    if not isinstance(value, str):
        return at_least(value, "block")
    if value != "*":
        raise ValueError(f'block must be an integer, "*" or one of those for each axis: {value!r}')
    return max(-(-extent // places), 1)


def layout_of(shape: Any, block: Any, grid: Any, owner: Any, threads: int) -> Layout:
    """Read the arguments of `upc.shared` as a layout."""
    extents = tuple(at_least(n, "shape") for n in (shape if _is_sequence(shape) else (shape,)))
    if len(extents) > 32 or math.prod(n or 1 for n in extents) > _LARGEST:
        raise ValueError(f"shape {extents} is too large")
    if grid is None and not _is_sequence(block):
        length = _block(block, math.prod(extents), threads)
        if owner is None or length == 0:
            return Layout(
                extents, threads, length, None, thread_number(owner or 0, "owner", threads)
            )
    if owner is not None:
        raise ValueError("owner says where an array of block=0 lives: others start on thread 0")
    return _checkerboard(extents, block, grid, threads)


def _checkerboard(shape: tuple[int, ...], block: Any, grid: Any, threads: int) -> Layout:
    blocks = tuple(block) if _is_sequence(block) else (block,) * len(shape)
    if len(blocks) != len(shape) or not shape:
        raise ValueError(f"block {block!r} must have an extent for each axis of shape {shape}")
    dealt = [_block(part, 1, 1) != 0 for part in blocks]
    if grid is None:
        if not any(dealt):
            return Layout(shape, threads, 0)
        spread = iter(squarest_grid(threads, sum(dealt)))
        grid = [next(spread) if is_dealt else 1 for is_dealt in dealt]
    places = tuple(at_least(n, "grid", 1) for n in (grid if _is_sequence(grid) else (grid,)))
    if len(places) != len(shape):
        raise ValueError(f"grid {places} must have an extent for each axis of shape {shape}")
    if math.prod(places) != threads:
        raise ValueError(
            f"grid {places} has {math.prod(places)} places and there are {threads} threads. "
            f"Leave grid out to get {squarest_grid(threads, len(shape))}."
        )
    if any(n > 1 and not is_dealt for n, is_dealt in zip(places, dealt, strict=True)):
        raise ValueError(f"block {blocks} has a 0, which keeps that axis whole: its grid must be 1")
    tile = [
        _block(part, n, g) or max(n, 1) for part, n, g in zip(blocks, shape, places, strict=True)
    ]
    return Layout(shape, threads, tuple(tile), places)
