"""Dealing work out to the PEs, and bringing small results together."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike, NDArray

from pgaslab import shmem


def block(count: int) -> int:
    """The most that one PE gets of `count` things, and so the room for them in the heap."""
    return -(-count // shmem.n_pes())


def share(count: int, pe: int | None = None) -> range:
    """The block of `range(count)` that `pe` owns, by default this PE. The last PEs may get none."""
    pe = shmem.my_pe() if pe is None else pe
    return range(count)[pe * block(count) : (pe + 1) * block(count)]


def gather(value: ArrayLike) -> NDArray[Any]:
    """Every PE's `value`, stacked along a new first axis. Every PE must call it."""
    mine = shmem.array(value)
    everyones = shmem.empty((shmem.n_pes(), *mine.shape), mine.dtype)
    shmem.fcollect(everyones, mine)
    return everyones.copy()


def total(value: ArrayLike) -> Any:
    """The sum of every PE's `value`, as a number or a list. Every PE must call it."""
    result = shmem.array(value)
    shmem.sum_reduce(result, result)
    return result.tolist()


def everywhere(claim: object) -> bool:
    """Whether `claim` is true on every PE. Every PE must call it."""
    return bool(total(int(bool(claim))) == shmem.n_pes())
