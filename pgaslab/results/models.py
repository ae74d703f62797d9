"""The results of scaling studies, litmus trials and false sharing. Each draws itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pgaslab.display import Drawable
from pgaslab.models import laws
from pgaslab.models.memory import notation
from pgaslab.models.memory.machines import MODELS
from pgaslab.models.memory.program import Litmus
from pgaslab.results.experiment import Experiment
from pgaslab.results.run import Run

#: A fit that misses by more is not quoted. The laws know nothing of communication or caches.
POOR_FIT = 0.2
#: The columns of `Trials.data` that count the trials, as written and with fences.
COLUMNS = ("seen", "seen_fenced")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Drawable):
    """A table, `data`, with the `notes` that it must be read with. In a notebook it is a chart."""

    data: pd.DataFrame
    notes: list[str]

    def _summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        table = self.data.to_string(index=False, float_format="{:.4g}".format, na_rep="-")
        return "\n".join([self._summary(), table, *self.notes])


@dataclass(frozen=True, eq=False, repr=False)
class Scaling(Result):
    """How a program scales. In a notebook it shows as a plot and a table.

    `data` has a row for each number of `pes`: the median `seconds`, with the `fastest` and
    `slowest`; `speedup`; `efficiency`; `cost`, in PE-seconds; the `serial_fraction` that this
    point alone implies; whether it is `oversubscribed`, with more PEs than cores; and `joules`,
    if they could be read.

    `amdahl` and `gustafson` are the laws' fits to the points that are not oversubscribed, or None
    if those are under two. Each has `serial_fraction`, `limit`, `error` and `speedup(pes)`.
    Amdahl's is the one for a fixed problem, and Gustafson's for a `weak` study. `baseline` is the
    serial program's seconds, and `runs[pes]` the last `Run` of each size. `experiment` has every
    sample, to save or to compare. `figure` and `save(path)` are as a view's.
    """

    _chart = "scaling"

    weak: bool
    baseline: float | None
    amdahl: laws.Fit | None
    gustafson: laws.Fit | None
    runs: dict[int, Run]
    experiment: Experiment
    #: Those of the notes that are warnings.
    _warnings: list[str]

    def _summary(self) -> str:
        first = self.data["pes"].iloc[0]
        against = "one PE" if first == 1 else f"{first} PEs, taken to be ideal"
        if self.baseline is not None:
            against = f"a baseline of {self.baseline:.3g} s"
        words = f"{'Scaled speedup' if self.weak else 'Speedup'} is against {against}."
        if (fit := self.gustafson if self.weak else self.amdahl) is None:
            return words
        if fit.error > POOR_FIT:
            return f"{words} {fit.law}'s law does not fit: it misses a point by {fit.error:.0%}."
        if fit.serial_fraction == 1:
            return f"{words} More PEs gained nothing, so {fit.law}'s fit is all serial."
        limit = f", so speedup stays under {fit.limit:.3g}" if fit.limit < 1e6 else ""
        return f"{words} {fit.law}'s fit has a serial fraction of {fit.serial_fraction:.1%}{limit}."


@dataclass(frozen=True, eq=False, repr=False)
class FalseSharing(Result):
    """The cost of `pes` PEs adding to counters of their own, as the counters move apart.

    `data` has a row for each `spacing`, of which `padding` bytes are unused. Measured: the median
    `seconds` of one update, the `fastest` and `slowest` round, and the `slowdown` over the widest
    spacing. Modelled, for lines of `line_bytes` and PEs that take turns: the `invalidations` and
    bus `transactions` of one update. `figure` and `save(path)` are as a view's.
    """

    _chart = "false sharing"

    pes: int
    line_bytes: int

    def _summary(self) -> str:
        near, far = (self.data.iloc[k] for k in (0, -1))
        return (
            f"With {self.pes} PEs' counters {near['spacing']:.0f} bytes apart, an atomic add took "
            f"{near['slowdown']:.2g} times as long as at {far['spacing']:.0f} bytes."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Result):
    """What a `cpu` did with a litmus `program`.

    `data` has a row for each outcome that a model allows or that came: the program's `names`,
    each model's verdict on it as written, and the times that it was `seen`, and `seen_fenced`
    with a fence between every two accesses. Fenced, every model allows just what SC does.
    `notes` say what limits the result. `figure` and `save(path)` are as a view's.
    """

    _chart = "trials"

    program: Litmus
    cpu: str

    def count(self, outcome: Any = None, *, fenced: bool = False) -> int:
        """Count the trials that ended in an outcome such as "r0=0 r1=0". By default it is `ask`."""
        names, rows = self.program.names, self.data
        for name, value in notation.condition(self.program._or_asked(outcome), names).items():
            rows = rows[rows[name] == value]
        return int(rows[COLUMNS[bool(fenced)]].sum())

    @property
    def ruled_out(self) -> list[str]:
        """The models that forbid something which was seen. Trials can never prove the others."""
        return [m for m in MODELS if not self.data[m][self.data["seen"] > 0].all()]

    def _summary(self) -> str:
        plain, fenced = (int(self.data[column].sum()) for column in COLUMNS)
        words = [f"{plain:,} trials as written and {fenced:,} with fences, on {self.cpu}."]
        if self.program.ask:
            counts = f"{self.count():,} times, and {self.count(fenced=True):,} with fences"
            words.append(f"{notation.spelled(self.program.ask)} came {counts}.")
        if self.ruled_out:
            return " ".join([*words, f"So this CPU is not {' or '.join(self.ruled_out)}."])
        return " ".join([*words, "That rules out no model, and proves none."])
