# UPC's memory model for one access: a thread's accesses to one place stay in order, and a strict
# access has a fence on each side.

cdef struct Range:
    size_t low, high

cdef struct Upc:
    int inside_collective  # OP_NONE, or the call whose transfers are not the caller's own traffic
    # For each PE: what this one has put through the transport, and may not have completed.
    Range incomplete[MAX_PES]

cdef Upc upc


cdef int keep_order(int pe, size_t offset, size_t nbytes, bint putting) except -1 nogil:
    """Keep an access behind earlier puts to its bytes, which a transport does not do by itself."""
    cdef Range* earlier = &upc.incomplete[pe]
    if offset < earlier.high and earlier.low < offset + nbytes:
        complete()
        memset(upc.incomplete, 0, job.npes * sizeof(Range))
    if putting:
        earlier.low = min(earlier.low, offset) if earlier.high else offset
        earlier.high = max(earlier.high, offset + nbytes)
    return 0


cdef inline Range range_of(size_t offset, Strided* shape) noexcept nogil:
    cdef Py_ssize_t reach = (<Py_ssize_t>shape.count - 1) * shape.remote_stride
    return Range(offset + min(reach, 0), offset + max(reach, 0) + shape.width)


cdef inline void describe_shared(Access* access, int op, int scope, int pe, Address at,
                                 Strided shape, char* local, bint strict=False) noexcept nogil:
    describe_access(access, op, scope, pe, at, shape, local)
    access.flags = ACCESS_UPC | (ACCESS_STRICT if strict else 0)
    if strict or scope == SCOPE_RUNTIME or upc.inside_collective:
        access.flags |= ACCESS_IMMEDIATE


cdef inline int perform_in_order(Access* access) except -1 nogil:
    cdef Range touched
    if rarely(not is_mapped(access.pe)):
        touched = range_of(access.at.offset, &access.shape)
        keep_order(access.pe, touched.low, touched.high - touched.low,
                   op_is(access.op, OP_FLAG_WRITES) and not op_is(access.op, OP_FLAG_ATOMIC))
    return perform(access)


cdef inline int perform_shared(Access* access) except -1 nogil:
    if rarely(access.flags & ACCESS_STRICT):
        implied_quiet()
    perform_in_order(access)
    return implied_quiet() if rarely(access.flags & ACCESS_STRICT) else 0


cdef void record_collective_copy(bint putting, int pe, uint32_t allocation, size_t nbytes,
                                 uint64_t start) noexcept:
    record_copy(upc.inside_collective, job.me if putting else pe, pe if putting else job.me,
                allocation, nbytes, start)


def upc_fence():
    """Complete this thread's shared accesses before any later one begins, and empty its cache."""
    order_context(SYNC_QUIET, OP_QUIET, None)


def set_inside_collective(int op):
    """Say which UPC collective this thread's accesses are made for. Give what was said before."""
    before, upc.inside_collective = upc.inside_collective, op
    return before
