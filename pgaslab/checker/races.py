"""Races and reads of blank memory: one finding for each pair of lines and each variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from pgaslab.checker import cures, elements
from pgaslab.checker.pairs import Pair
from pgaslab.checker.sites import Setting, Site, finding
from pgaslab.core._detector import Detector
from pgaslab.records import Act, Op, Trait
from pgaslab.telemetry import Variable, name_pes
from pgaslab.telemetry.findings import Finding, Stretch


def findings(detector: Detector, setting: Setting) -> Iterator[Finding]:
    races: dict[tuple[Hashable, str | int], list[Pair]] = defaultdict(list)
    blanks: dict[Hashable, list[Pair]] = defaultdict(list)
    racing: set[Hashable] = set()
    for clash in detector.clashes:
        pair = Pair.of(clash, setting)
        first, second = pair.first, pair.second
        if clash.first is None:
            blanks[second.place, second.allocation].append(pair)
        else:
            memory = _name(pair, setting) if clash.owner < 0 else second.allocation
            races[frozenset((first.place, second.place)), memory].append(pair)
            racing |= {(first.place, memory), (second.place, memory)}
    on_memory: dict[Hashable, list[Pair]] = defaultdict(list)
    for (_, memory), pairs in races.items():
        on_memory[memory] += pairs
    updates = {memory: cures.lost_updates(pairs) for memory, pairs in on_memory.items()}
    # Races between PEs come first, since their barriers often cure a PE's races with itself.
    for (_, memory), pairs in sorted(races.items(), key=lambda item: _position(item[1])):
        yield _finding("race", cures.of_race(pairs, updates[memory], setting), pairs, setting)
    # A read that races with the first write finds it blank in some runs only.
    for key, pairs in blanks.items():
        if key not in racing:
            cure = cures.of_uninitialised(pairs[0].second, setting)
            yield _finding("uninitialised", cure, pairs, setting)


def _position(pairs: list[Pair]) -> tuple[object, ...]:
    example = min(pairs, key=lambda pair: pair.rank)
    first, second = example.first, example.second
    lines, alone = sorted({first.line, second.line}), first.pe == second.pe
    return alone, alone and len(lines) == 1, lines, second.allocation, example.rank


def _array(pair: Pair, setting: Setting) -> Variable | None:
    block = setting.allocations.get(pair.second.allocation)
    return None if block is None or pair.clash.owner < 0 else block.array


def _name(pair: Pair, setting: Setting) -> str:
    if pair.clash.owner < 0:
        return setting.buffer(pair.first)[0]
    return array.name if (array := _array(pair, setting)) else ""


def _memory(example: Pair, pairs: list[Pair], setting: Setting) -> str:
    owner, array = example.clash.owner, _array(example, setting)
    alike = [
        pair.clash for pair in pairs if (pair.rank, pair.first) == (example.rank, example.first)
    ]
    if owner < 0:
        name, buffer = setting.buffer(example.first)
        return elements.name_elements(buffer, alike) if buffer else name or "its buffer"
    if array is None and example.clash.chunk is not None:
        site, byte = example.clash.chunk
        made = setting.at(setting.site(site).place)
        return f"byte {byte} of a UPC allocation{f' (made{made})' * bool(made)} on PE {owner}"
    if array is None:
        return f"{'an array' if example.second.allocation else 'a UPC allocation'} on PE {owner}"
    elsewhere = array.layout is None and owner != example.second.pe
    return elements.name_elements(array, alike) + f" on PE {owner}" * elsewhere


def _finding(kind: str, cure: str, pairs: list[Pair], setting: Setting) -> Finding:
    example = min(pairs, key=lambda pair: pair.rank)
    first, second = example.first, example.second
    memory = _memory(example, pairs, setting)
    if kind == "race":
        fault = _fault(example, memory, setting)
    else:
        fault = f"{_doing(second, memory, setting, 'reads')}, which nothing has written"
    phases = [
        (site[0], phase)
        for pair in pairs
        for site, phase in zip(
            (pair.clash.first, pair.clash.second), pair.clash.phases, strict=True
        )
        if site is not None
    ]
    if others := {pe for pe, _ in phases} - {first.pe, second.pe}:
        fault += f" (likewise {name_pes(others)})"
    marked: list[Stretch] = []
    if array := _array(example, setting):
        for owner in sorted({pair.clash.owner for pair in pairs}):
            marked += elements.stretches(array, [p.clash for p in pairs if p.clash.owner == owner])
    return finding(kind, fault, cure, _name(example, setting), (first, second), phases, marked)


def _doing(site: Site, memory: str, setting: Setting, verb: str = "") -> str:
    """Give "PE 1 reads x[0] at line 5", or "PE 1's get reads x[0] at line 5"."""
    who = f"PE {site.pe}" + f"'s {site.noun}" * (not site.is_plain or site.has(Trait.ATOMIC))
    if site.op is Op.UPC_FREE:
        who, verb = f"PE {site.pe}", "frees"
    verb = verb or ("writes" if site.has(Trait.WRITES) else "reads")
    return f"{who} {verb} {memory}{setting.at(site.place)}"


def _link(site: Site) -> str:
    """Give the word between an access's name and its memory: a put "to", a get "of"."""
    if site.op in (Op.WAIT_UNTIL, Op.TEST):
        return "on"
    if site.has(Trait.WRITES) and site.op is not Op.UPC_FREE:
        return "into" if site.has(Trait.BUFFER) or site.op >= Op.BARRIER_ALL else "to"
    return "from" if site.has(Trait.BUFFER) else "of"


def _fault(pair: Pair, memory: str, setting: Setting) -> str:
    first, second = pair.first, pair.second
    before, after = setting.deed(first), _doing(second, memory, setting)
    if pair.clash.early:
        caller = "any PE" if second.has(Trait.EARLY) else "its owner"
        verb = "may write" if second.has(Trait.WRITES) else "may read"
        deed = setting.deed(second)
        return f"{deed} {verb} {memory} as soon as {caller} has called it, racing with {before}"
    if not pair.clash.issued:
        other = f"PE {second.pe}'s {second.noun} {_link(second)} {memory}"
        return f"{before} races with {other}{setting.at(second.place)}"
    if first.act in (Act.STORE, Act.RELAXED):
        return f"{before} is not sure to be visible when {after}"
    return f"{before} is not complete when {after}"
