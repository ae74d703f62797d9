"""The layout of a host's shared segment, and the table of operations, defined once.

The build turns this file into C declarations (`core/generate.py`); Python reads the same bytes
through the NumPy dtypes. A segment is a `HEADER`, the teams' sync arrays, and then one window for
each PE of the host. A window is a `RECORDS`, followed at `HEAP_START` by the PE's heap.
Times are in clock ticks, unless a name ends in `_ns`.
"""

from __future__ import annotations

from enum import IntEnum, IntFlag, auto
from typing import Any, Self

import numpy as np

MAX_PES = 4096
MAX_HOST_PES = 256
MAX_TEAMS = 256
#: Pairs of a team and a sender, for control messages.
MAX_CHANNELS = 16 * MAX_PES
MAX_ALLOCATIONS = 16384
MAX_LOCK_NODES = 1024
MAX_FILES = 1024
MAX_TOTALS = 16384
MAX_REGIONS = 1024
RING_EVENTS = 1 << 15
RING_CHECK_EVENTS = 1 << 16
#: Room for a run's marks: bitmaps, and the words of them all.
MAX_BITMAPS = 8192
MARK_WORDS = 1 << 19
#: Room for the copies of arrays that show an owner's plain stores.
MAX_BASELINES = 256
BASELINE_BYTES = 8 << 20
#: Room for the data of a run's first transfers.
MAX_EXCERPTS = 8192
EXCERPT_BYTES = 32
HUGE_PAGE = 2 << 20
#: The bytes that a PE can hand to its team along with a collective's signature.
SLOT_BYTES = 1008
MESSAGE_BYTES = 48
#: A sum of up to so many bytes, on up to so many hosts, is sent whole from each to all others.
EAGER_BYTES = 1 << 15
EAGER_HOSTS = 4
#: Room for the items that a PE sends in two rounds of an irregular operation.
OUTBOX_BYTES = 4 << 20


class OpFlag(IntFlag):
    """What an operation does."""

    NONE = 0
    #: It is traffic, and reads or else writes the remote elements.
    READS = auto()
    WRITES = auto()
    #: It gives the caller what the remote elements held.
    FETCHES = auto()
    NONBLOCKING = auto()
    ATOMIC = auto()
    #: It is a fence or a quiet.
    ORDERS = auto()
    COLLECTIVE = auto()
    #: It is a collective that fills a target from the members' sources.
    COMBINES = auto()


class WordOp(IntEnum):
    """What an atomic does to its word: the atomics that a transport must have."""

    LOAD = 0
    SWAP = auto()
    COMPARE_SWAP = auto()
    MASKED_SWAP = auto()
    ADD = auto()
    AND = auto()
    OR = auto()
    XOR = auto()


_READS = OpFlag.READS | OpFlag.FETCHES
_UPDATES = OpFlag.WRITES | OpFlag.ATOMIC
_EXCHANGES = _UPDATES | OpFlag.FETCHES
_COMBINES = OpFlag.COLLECTIVE | OpFlag.COMBINES


