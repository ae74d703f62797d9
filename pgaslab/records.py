"""The layout of a host's shared segment: states, counters and events, defined once.

The build turns this file into C declarations (`core/generate.py`); Python reads the same bytes
through the NumPy dtypes. A segment is a `HEADER`, the collectives' boards, and then one window
for each PE of the host. A window is a `RECORDS`, followed at `HEAP_START` by the PE's heap.
"""

from __future__ import annotations

from enum import IntEnum, IntFlag, auto
from typing import Any

import numpy as np

MAX_PES = 4096
MAX_HOST_PES = 256
MAX_TEAMS = 256
#: Pairs of a team and a sender, for notes.
MAX_CHANNELS = 16 * MAX_PES
MAX_ALLOCATIONS = 16384
MAX_LOCK_NODES = 1024
MAX_FILES = 1024
MAX_TOTALS = 16384
MAX_REGIONS = 1024
RING_EVENTS = 1 << 15
RING_DEEDS = 1 << 16
HUGE_PAGE = 2 << 20
#: The bytes that a PE can hand to its team along with a collective's signature.
LETTER_BYTES = 1008
#: A sum of up to so many bytes, on up to so many hosts, is sent whole from each to all others.
PARCEL_BYTES = 1 << 15
PARCEL_HOSTS = 4


class Op(IntEnum):
    """What an event or a wait is. The lower-case name is the routine's."""

    NONE = 0
    # No calls: a stretch of code that the user named, and a line that a PE was found at.
    REGION = auto()
    SAMPLE = auto()
    PUT = auto()
    GET = auto()
    PUT_NBI = auto()
    GET_NBI = auto()
    # UPC: accesses to shared data that is the thread's own, and a line fetched for its cache.
    LOCAL_PUT = auto()
    LOCAL_GET = auto()
    CACHE_MISS = auto()
    ATOMIC_FETCH = auto()
    ATOMIC_SET = auto()
    ATOMIC_SWAP = auto()
    ATOMIC_COMPARE_SWAP = auto()
    ATOMIC_MASKED_SWAP = auto()
    ATOMIC_ADD = auto()
    ATOMIC_AND = auto()
    ATOMIC_OR = auto()
    ATOMIC_XOR = auto()
    ATOMIC_FETCH_ADD = auto()
    ATOMIC_FETCH_AND = auto()
    ATOMIC_FETCH_OR = auto()
    ATOMIC_FETCH_XOR = auto()
    SIGNAL_SET = auto()
    SIGNAL_ADD = auto()
    # The steps inside a collective whose algorithm the user picked. They are not traffic.
    STEP_GET = auto()
    STEP_SIGNAL = auto()
    CACHE_HIT = auto()
    FENCE = auto()
    QUIET = auto()
    WAIT_UNTIL = auto()
    TEST = auto()
    SET_LOCK = auto()
    TEST_LOCK = auto()
    CLEAR_LOCK = auto()
    UPC_LOCK = auto()
    UPC_LOCK_ATTEMPT = auto()
    UPC_UNLOCK = auto()
    UPC_NOTIFY = auto()
    UPC_ALLOC = auto()
    UPC_FREE = auto()
    # Collectives, from here on.
    BARRIER_ALL = auto()
    SYNC_ALL = auto()
    SYNC = auto()
    BROADCAST = auto()
    COLLECT = auto()
    FCOLLECT = auto()
    ALLTOALL = auto()
    REDUCE = auto()
    SUM_INSCAN = auto()
    SUM_EXSCAN = auto()
    ALLOC = auto()
    FREE = auto()
    TEAM_SPLIT = auto()
    TEAM_DESTROY = auto()
    UPC_WAIT = auto()
    UPC_BARRIER = auto()
    UPC_ALL_ALLOC = auto()
    UPC_ALL_FREE = auto()
    UPC_ALL_BROADCAST = auto()
    UPC_ALL_SCATTER = auto()
    UPC_ALL_GATHER = auto()
    UPC_ALL_GATHER_ALL = auto()
    UPC_ALL_EXCHANGE = auto()
    UPC_ALL_PERMUTE = auto()
    UPC_ALL_REDUCE = auto()
    UPC_ALL_PREFIX_REDUCE = auto()
    # Parallel I/O. `UPC_FILE` is all but reading and writing: opening, seeking, syncing.
    UPC_READ = auto()
    UPC_WRITE = auto()
    UPC_FILE = auto()
    START = auto()
    END = auto()
    # A wait that is never recorded: a stepped run's, after a barrier.
    HOLD = auto()


