"""The symmetric allocator.

Each step is agreed afresh: the PEs look for a place that is free on all of them, and give back a
block only if none of them holds it. So a run that is cancelled halfway through an allocation,
with some PEs past it and others not, leaves a heap that still works.
"""

from __future__ import annotations

import gc
import math
import struct
import weakref
import zlib
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, layouts, records
from pgaslab.core import frames
from pgaslab.dwarf.elements import padding
from pgaslab.host import limits, machine
from pgaslab.host.segment import Segment, room_in_file
from pgaslab.records import Life, Op
from pgaslab.runtime import c_names
from pgaslab.telemetry.catalogue import write_allocation, write_life
from pgaslab.telemetry.marks import Baselines
from pgaslab.telemetry.tables import Place, Variable
from pgaslab.telemetry.window import Window
from pgaslab.units import format_size

Gather = Callable[[bytes], list[bytes]]

_LINE = 64  # No two blocks share a cache line.
_UNCHECKED_BYTES = 4 << 20  # over all PEs: what may be taken between looks at the machine's memory
_HEADROOM = 48 << 20  # left for the interpreters
_KEPT_SCRATCH = 2 << 20  # To take its pages anew would cost many times what a collective does.
#: A reference that is dead from the start.
_NO_MEMORY = weakref.ref(set[int]())
_OFFER = struct.Struct("qI")


@dataclass
class _Block:
    offset: int
    nbytes: int
    span: int
    itemsize: int
    #: The bytes that are this PE's: of a shared array, only its own part.
    own: int
    row: int
    memory: weakref.ref[Any]
    freed: bool = False
    #: The id of the block that this is a part of, if any.
    whole: int = 0
    #: Of a block that is divided: its parts' ids, and the offsets of the core's blocks for it.
    parts: list[int] = field(default_factory=list)
    pieces: list[int] = field(default_factory=list)


