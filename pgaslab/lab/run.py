"""What a run gave and recorded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.records import Op
from pgaslab.telemetry.tables import Trace

if TYPE_CHECKING:
    import pandas as pd


class Description(str):
    """Stands in for a value that could not be brought from its PE."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One run of some code on every PE.

    `values`, `stdout` and `stderr` have one entry for each PE: the last expression's value, and
    the text that it printed. A value that is too large or cannot be pickled is a short
    description; that of a PE that failed is None. Of a flood of text, the middle is left out.
    """

    values: list[Any]
    stdout: list[str]
    stderr: list[str]
    _trace: Trace
    _sources: dict[str, str]

    @property
    def seconds(self) -> float:
        """The time from the first PE's start to the last PE's end."""
        return self._trace.seconds

    @property
    def traffic(self) -> NDArray[np.int64]:
        """`[i, j]`: the payload bytes that PE i's puts, gets and atomics moved to or from PE j.

        It is exact, traced or not.
        """
        return self._trace.traffic

    @property
    def emulated(self) -> str:
        """The settings of the emulated network that shaped this run's times, if there was one."""
        return self._trace.emulated

    @property
    def dropped(self) -> int:
        """How many traced events did not fit in `events`."""
        return self._trace.dropped

    @cached_property
    def phases(self) -> pd.DataFrame:
        """A row for each PE and barrier: `phase, pe, line, start, arrive, leave`.

        The PE worked from `start` to `arrive` and waited until `leave`, in seconds from the
        run's start. The cell's own end has line 0.
        """
        import pandas as pd

        columns = ("phase", "pe", "line", "start", "arrive", "leave")
        table = pd.DataFrame({name: self._trace.phases[name] for name in columns})
        return table.sort_values(["phase", "pe"], ignore_index=True)

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each traced event, in the order in which they started.

        PE `pe` made the call `op` on `variable`, at `line` of `file`, from `start` to `end` in
        phase `phase`. It moved `bytes` at `offset` bytes into the allocation on PE `peer`, which
        is -1 where there is none.
        """
        import pandas as pd

        trace = self._trace
        events = trace.events[np.argsort(trace.events["start"], kind="stable")]
        variables = {key: block.array.name for key, block in trace.allocations.items()}

        def numbers(field: str) -> NDArray[np.int64]:
            return events[field].astype(np.int64)

        return pd.DataFrame(
            {
                "pe": numbers("pe"),
                "op": _named(events["op"], {int(op): op.name.lower() for op in Op}),
                "peer": numbers("peer"),
                "variable": _named(events["allocation"], variables),
                "offset": numbers("offset"),
                "bytes": numbers("nbytes"),
                "start": events["start"],
                "end": events["end"],
                "phase": numbers("phase"),
                "file": _named(events["file"], dict(enumerate(trace.files))),
                "line": numbers("line"),
            }
        )

    def __repr__(self) -> str:
        n = len(self.values)
        moved = int(self.traffic.sum())
        label = f" ({self.emulated})" * bool(self.emulated)
        return (
            f"<Run on {n} PE{'s' * (n != 1)}{label}: {self.seconds:.3g} s, {moved:,} bytes moved>"
        )


def _named(keys: NDArray[Any], names: dict[int, str]) -> NDArray[Any]:
    distinct, where = np.unique(keys, return_inverse=True)
    return np.array([names.get(int(key), "") for key in distinct], dtype=object)[where]
