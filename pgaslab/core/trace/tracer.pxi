# The tracer: the instrument that turns accesses and synchronisations into records. It always hears
# of waits, and in a traced run of transfers too.

cdef enum:
    TIME_ONE_IN = 32
    LONGEST_BRIEF_TICKS = 1024

cdef Instrument tracer


cdef int trace_access(Access* access) except -1 nogil:
    if rarely(access.scope == SCOPE_STEP):
        return trace_step(access)
    if rarely(access.scope & SCOPE_LOOK):
        mark_access(access)
        return 0
    # The cast says that the GIL is held, as it is in any call by the program.
    return (<AccessHook><void*>trace_call)(access)


cdef int trace_step(Access* step) except -1 with gil:
    record_transfers(step.op, step.pe, step.at, 1, step.shape.width, 0, 0, step.start, tick(),
                     calling_place())
    return 0


cdef inline int trace_call(Access* access) except -1:
    cdef Excerpts kept = Excerpts(0, 0)
    cdef Strided* shape = &access.shape
    cdef size_t nbytes = shape.count * shape.width
    cdef bint dense = shape.count <= 1 or shape.remote_stride == <Py_ssize_t>shape.width
    cdef bint by_transport = has_transport() and not is_mapped(access.pe)
    cdef uint64_t end = tick() if nbytes > SMALL_COPY or by_transport else end_of_brief(access.start)
    mark_access(access)
    if rarely(takes_excerpts()):
        excerpt_access(&kept, access)
    record_transfers(traced_op(access.op, access.pe) if access.flags & ACCESS_UPC else access.op,
                     access.pe, access.at, 1, nbytes, 0 if dense else shape.remote_stride,
                     0 if dense else shape.width, access.start, end, calling_place(), kept.number)
    return 0


cdef inline int traced_op(int op, int pe) noexcept nogil:
    """What a UPC access is recorded as. To a thread's own data, it is a local one."""
    if pe != job.me or op_is(op, OP_FLAG_ATOMIC):
        return op
    return OP_LOCAL_PUT if op_is(op, OP_FLAG_WRITES) else OP_LOCAL_GET


cdef inline uint64_t end_of_brief(uint64_t start) noexcept:
    """When an access to a few mapped bytes ended.

    Reading the clock takes longer than such an access. So one in several is timed, and the others
    are taken to be as quick as the quicker of the last two, since one may have been interrupted.
    If both were slow, as page faults are, the next is timed too.
    """
    cdef uint64_t ticks = trace.brief_ticks
    if rarely((start >> 4) % TIME_ONE_IN == 0 or ticks == 0):
        ticks = tick() - start
        trace.brief_ticks, trace.last_brief_ticks = min(ticks, trace.last_brief_ticks), ticks
        if trace.brief_ticks > LONGEST_BRIEF_TICKS:
            trace.brief_ticks = 0
    return start + ticks


cdef inline int start_sync_timing(Sync* sync) except -1:
    # These never wait for another PE, and are recorded along with the transfers.
    if sync.kind in (SYNC_FENCE, SYNC_QUIET, SYNC_COPIES, SYNC_TEST) and not trace.transfers:
        return 0
    sync.start = tick()
    if sync.op != OP_END and sync.op != OP_START:
        sync.place = calling_place()
    return 0


cdef inline int trace_sync(Sync* sync) except -1:
    if not sync.start:
        return 0
    cdef uint64_t end = tick()
    if sync.kind == SYNC_BARRIER and sync.team.size == job.npes:
        return end_phase(sync, end)
    if sync.kind in (SYNC_FENCE, SYNC_QUIET, SYNC_COPIES):
        record_transfers(sync.op, -1, sync.at, 1, 0, 0, 0, sync.start, end, sync.place)
    elif sync.kind == SYNC_TEST:
        # A loop of tests would flood the ring, so they are only summed.
        add_total(OP_TEST, job.me, sync.at.allocation, sync.place, 1, 0, end - sync.start)
        trace.blocked_ticks += end - sync.start
        mark_flags(<WaitSet*>sync.detail)
    elif sync.op == OP_START:
        begin_first_phase()
    else:
        if sync.kind == SYNC_LOCK or sync.kind == SYNC_UNLOCK:
            # A failed attempt is an event of no bytes.
            sync.nbytes = 8 if sync.succeeded else 0
            if trace.transfers:
                mark(sync.pe, sync.at, 1, 8, 0, sync.succeeded)
        elif sync.kind == SYNC_COLLECTIVE:
            record_collective(sync, end)
        elif sync.kind == SYNC_WAIT and trace.transfers:
            mark_flags(<WaitSet*>sync.detail)
        record_wait(sync, end)
    return 0


cdef inline uint32_t team_id(Team* team) noexcept:
    if team == NULL or team.size == job.npes:
        return 0
    return team.start | <uint32_t>(team.stride & 511) << 12 | <uint32_t>team.size << 21


