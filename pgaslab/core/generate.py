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


def declare(records: dict[str, Any]) -> Iterator[str]:
    """Declare every constant, enum and struct of the module."""
    structs: dict[np.dtype[Any], str] = {}
    for name, value in records.items():
        if isinstance(value, int) and name.isupper():
            yield f"cdef enum:\n    {name} = {value}"
        elif isinstance(value, EnumMeta) and value.__members__:
            prefix = re.sub(r"(?<=.)([A-Z])", r"_\1", name).upper()
            members: dict[str, Any] = dict(value.__members__)
            yield "cdef enum:"
            yield from (f"    {prefix}_{key} = {int(member)}" for key, member in members.items())
        elif isinstance(value, np.dtype):
            structs[value] = name.title().replace("_", "")
            yield from declare_struct(value, structs)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text("\n".join(declare(runpy.run_path(sys.argv[1]))) + "\n")
