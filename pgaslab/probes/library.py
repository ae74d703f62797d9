"""The timed loops: one plain Python loop for each operation, in each library's own calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
#: The arguments of each operation of a sample, made before the clock starts.
Calls = Sequence[tuple[Any, Any]]

_MOST_GATHERED = 4


class Step(NamedTuple):
    """One step of a pattern, between `remote` on PE `pe` and `local`.

    "put" only starts, and "quiet" completes the puts. "get" completes. "signal" puts a flag that
    arrives after the earlier puts, and "wait" is for this PE's own flag `remote` to equal `local`.
    A put's `stride` is on both sides, and a get's on the remote one.
    """

    kind: str
    pe: int
    remote: Any = None
    local: Any = None
    stride: int = 1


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

    def gather(self, *values: float) -> NDArray[np.float64]:
        """Give all PEs a table with a row of each one's few values."""

    def calls(self, step: Step) -> list[Callable[[], object]]:
        """Turn a step into the library's own calls, with their arguments made."""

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
        self._mine = shmem.zeros(_MOST_GATHERED, "f8")
        self._gathered = shmem.zeros(self.npes * _MOST_GATHERED, "f8")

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

    def gather(self, *values: float) -> NDArray[np.float64]:
        self._mine[: len(values)] = values
        self._shmem.barrier_all()
        self._shmem.fcollect(self._gathered, self._mine)
        return np.array(self._gathered.reshape(self.npes, -1)[:, : len(values)], np.float64)

    def calls(self, step: Step) -> list[Callable[[], object]]:
        shmem, (kind, pe, remote, local, stride) = self._shmem, step
        if kind == "quiet":
            return [shmem.quiet]
        if kind == "signal":
            return [shmem.fence, partial(shmem.put, remote, local, pe)]
        if kind == "wait":
            return [partial(shmem.wait_until, remote, shmem.CMP_EQ, int(local[0]))]
        if stride == 1:
            ends = (remote, local) if kind == "put" else (local, remote)
            return [partial(shmem.put_nbi if kind == "put" else shmem.get, *ends, pe)]
        if kind == "put":
            return [partial(shmem.iput, remote, local, pe, stride, stride, local.size // stride)]
        return [partial(shmem.iget, local, remote, pe, 1, stride, local.size)]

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
