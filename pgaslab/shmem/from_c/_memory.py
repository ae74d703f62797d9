"""`shmem_malloc` and its kin."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, runtime
from pgaslab.dwarf.program import RED_ZONE
from pgaslab.records import HUGE_PAGE

Bytes = NDArray[np.uint8]

#: The live blocks, by their addresses.
blocks: dict[int, Bytes] = {}
# While a freed block is held, no other gets its addresses, so a stale pointer is known for one.
_freed: deque[Bytes] = deque(maxlen=32)
# The addresses that are held for each block that is mapped a second time.
_reserved: dict[int, mmap.mmap] = {}
_MOST_ALIGNED = 1 << 30
_MOVE_TO = 3  # MREMAP_MAYMOVE | MREMAP_FIXED


def forget_blocks() -> None:
    for address in [*_reserved]:
        _unmap(address)
    blocks.clear()
    _freed.clear()


def _allocate(
    size: int, align: int | None = None, fill: Callable[[Any], Any] | int | None = None
) -> int:
    """Give a new block's address, or 0 if there is no room."""
    if not size:
        return 0
    try:
        # A new process's heap is zeros, and programs count on that though no standard says so.
        heap = runtime.current().heap
        block = heap.allocate(
            (size,), np.dtype("u1"), (1,), align, fill, scrub=fill != 0, red_zone=RED_ZONE
        )
    except MemoryError as error:
        if _freed:
            _freed.clear()
            return _allocate(size, align, fill)
        # Few programs look for NULL, and the crash that follows would not say why.
        if core.my_pe() == 0:
            print(f"A symmetric allocation gives NULL: {error}", file=sys.stderr, flush=True)
        return 0
    blocks[block.ctypes.data] = block
    return block.ctypes.data


def _block_at(ptr: int) -> Bytes:
    if ptr in blocks:
        return blocks[ptr]
    if any(ptr == block.ctypes.data for block in _freed):
        raise ValueError("ptr has been freed already")
    for start, block in blocks.items():
        if start < ptr < start + block.size:
            raise ValueError(f"ptr points {ptr - start} bytes into a block: pass the block's start")
    raise ValueError("ptr did not come from shmem_malloc. Memory from malloc goes to free.")


def shmem_malloc(size: int, hints: int = 0) -> int:
    return _allocate(size % 2**64)


def shmem_calloc(count: int, size: int) -> int:
    return _allocate(count % 2**64 * (size % 2**64), fill=0)


def shmem_align(alignment: int, size: int) -> int:
    if size and (alignment <= 0 or alignment & (alignment - 1)):
        raise ValueError(f"alignment must be a power of two, not {alignment}")
    if alignment <= HUGE_PAGE:
        return _allocate(size % 2**64, alignment)
    address = _allocate(size % 2**64, mmap.PAGESIZE) if alignment <= _MOST_ALIGNED else 0
    return address and _map_aligned(address, alignment)


def map_again(pages: NDArray[np.uint8], there: int, what: str) -> None:
    """Make whole pages of the heap appear at the address `there` too."""
    mremap = ctypes.CDLL(None, use_errno=True).mremap
    mremap.restype = ctypes.c_size_t
    # An old size of 0 asks for a second mapping of shared pages.
    if mremap(*map(ctypes.c_size_t, (pages.ctypes.data, 0, pages.size, _MOVE_TO, there))) != there:
        raise OSError(f"cannot map {what}: {os.strerror(ctypes.get_errno())}")


def _map_aligned(address: int, alignment: int) -> int:
    """The PEs' windows are not aligned alike, so map a block again elsewhere, as globals are."""
    size = blocks[address].size
    reserved = mmap.mmap(-1, size + alignment, mmap.MAP_PRIVATE, mmap.PROT_READ)
    start = np.frombuffer(reserved, "u1").ctypes.data
    aligned = start + -start % alignment
    map_again(blocks[address], aligned, f"a block at a multiple of {alignment}")
    core.map_globals(aligned, blocks[address])
    blocks[aligned], _reserved[aligned] = blocks.pop(address), reserved
    return aligned


def _unmap(address: int) -> None:
    if address in _reserved:
        core.unmap_globals(address)
        _reserved.pop(address).close()


def shmem_realloc(ptr: int, size: int) -> int:
    if not ptr:
        return shmem_malloc(size)
    old = _block_at(ptr)

    def keep(new: Bytes) -> None:
        new[: old.size] = old[: new.size]

    moved = _allocate(size % 2**64, fill=keep)
    if moved or not size:
        shmem_free(ptr)
    return moved


def shmem_free(ptr: int) -> None:
    if ptr:
        heap = runtime.current().heap
        heap.free(heap.identify(_block_at(ptr), "ptr"))
        _freed.append(blocks.pop(ptr))
        _unmap(ptr)


shmem_malloc_with_hints = shmalloc = shmem_malloc
shmemalign, shrealloc, shfree = shmem_align, shmem_realloc, shmem_free
