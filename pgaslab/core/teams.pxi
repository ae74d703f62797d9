# Teams and contexts as Python sees them, and which team has which sync array.

cdef enum:
    WORLD_PSYNC, RUN_PSYNC, SHARED_PSYNC, FIRST_FREE_PSYNC

cdef enum:
    PSYNC_FREE, PSYNC_TAKEN, PSYNC_RETIRED

cdef uint8_t psync_use[MAX_TEAMS]


cdef inline int next_on_host(Team* team, int rank) noexcept nogil:
    """The first rank from `rank` on that is on this host, or else the team's size."""
    while rank < team.size and not is_mapped(member(team, rank)):
        rank += 1
    return rank


cdef bint is_on_one_host(Team* team) noexcept nogil:
    cdef int rank
    if has_transport():
        for rank in range(team.size):
            if not is_mapped(member(team, rank)):
                return False
    return True


cdef list exchange_bytes(Team* team, Call* call, bytes payload):
    """Exchange payloads of any length, a part at a time."""
    cdef size_t room = payload_capacity(team) - 4, at = 0, part
    cdef uint32_t length, longest = 0
    cdef char buffer[SLOT_BYTES]  # the whole payload's length, and then the next part of it
    cdef const char* theirs
    parts = [b""] * team.size
    while at == 0 or at < longest:
        part = min(max(len(payload) - <Py_ssize_t>at, 0), <Py_ssize_t>room)
        (<uint32_t*>buffer)[0] = len(payload)
        memcpy(buffer + 4, <char*>payload + at, part)
        exchange(team, call, buffer, 4 + part)
        for rank in range(team.size):
            theirs = payload_of(team, rank)
            length = (<uint32_t*>theirs)[0]
            longest = max(longest, length)
            if length > at:
                parts[rank] += theirs[4:4 + min(length - at, room)]
        at += room
    return parts


@cython.final
cdef class Group:
    """PEs `start`, `start + stride`, ..., `size` of them, among them the caller.

    It is the Python object around a `Team`, the struct that the exchange takes. A `shmem.Team` has
    one. So has a `shmem.Ctx`, whose `pe` arguments are ranks in it.
    """

    cdef Team team
    cdef Context context
    cdef readonly bint valid
    cdef public object details

    def __init__(self, int start=0, int stride=1, int size=0, int psync=NO_PSYNC,
                 uint64_t sequence=0, Group parent=None, bint nostore=False):
        self.team = Team(start, stride, size, (job.me - start) // stride, psync)
        self.context, self.valid = default_context(), True
        if parent is not None:
            self.context = Context(new_context_number(), parent.context.domain, nostore)
        if psync != NO_PSYNC:
            psync_use[psync], exchanges.sequence[psync] = PSYNC_TAKEN, sequence
            exchanges.spans_hosts[psync] = not is_on_one_host(&self.team)

    def __dealloc__(self):
        self.retire()

    cdef void retire(self) noexcept:
        # A slow member may still be reading the last post, so the sync array is not free yet.
        if self.valid and self.team.psync >= FIRST_FREE_PSYNC:
            psync_use[self.team.psync] = PSYNC_RETIRED
        self.valid = False

    def dissolve(self):
        self.retire()

    @property
    def members(self):
        require_job()
        return range(self.team.start, member(&self.team, self.team.size), self.team.stride)

    def spare_psyncs(self):
        """Give the sync arrays that a child could take, as bits, and a sequence number above theirs."""
        # Once all PEs have come to a split of the world, none is reading an older post.
        cdef int also = PSYNC_RETIRED if self.team.size == job.npes else PSYNC_FREE
        cdef uint64_t highest = job.epoch
        cdef int psync
        spare, one = 0, int(1)
        for psync in range(FIRST_FREE_PSYNC, MAX_TEAMS):
            highest = max(highest, exchanges.sequence[psync])
            if psync_use[psync] == PSYNC_FREE or psync_use[psync] == also:
                spare |= <object>one << <object>psync
        return spare, highest

    def allgather(self, int op, bytes payload, *, uint64_t count=0, dtype=None, uint32_t align=0,
                  uint32_t allocation=0, uint32_t digest=0, split=(0, 0, 0), int root=0,
                  int reduction=0):
        """Give every member's payload, of any length. The collectives in Python are made of this.

        All members must agree on the other arguments, which are fields of `records.CALL`.
        """
        require_job()
        cdef Team* team = &self.team
        cdef Sync sync
        describe_sync(&sync, SYNC_EXCHANGE, op, team, SCOPE_RUNTIME)
        cdef Call call = new_call(team, op)
        call.count, call.align, call.allocation, call.digest = count, align, allocation, digest
        call.split_start, call.split_stride, call.split_size = split
        call.root, call.reduction = root, reduction
        if dtype is not None:
            call.kind, call.itemsize = (<cnp.dtype?>dtype).kind, dtype.itemsize
        begin_sync(&sync)
        claim_channels(team)
        try:
            parts = exchange_bytes(team, &call, payload)
        finally:
            release_channels(team)
        end_sync(&sync)
        return parts


cdef class TeamHandle:
    """What `shmem.Team` extends, so that compiled calls reach its group at no cost."""

    cdef public Group _group


cdef class CtxHandle:
    """The same for `shmem.Ctx`."""

    cdef public Group _group


cdef Group WORLD = Group(), SHARED = Group(), RUN = Group()
SHARED.context.domain = DOMAIN_SHARED
#: All PEs; those that share the caller's memory; and all PEs again, for a run's start and end.
world_group, shared_group, run_group = WORLD, SHARED, RUN


cdef void form_predefined_teams() noexcept:
    WORLD.team = Team(0, 1, job.npes, job.me, WORLD_PSYNC)
    RUN.team = Team(0, 1, job.npes, job.me, RUN_PSYNC)
    # PEs are numbered so that those of a host are evenly spaced.
    cdef int first = next_on_host(&WORLD.team, 0), size = 0, pe
    cdef int stride = next_on_host(&WORLD.team, first + 1) - first
    for pe in range(job.npes):
        size += is_mapped(pe)
    SHARED.team = Team(first, stride if size > 1 else 1, size, (job.me - first) // stride,
                       SHARED_PSYNC)
    exchanges.spans_hosts[WORLD_PSYNC] = exchanges.spans_hosts[RUN_PSYNC] = size < job.npes


cdef void free_retired_psyncs() noexcept:
    for psync in range(MAX_TEAMS):
        if psync_use[psync] == PSYNC_RETIRED:
            psync_use[psync] = PSYNC_FREE
