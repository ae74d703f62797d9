"""Pickling a PE's values for the notebook."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.engine.pickling import Pickler, Reduction, reduce_for_notebook
from pgaslab.telemetry.tables import Variable
from pgaslab.units import format_size


class _ValuePickler(Pickler):
    def reduce_class(self, cls: Any, reduction: Reduction) -> Reduction:
        return reduce_for_notebook(cls, reduction)


class _PullPickler(_ValuePickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, core.Shared):
            return np.asarray(obj).__reduce_ex__(5)
        return super().reducer_override(obj)


@dataclass(frozen=True)
class WholeArray:
    """What a PE sends for a shared array that is pulled by name: where its parts lie."""

    room: Variable


class TooLarge(Exception):
    """A value's pickle would pass the limit."""


class _CappedFile:
    def __init__(self, limit: int) -> None:
        self.room = limit
        self.parts: list[bytes] = []

    def write(self, data: Any) -> None:
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise TooLarge
        self.parts.append(data.raw().tobytes() if isinstance(data, pickle.PickleBuffer) else data)


class _CappedPickler(_ValuePickler):
    def __init__(self, file: _CappedFile) -> None:
        super().__init__(file)
        self.capped = file

    def reducer_override(self, obj: Any) -> Any:
        # NumPy would copy a strided array whole before the file could refuse it.
        if isinstance(obj, np.ndarray) and obj.nbytes > self.capped.room:
            raise TooLarge
        return super().reducer_override(obj)


def pickle_within(value: Any, limit: int) -> bytes:
    """Pickle `value`, or raise TooLarge as soon as that takes more than `limit` bytes."""
    file = _CappedFile(limit)
    _CappedPickler(file).dump(value)
    return b"".join(file.parts)


def describe_value(value: Any) -> str:
    """Say in a few words what `value` is."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        return f"{kind} {value.dtype} {value.shape}, {format_size(value.nbytes)}"
    if type(value) in (bytes, bytearray, str, list, tuple, set, dict):
        return f"{kind} of length {len(value):,}"
    if isinstance(value, FunctionType | type):
        return f"{kind} {value.__qualname__}"
    return kind


def chunks_of(value: Any, nbytes: int) -> Iterator[list[tuple[int, bytes]]]:
    """Pickle `value` in batches of about `nbytes`, without ever copying an array whole.

    A chunk is a frame's number and more of its bytes. `assemble` takes the joined frames.
    """
    buffers: list[pickle.PickleBuffer] = []
    head = io.BytesIO()
    _PullPickler(head, buffers.append).dump(value)
    batch: list[tuple[int, bytes]] = []
    size = 0
    for number, frame in enumerate([head.getbuffer(), *(buffer.raw() for buffer in buffers)]):
        for start in range(0, max(len(frame), 1), nbytes):
            if size >= nbytes:
                yield batch
                batch, size = [], 0
            batch.append((number, frame[start : start + nbytes].tobytes()))
            size += len(batch[-1][1])
    yield [*batch, (-1, b"")]


def assemble(frames: dict[int, bytearray]) -> Any:
    """Unpickle what `chunks_of` sent. Frame -1 only marks the end."""
    return pickle.loads(frames[0], buffers=[frames[k] for k in range(1, len(frames) - 1)])
