"""The table through which machine code reaches all that differs between PEs, or between runs.

Machine code holds no address, file, line or PE number of its own. So one PE's code serves the
others, and a function's code serves it again in a later cell, or on other lines.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core

MY_PE = 0


def place(file: str, line: int) -> int:
    """Give a source location as the core takes it: a file's number and a line."""
    if file not in core.compiled_files:
        core.compiled_files.append(file)
    return core.compiled_files.index(file) << 32 | line


class Links:
    """One program's table. Equal programs fill theirs in the same order."""

    def __init__(self) -> None:
        self._words = [core.my_pe()]
        self._alive: list[Any] = []

    def add(self, word: int, *alive: Any) -> int:
        """Give the number of a new link. `word` may point to the objects `alive`."""
        self._words.append(word)
        self._alive += alive
        return len(self._words) - 1

    def address(self) -> int:
        table: NDArray[np.int64] = np.array(self._words, np.int64)
        self._alive.append(table)
        return int(table.ctypes.data)
