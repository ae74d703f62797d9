"""Shared elements in NumPy's `.npy` files, which know nothing of threads or layouts."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from pgaslab.records import Op
from pgaslab.storage.files import replacing
from pgaslab.upc._lockstep import checked_as_collective, collective, on_each, on_thread_0
from pgaslab.upc._spans import Span, move_span, pieces


def save(span: Span, shape: tuple[int, ...], allocation: int, name: str) -> None:
    """Write a new file beside the old one, and put it in its place once all parts are on disk."""

    def write_header() -> tuple[str, int]:
        draft = replacement.enter_context(replacing(name)).name
        return draft, int(open_memmap(draft, "w+", span.dtype, shape).offset)

    def write_share() -> None:
        with open(draft, "r+b") as file:
            move_span(Op.UPC_WRITE, file.fileno(), span, span.share(), offset)
            os.fsync(file)

    key, nbytes = (name, allocation, span.first, shape), len(span.share()) * span.dtype.itemsize
    with collective(Op.UPC_WRITE, allocation, nbytes), ExitStack() as replacement:
        draft, offset = on_thread_0(Op.UPC_WRITE, key, write_header)
        with checked_as_collective(Op.UPC_WRITE):
            on_each(Op.UPC_WRITE, key, write_share)
        on_thread_0(Op.UPC_WRITE, key, replacement.close)


def _open(name: str) -> np.memmap[Any, Any]:
    try:
        return open_memmap(os.path.expanduser(name), "r")
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{name!r} cannot be read as a .npy file of numbers: it is in another format, or "
            f"shorter than its header says ({error})"
        ) from None


def read_header(name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Give every thread the shape and the dtype that thread 0 finds in the file."""
    with collective(Op.UPC_FILE):
        return on_thread_0(Op.UPC_FILE, name, lambda: ((found := _open(name)).shape, found.dtype))


def read_into(span: Span, allocation: int, name: str) -> None:
    """Fill the span from the file, each thread a part."""
    share, itemsize = span.share(), span.dtype.itemsize

    def read_share() -> None:
        mapped = np.asarray(_open(name))
        # Reshaping an array in Fortran order would copy all of it.
        elements = mapped.reshape(-1) if mapped.flags.c_contiguous else mapped.flat
        for piece in pieces(share, itemsize):
            span.write(piece.start, elements[piece.start : piece.stop])

    with (
        collective(Op.UPC_READ, allocation, len(share) * itemsize),
        checked_as_collective(Op.UPC_READ),
    ):
        on_each(Op.UPC_READ, name, read_share)
