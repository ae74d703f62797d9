"""How private data reaches a team's other members.

A short pickle travels in the exchange itself. Anything longer is staged, a chunk at a time, in
scratch memory that its owner borrows alone, and the others get it from there. So no allocation is
agreed with PEs outside the team, and a value may be larger than the heap.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, runtime
from pgaslab.records import HEAP_START, Op

Bytes = NDArray[np.uint8]

CHUNK_BYTES = 1 << 20
_INLINE_BYTES = 4000
#: An array of this size is sent from where it lies, and not copied into the pickle.
_OUT_OF_BAND_BYTES = 1 << 16
_NUMBER_BYTES = {bool: 1, int: 8, float: 8, complex: 16}


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, core.Shared):
            return np.asarray(obj).__reduce_ex__(5)
        return NotImplemented


def _pickled(value: Any) -> list[Any]:
    """Give a value's frames: its pickle, and then the memory of its large arrays."""
    if type(value) in _NUMBER_BYTES:
        return [pickle.dumps(value)]
    file, buffers = io.BytesIO(), []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if len(raw := buffer.raw()) >= _OUT_OF_BAND_BYTES:
            buffers.append(raw)
        return len(raw) < _OUT_OF_BAND_BYTES

    _Pickler(file, 5, buffer_callback=in_band).dump(value)
    return [file.getvalue(), *buffers]


def _payload_bytes(value: Any, pickled: int) -> int:
    """What a value counts as in the traffic: the data of a number or an array, else its pickle."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.nbytes
    return _NUMBER_BYTES.get(type(value), pickled)


@dataclass
class Meeting:
    """One call of a collective. Its members must agree on `op` and `signature`."""

    group: core.Group
    op: Op
    signature: dict[str, int]

    @property
    def rank(self) -> int:
        return self.group.members.index(core.my_pe())

    def exchange(self, payload: bytes = b"") -> list[bytes]:
        return self.group.allgather(self.op, payload, **self.signature)  # type: ignore[arg-type]

    def collect(self, value: Any, sending: bool = True) -> tuple[list[int], list[Any]]:
        """Give the size and a copy of the value of each member that is `sending`.

        If one of them cannot be pickled, every member raises.
        """
        frames: list[Any] = []
        header: Any = None
        if sending:
            try:
                frames = _pickled(value)
            except Exception as error:
                header = f"{type(value).__name__} cannot be pickled: {error}"
            else:
                lengths = list(map(len, frames))
                short = sum(lengths) <= _INLINE_BYTES
                header = _payload_bytes(value, sum(lengths)), frames[0] if short else lengths
        sizes, staged = [], {}
        received: list[list[Any]] = []
        for rank, part in enumerate(self.exchange(pickle.dumps(header))):
            if isinstance(header := pickle.loads(part), str):
                raise TypeError(
                    f"{self.op.name.lower()} sends a pickle, and PE {self.group.members[rank]}'s "
                    f"{header}. Send the data that it is made from."
                )
            if header is not None:
                size, content = header
                if isinstance(content, list):
                    staged[rank] = [np.empty(length, np.uint8) for length in content]
                sizes.append(size)
                received.append(staged.get(rank, [content]))
        if staged:
            self._fill(staged, [np.frombuffer(frame, np.uint8) for frame in frames])
        return sizes, [pickle.loads(head, buffers=buffers) for head, *buffers in received]

    def _fill(self, frames: dict[int, list[Bytes]], own: list[Bytes]) -> None:
        """Fill the `frames` of some members with what each has as its `own`."""
        chunks = {rank: _chunks(each) for rank, each in frames.items()}
        outgoing = _chunks(own) if self.rank in frames else []
        copies = chunks.pop(self.rank, [])
        rounds = max(map(len, [outgoing, *chunks.values()]))
        with self._scratch(max(map(len, outgoing), default=0)) as (scratch, get):
            for k in range(rounds):
                if k < len(outgoing):
                    scratch[k % 2, : len(outgoing[k])] = copies[k][:] = outgoing[k]
                # Whoever has come here has read the chunk before, whose half is the next to fill.
                self.exchange()
                for rank, theirs in chunks.items():
                    if k < len(theirs):
                        get(theirs[k], rank, k % 2, 0)

    def reduce(self, array: NDArray[Any], dtype: np.dtype[Any], ufunc: np.ufunc) -> NDArray[Any]:
        """Combine the members' arrays as `dtype`. Each reduces a share, and gets the others'."""
        members, own, width = len(self.group.members), self.rank, dtype.itemsize
        result = np.empty(array.shape, dtype)
        source, target = array.reshape(-1), result.reshape(-1)
        step = min(CHUNK_BYTES // width, array.size)
        with self._scratch(step * width) as (scratch, get):
            operands, results = scratch.view(dtype)
            spare = np.empty(-(-step // members), dtype)
            for start in range(0, array.size, step):
                chunk = target[start : start + step]
                operands[: len(chunk)] = source[start : start + step]
                bounds = (len(chunk) * rank // members for rank in range(members + 1))
                shares = [slice(*ends) for ends in pairwise(bounds)]
                mine = shares[own]
                total, term = results[mine], spare[: mine.stop - mine.start]
                self.exchange()
                for rank in range(members):
                    get(term if rank else total, rank, 0, mine.start * width)
                    if rank:
                        ufunc(total, term, out=total)
                self.exchange()
                for rank, share in enumerate(shares):
                    get(chunk[share], rank, 1, share.start * width)
        return result

    @contextmanager
    def _scratch(self, nbytes: int) -> Iterator[tuple[Bytes, Callable[..., None]]]:
        """Lend two rows of `nbytes`, and `get(target, rank, row, start)` for any member's."""
        shape = np.broadcast_to(np.uint8(0), (2, nbytes))
        with runtime.current().heap.scratch(shape, self.op.name.lower()) as scratch:
            _, offset = core.locate(scratch) or (0, 0)
            own = np.array([offset, offset + nbytes], np.int64) + HEAP_START
            rows = [np.frombuffer(part, np.int64) for part in self.exchange(own.tobytes())]

            def get(target: NDArray[Any], rank: int, row: int, start: int) -> None:
                if target.size:
                    at = {"offset": int(rows[rank][row]) + start, "within": 0, "allocation": 0}
                    core.runtime_copy(Op.GET, self.group.members[rank], at, target)

            yield scratch, get
            # The scratch must last until every member has read it.
            self.exchange()


def _chunks(frames: list[Bytes]) -> list[Bytes]:
    return [each[k : k + CHUNK_BYTES] for each in frames for k in range(0, len(each), CHUNK_BYTES)]
