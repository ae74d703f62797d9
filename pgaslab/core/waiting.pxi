# The one wait loop, behind every barrier, collective, lock and flag: spin, then yield, then sleep.
#
# It also gives the evidence that proves a deadlock. Before a PE sleeps, it publishes its call and
# its line, and from then on it counts in `polls` each time that it finds its condition false. If
# every PE is in here and has looked again since all were seen waiting, then none can ever go on.
# `host/` draws that conclusion.

ctypedef bint (*Condition)(void* argument) noexcept nogil
# `sleep_until` without its `except -1`, so that the caller can tidy up before the exception goes on.
ctypedef int (*Sleeper)(Condition, void*, Futex*, bint) noexcept nogil
# Waits while a shaken run's PEs take turns. Gives 1 if the wait is over, 0 if the turns are, or -1.
ctypedef int (*TurnWaiter)(Condition, void*, Call*, uint64_t) noexcept nogil

cdef enum:
    SPINS_WITH_GIL = 100
    SPIN_NS = 30_000
    YIELD_NS = 1_000_000
    SHORTEST_SLEEP_NS = 50_000
    LONGEST_SLEEP_NS = 20_000_000
    # A plain store wakes nobody, so a wait for a flag looks again soon.
    FLAG_SLEEP_NS = 2_000_000
    HOUSEKEEPING_NS = 40_000_000

cdef TurnWaiter turn_waiter = NULL


cdef void set_turn_waiter(TurnWaiter waiter) noexcept:
    global turn_waiter
    turn_waiter = waiter


cdef inline Call new_call(Team* team, int op) noexcept nogil:
    """Begin the description of a call that may wait. `team` is NULL unless it is a collective."""
    cdef Call call
    memset(&call, 0, sizeof(call))
    call.op, call.peer = op, -1
    if team != NULL:
        call.team_start, call.team_stride, call.team_size = team.start, team.stride, team.size
    return call


cdef inline int wait(Condition ready, void* argument, Futex* futex, Call* call) except -1 nogil:
    """Return once `ready(argument)`. Whoever makes it true should wake `futex`."""
    cdef int spin
    for spin in range(1 if job.oversubscribed or has_transport() else SPINS_WITH_GIL):
        if ready(argument):
            return 0
        cpu_relax()
    cdef PyThreadState* python = drop_gil()
    cdef int status = wait_without_gil(ready, argument, futex, call)
    retake_gil(python)
    return status


cdef int wait_without_gil(Condition ready, void* argument, Futex* futex, Call* call) noexcept nogil:
    """Give -1 with an exception set. The caller must first put the GIL back as it was."""
    cdef uint64_t arrived = tick()
    announce_wait(BLOCKED, call, arrived)
    cdef int over = turn_waiter(ready, argument, call, arrived) if rarely(turn_waiter != NULL) else 0
    if over or spin_and_yield(ready, argument):
        announce_wait(UNBLOCKED, call, arrived)
        return min(over, 0)
    # A PE has one state, which is its main thread's. Any thread may have found a mismatch.
    cdef bint published = on_main_thread() or job.records.state.mismatched
    if published:
        publish_wait(call, arrived)
    cdef int status = (<Sleeper>sleep_until)(ready, argument, futex, published)
    announce_wait(ABANDONED if published and status else UNBLOCKED, call, arrived)
    if published:
        retract_wait()
    return status


cdef bint spin_and_yield(Condition ready, void* argument) noexcept nogil:
    """Spin if each PE has a core, and then offer the core to others. Give up after a moment."""
    cdef uint64_t began = nanoseconds()
    cdef int spin
    if has_transport():
        poll_transport()
        if ready(argument):
            return True
    while not job.oversubscribed and nanoseconds() - began < (YIELD_NS if link.probed else SPIN_NS):
        for spin in range(16):
            poll_transport()
            if ready(argument):
                return True
            cpu_relax()
    while True:
        for spin in range(4):
            sched_yield()
            poll_transport()
            if ready(argument):
                return True
        if nanoseconds() - began > YIELD_NS:
            return False


cdef int sleep_until(Condition ready, void* argument, Futex* futex, bint published) except -1 nogil:
    cdef uint64_t began = nanoseconds(), last_housekeeping = began, now
    cdef bint may_miss_wake = job.portable or futex == &job.records.futex
    cdef uint64_t longest = FLAG_SLEEP_NS if may_miss_wake else LONGEST_SLEEP_NS
    cdef uint32_t wakes
    # The proof of a deadlock needs to know that nothing of this PE's is still on its way.
    complete()
    while True:
        wakes = prepare_to_sleep(futex)
        if ready(argument):
            return 0
        if run_is_cancelled():
            return raise_cancelled()
        if published:
            count_poll()
        now = nanoseconds()
        if now - last_housekeeping > HOUSEKEEPING_NS:
            last_housekeeping = now
            housekeeping(ready, argument, published)
        if has_transport() and link.transport.is_busy() and not job.oversubscribed:
            # This core has nothing better to do than to serve the other PEs' operations.
            if spin_and_yield(ready, argument):
                return 0
            continue
        sleep_on(futex, wakes, min(SHORTEST_SLEEP_NS + (now - began) // 8, longest))
        # More is likely to follow a wake, and its sender should not pay for a system call each time.
        if load_acquire(&futex.wakes) != wakes and spin_and_yield(ready, argument):
            return 0


cdef void publish_wait(Call* call, uint64_t arrived) noexcept with gil:
    cdef State* state = &job.records.state
    publish_place(calling_place())
    state.call, state.arrived, state.single_threaded = call[0], arrived, False
    state.transitions += 1
    store_release(&state.status, STATUS_WAITING)


cdef inline void count_poll() noexcept nogil:
    store_release(&job.records.state.polls, job.records.state.polls + 1)


cdef inline void retract_wait() noexcept nogil:
    job.records.state.status = STATUS_RUNNING
    store_release(&job.records.state.transitions, job.records.state.transitions + 1)


cdef int housekeeping(Condition ready, void* argument, bint published) except -1 with gil:
    """Run signal handlers, and see whether another thread of the user's might yet end the wait."""
    PyErr_CheckSignals()
    if not published:
        return 0
    cdef bint single_threaded = runtime.is_single_threaded()
    if single_threaded:
        # A thread that has ended since this wait began may have left a transfer on its way.
        complete()
    store_release(&job.records.state.single_threaded, single_threaded)
    if job.header.unsupervised and single_threaded and not ready(argument):
        runtime.raise_deadlock()
    return 0


cdef bint never(void* argument) noexcept nogil:
    return False