class Op(IntEnum):
    """What an event or a wait is. The lower-case name is the routine's, and is what files store.

    Each row gives the operation's flags, and an atomic's `WordOp`. The numbers mean nothing.
    """

    flags: OpFlag
    word_op: WordOp

    def __new__(cls, flags: int, word_op: WordOp = WordOp.LOAD) -> Self:
        op = int.__new__(cls, len(cls.__members__))
        op._value_, op.flags, op.word_op = int(op), OpFlag(flags), word_op
        return op

    def has(self, flags: OpFlag) -> bool:
        """Tell whether it has any of `flags`."""
        return bool(self.flags & flags)

    NONE = OpFlag.NONE
    # Not calls: a stretch of code that the user named, and a line that a PE was found at.
    REGION = OpFlag.NONE
    SAMPLE = OpFlag.NONE
    PUT = OpFlag.WRITES
    GET = _READS
    PUT_NBI = OpFlag.WRITES | OpFlag.NONBLOCKING
    GET_NBI = _READS | OpFlag.NONBLOCKING
    # UPC: accesses to shared data that is the thread's own, and a line fetched for its cache.
    LOCAL_PUT = OpFlag.WRITES
    LOCAL_GET = _READS
    CACHE_MISS = _READS
    ATOMIC_FETCH = _READS | OpFlag.ATOMIC, WordOp.LOAD
    ATOMIC_SET = _UPDATES, WordOp.SWAP
    ATOMIC_SWAP = _EXCHANGES, WordOp.SWAP
    ATOMIC_COMPARE_SWAP = _EXCHANGES, WordOp.COMPARE_SWAP
    ATOMIC_MASKED_SWAP = _EXCHANGES, WordOp.MASKED_SWAP
    ATOMIC_ADD = _UPDATES, WordOp.ADD
    ATOMIC_AND = _UPDATES, WordOp.AND
    ATOMIC_OR = _UPDATES, WordOp.OR
    ATOMIC_XOR = _UPDATES, WordOp.XOR
    ATOMIC_FETCH_ADD = _EXCHANGES, WordOp.ADD
    ATOMIC_FETCH_AND = _EXCHANGES, WordOp.AND
    ATOMIC_FETCH_OR = _EXCHANGES, WordOp.OR
    ATOMIC_FETCH_XOR = _EXCHANGES, WordOp.XOR
    SIGNAL_SET = _UPDATES, WordOp.SWAP
    SIGNAL_ADD = _UPDATES, WordOp.ADD
    # The steps inside a collective whose algorithm the user picked. They are not traffic.
    STEP_GET = OpFlag.NONE
    STEP_SIGNAL = OpFlag.NONE
    # A read that UPC's cache served.
    CACHE_HIT = OpFlag.NONE
    FENCE = OpFlag.ORDERS
    QUIET = OpFlag.ORDERS
    WAIT_UNTIL = OpFlag.NONE
    TEST = OpFlag.NONE
    SET_LOCK = OpFlag.NONE
    TEST_LOCK = OpFlag.NONE
    CLEAR_LOCK = OpFlag.NONE
    UPC_LOCK = OpFlag.NONE
    UPC_LOCK_ATTEMPT = OpFlag.NONE
    UPC_UNLOCK = OpFlag.NONE
    UPC_NOTIFY = OpFlag.NONE
    UPC_ALLOC = OpFlag.NONE
    UPC_FREE = OpFlag.NONE
    BARRIER_ALL = OpFlag.COLLECTIVE
    SYNC_ALL = OpFlag.COLLECTIVE
    SYNC = OpFlag.COLLECTIVE
    BROADCAST = _COMBINES
    COLLECT = _COMBINES
    FCOLLECT = _COMBINES
    ALLTOALL = _COMBINES
    REDUCE = _COMBINES
    SUM_INSCAN = _COMBINES
    SUM_EXSCAN = _COMBINES
    # On private values.
    ALLREDUCE = OpFlag.COLLECTIVE
    BCAST = OpFlag.COLLECTIVE
    ALLGATHER = OpFlag.COLLECTIVE
    ALLOC = OpFlag.COLLECTIVE
    FREE = OpFlag.COLLECTIVE
    TEAM_SPLIT = OpFlag.COLLECTIVE
    TEAM_DESTROY = OpFlag.COLLECTIVE
    UPC_WAIT = OpFlag.COLLECTIVE
    UPC_BARRIER = OpFlag.COLLECTIVE
    UPC_ALL_ALLOC = OpFlag.COLLECTIVE
    UPC_ALL_FREE = OpFlag.COLLECTIVE
    UPC_ALL_BROADCAST = OpFlag.COLLECTIVE
    UPC_ALL_SCATTER = OpFlag.COLLECTIVE
    UPC_ALL_GATHER = OpFlag.COLLECTIVE
    UPC_ALL_GATHER_ALL = OpFlag.COLLECTIVE
    UPC_ALL_EXCHANGE = OpFlag.COLLECTIVE
    UPC_ALL_PERMUTE = OpFlag.COLLECTIVE
    # The irregular operations. `UPC_AT` is `np.add.at` and its kin.
    UPC_ALL_SEND = OpFlag.COLLECTIVE
    UPC_AT = OpFlag.COLLECTIVE
    UPC_TAKE = OpFlag.COLLECTIVE
    UPC_PUT = OpFlag.COLLECTIVE
    UPC_HASH_MAP = OpFlag.COLLECTIVE
    UPC_ALL_REDUCE = OpFlag.COLLECTIVE
    UPC_ALL_PREFIX_REDUCE = OpFlag.COLLECTIVE
    # Parallel I/O. `UPC_FILE` is all but reading and writing: opening, seeking, syncing.
    UPC_READ = OpFlag.COLLECTIVE
    UPC_WRITE = OpFlag.COLLECTIVE
    UPC_FILE = OpFlag.COLLECTIVE
    # Operations on whole shared arrays: the threads' first meeting in one, and each later meeting.
    ARRAY_ELEMENTWISE = OpFlag.COLLECTIVE
    ARRAY_REDUCE = OpFlag.COLLECTIVE
    ARRAY_ACCUMULATE = OpFlag.COLLECTIVE
    ARRAY_SORT = OpFlag.COLLECTIVE
    ARRAY_MATMUL = OpFlag.COLLECTIVE
    ARRAY_COPY = OpFlag.COLLECTIVE
    ARRAY_HALO = OpFlag.COLLECTIVE
    ARRAY_STEP = OpFlag.COLLECTIVE
    # Not a call: a NumPy function was given a private copy of a whole shared array.
    PRIVATE_COPY = OpFlag.NONE
    # The runtime's own waits: at a run's start and end, and after a barrier in a stepped run.
    START = OpFlag.NONE
    END = OpFlag.NONE
    PAUSE = OpFlag.NONE


