# UPC's barriers, which come in two halves and may carry a value, and its locks on any thread.

cdef struct BarrierValue:
    int64_t given, number

cdef BarrierValue notified_value


cdef inline BarrierValue barrier_value(object value) except *:
    return BarrierValue(0, 0) if value is None else BarrierValue(1, integer(value, "value"))


cdef inline Team barrier_team() noexcept:
    # Across hosts a leader's post waits for the others on its host, and a notify must not wait.
    cdef Team team = WORLD.team
    if rarely(exchanges.spans_hosts[team.psync]) and not job.header.emulated:
        team.psync = NO_PSYNC
    return team


cdef int notify_all(Team* team, BarrierValue value) except -1:
    global notified_value
    cdef Call call = new_call(team, OP_UPC_BARRIER)
    if barrier_needs_quiet():
        implied_quiet()
    post(team, &call, &value, sizeof(value))
    set_awaiting(True)
    notified_value = value
    return 0


cdef int await_all(Team* team, int op, BarrierValue value) except -1:
    cdef Call call = new_call(team, OP_UPC_BARRIER)
    cdef BarrierValue agreed = BarrierValue(0, 0), theirs
    cdef BarrierValue own = value if value.given else notified_value
    cdef bint differ = False
    cdef int rank
    # One thread's barrier matches another's notify and wait, so all sign as a barrier.
    sign(&call)
    call.op, call.has_value, call.value = op, own.given, own.number
    set_awaiting(False)
    await_posts(team, &call)
    for rank in range(job.npes):
        memcpy(&theirs, payload_of(team, rank), sizeof(theirs))
        if theirs.given:
            differ |= agreed.given and agreed.number != theirs.number
            agreed = theirs
    if rarely(differ or (value.given and agreed.given and value.number != agreed.number)):
        if differ and notified_value.given:
            call.value = notified_value.number
        call.conflict = CONFLICT_NOTIFIES if differ else CONFLICT_WAIT
        call.notified_value = agreed.number
        # As in any mismatch, the wait never ends: the supervisor tells the user and cancels the run.
        job.records.state.mismatched = True
        wait(never, NULL, &job.records.futex, &call)
    return 0


def upc_notify(value=None):
    """Say that this thread has reached a barrier, and go on. `wait` is the barrier's other half.

    Its shared accesses so far are complete. No collective may come before the `wait`. The threads
    that give an integer `value` must give the same one, or the run ends with a `MismatchError`.
    """
    require_job()
    cdef Team team = barrier_team()
    cdef Sync sync
    describe_sync(&sync, SYNC_NOTIFY, OP_UPC_NOTIFY, &team)
    begin_sync(&sync)
    notify_all(&team, barrier_value(value))
    if team.psync != NO_PSYNC:
        # The others may be asleep, and this thread's own wait, which would wake them, far off.
        full_fence()
        wake(&job.header.futexes[team.psync])
    end_sync(&sync)


def upc_wait(value=None):
    """Wait until every thread has called `notify`. A `value` must equal any that they gave it."""
    require_job()
    if not exchanges.awaiting:
        raise RuntimeError("upc.wait() must follow a upc.notify(); upc.barrier() does both")
    cdef Team team = barrier_team()
    cdef Sync sync
    describe_sync(&sync, SYNC_BARRIER, OP_UPC_WAIT, &team)
    begin_sync(&sync)
    await_all(&team, OP_UPC_WAIT, barrier_value(value))
    # UPC 1.3, 6.6.1: a fence follows the wait, for the accesses since the notify.
    implied_quiet()
    end_barrier(&sync)


def upc_barrier(value=None):
    """Wait for every thread, and for their shared accesses: `notify(value)`, then `wait(value)`."""
    require_job()
    cdef Team team = barrier_team()
    cdef BarrierValue given = barrier_value(value)
    cdef Sync sync
    describe_sync(&sync, SYNC_BARRIER, OP_UPC_BARRIER, &team)
    begin_sync(&sync)
    notify_all(&team, given)
    await_all(&team, OP_UPC_BARRIER, given)
    end_barrier(&sync)


def upc_lock(int home, Address at, bint block, bint recorded=True):
    """Take the lock whose word is at `at` on PE `home`. Give False if busy and not to `block`."""
    require_in_window(home, at.offset, 8)
    # UPC 1.3, 7.2.4: a fence follows the taking of a lock.
    return take_lock(OP_UPC_LOCK if block else OP_UPC_LOCK_ATTEMPT,
                     SCOPE_CALL if recorded else SCOPE_RUNTIME, home, at, block, True)


def upc_unlock(int home, Address at, bint recorded=True):
    """Complete this PE's transfers, and release that lock."""
    release_lock(OP_UPC_UNLOCK, SCOPE_CALL if recorded else SCOPE_RUNTIME, home, at)


def abandon_lock(int home, size_t offset):
    """Open a lock that is being freed, and have its holder, if there is one, forget it."""
    require_in_window(home, offset, 8)
    cdef int pe
    cdef LockNode* node = named_node(fetch_word(WORD_OP_SWAP, home, offset, 8, 0), &pe)
    if node != NULL:
        fetch_word(WORD_OP_SWAP, pe, offset_of(&node.state), 4, LOCK_STATE_UNUSED)
