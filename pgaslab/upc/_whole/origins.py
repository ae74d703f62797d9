"""Which of the user's expressions is being evaluated, to name its result after."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
from dataclasses import dataclass
from itertools import islice
from types import CodeType

from pgaslab.core import frames

_OPERATIONS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Attribute)
_STORES = ("STORE_SUBSCR", "STORE_SLICE")


@dataclass(frozen=True)
class Origin:
    """An expression, with the `variable` that it is assigned to, if there is one.

    It `is_written_into` as `A.T` is in `A.T[0, 1] = 5`.
    """

    text: str = "result"
    variable: str = ""
    is_written_into: bool = False
    file: str = ""
    line: int = 0


def current() -> Origin:
    frame = frames.user_frame()
    return Origin() if frame is None else _at(frame.f_code.co_filename, frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=1024)
def _at(file: str, code: CodeType, offset: int) -> Origin:
    line, end_line, column, end_column = next(islice(code.co_positions(), offset // 2, None))
    parents = _parents("".join(linecache.getlines(file)))
    ending = [
        node
        for node in parents
        if isinstance(node, _OPERATIONS)
        and (node.end_lineno, node.end_col_offset) == (end_line, end_column)
    ]
    if not ending:
        # With no source, as under `exec`: a store whose target starts with the expression.
        stores = (i.positions for i in dis.get_instructions(code) if i.opname in _STORES)
        is_target = any(at and (at.lineno, at.col_offset) == (line, column) for at in stores)
        return Origin(is_written_into=is_target, file=file, line=line or 0)
    # Python moves the start of a method's call, so only the end is sure. The last is the innermost.
    node = next((n for n in ending if (n.lineno, n.col_offset) == (line, column)), ending[-1])
    text, variable = ast.unparse(node)[:80], _variable(node, parents)[:80]
    return Origin(text, variable, _is_written_into(node, parents), file, line or 0)


@functools.lru_cache(maxsize=4)
def _parents(source: str) -> dict[ast.AST, ast.AST]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def _variable(node: ast.expr, parents: dict[ast.AST, ast.AST]) -> str:
    match parents[node], parents.get(parents[node]):
        case (ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target), _):
            pass
        case (ast.Tuple(elts=values), ast.Assign(targets=[ast.Tuple(elts=targets), *_])):
            target = targets[min(values.index(node), len(targets) - 1)]
        case _:
            return ""
    return ast.unparse(target) if isinstance(target, ast.Name | ast.Attribute) else ""


def _is_written_into(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    parent = parents[node]
    if isinstance(parent, ast.Subscript | ast.Attribute) and parent.value is node:
        changes = isinstance(parent, ast.Attribute) and parent.attr in ("fill", "sort", "put")
        return changes or isinstance(parent.ctx, ast.Store) or _is_written_into(parent, parents)
    return isinstance(parent, ast.keyword) and parent.arg == "out"
