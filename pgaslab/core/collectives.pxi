# Collectives that move data. A few bytes travel in the exchange itself. For more, the members
# exchange where their arrays lie, copy heap to heap, and meet again before anyone reuses them.
# No scratch memory comes from the heap.

cdef struct Sides:
    # One member's arguments.
    size_t target, source  # offsets in its window
    size_t nbytes

cdef struct Collective:
    Team* team
    Call call
    Sides own
    Extent target, source
    size_t target_step, source_step  # alltoalls' strides
    Combine combine  # a reduction's loop

cdef dict BROADCAST_ALGORITHMS = {
    "auto": ALGORITHM_AUTO, "flat": ALGORITHM_FLAT, "tree": ALGORITHM_TREE,
}

ctypedef int (*Performer)(Collective* job) except -1 nogil


cdef inline char* own(size_t offset) noexcept nogil:
    return <char*>mine + offset


cdef inline Sides sides_of(Collective* job, int rank) noexcept nogil:
    return (<Sides*>payload_of(job.team, rank))[0]


cdef inline int open_collective(Collective* job) except -1 nogil:
    return exchange(job.team, &job.call, &job.own, sizeof(Sides))


cdef inline int close_collective(Collective* job) except -1 nogil:
    if rarely(issued != finished):
        complete()
    return exchange(job.team, &job.call, NULL, 0)


cdef inline int prepare(Collective* job, Group group, int op, target, source) except -1:
    """Check the arrays. The caller then sets `own.nbytes` and the rest of the call."""
    symmetric(target, "target", &job.target)
    symmetric(source, "source", &job.source)
    require_contiguous(<cnp.ndarray>target, "target")
    require_contiguous(<cnp.ndarray>source, "source")
    require_writable(<cnp.ndarray>target, "target")
    require_same_dtype(<cnp.ndarray>target, <cnp.ndarray>source)
    job.team, job.call = &group.team, describe(&group.team, op)
    describe_elements(&job.call, <cnp.dtype>cnp.PyArray_DESCR(<cnp.ndarray>target))
    job.own = Sides(job.target.offset, job.source.offset, 0)
    return 0


cdef inline void set_count(Collective* job, size_t count) noexcept:
    job.call.count, job.own.nbytes = count, count * job.call.itemsize


cdef inline bint overlaps(Collective* job, size_t target_bytes, size_t source_bytes) noexcept:
    return (target_bytes and source_bytes and job.own.target < job.own.source + source_bytes
            and job.own.source < job.own.target + target_bytes)


cdef inline int require_same_or_apart(Collective* job) except -1:
    if rarely(job.own.target != job.own.source and overlaps(job, job.own.nbytes, job.own.nbytes)):
        raise ValueError("target and source overlap: they must be the same array, or lie apart")
    return 0


cdef inline int perform(Performer performer, Collective* job, size_t written) except -1:
    cdef uint64_t start = tick()
    if written < LONG_COPY:
        performer(job)
    else:
        with nogil:
            performer(job)
    if rarely(under_check):
        see_collective(job, written)
    record_wait(job.call.op, -1, &job.target, written, start,
                role_in(job.team, job.call.op == OP_BROADCAST and job.call.root == job.team.rank))
    return 0


# A team with no board takes its steps by the notes that the sides came in, so they are kept here.
cdef Sides kept_sides[MAX_PES]


cdef int keep_sides(Collective* job) except -1 nogil:
    cdef int rank
    if job.team.board != NO_BOARD:
        return 0
    for rank in range(job.team.size):
        kept_sides[rank] = sides_of(job, rank)
    # No step's note may land on sides that a member has yet to keep.
    return close_collective(job)


cdef int step_get(Collective* job, int rank, bint from_target, size_t skip, char* into,
                  size_t nbytes) except -1 nogil:
    """One traced step of a textbook algorithm: read from a member's target or source."""
    cdef uint64_t start = tick()
    cdef Sides sides = kept_sides[rank] if job.team.board == NO_BOARD else sides_of(job, rank)
    cdef Extent at = job.target if from_target else job.source
    cdef int pe = member(job.team, rank)
    get_bytes(pe, (sides.target if from_target else sides.source) + skip, into, nbytes, True)
    at.within += skip
    if tracing:
        trace_step(OP_STEP_GET, pe, at, nbytes, start)
    return 0


