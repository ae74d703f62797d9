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
from typing import Any

from pgaslab.compiler.source import DOT, Source
from pgaslab.units import counted

#: Ends the name of a primitive, to tell it from others that read the same.
SERIAL = "__p"


class Explanation(str):
    """Text that shows as it prints. A notebook shows the verdicts, and folds the sources."""

    _html: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self._html


@dataclass(frozen=True)
class Bulk:
    """The verdict on an access whose remote elements may be `done` in bulk: prefetched, say.

    Whether they are depends on the layout. `outcome` is the core's count, for the latest call, of
    the transfers, the elements in them, and the iterations that went element by element. `viewed`
    names the array if a private one may be a view of it.
    """

    done: str
    viewed: str | None
    outcome: Any


@dataclass(frozen=True)
class Batched:
    """The verdict on an indirect access that is `done` through a queue. `outcome` is as above.

    With a `proviso`, that would cost more than it saves in shared memory, and is not done there.
    """

    done: str
    proviso: str | None
    outcome: Any


Verdict = str | Bulk | Batched


@dataclass
class Report:
    """One function's rewriting. `notes` has the verdicts for each line and construct."""

    source: Source
    opt: int
    body: list[ast.stmt] = field(default_factory=list)
    notes: dict[tuple[int, str], list[Verdict]] = field(default_factory=dict)
    #: The tables that hold each verdict's `outcome`, which are zeroed for each call.
    outcomes: list[Any] = field(default_factory=list)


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
    text = re.sub(SERIAL + r"\d+", "", text).replace(DOT, ".")
    for number, line in enumerate(text.split("\n"), 1):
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
        if text and not rows:
            rows = [("", "")]
        for k, (number, left) in enumerate(rows, 1):
            yield number, left, text if k == len(rows) else ""


def _bulk_verdict(parts: list[Bulk], has_run: bool) -> str:
    """Word the verdict on an access, which has several parts if a short loop was written out."""
    done, viewed = parts[0].done, parts[0].viewed
    transfers, elements, unbatched = (int(sum(p.outcome[k] for p in parts)) for k in range(3))
    irregular = "the owner changes too often for a strided transfer"
    if viewed:
        irregular = f"the owner changes every few iterations: a private array may view {viewed}"
    moved = f"{counted(elements, 'element')} in {counted(transfers, 'transfer')}"
    if not has_run and viewed:
        return f"are {done}, but go one at a time where {irregular}"
    if not has_run:
        return f"are {done} in bulk, where a run has several and their owners follow a pattern"
    if unbatched and elements == transfers:
        return f"went one at a time, as {irregular}"
    if unbatched:
        return f"are {done} in bulk ({moved}), but went one at a time where {irregular}"
    if elements == transfers > 1:
        return f"went one at a time ({moved}), as no run had two with the same owner"
    return f"are {done} in bulk ({moved})" if transfers else f"are {done} in bulk"


def _batched_verdict(parts: list[Batched], has_run: bool) -> str:
    transfers, elements = (int(sum(part.outcome[k] for part in parts)) for k in range(2))
    moved = f" ({counted(elements, 'remote element')} in {counted(transfers, 'transfer')})"
    proviso = f", but only across a network, as {parts[0].proviso}" if parts[0].proviso else ""
    return parts[0].done + proviso + (moved if has_run and transfers else "")


def _verdicts(report: Report, has_run: bool) -> list[tuple[int, str, str]]:
    notes = []
    for (line, what), verdicts in report.notes.items():
        if parts := [verdict for verdict in verdicts if isinstance(verdict, Bulk)]:
            remote = f"remote ones {_bulk_verdict(parts, has_run)}"
            notes.append((line, what, f"privatised in the runs that are local; {remote}"))
        if batched := [verdict for verdict in verdicts if isinstance(verdict, Batched)]:
            notes.append((line, what, _batched_verdict(batched, has_run)))
        notes += [(line, what, verdict) for verdict in verdicts if isinstance(verdict, str)]
    return sorted(notes, key=itemgetter(0))


def _text(report: Report, has_run: bool) -> str:
    rows, notes = list(_rows(report)), _verdicts(report, has_run)
    width = max(len(old) for _, old, _ in rows)
    lines = [f"{report.source.name}() at opt={report.opt}"]
    lines += [f"{number:>4} {old:{width}} | {new}".rstrip() for number, old, new in rows]
    width = max((len(what) for _, what, _ in notes), default=0)
    lines += ["", *(f"line {line:<3} {what:{width}}  {verdict}" for line, what, verdict in notes)]
    return "\n".join(lines)


def _html(report: Report, has_run: bool) -> str:
    """Side by side the sources are wider than a notebook, so here their lines alternate."""
    _, *rows = _rows(report)
    listing = []
    for number, old, new in rows:
        if old.strip():
            listing.append(f"<b>{number:>3} {escape(old.strip())}</b>")
        if new:
            listing.append(escape(new))
    cell, table = '<td style="text-align:left">', ""
    code = '<code style="white-space:nowrap">'
    for (line, verdict), notes in groupby(_verdicts(report, has_run), itemgetter(0, 2)):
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


def explain(reports: list[Report], has_run: bool) -> Explanation:
    """With `has_run`, say what the latest call really moved."""
    explanation = Explanation("\n\n".join(_text(report, has_run) for report in reports).rstrip())
    explanation._html = "".join(_html(report, has_run) for report in reports)
    return explanation
