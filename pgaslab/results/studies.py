"""Two experiments on the machine itself: every pair of PEs, and the roofline."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from pgaslab.host.topology import UNKNOWN, Place
from pgaslab.results.experiment import Experiment, name_point
from pgaslab.results.run import Run
from pgaslab.units import counted, format_duration, format_number, format_size

#: The size whose time is the latency.
WORD = 8
PEAK = "peak"
_KERNEL = {"kernel": str, "at": str, "pes": int, "flops": float, "bytes": float, "seconds": float}


class Pairs(Experiment):
    """The result of `lab.pairs`: delivered puts between every two PEs. It shows as heat maps.

    `data` has a row for each sample: `origin`, `target`, `bytes`, `repeat`, `seconds` and `rate`.
    A time is half a round trip, so it stands for both directions, and each pair comes once.
    `summary()` has a row for each pair, and `places` one for each PE.
    """

    _chart = "pairs"

    @property
    def places(self) -> pd.DataFrame:
        """Where each PE was held, in the heat map's order: `pe, host, numa, cache, core, cpu`.

        `cache` and `core` are the first hardware thread that shares the PE's last cache, and its
        core. -1 is unknown.
        """
        places = self._places()
        hosts = list(dict.fromkeys(at.host for at in places.values()))
        pes = sorted(places, key=lambda pe: (hosts.index(places[pe].host), places[pe].order, pe))
        rows = [(pe, (at := places[pe]).host, at.numa, at.cache, at.core, at.cpu) for pe in pes]
        return pd.DataFrame(rows, columns=["pe", "host", "numa", "cache", "core", "cpu"])

    def summary(self) -> pd.DataFrame:
        """Give a row for each pair: `origin`, `target`, and the nearest thing that they `share`.

        `latency` is the median seconds of 8 bytes, and `rate` the GB/s of the large size. Each has
        the ends of its confidence interval, as `latency_low` and `rate_high`.
        """
        points, places, pair = self._medians(), self._places(), ["origin", "target"]
        points = points.reindex(columns=[*pair, "bytes", "seconds", "low", "high", *_RATES])
        names = {"seconds": "latency", "low": "latency_low", "high": "latency_high"}
        small = points[points["bytes"] == WORD][[*pair, *names]].rename(columns=names)
        table = small.merge(points[points["bytes"] != WORD][[*pair, *_RATES]], on=pair)
        shares = [
            "emulated network" if "emulated" in self.machine else places[a].shares_with(places[b])
            for a, b in table[pair].itertuples(index=False)
        ]
        table.insert(2, "share", shares)
        return table

    def _places(self) -> dict[int, Place]:
        return {
            int(pe): Place(str(host), int(cpu), int(core), int(numa), tuple(map(_pair, caches)))
            for pe, (host, cpu, core, numa, caches) in self._details["places"]
        }

    def _summary(self) -> str:
        if not self.finished or (table := self.summary()).empty:
            return super()._summary()
        if (table := table[~table["share"].isin(_ONE_CORE)]).empty:
            return "Every pair is on one core, so no data crossed."
        latency = _span(*map(format_duration, table["latency"].agg(["min", "max"])))
        rate = _span(*map(format_number, table["rate"].agg(["min", "max"])))
        size = format_size(int(self.points[-1]["bytes"]))
        return f"Delivered puts: {latency} for 8 B, and {rate} GB/s for {size}."

    def _notes(self) -> list[str]:
        places = self._places().values()
        cores = [(at.host, at.core) for at in places if at.core != UNKNOWN]
        note = "Between PEs on one core the data stays in its cache, so the headline omits them."
        shared = len(set(cores)) < len(cores) and "emulated" not in self.machine
        return [*super()._notes(), *([note] if shared else [])]

    def _check(self) -> None:
        repr(self)


class Roofline(Experiment):
    """The result of `lab.roofline`: memory's and arithmetic's limits, on 1 to all PEs.

    `data` has a row for each sample: `pes`, `loop`, `repeat`, `seconds` and `rate`. The rate is all
    the PEs' together: in GB/s, or in GFLOP/s for the loop "peak". `summary()` has the medians, and
    `roofs` the limits. `place` puts a kernel under the roofs, and `kernels` lists those.
    """

    _chart = "roofline"

    @property
    def roofs(self) -> pd.DataFrame:
        """A row for each number of `pes`: the best `bandwidth` of any loop, and the `peak`.

        They are in GB/s and GFLOP/s, and meet at `ridge` flops a byte.
        """
        data = self.data.reindex(columns=["pes", "loop", "rate"])
        best = {
            name: data[(data["loop"] == PEAK) == (name == PEAK)].groupby("pes")["rate"].max()
            for name in ("bandwidth", PEAK)
        }
        table = pd.DataFrame(best).rename_axis("pes").reset_index()
        return table.assign(ridge=table[PEAK] / table["bandwidth"])

    @property
    def kernels(self) -> pd.DataFrame:
        """A row for each point that has been placed: `kernel, at, pes, flops, bytes, seconds`.

        From those come its `intensity` in flops a byte, its `rate` and its `roof` in GFLOP/s, and
        whether that roof is the `bound` of "memory" or of "arithmetic".
        """
        table = pd.DataFrame(self._details["kernels"], columns=list(_KERNEL)).astype(_KERNEL)
        table["intensity"] = table["flops"] / table["bytes"]
        table["rate"] = table["flops"] / table["seconds"] / 1e9
        roofs = self.roofs.set_index("pes").loc[table["pes"]].reset_index()
        table["roof"] = (table["intensity"] * roofs["bandwidth"]).clip(upper=roofs[PEAK])
        table["bound"] = ["memory" if k else "arithmetic" for k in table["roof"] < roofs[PEAK]]
        return table

    def place(
        self,
        kernel: str,
        timed: Experiment | Run | float,
        *,
        flops: float | str,
        bytes: float | str | None = None,
        pes: int | None = None,
    ) -> Self:
        """Put a kernel of this name on the roofline, in place of any namesake, and give the chart.

        `timed` is an `Experiment`, a `Run` or seconds. `flops` and `bytes` count what all PEs
        together compute and move to or from memory in that time. Each is a number, or an expression
        of `np`, `npes` and the varied names; `bytes` is by default the experiment's own.
        `pes` says how many PEs ran: by default those of `timed`, or for seconds all.
        """
        if not isinstance(kernel, str):
            raise TypeError('place() takes a name first, as in place("dot", timed, flops=...).')
        counts, rows = self.roofs["pes"].tolist(), []
        for point, npes, seconds, moved in _timings(timed, max(counts, default=1)):
            npes = npes if pes is None else pes
            if npes not in counts:
                raise ValueError(
                    f"There is no roof for {npes} PEs, only for {', '.join(map(str, counts))}. "
                    f"lab.roofline(pes={npes}) measures one, on a lab that is large enough."
                )
            given = {"flops": flops, "bytes": moved if bytes is None else bytes, "timed": seconds}
            amounts = [_amount(k, each, {**point, "npes": npes}) for k, each in given.items()]
            rows.append([kernel, name_point(point), int(npes), *amounts])
        self._details["kernels"] = [k for k in self._details["kernels"] if k[0] != kernel] + rows
        return self

    def _samples(self) -> pd.DataFrame:
        """The `seconds` of a GB or a GFLOP, since two rooflines need not do the same work."""
        data = self.data.reindex(columns=[*self.names, "rate"])
        return data[self.names].assign(seconds=1 / data["rate"])

    def _summary(self) -> str:
        if not self.finished or (roofs := self.roofs).empty:
            return super()._summary()
        pes, bandwidth, peak, ridge = roofs.iloc[-1]
        return (
            f"On {counted(int(pes), 'PE')}: at best {format_number(bandwidth)} GB/s and "
            f"{format_number(peak)} GFLOP/s ({self._details['instructions']}, float64). "
            f"They meet at {format_number(ridge)} flops a byte."
        )

    def _notes(self) -> list[str]:
        kernels = self.kernels
        above = dict.fromkeys(kernels["kernel"][kernels["rate"] > _ABOVE * kernels["roof"]])
        note = (
            f"Above the roof: {', '.join(above)}. Then the data stayed in a cache, or the flops or "
            "bytes are miscounted."
        )
        return [*([note] if above else []), *super()._notes()]

    def _check(self) -> None:
        repr(self)


_ONE_CORE = ("hardware thread", "core")
_RATES = ["rate", "rate_low", "rate_high"]
#: A roof is itself measured, so a kernel may pass it by a little.
_ABOVE = 1.1


def _pair(numbers: Any) -> tuple[int, int]:
    first, second = map(int, numbers)
    return first, second


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _timings(timed: Any, all_pes: int) -> list[tuple[dict[str, Any], int, Any, float | None]]:
    """List each point with its number of PEs, its seconds, and its bytes if they are known."""
    if isinstance(timed, Run):
        # A kernel's report has the time without the set-up.
        return [({}, len(timed.values), getattr(timed.values[0], "seconds", timed.seconds), None)]
    if isinstance(timed, str) or not isinstance(timed, Experiment | Real):
        raise TypeError(f"timed is an Experiment, a Run or seconds, not {type(timed).__name__}.")
    if not isinstance(timed, Experiment):
        return [({}, all_pes, timed, None)]
    return [
        (
            {name: row[name] for name in timed.names},
            row["pes"] if "pes" in row else timed.machine["pes"],
            row["seconds"],
            row["rate"] * row["seconds"] * 1e9 if "rate" in row else None,
        )
        for row in timed._medians().to_dict("records")
    ]


def _amount(name: str, given: Any, variables: Mapping[str, Any]) -> float:
    if given is None:
        raise TypeError(f"place() needs {name}=, a number or an expression.")
    value = eval(given, {"np": np, **variables}) if isinstance(given, str) else given
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must come to a number above 0, not {value!r}.")
    return float(value)
