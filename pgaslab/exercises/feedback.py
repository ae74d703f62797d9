"""A student's page of feedback. Whatever came from a notebook is escaped here."""

from __future__ import annotations

import re
from html import escape

from pgaslab.exercises.marking import Marks, Result

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 48rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
section { border-left: 4px solid #e08a00; padding: 0 1rem; margin: 1.5rem 0; }
section.right { border-color: #2e9e5b; }
h2 { font-size: 1.1rem; margin: 0; }
p, pre { white-space: pre-wrap; margin: 0.4rem 0; }
pre { background: #8882; padding: 0.5rem; font-size: 0.85rem; }
</style>"""


def page(name: str, marks: Marks) -> str:
    """Show each exercise's points, reason and answer, but nothing of its check."""
    most = sum(result.check.points for result in marks.results)
    parts = [
        _HEAD,
        f"<title>{escape(name)}</title>",
        f"<h1>{escape(name)}: {marks.total:g} of {most:g}</h1>",
        *map(_paragraph, marks.notes),
        *map(_section, marks.results),
        "<p><small>Cells are counted from the top, those of text included.</small></p>",
    ]
    return "\n".join(parts) + "\n"


def _section(result: Result) -> str:
    check = result.check
    kind, sign = ("right", "\N{CHECK MARK}") if result.right else ("wrong", "\N{BALLOT X}")
    parts = [f"<h2>{sign} {escape(check.title)}: {result.points:g} of {check.points:g}</h2>"]
    if result.words:
        parts.append(_paragraph(result.words))
    for step in result.answers:
        parts.append(f"<small>Your cell {step.number}</small><pre>{escape(step.source)}</pre>")
    return f'<section class="{kind}">{"".join(parts)}</section>'


def _paragraph(words: str) -> str:
    text = escape(words[0].upper() + words[1:])
    return "<p>" + re.sub(r"`([^`\n]+)`", r"<code>\1</code>", text) + "</p>"
