"""The MPI transport: one-sided calls on a window over each PE's records and heap."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pgaslab import core
from pgaslab.core import nudge
from pgaslab.errors import PgasError

# MPI counts in C ints.
_LONGEST = 1 << 30
# Tells a PE's children, which inherit the launcher's variables, that they are no ranks.
_TAKEN = "_PGASLAB_RANK_TAKEN"
_COMPARE_SWAP, _MASKED_SWAP = core.UPDATES["compare_swap"], core.UPDATES["masked_swap"]
_BITWISE: dict[int, Callable[[int, int, int], int]] = {
    _MASKED_SWAP: lambda old, value, mask: value & mask | old & ~mask,
    core.UPDATES["and"]: lambda old, value, _: old & value,
    core.UPDATES["or"]: lambda old, value, _: old | value,
    core.UPDATES["xor"]: lambda old, value, _: old ^ value,
}


def launched_ranks() -> int:
    """Count the ranks of the job that an MPI launcher started this process in: 1 if none did."""
    sizes = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
    sizes += ["SLURM_STEP_NUM_TASKS"] * ("PMIX_RANK" in os.environ)
    size = next(filter(None, map(os.environ.get, sizes)), "")
    return int(size) if size.isdigit() and _TAKEN not in os.environ else 1


def _choose_network_module() -> None:
    """Keep PyPI's MPICH 5.0 off UCX when Slurm's pmi2 plug-in has started it on several nodes.

    With UCX it sends 4,096 bytes for a rank's address, running on into whatever follows in memory.
    Unless that happens to compress well, the plug-in cuts the line short and MPI cannot start.
    """
    if "PMI_JOBID" in os.environ and os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1":
        from importlib import metadata

        with suppress(metadata.PackageNotFoundError):
            if metadata.version("mpich").startswith("5.0.") and "MPI4PY_LIBMPI" not in os.environ:
                os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")


def load() -> Any:
    """Start MPI and give mpi4py's `MPI` module, or raise a `PgasError` that says what is amiss."""
    _choose_network_module()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise PgasError(
            f"MPI cannot be loaded on {os.uname().nodename} ({cause}). "
            "Install mpi4py and an MPI library there: pip install 'pgaslab[mpi]' mpich"
        ) from None
    os.environ[_TAKEN] = "1"
    if not MPI.Is_initialized():
        MPI.Init_thread(MPI.THREAD_MULTIPLE)
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise PgasError(
            f"the MPI on {os.uname().nodename} was started without MPI_THREAD_MULTIPLE, "
            "which pgaslab's progress thread needs"
        )
    return MPI


def _yield_until(request: Any) -> None:
    while not request.Test():
        os.sched_yield()


