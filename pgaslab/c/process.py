"""The C library's loader, and `core/process/`, as Python calls them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Collection
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from pgaslab.shmem import from_c

LIBRARY = from_c.LIBRARY.with_name("libpgaslab_process.so")


class Program(ctypes.Structure):
    """As in `core/process/life.c`."""

    _fields_ = (
        ("main", c_void_p),
        ("constructors", c_void_p),
        ("constructor_count", c_size_t),
        ("destructors", c_void_p),
        ("destructor_count", c_size_t),
        ("globals", c_void_p),
        ("global_bytes", c_size_t),
        ("heaps", c_void_p),
        ("heap_bytes", c_size_t),
    )


@functools.cache
def libc() -> Any:
    found: Any = ctypes.CDLL(None, use_errno=True)
    for function, result, *arguments in (
        (found.dlopen, c_void_p, c_char_p, c_int),
        (found.dlsym, c_void_p, c_void_p, c_char_p),
        (found.dlclose, c_int, c_void_p),
        (found.dlerror, c_char_p),
    ):
        function.restype, function.argtypes = result, arguments
    return found


@functools.cache
def library() -> Any:
    """Load our two libraries. A program then finds them by name, wherever it was built."""
    from_c.load()
    found = ctypes.CDLL(str(LIBRARY))
    found.pgaslab_begin_program.argtypes = c_char_p, c_bool
    found.pgaslab_end_program.argtypes = c_size_t, c_size_t
    return found


@functools.cache
def address(name: str) -> int:
    """Find one of the library's functions, or give 0."""
    return libc().dlsym(library()._handle, f"pgaslab_{name}".encode()) or 0


def stand_ins(imports: Collection[str], has_main: bool) -> dict[str, int]:
    """Give the address of what takes the place of each of these routines, where something does."""
    kinds = ("ending", "resource") if has_main else ("ending",)
    # The checker must see what `strdup` reads.
    watched = ("strdup", "strndup") if "__tsan_init" in imports else ()
    # On a 64-bit machine `open64` is `open`.
    names = {name: name.removesuffix("64") for name in imports if name not in watched}
    return {
        name: at for name in names for kind in kinds if (at := address(f"{kind}_{names[name]}"))
    }
