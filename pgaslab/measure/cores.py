"""Which of a lab's PEs can run at the same moment, and on which cores."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pgaslab.host import binding, machine
from pgaslab.host.binding import JobMap
from pgaslab.units import counted


@dataclass(frozen=True)
class Participants:
    """The PEs that take part, a core for each if they are to be pinned, and how many they share."""

    pes: tuple[int, ...]
    cores: tuple[int, ...]
    available: int

    @property
    def oversubscribed(self) -> bool:
        return len(self.pes) > self.available

    @property
    def oversubscription(self) -> str:
        return f"{len(self.pes)} PEs share {counted(self.available, 'core')}"


def cores_of(job_map: JobMap, pes: Sequence[int]) -> int:
    """Count the cores that some PEs of one host have between them."""
    bindings = [job_map.bindings[pe] for pe in pes]
    return len({core for each in bindings for core in each.cores} or machine.cores())


def oversubscribed(job_map: JobMap) -> bool:
    """Tell whether some host has more PEs than hardware threads, or than its CPU quota."""
    quota = math.inf if job_map.remote else max(machine.usable_cores(), 1)
    groups = [
        [k for k, at in enumerate(job_map.bindings) if at.host == host] for host in job_map.hosts
    ]
    return any(len(pes) > min(cores_of(job_map, pes), quota) for pes in groups)


def most_on_a_host(job_map: JobMap) -> int:
    return max(Counter(at.host for at in job_map.bindings).values())


def neighbours(job_map: JobMap) -> list[int]:
    """The PEs that share PE 0's memory."""
    if job_map.emulated:
        raise ValueError(
            "On an emulated network the PEs share no memory. Restart the lab with emulate='none'."
        )
    return [pe for pe, each in enumerate(job_map.bindings) if each.host == job_map.bindings[0].host]


def choose_pes(job_map: JobMap, count: int, what: str) -> Participants:
    """Pick `count` of PE 0's neighbours. `what` names the measurement in a refusal."""
    pes = tuple(neighbours(job_map)[:count])
    if len(pes) < count:
        raise ValueError(
            f"{what} needs {count} PEs on one host, and the lab has {len(pes)}. "
            f"`%pgas restart -n {count}` or lab.restart({count}) gives them."
        )
    available, cores = cores_of(job_map, pes), tuple[int, ...]()
    if job_map.bind == "none" and not job_map.remote and binding.can_bind():
        # Two hardware threads of one core share its caches, and come last in this order.
        ordered = [
            min(each)
            for each in binding.share_out(set(job_map.bindings[0].cores), available, "core")
        ]
        # At random, so that a class on one server does not pile on to the first cores.
        chosen = random.SystemRandom().sample(
            ordered[: max(available // 2, count)], min(count, available)
        )
        cores = tuple(chosen[k % len(chosen)] for k in range(count))
    return Participants(pes, cores, available)
