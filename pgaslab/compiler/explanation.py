"""What `f.explain()` gives: both sources side by side, and a verdict on each access."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from pgaslab.compiler.source import Source

#: Ends the name of a primitive, to tell it from others that read the same.
SERIAL = "__p"


class Explanation(str):
    """Text that shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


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


def _columns(report: Report) -> Iterator[str]:
    source = report.source
    old = textwrap.dedent("".join(source.lines)).rstrip("\n").expandtabs().split("\n")
    width, shown = max(map(len, old)), 0
    yield f"{'':4} {'as written':{width}} | as compiled"
    for line, text in [*_rewritten(report), (source.start + len(old), "")]:
        rows = [(str(source.start + k), old[k]) for k in range(shown, len(old))]
        rows = rows[: max(line - source.start + 1 - shown, 0)]
        shown += len(rows)
        rows = rows or [("", "")] * bool(text)
        for k, (number, left) in enumerate(rows, 1):
            yield f"{number:>4} {left:{width}} | {text if k == len(rows) else ''}".rstrip()


def explain(reports: list[Report]) -> Explanation:
    lines = []
    for report in reports:
        lines += [f"{report.source.name}() at opt={report.opt}", *_columns(report), ""]
        notes = sorted(report.notes.items(), key=lambda note: note[0][0])
        width = max((len(what) for (_, what), _ in notes), default=0)
        lines += [f"line {line:<3} {what:{width}}  {verdict}" for (line, what), verdict in notes]
        lines.append("")
    return Explanation("\n".join(lines).rstrip())
