"""The heaps: every PE's allocations, at their equal offsets, and the address equation."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgaslab.analysis.tables import heap_table
from pgaslab.colours import pe_colour
from pgaslab.telemetry.tables import Allocation
from pgaslab.units import counted, format_size
from pgaslab.views.chart import Axis, Chart, Columns, Frame, Layer, labels_on, note_if, tint
from pgaslab.views.charts.words import name_dtype, name_shape, pe_axis, rows_height
from pgaslab.views.narrowing import allocations_of
from pgaslab.views.source import Tables

MAX_BLOCKS = 24
MAX_BOXES = 2048
#: The elements of an array are ruled off if there are no more than this.
MAX_RULED = 32
GAP = 0.15
EQUATION = "addr_remote = heap_remote + (addr_local - heap_local)"


@dataclass(frozen=True)
class HeapRow:
    """Blocks in the order of their offsets, as each of `n` PEs has them.

    A flag may lie beside a gigabyte, so a block's width grows with the logarithm of its size.
    A block takes from `top` to `1 - top` of its PE's row.
    """

    blocks: tuple[Allocation, ...]
    n: int
    top: float = 0.1

    @property
    def widths(self) -> Any:
        return np.array([1 + math.log2(max(block.nbytes, 8) / 8) / 3 for block in self.blocks])

    @property
    def lefts(self) -> Any:
        return (self.widths + GAP).cumsum() - self.widths - GAP

    def boxes(self, strong: Collection[int], pe: int | None = None) -> Columns:
        """A box for each block and PE, pale unless the block is in `strong` and the PE is `pe`."""
        on, k = np.indices((self.n, len(self.blocks))).reshape(2, -1)
        blocks = [self.blocks[each] for each in k.tolist()]
        return {
            "left": self.lefts[k],
            "right": (self.lefts + self.widths)[k],
            "top": on + self.top,
            "bottom": on + 1 - self.top,
            "colour": [
                pe_colour(q) if block.id in strong and pe in (None, q) else tint(pe_colour(q))
                for q, block in zip(on.tolist(), blocks, strict=True)
            ],
            "array": [_describe(block) for block in blocks],
            "made": [str(block.place or "") for block in blocks],
            "pick": [block.array.name for block in blocks],
        }

    def rules(self) -> Columns:
        """Short lines between the elements of small arrays."""
        xs = [
            left + width * k / size
            for block, left, width in zip(self.blocks, self.lefts, self.widths, strict=True)
            if (size := math.prod(block.array.shape)) <= MAX_RULED
            for k in range(1, size)
        ]
        xs = xs if len(xs) * self.n <= MAX_BOXES else []
        floors = [pe + 1 - self.top for pe in range(self.n)]
        return {
            "xs": [[x, x] for x in xs for _ in floors],
            "ys": [[y - (1 - 2 * self.top) / 4, y] for _ in xs for y in floors],
            "colour": ["#ffffff"] * (len(xs) * self.n),
        }

    def x_axis(self) -> Axis:
        ticks = {x: f"{b.array.offset:,}" for x, b in zip(self.lefts, self.blocks, strict=True)}
        end = float(self.lefts[-1] + self.widths[-1])
        return Axis("offset into the heap (bytes; not to scale)", -end / 100, end * 1.01, ticks)


def lay_out(ranked: list[Allocation], n: int, top: float = 0.1) -> tuple[HeapRow, tuple[str, ...]]:
    """Lay out as many of the first of `ranked` as fit, with a note if that is not all."""
    shown = ranked[: min(MAX_BLOCKS, max(MAX_BOXES // n, 1))]
    note = f"This is a sample: {len(shown)} of {len(ranked):,} allocations."
    blocks = tuple(sorted(shown, key=lambda block: (block.array.offset, block.id)))
    return HeapRow(blocks, n, top), note_if(len(shown) < len(ranked), note)


def _describe(block: Allocation) -> str:
    array = block.array
    size = format_size(block.nbytes)
    return f"{array.name}: {name_shape(array.shape)} {name_dtype(array.dtype)} ({size})"


def draw(tables: Tables, choice: str | None) -> Frame:
    live, n = [block for block in tables.allocations if block.live], tables.n
    if not live:
        summary = "The heap is empty. Allocate in a %%spmd cell: x = shmem.zeros(8)"
        return Frame("Heap", summary, lambda: heap_table(live))
    picked = [block.id for block in live] if choice is None else allocations_of(tables, choice)
    ranked = sorted(live, key=lambda block: (block.id not in picked, -block.nbytes))
    heap_row, notes = lay_out(ranked, n)
    boxes = heap_row.boxes(picked, tables.focus.pe)
    local = (tables.focus.pe or 0) % n
    bases = _bases(tables, local)
    # The page evaluates the address equation for the element under the pointer.
    facts = [
        [b.array.name, b.array.offset, b.array.dtype.itemsize, b.array.shape, b.array.strides]
        for b in heap_row.blocks
    ]
    each = [[*fact, pe, local, bases[pe], bases[local]] for pe in range(n) for fact in facts]
    used = format_size(sum(block.nbytes for block in live))
    return Frame(
        "Heap",
        f"Each PE has {counted(len(live), 'allocation')}, of {used}, at the same offsets.",
        lambda: heap_table(live),
        {
            "blocks": {**boxes, "facts": each},
            "rules": heap_row.rules(),
            "labels": labels_on(boxes, list(boxes["pick"])),
        },
        x=heap_row.x_axis(),
        y=pe_axis(n),
        height=rows_height(n, 36, 90, 280),
        notes=notes,
        readout=_worked(ranked[0], local, (local + 1) % n, bases),
    )


def _bases(tables: Tables, local: int) -> list[int | None]:
    """The address at which PE `local` has each PE's heap, where that is known."""
    heaps = tables.trace.heaps if tables.trace is not None else {}
    mapped = heaps.get(local, (0, 0))[0]
    return [mapped + heaps[pe][1] if mapped and pe in heaps else None for pe in range(tables.n)]


def _worked(block: Allocation, local: int, remote: int, bases: list[int | None]) -> str:
    """The equation for a block's first element, in the words of `equation` in controls.js."""
    array, there, here = block.array, bases[remote], bases[local]
    element = array.name + (f"[{', '.join('0' * len(array.shape))}]" if array.shape else "")
    lines = [f"PE {local} finds {element} of PE {remote} at", EQUATION]
    if there is None or here is None:
        sums = [f"heap_remote + {array.offset:,}"]
    else:
        sums = [
            f"{there:#x} + ({here + array.offset:#x} - {here:#x})",
            f"{there:#x} + {array.offset:,} = {there + array.offset:#x}",
        ]
    return "\n".join(lines + [f"  = {each}" for each in sums])


TIPS = (("array", "array"), ("made at", "made"))
CHART = Chart(
    "heap",
    draw,
    (
        Layer("blocks", "boxes", TIPS, picks="variable", extra=("facts",)),
        Layer("rules", "lines", size=1),
        Layer("labels", "labels"),
    ),
    pe_rows=True,
)
