"""`Experiment`: times at each combination of some values, with the machine that gave them."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, get_type_hints

import numpy as np
import pandas as pd

from pgaslab.analysis import medians
from pgaslab.display import Drawable, is_picture
from pgaslab.results.samples import Samples, busy_caveat
from pgaslab.storage import archive
from pgaslab.units import counted

EXPERIMENT = archive.FileKind("experiment", version=1, max_bytes=256 << 20)
#: The columns of `data` and `summary()` that are no varied names, and those of a comparison.
RESERVED = (
    *("repeat", "repeats", "seconds", "low", "high", "confidence"),
    *("rate", "rate_low", "rate_high", "label", "ratio", "seconds_a", "seconds_b"),
)
OWN_TIME = "Times are the kernel's own, without its set-up and checking."
RESTORED = "The code changes its data, which was put back before each run, untimed."
#: Names that promise a format which `save` does not write.
_TABLES = (".csv", ".tsv", ".json", ".xlsx", ".parquet")

#: A varied value, as tables and files have it.
Value = int | float | str


class Sample(NamedTuple):
    """One time at `points[point]`. These fields are also version 1 of the saved table.

    `work` is the bytes or the flops, or NaN. A PE that should have had a core was `stalled`
    without one for that share of the time.
    """

    point: int
    repeat: int
    seconds: float
    work: float
    stalled: float


class Experiment(Samples[Sample], Drawable):
    """The result of `pgaslab.experiment` or `%%spmd --vary`. It grows while it is being measured.

    `data` has every sample, and `summary()` their medians with confidence intervals. `names` are
    what was varied, and `points` the combinations. `machine` describes the CPU, binding, transport
    and versions, and its "labs" what differed between the labs. `notes` say what was not measured
    and why, and `errors` has each failed point's whole message. In a notebook it is a chart.
    """

    _chart = "experiment"
    unit = "sample"

    def __init__(
        self, points: Sequence[Mapping[str, Value]], samples: int, label: str = ""
    ) -> None:
        super().__init__(samples)
        self.points = [dict(point) for point in points]
        self.names = list(self.points[0])
        self.label = label
        self.machine: dict[str, Any] = {"caveats": []}
        self.errors: dict[str, str] = {}
        #: What a kind of experiment keeps besides, in JSON's types.
        self._details: dict[str, Any] = {}

    @property
    def data(self) -> pd.DataFrame:
        """A new DataFrame with a row for each sample: the varied names, `repeat` and `seconds`.

        With `bytes` it also has `rate`, in GB/s (10^9 bytes), and with a label, `label`.
        """
        samples = pd.DataFrame(self._rows[:], columns=Sample._fields).astype(_TYPES)
        table = self._table(samples["point"].tolist(), samples[["repeat", "seconds"]])
        if samples["work"].notna().any():
            table["rate"] = samples["work"] / samples["seconds"] / 1e9
        return table.assign(label=self.label) if self.label else table

    def summary(self) -> pd.DataFrame:
        """Give a row for each point: the varied names, the median `seconds`, `low` and `high`.

        The true median lies between those two with the probability `confidence`, which is at
        least 0.95 from six `repeats` up. With `bytes` there are `rate`, `rate_low` and `rate_high`.
        """
        table = self._medians()
        return table.assign(label=self.label) if self.label else table

    def _samples(self) -> pd.DataFrame:
        """The varied names, and the `seconds`."""
        return self.data[[*self.names, "seconds"]]

    def _medians(self) -> pd.DataFrame:
        samples = defaultdict(list)
        for sample in self._rows[:]:
            samples[sample.point].append(sample)
        points = sorted(samples)
        times = [medians.median([s.seconds for s in samples[k]]) for k in points]
        columns = pd.DataFrame(times, columns=["seconds", "low", "high", "confidence"], dtype=float)
        table = self._table(points, columns.assign(repeats=[len(samples[k]) for k in points]))
        work = np.array([np.median([s.work for s in samples[k]]) for k in points]) / 1e9
        if not np.isnan(work).all():
            for rate, seconds in {
                "rate": "seconds",
                "rate_low": "high",
                "rate_high": "low",
            }.items():
                table[rate] = work / table[seconds]
        return table

    def save(self, path: str | os.PathLike[str], *, width: float | None = None) -> None:
        """Write the samples and the machine's description to one file, for `pgaslab.load`.

        A name that ends in .png, .svg or .pdf gets the chart instead, `width` inches wide.
        A failure leaves `path` as it was.
        """
        if is_picture(path) or width is not None:
            super().save(path, width=width)
            return
        if (suffix := Path(path).suffix.lower()) in _TABLES:
            raise ValueError(
                f"save() writes a file for pgaslab.load, and no {suffix}. For a table, use "
                ".data.to_csv(path) or another of pandas' writers."
            )
        rows = self._rows[:]
        columns: dict[str, Any] = {
            k: np.array([getattr(row, k) for row in rows], t) for k, t in _TYPES.items()
        }
        details = {name: getattr(self, name) for name in _SAVED}
        details |= {"study": self._chart, "progress": self.progress, "details": self._details}
        archive.write(path, EXPERIMENT, details, columns)

    def __repr__(self) -> str:
        table = self.summary().drop(columns="label", errors="ignore")
        text = table.to_string(index=False, float_format="{:.4g}".format, na_rep="-")
        title = type(self).__name__ + (f" {self.label!r}" if self.label else "")
        head = f"{title}: {self._summary()}"
        return "\n".join([head, *([text] if len(table) else []), *self._notes()])

    def _summary(self) -> str:
        """The line above the chart."""
        if not self.finished:
            return "Measuring: {:,} of {:,} samples.".format(*self.progress)
        return self._confidence()

    def _confidence(self) -> str:
        table = self._medians()
        if table.empty:
            return "Nothing was measured."
        least, most = table["repeats"].min(), table["repeats"].max()
        if most == 1:
            return "One sample at each point, so the uncertainty is unknown."
        confidence = min(table["confidence"][table["repeats"] > 1].min(), medians.CONFIDENCE)
        repeats = counted(most, "repeat") if least == most else f"{least} to {most} repeats"
        return f"Medians of {repeats}, with {confidence:.0%} confidence intervals."

    def _notes(self) -> list[str]:
        """What the figures must be read with."""
        said = [*self.machine["caveats"], busy_caveat([s.stalled for s in self._rows[:]])]
        return list(dict.fromkeys([*self.notes, *map(sentence, filter(None, said))]))

    def _warns(self, note: str) -> bool:
        """Tell whether a note casts doubt on the figures, or only says how they were measured."""
        labs = [self.machine, *self.machine.get("labs", ())]
        networks = [sentence(lab["emulated"]) for lab in labs if lab.get("emulated")]
        return note not in (OWN_TIME, RESTORED, *networks)

    def _table(self, points: list[int], columns: pd.DataFrame) -> pd.DataFrame:
        names = pd.DataFrame(self.points, index=range(len(self.points)), columns=self.names)
        return pd.concat([names.iloc[points].reset_index(drop=True), columns], axis=1)

    def _check(self) -> None:
        """Raise KeyError, TypeError or ValueError if a file's `_details` cannot be used."""

    @classmethod
    def _restore(cls, contents: archive.Archive) -> Self:
        """Rebuild a saved experiment, or raise LookupError, TypeError or ValueError."""
        saved = contents.details
        done, samples = map(int, saved["progress"])
        found = cls(saved["points"], samples, saved["label"])
        found.machine, found.errors = dict(saved["machine"]), dict(saved["errors"])
        found.notes, found._details = saved["notes"], dict(saved["details"])
        texts = [found.notes, found.machine["caveats"], [found.label, *found.errors.values()]]
        if not all(isinstance(x, list) and all(isinstance(k, str) for k in x) for x in texts):
            raise TypeError("notes, caveats, errors and the label must be text")
        for point in found.points:
            if list(point) != found.names or not all(isinstance(v, Value) for v in point.values()):
                raise TypeError("each point must have a number or text for each name")
        columns = [contents.arrays[name] for name in _TYPES]
        for (name, kind), column in zip(_TYPES.items(), columns, strict=True):
            if column.ndim != 1 or column.dtype.kind != np.dtype(kind).kind:
                raise TypeError(f"{name} must be a column of {kind.__name__}")
        rows = [Sample(*fields) for fields in zip(*(c.tolist() for c in columns), strict=True)]
        if not all(0 <= s.point < len(found.points) and 0 <= s.seconds < math.inf for s in rows):
            raise ValueError("each sample must have a point and a time")
        found._add(rows, done)
        found.finished = True
        found._check()
        return found


_TYPES: dict[str, type] = get_type_hints(Sample)
_SAVED = ("points", "label", "machine", "notes", "errors")


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}."


def name_point(point: Mapping[str, Value]) -> str:
    """Write a point as "n=1024, block=8"."""
    return ", ".join(f"{name}={value}" for name, value in point.items())
