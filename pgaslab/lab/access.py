"""The notebook's way into the heap: its puts, gets and atomics are checked here first."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.lab.reports import nearest
from pgaslab.telemetry.tables import Allocation, Variable

if TYPE_CHECKING:
    import pandas as pd

#: Each atomic operation, and the values that it takes.
ATOMICS: dict[str, tuple[str, ...]] = {
    "fetch": (),
    "inc": (),
    "fetch_inc": (),
    "compare_swap": ("cond", "value"),
    **dict.fromkeys(("set", "swap", "add", "and", "or", "xor"), ("value",)),
    **dict.fromkeys(("fetch_add", "fetch_and", "fetch_or", "fetch_xor"), ("value",)),
}


def check_pe(argument: str, pe: Any, n: int) -> int:
    """Give `pe` as an int, if it is one of `n` PEs."""
    if isinstance(pe, bool) or not hasattr(pe, "__index__"):
        raise TypeError(f"{argument} must be a PE's number, 0 to {n - 1}, not {pe!r}.")
    if not 0 <= pe < n:
        raise ValueError(f"{argument}={pe} is out of range: this lab's PEs are 0 to {n - 1}.")
    return operator.index(pe)


def selection(variable: Variable, index: Any) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """Check a basic index. Give it in a form that always selects a view, and that view's shape."""
    parts = index if isinstance(index, tuple) else (index,)
    for part in parts:
        whole = isinstance(part, int | np.integer) and not isinstance(part, bool)
        if not (whole or part is None or part is Ellipsis or isinstance(part, slice)):
            raise IndexError(
                f"{variable.name} takes a basic index here (integers, slices, ... and None), "
                f"not {type(part).__name__}."
            )
    if not any(part is Ellipsis for part in parts):
        parts = (*parts, Ellipsis)
    try:
        return parts, np.broadcast_to(0, variable.shape)[parts].shape
    except (IndexError, TypeError, ValueError) as error:
        raise IndexError(f"{variable.name} has shape {variable.shape}: {error}.") from None


def staged(variable: Variable, shape: tuple[int, ...], value: Any) -> NDArray[Any]:
    """Broadcast and convert `value` as assigning it to `shape` elements of `variable` would."""
    copy = np.empty(shape, variable.dtype)
    try:
        copy[...] = value
    except (OverflowError, TypeError, ValueError) as error:
        raise type(error)(
            f"cannot store that in {variable.name} ({copy.dtype}): {error}."
        ) from None
    return copy


def check_atomic(op: Any, values: tuple[Any, ...]) -> str:
    """Give the operation's name without shmem's `atomic_` prefix, if `values` suit it."""
    name = str(op).removeprefix("atomic_")
    if name not in ATOMICS:
        known = nearest(name, ATOMICS) or f" There are: {', '.join(ATOMICS)}."
        raise ValueError(f"there is no atomic operation {op!r}.{known}")
    wanted = ATOMICS[name]
    if len(values) != len(wanted):
        takes = " and ".join(wanted) or "no value"
        raise TypeError(f"{name} takes {takes} after its target, but was given {len(values)}.")
    return name


def heap_table(allocations: Iterable[Allocation]) -> pd.DataFrame:
    """Lay the live allocations out as `Lab.heap` describes."""
    import pandas as pd

    rows = [
        (
            *(block.array.name, block.array.offset, block.nbytes),
            *(str(block.array.dtype), (block.array.layout or block.array).shape),
            *((block.place.file, block.place.line) if block.place else ("", 0)),
        )
        for block in sorted(allocations, key=lambda block: block.array.offset)
        if block.live
    ]
    return pd.DataFrame(rows, columns=["name", "offset", "size", "dtype", "shape", "file", "line"])
