"""Showing the checker's report under a cell."""

from __future__ import annotations

from html import escape

from IPython.display import display

from pgaslab.display import notebook_shell
from pgaslab.lab.sources import texts_of
from pgaslab.results.run import Run
from pgaslab.telemetry.findings import Finding

_MISTAKEN, _UNSURE, _CLEAN = "#d55e00", "#e69f00", "#009e73"


def show_check(run: Run) -> None:
    """Show the report, if the run was checked."""
    report = run.checker_report
    if not report:
        return
    if notebook_shell() is None:
        print(report)
        return
    colour = _MISTAKEN if run.findings else _UNSURE if run.unseen else _CLEAN
    rows = [
        f'<div style="padding-left: 5ch; text-indent: -5ch">{escape(line)}</div>'
        for line in report.splitlines()
    ]
    for number, finding in enumerate(run.findings, 1):
        rows[number] += _quoted(finding)
    style = (
        f"border-left: 4px solid {colour}; padding: 0.3em 0.8em; white-space: pre-wrap; "
        "font-family: var(--jp-code-font-family, monospace); line-height: 1.5"
    )
    body = "".join(rows)
    page = f'<div class="pgaslab-check tex2jax_ignore mathjax_ignore" style="{style}">{body}</div>'
    display({"text/plain": report, "text/html": page}, raw=True)


def _quoted(finding: Finding) -> str:
    """The lines that a finding names, since a notebook does not number its own unless asked."""
    texts = texts_of(place.file for place in finding.places)
    rows = []
    for place in sorted(set(finding.places), key=lambda place: (place.file, place.line)):
        code = "".join(texts.get(place.file, "").split("\n")[place.line - 1 : place.line]).strip()
        if code:
            where = str(place) if len(texts) > 1 else f"line {place.line}"
            rows.append(f"{where} | {code}")
    style = "padding-left: 7ch; opacity: 0.7"
    return "".join(f'<div style="{style}">{escape(row)}</div>' for row in rows)
