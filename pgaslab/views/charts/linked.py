"""The affinity map and the bandwidth chart, made to follow what is picked in other views."""

from __future__ import annotations

from dataclasses import replace

from pgaslab.views.chart import Frame, note_if
from pgaslab.views.charts import affinity, bandwidth, fits, message_rate
from pgaslab.views.narrowing import caveats, narrowed
from pgaslab.views.source import Tables


def _affinity(tables: Tables, choice: str | None) -> Frame:
    # The array is chosen from the whole run, so that a pick does not change it.
    focus, found = replace(tables.focus, variable=None), affinity.find(tables, choice)
    trace = tables.trace
    if trace is None or found is None:
        return affinity.draw(tables, choice)
    block = found[0]
    shown = replace(narrowed(tables, focus), allocations=[block])
    frame = affinity.draw(shown, choice or block.array.name)
    names = dict.fromkeys(each.array.name for each in tables.allocations if each.live)
    notes = note_if(focus.words, "The marks are filtered; the values are the latest.")
    notes = (*frame.notes, *notes, *caveats(trace, focus))
    return replace(frame, title=frame.title + focus.words, notes=notes, choices=tuple(names))


def _bandwidth(tables: Tables, choice: str | None) -> Frame:
    if message_rate.suits(tables):
        return message_rate.draw(tables.sweeps)
    focus = tables.focus
    frame = fits.add_to(bandwidth.draw(narrowed(tables, focus), choice), tables.sweeps)
    notes = (*frame.notes, *caveats(tables.trace, focus))
    return replace(frame, title=frame.title + focus.words, notes=notes)


AFFINITY = replace(affinity.CHART, draw=_affinity)
BANDWIDTH = replace(bandwidth.CHART, draw=_bandwidth, layers=fits.LAYERS + bandwidth.CHART.layers)
