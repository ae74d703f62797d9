"""Tells the user's frames from ours, and reads the call that a frame is making."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import linecache
import os
import sys
from collections.abc import Iterable
from itertools import islice
from types import FrameType

from numpy.lib import mixins

from pgaslab.dwarf import source as c_source

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
#: How the names of our files start. `contextlib` stands between the user and our context managers,
#: and NumPy's `mixins` between the user and a shared array's operators.
OURS = (_PACKAGE, "<frozen ", contextlib.__file__, mixins.__file__)
#: The example programs are read and profiled like the user's own. So are the benchmarks' loops,
#: whose calls would otherwise pay for a walk up the stack that a user's never take.
KERNELS = (_PACKAGE + "kernels" + os.sep, _PACKAGE + "probes" + os.sep)
#: What starts a run on a lab's PE. Its callers are ipyparallel's.
SERVICE = os.path.join(_PACKAGE, "engine", "service.py")
_LIBRARIES = (
    os.path.dirname(os.__file__) + os.sep,
    f"{os.sep}site-packages{os.sep}",
    f"{os.sep}dist-packages{os.sep}",
)
#: Where the standard library says that the methods it writes for a class are from.
GENERATED = "<string>"


def is_ours(filename: str) -> bool:
    """Tell whether a frame in this file is machinery that the user need not see."""
    if filename.endswith((".pxi", "_core.pyx")):
        return True
    return filename.startswith(OURS) and not filename.startswith(KERNELS)


def is_library(filename: str) -> bool:
    """Tell whether a file is the standard library's or an installed package's."""
    return not filename.startswith(KERNELS) and any(part in filename for part in _LIBRARIES)


def is_users(file: str) -> bool:
    return not (is_ours(file) or is_library(file))


def is_standard(filename: str) -> bool:
    """Tell whether a file is the standard library's."""
    return [part in filename for part in _LIBRARIES] == [True, False, False]


def own_line(stack: Iterable[tuple[str, int]]) -> tuple[str, int] | None:
    """Pick the file and line to show of a stack, innermost first.

    The user's line that called a library says more than a line inside it.
    """
    lines = [line for line in stack if not is_ours(line[0])]
    own = (line for line in lines if not (is_library(line[0]) or GENERATED in line[0]))
    return next(own, lines[0] if lines else None)


def user_frame(frame: FrameType | None = None) -> FrameType | None:
    """Find the innermost frame of the user's, from `frame` or the caller outwards."""
    frame = frame or sys._getframe()
    while frame is not None and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


@functools.lru_cache(maxsize=16)
def _calls(source: str) -> dict[tuple[int | None, int | None], tuple[ast.Call, str | None]]:
    """Index a file's calls by where they end, each with the name that its result is given.

    That of a call whose result is dropped is "".
    """
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    names: dict[ast.AST, str] = {}

    def bind(target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                bind(*pair)
        elif value is not None and not isinstance(target, ast.Tuple):
            names.update(dict.fromkeys(ast.walk(value), ast.unparse(target)))

    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            bind(node.targets[0], node.value)
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
            bind(node.target, node.value)
        elif isinstance(node, ast.Expr):
            names[node.value] = ""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {(call.end_lineno, call.end_col_offset): (call, names.get(call)) for call in calls}


def current_call(frame: FrameType | None) -> tuple[ast.Call | None, str | None]:
    """Give the call that `frame` is in and the name that it is assigned to, as far as known."""
    if frame is None:
        return None, None
    code = frame.f_code
    _, line, _, column = next(islice(code.co_positions(), frame.f_lasti // 2, None))
    source = "".join(linecache.getlines(code.co_filename, frame.f_globals))
    return _calls(source).get((line, column), (None, None))


def argument_variable(frame: FrameType | None, position: int) -> tuple[str, object]:
    """Give the variable that an argument of the call that `frame` is in comes from, and its value.

    They are "" and None as far as they are not known. None of the user's code is run.
    """
    call = current_call(frame)[0]
    if call is None or frame is None:
        return "", None
    keywords = ("target", "dst", "fetch") if position == 0 else ("source", "src")
    given = [*call.args[position:], *(each.value for each in call.keywords if each.arg in keywords)]
    node = given[0] if given else None
    while isinstance(node, ast.Subscript):
        node = node.value
    if not isinstance(node, ast.Name | ast.Attribute):
        return "", None
    return ast.unparse(node), _value_of(node, frame)


def c_buffer(place: tuple[str, int] | None, position: int) -> str:
    """Name the target (0) or the source (1) of the non-blocking call on a line of C, if known."""
    return c_source.buffer(*place, position) if place else ""


def _value_of(node: ast.expr, frame: FrameType) -> object:
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_value_of(node.value, frame), node.attr, None)
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id))
    return None


def drops_result(frame: FrameType | None) -> bool:
    """Tell whether the call that `frame` is in is a statement of its own."""
    call, name = current_call(frame)
    return call is not None and name == ""
