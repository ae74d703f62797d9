# Checks of users' arguments. The passing case is inline; `refusals.py` words the failures.

cdef inline int64_t integer(object value, str name) except? -1:
    cdef int overflow = 1
    cdef int64_t result
    if PyLong_CheckExact(value):
        result = PyLong_AsLongLongAndOverflow(value, &overflow)
    if rarely(overflow):
        return refusals.integer(value, name, INT64_MIN, INT64_MAX)
    return result


cdef inline int64_t at_least(object value, str name, int64_t least) except? -1:
    cdef int64_t result = integer(value, name)
    if rarely(result < least):
        raise ValueError(f"{name} must be at least {least}, not {result}")
    return result


cdef int choice(object value, str name, dict choices) except -1:
    """Look up a name in any case, or an enum's member."""
    found = choices.get(value) if isinstance(value, (str, int)) else None
    return refusals.choose(name, value, choices) if found is None else found


cdef inline int rank_in(Team* team, object value, str name) except -1:
    cdef int64_t rank = integer(value, name)
    if rarely(<uint64_t>rank >= <uint64_t>team.size):
        raise refusals.no_such_pe(name, rank, team.size, team.size != job.npes)
    return rank


cpdef inline Group group_of_ctx(object ctx):
    """Give the group behind a valid context."""
    if ctx is None:
        return WORLD
    if not isinstance(ctx, CtxHandle):
        raise TypeError(f"ctx must be a shmem.Ctx or None, not {type(ctx).__name__}")
    cdef Group group = (<CtxHandle>ctx)._group
    if group is None or not group.valid:
        raise RuntimeError("ctx is not valid: it is CTX_INVALID, or it has been destroyed")
    return group


cpdef Group group_of_team(object team):
    """Give the group behind a team that the caller belongs to."""
    require_job()
    if team is None:
        return WORLD
    if not isinstance(team, TeamHandle):
        raise TypeError(f"team must be a shmem.Team or None, not {type(team).__name__}")
    cdef Group group = (<TeamHandle>team)._group
    if group is None or not group.valid:
        raise RuntimeError(
            f"team is not valid on PE {job.me}: this PE is not a member, or the team has been "
            "destroyed. Guard the call with `if team:`."
        )
    return group


cdef inline int set_peer(Access* access, object pe, object ctx) except -1:
    """Give an access its context, and the PE that `pe` means in the context's team."""
    if ctx is None:
        access.pe = rank_in(&WORLD.team, pe, "pe")
        return 0
    cdef Group group = group_of_ctx(ctx)
    access.pe, access.context = member(&group.team, rank_in(&group.team, pe, "pe")), group.context
    return 0


# Arrays.

cdef inline size_t count_of(cnp.ndarray array) noexcept:
    cdef size_t count = 1
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        count *= cnp.PyArray_DIMS(array)[axis]
    return count


cdef inline char* data_of(cnp.ndarray array) noexcept:
    return <char*>cnp.PyArray_DATA(array)


cdef inline char kind_of(cnp.ndarray array) noexcept:
    """The dtype's kind, or "V" if its bytes are not in this machine's order."""
    cdef char opaque = b"V"
    return (<cnp.dtype>cnp.PyArray_DESCR(array)).kind if cnp.PyArray_ISNOTSWAPPED(array) else opaque


cdef inline bint is_contiguous(cnp.ndarray array) noexcept:
    return cnp.PyArray_FLAGS(array) & (cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS)


cdef inline bint is_transposed(cnp.ndarray array) noexcept:
    """For a contiguous array: whether its elements move in another order than they lie in memory.

    They move in index order, as `array.flat` lists them. shmem4py moves them in memory order.
    """
    return rarely(not cnp.PyArray_IS_C_CONTIGUOUS(array)) and not job.shmem4py_rules


cdef size_t element_offset(cnp.ndarray array, size_t index) noexcept:
    """How many bytes into a contiguous array its element number `index` lies."""
    cdef size_t offset = 0
    cdef int axis
    if not is_transposed(array):
        return index * cnp.PyArray_ITEMSIZE(array)
    for axis in range(cnp.PyArray_NDIM(array) - 1, -1, -1):
        offset += index % cnp.PyArray_DIMS(array)[axis] * cnp.PyArray_STRIDES(array)[axis]
        index //= cnp.PyArray_DIMS(array)[axis]
    return offset


cdef inline int require_array(object array, str name) except -1:
    if rarely(not cnp.PyArray_Check(array)):
        raise refusals.not_an_array(name, array)
    return 0


cdef inline int require_contiguous(cnp.ndarray array, str name) except -1:
    if rarely(not is_contiguous(array)):
        raise ValueError(
            f"{name} is not contiguous (shape {(<object>array).shape}, strides "
            f"{(<object>array).strides}): only put and get take such a view"
        )
    return 0


cdef inline int require_writable(cnp.ndarray array, str name) except -1:
    if rarely(not cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE):
        raise refusals.read_only(name, array)
    return 0


cdef inline int require_same_dtype(cnp.ndarray target, cnp.ndarray source) except -1:
    if rarely(cnp.PyArray_DESCR(target) != cnp.PyArray_DESCR(source)):
        refusals.check_same_dtype(target, source)
    return 0


