# What each access is to the checker: which bytes it touches, and when it is complete. This follows
# the standards, and not what the routine happens to do here.

cdef int check_before_access(Access* access) except -1 with gil:
    if op_is(access.op, OP_FLAG_ATOMIC):
        return begin_atomic(access)
    if access.shape.count * access.shape.width == 0:
        return 0
    if op_is(access.op, OP_FLAG_WRITES):
        emit_local_side(access)
        return emit_strict(access) if is_strict(access) else emit_remote_side(access)
    if not is_strict(access):
        emit_remote_side(access)
        emit_local_side(access)
    return 0


cdef int check_after_access(Access* access) except -1 with gil:
    if op_is(access.op, OP_FLAG_ATOMIC):
        return end_atomic(access)
    # A strict read acquires the write that it saw, so its event must come after that one's.
    if is_strict(access) and not op_is(access.op, OP_FLAG_WRITES):
        emit_strict(access)
    return 0


cdef inline bint is_strict(Access* access) noexcept:
    return access.flags & ACCESS_STRICT and not check.collective_op


cdef inline int emit_blocks(CheckEvent event, int pe, size_t offset, size_t nbytes, size_t count=1,
                            size_t stride=0) noexcept:
    event.nbytes, event.count, event.stride = nbytes, count, stride
    set_address(&event, pe, offset)
    if nbytes and count:
        emit(event)
    return 0


cdef int emit_order(int kind, int op, Context context, int pe=-1) except -1:
    cdef CheckEvent event = check_event(kind, op, CHECK_FLAG_NOSTORE if context.nostore else 0, pe)
    event.context = context.number
    emit(event)
    if kind != CHECK_KIND_FENCE and pe < 0:
        forget_buffers(context.number)
    return 0


cdef inline int inherited_flags(Access* access) noexcept:
    return ((CHECK_FLAG_UPC if access.flags & ACCESS_UPC else 0)
            | (CHECK_FLAG_PAYLOAD if access.flags & ACCESS_SIGNALLED else 0))


cdef int emit_remote_side(Access* access) except -1:
    """Emit the symmetric side of a put or a get."""
    cdef bint putting = op_is(access.op, OP_FLAG_WRITES), in_upc = access.flags & ACCESS_UPC
    cdef int kind = CHECK_KIND_BLOCKING, flags = CHECK_FLAG_WRITES if putting else 0
    cdef Strided* shape = &access.shape
    if putting and not in_upc:
        kind = CHECK_KIND_UPDATE
    elif op_is(access.op, OP_FLAG_NONBLOCKING):
        kind = CHECK_KIND_NONBLOCKING
    elif putting:
        kind = CHECK_KIND_STORE if access.pe == job.me else CHECK_KIND_RELAXED
    cdef CheckEvent event = check_event(kind, access.op, flags | inherited_flags(access))
    cdef uint64_t bits = 0
    cdef Footprint footprint
    event.context = access.context.number
    if putting and is_one_integer(access) and not access.flags & ACCESS_SIGNALLED:
        # It may set a flag. That races with the wait, but the data that it announces need not.
        memcpy(&bits, access.local, shape.width)
        event.flags |= CHECK_FLAG_WORD | CHECK_FLAG_REPLACES | CHECK_FLAG_NEW
        event.nbytes, event.new = shape.width, bits
        set_address(&event, access.pe, access.at.offset)
        return emit_in_sequence(event)
    footprint = strided_footprint(local_address(access.at.offset), shape.count, shape.width,
                                  shape.remote_stride)
    set_address(&event, access.pe, offset_of(footprint.low))
    emit_axes(event, &footprint, footprint.axes)
    return 0


cdef inline bint is_one_integer(Access* access) noexcept:
    return is_integer(access.kind) and access.shape.count == 1 and access.shape.width > 1 and (
        access.array == NULL or access.shape.width == cnp.PyArray_ITEMSIZE(<cnp.ndarray>access.array))


