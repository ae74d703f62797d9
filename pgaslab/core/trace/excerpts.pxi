# Excerpts: the data that a traced run's first transfers moved, for the replay.

cdef enum:
    EXCERPTS_OF_ONE = 32  # the most that one event has

cdef struct Excerpts:
    # Those of one event. They share the `number` of the first, from 1.
    uint16_t number, count


cdef inline bint takes_excerpts() noexcept nogil:
    return trace.most_excerpts != 0


cdef void add_excerpt(Excerpts* kept, size_t within, const char* data, size_t nbytes,
                      bint is_operand) noexcept nogil:
    cdef uint32_t row = add_word(&job.records.state.excerpts, 1)
    if row + 1 >= trace.most_excerpts:
        trace.most_excerpts = 0
    if row >= MAX_EXCERPTS:
        return
    cdef Excerpt* excerpt = &job.records.excerpts[row]
    kept.number, kept.count = kept.number if kept.count else row + 1, kept.count + 1
    excerpt.offset, excerpt.number = within, kept.number
    excerpt.nbytes, excerpt.is_operand = nbytes, is_operand
    memcpy(excerpt.data, data, nbytes)


cdef void excerpt_pieces(Excerpts* kept, size_t within, Strided shape,
                         const char* local) noexcept nogil:
    """Keep the first bytes of a transfer, whose data is at `local`."""
    cdef size_t piece = 0, done = 0, nbytes
    while piece < shape.count and shape.width and kept.count < EXCERPTS_OF_ONE and takes_excerpts():
        nbytes = min(shape.width - done, <size_t>EXCERPT_BYTES)
        add_excerpt(kept, within + piece * shape.remote_stride + done,
                    local + <Py_ssize_t>piece * shape.local_stride + done, nbytes, False)
        done += nbytes
        if done == shape.width:
            piece, done = piece + 1, 0


cdef inline void excerpt_access(Excerpts* kept, Access* access) noexcept nogil:
    """Keep the first bytes of an access that has been made, if they are at hand."""
    cdef Strided* shape = &access.shape
    cdef bint atomic = op_is(access.op, OP_FLAG_ATOMIC)
    cdef uint64_t operand = access.operand
    if has_fetched(access) if op_is(access.op, OP_FLAG_FETCHES) else not atomic:
        excerpt_pieces(kept, access.at.within,
                       Strided(shape.count, shape.width, shape.remote_stride, shape.local_stride),
                       access.local)
    if (atomic and op_is(access.op, OP_FLAG_WRITES)
            and (access.local != NULL or not access.flags & ACCESS_UPC)
            and shape.width <= 8 and kept.count < EXCERPTS_OF_ONE):
        add_excerpt(kept, access.at.within, <char*>&operand, shape.width, True)
