"""The frames that a failed run left on this PE, and pdb's commands for looking at them.

`pdb` itself reads a terminal and can be driven only through its private parts. Here each command is
a short run of its own, so that the supervisor can stop an expression that does not return.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import pprint
import re
import reprlib
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import numpy as np

from pgaslab import upc
from pgaslab.core.frames import is_users
from pgaslab.engine.tracebacks import user_frames
from pgaslab.errors import Cancelled, lines

_FILE, _VARIED = "<debug>", "_pgaslab_varied"
_MOST_CHARACTERS, _MOST_ROWS, _WIDTH = 10_000, 40, 100
#: These take an expression. The others count as commands only where the line is not Python.
_PRINTERS: dict[str, Callable[[Any], str]] = {
    "p": repr,
    "pp": pprint.pformat,
    "whatis": lambda value: repr(type(value)),
    "source": inspect.getsource,
}
_STEPPING = "s step n next r return unt until j jump b break tbreak cl clear run restart".split()  # noqa: SIM905


@dataclass
class _Frame:
    code: CodeType
    line: int
    globals: dict[str, Any]
    #: None at a cell's top level.
    locals: dict[str, Any] | None

    @classmethod
    def of(cls, frame: FrameType, line: int) -> _Frame:
        in_function = frame.f_locals is not frame.f_globals
        # `exec` and class bodies may have any mapping for their locals.
        given = frame.f_locals.items() if isinstance(frame.f_locals, Mapping) else ()
        own = {k: v for k, v in given if str(k).isidentifier()} if in_function else None
        return cls(frame.f_code, line, frame.f_globals, own)

    def describe(self, mark: str) -> str:
        file = self.code.co_filename
        inside = "" if self.locals is None else f", in {self.code.co_name}"
        text = linecache.getline(file, self.line).strip()
        return f"{mark} {file.strip('<>')}, line {self.line}{inside}\n-> {text}"


@contextmanager
def lending(names: dict[str, Any], varied: dict[str, Any]) -> Iterator[None]:
    """Put an experiment's values among the PE's `names`, which then get back what they had.

    An error takes the values along, for its post-mortem.
    """
    before = {name: names[name] for name in varied if name in names}
    names.update(varied)
    try:
        yield
    except BaseException as error:
        vars(error)[_VARIED] = varied
        raise
    finally:
        varied.update({name: names.pop(name) for name in varied if name in names})
        names.update(before)


class PostMortem:
    """What `error` left. `names` are the PE's, and `lent` those that went with the run's end."""

    def __init__(self, error: BaseException, names: dict[str, Any], lent: dict[str, Any]) -> None:
        stack = user_frames(traceback.walk_tb(error.__traceback__), _file_of)
        self._frames = [_Frame.of(frame, line) for frame, line in stack]
        self._names, self._lent = names, lent
        self._varied = vars(error).get(_VARIED, {})
        self._cancelled = isinstance(error, Cancelled)
        self._ending = "" if self._cancelled else _brief(_last_line(error))
        self._at = self._listed = 0

    def answer(self, line: str) -> str:
        """Carry out one command. An empty one goes back to where the run ended."""
        try:
            with lending(self._names, self._varied):
                text = self._obey(line) if line else self._open()
        except (Exception, SystemExit) as error:
            text = f"*** {_last_line(error)}"
            if isinstance(error, NameError | SyntaxError) and line.split()[0] in _STEPPING:
                text = "*** The run has ended, so it cannot be stepped. `h` lists the commands."
        if len(text) > _MOST_CHARACTERS:
            left_out = len(text) - _MOST_CHARACTERS
            return f"{text[:_MOST_CHARACTERS]} ... {left_out:,} characters left out"
        return text

    def _open(self) -> str:
        if not self._frames:
            what = "was in none of your code" if self._cancelled else f"raised {self._ending}"
            return f"{what}\nIt has no frames, but its variables can be looked at."
        own = [k for k, frame in enumerate(self._frames) if is_users(frame.code.co_filename)]
        place = self._move((own or [len(self._frames) - 1])[-1])
        what = "was stopped here:" if self._cancelled else f"raised {self._ending}"
        return lines(what, place, self._variables())

    def _obey(self, line: str) -> str:
        word, rest = [*line.split(None, 1), ""][:2]
        if word in _PRINTERS and rest and not re.match(r"[-+*/]?= ", rest):
            return _PRINTERS[word](self._evaluate(rest))
        if not rest or not _is_python(line):
            match word:
                case "w" | "where" | "bt":
                    return self._where()
                case "u" | "up" | "d" | "down":
                    return self._climb((-1 if word[0] == "u" else 1) * int(rest or 1))
                case "l" | "list":
                    return self._list(rest)
                case "ll" | "longlist":
                    return self._list_whole()
                case "a" | "args":
                    return self._arguments()
                case "v" | "variables":
                    return self._variables()
        value = self._evaluate(line.removeprefix("!").strip())
        return "" if value is None else repr(value)

    @property
    def _frame(self) -> _Frame:
        if not self._frames:
            raise LookupError("this PE has no frames.")
        return self._frames[self._at]

    def _evaluate(self, text: str) -> Any:
        own = self._frame.locals if self._frames else None
        outer = self._frame.globals if self._frames else self._names
        # One dictionary, since a comprehension or a lambda would not see separate locals.
        before = (self._lent if outer is self._names else {}) | outer | (own or {})
        scope = dict(before)
        mode = "eval" if _is_python(text, "eval") else "exec"
        value = eval(compile(text, _FILE, mode, dont_inherit=True), scope)
        assigned = {k: v for k, v in scope.items() if k not in before or before[k] is not v}
        (outer if own is None else own).update(assigned)
        return value

    def _move(self, to: int) -> str:
        self._at, self._listed = to, 0
        return self._frame.describe(">")

    def _climb(self, steps: int) -> str:
        to = max(min(self._at + steps, len(self._frames) - 1), 0)
        if to == self._at:
            return "*** Oldest frame" if steps < 0 else "*** Newest frame"
        return self._move(to)

    def _where(self) -> str:
        here = self._frame
        rows = [frame.describe(">" if frame is here else " ") for frame in self._frames]
        if len(rows) > _MOST_ROWS:
            rows[10:-10] = [f"  ... {len(rows) - 20:,} frames left out"]
        return lines(*rows)

    def _list(self, span: str) -> str:
        """As in pdb: around the frame's line and then onwards, around a line, or between two."""
        numbers = [int(number) for number in re.findall(r"\d+", span)]
        onwards = self._listed if not span else 0
        first = onwards + 1 if onwards else max((numbers or [self._frame.line])[0] - 5, 1)
        first, last = numbers[:2] if len(numbers) > 1 else (first, first + 10)
        self._listed = last if last >= first else first + last
        return self._quote(first, self._listed) or "[EOF]"

    def _list_whole(self) -> str:
        code = self._frame.code
        source = linecache.getlines(code.co_filename)
        if self._frame.locals is None:
            return self._quote(1, len(source))
        block = inspect.getblock(source[code.co_firstlineno - 1 :])
        return self._quote(code.co_firstlineno, code.co_firstlineno + len(block) - 1)

    def _quote(self, first: int, last: int) -> str:
        frame = self._frame
        source = list(enumerate(linecache.getlines(frame.code.co_filename), 1))
        rows = source[max(first, 1) - 1 : last]
        return lines(*(f"{k:4} {'->' if k == frame.line else '  '} {text}" for k, text in rows))

    def _arguments(self) -> str:
        names, *starred = inspect.getargs(self._frame.code)
        return _table([*names, *filter(None, starred)], self._frame.locals or {})

    def _variables(self) -> str:
        """A function's locals, or those of the PE's variables that the cell names."""
        frame = self._frame
        if frame.locals is not None:
            return _table(frame.locals, frame.locals)
        source = "".join(linecache.getlines(frame.code.co_filename))
        named = {k: frame.globals[k] for k in re.findall(r"\w+", source) if k in frame.globals}
        data = [k for k, v in named.items() if not (callable(v) or inspect.ismodule(v))]
        return _table(data, named)


