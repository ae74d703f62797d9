"""Reductions and prefix reductions over shared elements, in index order."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, layouts
from pgaslab.records import Op
from pgaslab.upc import _lockstep, _snapshots, _stored
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._collectives import synchronised
from pgaslab.upc._operators import BITWISE, UFUNCS, Operator, operator_among
from pgaslab.upc._pointers import Pointer, pointer_to
from pgaslab.upc._queries import Target, cast, span_of
from pgaslab.upc._spans import Span

Function = Callable[[Any, Any], Any]
_USERS = Operator.FUNC | Operator.NONCOMM_FUNC
_BUILT_IN = functools.reduce(Operator.__or__, UFUNCS)


@dataclass(frozen=True)
class _Rule:
    """How two elements combine. Every result is an array of `dtype`.

    If that is `wider` than the elements, they are integers of under 64 bits, or booleans.
    """

    op: Operator
    func: Function
    dtype: np.dtype[Any]
    wider: bool = False

    def _operands(self, values: NDArray[Any]) -> Any:
        # A user's function gets small integers as a read gives them.
        return values.tolist() if self.wider else values

    def _array(self, values: Any) -> NDArray[Any]:
        if isinstance(values, np.ndarray):
            return values.astype(self.dtype, copy=False)
        return np.array(list(values), self.dtype)

    def fold(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give the one result, or none for no values."""
        if not len(values):
            return self._array(values)
        if isinstance(self.func, np.ufunc):
            return self._array(self.func.reduce(values, keepdims=True))
        return self._array([functools.reduce(self.func, self._operands(values))])

    def scan(self, values: NDArray[Any]) -> NDArray[Any]:
        if isinstance(self.func, np.ufunc):
            return self._array(self.func.accumulate(values))
        return self._array(itertools.accumulate(self._operands(values), self.func))

    def after(self, before: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
        """Combine the one element of `before`, on the left, with each value."""
        if isinstance(self.func, np.ufunc):
            return self._array(self.func(before, values))
        first = self._operands(before)[0]
        return self._array(self.func(first, value) for value in self._operands(values))


def _rule(op: Any, func: Function | None, dtype: np.dtype[Any]) -> _Rule:
    if callable(op):
        op, func = Operator.NONCOMM_FUNC, op
    allowed = _USERS | _BUILT_IN if dtype.kind in "biufc" else _USERS
    allowed &= ~BITWISE if dtype.kind in "fc" else allowed
    op = operator_among(op, allowed, f"for {_stored.spell(dtype)}")
    if op not in _USERS:
        func = UFUNCS[op]
    elif not callable(func):
        raise TypeError(f"func must be a function of two elements when op is {op.name}")
    if dtype.itemsize < 8 and dtype.kind in "biu" and func in (np.add, np.multiply):
        return _Rule(op, func, np.zeros(0, dtype).sum().dtype, wider=True)
    if dtype.itemsize < 8 and dtype.kind in "iu" and not isinstance(func, np.ufunc):
        return _Rule(op, func, np.dtype("i8"), wider=True)
    return _Rule(op, func, dtype)


def _require_type(dst: np.dtype[Any], src: np.dtype[Any], rule: _Rule) -> None:
    if dst != src and not (rule.wider and dst.kind in "iu"):
        raise TypeError(f"dst's dtype is {dst} and src's is {src}: they must be the same")


def _narrowed(results: NDArray[Any], dst: np.dtype[Any]) -> NDArray[Any]:
    """Convert widened results to the dtype of `dst`, which must hold them."""
    narrow = results.astype(dst)
    if (lost := results[narrow != results]).size:
        raise OverflowError(
            f"the result {lost[0]} does not fit in dst, whose dtype is {dst}: give dst the dtype "
            f"{results.dtype}"
        )
    return narrow


def _own_elements(span: Span) -> NDArray[Any] | None:
    """View the elements that live on this thread, if they lie together."""
    source = span.source
    if isinstance(source, SharedArray) and span.count == source.size:
        return source.local.reshape(-1)
    if isinstance(source.block, tuple):
        return None
    pointer, me, threads = pointer_to(source, "src"), core.my_pe(), core.n_pes()
    count, skip = span.count * (pointer.thread == me), 0
    if block := pointer.block:
        first = pointer.thread * block + pointer.phase
        before, through = (layouts.Axis(first + n, block, threads) for n in (0, span.count))
        count = layouts.held(through, me) - layouts.held(before, me)
        skip = max((me - pointer.thread) % threads * block - pointer.phase, 0)
    view = cast(pointer + skip) if count else None
    return np.empty(0, span.dtype) if view is None else view[:count]


def _totals(op: Op, key: Any, total: NDArray[Any]) -> list[NDArray[Any]]:
    return [np.frombuffer(part, total.dtype) for part in _lockstep.gather(op, key, total.tobytes())]


def _delivered(op: Op, src: Pointer, totals: list[NDArray[Any]]) -> NDArray[Any]:
    """Join the totals that this thread goes on to use, and record them as payload."""
    core.record_deliveries(op, src._region.allocation, [total.nbytes for total in totals])
    return np.concatenate(totals)


def all_reduce(
    dst: Target | None,
    src: Target,
    op: Any = Operator.ADD,
    nelems: int | None = None,
    blk_size: int | None = None,
    func: Function | None = None,
    flags: int = 0,
) -> Any:
    """Combine `nelems` elements of `src` into the element at `dst`. Every thread must call.

    Every thread also gets the result, and `dst` may be None. By default all of an array is taken,
    with its own block size. `op` is ADD, MULT, AND, OR, XOR, LOGAND, LOGOR, MIN or MAX; or FUNC for
    a `func(a, b)` that commutes, or NONCOMM_FUNC for one that must see the elements in order. A
    function in the place of `op` means the last. It must be associative.

    As in NumPy, booleans and small integers are added and multiplied in 64 bits. `dst` may then be
    of any integer type that holds the result.
    """
    source = span_of(src, "src", nelems, blk_size)
    rule, start = _rule(op, func, source.dtype), pointer_to(src, "src")
    target = None if dst is None else pointer_to(dst, "dst")
    if target is not None:
        _require_type(target.dtype, source.dtype, rule)
        target._extent(target.dtype.itemsize)
    if not source.count:
        raise ValueError("nelems must be at least 1: there is nothing to reduce")
    key = (target and target._place(), start._place(), rule.op, source.count, source.source.block)
    with synchronised(Op.UPC_ALL_REDUCE, key, flags, start, source.dtype.itemsize) as event:
        values = None if rule.op is Operator.NONCOMM_FUNC else _own_elements(source)
        core.emit_read(values)
        total = rule.fold(source.read(source.share()) if values is None else values)
        totals = _totals(Op.UPC_ALL_REDUCE, key, total)
        result = rule.fold(_delivered(Op.UPC_ALL_REDUCE, start, totals))
        if target is not None:
            event.peer = target.thread
            stored = _narrowed(result, target.dtype) if rule.wider else result
            if target.thread == core.my_pe():
                with _lockstep.not_payload():
                    target[:1] = stored
    return _snapshots.widened(result[0])


def all_prefix_reduce(
    dst: Target,
    src: Target,
    op: Any = Operator.ADD,
    nelems: int | None = None,
    blk_size: int | None = None,
    func: Function | None = None,
    flags: int = 0,
) -> None:
    """Set each `dst[i]` to the combination of `src[0]` to `src[i]`. Every thread must call.

    The other arguments are those of `all_reduce`. `dst` may be `src`, or have another layout.
    """
    source = span_of(src, "src", nelems, blk_size)
    target = span_of(dst, "dst", source.count, blk_size)
    rule, start, share = _rule(op, func, source.dtype), pointer_to(src, "src"), source.share()
    _require_type(target.dtype, source.dtype, rule)
    key = (pointer_to(dst, "dst")._place(), start._place(), rule.op, source.count, blk_size)
    with synchronised(
        Op.UPC_ALL_PREFIX_REDUCE, key, flags, start, len(share) * start.dtype.itemsize
    ):
        values = rule.scan(source.read(share))
        totals = _totals(Op.UPC_ALL_PREFIX_REDUCE, key, values[-1:])
        if len(values) and core.my_pe():
            before = _delivered(Op.UPC_ALL_PREFIX_REDUCE, start, totals[: core.my_pe()])
            values = rule.after(rule.fold(before), values)
        if rule.wider and target.dtype != rule.dtype:
            # No thread writes unless every thread's results fit.
            ends = np.array([values.min(), values.max()]) if len(values) else values
            _narrowed(np.concatenate(_totals(Op.UPC_ALL_PREFIX_REDUCE, key, ends)), target.dtype)
        target.write(share.start, values)
