# Reductions and scans. Each algorithm combines an element's values in one fixed order, and every
# member gets the result of that one computation, so the bits never depend on the PE or on timing.

cdef enum:
    PIECE = 8192  # bytes reduced at a time, to stay in the first-level cache

cdef union Piece:
    long double aligned
    char bytes[PIECE]

cdef dict OPERATORS = {op.name.lower(): int(op) for op in records.Operator if op}
cdef dict REDUCE_ALGORITHMS = {
    "auto": ALGORITHM_AUTO, "flat": ALGORITHM_FLAT, "tree": ALGORITHM_TREE, "ring": ALGORITHM_RING,
}


cdef inline size_t share_start(Collective* job, int rank) noexcept nogil:
    """Where a member's share of the elements starts, in bytes."""
    return job.call.count * rank // job.team.size * job.call.itemsize


cdef inline void fold_letters(Team* team, int terms, Combine combine, char* target, size_t count,
                              size_t nbytes) noexcept nogil:
    """Combine the first `terms` members' payloads."""
    cdef int rank
    if terms == 0:
        memset(target, 0, nbytes)
    elif terms == 1:
        copy_small(target, payload_of(team, 0), nbytes)
    for rank in range(1, terms):
        combine(target, payload_of(team, 0) if rank == 1 else target, payload_of(team, rank), count)


cdef int reduce_in_letters(Collective* job) except -1 nogil:
    cdef Team* team = job.team
    cdef int terms = team.size
    if job.call.op != OP_REDUCE:
        terms = team.rank + (job.call.op == OP_SUM_INSCAN)
    exchange(team, &job.call, own(job.own.source), job.own.nbytes)
    fold_letters(team, terms, job.combine, own(job.own.target), job.call.count, job.own.nbytes)
    return 0


cdef const char* piece_of(Collective* job, int rank, size_t at, size_t nbytes,
                          char* spare) except NULL nogil:
    """A piece of a member's source: in place if its window is mapped, or else copied to `spare`."""
    cdef int pe = member(job.team, rank)
    cdef size_t offset = sides_of(job, rank).source + at
    if window[pe] != NULL:
        return window[pe] + offset
    get_bytes(pe, offset, spare, nbytes, True)
    return spare


cdef inline int deliver(Collective* job, int rank, size_t at, char* data,
                        size_t nbytes) except -1 nogil:
    return put_bytes(member(job.team, rank), sides_of(job, rank).target + at, data, nbytes, True)


