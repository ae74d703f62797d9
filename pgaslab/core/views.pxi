# Transfers between NumPy views whose elements do not lie alike: a column and a row, or an array and
# a transposed one. Each becomes as few strided accesses as the shapes allow.

cdef int transfer_views(Access access, cnp.ndarray remote, cnp.ndarray local,
                        size_t count) except -1:
    """Move the first `count` elements, in index order."""
    cdef bint overlap = may_overlap(&access)
    if remote.ndim == 1 and local.ndim == 1 and not overlap:
        access.shape = Strided(count, cnp.PyArray_ITEMSIZE(local), cnp.PyArray_STRIDES(remote)[0],
                               cnp.PyArray_STRIDES(local)[0])
        return perform(&access)
    if cnp.PyArray_IS_C_CONTIGUOUS(local) and not overlap:
        return transfer_packed(access, remote, count)
    cdef bint putting = op_is(access.op, OP_FLAG_WRITES)
    cdef cnp.ndarray packed = np.array(local, order="C") if putting else np.empty(count, local.dtype)
    access.local, access.array_count = data_of(packed), count
    access.flags |= ACCESS_PACKED
    transfer_packed(access, remote, count)
    if putting:
        return 0
    if count == count_of(local):
        local[...] = packed.reshape((<object>local).shape)
    else:
        local.flat[:count] = packed
    return 0


cdef bint may_overlap(Access* access) noexcept:
    """Whether a transfer's two sides are in the same copy of the same block."""
    if not is_mapped(access.pe):
        return False
    cdef Block* block = block_at(access.local - job.window[access.pe])
    return block != NULL and block.id == access.at.allocation


cdef int transfer_packed(Access access, cnp.ndarray remote, size_t count) except -1:
    """Move `count` elements between the view `remote` and `access.local`, where they are packed."""
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(remote)
    cdef cnp.npy_intp* strides = cnp.PyArray_STRIDES(remote)
    cdef Address first = access.at
    cdef size_t width = cnp.PyArray_ITEMSIZE(remote)
    cdef size_t left = count * width, length = 1, row = 0, rest, pieces
    cdef Py_ssize_t stride = 0, shift
    cdef int outer = remote.ndim, axis
    # The last axes that have no gaps make a piece, and the next that have one stride make a row.
    while outer and (shape[outer - 1] == 1 or strides[outer - 1] == <Py_ssize_t>width):
        outer -= 1
        width *= shape[outer]
    if outer:
        stride = strides[outer - 1]
    while outer and (shape[outer - 1] == 1 or strides[outer - 1] == stride * <Py_ssize_t>length):
        outer -= 1
        length *= shape[outer]
    while left:
        shift, rest = 0, row
        for axis in range(outer - 1, -1, -1):
            shift += <Py_ssize_t>(rest % shape[axis]) * strides[axis]
            rest //= shape[axis]
        pieces = min(length, left // width)
        if pieces:
            access.at, access.shape = shifted(first, shift), Strided(pieces, width, stride, width)
            perform(&access)
            # The instruments have now heard of the program's array.
            access.array_count = 0
        access.local += pieces * width
        left -= pieces * width
        if pieces < length and left:
            access.at = shifted(first, shift + <Py_ssize_t>pieces * stride)
            access.shape = contiguous(left)
            return perform(&access)
        row += 1
    return 0
