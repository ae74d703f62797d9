"""What a result says about the conditions that it was measured in."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil

from pgaslab.measure.driver import Group
from pgaslab.probes.cases import STEADY_SPREAD, is_steady
from pgaslab.results.curves import POINT
from pgaslab.results.samples import busy_caveat
from pgaslab.results.sweep import Sweep, Timing
from pgaslab.units import format_size

#: Other programs on this share of the cores take memory bandwidth, even if no PE has to wait.
_CROWDED = 0.3
#: The system counts CPU time in hundredths of a second.
_LONG_ENOUGH = 0.5


def _others_seconds() -> float:
    """Give the CPU time of all but this process and its descendants, from some fixed moment."""
    system, this = psutil.cpu_times(), psutil.Process()
    seconds = system.user + system.nice + system.system
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.Error):
            seconds -= sum(process.cpu_times()[:4])
    return float(seconds)


def caveats_of(rows: Sequence[Timing], others: float = 0.0) -> list[str]:
    """Say if PEs shared a core, if the machine was busy, and which points are not steady.

    `others` is the share of the machine's cores that other programs used meanwhile.
    """
    found = []
    if shared := [row for row in rows if row.shared_core]:
        pairs = {(min(row.origin, row.target), max(row.origin, row.target)) for row in shared}
        pair = min(pairs)
        who = f"PEs {pair[0]} and {pair[1]}" if len(pairs) == 1 and pair[0] >= 0 else "PEs"
        found.append(f"{who} shared a core, so they took turns and their data stayed in its cache")
    if busy := busy_caveat([row.stalled for row in rows if not row.shared_core]):
        found.append(busy)
    elif others > _CROWDED:
        found.append(f"the machine was busy: other programs used {others:.0%} of its cores")
    points: dict[tuple[object, ...], list[Timing]] = {}
    for row in rows:
        points.setdefault(tuple(getattr(row, name) for name in POINT), []).append(row)
    if unsteady := [each for each in points.values() if not is_steady([r.seconds for r in each])]:
        first, most = unsteady[0][0], max(map(len, unsteady))
        found.append(
            f"{len(unsteady)} of {len(points)} points did not settle: after {most} samples, the "
            f"spread is over {STEADY_SPREAD:.0%} (first: {first.op} of {format_size(first.bytes)})"
        )
    return found


def noting_conditions(groups: Sequence[Group[Timing]], sweep: Sweep) -> list[Group[Timing]]:
    """Have each group bring the sweep's caveats up to date, so that one cut short has them too."""
    standing = list(sweep.machine["caveats"])
    here = set(sweep.machine.get("hosts", ())) <= {os.uname().nodename}
    began, used = time.monotonic(), _others_seconds()

    def measure(group: Group[Timing]) -> list[Timing]:
        rows = list(group.measure())
        seconds, others = time.monotonic() - began, 0.0
        if here and seconds > _LONG_ENOUGH:
            others = (_others_seconds() - used) / seconds / (os.cpu_count() or 1)
        sweep.machine["caveats"] = standing + caveats_of([*sweep._rows, *rows], others)
        return rows

    return [replace(group, measure=partial(measure, group)) for group in groups]
