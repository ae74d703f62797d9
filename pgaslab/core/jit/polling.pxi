# Polls for cancellation and signals, and loops that wait for a flag.

cdef enum:
    SIGNALS_NS = 200_000_000


cdef int check_signals() except -1 with gil:
    return PyErr_CheckSignals()


cdef int64_t native_poll(ThreadContext* context) except -1 nogil:
    """Raise if the run is cancelled. Now and then, run the handlers of signals."""
    if load_acquire(&job.header.cancelled) == <uint64_t>context.run:
        return raise_cancelled()
    cdef uint64_t now = nanoseconds()
    if not context.last_checked:
        context.last_checked = now
    elif now - context.last_checked > SIGNALS_NS:
        context.last_checked = now
        check_signals()
    return 0


cdef void publish_spin(ThreadContext* context, uint64_t where, char* flag,
                       PyObject* array) noexcept with gil:
    cdef Call call = new_call(NULL, OP_WAIT_UNTIL)
    cdef Address at
    call.count = 1
    if array != NULL:
        call.allocation = descriptor_of(array).allocation
        call.offset = descriptor_of(array).origin - HEAP_START
        call.count = max(local_extent(&descriptor_of(array).flat, 0), 1)
    elif is_reachable(flag, 1, job.me, &at):
        call.allocation, call.offset = at.allocation, at.offset - HEAP_START
    record_counters(context)
    publish_wait(&call, context.spin_tick)
    publish_place(place_of(where))


cdef int64_t native_spin(ThreadContext* context, uint64_t where, char* flag,
                         PyObject* array) except -1 nogil:
    """One iteration of a loop that only tests a flag: a wait, as far as others can tell."""
    if rarely(turn_waiter != NULL) and spin_in_turn():
        return 0
    poll_transport()
    cdef uint64_t now = nanoseconds()
    if not context.spinning_since:
        context.spinning_since, context.spin_tick = now, tick()
    if now - context.spinning_since < YIELD_NS:
        if job.oversubscribed or now - context.spinning_since > SPIN_NS:
            sched_yield()
        return 0
    if not context.asleep and on_main_thread():
        complete()
        publish_spin(context, where, flag, array)
        context.asleep = True
    if load_acquire(&job.header.cancelled) == <uint64_t>context.run:
        return raise_cancelled()
    if context.asleep:
        count_poll()
    if now - context.last_checked > HOUSEKEEPING_NS:
        context.last_checked = now
        housekeeping(never, NULL, context.asleep)
    sleep_on(&job.records.futex, load_acquire(&job.records.futex.wakes),
             min((now - context.spinning_since) // 8, FLAG_SLEEP_NS))
    return 0


cdef int64_t end_spin(ThreadContext* context, uint64_t where) noexcept nogil:
    end_spin_in_turn()
    if context.asleep:
        retract_wait()
    if context.spinning_since and where:
        record_spin(context, where)
    context.spinning_since = context.asleep = 0
    return 0


cdef void record_spin(ThreadContext* context, uint64_t where) noexcept with gil:
    cdef Sync sync
    describe_sync(&sync, SYNC_WAIT, OP_WAIT_UNTIL)
    sync.pe, sync.start, sync.place = job.me, context.spin_tick, place_of(where)
    record_wait(&sync, tick())
