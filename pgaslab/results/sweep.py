"""`Sweep`: timed samples, with the machine that they were taken on."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray

from pgaslab.probes.cases import Case
from pgaslab.results.samples import Samples
from pgaslab.storage import archive
from pgaslab.units import format_size

if TYPE_CHECKING:
    import pandas as pd

SWEEP = archive.FileKind("sweep", version=1, max_bytes=256 << 20)


class Timing(NamedTuple):
    """One sample. These fields are also version 1 of the saved table."""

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
    # A file may lack these.
    stride: int = 1
    pairs: int = 1


_TYPES: dict[str, type] = get_type_hints(Timing)
#: The columns that tell one curve from another, and one point from another.
CURVE = ["library", "op", "routine", "origin", "target", "buffers", "loop", "stride", "pairs"]
POINT = [*CURVE, "bytes"]


def timing_of(
    case: Case, repeat: int, count: int, seconds: float, library: str, pes: int
) -> Timing:
    rate = case.nbytes / seconds / 1e9 if seconds else float("nan")
    where = (case.op, case.routine, case.origin, case.target, case.buffers, case.loop)
    manner = (case.stride, len(case.together) or 1)
    return Timing(*where, case.nbytes, seconds, rate, repeat, count, library, pes, *manner)


class Sweep(Samples[Timing]):
    """The result of `lab.bandwidth` or `pgaslab bench`. It grows while it is being measured.

    `data` has every sample and `summary()` their medians. `machine` describes the CPU, binding,
    transport and versions; its "caveats" say what may have skewed the figures. `notes` say what
    was asked for and not measured. `finished` is set once no more samples will come.
    `pgaslab.views.bandwidth(sweep)` draws it, and `save` keeps it.
    """

    def __init__(self, machine: dict[str, Any], points: int) -> None:
        super().__init__(points)
        self.machine = machine

    @property
    def data(self) -> pd.DataFrame:
        """A new DataFrame with a row for each sample.

        `op`, `routine`, `origin`, `target`, `buffers`, `loop`, `bytes`, `library` and `pes` say
        what was timed; op "copy" is the local copy. `seconds` is the time of one operation,
        averaged over `operations` of them in round `repeat`. `rate` is in GB/s (10^9 bytes).

        `stride` is in 8-byte words. Where several `pairs` ran at once, `origin` and `target` are
        -1, and `seconds` and `rate` are for the operations of all of them together.
        """
        import pandas as pd

        return pd.DataFrame(self._rows[:], columns=Timing._fields).astype(_TYPES)

    def summary(self) -> pd.DataFrame:
        """Give a row for each point: median `seconds` and `rate`, `fastest`, `slowest`, `spread`.

        `spread` is the interquartile range of the samples' times, over their median.
        """
        points = self.data.groupby(POINT, sort=False)
        times = points["seconds"]
        table = points.agg(
            seconds=("seconds", "median"),
            rate=("rate", "median"),
            fastest=("seconds", "min"),
            slowest=("seconds", "max"),
            repeats=("seconds", "size"),
        )
        table["spread"] = (times.quantile(0.75) - times.quantile(0.25)) / table["seconds"]
        return table.reset_index()

    def fit(self) -> pd.DataFrame:
        """Fit `seconds = latency + bytes / bandwidth` to each curve of puts or gets.

        Gives a row for each curve with two sizes or more: `latency` in seconds, and `bandwidth`
        in GB/s. Every size counts alike, since errors are taken relative to its median time.
        """
        import pandas as pd

        points, rows = self.summary(), []
        for key, sizes in points[points["op"].isin(["put", "get"])].groupby(CURVE, sort=False):
            if len(sizes) > 1:
                nbytes, seconds = sizes["bytes"].to_numpy(float), sizes["seconds"].to_numpy(float)
                slope, latency = np.polyfit(nbytes, seconds, 1, w=1 / seconds)
                rows.append((*key, latency, 1e-9 / slope if slope > 0 else np.inf))
        return pd.DataFrame(rows, columns=[*CURVE, "latency", "bandwidth"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sweep to one file, for `pgaslab.load`. A failure leaves `path` as it was."""
        rows = self._rows[:]
        columns: dict[str, NDArray[Any]] = {
            name: np.array([getattr(row, name) for row in rows], kind)
            for name, kind in _TYPES.items()
        }
        details = {"machine": self.machine, "notes": self.notes, "progress": self.progress}
        archive.write(path, SWEEP, details, columns)

    def __repr__(self) -> str:
        rows = self._rows[:]
        done, points = self.progress
        head = f"Sweep: {done} of {points} points" if done < points else f"Sweep: {done} points"
        if rows:
            sizes = [row.bytes for row in rows]
            ops = ", ".join(dict.fromkeys(row.op for row in rows))
            head += f" ({ops}) from {format_size(min(sizes))} to {format_size(max(sizes))}"
        return "\n".join([head, *self.notes, *self.machine["caveats"]])


def restore(contents: archive.Archive) -> Sweep:
    """Rebuild a saved sweep, or raise KeyError, TypeError or ValueError."""
    machine, notes = dict(contents.details["machine"]), contents.details["notes"]
    for lines in (notes, machine["caveats"]):
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise TypeError("notes and caveats must be lists of text")
    columns: list[list[Any]] = []
    for name, kind in _TYPES.items():
        if name in Timing._field_defaults and name not in contents.arrays:
            columns.append([Timing._field_defaults[name]] * len(columns[0]))
            continue
        column = contents.arrays[name]
        if column.ndim != 1 or column.dtype.kind != np.dtype(kind).kind:
            raise TypeError(f"{name} must be a column of {kind.__name__}")
        columns.append(column.tolist())
    done, points = map(int, contents.details["progress"])
    sweep = Sweep(machine, points)
    sweep._add((Timing(*fields) for fields in zip(*columns, strict=True)), done)
    sweep.notes, sweep.finished = notes, True
    return sweep
