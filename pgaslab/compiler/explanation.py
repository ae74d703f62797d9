"""What `f.explain()` gives: both sources side by side, and a verdict on each access."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import groupby
from operator import itemgetter

from pgaslab.compiler.source import Source

#: Ends the name of a primitive, to tell it from others that read the same.
SERIAL = "__p"


class Explanation(str):
    """Text that shows as it prints. A notebook shows the verdicts, and folds the sources."""

    _html: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self._html


@dataclass
class Report:
    """One function's rewriting. `notes` has a verdict for each line and construct."""

    source: Source
    opt: int
    body: list[ast.stmt] = field(default_factory=list)
    notes: dict[tuple[int, str], str] = field(default_factory=dict)


def _rewritten(report: Report) -> Iterator[tuple[int, str]]:
    """Give each new line, with the line that it comes from; 0 for an `else:`."""
    module = ast.Module(report.body, [])
    text = ast.unparse(module)
    origins = {}

    def match(old: list[ast.stmt], new: list[ast.stmt]) -> None:
        for before, after in zip(old, new, strict=False):
            origins[after.lineno] = before.lineno
            for part in ("body", "orelse"):
                match(getattr(before, part, []), getattr(after, part, []))

    match(report.body, ast.parse(text).body)
    for number, line in enumerate(re.sub(SERIAL + r"\d+", "", text).split("\n"), 1):
        yield origins.get(number, 0), "    " + line


def _rows(report: Report) -> Iterator[tuple[str, str, str]]:
    """Give a line's number, its text as written, and beside that a line as compiled."""
    source = report.source
    old = textwrap.dedent("".join(source.lines)).rstrip("\n").expandtabs().split("\n")
    shown = 0
    yield "", "as written", "as compiled"
    for line, text in [*_rewritten(report), (source.start + len(old), "")]:
        rows = [(str(source.start + k), old[k]) for k in range(shown, len(old))]
        rows = rows[: max(line - source.start + 1 - shown, 0)]
        shown += len(rows)
        rows = rows or [("", "")] * bool(text)
        for k, (number, left) in enumerate(rows, 1):
            yield number, left, text if k == len(rows) else ""


def _verdicts(report: Report) -> list[tuple[int, str, str]]:
    notes = [(line, what, verdict) for (line, what), verdict in report.notes.items()]
    return sorted(notes, key=lambda note: note[0])


def _text(report: Report) -> str:
    rows, notes = list(_rows(report)), _verdicts(report)
    width = max(len(old) for _, old, _ in rows)
    lines = [f"{report.source.name}() at opt={report.opt}"]
    lines += [f"{number:>4} {old:{width}} | {new}".rstrip() for number, old, new in rows]
    width = max((len(what) for _, what, _ in notes), default=0)
    lines += ["", *(f"line {line:<3} {what:{width}}  {verdict}" for line, what, verdict in notes)]
    return "\n".join(lines)


def _html(report: Report) -> str:
    """Side by side the sources are wider than a notebook, so here they take turns."""
    _, *rows = _rows(report)
    listing = []
    for number, old, new in rows:
        listing += [f"<b>{number:>3} {escape(old.strip())}</b>"] * bool(old.strip())
        listing += [escape(new)] * bool(new)
    cell, table = '<td style="text-align:left">', ""
    code = '<code style="white-space:nowrap">'
    for (line, verdict), notes in groupby(_verdicts(report), itemgetter(0, 2)):
        accesses = " ".join(f"{code}{escape(what)}</code>" for _, what, _ in notes)
        texts = (f"line&nbsp;{line}", accesses, escape(verdict))
        table += "<tr>" + "".join(f"{cell}{text}</td>" for text in texts) + "</tr>"
    # The class keeps MathJax away from dollar signs.
    return (
        '<div class="tex2jax_ignore" style="width:100%;contain:inline-size">'
        f"<b>{escape(report.source.name)}() at opt={report.opt}</b>"
        f'<table style="margin:4px 0;table-layout:auto">{table}</table>'
        '<details><summary style="cursor:pointer">Each line, and what it became</summary>'
        '<pre style="margin:0;white-space:pre;overflow-x:auto">'
        + "\n".join(listing)
        + "</pre></details></div>"
    )


def explain(reports: list[Report]) -> Explanation:
    explanation = Explanation("\n\n".join(map(_text, reports)).rstrip())
    explanation._html = "".join(map(_html, reports))
    return explanation
