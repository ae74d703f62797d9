"""The affinity map of a UPC shared array: one picture of the whole, coloured by owner."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.colours import pe_colour
from pgaslab.layouts import Layout
from pgaslab.records import READS, WRITES, Op, OpFlag, ops_with
from pgaslab.telemetry.findings import Finding
from pgaslab.telemetry.tables import Allocation
from pgaslab.units import counted, format_size
from pgaslab.views.chart import (
    GREY,
    SLATE,
    Axis,
    Columns,
    Frame,
    Key,
    Layer,
    ink_on,
    join,
    labels_on,
    round_ticks,
)
from pgaslab.views.charts import findings
from pgaslab.views.charts.accesses import (
    NOTHING_KNOWN,
    accesses_of,
    list_accessors,
    name_accessors,
)
from pgaslab.views.charts.cells import (
    MIXED,
    Viewport,
    accessors,
    extent,
    owners,
    probe_owners,
    viewport_on,
)
from pgaslab.views.charts.grid import Integers, rectangles
from pgaslab.views.charts.previews import layout_sliders, previewed
from pgaslab.views.charts.shades import format_values
from pgaslab.views.charts.shared_cells import (
    SharedCells,
    cell_table,
    element_names,
    pale,
    read_values,
)
from pgaslab.views.charts.words import name_shape, pe_keys
from pgaslab.views.source import Tables

MAX_CELLS = 4096
MAX_LABELS = 1024
#: With more threads than this, colours are hard to tell apart, and owners are named.
FEW_THREADS = 8
#: A bar for remote writes takes this share of a cell from its top, and one for reads its bottom.
BAR = 0.24

_TIPS = ("element", "thread", "phase", "offset", "value", "written by", "read by")
LAYERS = (
    Layer("owners", "boxes", tuple((tip, tip.replace(" ", "_")) for tip in _TIPS)),
    Layer("remote", "boxes"),
)


def draw_shared(tables: Tables, block: Allocation) -> Frame:
    """Draw a shared array that has elements."""
    array, focus, real = block.array, tables.focus, block.array.layout
    assert real is not None
    sliders = layout_sliders(real, dict(focus.sliders) if focus.subject == block.id else {})
    layout = previewed(real, int(sliders[0].at), sliders[1].at)
    preview = layout != real
    viewport = viewport_on(real, focus.zoom, min(MAX_CELLS, (1 << 24) // real.threads**2))
    owner = owners(layout, viewport)
    accesses = NOTHING_KNOWN if preview else accesses_of(tables, block)
    written, read = (
        accessors(array, viewport, owner, each) for each in (accesses.written, accesses.read)
    )
    index, values, known = read_values(tables, block, real, viewport)
    shared = SharedCells(
        array, layout, viewport, owner, index, values, known, written, read, accesses
    )

    notes = list(accesses.notes)
    if preview:
        notes = [f"This is a preview: {array.name} is really {_in_words(real)}. Nothing has run."]
    if viewport.binned:
        count = counted(viewport.grid.tall * viewport.grid.wide, "element")
        notes = [*notes, f"A cell is a bin of {count}, lit if any was touched. Zoom in for more."]
    if not block.live:
        notes = [*notes, "The array has been freed."]
    rows, columns = extent(real)
    boxes = _boxes(shared)
    cells, bars = _cells(shared, boxes), _bars(shared, boxes)
    layers = {"owners": cells, "remote": bars}
    with_values = len(index) <= MAX_LABELS and not viewport.binned
    # A low cell has room for one label, and colour alone does not tell many owners apart.
    with_values &= layout.threads <= FEW_THREADS or viewport.grid.rows <= 12
    labels = [_labels(shared, boxes, cells)] if with_values else []
    if layout.threads > FEW_THREADS:
        labels.append(_owner_labels(shared, boxes, with_values))
    if labels:
        layers["labels"] = join(*labels)
    size = format_size(real.size * array.dtype.itemsize)
    kind = "records" if array.dtype.names else array.dtype
    down = _ticks(viewport.top, viewport.grid.rows, 10) if rows > 1 else {}
    frame = Frame(
        title=f"{'Preview' if preview else 'Affinity'} of {array.name}",
        summary=f"Shared {name_shape(real.shape)} {kind} ({size}), {_in_words(layout)}. "
        + ("" if preview else _access_counts(tables, block)),
        table=lambda: cell_table(shared),
        layers=layers,
        x=Axis(
            f"{'index into' if len(real.shape) < 2 else 'column of'} {array.name} (elements)",
            -0.5,
            columns - 0.5,
            _ticks(viewport.left, viewport.grid.columns, 16 if columns < 10_000 else 7),
        ),
        y=Axis("row" if rows > 1 else "", rows - 0.5, -0.5, down),
        height=min(44 * rows + 46, 460),
        legend=_legend(shared, bars),
        notes=tuple(notes),
        sliders=sliders,
        subject=block.id,
    )

    def at_fault(finding: Finding) -> Columns:
        cells = accessors(array, viewport, owner, findings.stretches_of(finding, block.id))[0]
        return _merged(viewport, boxes, np.asarray(cells.any(axis=1, keepdims=True)))[0]

    return frame if preview else findings.marked(frame, tables.trace, at_fault)


def _merged(
    viewport: Viewport, boxes: Columns, marks: NDArray[np.bool_]
) -> tuple[Columns, Integers]:
    """Join the boxes of cells whose rows in `marks` are alike. Give each one's first cell too."""
    down, across = viewport.grid.shape
    _, row, last_row, column, last_column = rectangles(marks.reshape(1, down, across, -1))
    first, last = row * across + column, last_row * across + last_column
    ends = {"left": first, "top": first, "right": last, "bottom": last}
    return {side: boxes[side][cell] for side, cell in ends.items()}, first


