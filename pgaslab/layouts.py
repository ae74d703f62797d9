"""Where each element of a shared array lives: the arithmetic of UPC's layouts.

Every layout deals blocks out in turn along one or more axes. UPC's own layouts deal along one, the
array's elements counted row by row; a checkerboard deals along each of the array's. A thread keeps
what it is dealt in C order, with no gaps. Indices may be integers or arrays of them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Layout:
    """An array of `shape`, spread over `threads` threads.

    With no `grid`, `block` elements go to each thread in turn, or all to `owner` if `block` is 0.
    With one, `block` has an extent for each axis, and the threads form the grid in C order.
    """

    shape: tuple[int, ...]
    threads: int
    block: int | tuple[int, ...] = 1
    grid: tuple[int, ...] | None = None
    owner: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def from_fields(fields: list[Any]) -> Layout:
    """Rebuild a layout from its fields as JSON keeps them, with lists for tuples."""
    values: list[Any] = [tuple(field) if isinstance(field, list) else field for field in fields]
    return Layout(*values)


@dataclass(frozen=True)
class Axis:
    """`extent` indices, dealt to `grid` places `block` at a time. `block` is at least 1."""

    extent: int
    block: int
    grid: int


def dealt_axes(layout: Layout) -> tuple[Axis, ...]:
    """Give the axes along which a layout deals. No block is longer than its axis."""
    if isinstance(layout.block, int):
        rows = [(layout.size, layout.block, layout.threads if layout.block else 1)]
    else:
        rows = list(zip(layout.shape, layout.block, layout.grid or (), strict=True))
    return tuple(Axis(n, max(min(block or n, n), 1), grid) for n, block, grid in rows)


def held(axis: Axis, place: Any) -> Any:
    """Count the indices of an axis that are dealt to `place`."""
    rounds, rest = divmod(axis.extent, axis.block * axis.grid)
    last = rest - place * axis.block
    if isinstance(last, int):
        return rounds * axis.block + min(max(last, 0), axis.block)
    return rounds * axis.block + np.clip(last, 0, axis.block)


def dealt_index(axis: Axis, place: Any, number: Any) -> Any:
    """Give the index that `place` is dealt after `number` others."""
    rounds, within = divmod(number, axis.block)
    return (rounds * axis.grid + place) * axis.block + within


def _digits(number: Any, bases: list[int]) -> list[Any]:
    digits = []
    for base in reversed(bases):
        number, digit = divmod(number, base)
        digits.append(digit)
    return digits[::-1]


def grid_place(layout: Layout, thread: Any) -> list[Any]:
    """Give a thread's place along each dealt axis."""
    return _digits(thread, [axis.grid for axis in dealt_axes(layout)])


def local_shape(layout: Layout, thread: int) -> tuple[int, ...]:
    """Give the shape of a thread's part: it has one axis unless the layout is a checkerboard."""
    if layout.block == 0:
        return (layout.size if thread == layout.owner else 0,)
    return tuple(map(held, dealt_axes(layout), grid_place(layout, thread)))


def affinity_size(layout: Layout, thread: int) -> int:
    """Count the elements that live on `thread`."""
    return math.prod(local_shape(layout, thread))


def largest_part(layout: Layout) -> int:
    """Count the elements of the thread that has most."""
    return affinity_size(layout, layout.owner)


def locate(layout: Layout, index: Any) -> tuple[Any, Any, Any]:
    """Give the thread, the phase and the local offset of element `index`, counted row by row.

    In a checkerboard, the phase is the element's place in its tile, counted row by row too.
    """
    axes = dealt_axes(layout)
    thread = phase = offset = 0
    for axis, at in zip(axes, _digits(index, [axis.extent for axis in axes]), strict=True):
        number, within = divmod(at, axis.block)
        rounds, place = divmod(number, axis.grid)
        thread, phase = thread * axis.grid + place, phase * axis.block + within
        offset = offset * held(axis, place) + rounds * axis.block + within
    if layout.block == 0:
        phase *= 0  # An array of indices still gives an array.
    return thread + layout.owner, phase, offset


def index_at(layout: Layout, thread: Any, offset: Any) -> Any:
    """Undo `locate`: give the row-by-row index of an element that `thread` has."""
    axes, places = dealt_axes(layout), grid_place(layout, thread)
    index = 0
    within_part = _digits(offset, list(map(held, axes, places)))
    for axis, place, at in zip(axes, places, within_part, strict=True):
        index = index * axis.extent + dealt_index(axis, place, at)
    return index


def squarest_grid(threads: int, axes: int) -> tuple[int, ...]:
    """Arrange the threads along `axes` axes, as evenly as their number allows."""
    factors, factor = [], 2
    while threads > 1:
        if threads % factor:
            factor += 1
        else:
            factors.append(factor)
            threads //= factor
    grid = [1] * axes
    for factor in reversed(factors):
        grid[grid.index(min(grid))] *= factor
    return tuple(sorted(grid, reverse=True))


def describe(layout: Layout) -> str:
    """Put a layout into a few words."""
    threads = "1 thread" if layout.threads == 1 else f"{layout.threads} threads"
    if isinstance(layout.block, tuple):
        tile, grid = (" x ".join(map(str, part or ())) for part in (layout.block, layout.grid))
        return f"checkerboard of {tile} tiles on a {grid} grid of threads"
    if layout.block == 0:
        return f"all on thread {layout.owner}"
    if layout.block == 1:
        return f"cyclic over {threads}"
    kind = "blocked" if layout.block * layout.threads >= layout.size else "block-cyclic"
    return f"{kind} over {threads}"
