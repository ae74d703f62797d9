# How the tracer, the race checker, the delay injector and UPC's cache learn what the runtime does.
#
# Every access is described by an `Access`, and every synchronisation by a `Sync`. The runtime hands
# that to each `Instrument` before and after it does the work, and knows nothing else about them.

cdef enum:
    # On whose behalf something is done. An instrument says which of these it listens to.
    SCOPE_CALL = 1  # a call by the program
    SCOPE_PART = 2  # one of many accesses whose caller records only their sum
    SCOPE_RUNTIME = 4  # the runtime's own, though on the program's data
    SCOPE_STEP = 8  # a step of a collective's textbook algorithm
    SCOPE_LOOK = 16  # a call by the program that reads its own PE's memory, and is no transfer

cdef enum:
    # An access's flags.
    ACCESS_UPC = 1  # UPC's memory model applies
    ACCESS_STRICT = 2
    ACCESS_SIGNALLED = 4  # the data of a `put_signal`, or its signal
    ACCESS_PACKED = 8  # `local` points into a packed copy of `array`
    ACCESS_IMMEDIATE = 16  # no instrument may put it off
    ACCESS_UNCHANGED = 32  # an atomic that turned out to leave the element as it was
    ACCESS_CACHED = 64  # UPC's cache knows of it
    ACCESS_BUFFER = 128  # `local` is a C program's own memory, with or without an `array`

cdef struct Context:
    # A communication context: the operations that one fence orders and one quiet completes.
    uint32_t number
    uint16_t domain  # its atomics' `records.Domain`
    bint nostore  # its fence and quiet leave out plain stores

cdef enum:
    DEFAULT_CONTEXT = 0
    UPC_NBI_CONTEXT = 1  # of UPC's `_nbi` copies. Each `_nb` copy has one of its own
    EVERY_CONTEXT = 0x7FFFFFFF

cdef struct Access:
    int op, scope, flags
    int pe
    Address at
    Strided shape
    char* local  # the data; for an atomic, where the element's old bytes go, or NULL
    PyObject* array  # the program's array that `local` stands for, or NULL
    size_t array_count  # with ACCESS_PACKED: how many of its elements the whole call moves
    char kind  # the elements' `dtype.kind`, or 0 if they have none
    Context context
    uint64_t operand, condition  # of an atomic
    uint64_t start  # the time, if an instrument listens
    uint64_t old  # room for an instrument that needs an atomic's old bytes

cdef enum:
    # The kinds of synchronisation, with what `detail` points to.
    SYNC_FENCE
    SYNC_QUIET  # a Python list of PEs, or NULL for all
    SYNC_COPIES  # UPC's wait for its non-blocking copies
    SYNC_WAIT, SYNC_TEST  # a `WaitSet`
    SYNC_LOCK, SYNC_UNLOCK
    SYNC_NOTIFY, SYNC_BARRIER
    SYNC_COLLECTIVE  # a `Collective`
    SYNC_EXCHANGE  # a step of a collective that is written in Python, or a run's start

cdef struct Team:
    int start, stride, size  # the members, as PE numbers
    int rank  # the caller's number in the team
    int psync  # the number of its sync array, or NO_PSYNC

cdef struct Sync:
    int kind, op, scope
    Team* team
    int pe  # where the flag or the lock is, or -1
    Address at
    size_t nbytes
    Context context
    void* detail
    bint succeeded  # a test passed, a lock was taken, or the lock to release is held
    bint is_root
    # For the instruments, from before to after.
    uint64_t start
    Place place

cdef enum:
    BLOCKED, UNBLOCKED, ABANDONED

# A hook that comes before gives 1 if it has taken the work over, and else 0. Hooks run with the GIL
# in SCOPE_CALL, and may lack it in the others. Any may be NULL.
ctypedef int (*AccessHook)(Access* access) except -1 nogil
ctypedef int (*SyncHook)(Sync* sync) except -1 nogil

cdef struct Instrument:
    int access_scopes, sync_scopes
    AccessHook before_access, after_access
    SyncHook before_sync, after_sync
    # Hears of a wait that is not over at once: as it begins, and as it ends or is cancelled.
    void (*on_wait)(int stage, Call* call, uint64_t arrived) noexcept nogil

cdef enum:
    MOST_INSTRUMENTS = 8

cdef struct Instruments:
    int access_scopes, sync_scopes  # all that any of them listens to
    int count
    Instrument* active[MOST_INSTRUMENTS]

cdef Instruments instruments
cdef uint32_t contexts_made = UPC_NBI_CONTEXT


