"""`Lab.false_sharing`: what it costs that counters share a cache line, measured and modelled."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.measure.arguments import whole, wholes
from pgaslab.measure.cores import choose_pes, cores_of, neighbours
from pgaslab.measure.driver import Group, drive
from pgaslab.measure.runner import Runner
from pgaslab.models.coherence.replay import LINE_SIZES, mesi
from pgaslab.probes.counters import WORD, time_counters
from pgaslab.results.models import FalseSharing

MAX_SPACING = 1 << 20
_MODELLED_UPDATES = 1000
#: A PE that starts late or lacks a core for more than this share of a round spoils it.
_SLACK = 0.2
_LINE_SIZE = Path("/sys/devices/system/cpu/cpu0/cache/index0/coherency_line_size")


def _line_bytes() -> int:
    try:
        size = int(_LINE_SIZE.read_text())
    except (OSError, ValueError):
        return 64
    return size if size in LINE_SIZES else 64


def measure(
    runner: Runner, spacings: Any, pes: Any, updates: Any, repeats: Any, line_bytes: int | None
) -> FalseSharing:
    """Do the work of `Lab.false_sharing`."""
    spacings = wholes("spacings", spacings, WORD)
    updates, repeats = whole("updates", updates), whole("repeats", repeats)
    if wrong := [k for k in spacings if k % WORD or k > MAX_SPACING]:
        raise ValueError(f"A spacing is a multiple of 8 bytes, up to 1 MiB, not {wrong[0]}.")
    job_map = runner.job_map
    if job_map.mpi:
        raise ValueError(
            "False sharing is between the cores of one host, and this lab spans several. "
            "Measure it on a lab of one host."
        )
    if pes is None:
        near = neighbours(job_map)
        pes = max(min(len(near), cores_of(job_map, near)), 2)
    participants = choose_pes(job_map, whole("pes", pes, 2), "False sharing")
    count, line_bytes = len(participants.pes), _line_bytes() if line_bytes is None else line_bytes
    turns = [k % count for k in range(count * max(_MODELLED_UPDATES // count, 100))]
    models = [
        mesi([(pe, "write", f"c[{pe * k // WORD}]") for pe in turns], line_bytes=line_bytes)
        for k in spacings
    ]
    where = (participants.pes, participants.cores, participants.oversubscribed)
    sample = partial(runner.call, time_counters, *where, spacings, updates, repeats)
    times = drive([Group("spacings", len(spacings), sample)])
    rounds, together = clean_rounds(np.array([times[pe] for pe in participants.pes]))
    rounds /= updates
    seconds = np.nanmedian(rounds, axis=0)
    data = pd.DataFrame(
        {
            "spacing": spacings,
            "padding": [spacing - WORD for spacing in spacings],
            "seconds": seconds,
            "fastest": np.nanmin(rounds, axis=0),
            "slowest": np.nanmax(rounds, axis=0),
            "slowdown": seconds / seconds[-1],
            "invalidations": [model.invalidations / len(turns) for model in models],
            "transactions": [model.transactions / len(turns) for model in models],
        }
    )
    notes = []
    if participants.oversubscribed:
        notes.append(
            f"{participants.oversubscription}. PEs on one core share its cache, "
            "which hides the cost."
        )
    elif not together:
        notes.append(
            "At some spacings the PEs never ran side by side, which hides the cost. "
            "The machine may be busy, or `updates` too few."
        )
    return FalseSharing(data, notes, count, line_bytes)


def clean_rounds(times: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """Give the slowest PE's seconds by round and spacing, from each PE's `time_counters`.

    A round in which a PE began late or lost its core is NaN, unless the spacing has no other.
    Also tell whether every spacing had a clean round.
    """
    began, seconds, on_core = np.moveaxis(times, -1, 0)
    prompt = np.ptp(began, axis=0) < _SLACK * seconds.min(axis=0)
    clean = prompt & (on_core > (1 - _SLACK) * seconds).all(axis=0)
    some = clean.any(axis=0)
    return np.where(clean | ~some, seconds.max(axis=0), np.nan), bool(some.all())
