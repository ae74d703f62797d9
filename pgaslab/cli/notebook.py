"""Reads a notebook's `%%spmd` cells for `pgaslab run`, and refuses what needs a kernel."""

from __future__ import annotations

import argparse
import ast
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import chdir, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

from pgaslab.c import building
from pgaslab.engine.cells import ScriptCell
from pgaslab.engine.payloads import register_source
from pgaslab.exercises.notebooks import Cell, parse, tags

#: Flags of `%%spmd` that change what the notebook keeps or shows, and nothing that a PE computes.
_FOR_THE_NOTEBOOK = (
    *("--out", "--pull", "--gather", "--no-trace", "--events", "--watch"),
    *("--background", "--step", "--network", "--latency", "--bandwidth"),
)
#: Those that the command has too, where they hold for all cells.
_FOR_THE_WHOLE_RUN = ("--check", "--shake", "--timeout")
_REFUSED = {
    "--share": "takes the notebook's array. Save it, and call upc.load in the cell",
    "--scatter": "takes the notebook's data. Save it, and have each PE read its piece",
    "--vary": "makes an experiment. Call pgaslab.experiment from a script",
}
#: Those that take another program's words, up to the next of the magic's own long flags.
_FOR_C = ("--cflags", "--args")
_KNOWN = ("--lang", "--push", *_FOR_C, *_FOR_THE_NOTEBOOK, *_FOR_THE_WHOLE_RUN, *_REFUSED)
_READ_ONLY = "n|pids|placement|status|last_run|get|pull|gather|bandwidth|pairs|roofline"
_REACHES_THE_PES = re.compile(
    r"%(shmem_put|shmem_atomic|cd|run)\b|%(set_)?env +\w+[ =]+\S|\bset_current\(|\bchdir\("
    r"|\benviron(\[.*\] *\+?=(?!=)|\.(update|setdefault|pop)\b)|\bsys\.path(\.\w+\(| *\+?=|\[.*=)"
)
_CONSTANT = (
    *(ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.expr_context),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict),
)


class _ObstacleError(ValueError):
    """A cell cannot be given the meaning that it has in a lab."""


@dataclass
class Batch:
    """The cells to run, the flags with which the notebook starts its lab, and what stays behind."""

    cells: list[ScriptCell] = field(default_factory=list)
    lab: dict[str, str] = field(default_factory=dict)
    left_behind: int = 0


def read(path: str, args: argparse.Namespace) -> Batch:
    """Raise a ValueError that lists every obstacle, or else a SyntaxError or CompileError."""
    try:
        cells = parse(Path(path).read_bytes())["cells"]
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"cannot read {path!r}: {cause}") from None
    skipped = _numbers(args.skip, len(cells))
    code = {
        number: cell
        for number, cell in enumerate(cells, 1)
        if cell["cell_type"] == "code" and cell["source"].strip()
    }
    wanted = [k for k in code if k not in skipped and "skip-execution" not in tags(code[k])]
    parallel = [k for k in wanted if re.search(r"^\s*%%spmd\b", code[k]["source"], re.MULTILINE)]
    if not parallel:
        raise ValueError(f"{path!r} has no %%spmd cell to run")
    reader, obstacles = _Reader(Path(path).parent, args), {}
    for number in (k for k in code if k <= parallel[-1]):
        try:
            if number in wanted and number in parallel:
                reader.take(number, code[number])
            elif number in wanted:
                reader.pass_over(code[number]["source"])
        except _ObstacleError as obstacle:
            obstacles[number] = f"  cell {number}: {obstacle}."
        reader.follow(code[number]["source"], number in wanted)
    if obstacles:
        listed = "\n".join(obstacles.values())
        numbers = ",".join(map(str, sorted({*skipped, *obstacles})))
        raise ValueError(
            f"{path!r} would not run as it does in a lab.\n{listed}\n"
            f"Cells count from 1, those of text included. `--skip {numbers}` leaves them out, "
            "and `jupyter execute` runs every cell, with a kernel and a lab."
        )
    reader.compile()
    reader.batch.left_behind = len(code) - len(parallel)
    return reader.batch


def _numbers(text: str | None, count: int) -> set[int]:
    numbers: set[int] = set()
    for part in text.split(",") if text else ():
        span = re.fullmatch(r" *(\d+)(?:-(\d+))? *", part)
        if not span or not 1 <= int(span[1]) <= int(span[2] or span[1]) <= count:
            raise ValueError(f"--skip takes cells from 1 to {count}, as in 2,5-7, not {part!r}")
        numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return numbers