cdef void add_instrument(Instrument* instrument) noexcept:
    """Have an instrument listen, inside those that are there, or note that its scopes changed."""
    cdef bint known = False
    for k in range(instruments.count):
        known |= instruments.active[k] == instrument
    if not known:
        assert instruments.count < MOST_INSTRUMENTS
        instruments.active[instruments.count] = instrument
        instruments.count += 1
    join_scopes()


cdef void put_instrument_first(Instrument* instrument) noexcept:
    """Move one that listens to outside all the others."""
    cdef int k
    for k in range(instruments.count - 1, 0, -1):
        if instruments.active[k] == instrument:
            instruments.active[k], instruments.active[k - 1] = instruments.active[k - 1], instrument


cdef void remove_instrument(Instrument* instrument) noexcept:
    cdef int kept = 0
    for k in range(instruments.count):
        if instruments.active[k] != instrument:
            instruments.active[kept] = instruments.active[k]
            kept += 1
    instruments.count = kept
    join_scopes()


cdef void join_scopes() noexcept:
    instruments.access_scopes = instruments.sync_scopes = 0
    for k in range(instruments.count):
        instruments.access_scopes |= instruments.active[k].access_scopes
        instruments.sync_scopes |= instruments.active[k].sync_scopes


cdef inline Context default_context() noexcept nogil:
    return Context(DEFAULT_CONTEXT, DOMAIN_WORLD, False)


cpdef uint32_t new_context_number() noexcept:
    """Give a number that no context of this PE has."""
    global contexts_made
    contexts_made += 1
    return contexts_made


cdef inline void describe_access(Access* access, int op, int scope, int pe, Address at,
                                 Strided shape, char* local) noexcept nogil:
    # Field by field. A copy of a whole struct would read words back before they have been stored,
    # which stalls the CPU for longer than a small put takes.
    access.op, access.scope, access.flags, access.pe = op, scope, 0, pe
    access.at.offset, access.at.within, access.at.allocation = at.offset, at.within, at.allocation
    access.shape.count, access.shape.width = shape.count, shape.width
    access.shape.remote_stride, access.shape.local_stride = shape.remote_stride, shape.local_stride
    access.local, access.array, access.array_count, access.kind = local, NULL, 0, 0
    access.operand = access.condition = access.start = access.old = 0
    access.context = default_context()


cdef inline void describe_sync(Sync* sync, int kind, int op, Team* team=NULL,
                               int scope=SCOPE_CALL) noexcept nogil:
    sync.kind, sync.op, sync.scope, sync.team, sync.pe = kind, op, scope, team, -1
    sync.at.offset = sync.at.within = sync.at.allocation = sync.nbytes = sync.start = 0
    sync.context, sync.detail, sync.succeeded, sync.is_root = default_context(), NULL, True, False
    sync.place.file = sync.place.line = 0


cdef inline int begin_access(Access* access) except -1 nogil:
    """Give 1 if an instrument has taken the access over."""
    cdef int k, taken = 0
    cdef Instrument* instrument
    access.start = tick()
    for k in range(instruments.count):
        instrument = instruments.active[k]
        if rarely(instrument.before_access != NULL) and instrument.access_scopes & access.scope:
            taken |= instrument.before_access(access)
    return taken


cdef inline int end_access(Access* access) except -1 nogil:
    cdef int k
    cdef Instrument* instrument
    for k in range(instruments.count - 1, -1, -1):
        instrument = instruments.active[k]
        if instrument.after_access != NULL and instrument.access_scopes & access.scope:
            instrument.after_access(access)
    return 0


cdef inline int begin_sync(Sync* sync) except -1 nogil:
    """Give 1 if an instrument has taken the synchronisation over."""
    cdef int k, taken = 0
    cdef Instrument* instrument
    for k in range(instruments.count):
        instrument = instruments.active[k]
        if instrument.before_sync != NULL and instrument.sync_scopes & sync.scope:
            taken |= instrument.before_sync(sync)
    return taken


cdef inline int end_sync(Sync* sync) except -1 nogil:
    cdef int k
    cdef Instrument* instrument
    for k in range(instruments.count - 1, -1, -1):
        instrument = instruments.active[k]
        if instrument.after_sync != NULL and instrument.sync_scopes & sync.scope:
            instrument.after_sync(sync)
    return 0


cdef void announce_wait(int stage, Call* call, uint64_t arrived) noexcept nogil:
    cdef int k
    for k in range(instruments.count):
        if instruments.active[k].on_wait != NULL:
            instruments.active[k].on_wait(stage, call, arrived)
