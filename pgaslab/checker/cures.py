"""What to change so that a race goes, and the program gives the answer that its author meant.

A cure may offer several ways. The first must work for every program that can draw that cure, so
one that only silences the checker, such as making a reset atomic, never comes first.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from pgaslab.checker.pairs import Pair
from pgaslab.checker.sites import Site, Symbols, routine
from pgaslab.records import CheckFlag, CheckKind, Domain, Op, OpFlag

#: The core's numbers for the default context, and for that of UPC's `_nbi` copies.
_DEFAULT_CONTEXT, _UPC_NBI_CONTEXT = 0, 1
#: After these, some members do not know that the others have arrived.
_ONE_WAY = (Op.BROADCAST, Op.SUM_INSCAN, Op.SUM_EXSCAN)
_SIGNALS = (Domain.SIGNAL_SET, Domain.SIGNAL_ADD)


def of_uninitialised(read: Site, symbols: Symbols) -> str:
    if symbols.work_array(read):
        return "fill it with SHMEM_SYNC_VALUE, and then call shmem.barrier_all()"
    if _is_upc(read, symbols):
        return "write it first"
    return "write it first, or allocate it with shmem.zeros()"


def lost_updates(pairs: Sequence[Pair]) -> set[Site]:
    """Among all the races on one variable, find the accesses of read-modify-writes.

    Those are where two PEs each read some bytes and then write them, or where one line does so
    against another PE's atomic.
    """
    found: set[Site] = set()
    # By the writer's PE, the reader's PE and the memory's owner.
    reads: dict[tuple[int, int, int], list[Pair]] = defaultdict(list)
    against_atomic: dict[tuple[object, ...], set[Site]] = defaultdict(set)
    for pair in pairs:
        first, second = pair.first, pair.second
        if (
            pair.conflict.issued
            or pair.conflict.early
            or CheckKind.COLLECTIVE in (first.kind, second.kind)
        ):
            continue
        if first.has(CheckFlag.ATOMIC) != second.has(CheckFlag.ATOMIC):
            atomic, plain = _atomic_first(pair)
            against_atomic[atomic, plain.pe, plain.place].add(plain)
        elif not (first.has(CheckFlag.ATOMIC) or second.has(CheckFlag.WRITES)):
            reads[first.pe, second.pe, pair.conflict.owner].append(pair)
    for sites in against_atomic.values():
        if len({site.has(CheckFlag.WRITES) for site in sites}) == 2:
            found |= sites
    for (writer, reader, owner), ours in reads.items():
        for one, other in itertools.product(ours, reads.get((reader, writer, owner), ())):
            masks = other.conflict.masks
            same_bytes = any(mask & masks.get(line, 0) for line, mask in one.conflict.masks.items())
            if same_bytes and other.second.history.number < one.first.history.number:
                found |= {one.first, other.second}
    return found


def of_race(pairs: Sequence[Pair], updates: set[Site], symbols: Symbols) -> str:
    """Say all that one finding's pairs lack. `updates` is what `lost_updates` found.

    In a loop, two lines can race both ways round, and each way needs a cure of its own.
    """
    pairs = sorted(pairs, key=lambda pair: pair.rank)
    example = pairs[0]
    if cure := _of_work_array(example, symbols):
        return cure
    if cure := _of_atomics(example, symbols) or _of_update(example, updates, symbols):
        return cure
    unordered = [pair for pair in pairs if not pair.conflict.issued]
    cures = []
    if example.conflict.issued:
        # What completes an access for the other PEs completes it for its own.
        across = {pair.first.place for pair in pairs if pair.first.pe != pair.second.pe}
        cures += [
            _of_incomplete(pair, symbols)
            for pair in pairs
            if pair.conflict.issued
            if pair is example or pair.conflict.release or pair.first.place not in across
        ]
    if unordered:
        cures.append(_of_unordered(unordered, symbols))
    # A collective's target can also race with what other PEs do after the collective.
    if unordered and unordered[0].conflict.early != unordered[-1].conflict.early:
        cures.append(_of_unordered(unordered[::-1], symbols))
    return "; also ".join(dict.fromkeys(cures))


def _is_upc(site: Site, symbols: Symbols) -> bool:
    if site.has(CheckFlag.UPC | CheckFlag.PRIVATE):
        return site.has(CheckFlag.UPC)
    block = symbols.allocations.get(site.allocation)
    return block is None or block.array.layout is not None


def _in_upc(pair: Pair, symbols: Symbols) -> bool:
    return _is_upc(pair.first, symbols) or _is_upc(pair.second, symbols)


def _atomic_first(pair: Pair) -> tuple[Site, Site]:
    return (
        (pair.first, pair.second) if pair.first.has(CheckFlag.ATOMIC) else (pair.second, pair.first)
    )


def _of_work_array(pair: Pair, symbols: Symbols) -> str | None:
    """For a collective's pSync or pWrk."""
    roles = [role for site in (pair.first, pair.second) if (role := symbols.work_array(site))]
    if not roles:
        return None
    barrier = "shmem.barrier_all()"
    if pair.conflict.in_team:
        barrier = "a barrier of the active set that has a pSync of its own"
    if len(roles) == 1:
        return f"call {barrier} between them"
    if pair.first.place != pair.second.place:
        return f"call {barrier} between them, or give each a {roles[0]} of its own"
    in_turn = "" if pair.second.op in _ONE_WAY else f", or use two {roles[0]} arrays in turn"
    return f"call {barrier} after each {pair.second.noun}{in_turn}"


