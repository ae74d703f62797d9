"""The roofline, with the user's kernels under it, and STREAM against the number of PEs."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Protocol

import pandas as pd

from pgaslab.markup import Row
from pgaslab.units import counted, format_number
from pgaslab.views.chart import GREY, SLATE, Chart, Frame, Key, Layer, Sheet, note_if
from pgaslab.views.charts import curves, plots
from pgaslab.views.charts.axes import lines
from pgaslab.views.charts.experiment import RATE, Experiment, heading
from pgaslab.views.source import Tables

_MOST_ROWS = 16
TIPS = (("kernel", "name"), ("flops a byte", "flops"), ("GFLOP/s", "rate"), ("of its roof", "of"))
LAYERS = (
    Layer("roof", "lines", size=3),
    Layer("lower roofs", "lines", dashed=True, size=1.5),
    *curves.layers(TIPS),
)


class Roofline(Experiment, Protocol):
    """What is drawn of the result of `lab.roofline`."""

    @property
    def roofs(self) -> pd.DataFrame: ...
    @property
    def kernels(self) -> pd.DataFrame: ...


def charts(study: Roofline) -> list[Chart]:
    along = plots.Along("pes", tuple(dict.fromkeys(p["pes"] for p in study.points)), label="PEs")

    def stream(tables: Tables, choice: str | None) -> Frame:
        table = study._medians().reindex(columns=["pes", "loop", *RATE.columns])
        table = table[table["loop"] != "peak"]
        summary = study._confidence() if study.finished else ""
        frame = Frame("STREAM, all PEs together", summary, lambda: table)
        return plots.plotted(frame, table, table["loop"].tolist(), along, RATE)

    return [
        Chart("roofline", partial(_roofline, study), LAYERS, log=True),
        Chart("stream", stream, plots.LAYERS, log=along.log),
    ]


def _roofline(study: Roofline, tables: Tables, choice: str | None) -> Frame:
    frame, roofs, kernels = heading(study, "Roofline"), study.roofs, study.kernels
    if roofs.empty:
        return frame
    # Besides the ends, a roof is drawn only if a kernel is to be held against it.
    roofs = roofs[roofs["pes"].isin([*roofs["pes"].agg(["min", "max"]), *kernels["pes"]])]
    intensities = [0.05, *(8 * roofs["ridge"]), *(roofs["ridge"] / 8), *kernels["intensity"]]
    x = plots.log_axis("arithmetic intensity (flops a byte)", intensities, "{:g}".format)
    paths = [
        ([x.start, ridge, x.end], [x.start * bandwidth, peak, peak])
        for _, bandwidth, peak, ridge in roofs.itertuples(index=False)
    ]
    rates = [*(rate for _, each in paths for rate in each), *kernels["rate"]]
    layers, keys = curves.draw([_curve(rows) for _, rows in kernels.groupby("kernel", sort=False)])
    layers |= {"roof": lines(paths[-1:], SLATE), "lower roofs": lines(paths[:-1], GREY)}
    *fewer, most = roofs["pes"].tolist()
    legend = [Key(counted(most, "PE"), (SLATE,), "line")]
    if fewer:
        listed = ", ".join([*map(str, fewer[:-1]), counted(fewer[-1], "PE")])
        legend.append(Key(listed, (GREY,), "dashes"))
    more = note_if(len(kernels) > _MOST_ROWS, f".kernels has all {len(kernels)} points.")
    return replace(
        frame,
        table=lambda: study.roofs,
        layers=layers,
        x=x,
        y=plots.log_axis("GFLOP/s", rates, "{:g}".format),
        legend=(*legend, *keys),
        sheets=(_sheet(kernels),) if len(kernels) else (),
        notes=frame.notes + more,
    )


def _names(kernels: pd.DataFrame) -> list[str]:
    return [", ".join(filter(None, pair)) for pair in kernels[["kernel", "at"]].to_numpy().tolist()]


def _curve(rows: pd.DataFrame) -> curves.Curve:
    x, y = rows["intensity"].tolist(), rows["rate"].tolist()
    tips = {
        "name": _names(rows),
        "flops": [format_number(each) for each in x],
        "rate": [format_number(each) for each in y],
        "of": [f"{share:.0%}" for share in rows["rate"] / rows["roof"]],
    }
    return curves.Curve(rows["kernel"].iloc[0], x, y, y, y, tips, joined=False)


def _sheet(kernels: pd.DataFrame) -> Sheet:
    rows = [
        Row(
            (
                str(k["pes"]),
                format_number(k["rate"]),
                f"{k['rate'] / k['roof']:.0%}",
                k["bound"],
                name,
            )
        )
        for k, name in zip(kernels.to_dict("records"), _names(kernels), strict=True)
    ]
    return Sheet(("PEs", "GFLOP/s", "of roof", "set by", "kernel"), tuple(rows[:_MOST_ROWS]))
