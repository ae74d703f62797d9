# The one path of every put, get and atomic of a program: from `shmem`, `upc` or compiled code.

cdef inline bint has_buffer(Access* access) noexcept nogil:
    """Whether the local side is the program's own memory, and not a value in passing."""
    return access.array != NULL or access.flags & ACCESS_BUFFER


cdef inline bint is_nonblocking(Access* access) noexcept nogil:
    """Whether it may be finished after the call returns, which takes an array that stays."""
    return has_buffer(access) and not access.flags & (ACCESS_PACKED | ACCESS_IMMEDIATE) and (
        op_is(access.op, OP_FLAG_NONBLOCKING | OP_FLAG_ATOMIC))


cdef inline int move_data(Access* access) except -1 nogil:
    """Carry an access out."""
    cdef bint blocking = not is_nonblocking(access)
    cdef PyThreadState* python = NULL
    if op_is(access.op, OP_FLAG_ATOMIC):
        atomic_word(word_op(access.op), access.pe, access.at.offset, access.shape.width,
                    access.operand, access.condition, access.local, blocking)
    else:
        # A copy within this process cannot fail, so nothing is raised while the GIL is dropped.
        if rarely(access.shape.count * access.shape.width >= LONG_COPY) and is_mapped(access.pe):
            python = drop_gil()
        if op_is(access.op, OP_FLAG_WRITES):
            put_strided(access.pe, access.at.offset, access.local, access.shape, blocking)
        else:
            get_strided(access.pe, access.at.offset, access.local, access.shape, blocking)
        retake_gil(python)
    if not blocking and rarely(not is_mapped(access.pe)) and access.array != NULL:
        hold_array(access.array)
    return 0


cdef inline void count_traffic(int pe, uint64_t calls, size_t nbytes) noexcept nogil:
    """Add to the counters, which every run keeps. The caller must have the GIL."""
    job.records.counters[pe].calls += calls
    job.records.counters[pe].nbytes += nbytes


cdef int perform_observed(Access access) except -1 nogil:
    if not begin_access(&access):
        move_data(&access)
    return end_access(&access)


cdef inline int perform(Access* access) except -1 nogil:
    """Carry an access out, and tell the instruments that listen to its scope."""
    if rarely(instruments.access_scopes & access.scope):
        # They get a copy, so that when none listens the compiler need not build an `Access` at all.
        perform_observed(access[0])
    else:
        move_data(access)
    if access.scope == SCOPE_CALL:
        count_traffic(access.pe, 1, access.shape.count * access.shape.width)
    return 0


cdef inline int fence_or_quiet(Sync* sync) except -1 nogil:
    begin_sync(sync)
    if sync.kind == SYNC_FENCE:
        order()
    else:
        complete()
    return end_sync(sync)


cdef int implied_quiet(uint32_t context=DEFAULT_CONTEXT) except -1 nogil:
    """The quiet that is part of a barrier, of a lock's release or of a strict access."""
    cdef Sync sync
    describe_sync(&sync, SYNC_QUIET, OP_QUIET, NULL, SCOPE_RUNTIME)
    sync.context.number = context
    return fence_or_quiet(&sync)
