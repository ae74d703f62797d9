"""Keeps OpenMP's library fit for the next C program, though it was written to serve only one."""

from __future__ import annotations

import ctypes
import os

_GNU = "libgomp.so.1"
_LLVM = ("libomp.so.5", "libomp.so")
_OMP_PAUSE_HARD = 2
_RTLD_DI_LINKMAP, _RTLD_DI_TLS_MODID = 2, 9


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
    from elftools.elf.elffile import ELFFile

    library.GOMP_critical_end()
    library.GOMP_atomic_end()
    libc, handle = ctypes.CDLL(None), ctypes.c_void_p(library._handle)
    link_map, module = ctypes.POINTER(ctypes.c_char_p)(), (ctypes.c_size_t * 2)()
    libc.dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    libc.dlinfo(handle, _RTLD_DI_TLS_MODID, module)
    # All that it knows of the calling thread is in its thread-local variables.
    locate = getattr(libc, "__tls_get_addr")
    locate.restype = ctypes.c_void_p
    with open(link_map[1], "rb") as file:
        for segment in ELFFile(file).iter_segments("PT_TLS"):
            fresh = segment.data().ljust(segment["p_memsz"], b"\0")
            ctypes.memmove(locate(module), fresh, len(fresh))
