# The one wait loop, behind every barrier, collective, lock and flag.

ctypedef bint (*Condition)(void* argument) noexcept nogil
# `sleep_until`, for a caller that has tidying up to do before it passes an exception on.
ctypedef int (*Sleeper)(Condition, void*, Bell*, bint) noexcept nogil

cdef enum:
    SPINS_WITH_GIL = 100
    SPIN_NS = 30_000
    YIELD_NS = 1_000_000
    SHORTEST_NAP_NS = 50_000
    # A plain store rings no bell, so a wait for a flag looks again soon.
    FLAG_NAP_NS = 2_000_000
    BELL_NAP_NS = 20_000_000
    LOOK_AROUND_NS = 40_000_000
    CLEAN_UP_NS = 400_000_000
    SAMPLE_NS = 10_000_000

cdef uint64_t cancelled_at = 0


cdef inline int wait(Condition ready, void* argument, Bell* bell, Call* call) except -1 nogil:
    """Return once `ready(argument)`. Whoever makes it true should ring `bell`."""
    cdef int spin
    for spin in range(1 if crowded or has_transport else SPINS_WITH_GIL):
        if ready(argument):
            empty_cache()
            return 0
        relax()
    cdef PyThreadState* python = drop_gil()
    cdef int status = wait_without_gil(ready, argument, bell, call)
    retake_gil(python)
    empty_cache()
    return status


cdef bint poll_briefly(Condition ready, void* argument) noexcept nogil:
    """Spin while each PE has a core, and then offer the core to others, for a moment."""
    cdef uint64_t began = nanoseconds()
    cdef int turn
    if rarely(has_transport):
        poll_transport()
        if ready(argument):
            return True
    while not crowded and nanoseconds() - began < SPIN_NS:
        for turn in range(16):
            poll_transport()
            if ready(argument):
                return True
            relax()
    while True:
        for turn in range(4):
            sched_yield()
            poll_transport()
            if ready(argument):
                return True
        if nanoseconds() - began > YIELD_NS:
            return False


cdef int wait_without_gil(Condition ready, void* argument, Bell* bell, Call* call) noexcept nogil:
    """Give -1 with an exception set. The caller must first put the GIL back as it was."""
    cdef uint64_t arrived = tick()
    mark_waiting(True, arrived)
    if poll_briefly(ready, argument):
        mark_waiting(False, tick())
        return 0
    cdef bint published = PyThread_get_thread_ident() == main_thread or mine.state.mismatched
    if published:
        publish_wait(call, arrived)
    cdef int status = (<Sleeper>sleep_until)(ready, argument, bell, published)
    mark_waiting(False, tick())
    if published and status:
        record_abandoned(call, arrived)
    if published:
        mine.state.status = STATUS_RUNNING
        store_release(&mine.state.turn, mine.state.turn + 1)
    return status


cdef void record_abandoned(Call* call, uint64_t arrived) noexcept with gil:
    """A wait that was cancelled was no work, though its call will never be recorded."""
    if mine.state.started and not mine.state.ended:
        find_total(call.op, call.peer, call.allocation, 0,
                   Place(mine.state.file, mine.state.line)).ticks += tick() - arrived


cdef void publish_wait(Call* call, uint64_t arrived) noexcept with gil:
    publish_place(here())
    mine.state.call = call[0]
    mine.state.arrived = arrived
    mine.state.alone = False
    mine.state.turn += 1
    store_release(&mine.state.status, STATUS_WAITING)


cdef int sleep_until(Condition ready, void* argument, Bell* bell, bint published) except -1 nogil:
    cdef uint64_t began = nanoseconds(), looked = began, now
    cdef uint64_t longest = FLAG_NAP_NS if portable or bell == &mine.bell else BELL_NAP_NS
    cdef uint32_t seen
    # A deadlock's proof needs to know that nothing is in flight.
    complete()
    while True:
        seen = load_acquire(&bell.rung)
        exchange_word(&bell.wanted, 1)
        if ready(argument):
            return 0
        if load_acquire(&header.cancelled) == mine.state.run:
            return cancel()
        if published:
            store_release(&mine.state.polls, mine.state.polls + 1)
        now = nanoseconds()
        if now - looked > LOOK_AROUND_NS:
            looked = now
            look_around(ready, argument, published)
        if is_awake() and not crowded:
            # This core has nothing better to do than to serve the others' operations.
            if poll_briefly(ready, argument):
                return 0
            continue
        sleep_on(&bell.rung, seen, min(SHORTEST_NAP_NS + (now - began) // 8, longest), portable)
        # More is likely to follow what rang, and its sender should not pay to ring each time.
        if load_acquire(&bell.rung) != seen and poll_briefly(ready, argument):
            return 0


cdef int look_around(Condition ready, void* argument, bint published) except -1 with gil:
    """Run signal handlers, and see whether a thread of the user's might yet end the wait."""
    PyErr_CheckSignals()
    if published:
        store_release(&mine.state.alone, runtime.alone())
        if header.unwatched and mine.state.alone and not ready(argument):
            runtime.stuck()
    return 0


cdef int cancel() except -1 with gil:
    global cancelled_at
    cancelled_at = nanoseconds()
    raise Cancelled


def interrupt():
    """Raise `Cancelled` in a cancelled run, unless the code is cleaning up after the last one."""
    if header.cancelled == mine.state.run and nanoseconds() - cancelled_at > CLEAN_UP_NS:
        cancel()


cdef inline void give_way() noexcept:
    """After a failed test: the PE that would make it pass may be waiting for this core."""
    if crowded:
        with nogil:
            sched_yield()


def await_question():
    """Sleep until the host asks where this PE is, or until a traced run's line is to be sampled.

    Return the last question's number, and whether a sample is due.
    """
    cdef uint32_t seen
    cdef bint due = False
    with nogil:
        while True:
            seen = load_acquire(&mine.sentry_bell.rung)
            exchange_word(&mine.sentry_bell.wanted, 1)
            if load_acquire(&mine.state.asked) != mine.state.answered:
                break
            if wants_samples():
                begin_sample()
                # Uneven naps, so as not to fall in step with a loop.
                sleep_on(&mine.sentry_bell.rung, seen, SAMPLE_NS // 2 + tick() * 7919 % SAMPLE_NS,
                         portable)
                due = request_sample()
                if due:
                    break
            else:
                sleep_on(&mine.sentry_bell.rung, seen,
                         100_000_000 if portable else 60_000_000_000, portable)
    return mine.state.asked, due
