"""What has been picked in a view: the filters, the zoom and the step of a replay."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pgaslab.errors import did_you_mean
from pgaslab.records import READS, WRITES

MOVES = READS + WRITES
_ATOMICS = tuple(op for op in MOVES if op.name.startswith(("ATOMIC", "SIGNAL")))
#: What each name that `Focus.op` may have stands for.
OPS = {op.name.lower(): (op,) for op in MOVES} | {
    "put": tuple(op for op in WRITES if op not in _ATOMICS),
    "get": tuple(op for op in READS if op not in _ATOMICS),
    "atomic": _ATOMICS,
}


@dataclass(frozen=True)
class Focus:
    """The calls that PE `pe` made in `phase`, of the kind `op`, on `variable`; None is any.

    `window` is the seconds that the phases are zoomed to, and `step` is a replay's transfer.
    A shared array's map has its `zoom` (x0, x1, y0, y1), and `sliders` for the array `subject`.
    """

    variable: str | None = None
    op: str | None = None
    phase: int | None = None
    pe: int | None = None
    window: tuple[float, float] | None = None
    step: int | None = None
    zoom: tuple[float, ...] | None = None
    subject: int | None = None
    sliders: tuple[tuple[str, str], ...] = ()

    def changed(self, changes: Mapping[str, Any]) -> Focus:
        """The same with some fields changed, which are checked: a user or a page gave them."""
        checked: dict[str, Any] = {
            name: None if value is None else _CHECKS[name](name, value)
            for name, value in changes.items()
        }
        return replace(self, **checked)

    @property
    def words(self) -> str:
        """Such as " (PE 1, phase 3)", for a title."""
        parts = [
            text.format(value)
            for text, value in (
                ("{}", self.variable),
                ("{}", self.op),
                ("PE {}", self.pe),
                ("phase {}", self.phase),
            )
            if value is not None
        ]
        return f" ({', '.join(parts)})" if parts else ""


def _name(field: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"Give the {field}'s name as text, not {value!r:.40}.")
    if field == "op" and value not in OPS:
        raise ValueError(
            f"op must be 'put', 'get', 'atomic' or a call's name, not {value!r}."
            f"{did_you_mean(value, OPS)}"
        )
    return value


def _number(field: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{field} must be a whole number, not {value!r:.40}.")
    if not 0 <= value < 2**31:
        raise ValueError(f"There is no {field} {value}: they count from 0.")
    return operator.index(value)


def _window(field: str, value: Any) -> tuple[float, float]:
    try:
        begin, end = map(float, value)
    except (TypeError, ValueError):
        raise TypeError(f"{field} must be two times in seconds, not {value!r:.40}.") from None
    if not -math.inf < begin < end < math.inf:
        raise ValueError(f"{field} must go from an earlier time to a later one, not {value!r}.")
    return begin, end


def _corners(field: str, value: Any) -> tuple[float, ...]:
    x0, x1, y0, y1 = map(float, value)
    return x0, x1, y0, y1


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("variable", "op"), _name),
    **dict.fromkeys(("phase", "pe", "step", "subject"), _number),
    "window": _window,
    "zoom": _corners,
    "sliders": lambda _, stops: tuple((str(k), str(v)) for k, v in dict(stops).items()),
}