cdef int emit_local_side(Access* access) except -1:
    """Emit the program's own array in a put, a get or a non-blocking atomic."""
    if access.array == NULL:
        return 0
    cdef cnp.ndarray array = <cnp.ndarray>access.array
    cdef int op = access.op, kind = CHECK_KIND_NONBLOCKING
    if op == OP_PUT or op == OP_GET:
        kind = CHECK_KIND_BLOCKING if op == OP_PUT else CHECK_KIND_STORE
    cdef bint filled = op_is(op, OP_FLAG_READS | OP_FLAG_ATOMIC)
    cdef CheckEvent event = check_event(kind, op,
                                        CHECK_FLAG_BUFFER | (CHECK_FLAG_WRITES if filled else 0)
                                        | (CHECK_FLAG_UPC if access.flags & ACCESS_UPC else 0))
    event.context, event.remote_pe = access.context.number, access.pe
    if access.flags & ACCESS_PACKED:
        for part in leading_parts(array, access.array_count):
            emit_array(event, part)
    else:
        emit_footprint(event, strided_footprint(access.local, access.shape.count, access.shape.width,
                                                access.shape.local_stride), array)
    return 0


cdef int emit_strict(Access* access) except -1:
    cdef bint putting = op_is(access.op, OP_FLAG_WRITES)
    cdef CheckEvent event = check_event(CHECK_KIND_BLOCKING, access.op,
                                        CHECK_FLAG_ATOMIC | CHECK_FLAG_WORD | CHECK_FLAG_UPC)
    cdef size_t k
    event.flags |= CHECK_FLAG_WRITES | CHECK_FLAG_REPLACES if putting else CHECK_FLAG_FETCHES
    event.nbytes, event.domain = access.shape.width, DOMAIN_STRICT
    emit_order(CHECK_KIND_QUIET, OP_QUIET, default_context())
    lock_sequence(access.pe)
    for k in range(access.shape.count):
        set_address(&event, access.pe, access.at.offset + k * access.shape.remote_stride)
        emit_numbered(event)
    return unlock_sequence(access.pe)


cdef inline bint is_wide_swap(Access* access) noexcept:
    """Whether an atomic is one that takes a lock, and through which PEs cannot synchronise."""
    return access.shape.width > 8 and not access.flags & ACCESS_UPC


cdef int begin_atomic(Access* access) except -1:
    """Have an atomic happen at once, with its heap's sequence held, and fetch the old value."""
    if is_wide_swap(access):
        return 0
    if access.flags & ACCESS_STRICT:
        emit_order(CHECK_KIND_QUIET, OP_QUIET, default_context())
    access.flags |= ACCESS_IMMEDIATE
    if access.local == NULL:
        access.local = <char*>&access.old
    return lock_sequence(access.pe)


cdef int end_atomic(Access* access) except -1:
    cdef int how = word_op(access.op), width = access.shape.width
    cdef CheckEvent event = check_event(CHECK_KIND_BLOCKING, access.op, CHECK_FLAG_ATOMIC)
    if how != WORD_OP_LOAD:
        event.flags |= CHECK_FLAG_WRITES
    event.number_kind, event.domain = access.kind, access.context.domain
    if is_wide_swap(access):
        return emit_blocks(event, access.pe, access.at.offset, width)
    event.flags |= CHECK_FLAG_WORD
    event.nbytes, event.context = width, access.context.number
    if access.flags & ACCESS_UPC:
        event.kind = CHECK_KIND_BLOCKING if access.flags & ACCESS_STRICT else CHECK_KIND_RELAXED
        event.flags |= CHECK_FLAG_FETCHES | CHECK_FLAG_UPC
        if access.flags & ACCESS_UNCHANGED:
            event.flags |= CHECK_FLAG_UNCHANGED
    else:
        add_values(&event, access)
    set_address(&event, access.pe, access.at.offset)
    emit_numbered(event)
    unlock_sequence(access.pe)
    return emit_local_side(access)


cdef void add_values(CheckEvent* event, Access* access) noexcept:
    """Say what one of OpenSHMEM's atomics found and left, and whether its caller learns of it."""
    cdef int how = word_op(access.op), width = access.shape.width
    cdef bint fetches = access.local != <char*>&access.old
    cdef uint64_t before = 0
    memcpy(&before, access.local, width)
    cdef uint64_t after = before
    update_word(how, &after, width, access.operand, access.condition)
    event.old, event.new = before, after
    event.kind = CHECK_KIND_BLOCKING if fetches and access.array == NULL else CHECK_KIND_UPDATE
    event.flags |= CHECK_FLAG_OLD | CHECK_FLAG_NEW | inherited_flags(access)
    if fetches or how == WORD_OP_SWAP:
        event.flags |= CHECK_FLAG_FETCHES if fetches else CHECK_FLAG_REPLACES
    if how == WORD_OP_COMPARE_SWAP and after == before:
        event.flags |= CHECK_FLAG_UNCHANGED
