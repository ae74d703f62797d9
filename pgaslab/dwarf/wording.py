"""Tells C from Python, and puts a message about a C program into C's words."""

from __future__ import annotations

import ast
import functools
import linecache
import re
from collections.abc import Mapping

from pgaslab.dwarf.assembly import VIA

_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".C", ".hh", ".hpp", ".inc")
#: Patterns, in the order in which they are replaced.
_WORDS = {
    r"\bshmem\.zeros\(": "shmem_calloc(",
    r"\b(quiet|fence)\(\) on its context": r"shmem_ctx_\1() on its context",
    r"(?<![\w.])(shmem\.)?(atomic_\w+|barrier_all|sync(_all)?|quiet|fence|\w+_lock|wait_until)\(": (
        r"shmem_\2("
    ),
    r"\b(use|use one) (wait_until|iput|iget)\b": r"\1 shmem_\2()",
    r"\bTEAM_(WORLD|SHARED)\b": r"SHMEM_TEAM_\1",
    r"\b(put|get) a slice with a step, or ": "",
    r"\bwhole slice\b": "whole range",
    r"\bone dtype\b": "one type",
}


def is_c(file: str, texts: Mapping[str, str] | None = None) -> bool:
    """Tell a C or C++ file by its name, and a cell by its text: that in `texts`, if it is there."""
    if not file.startswith("<"):
        return file.endswith(_SUFFIXES)
    return not _is_python((texts or {}).get(file) or "".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=64)
def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def in_c_words(cure: str) -> str:
    """Turn "call shmem.quiet()" into "call shmem_quiet()", and so on."""
    for pattern, words in _WORDS.items():
        cure = re.sub(pattern, words, cure)
    return cure


def as_written(symbol: str) -> str:
    """Give the name by which a program calls a routine that the headers or C++ rename."""
    if symbol.startswith(VIA):
        return "istream::get" if "get" in symbol else "operator>>"
    return re.sub(r"^_+(isoc\d+_|xpg_)?|64$", "", symbol)