def ops_with(flags: OpFlag) -> tuple[Op, ...]:
    """List the operations that have any of `flags`."""
    return tuple(op for op in Op if op.has(flags))


#: The operations that count as traffic, by what they do to the remote elements.
READS, WRITES = ops_with(OpFlag.READS), ops_with(OpFlag.WRITES)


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


class Conflict(IntEnum):
    """How the values given to a UPC barrier disagree."""

    NONE = 0
    #: Among the threads' notifies, or between those and the caller's wait.
    NOTIFIES = auto()
    WAIT = auto()


class LockState(IntEnum):
    """The state of a node in a lock's queue."""

    UNUSED = 0
    QUEUED = auto()
    HELD = auto()


class Life(IntEnum):
    """The state of an allocation. A freed one keeps its addresses until it is reclaimed."""

    UNUSED = 0
    LIVE = auto()
    FREED = auto()
    RECLAIMED = auto()


class CheckKind(IntEnum):
    """What an event of a checked run is. Accesses are told apart by when they are complete."""

    #: On return: a load, a blocking get, a fetching atomic.
    BLOCKING = 0
    #: A plain store: for its own PE at once, and for others at the next fence or sync.
    STORE = auto()
    #: A UPC write: for its own PE at once, and for others at the next quiet.
    RELAXED = auto()
    #: A put or an atomic: at the next quiet, even for its own PE. A fence orders it.
    UPDATE = auto()
    #: At the next quiet of its context. No fence orders it.
    NONBLOCKING = auto()
    #: At the end of the UPC collective that makes it.
    COLLECTIVE = auto()
    #: The rest are not accesses. These mark memory that nothing has written, or something may have.
    UNINITIALISED = auto()
    INITIALISED = auto()
    FENCE = auto()
    QUIET = auto()
    #: UPC's non-blocking copies have been waited for, so their writes are now relaxed ones.
    COPIES_DONE = auto()
    ARRIVE = auto()
    LEAVE = auto()
    COLLECTIVE_DONE = auto()
    LOCK = auto()
    UNLOCK = auto()
    STRAY_UNLOCK = auto()
    #: It only takes a place in a heap's sequence.
    ORDER = auto()
    TEXT = auto()
    #: Something happened that the checker cannot see.
    MISS = auto()
    END = auto()


