"""One PE's window: its records, and the heap behind them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, records
from pgaslab.records import LockState, Status, WordOp
from pgaslab.telemetry.tables import Call, HeldLock, PEState, Place, Variable


class Window:
    """Live views of the records of PE `pe`, whose window starts `offset` bytes into `mapping`."""

    def __init__(self, mapping: core.Mapping, offset: int, pe: int) -> None:
        self.pe = pe
        self.mapping = mapping
        self.heap_offset = offset + records.HEAP_START
        self.records: Any = np.ndarray((), records.RECORDS, mapping, offset)
        self.state: Any = self.records["state"]

    def array(self, variable: Variable) -> NDArray[Any]:
        """View this PE's copy of a variable."""
        offset = self.heap_offset + variable.offset
        return np.ndarray(variable.shape, variable.dtype, self.mapping, offset, variable.strides)

    def wake(self, futex: str = "futex") -> None:
        """Wake the PE's waits, or with "sampler_futex" its sampler thread."""
        core.wake_at(self.records[futex].ctypes.data)

    def file(self, number: int) -> str:
        return bytes(self.records["files"][number]).decode(errors="replace")

    def place(self, file: int, line: int) -> Place | None:
        return Place(self.file(file), int(line)) if line else None

    def read_state(self) -> PEState:
        """Copy the state. If it changes meanwhile, no later copy has the same `transitions`."""
        transitions = int(self.state["transitions"])
        state = self.state.copy()
        status = Status(int(state["status"]))
        return PEState(
            pe=self.pe,
            pid=int(state["pid"]),
            run=int(state["run"]),
            status=status,
            place=self.place(state["file"], state["line"]),
            call=Call(*state["call"].item()) if status is Status.WAITING else None,
            transitions=transitions,
            polls=int(state["polls"]),
            single_threaded=bool(state["single_threaded"]),
            mismatched=bool(state["mismatched"]),
            responsive=bool(state["asked"] == state["answered"]),
            packets=int(state["packets_sent"]) - int(state["packets_received"]),
            deferring=bool(state["deferring"]),
        )

    def held_locks(self) -> list[HeldLock]:
        nodes = self.records["lock_nodes"][: self.state["lock_nodes"]].copy()
        return [
            HeldLock(
                self.pe,
                int(node["home"]),
                int(node["offset"]) - records.HEAP_START,
                self.place(node["file"], node["line"]),
            )
            for node in nodes[nodes["state"] == LockState.HELD]
        ]

    def read_ring(self, name: str, cursor: int, most: int) -> tuple[NDArray[np.void], int]:
        """Copy the newest `most` events from number `cursor` on, and give the next cursor."""
        ring, size = self.records[name], records.RING_EVENTS
        head = int(ring["head"])
        first = max(cursor, head - min(most, size))
        # As plain words, which NumPy copies many times faster than it does records.
        words = ring["ring"].view("u8").reshape(size, -1)
        events = words.take(np.arange(first, head) % size, axis=0).view(ring["ring"].dtype)[:, 0]
        # The PE may have lapped us meanwhile, and may be halfway through one more slot.
        return events[max(int(ring["head"]) + 1 - size - first, 0) :], head

    def take_check_events(self) -> bytes:
        """Give the checker's events that have not been taken yet, which makes room for more."""
        ring, size = self.records["check_ring"], records.RING_CHECK_EVENTS
        tail, head = int(ring["tail"]), core.atomic_at(WordOp.LOAD, ring.ctypes.data, 8, 0, 0)
        rows, first = ring["events"].view("u1").reshape(size, -1), tail % size
        end = first + head - tail
        taken = b"".join([rows[first:end], rows[: max(end - size, 0)]])
        core.atomic_at(WordOp.SWAP, ring["tail"].ctypes.data, 8, head, 0)
        return taken
