"""What the records say, as plain data that can be pickled, sent between hosts and saved."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgaslab.layouts import Layout
from pgaslab.records import EXCERPT, Status
from pgaslab.telemetry.findings import Check
from pgaslab.telemetry.places import Place as Place

_Key = TypeVar("_Key", bound=Hashable)

#: Times are seconds from the run's start. `op` is a `records.Op`, `file` an index into
#: `Trace.files`, `allocation` a key of `Trace.allocations` or 0, and `peer` -1 where there is
#: none. `offset` is in bytes from the allocation's start. A strided transfer moved `nbytes` as
#: pieces of `width` bytes that start `stride` bytes apart; a contiguous one has width 0.
#: Before a wait, the work had no core for `stalled` seconds. `team` tells a collective's team from
#: others, and `region` is an index into `Trace.regions`. Each PE's events lie together, in order
#: of their ends. The pieces of a `scattered` transfer are uneven, and only lie between `offset`
#: and about where even ones would end. `excerpt` is the `number` of its rows in `Trace.excerpts`.
EVENTS = np.dtype(
    [
        ("start", "f8"),
        ("end", "f8"),
        ("offset", "i8"),
        ("nbytes", "i8"),
        ("stride", "i8"),
        ("width", "u4"),
        ("allocation", "u4"),
        ("phase", "u4"),
        ("line", "u4"),
        ("peer", "i2"),
        ("pe", "i2"),
        ("file", "u2"),
        ("op", "u2"),
        ("stalled", "f8"),
        ("team", "u4"),
        ("region", "u2"),
        ("is_root", "u2"),
        ("excerpt", "u2"),
        ("scattered", "u2"),
    ]
)

#: In a traced run: `nbytes` of payload that PE `peer` got from PE `pe`, in the collective `op`.
#: If that `has_steps`, the events show how the bytes travelled.
DELIVERIES = np.dtype(
    [(name, EVENTS[name]) for name in ("start", "end", "nbytes", "allocation", "phase", "line")]
    + [(name, EVENTS[name]) for name in ("pe", "peer", "file", "op")]
    + [("has_steps", "?")]
)

#: The first bytes that a run's first transfers moved: see `records.EXCERPT`.
EXCERPTS = np.dtype(
    [("pe", "i2"), *((name, EXCERPT[name]) for name in EXCERPT.names or ())],
)

#: `bits` bits, from byte `first` of `Marks.data` on, each for `grain` bytes of PE `peer`'s copy of
#: an allocation. They are set where PE `pe` made an access of the `kind`, a `Mark`.
BITMAPS = np.dtype(
    [(name, "i8") for name in ("allocation", "pe", "peer", "kind", "grain", "bits", "first")]
)

#: A PE works from `start` to `arrive` and waits at the barrier until `leave`. Of the work,
#: `blocked` seconds went to other waits and `moving` seconds to traced transfers; for
#: `stalled` seconds the PE had no core.
PHASES = np.dtype(
    [
        ("phase", "i8"),
        ("pe", "i8"),
        ("line", "i8"),
        ("file", "i8"),
        ("start", "f8"),
        ("arrive", "f8"),
        ("leave", "f8"),
        ("blocked", "f8"),
        ("moving", "f8"),
        ("stalled", "f8"),
    ]
)

#: Exact sums, whatever the rings dropped. Transfers are here only if the run was traced.
TOTALS = np.dtype(
    [(name, "i8") for name in ("pe", "peer", "op", "file", "line", "allocation", "size_class")]
    + [("count", "i8"), ("nbytes", "i8"), ("seconds", "f8"), ("region", "i8")]
)


@dataclass(frozen=True)
class Variable:
    """An array in the symmetric heap: a whole allocation, or a view that has a name.

    `offset` is where its first element lies, in bytes from the heap's start. A UPC shared array
    has a `layout`, and the other fields then describe the room that each PE has for its part.
    """

    name: str
    allocation: int
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: Layout | None = None


@dataclass(frozen=True)
class Allocation:
    """A block of the symmetric heap. It is not `live` once freed or reclaimed."""

    id: int
    nbytes: int
    array: Variable
    place: Place | None
    live: bool


@dataclass(frozen=True)
class Sample:
    """Every `step`-th element of an allocation, in memory order, with one row for each PE."""

    step: int
    values: NDArray[Any]


class Mark(IntEnum):
    """What a bitmap marks. Files store these numbers."""

    READ = 0
    WRITTEN = 1
    #: The values that differ from those before the run, however they were written. Each copy
    #: that was compared has one. Its `pe` is -1 if plain stores may not have been the owner's.
    CHANGED = 2


@dataclass(frozen=True)
class Marks:
    """Which elements a traced run has read and written.

    Unless `incomplete_from` is 0, that allocation and later ones may lack marks. If the run was
    `watched`, plain accesses are marked too, though some may have been `missed`.
    """

    bitmaps: NDArray[np.void]
    data: NDArray[np.uint8]
    incomplete_from: int = 0
    watched: bool = False
    missed: bool = False

    def bits(self, bitmap: np.void) -> NDArray[np.bool_]:
        """Unpack one of the `bitmaps`."""
        packed = self.data[bitmap["first"] :][: -(-bitmap["bits"] // 8)]
        return np.unpackbits(packed, count=bitmap["bits"], bitorder="little").view(bool)


@dataclass(frozen=True)
class Curve:
    """A transfer of under `threshold` bytes takes less than about twice `latency` seconds."""

    latency: float
    threshold: int


@dataclass(frozen=True)
class CpuBinding:
    """Where a PE runs: its host, the cores that it may use, and their NUMA nodes, if known."""

    host: str
    cores: tuple[int, ...]
    numa: tuple[int, ...]


@dataclass(frozen=True)
class Trace:
    """What a run recorded, so far or in all.

    `phases` ends with an open row for each PE that has not finished, or never did: its `leave` is
    NaN, and so is its `arrive` until the PE has waited at the barrier for a moment. A failed run
    has its `error`.
    `samples` holds the heap's values at the end, and is empty before. `spans` has when each PE
    began and stopped, and `setup` is the seconds from the order to run until the first began.
    A lab adds each PE's binding, and the label of the network if that is `emulated`.
    """

    run: int
    running: bool
    traced: bool
    seconds: float
    traffic: NDArray[np.int64]
    calls: NDArray[np.int64]
    phases: NDArray[np.void]
    events: NDArray[np.void]
    totals: NDArray[np.void]
    dropped: int
    dropped_phases: int
    files: tuple[str, ...]
    allocations: dict[int, Allocation]
    samples: dict[int, Sample]
    bindings: tuple[CpuBinding, ...] = ()
    emulated: str = ""
    regions: tuple[str, ...] = ("",)
    spans: dict[int, tuple[float, float]] = field(default_factory=dict)
    setup: float = 0.0
    curve: Curve | None = None
    #: For each PE: the address at which it maps its host's segment, and its heap's place in that.
    heaps: dict[int, tuple[int, int]] = field(default_factory=dict)
    check: Check | None = None
    error: str | None = None
    #: None if the run was not traced, or was saved by a version that kept no marks.
    marks: Marks | None = None
    excerpts: NDArray[np.void] = field(default_factory=lambda: np.empty(0, EXCERPTS))
    #: `[i, j]`: the payload that PE j got from PE i. None if saved by a version that kept none.
    collective_traffic: NDArray[np.int64] | None = None
    deliveries: NDArray[np.void] = field(default_factory=lambda: np.empty(0, DELIVERIES))
    dropped_deliveries: int = 0


@dataclass(frozen=True)
class Call:
    """The call that a PE waits in: the fields of `records.CALL`."""

    signature: int
    count: int
    offset: int
    value: int
    notified_value: int
    target_stride: int
    source_stride: int
    allocation: int
    align: int
    digest: int
    phase: int
    itemsize: int
    root: int
    peer: int
    team_start: int
    team_stride: int
    team_size: int
    split_start: int
    split_stride: int
    split_size: int
    op: int
    reduction: int
    algorithm: int
    compare: int
    kind: int
    has_value: int
    conflict: int

    @property
    def team(self) -> list[int]:
        return [self.team_start + k * self.team_stride for k in range(self.team_size)]


@dataclass(frozen=True)
class PEState:
    """One PE at one moment. `place` is where it waits or stopped, or was last seen.

    A PE is not `responsive` while it leaves the last `Host.ask` unanswered. `packets` counts
    those that it has sent to other hosts, less those that it has had from them. A
    cancelled PE is `deferring` while it finishes an import or a compilation.
    """

    pe: int
    pid: int
    run: int
    status: Status
    place: Place | None
    call: Call | None
    transitions: int
    polls: int
    single_threaded: bool
    mismatched: bool
    responsive: bool
    packets: int = 0
    deferring: bool = False


@dataclass(frozen=True)
class HeldLock:
    """PE `pe` took, at `place`, the lock that lies `offset` bytes into the heap of PE `home`."""

    pe: int
    home: int
    offset: int
    place: Place | None


def name_pes(pes: Iterable[int]) -> str:
    """Name some PEs: "PE 1", "PEs 0-3", "PEs 0, 2, 3"."""
    ordered = sorted(set(pes))
    parts: list[str] = []
    for _, pairs in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        run = [str(pe) for _, pe in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    return ("PE " if len(ordered) == 1 else "PEs ") + ", ".join(parts)


def group_pes(keys: Mapping[int, _Key]) -> dict[_Key, list[int]]:
    """Turn each PE's key into each key's PEs, so that what several PEs share is said once."""
    groups: dict[_Key, list[int]] = {}
    for pe in sorted(keys):
        groups.setdefault(keys[pe], []).append(pe)
    return groups
