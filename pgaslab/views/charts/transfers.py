"""What one transfer moved: its elements, under the names that the program has for them, and
their values."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.records import Op, OpFlag, WordOp
from pgaslab.telemetry.tables import Trace, Variable
from pgaslab.units import counted
from pgaslab.views.charts.grid import Integers, memory_order
from pgaslab.views.charts.shades import format_values
from pgaslab.views.charts.words import name_elements
from pgaslab.views.narrowing import Rows

#: Of a transfer of more elements than this, only the ends are followed.
MAX_FOLLOWED = 1024
MAX_LISTED = 6
_SIGNS = {WordOp.ADD: "+", WordOp.AND: "&", WordOp.OR: "|", WordOp.XOR: "^"}
_FUNCTIONS = {
    WordOp.ADD: np.add,
    WordOp.AND: np.bitwise_and,
    WordOp.OR: np.bitwise_or,
    WordOp.XOR: np.bitwise_xor,
}
_LITERAL = re.compile(r"-?\d{1,18}|(-?\d{1,18})?(:(-?\d{1,18})?){1,2}")


@dataclass(frozen=True)
class Moved:
    """`offsets` are the elements' places in their PE's memory, if those are known and few.

    `values` has what the first of those held afterwards, by their places, and `words` tells of it.
    """

    name: str
    offsets: Integers | None
    values: dict[int, str]
    words: str


def moved_by(trace: Trace, events: Rows, lines: list[str]) -> Iterator[Moved]:
    """Describe some transfers, each of which was made by one of `lines` of source."""
    excerpts: dict[tuple[int, int], list[Any]] = {}
    wanted = {*events[["pe", "excerpt"]].tolist()}
    for k, key in enumerate(trace.excerpts[["pe", "number"]].tolist()):
        if key in wanted:
            excerpts.setdefault(key, []).append(trace.excerpts[k])
    names: dict[Any, tuple[str, Integers | None]] = {}
    for event, line in zip(events, lines, strict=True):
        array = trace.allocations[int(event["allocation"])].array
        own = excerpts.get((int(event["pe"]), int(event["excerpt"])), [])
        data, operands = (
            _elements(array, [e for e in own if e["is_operand"] == k]) for k in (0, 1)
        )
        offsets = _offsets(array, event, max(data[0], operands[0], key=len))
        # A loop makes the same few transfers again and again.
        extent = event[
            ["allocation", "peer", "offset", "nbytes", "stride", "width", "scattered"]
        ].item()
        key = (extent, line, None if offsets is None else offsets.tobytes())
        if key not in names:
            names[key] = _name(array, event, offsets, line)
        count = -(-int(event["nbytes"]) // max(array.dtype.itemsize, 1))
        name, order = names[key]
        if order is not None:
            data, operands = (
                (places[order], values[order]) if len(places) == len(order) else (places, values)
                for places, values in (data, operands)
            )
        yield Moved(name, offsets, *_values(Op(event["op"]), count, data, operands))


def extent_of(events: Any) -> tuple[Any, Any]:
    """From the first byte that a transfer touched to just past the last."""
    blocks = events["nbytes"] // np.maximum(events["width"], 1)
    reach = np.where(events["width"], (blocks - 1) * events["stride"], 0)
    length = np.where(events["width"], events["width"], events["nbytes"])
    return events["offset"] + np.minimum(reach, 0), events["offset"] + np.maximum(reach, 0) + length


def _elements(array: Variable, excerpts: list[Any]) -> tuple[Integers, NDArray[Any]]:
    """Give the places and the values of the whole elements in some excerpts."""
    size, pieces = max(array.dtype.itemsize, 1), list[tuple[int, bytearray]]()
    for each in excerpts:
        if not pieces or pieces[-1][0] + len(pieces[-1][1]) != each["offset"]:
            pieces.append((int(each["offset"]), bytearray()))
        pieces[-1][1].extend(each["data"][: each["nbytes"]])
    places, data = list[int](), bytearray()
    for offset, piece in pieces:
        first, end = -(-offset // size), (offset + len(piece)) // size
        places += range(first, end)
        data += piece[first * size - offset : max(end, first) * size - offset]
    return np.array(places, np.int64), np.ndarray(len(places), array.dtype, data)


def _offsets(array: Variable, event: Any, excerpted: Integers) -> Integers | None:
    size, nbytes = max(array.dtype.itemsize, 1), int(event["nbytes"])
    if len(excerpted) * size == nbytes:
        return excerpted
    if event["scattered"] or nbytes > MAX_FOLLOWED * size:
        return None
    width = int(event["width"]) or nbytes
    starts = event["offset"] + event["stride"] * np.arange(nbytes // width)
    within = np.append(np.arange(0, width, size), width - 1)
    # In the order in which they moved, as their values are.
    return np.array([*dict.fromkeys(((starts[:, None] + within) // size).ravel().tolist())], int)


def _indices(array: Variable, pe: int, offsets: Integers) -> tuple[tuple[int, ...], Integers]:
    """Give the program's shape for an array, and [axis, element]: the indices of some elements."""
    if (layout := array.layout) is not None:
        # A line of the software cache may reach past the thread's part.
        offsets = offsets[offsets < layouts.affinity_size(layout, pe)]
        shape, axes = layout.shape, tuple(range(len(layout.shape)))
        flat = layouts.index_at(layout, pe, offsets) if len(offsets) else offsets
    else:
        shape, axes = array.shape, memory_order(array) or tuple(range(len(array.shape)))
        flat = offsets[offsets < math.prod(shape)]
    if not shape or not len(flat):
        return shape, np.empty((len(shape), len(flat)), np.int64)
    return shape, np.array(np.unravel_index(flat, [shape[axis] for axis in axes]))[np.argsort(axes)]


