"""Shared arrays in NumPy's `.npy` files, which know nothing of threads or layouts."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgaslab.records import Op
from pgaslab.upc._arrays import SharedArray, shared
from pgaslab.upc._file_transfers import move_span
from pgaslab.upc._files import Mode, descriptor_of, open_together
from pgaslab.upc._spans import pieces, span_of
from pgaslab.upc._stored import pointers_in
from pgaslab.upc._together import collective, jointly, on_each, on_thread_0


@dataclass(frozen=True)
class _Contents:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    fortran: bool


def save(array: SharedArray, path: str | os.PathLike[str]) -> None:
    """Write a new file beside the old one, and put it in its place once all parts are on disk."""
    name, span = os.fsdecode(path), span_of(array, "the array", None)
    if pointers_in(np.empty(0, array.dtype)):
        raise TypeError(f"{array.name} holds pointers-to-shared, which mean nothing in a file")
    target = os.path.realpath(name)
    drafts: list[str] = []

    def begin() -> tuple[str, int]:
        if os.path.exists(target) and not os.path.isfile(target):
            raise OSError(f"cannot save to {name!r}: it is not a regular file")
        drafts.append(os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.npy.part"))
        try:
            header = np.lib.format.open_memmap(drafts[0], "w+", array.dtype, array.shape)
        except OSError as error:
            raise OSError(error.errno, error.strerror, name) from None
        return drafts[0], int(header.offset)

    def write() -> int:
        count = move_span(Op.UPC_WRITE, descriptor_of(file), span, span.share(), offset)
        os.fsync(descriptor_of(file))
        return count

    def finish() -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)

    key = (name, array._whole.room.allocation, array._fixed)
    with collective(Op.UPC_WRITE, key[1]) as record:
        try:
            draft, offset = on_thread_0(Op.UPC_WRITE, key, begin)
            file = open_together(draft, Mode.WRONLY | Mode.COMMON_FP)
            with file._file, jointly(Op.UPC_WRITE):
                on_each(Op.UPC_WRITE, key, write)
            on_thread_0(Op.UPC_WRITE, key, finish)
        finally:
            for leftover in drafts:
                with contextlib.suppress(OSError):
                    os.unlink(leftover)
        record.nbytes = len(span.share()) * array.itemsize


def _contents(name: str) -> _Contents:
    try:
        mapped = np.lib.format.open_memmap(name, "r")
    except (ValueError, EOFError) as error:
        why = "it is shorter than its header says" if "mmap length" in str(error) else error
        raise ValueError(f"{name!r} cannot be read as a .npy file of numbers: {why}") from None
    return _Contents(mapped.shape, mapped.dtype, int(mapped.offset), not mapped.flags.c_contiguous)


def load(
    path: str | os.PathLike[str],
    block: int | str | Sequence[int | str] = 1,
    *,
    grid: Sequence[int] | None = None,
    owner: int | None = None,
    strict: bool = False,
) -> SharedArray:
    """Make a shared array from a `.npy` file, each thread reading a part. Every thread must call.

    The other arguments are those of `shared`: the file may come from any number of threads, or
    from `numpy.save`.
    """
    name = os.fsdecode(path)
    with collective(Op.UPC_FILE):
        contents = on_thread_0(Op.UPC_FILE, name, lambda: _contents(name))
    array = shared(contents.shape, contents.dtype, block, grid=grid, owner=owner, strict=strict)
    span = span_of(array, "the array", None)
    share = span.share()

    def read() -> None:
        if contents.fortran:
            mapped = np.lib.format.open_memmap(name, "r")
            for piece in pieces(share, array.itemsize):
                span.write(piece.start, np.asarray(mapped.flat[piece.start : piece.stop]))
            return
        with open(name, "rb") as file:
            count = move_span(Op.UPC_READ, file.fileno(), span, share, contents.offset)
        if count < len(share) * array.itemsize:
            raise ValueError(f"{name!r} is shorter than its header says")

    allocation, nbytes = array._whole.room.allocation, len(share) * array.itemsize
    with collective(Op.UPC_READ, allocation, nbytes), jointly(Op.UPC_READ):
        on_each(Op.UPC_READ, name, read)
    return array
