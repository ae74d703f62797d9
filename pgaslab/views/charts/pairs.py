"""Heat maps of the latency and the rate between every two PEs, with neighbours side by side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from pgaslab.markup import Row
from pgaslab.units import format_duration, format_number
from pgaslab.views.chart import (
    GREY,
    INK,
    Axis,
    Chart,
    Columns,
    Frame,
    Key,
    Layer,
    Sheet,
    labels_on,
    round_ticks,
)
from pgaslab.views.charts.axes import lines
from pgaslab.views.charts.experiment import Experiment, heading
from pgaslab.views.charts.traffic import MAX_LABELS, RAMP
from pgaslab.views.source import Tables

#: A rule parts the PEs that differ in these columns of `places`: its key, and its width.
_RULES = {"host": ("hosts", 3.5), "numa": ("NUMA nodes", 1.5), "cache": ("last caches", 1.5)}
#: The colours span at least this factor, so that noise does not look like structure.
_LEAST_SPAN = 2
TIPS = (("between", "pair"), ("sharing", "share"), ("median", "value"), ("interval", "interval"))
LAYERS = (
    Layer("ground", "boxes", alpha=0.1),
    Layer("cells", "boxes", TIPS),
    *(Layer(name, "lines", size=w, dashed=name == "cache") for name, (_, w) in _RULES.items()),
    Layer("labels", "labels"),
)


class Pairs(Experiment, Protocol):
    """What is drawn of the result of `lab.pairs`."""

    @property
    def places(self) -> pd.DataFrame: ...


def charts(study: Pairs) -> list[Chart]:
    def words(tables: Tables, choice: str | None) -> Frame:
        title = "Every pair (emulated)" if "emulated" in study.machine else "Every pair"
        return replace(heading(study, title), sheets=(_sheet(study.summary()),))

    return [
        Chart("pairs", words, LAYERS[:1], wide=True),
        Chart("latency", partial(_heat_map, study, "latency", format_duration), LAYERS),
        Chart("rate", partial(_heat_map, study, "rate", _rate), LAYERS),
    ]


def _rate(rate: float) -> str:
    return f"{format_number(rate)} GB/s"


def _sheet(table: pd.DataFrame) -> Sheet:
    kinds = table.groupby("share").agg(
        pairs=("rate", "size"), latency=("latency", "median"), rate=("rate", "median")
    )
    rows = [
        Row((f"{pairs:,}", format_duration(latency), _rate(rate), share))
        for share, pairs, latency, rate in kinds.sort_values("latency").itertuples()
    ]
    return Sheet(("pairs", "latency", "rate", "the nearest that they share"), tuple(rows))


def _heat_map(
    study: Pairs, column: str, spell: Callable[[float], str], tables: Tables, choice: str | None
) -> Frame:
    table, places = study.summary(), study.places
    n, order = len(places), {pe: k for k, pe in enumerate(places["pe"])}
    layers: dict[str, Columns] = {
        "ground": {"left": [0], "right": [n], "top": [0], "bottom": [n], "colour": [GREY]}
    }
    legend = []
    if len(table):
        both = pd.concat([table, table.rename(columns={"origin": "target", "target": "origin"})])
        down, across = (both[side].map(order).to_numpy(float) for side in ("origin", "target"))
        values, gap = both[column].to_numpy(float), 0.02 if n <= 16 else 0
        stretch = max(_LEAST_SPAN * values.min() / values.max(), 1) ** 0.5
        low, high = values.min() / stretch, values.max() * stretch
        levels = np.rint(np.log(values / low) / np.log(high / low) * (len(RAMP) - 1)).astype(int)
        ends = both[[f"{column}_low", f"{column}_high"]].itertuples(index=False)
        texts = [spell(value) for value in values.tolist()]
        layers["cells"] = {
            "left": across + gap,
            "right": across + 1 - gap,
            "top": down + gap,
            "bottom": down + 1 - gap,
            "colour": np.array(RAMP)[levels],
            "pair": [f"PEs {a} and {b}" for a, b in both[["origin", "target"]].to_numpy().tolist()],
            "share": both["share"].tolist(),
            "value": texts,
            "interval": [" to ".join(map(spell, each)) for each in ends],
        }
        if len(texts) <= MAX_LABELS:
            short = [text.removesuffix(" GB/s") for text in texts]
            layers["labels"] = labels_on(layers["cells"], short)
        legend.append(Key(f"{spell(low)} to {spell(high)}", RAMP[::4]))
    parted: set[int] = set()
    for name, (plural, _) in _RULES.items():
        at = {k for k in range(1, n) if places[name][k] != places[name][k - 1]} - parted
        parted |= at
        if at:
            rules = [each for k in sorted(at) for each in (([k, k], [0, n]), ([0, n], [k, k]))]
            layers[name] = lines(rules, INK if name == "host" else GREY)
            shape = "dashes" if name == "cache" else "line"
            legend.append(Key(f"between {plural}", (layers[name]["colour"][0],), shape))  # type: ignore[arg-type]
    ticks = {k + 0.5: str(places["pe"][k]) for k in round_ticks(n, 16)}
    return Frame(
        "Latency" if column == "latency" else "Rate (GB/s)",
        "",
        study.summary,
        layers,
        Axis("PE, by host, NUMA node and cache", 0, n, ticks),
        Axis("PE", n, 0, ticks),
        height=min(max(48 * n, 160), 340),
        legend=tuple(legend),
    )
