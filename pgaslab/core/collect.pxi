# collect and alltoall: every member's target gets a piece from each member's source.

def fcollect(target, source, size=None, team=None):
    """Join `size` elements of every PE's `source`, in the team's order, in every PE's `target`."""
    cdef Collective c
    cdef Group group = group_of_team(team)
    prepare(&c, group, OP_FCOLLECT, target, source)
    set_count(&c, count_to_move(count_of(source) if size is None else size,
                                count_of(target) // c.team.size, count_of(source)))
    c.written, c.own_place = c.team.size * c.own.nbytes, c.team.rank * c.own.nbytes
    if collects_over_source(&c):
        raise refusals.overlapping()
    run_collective(run_fcollect, &c)


def collect(target, source, size=None, team=None):
    """Do `fcollect`, where `size` may differ from PE to PE."""
    cdef Collective c
    cdef Group group = group_of_team(team)
    prepare(&c, group, OP_COLLECT, target, source)
    c.own.nbytes = c.call.itemsize * count_to_move(count_of(source) if size is None else size,
                                                   count_of(target), count_of(source))
    c.written = count_of(target) * c.call.itemsize  # at most
    cdef size_t contributions[MAX_PES]
    c.contributions = contributions
    run_collective(run_collect, &c)


cdef inline bint collects_over_source(Collective* c) noexcept nogil:
    """Whether the source overlaps the target anywhere but in its own place."""
    return c.own.source != c.own.target + c.own_place and overlaps(c, c.written, c.own.nbytes)


cdef int run_fcollect(Collective* c) except -1 nogil:
    cdef size_t nbytes = c.own.nbytes
    cdef int rank
    if nbytes > payload_capacity(c.team):
        open_collective(c)
        return collect_sources(c)
    exchange(c.team, &c.call, local_address(c.own.source), nbytes)
    for rank in range(c.team.size):
        copy_small(local_address(c.own.target + rank * nbytes), payload_of(c.team, rank), nbytes)
    return 0


cdef int run_collect(Collective* c) except -1 nogil:
    cdef size_t room = c.written, itemsize = c.call.itemsize
    cdef int rank
    open_collective(c)
    c.written = 0
    for rank in range(c.team.size):
        if rank == c.team.rank:
            c.own_place = c.written
        c.contributions[rank] = buffers_of(c, rank).nbytes
        c.written += c.contributions[rank]
    if c.written <= room and not collects_over_source(c):
        return collect_sources(c)
    close_collective(c)
    with gil:
        if c.written <= room:
            raise refusals.overlapping()
        raise refusals.too_long(c.written // itemsize, "target", room // itemsize,
                                "the PEs' total size")


cdef int collect_sources(Collective* c) except -1 nogil:
    if not is_on_one_host(c.team):
        return across_hosts.collect(c)
    fetch_sources(c)
    return close_collective(c)


cdef int fetch_sources(Collective* c) except -1 nogil:
    """Start to copy every member's source into the caller's target, end to end."""
    cdef size_t at = c.own.target
    cdef Buffers theirs
    cdef int rank
    for rank in range(c.team.size):
        theirs = buffers_of(c, rank)
        if rank != c.team.rank or at != theirs.source:
            get_bytes(member(c.team, rank), theirs.source, local_address(at), theirs.nbytes, False)
        at += theirs.nbytes
    return 0


def alltoall(target, source, size=None, team=None):
    """Send the q-th `size` elements of `source` on PE p to the p-th of `target` on PE q."""
    all_to_all(target, source, 1, 1, size, team)


def alltoalls(target, source, tst=1, sst=1, size=None, team=None):
    """Do `alltoall` on every `tst`-th element of `target` and every `sst`-th of `source`."""
    all_to_all(target, source, tst, sst, size, team)


cdef int all_to_all(target, source, tst, sst, size, team) except -1:
    cdef Collective c
    cdef Group group = group_of_team(team)
    prepare(&c, group, OP_ALLTOALL, target, source)
    c.call.target_stride, c.call.source_stride = at_least(tst, "tst", 1), at_least(sst, "sst", 1)
    cdef size_t members = c.team.size
    cdef size_t target_room = blocks_in(count_of(target), c.call.target_stride, 1)
    cdef size_t source_room = blocks_in(count_of(source), c.call.source_stride, 1)
    if size is None:
        size, rest = divmod(<object>count_to_move(None, target_room, source_room), <object>members)
        if rest:
            raise ValueError(
                f"{min(target_room, source_room)} elements do not divide among {members} PEs: "
                "give size, the number for each"
            )
    set_count(&c, count_to_move(size, target_room // members, source_room // members))
    c.written *= members
    require_apart(&c)
    return run_collective(run_alltoall, &c)


cdef int require_apart(Collective* c) except -1:
    cdef size_t last = c.call.count * c.team.size - 1, itemsize = c.call.itemsize
    if c.call.count and overlaps(c, (last * c.call.target_stride + 1) * itemsize,
                                 (last * c.call.source_stride + 1) * itemsize):
        raise refusals.overlapping()
    return 0


cdef int run_alltoall(Collective* c) except -1 nogil:
    cdef Team* team = c.team
    cdef size_t count = c.call.count, itemsize = c.call.itemsize, nbytes = c.own.nbytes
    cdef Strided shape = Strided(count, itemsize, c.call.source_stride * itemsize,
                                 c.call.target_stride * itemsize)
    cdef int step, rank
    if c.call.target_stride == c.call.source_stride == 1 and c.written <= payload_capacity(team):
        exchange(team, &c.call, local_address(c.own.source), c.written)
        for rank in range(team.size):
            copy_small(local_address(c.own.target + rank * nbytes),
                       payload_of(team, rank) + team.rank * nbytes, nbytes)
        return 0
    open_collective(c)
    for step in range(team.size):
        # Each member starts with a different partner, so that no one heap is read by all at once.
        rank = (team.rank + step) % team.size
        get_strided(member(team, rank),
                    buffers_of(c, rank).source + team.rank * count * shape.remote_stride,
                    local_address(c.own.target + rank * count * shape.local_stride), shape, False)
    return close_collective(c)
