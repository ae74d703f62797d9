"""`Advice`, and the words that its messages share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from pgaslab.telemetry.tables import Place, Trace
from pgaslab.units import format_duration


@dataclass(frozen=True)
class Advice:
    """One cause of lost time.

    `kind` is "imbalance", "critical-path", "lock", "small-transfers", "repeated-reads",
    "hot-spot", "false-sharing", "private-copy" or "layout". `pes` are the PEs that cause it,
    `lines` where, and `places` the same with their files. `seconds` estimates how much sooner the
    run could end without it. `message` says all of that and ends with the `cure`. For a layout,
    `block` is the block size to try.
    """

    kind: str
    message: str
    pes: list[int]
    lines: list[int]
    seconds: float
    cure: str = ""
    variable: str = ""
    places: list[Place] = field(default_factory=list)
    block: int | tuple[int, ...] | None = None

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"<Advice {self.kind}, {format_duration(self.seconds)}: {self.message}>"


def advice(
    kind: str,
    seconds: float,
    pes: Iterable[int],
    places: list[Place],
    problem: str,
    cure: str,
    variable: str = "",
) -> Advice:
    lines = list(dict.fromkeys(place.line for place in places))
    pes = sorted({int(pe) for pe in pes})
    return Advice(kind, f"{problem} {cure}", pes, lines, float(seconds), cure, variable, places)


def places_of(trace: Trace, pairs: Iterable[tuple[int, int]]) -> list[Place]:
    """Turn (file, line) pairs into places, each once."""
    return [Place(trace.files[file], int(line)) for file, line in dict.fromkeys(pairs) if line]


def name_places(places: list[Place]) -> str:
    """Give " (cell 5, lines 3, 4)", or nothing for no places."""
    files: dict[str, list[Place]] = {}
    for place in places:
        files.setdefault(place.file, []).append(place)
    parts = []
    for first, *rest in files.values():
        head = str(first).rpartition(" line ")[0]
        lines = ", ".join(map(str, sorted(place.line for place in (first, *rest))))
        parts.append(f"{head} {'lines' if rest else 'line'} {lines}")
    return f" ({'; '.join(parts)})" if parts else ""


def name_variable(trace: Trace, allocation: int) -> str:
    block = trace.allocations.get(allocation)
    return block.array.name if block else ""


def quoted(name: str, otherwise: str = "an array") -> str:
    return f"`{name}`" if name else otherwise
