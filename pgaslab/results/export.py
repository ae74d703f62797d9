"""A run for other tools: the JSON trace events that Perfetto opens, and CSV as in RFC 4180."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab import analysis
from pgaslab.analysis.constructs import FACTOR_OF, KINDS, NAMES, Kind, is_op
from pgaslab.analysis.factors import notes
from pgaslab.analysis.tables import close_open_phases, event_table, missing_events, missing_phases
from pgaslab.errors import headline
from pgaslab.records import READS, WRITES, Op
from pgaslab.storage.files import inert, replacing
from pgaslab.telemetry.tables import Place, Trace

_ROWS_AT_ONCE = 1 << 16
_SUFFIXES = {".json": "perfetto", ".csv": "csv", ".otf2": "otf2"}
#: A PE's tracks. Calls that its threads made at once take further ones.
_PHASES, _REGIONS, _CALLS = range(3)

Sources = Mapping[str, str]


def export(trace: Trace, sources: Sources, path: str | os.PathLike[str], format: str | None) -> str:
    """Do `Run.export`. Give what the file lacks because the trace dropped it, if anything."""
    chosen = _SUFFIXES.get(Path(path).suffix.lower()) if format is None else str(format).lower()
    dropped = f"{missing_events(trace)} {missing_phases(trace)}".strip()
    if chosen == "otf2":
        from pgaslab.results.otf2 import write

        write(trace, path, _timeline_notes(trace))
        return dropped
    if chosen not in _WRITERS:
        fault = f"{path} does not say its format" if format is None else f"{format!r} is no format"
        raise ValueError(f"{fault}: give one of {', '.join(map(repr, [*_WRITERS, 'otf2']))}.")
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
        try:
            _WRITERS[chosen](trace, sources, text)
        finally:
            text.detach()
    if chosen == "perfetto":
        return dropped
    return missing_events(trace) if chosen == "csv" else ""


def _event_notes(trace: Trace) -> list[str]:
    """Say which events the run does not have."""
    said = [missing_events(trace)]
    traced = trace.totals["count"][is_op(trace.totals["op"], *READS, *WRITES)].sum()
    if (untraced := int(trace.calls.sum() - traced)) > 0:
        said.append(f"The events are incomplete: {untraced:,} transfers were not traced.")
    return [note for note in said if note]


def _timeline_notes(trace: Trace) -> list[str]:
    failure = f"The run failed with {headline(trace.error)}" if trace.error else ""
    return [note for note in (failure, *_event_notes(trace), missing_phases(trace)) if note]


def _events_csv(trace: Trace, sources: Sources, file: TextIO) -> None:
    order = np.argsort(trace.events["start"], kind="stable")
    note = " ".join(_event_notes(trace))
    for first in range(0, max(len(order), 1), _ROWS_AT_ONCE):
        rows = trace.events[order[first : first + _ROWS_AT_ONCE]]
        _write_csv(event_table(trace, rows), sources, note, file, header=not first)


def _profile_csv(trace: Trace, sources: Sources, file: TextIO) -> None:
    _write_csv(analysis.profile(trace), sources, " ".join(notes(trace)), file, header=True)


def _write_csv(
    table: pd.DataFrame, sources: Sources, note: str, file: TextIO, header: bool
) -> None:
    """A `note` gets a column, and stands in its first row: CSV has no comments."""
    places = list(zip(table["file"], table["line"], strict=True))
    lines = {name: sources.get(name, "").split("\n") for name in table["file"].unique()}
    texts = {(name, k): "".join(lines[name][k - 1 : k]).strip() for name, k in set(places)}
    table = table.assign(source=[texts[place] for place in places])
    for name in {"variable", "file", "region", "source"}.intersection(table.columns):
        table[name] = table[name].map({text: inert(text) for text in table[name].unique()})
    if note:
        table["note"] = ""
        table.loc[table.index[: int(header)], "note"] = note
    table.to_csv(file, header=header, index=False, lineterminator="\r\n", float_format="%.9f")


def _perfetto(trace: Trace, sources: Sources, file: TextIO) -> None:
    about = {"pes": len(trace.traffic), "dropped": trace.dropped, "notes": " ".join(notes(trace))}
    file.write(f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":[')
    for k, record in enumerate(_records(trace)):
        file.write(("," if k else "") + "\n" + json.dumps(record, separators=(",", ":")))
    file.write("\n]}\n")


def _records(trace: Trace) -> Iterator[dict[str, Any]]:
    """Each PE is a process. Process and thread 0 are the kernel's to Perfetto, so none is ours."""
    for note in _timeline_notes(trace):
        # An instant event is on the timeline, where `otherData` is hard to find.
        yield {"ph": "i", "s": "g", "name": note, "cat": "note", "ts": 0, **_track(0, _PHASES)}
    for pe in range(len(trace.traffic)):
        yield {"ph": "M", "name": "process_name", "pid": pe + 1, "args": {"name": f"PE {pe}"}}
        yield {"ph": "M", "name": "process_sort_index", "pid": pe + 1, "args": {"sort_index": pe}}
        named: set[int] = set()
        for track, start, end, fields in _slices(trace, pe):
            where = _track(pe, track)
            if track not in named:
                named.add(track)
                name = ("phases", "regions", "calls")[min(track, _CALLS)]
                yield {"ph": "M", "name": "thread_name", **where, "args": {"name": name}}
            yield {"ph": "X", **where, "ts": start / 1000, "dur": (end - start) / 1000, **fields}
    path = analysis.critical_path(trace)
    begins = _nanoseconds([trace.spans.get(pe, (0, 0))[0] for pe in range(len(trace.traffic))])
    hops = zip(path["pe"], path["pe"][1:], _nanoseconds(path["start"][1:]), strict=False)
    for number, (origin, target, at) in enumerate(hops, 1):
        arrow = {"name": "critical path", "cat": "sync", "id": number, "ts": at / 1000}
        yield {"ph": "s", **arrow, **_track(origin, _PHASES)}
        # An arrow must end in a slice, and on a busy machine its target may have yet to begin.
        arrow["ts"] = max(at, begins[target]) / 1000
        yield {"ph": "f", "bp": "e", **arrow, **_track(target, _PHASES)}


