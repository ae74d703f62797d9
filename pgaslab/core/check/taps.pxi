# What each synchronisation is to the checker: what it completes, and what it orders. This follows
# the standards, and not what the routine happens to do here.

cdef int check_before_sync(Sync* sync) except -1:
    if sync.kind == SYNC_FENCE:
        see_order(ACT_FENCE, sync.op, sync.context)
    elif sync.kind == SYNC_COPIES:
        see_order(ACT_SETTLE, sync.op, sync.context)
    elif sync.kind == SYNC_QUIET:
        for pe in [-1] if sync.detail == NULL else <list>sync.detail:
            see_order(ACT_QUIET, sync.op, sync.context, pe)
    elif sync.kind == SYNC_UNLOCK and not sync.succeeded:
        # To release a lock that is not held is a finding, and the run goes on.
        see_lock(ACT_STRAY_UNLOCK, sync)
        return 1
    elif sync.kind == SYNC_UNLOCK:
        see_order(ACT_QUIET, sync.op, default_context())
        see_lock(ACT_UNLOCK, sync)
    return 0


cdef int check_after_sync(Sync* sync) except -1:
    if sync.kind == SYNC_WAIT or sync.kind == SYNC_TEST:
        see_flags(<WaitSet*>sync.detail, sync.op, sync.succeeded)
    elif sync.kind == SYNC_COLLECTIVE:
        see_collective(<Collective*>sync.detail)
    elif sync.kind == SYNC_LOCK and sync.succeeded:
        if sync.op == OP_UPC_LOCK or sync.op == OP_UPC_LOCK_ATTEMPT:
            see_order(ACT_QUIET, OP_UPC_LOCK, default_context())
        see_lock(ACT_LOCK, sync)
    elif sync.kind == SYNC_NOTIFY:
        see_order(ACT_QUIET, sync.op, default_context())
        see_arrival(sync.team, sync.op, 0)
    elif sync.op == OP_UPC_WAIT:
        see_order(ACT_QUIET, sync.op, default_context())
        see_leaving(sync.op, 0, job.npes)
    elif sync.kind == SYNC_BARRIER and sync.op != OP_END:
        see_sync(sync.team, sync.op, sync.op == OP_BARRIER_ALL or sync.op == OP_UPC_BARRIER)
    return 0


cdef int see_flags(WaitSet* flags, int op, bint passed) except -1:
    """See a wait or a test. Each flag whose state it reports orders what that state implies."""
    cdef Deed look = deed_of(ACT_NOW, op, TRAIT_ATOMIC), deed
    cdef size_t k, found = 0
    cdef bint held
    # A caller that takes the value may rely on it, and not only on the comparison.
    if flags.returns_value and not frames.drops_result(frames.user_frame()):
        flags.compare, flags.value = COMPARE_EQ, flags.seen
    look.nbytes, look.number_kind, look.domain = flags.width, flags.kind, DOMAIN_ANY
    take_turn(job.me)
    for k in range(flags.count):
        if not is_included(flags, k):
            continue
        deed = look
        aim(&deed, job.me, flag_offset(flags, k))
        if flags.mode == SOME:
            held = found < flags.found and <size_t>flags.passed[found] == k
            found += held
        else:
            held = passed if flags.mode == ALL else flags.found and flags.next == k
        if not held and flags.count > 1:
            tell(deed)
            continue
        deed.traits |= TRAIT_WORD | TRAIT_FETCHES | TRAIT_OLD | TRAIT_TESTS
        deed.count = load_flag(flags, k)
        deed.stride = flags.value if flags.values == NULL else flags.values[k]
        # `records.Compare` pairs each comparison with its opposite.
        deed.stream = (flags.compare ^ (not held)) | (flags.kind == b"i") << 3
        tell_in_turn(deed)
    return end_turn(job.me)


cdef int see_lock(int act, Sync* sync) except -1:
    cdef Deed deed = deed_of(act, sync.op)
    aim(&deed, sync.pe, sync.at.offset)
    return tell_at_a_turn(deed)


# A collective's events are emitted after it completes, so that every member's log has them at the
# same position. Only a notify's are not.

cdef void see_arrival(Team* team, int op, int traits) noexcept:
    cdef Deed deed = deed_of(ACT_ARRIVE, op, traits)
    deed.address, deed.stride, deed.count = team.start, team.stride, team.size
    tell(deed)


