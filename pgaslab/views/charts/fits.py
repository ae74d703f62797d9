"""On the bandwidth chart: each curve's latency, bandwidth and half-bandwidth size."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pgaslab.markup import Row
from pgaslab.units import format_duration, format_size
from pgaslab.views.chart import GREY, Frame, Key, Layer, Sheet, note_if
from pgaslab.views.charts.bandwidth import _names, _rate
from pgaslab.views.source import Sweep

MAX_ROWS = 12
#: More lines than this would hide the curves that they are fitted to.
MAX_DRAWN = 4


@functools.lru_cache(8)
def _fitted(sweep: Sweep) -> list[tuple[str, float, float]]:
    """Each curve's name, latency and bandwidth, for a finished sweep."""
    table = sweep.fit()
    names = _names(table, sweep.machine)
    return list(zip(names, table["latency"], table["bandwidth"], strict=True))


def add_to(frame: Frame, sweeps: Sequence[Sweep]) -> Frame:
    fits = [
        (f"sweep {number}: {name}" if len(sweeps) > 1 else name, latency, rate)
        for number, sweep in reversed(list(enumerate(sweeps, 1)))
        if sweep.finished
        for name, latency, rate in _fitted(sweep)
    ]
    if not fits or not frame.layers:
        return frame
    colours = {key.label: key.colours[0] for key in frame.legend}
    rows, sound = [], []
    for name, latency, rate in fits[:MAX_ROWS]:
        # Sizes that are all small, or all large, tell only one of the two.
        timed, rated = latency > 0, 0 < rate < math.inf
        half = latency * rate * 1e9 if timed and rated else 0.0
        cells = (
            format_duration(latency) if timed else "?",
            _rate(rate) if rated else "?",
            format_size(round(half)) if half else "?",
        )
        rows.append(Row((*cells, name)))
        sound += [(name, latency, rate, half)] if half else []
    sheet = Sheet(("latency", "bandwidth", "half of it at", "fitted to"), tuple(rows))
    more = note_if(len(fits) > MAX_ROWS, f"sweep.fit() has all {len(fits)} fits.")
    frame = replace(frame, sheets=(sheet,), notes=frame.notes + more)
    if not 0 < len(sound) <= MAX_DRAWN:
        return frame
    sizes = np.geomspace(frame.x.start, frame.x.end, 48)
    names, latencies, rates, halves = zip(*sound, strict=True)
    each = [colours.get(name, GREY) for name in names]
    layers: dict[str, Any] = {
        "fits": {
            "xs": [sizes.tolist()] * len(sound),
            "ys": [
                (sizes / (t * 1e9 + sizes / r)).tolist()
                for t, r in zip(latencies, rates, strict=True)
            ],
            "colour": each,
        },
        "halves": {
            "xs": [[half, half] for half in halves],
            "ys": [[frame.y.start, rate / 2] for rate in rates],
            "colour": each,
        },
    }
    key = Key("fit, and its half-bandwidth size", (GREY,), "line", alpha=0.6)
    return replace(frame, layers={**frame.layers, **layers}, legend=(*frame.legend, key))


LAYERS = (
    Layer("fits", "lines", alpha=0.6, size=1.5),
    Layer("halves", "lines", alpha=0.6, size=1.5),
)
