# What each access is to the checker: which bytes it touches, and when it is complete. This follows
# the standards, and not what the routine happens to do here.

cdef int check_before_access(Access* access) except -1 with gil:
    if op_is(access.op, OP_FLAG_ATOMIC):
        return begin_atomic(access)
    if access.shape.count * access.shape.width == 0:
        return 0
    if op_is(access.op, OP_FLAG_WRITES):
        see_near_side(access)
        return see_strict(access) if is_strict(access) else see_far_side(access)
    if not is_strict(access):
        see_far_side(access)
        see_near_side(access)
    return 0


cdef int check_after_access(Access* access) except -1 with gil:
    if op_is(access.op, OP_FLAG_ATOMIC):
        return end_atomic(access)
    # A strict read learns of the writes before it, so it must come after them in the log.
    if is_strict(access) and not op_is(access.op, OP_FLAG_WRITES):
        see_strict(access)
    return 0


cdef inline bint is_strict(Access* access) noexcept:
    return access.flags & ACCESS_STRICT and not check.joint_traits


cdef inline int see_stretch(Deed deed, int pe, size_t offset, size_t nbytes, size_t count=1,
                            size_t stride=0) noexcept:
    deed.nbytes, deed.count, deed.stride = nbytes, count, stride
    aim(&deed, pe, offset)
    if nbytes and count:
        tell(deed)
    return 0


cdef int see_order(int act, int op, Context context, int pe=-1) except -1:
    cdef Deed deed = deed_of(act, op, TRAIT_NOSTORE if context.nostore else 0, pe)
    deed.stream = context.number
    tell(deed)
    if act != ACT_FENCE and pe < 0:
        forget_buffers(context.number)
    return 0


cdef int see_far_side(Access* access) except -1:
    """See the symmetric side of a put or a get."""
    cdef bint putting = op_is(access.op, OP_FLAG_WRITES), in_upc = access.flags & ACCESS_UPC
    cdef int act = ACT_NOW, traits = TRAIT_WRITES if putting else 0
    cdef Strided* shape = &access.shape
    if putting and not in_upc:
        act = ACT_UPDATE
    elif op_is(access.op, OP_FLAG_NONBLOCKING):
        act = ACT_PENDING
    elif putting:
        act = ACT_STORE if access.pe == job.me else ACT_RELAXED
    traits |= (TRAIT_UPC if in_upc else 0) | (TRAIT_PAYLOAD if access.flags & ACCESS_SIGNALLED else 0)
    cdef Deed deed = deed_of(act, access.op, traits)
    cdef uint64_t bits = 0
    cdef Footprint runs
    deed.stream = access.context.number
    if putting and is_one_integer(access) and not access.flags & ACCESS_SIGNALLED:
        # It may be a flag. That is a race with the wait, but need not be one on what it announces.
        memcpy(&bits, access.local, shape.width)
        deed.traits |= TRAIT_WORD | TRAIT_REPLACES | TRAIT_NEW
        deed.nbytes, deed.stride = shape.width, bits
        aim(&deed, access.pe, access.at.offset)
        return tell_at_a_turn(deed)
    if in_upc and shape.remote_stride > 0:
        return see_stretch(deed, access.pe, access.at.offset, shape.width, shape.count,
                           shape.remote_stride if shape.count > 1 else 0)
    runs = strided_footprint(local_address(access.at.offset), shape.count, shape.width,
                             shape.remote_stride)
    aim(&deed, access.pe, offset_of(runs.low))
    tell_footprint(deed, &runs, runs.axes)
    return 0


cdef inline bint is_one_integer(Access* access) noexcept:
    return is_integer(access.kind) and access.shape.count == 1 and access.shape.width > 1 and (
        access.array == NULL or access.shape.width == cnp.PyArray_ITEMSIZE(<cnp.ndarray>access.array))


