"""Build step: turn `records.py` into Cython declarations. Usage: generate.py RECORDS OUTPUT."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Iterator
from enum import EnumMeta
from pathlib import Path
from typing import Any

import numpy as np


def declare_struct(dtype: np.dtype[Any], structs: dict[np.dtype[Any], str]) -> Iterator[str]:
    """Declare one struct, whose nested structs are in `structs` already."""
    yield f"cdef struct {structs[dtype]}:"
    for name in dtype.names or ():
        base, shape = dtype[name].base, dtype[name].shape
        if base.names:
            ctype = structs[base]
        elif base.kind == "S":
            ctype, shape = "char", (*shape, base.itemsize)
        elif base == np.float64:
            ctype = "double"
        else:
            ctype = f"{base.name}_t"
        yield f"    {ctype} {name}" + "".join(f"[{extent}]" for extent in shape)


def declare_enums(enums: dict[str, Any]) -> Iterator[str]:
    """Declare the enums, and the table of operations, in C, where the headers can see them too."""
    members = {
        f"{'_'.join(re.findall('[A-Z][a-z]*', name)).upper()}_{key}": int(member)
        for name, enum in enums.items()
        for key, member in enum.__members__.items()
    }
    rows = ", ".join(f"{{{int(op.flags)}, {int(op.word_op)}}}" for op in enums["Op"])
    yield 'cdef extern from * nogil:\n    """'
    yield from (f"    enum {{ {name} = {value} }};" for name, value in members.items())
    yield f"    static const struct {{ int flags, word_op; }} OPERATIONS[] = {{{rows}}};"
    yield "    #define op_is(op, wanted) ((OPERATIONS[op].flags & (wanted)) != 0)"
    yield "    #define word_op(op) (OPERATIONS[op].word_op)"
    yield '    """\n    bint op_is(int op, int any_of_flags)\n    int word_op(int op)\n    enum:'
    yield from (f"        {name}" for name in members)


def declare(records: dict[str, Any]) -> Iterator[str]:
    """Declare every constant, enum and struct of the module."""
    structs: dict[np.dtype[Any], str] = {}
    yield from declare_enums({k: v for k, v in records.items() if isinstance(v, EnumMeta)})
    for name, value in records.items():
        if type(value) is int and name.isupper():
            yield f"cdef enum:\n    {name} = {value}"
        elif isinstance(value, np.dtype):
            structs[value] = name.title().replace("_", "")
            yield from declare_struct(value, structs)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text("\n".join(declare(runpy.run_path(sys.argv[1]))) + "\n")
