"""The timed loops in mpi4py, written as someone who wants it fast would write them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import mpi4py
import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from .library import Bytes, Calls, Step

#: A wait looks at its flag this often before it lets MPI make progress, or yield.
_SPINS = 100


class Mpi:
    """One window from `Win.Allocate`, which lets MPI use shared memory, locked once for all."""

    def __init__(self) -> None:
        self._world = MPI.COMM_WORLD
        self.me: int = self._world.Get_rank()
        self.npes: int = self._world.Get_size()
        self._window: Any = None
        self._old = self.operand(0)

    def versions(self) -> dict[str, str]:
        vendor, numbers = MPI.get_vendor()
        return {"mpi4py": mpi4py.__version__, vendor: ".".join(map(str, numbers))}

    def allocate(self, nbytes: int) -> Bytes:
        self._window = MPI.Win.Allocate(nbytes, 1, comm=self._world)
        self._window.Lock_all(MPI.MODE_NOCHECK)
        return np.frombuffer(self._window.tomemory(), np.uint8)

    def remote(self, view: NDArray[Any]) -> Any:
        return view.ctypes.data - self._window.tomemory().address

    def local(self, array: NDArray[Any]) -> Any:
        # Naming the datatype saves mpi4py a fifth of a small call, against a bare array.
        return array, {"u": MPI.BYTE, "i": MPI.INT64_T, "f": MPI.DOUBLE}[array.dtype.kind]

    def operand(self, value: int) -> Any:
        return self.local(np.array([value], np.int64))

    def synchronise(self) -> None:
        self._window.Flush_all()
        self._window.Sync()
        self._world.Barrier()
        self._window.Sync()

    def gather(self, *values: float) -> NDArray[np.float64]:
        return np.array(self._world.allgather(values), np.float64)

    def calls(self, step: Step) -> list[Callable[[], object]]:
        window, (kind, pe, remote, local, _) = self._window, step
        flush = partial(window.Flush, pe)
        if kind == "quiet":
            return [flush]
        if kind == "wait":
            return [partial(self._wait, remote.data, int(local[0]))]
        arguments = (self.local(local), pe, self.remote(remote))
        if kind == "get":
            return [partial(window.Get, *arguments), partial(window.Flush_local, pe)]
        put = partial(window.Put, *arguments)
        # MPI has no fence for one origin: only a flush orders two puts.
        return [put] if kind == "put" else [flush, put, flush]

    def _wait(self, flag: memoryview, value: int) -> None:
        looks = 0
        while flag[0] != value:
            looks += 1
            if looks > _SPINS:
                self._world.Iprobe()
        self._window.Sync()

    def close(self) -> None:
        if self._window is not None:
            self._window.Unlock_all()
            self._window.Free()

    def put(self, calls: Calls, pe: int) -> None:
        put, flush = self._window.Put, self._window.Flush
        for remote, local in calls:
            put(local, pe, remote)
            flush(pe)

    def put_nbi(self, calls: Calls, pe: int) -> None:
        put = self._window.Put
        for remote, local in calls:
            put(local, pe, remote)
        self._window.Flush(pe)

    def get(self, calls: Calls, pe: int) -> None:
        get, flush = self._window.Get, self._window.Flush_local
        for remote, local in calls:
            get(local, pe, remote)
            flush(pe)

    def fetch_add(self, calls: Calls, pe: int) -> None:
        fetch_and_op, flush, old = self._window.Fetch_and_op, self._window.Flush_local, self._old
        for remote, value in calls:
            fetch_and_op(value, old, pe, remote)
            flush(pe)

    def compare_swap(self, calls: Calls, pe: int) -> None:
        swap, flush, found = self._window.Compare_and_swap, self._window.Flush_local, self._old
        for remote, (old, new) in calls:
            swap(new, old, found, pe, remote)
            flush(pe)

    def pingpong(self, word: NDArray[Any], count: int, pe: int, starts: bool) -> None:
        # MPI has no wait on a word of memory; its ping-pong is a send and a receive.
        send, receive = self._world.Send, self._world.Recv
        message = np.zeros_like(word)
        number, outgoing, incoming = message.data, self.local(message), self.local(word)
        for turn in range(1, count + 1):
            number[0] = turn
            if starts:
                send(outgoing, pe)
                receive(incoming, pe)
            else:
                receive(incoming, pe)
                send(outgoing, pe)

    def barrier(self, calls: Calls) -> None:
        barrier = self._world.Barrier
        for _ in calls:
            barrier()

    def broadcast(self, calls: Calls) -> None:
        # MPI broadcasts in place, so its root is spared the copy that OpenSHMEM's must make.
        broadcast, root = self._world.Bcast, self.me == 0
        for target, source in calls:
            broadcast(source if root else target, 0)

    def alltoall(self, calls: Calls) -> None:
        alltoall = self._world.Alltoall
        for target, source in calls:
            alltoall(source, target)

    def reduce(self, calls: Calls) -> None:
        allreduce = self._world.Allreduce
        for target, source in calls:
            allreduce(source, target)