class CheckFlag(IntFlag):
    """More about an event of a checked run."""

    WRITES = auto()
    ATOMIC = auto()
    UPC = auto()
    #: The local side of a transfer.
    BUFFER = auto()
    #: Outside the heaps: `address` is the process's own.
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
    #: The fields `old` and `new` are filled in.
    OLD = auto()
    NEW = auto()
    #: A wait or a test, which found `word <compare> operand` to hold.
    TESTS = auto()
    #: An atomic that left the word as it was.
    UNCHANGED = auto()
    #: An arrival that publishes the PE's stores, after which it does nothing until it leaves.
    BARRIER = auto()
    #: A fence or quiet of a `CTX_NOSTORE` context, which does not publish plain stores.
    NOSTORE = auto()
    #: A C11 atomic without acquire order. It acquires at the next fence that `FETCHES`.
    RELAXED = auto()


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
    #: C11's atomics, and the compilers' `__sync` and `__atomic` ones.
    CPU = auto()
    #: The first of those that `upc.all_atomicdomain_alloc` makes.
    UPC = auto()


def _struct(*, multiple: int = 1, **fields: Any) -> np.dtype[np.void]:
    """Lay fields out as C would, padded to a `multiple` of bytes."""
    packed = np.dtype(list(fields.items()), align=True)
    padding = -packed.itemsize % multiple
    return _struct(**fields, padding=("u1", padding)) if padding else packed


#: A word to sleep on, alone on its cache line. `wakes` counts the times that sleepers were woken.
FUTEX = _struct(wakes="u4", has_sleepers="u4", multiple=64)

#: One PE's entry in a team's sync array: its latest post. See `core/exchange.pxi`.
SLOT = _struct(sequence="u8", signature="u8", payload=("u1", SLOT_BYTES))

#: A control message: the same, from one PE to one other.
MESSAGE = _struct(sequence="u8", signature="u8", payload=("u1", MESSAGE_BYTES))

#: A transfer, a wait or a region. A field that does not apply to it is 0.
EVENT = _struct(
    start="u8",
    end="u8",
    offset="u8",  # from the allocation's start
    nbytes="u8",
    stride="i8",  # between a strided transfer's pieces
    stalled_ns="u8",  # for which the work since the last wait had no core
    width="u4",  # of those pieces
    allocation="u4",
    phase="u4",
    line="u4",
    team="u4",  # tells a collective's team from others, and is 0 for all PEs
    peer="i2",
    file="u2",
    region="u2",  # an index into `regions`
    op="u1",
    is_root="u1",  # of a broadcast
    excerpt="u2",  # the `number` of its excerpts, if it has any
    scattered="u1",  # its pieces are uneven, so `stride` and `width` only approximate them
)

#: Payload that PE `target` got from PE `source` in a collective. One of the two records it.
DELIVERY = _struct(
    start="u8",
    end="u8",
    nbytes="u8",
    allocation="u4",
    phase="u4",
    line="u4",
    source="i2",
    target="i2",
    file="u2",
    op="u1",
    has_steps="u1",  # the collective's steps are events of their own
)

#: Some bytes that a transfer moved, from `offset` in its allocation on. An atomic has one for
#: what the word held, if it fetched that, and one that `is_operand`.
EXCERPT = _struct(
    offset="u8", number="u2", nbytes="u1", is_operand="u1", data=("u1", EXCERPT_BYTES)
)

#: Which parts of a peer's copy of an allocation this PE has read, or else written. Its `key` is
#: `allocation << 32 | peer << 2 | writes << 1 | 1`. Each of its `bits`, from word `first` of the
#: marks on, stands for `odd << shift` bytes.
BITMAP = _struct(key="u8", first="u4", bits="u4", shift="u4", odd="u4")

#: What `nbytes` of an allocation held before the run touched them: from byte `first` of the
#: copies on, where they have `room`. It is unused while `allocation` is 0.
BASELINE = _struct(allocation="u4", nbytes="u4", first="u4", room="u4")

#: What a traced run has accessed. See `core/trace/marks.pxi` and `telemetry/marks.py`.
MARKS = _struct(
    bitmaps_used="u4",
    words_used="u4",
    baselines_used="u4",
    incomplete_from="u4",  # unless 0, accesses to this allocation and later ones may be unmarked
    watched="u4",  # plain reads and writes are marked too
    missed="u4",  # but the observer could not see them all
    bitmaps=(BITMAP, MAX_BITMAPS),
    baselines=(BASELINE, MAX_BASELINES),
    words=("u8", MARK_WORDS),
    copies=("u1", BASELINE_BYTES),
)

