# Single accesses from compiled code: shared elements, transfers, atomics and fences.

cdef inline bint parts_are_observed() noexcept nogil:
    return rarely(instruments.access_scopes & SCOPE_PART)


cdef inline uint64_t transport_start(int pe) noexcept nogil:
    # A direct access is quicker than the clock, and counts as part of the computing around it.
    return tick() if rarely(not is_mapped(pe)) and trace.transfers else 0


cdef inline void record_access(ThreadContext* context, uint64_t where, Access* access,
                               uint64_t start) noexcept nogil:
    count_access(context, where, access, start)
    if trace.transfers:
        mark_access(access)


cdef inline Descriptor* descriptor_of(PyObject* array) noexcept nogil:
    return (<Shared>array).descriptor


cdef int refuse_index(PyObject* array, int64_t index, int axis) except -1 with gil:
    if descriptor_of(array).freed:
        raise refusals.freed((<object>array).name)
    raise (<object>array)._out_of_range(index, axis)


cdef inline int translate(PyObject* array, const int64_t* indices, Cursor* cursor) except -1 nogil:
    cdef Descriptor* layout = descriptor_of(array)
    cdef int64_t at, extent
    cdef int axis
    cursor[0] = Cursor(0, 0, 0, 0)
    if rarely(layout.freed):
        return refuse_index(array, 0, 0)
    for axis in range(layout.ndim):
        extent = layout.axes[axis].extent
        at = indices[axis] + extent if indices[axis] < 0 else indices[axis]
        if rarely(<uint64_t>at >= <uint64_t>extent):
            return refuse_index(array, indices[axis], axis)
        cursor.lead = cursor.lead * extent + at
        if layout.tiled:
            deal(&layout.axes[axis], at, cursor)
    if not layout.tiled:
        deal(&layout.flat, cursor.lead, cursor)
    cursor.thread += layout.owner
    return 0


cdef int64_t native_owner(PyObject* array, const int64_t* indices) except -1 nogil:
    cdef Cursor cursor
    translate(array, indices, &cursor)
    return cursor.thread


cdef int64_t native_extent(PyObject* array, int64_t axis) noexcept nogil:
    return descriptor_of(array).axes[axis].extent


cdef int64_t native_part(PyObject* array, int64_t* shape) except -1 nogil:
    """Give the address of `A.local`, and its shape."""
    cdef Descriptor* layout = descriptor_of(array)
    if rarely(layout.freed):
        return refuse_index(array, 0, 0)
    part_shape(layout, job.me, shape)
    return <int64_t>(<char*>job.records + layout.offset)


cdef inline int64_t native_field(ThreadContext* context, uint64_t where, int64_t putting,
                                 PyObject* array, const int64_t* indices, char* local,
                                 int64_t skip, int64_t nbytes) except -1 nogil:
    """Move `nbytes` of an element, after its first `skip`."""
    cdef Descriptor* layout = descriptor_of(array)
    cdef Cursor cursor
    translate(array, indices, &cursor)
    cdef Access access
    describe_shared(&access, OP_PUT if putting else OP_GET, SCOPE_PART, cursor.thread,
                    address_in(layout, layout.offset + cursor.offset * layout.itemsize + skip),
                    contiguous(nbytes), local, layout.strict)
    cdef uint64_t start = transport_start(access.pe)
    perform_shared(&access)
    record_access(context, where, &access, start)
    return 0


cdef int64_t native_element(ThreadContext* context, uint64_t where, int64_t putting,
                            PyObject* array, const int64_t* indices, char* local) except -1 nogil:
    return native_field(context, where, putting, array, indices, local, 0,
                        descriptor_of(array).itemsize)


cdef inline bint is_reachable(char* address, int64_t nbytes, int64_t pe,
                              Address* at) noexcept nogil:
    """Tell whether `pe` exists and the bytes are symmetric."""
    return nbytes >= 0 and <uint64_t>pe < <uint64_t>job.npes and find_address(address, nbytes, at)


# The next two give 0 if they decline. The caller then has the interpreter make the call, which
# either knows how to do it or raises the error.

cdef int64_t native_transfer(ThreadContext* context, uint64_t where, int64_t op, char* symmetric,
                             int64_t room, char* local, int64_t nbytes, int64_t pe) except -1 nogil:
    cdef Address at
    if not (0 <= nbytes <= room and is_reachable(symmetric, room, pe, &at)):
        return 0
    # Compiled code has no array object to keep alive while a transfer is put off.
    if op_is(op, OP_FLAG_NONBLOCKING) and (not is_mapped(pe) or parts_are_observed()):
        return 0
    cdef Access access
    describe_access(&access, op, SCOPE_PART, pe, at, contiguous(nbytes), local)
    cdef uint64_t start = trace_start() if nbytes > SMALL_COPY else transport_start(pe)
    perform(&access)
    record_access(context, where, &access, start)
    return 1


cdef int64_t native_atomic(ThreadContext* context, uint64_t where, int64_t op, char* word,
                           int64_t width, uint64_t value, uint64_t other, int64_t pe,
                           uint64_t* old) except -1 nogil:
    cdef Address at
    if <size_t>word & (width - 1) or not is_reachable(word, width, pe, &at):
        return 0
    cdef Access access
    describe_access(&access, op, SCOPE_PART, pe, at, contiguous(width), <char*>old)
    cdef uint64_t start = transport_start(pe)
    access.operand, access.condition = value, other
    if old != NULL:
        old[0] = 0
    perform(&access)
    record_access(context, where, &access, start)
    return 1


cdef int64_t native_shared_atomic(ThreadContext* context, uint64_t where, int64_t op,
                                  PyObject* array, const int64_t* indices, uint64_t value,
                                  uint64_t other, uint64_t* old) except -1 nogil:
    cdef Descriptor* layout = descriptor_of(array)
    cdef Cursor cursor
    translate(array, indices, &cursor)
    cdef size_t offset = layout.offset + cursor.offset * layout.itemsize
    if not is_mapped(cursor.thread):
        keep_order(cursor.thread, offset, layout.itemsize, False)
    return native_atomic(context, where, op, <char*>job.records + offset, layout.itemsize, value,
                         other, cursor.thread, old)


cdef int64_t native_order(ThreadContext* context, uint64_t where, int64_t op) except -1 nogil:
    cdef uint64_t start = tick() if has_transport() and trace.transfers else 0
    cdef Sync sync
    describe_sync(&sync, SYNC_QUIET if op == OP_QUIET else SYNC_FENCE, op, NULL, SCOPE_RUNTIME)
    fence_or_quiet(&sync)
    count_calls(context, where, op, -1, 0, 0, 0, 1, 0, ticks_since(start))
    return 0
