# broadcast: one member's source, into every member's target.

cdef dict BROADCAST_ALGORITHMS = {
    "auto": ALGORITHM_AUTO, "flat": ALGORITHM_FLAT, "tree": ALGORITHM_TREE,
}


def broadcast(target, source, root, size=None, team=None, *, algorithm=None):
    """Copy `source` on the team's PE `root` into `target` on every PE of the team, `root` too.

    Both arrays are symmetric. `algorithm` picks a textbook one: "flat" or "tree".
    """
    cdef Collective c
    cdef Group group = group_of_team(team)
    prepare(&c, group, OP_BROADCAST, target, source)
    refuse_bare_number(target, source, size)
    set_count(&c, count_to_move(size, count_of(target), count_of(source)))
    require_same_or_apart(&c)
    c.call.root = rank_in(c.team, root, "root")
    c.call.algorithm = algorithm_of(algorithm, BROADCAST_ALGORITHMS)
    run_collective(run_broadcast, &c)


cdef int run_broadcast(Collective* c) except -1 nogil:
    cdef Team* team = c.team
    cdef int root = c.call.root
    cdef size_t nbytes = c.own.nbytes
    cdef char* target = local_address(c.own.target)
    cdef char* source = local_address(c.own.source)
    if c.call.algorithm != ALGORITHM_AUTO:
        open_steps(c)
        broadcast_by_steps(c, root, True)
    elif nbytes <= payload_capacity(team):
        exchange(team, &c.call, source, nbytes if team.rank == root else 0)
        copy_small(target, payload_of(team, root), nbytes)
        return 0
    elif not is_on_one_host(team):
        return across_hosts.broadcast(c)
    else:
        open_collective(c)
        broadcast_within_host(c)
    if team.rank == root and target != source:
        copy(target, source, nbytes)
    return close_collective(c)


cdef int broadcast_within_host(Collective* c) except -1 nogil:
    """Each member copies from the root. A root with no copy of its own to make does a share."""
    cdef Team* team = c.team
    cdef Buffers origin = buffers_of(c, c.call.root)
    cdef size_t nbytes = c.own.nbytes, pushed = 0
    cdef int rank
    if origin.target == origin.source and nbytes >= TUNED_COPY:
        pushed = nbytes // team.size // 64 * 64
    if team.rank != c.call.root:
        return get_bytes(member(team, c.call.root), origin.source + pushed,
                         local_address(c.own.target + pushed), nbytes - pushed, True)
    for rank in range(team.size):
        if pushed and rank != team.rank:
            put_bytes(member(team, rank), buffers_of(c, rank).target, local_address(origin.source),
                      pushed, True)
    return 0


cdef int broadcast_by_steps(Collective* c, int root, bint from_source) except -1 nogil:
    """Pass the root's bytes down a binomial tree, or straight to all if the algorithm is flat."""
    cdef Team* team = c.team
    cdef int place = (team.rank - root + team.size) % team.size, parent = 0, distance = 1
    cdef bint tree = c.call.algorithm == ALGORITHM_TREE
    if place:
        if tree:
            distance = 1 << bit_length(place)
            parent = place - distance // 2
        step_await(team, (root + parent) % team.size, &c.call)
        step_get(c, (root + parent) % team.size, parent or not from_source, 0,
                 local_address(c.own.target), c.own.nbytes)
    while place + distance < team.size and (tree or place == 0):
        step_signal(team, (root + place + distance) % team.size, &c.call)
        distance = 2 * distance if tree else distance + 1
    return 0
