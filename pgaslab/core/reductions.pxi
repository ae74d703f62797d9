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


cdef inline size_t share_start(Collective* c, int rank) noexcept nogil:
    """Where a member's share of the elements starts, in bytes."""
    return c.call.count * rank // c.team.size * c.call.itemsize


cdef inline void combine_payloads(Team* team, int terms, Combine combine, char* target, size_t count,
                                  size_t nbytes) noexcept nogil:
    """Combine the first `terms` members' payloads."""
    cdef int rank
    if terms == 0:
        memset(target, 0, nbytes)
    elif terms == 1:
        copy_small(target, payload_of(team, 0), nbytes)
    for rank in range(1, terms):
        combine(target, payload_of(team, 0) if rank == 1 else target, payload_of(team, rank), count)


cdef int reduce_in_exchange(Collective* c) except -1 nogil:
    cdef Team* team = c.team
    cdef int terms = team.size
    if c.call.op != OP_REDUCE:
        terms = team.rank + (c.call.op == OP_SUM_INSCAN)
    exchange(team, &c.call, local_address(c.own.source), c.own.nbytes)
    combine_payloads(team, terms, c.combine, local_address(c.own.target), c.call.count,
                     c.own.nbytes)
    return 0


cdef const char* piece_of(Collective* c, int rank, size_t at, size_t nbytes,
                          char* spare) except NULL nogil:
    """A piece of a member's source: in place if its window is mapped, or else copied to `spare`."""
    cdef int pe = member(c.team, rank)
    cdef size_t offset = buffers_of(c, rank).source + at
    if is_mapped(pe):
        return job.window[pe] + offset
    get_bytes(pe, offset, spare, nbytes, True)
    return spare


cdef inline int put_in_target(Collective* c, int rank, size_t at, char* data,
                              size_t nbytes) except -1 nogil:
    return put_bytes(member(c.team, rank), buffers_of(c, rank).target + at, data, nbytes, True)


cdef int reduce_own_share(Collective* c, char* scratch, size_t piece) except -1 nogil:
    """Reduce one share of the elements for the whole team. Nobody else touches that share, so
    the target may be the source."""
    cdef char* total = scratch
    cdef char* spare = scratch + piece
    cdef char* last = scratch + 2 * piece
    cdef Team* team = c.team
    cdef int rank, op = c.call.op
    cdef size_t at = share_start(c, team.rank), end = share_start(c, team.rank + 1), nbytes
    cdef const char* so_far
    while at < end:
        nbytes = min(piece, end - at)
        so_far = piece_of(c, 0, at, nbytes, total)
        if op != OP_REDUCE or team.size == 1:
            so_far = <char*>memmove(total, so_far, nbytes)
        if op == OP_SUM_EXSCAN:
            memset(last, 0, nbytes)
        for rank in range(team.size):
            if rank:
                if op == OP_SUM_EXSCAN:
                    memcpy(last, so_far, nbytes)
                c.combine(total, so_far, piece_of(c, rank, at, nbytes, spare),
                            nbytes // c.call.itemsize)
                so_far = total
            if op != OP_REDUCE:
                put_in_target(c, rank, at, last if op == OP_SUM_EXSCAN else total, nbytes)
        if op == OP_REDUCE:
            for rank in range(team.size):
                put_in_target(c, rank, at, total, nbytes)
        at += nbytes
    return 0


cdef int step_combine(Collective* c, int rank, size_t at, size_t end) except -1 nogil:
    """Combine a stretch of a member's target into the caller's, once that member says so."""
    cdef Piece theirs
    cdef char* target = local_address(c.own.target)
    cdef size_t nbytes
    step_await(c.team, rank, &c.call)
    while at < end:
        nbytes = min(<size_t>PIECE, end - at)
        step_get(c, rank, True, at, theirs.bytes, nbytes)
        c.combine(target + at, target + at, theirs.bytes, nbytes // c.call.itemsize)
        at += nbytes
    return 0


cdef int reduce_to_first(Collective* c) except -1 nogil:
    """Gather the result in member 0: from each in turn, or up a binomial tree."""
    cdef Team* team = c.team
    cdef bint tree = c.call.algorithm == ALGORITHM_TREE
    cdef int distance = 1
    cdef int parent = (team.rank & (team.rank - 1)) if tree else 0
    while team.rank + distance < team.size and (team.rank == 0 or tree and not team.rank & distance):
        step_combine(c, team.rank + distance, 0, c.own.nbytes)
        distance = 2 * distance if tree else distance + 1
    return step_signal(team, parent, &c.call) if team.rank else 0


cdef int reduce_round_ring(Collective* c) except -1 nogil:
    """Each share goes once round the ring gathering values, and once more as the result."""
    cdef Team* team = c.team
    cdef int size = team.size, step, share
    cdef int left = (team.rank + size - 1) % size, right = (team.rank + 1) % size
    cdef size_t at, end
    for step in range(2 * (size - 1)):
        share = (left - step + 2 * size) % size
        at, end = share_start(c, share), share_start(c, share + 1)
        step_signal(team, right, &c.call)
        if step < size - 1:
            step_combine(c, left, at, end)
        else:
            step_await(team, left, &c.call)
            step_get(c, left, True, at, local_address(c.own.target + at), end - at)
    return 0


cdef int run_reduction(Collective* c) except -1 nogil:
    cdef Piece scratch[3]
    if c.call.algorithm == ALGORITHM_AUTO:
        if c.own.nbytes <= payload_capacity(c.team):
            return reduce_in_exchange(c)
        if not is_on_one_host(c.team):
            return across_hosts.reduce(c)
        open_collective(c)
        reduce_own_share(c, scratch[0].bytes, PIECE)
        return close_collective(c)
    open_steps(c)
    memmove(local_address(c.own.target), local_address(c.own.source), c.own.nbytes)
    if c.call.algorithm == ALGORITHM_RING:
        reduce_round_ring(c)
    else:
        reduce_to_first(c)
        broadcast_by_steps(c, 0, False)
    return close_collective(c)


cdef int reduction(int op, int operator, target, source, size, team, algorithm) except -1:
    cdef Collective c
    cdef Group group = group_of_team(team)
    prepare(&c, group, op, target, source)
    refuse_bare_number(<cnp.ndarray>target, <cnp.ndarray>source, size)
    set_count(&c, count_to_move(size, count_of(<cnp.ndarray>target),
                                count_of(<cnp.ndarray>source)))
    require_same_or_apart(&c)
    c.call.reduction = operator
    c.call.algorithm = algorithm_of(algorithm, REDUCE_ALGORITHMS)
    c.combine = find_combine(operator, kind_of(<cnp.ndarray>target), c.call.itemsize)
    if rarely(c.combine == NULL):
        name = records.Operator(operator).name.lower()
        raise TypeError(f"the reduction {name!r} is not defined for target's dtype, {target.dtype}")
    if rarely(not (cnp.PyArray_FLAGS(target) & cnp.PyArray_FLAGS(source) & cnp.NPY_ARRAY_ALIGNED)):
        raise ValueError(f"target or source is misaligned for its dtype, {target.dtype}")
    return run_collective(run_reduction, &c)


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