cdef int broadcast_by_steps(Collective* job, int root, bint from_source) except -1 nogil:
    """Pass the root's bytes down a binomial tree, or straight to all if the algorithm is flat."""
    cdef Team* team = job.team
    cdef int place = (team.rank - root + team.size) % team.size, parent = 0, distance = 1
    cdef bint tree = job.call.algorithm == ALGORITHM_TREE
    if place:
        if tree:
            distance = 1 << bit_length(place)
            parent = place - distance // 2
        step_await(team, (root + parent) % team.size, &job.call)
        step_get(job, (root + parent) % team.size, parent or not from_source, 0,
                 own(job.own.target), job.own.nbytes)
    while place + distance < team.size and (tree or place == 0):
        step_signal(team, (root + place + distance) % team.size, &job.call)
        distance = 2 * distance if tree else distance + 1
    return 0


cdef int run_broadcast(Collective* job) except -1 nogil:
    cdef Team* team = job.team
    cdef int root = job.call.root, rank
    cdef size_t nbytes = job.own.nbytes, pushed = 0
    cdef char* target = own(job.own.target)
    cdef char* source = own(job.own.source)
    if job.call.algorithm == ALGORITHM_AUTO and nbytes <= capacity(team):
        exchange(team, &job.call, source, nbytes if team.rank == root else 0)
        copy_small(target, payload_of(team, root), nbytes)
        return 0
    open_collective(job)
    cdef Sides origin = sides_of(job, root)
    if job.call.algorithm != ALGORITHM_AUTO:
        keep_sides(job)
        broadcast_by_steps(job, root, True)
    elif not is_direct(team):
        return broadcast_across_hosts(job)
    else:
        # A root with no copy of its own to make takes its share of the others'.
        if origin.target == origin.source and nbytes >= RACED_COPY:
            pushed = nbytes // team.size // 64 * 64
        if team.rank != root:
            get_bytes(member(team, root), origin.source + pushed, target + pushed, nbytes - pushed,
                      True)
        for rank in range(team.size if team.rank == root and pushed else 0):
            if rank != root:
                put_bytes(member(team, rank), sides_of(job, rank).target, source, pushed, True)
    if team.rank == root and target != source:
        copy(target, source, nbytes)
    return close_collective(job)


def broadcast(target, source, root, size=None, team=None, *, algorithm=None):
    """Copy `source` on the team's PE `root` into `target` on every PE of the team, `root` too.

    Both arrays are symmetric. `algorithm` picks a textbook one: "flat" or "tree".
    """
    cdef Collective job
    cdef Group group = group_of_team(team)
    prepare(&job, group, OP_BROADCAST, target, source)
    set_count(&job, bounded(size, count_of(target), count_of(source)))
    require_same_or_apart(&job)
    job.call.root = rank_in(job.team, root, "root")
    job.call.algorithm = algorithm_of(algorithm, BROADCAST_ALGORITHMS)
    perform(run_broadcast, &job, job.own.nbytes)


cdef int gather(Collective* job) except -1 nogil:
    """Fetch every member's source into the caller's target, end to end."""
    cdef size_t at = job.own.target
    cdef Sides sides
    cdef int rank
    cdef bint direct = is_direct(job.team)
    cdef bint fetches = direct or next_neighbour(job.team, 0) == job.team.rank
    for rank in range(job.team.size):
        sides = sides_of(job, rank)
        if fetches and (rank != job.team.rank or at != sides.source):
            get_bytes(member(job.team, rank), sides.source, own(at), sides.nbytes, False)
        at += sides.nbytes
    return close_collective(job) if direct else copy_from_leader(job, at - job.own.target, True)


cdef int run_fcollect(Collective* job) except -1 nogil:
    cdef size_t nbytes = job.own.nbytes
    cdef int rank
    if nbytes > capacity(job.team):
        open_collective(job)
        return gather(job)
    exchange(job.team, &job.call, own(job.own.source), nbytes)
    for rank in range(job.team.size):
        copy_small(own(job.own.target + rank * nbytes), payload_of(job.team, rank), nbytes)
    return 0


cdef inline bint collects_over_source(Collective* job, size_t before, size_t total) noexcept:
    """Whether the source overlaps the target anywhere but in its own place."""
    return job.own.source != job.own.target + before and overlaps(job, total, job.own.nbytes)


