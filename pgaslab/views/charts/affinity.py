"""The affinity map: each PE's copy of an array, and who wrote and read which elements."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.colours import pe_colour
from pgaslab.host.binding import describe_binding, describe_bindings
from pgaslab.records import READS, WRITES, Op, OpFlag, ops_with
from pgaslab.telemetry.findings import Finding
from pgaslab.telemetry.tables import Allocation, Variable
from pgaslab.units import counted, format_size
from pgaslab.views.chart import (
    GREY,
    SLATE,
    Alert,
    Axis,
    Chart,
    Columns,
    Frame,
    Key,
    Layer,
    join,
    labels_on,
)
from pgaslab.views.charts import findings
from pgaslab.views.charts.accesses import Accesses, accesses_of, list_accessors, name_accessors
from pgaslab.views.charts.grid import Grid, Integers, cut, memory_order, pick, rectangles, touched
from pgaslab.views.charts.owners import LAYERS, draw_shared
from pgaslab.views.charts.shades import RAMP, format_values, shade
from pgaslab.views.charts.tiles import READ, VALUES, WRITTEN, Tiles
from pgaslab.views.charts.words import name_dtype, name_elements, name_shape, pe_keys, quote
from pgaslab.views.source import Tables

#: Limits for all PEs together, which keep a frame quick to make, send and draw.
MAX_CELLS = 6144
MAX_LABELS = 1024
MAX_MARKS = 4096
MAX_SAMPLES = 1 << 18

#: A cell that more PEs than this have touched is plain, not striped.
MAX_STRIPES = 8
LANE_ALPHA = 0.14

FIELDS = ["pe", "index", "elements", "value", "written_by", "read_by"]


@dataclass(frozen=True)
class ArrayCells:
    """What is known of each cell. `values` is [pe, cell], or None if the heap no longer has
    them; `written` and `read` are as `touched` gives them."""

    grid: Grid
    positions: Integers
    values: NDArray[Any] | None
    written: NDArray[np.bool_]
    read: NDArray[np.bool_]
    accesses: Accesses
    notes: tuple[str, ...]


def find(tables: Tables, name: str | None) -> tuple[Allocation, Variable] | None:
    """The array called `name`. Without one: an array that the checker found a mistake on, else
    that of the most bytes moved, else the newest that was touched, else the newest."""
    blocks = {block.id: block for block in tables.allocations}
    if name is not None:
        named = [tables.variable(name), *(b.array for b in blocks.values() if b.array.name == name)]
        known = [array for array in named if array is not None and array.allocation in blocks]
        # In a run that allocates the name again, the namespaces still have the old block.
        array = max(known, key=lambda array: array.allocation, default=None)
        return None if array is None else (blocks[array.allocation], array)
    for finding in findings.findings_of(tables.trace):
        if finding._stretches and (block := blocks.get(finding._stretches[0].allocation)):
            return block, block.array
    moved, used = dict.fromkeys(blocks, 0), set()
    if tables.trace is not None:
        totals, marks = tables.trace.totals, tables.trace.marks
        totals = totals[np.isin(totals["op"], READS + WRITES)]
        if marks is not None:
            used = set(marks.bitmaps["allocation"][marks.bitmaps["bits"] > 0].tolist())
        for key, nbytes in totals[["allocation", "nbytes"]].tolist():
            moved[key] = moved.get(key, 0) + nbytes
    candidates = [block for block in blocks.values() if block.live or moved[block.id]]
    block = max(
        candidates,
        key=lambda b: (moved[b.id], b.live, b.nbytes > 8, b.id in used, b.id),
        default=None,
    )
    return None if block is None else (block, block.array)


def cells_of(tables: Tables, block: Allocation, array: Variable) -> ArrayCells:
    """Cut an array into cells, and look up each one's value and the PEs that accessed it."""
    notes = []
    if memory_order(array) is None or array.dtype != block.array.dtype:
        notes.append(f"{array.name} is a view of {block.array.name}, which is shown whole.")
        array = block.array
    sample = tables.sample(block.id, MAX_SAMPLES // tables.n) if block.live else None
    cells = max(MAX_CELLS // tables.n, 16)
    if sample is not None and sample.step > 1:
        cells = max(1, min(cells, math.prod(array.shape) // sample.step // 2))
    grid = cut(array, array.offset - block.array.offset, cells)
    picked = None if sample is None else pick(grid, sample)
    if picked is None:
        top, _, left, _ = grid.bounds(*np.indices(grid.shape).reshape(2, -1))
        positions, values = top * grid.columns + left, None
        notes.append("Its values were not sampled." if block.live else "The array has been freed.")
    else:
        positions, values = picked
    if grid.tall * grid.wide > 1:
        notes.append(
            f"This is a sample: a cell stands for {counted(grid.tall * grid.wide, 'element')}. "
            "It has the value of one, and is marked if any was touched."
        )

    accesses = accesses_of(tables, block)
    written, read = (touched(grid, each, tables.n) for each in (accesses.written, accesses.read))
    # A small pane shows only the first note, which must be any warning.
    notes = sorted([*notes, *accesses.notes], key=lambda note: not isinstance(note, Alert))
    return ArrayCells(grid, positions, values, written, read, accesses, tuple(notes))


def draw(tables: Tables, choice: str | None) -> Frame:
    choices = tuple(dict.fromkeys(block.array.name for block in tables.allocations if block.live))
    empty = Frame("Affinity", "", lambda: pd.DataFrame(columns=FIELDS), choices=choices)
    found = find(tables, choice)
    if found is None:
        what = "no symmetric array" if choice is None else f"no array called {choice}"
        cure = f"Make one in a %%spmd cell: {choice or 'x'} = shmem.zeros(8)"
        return replace(empty, summary=f"The heap has {what} yet. {cure}")
    block, array = found
    if 0 in array.shape or not array.dtype.itemsize:
        return replace(empty, summary=f"{array.name} has no elements.")

    if block.array.layout is not None:
        named = replace(block, array=array) if array.layout else block
        return replace(draw_shared(tables, named), choices=choices)

    chart = cells_of(tables, block, array)
    array = chart.grid.variable
    tiles = Tiles(chart.grid, tables.n)
    shades = None if chart.values is None else shade(chart.values)
    cells = _cells(tables, chart, tiles, None if shades is None else shades.colours.ravel())
    written = _marks(tables, tiles, chart.written, WRITTEN, WRITES + ops_with(OpFlag.COMBINES))
    read = _marks(tables, tiles, chart.read, READ, READS)
    labels = [tiles.headings(), *_empty_lanes(chart, tiles)]
    if chart.values is not None and chart.values.size <= MAX_LABELS:
        labels.append(labels_on(cells, format_values(chart.values, 3)))
    for marks, verb in ((written, "written"), (read, "read")):
        if len(marks["by"]) <= MAX_LABELS:
            wide = tiles.stacked & ((marks["right"] - marks["left"]) * 7 >= tiles.grid.columns)
            words = zip(marks["by"], wide, strict=True)
            labels.append(labels_on(marks, [f"{verb} by {by}" if w else by for by, w in words]))
    (accessors,) = np.nonzero((chart.written | chart.read)[..., :-1].any(axis=(0, 1, 2)))
    legend = (shades.legend if shades else ()) + pe_keys(accessors.tolist())
    if SLATE in written["colour"] or SLATE in read["colour"]:
        unknown = chart.written[..., -1].any()
        legend += (Key("several PEs, or an unknown one" if unknown else "several PEs", (SLATE,)),)
    if chart.written.any() or chart.read.any():
        legend += (Key(chart.accesses.unmarked, (GREY,), alpha=LANE_ALPHA),)
    size = format_size(math.prod(array.shape) * array.dtype.itemsize)
    frame = Frame(
        title=f"Affinity of {array.name}",
        summary=f"Each PE has {name_shape(array.shape)} {name_dtype(array.dtype)} ({size}). "
        + _access_counts(tables, block),
        table=lambda: _table(chart),
        layers={
            "lanes": tiles.lanes(),
            "values": cells,
            "written": written,
            "read": read,
            "labels": join(*labels),
        },
        x=tiles.x_axis(),
        y=_seated(tiles, tables),
        height=tiles.height,
        legend=legend,
        notes=chart.notes + _seating(tiles, tables),
        choices=choices,
    )

    def at_fault(finding: Finding) -> Columns:
        marks = touched(chart.grid, findings.stretches_of(finding, block.id), tables.n)
        on, row, last_row, first, last = rectangles(marks)
        return tiles.boxes(VALUES, on, (row, first), (last_row, last))

    return findings.marked(frame, tables.trace, at_fault)


def _empty_lanes(chart: ArrayCells, tiles: Tiles) -> Iterator[Columns]:
    """Say in each lane with no marks what could not be seen, or it would pass for no access."""
    for lane, marks, words in (
        (WRITTEN, chart.written, chart.accesses.no_write),
        (READ, chart.read, chart.accesses.no_read),
    ):
        (pe,) = np.nonzero(~marks.any(axis=(1, 2, 3)))
        (down, across), zero = chart.grid.shape, np.zeros_like(pe)
        boxes = tiles.boxes(lane, pe, (zero, zero), (zero + down - 1, zero + across - 1))
        grey = np.full(len(pe), GREY)
        text = [words if tiles.stacked else words.partition(";")[0]] * len(pe)
        yield {**labels_on({**boxes, "colour": grey}, text), "colour": grey}


def _locations(tables: Tables) -> list[str]:
    named = [f"PE {pe}: {describe_binding(binding)}" for pe, binding in enumerate(tables.bindings)]
    return named or [f"PE {pe}" for pe in range(tables.n)]


def _bindings_fit(tiles: Tiles, tables: Tables) -> bool:
    """Whether the PEs' hosts or cores differ, and each has a row of its own to say where."""
    rows = len(tiles.y_axis().ticks)
    return len(set(tables.bindings)) > 1 and rows == tables.n


def _seated(tiles: Tiles, tables: Tables) -> Axis:
    axis = tiles.y_axis()
    if not _bindings_fit(tiles, tables):
        return axis
    return replace(axis, ticks=dict(zip(axis.ticks, _locations(tables), strict=True)))


def _seating(tiles: Tiles, tables: Tables) -> tuple[str, ...]:
    return (
        (describe_bindings(tables.bindings),)
        if tables.bindings and not _bindings_fit(tiles, tables)
        else ()
    )


def _totals(tables: Tables, allocation: int, ops: tuple[Op, ...]) -> NDArray[np.void]:
    assert tables.trace is not None
    totals = tables.trace.totals
    return totals[(totals["allocation"] == allocation) & np.isin(totals["op"], ops)]  # type: ignore[no-any-return]


def _access_counts(tables: Tables, block: Allocation) -> str:
    if tables.trace is None or not tables.trace.traced:
        return ""
    writes, reads = (int(_totals(tables, block.id, ops)["count"].sum()) for ops in (WRITES, READS))
    run = "This run" if tables.trace.running else "The run"
    if not writes + reads:
        return f"{run} made no put, get or atomic on it."
    counts = f"{counted(writes, 'write')} and {counted(reads, 'read')}"
    return f"{run} made {counts} of it by put, get or atomic."


def _names(grid: Grid, positions: Integers) -> list[str]:
    return name_elements(grid.variable.name, grid.indices(positions))


def _cells(
    tables: Tables, chart: ArrayCells, tiles: Tiles, colours: NDArray[np.str_] | None
) -> Columns:
    pe, row, column = np.indices((tiles.n, *chart.grid.shape)).reshape(3, -1)
    return {
        **tiles.boxes(VALUES, pe, (row, column), (row, column)),
        "colour": np.full(len(pe), RAMP[0]) if colours is None else colours,
        "element": _names(chart.grid, chart.positions) * tiles.n,
        "on": np.array(_locations(tables))[pe].tolist(),
        "value": ["not known"] * len(pe)
        if chart.values is None
        else format_values(chart.values, 8),
    }


def _marks(
    tables: Tables, tiles: Tiles, marks: NDArray[np.bool_], lane: int, ops: tuple[Op, ...]
) -> Columns:
    """A box for each rectangle that the same PEs touched, with a stripe for each PE."""
    grid = tiles.grid
    on, row, last_row, first, last = rectangles(marks)
    accessors = marks[on, row, first]
    counts = accessors.sum(axis=1)
    unstriped = counts > (MAX_STRIPES if counts.sum() <= MAX_MARKS else 1)
    rank = accessors.cumsum(axis=1) - 1
    rectangle, by = np.nonzero(accessors & (~unstriped[:, None] | (rank == 0)))
    many = unstriped[rectangle]
    on, row, last_row, first, last = (each[rectangle] for each in (on, row, last_row, first, last))

    boxes = tiles.boxes(lane, on, (row, first), (last_row, last))
    share = (boxes["bottom"] - boxes["top"]) / np.where(many, 1, counts[rectangle])
    boxes["top"] = boxes["top"] + share * rank[rectangle, by]
    boxes["bottom"] = boxes["top"] + share
    top, _, left, _ = grid.bounds(row, first)
    _, bottom, _, right = grid.bounds(last_row, last)
    begins = _names(grid, top * grid.columns + left)
    ends = _names(grid, (bottom - 1) * grid.columns + right - 1)
    lines: dict[tuple[int, int], dict[tuple[int, int], None]] = {}
    if len(rectangle):
        totals = _totals(tables, grid.variable.allocation, ops)
        for pe, peer, file, line in totals[["pe", "peer", "file", "line"]].tolist():
            lines.setdefault((pe, pe if peer < 0 else peer), {})[file, line] = None
    quotes = {place: quote(tables, *place) for place in set().union(*lines.values())}
    return {
        **boxes,
        "colour": np.where(many, SLATE, np.array([*map(pe_colour, range(tiles.n)), SLATE])[by]),
        "elements": [a if a == b else f"{a} to {b}" for a, b in zip(begins, ends, strict=True)],
        "on": np.array(_locations(tables))[on].tolist(),
        "by": [
            name_accessors(list_accessors(accessors[k])) if several or pe == tiles.n else f"PE {pe}"
            for k, pe, several in zip(rectangle.tolist(), by.tolist(), many.tolist(), strict=True)
        ],
        "lines": [
            "; ".join(quotes[place] for place in list(lines.get(pair, ()))[:3])
            for pair in zip(by.tolist(), on.tolist(), strict=True)
        ],
    }


def _table(chart: ArrayCells) -> pd.DataFrame:
    grid, n = chart.grid, len(chart.written)
    indices = [at[0] if len(at) == 1 else at for at in grid.indices(chart.positions)]
    top, bottom, left, right = grid.bounds(*np.indices(grid.shape).reshape(2, -1))
    written, read = (
        [tuple(list_accessors(cell)) for cell in marks.reshape(-1, n + 1)]
        for marks in (chart.written, chart.read)
    )
    columns = (
        np.repeat(np.arange(n), len(indices)),
        indices * n,
        np.tile((bottom - top) * (right - left), n),
        None if chart.values is None else chart.values.ravel().tolist(),
        written,
        read,
    )
    return pd.DataFrame(dict(zip(FIELDS, columns, strict=True)))


def _mark_layer(name: str) -> Layer:
    tips = (("elements", "elements"), ("on", "on"), (f"{name} by", "by"), ("from", "lines"))
    return Layer(name, "boxes", tips)


CHART = Chart(
    "affinity",
    draw,
    (
        Layer("lanes", "boxes", alpha=LANE_ALPHA),
        Layer("values", "boxes", (("element", "element"), ("on", "on"), ("value", "value"))),
        _mark_layer("written"),
        _mark_layer("read"),
        *LAYERS,
        Layer("labels", "labels"),
        *findings.LAYERS,
    ),
    wide=True,
)
