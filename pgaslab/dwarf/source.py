"""Finds in C source what DWARF does not say: where a call's result goes, and what encloses a line.

It reads the text as written, and says nothing where a macro hides the answer.
"""

from __future__ import annotations

import linecache
import re
from collections.abc import Container, Iterable, Iterator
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
#: How many arguments a non-blocking routine takes, by a pattern in its name.
_ARGUMENTS = {"signal": 7, "compare_swap": 5, "fetch(_inc)?$": 3, "": 4}
_OPENERS = {")": "(", "}": "{", "]": "["}


class Result(NamedTuple):
    """A call that spans some `lines`, in a statement or declarator that starts at `column`.

    Its result is assigned to `target`, such as "grid->rows[k]", or the function `returns` it.
    """

    lines: range
    column: int
    target: str
    returns: bool


def _lines(file: str) -> list[str]:
    """Give a file's lines, also if it is not in UTF-8, as old programs' comments often are not."""
    if lines := linecache.getlines(file):
        return lines
    try:
        with open(file, encoding="utf-8", errors="surrogateescape") as stream:
            return stream.readlines()
    except OSError:
        return []


def _code(file: str) -> str:
    return _blanked("".join(_lines(file)))


def _blanked(text: str) -> str:
    """Put spaces for comments, strings and directives."""
    return _NOT_CODE.sub(lambda found: re.sub(".", " ", found[0]), text)


def _bounds(file: str, line: int) -> tuple[int, int]:
    lengths = [len(text) for text in _lines(file)[:line]]
    return sum(lengths[: line - 1]), sum(lengths)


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
    code, texts = _code(file), _lines(file)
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
        yield Result(lines, len(before.encode(errors="surrogateescape")) + 1, target, bool(returns))


def _calls(code: str) -> Iterator[tuple[str, int, int]]:
    """Give each name that a parenthesis follows, and the bounds of what is in that."""
    closes = _brackets(code)
    for found in re.finditer(r"(\w+)\s*\(", code):
        yield found[1], found.end(), closes.get(found.end() - 1, found.end())


def argument_counts(files: Iterable[str]) -> dict[str, int]:
    """Give the most arguments with which each name is called, in macros too."""
    counts: dict[str, int] = {}
    for file in files:
        text = re.sub(r"(?m)^[ \t]*#\s*define", "", "".join(_lines(file)))
        code = _NOT_CODE.sub(lambda found: "0" if found[0][0] in "'\"" else " ", text)
        for name, start, end in _calls(code):
            inside, nested = code[start:end].replace("__VA_ARGS__", "0,0,0,0"), 1
            while nested:
                inside, nested = re.subn(r"\([^()]*\)|\{[^{}]*\}", "0", inside)
            count = 0 if inside.strip() in ("", "void") else inside.count(",") + 1
            counts[name] = max(counts.get(name, 0), count)
    return counts


def parameter_lists(text: str, names: Container[str]) -> dict[str, str]:
    """Give the parameters of the functions of these `names` that a text defines only once."""
    code, body = _blanked(text), re.compile(r"\)\s*(noexcept\s*)?\{")
    defined: dict[str, list[str]] = {}
    for name, start, end in _calls(code):
        if name in names and body.match(code, end):
            defined.setdefault(name, []).append(code[start:end])
    return {name: lists[0] for name, lists in defined.items() if len(lists) == 1}


def function(file: str, line: int) -> str:
    """Name the function that a line is in."""
    code = _code(file)
    closes, (begins, ends) = _brackets(code), _bounds(file, line)
    for head in re.finditer(r"(\w+)\s*\(", code[:ends]):
        body = re.compile(r"\s*\{").match(code, closes.get(head.end() - 1, 0) + 1)
        if body and closes.get(body.end() - 1, 0) >= begins:
            return head[1]
    return "function"


def routines(file: str, line: int) -> list[str]:
    """Name OpenSHMEM's routines that a line calls."""
    code = _code(file).split("\n")[line - 1 : line]
    return re.findall(r"\b(sh(?:mem|malloc|free|realloc)\w*|start_pes)\s*\(", "".join(code))


def buffer(file: str, line: int, position: int) -> str:
    """Name the variable in the target (0) or the source (1) of a line's one non-blocking call."""
    code = _code(file)
    begins, ends = _bounds(file, line)
    calls = list(re.compile(r"\bshmem_(\w+)_nbi\s*\(").finditer(code, begins, ends))
    if len(calls) != 1:
        return ""
    text, count = code[calls[0].end() : _brackets(code).get(calls[0].end() - 1, 0)], 1
    while count:
        text, count = re.subn(r"\[[^][]*\]|sizeof\s*\([^()]*\)|\([^()]*[*,][^()]*\)", " ", text)
    # A context may come first, so the arguments are counted from the last.
    taken = next(n for name, n in _ARGUMENTS.items() if re.search(name, calls[0][1]))
    arguments = text.split(",")[-taken:][position:]
    named = re.match(r"[\s&(]*([A-Za-z_]\w*(?:(?:\.|->)\w+)*)", arguments[0] if arguments else "")
    return named[1] if named else ""


def enclosing(file: str, line: int) -> list[tuple[str, bool]]:
    """List the heads of the branches and loops around a line, from the innermost outwards.

    With each comes whether the line is in its `else`.
    """
    text, code = "".join(_lines(file)), _code(file)
    closes = _brackets(code)
    call = re.compile(r"\b(?!(if|for|while|switch)\b)\w+\s*\(")
    begins, ends = _bounds(file, line)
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
