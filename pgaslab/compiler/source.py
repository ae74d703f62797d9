"""A function's source, and errors that point into it."""

from __future__ import annotations

import ast
import inspect
from dataclasses import dataclass
from types import FunctionType
from typing import NoReturn, TypeVar

_Node = TypeVar("_Node", bound=ast.AST)


@dataclass(frozen=True)
class Source:
    """The `lines` of a definition, of which the first is line `start` of `file`."""

    name: str
    file: str
    start: int
    lines: tuple[str, ...]

    def parse(self) -> ast.FunctionDef:
        """Give a new tree, with the file's line numbers, and no decorators or annotations."""
        indented = self.lines[0][0].isspace()
        tree = ast.parse("if 1:\n" * indented + "".join(self.lines))
        ast.increment_lineno(tree, self.start - 1 - indented)
        function = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        names = [arg.arg for arg in ast.walk(function.args) if isinstance(arg, ast.arg)]
        function.args, function.decorator_list, function.returns = parameters(names), [], None
        return function

    def refuse(self, node: ast.AST, message: str, kind: type[Exception] = TypeError) -> NoReturn:
        raise_at(kind(message), self.file, getattr(node, "lineno", self.start), self.name)


def source_of(function: FunctionType) -> Source:
    name, code = function.__name__, function.__code__
    if name == "<lambda>":
        raise TypeError("jit needs a function that is defined with def, not a lambda")
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise TypeError(f"jit cannot compile {name}(): it is a generator or a coroutine")
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        raise TypeError(f"jit cannot compile {name}(): name each argument, with no * or **")
    try:
        lines, start = inspect.getsourcelines(code)
    except OSError:
        raise TypeError(
            f"jit needs the source of {name}(): define it in a file or in a cell"
        ) from None
    return Source(name, code.co_filename, start, tuple(lines))


def parameters(names: list[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def on_line(tree: _Node, line: int) -> _Node:
    """Put new nodes on a line, with no columns: they match none of its text."""
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    return tree


def raise_at(error: BaseException, file: str, line: int, function: str) -> NoReturn:
    """Raise `error` from a frame that tracebacks show as that line of the user's."""
    code = compile(on_line(ast.parse("raise error from None"), line), file, "exec")
    exec(code.replace(co_name=function), {"error": error})
    raise error