cdef int see_near_side(Access* access) except -1:
    """See the program's own array in a put, a get or a non-blocking atomic."""
    if access.array == NULL:
        return 0
    cdef cnp.ndarray array = <cnp.ndarray>access.array
    cdef int op = access.op, act = ACT_NOW if op == OP_PUT else ACT_STORE if op == OP_GET else ACT_PENDING
    cdef bint filled = op_is(op, OP_FLAG_READS | OP_FLAG_ATOMIC)
    cdef Deed deed = deed_of(act, op, TRAIT_BUFFER | (TRAIT_WRITES if filled else 0)
                             | (TRAIT_UPC if access.flags & ACCESS_UPC else 0))
    deed.stream, deed.far = access.context.number, access.pe
    if access.flags & ACCESS_PACKED:
        for part in leading_parts(array, access.array_count):
            see_local(deed, part)
    else:
        see_footprint(deed, strided_footprint(access.local, access.shape.count, access.shape.width,
                                              access.shape.local_stride), array)
    return 0


cdef int see_strict(Access* access) except -1:
    cdef bint putting = op_is(access.op, OP_FLAG_WRITES)
    cdef Deed deed = deed_of(ACT_NOW, access.op, TRAIT_ATOMIC | TRAIT_WORD | TRAIT_UPC)
    cdef size_t k
    deed.traits |= TRAIT_WRITES | TRAIT_REPLACES if putting else TRAIT_FETCHES
    deed.nbytes, deed.domain = access.shape.width, DOMAIN_STRICT
    see_order(ACT_QUIET, OP_QUIET, default_context())
    take_turn(access.pe)
    for k in range(access.shape.count):
        aim(&deed, access.pe, access.at.offset + k * access.shape.remote_stride)
        tell_in_turn(deed)
    return end_turn(access.pe)


cdef inline bint is_wide_swap(Access* access) noexcept:
    """Whether an atomic is one that takes a lock, and through which PEs cannot synchronise."""
    return access.shape.width > 8 and not access.flags & ACCESS_UPC


cdef int begin_atomic(Access* access) except -1:
    """Have an atomic happen at once, in its turn, and say what the word held."""
    if is_wide_swap(access):
        return 0
    if access.flags & ACCESS_STRICT:
        see_order(ACT_QUIET, OP_QUIET, default_context())
    access.flags |= ACCESS_IMMEDIATE
    if access.local == NULL:
        access.local = <char*>&access.old
    return take_turn(access.pe)


cdef int end_atomic(Access* access) except -1:
    cdef int how = word_op(access.op), width = access.shape.width
    cdef Deed deed = deed_of(ACT_NOW, access.op,
                             TRAIT_ATOMIC | (0 if how == WORD_OP_LOAD else TRAIT_WRITES))
    deed.number_kind, deed.domain = access.kind, access.context.domain
    if is_wide_swap(access):
        return see_stretch(deed, access.pe, access.at.offset, width)
    deed.traits |= TRAIT_WORD
    deed.nbytes, deed.stream = width, access.context.number
    if access.flags & ACCESS_UPC:
        deed.act = ACT_NOW if access.flags & ACCESS_STRICT else ACT_RELAXED
        deed.traits |= TRAIT_FETCHES | TRAIT_UPC | (TRAIT_IDLE if access.flags & ACCESS_UNCHANGED else 0)
    else:
        add_values(&deed, access)
    aim(&deed, access.pe, access.at.offset)
    tell_in_turn(deed)
    end_turn(access.pe)
    return see_near_side(access)


cdef void add_values(Deed* deed, Access* access) noexcept:
    """Say what one of OpenSHMEM's atomics found and left, and whether its caller learns of it."""
    cdef int how = word_op(access.op), width = access.shape.width
    cdef bint fetches = access.local != <char*>&access.old
    cdef uint64_t before = 0
    memcpy(&before, access.local, width)
    cdef uint64_t after = before
    update_word(how, &after, width, access.operand, access.condition)
    deed.count, deed.stride = before, after
    deed.act = ACT_NOW if fetches and access.array == NULL else ACT_UPDATE
    deed.traits |= TRAIT_OLD | TRAIT_NEW | (TRAIT_PAYLOAD if access.flags & ACCESS_SIGNALLED else 0)
    deed.traits |= TRAIT_FETCHES if fetches else TRAIT_REPLACES if how == WORD_OP_SWAP else 0
    if how == WORD_OP_COMPARE_SWAP and after == before:
        deed.traits |= TRAIT_IDLE
