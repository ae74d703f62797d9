"""The notebook's way into the heap: its puts, gets and atomics are checked here first."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.errors import did_you_mean
from pgaslab.host import Cluster, Host
from pgaslab.host.heaps import ATOMICS
from pgaslab.records import Status
from pgaslab.telemetry.tables import Variable, group_pes, name_pes

#: How long a PE in each state gets to answer. One that computes may hold the GIL for good.
_ANSWER_SECONDS = {Status.RUNNING: 0.5, Status.WAITING: 2.0}


def refresh(host: Host | Cluster) -> None:
    """Have busy PEs publish their lines and their names, which a run may have assigned anew."""
    host.ask(waiting=True)
    asked = time.monotonic()
    while any(
        not state.responsive and time.monotonic() - asked < _ANSWER_SECONDS.get(state.status, 0)
        for state in host.states()
    ):
        time.sleep(0.001)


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


def check_stackable(variables: Mapping[int, Variable], index: Any) -> None:
    """Check that `index` selects the same shape and dtype from each PE's variable."""
    kinds = {pe: f"{v.dtype} {selection(v, index)[1]}" for pe, v in variables.items()}
    if len(groups := group_pes(kinds)) > 1:
        name = variables[0].name
        each = "; ".join(f"{kind} on {name_pes(pes)}" for kind, pes in groups.items())
        raise ValueError(f"the PEs' {name} cannot be stacked: it is {each}. Ask for one, with pe=.")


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
        known = did_you_mean(name, ATOMICS) or f" There are: {', '.join(ATOMICS)}."
        raise ValueError(f"there is no atomic operation {op!r}.{known}")
    wanted = ATOMICS[name][1]
    if len(values) != len(wanted):
        takes = " and ".join(wanted) or "no value"
        raise TypeError(f"{name} takes {takes} after its target, but was given {len(values)}.")
    return name
