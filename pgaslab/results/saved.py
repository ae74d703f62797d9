"""A `Run` in a file.

Each column of the tables of calls is an array of its own. `run` is JSON text with all
the rest, and `block` has the bytes of the arrays that it mentions. A table's `op` is an index into
the manifest's list of names, so the file does not depend on how `records.Op` is numbered.
"""

from __future__ import annotations

import json
import os
from dataclasses import replace
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.latency import curve_of
from pgaslab.records import MAX_PES, READS, WRITES, Op
from pgaslab.storage import archive
from pgaslab.storage.codec import Decoder, Encoder
from pgaslab.telemetry.tables import (
    BITMAPS,
    DELIVERIES,
    EVENTS,
    EXCERPTS,
    PHASES,
    TOTALS,
    Marks,
    Trace,
)

RUN = archive.FileKind("run", version=2, max_bytes=4 << 30)
_TABLES = {"events": EVENTS, "phases": PHASES, "totals": TOTALS, "deliveries": DELIVERIES}
_OPS = {op.name.lower(): op for op in Op}


class _Run(Protocol):
    """The fields of the dataclass `Run` that need more than its declared types to be saved."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def values(self) -> list[Any]: ...
    @property
    def stdout(self) -> list[str]: ...
    @property
    def stderr(self) -> list[str]: ...
    @property
    def _trace(self) -> Trace: ...


_R = TypeVar("_R", bound=_Run)


class UnknownOperation(ValueError):
    """The file records an operation that this version of pgaslab does not have."""


def save(run: _Run, path: str | os.PathLike[str]) -> set[str]:
    """Write every field of the run and its trace. Give the types of values that were not kept."""
    trace, encoder = run._trace, Encoder()
    arrays = {
        f"{name}/{column}": getattr(trace, name)[column]
        for name, dtype in _TABLES.items()
        for column in dtype.names or ()
    }
    apart: dict[str, Any] = dict.fromkeys(_TABLES)
    # The curve goes along, so that the profile is the same on any machine.
    bare = replace(run, values=[], _trace=replace(trace, curve=curve_of(trace), **apart))
    rest = encoder.record(bare) | {"values": [encoder.value(each) for each in run.values]}
    arrays["run"] = np.frombuffer(json.dumps(rest).encode(), "u1")
    arrays["block"] = np.frombuffer(encoder.block, "u1")
    details = {"pes": len(run.values), "seconds": trace.seconds, "ops": list(_OPS)}
    archive.write(path, RUN, details, arrays)
    return encoder.unsaved


def restore(contents: archive.Archive, kind: type[_R]) -> _R:
    """Rebuild a saved run as a `kind`, or raise KeyError, TypeError or ValueError."""
    decoder, saved = Decoder(contents.arrays["block"]), json.loads(contents.arrays["run"].tobytes())
    if contents.version == 1:
        _separate_event_fields(contents)
    if before_marks := "deliveries/pe" not in contents.arrays:
        _add_later_columns(contents)
    tables = {name: _table(contents, name, dtype) for name, dtype in _TABLES.items()}
    if "seats" in saved["_trace"]:  # Its name in version 0.1.
        saved["_trace"]["bindings"] = saved["_trace"].pop("seats")
    trace = decoder.record(saved["_trace"], Trace, **tables)
    values = [decoder.value(each) for each in saved["values"]]
    run: _R = decoder.record(saved, kind, values=values, _trace=trace)
    _check(run)
    if before_marks:
        trace.events["scattered"] = _may_be_scattered(trace)
    return run


def _separate_event_fields(contents: archive.Archive) -> None:
    """Version 1 had only a transfer's columns, and kept in them what other events had to say."""
    arrays = contents.arrays
    ops = _numbered(arrays["events/op"], contents.details["ops"])
    offset, stride, width = (arrays[f"events/{name}"] for name in ("offset", "stride", "width"))
    moves, named = np.isin(ops, READS + WRITES), ops == Op.REGION
    _require_within("region", offset[named], 0, 1 << 16)
    columns = {
        "offset": np.where(named, 0, offset),
        "stride": np.where(moves, stride, 0),
        "width": np.where(moves, width, 0),
        "stalled": np.where(moves, 0, stride * 1e-9),
        "team": np.where(moves, 0, width >> 1),
        "is_root": np.where(moves, 0, width & 1),
        "region": np.where(named, offset, 0),
    }
    arrays.update({f"events/{name}": each.astype(EVENTS[name]) for name, each in columns.items()})


