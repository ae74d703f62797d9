"""Drains the rings while a run goes on, and turns what it has into a `Trace`."""

from __future__ import annotations

import threading
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pgaslab import core, records
from pgaslab.records import Op, Status
from pgaslab.telemetry.marks import read_marks
from pgaslab.telemetry.tables import (
    DELIVERIES,
    EVENTS,
    EXCERPTS,
    PHASES,
    TOTALS,
    Allocation,
    Marks,
    Sample,
    Trace,
)
from pgaslab.telemetry.window import Window

#: The events, and apart from them the phases and the deliveries, that a run keeps over all its PEs.
KEPT_EVENTS = 1 << 20
#: How often to poll so as to lose no events: the fastest loop takes about 4 ms to fill a ring.
POLL_SECONDS = 0.002
_SAMPLED_ARRAYS = 8
_COPIED = {*(EVENTS.names or ())} - {"start", "end", "pe", "file", "stalled", "region"}
_PHASE_ENDS = (Op.BARRIER_ALL, Op.SYNC_ALL, Op.SYNC, Op.UPC_BARRIER, Op.UPC_WAIT, Op.END)
_MOVES = (*records.READS, *records.WRITES, Op.FENCE, Op.QUIET)
_NOT_CALLS = (Op.SAMPLE, Op.REGION, Op.PAUSE, Op.STEP_GET, Op.STEP_SIGNAL)


class Source(Protocol):
    """What a recorder needs of a host."""

    n: int
    windows: list[Window]
    written_directly: set[tuple[int, int]]

    def seconds_per_tick(self) -> float: ...
    def pauses(self) -> list[tuple[int, int]]: ...
    def allocations(self) -> list[Allocation]: ...
    def sample(self, allocation: int, limit: int) -> Sample: ...


class _Drain:
    """The oldest `room` events that could be read from one ring."""

    def __init__(self, window: Window, ring: str, room: int) -> None:
        self._window, self._ring, self._room = window, ring, room
        self._chunks: list[NDArray[Any]] = []
        self._cursor = self._kept = 0

    def poll(self) -> None:
        head = int(self._window.records[self._ring]["head"])
        if head > self._cursor and self._kept < self._room:
            events, head = self._window.read_ring(self._ring, self._cursor, records.RING_EVENTS)
            self._chunks.append(events[: self._room - self._kept])
            self._kept += len(self._chunks[-1])
        self._cursor = head

    def read(self, recent: int | None) -> tuple[NDArray[Any], int]:
        """Give the kept or the recent events, and how many others there were."""
        if recent is not None:
            events, head = self._window.read_ring(self._ring, 0, recent)
            return events, head - len(events)
        self.poll()
        dtype = self._window.records[self._ring]["ring"].dtype
        return _join(self._chunks, dtype), self._cursor - self._kept