def _in_words(layout: Layout) -> str:
    blocks = isinstance(layout.block, int) and layout.block > 1
    return layouts.describe(layout) + (f", in blocks of {layout.block:,}" if blocks else "")


def _access_counts(tables: Tables, block: Allocation) -> str:
    if tables.trace is None or not tables.trace.traced:
        return ""
    totals = tables.trace.totals
    totals = totals[totals["allocation"] == block.id]
    in_bulk = np.isin(totals["op"], ops_with(OpFlag.COLLECTIVE)) & (totals["op"] != Op.ALLOC)
    besides = "those of collectives and of NumPy" if in_bulk.any() else "NumPy's"
    totals = totals[np.isin(totals["op"], (*READS, *WRITES, Op.CACHE_HIT))]
    own = totals["pe"] == totals["peer"]
    local, remote = (int(totals["count"][which].sum()) for which in (own, ~own))
    run = "This run" if tables.trace.running else "The run"
    return f"{run} made {local:,} local and {remote:,} remote accesses to it, besides {besides}."


def _ticks(first: int, count: int, most: int) -> dict[float, str]:
    step = round_ticks(count, most).step
    return {float(at): f"{at:,}" for at in range(first + -first % step, first + count, step)}


def _boxes(shared: SharedCells) -> dict[str, NDArray[Any]]:
    top, bottom, left, right = (side - 0.5 for side in shared.viewport.bounds())
    # A few elements are set apart, so that neighbours with one owner can be counted.
    down, across = shared.viewport.grid.shape
    few = not shared.viewport.binned and across <= 128 and down <= 64
    x = across * 0.0012 if few else 0
    y = down * 0.0024 if few and down > 1 else 0
    return {"left": left + x, "right": right - x, "top": top + y, "bottom": bottom - y}


def _who(local: NDArray[np.bool_], remote: NDArray[np.bool_], nobody: str) -> NDArray[np.str_]:
    """Put each cell's accessors into words. Few cells differ, so each kind is worded once."""
    both = np.ascontiguousarray(np.hstack([local, remote]))
    _, first, which = np.unique(both.view(f"V{both.shape[1]}"), True, True)
    words = []
    for cell in first.tolist():
        parts = [
            name_accessors(list_accessors(marks[cell]), "thread")
            + (f" ({kind})" if marks[cell, :-1].any() else "")
            for marks, kind in ((local, "local"), (remote, "remote"))
            if marks[cell].any()
        ]
        words.append("; ".join(parts) or nobody)
    return np.array(words)[which.ravel()]


def _cells(shared: SharedCells, boxes: Columns) -> Columns:
    viewport, layout, owner = shared.viewport, shared.layout, shared.owner
    thread, phase, offset = layouts.locate(layout, shared.index)
    names = element_names(shared, shared.index)
    if viewport.binned:
        top, bottom, left, right = viewport.bounds()
        firsts = element_names(shared, top * viewport.columns + left)
        lasts = element_names(shared, (bottom - 1) * viewport.columns + right - 1)
        names = [f"{at}, of {a} to {b}" for at, a, b in zip(names, firsts, lasts, strict=True)]
    words = {
        "element": np.array(names),
        "thread": np.char.add(thread.astype(str), np.where(owner == MIXED, ", among others", "")),
        "phase": phase.astype(str),
        "offset": offset.astype(str),
        "value": np.where(shared.known, format_values(shared.values, 8), "not known"),
        "written_by": _who(*shared.written, shared.accesses.no_write),
        "read_by": _who(*shared.read, shared.accesses.no_read),
    }
    if not shared.banded:
        return {
            **boxes,
            **words,
            "colour": shared.colours(np.arange(len(owner)), _shown_owners(shared)),
        }
    # A bin of a row has a band for each owner, as tall as its share.
    (axis,), (_, _, left, right) = layouts.dealt_axes(layout), viewport.bounds()
    threads = np.arange(layout.threads)
    ends: tuple[Any, Any] = left[:, None], right[:, None]
    before, through = (layouts.held(replace(axis, extent=n), threads) for n in ends)
    share = (through - before) / (right - left)[:, None]
    cell, by = np.nonzero(share)
    bottom = share.cumsum(axis=1)[cell, by] - 0.5
    bands = {name: column[cell] for name, column in {**boxes, **words}.items()}
    return {
        **bands,
        "top": bottom - share[cell, by],
        "bottom": bottom,
        "colour": shared.colours(cell, by),
    }


