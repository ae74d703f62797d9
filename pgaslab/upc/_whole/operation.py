"""One collective call: the threads meet, and then take steps, each of which ends in a meeting.

The first meeting completes the accesses that came before the call, and compares the threads'
arguments. The last one lets any thread read the result. The time between meetings is the line's own
work, except for that of transfers, which is recorded with the meeting that follows them.
"""

from __future__ import annotations

import math
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.core import frames
from pgaslab.records import Op
from pgaslab.upc import _lockstep
from pgaslab.upc._whole import boxes
from pgaslab.upc._whole.boxes import Box, Piece
from pgaslab.upc._whole.operands import View, signature


class Operation:
    """This thread's side of a call whose `operands` and `details` must be the same on all."""

    def __init__(self, op: Op, operands: Sequence[Any], *details: Any) -> None:
        self.op, self.me, self.threads = op, core.my_pe(), core.n_pes()
        self._allocation = next((x.allocation for x in operands if isinstance(x, View)), 0)
        self._moving_ticks = self._moved_bytes = 0
        key, start = (list(map(signature, operands)), details), core.now()
        copies = [x.array for x in operands if isinstance(x, View) and x.array._whole.originals]
        # Threads may differ in which originals they still have.
        is_checked = any(x.checksum is not None for each in copies for x in each._whole.originals)
        asked = _lockstep.gather(op, key, is_checked or None, self._allocation)
        core.emit_barrier(op)
        core.record_call(op, start, self._allocation)
        if any(asked):
            self.step(lambda: _require_current(copies))

    def step(self, work: Callable[[], Any]) -> list[Any]:
        """Work, meet, and list what each thread's work gave: an array, a number or None.

        What one thread raises or warns of, all do, so they go on together whoever catches it.
        """
        log, value, error = _Log(), None, None
        try:
            with log.listening():
                value = work()
        except Exception as raised:
            error = raised
        start = core.now()
        own = (_packed(value), log.messages, error and _portable(error))
        outcomes = _lockstep.gather(Op.ARRAY_STEP, None, own, self._allocation)
        core.emit_barrier(self.op)
        values = [_unpacked(outcome[0]) for outcome in outcomes]
        sizes = [getattr(each, "nbytes", 0) for each in values]
        if any(sizes):
            core.record_deliveries(Op.ARRAY_STEP, self._allocation, sizes)
        start, nbytes = start - self._moving_ticks, self._moved_bytes + sum(sizes)
        core.record_call(Op.ARRAY_STEP, start, self._allocation, nbytes)
        self._moving_ticks = self._moved_bytes = 0
        try:
            for thread, (_, _, failure) in enumerate(outcomes):
                if failure is not None:
                    raise error if thread == self.me and error else pickle.loads(failure)
        finally:
            # Its traceback has this frame, and the cycle would keep the operands from being reused.
            error = None
        for message in dict.fromkeys(text for outcome in outcomes for text in outcome[1]):
            warn(message)
        return values

    def read(self, source: Any, where: Box | Piece) -> Any:
        """Give an operand's values for a box, to which they broadcast. They may be a view."""
        if not hasattr(source, "shape"):
            return source
        if (
            isinstance(where, Piece)
            and isinstance(source, View)
            and source.is_dealt_as(where.layout)
        ):
            core.emit_read(own := source.own(where))
            return own
        box = where.box if isinstance(where, Piece) else where
        trailing = zip(source.shape, box[len(box) - len(source.shape) :], strict=True)
        box = tuple(range(1) if extent == 1 else indices for extent, indices in trailing)
        if not isinstance(source, View):
            values = source[boxes.as_index(box)]
        elif not all(box):
            values = np.empty(boxes.shape_of(box), source.dtype)
        elif (values := source.own(box)) is None:
            return self._move(source, box)
        core.emit_read(values)
        return values

    def room(self, target: View, where: Box | Piece) -> NDArray[Any]:
        """Give an array to compute a box in, and then to `write`: the box itself, if it is here."""
        box = where.box if isinstance(where, Piece) else where
        own = target.own(where) if all(box) else None
        return np.empty(boxes.shape_of(box), target.dtype) if own is None else own

    def write(self, target: View, where: Box | Piece, values: NDArray[Any]) -> None:
        if not values.size:
            return
        if (own := target.own(where)) is None:
            self._move(target, where.box if isinstance(where, Piece) else where, values)
        else:
            own[...] = values  # NumPy does nothing if they are the same memory.
            core.emit_write(own)

    def put(self, target: View, indices: NDArray[np.int64], values: NDArray[Any]) -> None:
        """Write single elements, whose `indices` count the whole array's row by row."""
        with self._moving(values.nbytes):
            core.shared_elements(target.array, True, indices, 1, 1, values)

    def _move(self, view: View, box: Box, values: NDArray[Any] | None = None) -> NDArray[Any]:
        with self._moving(view.dtype.itemsize * math.prod(boxes.shape_of(box))):
            return view.move(box, values)

    @contextmanager
    def _moving(self, nbytes: int) -> Iterator[None]:
        """The block's transfers, of `nbytes` in all, are this operation's deliveries."""
        start, before = core.now(), core.set_inside_collective(Op.ARRAY_STEP)
        try:
            yield
        finally:
            core.set_inside_collective(before)
            self._moving_ticks += core.now() - start
            self._moved_bytes += nbytes


def _require_current(arrays: list[Any]) -> None:
    for array in arrays:
        array._require_current()


def _packed(value: Any) -> Any:
    """Pickling one of NumPy's numbers takes longer than all the rest of a meeting."""
    return (
        (value.dtype.char, value.tobytes()) if isinstance(value, np.inexact | np.int64) else value
    )


def _unpacked(value: Any) -> Any:
    return np.frombuffer(value[1], value[0])[0] if isinstance(value, tuple) else value


def _portable(error: Exception) -> bytes:
    """Pickle an exception for the other threads, or else its words."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"It was raised on thread {core.my_pe()}, which has the elements.")
    return pickle.dumps(copy)


class _Log:
    """Collects NumPy's floating-point warnings, which would name a line of ours."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def write(self, text: str) -> None:
        if (message := text.removeprefix("Warning: ").strip()) not in self.messages:
            self.messages.append(message)

    def listening(self) -> np.errstate:
        if np.geterrcall() is not None:
            return np.errstate()
        modes: dict[str, Any] = {
            kind: "log" for kind, mode in np.geterr().items() if mode == "warn"
        }
        return np.errstate(call=self, **modes)


def alike(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Do arithmetic that every thread does alike, and warn at the user's line."""
    log = _Log()
    with log.listening():
        result = function(*args, **options)
    for message in log.messages:
        warn(message)
    return result


def warn(message: str) -> None:
    frame, user, level = sys._getframe(), frames.user_frame(), 1
    while frame is not user and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
