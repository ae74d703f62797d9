"""The synchronisation that a race lacks."""

from __future__ import annotations

from pgaslab.checker.sites import Setting, Site, routine
from pgaslab.core._detector import Clash
from pgaslab.records import Act, Op, Trait

_DEFAULT_STREAM, _UPC_STREAM = 0, 1
_FLAGS = tuple(op for op in Op if Op.ATOMIC_SET <= op <= Op.SIGNAL_ADD or op is Op.PUT)
_DATA_COLLECTIVES = tuple(op for op in Op if Op.BROADCAST <= op <= Op.SUM_EXSCAN)
#: After these, some members do not know that the others have arrived.
_ONE_WAY = (Op.BROADCAST, Op.SUM_INSCAN, Op.SUM_EXSCAN)


def of_race(first: Site, second: Site, clash: Clash, setting: Setting, counter: bool) -> str:
    """Say what is missing. If the clash is `issued`, `first` is known to have begun first.

    A `counter` is a word that both PEs read and then write.
    """
    upc = any(_is_upc(site, setting) for site in (first, second))
    if clash.overtaken:
        fence = _fence(clash.streams[0])
        return f"a later signal can arrive first and end the wait, so call {fence} between signals"
    if second.has(Trait.EARLY | Trait.OWNERS):
        if second.has(Trait.UPC):
            return "call upc.barrier() before the collective, or give it upc.IN_ALLSYNC"
        ready = "every PE's target must be ready before any PE calls, so call shmem."
        if first.act in (Act.UPDATE, Act.RELAXED, Act.PENDING):
            barrier = "quiet() and shmem.sync(team)" if clash.in_team else "barrier_all()"
            return f"{ready}{barrier} first"
        turns = first.act is Act.NOW and second.op not in _ONE_WAY
        sync = "sync(team)" if clash.in_team else "sync_all()"
        return f"{ready}{sync} first" + ", or use two targets in turn" * turns
    if Act.JOINT in (first.act, second.act) and (clash.issued or first.act is Act.JOINT):
        return "call upc.barrier() after the collective, or give it upc.OUT_ALLSYNC"
    if counter:
        atomic = "upc.atomic_relaxed()" if upc else "shmem.atomic_add()"
        return f"update it in one step with an atomic such as {atomic}, or hold a lock meanwhile"
    if first.has(Trait.ATOMIC) and second.has(Trait.ATOMIC):
        return "atomics exclude each other only on words of one size, so use one dtype for both"
    return (
        _complete(first, second, clash, setting, upc)
        if clash.issued
        else _order(first, second, upc, setting.splits_barriers)
    )


def _is_upc(site: Site, setting: Setting) -> bool:
    if site.has(Trait.UPC | Trait.PRIVATE):
        return site.has(Trait.UPC)
    block = setting.allocations.get(site.allocation)
    return block is None or block.array.layout is not None


def _order(first: Site, second: Site, upc: bool, split: bool) -> str:
    """For two accesses of which neither is known to have begun first."""
    call = f"call {'upc.barrier' if upc else 'shmem.barrier_all'}()"
    barrier = f"{call} between them"
    atomic, plain = (first, second) if first.has(Trait.ATOMIC) else (second, first)
    if not atomic.has(Trait.ATOMIC):
        means = "a strict flag" if upc else "a signal"
        if first.place is None or first.place != second.place:
            if split:
                return f"have one before upc.notify() and the other after upc.wait(), or {barrier}"
            return f"{barrier}, or order them with a lock or {means}"
        # Nothing can be put between a line and itself.
        if first.has(Trait.WRITES) and second.has(Trait.WRITES):
            turns = f"take turns by a barrier, a lock or {means}"
            return f"let each PE write elements of its own, or have them {turns}"
        return f"split the line: read into a copy, {call}, and only then write"
    if atomic.op in (Op.WAIT_UNTIL, Op.TEST):
        return "set a flag with shmem.atomic_set() or a signal, not with a plain put or store"
    if atomic.is_plain:
        return f"a strict access races with a relaxed one, so make both strict, or {barrier}"
    if upc:
        twin = "an atomic of the same domain"
    elif plain.has(Trait.WRITES):
        twin = "shmem.atomic_set()"
    else:
        twin = "shmem.atomic_fetch() or wait_until()"
    return (
        f"an atomic excludes only other atomics, so use {twin} for the {plain.noun}, or {barrier}"
    )


def _completion(site: Site, stream: int, upc: bool) -> str:
    """Name the call that completes an access."""
    if site.has(Trait.UPC) and stream != _DEFAULT_STREAM:
        return "upc.synci()" if stream == _UPC_STREAM else "upc.sync() on its handle"
    if site.has(Trait.UPC) or (upc and site.act is Act.STORE):
        return "upc.fence()"
    if site.act is Act.STORE:
        return "shmem.fence()"
    return "shmem.quiet()" if stream == _DEFAULT_STREAM else "quiet() on its context"


def _fence(stream: int) -> str:
    return "shmem.fence()" if stream == _DEFAULT_STREAM else "fence() on its context"


def _complete(first: Site, second: Site, clash: Clash, setting: Setting, upc: bool) -> str:
    """For an access that had begun, and was not known to be complete."""
    stream = clash.streams[0]
    call = _completion(first, stream, upc)
    fence = _fence(stream)
    if first.pe == second.pe:
        in_line = first.act is second.act is Act.UPDATE and stream == clash.streams[1]
        return f"call {fence if in_line and second.has(Trait.WRITES) else call} between them"
    if clash.carrier is None:
        return f"call {call} before PE {first.pe} lets PE {second.pe} go on"
    op, file, line, peer, carrier_stream = clash.carrier
    carrier = f"the {routine(Op(op))}{setting.at(setting.place(first.pe, file, line))}"
    if op in (Op.SYNC_ALL, Op.SYNC):
        whole = op == Op.SYNC_ALL
        swap = ", or use barrier_all()" * (whole and stream == _DEFAULT_STREAM)
        return f"call {call} before {'sync_all()' if whole else 'the sync() of the team'}{swap}"
    if op in _DATA_COLLECTIVES:
        return f"{carrier} is no barrier, so call {call} before it, or use barrier_all()"
    if op in _FLAGS and first.act is Act.UPDATE:
        if (peer, carrier_stream) == (clash.owner, stream):
            return f"call {fence} before {carrier}"
        return f"call {call} before {carrier}; a fence orders only one context's updates to one PE"
    if op in _FLAGS or stream == _DEFAULT_STREAM:
        return f"call {call} before {carrier}"
    return f"call {call} before {carrier}, which does not complete it"
