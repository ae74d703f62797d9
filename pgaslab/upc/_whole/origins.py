"""Which of the user's expressions is being evaluated, to name its result after."""

from __future__ import annotations

import ast
import functools
import linecache
from dataclasses import dataclass
from itertools import islice
from types import CodeType

from pgaslab.core import frames

_OPERATIONS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Attribute)


@dataclass(frozen=True)
class Origin:
    """An expression, with the `variable` that it is assigned to, if there is one.

    It `is_used_at_once` as `A.T` is in `A + A.T` or `A.T.copy()`: no other code runs in between.
    """

    text: str = "result"
    variable: str = ""
    file: str = ""
    line: int = 0
    is_used_at_once: bool = False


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
        return Origin(file=file, line=line or 0)
    # Python moves the start of a method's call, so only the end is sure. The last is the innermost.
    node = next((n for n in ending if (n.lineno, n.col_offset) == (line, column)), ending[-1])
    text, variable = ast.unparse(node)[:80], _variable(node, parents)[:80]
    return Origin(text, variable, file, line or 0, _is_used_at_once(node, parents))


@functools.lru_cache(maxsize=4)
def _parents(source: str) -> dict[ast.AST, ast.AST]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def _is_used_at_once(node: ast.expr, parents: dict[ast.AST, ast.AST]) -> bool:
    match parents[node], parents.get(parents[node]):
        case (ast.BinOp(right=last), _) | (ast.AugAssign(value=last), _):
            later = [] if last is node else [last]
        case (ast.Attribute() as method, ast.Call() as call) if call.func is method:
            if method.attr == "astype":
                return False  # It may give the array itself.
            later = [*call.args, *(keyword.value for keyword in call.keywords)]
        case _:
            return False
    return not any(isinstance(part, ast.Call) for each in later for part in ast.walk(each))


def _variable(node: ast.expr, parents: dict[ast.AST, ast.AST]) -> str:
    match parents[node], parents.get(parents[node]):
        case (ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target), _):
            pass
        case (ast.Tuple(elts=values), ast.Assign(targets=[ast.Tuple(elts=targets), *_])):
            target = targets[min(values.index(node), len(targets) - 1)]
        case _:
            return ""
    return ast.unparse(target) if isinstance(target, ast.Name | ast.Attribute) else ""