cdef inline int require_aligned(cnp.ndarray array, str name) except -1:
    cdef int width = cnp.PyArray_ITEMSIZE(array)
    if rarely(<size_t>data_of(array) & (width - 1)):
        raise ValueError(f"{name} is misaligned: its address must be a multiple of {width} bytes")
    return 0


cdef inline int require_symmetric(object array, str name, Address* at) except -1:
    """Find a symmetric array's address. All of it must be inside one live block."""
    require_array(array, name)
    cdef size_t offset = offset_of(data_of(<cnp.ndarray>array))
    cdef Block* block = block_at(offset)
    if rarely(block == NULL):
        raise refusals.not_symmetric(name, array, other_owner(<cnp.ndarray>array))
    if rarely(block.freed):
        raise refusals.freed(name)
    at[0] = Address(offset, offset - block.offset, block.id)
    if is_contiguous(<cnp.ndarray>array):
        if (at.within + count_of(<cnp.ndarray>array) * cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
                <= block.nbytes):
            return 0
    elif strides_stay_within(<cnp.ndarray>array, at.within, block.nbytes):
        return 0
    raise ValueError(f"{name} reaches past the end of its allocation of {block.nbytes} bytes")


cdef bint strides_stay_within(cnp.ndarray array, size_t within, size_t nbytes) noexcept:
    # Doubles, since `as_strided` can make a view whose reach overflows an integer.
    cdef double low = within, high = within + cnp.PyArray_ITEMSIZE(array), reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = <double>(cnp.PyArray_DIMS(array)[axis] - 1) * cnp.PyArray_STRIDES(array)[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low >= 0 and high <= nbytes


cpdef object other_owner(cnp.ndarray array):
    """Give the other PE whose heap an array is a view of, or None."""
    cdef int pe = heap_owner(data_of(array)) if job.npes else -1
    return None if pe < 0 or pe == job.me else pe


cdef inline Py_ssize_t count_to_move(object size, size_t target_room, size_t source_room,
                                     str name="size") except -1:
    """Check `size`. Without one, all of the source moves, and the target must have room for it."""
    if size is None:
        if rarely(source_room > target_room) and not job.shmem4py_rules:
            raise refusals.source_too_long(source_room, target_room, name)
        return min(target_room, source_room)
    cdef size_t count = at_least(size, name, 0)
    if rarely(count > target_room):
        raise refusals.too_long(count, "target", target_room, name)
    if rarely(count > source_room):
        raise refusals.too_long(count, "source", source_room, name)
    return count


cdef inline int refuse_bare_number(cnp.ndarray target, cnp.ndarray source, object size) except -1:
    """NumPy would fill the whole target with a source of no axes, and C only its first element."""
    if rarely(cnp.PyArray_NDIM(source) == 0) and size is None and not job.shmem4py_rules:
        if count_of(target) > 1:
            raise refusals.bare_number(target)
    return 0


# Single elements.

cdef inline int describe_element(Access* access, int op, object array, str name) except -1:
    """Begin an access to a symmetric array of one element, on this PE until `set_peer`."""
    cdef Address at
    require_symmetric(array, name, &at)
    if rarely(count_of(<cnp.ndarray>array) != 1):
        raise refusals.not_one_element(name, array)
    describe_access(access, op, SCOPE_CALL, job.me, at,
                    contiguous(cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)), NULL)
    access.kind = kind_of(<cnp.ndarray>array)
    return 0


cdef inline bint is_integer(char kind) noexcept nogil:
    return kind == b"i" or kind == b"u"


cdef inline int bits_of(object value, str name, char kind, int width, uint64_t* bits) except -1:
    """Convert a number to the bits of an element. A signed one comes sign-extended."""
    cdef int overflow = 1, spare = 64 - 8 * width
    cdef int64_t number
    cdef double real
    cdef float single
    if kind == b"f":
        real = value if isinstance(value, float) else refusals.real(value, name)
        single, bits[0] = <float>real, 0
        bits[0] = (<uint64_t*>&real)[0] if width == 8 else (<uint32_t*>&single)[0]
        return 0
    if PyLong_CheckExact(value):
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if kind == b"i":
        if overflow or not INT64_MIN >> spare <= number <= INT64_MAX >> spare:
            number = refusals.integer(value, name, INT64_MIN >> spare, INT64_MAX >> spare)
        bits[0] = number
    elif overflow or number < 0 or <uint64_t>number > UINT64_MAX >> spare:
        bits[0] = refusals.integer(value, name, 0, UINT64_MAX >> spare)
    else:
        bits[0] = number
    return 0


cdef inline int64_t extend_sign(uint64_t bits, int width) noexcept nogil:
    return <int64_t>(bits << (64 - 8 * width)) >> (64 - 8 * width)


cdef inline object number_of(uint64_t bits, char kind, int width):
    cdef uint32_t low = bits
    if kind == b"i":
        return extend_sign(bits, width)
    if kind == b"u":
        return bits
    return (<double*>&bits)[0] if width == 8 else <double>(<float*>&low)[0]
