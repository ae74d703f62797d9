"""Small tables of words, as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

_CELL = "text-align:left;padding:2px 10px;font-family:var(--jp-code-font-family,monospace)"


@dataclass(frozen=True)
class Table:
    """Rows of text under `headings`. On a page, a cell whose text is in `shades` has that tint."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    shades: Mapping[str, str] = field(default_factory=dict)

    def text(self) -> str:
        rows = [self.headings, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def html(self) -> str:
        head = "".join(f'<th style="{_CELL}">{escape(text)}</th>' for text in self.headings)
        body = "".join(f"<tr>{''.join(map(self._cell, row))}</tr>" for row in self.rows)
        return f'<table style="margin-left:0"><thead><tr>{head}</tr></thead>{body}</table>'

    def _cell(self, text: str) -> str:
        shade = f";background:{self.shades[text]}" if text in self.shades else ""
        return f'<td style="{_CELL}{shade}">{escape(text)}</td>'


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
