"""A C program in a PE, as the instruments see it: its lines, its names and its hooks."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Mapping
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.dwarf import DebugInfo, Site
from pgaslab.errors import Cancelled
from pgaslab.runtime import c_names
from pgaslab.runtime.pe import current
from pgaslab.telemetry.tables import Place, Variable

#: As in `core/lines.h`.
_FILE_NAME_BYTES = 256


@functools.cache
def _hooks() -> ctypes.CDLL:
    """Find the library that C programs are linked with, and connect its hooks."""
    library = ctypes.CDLL("libpgaslab_shmem.so", os.RTLD_NOLOAD)
    core.connect_hooks(ctypes.addressof(ctypes.c_char.in_dll(library, "pgaslab_hooks")))
    return library


class Image:
    """A shared object that has been loaded at `base`, and has not run yet.

    It will call the `stand_ins`, which are addresses, in place of the routines of those names.
    """

    def __init__(
        self, info: DebugInfo, base: int, stand_ins: Mapping[str, int] | None = None
    ) -> None:
        self._info, self._base = info, base
        self._divert_imports(stand_ins or {})
        sites = [stack[0] if stack else Site("", 0, 0) for stack in info.lines.stacks]
        files = {file: k for k, file in enumerate({site.file for site in sites})}
        self._arrays = (
            info.lines.starts + np.uint64(base),
            np.array([site.line for site in sites], np.uint32)[info.lines.rows],
            np.array([files[site.file] for site in sites], np.uint32)[info.lines.rows],
            np.array(
                [os.fsencode(f)[1 - _FILE_NAME_BYTES :] for f in files], f"S{_FILE_NAME_BYTES}"
            ),
        )
        self._table = core.add_lines(*self._arrays) if sites else None
        c_names.loaded[base] = info
        core.start_ticking(True)

    def _divert_imports(self, stand_ins: Mapping[str, int]) -> None:
        """Send the program's calls of the C library through `core/c/libc_hooks.c`."""
        library, imports = _hooks(), self._info.imports
        observed = "__tsan_init" in imports
        # The loader seals whole pages only.
        low, high = (
            (self._base + end) // mmap.PAGESIZE * mmap.PAGESIZE
            for end in (self._info.sealed.start, self._info.sealed.stop)
        )
        protect = functools.partial(
            library.mprotect, ctypes.c_void_p(low), ctypes.c_size_t(high - low)
        )
        protect(mmap.PROT_READ | mmap.PROT_WRITE)
        for name, slots in imports.items():
            hook = (
                getattr(library, f"pgaslab_hook_{name}", None)
                if observed or "sleep" in name
                else None
            )
            if address := stand_ins.get(name) or (
                hook and ctypes.cast(hook, ctypes.c_void_p).value
            ):
                for slot in slots:
                    ctypes.c_void_p.from_address(self._base + slot).value = address
        protect(mmap.PROT_READ)

    def name_globals(self, array: NDArray[Any], address: int) -> None:
        """Make each variable an allocation of its own. `array` has the bytes from `address` on."""
        parts, first = [], address - self._base
        inside = [
            v for v in self._info.variables if 0 <= v.address - first <= array.nbytes - v.nbytes
        ]
        for each in inside:
            part = Variable(each.name[:80], 0, each.address - first, each.dtype, (), ())
            place = Place(each.file, each.line) if each.file else None
            parts.append((c_names.reshaped(part, each.shape), place, each.red_zone))
        # Among constants lie the strings, which have no names and may be sent too.
        constants = min((v.address - first for v in inside if v.writable), default=array.nbytes)
        current().heap.divide(array, parts, constants)

    def running(self) -> Image:
        """Give the context in which to call the program's code."""
        return self

    def __enter__(self) -> None:
        if self._info.unobserved and core.is_observing():
            unseen = ", ".join(self._info.unobserved)
            core.miss(
                f"the compiler gave no hooks to {unseen}, so plain accesses there are unseen: "
                f"{self._cure()}"
            )
            current().heap.assume_written()
        core.begin_c_call("llvmlite" in sys.modules, self._info.is_cxx)

    def _cure(self) -> str:
        """Say how the code that has no hooks can be given them."""
        if "__tsan_init" not in self._info.imports and "main" not in self._info.functions:
            return "run that cell again with --check"
        if all(name.startswith("the long doubles") for name in self._info.unobserved):
            return "set PGASLAB_CC to gcc"
        return "compile all of the program with `pgaslab cc`, and link no shared library"

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        last_seen = core.end_c_call()
        if error is None or error.__traceback__ is None:
            return
        sites = c_names.sites_at(getattr(error, "return_address", 0) - 1)
        if not sites and isinstance(error, Cancelled | KeyboardInterrupt):
            sites = c_names.sites_at(last_seen)
        last = error.__traceback__
        while last.tb_next is not None:
            last = last.tb_next
        for info, site in reversed(sites):
            last.tb_next = _entry(site, info.function_at(site.file, site.line))
            last = last.tb_next

    def close(self) -> None:
        """Forget the program, before it is unloaded."""
        if c_names.loaded.pop(self._base, None) and self._table is not None:
            core.remove_lines(self._table)
        core.start_ticking(bool(c_names.loaded))


def _entry(site: Site, function: str) -> TracebackType:
    """Make an entry of a traceback for a line of C."""
    code = compile("frame()", site.file, "eval").replace(co_name=function)
    return TracebackType(None, eval(code, {"frame": sys._getframe}), -1, site.line)
