"""The Python side of `shmem.h`: loads its library, calls C, and does the routines that are rare.

Transfers, waits and collectives go from C straight to the core (`core/c/`).
"""

from __future__ import annotations

import ctypes
import functools
import mmap
from pathlib import Path
from types import SimpleNamespace

from pgaslab import core, runtime
from pgaslab.core import _core
from pgaslab.runtime import c_threads, threads
from pgaslab.runtime.c_threads import has_threads
from pgaslab.shmem.from_c import _memory, _refusals, _setup, _teams
from pgaslab.shmem.from_c._memory import blocks, map_again
from pgaslab.shmem.from_c._setup import forget
from pgaslab.shmem.from_c._teams import handle_of

__all__ = [
    "INCLUDE",
    "LIBRARY",
    "blocks",
    "call",
    "call_main",
    "forget",
    "handle_of",
    "has_threads",
    "load",
    "map_again",
]

#: The folder that holds `shmem.h`, and the library that a program links to.
INCLUDE = Path(_core.__file__).with_name("include")
LIBRARY = Path(_core.__file__).with_name("lib") / "libpgaslab_shmem.so"


@functools.cache
def load() -> None:
    """Load the library into this PE, where a program that is loaded later will find it."""
    connect = ctypes.cast(ctypes.CDLL(str(LIBRARY)).pgaslab_connect, ctypes.c_void_p).value
    routines = {**vars(_setup), **vars(_memory), **vars(_teams)}
    core.connect_c(connect or 0, SimpleNamespace(**vars(_refusals), routines=routines))
    c_threads.start_watcher()


def call(address: int, *words: int) -> int:
    """Call a C function with up to six integers or pointers, and give its integer result.

    It needs no `shmem_init`. What ends it early is raised here, with a `return_address`.
    """
    _setup.assume_initialised()
    return _call(address, words)


def call_main(address: int, *words: int) -> int:
    """Do `call` for a whole program, which finds the library as a new process would."""
    _setup.reset()
    # Take the phase ring's pages now. Their faults would add half to a quick barrier's time.
    runtime.current().window.records["barriers"]["ring"].view("u1")[:: mmap.PAGESIZE] |= 0
    status = _call(address, words, alone=threads.is_single_threaded())
    c_threads.end_threads(failed=False)
    return status


def _call(address: int, words: tuple[int, ...], alone: bool = False) -> int:
    try:
        return core.call_c(address, *words, alone=alone)
    except BaseException:
        c_threads.end_threads(failed=True)
        raise
