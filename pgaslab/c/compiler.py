"""The machine's C compiler, and what it is told so that a PE can load what it builds."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pgaslab.c import process
from pgaslab.c.words import Source, split
from pgaslab.dwarf import flags as for_lines
from pgaslab.errors import CompileError
from pgaslab.shmem import from_c

INSTALL = (
    "Install one: `sudo apt install build-essential`, `sudo dnf install gcc gcc-c++`, "
    "`conda install -c conda-forge c-compiler cxx-compiler`, or on a cluster `module load gcc`."
)
#: Set for the compiler. If `pgaslab cc` sees it, CC is a script that leads back there.
_NESTED = "_PGASLAB_COMPILING"


@dataclass(frozen=True)
class Compiler:
    """`words` start it, as in `ccache gcc`. `version` is what it says of itself."""

    words: tuple[str, ...]
    version: str

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version or "oneAPI" in self.version

    def around(self, arguments: Sequence[str], observed: bool) -> list[str]:
        """Give the command that compiles with the user's `arguments`."""
        # A unique symbol would keep a program loaded, and lend its statics to the next one.
        own = "-Qunused-arguments" if self.is_clang else "-fno-gnu-unique"
        # A program's calls of its own functions may then be inlined, as in an executable.
        shared = ["-fPIC", "-fno-semantic-interposition", own]
        last = [*shared, *for_lines.compile_flags(self.is_clang, observed)]
        # Our folder comes first, since a Makefile may name that of another OpenSHMEM.
        # Programs count on `oshcc`'s -pthread, with which -std=c99 has POSIX's names too.
        return [*self.words, f"-I{from_c.INCLUDE}", "-pthread", *arguments, *last]

    def compile_words(
        self, source: Source, flags: Sequence[str], output: str, observed: bool
    ) -> list[str]:
        return self.around(
            [*flags, "-c", "-x", source.language, source.path, "-o", output], observed
        )

    def link_flags(self) -> list[str]:
        """Give the flags that follow the user's files."""
        return [
            "-shared",
            # The program's names are its own, whatever Python has. All that it relocates is done
            # at once, and then lies apart from the globals.
            "-Wl,-Bsymbolic,-z,relro,-z,now,-z,noexecstack",
            *("-Xlinker", "-rpath", "-Xlinker", str(process.LIBRARY.parent)),
            *("-Wl,--no-as-needed", str(process.LIBRARY), str(from_c.LIBRARY)),
            *("-Wl,--as-needed", "-lm", "-pthread"),
            *(["-Qunused-arguments"] if self.is_clang else []),
        ]

    def link_words(self, inputs: Sequence[str], output: str, cxx: bool) -> list[str]:
        ours = [*self.link_flags(), "-Wl,--no-undefined"]
        # With a copy of its own, each run has a fresh `cout`, and `terminate` spares the PE.
        if cxx and os.path.isabs(self.ask("-print-file-name=libstdc++.a")):
            ours += ["-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a"]
        return [*self.words, *inputs, *ours, "-o", output]

    def ask(self, question: str) -> str:
        return run([*self.words, question]).stdout.strip()


def find(cxx: bool = False) -> Compiler:
    """Give the compiler that the environment names, or else the usual one."""
    if sys.platform != "linux":
        raise CompileError("C programs need Linux: a PE loads them as ELF, and remaps their pages.")
    variable, usual = ("CXX", ("c++", "g++", "clang++")) if cxx else ("CC", ("cc", "gcc", "clang"))
    for name in (f"PGASLAB_{variable}", variable) if _NESTED not in os.environ else ():
        words = split(os.environ.get(name, ""), name)
        # `make CC="pgaslab cc"` passes that on to us.
        if not words or "pgaslab" in map(os.path.basename, words):
            continue
        if not (path := shutil.which(words[0])):
            raise CompileError(
                f"{name} names the compiler {words[0]!r}, which is not there. Unset it, or "
                f"correct it. {INSTALL}"
            )
        return _identify((path, *words[1:]))
    for path in filter(None, map(shutil.which, usual)):
        return _identify((path,))
    raise CompileError(
        f"there is no {'C++' if cxx else 'C'} compiler: none of {', '.join(usual)} is on the PATH, "
        f"and {variable} names none. {INSTALL}"
    )


@functools.cache
def _identify(words: tuple[str, ...]) -> Compiler:
    return Compiler(words, run([*words, "--version"]).stdout.partition("\n")[0])


def is_nested() -> bool:
    return _NESTED in os.environ


def run(words: Sequence[str | Path], capture: bool = True) -> subprocess.CompletedProcess[str]:
    """Run a tool. With `capture`, all that it says is in the result's `stdout`."""
    try:
        return subprocess.run(
            words,
            stdin=subprocess.DEVNULL if capture else None,
            stdout=subprocess.PIPE if capture else None,
            stderr=subprocess.STDOUT if capture else None,
            env={**os.environ, _NESTED: "1"},
            errors="replace",
        )
    except OSError as error:
        raise CompileError(f"cannot run {words[0]}: {error.strerror}. {INSTALL}") from None
