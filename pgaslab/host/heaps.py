"""A host's heaps as the notebook sees them: by name, and without asking any PE."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.core import refusals
from pgaslab.host.directory import Directory
from pgaslab.records import WordOp
from pgaslab.telemetry.catalogue import Catalogue, Names
from pgaslab.telemetry.tables import Allocation, Sample, Variable
from pgaslab.telemetry.window import Window

_VALUE = ("value",)
#: Each atomic: how the word is updated, the values that it takes, and whether it gives the old one.
ATOMICS: dict[str, tuple[str, tuple[str, ...], bool]] = {
    "fetch": ("load", (), True),
    "set": ("swap", _VALUE, False),
    "swap": ("swap", _VALUE, True),
    "compare_swap": ("compare_swap", ("cond", "value"), True),
    "inc": ("add", (), False),
    "fetch_inc": ("add", (), True),
    **{name: (name, _VALUE, False) for name in ("add", "and", "or", "xor")},
    **{f"fetch_{name}": (name, _VALUE, True) for name in ("add", "and", "or", "xor")},
}


def check_pe(pe: Any, n: int, argument: str = "pe") -> int:
    """Give `pe` as an int, if it is one of `n` PEs."""
    if isinstance(pe, bool) or not hasattr(pe, "__index__"):
        raise TypeError(f"{argument} must be a PE's number, 0 to {n - 1}, not {pe!r}.")
    if not 0 <= pe < n:
        raise ValueError(f"{argument}={pe} is out of range: this lab's PEs are 0 to {n - 1}.")
    return operator.index(pe)


class Heaps(Directory):
    """Names, reads and writes the arrays in `windows`: those here, of a job of `n` PEs."""

    def __init__(self, windows: list[Window], n: int) -> None:
        self.n = n
        self.windows = windows
        self._windows_by_pe = {window.pe: window for window in windows}
        #: The PEs and allocations that `write` and `atomic` have changed, in the current run.
        self.written_directly: set[tuple[int, int]] = set()
        self._catalogues = [Catalogue(window) for window in windows]

    def allocations(self) -> list[Allocation]:
        """List the heap's allocations, and those that died in this run, oldest first."""
        whole: dict[int, list[str]] = {}
        known = self._catalogues[0].allocations()
        for name, variable in self._catalogues[0].names().variables.items():
            entry = known.get(variable.allocation)
            if entry and math.prod(variable.shape) * variable.dtype.itemsize == entry.nbytes:
                whole.setdefault(entry.id, []).append(name)
        # A name in the namespace is better than the one on the allocating line, perhaps a local's.
        return [
            replace(entry, array=replace(entry.array, name=names[0]))
            if (names := whole.get(id)) and entry.array.name not in names
            else entry
            for id, entry in known.items()
        ]

    def names(self) -> list[tuple[int, Names]]:
        """Give the names that each PE has published."""
        return [
            (w.pe, each.names()) for w, each in zip(self.windows, self._catalogues, strict=True)
        ]

    def line_names(self) -> list[Variable]:
        """List the live allocations, each under the name that its allocating line gave it."""
        return [entry.array for entry in self._catalogues[0].allocations().values() if entry.live]

    def _window(self, pe: int) -> Window:
        return self._windows_by_pe[check_pe(pe, self.n)]

    def read(self, variable: Variable, pe: int, index: Any = ...) -> Any:
        """Copy part of one PE's array."""
        return self._window(pe).array(variable)[index].copy()

    def write(self, variable: Variable, pe: int, index: Any, value: Any) -> None:
        """Assign to part of one PE's array, and wake the PE if it waits."""
        window = self._window(pe)
        self.written_directly.add((window.pe, variable.allocation))
        window.array(variable)[index] = value
        window.wake()

    def atomic(self, op: str, variable: Variable, pe: int, index: Any, *values: Any) -> Any:
        """Do one of `ATOMICS` on the view of one element, and give the old value if it fetches."""
        how, _, fetches = ATOMICS[op]
        window = self._window(pe)
        word = window.array(variable)[index]
        kinds = "iuf" if how in ("load", "swap") else "iu"
        dtype = word.dtype
        if dtype.kind not in kinds or dtype.itemsize not in (4, 8) or not word.flags.aligned:
            raise TypeError(f"{op} does not work on {variable.name}, whose dtype is {dtype}")
        bits = [refusals.as_element(v, word).view(f"u{dtype.itemsize}").item() for v in values]
        other, value = [0, 1, *bits][-2:]
        if how != "load":
            self.written_directly.add((window.pe, variable.allocation))
        old = core.atomic_at(WordOp[how.upper()], word.ctypes.data, dtype.itemsize, value, other)
        window.wake()
        return np.array(old, f"u{dtype.itemsize}").view(dtype).item() if fetches else None

    def sample(self, allocation: int, limit: int = 1024) -> Sample:
        """Copy at most `limit` evenly spaced elements of each PE's copy of an allocation."""
        entry = self._catalogues[0].allocations().get(allocation)
        if entry is None or not entry.live:
            dtype = entry.array.dtype if entry else float
            return Sample(1, np.empty((len(self.windows), 0), dtype))
        array = entry.array
        size = math.prod(array.shape)
        step = max(-(-size // max(limit, 1)), 1)
        # A step that shared a factor with a row's length would keep to a few of the columns.
        while array.shape[1:] and size and math.gcd(step, size) > 1:
            step += 1
        strided = replace(array, shape=(-(-size // step),), strides=(step * array.dtype.itemsize,))
        values: NDArray[Any] = np.stack([window.array(strided) for window in self.windows])
        return Sample(step, values)
