"""`@jit` in a checked run: a function that can reach symmetric memory is interpreted.

So its accesses are seen as its source has them, and not as the optimiser moves them. It still
computes as its machine code would: integers are widened to 64 bits, and wrap round.
"""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.compiler import Compiled
from pgaslab.compiler.inputs import Inputs
from pgaslab.compiler.kinds import Frozen, Handle, Shared
from pgaslab.core import _hooks
from pgaslab.observer import functions, instrumented, origins

#: The names in `shmem` and `upc` that touch no memory and order nothing.
_HARMLESS = frozenset(["my_pe", "n_pes", "MYTHREAD", "THREADS", "forall", "shmem", "upc"])
_DIALECT = {
    getattr(_hooks, name.removesuffix("_compiled")): hook
    for name, hook in vars(_hooks).items()
    if name.endswith("_compiled")
}
_INTEGERS = (int, np.integer, np.bool_)
_SHIFTS = (operator.lshift, operator.ilshift, operator.rshift, operator.irshift)
_BITWISE = (operator.and_, operator.or_, operator.xor, operator.iand, operator.ior, operator.ixor)
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_dialects: dict[int, CodeType] = {}


def stand_in(compiled: Compiled, inputs: Inputs) -> Callable[..., Any] | None:
    """Give the function to run in place of the machine code, or None if that is harmless."""
    if not _reaches_memory(inputs):
        return None
    function = compiled.py_func
    code = instrumented.code_for(function.__code__, functions.parse)
    if code is None:
        core.miss(f"the source of {function.__name__}() is missing, or has changed since")
        return None
    if id(code) not in _dialects:
        _dialects[id(code)] = instrumented.with_constants(
            code, lambda c: _DIALECT.get(c, c) if callable(c) else c
        )
        instrumented.register(_dialects[id(code)], instrumented.original_of(code))
    return functions.with_code(function, _dialects[id(code)])


def _reaches_memory(inputs: Inputs) -> bool:
    if any(isinstance(k, Shared | Handle) or _hooks.holds(value) for k, value in inputs.objects):
        return True
    return any(
        _may_reach(kind.value, attributes)
        for function, kinds in inputs.outer.items()
        for name, attributes in _uses(function._source)
        if isinstance(kind := kinds.get(name), Frozen)
    )


@functools.lru_cache(maxsize=256)
def _uses(source: Any) -> list[tuple[str, tuple[str, ...]]]:
    """List the dotted names in a function, each as its first name and the rest."""
    nodes = list(ast.walk(source.parse()))
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    whole = (n for n in nodes if isinstance(n, ast.Name | ast.Attribute) and id(n) not in inner)
    paths = {tuple(ast.unparse(node).split(".")) for node in whole}
    return [(path[0], path[1:]) for path in paths]


def _may_reach(value: Any, attributes: tuple[str, ...]) -> bool:
    for name in attributes:
        if not isinstance(value, ModuleType):
            break
        if name in _HARMLESS and name == attributes[-1] and origins.is_our_module(value.__name__):
            return False
        value = getattr(value, name, None)
    if isinstance(value, Compiled):
        # The globals of one that is reached through a module have not been looked at.
        return bool(attributes)
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if origins.is_our_module(str(module)):
        return getattr(value, "__name__", "") not in _HARMLESS
    return _hooks.holds(value)


def _is_unsigned(number: Any) -> bool:
    return isinstance(number, np.uint64) or (type(number) is int and number >= 2**63)


def _on_integers(op: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    wide = [isinstance(number, np.int64) for number in (a, b)]
    unsigned = _is_unsigned(a) or (_is_unsigned(b) and not (op in _SHIFTS and wide[0]))
    x, y = int(a), int(b)
    if unsigned and any(wide) and op not in _SHIFTS + _BITWISE + _COMPARISONS:
        return op(np.float64(x), np.float64(y))
    if unsigned and op not in _COMPARISONS:
        x, y = x % 2**64, y % 2**64
    if op in (operator.pow, operator.ipow) and y >= 0:
        result = pow(x, y, 2**64)
    else:
        result = op(x, min(y % 2**64, 64) if op in _SHIFTS else y)
    if type(result) is not int:
        return result
    signed = (result + 2**63) % 2**64 - 2**63
    return np.uint64(result % 2**64) if unsigned else np.int64(signed) if any(wide) else signed


def compute(op: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Apply an operator to two scalars by the rules of `compiler/arithmetic.py`."""
    if isinstance(a, str | None) or isinstance(b, str | None):
        return op(a, b)
    divides = op in (operator.truediv, operator.itruediv)
    if isinstance(a, _INTEGERS) and isinstance(b, _INTEGERS) and not divides:
        if op in _BITWISE and isinstance(a, bool | np.bool_) and isinstance(b, bool | np.bool_):
            return op(bool(a), bool(b))
        return _on_integers(op, a, b)
    if op in (operator.mod, operator.imod, operator.floordiv, operator.ifloordiv) and not b:
        return op(float(a), 0.0)
    with np.errstate(all="ignore"):
        return op(a, b)


def cast(value: Any, dtype: Any) -> Any:
    """Convert an integer as a store does in machine code: by dropping its high bits."""
    return np.uint64(int(value) % 2**64).astype(dtype)


def as_compiled(function: Any) -> Any:
    """Give what to call in place of a function that raises where its compiled form does not."""
    if isinstance(function, type) and issubclass(function, np.integer):
        return functools.partial(_converted, function)
    return function


def _converted(kind: Any, value: Any = 0) -> Any:
    return cast(value, kind) if isinstance(value, _INTEGERS) else _hooks.callee(kind)(value)
