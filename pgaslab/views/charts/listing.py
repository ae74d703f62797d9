"""The user's source as a sheet, with something beside each line."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pgaslab.markup import Row, shortened
from pgaslab.telemetry.tables import Place
from pgaslab.views.chart import Sheet, note_if

#: Of a longer file, only the lines that have something beside them are shown.
WHOLE_LINES = 60
MAX_LINES = 80
MAX_LETTERS = 200


def key_of(place: Place) -> str:
    return f"{place.file}:{place.line}"


def listings(
    texts: Mapping[str, str], headings: tuple[str, ...], beside: Mapping[Place, Row]
) -> tuple[Sheet, ...]:
    """A sheet for each file. `beside` has the cells that go under `headings`, weightiest first."""
    kept = list(beside)[:MAX_LINES]
    # The first text is that of the cell that was run.
    files = dict.fromkeys([*list(texts)[:1], *(place.file for place in kept)])
    leading = {*list(texts)[:1], *(place.file for place in kept[:1])}
    blank, sheets = Row(("",) * len(headings)), []
    for file in files:
        lines = dict(enumerate(texts.get(file, "").split("\n"), 1))
        numbers = {place.line for place in kept if place.file == file}
        written = [number for number, text in lines.items() if text.strip()]
        # A module that was only imported on the way would bury the program under its text.
        central = file.startswith("<") or file in leading
        if central and written and written[-1] - written[0] < WHOLE_LINES:
            numbers |= {*range(written[0], written[-1] + 1)}
        rows = []
        for number in sorted(numbers):
            place, text = Place(file, number), lines.get(number, "").rstrip().expandtabs(4)
            row = beside.get(place, blank)
            cells = (*row.cells, str(number), shortened(text, MAX_LETTERS))
            rows.append(replace(row, cells=cells, key=key_of(place)))
        if rows:
            name = str(Place(file, 0)).rpartition(",")[0]
            sheets.append(Sheet((*headings, "line", name), tuple(rows), code=True))
    return tuple(sheets)


def left_out(beside: Mapping[Place, Row]) -> tuple[str, ...]:
    """The note for a listing that could not hold all of `beside`."""
    return note_if(
        len(beside) > MAX_LINES, f"This is a sample: {MAX_LINES} of {len(beside):,} lines."
    )