def _join(tables: list[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    if len(tables) < 2:
        return tables[0] if tables else np.empty(0, dtype)
    return np.concatenate([table.view("u1") for table in tables]).view(dtype)


class Recorder:
    """Follows run number `run` on `host`. Any thread may call it.

    Of a job on several hosts it has only the PEs here: see `joining`.
    It keeps at most `events` events, shared evenly among the PEs.
    """

    def __init__(self, host: Source, run: int, events: int | None = None) -> None:
        self._host, self._run = host, run
        self._ordered = core.now()
        room = -(-(events or KEPT_EVENTS) // host.n)
        self._events = {window.pe: _Drain(window, "events", room) for window in host.windows}
        self._barriers = {window.pe: _Drain(window, "barriers", room) for window in host.windows}
        self._deliveries = {w.pe: _Drain(w, "deliveries", room) for w in host.windows}
        self._lock = threading.Lock()
        self._final: Trace | None = None

    def _begun(self) -> list[Window]:
        # The records of a PE that has yet to begin are those of the run before.
        return [window for window in self._host.windows if window.state["run"] == self._run]

    def poll(self) -> None:
        """Take what is new in the rings, before the PEs overwrite it."""
        with self._lock:
            for window in [] if self._final else self._begun():
                self._events[window.pe].poll()
                self._barriers[window.pe].poll()
                self._deliveries[window.pe].poll()

    def trace(self, recent: int | None = None) -> Trace:
        """Give all that is recorded so far, or only each PE's `recent` newest events and phases."""
        with self._lock:
            return self._final or self._build(recent, running=True)

    def finish(self) -> Trace:
        """Give the whole run, once every PE has stopped."""
        with self._lock:
            self._final = self._final or self._build(None, running=False)
            self._events = self._barriers = self._deliveries = {}
            return self._final

    def _build(self, recent: int | None, running: bool) -> Trace:
        host, windows = self._host, self._begun()
        events = [self._events[window.pe].read(recent) for window in windows]
        barriers = [self._barriers[window.pe].read(recent) for window in windows]
        states = [window.state.copy() for window in windows]
        clock = _Clock(states, host.seconds_per_tick(), host.pauses())
        files = _Files()
        counters = np.zeros((len(host.windows), host.n), records.COUNTER)
        phases, totals = [], []
        for window, state, (ends, _) in zip(windows, states, barriers, strict=True):
            counters[host.windows.index(window)] = window.records["counters"][: host.n]
            phases.append(_phases(window, ends, clock, files))
            totals.append(_totals(window, int(state["totals"]), clock, files))
            if state["started"]:
                last = _open_phase(window, state, clock, files, host.n)
                if len(last) and last["phase"][0] == len(ends):
                    _add_open_sums(last, phases[-1], totals[-1], clock.span(state)[1])
                phases.append(last)
        table = np.empty(sum(len(raw) for raw, _ in events), EVENTS)
        at = 0
        for window, (raw, _) in zip(windows, events, strict=True):
            _fill_events(table[at : at + len(raw)], window, raw, clock, files)
            at += len(raw)
        all_totals = _join(totals, TOTALS)
        all_phases = in_order(_join(phases, PHASES), all_totals)
        allocations = {allocation.id: allocation for allocation in host.allocations()}
        deliveries = [self._deliveries[window.pe].read(recent) for window in windows]
        pairs = zip(windows, deliveries, strict=True)
        delivered = [
            _deliveries(window, raw, clock, files) for window, (raw, _) in pairs if len(raw)
        ]
        traced = any(state["traced"] for state in states)
        marks = read_marks(windows, allocations, host.written_directly) if traced else None
        return Trace(
            run=self._run,
            running=running,
            traced=traced,
            seconds=clock.elapsed,
            traffic=counters["nbytes"].astype(np.int64),
            calls=counters["calls"].astype(np.int64),
            phases=all_phases,
            events=table,
            totals=all_totals,
            dropped=sum(lost for _, lost in events),
            dropped_phases=sum(lost for _, lost in barriers),
            files=tuple(files.numbers),
            allocations=allocations,
            samples={} if running else self._samples(all_totals, marks, allocations),
            regions=tuple(files.regions),
            heaps={w.pe: (int(w.records["segment"]), w.heap_offset) for w in host.windows},
            spans={w.pe: clock.span(s) for w, s in zip(windows, states, strict=True)},
            setup=max(clock.origin - self._ordered, 0) * clock.scale,
            marks=marks,
            excerpts=_join([] if running else list(map(_excerpts, windows)), EXCERPTS),
            collective_traffic=_collective_traffic(windows, host.n),
            deliveries=_join(delivered, DELIVERIES),
            dropped_deliveries=sum(lost for _, lost in deliveries),
        )

    def _samples(
        self, totals: NDArray[Any], marks: Marks | None, known: dict[int, Allocation]
    ) -> dict[int, Sample]:
        """Keep the values of the arrays that the run used most, and then of the newest."""
        touched = (
            [] if marks is None else marks.bitmaps["allocation"][marks.bitmaps["bits"] > 0].tolist()
        )
        ids, rows = np.unique(totals["allocation"], return_inverse=True)
        used = ids[np.argsort(-np.bincount(rows, totals["count"]), kind="stable")].tolist()
        used = dict.fromkeys([*used, *sorted(touched, reverse=True), *sorted(known, reverse=True)])
        live = [id for id in used if id in known and known[id].live][:_SAMPLED_ARRAYS]
        return {id: self._host.sample(id, min(4096, 32768 // self._host.n)) for id in live}


class _Clock:
    """Turns ticks into seconds from the first PE's start. It stands still during `pauses`."""

    def __init__(self, states: list[Any], scale: float, pauses: list[tuple[int, int]]) -> None:
        started = [state for state in states if state["started"]]
        self.scale = scale
        self.origin = min((int(state["started"]) for state in started), default=0)
        end = max((int(state["ended"]) or core.now() for state in started), default=0)
        self._edges = np.array(pauses, np.int64).reshape(-1, 2) - self.origin
        # A pause that is still going on reaches the present, which has moved on a little since.
        if pauses and all(state["call"]["op"] == Op.PAUSE for state in started):
            held = max(int(state["arrived"]) for state in started)
            if held == pauses[-1][0] and all(s["status"] == Status.WAITING for s in started):
                end = held
        self.elapsed = float(self(np.int64(end)))

    def __call__(self, ticks: Any) -> Any:
        ticks = ticks.astype(np.int64) - self.origin
        if len(self._edges):
            lengths = np.diff(self._edges).ravel()
            paused = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
            ticks = ticks - np.interp(ticks, self._edges.ravel(), paused.ravel())
        return ticks * self.scale

    def span(self, state: Any) -> tuple[float, float]:
        if not state["started"]:
            return 0.0, 0.0
        end = float(self(state["ended"])) if state["ended"] else self.elapsed
        return float(self(state["started"])), end


class _Files:
    """Gives the files one numbering: each PE has its own. Number 0 is no file. Regions too."""

    def __init__(self) -> None:
        self.numbers = {"": 0}
        self.regions = {"": 0}

    def region(self, window: Window, own: NDArray[Any]) -> NDArray[Any]:
        table = np.zeros(records.MAX_REGIONS, np.int64)
        for number in np.unique(own[own > 0]).tolist():
            name = bytes(window.records["regions"][number]).decode(errors="ignore")
            table[number] = self.regions.setdefault(name, len(self.regions))
        return np.asarray(table[own])

    def __call__(self, window: Window, file: NDArray[Any], line: NDArray[Any]) -> NDArray[Any]:
        table = np.zeros(records.MAX_FILES, np.uint16)
        for number in np.flatnonzero(np.bincount(file[line > 0])).tolist():
            table[number] = self.numbers.setdefault(window.file(number), len(self.numbers))
        return np.where(line > 0, table[file], 0)


def _fill_events(
    table: NDArray[Any], window: Window, raw: NDArray[Any], clock: _Clock, files: _Files
) -> None:
    if not len(raw):
        return
    for name in _COPIED:
        table[name] = raw[name]
    table["start"], table["end"] = clock(raw["start"]), clock(raw["end"])
    table["pe"], table["file"] = window.pe, files(window, raw["file"], raw["line"])
    table["stalled"] = raw["stalled_ns"] * 1e-9
    table["region"] = files.region(window, raw["region"])


def _deliveries(window: Window, raw: NDArray[Any], clock: _Clock, files: _Files) -> NDArray[Any]:
    table: NDArray[Any] = np.empty(len(raw), DELIVERIES)
    for name in ("nbytes", "allocation", "phase", "line", "op", "has_steps"):
        table[name] = raw[name]
    table["start"], table["end"] = clock(raw["start"]), clock(raw["end"])
    table["pe"], table["peer"] = raw["source"], raw["target"]
    table["file"] = files(window, raw["file"], raw["line"])
    return table


def _collective_traffic(windows: list[Window], n: int) -> NDArray[np.int64]:
    """Sum the deliveries that these PEs have recorded."""
    traffic = np.zeros((n, n), np.int64)
    for window in windows:
        traffic[:, window.pe] += window.records["received"][:n].view(np.int64)
        traffic[window.pe] += window.records["sent"][:n].view(np.int64)
    return traffic


def _excerpts(window: Window) -> NDArray[Any]:
    raw = window.records["excerpts"][: window.state["excerpts"]]
    table: NDArray[Any] = np.empty(len(raw), EXCERPTS)
    table["pe"] = window.pe
    for name in raw.dtype.names:
        table[name] = raw[name]
    return table


def _phases(window: Window, raw: NDArray[Any], clock: _Clock, files: _Files) -> NDArray[Any]:
    table: NDArray[Any] = np.empty(len(raw), PHASES)
    table["phase"], table["pe"], table["line"] = raw["phase"], window.pe, raw["line"]
    table["file"] = files(window, raw["file"], raw["line"])
    for name in ("start", "arrive", "leave"):
        table[name] = clock(raw[name])
    table["blocked"], table["moving"] = raw["blocked"] * clock.scale, raw["moving"] * clock.scale
    table["stalled"] = raw["stalled_ns"] * 1e-9
    return table


def in_order(phases: NDArray[Any], totals: NDArray[Any]) -> NDArray[Any]:
    """Sort by phase, and let nobody leave before the last arrival, as a CPU that reads its clock
    ahead of a load can make it seem by some nanoseconds. At a split barrier, a PE arrives
    when it waits, and others rightly leave as soon as it has notified."""
    phases = phases[np.argsort(phases["phase"], kind="stable")]
    _, first, counts = np.unique(phases["phase"], return_index=True, return_counts=True)
    if len(phases):
        last = np.repeat(np.fmax.reduceat(phases["arrive"], first), counts)
        waits = totals[totals["op"] == Op.UPC_WAIT]
        split = np.isin(phases["file"] << 32 | phases["line"], waits["file"] << 32 | waits["line"])
        last[np.isin(phases["phase"], phases["phase"][split])] = np.nan
        phases["leave"] = np.where(phases["leave"] < last, last, phases["leave"])
    return phases


def _open_phase(window: Window, state: Any, clock: _Clock, files: _Files, n: int) -> NDArray[Any]:
    """Make the row of the phase that a PE is in, or stopped in. One that finished has none."""
    ends = window.read_ring("barriers", 0, 1)[0]
    phase, start = (
        (ends["phase"][-1] + 1, ends["leave"][-1]) if len(ends) else (0, state["started"])
    )
    if state["ended"] and state["ended"] <= start:
        return np.empty(0, PHASES)
    call, arrive, line, file = state["call"], np.nan, 0, 0
    at_barrier = int(call["op"]) in _PHASE_ENDS and call["team_size"] == n
    # A cancelled PE waits no more, but the call that it gave up is still in its state.
    if at_barrier and state["arrived"] >= start and state["status"] != Status.RUNNING:
        arrive = clock(state["arrived"])
    has_line = state["ended"] if np.isnan(arrive) else call["op"] != Op.END
    if has_line:
        line, file = state["line"], files(window, state["file"][None], state["line"][None])[0]
    row = (phase, window.pe, line, file, clock(start), arrive, np.nan, 0, 0, 0)
    return np.array([row], PHASES)


def _add_open_sums(
    row: NDArray[Any], earlier: NDArray[Any], totals: NDArray[Any], end: float
) -> None:
    """Give an open phase the time in calls that none of the PE's `earlier` phases has."""
    calls = totals[~np.isin(totals["op"], _NOT_CALLS)]
    moves = np.isin(calls["op"], _MOVES)
    waited = (earlier["blocked"] + earlier["leave"] - earlier["arrive"]).sum()
    waited += np.nan_to_num(end - row["arrive"][0])
    row["moving"] = max(calls["seconds"][moves].sum() - earlier["moving"].sum(), 0)
    row["blocked"] = max(calls["seconds"][~moves].sum() - waited, 0)


def _totals(window: Window, count: int, clock: _Clock, files: _Files) -> NDArray[Any]:
    raw = window.records["totals"][:count].copy()
    # A cancelled wait for the run's end was noted at whatever called the run.
    raw["line"][raw["op"] == Op.END] = 0
    table: NDArray[Any] = np.empty(count, TOTALS)
    for name in ("peer", "op", "line", "allocation", "size_class", "count", "nbytes"):
        table[name] = raw[name]
    table["pe"], table["file"] = window.pe, files(window, raw["file"], raw["line"])
    table["seconds"] = raw["ticks"] * clock.scale
    table["region"] = files.region(window, raw["region"])
    return table
