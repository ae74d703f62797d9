"""Sorting along an axis. Many lanes are shared out, and a few long ones get a sample sort each."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from pgaslab.layouts import Layout
from pgaslab.records import Op
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements
from pgaslab.upc._whole import boxes, results, scans
from pgaslab.upc._whole.operands import View, stand_in
from pgaslab.upc._whole.operation import Operation

#: Each thread offers so many samples for each thread, which keeps the buckets within an eighth.
_OVERSAMPLING = 8


@implements(np.sort)
def _sorted(
    a: SharedArray, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any
) -> Any:
    if axis is None:
        a = a.flatten()
        return _sort(a, a, 0, {"kind": kind, "order": order, **options})
    return _sort(a, None, axis, {"kind": kind, "order": order, **options})


@implements("sort")
def _sort_in_place(a: SharedArray, axis: int, **options: Any) -> None:
    a._require_writable()
    _sort(a, a, axis, options)


def _sort(a: SharedArray, result: SharedArray | None, axis: int, options: dict[str, Any]) -> Any:
    stand_in(a).sort(axis, **options)
    axis, source = normalize_axis_index(axis, a.ndim), View.of(a)
    operation = Operation(Op.ARRAY_SORT, [source], axis, result is None, options)
    result = results.new(a.layout, a.dtype) if result is None else result
    target = View.of(result)
    if (across := scans.axis_across(a.layout, axis)) is not None:
        box = scans.slab(operation, a.shape, across)
        operation.step(lambda: _sort_box(operation, source, target, box, axis, options))
    elif a.size:
        extent = a.shape[axis]
        blocked = Layout((extent,), operation.threads, -(-extent // operation.threads))
        with results.temporaries():
            runs = View.of(results.new(blocked, a.dtype))
        for index in np.ndindex(boxes.with_axis(a.shape, axis, 1)):
            lane = boxes.with_axis(index, axis, slice(None))
            _sample_sort(operation, source[lane], runs, target[lane], options)
    return result


def _sort_box(
    operation: Operation,
    source: View,
    target: View,
    box: boxes.Box,
    axis: int,
    options: dict[str, Any],
) -> NDArray[Any]:
    room = operation.room(target, box)
    room[...] = operation.read(source, box)
    room.sort(axis, **options)
    operation.write(target, box, room)
    return room


def _sample_sort(
    operation: Operation, source: View, runs: View, target: View, options: dict[str, Any]
) -> None:
    """Sort each thread's share into `runs`, cut those at common splitters, and merge buckets."""
    me, threads = operation.me, operation.threads
    shares = [boxes.share(source.shape[0], thread, threads) for thread in range(threads)]
    gap = max(len(shares[0]) // (_OVERSAMPLING * threads), 1)
    samples = operation.step(
        lambda: _sort_box(operation, source, runs, (shares[me],), 0, options)[::gap]
    )
    places = [place for own in shares for place in own[::gap]]

    def cut() -> Any:
        keys, run = _keys(np.concatenate(samples), options), _keys(runs.array.local, options)
        chosen = np.argsort(keys, kind="stable")[np.arange(1, threads) * len(keys) // threads]
        low, high = (np.searchsorted(run, keys[chosen], side) for side in ("left", "right"))
        # Equal elements are told apart by their places, so a run of them is shared out too.
        return np.r_[
            0, np.clip(np.take(places, chosen) - shares[me].start, low, high), len(run)
        ].astype(np.intp)

    cuts = np.array(operation.step(cut))

    def merge() -> None:
        mine = [
            own[start:stop] for own, (start, stop) in zip(shares, cuts[:, me : me + 2], strict=True)
        ]
        first = int(cuts[:, me].sum())
        box = (range(first, first + sum(map(len, mine))),)
        bucket, at = operation.room(target, box), 0
        for piece in filter(None, mine):
            bucket[at : at + len(piece)] = operation.read(runs, (piece,))
            at += len(piece)
        bucket.sort(**options)
        operation.write(target, box, bucket)

    operation.step(merge)


def _keys(values: NDArray[Any], options: dict[str, Any]) -> NDArray[Any]:
    """View records with the fields in the order in which a sort compares them."""
    if (order := options.get("order")) is None:
        return values
    first = [order] if isinstance(order, str) else list(order)
    return values[first + [name for name in values.dtype.names or () if name not in first]]
