"""`Sweep`: timed samples, with the machine that they were taken on."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray

from pgaslab import display
from pgaslab.probes.cases import Case
from pgaslab.probes.probe import Sample
from pgaslab.results import curves
from pgaslab.results.curves import POINT
from pgaslab.results.samples import Samples
from pgaslab.storage import archive
from pgaslab.units import format_duration, format_rate, format_size

if TYPE_CHECKING:
    import pandas as pd

SWEEP = archive.FileKind("sweep", version=2, max_bytes=256 << 20)
_MOST_LINES = 8


class Timing(NamedTuple):
    """One sample. These fields are also the saved table."""

    op: str
    routine: str
    origin: int
    target: int
    buffers: str
    loop: str
    bytes: int
    seconds: float
    rate: float
    repeat: int
    operations: int
    library: str
    pes: int
    # A file of version 1 may lack these.
    stride: int = 1
    pairs: int = 1
    window: int = 0
    both_ways: bool = False
    stalled: float = 0.0
    shared_core: bool = False


_TYPES: dict[str, type] = get_type_hints(Timing)


def timing_of(
    case: Case, repeat: int, count: int, sample: Sample, library: str, pes: int
) -> Timing:
    seconds = sample.seconds
    rate = case.nbytes / seconds / 1e9 if seconds else float("nan")
    where = (case.op, case.routine, case.origin, case.target, case.buffers, case.loop)
    manner = (
        case.stride,
        len(case.pairs),
        case.window,
        case.both_ways,
    )
    conditions = (sample.stalled, sample.shared_core)
    figures = (case.nbytes, seconds, rate, repeat, count)
    return Timing(*where, *figures, library, pes, *manner, *conditions)


class Sweep(Samples[Timing]):
    """The result of `lab.bandwidth` or `pgaslab bench`. It grows while it is being measured.

    `data` has every sample and `summary()` their medians. `machine` describes the CPU, binding,
    transport and versions; its "caveats" say what may have skewed the figures. `notes` say what
    was asked for and not measured. `finished` is set once no more samples will come.
    `pgaslab.views.bandwidth(sweep)` draws it, and `save` keeps it.
    """

    _chart = "sweep"

    def __init__(self, machine: dict[str, Any], points: int, label: str = "") -> None:
        super().__init__(points)
        self.machine = machine
        self.label = label

    @property
    def data(self) -> pd.DataFrame:
        """A new DataFrame with a row for each sample.

        `op`, `routine`, `origin`, `target`, `buffers`, `loop`, `bytes`, `library` and `pes` say
        what was timed; op "copy" is the local copy, and `buffers` the method. `seconds` is the time
        of one operation, averaged over `operations` of them in round `repeat`. `rate` is in GB/s
        (10^9 bytes).

        `stride` is in 8-byte words. Where several `pairs` ran at once, `seconds` and `rate` are
        for the operations of all of them together, and `origin` and `target` are -1 unless it was
        one pair `both_ways`. `window` is 0 if none was asked for. `stalled` is the share of the
        sample for which a PE waited for a core, and `shared_core` whether two were on one.
        """
        import pandas as pd

        table = pd.DataFrame(self._rows[:], columns=Timing._fields).astype(_TYPES)
        return table.assign(label=self.label)

    def summary(self) -> pd.DataFrame:
        """Give a row for each point: median `seconds` and `rate`, `fastest`, `slowest`, `spread`.

        `spread` is the interquartile range of the samples' times, over their median. `curve` names
        the point's curve, with its method.
        """
        points = self.data.groupby(POINT, sort=False)
        times = points["seconds"]
        table = points.agg(
            seconds=("seconds", "median"),
            fastest=("seconds", "min"),
            slowest=("seconds", "max"),
            repeats=("seconds", "size"),
            shared_core=("shared_core", "mean"),
        )
        table["spread"] = (times.quantile(0.75) - times.quantile(0.25)) / table["seconds"]
        table = table.reset_index()
        # Of an even number of samples, the median rate would not be that of the median time.
        rate = table["bytes"] / table["seconds"].where(table["seconds"] > 0) / 1e9
        table.insert(len(POINT) + 1, "rate", rate)
        return table.assign(curve=curves.names(table, self.machine)).drop(columns="shared_core")

    def headline(self) -> pd.DataFrame:
        """Give each curve's small-message latency and large-message rate, as they were measured.

        `latency` is the median seconds at `smallest` bytes, and `rate` the GB/s at `largest`. Of
        several pairs at once, the latency is each one's and the rate is their total.
        """
        return curves.headlines(self.summary())

    def fit(self, ranges: bool = False) -> pd.DataFrame:
        """Fit `seconds = latency + bytes / bandwidth` to each curve of puts or gets, by ranges.

        A curve is cut into the fewest ranges of sizes that the formula follows. Its row has the
        first range's `latency` in seconds and the last one's `bandwidth` in GB/s, or NaN where the
        sizes do not tell. `residual` is the worst miss, as a share of the point's time. With
        `ranges`, each range has a row, from `smallest` to `largest` bytes.
        """
        from pgaslab.results import fits

        table = fits.by_range(self.summary())
        return table if ranges else fits.by_curve(table)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sweep to one file, for `pgaslab.load`. A failure leaves `path` as it was.

        A name that ends in .png, .svg or .pdf gets the chart instead.
        """
        if display.is_picture(path):
            display.save_picture(self, path)
            return
        rows = self._rows[:]
        columns: dict[str, NDArray[Any]] = {
            name: np.array([getattr(row, name) for row in rows], kind)
            for name, kind in _TYPES.items()
        }
        details = {"machine": self.machine, "notes": self.notes, "progress": self.progress}
        archive.write(path, SWEEP, details | {"label": self.label}, columns)

    def _samples(self) -> pd.DataFrame:
        """Each sample's point and `seconds`, to compare. The local copy is only a yardstick."""
        data = self.data
        moved = data[data["op"] != "copy"]
        return (data if moved.empty else moved)[[*POINT, "seconds"]]

    def __repr__(self) -> str:
        rows = self._rows[:]
        done, points = self.progress
        head = f"Sweep: {done} of {points} points" if done < points else f"Sweep: {done} points"
        if rows:
            sizes = [row.bytes for row in rows]
            ops = ", ".join(dict.fromkeys(row.op for row in rows))
            head += f" ({ops}) from {format_size(min(sizes))} to {format_size(max(sizes))}"
        head = head.replace("Sweep", f"Sweep {self.label!r}") if self.label else head
        headlines = self.headline().to_dict("records")
        lines = [_headline_text(row) for row in headlines[:_MOST_LINES]]
        if len(headlines) > _MOST_LINES:
            lines.append(f"headline() has all {len(headlines)} curves.")
        return "\n".join([head, *lines, *self.notes, *self.machine["caveats"]])


