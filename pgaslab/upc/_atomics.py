"""Atomic operations on shared elements, through atomic domains."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pgaslab import core
from pgaslab.core import refusals
from pgaslab.records import Op
from pgaslab.units import counted
from pgaslab.upc import _arena, _lockstep, _snapshots, _stored
from pgaslab.upc._operators import BITWISE, UFUNCS, Operator, operator_among, spell
from pgaslab.upc._pointers import Pointer, pointer_to
from pgaslab.upc._queries import Target
from pgaslab.upc._stored import POINTER

_O = Operator
_MOVES = _O.GET | _O.SET | _O.CSWAP
_SUMS = _O.ADD | _O.SUB | _O.INC | _O.DEC
_ARITHMETIC = _SUMS | _O.MULT | _O.MIN | _O.MAX
_OPERANDS = {_O.GET: 0, _O.INC: 0, _O.DEC: 0, _O.CSWAP: 2}
# The operators that one atomic instruction does.
_NATIVE = {
    _O.GET: Op.ATOMIC_FETCH,
    _O.SET: Op.ATOMIC_SWAP,
    _O.CSWAP: Op.ATOMIC_COMPARE_SWAP,
    _O.AND: Op.ATOMIC_FETCH_AND,
    _O.OR: Op.ATOMIC_FETCH_OR,
    _O.XOR: Op.ATOMIC_FETCH_XOR,
    **dict.fromkeys(_SUMS, Op.ATOMIC_FETCH_ADD),
}
_domain_numbers = itertools.count()


@dataclass(eq=False)
class AtomicDomain:
    """The element type and the operators that `all_atomicdomain_alloc` was given."""

    dtype: np.dtype[Any]
    ops: Operator
    #: The same on every thread. The checker tells domains apart by it.
    number: int
    freed: bool = False


def _supported(dtype: np.dtype[Any]) -> Operator:
    if dtype == POINTER:
        return _MOVES
    if dtype.kind not in "iuf" or dtype.itemsize not in (4, 8) or not dtype.isnative:
        raise TypeError(f"dtype must be an integer or float of 32 or 64 bits, or POINTER: {dtype}")
    return _MOVES | _ARITHMETIC if dtype.kind == "f" else _MOVES | _ARITHMETIC | BITWISE


def _operators(dtype: np.dtype[Any], ops: Any) -> Operator:
    supported, found = _supported(dtype), Operator(0)
    for op in supported if ops is None else [ops] if isinstance(ops, str) else ops:
        found |= operator_among(op, supported, f"for {_stored.spell(dtype)}")
    return found


def all_atomicdomain_alloc(dtype: DTypeLike, ops: Any = None, hints: Any = None) -> AtomicDomain:
    """Make a domain for atomics on elements of `dtype`. Every thread must make the same call.

    `ops`, such as `upc.ADD | upc.CSWAP`, are by default all that the type has. `hints` is ignored.
    """
    kind = np.dtype(dtype), _operators(np.dtype(dtype), ops)
    with _lockstep.collective(Op.UPC_ALL_ALLOC):
        numbers = _lockstep.gather(Op.UPC_ALL_ALLOC, kind, next(_domain_numbers))
    return AtomicDomain(*kind, numbers[0])


def all_atomicdomain_free(domain: AtomicDomain | None) -> None:
    """Give a domain up, once every thread has made this call."""
    if domain is not None:
        with _lockstep.collective(Op.UPC_ALL_FREE):
            _lockstep.gather(Op.UPC_ALL_FREE, (_live(domain).dtype, domain.ops))
        domain.freed = True


def _live(domain: Any) -> AtomicDomain:
    if not isinstance(domain, AtomicDomain):
        raise TypeError(f"domain must come from upc.all_atomicdomain_alloc, not be {domain!r}")
    if domain.freed:
        raise refusals.freed("domain")
    return domain


def _is_native(dtype: np.dtype[Any], op: Operator) -> bool:
    return op in _NATIVE and (dtype.kind in "iu" or (dtype.kind == "f" and op in _O.GET | _O.SET))


def atomic_isfast(dtype: DTypeLike, ops: Any, target: Target | None = None) -> bool:
    """Tell whether all of `ops` are single instructions, on `target`'s memory if that is given."""
    element = np.dtype(dtype)
    near = target is None or core.shares_memory(pointer_to(target, "target").thread)
    return near and all(_is_native(element, op) for op in _operators(element, ops))


