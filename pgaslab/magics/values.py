"""Showing the values of a cell's last expression: each different one once."""

from __future__ import annotations

import pickle
import textwrap
from collections.abc import Hashable, Sequence
from numbers import Number
from tokenize import TokenError
from typing import Any

from IPython.core.getipython import get_ipython

from pgaslab.lab.merge import MergedOutput
from pgaslab.launch.output import Display

_WIDTH = 80


def format_values(values: Sequence[Any]) -> list[MergedOutput]:
    """Format the values as the notebook would, leaving out None."""
    shell: Any = get_ipython()
    groups: dict[Hashable, tuple[list[int], Display]] = {}
    for pe, value in enumerate(values):
        if value is not None:
            data, metadata = shell.display_formatter.format(value)
            if _is_flat(value) and "text/plain" in data:
                data["text/plain"] = _filled(data["text/plain"])
            display = Display(repr(data), data, metadata)
            # Two long arrays can print alike and differ where the dots are.
            hidden = _content(value, pe) if "..." in data.get("text/plain", "") else None
            groups.setdefault((display, hidden), ([], display))[0].append(pe)
    return [MergedOutput(tuple(pes), display) for pes, display in groups.values() if display.data]


def ends_in_semicolon(cell: str) -> bool:
    """Whether the cell's value is not to be shown. Comments do not count."""
    shell: Any = get_ipython()
    try:
        return bool(shell.displayhook.semicolon_at_end_of_expression(shell.transform_cell(cell)))
    except (SyntaxError, TokenError):
        return False


def _is_flat(value: Any) -> bool:
    return type(value) in (list, tuple, set) and all(isinstance(each, Number) for each in value)


def _filled(text: str) -> str:
    """IPython gives each number of a long list a line, which for several PEs runs to pages."""
    text = " ".join(text.split())
    return textwrap.fill(text, _WIDTH, subsequent_indent=" ", break_long_words=False)


def _content(value: Any, pe: int) -> Hashable:
    try:
        return hash(pickle.dumps(value))
    except Exception:
        return pe