def _track(pe: int, track: int) -> dict[str, int]:
    return {"pid": pe + 1, "tid": (pe + 1) * 10_000 + track}


def _nanoseconds(seconds: Any) -> list[int]:
    """Whole numbers, so that slices that touch do not come to overlap by a rounding."""
    whole: list[int] = np.maximum(np.rint(np.asarray(seconds) * 1e9), 0).astype(int).tolist()
    return whole


def _slices(trace: Trace, pe: int) -> Iterator[tuple[int, int, int, dict[str, Any]]]:
    phases = close_open_phases(trace, trace.phases[trace.phases["pe"] == pe])
    edges = np.column_stack([phases[name] for name in ("start", "arrive", "leave")])
    times = _nanoseconds(np.maximum.accumulate(edges.ravel()))
    for k, (phase, file, line) in enumerate(phases[["phase", "file", "line"]].tolist()):
        start, arrive, leave = times[3 * k : 3 * k + 3]
        args = {"phase": phase, **_place(trace, file, line)}
        yield _PHASES, start, arrive, {"name": "work", "cat": "execution", "args": args}
        name = "barrier" if line else "end"
        yield _PHASES, arrive, leave, {"name": name, "cat": "sync", "args": args}
    events = trace.events[trace.events["pe"] == pe]
    events = events[np.lexsort((-events["end"], events["start"]))]
    stacks: dict[int, list[int]] = {}
    for first in range(0, len(events), _ROWS_AT_ONCE):
        rows = events[first : first + _ROWS_AT_ONCE]
        spans = zip(_nanoseconds(rows["start"]), _nanoseconds(rows["end"]), strict=True)
        for (start, end), fields in zip(spans, _fields(trace, rows), strict=True):
            end, track = max(start, end), _REGIONS if fields["cat"] == "region" else _CALLS
            while not _nests(stacks.setdefault(track, []), start, end):
                track += 1
            yield track, start, end, fields


def _nests(stack: list[int], start: int, end: int) -> bool:
    """The format has a track's slices nest. `stack` has the ends of those that are open."""
    while stack and stack[-1] <= start:
        stack.pop()
    if stack and end > stack[-1]:
        return False
    stack.append(end)
    return True


def _fields(trace: Trace, events: NDArray[Any]) -> Iterator[dict[str, Any]]:
    columns = ["op", "peer", "allocation", "offset", "nbytes", "file", "line", "region"]
    for op, peer, allocation, offset, nbytes, file, line, region in events[columns].tolist():
        args = _place(trace, file, line)
        if op == Op.REGION:
            yield {"name": trace.regions[region], "cat": "region", "args": args}
            continue
        if block := trace.allocations.get(allocation):
            args |= {"variable": block.array.name, "offset": offset}
        args |= {"bytes": nbytes} | ({"peer": peer} if peer >= 0 else {})
        kind = KINDS.get(op, Kind.WORK)
        category = "transfer" if kind in (Kind.TRANSFER, Kind.ATOMIC) else FACTOR_OF[kind][0]
        yield {"name": NAMES[op], "cat": category, "args": args}


def _place(trace: Trace, file: int, line: int) -> dict[str, Any]:
    return {"at": str(Place(trace.files[file], line))} if line else {}


_WRITERS: dict[str | None, Callable[[Trace, Sources, TextIO], None]] = {
    "perfetto": _perfetto,
    "csv": _events_csv,
    "profile-csv": _profile_csv,
}
