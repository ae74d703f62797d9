"""Parallel I/O: files that all threads open together. A failure on one is raised on all."""

from __future__ import annotations

import contextlib
import io
import os
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Any

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _arguments
from pgaslab.upc._lockstep import collective, gather, on_each, on_thread_0

SEEK_SET, SEEK_CUR, SEEK_END = os.SEEK_SET, os.SEEK_CUR, os.SEEK_END


class Mode(IntFlag):
    """The flags of `all_fopen`."""

    RDONLY = auto()
    WRONLY = auto()
    RDWR = auto()
    INDIVIDUAL_FP = auto()
    COMMON_FP = auto()
    APPEND = auto()
    CREATE = auto()
    EXCL = auto()
    TRUNC = auto()
    STRONG_CA = auto()
    DELETE_ON_CLOSE = auto()


_ACCESS = {Mode.RDONLY: "r", Mode.WRONLY: "w", Mode.RDWR: "r+"}
_POINTERS = Mode.INDIVIDUAL_FP | Mode.COMMON_FP
_CREATION = {Mode.CREATE: os.O_CREAT, Mode.EXCL: os.O_EXCL, Mode.TRUNC: os.O_TRUNC}


@dataclass(eq=False, repr=False)
class File:
    """A file from `all_fopen`: its `name`, `flags` and this thread's `position`.

    Leaving a `with` block closes it.
    """

    name: str
    flags: Mode
    position: int
    _path: str
    _file: io.FileIO

    def __enter__(self) -> File:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        # After an exception the other threads may never come, so they are not waited for.
        if kind is not None:
            self._file.close()
        elif not self._file.closed:
            all_fclose(self)

    def __repr__(self) -> str:
        state = "closed" if self._file.closed else f"at byte {self.position}"
        return f"<shared file {self.name!r}, {self.flags.name}, {state}>"


def descriptor_of(fd: Any) -> int:
    """Give the operating system's descriptor of an open file."""
    if not isinstance(fd, File):
        raise TypeError(f"fd must come from upc.all_fopen, not be {fd!r}")
    if fd._file.closed:
        raise ValueError(f"{fd.name!r} has been closed")
    return fd._file.fileno()


def _mode(flags: Any) -> Mode:
    bits = _arguments.integer(flags, "flags")
    if not 0 <= bits < 2 * Mode.DELETE_ON_CLOSE or (bits & sum(_ACCESS)).bit_count() != 1:
        raise ValueError("flags must have exactly one of upc.RDONLY, upc.WRONLY and upc.RDWR")
    mode = Mode(bits)
    if len(mode & _POINTERS) != 1:
        raise ValueError("flags must have exactly one of upc.INDIVIDUAL_FP and upc.COMMON_FP")
    if Mode.RDONLY | Mode.TRUNC in mode:
        raise ValueError("flags have upc.TRUNC, which would empty a file that is only to be read")
    return mode


def _open_everywhere(name: str, mode: Mode) -> File:
    """Open a file on thread 0, which creates or empties it, and then on the others."""
    opened: list[io.FileIO] = []

    def open_here(creation: int) -> int:
        def opener(path: str, flags: int) -> int:
            return os.open(path, flags & ~(os.O_CREAT | os.O_TRUNC) | creation, 0o666)

        if not opened:
            opened.append(io.FileIO(name, _ACCESS[mode & sum(_ACCESS)], opener=opener))
        return os.fstat(opened[0].fileno()).st_size

    creation = sum(bit for flag, bit in _CREATION.items() if flag in mode)
    try:
        size = on_thread_0(Op.UPC_FILE, (name, int(mode)), lambda: open_here(creation))
        on_each(Op.UPC_FILE, name, lambda: open_here(0))
    except BaseException:
        for file in opened:
            file.close()
        raise
    return File(name, mode, size if Mode.APPEND in mode else 0, os.path.abspath(name), opened[0])


def all_fopen(fname: str | os.PathLike[str], flags: int, hints: Any = None) -> File:
    """Open a file that every thread can see. All must make this call, like the others on files.

    `flags` joins one of RDONLY, WRONLY and RDWR; one of INDIVIDUAL_FP (a file pointer for each
    thread) and COMMON_FP (one for all); and any of APPEND, CREATE, EXCL, TRUNC, STRONG_CA and
    DELETE_ON_CLOSE. `hints` is ignored.
    """
    name, mode = os.fsdecode(fname), _mode(flags)
    with collective(Op.UPC_FILE):
        return _open_everywhere(name, mode)


def all_fsync(fd: File) -> None:
    """Have every thread's writes reach the disk and the other threads."""
    descriptor = descriptor_of(fd)
    with collective(Op.UPC_FILE):
        writes = Mode.RDONLY not in fd.flags
        on_each(Op.UPC_FILE, ("sync", fd.name), lambda: os.fsync(descriptor) if writes else None)
        core.emit_barrier(Op.UPC_FILE)


