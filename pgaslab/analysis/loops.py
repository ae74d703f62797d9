"""Reads the source for a loop that only makes a transfer, and so goes when that goes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_FREE = ("range", "enumerate", "zip", "len", "upc.forall")
_PLAIN = (ast.Expr, ast.Assign, ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.UnaryOp)


def only_transfers(text: str, line: int) -> bool:
    """Tell whether `line` is a loop's whole body, and computes nothing but where the data lies."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    for over, body in _loops(tree):
        if body.lineno <= line <= (body.end_lineno or 0) and _only_moves(body):
            return all(ast.unparse(call.func) in _FREE for call in _calls(over))
    return False


def _loops(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.stmt | ast.expr]]:
    """Give what each loop of one statement goes over, and that statement."""
    for node in ast.walk(tree):
        match node:
            case ast.For(iter=over, body=[statement]):
                yield over, statement
            case ast.ListComp(element, [*_, ast.comprehension(iter=over, ifs=[])]):
                yield over, element


def _calls(node: ast.AST) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)]


def _only_moves(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name("shmem")), [*data, pe]):
            return all(map(_only_moves, data)) and not _calls(pe)
        case ast.Subscript(array, index):
            return _only_moves(array) and not _calls(index)
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return isinstance(node, _PLAIN) and all(map(_only_moves, parts))
