"""Reads the library calls that compiled code makes without the interpreter's help."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from pgaslab import shmem, upc
from pgaslab.compiler.affine import linear
from pgaslab.compiler.kinds import Handle
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.templates import components, expression, is_single
from pgaslab.records import Op, OpFlag, ops_with
from pgaslab.upc._atomics import _NATIVE, _OPERANDS
from pgaslab.upc._operators import Operator

TRANSFERS = {op.name.lower(): op for op in (Op.PUT, Op.GET, Op.PUT_NBI, Op.GET_NBI)}
_ATOMICS = [op for op in ops_with(OpFlag.ATOMIC) if op.name.startswith("ATOMIC")]
#: For each routine on one element: what it does, and its arguments between the element and the PE.
_ELEMENT_CALLS: dict[str, tuple[Op, tuple[str, ...]]] = {
    **{op.name.lower(): (op, ("value",)) for op in _ATOMICS},
    "p": (Op.PUT, ("value",)),
    "g": (Op.GET, ()),
    "atomic_fetch": (Op.ATOMIC_FETCH, ()),
    "atomic_inc": (Op.ATOMIC_ADD, ()),
    "atomic_fetch_inc": (Op.ATOMIC_FETCH_ADD, ()),
    "atomic_compare_swap": (Op.ATOMIC_COMPARE_SWAP, ("cond", "value")),
}


@dataclass(frozen=True)
class ElementCall:
    """A call on `array[indices]`, or on all of an array of one element if there are no indices."""

    name: str
    op: Op
    array: ast.expr
    indices: list[ast.expr]
    operands: list[ast.expr]
    pe: ast.expr


def changes_order(call: ast.Call, names: Iterable[str]) -> bool:
    """Tell whether putting keywords in the order of `names` would make calls in another order."""
    calling = [
        keyword.arg
        for keyword in call.keywords
        if any(isinstance(node, ast.Call) for node in ast.walk(keyword))
    ]
    return calling != [name for name in names if name in calling]


def bound(call: ast.Call, names: tuple[str, ...]) -> list[ast.expr] | None:
    """Give a call's arguments in order, if they are exactly `names`."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    rest = names[len(call.args) :]
    if len(call.args) > len(names) or set(rest) != set(keywords) or changes_order(call, rest):
        return None
    if any(isinstance(arg, ast.Starred) for arg in call.args):
        return None
    return [*call.args, *(keywords[name] for name in rest)]


def is_shmem(scope: Scope, call: ast.Call, name: str) -> bool:
    return scope.resolve(call.func) is getattr(shmem, name, False)


def element_call_of(scope: Scope, call: ast.AST) -> ElementCall | None:
    name = scope.routine(call)
    if (
        not isinstance(call, ast.Call)
        or name not in _ELEMENT_CALLS
        or not is_shmem(scope, call, name)
    ):
        return None
    op, operands = _ELEMENT_CALLS[name]
    first = "target" if op.has(OpFlag.WRITES) else "source"
    args = bound(call, (first, *operands, "pe"))
    if args is None or any(map(scope.is_object, args)):
        return None
    array, indices = args[0], []
    if isinstance(array, ast.Subscript) and not scope.is_object(array.value):
        *leading, last = components(array.slice) or [array]
        if all(map(is_single, leading)) and (index := _only_index(last)):
            array, indices = array.value, [*leading, index]
    return ElementCall(name, op, array, indices, args[1:-1], args[-1])


@dataclass(frozen=True)
class SharedAtomic:
    """An integer atomic on `array[indices]`. With `negated`, its operand is subtracted."""

    op: Op
    negated: bool
    array: ast.expr
    indices: list[ast.expr]
    operands: list[ast.expr]


def shared_atomic_of(scope: Scope, call: ast.Call) -> SharedAtomic | None:
    """Read `atomic_relaxed(domain, op, A.ptr(...), ...)`, if it is valid and one instruction."""
    if call.keywords or len(call.args) < 3:
        return None
    domain, operator = scope.kind(call.args[0]), scope.resolve(call.args[1])
    target, *operands = call.args[2:]
    indices: list[ast.expr] = []
    if isinstance(target, ast.Call) and isinstance(target.func, ast.Attribute):
        indices = target.args
        target = target.func.value if target.func.attr == "ptr" else target
    array = scope.shared(target)
    if not (
        array and isinstance(domain, Handle) and domain.operators and isinstance(operator, Operator)
    ):
        return None
    valid = operator in _NATIVE and operator in domain.operators and domain.dtype == array.dtype
    if not valid or array.read_only or array.dtype.kind == "f" or len(indices) != array.ndim:
        return None
    if len(operands) != _OPERANDS.get(operator, 1) or not all(map(is_single, indices + operands)):
        return None
    negated = operator in (upc.SUB, upc.DEC)
    return SharedAtomic(_NATIVE[operator], negated, target, indices, operands)


def _only_index(part: ast.expr) -> ast.expr | None:
    """Give `k` for the slice `k:k + 1`."""
    if not isinstance(part, ast.Slice) or part.step or part.upper is None:
        return None
    lower = part.lower or expression("0", part)
    (low_terms, low), (high_terms, high) = linear(lower), linear(part.upper)
    calls = any(isinstance(node, ast.Call) for node in ast.walk(lower))
    return lower if low_terms == high_terms and high == low + 1 and not calls else None