#: The operations that count as traffic, by what they do to the remote elements.
READS = (Op.GET, Op.GET_NBI, Op.LOCAL_GET, Op.CACHE_MISS, Op.ATOMIC_FETCH)
WRITES = tuple(op for op in Op if Op.PUT <= op <= Op.SIGNAL_ADD and op not in READS)


class Status(IntEnum):
    """What a PE is doing."""

    IDLE = 0
    RUNNING = auto()
    WAITING = auto()
    FINISHED = auto()
    FAILED = auto()
    CANCELLED = auto()
    DEAD = auto()


class Compare(IntEnum):
    EQ = 0
    NE = auto()
    GT = auto()
    LE = auto()
    LT = auto()
    GE = auto()


class Operator(IntEnum):
    NONE = 0
    AND = auto()
    OR = auto()
    XOR = auto()
    MAX = auto()
    MIN = auto()
    SUM = auto()
    PROD = auto()


class Algorithm(IntEnum):
    AUTO = 0
    CENTRAL = auto()
    TREE = auto()
    DISSEMINATION = auto()
    FLAT = auto()
    RING = auto()


class Hold(IntEnum):
    """The state of a place in a lock's queue."""

    UNUSED = 0
    QUEUED = auto()
    HELD = auto()


class Life(IntEnum):
    """The state of an allocation. A freed one keeps its addresses until it is reclaimed."""

    UNUSED = 0
    LIVE = auto()
    FREED = auto()
    RECLAIMED = auto()


class Act(IntEnum):
    """What a deed is: one step of a checked run."""

    # Accesses, by when they are complete: on return; at the next fence or sync; for a UPC write,
    # at the next quiet; for a put, the same, even to its own PE's eyes, and a fence orders it;
    # at a quiet of its stream and not otherwise; at the end of a UPC collective.
    NOW = 0
    STORE = auto()
    RELAXED = auto()
    UPDATE = auto()
    PENDING = auto()
    JOINT = auto()
    # No accesses: memory that nothing has written, and memory that something has or may have.
    BLANK = auto()
    WRITTEN = auto()
    FENCE = auto()
    QUIET = auto()
    # The end of UPC's non-blocking copies, whose writes are relaxed ones from then on.
    SETTLE = auto()
    ARRIVE = auto()
    LEAVE = auto()
    FINISH = auto()
    LOCK = auto()
    UNLOCK = auto()
    STRAY_UNLOCK = auto()
    TURN = auto()
    TEXT = auto()
    MISS = auto()
    END = auto()


class Trait(IntFlag):
    """More about a deed."""

    #: Of an arrival: it publishes the PE's stores.
    WRITES = auto()
    ATOMIC = auto()
    UPC = auto()
    #: The near side of a transfer.
    BUFFER = auto()
    #: Outside the heaps: `address` is the process's own, and `allocation` the text of a name.
    PRIVATE = auto()
    #: A collective's access that may begin once any PE has called, or once the owner has; and
    #: one that may go on until all have returned.
    EARLY = auto()
    OWNERS = auto()
    LATE = auto()
    #: The data of a `put_signal`, or its signal.
    PAYLOAD = auto()
    #: One word, through which PEs may synchronise. It learns what the word held, or replaces that.
    WORD = auto()
    FETCHES = auto()
    REPLACES = auto()
    #: The word's value before is in `count`, and after in `stride`.
    OLD = auto()
    NEW = auto()
    #: It found `word <stream & 7> stride` to hold, for signed words if `stream & 8`.
    TESTS = auto()
    #: It changed nothing. Of an arrival: the PE does nothing more until it leaves.
    IDLE = auto()
    #: A fence or quiet of a `CTX_NOSTORE` context, which does not publish plain stores.
    NOSTORE = auto()


