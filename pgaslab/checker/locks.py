"""Locks that are taken in conflicting orders, or released by a PE that does not hold them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from pgaslab.checker.sites import Site, Symbols, finding
from pgaslab.core._detector import Detector
from pgaslab.telemetry.findings import Finding
from pgaslab.telemetry.tables import Place

#: Its home, its address, its allocation and a serial number.
_Lock = tuple[int, int, int, int]
#: The search for cycles is exponential at worst.
_STEPS = 200_000


@dataclass(frozen=True)
class _Nesting:
    """A PE that had the locks `held` waited for `inner`. It took `outer` at `first`."""

    outer: _Lock
    inner: _Lock
    held: frozenset[_Lock]
    first: Site
    second: Site
    phase: int


def findings(detector: Detector, symbols: Symbols, unseen: list[str]) -> Iterator[Finding]:
    """If the search has to be given up, that is added to `unseen`."""
    yield from _stray_unlocks(detector, symbols)
    nestings: dict[_Lock, list[_Nesting]] = defaultdict(list)
    for (outer, inner), examples in sorted(detector.nestings.items()):
        for (_, held), (first, second, phase) in sorted(examples.items(), key=lambda e: e[0][0]):
            sites = symbols.site(first), symbols.site(second)
            nestings[outer].append(_Nesting(outer, inner, held, *sites, phase))
    by_lines: dict[frozenset[Place | None], list[list[_Nesting]]] = defaultdict(list)
    for cycle in _cycles(nestings, unseen):
        by_lines[frozenset(step.second.place for step in cycle)].append(cycle)
    for cycles in by_lines.values():
        yield _cycle_finding(cycles, symbols)


def _cycles(nestings: dict[_Lock, list[_Nesting]], unseen: list[str]) -> Iterator[list[_Nesting]]:
    """Find the cycles of PEs that could each hold one lock and wait for the next one's.

    No two of them are one PE, or hold the same lock, which would keep them apart.
    """
    locks = _on_cycles(nestings)
    paths = [[step] for lock in sorted(locks, reverse=True) for step in nestings[lock]]
    for _ in range(_STEPS):
        if not paths:
            return
        path = paths.pop()
        if path[-1].inner == path[0].outer:
            yield path
        elif path[-1].inner > path[0].outer and path[-1].inner in locks:
            paths += [
                [*path, step]
                for step in nestings[path[-1].inner]
                if all(
                    step.second.pe != each.second.pe and not step.held & each.held for each in path
                )
            ]
    if paths:
        unseen.append("The locks are nested in too many orders to try them all.")


def _on_cycles(nestings: dict[_Lock, list[_Nesting]]) -> set[_Lock]:
    """Leave out the locks that lead to no cycle. In a correct program that is all of them."""
    graph = {lock: {step.inner for step in steps} for lock, steps in nestings.items()}
    order, locks = TopologicalSorter(graph), set(graph)
    with suppress(CycleError):
        order.prepare()
    while ready := order.get_ready():
        order.done(*ready)
        locks -= set(ready)
    return locks


def _variable(lock: _Lock, symbols: Symbols) -> str:
    block = symbols.allocations.get(lock[2])
    return block.array.name if block else ""


def _name(lock: _Lock, symbols: Symbols) -> str:
    """Name a lock. Those that one line made, as for a list, are numbered from 0."""
    if (block := symbols.allocations.get(lock[2])) is None:
        return f"the lock at address {lock[1]:#x} on PE {lock[0]}"
    alike = [
        each.id
        for each in symbols.allocations.values()
        if (each.array.name, each.place, each.live) == (block.array.name, block.place, block.live)
    ]
    return f"{block.array.name} #{alike.index(block.id)}" if len(alike) > 1 else block.array.name


def _cycle_finding(cycles: list[list[_Nesting]], symbols: Symbols) -> Finding:
    example = min(cycles, key=lambda cycle: (len(cycle), sorted(s.second.pe for s in cycle)))
    names = {step.outer: _name(step.outer, symbols) for step in example}
    steps = [
        f"PE {step.second.pe} takes {names[step.inner]}{symbols.at(step.second.place)} "
        f"while it holds {names[step.outer]}"
        for step in example
    ]
    fault = f"{', '.join(steps[:-1])}, and {steps[-1]}, so another run can deadlock"
    shown = [*(step.second for step in example), *(step.first for step in example)]
    phases = [(step.second.pe, step.phase) for cycle in cycles for step in cycle]
    variable = _variable(example[0].outer, symbols)
    cure = "have every PE take the locks in the same order"
    return finding("lock-order", fault, cure, variable, shown, phases)


def _stray_unlocks(detector: Detector, symbols: Symbols) -> Iterator[Finding]:
    groups: dict[Place | None, list[tuple[Site, _Lock, Site | None, int]]] = defaultdict(list)
    for (lock, fields), (holder, phase) in sorted(
        detector.stray_unlocks.items(), key=lambda e: e[0][1]
    ):
        site = symbols.site(fields)
        groups[site.place].append((site, lock, symbols.site(holder) if holder else None, phase))
    for group in groups.values():
        site, lock, owner, _ = group[0]
        name = _name(lock, symbols)
        fault = f"PE {site.pe} releases {name}{symbols.at(site.place)} without holding it"
        if owner is not None:
            fault += f" (PE {owner.pe} took it{symbols.at(owner.place)})"
        cure = "release a lock once, on the PE that took it"
        phases = [(each.pe, phase) for each, _, _, phase in group]
        yield finding("lock-owner", fault, cure, _variable(lock, symbols), [site], phases)
