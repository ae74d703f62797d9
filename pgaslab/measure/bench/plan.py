"""Which cases a benchmark times, and which of them take turns with each other."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

from pgaslab.measure.options import Options, check_options
from pgaslab.probes.cases import ATOMICS, COLLECTIVES, COMPILED, Case

OPS = ("put", "get", "put_nbi", "copy", "pingpong", *ATOMICS, "barrier", *COLLECTIVES)
FULL: dict[str, Any] = {
    "ops": "all",
    "sizes": "8,128,4K,64K,1M,16M,64M",
    "repeats": 7,
    "buffers": "both",
    "loop": "both",
}
QUICK: dict[str, Any] = FULL | {"sizes": "8,4K,1M", "repeats": 3, "buffers": "hot"}
#: Unless sizes are asked for: above this, these operations only repeat what put shows.
_USUAL_LIMIT = 1 << 20


@dataclass(frozen=True)
class BenchPlan:
    """The cases of a group take turns in each of `repeats` rounds, for about `seconds` a turn."""

    n: int
    groups: list[list[Case]]
    repeats: int
    seconds: float

    @property
    def cases(self) -> list[Case]:
        return [case for group in self.groups for case in group]

    @property
    def heap_bytes(self) -> int:
        return max(case.heap_bytes(self.n) for case in self.cases)


def make_plan(n: int, given: dict[str, Any], quick: bool = False) -> BenchPlan:
    """BenchPlan for `n` PEs, with a sweep's options. A ValueError says what cannot be measured."""
    options = check_options(n, (QUICK if quick else FULL) | given, OPS)
    groups = [options.transfers(*point) for point in product(options.sizes, options.buffers)]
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
    if "ops" in given and given["ops"] != "all":
        planned = {case.op for group in groups for case in group}
        if missing := [op for op in options.ops if op not in planned]:
            op = missing[0]
            lack = "two different PEs" if op == "pingpong" else "--loop python"
            raise ValueError(f"ops: {op} needs {lack}.")
    return BenchPlan(n, groups, options.repeats, seconds=0.001 if quick else 0.004)


def _is_usual(case: Case) -> bool:
    return case.nbytes <= _USUAL_LIMIT or case.op not in ("put_nbi", *COLLECTIVES)


def _fixed_size_cases(options: Options, op: str) -> list[Case]:
    """List the cases of an operation that has only one size."""
    loops = [loop for loop in options.loops if loop == "python" or op in COMPILED]
    if op == "barrier":
        return [Case(op, 0, loop=loop) for loop in loops]
    return [
        Case(op, loop=loop, origin=origin, target=target)
        for loop, (origin, target) in product(loops, options.pairs)
        if origin != target or op != "pingpong"
    ]
