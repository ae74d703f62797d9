"""Races and uninitialised reads: one finding for each pair of lines and each variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from pgaslab.checker import cures, elements
from pgaslab.checker.pairs import Pair
from pgaslab.checker.sites import Site, Symbols, finding, in_c
from pgaslab.core._detector import Detector
from pgaslab.records import CheckFlag, CheckKind, Op, OpFlag
from pgaslab.telemetry.findings import Finding, Stretch
from pgaslab.telemetry.tables import Variable, name_pes


def findings(detector: Detector, symbols: Symbols) -> Iterator[Finding]:
    races: dict[tuple[Hashable, str | int], list[Pair]] = defaultdict(list)
    uninitialised: dict[Hashable, list[Pair]] = defaultdict(list)
    racing: set[Hashable] = set()
    for conflict in detector.conflicts:
        pair = Pair.of(conflict, symbols)
        first, second = pair.first, pair.second
        if conflict.first is None:
            uninitialised[second.place, second.allocation].append(pair)
        else:
            memory = _name(pair, symbols) if conflict.owner < 0 else second.allocation
            races[frozenset((first.place, second.place)), memory].append(pair)
            racing |= {(first.place, memory), (second.place, memory)}
    on_memory: dict[Hashable, list[Pair]] = defaultdict(list)
    for (_, memory), pairs in races.items():
        on_memory[memory] += pairs
    updates = {memory: cures.lost_updates(pairs) for memory, pairs in on_memory.items()}
    # Races between PEs come first, since their barriers often cure a PE's races with itself.
    for (_, memory), pairs in sorted(races.items(), key=lambda item: _position(item[1])):
        yield _finding("race", cures.of_race(pairs, updates[memory], symbols), pairs, symbols)
    # A read that races with the first write finds it uninitialised in some runs only.
    for key, pairs in uninitialised.items():
        if key not in racing:
            cure = cures.of_uninitialised(pairs[0].second, symbols)
            yield _finding("uninitialised", cure, pairs, symbols)


def _position(pairs: list[Pair]) -> tuple[object, ...]:
    example = min(pairs, key=lambda pair: pair.rank)
    first, second = example.first, example.second
    lines, alone = sorted({first.line, second.line}), first.pe == second.pe
    return alone, alone and len(lines) == 1, lines, second.allocation, example.rank


def _array(pair: Pair, symbols: Symbols) -> Variable | None:
    block = symbols.allocations.get(pair.second.allocation)
    return None if block is None or pair.conflict.owner < 0 else block.array


def _name(pair: Pair, symbols: Symbols) -> str:
    if pair.conflict.owner < 0:
        return symbols.buffer(pair.first)[0]
    return array.name if (array := _array(pair, symbols)) else ""


def _memory(example: Pair, pairs: list[Pair], symbols: Symbols) -> str:
    owner, array = example.conflict.owner, _array(example, symbols)
    alike = [
        pair.conflict for pair in pairs if (pair.rank, pair.first) == (example.rank, example.first)
    ]
    if owner < 0:
        name, buffer = symbols.buffer(example.first)
        return elements.name_elements(buffer, alike, False) if buffer else name or "its buffer"
    if array is None and example.conflict.chunk is not None:
        site, byte = example.conflict.chunk
        at = symbols.at(symbols.site(site).place)
        return f"byte {byte} of a UPC allocation{f' (made{at})' if at else ''} on PE {owner}"
    if array is None:
        return f"{'an array' if example.second.allocation else 'a UPC allocation'} on PE {owner}"
    named = elements.name_elements(array, alike, in_c((example.first, example.second)))
    return (
        f"{named} on PE {owner}" if array.layout is None and owner != example.second.pe else named
    )


def _finding(kind: str, cure: str, pairs: list[Pair], symbols: Symbols) -> Finding:
    example = min(pairs, key=lambda pair: pair.rank)
    first, second = example.first, example.second
    memory = _memory(example, pairs, symbols)
    if kind == "race":
        fault = _misuse(example, symbols) or _fault(example, memory, symbols)
    elif role := symbols.work_array(second):
        name = _name(example, symbols)
        fault = f"{symbols.describe(second)} has as its {role} {name}, which nothing has written"
    else:
        fault = f"{_doing(second, memory, symbols, 'reads')}, which nothing has written"
    phases = [
        (site[0], phase)
        for pair in pairs
        for site, phase in zip(
            (pair.conflict.first, pair.conflict.second), pair.conflict.phases, strict=True
        )
        if site is not None
    ]
    others = {pe for pe, _ in phases} - {first.pe, second.pe}
    if others and not any(map(symbols.work_array, (first, second))):
        fault += f" (likewise {name_pes(others)})"
    marked: list[Stretch] = []
    if array := _array(example, symbols):
        for owner in sorted({pair.conflict.owner for pair in pairs}):
            marked += elements.stretches(
                array, [p.conflict for p in pairs if p.conflict.owner == owner]
            )
    return finding(kind, fault, cure, _name(example, symbols), (first, second), phases, marked)


def _doing(site: Site, memory: str, symbols: Symbols, verb: str = "") -> str:
    """Give "PE 1 reads x[0] at line 5", or "PE 1's get reads x[0] at line 5"."""
    who = f"PE {site.pe}"
    if site.op is Op.UPC_FREE:
        verb = "frees"
    elif not site.is_plain or site.has(CheckFlag.ATOMIC):
        who += f"'s {site.noun}"
    verb = verb or ("writes" if site.has(CheckFlag.WRITES) else "reads")
    return f"{who} {verb} {memory}{symbols.at(site.place)}"


def _link(site: Site) -> str:
    """Give the word between an access's name and its memory: a put "to", a get "of"."""
    if site.op in (Op.WAIT_UNTIL, Op.TEST):
        return "on"
    if site.has(CheckFlag.WRITES) and site.op is not Op.UPC_FREE:
        return "into" if site.has(CheckFlag.BUFFER) or site.op.has(OpFlag.COLLECTIVE) else "to"
    return "from" if site.has(CheckFlag.BUFFER) else "of"