def _of_atomics(pair: Pair, symbols: Symbols) -> str | None:
    """For two atomics that do not exclude each other."""
    first, second = pair.first, pair.second
    if not (first.has(CheckFlag.ATOMIC) and second.has(CheckFlag.ATOMIC)):
        return None
    domains = {first.domain, second.domain} - {Domain.ANY}
    if len(domains) < 2:
        return "atomics exclude each other only on words of one type, so use one dtype for both"
    if domains == {Domain.WORLD, Domain.SHARED}:
        return (
            "give both the same context, since atomics exclude each other only if their contexts' "
            "teams come from the same one of TEAM_WORLD and TEAM_SHARED"
        )
    if Domain.CPU in domains:
        return "C's own atomics do not exclude OpenSHMEM's, so use OpenSHMEM's for both"
    if not domains.isdisjoint(_SIGNALS):
        order = (_of_incomplete if pair.conflict.issued else _barrier)(pair, symbols)
        return f"{order}, since a signal's update excludes only others with the same operator"
    return "atomics exclude each other only within one domain, so do both through the same one"


def _of_update(pair: Pair, updates: set[Site], symbols: Symbols) -> str | None:
    """For a read and a write that should have been one step."""
    atomic, plain = _atomic_first(pair)
    if plain not in updates or not (atomic in updates or atomic.has(CheckFlag.ATOMIC)):
        return None
    upc = _in_upc(pair, symbols)
    routine = "upc.atomic_relaxed()" if upc else "shmem.atomic_add()"
    if atomic.domain == Domain.CPU:
        routine = "C11's atomic_fetch_add"
    if atomic.has(CheckFlag.ATOMIC):
        return f"an atomic excludes only other atomics, so update it with one such as {routine}"
    block = symbols.allocations.get(plain.allocation)
    dtype = block.array.dtype if block else None
    if dtype is None or dtype.kind not in ("iuf" if upc else "iu") or dtype.itemsize not in (4, 8):
        cure = "hold a lock from the read until after the write"
    else:
        cure = f"update it in one step with an atomic such as {routine}, or hold a lock meanwhile"
    if upc and block and block.array.layout and block.array.layout.size > 1:
        name = block.array.name if block.array.name.isidentifier() else "A"
        cure += (
            f". Or have all threads call `np.add.at({name}, index, values)`, each with its own, "
            f"or `{name} += 1`, which adds once"
        )
    return cure