class Mpi:
    """Exposes `memory` to the PEs of `comm`, whose ranks are their numbers. All must call.

    If the PEs are `crowded`, it waits by offering its core, where MPI would spin on it.
    """

    def __init__(self, comm: Any, memory: memoryview, crowded: bool) -> None:
        mpi = self._mpi = load()
        self._window = mpi.Win.Create(memory, 1, comm=comm)
        # With UCX, Open MPI 5.0 ends a get's request early, and gets 64-bit AND, OR and XOR wrong.
        open_mpi = mpi.get_vendor()[0] == "Open MPI"
        self._yields = crowded and not open_mpi
        self._by_swapping = _BITWISE.keys() if open_mpi else {_MASKED_SWAP}
        self._window.Lock_all(mpi.MODE_NOCHECK)
        self._types = {2: mpi.UINT16_T, 4: mpi.UINT32_T, 8: mpi.UINT64_T}
        operations = {"load": mpi.NO_OP, "swap": mpi.REPLACE, "add": mpi.SUM}
        operations |= {"and": mpi.BAND, "or": mpi.BOR, "xor": mpi.BXOR}
        self._operations = {core.UPDATES[name]: op for name, op in operations.items()}
        #: The PEs with operations in flight, and those of them that a fence has followed.
        self._dirty: set[int] = set()
        self._fenced: set[int] = set()
        self._flushing = threading.Lock()
        self._post = comm.Dup()
        # The core polls without the GIL, where an error could not be raised.
        self._post.Set_errhandler(mpi.ERRORS_ARE_FATAL)
        library = ctypes.CDLL(mpi.__file__)
        send, probe, receive = (
            ctypes.cast(library[f"MPI_{name}"], ctypes.c_void_p).value or 0
            for name in ("Send", "Improbe", "Mrecv")
        )
        handles = self._post.handle, mpi.BYTE.handle
        core.open_post_office(send, probe, receive, *handles, mpi.ANY_SOURCE)

    def close(self) -> None:
        """Give MPI its resources back. Every PE must call, with nothing in flight."""
        self._window.Unlock_all()
        self._window.Free()
        core.stop_progress()
        while (late := self._post.Improbe()) is not None:
            late.Recv(bytearray(64))

    def put(self, pe: int, offset: int, data: Any, wait: bool) -> None:
        nbytes = len(data)
        nudge(pe, nbytes)
        if pe in self._fenced:
            self._pass_fence(pe)
        while len(data) > _LONGEST:
            self._window.Put(data[:_LONGEST], pe, offset)
            data, offset = data[_LONGEST:], offset + _LONGEST
        self._window.Put(data, pe, offset)
        if wait:
            # Over TCP, completing it here costs no more than being told that `data` is free.
            self._window.Flush(pe)
        else:
            self._dirty.add(pe)

    def get(self, pe: int, offset: int, data: Any, wait: bool) -> None:
        nudge(pe, len(data))
        whole = len(data) <= _LONGEST
        while len(data) > _LONGEST:
            self._window.Get(data[:_LONGEST], pe, offset)
            data, offset = data[_LONGEST:], offset + _LONGEST
        if wait and self._yields and whole:
            _yield_until(self._window.Rget(data, pe, offset))
            return
        self._window.Get(data, pe, offset)
        if wait:
            self._window.Flush_local(pe)
        else:
            self._dirty.add(pe)

    def put_runs(self, pe: int, offset: int, data: Any, width: int, stride: int) -> None:
        if pe in self._fenced:
            self._pass_fence(pe)
        self._move_runs(self._window.Put, pe, offset, memoryview(data), width, stride)
        self._dirty.add(pe)

    def get_runs(self, pe: int, offset: int, data: Any, width: int, stride: int) -> None:
        self._move_runs(self._window.Get, pe, offset, memoryview(data), width, stride)
        self._window.Flush(pe)

    def _move_runs(
        self, move: Any, pe: int, offset: int, data: memoryview, width: int, stride: int
    ) -> None:
        nudge(pe, len(data))
        # MPI leaves it undefined where runs overlap, and is unreliable where they go backwards.
        at_once = max(_LONGEST // width, 1) if stride >= width else 1
        for first in range(0, len(data) // width, at_once):
            part = data[first * width : (first + at_once) * width]
            layout = self._mpi.BYTE.Create_hvector(len(part) // width, width, stride).Commit()
            move([part, self._mpi.BYTE], pe, (offset + first * stride, 1, layout))
            layout.Free()

    def update(
        self, how: int, pe: int, offset: int, value: bytes, other: bytes, old: Any, wait: bool
    ) -> None:
        nudge(pe, 0)
        if pe in self._fenced:
            self._pass_fence(pe)
        window, kind = self._window, self._types[len(value)]
        if how == _COMPARE_SWAP:
            window.Compare_and_swap((value, kind), (other, kind), (old, kind), pe, offset)
        elif how in self._by_swapping:
            self._swap_until_unchanged(how, pe, offset, value, other, old)
        elif old is None:
            window.Accumulate((value, kind), pe, offset, self._operations[how])
        else:
            window.Fetch_and_op((value, kind), (old, kind), pe, offset, self._operations[how])
        if not wait:
            self._dirty.add(pe)
            return
        if self._yields:
            # Atomics on one word keep their order, so the flush after this has little to wait for.
            seen = (bytearray(len(value)), kind)
            _yield_until(window.Rget_accumulate(seen, seen, pe, offset, self._mpi.NO_OP))
        window.Flush(pe)

    def _swap_until_unchanged(
        self, how: int, pe: int, offset: int, value: bytes, mask: bytes, old: Any
    ) -> None:
        expected, found = bytes(len(value)), bytearray(len(value)) if old is None else old
        while True:
            new = bytes(map(_BITWISE[how], expected, value, mask))
            self.update(_COMPARE_SWAP, pe, offset, new, expected, found, True)
            if found == expected:
                return
            expected = bytes(found)

    def fence(self) -> None:
        """MPI orders nothing but completion, so a PE's next update first waits for the last."""
        with self._flushing:
            self._fenced |= self._dirty

    def _pass_fence(self, pe: int) -> None:
        with self._flushing:
            if pe in self._dirty:
                self._dirty.discard(pe)
                self._window.Flush(pe)
            self._fenced.discard(pe)

    def quiet(self) -> None:
        # The lock keeps a thread from returning while another still flushes what it had started.
        with self._flushing:
            for pe in tuple(self._dirty):
                self._dirty.discard(pe)
                nudge(pe, 0)
                self._window.Flush(pe)
                self._fenced.discard(pe)
