# What each synchronisation is to the checker: what it completes, and what it orders. This follows
# the standards, and not what the routine happens to do here.

cdef int check_before_sync(Sync* sync) except -1:
    # It may never end.
    emit_gathered_first()
    if sync.kind == SYNC_FENCE:
        emit_order(CHECK_KIND_FENCE, sync.op, sync.context)
    elif sync.kind == SYNC_COPIES:
        emit_order(CHECK_KIND_COPIES_DONE, sync.op, sync.context)
    elif sync.kind == SYNC_QUIET:
        for pe in [-1] if sync.detail == NULL else <list>sync.detail:
            emit_order(CHECK_KIND_QUIET, sync.op, sync.context, pe)
    elif sync.kind == SYNC_UNLOCK and not sync.succeeded:
        # To release a lock that is not held is a finding, and the run goes on.
        emit_lock(CHECK_KIND_STRAY_UNLOCK, sync)
        return 1
    elif sync.kind == SYNC_UNLOCK:
        emit_order(CHECK_KIND_QUIET, sync.op, default_context())
        emit_lock(CHECK_KIND_UNLOCK, sync)
    return 0


cdef int check_after_sync(Sync* sync) except -1:
    if sync.kind == SYNC_WAIT or sync.kind == SYNC_TEST:
        emit_wait(<WaitSet*>sync.detail, sync.op, sync.succeeded)
    elif sync.kind == SYNC_COLLECTIVE:
        emit_collective(<Collective*>sync.detail)
    elif sync.kind == SYNC_LOCK and sync.succeeded:
        if sync.op == OP_UPC_LOCK or sync.op == OP_UPC_LOCK_ATTEMPT:
            emit_order(CHECK_KIND_QUIET, OP_UPC_LOCK, default_context())
        emit_lock(CHECK_KIND_LOCK, sync)
    elif sync.kind == SYNC_NOTIFY:
        emit_order(CHECK_KIND_QUIET, sync.op, default_context())
        emit_arrival(sync.team, sync.op, 0)
    elif sync.op == OP_UPC_WAIT:
        emit_order(CHECK_KIND_QUIET, sync.op, default_context())
        emit_departure(sync.op, 0, job.npes)
    elif sync.kind == SYNC_BARRIER and sync.op != OP_END:
        emit_sync(sync.team, sync.op, sync.op == OP_BARRIER_ALL or sync.op == OP_UPC_BARRIER)
    return 0


cdef int emit_wait(WaitSet* waits, int op, bint passed) except -1:
    """Emit a wait or a test. It acquires from each flag whose state it reports to its caller."""
    cdef CheckEvent look = check_event(CHECK_KIND_BLOCKING, op, CHECK_FLAG_ATOMIC), event
    cdef size_t k, found = 0
    cdef bint held
    # A caller that takes the value may rely on it, and not only on the comparison.
    if waits.returns_value and (c_caller != NULL or not frames.drops_result(frames.user_frame())):
        waits.compare, waits.value = COMPARE_EQ, waits.seen
    look.nbytes, look.number_kind, look.domain = waits.width, waits.kind, DOMAIN_ANY
    lock_sequence(job.me)
    for k in range(waits.count):
        if not is_included(waits, k):
            continue
        event = look
        set_address(&event, job.me, flag_offset(waits, k))
        if waits.mode == SOME:
            held = found < waits.found and <size_t>waits.passed[found] == k
            found += held
        else:
            held = passed if waits.mode == ALL else waits.found and waits.next == k
        if not held and waits.count > 1:
            emit(event)
            continue
        event.flags |= CHECK_FLAG_WORD | CHECK_FLAG_FETCHES | CHECK_FLAG_OLD | CHECK_FLAG_TESTS
        event.old = load_flag(waits, k)
        event.operand = waits.value if waits.values == NULL else waits.values[k]
        # `records.Compare` pairs each comparison with its opposite.
        event.compare = waits.compare ^ (not held)
        emit_numbered(event)
    return unlock_sequence(job.me)


cdef int emit_lock(int kind, Sync* sync) except -1:
    cdef CheckEvent event = check_event(kind, sync.op)
    set_address(&event, sync.pe, sync.at.offset)
    return emit_in_sequence(event)


# A collective's events are emitted after it completes, so that every member's log has them at the
# same position. Only a notify's are not.

cdef void emit_arrival(Team* team, int op, int flags) noexcept:
    cdef CheckEvent event = check_event(CHECK_KIND_ARRIVE, op, flags)
    event.team_start, event.team_stride, event.team_size = team.start, team.stride, team.size
    emit(event)


cdef void emit_departure(int op, int first, int end) noexcept:
    """The caller knows from now on that the members `first` to `end` have arrived."""
    cdef CheckEvent event = check_event(CHECK_KIND_LEAVE, op)
    event.first_rank, event.end_rank = first, end
    emit(event)


cdef int emit_sync(Team* team, int op, bint completes) except -1:
    if completes:
        emit_order(CHECK_KIND_QUIET, op, default_context())
    if work_arrays.psync:
        # At an ordinary barrier the detector may forget the earlier uses of this pSync.
        emit_cpu_fence(RELEASE_ORDER)
        emit_arrival(team, op, 0)
        emit_departure(op, 0, 0)
        emit_work_arrays(team, op, True)
    else:
        emit_arrival(team, op, CHECK_FLAG_BARRIER)
    emit_departure(op, 0, team.size)
    return 0