def fcollect(target, source, size=None, team=None):
    """Join `size` elements of every PE's `source`, in the team's order, in every PE's `target`."""
    cdef Collective job
    cdef Group group = group_of_team(team)
    prepare(&job, group, OP_FCOLLECT, target, source)
    set_count(&job, bounded(count_of(source) if size is None else size,
                            count_of(target) // job.team.size, count_of(source)))
    if collects_over_source(&job, job.team.rank * job.own.nbytes, job.team.size * job.own.nbytes):
        raise refusals.overlapping()
    perform(run_fcollect, &job, job.own.nbytes * job.team.size)


def collect(target, source, size=None, team=None):
    """Do `fcollect`, where `size` may differ from PE to PE."""
    cdef Collective job
    cdef Group group = group_of_team(team)
    cdef uint64_t start = tick()
    cdef size_t total = 0, before = 0, room
    prepare(&job, group, OP_COLLECT, target, source)
    room = count_of(target)
    job.own.nbytes = job.call.itemsize * bounded(count_of(source) if size is None else size, room,
                                                 count_of(source))
    open_collective(&job)
    for rank in range(job.team.size):
        before = total if rank == job.team.rank else before
        total += sides_of(&job, rank).nbytes
    if total > room * job.call.itemsize or collects_over_source(&job, before, total):
        close_collective(&job)
        if total <= room * job.call.itemsize:
            raise refusals.overlapping()
        raise refusals.too_long(total // job.call.itemsize, "target", room, "the PEs' total size")
    with nogil:
        gather(&job)
    if rarely(under_check):
        see_collective(&job, total, before)
    record_wait(OP_COLLECT, -1, &job.target, total, start, role_in(job.team))


cdef int run_alltoall(Collective* job) except -1 nogil:
    cdef Team* team = job.team
    cdef size_t count = job.call.count, itemsize = job.call.itemsize, nbytes = job.own.nbytes
    cdef size_t target_step = job.target_step * itemsize, source_step = job.source_step * itemsize
    cdef size_t offset
    cdef char* into
    cdef int step, rank
    if target_step == source_step == itemsize and nbytes * team.size <= capacity(team):
        exchange(team, &job.call, own(job.own.source), nbytes * team.size)
        for rank in range(team.size):
            copy_small(own(job.own.target + rank * nbytes),
                       payload_of(team, rank) + team.rank * nbytes, nbytes)
        return 0
    open_collective(job)
    for step in range(team.size):
        # Each member starts with a different partner, so that no one heap is read by all at once.
        rank = (team.rank + step) % team.size
        offset = sides_of(job, rank).source + team.rank * count * source_step
        into = own(job.own.target + rank * count * target_step)
        if target_step == source_step == itemsize:
            get_bytes(member(team, rank), offset, into, nbytes, False)
        else:
            move_runs(False, member(team, rank), offset, into,
                      Runs(count, itemsize, source_step, target_step))
    return close_collective(job)


cdef int all_to_all(target, source, tst, sst, size, team) except -1:
    cdef Collective job
    cdef Group group = group_of_team(team)
    prepare(&job, group, OP_ALLTOALL, target, source)
    job.target_step, job.source_step = at_least(tst, "tst", 1), at_least(sst, "sst", 1)
    cdef size_t members = job.team.size, itemsize = job.call.itemsize
    cdef size_t target_room = blocks_in(count_of(target), job.target_step, 1)
    cdef size_t source_room = blocks_in(count_of(source), job.source_step, 1)
    if size is None and min(target_room, source_room) % members:
        raise ValueError(
            f"{min(target_room, source_room)} elements do not divide among {members} PEs: "
            "give size, the number for each"
        )
    set_count(&job, bounded(size, target_room // members, source_room // members))
    job.call.value = job.target_step << 32 ^ job.source_step
    cdef size_t last = job.call.count * members - 1
    if job.call.count and overlaps(&job, (last * job.target_step + 1) * itemsize,
                                   (last * job.source_step + 1) * itemsize):
        raise refusals.overlapping()
    return perform(run_alltoall, &job, job.own.nbytes * members)


def alltoall(target, source, size=None, team=None):
    """Send the q-th `size` elements of `source` on PE p to the p-th of `target` on PE q."""
    all_to_all(target, source, 1, 1, size, team)


def alltoalls(target, source, tst=1, sst=1, size=None, team=None):
    """Do `alltoall` on every `tst`-th element of `target` and every `sst`-th of `source`."""
    all_to_all(target, source, tst, sst, size, team)
