"""Which of a lab's PEs can run at the same moment, and on which cores."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass

from pgaslab.host import binding, machine
from pgaslab.host.binding import Layout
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


def cores_of(layout: Layout, pes: Sequence[int]) -> int:
    """Count the cores that some PEs of one host have between them."""
    seats = [layout.seats[pe] for pe in pes]
    return len({core for seat in seats for core in seat.cores} or machine.cores())


def neighbours(layout: Layout) -> list[int]:
    """The PEs that share PE 0's memory."""
    if layout.emulated:
        raise ValueError(
            "On an emulated network the PEs share no memory. Restart the lab with emulate='none'."
        )
    return [pe for pe, seat in enumerate(layout.seats) if seat.host == layout.seats[0].host]


def choose_pes(layout: Layout, count: int, what: str) -> Participants:
    """Pick `count` of PE 0's neighbours. `what` names the measurement in a refusal."""
    pes = tuple(neighbours(layout)[:count])
    if len(pes) < count:
        raise ValueError(
            f"{what} needs {count} PEs on one host, and the lab has {len(pes)}. "
            f"`%pgas restart -n {count}` or lab.restart({count}) gives them."
        )
    available, cores = cores_of(layout, pes), tuple[int, ...]()
    if layout.bind == "none" and not layout.remote and binding.can_bind():
        # Two hardware threads of one core share its caches, and come last in this order.
        ordered = [
            min(each) for each in binding.share_out(set(layout.seats[0].cores), available, "core")
        ]
        # At random, so that a class on one server does not pile on to the first cores.
        chosen = random.SystemRandom().sample(
            ordered[: max(available // 2, count)], min(count, available)
        )
        cores = tuple(chosen[k % len(chosen)] for k in range(count))
    return Participants(pes, cores, available)
