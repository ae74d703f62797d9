"""A program's debugging information, as plain data. Addresses count from where it is loaded."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The unused bytes after each variable and block, so that an index past its end is in no other.
RED_ZONE = 64


@dataclass(frozen=True)
class CType:
    """A type, as NumPy holds it: an array's elements and `shape`. `void` has no `dtype`.

    A pointer has a `target`. An extent that is not known, as in `double (*)[n]`, is 0.
    """

    spelling: str
    dtype: np.dtype[Any] | None
    shape: tuple[int, ...] = ()
    target: CType | None = None
    const: bool = False


@dataclass(frozen=True)
class Function:
    """A function that other files can call. `symbol` differs from `name` only in C++."""

    name: str
    symbol: str
    returns: CType
    parameters: tuple[tuple[str, CType], ...]
    variadic: bool
    overloaded: bool = False
    #: By parameter, what stands in its brackets: ("static n", "4") for `a[static n][4]`.
    extents: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Global:
    """A global or static variable. If others have the same name, its own is like `main::count`."""

    name: str
    address: int
    nbytes: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    writable: bool
    file: str = ""
    line: int = 0
    #: The bytes after it that no other variable has, up to `RED_ZONE`.
    red_zone: int = 0


class Site(NamedTuple):
    """A place in the source. Columns count bytes, from 1, and 0 is any."""

    file: str
    line: int
    column: int


@dataclass(frozen=True)
class Pointer:
    """Where the result of a call goes, from `column` of its line on.

    It is assigned to `name`, which points to `target`, or the function `returns` it, or both.
    """

    column: int
    name: str
    target: CType | None
    returns: bool


@dataclass(frozen=True)
class Lines:
    """The code from `starts[k]` to the next start is of `stacks[rows[k]]`.

    A stack has the user's own sites, from the innermost outwards: several where calls were inlined.
    """

    starts: NDArray[np.uint64]
    rows: NDArray[np.uint32]
    stacks: list[tuple[Site, ...]]

    def at(self, address: int) -> tuple[Site, ...]:
        k = int(self.starts.searchsorted(np.uint64(max(address, 0)), "right")) - 1
        return self.stacks[self.rows[k]] if k >= 0 else ()


@dataclass(frozen=True)
class DebugInfo:
    """All that is known of one shared object."""

    lines: Lines
    variables: list[Global]
    functions: dict[str, Function]
    #: By file and line, from left to right.
    pointers: dict[tuple[str, int], list[Pointer]]
    #: The source files and the libraries whose loads and stores no hook reports.
    unobserved: list[str]
    #: Where it keeps the address of each routine that it takes from a library.
    imports: dict[str, list[int]]
    #: The addresses that the loader makes read-only once it has filled them in.
    sealed: range
    #: By file: the line at which each function begins, and its name, in order.
    heads: dict[str, list[tuple[int, str]]]
    is_cxx: bool
    #: The lines, where known, of the instructions that may touch memory and have no hook.
    assembly: list[Site | None]
    #: What each import that may touch memory is given (`imports.py`), if the program is observed.
    given: dict[str, int]
    #: For the imports that `assembly.py` has made up: where the real routine's address is.
    targets: dict[str, int]

    @property
    def has_unseen(self) -> bool:
        return bool(self.unobserved or self.assembly)

    def function_at(self, file: str, line: int) -> str:
        return next((name for at, name in self.heads.get(file, [])[::-1] if at <= line), "?")