def _of_unordered(pairs: Sequence[Pair], symbols: Symbols) -> str:
    """For accesses of which neither is known to begin first. The first pair is the example."""
    pair = pairs[0]
    first, second, upc = pair.first, pair.second, _in_upc(pair, symbols)
    if pair.conflict.early:
        return _of_early(pair)
    if CheckKind.COLLECTIVE in (first.kind, second.kind):
        return "call upc.barrier() after the collective, or give it upc.OUT_ALLSYNC"
    barrier = _barrier(pair, symbols)
    atomic, plain = _atomic_first(pair)
    if atomic.op in (Op.WAIT_UNTIL, Op.TEST):
        return "set a flag with shmem.atomic_set() or a signal, not with a plain put or store"
    if atomic.has(CheckFlag.ATOMIC):
        if atomic.domain == Domain.CPU:
            return f"{barrier}, or, if either order will do, make the {plain.noun} atomic too"
        if atomic.is_plain:
            return f"{barrier}, or, if this is a flag, make both accesses strict"
        if upc:
            other = "an atomic of the same domain"
        else:
            other = "shmem.atomic_set()" if plain.has(CheckFlag.WRITES) else "shmem.atomic_fetch()"
        return f"{barrier}, or, if either order will do, use {other} for the {plain.noun}"
    flag = "a strict flag" if upc else "a signal"
    one_line = first.place is not None and first.place == second.place
    if one_line and second.has(CheckFlag.WRITES):
        turns = f"take turns by a barrier, a lock or {flag}"
        return f"let each PE write elements of its own, or have them {turns}"
    # No barrier can be put inside a line, or inside a forall.
    if one_line or (upc and first.history.alternates_with(second.line) and not pair.contexts[0]):
        return _of_sweep(pairs, _barrier_call(pair, symbols), "line" if one_line else "loop")
    if symbols.detector.has_split_barrier and not _in_one_loop(pair) and not any(pair.contexts):
        return f"have one before upc.notify() and the other after upc.wait(), or {barrier}"
    return f"{barrier}, or order them with a lock or {flag}"


def _of_sweep(pairs: Sequence[Pair], call: str, unit: str) -> str:
    """For a line or a loop, the `unit`, that computes what it writes from what it reads."""
    if any(pair.first.history.overwrites(pair.second.line) for pair in pairs):
        return (
            f"split the {unit}: read all that is needed into a copy, {call}, only then write, "
            f"and {call} again before any PE reads the new values"
        )
    write, read = pairs[0].first, pairs[0].second
    if write.history.follows(read.line):
        return f"{call} after each sweep, since one sweep writes what another reads"
    return f"put them on lines of their own, and {call} between them"


def _of_early(pair: Pair) -> str:
    """For an access that a collective may overtake, because another PE calls that sooner."""
    first, second, context = pair.first, pair.second, pair.contexts[0]
    completion = f"{_completion(first, context, False)} and then " if context else ""
    if second.has(CheckFlag.UPC):
        return f"call {completion}upc.barrier() before the collective, or give it upc.IN_ALLSYNC"
    ready = f"every PE's target must be ready before any PE calls, so call {completion}"
    sync = "shmem.sync(team)" if pair.conflict.in_team else "shmem.sync_all()"
    if first.kind in (CheckKind.UPDATE, CheckKind.RELAXED, CheckKind.NONBLOCKING) and not context:
        sync = f"shmem.quiet() and {sync}" if pair.conflict.in_team else "shmem.barrier_all()"
    elif first.kind is CheckKind.BLOCKING and second.op not in _ONE_WAY:
        return f"{ready}{sync} first, or use two targets in turn"
    return f"{ready}{sync} first"


def _barrier_call(pair: Pair, symbols: Symbols) -> str:
    """Give "call shmem.barrier_all()", after whatever completes what a barrier does not."""
    upc = _in_upc(pair, symbols)
    sides = zip((pair.first, pair.second), pair.contexts, strict=True)
    calls = [_completion(site, context, upc) for site, context in sides if context]
    barrier = "upc.barrier()" if upc else "shmem.barrier_all()"
    return "call " + " and then ".join(dict.fromkeys([*calls, barrier]))


def _in_one_loop(pair: Pair) -> bool:
    """Whether both accesses come back to the same bytes, in phases that interleave."""
    one, other = sorted((pair.first.history, pair.second.history), key=lambda h: h.first_phase)
    return one.repeats and other.repeats and one.last_phase >= other.first_phase


