"""The checker's findings, as frames around the phases and the elements that they concern."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pgaslab.telemetry.findings import Finding
from pgaslab.telemetry.tables import EVENTS, Trace
from pgaslab.views.chart import Alert, Columns, Frame, Key, Layer, join

#: No PE has this colour, and a flag tells it apart for those who cannot see it.
ALARM = "#e0004d"
MAX_FRAMES = 256
MAX_NOTES = 3

LAYERS = (
    Layer("findings", "lines", size=3),
    Layer("flags", "points", (("finding", "finding"),), size=15, marker="inverted_triangle"),
)


def findings_of(trace: Trace | None) -> Sequence[Finding]:
    return () if trace is None or trace.check is None else trace.check.findings


def stretches_of(finding: Finding, allocation: int) -> NDArray[np.void]:
    """The finding's bytes in an allocation, as events by which each owner touches its own."""
    own = [each for each in finding._stretches if each.allocation == allocation]
    events: NDArray[np.void] = np.zeros(len(own), EVENTS)
    events["pe"] = events["peer"] = [each.owner for each in own]
    events["offset"] = [each.low for each in own]
    events["nbytes"] = [each.high - each.low for each in own]
    return events


def marked(frame: Frame, trace: Trace | None, boxes_of: Callable[[Finding], Columns]) -> Frame:
    """Frame the boxes of each finding that has any, and quote the first few."""
    parts, notes = [], []
    for number, finding in enumerate(findings_of(trace)[:MAX_FRAMES], 1):
        boxes = boxes_of(finding)
        if count := len(boxes["left"]):
            notes.append(f"Finding {number}: {finding.message}")
            parts.append({**boxes, "finding": np.array(notes[-1:] * count, object)})
    if not parts:
        return frame
    every = {name: column[:MAX_FRAMES] for name, column in join(*parts).items()}
    left, right, top, bottom = (every[side] for side in ("left", "right", "top", "bottom"))
    colour = np.full(len(left), ALARM)
    layers = {
        "findings": {
            "xs": np.column_stack([left, right, right, left, left]).tolist(),
            "ys": np.column_stack([top, top, bottom, bottom, top]).tolist(),
            "colour": colour,
        },
        "flags": {
            "x": (left + right) / 2,
            "y": top,
            "colour": colour,
            "finding": every["finding"].tolist(),
        },
    }
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES} more are marked: see run.findings."]
    return replace(
        frame,
        layers={**frame.layers, **layers},
        legend=(*frame.legend, Key("the checker's finding", (ALARM,), "inverted_triangle")),
        notes=(*map(Alert, notes), *frame.notes),
    )
