"""Maps code objects to instrumented code, which is compiled from rewritten source, and back."""

from __future__ import annotations
import __future__

import ast
import linecache
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from pgaslab.observer.rewriter import hook_for, rewrite

#: Parses the text of a file, whose name comes second.
Parser = Callable[[str, str], ast.Module]
#: Turns a file's tree and text into the trees that are compiled.
_Splitter = Callable[[ast.Module, str], list[ast.Module]]
#: Instrumented code, by name and first line.
_Index = dict[tuple[str, int], list[CodeType]]
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag

#: By file name, compiler flags and splitter: the text that was compiled last, and its code.
_files: dict[tuple[str, int, _Splitter], tuple[str, _Index]] = {}
# By identity, as equal code may be from two files. The values keep the keys' objects alive.
_originals: dict[int, tuple[CodeType, CodeType]] = {}
_instrumented: dict[int, tuple[CodeType, CodeType | None]] = {}


def is_instrumented(code: CodeType) -> bool:
    return id(code) in _originals


def original_of(code: CodeType) -> CodeType:
    """Give the code that instrumented code stands for, and other code as it is."""
    return _originals[id(code)][1] if is_instrumented(code) else code


def with_constants(code: CodeType, change: Callable[[Any], Any]) -> CodeType:
    """Copy `code` and the code within it, with each other constant put through `change`."""
    constants = (
        with_constants(c, change) if isinstance(c, CodeType) else change(c) for c in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))


def compile_instrumented(tree: Any, file: str, mode: str, flags: int = 0) -> CodeType:
    """Compile a tree with hooks. The tree is changed."""
    original = compile(tree, file, mode, flags, dont_inherit=True)
    with warnings.catch_warnings(action="ignore"):
        code = with_constants(compile(rewrite(tree), file, mode, flags, True), hook_for)
    register(code, original)
    return code


def register(code: CodeType, original: CodeType) -> None:
    """Note that instrumented `code` stands for `original`, and so for the code within each."""
    _originals[id(code)] = code, original
    _instrumented.setdefault(id(original), (original, code))
    waiting = defaultdict(list)
    for inner in _inner(original):
        waiting[_key(inner)].append(inner)
    for inner in _inner(code):
        if others := waiting[_key(inner)]:
            register(inner, others.pop(0))


def code_for(original: CodeType, parse: Parser = ast.parse) -> CodeType | None:
    """Give instrumented code, or None if the source is missing or has been edited since."""
    if is_instrumented(original):
        return original
    if id(original) not in _instrumented:
        # Equal code has the same instructions, constants, names and positions.
        matches = (code for code in _candidates(original, parse) if original_of(code) == original)
        # A copy leads back to this very object, and not to an equal one.
        code = next((match.replace() for match in matches), None)
        _instrumented[id(original)] = original, code
        if code is not None:
            _originals[id(code)] = code, original
    return _instrumented[id(original)][1]


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def _key(code: CodeType) -> tuple[str, int]:
    return code.co_name, code.co_firstlineno


def _candidates(original: CodeType, parse: Parser) -> Iterator[CodeType]:
    """Instrument each part of the present source that `original` may have been compiled from.

    Bytecode depends on what else was compiled with it, so each way of compiling a file is tried.
    """
    name, flags = original.co_filename, original.co_flags & _LAZY_ANNOTATIONS
    linecache.checkcache(name)
    text = "".join(linecache.getlines(name))
    by_pytest = "@pytest_ar" in original.co_names
    for split in (_whole, _by_statement, _as_by_pytest) if by_pytest else (_whole, _by_statement):
        key = name, flags, split
        if key not in _files or _files[key][0] != text:
            _files[key] = text, _index(name, text, flags, parse, split)
        yield from _files[key][1][_key(original)]


def _index(name: str, text: str, flags: int, parse: Parser, split: _Splitter) -> _Index:
    index: _Index = defaultdict(list)
    try:
        with warnings.catch_warnings(action="ignore"):
            flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            trees = split(parse(text, name), text)
            waiting = [compile_instrumented(tree, name, "exec", flags) for tree in trees]
    except (SyntaxError, ValueError, RecursionError):
        return index
    for code in waiting:
        waiting += filter(is_instrumented, _inner(code))
        index[_key(code)].append(code)
    return index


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
