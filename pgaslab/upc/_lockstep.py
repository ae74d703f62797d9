"""The steps that collectives written in Python are made of.

Each step is a barrier that also compares the call's `op` and a `key`: the arguments on which all
threads must agree. If they do not, the run ends with a `MismatchError`.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pgaslab import core
from pgaslab.records import Op

_Result = TypeVar("_Result")
_ALLSYNC = 0o44  # IN_ALLSYNC | OUT_ALLSYNC: an octal digit for the entry, and one for the exit


@dataclass
class Event:
    """What a collective will be recorded with, which its body may yet change.

    `peer` is its root, or in a permutation the thread that gets the caller's part.
    """

    nbytes: int
    peer: int = -1


@contextmanager
def collective(op: Op, allocation: int = 0, nbytes: int = 0) -> Iterator[Event]:
    """Record the block as one call. As in SHMEM's collectives, its transfers are deliveries."""
    start, record = core.now(), Event(nbytes)
    before = core.set_inside_collective(op)
    try:
        yield record
    finally:
        core.set_inside_collective(before)
    if not before:
        core.record_call(op, start, allocation, record.nbytes, peer=record.peer)


def not_payload() -> AbstractContextManager[Event]:
    """Within a collective: the block's transfers deliver nothing, as in reading an argument."""
    return collective(Op.STEP_GET)


@contextmanager
def checked_as_collective(op: Op, flags: int = _ALLSYNC) -> Iterator[None]:
    """Tell the checker that the block's accesses are a collective's, under these sync flags.

    In a checked run, the threads must synchronise just before the block and at its end.
    """
    if not core.checking():
        yield
        return
    core.emit_collective_entry(op, flags & 7, flags >> 3)
    try:
        yield
    except BaseException:
        core.emit_collective_exit(op, 0)
        raise
    core.emit_collective_exit(op, flags >> 3)


def gather(op: Op, key: Any, value: Any = None, allocation: int = 0) -> list[Any]:
    """Complete this thread's accesses, wait for all threads, and give each one's value."""
    core.runtime_quiet()
    payload = b"" if value is None else pickle.dumps(value)
    digest = zlib.crc32(repr(key).encode())
    parts = core.world_group.allgather(op, payload, allocation=allocation, digest=digest)
    return [pickle.loads(part) if part else None for part in parts]


def on_each(op: Op, key: Any, step: Callable[[], _Result]) -> list[_Result]:
    """Take a step on every thread, and give all results. If it fails on any, all threads raise."""
    try:
        outcome = (step(), None)
    except (OSError, MemoryError, ValueError, TypeError, IndexError) as error:
        outcome = (None, error)  # type: ignore[assignment]
    outcomes = gather(op, key, outcome)
    for _, failure in outcomes:
        if failure is not None:
            raise failure
    return [result for result, _ in outcomes]


def on_thread_0(op: Op, key: Any, step: Callable[[], _Result]) -> _Result:
    """Take a step on thread 0 once all have come, and give all its result or its failure."""
    gather(op, key)
    return on_each(op, key, step if core.my_pe() == 0 else lambda: None)[0]  # type: ignore[return-value]
