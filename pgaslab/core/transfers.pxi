# Puts and gets, and what orders them.

cdef enum:
    # Longer copies let the PE's other threads run.
    LONG_COPY = 1 << 18


cdef inline bint is_put(int op) noexcept nogil:
    return op == OP_PUT or op == OP_PUT_NBI


cdef inline int move(int op, int pe, size_t offset, char* local, size_t nbytes) except -1 nogil:
    if is_put(op):
        return put_bytes(pe, offset, local, nbytes, op == OP_PUT)
    return get_bytes(pe, offset, local, nbytes, op == OP_GET)


cdef inline object local_side(int op, object target, object source, Extent* at):
    """Check both sides of a transfer, find the remote one, and give the local one as an array."""
    if is_put(op):
        symmetric(target, "target", at)
        empty_cache()
        if rarely(not cnp.PyArray_Check(source)):
            source = refusals.as_source(source, target, "source")
    else:
        symmetric(source, "source", at)
        require_array(target, "target")
    require_writable(<cnp.ndarray>target, "target")
    require_same_dtype(<cnp.ndarray>target, <cnp.ndarray>source)
    return source if is_put(op) else target


cdef inline int transfer(int op, object target, object source, object pe, object size,
                         object ctx) except -1:
    cdef Extent at
    local = local_side(op, target, source, &at)
    cdef PyObject* remote = <PyObject*>target if is_put(op) else <PyObject*>source
    cdef int other = peer(pe, ctx)
    cdef size_t here_count = count_of(<cnp.ndarray>local), there = count_of(<cnp.ndarray>remote)
    cdef size_t count = (bounded(size, there, here_count) if is_put(op)
                         else bounded(size, here_count, there))
    if rarely(under_check):
        see_transfer(op, <cnp.ndarray>remote, <cnp.ndarray>local, other, count, ctx)
    if rarely(not (is_contiguous(<cnp.ndarray>local) and is_contiguous(<cnp.ndarray>remote))):
        return transfer_views(op, <cnp.ndarray>remote, &at, <cnp.ndarray>local, other, count, ctx)
    cdef size_t nbytes = count * cnp.PyArray_ITEMSIZE(<cnp.ndarray>local)
    cdef char* data = data_of(<cnp.ndarray>local)
    cdef uint64_t start = trace_start()
    if rarely(shaking) and held_runs(op, other, at.offset, data, one_run(nbytes), ctx, local):
        pass
    elif nbytes < LONG_COPY:
        move(op, other, at.offset, data, nbytes)
    else:
        with nogil:
            move(op, other, at.offset, data, nbytes)
    if (op == OP_PUT_NBI or op == OP_GET_NBI) and rarely(window[other] == NULL):
        hold(local)
    record_transfer(op, other, &at, nbytes, start)
    return 0


def put(target, source, pe, size=None, ctx=None):
    """Copy `source` into PE `pe`'s copy of the symmetric array `target`.

    `source` is an array of the same dtype, a number or a list. `size` counts elements, and is by
    default the smaller of the two sizes. On return `source` may be reused; the data is sure to
    have arrived only after `quiet` or `barrier_all`.
    """
    transfer(OP_PUT, target, source, pe, size, ctx)


def get(target, source, pe, size=None, ctx=None):
    """Copy PE `pe`'s copy of the symmetric array `source` into the local array `target`.

    `size` counts elements, and is by default the smaller of the two sizes.
    """
    transfer(OP_GET, target, source, pe, size, ctx)


def put_nbi(target, source, pe, size=None, ctx=None):
    """Start a `put`. Leave `source` unchanged until `quiet`."""
    transfer(OP_PUT_NBI, target, source, pe, size, ctx)


def get_nbi(target, source, pe, size=None, ctx=None):
    """Start a `get`. Do not read `target` until `quiet`."""
    transfer(OP_GET_NBI, target, source, pe, size, ctx)


cdef inline bint is_plain_number(Word* word) noexcept:
    return word.width == 8 and (word.kind == b"f" or is_integer(word.kind))


