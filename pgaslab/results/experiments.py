"""What the experiments' results have in common, and the check of their whole numbers."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import pandas as pd

from pgaslab.display import notebook_shell


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A table, `data`, with the `notes` that it must be read with. In a notebook it is a chart."""

    data: pd.DataFrame
    notes: list[str]

    @property
    def figure(self) -> Any:
        """The Bokeh figure, to restyle or embed."""
        return self._view.figure

    def save(self, path: str | os.PathLike[str], *, width: float | None = None) -> None:
        """Write the chart to a .png, .svg or .pdf file, `width` inches wide, with no browser."""
        self._view.save(path, width=width)

    @cached_property
    def _view(self) -> Any:
        # The views lie above the lab, and take a second to import.
        return import_module("pgaslab.views.results").view_of(self)

    def _summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        table = self.data.to_string(index=False, float_format="{:.4g}".format, na_rep="-")
        return "\n".join([self._summary(), table, *self.notes])

    def _ipython_display_(self) -> None:
        if notebook_shell() is None:
            print(repr(self))
        else:
            self._view._ipython_display_()


def whole(name: str, value: Any, least: int = 1) -> int:
    """Take a whole number, which may be written like 1e6."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value < 2**53:
        raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
    return operator.index(value)


def wholes(name: str, values: Any, least: int = 1) -> list[int]:
    """Take one or more of them, and give them in rising order."""
    many = isinstance(values, Iterable) and not isinstance(values, str)
    found = sorted({whole(f"each of {name}", k, least) for k in (values if many else [values])})
    if not found:
        raise ValueError(f"{name} is empty.")
    return found


def sentences(caveats: Iterable[str]) -> list[str]:
    return [f"{text[0].upper()}{text[1:].removesuffix('.')}." for text in caveats if text]