cdef inline void record_wait(Sync* sync, uint64_t end) noexcept:
    add_total(sync.op, sync.pe, sync.at.allocation, sync.place, 1, sync.nbytes, end - sync.start)
    cdef Event* event = new_event(sync.op, sync.pe, sync.at, sync.nbytes, sync.start, end, sync.place)
    event.stalled_ns, event.team, event.is_root = take_stall(end), team_id(sync.team), sync.is_root
    trace.stalled_ns += event.stalled_ns
    trace.blocked_ticks += end - sync.start
    publish_event()


cdef void begin_first_phase() noexcept:
    trace.phase_start = trace.region_start = job.records.state.started
    trace.stepping = job.header.stepped == job.records.state.run
    take_stall(trace.phase_start)
    region_numbers.clear()
    if trace.transfers:
        wake(&job.records.sampler_futex)


cdef inline int end_phase(Sync* sync, uint64_t end) except -1:
    """Record a barrier of all PEs."""
    cdef PhaseRing* phases = &job.records.barriers
    add_total(sync.op, -1, 0, sync.place, 1, 0, end - sync.start)
    cdef Phase* phase = &phases.ring[phases.head % RING_EVENTS]
    phase.start, phase.arrive, phase.leave = trace.phase_start, sync.start, end
    phase.blocked, phase.moving = trace.blocked_ticks, trace.moving_ticks
    phase.stalled_ns = trace.stalled_ns + take_stall(end)
    phase.phase, phase.line, phase.file = job.phase, sync.place.line, sync.place.file
    store_release(&phases.head, phases.head + 1)
    trace.phase_start = end
    trace.blocked_ticks = trace.moving_ticks = trace.stalled_ns = 0
    if rarely(sync.op == OP_END):
        job.records.state.ended = end
    elif rarely(trace.stepping):
        await_step()
    return 0


cdef bint step_is_released(void* argument) noexcept nogil:
    return load_acquire(&job.header.released) > job.phase


cdef int await_step() except -1:
    """In a stepped run, stay behind a barrier until the notebook lets the PEs go on.

    The barrier is complete, so meanwhile the heap is as the phase left it.
    """
    cdef Call call = new_call(&WORLD.team, OP_PAUSE)
    call.phase = job.phase + 1
    wait(step_is_released, NULL, &job.header.step_futex, &call)
    trace.phase_start = tick()
    take_stall(trace.phase_start)
    return 0


cdef void trace_wait(int stage, Call* call, uint64_t arrived) noexcept nogil:
    cdef State* state = &job.records.state
    mark_waiting(stage == BLOCKED, arrived if stage == BLOCKED else tick())
    if stage == ABANDONED and state.started and not state.ended:
        # A wait that was cancelled was no work, though its call will never be recorded.
        with gil:
            find_total(call.op, call.peer, call.allocation, 0, Place(state.file, state.line),
                       trace.region).ticks += tick() - arrived


cdef void trace_transfers(bint wanted) noexcept:
    trace.transfers = wanted
    tracer.access_scopes = SCOPE_CALL | SCOPE_STEP | SCOPE_LOOK if wanted else 0
    add_instrument(&tracer)


def start_tracing(bint transfers, bint watching):
    """Clear the last run's records. Call it on the user's thread, before `begin_run`.

    With `watching`, the observer will report the run's plain accesses.
    """
    global tracer
    if sample.thread == NULL:
        watch_stalls()
    sample.thread = PyThreadState_Get()
    watch_stack()
    sampled_codes.clear()
    clear_tables()
    clear_marks(transfers and watching)
    trace.most_excerpts = min(MAX_EXCERPTS, 8 * MAX_EXCERPTS // job.npes) if transfers else 0
    job.records.state.traced = transfers
    tracer = Instrument(0, SCOPE_CALL, NULL, trace_access, <SyncHook><void*>start_sync_timing,
                        <SyncHook><void*>trace_sync, trace_wait)
    trace_transfers(transfers)


def pcontrol(level=1):
    """Stop tracing transfers (level 0), or resume it in a traced run (any other level)."""
    require_job()
    trace_transfers(integer(level, "level") != 0 and job.records.state.traced)
    if not trace.transfers:
        note_unmarked(1)


def record_call(int op, uint64_t start, uint32_t allocation=0, size_t nbytes=0, Group group=None,
                bint is_root=False, int peer=-1):
    """Record a collective that is written in Python, and began when `now()` gave `start`."""
    cdef Sync sync
    describe_sync(&sync, SYNC_COLLECTIVE, op, NULL if group is None else &group.team)
    sync.is_root, sync.pe = is_root, peer
    sync.at.allocation, sync.nbytes, sync.start, sync.place = allocation, nbytes, start, calling_place()
    record_wait(&sync, tick())
