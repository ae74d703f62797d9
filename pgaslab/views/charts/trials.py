"""The chart of litmus trials: how often each outcome came, beside the models' verdicts."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
import pandas as pd

from pgaslab.markup import Row
from pgaslab.models.memory.machines import MODELS
from pgaslab.models.memory.notation import spelled
from pgaslab.models.memory.program import Litmus
from pgaslab.views.chart import Axis, Chart, Frame, Key, Layer, Sheet, join, labels_on
from pgaslab.views.charts.curves import COLOURS

KINDS = ("as written", "with fences")
TIPS = (("outcome", "outcome"), ("program", "kind"), ("trials", "count"))
LAYERS = (Layer("bars", "boxes", TIPS), Layer("counts", "labels"))
#: The axis is of powers of ten, and starts below 1 so that a single sighting has a bar.
ORIGIN = -0.4


class Trials(Protocol):
    """What is drawn of the result of `Lab.litmus`."""

    data: pd.DataFrame
    notes: list[str]
    program: Litmus

    def _summary(self) -> str: ...


def charts(result: Trials) -> list[Chart]:
    data, program = result.data, result.program
    values = data[list(program.names)].to_numpy().tolist()
    outcomes = [dict(zip(program.names, row, strict=True)) for row in values]
    counts = data[["seen", "seen_fenced"]].to_numpy()
    rows = np.arange(len(data))
    bars = join(
        *(
            {
                "left": np.full(len(rows), ORIGIN),
                "right": np.log10(np.maximum(counts[:, k], 10**ORIGIN)),
                "top": rows + 0.1 + 0.4 * k,
                "bottom": rows + 0.5 + 0.4 * k,
                "colour": [COLOURS[k]] * len(rows),
                "outcome": list(map(spelled, outcomes)),
                "kind": [kind] * len(rows),
                "count": [f"{count:,}" for count in counts[:, k]],
            }
            for k, kind in enumerate(KINDS)
        )
    )
    bars = {name: column[counts.T.ravel() > 0] for name, column in bars.items()}
    powers = max(math.ceil(bars["right"].max()), 1)
    sheet = tuple(
        Row(
            (
                spelled(outcome),
                *("yes" if allowed else "no" for allowed in verdicts),
                *(f"{count:,}" for count in seen),
                "",
            ),
            lit=bool(program.ask) and program.ask.items() <= outcome.items(),
        )
        for outcome, verdicts, seen in zip(
            outcomes, data[list(MODELS)].to_numpy(), counts, strict=True
        )
    )
    frame = Frame(
        f"Litmus trials: {program.name}" if program.name else "Litmus trials",
        result._summary(),
        lambda: data,
        {"bars": bars, "counts": labels_on(bars, bars["count"].tolist())},
        Axis("trials", ORIGIN, powers + 0.25, {k: f"{10**k:,}" for k in range(powers + 1)}),
        Axis(
            ", ".join(program.names) if len(program.names) < 4 else "",
            len(rows),
            0,
            {k + 0.5: ",".join(map(str, row)) for k, row in enumerate(values)},
        ),
        height=min(max(36 * len(rows), 140), 480),
        legend=tuple(Key(kind, (colour,)) for kind, colour in zip(KINDS, COLOURS, strict=False)),
        sheets=(Sheet(("outcome", *MODELS, *KINDS, ""), sheet),),
        notes=tuple(result.notes),
        hints=("The verdicts are on the program as written. With fences, all are SC's.",),
    )
    return [Chart("trials", lambda *_: frame, LAYERS, wide=True)]
