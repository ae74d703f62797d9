"""On the bandwidth chart: each curve's headline figures, and its fit for each range of sizes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pgaslab.markup import Row
from pgaslab.units import format_duration, format_number, format_rate, format_size
from pgaslab.views.chart import INK, Frame, Key, Layer, Sheet, note_if
from pgaslab.views.charts.bandwidth import named
from pgaslab.views.source import Sweep

Record = dict[Any, Any]

MAX_ROWS = 12
#: More fits than this would hide the curves that they are fitted to.
MAX_FITTED = 4
#: A fit that misses a point by more than this share of its time is not drawn.
MAX_RESIDUAL = 0.15


@functools.lru_cache(8)
def _figures(sweep: Sweep) -> tuple[list[Record], list[Record]]:
    """The headlines and the fitted ranges of a finished sweep."""
    return sweep.headline().to_dict("records"), sweep.fit(ranges=True).to_dict("records")


def add_to(frame: Frame, sweeps: Sequence[Sweep]) -> Frame:
    if not frame.layers:
        return frame
    order = {name: k for k, name in enumerate(dict.fromkeys(frame.table()["curve"]))}
    headlines: list[Record] = []
    ranges: list[Record] = []
    for prefix, sweep in named(sweeps):
        if sweep.finished:
            for rows, found in zip((headlines, ranges), _figures(sweep), strict=True):
                rows += [row | {"curve": prefix + row["curve"]} for row in found]
    headlines, ranges = (
        sorted((row for row in rows if row["curve"] in order), key=lambda row: order[row["curve"]])
        for rows in (headlines, ranges)
    )
    if not headlines:
        return frame
    more = note_if(len(headlines) > MAX_ROWS, f"headline() has all {len(headlines)} curves.")
    frame = replace(
        frame, sheets=(_headline_sheet(headlines[:MAX_ROWS]),), notes=frame.notes + more
    )
    if len({row["curve"] for row in ranges}) > MAX_FITTED:
        return replace(frame, notes=(*frame.notes, "fit(ranges=True) has the fits."))
    # A line through two points cannot miss, and so says nothing.
    ranges = [row for row in ranges if row["sizes"] > 2]
    return _with_fits(frame, ranges) if ranges else frame


def _headline_sheet(headlines: list[Record]) -> Sheet:
    """The sizes are in the headings, and in a cell only where they differ from the first row's."""
    first = headlines[0]

    def at(row: Record, end: str) -> str:
        return "" if row[end] == first[end] else f" at {format_size(row[end])}"

    rows = [
        Row(
            (
                format_duration(row["latency"]) + at(row, "smallest"),
                format_rate(row["rate"]) + at(row, "largest"),
                row["curve"],
            )
        )
        for row in headlines
    ]
    sizes = (f"at {format_size(first[end])}" for end in ("smallest", "largest"))
    return Sheet((*sizes, "measured"), tuple(rows))


def _with_fits(frame: Frame, ranges: list[Record]) -> Frame:
    rows, xs, ys = [], [], []
    for before, row in zip([None, *ranges], ranges, strict=False):
        cells = (
            format_size(row["largest"]),
            "?" if math.isnan(row["latency"]) else format_duration(row["latency"] * row["pairs"]),
            "?" if math.isnan(row["bandwidth"]) else format_number(row["bandwidth"]),
            f"{row['residual']:.0%}",
        )
        rows.append(
            Row((*cells, "" if before and before["curve"] == row["curve"] else row["curve"]))
        )
        if row["residual"] <= MAX_RESIDUAL:
            ends = row["smallest"], row["largest"]
            sizes = np.geomspace(*ends, 24)
            seconds = np.interp(sizes, ends, (row["at_smallest"], row["at_largest"]))
            xs.append(sizes.tolist())
            ys.append((sizes / seconds / 1e9).tolist())
    missed = f"A fit that misses a point by over {MAX_RESIDUAL:.0%} is not drawn."
    key = Key("fit: latency + size / bandwidth", (INK,), "line", alpha=0.25)
    return replace(
        frame,
        sheets=(*frame.sheets, Sheet(("up to", "latency", "GB/s", "miss", "fit"), tuple(rows))),
        layers={**frame.layers, "fits": {"xs": xs, "ys": ys, "colour": [INK] * len(xs)}},
        legend=(*frame.legend, key) if xs else frame.legend,
        notes=frame.notes + note_if(len(xs) < len(ranges), missed),
    )


LAYERS = (Layer("fits", "lines", alpha=0.25, size=6),)