def _misuse(pair: Pair, symbols: Symbols) -> str:
    """Word a race on a collective's pSync or pWrk, or give "" for any other."""
    # The detector met them in the order of the calls.
    assert pair.conflict.first is not None
    first, second = symbols.site(pair.conflict.first), symbols.site(pair.conflict.second)
    name, before, role = _name(pair, symbols), *map(symbols.work_array, (first, second))
    if before and role:
        same = " the last time" if first.place == second.place else symbols.at(first.place)
        return (
            f"the {second.noun}{symbols.at(second.place)} reuses {name} as its {role} too early, "
            f"since another PE may call it while PE {first.pe} is still in the {first.noun}{same}"
        )
    if not (before or role):
        return ""
    call, other = (second, first) if role else (first, second)
    return (
        f"the {call.noun}{symbols.at(call.place)} may use {name} as its {before or role} on PE "
        f"{call.pe} as soon as any PE has called it, racing with {symbols.describe(other)}"
    )


def _fault(pair: Pair, memory: str, symbols: Symbols) -> str:
    first, second = pair.first, pair.second
    before, after = symbols.describe(first), _doing(second, memory, symbols)
    if pair.conflict.early:
        caller = "any PE" if second.has(CheckFlag.EARLY) else "its owner"
        verb = "may write" if second.has(CheckFlag.WRITES) else "may read"
        call = symbols.describe(second)
        return f"{call} {verb} {memory} as soon as {caller} has called it, racing with {before}"
    if not pair.conflict.issued:
        other = f"PE {second.pe}'s {second.noun} {_link(second)} {memory}"
        return f"{before} races with {other}{symbols.at(second.place)}"
    if first.kind in (CheckKind.STORE, CheckKind.RELAXED):
        return f"{before} is not sure to be visible when {after}"
    return f"{before} is not complete when {after}"
