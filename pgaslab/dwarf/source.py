"""Finds in C source what DWARF does not say: where a call's result goes, and what encloses a line.

It reads the text as written, and says nothing where a macro hides the answer.
"""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|^[ \t]*\#(?:\\\n|.)*""", re.M
)
_CAST = r"(?:\((?:[^();]|\([^();]*\))*\)\s*|\w+_cast\s*<[^;>]*>\s*\(\s*)?"
_INDEX = r"\[[^\[\];]*\]"
_RESULT = re.compile(
    rf"(?:\breturn\b|\(\s*\*\s*(?:\w+\s+)*(?P<rows>\w+)\s*\)(?:\s*{_INDEX})+\s*=|"
    rf"(?P<star>(?<=[;{{}})])\s*\*\s*)?\b(?P<target>[A-Za-z_]\w*(?:(?:\.|->)\w+|{_INDEX})*)\s*=)"
    rf"\s*{_CAST}(?P<callee>[A-Za-z_]\w*)\s*\("
)
_OPENERS = {")": "(", "}": "{", "]": "["}


class Result(NamedTuple):
    """A call that spans some `lines`, in a statement or declarator that starts at `column`.

    Its result is assigned to `target`, such as "grid->rows[k]", or the function `returns` it.
    """

    lines: range
    column: int
    target: str
    returns: bool


def is_c(file: str) -> bool:
    """Tell a C or C++ source by its name, or a cell by its text."""
    if not file.startswith("<"):
        return file.endswith((".c", ".h", ".cc", ".cpp", ".cxx", ".C", ".hh", ".hpp", ".inc"))
    code = _code(file)
    return bool(re.search(r"\)\s*\{", code)) and code.rstrip().rstrip(";").endswith("}")


def _code(file: str) -> str:
    """Give a file's text with spaces for its comments, strings and directives."""
    text = "".join(linecache.getlines(file))
    return _NOT_CODE.sub(lambda found: re.sub(".", " ", found[0]), text)


def _brackets(code: str) -> dict[int, int]:
    """Give where each bracket closes, by where it opens."""
    closes: dict[int, int] = {}
    unclosed: list[int] = []
    for found in re.finditer(r"[][(){}]", code):
        if found[0] not in _OPENERS:
            unclosed.append(found.start())
        elif unclosed and code[unclosed[-1]] == _OPENERS[found[0]]:
            closes[unclosed.pop()] = found.start()
    return closes


def results(file: str) -> Iterator[Result]:
    """Find the calls whose results are assigned or returned."""
    linecache.checkcache(file)
    code, texts = _code(file), linecache.getlines(file)
    closes = _brackets(code)
    blocks = [(start, end) for start, end in closes.items() if code[start] == "{"]
    for found in _RESULT.finditer(code):
        start = found.start("target") if found["target"] else found.start()
        end = closes.get(found.end() - 1, found.end())
        line = code.count("\n", 0, start) + 1
        before = texts[line - 1][: start - code.rfind("\n", 0, start) - 1]
        target = "*" * bool(found["star"]) + (found["rows"] or found["target"] or "")
        rest = code[end : max((last for first, last in blocks if first < start < last), default=0)]
        returns = not target or re.search(rf"\breturn\s*{_CAST}{re.escape(target)}\s*;", rest)
        lines = range(line, line + code.count("\n", start, end) + 1)
        yield Result(lines, len(before.encode()) + 1, target, bool(returns))


def enclosing(file: str, line: int) -> list[tuple[str, bool]]:
    """List the heads of the branches and loops around a line, from the innermost outwards.

    With each comes whether the line is in its `else`.
    """
    texts, code = linecache.getlines(file), _code(file)
    text, closes = "".join(texts), _brackets(code)
    call = re.compile(r"\b(?!(if|for|while|switch)\b)\w+\s*\(")
    begins, ends = (sum(map(len, texts[:n])) for n in (line - 1, line))
    # On a line such as `if (shmem_my_pe() == 0) shmem_barrier_all();` the last call is the one.
    at = max((found.start() for found in call.finditer(code, begins, ends)), default=ends - 1)
    heads = []
    for found in re.finditer(r"\b(if|for|while|switch)\s*\(", code[:at]):
        body = closes.get(found.end() - 1, at) + 1
        head = " ".join(text[found.start() : body].split())
        end = _statement_end(code, closes, body)
        if body <= at < end:
            heads.append((head, False))
        elif found[1] == "if" and end <= at < _else_end(code, closes, end):
            heads.append((head, True))
    return heads[::-1]


def _statement_end(code: str, closes: dict[int, int], at: int) -> int:
    if head := re.compile(r"\s*(if|for|while|switch)\s*\(").match(code, at):
        end = _statement_end(code, closes, closes.get(head.end() - 1, len(code)) + 1)
        return _else_end(code, closes, end) if head[1] == "if" else end
    if block := re.compile(r"\s*(do\s*)?\{").match(code, at):
        at = closes.get(block.end() - 1, len(code))
        if not block[1]:
            return at + 1
    return code.find(";", at) + 1 or len(code)


def _else_end(code: str, closes: dict[int, int], at: int) -> int:
    other = re.compile(r"\s*else\b").match(code, at)
    return _statement_end(code, closes, other.end()) if other else at
