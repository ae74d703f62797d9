"""Joins the threads' partial results into one shared array, with no locks or atomics.

The result is cut into a stripe for each thread. In each round every thread updates another stripe.
"""

from __future__ import annotations

import functools
from bisect import bisect_left
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgaslab.upc._whole import boxes
from pgaslab.upc._whole.boxes import Box, Indices
from pgaslab.upc._whole.operands import View
from pgaslab.upc._whole.operation import Operation

Partials: TypeAlias = list[tuple[Box, NDArray[Any]]]


def combine(operation: Operation, ufunc: np.ufunc, result: View, partials: Partials) -> None:
    """Apply `ufunc` to boxes of `result` and this thread's values for them."""
    axis, threads = result.shape.index(max(result.shape)), operation.threads
    for turn in range(threads):
        stripe = boxes.share(result.shape[axis], (operation.me + turn) % threads, threads)
        operation.step(functools.partial(_update, operation, ufunc, result, partials, axis, stripe))


def _update(
    operation: Operation,
    ufunc: np.ufunc,
    result: View,
    partials: Partials,
    axis: int,
    stripe: range,
) -> None:
    inside = []
    for box, values in partials:
        cut = slice(bisect_left(box[axis], stripe.start), bisect_left(box[axis], stripe.stop))
        if cut.start < cut.stop:
            inside.append(
                (boxes.with_axis(box, axis, box[axis][cut]), values[(slice(None),) * axis + (cut,)])
            )
    if not inside:
        return
    # One transfer each way, of the smallest box that holds them all.
    hull = tuple(
        range(min(indices[0] for indices in along), max(indices[-1] for indices in along) + 1)
        for along in zip(*(box for box, _ in inside), strict=True)
    )
    current = operation.read(result, hull)
    for box, values in inside:
        at = boxes.as_index(tuple(map(_counted_from, box, hull)))
        current[at] = ufunc(current[at], values)
    operation.write(result, hull, current)


def _counted_from(indices: Indices, hull: range) -> Indices:
    if isinstance(indices, range):
        return range(indices.start - hull.start, indices.stop - hull.start, indices.step)
    return replace(indices, origin=indices.origin - hull.start)
