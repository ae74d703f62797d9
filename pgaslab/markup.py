"""Tables of text, for a page or a terminal. Whatever came from a user or a file is escaped here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Row:
    """A table's row. `bar` has colours and their shares, and a script finds the row by `key`."""

    cells: tuple[str, ...]
    key: str = ""
    bar: tuple[tuple[str, float], ...] = ()
    lit: bool = False


def html_table(
    headings: Sequence[str], rows: Sequence[Row], style: Callable[[str], str] | None = None
) -> str:
    """Write a table. Where no style sheet applies, `style` gives the CSS for a cell's text."""

    def cells(tag: str, texts: Sequence[str]) -> str:
        styles = [f' style="{escape(style(text))}"' if style else "" for text in texts]
        pairs = zip(styles, texts, strict=True)
        return "".join(f"<{tag}{css}>{escape(text)}</{tag}>" for css, text in pairs)

    has_bars = any(row.bar for row in rows)
    head = cells("th", ["", *headings] if has_bars else headings)
    body = ""
    for row in rows:
        lit = ' class="pgaslab-lit"' if row.lit else ""
        bar = f'<td><div class="pgaslab-bar">{_bar(row)}</div></td>' if has_bars else ""
        body += f'<tr data-key="{escape(row.key)}"{lit}>{bar}{cells("td", row.cells)}</tr>'
    content = f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<table style="margin-left:0">{content}</table>'


def _bar(row: Row) -> str:
    return "".join(
        f'<i style="background:{escape(colour)};width:{min(share, 1):.1%}"></i>'
        for colour, share in row.bar
    )


def text_table(
    rows: Sequence[Sequence[str]], gap: str = "  ", align: Callable[[str, int], str] = str.ljust
) -> str:
    """Line up the columns of `rows`, with `gap` between them."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(gap.join(map(align, row, widths)).rstrip() for row in rows)


def shortened(text: str, width: int) -> str:
    """Cut `text` to `width` characters, and show that it was cut."""
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"