def _file_of(entry: tuple[FrameType, int]) -> str:
    return entry[0].f_code.co_filename


def _is_python(text: str, mode: str = "exec") -> bool:
    with suppress(SyntaxError, ValueError):
        return bool(ast.parse(text, mode=mode))
    return False


def _last_line(error: BaseException) -> str:
    parts = traceback.format_exception_only(error)
    return parts[-1 if isinstance(error, SyntaxError) else 0].strip()


def _table(names: Iterable[str], values: dict[str, Any]) -> str:
    present = [name for name in names if name in values]
    rows = [f"   {name} = {_brief(_glimpse(values[name]))}" for name in present[:_MOST_ROWS]]
    more = len(present) - len(rows)
    return lines(*rows, f"   ... and {more:,} more" if more else "")


def _glimpse(value: Any) -> str:
    if issubclass(type(value), upc.SharedArray) and value.ndim:
        with suppress(Exception):
            return f"shared, of shape {value.shape}, with the local part {_glimpse(value.local)}"
    short = reprlib.Repr()
    short.maxother = short.maxstring = _WIDTH
    with np.printoptions(threshold=12, linewidth=_WIDTH):
        return short.repr(value)


def _brief(text: str) -> str:
    text = " ".join(text[: 20 * _WIDTH].split())
    return text if len(text) <= 2 * _WIDTH else text[: 2 * _WIDTH] + " ..."
