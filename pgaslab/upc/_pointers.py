"""Pointers-to-shared: thread, phase and address, their arithmetic, and what they point to."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pgaslab import core, layouts, runtime
from pgaslab.layouts import Layout
from pgaslab.records import HEAP_START
from pgaslab.runtime.heap import emit_padding
from pgaslab.upc import _arena, _arguments, _descriptor, _liveness, _selection, _snapshots, _stored
from pgaslab.upc._stored import POINTER

BYTE = np.dtype("u1")


@dataclass(frozen=True)
class Region:
    """An object: `nbytes` from heap offset `start`, dealt out `stripe` bytes at a time.

    With a stripe of 0 it is all on one thread. One in an arena has no `allocation`.
    """

    start: int = 0
    nbytes: int = 0
    stripe: int = 0
    allocation: int = 0

    @property
    def origin(self) -> int:
        """The heap offset from which recorded accesses are counted."""
        return self.start if self.allocation else 0

    def end(self, thread: int) -> int:
        """Give the heap offset at which a thread's part ends."""
        if not self.stripe:
            return self.start + self.nbytes
        axis = layouts.Axis(self.nbytes, self.stripe, core.n_pes())
        return self.start + int(layouts.held(axis, thread))


@functools.total_ordering
@dataclass(frozen=True, eq=False, repr=False)
class Pointer:
    """A pointer-to-shared, from `A.ptr(i)` or an allocation routine.

    It has a `thread`, a `phase` in its block and an `address` in the thread's heap, and points to
    elements of `dtype` that are dealt `block` at a time. `p + k`, `q - p` and the comparisons are
    UPC's. `p[k]` reads or writes an element, `p[j:k]` several, and `p["next"]` a field of `p[0]`.
    An array or a field whose dtype is `upc.POINTER` can hold it.
    """

    thread: int = 0
    phase: int = 0
    address: int = 0
    dtype: np.dtype[Any] = BYTE
    block: int = 0
    _region: Region = field(default_factory=Region)
    strict: bool = False
    # The shared array, which lives as long as a pointer into it does.
    _array: Any = None
    # Its memory, if the pointer was read from shared memory: this thread may have no such array.
    _memory: Any = None

    __array_ufunc__ = None

    def __bool__(self) -> bool:
        return self._region.start != 0 or self._region.allocation != 0

    def _moved(self, count: int) -> tuple[int, int, int]:
        """Give the thread, the phase and the address that lie `count` elements on."""
        itemsize, block = self.dtype.itemsize, self.block
        if not block:
            return self.thread, 0, self.address + count * itemsize
        blocks, phase = divmod(self.phase + count, block)
        rounds, thread = divmod(self.thread + blocks, core.n_pes())
        return thread, phase, self.address + (phase - self.phase + rounds * block) * itemsize

    def __add__(self, count: Any) -> Pointer:
        if not self:
            raise ValueError("a NULL pointer-to-shared cannot be moved")
        place = self._moved(_arguments.integer(count, "what is added to a pointer"))
        kept = self._array, self._memory
        return Pointer(*place, self.dtype, self.block, self._region, self.strict, *kept)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if not isinstance(other, Pointer):
            return self + -_arguments.integer(other, "what is taken from a pointer")
        itemsize, block = self.dtype.itemsize, self.block
        if (other.dtype.itemsize, other.block) != (itemsize, block):
            raise TypeError("these pointers differ in element size or block size: cast one first")
        count = (self.address - other.address) // itemsize
        if block:
            rounds = (count - self.phase + other.phase) // block
            blocks = rounds * core.n_pes() + self.thread - other.thread
            count = blocks * block + self.phase - other.phase
        place = (self.thread, self.phase, self.address)
        if self._region.start != other._region.start or other._moved(count) != place:
            raise ValueError("no number of elements leads from one of these pointers to the other")
        return count

    def _place(self) -> tuple[int, int] | None:
        return (self.thread, self.address) if self else None

    def __eq__(self, other: object) -> bool:
        return self._place() == other._place() if isinstance(other, Pointer) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._place())

    def __lt__(self, other: Pointer) -> bool:
        return bool(self - other < 0) if isinstance(other, Pointer) else NotImplemented

    def cast(
        self,
        dtype: DTypeLike | None = None,
        block: int | None = None,
        *,
        strict: bool | None = None,
    ) -> Pointer:
        """Point to the same place with another element type, block size or consistency.

        A change of element size or of block size zeroes the phase. If only `dtype` is given, a
        block keeps its length in bytes, so `all_alloc(n, 80).cast("f8")` has blocks of 10.
        """
        element = self.dtype if dtype is None else _arguments.element_type(dtype)
        if block is None:
            block, rest = divmod(self.block * self.dtype.itemsize, element.itemsize)
            if rest:
                raise ValueError(
                    f"a block of {self.block * self.dtype.itemsize} bytes is no whole number of "
                    f"{_stored.spell(element)}: pass block"
                )
        block = _arguments.at_least(block, "block")
        same = (element.itemsize, block) == (self.dtype.itemsize, self.block)
        phase = self.phase if same else 0
        strict = self.strict if strict is None else bool(strict)
        return replace(self, phase=phase, dtype=element, block=block, strict=strict)

    def field(self, name: str) -> Pointer:
        """Point to a field of the element, as `&p->name` does. The result has no block size."""
        dtype, offset = self._field(name)
        return replace(self, phase=0, address=self.address + offset, dtype=dtype.base, block=0)

    def _field(self, name: str) -> tuple[np.dtype[Any], int]:
        self._require_live()
        fields: Any = self.dtype.fields or {}
        if name not in fields:
            raise KeyError(f"{_stored.spell(self.dtype)} has no field {name!r}")
        if not self._region.allocation:
            # The memory was allocated as bytes, and only now is known to hold a record.
            emit_padding(self.dtype, self.address, self.thread, self.dtype.itemsize)
        return fields[name][0], fields[name][1]

    def _require_live(self) -> None:
        if not self:
            raise ValueError("the pointer-to-shared is NULL")
        region = self._region
        if self._array is not None:
            self._array._require_live()
        elif not (
            core.holds_block(region.start, region.allocation)
            if region.allocation
            else _arena.is_taken_here(self.thread, region.start)
        ):
            raise ValueError("the memory that this pointer-to-shared points to has been freed")

    def _extent(self, nbytes: int, thread: int | None = None, address: int = 0) -> dict[str, int]:
        """Locate `nbytes` of one thread's memory, by default those pointed to, in the object."""
        self._require_live()
        region = self._region
        if thread is None:
            thread, address = self.thread, self.address
        end = region.end(thread) if region.stripe or thread == self.thread else region.start
        if not region.start <= address <= end - nbytes:
            name = "its allocation" if self._array is None else self._array._whole.name
            raise IndexError(
                f"bytes {address - region.start} to {address - region.start + nbytes} are out of "
                f"bounds: thread {thread} has {end - region.start} bytes of {name}"
            )
        return _arena.extent(address, region.origin, region.allocation)

    def _elements(self, count: int) -> tuple[core.Shared, int]:
        """Make an array whose last `count` elements are those from here; give the first's index."""
        itemsize, block, threads = self.dtype.itemsize, self.block, core.n_pes()
        # Each thread's first and last element are the only ones that can be out of bounds.
        owners = min(threads, (self.phase + count - 1) // block + 1) if block else 1
        last_phase = self._moved(count - 1)[1]
        for step in range(min(owners, count)):
            low = max(step * block - self.phase, 0)
            high = count - 1 - (last_phase + 1 + (step - 1) * block if step else 0)
            for index in (low, high):
                thread, _, address = self._moved(index)
                self._extent(itemsize, thread, address)
        first = self.thread * block + self.phase
        layout = Layout((first + count,), threads, block, None, 0 if block else self.thread)
        allocation = self._region.allocation
        offset = HEAP_START + self.address - self.phase * itemsize
        origin = HEAP_START + self._region.origin
        words = _descriptor.descriptor(layout, itemsize, offset, origin, allocation, self.strict)
        return core.Shared(words, self.dtype), first

    def _slice(self, index: slice) -> tuple[core.Shared, _selection.Selection]:
        if index.stop is None or (index.step or 1) < 1:
            raise IndexError("a pointer has no length: a slice of it needs an end, and to go up")
        taken = range(index.start or 0, index.stop, index.step or 1)
        array, first = (self + taken.start)._elements(taken[-1] - taken[0] + 1 if taken else 0)
        return array, _selection.progression(first, len(taken), taken.step)

    def _target(self, index: Any) -> tuple[int, dict[str, int], np.dtype[Any]]:
        if isinstance(index, str):
            (dtype, offset), thread = self._field(index), self.thread
            address = self.address + offset
        else:
            thread, _, address = self._moved(_arguments.integer(index, "a pointer's index"))
            dtype = self.dtype
        return thread, self._extent(dtype.itemsize, thread, address), dtype

    def __getitem__(self, index: Any) -> Any:
        self._require_current()
        if isinstance(index, slice):
            return _selection.read(*self._slice(index), _snapshots.snapshot)
        thread, at, dtype = self._target(index)
        record = np.empty((), dtype)
        core.shared_element(False, thread, at, record, self.strict)
        return Pointer.value_of(record)

    def _require_current(self) -> None:
        if self._array is not None:
            self._array._require_current()

    def _require_writable(self) -> None:
        if self._array is not None:
            self._array._require_writable()

    def __setitem__(self, index: Any, value: Any) -> None:
        self._require_writable()
        if isinstance(index, slice):
            value = _stored.storable(value, self.dtype)
            _selection.write(*self._slice(index), value)
            if self.dtype.names:
                self._note_assignment(np.asarray(value, self.dtype))
            return
        thread, at, dtype = self._target(index)
        if dtype.shape:
            record = np.empty((), dtype)
            record[...] = _stored.storable(value, dtype.base)
        else:
            record = _stored.record_of(value, dtype)
        core.shared_element(True, thread, at, record, self.strict)
        if record.dtype.names:
            self._note_assignment(record)

    def _note_assignment(self, values: NDArray[Any]) -> None:
        _liveness.note_assignment(values, self._region.allocation, self.thread, self._region.start)

    def __iter__(self) -> Any:
        raise TypeError("a pointer has no length, so it cannot be looped over: use p[:n]")

    def _stored(self) -> Any:
        record, region = np.zeros((), POINTER), self._region
        if self:
            record[()] = (
                *(self.address, self.phase, self.block, _stored.token_of(self.dtype)),
                *(region.start, region.nbytes, region.stripe, region.allocation),
                *(self.thread, self.strict, isinstance(self, Lock)),
            )
        return record[()]

    @staticmethod
    def value_of(record: NDArray[Any]) -> Any:
        """Give what Python code sees of an element that has been read."""
        if record.dtype != POINTER or record.ndim:
            return _snapshots.element(record)
        address, phase, block, token, *where, thread, strict, lock = record.item()
        if not token:
            return NULL
        region = Region(*where)
        array = _liveness.arrays.get(region.allocation)
        memory = runtime.current().heap.hold(region.allocation) if region.allocation else None
        kind = Lock if lock else Pointer
        dtype = _stored.type_of(token)
        return kind(thread, phase, address, dtype, block, region, strict, array, memory)

    def __reduce__(self) -> tuple[Any, ...]:
        place = (self.thread, self.phase, self.address)
        return type(self), (*place, self.dtype, self.block, self._region, self.strict)

    def __repr__(self) -> str:
        if not self:
            return "upc.NULL"
        into = "" if self._array is None else f" into {self._array._whole.name}"
        return (
            f"<pointer to shared [{self.block or ''}] {_stored.spell(self.dtype)}{into}: "
            f"thread {self.thread}, phase {self.phase}, address {self.address:#x}>"
        )


class Lock(Pointer):
    """A lock, from `all_lock_alloc` or `global_lock_alloc`. `with` takes and releases it."""

    def __enter__(self) -> None:
        core.upc_lock(self.thread, self._extent(8), True)

    def __exit__(self, *exception: object) -> None:
        core.upc_unlock(self.thread, self._extent(8))

    def __repr__(self) -> str:
        name = "" if self._array is None else f" {self._array._whole.name}"
        return f"<lock{name} on thread {self.thread}>"


#: The null pointer-to-shared. It is false.
NULL = Pointer()


def pointer_to(target: Any, name: str) -> Pointer:
    """Take a pointer as it is, and a shared array as a pointer to its first element.

    UPC's routines write through the parameters whose `name` is "dst", and atomics through "target".
    They read through "src".
    """
    if name in ("dst", "target") and hasattr(target, "_require_writable"):
        target._require_writable()
    elif name == "src" and hasattr(target, "_require_current"):
        target._require_current()
    if isinstance(target, Pointer):
        return target
    if isinstance(target, core.Shared):
        pointer: Pointer = target.ptr()  # type: ignore[attr-defined]
        return pointer
    if getattr(target, "dtype", None) == POINTER and math.prod(target.shape) == 1:
        found: Pointer = Pointer.value_of(np.array(target).reshape(()))
        return found
    cure = ""
    if isinstance(target, np.ndarray | np.generic | int):
        cure = ". `A[i]` and `A[i:j]` are private copies: write `A.ptr(i)`"
    raise TypeError(
        f"{name} must be a pointer-to-shared or a shared array, not {type(target).__name__}{cure}"
    )
