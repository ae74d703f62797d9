"""The memory that a probe moves data between, and the data that it moves."""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from .cases import CACHE_LINE, PAGE, Case
from .library import Bytes, Library

#: A prime, so that a block copied to the wrong page or cache line does not match.
_PATTERN_BYTES = 262147


class Buffers:
    """Page-aligned memory of one size: a symmetric array, and private ones made on first use."""

    def __init__(self, library: Library, nbytes: int, cache_bytes: int) -> None:
        self.symmetric = _aligned(library.allocate(nbytes + PAGE))
        self.cache_bytes = cache_bytes

    @cached_property
    def private(self) -> Bytes:
        return _aligned(np.empty(self.symmetric.size + PAGE, np.uint8))

    @cached_property
    def spare(self) -> Bytes:
        """Where the local copy goes."""
        return _aligned(np.empty(self.symmetric.size + PAGE, np.uint8))

    @cached_property
    def _eviction_buffer(self) -> Bytes:
        # Filled, because untouched pages all share one page of zeros.
        return np.ones(2 * self.cache_bytes, np.uint8)

    def evict(self) -> None:
        """Push everything out of this core's caches, by reading twice what they hold."""
        self._eviction_buffer[::CACHE_LINE].max()


def _aligned(memory: Bytes) -> Bytes:
    skip = -memory.ctypes.data % PAGE
    return memory[skip : skip + memory.size - PAGE]


def rows_of(memory: Bytes, case: Case) -> Bytes:
    """View `memory` as one row for each of the case's buffers."""
    return memory[: case.buffer_count * case.step].reshape(case.buffer_count, case.step)[
        :, : case.nbytes
    ]


@cache
def _pattern() -> Bytes:
    scrambled = np.arange(_PATTERN_BYTES, dtype=np.uint64) ** np.uint64(2) // np.uint64(7)
    return (scrambled % np.uint64(255) + np.uint64(1)).astype(np.uint8)


def _pieces(rows: Bytes) -> list[Bytes]:
    return [rows[:, at : at + _PATTERN_BYTES] for at in range(0, rows.shape[1], _PATTERN_BYTES)]


def fill(rows: Bytes) -> None:
    """Write the pattern, in which no byte is zero, to each row."""
    for piece in _pieces(rows):
        piece[...] = _pattern()[: piece.shape[1]]


def is_filled(rows: Bytes) -> bool:
    """Tell whether every byte of every row is as `fill` writes it."""
    return all((piece == _pattern()[: piece.shape[1]]).all() for piece in _pieces(rows))
