# Barriers: one exchange by default, or a textbook algorithm made of notes between pairs.

cdef dict BARRIER_ALGORITHMS = {
    "auto": ALGORITHM_AUTO, "central": ALGORITHM_CENTRAL, "tree": ALGORITHM_TREE,
    "dissemination": ALGORITHM_DISSEMINATION,
}


cdef inline int algorithm_of(object algorithm, dict choices) except -1:
    return ALGORITHM_AUTO if algorithm is None else choice(algorithm, "algorithm", choices)


cdef void trace_step(int op, int pe, Extent at, size_t nbytes, uint64_t start) noexcept with gil:
    record(op, pe, &at, nbytes, start, 0, 0)


cdef int step_signal(Team* team, int rank, Call* call) except -1 nogil:
    cdef uint64_t start = tick()
    send_note(member(team, rank), call.signature, NULL, 0, first_channel(team))
    if tracing:
        trace_step(OP_STEP_SIGNAL, member(team, rank), NO_EXTENT, 0, start)
    return 0


cdef inline int step_await(Team* team, int rank, Call* call) except -1 nogil:
    return await_note(first_channel(team) + member(team, rank), call)


cdef int tree_barrier(Team* team, Call* call, int fan) except -1 nogil:
    """Arrivals go up a tree of `fan` children to a parent, and the release comes down."""
    cdef int first = fan * team.rank + 1, child
    cdef int end = min(first + fan, team.size)
    for child in range(first, end):
        step_await(team, child, call)
    if team.rank:
        step_signal(team, (team.rank - 1) // fan, call)
        step_await(team, (team.rank - 1) // fan, call)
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


cdef inline int barrier(Team* team, int op, int algorithm) except -1 nogil:
    cdef Call call = describe(team, op)
    # The exchange's own release and acquire publish every store, so only a transport needs more.
    if op == OP_BARRIER_ALL and rarely(has_transport or shaking):
        complete_default()
    if algorithm == ALGORITHM_AUTO:
        return exchange(team, &call, NULL, 0)
    call.algorithm = algorithm
    sign(&call)
    if algorithm == ALGORITHM_DISSEMINATION:
        return dissemination_barrier(team, &call)
    return tree_barrier(team, &call, 2 if algorithm == ALGORITHM_TREE else team.size)


cdef inline int recorded_barrier(Team* team, int op, object algorithm) except -1:
    cdef uint64_t start = tick()
    barrier(team, op, algorithm_of(algorithm, BARRIER_ALGORITHMS))
    if rarely(under_check):
        see_sync(team, op, op == OP_BARRIER_ALL)
    if team.size == npes:
        record_barrier(op, start, here())
    else:
        record_wait(op, -1, &NO_EXTENT, 0, start, role_in(team))
    return 0


def barrier_all(*, algorithm=None):
    """Complete this PE's transfers, and wait until every PE has done the same.

    `algorithm` picks a textbook one: "central", "tree" or "dissemination".
    """
    require_job()
    recorded_barrier(&WORLD.team, OP_BARRIER_ALL, algorithm)


def sync_all(*, algorithm=None):
    """Wait for every PE. Unlike `barrier_all`, this does not promise to complete transfers."""
    require_job()
    recorded_barrier(&WORLD.team, OP_SYNC_ALL, algorithm)


def sync(team=None, *, algorithm=None):
    """Wait for every PE of `team`. Call `quiet` first if transfers must be complete."""
    cdef Group group = group_of_team(team)
    recorded_barrier(&group.team, OP_SYNC_ALL if group is WORLD else OP_SYNC, algorithm)
