"""Rewrites the uses of the library that compiled code hands to the interpreter."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any

import numba
from numba.core import types

from pgaslab import upc
from pgaslab.compiler import library
from pgaslab.compiler.kinds import Handle, Shared, is_computable
from pgaslab.compiler.primitives import gives_numpy
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.structured import read_type
from pgaslab.compiler.templates import components, expression, is_single, parameters
from pgaslab.upc._reductions import _rule

_GIVE_ELEMENTS = ("atomic_relaxed", "atomic_strict", "all_reduce")
_RESULTS = [
    (r"\.?(my_pe|n_pes|translate_pe)|(thread|phase|\w+size)of|addrfield|affinitysize", types.int64),
    (r"ticks_(now|to_ns)|signal_(fetch|wait_until)|wait_until_any(_vector)?", types.int64),
    (r"test(_all(_vector)?|_lock)?|lock_attempt|(pe|addr)_accessible|\.acquire", types.boolean),
    (r"g|atomic_(fetch(_(inc|add|and|or|xor|op))?|swap|compare_swap)", library.first_element),
]


def _dtype_of(scope: Scope, node: ast.AST) -> Any:
    """Give the dtype of the first shared array or pointer in an expression."""
    kinds = (scope.kind(inner) for inner in ast.walk(node))
    dtypes = (kind.dtype for kind in kinds if isinstance(kind, Handle | Shared))
    return next((dtype for dtype in dtypes if dtype is not None and is_computable(dtype)), None)


def element_of(scope: Scope, node: ast.AST) -> Any:
    """Give the type of what an expression reads from its first shared array or pointer."""
    if scope.routine(node) == "all_reduce" and isinstance(node, ast.Call):
        return _reduced(scope, node)
    if not isinstance(node, ast.Subscript):
        dtype = _dtype_of(scope, node)
    elif (dtype := _dtype_of(scope, node.value)) is not None and (
        name := scope.text_of(node.slice)
    ):
        known = name in (dtype.names or ()) and not scope.shared(node.value)
        dtype = dtype[name] if known else None
    return None if dtype is None else numba.from_dtype(dtype)


def _reduced(scope: Scope, call: ast.Call) -> Any:
    """Give the type that `all_reduce` computes in, which depends on its operator."""
    keywords = {keyword.arg or "**": keyword.value for keyword in call.keywords}
    try:
        given = inspect.signature(upc.all_reduce).bind(*call.args, **keywords).arguments
        settled = {
            name: getattr(node, "value", None)
            if isinstance(node, ast.Constant)
            else scope.resolve(node)
            for name, node in given.items()
        }
        if (dtype := _dtype_of(scope, given["src"])) is None:
            raise TypeError("src must be a shared array, or a pointer into one")
        if settled.get("op", upc.ADD) is None:
            raise TypeError(
                "in compiled code, write op as upc.ADD or the like, or a function's name"
            )
        rule = _rule(settled.get("op", upc.ADD), settled.get("func"), dtype)
    except (TypeError, ValueError) as error:
        scope.source.refuse(call, f"all_reduce(): {error}", type(error))
    return numba.from_dtype(rule.dtype)


def result_of(scope: Scope, node: ast.expr) -> Any:
    """Give the type of a use of the library, or None if compiled code cannot hold its value."""
    if isinstance(node, ast.Subscript):
        array, element = scope.shared(node.value), element_of(scope, node)
        indices = components(node.slice)
        if element is None or scope.is_object(node):
            return None
        if scope.text_of(node.slice):
            return read_type(element)
        added = sum(isinstance(part, ast.Constant) and part.value is None for part in indices)
        ndim = (array.ndim if array else 1) - sum(map(is_single, indices)) + added
        return types.Array(element, ndim, "A", readonly=True) if ndim > 0 else read_type(element)
    if isinstance(node, ast.Attribute):
        tiled = getattr(scope.shared(node.value), "tiled", False)
        integer = node.attr in ("thread", "phase", "address", "itemsize", "nbytes", "block")
        return types.int64 if integer and not (tiled and node.attr == "block") else None
    name = scope.routine(node) or ""
    if name in _GIVE_ELEMENTS:
        return read_type(element_of(scope, node))
    return next((result for names, result in _RESULTS if re.fullmatch(names, name)), None)


def function_of(scope: Scope, names: list[str], body: list[ast.stmt]) -> Any:
    """Make a Python function on the user's line, which records and tracebacks then name."""
    at = body[0]
    function = ast.FunctionDef(scope.source.name, parameters(names), body, [], None)  # type: ignore[call-overload, unused-ignore]
    module = ast.fix_missing_locations(ast.Module([ast.copy_location(function, at)], []))
    made: dict[str, Any] = {}
    exec(compile(module, scope.source.file, "exec"), scope.namespace, made)
    return made[scope.source.name]


def linked_function(scope: Scope, names: list[str], body: list[ast.stmt]) -> Any:
    """Make one that machine code can call, through the link whose number it has."""
    function = function_of(scope, names, body)
    function.link = scope.links.add(id(function), function)
    return function


class _Lifter(ast.NodeTransformer):
    """Turns the parts of a use that compiled code computes into parameters."""

    def __init__(self, scope: Scope, rewrite: Callable[[ast.expr], ast.expr]) -> None:
        self.scope, self.rewrite = scope, rewrite
        self.args: list[ast.expr] = []
        self.handles: list[bool] = []

    def visit(self, node: ast.AST) -> Any:
        scope = self.scope
        if not isinstance(node, ast.expr) or isinstance(node, ast.Slice | ast.Tuple):
            return self.generic_visit(node)
        if isinstance(node, ast.Constant) or self._is_settled(node):
            return node
        method = isinstance(node, ast.Attribute) and scope.is_object(node.value)
        if method and node in self._called:
            return self.generic_visit(node)
        handle = scope.is_object(node)
        if handle and not isinstance(node, ast.Name):
            return self.generic_visit(node)
        self.args.append(node if handle else self.rewrite(node))
        self.handles.append(handle)
        return expression(f"_given{len(self.args)}", node)

    def _is_settled(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return self._is_settled(node.left) and self._is_settled(node.right)
        return self.scope.resolve(node) is not None

    def lift(self, node: ast.expr) -> ast.expr:
        self._called = [inner.func for inner in ast.walk(node) if isinstance(inner, ast.Call)]
        self.generic_visit(node)
        return node


def evaluate(
    scope: Scope,
    node: ast.expr,
    result: Any,
    rewrite: Callable[[ast.expr], ast.expr],
    value: ast.expr | None = None,
) -> ast.expr:
    """Have the interpreter evaluate `node` or, given a `value`, assign to it."""
    name = ast.unparse(node.func).replace(".", "_") if isinstance(node, ast.Call) else "read"
    reads = isinstance(node, ast.Subscript) or scope.routine(node) in _GIVE_ELEMENTS
    numpy = reads and isinstance(result, types.Number) and gives_numpy(element_of(scope, node))
    lifter = _Lifter(scope, rewrite)
    if value is None:
        statement: ast.stmt = ast.Return(lifter.lift(node))
    else:
        name, lifter._called = "write", []
        value = lifter.visit(value)
        statement = ast.Assign([lifter.lift(node)], value)
    names = [f"_given{k}" for k in range(1, len(lifter.args) + 1)]
    function = linked_function(scope, names, [ast.copy_location(statement, node)])
    primitive = library.via_interpreter(
        re.sub(r"\W", "", name), function, lifter.handles, result, numpy
    )
    return scope.call(primitive, node, *lifter.args)
