"""Holding each PE on one hardware thread, so that it has a place to be measured at."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pgaslab import shmem
from pgaslab.host import binding, topology
from pgaslab.telemetry.tables import CpuBinding

_before: list[set[int]] = []


def pin(bindings: Sequence[CpuBinding]) -> topology.Place:
    """PEs that may use the same cores share them out, as `bind="core"` would."""
    me = shmem.my_pe()
    if not binding.can_bind():
        return topology.Place(bindings[me].host)
    alike = [pe for pe, each in enumerate(bindings) if each == bindings[me]]
    _before.append(os.sched_getaffinity(0))
    [cpu] = binding.share_out(_before[0], len(alike), "core")[alike.index(me)]
    os.sched_setaffinity(0, {cpu})
    return topology.place_of(bindings[me].host, cpu)


def unpin() -> None:
    while _before:
        os.sched_setaffinity(0, _before.pop())
