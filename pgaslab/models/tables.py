"""Small tables of words, as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

from pgaslab.markup import Row, html_table, text_table

_CELL = "text-align:left;padding:2px 10px;font-family:var(--jp-code-font-family,monospace)"


@dataclass(frozen=True)
class Table:
    """Rows of text under `headings`. On a page, a cell whose text is in `shades` has that tint."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    shades: Mapping[str, str] = field(default_factory=dict)

    def text(self) -> str:
        return text_table([self.headings, *self.rows], " | ")

    def html(self) -> str:
        return html_table(self.headings, [Row(tuple(row)) for row in self.rows], self._style)

    def _style(self, text: str) -> str:
        return f"{_CELL};background:{self.shades[text]}" if text in self.shades else _CELL


@dataclass(frozen=True)
class Fold:
    """A table that a page shows when its `label` is clicked. Plain text leaves it out."""

    label: str
    table: Table


Part = str | Table | Fold


class Tabulated(ABC):
    """Prints itself as sentences and tables."""

    @abstractmethod
    def _parts(self) -> Sequence[Part]: ...

    def __repr__(self) -> str:
        parts = [part for part in self._parts() if not isinstance(part, Fold)]
        return "\n".join(part if isinstance(part, str) else part.text() for part in parts)

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore">{"".join(map(_html, self._parts()))}</div>'


def _html(part: Part) -> str:
    if isinstance(part, Fold):
        label = f'<summary style="cursor:pointer">{escape(part.label)}</summary>'
        return f"<details>{label}{part.table.html()}</details>"
    return (
        f'<div style="margin:4px 0">{escape(part)}</div>' if isinstance(part, str) else part.html()
    )
