"""Keeps OpenMP's library fit for the next C program, though it was written to serve only one."""

from __future__ import annotations

import ctypes
import os
import struct

_GNU = "libgomp.so.1"
_LLVM = ("libomp.so.5", "libomp.so")
_OMP_PAUSE_HARD = 2
_RTLD_DI_LINKMAP, _RTLD_DI_TLS_MODID = 2, 9
#: Of an ELF header: where the segments' headers are, and how many. Of one of those: its type, its
#: address, and its sizes in the file and in memory.
_ELF, _SEGMENT = struct.Struct("32xQ16xH"), struct.Struct("I12xQ8xQQ8x")
_PT_TLS = 7


def _loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return None


def end_idle_threads() -> None:
    """Have the library end its threads itself, so that it starts new ones when it needs them."""
    for library in filter(None, map(_loaded, (_GNU, *_LLVM))):
        if hasattr(library, "omp_pause_resource_all"):
            library.omp_pause_resource_all(_OMP_PAUSE_HARD)


def forget_threads() -> None:
    """Once its threads were ended behind its back, open GNU's locks and clear the caller's team."""
    if (library := _loaded(_GNU)) is None:
        return
    library.GOMP_critical_end()
    library.GOMP_atomic_end()
    libc, handle = ctypes.CDLL(None), ctypes.c_void_p(library._handle)
    link_map, module = ctypes.POINTER(ctypes.c_size_t)(), (ctypes.c_size_t * 2)()
    libc.dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    libc.dlinfo(handle, _RTLD_DI_TLS_MODID, module)
    # All that it knows of the calling thread is in its thread-local variables.
    locate = getattr(libc, "__tls_get_addr")
    locate.restype = ctypes.c_void_p
    # Importing pyelftools would take much of the time that a PE is given to stop.
    base = link_map[0]
    first, count = _ELF.unpack(ctypes.string_at(base, _ELF.size))
    segments = ctypes.string_at(base + first, count * _SEGMENT.size)
    for kind, start, given, nbytes in _SEGMENT.iter_unpack(segments):
        if kind == _PT_TLS:
            fresh = ctypes.string_at(base + start, given).ljust(nbytes, b"\0")
            ctypes.memmove(locate(module), fresh, nbytes)
