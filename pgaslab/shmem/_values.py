"""Collectives on private values: they take no symmetric array, and return their result."""

from __future__ import annotations

import functools
import operator
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.core import refusals
from pgaslab.records import Op, Operator
from pgaslab.shmem._staging import Meeting
from pgaslab.shmem._teams import Team

#: From this many elements on, the members share the work of reducing an array.
_LARGE = 2048
_NUMBERS = "biufc"
_FROM_NUMPY = (np.ndarray, np.generic)


def _extreme(ufunc: np.ufunc, builtin: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """A NaN wins, as in NumPy. Python's own `max` would keep or drop it by its place."""
    if any(hasattr(each, "__array_ufunc__") for each in (a, b)):
        return ufunc(a, b)
    return b if b != b else builtin(a, b)


#: What each operator is for Python's objects, and for arrays.
_OPERATORS: dict[int, tuple[Callable[[Any, Any], Any], np.ufunc]] = {
    Operator.SUM: (operator.add, np.add),
    Operator.PROD: (operator.mul, np.multiply),
    Operator.MAX: (functools.partial(_extreme, np.maximum, max), np.maximum),
    Operator.MIN: (functools.partial(_extreme, np.minimum, min), np.minimum),
    Operator.AND: (operator.and_, np.bitwise_and),
    Operator.OR: (operator.or_, np.bitwise_or),
    Operator.XOR: (operator.xor, np.bitwise_xor),
}
_NAMES = {Operator(code).name.lower(): int(code) for code in _OPERATORS}
_WIDENING = (Operator.SUM, Operator.PROD)


@dataclass(frozen=True)
class _LargeArray:
    """Stands for a member's array until it is known that all have one."""

    dtype: np.dtype[Any]


def allreduce(
    value: Any, op: str | Callable[[Any, Any], Any] = "sum", team: Team | None = None
) -> Any:
    """Combine every PE's `value`, in the team's order, and return the result on each.

        total = shmem.allreduce(mine.sum())

    `op` is "sum", "prod", "max", "min", "and", "or", "xor", or a function of two values. Arrays
    must have one shape, and are combined element by element. As in `np.sum`, booleans and small
    integers add and multiply in 64 bits. Other objects go by Python's operators, so "sum" adds
    Counters and joins lists.
    """
    start, group = core.now(), core.group_of_team(team)
    code = 0 if callable(op) else refusals.choose("op", op, _NAMES)
    signature = {"reduction": code}
    if isinstance(value, core.Shared):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.ndim:
        signature |= {"count": value.size, "digest": zlib.crc32(repr(value.shape).encode()) or 1}
    meeting = Meeting(group, Op.ALLREDUCE, signature)
    large = code and type(value) is np.ndarray and value.size >= _LARGE
    large = large and value.dtype.kind in _NUMBERS
    sizes, values = meeting.collect(_LargeArray(value.dtype) if large else value)
    stand_ins = [each.dtype for each in values if type(each) is _LargeArray]
    if len(stand_ins) == len(values):
        dtype, ufunc = _common_type(stand_ins, code), _OPERATORS[code][1]
        _combined(ufunc, [np.empty(0, dtype)] * 2, op)
        sizes = [value.size * each.itemsize for each in stand_ins]
        values = [meeting.reduce(value, dtype, ufunc)]
    elif stand_ins:
        sizes, values = meeting.collect(value)
    _record(meeting, start, range(len(sizes)), sizes, sizes[meeting.rank])
    if code and "pandas" in sys.modules:
        values = _aligned(values, code)
    if code in _WIDENING:
        values = _widened(values, code)
    return _combined(op if callable(op) else _OPERATORS[code][0], values, op)


def bcast(obj: Any, root: int = 0, team: Team | None = None) -> Any:
    """Return a copy of the `obj` of the team's PE `root`, on every PE. The others' is ignored.

    settings = shmem.bcast(read_settings() if me == 0 else None)
    """
    start, group = core.now(), core.group_of_team(team)
    root, members = refusals.integer(root, "root", -(2**63), 2**63 - 1), len(group.members)
    if not 0 <= root < members:
        raise refusals.no_such_pe("root", root, members, members != core.n_pes())
    meeting = Meeting(group, Op.BCAST, {"root": root})
    is_root = meeting.rank == root
    sizes, [copy] = meeting.collect(obj, sending=is_root)
    _record(meeting, start, range(root, root + 1), sizes, sizes[0], is_root)
    return copy


def allgather(obj: Any, team: Team | None = None) -> list[Any]:
    """Return a list with a copy of each PE's `obj`, in the team's order, on every PE.

    The objects may be of any type and size that can be pickled, and need not be alike.
    """
    start, meeting = core.now(), Meeting(core.group_of_team(team), Op.ALLGATHER, {})
    sizes, copies = meeting.collect(obj)
    _record(meeting, start, range(len(sizes)), sizes, sum(sizes))
    return copies


def _record(
    meeting: Meeting, start: int, ranks: range, sizes: list[int], nbytes: int, is_root: bool = False
) -> None:
    """Tell the instruments of a call that brought this PE `sizes` bytes from `ranks`."""
    group, op = meeting.group, meeting.op
    core.emit_exchange(group, op, ranks.start, ranks.stop)
    core.record_deliveries(op, 0, sizes, group.members[ranks.start : ranks.stop])
    core.record_call(op, start, 0, nbytes, group, is_root)


def _common_type(dtypes: Sequence[np.dtype[Any]], code: int) -> np.dtype[Any]:
    common = np.result_type(*dtypes)
    if code in _WIDENING and common.kind in "biu":
        return np.dtype(np.uint64 if common.kind == "u" else np.int64)
    return common.newbyteorder("=")


def _widened(values: list[Any], code: int) -> list[Any]:
    """Give NumPy's numbers their common type before any two are combined."""
    numeric = [isinstance(each, _FROM_NUMPY) and each.dtype.kind in _NUMBERS for each in values]
    if not any(numeric):
        return values
    pairs = list(zip(values, numeric, strict=True))
    dtype = _common_type([each.dtype for each, is_numeric in pairs if is_numeric], code)
    return [each.astype(dtype, copy=False) if is_numeric else each for each, is_numeric in pairs]


def _aligned(values: list[Any], code: int) -> list[Any]:
    """Give pandas's tables the same labels: one that a table lacks would come out as NaN."""
    pandas = sys.modules["pandas"]
    if {type(each) for each in values} not in ({pandas.Series}, {pandas.DataFrame}):
        return values
    for axis, (first, *others) in enumerate(zip(*(each.axes for each in values), strict=True)):
        if all(map(first.equals, others)):
            continue
        if code not in _WIDENING:
            raise ValueError(
                "the PEs' tables have different labels, which only a sum or a product fills in. "
                "Use pd.concat(shmem.allgather(table)), and group that by its labels."
            )
        labels = functools.reduce(lambda a, b: a.union(b, sort=False), others, first)
        fill = _OPERATORS[code][1].identity
        values = [each.reindex(labels, axis=axis, fill_value=fill) for each in values]
    return values


def _combined(combine: Callable[[Any, Any], Any], values: list[Any], op: object) -> Any:
    try:
        return functools.reduce(combine, values)
    except TypeError as error:
        if callable(op):
            raise
        kinds = dict.fromkeys(str(getattr(each, "dtype", type(each).__name__)) for each in values)
        raise TypeError(
            f"the reduction {str(op)!r} is not defined for {' and '.join(kinds)} ({error}). "
            "Every PE must give a value, and op may be a function of two."
        ) from None
