"""One moment of a view: its charts' frames, under what must be said of them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgaslab.analysis.constructs import Kind, is_kind
from pgaslab.errors import headline
from pgaslab.views.chart import Chart, note_if
from pgaslab.views.focus import Focus
from pgaslab.views.narrowing import narrowed
from pgaslab.views.picture import Panel
from pgaslab.views.source import Source, Tables


def tables_for(source: Source, focus: Focus) -> Tables:
    """The source's present tables, in a `focus` that has no filter for a PE that is gone."""
    tables = source.tables()
    if tables.whole is not None and (focus.window or focus.phase is not None):
        # A run's newest events soon leave behind what has been picked.
        tables = replace(tables, trace=tables.whole())
    if focus.pe is not None and focus.pe >= max(tables.n, tables.other.n if tables.other else 0):
        focus = replace(focus, pe=None)
    return replace(tables, focus=focus)


def panels_of(charts: Sequence[Chart], tables: Tables) -> list[Panel]:
    banner = banner_of(charts, tables)
    frames = (chart.frame(tables, tables.focus.variable) for chart in charts)
    return [
        (chart, replace(frame, banner=banner)) for chart, frame in zip(charts, frames, strict=True)
    ]


def banner_of(charts: Sequence[Chart], tables: Tables) -> tuple[str, ...]:
    """The error of a run that failed, and a filter that leaves nothing to see."""
    runs = [tables, *filter(None, [tables.other])]
    errors = (f"Failed ({run.origin}): {_brief(run.error)}" for run in runs if run.error)
    blank = any(chart.filtered for chart in charts) and all(
        _matches_nothing(replace(run, focus=tables.focus)) for run in runs
    )
    until = " so far" if tables.trace and tables.trace.running else ""
    return (*errors, *note_if(blank, f"Nothing matches the filter{tables.focus.words}{until}."))


def _brief(error: str) -> str:
    """A traceback is too long for a banner. The cell has it."""
    return headline(error) if "\nTraceback" in error else error


def _matches_nothing(tables: Tables) -> bool:
    trace, focus = tables.trace, tables.focus
    if trace is None:
        return False
    if focus.phase is not None and focus.phase > trace.phases["phase"].max(initial=0):
        return True
    if not trace.traced or (focus.variable is None and focus.op is None):
        return False
    part = narrowed(tables, focus).trace
    assert part is not None
    # An allocation has a size too.
    sized = part.totals[part.totals["nbytes"] > 0]
    return bool(is_kind(sized["op"], Kind.BOOKKEEPING, Kind.MEMORY).all())
