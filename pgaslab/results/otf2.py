"""A run as an OTF2 archive, for Vampir and its like: NAME.otf2, NAME.def and the folder NAME.

Each PE is a process, each call a region, and each symmetric array an RMA window.
"""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import KINDS, NAMES, Kind, is_kind
from pgaslab.analysis.tables import close_open_phases
from pgaslab.records import Op, OpFlag, WordOp
from pgaslab.storage.files import check_writable
from pgaslab.telemetry.tables import EVENTS, Trace
from pgaslab.version import VERSION

try:
    import otf2
except ImportError as error:
    raise ImportError(
        'An OTF2 export needs the otf2 package: pip install "pgaslab[otf2]"'
    ) from error

_BROADCASTS = (Op.BROADCAST, Op.BCAST)
#: The `peer` of these is their root.
_ROOTED = (Op.UPC_ALL_BROADCAST, Op.UPC_ALL_SCATTER, Op.UPC_ALL_GATHER, Op.UPC_ALL_REDUCE)
_COLLECTIVES = {
    "BARRIER": (Op.BARRIER_ALL, Op.SYNC_ALL, Op.SYNC, Op.UPC_BARRIER, Op.UPC_WAIT, Op.END),
    "BCAST": (*_BROADCASTS, Op.UPC_ALL_BROADCAST),
    "SCATTER": (Op.UPC_ALL_SCATTER,),
    "GATHER": (Op.UPC_ALL_GATHER,),
    "ALLGATHER": (Op.FCOLLECT, Op.UPC_ALL_GATHER_ALL),
    "ALLGATHERV": (Op.COLLECT, Op.ALLGATHER),
    "ALLTOALL": (Op.ALLTOALL, Op.UPC_ALL_EXCHANGE),
    "ALLTOALLV": (
        Op.UPC_ALL_PERMUTE,
        Op.UPC_ALL_SEND,
        Op.UPC_AT,
        Op.UPC_TAKE,
        Op.UPC_PUT,
        Op.UPC_HASH_MAP,
    ),
    "ALLREDUCE": (Op.REDUCE, Op.ALLREDUCE),
    "REDUCE": (Op.UPC_ALL_REDUCE,),
    "SCAN": (Op.SUM_INSCAN, Op.UPC_ALL_PREFIX_REDUCE),
    "EXSCAN": (Op.SUM_EXSCAN,),
    "ALLOCATE": (Op.ALLOC, Op.UPC_ALL_ALLOC),
    "DEALLOCATE": (Op.FREE, Op.UPC_ALL_FREE),
}
_COLLECTIVE_OF = {op: name for name, ops in _COLLECTIVES.items() for op in ops}
# An operation on whole shared arrays begins with a barrier, and moves its data in later steps.
_COLLECTIVE_OF |= {op: "BARRIER" for op in Op if op.name.startswith("ARRAY_")}
_COLLECTIVE_OF[Op.ARRAY_STEP] = "ALLTOALLV"
_ROLES = {
    Kind.TRANSFER: "RMA",
    Kind.ATOMIC: "ATOMIC",
    Kind.BARRIER: "BARRIER",
    Kind.COLLECTIVE: "COLL_OTHER",
    Kind.IO: "FILE_IO",
}
_TAKES = (Op.SET_LOCK, Op.UPC_LOCK, Op.TEST_LOCK, Op.UPC_LOCK_ATTEMPT)
_COMPLETING = (Op.QUIET, Op.BARRIER_ALL, Op.UPC_BARRIER, Op.END)
_NO_ROOT = (1 << 32) - 1
_FIELDS = ["op", "peer", "allocation", "offset", "nbytes", "file", "line", "region", "team"]


