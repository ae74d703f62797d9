"""The shared arrays that operations give: their layouts, and the reuse of their memory.

Fresh pages cost more than the arithmetic that fills them. So the results that no thread refers to
any more are kept as *spares* for later ones, until the program allocates or the run ends.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pgaslab import core, layouts, runtime
from pgaslab.layouts import Layout
from pgaslab.records import Op
from pgaslab.telemetry.tables import Variable
from pgaslab.upc import _allocation, _arguments
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._whole import origins

#: The bytes on a thread from which a result is large. Few such are kept, but for any line's use.
_LARGE = 1 << 18
_LARGE_SPARES, _SMALL_SPARES, _REMEMBERED = 4, 64, 1024


def layout_like(model: Layout, shape: tuple[int, ...]) -> Layout:
    """Give the layout of the same kind for another shape. What is blocked stays blocked."""
    if shape == model.shape:
        return model
    if isinstance(model.block, int):
        is_blocked = model.block > 1 and model.block * model.threads >= model.size
        if is_blocked and math.prod(shape) != model.size:
            return _arguments.layout_of(shape, "*", None, None, model.threads)
        return replace(model, shape=shape)
    if len(shape) != len(model.shape):
        return _arguments.layout_of(shape, "*", None, None, model.threads)
    axes = layouts.dealt_axes(model)
    block = [
        "*" if axis.block * axis.grid >= axis.extent or axis.grid == 1 else axis.block
        for axis in axes
    ]
    return _arguments.layout_of(shape, block, model.grid, None, model.threads)


class _Result(NamedTuple):
    #: Stands for the expression that made it.
    site: bytes
    room: Variable
    nbytes: int


@dataclass
class _Pool:
    """One run's results by allocation, the newest last. It is the same on every thread."""

    run: int = -1
    results: dict[int, _Result] = field(default_factory=dict)
    #: The sizes of the large results that have needed fresh pages.
    sizes: set[int] = field(default_factory=set)
    #: Whether the results being made are only steps towards the user's.
    temporary: bool = False

    def spares(self, garbage: set[int]) -> dict[int, _Result]:
        """Choose the garbage to keep, the newest first."""
        ids = sorted(garbage & self.results.keys(), reverse=True)
        kept = [id for id in ids if core.holds_block(self.results[id].room.offset, id)]
        large = [id for id in kept if self.results[id].nbytes >= _LARGE][:_LARGE_SPARES]
        small = [id for id in kept if self.results[id].nbytes < _LARGE][:_SMALL_SPARES]
        return {id: self.results[id] for id in large + small}


_pool = _Pool()


@contextmanager
def temporaries() -> Iterator[None]:
    """The block's results are not what the line assigns, and do not take that variable's name."""
    before, _pool.temporary = _pool.temporary, True
    try:
        yield
    finally:
        _pool.temporary = before


def is_used_at_once() -> bool:
    """Tell whether the next result will be used up before the program can change any array."""
    return _pool.temporary or origins.current().is_used_at_once


def new(layout: Layout, dtype: Any, strict: bool = False) -> SharedArray:
    """Allocate an array for the caller to fill. The threads must have agreed on the arguments."""
    element, origin = _arguments.element_type(dtype), origins.current()
    if _pool.temporary:
        origin = replace(origin, variable="")
    if _pool.run != core.run_number():
        _pool.run, _pool.results, _pool.sizes = core.run_number(), {}, set()
    nbytes = layouts.largest_part(layout) * element.itemsize
    name, start = origin.variable or origin.text, core.now()
    site, spares = _agree_on_spares(origin)
    storage = _storage(site, spares, name, layout, element, nbytes, start)
    array = _allocation.array_on(storage, name, layout, strict)
    _pool.results[array._whole.room.allocation] = _Result(site, array._whole.room, nbytes)
    if len(_pool.results) > _REMEMBERED:
        del _pool.results[next(iter(_pool.results))]
    return array


def _agree_on_spares(origin: origins.Origin) -> tuple[bytes, dict[int, _Result]]:
    """Give thread 0's site, since threads may be on different lines, and the garbage to keep."""
    heap, site = runtime.current().heap, hash(origin).to_bytes(8, "little", signed=True)

    def gather(data: bytes) -> list[bytes]:
        nonlocal site
        parts = core.world_group.allgather(Op.ALLOC, site + data)
        site = parts[0][:8]
        return [part[8:] for part in parts]

    garbage = heap.garbage(gather)
    spares = _pool.spares(garbage)
    heap.give_back(garbage - spares.keys())
    return site, spares


def _storage(
    site: bytes,
    spares: dict[int, _Result],
    name: str,
    layout: Layout,
    dtype: np.dtype[Any],
    nbytes: int,
    start: int,
) -> Any:
    heap = runtime.current().heap
    shape = (nbytes // dtype.itemsize,)
    # A loop gets its own allocation back, and so adds nothing to the catalogue and the records.
    for id, spare in spares.items():
        if (spare.site, spare.room.layout, spare.room.dtype) == (site, layout, dtype):
            core.record_call(Op.ALLOC, start, id, nbytes)
            return np.ndarray(shape, dtype, heap.hold(id))
    if nbytes >= _LARGE:
        for id, spare in spares.items():
            if (
                spare.nbytes == nbytes
                and spare.room.layout
                and spare.room.layout.owner == layout.owner
            ):
                del _pool.results[id]
                storage = heap.take_over(id, name, shape, dtype, layout)
                core.record_call(Op.ALLOC, start, heap.next_id - 1, nbytes)
                return storage
        # Spares of other sizes are worth their memory only to a loop, which comes here again.
        if nbytes not in _pool.sizes:
            spares = {id: spare for id, spare in spares.items() if spare.nbytes < _LARGE}
        _pool.sizes.add(nbytes)
    return heap.allocate(shape, dtype, (dtype.itemsize,), None, None, layout, name, spares.keys())
