"""What a compiled C program says of itself: its lines, its variables and its functions.

Imports nothing of the other packages.

`read` takes all of that from the DWARF of a shared object, as plain data (`program`). `lines`,
`variables`, `types` and `imports` each read one part, and `source` finds in the text what DWARF
does not hold. `flags` has what the compiler must be told for all that to be there, and to be right,
and `by_value` and `assembly` deal with what it then leaves without hooks.
`wording` and `elements` put messages into C's words.
"""

from __future__ import annotations

import os

from pgaslab.dwarf.program import CType, DebugInfo, Function, Global, Lines, Pointer, Site

__all__ = ["CType", "DebugInfo", "Function", "Global", "Lines", "Pointer", "Site", "read"]


def read(path: str | os.PathLike[str]) -> DebugInfo:
    """Read a shared object. A source that is no file, as a cell, should be in `linecache`."""
    # A PE that is handed the result need not import pyelftools.
    from pgaslab.dwarf.reader import read_object

    return read_object(path)
