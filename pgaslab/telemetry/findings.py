"""What the checker found in a run, as plain data that is saved with it."""

from __future__ import annotations

from dataclasses import dataclass, field

from pgaslab.telemetry.places import Place
from pgaslab.units import counted


@dataclass(frozen=True)
class Stretch:
    """Bytes `low` to `high` of PE `owner`'s copy of an allocation."""

    allocation: int
    owner: int
    low: int
    high: int


@dataclass(frozen=True)
class Finding:
    """One mistake, however often and on however many PEs the run made it.

    `kind` is "race", "lock-order", "lock-owner" or "uninitialised". `pes` are the PEs that take
    part, `lines` where, and `places` the same with their files. `variable` is the array or the
    lock. `message` says all of that for one example, and ends with the `cure`.
    """

    kind: str
    message: str
    pes: list[int]
    variable: str
    lines: list[int]
    cure: str = ""
    places: list[Place] = field(default_factory=list)
    #: For the views: each PE and phase in which it happened, and the memory that it concerns.
    _phases: list[tuple[int, int]] = field(default_factory=list, compare=False)
    _stretches: list[Stretch] = field(default_factory=list, compare=False)

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"<Finding {self.kind}: {self.message}>"


@dataclass(frozen=True)
class Check:
    """The findings, and a sentence for each place where the checker could not see."""

    findings: list[Finding]
    unseen: list[str]

    def __str__(self) -> str:
        count = len(self.findings)
        if count:
            lines = [f"The checker found {counted(count, 'mistake')}:"]
        elif self.unseen:
            lines = ["The checker found no mistake in what it saw."]
        else:
            return "The checker saw every access, and found no mistake."
        for number, each in enumerate(self.findings, 1):
            lines.append(f"{number:3}. {each.kind.capitalize()}: {each.message}")
        if self.unseen:
            lines += ["It could not see everything:", *(f"   - {each}" for each in self.unseen)]
        return "\n".join(lines)