def _shown_owners(shared: SharedCells) -> Integers:
    """Give the owner whose colour each cell has: in a bin of several, best one seen there.

    Neighbouring bins show their owners in turn, along the axes on which those change. A stripe for
    each owner in every bin would be too thin for the eye, and blend into grey.
    """
    layout, viewport = shared.layout, shared.viewport
    if MIXED not in shared.owner:
        return shared.owner
    cell = np.arange(len(shared.owner))
    present = np.zeros((len(cell), layout.threads), bool)
    present[cell, probe_owners(layout, viewport)] = True
    if shared.marked:
        seen = (shared.written[0] | shared.read[0])[:, :-1]
        # A remote thread's bar would be lost on its own colour.
        barred = (shared.written[1] | shared.read[1]).any(axis=1, keepdims=True)
        present = np.where(seen.any(axis=1, keepdims=True) & ~barred, seen, present)
    row, column = np.divmod(cell, viewport.grid.shape[1])
    down, across = (
        np.ptp(probe_owners(layout, viewport, along), axis=0) > 0 for along in ((1, 0), (0, 1))
    )
    turn = (row * down + column * across) % present.sum(axis=1)
    return np.asarray((present.cumsum(axis=1) > turn[:, None]).argmax(axis=1))


def _owner_labels(shared: SharedCells, boxes: Columns, above_values: bool) -> Columns:
    """Name the owner of each rectangle that has one, if those are few enough."""
    owned = shared.owner[:, None] == np.arange(shared.layout.threads)
    merged, first = _merged(shared.viewport, boxes, owned)
    if above_values:
        merged = {**merged, "bottom": merged["top"] + (boxes["bottom"] - boxes["top"])[first] / 3}
    thread = shared.owner[first]
    names = [f"thread {each}" for each in thread.tolist()]
    labels = labels_on({**merged, "colour": shared.colours(first, thread)}, names)
    return {
        name: column[: len(first) * (len(first) <= MAX_LABELS)] for name, column in labels.items()
    }


def _bars(shared: SharedCells, boxes: Columns) -> Columns:
    """Bars in a remote thread's colour: at a cell's top for a write, at its bottom for a read."""
    colours = np.array([*map(pe_colour, range(shared.read[1].shape[1] - 1)), SLATE])
    parts = []
    # A margin keeps a bar from running into the next cell, which often has its colour.
    margin = 0.0 if shared.viewport.binned else 0.08
    thick = BAR / 2 if shared.viewport.grid.rows == 1 else BAR - margin / 2
    for remote, start in (
        (shared.written[1], margin / 2),
        (shared.read[1], 1 - thick - margin / 2),
    ):
        (cell,) = np.nonzero(remote.any(axis=1))
        height = (boxes["bottom"] - boxes["top"])[cell]
        top = boxes["top"][cell] + start * height
        colour = np.where(remote[cell].sum(axis=1) > 1, SLATE, colours[remote[cell].argmax(axis=1)])
        inset = (boxes["right"] - boxes["left"])[cell] * 2 * margin
        sides = {"left": boxes["left"][cell] + inset, "right": boxes["right"][cell] - inset}
        parts.append({**sides, "top": top, "bottom": top + thick * height, "colour": colour})
    return join(*parts)


def _labels(shared: SharedCells, boxes: Columns, cells: Columns) -> Columns:
    return {
        "x": (boxes["left"] + boxes["right"]) / 2,
        "y": (boxes["top"] + boxes["bottom"]) / 2,
        "text": np.where(shared.known, format_values(shared.values, 3), ""),
        "colour": np.array([ink_on(colour) for colour in cells["colour"]], str),
        "width": boxes["right"] - boxes["left"],
        "height": (boxes["bottom"] - boxes["top"]) * (1 - BAR),
    }


def _legend(shared: SharedCells, bars: Columns) -> tuple[Key, ...]:
    keys = list(pe_keys(list(range(shared.layout.threads)), "thread"))
    if MIXED in shared.owner and not shared.banded:
        keys.append(
            Key("bins with several owners show them in turn", tuple(map(pe_colour, range(2))))
        )
    if shared.marked:
        words = f"bright: local access; pale: {shared.accesses.unmarked}"
        keys.append(Key(words, (pe_colour(0), pale(pe_colour(0)))))
    if len(bars["colour"]):
        keys.append(Key("bar: that thread's remote write (top) or read (bottom)", (GREY,), "line"))
    if SLATE in bars["colour"]:
        unknown = ", or an unknown one" if shared.written[1][:, -1].any() else ""
        keys.append(Key(f"several remote threads{unknown}", (SLATE,), "line"))
    return tuple(keys)
