"""Reading a magic's line, and refusing a bad one in a single line."""

from __future__ import annotations

import argparse
import inspect
import keyword
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from IPython.core.error import UsageError

from pgaslab.errors import did_you_mean
from pgaslab.lab.flags import attach_raw_arguments
from pgaslab.lab.reports import without_frames

_Magic = TypeVar("_Magic")


class Parser(argparse.ArgumentParser):
    """An argument parser that never exits and never prints its usage unasked."""

    def __init__(self, prog: str, description: str = "") -> None:
        super().__init__(prog, description=description, add_help=False, allow_abbrev=False)
        self.add_argument("-h", "--help", action="store_true", help="show this help")

    @property
    def flags(self) -> dict[str, argparse.Action]:
        return {flag: action for action in self._actions for flag in action.option_strings}

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")

    def read(self, line: str) -> argparse.Namespace | None:
        """Parse `line`. If it asks for help, print that and give None."""
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            self.error(f"{str(error).lower()}.")
        options, unknown = self.parse_known_args(attach_raw_arguments(self._join(words)))
        if unknown:
            word = unknown[0].partition("=")[0]
            hint = did_you_mean(word, self.flags) or f" It takes {', '.join(self.flags)}."
            self.error(f"unknown {'flag' if word.startswith('-') else 'word'} {word!r}.{hint}")
        if vars(options).pop("help"):
            print(self.format_help(), end="")
            return None
        return options

    def _join(self, words: list[str]) -> Iterator[str]:
        """Join each flag that takes `Words` to all that follow it, up to our next long flag."""
        while words:
            word, *words = words
            if isinstance(self.flags.get(word), Words):
                ours = [each[:2] == "--" and each.partition("=")[0] in self.flags for each in words]
                count = [*ours, True].index(True)
                taken, words = words[:count], words[count:]
                word += "=" + (taken[0] if len(taken) == 1 else shlex.join(taken))
            yield word


def documented_with(table: str) -> Callable[[_Magic], _Magic]:
    """A decorator that adds a table, of flags or commands, to a magic's docstring."""

    def add(magic: _Magic) -> _Magic:
        magic.__doc__ = f"{inspect.getdoc(magic)}\n\n{table}"
        return magic

    return add


class Names(argparse.Action):
    """Collects variables' names, given with commas, spaces or the flag repeated."""

    def __call__(self, parser: Any, options: Any, words: Any, flag: str | None = None) -> None:
        names = " ".join(words).replace(",", " ").split()
        try:
            setattr(options, self.dest, [*getattr(options, self.dest), *map(name, names)])
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, str(error)) from None


class Words(argparse.Action):
    """Collects another program's words, given one by one or together in quotes."""

    def __call__(self, parser: Any, options: Any, text: Any, flag: str | None = None) -> None:
        try:
            setattr(options, self.dest, [*getattr(options, self.dest), *shlex.split(text or "")])
        except ValueError as error:
            raise argparse.ArgumentError(self, f"{str(error).lower()}.") from None


def name(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a variable's name.")
    return text


def count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number.") from None


def seconds(text: str) -> float:
    try:
        number = float(text.removesuffix("s"))
    except ValueError:
        number = 0.0
    if not number > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0.")
    return number


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show an error as its message alone: a traceback through a magic tells a user nothing."""
    try:
        yield
    except UsageError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        without_frames(error)
        raise
