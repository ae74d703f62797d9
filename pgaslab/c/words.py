"""Sorting the words of a compiler's command line."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pgaslab.errors import CompileError

#: By a file's suffix, the language as `-x` names it.
_LANGUAGES = {
    ".c": "c",
    ".i": "cpp-output",
    ".s": "assembler",
    ".S": "assembler-with-cpp",
    ".ii": "c++-cpp-output",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "c++"),
}
_FOREIGN = {
    ".upc": "UPC's C dialect is not taken. pgaslab.upc has its shared arrays in Python",
    **dict.fromkeys((".f", ".F", ".f90", ".F90", ".f08"), "Fortran is not taken"),
}
_TAKE_A_VALUE = {
    *("-o", "-x", "-I", "-D", "-U", "-L", "-l", "-u", "-z", "-T", "-e", "-B", "-MF", "-MT", "-MQ"),
    *("-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "--sysroot"),
    *("-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm", "-target", "--param"),
}
_FOR_THE_LINKER = ("-l", "-L", "-Wl,", "-Xlinker", "-static-lib", "-fuse-ld")
#: A program is always position-independent and linked dynamically, since a PE loads it.
_DROPPED = {"-static", "-static-pie", "-pie", "-no-pie"}
_OWN_PROCESS = ("address", "thread", "memory", "leak")


class Source(NamedTuple):
    path: str
    language: str

    @property
    def is_cxx(self) -> bool:
        return self.language.startswith("c++")


@dataclass
class Command:
    """`flags` are for every step. `inputs` are the files and the linker's flags, in their order."""

    flags: list[str] = field(default_factory=list)
    inputs: list[Source | str] = field(default_factory=list)
    output: str | None = None

    @property
    def sources(self) -> list[Source]:
        return [each for each in self.inputs if isinstance(each, Source)]


def language_of(path: str) -> str | None:
    """Give the language of a source file, or None for any other file."""
    suffix = os.path.splitext(path)[1]
    if suffix in _FOREIGN:
        raise CompileError(f"cannot compile {path}: {_FOREIGN[suffix]}.")
    return _LANGUAGES.get(suffix)


def split(text: str | Iterable[str | os.PathLike[str]], name: str) -> list[str]:
    """Take words as they are, or split a text at the spaces outside quotes. No shell sees them."""
    try:
        return shlex.split(text) if isinstance(text, str) else [os.fspath(word) for word in text]
    except (ValueError, TypeError) as error:
        raise type(error)(f"{name} must be words, as a list or a text: {error}.") from None


def parse(words: Iterable[str]) -> Command:
    command, language = Command(), "none"
    for word, *value in options(words):
        if word.startswith("-o"):
            command.output = value[0] if value else word[2:]
        elif word.startswith("-x"):
            language = value[0] if value else word[2:]
        elif word.startswith(_FOR_THE_LINKER):
            joined = word in ("-l", "-L")
            command.inputs += ["".join([word, *value])] if joined else [word, *value]
        elif word == "-" or not word.startswith("-"):
            found = language_of(word) if language == "none" else language
            command.inputs.append(Source(word, found) if found else word)
        elif word.startswith("-fsanitize=") and any(name in word for name in _OWN_PROCESS):
            raise CompileError(
                f"{word} needs a process of its own, and the program runs inside a PE. Leave it "
                "out: every call's addresses are checked anyway, and --check finds races."
            )
        elif word not in _DROPPED:
            command.flags += [word, *value]
    return command


def options(words: Iterable[str]) -> Iterator[list[str]]:
    """Give each word, with the next one if that is its value."""
    words = iter(words)
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):
            with open(word[1:]) as file:
                yield from options(shlex.split(file.read()))
        elif word not in _TAKE_A_VALUE:
            yield [word]
        elif (value := next(words, None)) is not None:
            yield [word, value]
        else:
            raise CompileError(f"the flag {word} needs a value after it.")