def write(trace: Trace, path: str | os.PathLike[str], notes: list[str]) -> None:
    """Write the archive whose anchor is `path`, or else traces.otf2 in the folder `path`."""
    anchor = Path(path).expanduser().resolve()
    if anchor.suffix.lower() != ".otf2":
        anchor.mkdir(exist_ok=True)
        anchor /= "traces.otf2"
    check_writable(anchor)
    parts = [anchor.with_suffix(""), anchor.with_suffix(".def"), anchor]
    for part in parts[:2]:
        inside = part.iterdir() if part.is_dir() else [part]
        ours = anchor.exists() and all(each.suffix in (".evt", ".def") for each in inside)
        if part.exists() and not ours:
            raise FileExistsError(
                f"Cannot save to {path}: it needs the name {part}, which is taken."
            )
    with tempfile.TemporaryDirectory(prefix=".pgaslab-", dir=anchor.parent) as name:
        draft = Path(name, "new", "traces.otf2")
        try:
            with otf2.writer.open(str(draft.parent), timer_resolution=10**9) as writer:
                writer.creator, writer.description = f"pgaslab {VERSION}", _text(" ".join(notes))
                _Archive(trace, writer).fill()
        except otf2.error.Error as error:
            raise OSError(f"Cannot save to {path}: {error}") from None
        if parts[0].exists():
            parts[0].rename(Path(name, "old"))
        for suffix, part in zip(("", ".def", ".otf2"), parts, strict=True):
            draft.with_suffix(suffix).replace(part)


def _text(text: str) -> str:
    """`text` as a C string can hold it."""
    return text.replace("\0", " ").encode(errors="replace").decode()


def _nanoseconds(seconds: Any) -> Any:
    return np.maximum(np.rint(np.asarray(seconds) * 1e9), 0).astype(np.int64).tolist()