#: A PE works from `start`, reaches a barrier of all PEs at `arrive`, and waits until `leave`. Of
#: the work, `blocked` went to other waits and `moving` to transfers, and `stalled_ns` had no core.
PHASE = _struct(
    start="u8",
    arrive="u8",
    leave="u8",
    blocked="u8",
    moving="u8",
    stalled_ns="u8",
    phase="u4",
    line="u4",
    file="u4",
)

#: `head` counts the entries ever written; the oldest are overwritten.
EVENT_RING = _struct(head="u8", gap=("u1", 56), ring=(EVENT, RING_EVENTS))
PHASE_RING = _struct(head="u8", gap=("u1", 56), ring=(PHASE, RING_EVENTS))
DELIVERY_RING = _struct(head="u8", gap=("u1", 56), ring=(DELIVERY, RING_EVENTS))

#: One access or synchronisation of a checked run. The fields that its kind has no use for are 0.
CHECK_EVENT = _struct(
    kind="u1",  # a `CheckKind`
    op="u1",
    number_kind="u1",  # an atomic word's `dtype.kind`, or 0 for any
    compare="u1",
    pe="i2",  # whose memory it concerns, or -1 for every PE's
    remote_pe="i2",  # for a transfer's local side, the PE of the other side
    file="u2",  # the number of the text that names it
    text="u2",  # the number of a text: a private buffer's name, or the reason for a miss
    domain="u2",
    # The team of an arrival.
    team_start="i2",
    team_stride="i2",
    team_size="i2",
    # The members that a PE which leaves a collective knows to have arrived.
    first_rank="i2",
    end_rank="i2",
    line="u4",
    phase="u4",
    flags="u4",  # of `CheckFlag`
    context="u4",
    allocation="u4",
    sequence="u4",  # unless 0, its place among the atomics and locks of `pe`'s heap
    # `count` blocks of `nbytes`, `stride` bytes apart, from `address` in `pe`'s window.
    address="u8",
    nbytes="u8",
    count="u8",
    stride="i8",
    # A word's value before and after, and what a wait or a test compared it with.
    old="u8",
    new="u8",
    operand="u8",
)

#: What takes an event's place to carry the next `length` bytes of a text. Its `kind` is TEXT.
CHECK_TEXT = _struct(kind="u1", length="u1", number="u2", data=("u1", CHECK_EVENT.itemsize - 4))