def all_fclose(fd: File) -> None:
    """Do `all_fsync`, and close the file."""
    descriptor_of(fd)
    with contextlib.closing(fd._file):
        all_fsync(fd)
    if Mode.DELETE_ON_CLOSE in fd.flags:
        with collective(Op.UPC_FILE):
            on_thread_0(Op.UPC_FILE, ("delete", fd.name), lambda: os.unlink(fd._path))


def all_fget_size(fd: File) -> int:
    """Give the file's size in bytes."""
    descriptor = descriptor_of(fd)
    with collective(Op.UPC_FILE):
        return on_thread_0(Op.UPC_FILE, ("size", fd.name), lambda: os.fstat(descriptor).st_size)


def _resize(fd: File, size: int, shrinks: bool) -> None:
    descriptor, size = descriptor_of(fd), _arguments.at_least(size, "size")
    if Mode.RDONLY in fd.flags:
        raise ValueError(f"{fd.name!r} is open only for reading")

    def resize() -> None:
        if not shrinks and size and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, 0, size)
        elif shrinks or size > os.fstat(descriptor).st_size:
            os.ftruncate(descriptor, size)

    with collective(Op.UPC_FILE):
        on_thread_0(Op.UPC_FILE, ("resize", fd.name, size, shrinks), resize)


def all_fset_size(fd: File, size: int) -> None:
    """Cut or extend the file to `size` bytes. File pointers stay where they are."""
    _resize(fd, size, True)


def all_fpreallocate(fd: File, size: int) -> None:
    """Reserve room for `size` bytes, never making the file shorter."""
    _resize(fd, size, False)


def all_fseek(fd: File, offset: int, origin: int = SEEK_SET) -> int:
    """Move the file pointer to `offset` bytes from SEEK_SET, SEEK_CUR or SEEK_END, and return it.

    With individual pointers, each thread gives arguments of its own.
    """

    def position() -> int:
        bases = {SEEK_SET: 0, SEEK_CUR: fd.position, SEEK_END: size}
        if origin not in bases:
            raise ValueError(f"origin must be upc.SEEK_SET, SEEK_CUR or SEEK_END, not {origin!r}")
        if (found := bases[origin] + _arguments.integer(offset, "offset")) < 0:
            raise ValueError(f"offset {offset} leads to byte {found}, before the file's start")
        return found

    with collective(Op.UPC_FILE):
        size = all_fget_size(fd)
        positions = on_each(Op.UPC_FILE, ("seek", fd.name), position)
        fd.position = positions[core.my_pe()]
        if Mode.COMMON_FP in fd.flags:
            gather(Op.UPC_FILE, ("seek", fd.position))
    return fd.position


GET_CA_SEMANTICS, GET_FP, GET_FL, GET_FN = "get_ca_semantics", "get_fp", "get_fl", "get_fn"
SET_WEAK_CA_SEMANTICS, SET_STRONG_CA_SEMANTICS = "set_weak_ca_semantics", "set_strong_ca_semantics"
SET_COMMON_FP, SET_INDIVIDUAL_FP = "set_common_fp", "set_individual_fp"


def all_fcntl(fd: File, cmd: str) -> Any:
    """Ask about an open file, or change its flags after an `all_fsync`.

    `cmd` is GET_FN (the name), GET_FL (the flags), GET_FP, GET_CA_SEMANTICS,
    SET_WEAK_CA_SEMANTICS, SET_STRONG_CA_SEMANTICS, or one of SET_COMMON_FP and SET_INDIVIDUAL_FP,
    which also rewind.
    """
    descriptor_of(fd)
    flags = fd.flags
    answers = {
        GET_FN: fd.name,
        GET_FL: flags,
        GET_FP: flags & _POINTERS,
        GET_CA_SEMANTICS: flags & Mode.STRONG_CA,
    }
    changes = {
        SET_WEAK_CA_SEMANTICS: flags & ~Mode.STRONG_CA,
        SET_STRONG_CA_SEMANTICS: flags | Mode.STRONG_CA,
        SET_COMMON_FP: flags & ~_POINTERS | Mode.COMMON_FP,
        SET_INDIVIDUAL_FP: flags & ~_POINTERS | Mode.INDIVIDUAL_FP,
    }
    if cmd in answers:
        return answers[cmd]
    if cmd not in changes:
        raise ValueError(f"cmd must be one of {', '.join(answers | changes).upper()}; not {cmd!r}")
    all_fsync(fd)
    fd.flags = changes[cmd]
    if cmd in (SET_COMMON_FP, SET_INDIVIDUAL_FP):
        fd.position = 0
    return None
