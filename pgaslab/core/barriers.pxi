# Barriers. By default one is a single exchange. The textbook algorithms, which a user may ask for
# in order to watch them, are made of messages between pairs of PEs.

cdef dict BARRIER_ALGORITHMS = {
    "auto": ALGORITHM_AUTO, "central": ALGORITHM_CENTRAL, "tree": ALGORITHM_TREE,
    "dissemination": ALGORITHM_DISSEMINATION,
}


def barrier_all(*, algorithm=None):
    """Complete this PE's transfers, and wait until every PE has done the same.

    `algorithm` picks a textbook one: "central", "tree" or "dissemination".
    """
    require_job()
    announced_barrier(&WORLD.team, OP_BARRIER_ALL, algorithm)


def sync_all(*, algorithm=None):
    """Wait for every PE. Unlike `barrier_all`, this does not promise to complete transfers."""
    require_job()
    announced_barrier(&WORLD.team, OP_SYNC_ALL, algorithm)


def sync(team=None, *, algorithm=None):
    """Wait for every PE of `team`. Call `quiet` first if transfers must be complete."""
    cdef Group group = group_of_team(team)
    announced_barrier(&group.team, OP_SYNC_ALL if group is WORLD else OP_SYNC, algorithm)


def last_barrier():
    """Do the `barrier_all` of C's `shmem_finalize`, which no other barrier can stand in for."""
    cdef Call call = new_call(&WORLD.team, OP_BARRIER_ALL)
    cdef Sync announced
    call.digest = 1
    describe_sync(&announced, SYNC_BARRIER, OP_BARRIER_ALL, &WORLD.team)
    begin_sync(&announced)
    exchange(&WORLD.team, &call, NULL, 0)
    end_barrier(&announced)


cdef inline int algorithm_of(object algorithm, dict choices) except -1:
    return ALGORITHM_AUTO if algorithm is None else choice(algorithm, "algorithm", choices)


cdef int announced_barrier(Team* team, int op, object algorithm) except -1:
    cdef int chosen = algorithm_of(algorithm, BARRIER_ALGORITHMS)
    cdef Sync announced
    describe_sync(&announced, SYNC_BARRIER, op, team)
    begin_sync(&announced)
    claim_channels(team)
    try:
        barrier(team, op, chosen)
    finally:
        release_channels(team)
    return end_barrier(&announced)


cdef inline int end_barrier(Sync* announced) except -1:
    end_sync(announced)
    if announced.team.size == job.npes:
        next_phase()
    return 0


cdef inline void next_phase() noexcept nogil:
    job.phase += 1


cdef inline bint barrier_needs_quiet() noexcept nogil:
    """An exchange publishes every store. Only a transport or an instrument holds anything back."""
    return has_transport() or rarely(instruments.sync_scopes & SCOPE_RUNTIME)


cdef inline int barrier(Team* team, int op, int algorithm) except -1 nogil:
    cdef Call call = new_call(team, op)
    if op == OP_BARRIER_ALL and barrier_needs_quiet():
        implied_quiet()
    if algorithm == ALGORITHM_AUTO:
        return exchange(team, &call, NULL, 0)
    if exchanges.awaiting:
        return refuse_post(op)
    call.algorithm = algorithm
    sign(&call)
    if algorithm == ALGORITHM_DISSEMINATION:
        return dissemination_barrier(team, &call)
    return tree_barrier(team, &call, 2 if algorithm == ALGORITHM_TREE else team.size)


cdef int tree_barrier(Team* team, Call* call, int fan_out) except -1 nogil:
    """Arrivals go up a tree from `fan_out` children to a parent, and the release comes down."""
    cdef int first = fan_out * team.rank + 1, child
    cdef int end = min(first + fan_out, team.size)
    for child in range(first, end):
        step_await(team, child, call)
    if team.rank:
        step_signal(team, (team.rank - 1) // fan_out, call)
        step_await(team, (team.rank - 1) // fan_out, call)
    for child in range(first, end):
        step_signal(team, child, call)
    return 0


cdef int dissemination_barrier(Team* team, Call* call) except -1 nogil:
    cdef int distance = 1
    while distance < team.size:
        step_signal(team, (team.rank + distance) % team.size, call)
        step_await(team, (team.rank - distance + team.size) % team.size, call)
        distance *= 2
    return 0


cdef inline int first_channel_of(Team* team) noexcept nogil:
    # Each sync array has channels of its own, so that threads can use different teams at once.
    return (team.psync + 1) % (MAX_CHANNELS // job.npes) * job.npes


cdef int step_signal(Team* team, int rank, Call* call) except -1 nogil:
    """One step of a textbook algorithm: tell a member to go on."""
    cdef Access step
    describe_access(&step, OP_STEP_SIGNAL, SCOPE_STEP, member(team, rank), Address(0, 0, 0),
                    contiguous(0), NULL)
    begin_access(&step)
    send_message(step.pe, call, NULL, 0, first_channel_of(team))
    return end_access(&step)


cdef inline int step_await(Team* team, int rank, Call* call) except -1 nogil:
    return await_message(first_channel_of(team) + member(team, rank), call)