def emit_barrier(int op, bint orders=True):
    """Emit a collective of all PEs that has just ended: a barrier, unless it `orders` nothing."""
    if check.active and orders:
        emit_sync(&WORLD.team, op, True)
    elif check.active:
        emit_arrival(&WORLD.team, op, 0)
        emit_departure(op, 0, 0)


def emit_exchange(Group group, int op, int first, int end):
    """Emit a collective on private values, which gave this PE those of members `first` to `end`."""
    if check.active:
        emit_arrival(&group.team, op, 0)
        emit_departure(op, first, end)


cdef void emit_part(CheckEvent event, Collective* c, size_t first, size_t count,
                    size_t step=1) noexcept:
    """Emit `count` elements of a collective's target, or else its source, from number `first` on."""
    cdef bint writes = event.flags & CHECK_FLAG_WRITES
    cdef PyObject* array = c.target_array if writes else c.source_array
    cdef size_t start = c.own.target if writes else c.own.source, itemsize = c.call.itemsize, k
    if is_out_of_order(array) and count < count_of(<cnp.ndarray>array):
        for k in range(count):
            emit_blocks(event, job.me, start + element_offset(<cnp.ndarray>array, first + k * step),
                        itemsize)
    elif step == 1:
        emit_blocks(event, job.me, start + first * itemsize, count * itemsize)
    else:
        emit_blocks(event, job.me, start + first * itemsize, itemsize, count, step * itemsize)


cdef void emit_collective(Collective* c) noexcept:
    """Emit a collective that moved data."""
    cdef Team* team = c.team
    cdef int op = c.call.op, first = 0, end = team.size if c.written else 0
    cdef size_t itemsize = max(c.call.itemsize, 1), before, after
    cdef size_t sent = c.own.nbytes // itemsize, written = c.written // itemsize
    cdef bint in_place = c.own.source == c.own.target
    cdef CheckEvent read = check_event(CHECK_KIND_BLOCKING, op)
    # Any member may start to fill any target as soon as it has called.
    cdef CheckEvent write = check_event(CHECK_KIND_BLOCKING, op,
                                        CHECK_FLAG_WRITES | (CHECK_FLAG_EARLY if team.size > 1 else 0))
    emit_arrival(team, op, 0)
    emit_departure(op, 0, 0)
    emit_work_arrays(team, op, False)
    if op == OP_ALLTOALL:
        emit_part(read, c, 0, written, c.call.source_stride)
        emit_part(write, c, 0, written, c.call.target_stride)
    elif op == OP_BROADCAST:
        first, end = c.call.root, c.call.root + (written > 0)
        if team.rank == first:
            emit_part(read, c, 0, sent)
        if team.rank != first or not in_place:
            emit_part(write, c, 0, written)
    elif op == OP_COLLECT or op == OP_FCOLLECT:
        emit_part(read, c, 0, sent)
        before = after = c.own_place // itemsize
        if c.own.source == c.own.target + c.own_place:
            after += sent
        emit_part(write, c, 0, before)
        emit_part(write, c, after, written - after)
    else:
        end = end if op == OP_REDUCE else min(end, team.rank)
        emit_part(read, c, 0, sent)
        if in_place:
            write.flags = CHECK_FLAG_WRITES
        emit_part(write, c, 0, written)
    emit_departure(op, first, end)


def emit_allocation(size_t offset, size_t nbytes, bint uninitialised, int pe, size_t count=1,
                    size_t stride=0):
    """Emit the allocation of memory at `offset` in a PE's heap, or of `count` such pieces."""
    if check.active:
        kind = CHECK_KIND_UNINITIALISED if uninitialised else CHECK_KIND_INITIALISED
        emit_blocks(check_event(kind, OP_ALLOC), pe, HEAP_START + offset, nbytes, count, stride)


def emit_free(size_t offset, size_t nbytes, int pe):
    """Emit the freeing of memory in a PE's heap. To other accesses that is a write."""
    if check.active:
        emit_blocks(check_event(CHECK_KIND_BLOCKING, OP_UPC_FREE, CHECK_FLAG_WRITES), pe,
                    HEAP_START + offset, nbytes)


def emit_heap_order(int pe):
    """Have this PE's events so far replayed before those that follow later calls for `pe`."""
    if check.active:
        emit_in_sequence(check_event(CHECK_KIND_ORDER, OP_NONE, 0, pe))


# The collectives of UPC's library are written in Python. These stand for their sync flags.

cdef enum:
    NOSYNC = 1, MYSYNC = 2, ALLSYNC = 4


def emit_collective_entry(int op, int entry, int exit):
    """All threads have entered a collective. Until its exit, accesses are the collective's own."""
    if entry != NOSYNC:
        emit_order(CHECK_KIND_QUIET, op, default_context())
    emit_arrival(&WORLD.team, op, 0)
    emit_departure(op, 0, job.npes if entry == ALLSYNC else 0)
    check.collective_op = op
    check.collective_flags = CHECK_FLAG_UPC | (CHECK_FLAG_LATE if exit == NOSYNC else 0)
    if entry != ALLSYNC:
        check.collective_flags |= CHECK_FLAG_EARLY if entry == NOSYNC else CHECK_FLAG_OWNERS


def emit_collective_exit(int op, int exit):
    """All threads have finished that collective. With an `exit` of 0, this one has failed in it."""
    check.collective_op = OP_NONE
    if exit:
        emit(check_event(CHECK_KIND_COLLECTIVE_DONE, op))
        emit_arrival(&WORLD.team, op, 0)
        emit_departure(op, 0, job.npes if exit == ALLSYNC else 0)