def _add_later_columns(contents: archive.Archive) -> None:
    """A run from before there were marks has no deliveries, and its events lack two columns."""
    arrays = contents.arrays
    for name in DELIVERIES.names or ():
        arrays[f"deliveries/{name}"] = np.empty(0, DELIVERIES[name])
    for name in ("excerpt", "scattered"):
        arrays[f"events/{name}"] = np.zeros(len(arrays["events/pe"]), EVENTS[name])


def _may_be_scattered(trace: Trace) -> NDArray[np.bool_]:
    """Tell which events of such a run may only approximate their pieces: a shared array's with
    gaps, and a compiled loop's, which is larger than any call that the totals have for its line."""
    events, totals, keys = trace.events, trace.totals, ("pe", "op", "line", "allocation")
    calls = pd.MultiIndex.from_arrays([*(events[k] for k in keys), np.frexp(events["nbytes"])[1]])
    summed = pd.MultiIndex.from_arrays([totals[k] for k in (*keys, "size_class")])
    shared = [id for id, block in trace.allocations.items() if block.array.layout]
    gaps = np.isin(events["allocation"], shared) & (events["width"] > 0)
    return np.asarray(gaps | ~calls.isin(summed)) & np.isin(events["op"], READS + WRITES)


def _table(contents: archive.Archive, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    length = len(contents.arrays[f"{name}/pe"])
    if contents.arrays[f"{name}/pe"].dtype != dtype["pe"]:
        raise TypeError(f"{name}/pe is not a column of {dtype['pe']}")
    table = np.zeros(length, dtype)
    for field in dtype.names or ():
        column = contents.arrays.pop(f"{name}/{field}")
        if column.shape != (length,) or column.dtype != dtype[field]:
            raise TypeError(f"{name}/{field} is not a column of {length} {dtype[field]}")
        table[field] = _numbered(column, contents.details["ops"]) if field == "op" else column
    return table


def _numbered(ops: NDArray[Any], names: list[str]) -> NDArray[Any]:
    _require_within("op", ops, 0, len(names))
    for used in np.flatnonzero(np.bincount(ops)).tolist():
        if names[used] not in _OPS:
            raise UnknownOperation(str(names[used])[:40])
    return np.array([_OPS.get(name, 0) for name in names], ops.dtype).take(ops)


def _require_within(what: str, column: NDArray[Any], low: float, end: float) -> None:
    if len(column) and not low <= column.min() <= column.max() < end:
        raise ValueError(f"a {what} is out of range")


def _check(run: _Run) -> None:
    """Refuse now what would otherwise fail later, in a table or a view."""
    trace, n = run._trace, len(run.values)
    if not 0 < n <= MAX_PES or {len(run.stdout), len(run.stderr)} != {n}:
        raise ValueError("its parts disagree on the number of PEs")
    matrices = [m for m in (trace.traffic, trace.calls, trace.collective_traffic) if m is not None]
    if any(each.shape != (n, n) or each.dtype != "i8" for each in matrices):
        raise ValueError("its traffic is not a row and a column for each PE")
    if any(each.values.ndim != 2 or each.step < 1 for each in trace.samples.values()):
        raise ValueError("a sample of the heap is not a row for each PE")
    if not (trace.files and trace.regions and 0 <= trace.seconds < np.inf):
        raise ValueError("it has no files, regions or length")
    ends = {"pe": n, "peer": n, "file": len(trace.files), "region": len(trace.regions)}
    for name, dtype in _TABLES.items():
        for field in ends.keys() & set(dtype.names or ()):
            _require_within(field, getattr(trace, name)[field], -(field == "peer"), ends[field])
    for field in ("start", "end"):
        _require_within("time", trace.events[field], -1e9, 1e9)
    if trace.excerpts.dtype != EXCERPTS or trace.excerpts.ndim != 1:
        raise TypeError("its excerpts are not a table of excerpts")
    if trace.marks is not None:
        _check_marks(trace.marks, n)


def _check_marks(marks: Marks, n: int) -> None:
    bitmaps, data = marks.bitmaps, marks.data
    if (bitmaps.dtype, bitmaps.ndim, data.dtype, data.ndim) != (BITMAPS, 1, np.dtype("u1"), 1):
        raise TypeError("its marks are not bitmaps")
    limits = {"pe": (-1, n), "peer": (0, n), "grain": (1, 1 << 46), "bits": (0, (1 << 16) + 1)}
    for field, (low, end) in {**limits, "first": (0, len(data) + 1)}.items():
        _require_within(f"bitmap's {field}", bitmaps[field], low, end)
    _require_within("bitmap's end", 8 * bitmaps["first"] + bitmaps["bits"], 0, 8 * len(data) + 1)