class _Reader:
    """Goes down the notebook."""

    def __init__(self, folder: Path, args: argparse.Namespace) -> None:
        self.batch = Batch()
        self._folder, self._args = folder, args
        #: The expression of each of the notebook's names that is surely a constant.
        self._constants: dict[str, ast.expr] = {}
        #: The notebook's names for its lab, and those that one of its functions may set.
        self._labs: set[str] = set()
        self._globals: set[str] = set()
        #: The language and the compiler's flags of each cell in C, by its place in the batch.
        self._in_c: dict[int, tuple[str, list[str]]] = {}

    def take(self, number: int, cell: Cell) -> None:
        """Add a `%%spmd` cell to the batch."""
        line, _, body = cell["source"].lstrip().partition("\n")
        if not line.startswith("%%spmd"):
            _refuse("%%spmd must be its first line")
        if "raises-exception" in tags(cell):
            _refuse("is tagged raises-exception, and a failure ends a job. If it works, untag it")
        flags = _flags(line.removeprefix("%%spmd"))
        language = flags.get("--lang", "python").lower()
        if language not in ("python", "c", "c++"):
            _refuse(f"--lang takes python, c or c++, not {language!r}")
        for flag in (flag for flag in flags if flag in _REFUSED):
            _refuse(f"{flag} {_REFUSED[flag]}")
        for flag in flags.keys() - {"-n", *_KNOWN}:
            _refuse(f"pgaslab run cannot honour {flag!r}")
        for flag in (flag for flag in _FOR_C if flag in flags):
            if language == "python":
                _refuse(f"{flag} is for a C cell. Add --lang c")
            if re.search(r"[${]", flags[flag]):
                _refuse(f"{flag} has a $ or a {{, which IPython fills in. Write the value there")
        for flag in (flag for flag in _FOR_THE_WHOLE_RUN if flag in flags):
            given = getattr(self._args, flag[2:])
            other_seed = flag == "--shake" and flags[flag] not in ("", str(given))
            if given is None or given is False or other_seed:
                asked = f"{flag} {flags[flag]}".strip()
                _refuse(f"asks for {asked}. Give pgaslab run that too, for all cells")
        if "-n" in flags:
            self._start({"-n": flags["-n"]})
        pushed = {name: self._value(name) for name in re.findall(r"\w+", flags.get("--push", ""))}
        file, text = f"<cell {number}>", "\n" + body
        register_source(file, text)
        cflags, args = (_split(flags.get(flag, "")) for flag in _FOR_C)
        if language != "python":
            self._in_c[len(self.batch.cells)] = language, cflags
        quiet = language != "python" or _is_quiet(text, file)
        self.batch.cells.append(ScriptCell(file, text, pushed, quiet, args=tuple(args)))

    def compile(self) -> None:
        """Build the cells in C, which find their headers and sources beside the notebook."""
        for place, (language, cflags) in self._in_c.items():
            cell = self.batch.cells[place]
            with chdir(self._folder):
                binary = building.from_text(
                    cell.file, cell.text, language, cflags, self._args.check
                )
            if cell.args and not binary.has_main:
                raise ValueError(f"{cell.file.strip('<>')} has --args, but no main to take them")
            self.batch.cells[place] = replace(cell, binary=binary)

    def pass_over(self, source: str) -> None:
        """Make sure that the PEs do not miss one of the notebook's own cells."""
        line, _, body = source.lstrip().partition("\n")
        if line.startswith("%%exercise"):
            return
        if line.startswith(("%%writefile", "%%file")):
            name = line.split()[-1].strip("'\"")
            with suppress(OSError, ValueError):
                if (self._folder / name).expanduser().read_text().strip() == body.strip():
                    return
            _refuse(f"writes {name}, which is missing or differs. Run it in the notebook first")
        source = re.sub(r"(?m)^\s*#.*", "", source)
        for command, rest in re.findall(r"(?m)^\s*%pgas +(start|restart|stop)\b(.*)", source):
            flags = _flags(rest)
            if flags.pop("--fresh", None) is not None:
                command += " --fresh"
            if command != "start" and self.batch.cells:
                _refuse(f"`%pgas {command}` ends the lab, and a job has only one")
            if command in ("stop", "start --fresh"):
                self.batch.lab.clear()
            self._start(flags)
        bindings = r"(?m)^\s*(\w+) *= *(?:\w+\.)*current\(\)(?!\.)"
        labs = "|".join([r"current\(\)", *self._labs, *re.findall(bindings, source)])
        uses = rf"(?<!\w)(?:{labs})(?!\w|\.(?:{_READ_ONLY})\b)(\.\w+)?"
        rest = re.sub(rf"{bindings}|\bviews\.\w+\(\w+|\"[^\"{{\n]*\"|'[^'{{\n]*'", "", source)
        if found := re.search(uses, rest) or _REACHES_THE_PES.search(source):
            words = found[0].rstrip("(= ")
            _refuse(f"`{words}` acts on the PEs from the notebook. Do that in a %%spmd cell")

    def _start(self, flags: dict[str, str]) -> None:
        for flag, value in flags.items():
            if self.batch.cells and self.batch.lab.get(flag, value) != value:
                _refuse(f"{flag} {value} asks for another lab, and a job has only one")
            self.batch.lab[flag] = value

    def follow(self, source: str, is_run: bool) -> None:
        """Keep track of the notebook's constants past a cell, without running it."""
        line = source.lstrip().partition("\n")[0]
        if line.startswith("%%exercise"):
            return
        if line.startswith("%%spmd"):
            for name in re.findall(
                r"\w+", " ".join(re.findall(r"--(?:out|pull|gather)[^-]*", line))
            ):
                self._constants.pop(name, None)
            return
        self._labs.update(re.findall(r"(?m)^\s*(\w+) *= *(?:\w+\.)*current\(\)(?!\.)", source))
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = ast.parse(re.sub(r"(?m)^%(load_ext|pgas) .*", "", source)).body
        except (SyntaxError, ValueError):
            statements, is_run = [], False
        if not is_run:
            for name in re.findall(r"\w+", source):
                self._constants.pop(name, None)
            return
        for statement in statements:
            self._forget_what_changes_in(statement)
            self._constants |= dict(_constants_in(statement))

    def _forget_what_changes_in(self, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, ast.Global):
                self._globals.update(node.names)
            elif isinstance(node, ast.alias) and node.name == "*":
                self._constants.clear()
            elif isinstance(node, ast.Name):
                parts = ast.walk(self._constants.get(node.id, node))
                is_mutable = any(isinstance(p, ast.List | ast.Set | ast.Dict) for p in parts)
                if is_mutable or not isinstance(node.ctx, ast.Load):
                    self._constants.pop(node.id, None)
            elif name := getattr(node, "asname", None) or getattr(node, "name", None):
                self._constants.pop(name, None)

    def _value(self, name: str) -> Any:
        if name in self._constants and name not in self._globals:
            with suppress(ArithmeticError, TypeError, ValueError):
                return eval(compile(ast.Expression(self._constants[name]), "<constant>", "eval"))
        _refuse(f"--push {name} takes a value that the notebook computes. Set it in a %%spmd cell")


