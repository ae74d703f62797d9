"""One PE's window: its records, and the heap behind them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, records
from pgaslab.records import Hold, Status
from pgaslab.telemetry.tables import Call, HeldLock, PEState, Place, Variable

_LOAD, _SWAP = core.UPDATES["load"], core.UPDATES["swap"]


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

    def ring(self, bell: str = "bell") -> None:
        """Wake the PE's waits, or its sentry."""
        core.ring_at(self.records[bell].ctypes.data)

    def file(self, number: int) -> str:
        return bytes(self.records["files"][number]).decode(errors="replace")

    def place(self, file: int, line: int) -> Place | None:
        return Place(self.file(file), int(line)) if line else None

    def read_state(self) -> PEState:
        """Copy the state. One that changes meanwhile shows a `turn` that no later one repeats."""
        turn = int(self.state["turn"])
        state = self.state.copy()
        status = Status(int(state["status"]))
        return PEState(
            pe=self.pe,
            pid=int(state["pid"]),
            run=int(state["run"]),
            status=status,
            place=self.place(state["file"], state["line"]),
            call=Call(*state["call"].item()) if status is Status.WAITING else None,
            turn=turn,
            polls=int(state["polls"]),
            alone=bool(state["alone"]),
            mismatched=bool(state["mismatched"]),
            responsive=bool(state["asked"] == state["answered"]),
            mail=int(state["posted"]) - int(state["delivered"]),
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
            for node in nodes[nodes["hold"] == Hold.HELD]
        ]

    def read_ring(self, name: str, cursor: int, most: int) -> tuple[NDArray[np.void], int]:
        """Copy the newest `most` events from number `cursor` on, and give the next cursor."""
        ring, size = self.records[name], records.RING_EVENTS
        head = int(ring["head"])
        first = max(cursor, head - min(most, size))
        # As plain words, which NumPy copies many times faster than it does records.
        words = ring["events"].view("u8").reshape(size, -1)
        events = words.take(np.arange(first, head) % size, axis=0).view(records.EVENT)[:, 0]
        # The PE may have lapped us meanwhile, and may be halfway through one more slot.
        return events[max(int(ring["head"]) + 1 - size - first, 0) :], head

    def take_deeds(self) -> bytes:
        """Give the deeds that have not been taken yet, which makes room for more."""
        deeds, size = self.records["deeds"], records.RING_DEEDS
        tail, head = int(deeds["tail"]), core.update_at(_LOAD, deeds.ctypes.data, 8, 0, 0)
        rows, first = deeds["ring"].view("u1").reshape(size, -1), tail % size
        end = first + head - tail
        taken = b"".join([rows[first:end], rows[: max(end - size, 0)]])
        core.update_at(_SWAP, deeds["tail"].ctypes.data, 8, head, 0)
        return taken
