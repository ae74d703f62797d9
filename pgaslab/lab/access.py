"""The notebook's way into the heap: its puts, gets and atomics are checked here first."""

from __future__ import annotations

import ast
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.engine.messages import Call, Cell
from pgaslab.errors import did_you_mean
from pgaslab.host import Cluster, Host
from pgaslab.host.heaps import ATOMICS
from pgaslab.lab import sources
from pgaslab.lab.submission import RunRequest
from pgaslab.records import Status
from pgaslab.telemetry.tables import Variable, group_pes, name_pes

#: How long a PE in each state gets to answer. One that computes may hold the GIL for good.
_ANSWER_SECONDS = {Status.RUNNING: 0.5, Status.WAITING: 2.0}
_ALLOCATORS = re.compile(r"shmem\.(empty|zeros|ones|full|array|new_\w+)|upc\.shared")
_ASSIGNS_ANY_NAME = re.compile(r"\b(globals|locals|vars|exec|setattr)\(|import \*")


def refresh(host: Host | Cluster) -> None:
    """Have busy PEs publish their lines and their names, which a run may have assigned anew."""
    host.ask(waiting=True)
    asked = time.monotonic()
    while any(
        not state.responsive and time.monotonic() - asked < _ANSWER_SECONDS.get(state.status, 0)
        for state in host.states()
    ):
        time.sleep(0.001)


def look_up(
    host: Host | Cluster, name: str, pes: Sequence[int], running: RunRequest | None
) -> list[Variable]:
    """Find what `name` means on each of `pes`, which may be busy with a `running` request."""

    def silent() -> list[int]:
        states = (state for state in host.states() if state.pe in pes)
        return [s.pe for s in states if s.status is Status.RUNNING and not s.responsive]

    if running is not None:
        refresh(host)
        if silent() and _may_assign(running, name):
            # A PE may only be short of a core.
            refresh(host)
            if late := silent():
                raise RuntimeError(
                    f"{name_pes(late)} cannot say which array {name!r} is now: the run may have "
                    "assigned that name, and is in compiled or foreign code. Try again later, or "
                    "use a name that the run does not assign."
                )
    return host.variable_on_each(name, pes)


def _may_assign(request: RunRequest, name: str) -> bool:
    """Tell whether a run can change what `name` means, other than by allocating under that name.

    The heap's catalogue shows such an allocation without the PE's help.
    """
    payload = request.task.payload if isinstance(request.task, Call) else request.pushed
    if payload and (name in payload.named or name in payload.versions):
        return True
    cell = request.task.text if isinstance(request.task, Cell) else ""
    if any(map(_ASSIGNS_ANY_NAME.search, [cell, *(payload.sources.values() if payload else ())])):
        return True
    if sources.any_declares_global(name):
        return True
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return True
    harmless: list[ast.AST] = []
    # A statement comes before the names in it.
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name() as target], ast.Call(function)):
                if _ALLOCATORS.fullmatch(ast.unparse(function)):
                    harmless.append(target)
            case ast.AugAssign(target):
                harmless.append(target)
            case ast.Name(found, ast.Store() | ast.Del()) if found == name:
                if node not in harmless:
                    return True
            case ast.Attribute(ast.Name(found), "shape" | "strides" | "dtype", ast.Store()):
                if found == name:
                    return True
    return False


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