class Heap:
    """This PE's side of the symmetric heap."""

    def __init__(self, segment: Segment, window: Window, fd: int) -> None:
        self._segment, self._window, self._fd = segment, window, fd
        self._limit = int(segment.header["heap_bytes"])
        self._neighbours = int(np.count_nonzero(segment.header["windows"]))
        self._blocks: dict[int, _Block] = {}
        self._baselines = Baselines(window, int(segment.header["npes"]))
        #: The blocks that this PE no longer refers to.
        self.dropped: set[int] = set()
        self._used = self._unchecked = self._rows = 0
        self._spare_rows: list[int] = []
        # A reclaimed block keeps its row until the next run, so that its events keep their name.
        self._dead_rows: list[int] = []
        #: The names that lines have given to allocations in this run.
        self.new_names: set[str] = set()
        #: The newest allocation that C has given each name to.
        self.c_names: dict[str, int] = {}
        self.next_id = 1
        #: Gives those of some blocks to which this PE knows of a pointer in any other memory.
        self.pointed_to: Callable[[set[int]], set[int]] = lambda garbage: set()

    @property
    def in_use(self) -> bool:
        return bool(self._blocks)

    @property
    def count(self) -> int:
        return len(self._blocks)

    def allocate(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: tuple[int, ...],
        align: int | None,
        fill: Any = None,
        layout: layouts.Layout | None = None,
        name: str = "",
        spare: Set[int] = frozenset(),
        scrub: bool = False,
        red_zone: int = 0,
    ) -> NDArray[Any]:
        """Allocate a dense array on every PE. `fill` is its value, or a function that sets it.

        For a shared array of some `layout`, each PE takes memory only for its own part. By default
        the user's line names the array. The garbage in `spare` is kept unless memory is short.
        With `scrub` it starts as zeros, though to the checker only `fill` initialises it.
        At least `red_zone` unused bytes follow the array.
        """
        start, count = core.now(), math.prod(shape)
        nbytes = count * dtype.itemsize
        need, digest = nbytes * self._neighbours, 0
        if layout is not None:
            count, need = layout.size, min(need, layout.size * dtype.itemsize)
            digest = zlib.crc32(repr(layout).encode()) or 1

        def gather(data: bytes) -> list[bytes]:
            return core.world_group.allgather(
                Op.ALLOC, data, count=count % 2**64, dtype=dtype, align=align or 0, digest=digest
            )

        span = max(-(-(nbytes + red_zone) // _LINE), 1) * _LINE
        # An exposed heap has no addresses to spare for gaps.
        huge = span >= records.HUGE_PAGE and not self._segment.exposed
        boundary = max(align or 0, records.HUGE_PAGE if huge else _LINE)
        self.give_back(self.garbage(gather) - spare)
        offset, id, lack = self._agree(gather, nbytes, need, span, boundary)
        if lack:
            gc.collect()
            self.reclaim(gather)
            offset, id, lack = self._agree(gather, nbytes, need, span, boundary)
        if lack:
            raise MemoryError(f"cannot allocate {format_size(nbytes)} on each PE: {lack}")
        unnamed = Variable(name, id, offset, dtype, shape, strides, layout)
        named, place = self._name(unnamed, nbytes)
        array = np.ndarray(shape, dtype, self._enter(named, place, nbytes, span), 0, strides)
        if not self._blocks[id].own:
            span = _LINE
        committed = self._window.mapping.commit(self._window.heap_offset + offset, span)
        if committed and scrub:
            array.fill(0)
        if committed and callable(fill):
            fill(array)
        elif committed and fill is not None:
            np.copyto(array, fill, casting="unsafe")
        if committed and self._window.state["traced"]:
            self._take_baseline(id)
        # Nobody may put into the array before its owner has filled it.
        if any(gather(b"" if committed else b"!")):
            del array
            self.reclaim(gather)
            raise MemoryError(f"the machine refused {format_size(nbytes)} for each PE's array")
        # Code that has no hooks could write it unseen.
        blank = fill is None and not c_names.caller_is_unobserved()
        core.emit_allocation(offset, nbytes, blank, self._window.pe)
        if blank:
            emit_padding(named.dtype, offset, self._window.pe, nbytes)
        core.emit_barrier(Op.ALLOC)
        core.record_call(Op.ALLOC, start, id, nbytes)
        return array

    def _agree(
        self, gather: Gather, nbytes: int, need: int, span: int, align: int
    ) -> tuple[int, int, str]:
        """Find an offset and an id that suit every PE, or else what one of them lacks."""
        lack, lowest = self._lack(nbytes, need, span, align), 0
        while True:
            offset = -1 if lack else core.find_room(lowest, span, align)
            if offset < 0 and not lack:
                lack = (
                    "the heap has no gap that large between its arrays, counting freed ones that "
                    "still have views. `del` some, or start with a larger --heap."
                )
            replies = gather(_OFFER.pack(offset, self.next_id) + lack.encode())
            if reason := next((r[_OFFER.size :] for r in replies if r[_OFFER.size :]), None):
                return -1, 0, reason.decode()
            offsets, ids = zip(*map(_OFFER.unpack, replies), strict=True)
            lowest = max(offsets)
            if lowest == min(offsets):
                return lowest, max(ids), ""

    def _lack(self, nbytes: int, need: int, span: int, align: int) -> str:
        """Say what stands in the way of `nbytes` here and `need` on the host, if anything."""
        if len(self._blocks) >= records.MAX_ALLOCATIONS:
            return (
                f"a heap holds at most {records.MAX_ALLOCATIONS} arrays. Join some, or free them."
            )
        self._unchecked += need
        # The default heap is all of the machine's memory, and a larger --heap would be no cure.
        if self._used + nbytes > self._limit and self._limit != machine.total_memory():
            return (
                f"the heap holds {format_size(self._limit)}, and {format_size(self._used)} of it "
                f"is in use. Free or `del` arrays, or start with a larger --heap.{limits.note()}"
            )
        if self._unchecked < _UNCHECKED_BYTES:
            return ""
        limit = machine.memory_limit()
        room = max(machine.available_memory() - _HEADROOM - need // 100, 0)
        owner = f"the container (limit {format_size(limit)})" if limit else "the machine"
        if (in_file := room_in_file(self._fd)) is not None and in_file - _HEADROOM // 4 < room:
            room, owner = max(in_file - _HEADROOM // 4, 0), "POSIX shared memory"
        offset = core.find_room(0, span, align) if nbytes <= self._limit else -1
        if need > room and offset >= 0:
            room += self._neighbours * self._segment.kept_bytes(self._window.heap_offset + offset)
        if need <= room:
            self._unchecked = 0
            return ""
        return (
            f"that is {format_size(need)} in all, and {owner} has {format_size(room)} to spare. "
            "Use smaller arrays or fewer PEs, or `del` arrays that you no longer need."
        )

    def _enter(self, array: Variable, place: Place | None, nbytes: int, span: int) -> Any:
        """Enter a block in the core's table, in ours and in the catalogue, and give its bytes."""
        id, offset = array.allocation, array.offset
        itemsize, own = max(array.dtype.itemsize, 1), nbytes
        if array.layout is not None:
            own = layouts.affinity_size(array.layout, self._window.pe) * array.dtype.itemsize
        memory = core.add_block(offset, nbytes, span, itemsize, id)
        self.next_id, self._used = id + 1, self._used + nbytes
        row = self._new_row()
        self._blocks[id] = _Block(offset, nbytes, span, itemsize, own, row, self._watch(memory, id))
        write_allocation(self._window, row, array, nbytes, place)
        return memory

    def _new_row(self) -> int:
        if not self._spare_rows and self._rows < records.MAX_ALLOCATIONS:
            self._spare_rows, self._rows = [self._rows], self._rows + 1
        return (self._spare_rows or self._dead_rows).pop()

    def _name(self, array: Variable, nbytes: int) -> tuple[Variable, Place | None]:
        """Name an allocation after the line that is making it."""
        if core.return_address():
            array, place = c_names.name_allocation(array, nbytes)
            self.c_names[array.name] = array.allocation
            return array, place
        frame = frames.user_frame()
        place = Place(frame.f_code.co_filename, frame.f_lineno) if frame else None
        nameless = str(place or f"array {array.allocation}")
        name = (array.name or frames.current_call(frame)[1] or nameless)[:80]
        self.new_names.add(name)
        return replace(array, name=name), place

    def open_up(self, array: NDArray[Any]) -> tuple[int, int]:
        """Unlist an allocation, to be filled with parts and pieces. Give its id and its span."""
        id = self.identify(array, "the array")
        whole = self._blocks[id]
        unlisted = Variable("(static data)", id, whole.offset, array.dtype, array.shape, (1,))
        write_allocation(self._window, whole.row, unlisted, whole.nbytes, None)
        write_life(self._window, whole.row, Life.RECLAIMED)
        self._baselines.drop(id)
        core.remove_block(whole.offset)
        core.emit_allocation(whole.offset, whole.nbytes, False, self._window.pe)
        return id, whole.span

    def add_piece(self, id: int, within: int, nbytes: int, span: int) -> None:
        """Enter some nameless bytes of an opened block in the core's table."""
        whole = self._blocks[id]
        core.add_block(whole.offset + within, nbytes, span, 1, id)
        whole.pieces.append(whole.offset + within)

    def add_part(
        self, whole_id: int, part: Variable, place: Place | None, span: int, changes: bool
    ) -> int:
        """Make an allocation that lasts as long as the opened block that its offset counts from."""
        whole, id, itemsize = self._blocks[whole_id], self.next_id, part.dtype.itemsize
        offset, nbytes = whole.offset + part.offset, math.prod(part.shape) * itemsize
        core.add_block(offset, nbytes, span, itemsize, id)
        whole.pieces.append(offset)
        whole.parts.append(id)
        self.next_id, row = id + 1, self._new_row()
        self._blocks[id] = _Block(
            offset, nbytes, nbytes, itemsize, nbytes, row, _NO_MEMORY, whole=whole_id
        )
        part = replace(part, allocation=id, offset=offset)
        write_allocation(self._window, row, part, nbytes, place)
        if changes and self._window.state["traced"] and not self._baselines.half_full:
            self._take_baseline(id)
        return id

    def _join(self, id: int) -> None:
        """Undo `open_up`."""
        whole = self._blocks[id]
        if not whole.pieces:
            return
        while whole.pieces:
            core.remove_block(whole.pieces.pop())
        core.add_block(whole.offset, whole.nbytes, whole.span, whole.itemsize, id)
        while whole.parts:
            self._baselines.drop(whole.parts[-1])
            self._dead_rows.append(self._blocks.pop(whole.parts.pop()).row)
            write_life(self._window, self._dead_rows[-1], Life.RECLAIMED)

    def is_live(self, id: int) -> bool:
        return id in self._blocks and not self._blocks[id].freed

    def assume_written(self) -> None:
        """Tell the checker that anything may have been written without its knowing."""
        for block in self._blocks.values():
            core.emit_allocation(block.offset, block.nbytes, False, self._window.pe)

    def _take_baseline(self, id: int) -> None:
        block = self._blocks[id]
        self._baselines.take(id, block.offset, block.nbytes, block.itemsize, block.own)

    def _watch(self, memory: Any, id: int) -> weakref.ref[Any]:
        # The finaliser only marks the block: it runs at no time that the PEs have in common.
        return weakref.ref(memory, lambda _: self.dropped.add(id))

    def hold(self, id: int) -> Any:
        """Give a block's bytes, which keep it alive, even if this PE had dropped it; or None."""
        if (block := self._blocks.get(id)) is None:
            return None
        if (memory := block.memory()) is None:
            memory = core.own_bytes(records.HEAP_START + block.offset, block.nbytes)
            block.memory = self._watch(memory, id)
            self.dropped.discard(id)
        return memory

    @contextmanager
    def scratch(self, like: NDArray[Any], user: str) -> Iterator[NDArray[Any]]:
        """Lend `user` an array in C order that other PEs can reach, though they make none."""
        span = max(-(-like.nbytes // _LINE), 1) * _LINE
        # Beyond the heap's limit if there is room, where no other thread's allocation will go.
        offset = max(core.find_room(lowest, span, _LINE) for lowest in (self._limit, 0))
        mapping, start = self._window.mapping, self._window.heap_offset + offset
        lack = MemoryError(
            f"{user} needs {format_size(span)} more of the heap for a copy. "
            "Free or `del` arrays, or start with a larger --heap."
        )
        if offset < 0:
            raise lack
        # Before the commit, during which another thread may look for room.
        memory = core.add_block(offset, like.nbytes, span, 1, 0)
        try:
            if not mapping.commit(start, span):
                raise lack
            yield np.ndarray(like.shape, like.dtype, memory)
        finally:
            if span > _KEPT_SCRATCH:
                self._segment.release(start, span)
            core.remove_block(offset)

    def identify(self, array: NDArray[Any], name: str) -> int:
        """Give the id of the live allocation that `array` is the whole of."""
        found = core.locate(array)
        if found is None:
            raise ValueError(f"{name} is not symmetric, so there is nothing in the heap to free")
        id = self._blocks[found[0]].whole or found[0]
        block = self._blocks[id]
        if block.freed:
            raise KeyError(f"{name} has been freed already")
        if found[1] != block.offset or array.nbytes != block.nbytes:
            raise ValueError(f"{name} is a part of an allocation: pass the whole array")
        return id

    def free(self, id: int) -> None:
        """Free a block on every PE. Its memory goes now, its addresses once it has no views."""
        start, block = core.now(), self._blocks[id]
        core.runtime_quiet(every_context=True)
        core.world_group.allgather(Op.FREE, b"", allocation=id)
        core.emit_barrier(Op.FREE)
        self._join(id)
        core.free_block(block.offset)
        self._end(id, block, Life.FREED)
        self._segment.release(self._window.heap_offset + block.offset, block.span)
        core.record_call(Op.FREE, start, id, block.nbytes)

    def _end(self, id: int, block: _Block, life: Life) -> None:
        self._baselines.drop(id)
        write_life(self._window, block.row, life)
        self._used -= 0 if block.freed else block.nbytes
        block.freed = True

    def reclaim(self, gather: Gather) -> None:
        self.give_back(self.garbage(gather))

    def garbage(self, gather: Gather) -> set[int]:
        """Find the blocks that no PE refers to any more, and no live memory points to."""

        def union(ids: set[int]) -> set[int]:
            joined = b"".join(gather(struct.pack(f"{len(ids)}I", *ids)))
            return set(memoryview(joined).cast("I"))

        # No delayed transfer, on any context, may land in a block's next life.
        core.runtime_quiet(every_context=True)
        dropped = self.dropped.copy()
        garbage = union(dropped)
        held = {id for id in garbage - dropped if id in self._blocks}
        # A block that is kept may point to others in its turn.
        while garbage and (kept := union(garbage & held | self.pointed_to(garbage))):
            garbage -= kept
        return dropped & garbage

    def give_back(self, garbage: Set[int]) -> None:
        for id in garbage:
            block = self._remove(id)
            self._segment.release(self._window.heap_offset + block.offset, block.span)

    def take_over(
        self, id: int, name: str, shape: tuple[int], dtype: np.dtype[Any], layout: layouts.Layout
    ) -> NDArray[Any]:
        """Make a new shared array on the pages of garbage of its size that this run allocated.

        Every PE must do the same. They agreed on that block, so they need not agree on this one.
        """
        old = self._remove(id)
        array = Variable(name, self.next_id, old.offset, dtype, shape, (dtype.itemsize,), layout)
        memory = self._enter(*self._name(array, old.nbytes), old.nbytes, old.span)
        return np.ndarray(shape, dtype, memory, 0, array.strides)

    def _remove(self, id: int) -> _Block:
        self._join(id)
        block = self._blocks.pop(id)
        self.dropped.discard(id)
        core.remove_block(block.offset)
        self._end(id, block, Life.RECLAIMED)
        self._dead_rows.append(block.row)
        return block

    def forget_the_dead(self) -> None:
        """Clear the rows of blocks that were reclaimed in earlier runs."""
        for row in self._dead_rows:
            write_life(self._window, row, Life.UNUSED)
        self._spare_rows += self._dead_rows
        self._dead_rows = []

    def take_baselines(self) -> None:
        """As a run begins, copy the newest of the smaller arrays, if the run is traced."""
        self._baselines.begin_run()
        for id in reversed(self._blocks) if self._window.state["traced"] else ():
            if self._baselines.half_full:
                break
            if not (self._blocks[id].freed or self._blocks[id].pieces):
                self._take_baseline(id)

    def view(self, variable: Variable) -> NDArray[Any]:
        """View this PE's copy of a variable, keeping its block alive if the PE still holds it."""
        block = self._blocks.get(variable.allocation)
        if block is None or block.freed:
            raise NameError(
                f"{variable.name!r} has been freed: allocate it again before you use it"
            )
        if (memory := block.memory()) is None:
            return self._window.array(variable)
        within = variable.offset - block.offset
        return np.ndarray(variable.shape, variable.dtype, memory, within, variable.strides)


def emit_padding(dtype: np.dtype[Any], offset: int, pe: int, nbytes: int) -> None:
    """Tell the checker that some records' padding counts as written, since copies include it."""
    for gap in padding(dtype) if dtype.names and core.checking() else ():
        count = nbytes // dtype.itemsize
        core.emit_allocation(offset + gap.start, len(gap), False, pe, count, dtype.itemsize)