#: The PE has written `head` events, and the checker has taken `tail`. `sequence` is twice the
#: number of atomics and locks on this PE's heap, plus 1 while one is under way.
CHECK_RING = _struct(
    head="u8",
    gap=("u1", 56),
    tail="u8",
    second_gap=("u1", 56),
    sequence="u8",
    third_gap=("u1", 56),
    events=(CHECK_EVENT, RING_CHECK_EVENTS),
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

#: The call that a PE waits in, for messages. A field that does not apply to it is 0.
CALL = _struct(
    signature="u8",  # a hash of all that a collective's members must agree on
    count="u8",  # of elements
    offset="u8",  # of the flag or the lock, in the heap
    value="i8",  # that the caller gave a wait or a UPC barrier, if it `has_value`
    notified_value="i8",  # that a UPC barrier's notifies gave
    target_stride="u8",
    source_stride="u8",
    allocation="u4",
    align="u4",
    digest="u4",  # of a shared array's layout, or of a UPC collective's arguments
    phase="u4",  # the one that a stepped run is about to begin
    itemsize="u4",
    root="i2",
    peer="i2",
    team_start="i2",  # a collective's team is `team_size` PEs from `team_start`
    team_stride="i2",
    team_size="i2",
    split_start="i2",  # the same for the team that a split is to make
    split_stride="i2",
    split_size="i2",
    op="u1",
    reduction="u1",
    algorithm="u1",
    compare="u1",
    kind="u1",  # the elements' `dtype.kind`
    has_value="u1",
    conflict="u1",
)

#: What a PE is doing, for the supervisor.
STATE = _struct(
    run="u8",
    started="u8",
    arrived="u8",
    ended="u8",
    transitions="u8",  # counts the times that a wait has begun or ended
    polls="u8",  # counts the times that a wait has found its condition false
    asked="u8",  # counts the supervisor's queries of the PE's line
    answered="u8",
    packets_sent="u8",  # to other hosts
    packets_received="u8",
    call=CALL,
    status="u4",
    pid="u4",
    single_threaded="u4",  # in this wait, it has seen that no other thread of the user's lives
    mismatched="u4",  # in an exchange, it has seen a signature that is not its own
    deferring="u4",  # it will stop once an import or a compilation has returned
    traced="u4",
    line="u4",
    file="u4",
    # How many rows of these tables in `RECORDS` have been used.
    files="u4",
    totals="u4",
    excerpts="u4",
    allocations="u4",
    lock_nodes="u4",
    heap_version="u4",
    names_version="u4",
    names_length="u4",
    multiple=64,
)

#: A node in the queue of the lock that lies `offset` bytes into the window of PE `home`.
LOCK_NODE = _struct(
    successor="u8",
    granted="u8",
    offset="u8",
    home="i4",
    state="u4",
    line="u4",
    file="u4",
    multiple=64,
)

#: The dtypes that are too long for a row of the catalogue: each once, and never removed.
LONG_DTYPES = _struct(length="u8", text=("u1", 7 << 16))

#: `details` is JSON: name, dtype, shape, strides, file and line.
ALLOCATION = _struct(offset="u8", nbytes="u8", id="u4", life="u4", details="S1000")

#: Machine code that a PE has compiled: `nbytes` from `start` in its ring, for the program `key`.
CODE_ENTRY = _struct(key=("u8", 2), checksum=("u8", 2), start="u8", nbytes="u8")

#: What a PE has compiled for its host, and the `claim` of what it is compiling in run number `run`.
#: Only the PE itself writes here. See `compiler/sharing.py`.
CODE_RING = _struct(
    claim=("u8", 2),
    run="u8",
    count="u8",
    end="u8",
    entries=(CODE_ENTRY, 256),
    data=("u1", 7 << 18),
)

RECORDS = _struct(
    state=STATE,
    futex=FUTEX,
    sampler_futex=FUTEX,
    # The size of the payload in each of this PE's slots, for a leader that sends them on.
    posted_bytes=("u2", 2 * MAX_TEAMS),
    messages=(MESSAGE, 2 * MAX_CHANNELS),
    outbox=("u8", OUTBOX_BYTES // 8),
    eager=("u8", 2 * EAGER_HOSTS * EAGER_BYTES // 8),
    wide_lock=("u8", 8),
    lock_nodes=(LOCK_NODE, MAX_LOCK_NODES),
    counters=(COUNTER, MAX_PES),
    # The bytes of the deliveries that this PE has recorded: from each PE, and to each.
    received=("u8", MAX_PES),
    sent=("u8", MAX_PES),
    barriers=PHASE_RING,
    events=EVENT_RING,
    deliveries=DELIVERY_RING,
    excerpts=(EXCERPT, MAX_EXCERPTS),
    marks=MARKS,
    # By allocation, modulo their number: a bit for each PE, modulo 64, whose copy of it the
    # program has been given a plain view of.
    viewed_pes=("u8", MAX_ALLOCATIONS),
    check_ring=CHECK_RING,
    totals=(TOTAL, MAX_TOTALS),
    files=("S256", MAX_FILES),
    regions=("S128", MAX_REGIONS),
    allocations=(ALLOCATION, MAX_ALLOCATIONS),
    long_dtypes=LONG_DTYPES,
    names=("u1", 1 << 20),
    code=CODE_RING,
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
    oversubscribed="u8",
    portable="u8",  # there are no futexes or huge pages, as on macOS
    unsupervised="u8",  # a job of one PE that nobody watches, which finds its own deadlocks
    arena="u8",
    emulated="u8",
    latency_ns="u8",
    byte_ns="f8",
    gap=("u1", 40),
    futexes=(FUTEX, MAX_TEAMS),
    windows=("u8", MAX_PES),
    hosts=("u2", MAX_PES),
    # Run number `stepped` may pass `released` barriers, and waits on `step_futex` after the next.
    stepped="u8",
    released="u8",
    step_futex=FUTEX,
    # A shaken run's turns: see `transport/turns.py`.
    turn="u8",
    ticks="u8",
    idle_at=("u8", MAX_PES),
    claims=("u8", MAX_PES),
    multiple=4096,
)

HEAP_START = -(-RECORDS.itemsize // HUGE_PAGE) * HUGE_PAGE
