"""Sends a loaded C program's calls of libraries to our stand-ins, hooks and stubs."""

from __future__ import annotations

import ctypes
import functools
import itertools
import mmap
import os
import weakref
from collections.abc import Mapping
from ctypes import c_void_p

from pgaslab import core
from pgaslab.dwarf import DebugInfo
from pgaslab.dwarf.wording import as_written


@functools.cache
def _library() -> ctypes.CDLL:
    """Find the library that C programs are linked with, and connect its hooks."""
    library = ctypes.CDLL("libpgaslab_shmem.so", os.RTLD_NOLOAD)
    core.connect_hooks(ctypes.addressof(ctypes.c_char.in_dll(library, "pgaslab_hooks")))
    library.pgaslab_stub.restype = c_void_p
    return library


class Stub:
    """One of those of `core/c/unhooked.c`. It stands for a routine for as long as it is held."""

    def __init__(self, symbol: str, routine: int, given: int) -> None:
        taken = {each.number for each in _stubs.values()}
        self.number: int = next(k for k in itertools.count() if k not in taken)
        self._name = as_written(symbol).encode()
        self.address = _library().pgaslab_stub(self.number, c_void_p(routine), self._name, given)
        if not self.address:
            raise MemoryError(
                f"the C code in a PE can be checked with at most {self.number} of the C library's "
                "rarer routines. Delete the functions of cells that you no longer need."
            )


_stubs = weakref.WeakValueDictionary[tuple[str, int, int], Stub]()


def divert(info: DebugInfo, base: int, stand_ins: Mapping[str, int]) -> list[Stub]:
    """Change the addresses that a program keeps. Give the stubs, which must last as long."""
    library, observed, stubs = _library(), "__tsan_init" in info.imports, []
    addresses = dict(stand_ins)
    for name, slots in info.imports.items():
        wanted = name not in stand_ins and (observed or "sleep" in name)
        if wanted and (hook := getattr(library, f"pgaslab_hook_{name}", None)):
            addresses[name] = ctypes.cast(hook, c_void_p).value or 0
        elif name in info.given:
            own = c_void_p.from_address(base + info.targets.get(name, slots[0])).value
            key = name, stand_ins.get(name) or own or 0, info.given[name]
            stubs.append(_stubs.get(key) or _stubs.setdefault(key, Stub(*key)))
            addresses[name] = stubs[-1].address
    # The loader seals whole pages only.
    low, high = (
        (base + end) // mmap.PAGESIZE * mmap.PAGESIZE
        for end in (info.sealed.start, info.sealed.stop)
    )
    protect = functools.partial(library.mprotect, c_void_p(low), ctypes.c_size_t(high - low))
    protect(mmap.PROT_READ | mmap.PROT_WRITE)
    for name, address in addresses.items():
        for slot in info.imports[name]:
            c_void_p.from_address(base + slot).value = address
    protect(mmap.PROT_READ)
    return stubs
