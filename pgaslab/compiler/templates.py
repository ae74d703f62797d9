"""Builds syntax trees from text with holes in it, and answers simple questions about them."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any, TypeVar

_Node = TypeVar("_Node", bound=ast.AST)
Hole = ast.AST | list[Any] | str | int
#: The first parameters of every rewritten function.
CONTEXT = ["_thread_context", "_links"]
#: The nodes whose parts may run later, or any number of times.
INNER_SCOPES = (
    ast.Lambda | ast.FunctionDef | ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp
)


def on_line(tree: _Node, line: int) -> _Node:
    """Put new nodes on a line, with no columns: they match none of its text."""
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    return tree


def parameters(names: list[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


class Transformer(ast.NodeTransformer):
    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(body, [])
        self.generic_visit(module)
        return module.body


class _Fill(ast.NodeTransformer):
    def __init__(self, holes: dict[str, Hole]) -> None:
        self.holes = holes

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Name) and isinstance(self.holes.get(node.value.id), list):
            return self.holes[node.value.id]
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        hole = self.holes.get(node.id, node)
        if isinstance(hole, str):
            return ast.copy_location(ast.Name(hole, node.ctx), node)
        return ast.copy_location(ast.Constant(hole), node) if isinstance(hole, int) else hole


def statements(text: str, at: Any, /, **holes: Hole) -> list[ast.stmt]:
    """Parse `text` onto the line of `at`. A hole takes a node, several, a name or an integer."""
    tree = on_line(ast.parse(text), at.lineno)
    _Fill(holes).visit(tree)
    return tree.body


def expression(text: str, at: Any, /, **holes: Hole) -> ast.expr:
    tree = on_line(ast.parse(text, mode="eval"), at.lineno)
    _Fill(holes).visit(tree)
    return tree.body


def site_of(node: ast.AST) -> int:
    """Give the number that an access or a call keeps in every copy of it, or 0 for a new one."""
    return getattr(node, "site", 0)


def components(index: ast.expr) -> list[ast.expr]:
    return list(index.elts) if isinstance(index, ast.Tuple) else [index]


def joined(parts: list[ast.expr], at: ast.AST) -> ast.expr:
    """Undo `components`."""
    return parts[0] if len(parts) == 1 else ast.copy_location(ast.Tuple(parts, ast.Load()), at)


def is_single(index: ast.expr) -> bool:
    """Tell whether an index, by its look, picks one place on its axis."""
    if isinstance(index, ast.Constant):
        return type(index.value) is int
    return not isinstance(index, ast.Slice | ast.Starred | ast.List | ast.Tuple)


def literal(node: ast.expr) -> int | None:
    """Give the value of an integer that is written out."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = literal(node.operand)
        return None if value is None else -value
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def walk(nodes: Iterable[ast.AST]) -> Iterable[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    """Give the names that some statements bind."""
    names = set()
    for node in walk(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return names


def has_loop(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(node, ast.For | ast.While) for node in walk(nodes))


def jumps(nodes: Iterable[ast.AST], kind: Any = ast.Break | ast.Continue) -> bool:
    """Tell whether a loop's body has a `break` or `continue` that belongs to that loop."""
    for node in nodes:
        inner = node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node)
        if isinstance(node, kind) or jumps(inner, kind):
            return True
    return False
