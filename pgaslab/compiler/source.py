"""A function's source, the names that it reads, and errors that point into it."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from types import CodeType, FunctionType
from typing import Any, ClassVar, NoReturn, cast

from pgaslab.compiler.templates import assigned, on_line, parameters

#: Joins a module's name to its attribute's, to make a variable's name: it counts as a letter.
DOT = "\N{MIDDLE DOT}"


@dataclass(frozen=True, eq=False)
class Source:
    """The `lines` of a definition, of which the first is line `start` of `file`."""

    name: str
    file: str
    start: int
    lines: tuple[str, ...]

    def parse(self) -> ast.FunctionDef:
        """Give a new tree, with the file's line numbers, and no decorators or annotations."""
        indented = self.lines[0][0].isspace()
        tree = ast.parse(("if 1:\n" if indented else "") + "".join(self.lines))
        ast.increment_lineno(tree, self.start - 1 - indented)
        function = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        given = function.args
        names = [arg.arg for arg in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
        function.args, function.decorator_list, function.returns = parameters(names), [], None
        return function

    def text(self, node: ast.expr) -> str:
        """Give an expression as the user wrote it."""
        if node.col_offset < 0:
            return ast.unparse(node).replace(DOT, ".")
        written = ast.get_source_segment("\n" * (self.start - 1) + "".join(self.lines), node)
        return " ".join(line.strip() for line in (written or "").splitlines())

    def refuse(self, node: ast.AST, message: str, kind: type[Exception] = TypeError) -> NoReturn:
        error = kind(message.replace(DOT, "."))
        raise_at(error, self.file, getattr(node, "lineno", self.start), self.name)


class Definition:
    """A function under `@jit`, apart from its machine code. `py_func` is the plain function."""

    #: In a checked run, gives the function to interpret in place of a call's machine code, if any.
    _stand_in: ClassVar[Callable[..., Callable[..., Any] | None] | None] = None

    def __init__(self, function: FunctionType, opt: int, source: Source) -> None:
        self.py_func, self.opt, self._source = function, opt, source
        # A checked run gives functions instrumented code for as long as it lasts.
        self._code = None if type(self)._stand_in else function.__code__
        tree = source.parse()
        self.parameters = [arg.arg for arg in tree.args.args]
        read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self.free_names = sorted(read - assigned([tree.args, *tree.body]))
        #: The attributes that are read of each name, or of each dotted name.
        self.attributes: dict[str, list[str]] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value).replace(".", DOT)
                self.attributes.setdefault(owner, []).append(node.attr)
        #: What it takes `.local` of. A variable that it assigns to could be any array, and is "".
        owners = {owner for owner, names in self.attributes.items() if "local" in names}
        self.localised = {"" if owner in assigned(tree.body) else owner for owner in owners}

    def follow_reload(self) -> None:
        """Read the source again if the function has new code, as `%autoreload` gives it."""
        code = self.py_func.__code__
        if code is not self._code and not type(self)._stand_in:
            source = source_of(self.py_func, False) if self._code else self._source
            Definition.__init__(self, self.py_func, self.opt, source)

    def signature(self) -> inspect.Signature:
        """Give the plain function's signature as it is now."""
        return inspect.signature(self.py_func, follow_wrapped=False)

    def defaults(self) -> dict[str, Any]:
        """Give the present default value of each parameter that has one."""
        function = self.py_func
        last = reversed(self.parameters[: function.__code__.co_argcount])
        positional = zip(last, reversed(function.__defaults__ or ()), strict=False)
        return dict(positional) | (function.__kwdefaults__ or {})


def source_of(function: FunctionType, instrumented: bool) -> Source:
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
    if not instrumented and _is_edited(function):
        raise TypeError(
            f"{code.co_filename} has changed since {name}() was imported: reload its module"
        )
    return Source(name, code.co_filename, start, tuple(lines))


def _is_edited(function: FunctionType) -> bool:
    """Tell whether the file that a function was imported from now gives other code."""
    code, loader = function.__code__, function.__globals__.get("__loader__")
    if not isinstance(loader, SourceFileLoader) or loader.path != code.co_filename:
        return False
    text = "".join(linecache.getlines(loader.path))
    if code in _codes_in(loader.source_to_code(text, loader.path)):
        return False
    # Another patch release of Python may have compiled the same text a little differently.
    cached = cache_from_source(loader.path)
    if os.path.exists(cached) and os.path.getmtime(cached) > os.path.getmtime(loader.path):
        return code not in _codes_in(cast(CodeType, loader.get_code(loader.name)))
    return True


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def raise_at(error: BaseException, file: str, line: int, function: str) -> NoReturn:
    """Raise `error` from a frame that tracebacks show as that line of the user's."""
    code = compile(on_line(ast.parse("raise error from None"), line), file, "exec")
    exec(code.replace(co_name=function), {"error": error})
    raise error
