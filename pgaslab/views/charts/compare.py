"""The chart of a comparison: the ratio of two sweeps' or two experiments' times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pgaslab.analysis.comparison import Comparison, compare
from pgaslab.units import counted, format_number, format_size
from pgaslab.views.chart import GREY, Alert, Chart, Frame, Layer, note_if
from pgaslab.views.charts import plots
from pgaslab.views.charts.axes import lines
from pgaslab.views.charts.experiment import Experiment, is_emulated, notes_of
from pgaslab.views.source import Sweep

LAYERS = (Layer("equal", "lines", dashed=True, size=1.5), *plots.LAYERS)
#: What a reader must be told of, if it differs between the two machines.
_MACHINE = ("cpu", "pes", "binding", "transport")


def chart_of(a: Any, b: Any) -> Chart:
    sides, swept = (a, b), isinstance(a, Sweep)
    if type(a) is not type(b) or not isinstance(sides[0], Sweep | Experiment):
        kinds = " and ".join(type(side).__name__ for side in sides)
        raise TypeError(f"compare() takes two sweeps, or two experiments of one kind, not {kinds}.")
    samples = a._samples(), b._samples()
    found = compare(*samples, always=["bytes"] if swept else [])
    if (table := found.table).empty:
        raise ValueError(f"They have no point in common. {_differences(*samples)}")
    labels = (a.label or "a", b.label or "b") if a.label != b.label else ("a", "b")
    names = [_name(*each) for each in zip(labels, found.settings, strict=True)]
    if swept and (sizes := table["bytes"][table["bytes"] > 0]).size:
        # A barrier has no size, and a 0 would cost the axis its logarithm.
        table = table.assign(bytes=table["bytes"].clip(lower=sizes.min()))
    along = plots.Along.among(table.filter(["bytes", "window"] if swept else found.keys))
    if swept and along.name == "bytes":
        along = replace(along, spell=format_size, label="transfer size (bytes)")
    varied = [key for key in found.keys if key != along.name and table[key].nunique() > 1]
    # A sweep's curve always names its operation and its method.
    plain = [key for key in ("op", "buffers") if swept and key in table]
    curves = plots.name_rows(table, [*plain, *(k for k in varied if k not in plain)], plain)
    title, notes = f"{names[1]} against {names[0]}", _notes(sides, labels, found)
    if any(is_emulated(side.machine) for side in sides):
        title += " (emulated)"
    frame = Frame(title, _verdict(table), lambda: found.table, notes=notes)
    estimate = plots.Estimate("ratio of times", ("ratio", "low", "high"), format_number, level=1)
    frame = plots.plotted(frame, table, curves, along, estimate)
    equal = lines([([frame.x.start, frame.x.end], [1, 1])], GREY)
    frame = replace(frame, layers={**frame.layers, "equal": equal})
    return Chart("compare", lambda *_: frame, LAYERS, log=along.log)


def _notes(sides: Sequence[Any], labels: Sequence[str], found: Comparison) -> tuple[str, ...]:
    notes = [
        f"{label}: {counted(count, 'point')} had no partner."
        for label, count in zip(labels, found.unmatched, strict=True)
        if count
    ]
    notes += note_if(found.table["low"].isna().any(), "A point with one sample has no interval.")
    for key in _MACHINE:
        if len(values := dict.fromkeys(str(side.machine.get(key, "varied")) for side in sides)) > 1:
            notes.append(f"They differ in {key}: {' against '.join(values)}.")
    own = [_own_notes(side) for side in sides]
    for label, mine, theirs in zip(labels, own, own[::-1], strict=True):
        notes += [note if note in theirs else type(note)(f"{label}: {note}") for note in mine]
    return tuple(dict.fromkeys(notes))


def _own_notes(side: Any) -> Sequence[str]:
    if not isinstance(side, Sweep):
        return notes_of(side)
    notes, network = [*side.notes, *side.machine["caveats"]], side.machine.get("emulated")
    return [note if note == network else Alert(note) for note in notes]


def _name(label: str, setting: dict[str, object]) -> str:
    details = ", ".join(f"{name}={value}" for name, value in setting.items())
    return f"{label} ({details})" if details else label


def _differences(a: pd.DataFrame, b: pd.DataFrame) -> str:
    if a.empty or b.empty:
        return "One of them has no samples."
    apart = [
        name
        for name in a.columns
        if name != "seconds" and name in b and not a[name].isin(b[name]).any()
    ]
    return f"They differ in {', '.join(apart)}." if apart else "Measure both at the same values."


def _verdict(table: pd.DataFrame) -> str:
    slower, faster = int((table["low"] > 1).sum()), int((table["high"] < 1).sum())
    least, most = map(format_number, table["ratio"].agg(["min", "max"]))
    span = least if least == most else f"{least} to {most}"
    return (
        f"It takes {span} times as long. With 95% confidence at each, it is slower at {slower} "
        f"and faster at {faster} of {counted(len(table), 'point')}."
    )
