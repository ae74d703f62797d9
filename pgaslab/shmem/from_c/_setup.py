"""Starting and ending, from C. As in the other modules here, a pointer is given as an integer."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import NoReturn

from pgaslab import core
from pgaslab.shmem._constants import MAJOR_VERSION, MINOR_VERSION, THREAD, VENDOR_STRING
from pgaslab.shmem._setup import global_exit
from pgaslab.shmem.from_c import _memory, _teams
from pgaslab.shmem.from_c._refusals import pointee, uninitialised


@dataclass
class _State:
    #: Calls of `shmem_init`, less those of `shmem_finalize`.
    depth: int = 0
    has_started: bool = False


_state = _State()


def _set_depth(depth: int) -> None:
    _state.depth = depth
    core.set_c_initialised(depth > 0)


def forget() -> None:
    """Drop the blocks, teams and contexts that C code has made."""
    _memory.forget_blocks()
    _teams.forget_handles()


def reset() -> None:
    forget()
    _set_depth(0)
    _state.has_started = False
    core.set_c_threaded(False)


def assume_initialised() -> None:
    if not _state.depth:
        _set_depth(1)


def shmem_init() -> None:
    if _state.has_started and not _state.depth:
        # The last `shmem_finalize` left them for the views.
        forget()
    core.barrier_all()
    _state.has_started = True
    _set_depth(_state.depth + 1)


def shmem_init_thread(requested: int, provided: int) -> None:
    if requested not in list(THREAD):
        raise ValueError(f"requested must be one of the SHMEM_THREAD_ levels, not {requested}")
    shmem_init()
    if requested == THREAD.MULTIPLE:
        core.set_c_threaded(True)
    if provided:
        shmem_query_thread(provided)


def start_pes(npes: int) -> None:
    if not _state.depth:
        shmem_init()


def shmem_finalize() -> None:
    if not _state.depth:
        # Old programs call it twice, as in `main` and in an exit handler.
        if _state.has_started:
            return
        raise uninitialised()
    if _state.depth > 1:
        core.barrier_all()
    else:
        core.runtime_quiet(every_context=True)
        core.last_barrier()
    _set_depth(_state.depth - 1)


def shmem_query_initialized(initialized: int) -> None:
    pointee(initialized, "initialized").value = _state.depth > 0


def shmem_query_thread(provided: int) -> None:
    pointee(provided, "provided").value = THREAD.MULTIPLE


def shmem_info_get_version(major: int, minor: int) -> None:
    pointee(major, "major").value, pointee(minor, "minor").value = MAJOR_VERSION, MINOR_VERSION


def shmem_info_get_name(name: int) -> None:
    pointee(name, "name", ctypes.c_char * (len(VENDOR_STRING) + 1)).value = VENDOR_STRING.encode()


shmem_pcontrol = core.pcontrol
shmem_global_exit = global_exit


def exit(status: int) -> NoReturn:
    raise SystemExit(status)


def abort(message: int) -> NoReturn:
    raise AssertionError(ctypes.string_at(message).decode(errors="replace"))
