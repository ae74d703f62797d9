"""Finds the rewritten twin of a code object, and the way back."""

from __future__ import annotations
import __future__

import ast
import linecache
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from pgaslab.observer.rewriter import hook_for, rewrite

#: Reads the text of a file, whose name comes second.
Parser = Callable[[str, str], ast.Module]
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag


@dataclass
class _File:
    """The twins of all the code in one text, each after its plain code."""

    text: str
    pairs: dict[tuple[str, int], list[tuple[CodeType, CodeType]]] = field(
        default_factory=lambda: defaultdict(list)
    )


_files: dict[tuple[str, int, object], _File] = {}
# By identity, as equal code may be from two files. The values keep the keys' objects alive.
_plain: dict[int, tuple[CodeType, CodeType]] = {}
_twins: dict[int, tuple[CodeType, CodeType | None]] = {}


def is_twin(code: CodeType) -> bool:
    return id(code) in _plain


def plain_of(code: CodeType) -> CodeType:
    """Give the code that a twin stands for, and other code as it is."""
    return _plain[id(code)][1] if is_twin(code) else code


def with_constants(code: CodeType, change: Callable[[Any], Any]) -> CodeType:
    """Copy `code` and the code within it, with each other constant put through `change`."""
    constants = (
        with_constants(c, change) if isinstance(c, CodeType) else change(c) for c in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))


def compile_twin(tree: Any, file: str, mode: str, flags: int = 0) -> CodeType:
    """Compile a tree, which this uses up, with hooks."""
    plain = compile(tree, file, mode, flags, dont_inherit=True)
    with warnings.catch_warnings(action="ignore"):
        twin = with_constants(compile(rewrite(tree), file, mode, flags, True), hook_for)
    register(twin, plain)
    return twin


def register(twin: CodeType, plain: CodeType) -> None:
    """Note that `twin`, and the code within it, stand for `plain` and the code within that."""
    _plain[id(twin)] = twin, plain
    _twins.setdefault(id(plain), (plain, twin))
    waiting = defaultdict(list)
    for inner in _inner(plain):
        waiting[_key(inner)].append(inner)
    for inner in _inner(twin):
        if others := waiting[_key(inner)]:
            register(inner, others.pop(0))


def twin_of(code: CodeType, parse: Parser = ast.parse) -> CodeType | None:
    """Give None if the source is not to be had, or is no longer what `code` was made from."""
    if is_twin(code):
        return code
    if id(code) not in _twins:
        # Equal code has the same instructions, constants, names and positions.
        found = next((twin for plain, twin in _candidates(code, parse) if plain == code), None)
        # A copy of its own leads back to this very object, whoever compiled that.
        twin = found and found.replace()
        _twins[id(code)] = code, twin
        if twin is not None:
            _plain[id(twin)] = twin, code
    return _twins[id(code)][1]


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def _key(code: CodeType) -> tuple[str, int]:
    return code.co_name, code.co_firstlineno


def _candidates(code: CodeType, parse: Parser) -> Iterator[tuple[CodeType, CodeType]]:
    """Give the plain code and the twin of each part of the source that `code` may have come from.

    Bytecode depends on what else was compiled with it, so each way of compiling is tried.
    """
    name, flags = code.co_filename, code.co_flags & _LAZY_ANNOTATIONS
    linecache.checkcache(name)
    text = "".join(linecache.getlines(name))
    for split in (
        _whole,
        _by_statement,
        *([_as_by_pytest] if "@pytest_ar" in code.co_names else []),
    ):
        key = name, flags, split
        if key not in _files or _files[key].text != text:
            file = _files[key] = _File(text)
            try:
                with warnings.catch_warnings(action="ignore"):
                    awaiting = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
                    trees = split(parse(text, name), text)
                    twins = [compile_twin(tree, name, "exec", awaiting) for tree in trees]
            except (SyntaxError, ValueError, RecursionError):
                twins = []
            for twin in twins:
                twins += filter(is_twin, _inner(twin))
                file.pairs[_key(twin)].append((plain_of(twin), twin))
        yield from _files[key].pairs[_key(code)]


def _whole(tree: ast.Module, text: str) -> list[ast.Module]:
    return [tree]


def _by_statement(tree: ast.Module, text: str) -> list[ast.Module]:
    """IPython compiles a cell's statements one by one."""
    return [ast.Module([statement], []) for statement in tree.body]


def _as_by_pytest(tree: ast.Module, text: str) -> list[ast.Module]:
    """Only code whose `assert` pytest has rewritten comes here, so pytest is installed."""
    from _pytest.assertion.rewrite import rewrite_asserts

    rewrite_asserts(tree, text.encode())
    return [tree]
