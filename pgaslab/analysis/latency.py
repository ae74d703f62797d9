"""The latency curve, which says what a small transfer is: one that costs much what a word does."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.host.network import Network, parse_network
from pgaslab.telemetry.tables import Curve, Trace

_MIN_THRESHOLD = 16
#: What a sweep's latency has beyond this is the network's, which a trace times by itself.
_LONGEST_CALL = 1e-6


def fit(seconds: Mapping[int, float]) -> Curve | None:
    """Read a curve off the time of each size, if they run from a few words to where time doubles.

    The threshold is the power of two nearest to the size that takes twice the least time.
    """
    sizes = sorted(seconds)
    if not sizes or sizes[0] > 64:
        return None
    # Noise only adds time, and no size is slower than a larger one.
    times = np.minimum.accumulate([seconds[size] for size in reversed(sizes)])[::-1]
    if not 0 < 2 * times[0] <= times[-1]:
        return None
    size = np.interp(2 * times[0], times, sizes)
    return Curve(float(times[0]), max(2 ** round(np.log2(size)), _MIN_THRESHOLD))


def of_sweep(samples: pd.DataFrame, machine: Mapping[str, Any]) -> Curve | None:
    """Read a curve off those of a sweep's samples that time the origin's own call from Python.

    A delivered put includes the target's answer, and on one host a delivered get a cache miss that
    a program need not pay. Over a network a get costs the same by any method.
    """
    rows = samples[samples["op"].isin(["put", "get"]) & (samples["loop"] == "python")]
    rows = rows[(rows["stride"] == 1) & (rows["pairs"] == 1)]
    hosts = dict(enumerate(machine.get("hosts", ())))
    far = (rows["origin"].map(hosts.get) != rows["target"].map(hosts.get)) if hosts else False
    rows = rows[
        (rows["buffers"] != "delivered") | ((rows["op"] == "get") & (far | ("emulated" in machine)))
    ]
    return fit(dict(rows.groupby("bytes")["seconds"].median()))


@functools.cache
def _of_this_machine() -> Curve:
    """Time copies from Python, which is what a put between the PEs of one host is."""
    source, target = np.ones(1 << 18, "u1"), np.ones(1 << 18, "u1")
    seconds = {1 << k: np.inf for k in range(3, 19)}
    for size in [*seconds] * 5:
        here, there, calls = source[:size], target[:size], range(4 if size > 1 << 14 else 32)
        start = time.perf_counter()
        for _ in calls:
            there[...] = here
        seconds[size] = min(seconds[size], (time.perf_counter() - start) / len(calls))
    return fit(seconds) or Curve(seconds[8], 1 << 18)


def curve_of(trace: Trace) -> Curve:
    """Give the curve that was measured for a run's lab, or else measure one, once."""
    return trace.curve or _of_this_machine()


@dataclass(frozen=True)
class Link:
    """A transfer takes `latency`, of which `call` is Python's, and `byte_seconds` for each byte."""

    call: float
    latency: float
    byte_seconds: float

    @property
    def threshold(self) -> int:
        """The power of two nearest to the size that takes twice as long as a word."""
        return int(max(2 ** round(np.log2(self.latency / self.byte_seconds)), _MIN_THRESHOLD))


def link_of(trace: Trace) -> Link:
    """Say what a run's transfers cost from start to completion, on its emulated network too."""
    curve, network = curve_of(trace), Network()
    if trace.emulated:
        settings = trace.emulated.partition(": ")[2].split(", ")
        network = parse_network(dict(each.split(" ", 1) for each in settings))
    call = min(curve.latency, _LONGEST_CALL)
    byte_seconds = max(curve.latency / curve.threshold, 1 / network.bandwidth)
    return Link(call, max(curve.latency, call + network.latency), byte_seconds)


def across_network(trace: Trace) -> NDArray[np.bool_]:
    """Tell for each two PEs whether a network lies between them, be it an emulated one."""
    hosts = np.array([each.host for each in trace.bindings] or [""] * len(trace.traffic))
    hosts = np.arange(len(hosts)) if trace.emulated else hosts
    return np.asarray(hosts[:, None] != hosts)
