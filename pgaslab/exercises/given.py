"""What the instructor gave, as against the answer: the other cells, their names, and the lab."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from pgaslab.exercises.history import set_by

_USUAL_PES = 4
_RESULT_FLAGS = re.compile(r"--(out|pull|gather)[ =]+(\w+(?:, *\w+)*)")


def additions(original: str, edited: str) -> tuple[str, str]:
    """Take what a student has added to a given cell for their own use, as two cells.

    The first has imports, and goes before the original, whose names it must not hide.
    """
    given, header = set_by(original), ""
    new = set_by(edited) - given
    if edited.lstrip().startswith("%%"):
        line, _, edited = edited.lstrip().partition("\n")
        if not line.startswith("%%spmd") or "--lang" in line:
            return "", ""
        header = "%%spmd\n"
    imports, others = [], []
    known = {ast.dump(each) for each in _statements(original)}
    for statement in (each for each in _statements(edited) if ast.dump(each) not in known):
        text = ast.unparse(statement) + "\n"
        used = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imports.append(text)
        elif new & (used | set_by(text)) and not given & set_by(text):
            others.append(text)
    if header:
        return "", header + "".join(imports + others) if imports or others else ""
    return "".join(imports), "".join(others)


def _statements(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(re.sub(r"(?m)^(\s*)(\w+ *= *)?[%!][%\w].*", r"\1pass", source)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def with_results(answer: str, starter: str, kept: set[str]) -> str:
    """Give a `%%spmd` answer its starting cell's `--out` and the like, but for the names `kept`."""
    line, newline, body = answer.lstrip().partition("\n")
    flags = _RESULT_FLAGS.findall(starter.lstrip().partition("\n")[0])
    lost = [f"--{flag} {names}" for flag, names in flags if not kept & {*re.findall(r"\w+", names)}]
    if not (lost and line.startswith("%%spmd")):
        return answer
    return " ".join([line.partition(" #")[0], *lost]) + newline + body


def lab_size(sources: Sequence[str]) -> int | None:
    """The number of PEs after these cells, if their text says it."""
    size, is_running = None, False
    lines = r"(?m)^\s*(%pgas +(?:start|restart|stop)|%%spmd)\b(.*)"
    for magic, flags in re.findall(lines, "\n".join(sources)):
        if stated := re.search(r"\s-n[ =]*(\S+)", flags):
            size = int(stated[1]) if stated[1].isdecimal() else None
        elif magic.endswith(" start") or (magic == "%%spmd" and not is_running and not size):
            size = _USUAL_PES
        is_running = not magic.endswith("stop")
    return size if is_running else None
