"""Pinning a host's PEs to cores, and saying where they run."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from pgaslab.markup import text_table
from pgaslab.telemetry.tables import CpuBinding, Trace, group_pes, name_pes

BINDINGS = ("core", "socket", "none")
_MOST_ROWS = 32
SYSTEM = Path("/sys/devices/system")


@dataclass(frozen=True)
class JobMap:
    """Where a lab's PEs run and what connects them, which every measurement must state."""

    bindings: tuple[CpuBinding, ...] = ()
    bind: str = "none"
    caveats: tuple[str, ...] = ()
    #: Whether MPI carries data between some of the PEs.
    mpi: bool = False
    emulated: str = ""

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(binding.host for binding in self.bindings))

    @property
    def remote(self) -> bool:
        return self.hosts not in ([], [os.uname().nodename])

    def phrase(self) -> str:
        """Words to follow "4 PEs". There are none for a plain lab on this machine."""
        if self.emulated:
            return f" ({self.emulated})"
        return f" on {name_hosts(self.hosts)}" if self.remote else ""

    def stamp(self, trace: Trace) -> Trace:
        return replace(trace, bindings=self.bindings, emulated=self.emulated)


def name_hosts(names: Sequence[str]) -> str:
    distinct = dict.fromkeys(names)
    return ", ".join(distinct) if len(distinct) <= 4 else f"{len(distinct)} hosts"


def _ranges(numbers: Sequence[int]) -> str:
    return name_pes(numbers).partition(" ")[2] or "?"


def describe_binding(binding: CpuBinding) -> str:
    """Say "node1, core 3, NUMA 0", as far as that is known."""
    parts = [binding.host]
    if binding.cores:
        parts.append(f"{'cores' if len(binding.cores) > 1 else 'core'} {_ranges(binding.cores)}")
    if binding.numa:
        parts.append(f"NUMA {_ranges(binding.numa)}")
    return ", ".join(parts)


def _by_host(bindings: Sequence[CpuBinding]) -> dict[str, list[int]]:
    return group_pes({pe: each.host for pe, each in enumerate(bindings)})


def _together(bindings: Sequence[CpuBinding], pes: Sequence[int]) -> CpuBinding:
    cores, numa = ({k for pe in pes for k in getattr(bindings[pe], f)} for f in ("cores", "numa"))
    return CpuBinding(bindings[pes[0]].host, tuple(sorted(cores)), tuple(sorted(numa)))


def describe_bindings(bindings: Sequence[CpuBinding]) -> str:
    """Say in one line which PEs each host has, and on which cores."""
    groups = list(_by_host(bindings).values())
    parts = [
        f"{name_pes(pes)} on host {describe_binding(_together(bindings, pes))}."
        for pes in groups[:6]
    ]
    if len(groups) > 6:
        parts.append(f"And {len(groups) - 6} more hosts.")
    return " ".join(parts)


def table_of(bindings: Sequence[CpuBinding], pids: Sequence[int]) -> str:
    """Lay out a row for each PE; for many PEs, a row for each host."""
    many = len(bindings) > _MOST_ROWS
    groups = _by_host(bindings).values() if many else [[pe] for pe in range(len(bindings))]
    rows = [("PE", "host", "core", "NUMA node", "process")]
    for pes in groups:
        at, process = _together(bindings, pes), f"{pids[pes[0]]}{', ...' if len(pes) > 1 else ''}"
        rows.append((_ranges(pes), at.host, _ranges(at.cores), _ranges(at.numa), process))
    return textwrap.indent(text_table(rows), "  ")


def can_bind() -> bool:
    return hasattr(os, "sched_setaffinity")


def bind_processes(
    host: str, pids: Sequence[int], bind: str, system: Path = SYSTEM
) -> list[CpuBinding]:
    """Pin the processes of this machine as `bind` says, and give their bindings.

    Only a PE's main thread is pinned, with the threads that it starts later. So MPI's progress
    thread does not have to take turns with it.
    """
    if not can_bind():
        return [CpuBinding(host, (), ())] * len(pids)
    if bind != "none":
        allowed = set().union(*map(os.sched_getaffinity, pids))
        for pid, cores in zip(pids, share_out(allowed, len(pids), bind, system), strict=True):
            os.sched_setaffinity(pid, cores)
    nodes = {
        int(node.name[4:]): read_numbers(node / "cpulist") for node in system.glob("node/node*")
    }
    masks = map(os.sched_getaffinity, pids)
    return [
        CpuBinding(host, tuple(sorted(mask)), tuple(k for k in sorted(nodes) if nodes[k] & mask))
        for mask in masks
    ]


def share_out(allowed: set[int], n: int, bind: str, system: Path = SYSTEM) -> list[set[int]]:
    """Give each of `n` PEs its CPUs. Neighbours stay close, and too many PEs go round again."""
    topology = {cpu: system / f"cpu/cpu{cpu}/topology" for cpu in sorted(allowed)}
    sockets = {
        cpu: min(read_numbers(path / "physical_package_id"), default=0)
        for cpu, path in topology.items()
    }
    if bind == "socket":
        ordered = sorted(allowed, key=sockets.__getitem__)
        groups = [set(cpus) for _, cpus in groupby(ordered, sockets.__getitem__)]
        return [groups[pe * len(groups) // n] for pe in range(n)]

    def preference(cpu: int) -> tuple[int, int, int]:
        """A core's second hardware thread is used only when every core has a PE."""
        siblings = read_numbers(topology[cpu] / "thread_siblings_list") & allowed
        return sum(other < cpu for other in siblings), sockets[cpu], cpu

    ordered = sorted(allowed, key=preference)
    return [{ordered[pe % len(ordered)]} for pe in range(n)]


def read_numbers(path: Path) -> set[int]:
    """Read the kernel's "0-3,8"."""
    try:
        ranges = [part.split("-") for part in path.read_text().strip().split(",") if part]
        return {k for ends in ranges for k in range(int(ends[0]), int(ends[-1]) + 1)}
    except (OSError, ValueError):
        return set()
