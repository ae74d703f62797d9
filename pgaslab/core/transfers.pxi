# put and get, and the fence and quiet that order them.

def put(target, source, pe, size=None, ctx=None):
    """Copy `source` into PE `pe`'s copy of the symmetric array `target`.

    `source` is an array of the same dtype, a number or a list. Its elements move in index order:
    all of them, or the first `size`. On return `source` may be reused; the data is sure to have
    arrived only after `quiet` or `barrier_all`.
    """
    transfer(OP_PUT, target, source, pe, size, ctx)


def get(target, source, pe, size=None, ctx=None):
    """Copy PE `pe`'s copy of the symmetric array `source` into the local array `target`.

    Its elements move in index order: all of them, or the first `size`.
    """
    transfer(OP_GET, target, source, pe, size, ctx)


def put_nbi(target, source, pe, size=None, ctx=None):
    """Start a `put`. Leave `source` unchanged until `quiet`."""
    transfer(OP_PUT_NBI, target, source, pe, size, ctx)


def get_nbi(target, source, pe, size=None, ctx=None):
    """Start a `get`. Do not read `target` until `quiet`."""
    transfer(OP_GET_NBI, target, source, pe, size, ctx)


cdef inline int transfer(int op, target, source, pe, size, ctx, int flags=0) except -1:
    cdef Access access
    source = check_sides(&access, op, target, source, pe, size, ctx)
    cdef cnp.ndarray local = <cnp.ndarray>access.array
    cdef cnp.ndarray remote = <cnp.ndarray>(target if op_is(op, OP_FLAG_WRITES) else source)
    cdef size_t count = count_to_move(size, count_of(<cnp.ndarray>target),
                                      count_of(<cnp.ndarray>source))
    access.flags = flags
    if rarely(not lie_alike(remote, local, count)):
        return transfer_views(access, remote, local, count)
    access.shape = contiguous(count * cnp.PyArray_ITEMSIZE(local))
    return perform(&access)


cdef inline object check_sides(Access* access, int op, target, source, pe, size, ctx):
    """Fill in all of a transfer's access but its shape, and give the source as an array."""
    cdef Address at
    cdef bint putting = op_is(op, OP_FLAG_WRITES)
    if putting:
        require_symmetric(target, "target", &at)
        if rarely(not cnp.PyArray_Check(source)):
            source = refusals.as_source(source, target, "source")
    else:
        require_symmetric(source, "source", &at)
        require_array(target, "target")
    require_writable(<cnp.ndarray>target, "target")
    require_same_dtype(<cnp.ndarray>target, <cnp.ndarray>source)
    refuse_bare_number(<cnp.ndarray>target, <cnp.ndarray>source, size)
    cdef PyObject* local = <PyObject*>source if putting else <PyObject*>target
    describe_access(access, op, SCOPE_CALL, 0, at, contiguous(0), data_of(<cnp.ndarray>local))
    access.array, access.kind = local, kind_of(<cnp.ndarray>local)
    set_peer(access, pe, ctx)
    return source


cdef inline bint lie_alike(cnp.ndarray one, cnp.ndarray other, size_t count) noexcept:
    """Whether copying bytes pairs the first `count` elements of two arrays rightly."""
    if not (is_contiguous(one) and is_contiguous(other)):
        return False
    if not (is_transposed(one) or is_transposed(other)):
        return True
    return (is_transposed(one) and is_transposed(other) and cnp.PyArray_SAMESHAPE(one, other)
            and count == count_of(one))


cdef inline bint is_plain_number(Access* access) noexcept:
    return access.shape.width == 8 and (access.kind == b"f" or is_integer(access.kind))


def p(target, value, pe, ctx=None):
    """Put one value into PE `pe`'s copy of `target`, a symmetric element such as `x[3:4]`."""
    cdef Access access
    describe_element(&access, OP_PUT, target, "target")
    cdef uint64_t bits
    if not is_plain_number(&access):
        transfer(OP_PUT, target, refusals.as_element(value, target), pe, None, ctx)
        return
    require_writable(<cnp.ndarray>target, "target")
    bits_of(value, "value", access.kind, 8, &bits)
    set_peer(&access, pe, ctx)
    access.local = <char*>&bits
    perform(&access)


def g(source, pe, ctx=None):
    """Return the value in PE `pe`'s copy of `source`, a symmetric element such as `x[3:4]`."""
    cdef Access access
    describe_element(&access, OP_GET, source, "source")
    cdef uint64_t bits
    if not is_plain_number(&access):
        value = np.empty((), source.dtype)
        transfer(OP_GET, value, source, pe, None, ctx)
        return value.item()
    set_peer(&access, pe, ctx)
    access.local = <char*>&bits
    perform(&access)
    return number_of(bits, access.kind, 8)


cdef inline int order_context(int kind, int op, ctx, PyObject* pes=NULL) except -1:
    cdef Sync sync
    describe_sync(&sync, kind, op)
    require_job()
    if ctx is not None:
        # OpenSHMEM defines these calls to do nothing on CTX_INVALID.
        if isinstance(ctx, CtxHandle) and (<CtxHandle>ctx)._group is None:
            return 0
        sync.context = group_of_ctx(ctx).context
    sync.detail = pes
    fence_or_quiet(&sync)
    release_arrays()
    return 0


def fence(ctx=None):
    """Have each PE receive this PE's earlier puts and atomics before its later ones."""
    order_context(SYNC_FENCE, OP_FENCE, ctx)


def quiet(ctx=None):
    """Wait until all of this PE's puts, gets and atomics are complete and visible."""
    order_context(SYNC_QUIET, OP_QUIET, ctx)


def quiet_pes(list pes not None, ctx):
    """Do `quiet`, but promise it only for the operations on `pes`."""
    order_context(SYNC_QUIET, OP_QUIET, ctx, <PyObject*>pes)


def runtime_quiet(bint every_context=False):
    """Do `quiet` for the runtime's own sake: it is not recorded, and promises the program nothing."""
    implied_quiet(EVERY_CONTEXT if every_context else DEFAULT_CONTEXT)
    release_arrays()


def ptr(target, pe):
    """Return PE `pe`'s copy of `target` as a live array, or None if it shares no memory with us."""
    cdef Address at
    require_symmetric(target, "target", &at)
    cdef cnp.ndarray local = target
    cdef int other = rank_in(&WORLD.team, pe, "pe")
    if not is_mapped(other):
        return None
    note_view(at.offset, other)
    Py_INCREF(local.dtype)
    cdef cnp.ndarray view = PyArray_NewFromDescr(
        np.ndarray, local.dtype, local.ndim, cnp.PyArray_DIMS(local), cnp.PyArray_STRIDES(local),
        job.window[other] + at.offset, cnp.PyArray_FLAGS(local) & cnp.NPY_ARRAY_WRITEABLE, NULL
    )
    # The view counts as a use of the block, which therefore is not reclaimed under it.
    cnp.set_array_base(view, local)
    return view


def pe_accessible(pe):
    """Tell whether `pe` is a PE of this job."""
    require_job()
    return 0 <= integer(pe, "pe") < job.npes


def addr_accessible(addr, pe):
    """Tell whether the array `addr` is symmetric, so that PE `pe` has a copy that we can reach."""
    require_array(addr, "addr")
    cdef Block* block = block_at(offset_of(data_of(addr)))
    return block != NULL and not block.freed and pe_accessible(pe)
