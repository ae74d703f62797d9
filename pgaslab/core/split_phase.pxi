# UPC's synchronisation: barriers in two halves that may carry a value, and locks on any thread.

cdef struct Value:
    int64_t given, number

cdef Value notified_value


cdef inline Value barrier_value(object value) except *:
    return Value(0, 0) if value is None else Value(1, integer(value, "value"))


cdef inline Team barrier_team() noexcept:
    # On a board that spans hosts, a leader's post waits for its neighbours. Notes wait for nobody.
    cdef Team team = WORLD.team
    if rarely(board_spans[team.board]) and not emulating:
        team.board = NO_BOARD
    return team


cdef int notify_all(Value value) except -1:
    global notified, notified_value
    cdef Team team = barrier_team()
    cdef Call call = describe(&team, OP_UPC_BARRIER)
    if rarely(has_transport or shaking):
        complete_default()
    post(&team, &call, &value, sizeof(value))
    notified, notified_value = True, value
    return 0


cdef bint never(void* argument) noexcept nogil:
    return False


cdef int await_all(int op, Value value, uint64_t start) except -1:
    global notified
    cdef Team team = barrier_team()
    cdef Call call = describe(&team, OP_UPC_BARRIER)
    cdef Value agreed = Value(0, 0), theirs
    cdef Value own = value if value.given else notified_value
    cdef Place place = here()
    cdef bint differ = False
    cdef int rank
    # One thread's barrier matches another's notify and wait, so only messages tell them apart.
    sign(&call)
    call.op, call.count, call.value = op, own.given, own.number
    notified = False
    await_posts(&team, &call)
    for rank in range(npes):
        memcpy(&theirs, payload_of(&team, rank), sizeof(theirs))
        if theirs.given:
            differ |= agreed.given and agreed.number != theirs.number
            agreed = theirs
    if rarely(differ or (value.given and agreed.given and value.number != agreed.number)):
        if differ and notified_value.given:
            call.value = notified_value.number
        # As in any mismatch, the wait never ends: the host tells the user and cancels the run.
        call.compare, call.offset = 1 if differ else 2, agreed.number
        mine.state.mismatched = True
        wait(never, NULL, &mine.bell, &call)
    if op == OP_UPC_WAIT:
        # UPC 1.3, 6.6.1: a fence follows the wait, for the accesses since the notify.
        complete_default()
    if rarely(under_check):
        if op == OP_UPC_BARRIER:
            see_sync(&WORLD.team, op, True)
        else:
            see_order(ACT_QUIET, op, DEFAULT_STREAM)
            see_leaving(op, 0, npes)
    record_barrier(op, start, place)
    return 0


def upc_notify(value=None):
    """Say that this thread has reached a barrier, and go on. `wait` is the barrier's other half.

    Its shared accesses so far are complete. No collective may come before the `wait`. The threads
    that give an integer `value` must give the same one, or the run ends with a `MismatchError`.
    """
    require_job()
    cdef uint64_t start = tick()
    cdef Value given = barrier_value(value)
    if rarely(under_check) and not notified:
        see_order(ACT_QUIET, OP_UPC_NOTIFY, DEFAULT_STREAM)
        see_arrival(&WORLD.team, OP_UPC_NOTIFY, 0)
    notify_all(given)
    if barrier_team().board != NO_BOARD:
        # The others may be asleep, and this thread's own wait, which would ring, a long way off.
        complete_stores()
        ring(&header.bells[WORLD.team.board])
    record_wait(OP_UPC_NOTIFY, -1, &NO_EXTENT, 0, start)


def upc_wait(value=None):
    """Wait until every thread has called `notify`. A `value` must equal any that they gave it."""
    require_job()
    if not notified:
        raise RuntimeError("upc.wait() must follow a upc.notify(); upc.barrier() does both")
    await_all(OP_UPC_WAIT, barrier_value(value), tick())


def upc_barrier(value=None):
    """Wait for every thread, and for their shared accesses: `notify(value)`, then `wait(value)`."""
    require_job()
    cdef uint64_t start = tick()
    cdef Value given = barrier_value(value)
    notify_all(given)
    await_all(OP_UPC_BARRIER, given, start)


def upc_lock(int home, Extent at, bint block, bint recorded=True):
    """Take the lock whose word is at `at` on PE `home`. Give False if busy and not to `block`."""
    require_in_window(home, at.offset, 8)
    cdef uint64_t start = tick()
    cdef int taken = acquire(new_node(home, at.offset), block, OP_UPC_LOCK)
    if taken:
        # UPC 1.3, 7.2.4: a fence follows the taking of a lock.
        complete_default()
    if recorded:
        record_wait(OP_UPC_LOCK if block else OP_UPC_LOCK_ATTEMPT, home, &at, 8 * taken, start)
    if not taken:
        give_way()
    elif rarely(under_check) and recorded:
        see_order(ACT_QUIET, OP_UPC_LOCK, DEFAULT_STREAM)
        see_lock(ACT_LOCK, OP_UPC_LOCK if block else OP_UPC_LOCK_ATTEMPT, home, &at)
    return taken != 0


def upc_unlock(int home, Extent at, bint recorded=True):
    """Complete this PE's transfers, and release that lock."""
    if rarely(under_check) and recorded and not see_unlock(OP_UPC_UNLOCK, home, &at):
        return
    cdef uint64_t start = tick()
    if rarely(shaking):
        complete_default()
    release(held_node(home, at.offset))
    if recorded:
        record_wait(OP_UPC_UNLOCK, home, &at, 8, start)


def abandon_lock(int home, size_t offset):
    """Open a lock that is being freed, and have its holder, if there is one, forget it."""
    cdef uint64_t tail
    require_in_window(home, offset, 8)
    update(WORD_SWAP, home, offset, 8, 0, 0, &tail)
    cdef uint64_t pe = (tail >> 32) - 1, number = tail & UINT32_MAX
    if pe < <uint64_t>npes and number < MAX_LOCK_NODES:
        update(WORD_SWAP, pe, <char*>&mine.lock_nodes[number].hold - <char*>mine, 4, HOLD_UNUSED, 0,
               &tail)


def run_number():
    """Give the number of the run in progress."""
    require_job()
    return mine.state.run
