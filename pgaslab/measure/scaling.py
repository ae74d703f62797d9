"""`pgaslab.scaling`: one program, timed on labs of several sizes."""

from __future__ import annotations

import math
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from pgaslab.display import notebook_shell
from pgaslab.engine.pickling import main_namespace
from pgaslab.errors import PgasError
from pgaslab.host import energy, machine
from pgaslab.host.binding import Layout
from pgaslab.lab import Lab, orders
from pgaslab.lab.job import Order
from pgaslab.lab.options import plan_of, updated
from pgaslab.lab.reports import KEPT, lines, nearest, without_frames
from pgaslab.lab.screen import Screen
from pgaslab.measure.cores import cores_of
from pgaslab.models import laws
from pgaslab.results.experiments import Result, sentences, whole, wholes
from pgaslab.results.run import Run

Code = str | Callable[[], Any]
#: A fit that misses by more is not quoted. The laws know nothing of communication or caches.
POOR_FIT = 0.2
#: PEs that waited for a core for more of their time than this share, and these seconds, are noted.
_STARVED_SHARE, _STARVED_SECONDS = 0.2, 0.01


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
    serial program's seconds, and `runs[pes]` the last `Run` of each size. `figure` and
    `save(path)` are as a view's.
    """

    weak: bool
    baseline: float | None
    amdahl: laws.Fit | None
    gustafson: laws.Fit | None
    runs: dict[int, Run]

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
        limit = f", so speedup stays under {fit.limit:.3g}" * (fit.limit < 1e6)
        return f"{words} {fit.law}'s fit has a serial fraction of {fit.serial_fraction:.1%}{limit}."


def scaling(
    code: Code,
    *,
    pes: int | Iterable[int] | None = None,
    repeats: int = 3,
    setup: Code | None = None,
    push: Mapping[str, Any] | str | Iterable[str] | None = None,
    weak: bool = False,
    baseline: Code | float | None = None,
    timeout: float | None = None,
    shell_setup: str | Iterable[str] | None = None,
    **lab_options: Any,
) -> Scaling:
    """Time `code`, source text or a function, on a fresh lab of each size in `pes`.

    Each lab gets `push` (a dict, or the names of the notebook's variables), runs `setup` once,
    and runs `code` once to warm up and compile. None of that is timed. Then `code` is timed
    `repeats` times, untraced; what it prints is kept in the result's `runs`. If its value is the
    report of one of `pgaslab.kernels`, the kernel's own time counts.

    `pes` is by default 1, 2, 4 and so on up to this machine's cores. With `weak`, the code is to
    do `npes` times the work of one PE, and speedup is scaled to match.

    `baseline` is the best serial program, which is timed likewise on one PE, or its seconds.
    For `weak`, it does one PE's work. Without it, speedup is against the smallest lab.

    `timeout` limits each run. `lab_options` go to `Lab`, and `shell_setup` is `Lab`'s `setup`.
    The lab that the magics use is left alone.
    """
    sizes, repeats = _usual() if pes is None else wholes("pes", pes), whole("repeats", repeats)
    options = _checked(lab_options | {"setup": shell_setup}, sizes)
    timed = orders.for_code(code, (), False, timeout)
    ready = None if setup is None else orders.for_code(setup, (), False, timeout)
    bench = _Bench(options, _names(push), ready, repeats)
    serial = _baseline(baseline, timeout)
    try:
        if isinstance(serial, Order):
            serial = bench.time(serial, 1, "the baseline")[0]["seconds"]
        points = [bench.time(timed, n, f"{n} PE{'s' * (n > 1)}") for n in sizes]
    finally:
        bench.screen.status("")

    times = pd.DataFrame([row for row, _ in points])
    figures = laws.figures(sizes, times["seconds"], bool(weak), serial)
    data = pd.concat([times.iloc[:, :4], figures, times.iloc[:, 4:]], axis=1)
    if not (data["joules"] > 0).any():
        del data["joules"]
    fair = data[~data["oversubscribed"]]
    fits = [laws.fit(law, fair["pes"], fair["speedup"]) for law in ("Amdahl", "Gustafson")]
    runs = {n: run for n, (_, run) in zip(sizes, points, strict=True)}
    notes = [*_notes(data, bench.own_times), *_busy(fair["pes"], runs), *dict.fromkeys(bench.notes)]
    return Scaling(data, notes, bool(weak), serial, fits[0], fits[1], runs)


def _usual() -> list[int]:
    most = min(max(int(machine.usable_cores()), 2), machine.max_pes())
    return sorted({most, *(1 << k for k in range(most.bit_length()))})


def _checked(options: dict[str, Any], sizes: list[int]) -> dict[str, Any]:
    """Refuse now what the last of the labs would refuse much later."""
    if "n" in options:
        raise TypeError("scaling() takes pes=[1, 2, 4] in place of n.")
    if options.get("client") is not None:
        raise ValueError(
            "scaling() starts a lab of each size, so it cannot use a client's engines."
        )
    for n in sizes:
        plan_of(updated({}, {**options, "n": n}))
    return options


def _names(push: Any) -> dict[str, Any]:
    if push is None or isinstance(push, Mapping):
        return dict(push or {})
    names = push.replace(",", " ").split() if isinstance(push, str) else push
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise TypeError("push is a dict such as {'size': 100}, or the names of variables.")
    known = main_namespace()
    for name in (name for name in names if name not in known):
        raise NameError(f"push: the notebook has no {name!r}.{nearest(name, known)}")
    return {name: known[name] for name in names}


def _baseline(given: Any, timeout: float | None) -> Order | float | None:
    if given is None:
        return None
    if isinstance(given, str) or callable(given):
        return orders.for_code(given, (), False, timeout)
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise ValueError(f"baseline is a serial program, or its time in seconds, not {given!r}.")
    return float(given)


class _Bench:
    """Times programs, each on a lab of its own, and gathers what must be said of the times."""

    def __init__(
        self, options: dict[str, Any], names: dict[str, Any], setup: Order | None, repeats: int
    ) -> None:
        self._options, self._names, self._setup, self._repeats = options, names, setup, repeats
        self.screen = Screen()
        self.notes: list[str] = []
        self.own_times = False

    def time(self, order: Order, n: int, label: str) -> tuple[dict[str, Any], Run]:
        if notebook_shell() is not None:
            self.screen.status(f"Timing {label}...")
        with Lab(n, **self._options) as lab:
            layout = lab._conductor.layout
            try:
                if self._names:
                    lab.push(**self._names)
                if self._setup is not None:
                    self._run(lab, self._setup)
                rounds = [self._run(lab, order) for _ in range(1 + self._repeats)][1:]
            except PgasError as error:
                where = f"This was in scaling(), for {label}. That lab has been stopped."
                error.args = (lines(str(error).replace(KEPT, ""), where),)
                raise without_frames(error) from None
        seconds = [self._seconds(run, label) for run, _ in rounds]
        self.notes += sentences([layout.emulated])
        self.notes += sentences(text for text in layout.caveats if "quota" in text)
        row = {
            "pes": n,
            "seconds": statistics.median(seconds),
            "fastest": min(seconds),
            "slowest": max(seconds),
            "oversubscribed": _oversubscribed(layout),
            # This machine's counters know nothing of other hosts.
            "joules": math.nan if layout.remote else statistics.median(j for _, j in rounds),
        }
        return row, rounds[-1][0]

    def _run(self, lab: Lab, order: Order) -> tuple[Run, float]:
        meter = energy.Meter()
        future = lab._submit(order)
        while not wait([future], energy.LOOK_SECONDS).done:
            meter.joules()
        joules = meter.joules()
        self.notes += sentences([meter.trouble])
        return future.result(), joules

    def _seconds(self, run: Run, label: str) -> float:
        # Unpickling a kernel's report imports its module.
        kernels, report = sys.modules.get("pgaslab.kernels.report"), run.values[0]
        if kernels is None or not isinstance(report, kernels.Report):
            return run.seconds
        if not report.verified:
            raise RuntimeError(f"The {report.kernel} kernel got a wrong answer for {label}.")
        self.own_times = True
        return float(report.seconds)


def _oversubscribed(layout: Layout) -> bool:
    quota = math.inf if layout.remote else max(machine.usable_cores(), 1)
    groups = [[k for k, at in enumerate(layout.seats) if at.host == host] for host in layout.hosts]
    return any(len(pes) > min(cores_of(layout, pes), quota) for pes in groups)


def _busy(sizes: Iterable[int], runs: dict[int, Run]) -> list[str]:
    """Other programs may have had the cores, which would look like poor scaling."""
    starved = []
    for n in sizes:
        rows = runs[n].profile()
        lost, total = rows["seconds"][rows["op"] == "preempted"].sum(), rows["seconds"].sum()
        if lost > max(_STARVED_SHARE * total, _STARVED_SECONDS):
            starved.append(f"{lost / total:.0%} of their time on {n}")
    note = f"The machine was busy: PEs waited for a core for {', '.join(starved)}. Measure again."
    return [note] * bool(starved)


def _notes(data: pd.DataFrame, own_times: bool) -> list[str]:
    notes, crowded = [], data["pes"][data["oversubscribed"]].tolist()
    if crowded:
        notes.append(
            f"With {', '.join(map(str, crowded))} PEs there are more PEs than cores. They take "
            "turns, so those points say little about the program, and the fit leaves them out."
        )
    if (fair := len(data) - len(crowded)) < 3:
        notes.append(
            "A fit needs two points with a core for each PE."
            if fair < 2
            else "The fit has only two points, so it cannot show whether the law holds."
        )
    if own_times:
        notes.append("Times are the kernel's own, without its set-up and checking.")
    if "joules" in data:
        notes.append(
            "Joules are those of the whole machine's processors and memory, over the whole of a "
            "run, whatever else was running."
        )
    return notes