def _name(
    array: Variable, event: Any, offsets: Integers | None, line: str
) -> tuple[str, Integers | None]:
    """Name some elements. If that is by a slice, also give the order in which it has `offsets`."""
    size, pe = max(array.dtype.itemsize, 1), int(event["peer"])
    count, (low, high) = -(-int(event["nbytes"]) // size), extent_of(event)
    ends = np.array([low // size, (high - 1) // size])
    shape, indices = _indices(array, pe, ends if offsets is None else offsets)
    if not shape or not indices.size:
        return array.name, None
    listed = name_elements(array.name, dict.fromkeys(map(tuple, indices.T.tolist())))
    if offsets is not None:
        ranges = _ranges(indices, len(listed))
    elif event["scattered"]:
        return f"{counted(count, 'element')} of {array.name}, from {listed[0]} on,", None
    else:
        # Only a box can have as many elements as lie between its corners.
        steps = np.ones(len(shape), np.int64)
        if len(shape) == 1 and array.layout is None and event["width"] == size:
            steps[0] = abs(event["stride"]) // size or 1
        elif len(shape) == 1 and array.layout and array.layout.block == 1 and not event["width"]:
            steps[0] = array.layout.threads
        corners = zip(indices[:, 0].tolist(), indices[:, -1].tolist(), steps.tolist(), strict=True)
        ranges = [range(first, last + 1, step) for first, last, step in corners]
        if math.prod(map(len, ranges)) != count:
            return f"{counted(count, 'element')} from {listed[0]} to {listed[-1]}", None
    if ranges is not None:
        along = indices * np.sign([[each.step] for each in ranges])
        order = None if offsets is None else np.lexsort(along[::-1])
        return f"{array.name}[{_subscript(array.name, shape, ranges, line)}]", order
    more = f" and {len(listed) - MAX_LISTED:,} more" if len(listed) > MAX_LISTED else ""
    return ", ".join(listed[:MAX_LISTED]) + more, None


def _ranges(indices: Integers, distinct: int) -> list[range] | None:
    """Give a range for each axis, if the elements are all that those ranges have."""
    ranges = []
    for along in indices:
        taken = np.unique(along).tolist()
        ranges.append(range(taken[0], taken[-1] + 1, taken[1] - taken[0] if taken[1:] else 1))
        if taken != list(ranges[-1][: len(taken) + 1]):
            return None
        if along[0] == taken[-1] != taken[0] == along[-1]:
            ranges[-1] = ranges[-1][::-1]
    # Two stray elements are no slice.
    strays = distinct == 2 and any(abs(each.step) > 1 for each in ranges)
    return ranges if math.prod(map(len, ranges)) == distinct and not strays else None


def _subscript(name: str, shape: tuple[int, ...], ranges: list[range], line: str) -> str:
    """Spell the indices, counting from the end where the line of source does."""
    parts = [
        _spelt(each, extent, len(shape) > 1) for each, extent in zip(ranges, shape, strict=True)
    ]
    for written in re.findall(rf"(?<![\w.]){re.escape(name)}\[([^][]*)\]", line):
        texts = written.replace(" ", "").split(",")[: len(shape)]
        literals = {k: text for k, text in enumerate(texts) if _LITERAL.fullmatch(text)}
        if all(_selects(text, shape[k]) == ranges[k] for k, text in literals.items()):
            parts = [
                text if "-" in (text := literals.get(k, "")) else own for k, own in enumerate(parts)
            ]
    while len(parts) > 1 and parts[-1] == ":":
        parts.pop()
    return ", ".join(parts)


def _spelt(taken: range, extent: int, abridged: bool) -> str:
    if len(taken) == 1:
        return str(taken[0])
    if abridged and len(taken) == extent:
        return ":" if taken.step > 0 else "::-1"
    if taken.step < 0:
        return f"{taken.start}:{taken[-1] - 1 if taken[-1] else ''}:{taken.step}"
    return f"{taken.start}:{taken[-1] + 1}" + (f":{taken.step}" if taken.step > 1 else "")


def _selects(text: str, extent: int) -> range | None:
    numbers = [int(part) if part else None for part in text.split(":")]
    if len(numbers) == 1:
        return range(extent)[int(text) :][:1] if int(text) >= -extent else None
    return None if numbers[2:] == [0] else range(extent)[slice(*numbers)]


def _values(
    op: Op, count: int, data: tuple[Integers, NDArray[Any]], operands: tuple[Integers, NDArray[Any]]
) -> tuple[dict[int, str], str]:
    """Give what a transfer of `count` elements left in those that are known, and a list of that."""
    places, values = data
    after = told = format_values(values, 6)
    if op.has(OpFlag.ATOMIC) and op.has(OpFlag.WRITES):
        places, after, told = operands[0], *_updates(op, values, operands[1])
    words = ", ".join(told[:MAX_LISTED]) + (", ..." if count > min(len(told), MAX_LISTED) else "")
    return dict(zip(places.tolist(), after, strict=True)), words if told else ""


def _updates(op: Op, old: NDArray[Any], operands: NDArray[Any]) -> tuple[list[str], list[str]]:
    """Tell what some atomics left, or else what they did, and the same with what they found."""
    how, given = op.word_op, format_values(operands, 6)
    fetched = len(old) == len(operands)
    if how is WordOp.SWAP:
        after = given
    elif how in _SIGNS and fetched and old.dtype.kind in "iu":
        after = format_values(_FUNCTIONS[how](old, operands), 6)
    elif how in _SIGNS:
        told = [f"{_SIGNS[how]}{each}".replace("+-", "-") for each in given]
        return told, told
    else:
        # Whether it swapped depends on a condition or a mask, which is not kept.
        found = format_values(old, 6) if fetched else ["a value"] * len(given)
        return [""] * len(given), [
            f"found {a}, offered {b}" for a, b in zip(found, given, strict=True)
        ]
    pairs = zip(format_values(old, 6), after, strict=False)
    return after, [f"{a} \N{RIGHTWARDS ARROW} {b}" for a, b in pairs] if fetched else after
