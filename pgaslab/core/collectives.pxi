# What the collectives that move data have in common. A few bytes travel in the exchange itself.
# For more, the members exchange where their arrays lie, copy from heap to heap, and exchange again
# before anyone reuses the arrays.

cdef extern from "arithmetic.h" nogil:
    ctypedef void (*Combine)(char* out, const char* a, const char* b, size_t count) noexcept
    Combine find_combine(int reduction, char kind, size_t itemsize)

cdef struct Buffers:
    # One member's arguments.
    size_t target, source  # offsets in its window
    size_t nbytes  # that it contributes

cdef struct Collective:
    Team* team
    Call call
    Buffers own
    Address target, source
    PyObject* target_array  # both are NULL in a call from C
    PyObject* source_array
    size_t written  # the bytes that this member's target receives
    size_t own_place  # in a collect: how many bytes of those come before this member's
    size_t* contributions  # in a `collect`: each member's bytes
    Combine combine  # a reduction's loop

ctypedef int (*Procedure)(Collective* c) except -1 nogil

cdef struct AcrossHosts:
    # What takes over for large data when a team spans hosts. `net/` supplies it.
    Procedure broadcast, collect, reduce

cdef AcrossHosts across_hosts
# In a team with no sync array, a step's message would overwrite the `Buffers`, so they are kept here.
cdef Buffers kept_buffers[MAX_PES]


cdef void use_across_hosts(AcrossHosts procedures,
                           int (*post)(Team*, Call*, size_t) except -1 nogil) noexcept:
    global across_hosts
    across_hosts, exchanges.post_across_hosts = procedures, post


cdef inline int prepare(Collective* c, Group group, int op, target, source) except -1:
    """Check the arrays. The caller then sets the count and the rest of the call."""
    require_symmetric(target, "target", &c.target)
    require_symmetric(source, "source", &c.source)
    require_contiguous(<cnp.ndarray>target, "target")
    require_contiguous(<cnp.ndarray>source, "source")
    require_writable(<cnp.ndarray>target, "target")
    require_same_dtype(<cnp.ndarray>target, <cnp.ndarray>source)
    c.team, c.call = &group.team, new_call(&group.team, op)
    c.call.kind = (<cnp.dtype>cnp.PyArray_DESCR(<cnp.ndarray>target)).kind
    c.call.itemsize = cnp.PyArray_ITEMSIZE(<cnp.ndarray>target)
    c.call.target_stride = c.call.source_stride = 1
    c.target_array, c.source_array = <PyObject*>target, <PyObject*>source
    c.own = Buffers(c.target.offset, c.source.offset, 0)
    return 0


cdef inline void set_count(Collective* c, size_t count) noexcept:
    c.call.count = count
    c.own.nbytes = c.written = count * c.call.itemsize


cdef inline bint overlaps(Collective* c, size_t target_bytes, size_t source_bytes) noexcept nogil:
    return (target_bytes and source_bytes and c.own.target < c.own.source + source_bytes
            and c.own.source < c.own.target + target_bytes)


cdef inline int require_same_or_apart(Collective* c) except -1:
    if rarely(c.own.target != c.own.source and overlaps(c, c.own.nbytes, c.own.nbytes)):
        raise ValueError("target and source overlap: they must be the same array, or lie apart")
    return 0


cdef inline void describe_collective(Sync* announced, Collective* c) noexcept:
    describe_sync(announced, SYNC_COLLECTIVE, c.call.op, c.team)
    announced.at, announced.nbytes, announced.detail = c.target, c.written, c
    announced.is_root = c.call.op == OP_BROADCAST and c.call.root == c.team.rank


cdef inline bint is_out_of_order(PyObject* array) noexcept:
    return array != NULL and is_transposed(<cnp.ndarray>array)


cdef int run_collective(Procedure procedure, Collective* c) except -1:
    cdef Sync announced
    describe_collective(&announced, c)
    begin_sync(&announced)
    claim_channels(c.team)
    try:
        if is_out_of_order(c.target_array) or is_out_of_order(c.source_array):
            run_on_copies(procedure, c)
        elif c.written < LONG_COPY:
            procedure(c)
        else:
            with nogil:
                procedure(c)
    finally:
        release_channels(c.team)
    announced.nbytes = c.written
    return end_sync(&announced)


cdef int run_on_copies(Procedure procedure, Collective* c) except -1:
    """Run on copies whose elements lie in index order. Other members need not do the same."""
    target, source = <object>c.target_array, <object>c.source_array
    cdef Buffers real = c.own
    with runtime.scratch(target) as received, runtime.scratch(source) as sent:
        sent[...] = source
        c.own.target, c.own.source = offset_of(data_of(received)), offset_of(data_of(sent))
        with nogil:
            procedure(c)
        step = c.call.target_stride
        filled = slice(0, c.written // max(c.call.itemsize, 1) * step, step)
        target.flat[filled] = received.reshape(-1)[filled]
    c.own = real
    return 0


cdef inline int open_collective(Collective* c) except -1 nogil:
    """Learn where every member's arrays lie, and that they are ready."""
    return exchange(c.team, &c.call, &c.own, sizeof(Buffers))


cdef inline Buffers buffers_of(Collective* c, int rank) noexcept nogil:
    return (<Buffers*>payload_of(c.team, rank))[0]


cdef inline int close_collective(Collective* c) except -1 nogil:
    """Wait until no member reads or writes another's arrays any more."""
    if has_incomplete_requests():
        complete()
    return exchange(c.team, &c.call, NULL, 0)


cdef int open_steps(Collective* c) except -1 nogil:
    """Do `open_collective` for a textbook algorithm."""
    cdef int rank
    open_collective(c)
    if c.team.psync != NO_PSYNC:
        return 0
    for rank in range(c.team.size):
        kept_buffers[rank] = buffers_of(c, rank)
    # No step may begin until every member has kept them.
    return close_collective(c)


cdef int step_get(Collective* c, int rank, bint from_target, size_t skip, char* into,
                  size_t nbytes) except -1 nogil:
    """One step of a textbook algorithm: read from a member's target, or else from its source."""
    cdef Buffers theirs = kept_buffers[rank] if c.team.psync == NO_PSYNC else buffers_of(c, rank)
    cdef Address at = c.target if from_target else c.source
    at.offset = theirs.target if from_target else theirs.source
    cdef Access step
    describe_access(&step, OP_STEP_GET, SCOPE_STEP, member(c.team, rank), shifted(at, skip),
                    contiguous(nbytes), into)
    return perform(&step)