class Domain(IntEnum):
    """An atomicity domain. Atomics on one word exclude each other only within one domain."""

    #: Waits, tests and `signal_fetch`, which are atomic against every domain.
    ANY = 0
    #: The contexts of a predefined team, and of the teams that are split from it.
    WORLD = auto()
    SHARED = auto()
    #: A signal's updates are atomic only against those with the same operator.
    SIGNAL_SET = auto()
    SIGNAL_ADD = auto()
    STRICT = auto()
    #: The first of those that `upc.all_atomicdomain_alloc` makes.
    UPC = auto()


def _struct(*, multiple: int = 1, **fields: Any) -> np.dtype[np.void]:
    """Lay fields out as C would, padded to a `multiple` of bytes."""
    packed = np.dtype(list(fields.items()), align=True)
    padding = -packed.itemsize % multiple
    return _struct(**fields, padding=("u1", padding)) if padding else packed


#: A futex, alone on its cache line. `wanted` is set while somebody may be asleep on `rung`.
BELL = _struct(rung="u4", wanted="u4", multiple=64)

#: One PE's arrival at a collective, on its host's board.
LETTER = _struct(sequence="u8", signature="u8", payload=("u1", LETTER_BYTES))

#: The same from one PE to one other, for groups that have no board.
NOTE = _struct(sequence="u8", signature="u8", payload=("u1", 48))

#: Times are in clock ticks. A strided transfer is runs of `width` bytes, `stride` bytes apart.
#: In a barrier's event, `offset` and `nbytes` hold the ticks that the phase spent in other waits
#: and in traced transfers, `stride` the time at which it began, and `width` the microseconds for
#: which its work had no core. Another wait's `stride` is that since the last wait, in nanoseconds.
#: A collective's `width` is 1 on a broadcast's root, plus an even number that tells its team from
#: others and is 0 for all PEs.
EVENT = _struct(
    start="u8",
    end="u8",
    offset="u8",
    nbytes="u8",
    stride="i8",
    width="u4",
    allocation="u4",
    phase="u4",
    line="u4",
    peer="i4",
    file="u2",
    op="u2",
)

#: `head` counts the events ever written; the oldest are overwritten.
RING = _struct(head="u8", gap=("u1", 56), events=(EVENT, RING_EVENTS))

#: An access is `count` runs of `nbytes`, `stride` bytes apart, from `address` in the window of PE
#: `peer`. `turn`, unless 0, is its place among the deeds that synchronise through that window.
#: The near side of a transfer has the other side's PE in `far`.
#: An arrival's team is `count` PEs from `address`, `stride` apart. `file` is the number of a text,
#: which an earlier deed has carried in its first `line` bytes.
#: An atomic access has a `Domain`, and its word's `dtype.kind` in `number_kind`, or 0 for any.
DEED = _struct(
    address="u8",
    nbytes="u8",
    count="u8",
    stride="i8",
    turn="u4",
    stream="u4",
    allocation="u4",
    line="u4",
    phase="u4",
    traits="u4",
    file="u2",
    peer="i2",
    far="u2",
    domain="u2",
    number_kind="u1",
    act="u1",
    op="u1",
)

#: A deed that carries a text has it in the bytes before `line`.
DEED_TEXT = (DEED.fields or {})["line"][1]

#: The PE has written `head` deeds, and the checker has taken `tail`.
DEEDS = _struct(
    head="u8",
    gap=("u1", 56),
    tail="u8",
    second_gap=("u1", 56),
    turn="u8",
    third_gap=("u1", 56),
    ring=(DEED, RING_DEEDS),
)

#: Exact sums over the calls of one kind from one line. `size_class` is the size's bit length.
TOTAL = _struct(
    count="u8",
    nbytes="u8",
    ticks="u8",
    allocation="u4",
    line="u4",
    peer="i4",
    file="u2",
    op="u1",
    size_class="u1",
    region="u8",
)

