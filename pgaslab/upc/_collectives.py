"""The collectives that move data. Each thread copies its own part, between two barriers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntFlag
from typing import Any

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _arguments, _copies, _lockstep
from pgaslab.upc._pointers import Pointer, pointer_to
from pgaslab.upc._queries import Target, span_of


class Sync(IntFlag):
    """How a collective synchronises: one IN and one OUT. A missing half is ALLSYNC."""

    IN_NOSYNC = 1
    IN_MYSYNC = 2
    IN_ALLSYNC = 4
    OUT_NOSYNC = 8
    OUT_MYSYNC = 16
    OUT_ALLSYNC = 32


def sync_flags(flags: Any) -> Sync:
    bits = _arguments.integer(flags, "flags")
    if not 0 <= bits < 64 or (bits & 7).bit_count() > 1 or (bits >> 3).bit_count() > 1:
        raise ValueError(f"flags must be at most one IN_ flag and one OUT_ flag, not {flags!r}")
    return Sync(bits & 7 or Sync.IN_ALLSYNC) | Sync(bits & ~7 or Sync.OUT_ALLSYNC)


@contextmanager
def synchronised(
    op: Op, key: Any, flags: Any, about: Pointer, nbytes: int
) -> Iterator[_lockstep.Event]:
    """Synchronise before and after the block, as `flags` ask. MYSYNC is taken as ALLSYNC."""
    sync = sync_flags(flags)
    with _lockstep.collective(op, about._region.allocation, nbytes) as event:
        if Sync.IN_NOSYNC not in sync or core.checking():
            _lockstep.gather(op, (key, int(sync)))
        with _lockstep.checked_as_collective(op, sync):
            yield event
            if Sync.OUT_NOSYNC not in sync or core.checking():
                _lockstep.gather(op, (key, int(sync)))
        core.runtime_quiet()


def _parts(target: Target, name: str, nbytes: int, spread: bool) -> Callable[[int, int], Pointer]:
    """Check that an argument has room, and give `part(thread, byte)`, which points into it."""
    pointer = pointer_to(target, name)
    if spread and pointer.thread:
        raise ValueError(f"{name} must point to thread 0, not to thread {pointer.thread}")
    try:
        # The last thread never has more of an object than another.
        pointer._extent(nbytes, core.n_pes() - 1 if spread else pointer.thread, pointer.address)
    except IndexError as error:
        where = "each thread" if spread else "one thread"
        raise IndexError(f"{name} needs {nbytes} bytes on {where}, but {error}") from None
    return lambda thread, byte: replace(
        pointer, thread=thread if spread else pointer.thread, address=pointer.address + byte
    )


def _relocalise(
    op: Op,
    sides: tuple[tuple[Target, int, bool], tuple[Target, int, bool]],
    nbytes: int,
    flags: int,
    copies: Iterable[tuple[int, int, int, int]],
) -> None:
    """Do this thread's `copies`, each a thread and a piece of `dst`, and the same of `src`.

    `sides` has for `dst` and `src` the argument, the number of pieces of `nbytes` that it has on a
    thread, and whether it is spread over all threads.
    """
    nbytes = _arguments.at_least(nbytes, "nbytes", 1)
    dst, src = (
        _parts(target, name, pieces * nbytes, spread)
        for name, (target, pieces, spread) in zip(("dst", "src"), sides, strict=True)
    )
    key = (dst(0, 0)._place(), src(0, 0)._place(), nbytes)
    _, pieces, spread = sides[0]
    received = nbytes * pieces if spread or dst(0, 0).thread == core.my_pe() else 0
    with synchronised(op, key, flags, dst(0, 0), received) as event:
        for part, (_, _, everywhere) in zip((dst, src), sides, strict=True):
            if not everywhere:
                event.peer = part(0, 0).thread
        for to, slot, origin, piece in copies:
            if op is Op.UPC_ALL_PERMUTE:
                event.peer = to
            _copies.copy(dst(to, slot * nbytes), src(origin, piece * nbytes), nbytes, False)


def _threads_from_mine() -> list[int]:
    """List the threads from the caller on, so that they are not all asked in the same order."""
    return [(core.my_pe() + step) % core.n_pes() for step in range(core.n_pes())]


def all_broadcast(dst: Target, src: Target, nbytes: int, flags: int = 0) -> None:
    """Copy `nbytes` from one thread's memory at `src` to every thread's part of `dst`.

    In all of these routines, every thread must make the same call, sizes are in bytes, and an
    argument that is spread over the threads is an array or a pointer to thread 0.
    """
    sides = (dst, 1, True), (src, 1, False)
    _relocalise(Op.UPC_ALL_BROADCAST, sides, nbytes, flags, [(core.my_pe(), 0, 0, 0)])


def all_scatter(dst: Target, src: Target, nbytes: int, flags: int = 0) -> None:
    """Copy piece t of one thread's memory at `src` to thread t's part of `dst`."""
    sides = (dst, 1, True), (src, core.n_pes(), False)
    _relocalise(Op.UPC_ALL_SCATTER, sides, nbytes, flags, [(core.my_pe(), 0, 0, core.my_pe())])


def all_gather(dst: Target, src: Target, nbytes: int, flags: int = 0) -> None:
    """Copy thread t's part of `src` to piece t of one thread's memory at `dst`."""
    sides = (dst, core.n_pes(), False), (src, 1, True)
    _relocalise(Op.UPC_ALL_GATHER, sides, nbytes, flags, [(0, core.my_pe(), core.my_pe(), 0)])


def all_gather_all(dst: Target, src: Target, nbytes: int, flags: int = 0) -> None:
    """Copy thread t's part of `src` to piece t of every thread's part of `dst`."""
    sides = (dst, core.n_pes(), True), (src, 1, True)
    copies = [(core.my_pe(), thread, thread, 0) for thread in _threads_from_mine()]
    _relocalise(Op.UPC_ALL_GATHER_ALL, sides, nbytes, flags, copies)


def all_exchange(dst: Target, src: Target, nbytes: int, flags: int = 0) -> None:
    """Copy piece j of thread t's part of `src` to piece t of thread j's part of `dst`."""
    sides = (dst, core.n_pes(), True), (src, core.n_pes(), True)
    copies = [(core.my_pe(), thread, thread, core.my_pe()) for thread in _threads_from_mine()]
    _relocalise(Op.UPC_ALL_EXCHANGE, sides, nbytes, flags, copies)


def all_permute(dst: Target, src: Target, perm: Any, nbytes: int, flags: int = 0) -> None:
    """Copy thread t's part of `src` to thread `perm[t]`'s part of `dst`.

    `perm` is a shared array of integers, or a list that is the same on every thread.
    """
    me, threads = core.my_pe(), core.n_pes()

    # A generator, so that `perm` is read only once the threads have met.
    def copies() -> Iterator[tuple[int, int, int, int]]:
        order = perm
        if isinstance(perm, Pointer | core.Shared):
            with _lockstep.not_payload():
                order = span_of(perm, "perm", threads).read(range(threads))
        order = [_arguments.integer(thread, "perm") for thread in order]
        if sorted(order) != list(range(threads)):
            raise ValueError(f"perm must have each of 0 to {threads - 1} once, and is {order}")
        yield order[me], 0, me, 0

    _relocalise(Op.UPC_ALL_PERMUTE, ((dst, 1, True), (src, 1, True)), nbytes, flags, copies())