def p(target, value, pe, ctx=None):
    """Put one value into PE `pe`'s copy of `target`, a symmetric element such as `x[3:4]`."""
    cdef Word word
    cdef uint64_t bits
    word_of(target, "target", &word)
    if not is_plain_number(&word):
        transfer(OP_PUT, target, refusals.as_element(value, target), pe, None, ctx)
        return
    require_writable(<cnp.ndarray>target, "target")
    bits_of(value, "value", word.kind, 8, &bits)
    cdef int other = peer(pe, ctx)
    if rarely(under_check):
        see_element(OP_PUT, other, &word, bits, ctx)
    cdef uint64_t start = trace_start()
    empty_cache()
    if not (rarely(shaking)
            and held_runs(OP_PUT, other, word.at.offset, <char*>&bits, one_run(8), ctx, None)):
        put_bytes(other, word.at.offset, <char*>&bits, 8, True)
    record_transfer(OP_PUT, other, &word.at, 8, start)


def g(source, pe, ctx=None):
    """Return the value in PE `pe`'s copy of `source`, a symmetric element such as `x[3:4]`."""
    cdef Word word
    cdef uint64_t bits
    word_of(source, "source", &word)
    if not is_plain_number(&word):
        value = np.empty((), source.dtype)
        transfer(OP_GET, value, source, pe, None, ctx)
        return value.item()
    cdef int other = peer(pe, ctx)
    if rarely(under_check):
        see_element(OP_GET, other, &word, 0, ctx)
    cdef uint64_t start = trace_start()
    if rarely(shaking):
        held_runs(OP_GET, other, word.at.offset, NULL, one_run(8), ctx, None)
    get_bytes(other, word.at.offset, <char*>&bits, 8, True)
    record_transfer(OP_GET, other, &word.at, 8, start)
    return number_of(bits, word.kind, 8)


cdef inline int put_in_order(int op, object ctx, bint seen=True) except -1:
    global moving_ticks
    if ctx is not None:
        group_of_ctx(ctx)
    if rarely(under_check) and seen:
        see_context_order(ACT_QUIET if op == OP_QUIET else ACT_FENCE, op, ctx)
    cdef uint64_t start = trace_start()
    if rarely(shaking) and seen:
        order_held(op, stream_of(ctx))
    if op == OP_QUIET:
        complete()
    else:
        order()
    empty_cache()
    if start:
        moving_ticks += record(op, -1, &NO_EXTENT, 0, start, 0, 0)
    return 0


def fence(ctx=None):
    """Have each PE receive this PE's earlier puts and atomics before its later ones."""
    put_in_order(OP_FENCE, ctx)


def quiet(ctx=None):
    """Wait until all of this PE's puts, gets and atomics are complete and visible."""
    put_in_order(OP_QUIET, ctx)


def quiet_unseen(ctx=None):
    """Do `quiet` for a routine that promises less, and tells the checker and shaker itself."""
    put_in_order(OP_QUIET, ctx, False)


def ptr(target, pe):
    """Return PE `pe`'s copy of `target` as a live array, or None if it shares no memory with us."""
    cdef Extent at
    symmetric(target, "target", &at)
    cdef cnp.ndarray local = target
    cdef int other = peer(pe, None)
    if window[other] == NULL:
        return None
    note_pointer(at.offset, other)
    Py_INCREF(local.dtype)
    cdef cnp.ndarray view = PyArray_NewFromDescr(
        np.ndarray, local.dtype, local.ndim, cnp.PyArray_DIMS(local), cnp.PyArray_STRIDES(local),
        window[other] + at.offset, cnp.PyArray_FLAGS(local) & cnp.NPY_ARRAY_WRITEABLE, NULL
    )
    # The view counts as a use of the block, which therefore is not reclaimed under it.
    cnp.set_array_base(view, local)
    return view


def pe_accessible(pe):
    """Tell whether `pe` is a PE of this job."""
    require_job()
    return 0 <= integer(pe, "pe") < npes


def addr_accessible(addr, pe):
    """Tell whether the array `addr` is symmetric, so that PE `pe` has a copy that we can reach."""
    require_array(addr, "addr")
    cdef Block* block = block_at(data_of(addr) - <char*>mine)
    return block != NULL and not block.freed and pe_accessible(pe)


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(type, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int,
                                void*)
