"""Compiling and linking, in a folder that goes afterwards."""

from __future__ import annotations

import itertools
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pgaslab.c import binary, compiler, extents, signatures, words
from pgaslab.c.binary import Binary
from pgaslab.c.words import Command, Source
from pgaslab.dwarf import assembly, by_value
from pgaslab.errors import CompileError

#: What a PE looks up in a program. The reference makes a missing `main` an error of the link.
_START = """
extern int main(int, char **, char **);
int (*const pgaslab_main)(int, char **, char **) = main;
extern void *__dso_handle __attribute__((visibility("hidden")));
void *const pgaslab_handle = &__dso_handle;
"""


class Workshop:
    """Builds in `folder`. What the tools say is kept in `said`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.said = ""
        self._numbers = itertools.count()

    def path(self, name: str) -> str:
        """Give a new file's path. It ends in `name`, which the linker's messages quote."""
        os.mkdir(home := os.path.join(self.folder, str(next(self._numbers))))
        return os.path.join(home, name)

    def write(self, name: str, data: bytes) -> str:
        Path(path := self.path(name)).write_bytes(data)
        return path

    def run(self, command: Sequence[str], failure: str) -> None:
        done = compiler.run(command)
        said = re.sub(rf"{re.escape(self.folder)}/\d+/", "", done.stdout)
        # The linker takes a cell's name for that of a file in the current directory.
        self.said += re.sub(r"(?m)(^|(?<= ))/[^\n:]*/(?=<(cell|run) )", "", said)
        if done.returncode:
            raise CompileError(f"{failure}\n{self.said}".rstrip())

    def compile(self, source: Source, flags: Sequence[str], observed: bool) -> str:
        name = os.path.basename(source.path)
        output = self.path(f"{os.path.splitext(name)[0]}.o")
        chosen, failure = compiler.find(source.is_cxx), f"{name.strip('<>')} does not compile."
        if observed and not source.language.startswith("assembler"):
            text = Path(self.path(f"{os.path.splitext(name)[0]}.s"))
            self.run(chosen.compile_words(source, [*flags, "-S"], str(text), True), failure)
            text.write_text(assembly.marked(by_value.hooked(text.read_text("latin-1"))), "latin-1")
            # clang's assembler warns of the debugging directives that clang has written.
            source, flags = Source(str(text), "assembler"), [*flags, "-Wa,--no-warn"]
        self.run(chosen.compile_words(source, flags, output, False), failure)
        binary.add_red_zones(output)
        return output

    def preprocess(self, source: Source, flags: Sequence[str]) -> str:
        output = Path(self.write("preprocessed", b""))
        chosen = compiler.find(source.is_cxx)
        compiler.run(chosen.compile_words(source, [*flags, "-E"], str(output), False))
        return output.read_text(errors="replace") if output.exists() else ""

    def compile_ours(self, text: str) -> str:
        """Compile some generated C, which has no lines of the user's."""
        source, output = self.write("pgaslab.c", text.encode()), self.path("pgaslab.o")
        flags = ["-c", "-w", "-g0", "-fPIC", "-fno-lto", "-fno-optimize-sibling-calls"]
        self.run([*compiler.find().words, *flags, source, "-o", output], "the compiler failed.")
        return output

    def compile_all(self, command: Command, observed: bool) -> list[str]:
        """Give the command's inputs, with an object file for each source."""
        return [
            self.compile(each, command.flags, observed) if isinstance(each, Source) else each
            for each in command.inputs
        ]

    def link(self, inputs: Sequence[str], cxx: bool) -> str:
        output = self.path("program")
        self.run(compiler.find(cxx).link_words(inputs, output, cxx), "the program does not link.")
        return output

    def start_file(self, more: str = "") -> str:
        return self.compile_ours(_START + more)


@contextmanager
def workshop() -> Iterator[Workshop]:
    with tempfile.TemporaryDirectory(prefix="pgaslab-c-") as folder:
        yield Workshop(folder)


def from_text(file: str, text: str, language: str, flags: Sequence[str], observed: bool) -> Binary:
    """Build a cell, which may have no `main`. Messages and the program know it as `file`."""
    with workshop() as shop:
        # A real file, so that the compiler can quote its lines.
        path = shop.write(file, text.encode(errors="surrogateescape"))
        as_a_file_here = [f"-ffile-prefix-map={os.path.dirname(path)}/=", "-iquote", os.curdir]
        return _build(shop, Source(path, language), [*as_a_file_here, *flags], observed)


def from_file(source: Source, flags: Sequence[str], observed: bool) -> Binary:
    """Build a program."""
    with workshop() as shop:
        return _build(shop, source, flags, observed, needs_main=True)


def _build(
    shop: Workshop, source: Source, flags: Sequence[str], observed: bool, needs_main: bool = False
) -> Binary:
    command = words.parse(["-O2", *flags])
    if wrong := {"-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"}.intersection(command.flags):
        raise CompileError(f"with {wrong.pop()} there would be no program to run. Leave it out.")
    if command.output is not None:
        raise CompileError("the program is not kept, so leave out -o. `pgaslab cc` keeps one.")
    command.inputs.insert(0, source)
    folders = [each[2:] for each in command.inputs if isinstance(each, str) and each[:2] == "-L"]
    for folder in folders:
        command.inputs += ["-Xlinker", "-rpath", "-Xlinker", os.path.abspath(folder)]
    cxx = any(each.is_cxx for each in command.sources)

    def link(inputs: list[str], has_main: bool = False) -> Binary:
        return binary.read(shop.link([*command.flags, *inputs], cxx), has_main)

    inputs = shop.compile_all(command, observed)
    objects = [Path(each).read_bytes() for each in inputs if os.path.isfile(each)]
    if needs_main or any(map(binary.defines_main, objects)):
        built = link([shop.start_file(), *inputs], has_main=True)
        warnings = shop.said
    else:
        info = link(inputs).info
        warnings = shop.said
        thunks = shop.compile_ours(signatures.thunks(info.functions.values()))
        built = link([*inputs, thunks])
        text = "".join(shop.preprocess(each, command.flags) for each in command.sources)
        functions = extents.declared(built.info.functions, text)
        built = replace(built, info=replace(built.info, functions=functions))
        # A second build would have variables of its own, without what earlier calls have left.
        if not observed and not any(each.name and each.writable for each in info.variables):
            command.flags.append("-w")
            # Without it the functions still work, and a checked run says what it could not see.
            with suppress(CompileError):
                built = replace(
                    built, instrumented=link([*shop.compile_all(command, True), thunks])
                )
    sys.stderr.write(warnings)
    return built