def _barrier(pair: Pair, symbols: Symbols) -> str:
    """Say where barriers are missing."""
    call = _barrier_call(pair, symbols)
    if not _in_one_loop(pair):
        return f"{call} between them"
    earlier, later = sorted((pair.first, pair.second), key=lambda site: site.history.first_phase)
    one, other = earlier.history, later.history
    # The loop has a barrier between them already if one is a phase behind from start to end. Two
    # loops that meet in one phase look the same, unless that is a loop of only two rounds.
    behind = one.first_phase < other.first_phase and one.last_phase < other.last_phase
    if behind and (one.last_phase > other.first_phase or one.last_phase == one.first_phase + 1):
        return f"{call} {_after_and_before(later, earlier, symbols)}"
    return f"{call} between them, and again before a loop repeats them"


def _after_and_before(one: Site, other: Site, symbols: Symbols) -> str:
    """Place a call where "between them" would mislead, as at the end of a loop's body."""
    after, before = (f"{site.noun}{symbols.at(site.place)}" for site in (one, other))
    return f"after the {after}, before the next {before}"


def _completion(site: Site, context: int, upc: bool) -> str:
    """Name the call that completes an access."""
    if site.has(CheckFlag.UPC) and context != _DEFAULT_CONTEXT:
        return "upc.synci()" if context == _UPC_NBI_CONTEXT else "upc.sync() on its handle"
    if site.has(CheckFlag.UPC) or (upc and site.kind is CheckKind.STORE):
        return "upc.fence()"
    return "shmem.quiet()" if context == _DEFAULT_CONTEXT else "quiet() on its context"


def _fence(context: int) -> str:
    return "shmem.fence()" if context == _DEFAULT_CONTEXT else "fence() on its context"


def _of_incomplete(pair: Pair, symbols: Symbols) -> str:
    """For a first access that had begun before the second, and was not known to be complete."""
    first, second, conflict, context = pair.first, pair.second, pair.conflict, pair.contexts[0]
    call, fence = _completion(first, context, _in_upc(pair, symbols)), _fence(context)
    if conflict.overtaken:
        return f"a later signal can arrive first and end the wait, so call {fence} between signals"
    if first.kind is CheckKind.COLLECTIVE:
        return "call upc.barrier() after the collective, or give it upc.OUT_ALLSYNC"
    if conflict.early:
        return _of_early(pair)
    if first.pe == second.pe:
        updates = first.kind is second.kind is CheckKind.UPDATE and second.has(CheckFlag.WRITES)
        call = fence if updates and context == pair.contexts[1] else call
        if first.place == second.place:
            return f"call {call} after each {first.noun}"
        # A buffer has no history from before its first transfer, so the lines are asked too.
        if first.history.number > second.history.number or first.line > second.line:
            return f"call {call} {_after_and_before(first, second, symbols)}"
        return f"call {call} between them"
    if conflict.release is None:
        return f"call {call} before PE {first.pe} lets PE {second.pe} go on"
    number, file, line, peer, release_context = conflict.release
    op = Op(number)
    sets_flag = op.has(OpFlag.WRITES)
    if op is Op.NONE:
        at = symbols.at(symbols.place(first.pe, file, line))
        if first.kind is CheckKind.STORE:
            return f"give the atomic{at} release order"
        return f"call {call} before the atomic{at}"
    release = f"the {routine(op)}{symbols.at(symbols.place(first.pe, file, line))}"
    if op == Op.SYNC_ALL and context == _DEFAULT_CONTEXT:
        return f"call {call} before sync_all(), or use barrier_all()"
    if op in (Op.SYNC_ALL, Op.SYNC):
        return (
            f"call {call} before {'sync_all()' if op == Op.SYNC_ALL else 'the sync() of the team'}"
        )
    if op.has(OpFlag.COMBINES):
        return f"{release} is no barrier, so call {call} before it"
    if sets_flag and first.kind is CheckKind.UPDATE:
        if (peer, release_context) == (conflict.owner, context):
            return f"call {fence} before {release}"
        return f"call {call} before {release}; a fence orders only one context's updates to one PE"
    if op.has(OpFlag.ATOMIC) and first.has(CheckFlag.UPC) and context != _DEFAULT_CONTEXT:
        # A copy that has been waited for is a relaxed write, which an atomic may overtake.
        return f"call {call} and then upc.fence() before {release}"
    if sets_flag or context == _DEFAULT_CONTEXT:
        return f"call {call} before {release}"
    return f"call {call} before {release}, which does not complete it"