def atomic_relaxed(
    domain: AtomicDomain, op: Any, target: Target, operand1: Any = None, operand2: Any = None
) -> Any:
    """Apply `op` to the element that `target` points to in one step, and return its old value.

    GET, INC and DEC take no operand. CSWAP writes `operand2` if the element equals `operand1`.
    The others take one: SET, ADD, SUB, MULT, MIN, MAX, and for integers AND, OR and XOR.
    """
    return _atomic(domain, op, target, (operand1, operand2), strict=False)


def _atomic(domain: AtomicDomain, op: Any, target: Target, pair: Any, strict: bool) -> Any:
    dtype, pointer = _live(domain).dtype, pointer_to(target, "target")
    op = operator_among(op, domain.ops, "in this domain")
    at = pointer._extent(dtype.itemsize)
    if pointer.dtype != dtype:
        raise TypeError(
            f"target points to {_stored.spell(pointer.dtype)}, and the domain is for "
            f"{_stored.spell(dtype)}"
        )
    if pointer.address % dtype.alignment:
        raise ValueError(
            f"target is misaligned: its address must be a multiple of {dtype.alignment}"
        )
    given = [operand for operand in pair if operand is not None]
    if len(given) != (wanted := _OPERANDS.get(op, 1)):
        raise TypeError(f"{spell(op)} takes {counted(wanted, 'operand')}, not {len(given)}")
    operands: list[Any]
    if dtype == POINTER:
        operands = [pointer_to(p, "operand") for p in given]
    else:
        model = np.empty((), dtype)
        operands = [refusals.as_element(x, model).reshape(()) for x in given or [1]]

    def update() -> tuple[Any, bool, tuple[int, int]]:
        if dtype == POINTER:
            old, bits = _update_pointer(op, pointer, at, operands), (0, 0)
        else:
            old, bits = _update_number(op, pointer.thread, at["offset"], operands)
        return old, op is _O.CSWAP and old != operands[0], bits

    recorded = _NATIVE.get(op, Op.ATOMIC_COMPARE_SWAP)
    old = core.shared_atomic(
        recorded, pointer.thread, at, dtype.itemsize, strict, domain.number, update
    )
    return _snapshots.widened(old)


def atomic_strict(
    domain: AtomicDomain, op: Any, target: Target, operand1: Any = None, operand2: Any = None
) -> Any:
    """Do `atomic_relaxed`, ordered with all of this thread's other shared accesses."""
    return _atomic(domain, op, target, (operand1, operand2), strict=True)


def _update_number(
    op: Operator, thread: int, offset: int, operands: list[NDArray[Any]]
) -> tuple[Any, tuple[int, int]]:
    """Give the old value, and its bits with those of the operand that is recorded."""
    dtype = operands[0].dtype
    word = np.dtype(f"u{dtype.itemsize}")

    def update(step: Op, value: int = 0, other: int = 0) -> int:
        return core.runtime_atomic(step, thread, offset, word.itemsize, value, other)

    bits = [int(operand.view(word)) for operand in operands]
    if _is_native(dtype, op):
        value = -bits[-1] % 2**64 if op in _O.SUB | _O.DEC else bits[-1]
        seen = update(_NATIVE[op], value, bits[0])
        return word.type(seen).view(dtype), (seen, value)
    ufunc = np.subtract if op in _O.SUB | _O.DEC else UFUNCS.get(op, np.add)
    seen = update(Op.ATOMIC_FETCH)
    while True:
        old = word.type(seen).view(dtype)
        if op is _O.CSWAP and old != operands[0]:
            return old, (seen, bits[1])
        new = operands[1] if op is _O.CSWAP else ufunc(old, operands[0])
        expected, seen = seen, update(Op.ATOMIC_COMPARE_SWAP, int(new.view(word)), seen)
        if seen == expected:
            given = ufunc(dtype.type(0), operands[0]) if op in _SUMS else new
            return old, (seen, int(given.view(word)))


def _update_pointer(
    op: Operator, target: Pointer, at: dict[str, int], operands: list[Pointer]
) -> Any:
    """A stored pointer is wider than any atomic word, so its owner has a lock for them all."""
    record, thread = np.empty((), POINTER), target.thread
    new = _stored.record_of(operands[-1], POINTER) if operands else None
    core.upc_lock(thread, _arena.guard(), True, False)
    try:
        core.runtime_copy(Op.GET, thread, at, record)
        old = Pointer.value_of(record)
        if new is not None and (op is _O.SET or old == operands[0]):
            core.runtime_copy(Op.PUT, thread, at, new)
            target._note_assignment(new)
    finally:
        core.upc_unlock(thread, _arena.guard(), False)
    return old