COUNTER = _struct(calls="u8", nbytes="u8")

#: The call that a PE waits in. A collective's team is `team_size` PEs from `team_start`.
CALL = _struct(
    signature="u8",
    count="u8",
    offset="u8",
    value="i8",
    allocation="u4",
    op="i4",
    root="i4",
    peer="i4",
    reduction="i4",
    algorithm="i4",
    compare="i4",
    kind="i4",
    itemsize="i4",
    team_start="i4",
    team_stride="i4",
    team_size="i4",
)

#: `turn` changes whenever a wait begins or ends, and `polls` whenever its condition is found
#: false. `alone` is set once the PE has seen that none of the user's threads lives.
#: `posted` and `delivered` count its messages to and from other hosts.
STATE = _struct(
    run="u8",
    started="u8",
    arrived="u8",
    ended="u8",
    turn="u8",
    polls="u8",
    asked="u8",
    answered="u8",
    posted="u8",
    delivered="u8",
    call=CALL,
    status="u4",
    pid="u4",
    alone="u4",
    lingering="u4",
    mismatched="u4",
    deferring="u4",
    traced="u4",
    line="u4",
    file="u4",
    files="u4",
    totals="u4",
    allocations="u4",
    lock_nodes="u4",
    heap_version="u4",
    names_version="u4",
    names_length="u4",
    multiple=64,
)

#: A place in the queue of the lock that lies `offset` bytes into the window of PE `home`.
LOCK_NODE = _struct(
    successor="u8",
    granted="u8",
    offset="u8",
    home="i4",
    hold="u4",
    line="u4",
    file="u4",
    multiple=64,
)

#: `details` is JSON: name, dtype, shape, strides, file and line.
ALLOCATION = _struct(offset="u8", nbytes="u8", id="u4", life="u4", details="S1000")

RECORDS = _struct(
    state=STATE,
    bell=BELL,
    sentry_bell=BELL,
    letter_bytes=("u2", 2 * MAX_TEAMS),
    notes=(NOTE, 2 * MAX_CHANNELS),
    parcels=("u8", 2 * PARCEL_HOSTS * PARCEL_BYTES // 8),
    wide_lock=("u8", 8),
    lock_nodes=(LOCK_NODE, MAX_LOCK_NODES),
    counters=(COUNTER, MAX_PES),
    barriers=RING,
    events=RING,
    deeds=DEEDS,
    totals=(TOTAL, MAX_TOTALS),
    files=("S256", MAX_FILES),
    regions=("S128", MAX_REGIONS),
    allocations=(ALLOCATION, MAX_ALLOCATIONS),
    names=("u1", 1 << 20),
    # Where this PE has the segment mapped.
    segment="u8",
)

#: `windows[pe]` is where a PE's window starts in the segment, or 0 if it is on another host.
#: `cancelled` is the number of the last run that was ended early. A heap holds `heap_bytes`
#: within `heap_span` bytes of addresses, the rest being for freed blocks that still have views.
#: The span ends with two arenas of `arena` bytes, for UPC's one-sided allocations.
#: `hosts[pe]` numbers a PE's host. In an `emulated` job each PE counts as a host of its own.
HEADER = _struct(
    cancelled="u8",
    npes="u8",
    heap_bytes="u8",
    heap_span="u8",
    crowded="u8",
    portable="u8",
    unwatched="u8",
    arena="u8",
    emulated="u8",
    latency_ns="u8",
    byte_ns="f8",
    gap=("u1", 40),
    bells=(BELL, MAX_TEAMS),
    windows=("u8", MAX_PES),
    hosts=("u2", MAX_PES),
    # Run number `stepped` may pass `released` barriers, and waits on `gate` after the next.
    stepped="u8",
    released="u8",
    gate=BELL,
    multiple=4096,
)

HEAP_START = -(-RECORDS.itemsize // HUGE_PAGE) * HUGE_PAGE