class _Archive:
    """Writes a trace's definitions as its events need them."""

    def __init__(self, trace: Trace, writer: Any) -> None:
        self._trace, self._writer, self._define = trace, writer, writer.definitions
        define, n = self._define, len(trace.traffic)
        machine = define.system_tree_node("lab", class_name="machine")
        self._processes = []
        for pe, host in enumerate([each.host for each in trace.bindings] or ["host"] * n):
            node = define.system_tree_node(host, class_name="node", parent=machine)
            self._processes.append(define.location_group(f"PE {pe}", system_tree_parent=node))
        self._pes = [
            define.location(f"PE {k}", group=each) for k, each in enumerate(self._processes)
        ]
        self._group("", otf2.GroupType.COMM_LOCATIONS, self._pes)
        self._at = define.attribute("source", type=otf2.Type.SOURCE_CODE_LOCATION)
        self._window, self._region = cache(self._new_window), cache(self._new_region)
        self._place = cache(lambda file, line: define.source_code_location(trace.files[file], line))
        self._roots = self._broadcast_roots()

    def _group(self, name: str, kind: Any, members: list[Any]) -> Any:
        shmem = otf2.Paradigm.SHMEM
        return self._define.group(name, group_type=kind, paradigm=shmem, members=members)

    def _members(self, team: int) -> list[int]:
        """Undo the tracer's `team_id`, whose stride has nine bits and a sign."""
        if not team:
            return list(range(len(self._pes)))
        start, stride, size = team & 4095, team >> 12 & 511, team >> 21
        if start + stride * (size - 1) >= len(self._pes):
            stride -= 512
        return [start + stride * rank for rank in range(size)]

    def _new_window(self, allocation: int, team: int) -> Any:
        members, block = self._members(team), self._trace.allocations.get(allocation)
        name = f"team {members}" if team else "all PEs"
        group = self._group(name, otf2.GroupType.COMM_GROUP, [self._pes[pe] for pe in members])
        variable = block.array.name if block and block.array.name else "symmetric heap"
        return self._define.rma_win(_text(variable), comm=self._define.comm(name, group=group))

    def _new_region(self, op: int, region: int) -> Any:
        if op in (Op.NONE, Op.REGION):
            name = _text(self._trace.regions[region]) if op else "run"
            return self._define.region(name, paradigm=otf2.Paradigm.USER)
        role = getattr(otf2.RegionRole, _ROLES.get(KINDS[Op(op)], "FUNCTION"))
        return self._define.region(NAMES[op], region_role=role, paradigm=otf2.Paradigm.SHMEM)

    def _broadcast_roots(self) -> dict[tuple[int, int], int]:
        """By team and number, the root's rank. Only the root's own event says that it is one."""
        events, roots = self._trace.events, {}
        seen: Counter[tuple[int, int]] = Counter()
        calls = events[np.isin(events["op"], _BROADCASTS)]
        for pe, team, is_root in (
            [] if self._trace.dropped else calls[["pe", "team", "is_root"]].tolist()
        ):
            if is_root:
                roots[team, seen[pe, team]] = self._members(team).index(pe)
            seen[pe, team] += 1
        return roots

    def _calls(self, pe: int) -> NDArray[Any]:
        """The PE's whole run, its barriers and its events, each before those that it contains."""
        trace = self._trace
        own = trace.phases[trace.phases["pe"] == pe]
        phases = close_open_phases(trace, own[~np.isnan(own["arrive"])])
        totals = trace.totals[np.isin(trace.totals["op"], _COLLECTIVES["BARRIER"])]
        ops = {(file, line): op for file, line, op in totals[["file", "line", "op"]].tolist()}
        barriers: NDArray[Any] = np.zeros(len(phases), EVENTS)
        barriers["start"], barriers["end"] = phases["arrive"], phases["leave"]
        barriers["file"], barriers["line"] = phases["file"], phases["line"]
        barriers["op"] = [ops.get(at, Op.BARRIER_ALL) for at in phases[["file", "line"]].tolist()]
        calls = np.concatenate(
            [np.zeros(1, EVENTS), barriers, trace.events[trace.events["pe"] == pe]]
        )
        began, ended = trace.spans.get(pe, (0, trace.seconds))
        calls["start"][0] = calls["start"][1:].min(initial=began)
        calls["end"][0] = calls["end"][1:].max(initial=ended)
        return np.asarray(calls[np.lexsort((-calls["end"], calls["start"]))])

    def _sent(self, calls: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """For each of each PE's `calls`, the payload that it gave in that collective."""
        deliveries, whose = self._trace.deliveries, np.concatenate(calls)
        pes = np.repeat(np.arange(len(calls)), list(map(len, calls)))
        (rows,) = np.nonzero(is_kind(whose["op"], Kind.COLLECTIVE))
        made = pd.DataFrame({key: whose[key][rows] for key in ("op", "team", "start", "end")})
        made = made.assign(pe=pes[rows], row=rows).sort_values("end")
        made["turn"] = made.groupby(["pe", "op", "team"]).cumcount()
        # A delivery ends within the call of the PE that recorded it, which is mostly its target.
        given = pd.DataFrame(deliveries).astype({"pe": int, "peer": int}).sort_values("end")
        within = [
            pd.merge_asof(
                given[["op", "end"]].assign(pe=given[end], at=given["end"]),
                made,
                on="end",
                by=["pe", "op"],
                direction="forward",
            )
            for end in ("peer", "pe")
        ]
        call = within[0].where(within[0]["start"] <= within[0]["at"], within[1])
        call = call[["op", "team", "turn"]].assign(
            pe=given["pe"].to_numpy(), nbytes=given["nbytes"].to_numpy()
        )
        call = call.dropna().astype(int).merge(made, on=["pe", "op", "team", "turn"])
        sent = np.bincount(call["row"], call["nbytes"], len(whose)).astype(np.int64)
        return np.split(sent, np.cumsum(list(map(len, calls)))[:-1])

    def fill(self) -> None:
        everyones = [self._calls(pe) for pe in range(len(self._pes))]
        for pe, (calls, sent) in enumerate(zip(everyones, self._sent(everyones), strict=True)):
            lanes = [_Lane(self._writer.event_writer_from_location(self._pes[pe]))]
            broadcasts: Counter[int] = Counter()
            spans = zip(_nanoseconds(calls["start"]), _nanoseconds(calls["end"]), strict=True)
            for number, ((start, end), row) in enumerate(zip(spans, calls[_FIELDS], strict=True)):
                op, peer, allocation, offset, nbytes, file, line, region, team = row.item()
                # A location's calls must nest. Those that a PE's threads made at once do not.
                lane = next((each for each in lanes if each.admits(start, end)), None)
                if lane is None:
                    name, process = f"PE {pe}, lane {len(lanes)}", self._processes[pe]
                    lanes.append(lane := _Lane(self._writer.event_writer(name, group=process)))
                source = {self._at: self._place(file, line)} if line else None
                lane.enter(self._region(op, region), start, max(start, end), source)
                if op in _COLLECTIVE_OF:
                    root = peer if op in _ROOTED and peer >= 0 else _NO_ROOT
                    if op in _BROADCASTS:
                        root = self._roots.get((team, broadcasts[team]), root)
                        broadcasts[team] += 1
                    window = self._window(allocation, team)
                    lane.collective(op, window, root, int(sent[number]), nbytes)
                elif peer >= 0 and op != Op.REGION:
                    lane.access(Op(op), self._window(allocation, 0), peer, offset, nbytes, number)
                if op in _COMPLETING:
                    lane.complete()
            for lane in lanes:
                lane.leave_until(np.inf)


class _Lane:
    """One location's records, which must be written in order of time."""

    def __init__(self, writer: Any) -> None:
        self._write, self._now = writer, 0
        #: For each open call: its end, and the records that are to be written then.
        self._open: list[tuple[int, list[tuple[Any, ...]]]] = []
        self._in_flight: list[tuple[Any, int]] = []

    def leave_until(self, time: float) -> None:
        while self._open and self._open[-1][0] <= time:
            end, records = self._open.pop()
            for record, *fields in reversed(records):
                record(end, *fields)

    def admits(self, start: int, end: int) -> bool:
        self.leave_until(start)
        return not self._open or end <= self._open[-1][0]

    def enter(self, region: Any, start: int, end: int, attributes: Any) -> None:
        self._now = start
        self._write.enter(start, region, attributes)
        self._open.append((end, [(self._write.leave, region)]))

    def _at_end(self, *record: Any) -> None:
        self._open[-1][1].append(record)

    def collective(self, op: int, window: Any, root: int, sent: int, received: int) -> None:
        kind, level = getattr(otf2.CollectiveOp, _COLLECTIVE_OF[Op(op)]), otf2.RmaSyncLevel.PROCESS
        self._write.rma_collective_begin(self._now)
        received = received if KINDS[Op(op)] is Kind.COLLECTIVE else 0
        self._at_end(self._write.rma_collective_end, kind, level, window, root, sent, received)

    def access(self, op: Op, window: Any, peer: int, offset: int, nbytes: int, id: int) -> None:
        write, now, exclusive = self._write, self._now, otf2.LockType.EXCLUSIVE
        if op in _TAKES:
            ask = write.rma_request_lock if op in _TAKES[:2] else write.rma_try_lock
            ask(now, window, peer, offset, exclusive)
            if nbytes:
                self._at_end(write.rma_acquire_lock, window, peer, offset, exclusive)
        elif op in (Op.CLEAR_LOCK, Op.UPC_UNLOCK):
            write.rma_release_lock(now, window, peer, offset)
        elif op is Op.WAIT_UNTIL:
            self._at_end(write.rma_wait_change, window)
        elif op.has(OpFlag.READS | OpFlag.WRITES):
            if op.has(OpFlag.ATOMIC):
                sent, got = (nbytes if op.has(f) else 0 for f in (OpFlag.WRITES, OpFlag.FETCHES))
                write.rma_atomic(now, window, peer, _atomic_type(op), sent, got, id)
            else:
                move = write.rma_put if op.has(OpFlag.WRITES) else write.rma_get
                move(now, window, peer, nbytes, id)
            if op.has(OpFlag.NONBLOCKING):
                self._in_flight.append((window, id))
            else:
                self._at_end(write.rma_op_complete_blocking, window, id)

    def complete(self) -> None:
        for window, id in self._in_flight:
            self._at_end(self._write.rma_op_complete_non_blocking, window, id)
        self._in_flight = []


def _atomic_type(op: Op) -> Any:
    kinds = otf2.RmaAtomicType
    if not op.has(OpFlag.FETCHES):
        return kinds.ACCUMULATE
    named = {
        WordOp.ADD: kinds.FETCH_AND_ADD,
        WordOp.SWAP: kinds.SWAP,
        WordOp.COMPARE_SWAP: kinds.COMPARE_AND_SWAP,
    }
    return named.get(op.word_op, kinds.FETCH_AND_ACCUMULATE)
