"""Which cases a benchmark times, and which of them take turns with each other."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

from pgaslab.host.binding import JobMap
from pgaslab.measure.options import Options, read_options, refuse_unmet
from pgaslab.measure.sweep import refuse_routines_across_hosts, with_pairs
from pgaslab.probes.cases import ATOMICS, COLLECTIVES, COMPILED, Case

OPS = ("put", "get", "put_nbi", "copy", "pingpong", *ATOMICS, "barrier", *COLLECTIVES)
FULL: dict[str, Any] = {
    "ops": "all",
    "sizes": "8,128,4K,64K,1M,16M,64M",
    "loop": "both",
}
QUICK: dict[str, Any] = FULL | {"sizes": "8,4K,1M", "repeats": 3}
#: Unless sizes are asked for: above this, these operations only repeat what put shows.
_USUAL_LIMIT = 1 << 20


@dataclass(frozen=True)
class BenchPlan:
    """The cases of a group take turns in each of `repeats` rounds, for about `seconds` a turn.

    With no number of rounds, each case goes on until it is steady.
    """

    n: int
    groups: list[list[Case]]
    repeats: int | None
    seconds: float
    label: str = ""

    @property
    def cases(self) -> list[Case]:
        return [case for group in self.groups for case in group]

    @property
    def heap_bytes(self) -> int:
        return max(case.heap_bytes(self.n) for case in self.cases)


def make_plan(
    n: int, given: dict[str, Any], quick: bool = False, job_map: JobMap | None = None
) -> BenchPlan:
    """Plan for `n` PEs, with a sweep's options. A ValueError says what cannot be measured."""
    defaults = QUICK if quick else FULL
    options = read_options(n, given, with_pairs(defaults, job_map) if job_map else defaults, OPS)
    if job_map:
        refuse_routines_across_hosts(options, job_map)
    named = str(given.get("ops", "all")).lower() != "all"
    if named and "pingpong" in options.ops and "sizes" in given and options.sizes != (8,):
        raise ValueError(
            "sizes: pingpong moves only 8 bytes. --ops put goes back and forth at any size."
        )
    groups = options.groups()
    groups += [
        _fixed_size_cases(options, op)
        for op in options.ops
        if op in ("pingpong", "barrier", *ATOMICS)
    ]
    for op, size in product(COLLECTIVES, options.sizes):
        if op in options.ops and "python" in options.loops:
            if size % 8:
                raise ValueError(f"sizes: {op} moves float64s, and {size} is no multiple of 8.")
            groups.append([Case(op, size)])
    if "sizes" not in given:
        groups = [[case for case in group if _is_usual(case)] for group in groups]
    groups = [group for group in groups if group]
    plan = BenchPlan(n, groups, options.repeats, 0.001 if quick else 0.004, options.label)
    refuse_unmet(options, given, plan.cases)
    return plan


def _is_usual(case: Case) -> bool:
    return case.nbytes <= _USUAL_LIMIT or case.op not in ("put_nbi", *COLLECTIVES)


def _fixed_size_cases(options: Options, op: str) -> list[Case]:
    """List the cases of an operation that has only one size."""
    loops = [loop for loop in options.loops if loop == "python" or op in COMPILED]
    if op == "barrier":
        return [Case(op, 0, loop=loop) for loop in loops]
    buffers = "delivered" if op == "pingpong" else "hot"
    return [
        Case(op, 8, buffers, loop, origin=origin, target=target)
        for loop, (origin, target) in product(loops, options.pairs)
        if origin != target or op != "pingpong"
    ]
