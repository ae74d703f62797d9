"""`pgaslab cc`, which stands in for `oshcc`, and reading back the programs that it links.

Each object file carries in a section an instrumented copy, which reports its loads and stores.
The linker joins those sections, and the copies are linked in their turn. So `pgaslab run --check`
needs no second build.
"""

from __future__ import annotations

import os
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pgaslab.c import binary, compiler, words
from pgaslab.c.binary import Binary
from pgaslab.c.building import Workshop, workshop
from pgaslab.c.words import Command, Source
from pgaslab.errors import CompileError
from pgaslab.version import VERSION

_OBJECTS, _LINKED = ".pgaslab.instrumented.o", ".pgaslab.instrumented.so"
_MARK = ".pgaslab.version"
#: Before each instrumented object: its length, and whether it is C++.
_HEAD = struct.Struct("Q?")
_NO_OBJECTS = {"-E", "-S", "-M", "-MM", "-fsyntax-only", "-###"}
#: The second compilation must not write over what the first one has written besides its object.
_SIDE_FILES = re.compile(r"-M|-Wp,-M|-save-temps|--coverage")


def main(arguments: Sequence[str], cxx: bool) -> int:
    """Do what a compiler would with these arguments, and give its exit status."""
    chosen = compiler.find(cxx)
    if compiler.is_nested():
        return compiler.run([*chosen.words, *arguments], capture=False).returncode
    command = words.parse(arguments)
    if cxx:
        command.inputs = [_as_cxx(each) for each in command.inputs]
    has_files = any(isinstance(each, Source) or each[:1] != "-" for each in command.inputs)
    headers = any(str(each).endswith((".h", ".hpp")) for each in command.inputs)
    if not has_files or headers or _NO_OBJECTS.intersection(command.flags):
        return compiler.run(chosen.around(arguments, observed=False), capture=False).returncode
    with workshop() as shop:
        try:
            if "-c" in command.flags:
                command.flags.remove("-c")
                _compile(shop, command)
            else:
                _link(shop, command, cxx)
        except _Failed:
            return 1
    return 0


class _Failed(Exception):
    """The compiler has said why."""


def _as_cxx(each: Source | str) -> Source | str:
    return Source(each.path, "c++") if isinstance(each, Source) and each.language == "c" else each


def _shown(command: Sequence[str]) -> None:
    if compiler.run(command, capture=False).returncode:
        raise _Failed


def _compile(shop: Workshop, command: Command) -> None:
    if not command.sources or (command.output and len(command.sources) > 1):
        raise CompileError("-c takes source files, and with -o only one.")
    for source in command.sources:
        output = command.output or f"{Path(source.path).stem}.o"
        _compile_one(shop, source, command.flags, output)


def _compile_one(shop: Workshop, source: Source, flags: list[str], output: str) -> str:
    if source.path == "-":
        source = Source(shop.write("stdin", sys.stdin.buffer.read()), source.language)
    chosen = compiler.find(source.is_cxx)
    _shown(chosen.compile_words(source, flags, output, observed=False))
    if os.path.isfile(output):
        binary.add_red_zones(output)
        kept = [
            word for each in words.options(flags) if not _SIDE_FILES.match(each[0]) for word in each
        ]
        # Without the copy the program still runs, and a checked run says what it could not see.
        with suppress(CompileError):
            instrumented = Path(shop.compile(source, [*kept, "-w"], observed=True)).read_bytes()
            _carry(
                shop, output, _OBJECTS, _HEAD.pack(len(instrumented), source.is_cxx) + instrumented
            )
    return output


def _carry(shop: Workshop, path: str, name: str, data: bytes, *more: str) -> None:
    """Add a section to an object file."""
    tool = compiler.find().ask("-print-prog-name=objcopy")
    shop.run([tool, *more, "--add-section", f"{name}={shop.write('data', data)}", path], "")


def _link(shop: Workshop, command: Command, cxx: bool) -> None:
    output, flags = command.output or "a.out", command.flags
    inputs = [
        _compile_one(shop, each, flags, shop.path(f"{Path(each.path).stem}.o"))
        if isinstance(each, Source)
        else each
        for each in command.inputs
    ]
    copies = {each: _instrumented_in(each) for each in inputs if ".so" not in Path(each).suffixes}
    cxx |= any(is_cxx for each in copies.values() for _, is_cxx in each)
    linker = compiler.find(cxx)
    if "-r" in flags or "-shared" in flags:
        ours = [] if "-r" in flags else linker.link_flags()
        _shown([*linker.words, *flags, *inputs, *ours, "-o", output])
        return
    start = shop.start_file(_runnable())
    _shown(linker.link_words([*flags, start, *inputs], output, cxx))
    # The linker has chosen among the members of the archives.
    linked = [
        shop.write("instrumented.o", instrumented) for instrumented, _ in _instrumented_in(output)
    ]
    rest = [each for each in inputs if not copies.get(each)]
    with suppress(CompileError):
        instrumented = shop.link([*flags, start, *linked, *rest], cxx)
        _carry(shop, output, _LINKED, Path(instrumented).read_bytes(), "--remove-section", _OBJECTS)


def _instrumented_in(path: str) -> list[tuple[bytes, bool]]:
    def each(data: bytes) -> Iterator[tuple[bytes, bool]]:
        at = 0
        while at < len(data):
            length, is_cxx = _HEAD.unpack_from(data, at)
            at += _HEAD.size + length
            yield data[at - length : at], is_cxx

    image = Path(path).read_bytes() if os.path.isfile(path) else b""
    return list(each(binary.section(image, _OBJECTS) or b""))


def _runnable() -> str:
    """Write the C that lets the system start the program, and `core/process/` hand it to a PE."""
    with open("/proc/self/exe", "rb") as python:
        loader = binary.section(python.read(), ".interp") or b""

    def text(name: str, value: bytes, section: str) -> str:
        letters = "".join(f"\\{byte:03o}" for byte in value)
        return f'const char pgaslab_{name}[] __attribute__((section("{section}"))) = "{letters}";\n'

    return (
        text("loader", loader.rstrip(b"\0"), ".interp")
        + text("python", os.fsencode(sys.executable), ".pgaslab.python")
        + text("version", VERSION.encode(), _MARK)
    )


def read_program(path: str, observed: bool) -> Binary:
    """Read what `pgaslab cc` has linked. A ValueError says why a file is not that."""
    from elftools.common.exceptions import ELFError

    image = Path(path).read_bytes()
    cure = 'Build it again with `pgaslab cc`, as in: make CC="pgaslab cc"'
    try:
        mark, instrumented = (binary.section(image, name) for name in (_MARK, _LINKED))
    except (ELFError, OverflowError, ValueError) as error:
        raise ValueError(f"{path!r} is damaged ({error}). {cure}") from None
    if mark is None:
        raise ValueError(f"{path!r} is no program that `pgaslab cc` has linked. {cure}")
    if (version := mark.rstrip(b"\0").decode(errors="replace")) != VERSION:
        raise ValueError(f"{path!r} was built for pgaslab {version}, not {VERSION}. {cure}")
    if not (observed and instrumented):
        return binary.read(path, has_main=True)
    with workshop() as shop:
        return binary.read(shop.write("instrumented.so", instrumented), has_main=True)