cdef void see_leaving(int op, int first, int end) noexcept:
    """The caller knows from now on that the members `first` to `end` have arrived."""
    cdef Deed deed = deed_of(ACT_LEAVE, op)
    deed.address, deed.count = first, end - first
    tell(deed)


cdef int see_sync(Team* team, int op, bint completes) except -1:
    if completes:
        see_order(ACT_QUIET, op, default_context())
    see_arrival(team, op, TRAIT_WRITES | TRAIT_IDLE)
    see_leaving(op, 0, team.size)
    return 0


def see_barrier(int op, bint orders=True):
    """See a meeting of all PEs that is just over: a barrier, unless it `orders` nothing."""
    if check.active and orders:
        see_sync(&WORLD.team, op, True)
    elif check.active:
        see_arrival(&WORLD.team, op, 0)
        see_leaving(op, 0, 0)


cdef void see_elements_of(Deed deed, PyObject* array, size_t first, size_t count,
                          size_t step=1) noexcept:
    """See `count` elements of one of a collective's arrays, from number `first` on."""
    cdef cnp.ndarray whole = <cnp.ndarray>array
    cdef size_t start = offset_of(data_of(whole)), itemsize = cnp.PyArray_ITEMSIZE(whole), k
    if is_transposed(whole) and count < count_of(whole):
        for k in range(count):
            see_stretch(deed, job.me, start + element_offset(whole, first + k * step), itemsize)
    elif step == 1:
        see_stretch(deed, job.me, start + first * itemsize, count * itemsize)
    else:
        see_stretch(deed, job.me, start + first * itemsize, itemsize, count, step * itemsize)


cdef void see_collective(Collective* c) noexcept:
    """See a collective that moved data."""
    cdef Team* team = c.team
    cdef int op = c.call.op, first = 0, end = team.size if c.written else 0
    cdef size_t itemsize = max(c.call.itemsize, 1), before, after
    cdef size_t sent = c.own.nbytes // itemsize, written = c.written // itemsize
    cdef bint in_place = c.own.source == c.own.target
    cdef Deed read = deed_of(ACT_NOW, op)
    # Any member may start to fill any target as soon as it has called.
    cdef Deed write = deed_of(ACT_NOW, op, TRAIT_WRITES | (TRAIT_EARLY if team.size > 1 else 0))
    see_arrival(team, op, 0)
    see_leaving(op, 0, 0)
    if op == OP_ALLTOALL:
        see_elements_of(read, c.source_array, 0, written, c.call.source_stride)
        see_elements_of(write, c.target_array, 0, written, c.call.target_stride)
    elif op == OP_BROADCAST:
        first, end = c.call.root, c.call.root + (written > 0)
        if team.rank == first:
            see_elements_of(read, c.source_array, 0, sent)
        if team.rank != first or not in_place:
            see_elements_of(write, c.target_array, 0, written)
    elif op == OP_COLLECT or op == OP_FCOLLECT:
        see_elements_of(read, c.source_array, 0, sent)
        before = after = c.own_place // itemsize
        if c.own.source == c.own.target + c.own_place:
            after += sent
        see_elements_of(write, c.target_array, 0, before)
        see_elements_of(write, c.target_array, after, written - after)
    else:
        end = end if op == OP_REDUCE else min(end, team.rank)
        see_elements_of(read, c.source_array, 0, sent)
        if in_place:
            write.traits = TRAIT_WRITES
        see_elements_of(write, c.target_array, 0, written)
    see_leaving(op, first, end)


def see_allocation(size_t offset, size_t nbytes, bint blank, int pe):
    """See new memory at `offset` in a PE's heap. If it is `blank`, nothing has written it."""
    if check.active:
        see_stretch(deed_of(ACT_BLANK if blank else ACT_WRITTEN, OP_ALLOC), pe, HEAP_START + offset,
                    nbytes)


def see_free(size_t offset, size_t nbytes, int pe):
    """See memory at `offset` in a PE's heap given back. To other accesses that is a write."""
    if check.active:
        see_stretch(deed_of(ACT_NOW, OP_UPC_FREE, TRAIT_WRITES), pe, HEAP_START + offset, nbytes)


def see_turn(int pe):
    """Have the checker meet what this PE has done before what others do after a turn at `pe`."""
    if check.active:
        tell_at_a_turn(deed_of(ACT_TURN, OP_NONE, 0, pe))
