"""Checks of the counts and the label that a user gives a measurement."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

_MAX_LABEL = 60


def whole(name: str, value: Any, least: int = 1) -> int:
    """Take a whole number, which may be written like 1e6."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value < 2**53:
        raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
    return operator.index(value)


def wholes(name: str, values: Any, least: int = 1) -> list[int]:
    """Take one or more of them, and give them in rising order."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    found = sorted({whole(f"each of {name}", value, least) for value in values})
    if not found:
        raise ValueError(f"{name} is empty.")
    return found


def label_of(value: Any) -> str:
    """Take a result's name, which must fit in a legend."""
    if not isinstance(value, str):
        raise TypeError(f"label must be text, not {value!r}.")
    if len(value) > _MAX_LABEL or not value.isprintable():
        raise ValueError(f"label must be one line of at most {_MAX_LABEL} characters.")
    return value.strip()
