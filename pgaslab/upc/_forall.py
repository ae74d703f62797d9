"""`upc.forall`: each thread's own iterations, computed and not searched for."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgaslab import core, layouts
from pgaslab.upc import _arguments, _nesting
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._pointers import Pointer


@dataclass(frozen=True)
class Affinity:
    """Index `i` is the thread's own if `(first + scale * i) // block % grid == place`."""

    first: int
    scale: int
    block: int
    grid: int
    place: int

    def owns(self, index: int) -> bool:
        return (self.first + self.scale * index) // self.block % self.grid == self.place


def _first_hit(start: int, step: int, modulus: int, width: int) -> int | None:
    """Find the least k with `(start + k * step) % modulus < width`, by Euclid's algorithm."""
    start, step = start % modulus, step % modulus
    if start < width:
        return 0
    if step == 0:
        return None
    if 2 * step > modulus:
        return _first_hit(width - 1 - start, -step, modulus, width)
    # After each wrap the sequence lands below `step`. Those values form a sequence of the same
    # kind, with `step` as its modulus.
    laps = _first_hit(start - modulus, -modulus, step, width)
    return None if laps is None else -((start - (laps + 1) * modulus) // step)


def own_ranges(indices: range, rule: Affinity) -> Iterator[range]:
    """Give a thread's own indices, in order, in a time that goes with their number."""
    period, count = rule.block * rule.grid, len(indices)
    start = rule.first + rule.scale * indices.start - rule.place * rule.block
    step = rule.scale * indices.step % period
    if 2 * step > period:
        start, step = rule.block - 1 - start, period - step
    at = _first_hit(start, step, period, rule.block)
    if rule.grid == 1:
        yield indices
    elif at is not None and (spacing := math.gcd(step, period)) >= rule.block:
        yield indices[at :: period // spacing]
    else:
        while at is not None and at < count:
            end = at + (rule.block - 1 - (start + at * step) % period) // step + 1
            yield indices[at:end]
            skipped = _first_hit(start + end * step, step, period, rule.block)
            at = None if skipped is None else end + skipped


def _own(indices: range, rule: Affinity) -> Iterator[int]:
    return itertools.chain.from_iterable(own_ranges(indices, rule))


def _own_on_axis(indices: range, extent: int, rule: Affinity) -> Iterator[int]:
    """The same for indices into an array, where a negative one counts from the end."""
    if not indices or min(indices[0], indices[-1]) >= 0:
        return _own(indices, rule)
    cut = len(range(indices.start, 0 if indices.step > 0 else -1, indices.step))
    wrapped = replace(rule, first=rule.first + extent * rule.scale)
    parts = (part for part in (indices[:cut], indices[cut:]) if part)
    return itertools.chain.from_iterable(_own(p, wrapped if p[0] < 0 else rule) for p in parts)


def _own_in_array(axes: tuple[range, ...], array: SharedArray) -> Iterator[Any]:
    """Give this thread's index tuples over an array's first axes; integers if there is one axis."""
    layout, shape, me = array.layout, array.shape, core.my_pe()
    fixed, count = array._fixed[0], len(axes)
    dealt, places = layouts.dealt_axes(layout), layouts.grid_place(layout, me)
    if layout.grid is not None:
        rules = [Affinity(0, 1, a.block, a.grid, p) for a, p in zip(dealt, places, strict=True)]
        if not all(map(Affinity.owns, rules, array._leading())) or any(places[fixed + count :]):
            return iter(())
        own = list(map(_own_on_axis, axes, shape, rules[fixed:]))
        return own[0] if count == 1 else itertools.product(*own)
    if layout.block == 0 and layout.owner != me:
        return iter(())
    first, scales = array._bounds()[0], [math.prod(shape[k + 1 :]) for k in range(count)]

    def along_row(row: tuple[int, ...]) -> Iterator[int]:
        start = first + sum(i % n * scale for i, n, scale in zip(row, shape, scales, strict=False))
        rule = Affinity(start, scales[-1], dealt[0].block, dealt[0].grid, places[0])
        return _own_on_axis(axes[-1], shape[count - 1], rule)

    if count == 1:
        return along_row(())
    return ((*row, last) for row in itertools.product(*axes[:-1]) for last in along_row(row))


def _thread_for(affinity: Any) -> Callable[[Any], int]:
    """Give the function that finds an iteration's thread, as the naive loop does."""
    threads = core.n_pes()

    def thread_of(value: Any) -> int:
        if isinstance(value, SharedArray):
            value = value.ptr()
        if isinstance(value, Pointer):
            return value.thread
        return (value if type(value) is int else _arguments.integer(value, "affinity")) % threads

    if affinity is None:
        return thread_of
    if isinstance(affinity, SharedArray):
        return affinity._thread_of
    if isinstance(affinity, Pointer):
        return lambda index: (affinity + index).thread
    if callable(affinity):
        return lambda index: thread_of(
            affinity(*index) if type(index) is tuple else affinity(index)
        )
    return lambda _: thread_of(affinity)


class forall:
    """Loop over the `indices` that have affinity to this thread. No barrier is implied.

    `indices` is a range, a count, any iterable, or a tuple of ranges for a loop over pairs or
    more. `affinity` says which thread runs iteration `i`:

    - None: thread `i % THREADS`;
    - a shared array `A`: the owner of `A[i]`, or of that sub-array's first element;
    - a pointer `p`: the owner of `p[i]`;
    - an integer `k`: thread `k % THREADS`, for every iteration;
    - a function of `i` that returns an integer or a pointer: that thread;
    - "continue": every thread.

    Within the body of a loop with an affinity, any other `forall` runs all its iterations. The body
    is that of the `for` statement or comprehension that takes the indices.
    Ranges take time only for the thread's own iterations. With `naive`, as with a function or
    another iterable, every thread tests every index.
    """

    def __init__(self, indices: Any, affinity: Any = None, *, naive: bool = False) -> None:
        if isinstance(indices, int) or (hasattr(indices, "__index__") and not np.iterable(indices)):
            indices = range(indices)
        is_product = type(indices) is tuple and indices and all(type(r) is range for r in indices)
        self._axes: tuple[range, ...] = ()
        if is_product or type(indices) is range:
            self._axes = indices if is_product else (indices,)
        self._is_product = bool(is_product)
        self._indices, self._affinity, self._naive = indices, affinity, naive
        if isinstance(affinity, str):
            if affinity != "continue":
                raise ValueError(f'affinity can be "continue", but no other text: {affinity!r}')
        elif isinstance(affinity, SharedArray):
            self._check_bounds(affinity)
        elif is_product and (affinity is None or isinstance(affinity, Pointer)):
            raise TypeError("a loop over several ranges needs an array or a function as affinity")
        elif not (affinity is None or isinstance(affinity, Pointer) or callable(affinity)):
            if not hasattr(affinity, "__index__") or np.iterable(affinity):
                raise TypeError(
                    "affinity must be an integer, a shared array, a pointer or a function, "
                    f"not {type(affinity).__name__}"
                )
            self._affinity = int(affinity)

    def _check_bounds(self, array: SharedArray) -> None:
        if len(self._axes) > array.ndim:
            raise IndexError(f"affinity {array.name} has {array.ndim} axes, too few for this loop")
        for axis, (indices, extent) in enumerate(zip(self._axes, array.shape, strict=False)):
            for index in (*indices[:1], *indices[-1:]):
                if not -extent <= index < extent:
                    raise array._out_of_range(index, axis)

    def _every(self) -> Iterable[Any]:
        return itertools.product(*self._axes) if self._is_product else self._indices

    def _mine(self) -> Iterable[Any]:
        affinity, me, threads = self._affinity, core.my_pe(), core.n_pes()
        if self._naive or not self._axes or callable(affinity):
            thread_for = _thread_for(affinity)
            return (index for index in self._every() if thread_for(index) == me)
        if isinstance(affinity, SharedArray):
            own = _own_in_array(self._axes, affinity)
            return zip(own) if self._is_product and len(self._axes) == 1 else own
        if affinity is None:
            return _own(self._indices, Affinity(0, 1, 1, threads, me))
        if isinstance(affinity, Pointer) and (block := affinity.block):
            first = affinity.thread * block + affinity.phase
            return _own(self._indices, Affinity(first, 1, block, threads, me))
        return self._every() if _thread_for(affinity)(0) == me else ()

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._affinity, str):
            return iter(self._every())
        return _nesting.shared_out(self._every, self._mine, sys._getframe(1))
