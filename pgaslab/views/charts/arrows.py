"""Transfers as arrows between the PEs' rows. An arrow points the way that the data went."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pgaslab.analysis.constructs import is_op
from pgaslab.records import READS
from pgaslab.views.chart import INK, Columns, Layer, themed

#: The start of the names of the layers for collectives.
DELIVERY = "collective_"
#: What collectives move has this colour in every chart.
COLLECTIVE = themed("#00a3b8", "#4dd8ea")


def ends_of(events: NDArray[np.void]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The PE that each transfer's data left, and the PE that it reached."""
    inward = is_op(events["op"], *READS)
    pe, peer = events["pe"], events["peer"]
    return np.where(inward, peer, pe), np.where(inward, pe, peer)


def arrows(
    events: NDArray[np.void], xs: tuple[Any, Any], short: float, more: Columns, kind: str = ""
) -> dict[str, Columns]:
    """Arrows from `xs[0]` to `xs[1]` that stop `short` of the middle of the row that they reach.

    `more` are further columns, one entry an event. A transfer within one PE has no arrow. The
    arrows of the `kind` `DELIVERY` have layers and a colour of their own.
    """
    source, target = ends_of(events)
    way = np.sign(target - source)
    columns = {
        **more,
        "x": xs[1],
        "y": target + 0.5 - way * short,
        "colour": np.full(len(events), COLLECTIVE if kind else INK),
    }

    def some(mask: NDArray[np.bool_]) -> dict[str, Any]:
        return {name: np.asarray(column)[mask] for name, column in columns.items()}

    shafts = {
        **some(way != 0),
        "xs": np.column_stack(xs)[way != 0].tolist(),
        "ys": np.column_stack([source + 0.5, columns["y"]])[way != 0].tolist(),
    }
    return {f"{kind}shafts": shafts, f"{kind}down": some(way > 0), f"{kind}up": some(way < 0)}


def arrow_layers(
    size: float,
    tips: tuple[tuple[str, str], ...] = (),
    timed: Literal["", "now"] = "",
    kind: str = "",
) -> tuple[Layer, ...]:
    head = Layer(f"{kind}up", "points", tips, size=5 + 3 * size, marker="triangle", timed=timed)
    down = replace(head, name=f"{kind}down", marker="inverted_triangle")
    return Layer(f"{kind}shafts", "lines", size=size, dashed=bool(kind), timed=timed), head, down