def _constants_in(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    """Give the names in `n = 1 << 20` or `n, steps = 32, 30`, each with its expression."""
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        return
    target, value = statement.targets[0], statement.value
    pairs = [(target, value)]
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        is_starred = any(isinstance(each, ast.Starred) for each in (*target.elts, *value.elts))
        pairs = [] if is_starred else list(zip(target.elts, value.elts, strict=False))
    for name, part in pairs:
        if isinstance(name, ast.Name) and all(isinstance(n, _CONSTANT) for n in ast.walk(part)):
            yield name.id, part


def _flags(line: str) -> dict[str, str]:
    """Give each flag on a magic's line the words that follow it."""
    words = _split(line, comments=True)
    flags: dict[str, str] = {}
    flag = ""
    while words:
        value = word = words.pop(0)
        if found := re.fullmatch(r"(-n|--[\w-]+)=?(.*)", word):
            flag, value = found.groups()
        if not flag:
            _refuse(f"its magic has the unknown word {word!r}")
        if word in _FOR_C:
            count = [*(each.partition("=")[0] in _KNOWN for each in words), True].index(True)
            value, words = words[0] if count == 1 else shlex.join(words[:count]), words[count:]
        flags[flag] = f"{flags.get(flag, '')} {value}".strip()
    return flags


def _split(text: str, comments: bool = False) -> list[str]:
    try:
        return shlex.split(text, comments)
    except ValueError as error:
        _refuse(f"its magic has {str(error).lower()}")


def _is_quiet(text: str, file: str) -> bool:
    """Check a cell's syntax, and tell whether it ends in a semicolon."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, file, "exec", dont_inherit=True)
            last = ast.parse(text).body[-1:]
    except SyntaxError as error:
        if re.match(r"\s*([%!?]|[\w.]+\?+\s*$|[\w, ]+= *[%!])", error.text or ""):
            _refuse(f"line {error.lineno} is for IPython, which a job does not have")
        raise
    if not last:
        return True
    line = text.split("\n")[(last[0].end_lineno or 1) - 1].encode()
    return line[last[0].end_col_offset :].lstrip().startswith(b";")


def _refuse(reason: str) -> NoReturn:
    raise _ObstacleError(reason)