cdef int reduce_own_share(Collective* job, char* scratch, size_t piece) except -1 nogil:
    """Reduce one share of the elements for the whole team. Nobody else touches that share, so
    the target may be the source."""
    cdef char* total = scratch
    cdef char* spare = scratch + piece
    cdef char* last = scratch + 2 * piece
    cdef Team* team = job.team
    cdef int rank, op = job.call.op
    cdef size_t at = share_start(job, team.rank), end = share_start(job, team.rank + 1), nbytes
    cdef const char* so_far
    while at < end:
        nbytes = min(piece, end - at)
        so_far = piece_of(job, 0, at, nbytes, total)
        if op != OP_REDUCE or team.size == 1:
            so_far = <char*>memmove(total, so_far, nbytes)
        if op == OP_SUM_EXSCAN:
            memset(last, 0, nbytes)
        for rank in range(team.size):
            if rank:
                if op == OP_SUM_EXSCAN:
                    memcpy(last, so_far, nbytes)
                job.combine(total, so_far, piece_of(job, rank, at, nbytes, spare),
                            nbytes // job.call.itemsize)
                so_far = total
            if op != OP_REDUCE:
                deliver(job, rank, at, last if op == OP_SUM_EXSCAN else total, nbytes)
        for rank in range(team.size if op == OP_REDUCE else 0):
            deliver(job, rank, at, total, nbytes)
        at += nbytes
    return 0


cdef int absorb(Collective* job, int rank, size_t at, size_t end) except -1 nogil:
    """Combine a stretch of a member's target into the caller's, once that member says so."""
    cdef Piece theirs
    cdef char* target = own(job.own.target)
    cdef size_t nbytes
    step_await(job.team, rank, &job.call)
    while at < end:
        nbytes = min(<size_t>PIECE, end - at)
        step_get(job, rank, True, at, theirs.bytes, nbytes)
        job.combine(target + at, target + at, theirs.bytes, nbytes // job.call.itemsize)
        at += nbytes
    return 0


cdef int reduce_to_first(Collective* job) except -1 nogil:
    """Gather the result in member 0: from each in turn, or up a binomial tree."""
    cdef Team* team = job.team
    cdef bint tree = job.call.algorithm == ALGORITHM_TREE
    cdef int distance = 1
    cdef int parent = (team.rank & (team.rank - 1)) if tree else 0
    while team.rank + distance < team.size and (team.rank == 0 or tree and not team.rank & distance):
        absorb(job, team.rank + distance, 0, job.own.nbytes)
        distance = 2 * distance if tree else distance + 1
    return step_signal(team, parent, &job.call) if team.rank else 0


cdef int reduce_round_ring(Collective* job) except -1 nogil:
    """Each share goes once round the ring gathering values, and once more as the result."""
    cdef Team* team = job.team
    cdef int size = team.size, step, share
    cdef int left = (team.rank + size - 1) % size, right = (team.rank + 1) % size
    cdef size_t at, end
    for step in range(2 * (size - 1)):
        share = (left - step + 2 * size) % size
        at, end = share_start(job, share), share_start(job, share + 1)
        step_signal(team, right, &job.call)
        if step < size - 1:
            absorb(job, left, at, end)
        else:
            step_await(team, left, &job.call)
            step_get(job, left, True, at, own(job.own.target + at), end - at)
    return 0


cdef int run_reduction(Collective* job) except -1 nogil:
    cdef Piece scratch[3]
    if job.call.algorithm == ALGORITHM_AUTO:
        if job.own.nbytes <= capacity(job.team):
            return reduce_in_letters(job)
        if rarely(has_transport) and suits_parcels(job):
            return reduce_in_parcels(job)
        open_collective(job)
        if not is_direct(job.team):
            return reduce_across_hosts(job)
        reduce_own_share(job, scratch[0].bytes, PIECE)
        return close_collective(job)
    open_collective(job)
    keep_sides(job)
    memmove(own(job.own.target), own(job.own.source), job.own.nbytes)
    if job.call.algorithm == ALGORITHM_RING:
        reduce_round_ring(job)
    else:
        reduce_to_first(job)
        broadcast_by_steps(job, 0, False)
    return close_collective(job)


cdef inline int reduction(int op, int operator, target, source, size, team, algorithm) except -1:
    cdef Collective job
    cdef Group group = group_of_team(team)
    prepare(&job, group, op, target, source)
    set_count(&job, bounded(size, count_of(<cnp.ndarray>target), count_of(<cnp.ndarray>source)))
    require_same_or_apart(&job)
    job.call.reduction = operator
    job.call.algorithm = algorithm_of(algorithm, REDUCE_ALGORITHMS)
    job.combine = find_combine(operator, kind_of(<cnp.ndarray>target), job.call.itemsize)
    if rarely(job.combine == NULL):
        name = records.Operator(operator).name.lower()
        raise TypeError(f"the reduction {name!r} is not defined for target's dtype, {target.dtype}")
    if rarely(not (cnp.PyArray_FLAGS(target) & cnp.PyArray_FLAGS(source) & cnp.NPY_ARRAY_ALIGNED)):
        raise ValueError(f"target or source is misaligned for its dtype, {target.dtype}")
    return perform(run_reduction, &job, job.own.nbytes)


def reduce(target, source, op="sum", size=None, team=None, *, algorithm=None):
    """Combine every PE's `source`, element by element, into `target` on every PE of the team.

    `op` is "sum", "prod", "max", "min", "and", "or" or "xor". Both arrays are symmetric, and may
    be the same one. `algorithm` picks a textbook one: "flat", "tree" or "ring".
    """
    reduction(OP_REDUCE, choice(op, "op", OPERATORS), target, source, size, team, algorithm)


def sum_inscan(target, source, size=None, team=None):
    """Give the team's PE k the element-wise sum of `source` over its PEs 0 to k."""
    reduction(OP_SUM_INSCAN, OPERATOR_SUM, target, source, size, team, None)


def sum_exscan(target, source, size=None, team=None):
    """Give the team's PE k the element-wise sum of `source` over its PEs 0 to k - 1."""
    reduction(OP_SUM_EXSCAN, OPERATOR_SUM, target, source, size, team, None)


def sum_reduce(target, source, size=None, team=None, *, algorithm=None):
    """Put the sum of all PEs' `source`, element by element, in each `target`. See `reduce`."""
    reduction(OP_REDUCE, OPERATOR_SUM, target, source, size, team, algorithm)


def prod_reduce(target, source, size=None, team=None, *, algorithm=None):
    """Put the product of all PEs' `source`, element by element, in each `target`. See `reduce`."""
    reduction(OP_REDUCE, OPERATOR_PROD, target, source, size, team, algorithm)


def max_reduce(target, source, size=None, team=None, *, algorithm=None):
    """Put the maximum of all PEs' `source`, element by element, in each `target`. See `reduce`."""
    reduction(OP_REDUCE, OPERATOR_MAX, target, source, size, team, algorithm)


def min_reduce(target, source, size=None, team=None, *, algorithm=None):
    """Put the minimum of all PEs' `source`, element by element, in each `target`. See `reduce`."""
    reduction(OP_REDUCE, OPERATOR_MIN, target, source, size, team, algorithm)


def and_reduce(target, source, size=None, team=None, *, algorithm=None):
    """Put the bitwise AND of all PEs' `source`, element by element, in each `target`. See `reduce`."""
    reduction(OP_REDUCE, OPERATOR_AND, target, source, size, team, algorithm)


def or_reduce(target, source, size=None, team=None, *, algorithm=None):
    """Put the bitwise OR of all PEs' `source`, element by element, in each `target`. See `reduce`."""
    reduction(OP_REDUCE, OPERATOR_OR, target, source, size, team, algorithm)


def xor_reduce(target, source, size=None, team=None, *, algorithm=None):
    """Put the bitwise XOR of all PEs' `source`, element by element, in each `target`. See `reduce`."""
    reduction(OP_REDUCE, OPERATOR_XOR, target, source, size, team, algorithm)