def _headline_text(row: dict[Any, Any]) -> str:
    text = f"{row['curve']}: {format_duration(row['latency'])}"
    if row["largest"]:
        text += f" for {format_size(row['smallest'])}, "
        text += f"{format_rate(row['rate'])} at {format_size(row['largest'])}"
    return text


def restore(contents: archive.Archive) -> Sweep:
    """Rebuild a saved sweep, or raise KeyError, TypeError or ValueError."""
    machine, notes = dict(contents.details["machine"]), contents.details["notes"]
    for lines in (notes, machine["caveats"]):
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise TypeError("notes and caveats must be lists of text")
    if not isinstance(machine.get("hosts", []), list) or not all(
        isinstance(size, int) for size in dict(machine.get("caches", {})).values()
    ):
        raise TypeError("hosts must be a list, and caches a table of sizes")
    label = contents.details["label"] if contents.version > 1 else ""
    if not isinstance(label, str):
        raise TypeError("the label must be text")
    columns: list[list[Any]] = []
    for name, kind in _TYPES.items():
        if contents.version == 1 and name in Timing._field_defaults and name not in contents.arrays:
            columns.append([Timing._field_defaults[name]] * len(columns[0]))
            continue
        column = contents.arrays[name]
        if column.ndim != 1 or column.dtype.kind != np.dtype(kind).kind:
            raise TypeError(f"{name} must be a column of {kind.__name__}")
        columns.append(column.tolist())
    done, points = map(int, contents.details["progress"])
    sweep = Sweep(machine, points, label)
    sweep._add((Timing(*fields) for fields in zip(*columns, strict=True)), done)
    sweep.notes, sweep.finished = notes, True
    return sweep
