"""Sheets as HTML. Whatever came from a user or a file is escaped here."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from pgaslab.views.chart import Row, Sheet


def tables_of(sheets: Iterable[Sheet]) -> str:
    return "".join(map(_table, sheets))


def _table(sheet: Sheet) -> str:
    barred = any(row.bar for row in sheet.rows)
    head = "<th></th>" * barred + "".join(f"<th>{escape(text)}</th>" for text in sheet.headings)
    rows = "".join(_row(row, barred) for row in sheet.rows)
    return (
        f'<div class="pgaslab-sheet{" pgaslab-code" * sheet.code}"><table>'
        f"<thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>"
    )


def _row(row: Row, barred: bool) -> str:
    bar = "".join(
        f'<i style="background:{escape(colour)};width:{min(share, 1):.1%}"></i>'
        for colour, share in row.bar
    )
    cells = "".join(f"<td>{escape(text)}</td>" for text in row.cells)
    lit = ' class="pgaslab-lit"' * row.lit
    first = f'<td><div class="pgaslab-bar">{bar}</div></td>' * barred
    return f'<tr data-key="{escape(row.key)}"{lit}>{first}{cells}</tr>'
