"""Takes items to the threads that they are for, in rounds of a bounded size.

In a round each thread sorts its next items by destination into its outbox, all meet, and each
fetches what is for it from every outbox, in the order of the senders. Rounds use the two halves of
the outbox in turn, so one meeting a round is enough: nobody refills a half before all have come to
the next round's meeting, and so have read it. Nothing here depends on timing or on the transport.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.core import _irregular
from pgaslab.records import MAX_PES, OUTBOX_BYTES, Op
from pgaslab.upc import _lockstep
from pgaslab.upc._protocols import is_whole

_Result = TypeVar("_Result")
Columns = Sequence[NDArray[Any]]

#: The most items that a thread sends in one round, and the most bytes of one item.
ROUND = 1 << 16
WIDEST = 1 << 20
# A half of the outbox has each destination's start, and then a column for each part of the items.
_HALF, _STARTS, _LINE = OUTBOX_BYTES // 2, 8 * (MAX_PES + 8), 64
_RAISED = (IndexError, OverflowError, FloatingPointError, TypeError, ValueError, MemoryError)


class Conveyor:
    """One call of an irregular operation. If a step fails on one thread, all threads raise."""

    def __init__(self, op: Op, key: Any, allocation: int) -> None:
        self._op, self._key, self._allocation, self._rounds = op, key, allocation, 0
        self._failure: Exception | None = None
        #: The payload that has come from each thread, and the ticks spent in waits and transfers.
        self.received, self.ticks = np.zeros(core.n_pes(), np.int64), 0
        #: Payload that the thread has read for itself, whose deliveries the core has recorded.
        self.taken = 0

    def agree(self, check: Callable[[], _Result], *arguments: Any) -> list[_Result]:
        """Check this thread's `arguments`, wait for all, and give what each one's check returned.

        Those in shared memory are checked only when all have come, and so have finished writing.
        """
        outcome, shared = "Nothing has been changed or sent", shared_parts(arguments)
        offer, start = ... if shared else self.attempt(check), core.now()
        offers = self.meet(offer, outcome)
        if any(each is ... for each in offers):
            core.emit_barrier(self._op)
            for part in shared:
                core.emit_read(part)
            offers = self.meet(self.attempt(check) if shared else offer, outcome)
        core.record_call(self._op, start, self._allocation)
        self.ticks = 0
        return offers

    def timed(self, step: Callable[..., _Result], *arguments: Any, **options: Any) -> _Result:
        """Take a step that the profile is to count as waiting or moving data, and not as work."""
        start = core.now()
        result = step(*arguments, **options)
        self.ticks += core.now() - start
        return result

    def attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Take a step, unless one has failed. The thread goes on serving, and raises in `meet`."""
        try:
            return None if self._failure else step(*arguments)
        except Exception as error:
            self._failure = error
            return None

    def meet(self, offer: Any = None, outcome: str = "The call is left half done") -> list[Any]:
        """Wait for all threads, and give each one's `offer`. Raise if any has had a failure."""
        failure, self._failure, told = self._failure, None, None
        if failure is not None:
            kind = next((kind for kind in _RAISED if isinstance(failure, kind)), RuntimeError)
            told = kind, str(failure)
        replies = self.timed(_lockstep.gather, self._op, self._key, (offer, told), self._allocation)
        if failure is not None:
            try:
                raise failure
            finally:
                # The traceback has this frame, and a cycle would keep the arrays alive.
                del failure
        for thread, (_, told) in enumerate(replies):
            if told is not None:
                raise _echo(told[0], f"the call failed on thread {thread}: {told[1]}. {outcome}.")
        return [offered for offered, _ in replies]

    def carry(
        self,
        counts: Sequence[int],
        dtypes: Sequence[np.dtype[Any]],
        load: Callable[[int, int], tuple[NDArray[np.int32], Columns]],
        unload: Callable[[int, NDArray[np.int64], Columns], Columns | None],
        reply_dtypes: Sequence[np.dtype[Any]] = (),
        collect: Callable[[int, NDArray[np.int64], Columns], None] | None = None,
    ) -> None:
        """Deliver `counts[t]` items from each thread t. An item has an element of each dtype.

        `load(start, stop)` gives the destinations of some of this thread's items, and their
        contiguous columns. `unload(first, sizes, columns)` gets `sizes[k]` items from thread
        `first + k`, and may give columns of replies. Then `collect(start, positions, columns)`
        finds the reply to item `start + k` at `positions[k]`.
        """
        if not any(counts):
            return
        me, threads, kinds = core.my_pe(), core.n_pes(), [*dtypes, *reply_dtypes]
        room = (_HALF - _STARTS - _LINE * len(kinds)) // sum(kind.itemsize for kind in kinds)
        size = min(ROUND, room, max(counts))
        spans = (-(-size * kind.itemsize // _LINE) * _LINE for kind in kinds[:-1])
        offsets = list(itertools.accumulate(spans, initial=_STARTS))
        outbox, positions = core.outbox(), np.empty(size, np.int64)
        inbox = [np.empty(min(2 * ROUND, 2 * room, sum(counts)), kind) for kind in dtypes]
        own_starts, ranges = np.tile([me, me + 2], (threads, 1)), np.empty((threads, 2), np.int64)

        def pack(start: int, stop: int, starts: NDArray[np.int64], columns: Columns) -> None:
            destinations, parts = load(start, stop)
            _irregular.sort(
                destinations, starts, positions, list(zip(parts, columns, strict=False))
            )

        for start in range(0, max(counts), size):
            half, self._rounds = self._rounds % 2 * _HALF, self._rounds + 1
            places = [half + offset for offset in offsets]
            columns = [np.ndarray(size, k, outbox, at) for k, at in zip(kinds, places, strict=True)]
            starts = np.ndarray(threads + 1, np.int64, outbox, half)
            starts.fill(0)
            if (stop := min(start + size, counts[me])) > start:
                self.attempt(pack, start, stop, starts, columns)
            self._end_round()
            self.timed(core.move_outboxes, False, 0, own_starts, [(half, ranges)])
            sizes = ranges[:, 1] - ranges[:, 0]
            self.received += sizes * sum(kind.itemsize for kind in dtypes)
            for first, end, total in _batches(sizes.tolist(), len(inbox[0])):
                items = [column[:total] for column in inbox]
                wanted = ranges[first:end]
                self.timed(
                    core.move_outboxes, False, first, wanted, list(zip(places, items, strict=False))
                )
                if replies := self.attempt(unload, first, sizes[first:end], items):
                    back = zip(places[len(dtypes) :], replies, strict=True)
                    self.timed(core.move_outboxes, True, first, wanted, list(back))
            if collect is not None:
                self._end_round()
                self.received += np.diff(starts) * sum(kind.itemsize for kind in reply_dtypes)
                if stop > start:
                    self.attempt(collect, start, positions[: stop - start], columns[len(dtypes) :])

    def _end_round(self) -> None:
        self.timed(core.world_group.allgather, self._op, b"", digest=zlib.crc32(b"round"))


def _echo(kind: type[Exception], message: str) -> Exception:
    """Make an error that a lab leaves out of its report, if it has the one that caused it."""
    error = kind(message)
    error.is_echo = True  # type: ignore[attr-defined]
    return error


def _batches(sizes: list[int], room: int) -> Iterator[tuple[int, int, int]]:
    """Group the senders so that each group's items fit in `room`: its first, its end, its items."""
    first = total = 0
    for sender, size in enumerate(sizes):
        if total + size > room:
            yield first, sender, total
            first, total = sender, 0
        total += size
    if total:
        yield first, len(sizes), total


@contextmanager
def conveyor(op: Op, key: Any = None, allocation: int = 0) -> Iterator[Conveyor]:
    """Make one call, on whose `key` the threads must agree. The block begins with `agree`.

    That is recorded as `op`, and all later waits and transfers as one step at the end.
    """
    made, before = Conveyor(op, key, allocation), core.set_inside_collective(op)
    try:
        yield made
    finally:
        core.set_inside_collective(before)
    core.record_deliveries(op, allocation, made.received.tolist())
    nbytes = made.taken + int(made.received.sum())
    core.record_call(Op.ARRAY_STEP, core.now() - made.ticks, allocation, nbytes)


def shared_parts(value: Any) -> list[Any]:
    """List what other threads can reach of an argument: an array, or a tuple or list of them."""
    arrays = (np.ndarray, core.Shared)
    if type(value) is tuple or (type(value) is list and value and isinstance(value[0], arrays)):
        return [part for each in value for part in shared_parts(each)]
    if isinstance(value, np.ndarray):
        return [value] if core.locate(value) or core.is_foreign(value) else []
    return [value] if isinstance(value, core.Shared) else []


def own(value: Any, name: str) -> Any:
    """Refuse a whole shared array where each thread is to give a list of its own."""
    if is_whole(value):
        raise TypeError(
            f"each thread gives its own {name}, and {value.name} is shared, so every thread would "
            f"give all of it. Pass `{value.name}.local` for this thread's part"
        )
    return value
