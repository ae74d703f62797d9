"""Compile and link an OpenSHMEM program in C, as `oshcc` does."""

from __future__ import annotations

import sys

from pgaslab.errors import CompileError

_HELP = """\
usage: pgaslab {0} [the compiler's flags and files]

Compile and link an OpenSHMEM program, as osh{0} does: make {1}="pgaslab {0}"
`pgaslab run -n N ./prog` runs what it links. PGASLAB_{1} or {1} names the compiler.
"""


def run_words(name: str, words: list[str]) -> int:
    """Every word is the compiler's, but for a lone `--help`."""
    if words in (["--help"], ["-h"]):
        print(_HELP.format(name, "CXX" if name == "c++" else "CC"), end="")
        return 0
    from pgaslab.cli.run import limit_blas_threads

    limit_blas_threads()
    from pgaslab.c import driver

    try:
        return driver.main(words, cxx=name == "c++")
    except (CompileError, OSError) as error:
        print(f"pgaslab {name}: {error}", file=sys.stderr)
        return 1
