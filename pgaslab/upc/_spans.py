"""Consecutive elements of shared data in index order, from an array or from a pointer on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, layouts
from pgaslab.upc import _arguments, _selection
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._pointers import Pointer, pointer_to
from pgaslab.upc._queries import Target, cast


@dataclass(frozen=True)
class Span:
    """Elements `first` to `first + count` of `array`, counted row by row."""

    array: core.Shared
    first: int
    count: int
    source: Target

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def read(self, part: range) -> NDArray[Any]:
        return _selection.read(self.array, _selection.stretch(self.first + part.start, len(part)))

    def write(self, at: int, values: NDArray[Any]) -> None:
        _selection.write(self.array, _selection.stretch(self.first + at, len(values)), values)

    def share(self) -> range:
        """Give this thread's turn at the elements: its own, if the layout is blocked."""
        length = -(-self.count // core.n_pes())
        return range(self.count)[core.my_pe() * length :][:length]

    def own(self) -> NDArray[Any] | None:
        """View the elements that live on this thread, if they lie together."""
        source = self.source
        if isinstance(source, SharedArray) and self.count == source.size:
            return source.local.reshape(-1)
        if isinstance(source.block, tuple):
            return None
        pointer, me, threads = pointer_to(source, "src"), core.my_pe(), core.n_pes()
        count, skip = self.count * (pointer.thread == me), 0
        if block := pointer.block:
            first = pointer.thread * block + pointer.phase
            before, through = (layouts.Axis(first + n, block, threads) for n in (0, self.count))
            count = layouts.held(through, me) - layouts.held(before, me)
            skip = max((me - pointer.thread) % threads * block - pointer.phase, 0)
        view = cast(pointer + skip) if count else None
        return np.empty(0, self.dtype) if view is None else view[:count]


def span_of(target: Any, name: str, count: int | None, block: int | None = None) -> Span:
    """Take `count` elements, by default all of an array, as if dealt `block` at a time."""
    if count is None and not isinstance(target, SharedArray):
        pointer_to(target, name)
        raise TypeError(f"{name} is a pointer, which has no length: say how many elements")
    count = target.size if count is None else _arguments.at_least(count, "the number of elements")
    if isinstance(target, SharedArray) and block in (None, target.block):
        target._require_live()
        if count > target.size:
            raise IndexError(f"{count} elements are past the end of {target.name}")
        return Span(target, target._bounds()[0], count, target)
    pointer: Pointer = pointer_to(target, name).cast(block=block)
    return Span(*pointer._elements(count), count, pointer)


def pieces(part: range, itemsize: int) -> list[range]:
    """Cut a range of elements into pieces that are small enough to copy."""
    length = max((8 << 20) // itemsize, 1)
    return [part[at : at + length] for at in range(0, len(part), length)]
