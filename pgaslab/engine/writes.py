"""Finds where a cell's syntax tree writes to an array, under its own name or another."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

#: The routines that write their second argument to their first, and its keywords.
_PUTS = {"put", "put_nbi", "put_signal", "put_signal_nbi", "iput", "p", "atomic_set", "copyto"}
_PUTS |= {"memput", "memput_nb", "memput_nbi", "atomic_swap"}
_TARGETS, _SOURCES = ("target", "dst"), ("source", "src", "value")
#: The place and the keyword of the contents, in the routines that make an array.
_CONTENTS = {"array": (0, ("obj",)), "full": (1, ("fill_value",))}
#: The attributes, methods and NumPy functions that may give a view of an array.
_VIEWS = {"local", "value", "flat", "real", "imag", "T"}
_VIEWS |= {"reshape", "ravel", "view", "asarray", "transpose"}


@dataclass(frozen=True)
class Write:
    """`node` writes `value` to `target`. For an "out", the value is the call that does so."""

    kind: Literal["make", "store", "update", "out"]
    node: ast.AST
    target: ast.expr
    value: ast.expr

    def builds_on(self, names: Container[str]) -> bool:
        """Tell whether the value is computed from one of these arrays."""
        nodes = set(ast.walk(self.value)) - set(ast.walk(self.target))
        return any(isinstance(each, ast.Name) and each.id in names for each in nodes)


def writes_to(tree: ast.AST, names: Container[str]) -> list[Write]:
    renamed = dict(_renamed_routines(tree))
    found = (write for node in ast.walk(tree) for write in _writes_by(node, renamed))
    return [write for write in found if root(write.target) in names]


def _writes_by(node: ast.AST, renamed: Mapping[str, str]) -> Iterator[Write]:
    for target, value in assignments(node):
        if isinstance(target, ast.Subscript | ast.Attribute):
            yield Write("store", node, target, value)
        elif made := contents(value):
            yield Write("make", node, target, made)
    if isinstance(node, ast.AugAssign):
        yield Write("update", node, node.target, node.value)
    if not isinstance(node, ast.Call):
        return
    name = renamed.get(routine(node), routine(node))
    function = getattr(np, name, None) if _is_numpys(node.func) else None
    match node:
        case ast.Call(ast.Attribute(array, "fill"), [value]):
            yield Write("store", node, array, value)
        case ast.Call(_, [array, _, value]) if function is np.put:
            yield Write("store", node, array, value)
        case _ if name in _PUTS or name == "atomic_add":
            to, source = _argument(node, 0, _TARGETS), _argument(node, 1, _SOURCES)
            if to and source:
                yield Write("store" if name in _PUTS else "update", node, to, source)
        case _:
            place = function.nin if isinstance(function, np.ufunc) else len(node.args)
            if out := _argument(node, place, ("out",)):
                yield Write("out", node, out, node)


def _renamed_routines(tree: ast.AST) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.alias) and node.asname:
            yield node.asname, node.name
        for target, value in assignments(node):
            if isinstance(target, ast.Name) and isinstance(value, ast.Attribute):
                yield target.id, value.attr


def aliases(tree: ast.AST, name: str) -> set[str]:
    """The names that may stand for the array or a view of it. Only a run can tell which do."""
    links = [(root(new), root(old)) for new, old in _bindings(tree) if isinstance(new, ast.Name)]
    # After `x = own`, a write to `own` is one to `x`.
    names = {name} | {old for new, old in links if new == name and old}
    while more := {new for new, old in links if new and old in names} - names:
        names |= more
    return names


def _bindings(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Pair what an assignment, a loop or a call binds with where that comes from."""
    functions = {each.name: each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)}
    for node in ast.walk(tree):
        yield from assignments(node)
        match node:
            case ast.Assign([*targets]):
                yield from ((one, other) for one in targets for other in targets)
            case ast.For(target, items) | ast.comprehension(target, items):
                yield from _items(target, items)
            case ast.Call(ast.Name(called)) if called in functions:
                for place, parameter in enumerate(functions[called].args.args):
                    if given := _argument(node, place, (parameter.arg,)):
                        yield ast.Name(parameter.arg, ast.Store()), given


def _items(target: ast.expr, items: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    match target, items:
        case ast.Tuple([_, item]), ast.Call(ast.Name("enumerate"), [inner, *_]):
            yield from _items(item, inner)
        case ast.Tuple(parts), ast.Call(ast.Name("zip"), inners):
            for part, inner in zip(parts, inners, strict=False):
                yield from _items(part, inner)
        case _:
            yield target, items


def assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Pair each target of an assignment with its value, also in `a, b = 1, 2`."""
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                    yield from zip(target.elts, value.elts, strict=False)
                else:
                    yield target, value
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
            yield target, value


def contents(made: ast.expr) -> ast.expr | None:
    """Give `mine` for `shmem.array(mine)` and its like."""
    if isinstance(made, ast.Call) and routine(made) in _CONTENTS:
        return _argument(made, *_CONTENTS[routine(made)])
    return None


def routine(node: ast.AST) -> str:
    """Give `put` for a call of `shmem.put` or of `put`."""
    match node:
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name)):
            return name
    return ""


def root(node: ast.expr) -> str | None:
    """Give `x` for `x.local[2:]` and its other views."""
    match node:
        case ast.Name(name):
            return name
        case ast.Call(function, [array, *_]) if _is_numpys(function) and routine(node) in _VIEWS:
            return root(array)
        case ast.Subscript(array) | ast.Tuple([array]) | ast.ListComp(array):
            return root(array)
        case ast.Call(ast.Name("list"), [array]):
            return root(array)
        case ast.Attribute(array, view) | ast.Call(ast.Attribute(array, view)) if view in _VIEWS:
            return root(array)
    return None


def _is_numpys(function: ast.expr) -> bool:
    return isinstance(function, ast.Attribute) and root(function.value) in ("np", "numpy")


def _argument(call: ast.Call, place: int, keywords: Container[str]) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg in keywords)
    return call.args[place] if place < len(call.args) else next(named, None)
