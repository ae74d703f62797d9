"""What a run gave and recorded."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.errors import headline
from pgaslab.telemetry.findings import Finding
from pgaslab.telemetry.tables import Trace
from pgaslab.units import counted

if TYPE_CHECKING:
    import pandas as pd

    from pgaslab.analysis import Advice
    from pgaslab.views.source import Source


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One run of some code on every PE.

    `values`, `stdout` and `stderr` have one entry for each PE: the last expression's value, and
    the text that it printed. A value that is too large or cannot be pickled is a short
    description; that of a PE that failed is None. Of a flood of text, the middle is left out.
    `shake` is the seed, if the run was shaken.
    """

    values: list[Any]
    stdout: list[str]
    stderr: list[str]
    _trace: Trace
    _sources: dict[str, str]
    shake: int | None = None

    @property
    def seconds(self) -> float:
        """The time from the first PE's start to the last PE's end."""
        return self._trace.seconds

    @property
    def setup_seconds(self) -> float:
        """The time from the order to run until the first PE's start. It is not in `seconds`."""
        return self._trace.setup

    @property
    def error(self) -> str | None:
        """The kind and the message of the error that ended the run, or None if it succeeded."""
        return self._trace.error

    @property
    def traffic(self) -> NDArray[np.int64]:
        """`[i, j]`: the payload bytes that PE i's puts, gets and atomics moved to or from PE j.

        It is exact, traced or not.
        """
        return self._trace.traffic

    @property
    def collective_traffic(self) -> NDArray[np.int64]:
        """`[i, j]`: the payload bytes that PE j got from PE i in collectives, by whatever route.

        It is exact, traced or not. A reduction gives each PE every member's whole source.
        """
        if self._trace.collective_traffic is not None:
            return self._trace.collective_traffic
        warnings.warn(
            "This run was saved by a version that did not count collectives.", stacklevel=2
        )
        return np.zeros_like(self.traffic)

    @property
    def emulated(self) -> str:
        """The settings of the emulated network that shaped this run's times, if there was one."""
        return self._trace.emulated

    @property
    def dropped(self) -> int:
        """How many traced events did not fit in `events`."""
        return self._trace.dropped

    @property
    def checker_report(self) -> str:
        """What `%%spmd --check` shows: a heading, then a line for each finding. Else empty."""
        return "" if self._trace.check is None else str(self._trace.check)

    @property
    def findings(self) -> list[Finding]:
        """What `check=True` found: races first, each once however often it happened.

        Each has `kind` ("race", "lock-order", "lock-owner" or "uninitialised"), `message`, `pes`,
        `variable`, `lines` and `cure`. No findings means a clean run only if it is `complete`.
        """
        return [] if self._trace.check is None else list(self._trace.check.findings)

    @property
    def unseen(self) -> list[str]:
        """Where the checker could not see, and why: a sentence for each place."""
        check = self._trace.check
        return ["The run was not checked."] if check is None else list(check.unseen)

    @property
    def complete(self) -> bool:
        """Whether the run was checked and the checker saw everything. If not, see `unseen`."""
        return not self.unseen

    @cached_property
    def phases(self) -> pd.DataFrame:
        """A row for each PE and barrier: `phase, pe, line, start, arrive, leave`.

        The PE worked from `start` to `arrive` and waited until `leave`, in seconds from the
        run's start. The cell's own end has line 0. In the last phase of a failed run, `leave` is
        when the PE stopped, and so is `arrive` unless it was waiting at the barrier.
        """
        import pandas as pd

        from pgaslab.analysis.tables import close_open_phases, missing_phases

        columns = ("phase", "pe", "line", "start", "arrive", "leave")
        rows = close_open_phases(self._trace, self._trace.phases)
        table = pd.DataFrame({name: rows[name] for name in columns})
        table = table.sort_values(["phase", "pe"], ignore_index=True)
        return _noted(table, missing_phases(self._trace))

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each traced event, in the order in which they started.

        PE `pe` made the call `op` on `variable`, at `line` of `file`, from `start` to `end` in
        phase `phase`. It moved `bytes` at `offset` bytes into the allocation on PE `peer`, which
        is -1 where there is none. `allocation` is a number that tells arrays and locks of one name
        apart. The op "region" has its name as its `variable`.

        If events were `dropped`, a warning and the table's `attrs["notes"]` say so.
        """
        from pgaslab.analysis.tables import event_table, missing_events

        events = self._trace.events
        table = event_table(self._trace, events[np.argsort(events["start"], kind="stable")])
        return _noted(table, missing_events(self._trace))

    def profile(self, threshold: int | str | None = None) -> pd.DataFrame:
        """Where each PE's time went: `factor, op, variable, line, pe, count, bytes, seconds`.

        `factor` is "execution", "overhead", "bulk", "small", "sync", "local", "cache" or "io".
        Each PE's `seconds` add up to the run's. `notify` and `wait` split a "sync" row's seconds,
        `file` goes with `line`, and `region` is the name that `pgaslab.region` gave. Counts and
        bytes are exact, whatever was dropped; execution is placed on lines by sampling, and
        line 0 has the rest.

        A transfer of under `threshold` bytes is small; the default is measured. The table's
        `attrs` are `pes`, `setup_seconds`, `program_seconds`, `threshold`, `traced` and `notes`.
        """
        from pgaslab.analysis import profile

        return profile(self._trace, threshold)

    def advice(self) -> list[Advice]:
        """What cost time and what to change, largest first. A clean program has none.

        Each has `kind`, `message`, `pes` (those that cause it), `lines`, `seconds` and `cure`.
        """
        from pgaslab.analysis import advise

        return advise(self._trace, self._sources)

    def critical_path(self) -> pd.DataFrame:
        """The chain of work that set the run's length: `pe, start, end, work, via, file, line`.

        From `start`, when the PE of the row before did what its call `via` at `line` waits for,
        PE `pe` carried the run until `end`, with `work` seconds of its own work. Time without a
        core is left out in choosing the chain. If events were dropped, only barriers are followed.
        """
        from pgaslab.analysis import critical_path

        note = ""
        if self.dropped or self._trace.dropped_phases:
            note = "The trace is incomplete, so this path follows only the barriers that it kept."
        return _noted(critical_path(self._trace), note, stacklevel=3)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run to one file, for `pgaslab.load`. A failure leaves `path` as it was.

        Values that are numbers, text, bytes, arrays or containers of those are kept; any other
        becomes its description, with a warning.
        """
        from pgaslab.results.saved import save

        if unsaved := save(self, path):
            warnings.warn(
                f"{path} has only a description of the values of type {', '.join(sorted(unsaved))}"
                ". To keep them, return numbers, text, bytes, arrays or containers of those.",
                stacklevel=2,
            )

    def export(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write the run for another tool. Without `format`, the name's ending decides.

        "perfetto" (.json) is a timeline for ui.perfetto.dev, and "otf2" (.otf2) one for Vampir
        and its like. "csv" (.csv) is `events`, and "profile-csv" is `profile()`; both have each
        line's `source` too. What the run did not record is noted in the file, and dropped events
        draw a warning.
        """
        from pgaslab.results.export import export

        if dropped := export(self._trace, self._sources, path, format):
            warnings.warn(f"{path}: {dropped}", stacklevel=2)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page with the profile, the advice, the views and the output.

        It works offline, with nothing installed. A failure leaves `path` as it was.
        """
        from pgaslab.views import report

        report.write(path, repr(self)[1:-1], self._source().tables(), (self.stdout, self.stderr))

    def _source(self) -> Source:
        """What a view of the run reads. The views take a second to import, so they come late."""
        from pgaslab.views.source import Fixed, recorded

        return Fixed(recorded(self._trace, self._sources))

    def __repr__(self) -> str:
        label = counted(len(self.values), "PE")
        if self.emulated:
            label += f" ({self.emulated})"
        if self.shake is not None:
            label += f" (shaken with seed {self.shake})"
        figures = f"{self.seconds:.3g} s, {int(self.traffic.sum()):,} bytes moved"
        if self.dropped:
            figures += f", {counted(self.dropped, 'event')} dropped"
        if self.error:
            figures += f"; failed with {headline(self.error)}"
        return f"<Run on {label}: {figures}>"


def _noted(table: pd.DataFrame, note: str, stacklevel: int = 4) -> pd.DataFrame:
    """Have a table that lacks rows say so. The warning names the line that asked for it."""
    table.attrs["notes"] = [note] if note else []
    if note:
        warnings.warn(note, stacklevel=stacklevel)
    return table
