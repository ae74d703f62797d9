"""`all_send`: each thread's items go to the threads that it names."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _conveyor, _indexing
from pgaslab.upc._conveyor import Columns, Conveyor

_COUNT = np.dtype(np.int64)


def all_send(items: ArrayLike, threads: ArrayLike) -> NDArray[Any]:
    """Send `items[k]` to thread `threads[k]`, and give what was sent here. Every thread must call.

    Each thread passes its own items, which may be none: numbers, records, or the rows of an array.
    `threads` may be one number for them all. The result has thread 0's items first, then thread
    1's, each in the order that they were given.
    """
    rows = to = np.empty(0)

    def check() -> tuple[int, np.dtype[Any], tuple[int, ...]]:
        nonlocal rows, to
        rows, to = _checked(_conveyor.own(items, "items"), _conveyor.own(threads, "threads"))
        return len(rows), rows.dtype, rows.shape[1:]

    with _conveyor.conveyor(Op.UPC_ALL_SEND) as conveyor:
        offers = conveyor.agree(check, items, threads)
        core.emit_barrier(Op.UPC_ALL_SEND)
        dtype, shape = _common_type(offers)
        result = _deliver(conveyor, [offer[0] for offer in offers], rows, to, dtype, shape)
        conveyor.meet()
    return result


def _checked(items: Any, threads: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    rows, to = np.asarray(items), np.asarray(threads)
    if rows.dtype == float and rows.size and not hasattr(items, "dtype") and rows.max() >= 2**63:
        # NumPy makes floats of [1, 2**63], and so would round a list of hashes.
        are_integers = all(isinstance(x, int) for x in np.asarray(items, object).flat)
        rows = np.asarray(items, np.uint64) if are_integers else rows
    if rows.dtype.hasobject:
        raise TypeError("items must be numbers, strings or records, and not Python objects")
    if not rows.ndim:
        raise TypeError("items must be an array or a list: write [item] to send one")
    if to.size and to.dtype.kind not in "iu":
        raise TypeError(f"threads must be integers, not {to.dtype}")
    if to.shape not in ((), rows.shape[:1]):
        raise ValueError(
            f"there are {len(rows)} items, so threads must be one number or {len(rows)}, and its "
            f"shape is {to.shape}"
        )
    for thread in (int(to.min()), int(to.max())) if to.size else ():
        if not 0 <= thread < core.n_pes():
            raise IndexError(f"threads has {thread}, and the threads are 0 to {core.n_pes() - 1}")
    return rows, np.broadcast_to(to, len(rows))


def _common_type(
    offers: list[tuple[int, np.dtype[Any], tuple[int, ...]]],
) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """Find the items' dtype and shape. A thread with none has no say: `[]` is float64."""
    senders = {thread: offer[1:] for thread, offer in enumerate(offers) if offer[0]}
    first, (dtype, shape) = next(iter(senders.items()), (0, offers[core.my_pe()][1:]))
    for thread, (other, other_shape) in senders.items():
        kinds = {dtype.kind, other.kind}
        joint = dtype if other == dtype else None
        if joint is None and (kinds <= set("biufc") or kinds in ({"S"}, {"U"})):
            joint = np.result_type(dtype, other)
        # No integer holds both int64 and uint64.
        if joint is None or other_shape != shape or joint.kind not in kinds:
            raise TypeError(
                f"the threads must send items of one type: thread {first}'s are "
                f"{senders[first][0]} of shape {shape}, and thread {thread}'s {other} of shape "
                f"{other_shape}"
            )
        dtype = joint
    if senders and (nbytes := dtype.itemsize * math.prod(shape)) > _conveyor.WIDEST:
        raise ValueError(f"an item may have {_conveyor.WIDEST} bytes, and these have {nbytes}")
    return dtype, shape


def _count_arrivals(conveyor: Conveyor, to: NDArray[Any]) -> NDArray[np.int64]:
    """Learn how many items each thread has for this one."""
    n = core.n_pes()
    leaving, arriving = np.zeros(n, _COUNT), np.zeros(n, _COUNT)
    for start in range(0, len(to), _conveyor.ROUND):
        leaving += np.bincount(to[start : start + _conveyor.ROUND].astype(np.intp), minlength=n)

    def unload(first: int, sizes: NDArray[np.int64], columns: Columns) -> None:
        arriving[first : first + len(sizes)] = columns[0]

    conveyor.carry([n] * n, [_COUNT], lambda *_: (np.arange(n, dtype="i4"), [leaving]), unload)
    # The counts are no payload.
    conveyor.received.fill(0)
    return arriving


def _deliver(
    conveyor: Conveyor,
    counts: list[int],
    rows: NDArray[Any],
    to: NDArray[Any],
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
) -> NDArray[Any]:
    width = math.prod(shape)
    item = np.dtype(f"V{dtype.itemsize * width}")

    def load(start: int, stop: int) -> tuple[NDArray[np.int32], Columns]:
        part = _indexing.flat_part(rows, start * width, stop * width, dtype)
        return np.ascontiguousarray(to[start:stop], np.int32), [part.view(np.uint8).view(item)]

    if 0 < sum(counts) * item.itemsize <= _conveyor.ROUND:
        # So few items arrive at once and in order, and need not be counted first.
        arrived = [np.empty(0, item)]
        conveyor.carry(counts, [item], load, lambda _, sizes, got: arrived.extend(got))
        return np.ndarray((len(arrived[-1]), *shape), dtype, arrived[-1].view(np.uint8)).copy()
    arriving = _count_arrivals(conveyor, to)
    result: NDArray[Any] = conveyor.attempt(np.empty, (arriving.sum(), *shape), dtype)
    filled = (np.cumsum(arriving) - arriving).tolist()

    def unload(first: int, sizes: NDArray[np.int64], columns: Columns) -> None:
        target, at = np.ndarray(len(result), item, result.reshape(-1).view(np.uint8)), 0
        for sender, size in enumerate(sizes.tolist(), first):
            target[filled[sender] : filled[sender] + size] = columns[0][at : at + size]
            filled[sender], at = filled[sender] + size, at + size

    if item.itemsize:
        conveyor.carry(counts, [item], load, unload)
    return result
