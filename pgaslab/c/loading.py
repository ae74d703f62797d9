"""Loading a `Binary` into this PE, with its globals and statics in the symmetric heap.

They are copied into one allocation, and its pages are then mapped a second time, over the
program's own. So the program's plain loads and stores meet the other PEs' puts and gets.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import re
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, runtime
from pgaslab.c import process
from pgaslab.c.binary import Binary
from pgaslab.runtime import c_globals, native
from pgaslab.shmem import from_c
from pgaslab.units import format_size

#: Their idle threads outlive a program, and would be left with no code to run.
_THREAD_POOLS = re.compile(r"lib(g|i)?omp")
_THREAD_STARTS = {"pthread_create", "thrd_create"}
#: The memory of programs that could not be unloaded.
_kept: list[object] = []


class Loaded:
    """A binary in this PE's memory, at `base`. Every PE must load it at the same time."""

    def __init__(self, binary: Binary) -> None:
        process.library()
        self.binary = binary
        self._block: NDArray[Any] | None = None
        with ExitStack() as undo:
            self._open()
            undo.callback(self._unload)
            # The handle is the loader's link map, which begins with the base.
            self.base = ctypes.c_size_t.from_address(self._handle).value
            self.code = self.base + binary.code.start, len(binary.code)
            core.map_code(*self.code)
            undo.callback(core.unmap_code, self.code[0])
            stand_ins = process.stand_ins(binary.info.imports, binary.has_main)
            self.image = native.Image(binary.info, self.base, stand_ins)
            undo.callback(self.image.close)
            self._share_globals(undo)
            self._undo = undo.pop_all()

    def address(self, symbol: str) -> int:
        """Find a symbol, or give 0."""
        return process.libc().dlsym(self._handle, symbol.encode()) or 0

    def pointer(self, symbol: str) -> int:
        """Read a variable that holds an address."""
        return ctypes.c_size_t.from_address(self.address(symbol)).value

    def describe(self, main: int = 0) -> process.Program:
        first, last = self.binary.constructors, self.binary.destructors
        arrays = self.base + first.start, len(first), self.base + last.start, len(last)
        heaps = runtime.current().window.mapping
        symmetric = self.base + self._pages.start, len(self._pages), heaps.address, heaps.length
        return process.Program(main, *arrays, *symmetric)

    def has_threads(self) -> bool:
        """Tell whether a thread that it has started may still run its code."""
        starts_any = not _THREAD_STARTS.isdisjoint(self.binary.info.imports)
        return (starts_any or not self.binary.self_contained) and from_c.has_threads()

    def close(self) -> None:
        """Unload it, if no thread needs it. Its allocation goes once every PE has done so."""
        if self.has_threads():
            _kept.append(self)
        else:
            self._undo.close()

    def _open(self) -> None:
        libc = process.libc()
        # A file with no name leaves nothing behind, and needs no folder that allows execution.
        self._file = libc.memfd_create(b"pgaslab-program", 1)
        if self._file < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._path = f"/proc/self/fd/{self._file}".encode()
        with ExitStack() as undo:
            undo.callback(os.close, self._file)
            with open(self._file, "wb", closefd=False) as file:
                file.write(self.binary.image)
            self._handle = libc.dlopen(self._path, os.RTLD_NOW)
            if not self._handle:
                reason = libc.dlerror().removeprefix(self._path + b": ").decode(errors="replace")
                if "zero-fill" in reason:
                    raise MemoryError(
                        f"the program's globals and statics take "
                        f"{format_size(len(self.binary.variables))}, more than the machine gives."
                    )
                raise OSError(
                    f"{os.uname().nodename} cannot load the program: {reason}. Its libraries must "
                    "be on every host, where LD_LIBRARY_PATH or -Wl,-rpath leads."
                )
            undo.pop_all()
        for name in filter(_THREAD_POOLS.match, self.binary.needed):
            libc.dlopen(name.encode(), os.RTLD_NOW | os.RTLD_NOLOAD | os.RTLD_NODELETE)

    def _share_globals(self, undo: ExitStack) -> None:
        binary, base = self.binary, self.base
        start = _page_of(binary.constants.start)
        first = _page_of(binary.variables.start)
        self._pages = range(first, _page_of(binary.variables.stop + mmap.PAGESIZE - 1))

        def fill(block: NDArray[Any]) -> None:
            block.fill(0)
            for part in binary.contents:
                low = max(part.start, start)
                if low < part.stop:
                    ctypes.memmove(block.ctypes.data + low - start, base + low, part.stop - low)

        heap, nbytes = runtime.current().heap, self._pages.stop - start
        try:
            block = heap.allocate((nbytes,), np.dtype("u1"), (1,), mmap.PAGESIZE, fill)
        except MemoryError as error:
            raise MemoryError(f"the program's globals and statics do not fit: {error}") from None
        self._block, variables = block, block[first - start :]
        there = base + first
        from_c.map_again(variables, there, "the heap over the program's globals")
        c_globals.divide(block, start, binary.info)
        # A constant is symmetric too. Nothing changes it, so its copy need not be mapped.
        core.map_globals(base + start, block[: first - start], writable=False)
        undo.callback(core.unmap_globals, base + start)
        core.map_globals(there, variables)
        undo.callback(core.unmap_globals, there)

    def _unload(self) -> None:
        libc = process.libc()
        if self.binary.has_main:
            # This forgets its `pthread_atfork` handlers, if it never came to its destructors.
            libc["__cxa_finalize"](ctypes.c_void_p(self.pointer("pgaslab_handle")))
        libc.dlclose(self._handle)
        # The loader keeps code with thread-local destructors, and knows it by its file's name.
        if libc.dlopen(self._path, os.RTLD_NOW | os.RTLD_NOLOAD):
            _kept.append(self._block)
        else:
            os.close(self._file)
        self._block = None


def _page_of(address: int) -> int:
    return address - address % mmap.PAGESIZE
