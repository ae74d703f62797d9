"""Consecutive elements of shared data in index order, and their transfer to and from a file."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _selection


@dataclass(frozen=True)
class Span:
    """Elements `first` to `first + count` of `array`, counted row by row."""

    array: core.Shared
    first: int
    count: int
    #: The shared array or the pointer that the caller gave.
    source: Any

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.array.dtype
        return dtype

    def read(self, part: range) -> NDArray[Any]:
        return _selection.read(
            self.array, _selection.progression(self.first + part.start, len(part))
        )

    def write(self, at: int, values: NDArray[Any]) -> None:
        _selection.write(self.array, _selection.progression(self.first + at, len(values)), values)

    def share(self) -> range:
        """Give the elements that this thread is to handle: its own, if the layout is blocked."""
        length = -(-self.count // core.n_pes())
        return range(self.count)[core.my_pe() * length :][:length]


def pieces(part: range, itemsize: int) -> list[range]:
    """Cut a range of elements into pieces that are small enough to copy."""
    length = max((8 << 20) // itemsize, 1)
    return [part[at : at + length] for at in range(0, len(part), length)]


def move_bytes(op: Op, descriptor: int, data: NDArray[Any], position: int) -> int:
    """Read or write all of `data` at `position`, and count the bytes. A read stops at the end."""
    view, done = data.view("u1").data, 0
    while done < len(view):
        if op is Op.UPC_WRITE:
            done += os.pwrite(descriptor, view[done:], position + done)
        elif count := os.preadv(descriptor, [view[done:]], position + done):
            done += count
        else:
            break
    return done


def move_span(op: Op, descriptor: int, span: Span, part: range, position: int) -> int:
    """Read or write part of a span whose first element belongs at `position`."""
    itemsize, done = span.dtype.itemsize, 0
    for piece in pieces(part, itemsize):
        values = span.read(piece) if op is Op.UPC_WRITE else np.empty(len(piece), span.dtype)
        count = move_bytes(op, descriptor, values, position + piece.start * itemsize)
        if op is Op.UPC_READ:
            whole, rest = divmod(count, itemsize)
            if rest:
                # The file ends within this element, whose other bytes stay as they are.
                before = span.read(piece[whole : whole + 1]).view("u1")
                values[whole : whole + 1].view("u1")[rest:] = before[rest:]
            span.write(piece.start, values[: whole + (rest > 0)])
        done += count
    return done
