"""The timed loops: one plain Python loop for each operation, in each library's own calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
#: The arguments of each operation of a sample, made before the clock starts.
Calls = Sequence[tuple[Any, Any]]


class Library(Protocol):
    """What a probe needs beside the loops, which are methods named after the operations."""

    me: int
    npes: int

    def versions(self) -> dict[str, str]:
        """Name the software that is being timed."""

    def allocate(self, nbytes: int) -> Bytes:
        """Allocate, on all PEs together, the memory that they will reach into."""

    def remote(self, view: NDArray[Any]) -> Any:
        """Turn a part of that memory into the argument that names it on another PE."""

    def local(self, array: NDArray[Any]) -> Any:
        """Turn an array into the argument that the library handles fastest."""

    def operand(self, value: int) -> Any:
        """Turn a number into an argument of an atomic."""

    def synchronise(self) -> None:
        """Complete all transfers and wait for all PEs."""

    def maximum(self, value: float) -> float:
        """Give all PEs the largest of their values."""

    def pingpong(self, word: NDArray[Any], count: int, pe: int, starts: bool) -> None:
        """Bounce the numbers 1 to `count` off `pe`, leaving the last in `word` on both PEs."""

    def close(self) -> None:
        """Release what has to be released before the process ends."""


class Shmem:
    """A module with shmem4py's interface: shmem4py's own, or ours."""

    def __init__(self, shmem: Any) -> None:
        self._shmem = shmem
        self.me: int = shmem.my_pe()
        self.npes: int = shmem.n_pes()
        self._mine = shmem.zeros(1, "f8")
        self._largest = shmem.zeros(1, "f8")

    def versions(self) -> dict[str, str]:
        import shmem4py

        return {"shmem4py": shmem4py.__version__}

    def allocate(self, nbytes: int) -> Bytes:
        memory: Bytes = self._shmem.empty(nbytes, "u1")
        return memory

    def remote(self, view: NDArray[Any]) -> Any:
        return view

    def local(self, array: NDArray[Any]) -> Any:
        return array

    def operand(self, value: int) -> Any:
        return value

    def synchronise(self) -> None:
        self._shmem.barrier_all()

    def maximum(self, value: float) -> float:
        self._mine[0] = value
        self._shmem.barrier_all()
        self._shmem.max_reduce(self._largest, self._mine)
        return float(self._largest[0])

    def close(self) -> None:
        self._shmem.barrier_all()

    def put(self, calls: Calls, pe: int) -> None:
        put, quiet = self._shmem.put, self._shmem.quiet
        for remote, local in calls:
            put(remote, local, pe)
            quiet()

    def put_only(self, calls: Calls, pe: int) -> None:
        put = self._shmem.put
        for remote, local in calls:
            put(remote, local, pe)

    def put_nbi(self, calls: Calls, pe: int) -> None:
        put_nbi = self._shmem.put_nbi
        for remote, local in calls:
            put_nbi(remote, local, pe)
        self._shmem.quiet()

    def get(self, calls: Calls, pe: int) -> None:
        get = self._shmem.get
        for remote, local in calls:
            get(local, remote, pe)

    def strided_put(self, calls: Calls, pe: int, stride: int) -> None:
        iput, quiet = self._shmem.iput, self._shmem.quiet
        for remote, local in calls:
            iput(remote, local, pe, stride, 1, local.size)
            quiet()

    def strided_get(self, calls: Calls, pe: int, stride: int) -> None:
        iget = self._shmem.iget
        for remote, local in calls:
            iget(local, remote, pe, 1, stride, local.size)

    def fetch_add(self, calls: Calls, pe: int) -> None:
        fetch_add = self._shmem.atomic_fetch_add
        for remote, value in calls:
            fetch_add(remote, value, pe)

    def compare_swap(self, calls: Calls, pe: int) -> None:
        compare_swap = self._shmem.atomic_compare_swap
        for remote, (old, new) in calls:
            compare_swap(remote, old, new, pe)

    def pingpong(self, word: NDArray[Any], count: int, pe: int, starts: bool) -> None:
        put, wait_until, equal = self._shmem.put, self._shmem.wait_until, self._shmem.CMP_EQ
        message = np.zeros_like(word)
        number = message.data
        for turn in range(1, count + 1):
            number[0] = turn
            if starts:
                put(word, message, pe)
                wait_until(word, equal, turn)
            else:
                wait_until(word, equal, turn)
                put(word, message, pe)

    def barrier(self, calls: Calls) -> None:
        barrier_all = self._shmem.barrier_all
        for _ in calls:
            barrier_all()

    def broadcast(self, calls: Calls) -> None:
        broadcast = self._shmem.broadcast
        for target, source in calls:
            broadcast(target, source, 0)

    def alltoall(self, calls: Calls) -> None:
        alltoall = self._shmem.alltoall
        for target, source in calls:
            alltoall(target, source)

    def reduce(self, calls: Calls) -> None:
        sum_reduce = self._shmem.sum_reduce
        for target, source in calls:
            sum_reduce(target, source)
