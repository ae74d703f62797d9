# Transfers that are not one stretch of bytes: strides, blocks and NumPy's views.


cdef inline void copy_runs(char* target, Py_ssize_t target_stride, const char* source,
                           Py_ssize_t source_stride, size_t count, size_t width) noexcept nogil:
    cdef Py_ssize_t k
    if width == 8:
        for k in range(<Py_ssize_t>count):
            copy_small(target + k * target_stride, source + k * source_stride, 8)
    else:
        for k in range(<Py_ssize_t>count):
            copy(target + k * target_stride, source + k * source_stride, width)


cdef int move_runs(bint putting, int pe, size_t offset, char* local, Runs runs) except -1 nogil:
    """Move the runs as a blocking put or get would."""
    if runs.remote_stride == runs.local_stride == <Py_ssize_t>runs.width:
        return move(OP_PUT if putting else OP_GET, pe, offset, local, runs.count * runs.width)
    if window[pe] == NULL:
        return move_runs_remote(putting, pe, offset, local, runs)
    if putting:
        copy_runs(window[pe] + offset, runs.remote_stride, local, runs.local_stride, runs.count,
                  runs.width)
        ring(&(<Records*>window[pe]).bell)
    else:
        copy_runs(local, runs.local_stride, window[pe] + offset, runs.remote_stride, runs.count,
                  runs.width)
    return 0


cdef int transfer_runs(int op, int pe, Extent at, char* local, Runs runs, ctx,
                       kept=None) except -1:
    """Move and record the runs. `kept` is the caller's own array, if `local` points into that."""
    cdef size_t nbytes = runs.count * runs.width
    cdef uint64_t start = trace_start()
    if rarely(shaking) and held_runs(op, pe, at.offset, local, runs, ctx, kept):
        pass
    elif nbytes < LONG_COPY:
        move_runs(is_put(op), pe, at.offset, local, runs)
    else:
        with nogil:
            move_runs(is_put(op), pe, at.offset, local, runs)
    if runs.count <= 1 or runs.remote_stride == <Py_ssize_t>runs.width:
        record_transfer(op, pe, &at, nbytes, start)
    else:
        record_transfer(op, pe, &at, nbytes, start, runs.remote_stride, runs.width)
    return 0


cdef inline Extent shifted(Extent* at, Py_ssize_t nbytes) noexcept:
    return Extent(at.offset + nbytes, at.within + nbytes, at.allocation)


cdef bint may_overlap(int pe, Extent* at, cnp.ndarray local) noexcept:
    """Whether a transfer's two sides are in the same copy of the same block."""
    if window[pe] == NULL:
        return False
    cdef Block* block = block_at(data_of(local) - window[pe])
    return block != NULL and block.id == at.allocation


cdef int transfer_views(int op, cnp.ndarray remote, Extent* at, cnp.ndarray local, int pe,
                        size_t count, ctx) except -1:
    """Move the first `count` elements, in index order, when a side is not contiguous."""
    cdef size_t itemsize = cnp.PyArray_ITEMSIZE(local)
    cdef bint overlap = may_overlap(pe, at, local)
    if remote.ndim == 1 and local.ndim == 1 and not overlap:
        return transfer_runs(op, pe, at[0], data_of(local), Runs(
            count, itemsize, cnp.PyArray_STRIDES(remote)[0], cnp.PyArray_STRIDES(local)[0]),
            ctx, local)
    if cnp.PyArray_IS_C_CONTIGUOUS(local) and not overlap:
        return walk(op, remote, at, data_of(local), pe, count, ctx, local)
    cdef cnp.ndarray packed
    if is_put(op):
        packed = np.array(local, order="C")
        return walk(op, remote, at, data_of(packed), pe, count, ctx)
    packed = np.empty(count, local.dtype)
    walk(op, remote, at, data_of(packed), pe, count, ctx)
    if count == count_of(local):
        local[...] = packed.reshape((<object>local).shape)
    else:
        local.flat[:count] = packed
    return 0


cdef int walk(int op, cnp.ndarray remote, Extent* at, char* packed, int pe, size_t count, ctx,
              kept=None) except -1:
    """Move between packed elements and a view, as few runs of equal stride as its shape allows."""
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(remote)
    cdef cnp.npy_intp* strides = cnp.PyArray_STRIDES(remote)
    cdef size_t width = cnp.PyArray_ITEMSIZE(remote)
    cdef size_t left = count * width, length = 1, sheet = 0, rest, runs
    cdef Py_ssize_t stride = 0, shift
    cdef int outer = remote.ndim, axis
    while outer and (shape[outer - 1] == 1 or strides[outer - 1] == <Py_ssize_t>width):
        outer -= 1
        width *= shape[outer]
    if outer:
        stride = strides[outer - 1]
    while outer and (shape[outer - 1] == 1 or strides[outer - 1] == stride * <Py_ssize_t>length):
        outer -= 1
        length *= shape[outer]
    while left:
        shift, rest = 0, sheet
        for axis in range(outer - 1, -1, -1):
            shift += <Py_ssize_t>(rest % shape[axis]) * strides[axis]
            rest //= shape[axis]
        runs = min(length, left // width)
        if runs:
            transfer_runs(op, pe, shifted(at, shift), packed, Runs(runs, width, stride, width), ctx,
                          kept)
        packed, left = packed + runs * width, left - runs * width
        if runs < length and left:
            return transfer_runs(op, pe, shifted(at, shift + <Py_ssize_t>runs * stride), packed,
                                 Runs(1, left, left, left), ctx, kept)
        sheet += 1
    return 0


cdef inline size_t blocks_in(size_t count, size_t stride, size_t block) noexcept:
    return (count - block) // stride + 1 if count >= block else 0


cdef int transfer_strided(int op, target, source, pe, tst, sst, bsize, size, ctx,
                          str name="size") except -1:
    cdef Extent at
    cdef cnp.ndarray local = local_side(op, target, source, &at)
    if is_put(op):
        source = local
    require_contiguous(target, "target")
    require_contiguous(source, "source")
    cdef int other = peer(pe, ctx)
    cdef size_t block = at_least(bsize, "bsize", 0), itemsize = cnp.PyArray_ITEMSIZE(local)
    cdef size_t target_step = at_least(tst, "tst", max(block, 1))
    cdef size_t source_step = at_least(sst, "sst", max(block, 1))
    cdef size_t count = bounded(size, blocks_in(count_of(target), target_step, block),
                                blocks_in(count_of(source), source_step, block), name)
    cdef Runs runs = Runs(count, block * itemsize, target_step * itemsize, source_step * itemsize)
    if not is_put(op):
        runs.remote_stride, runs.local_stride = runs.local_stride, runs.remote_stride
    if rarely(under_check):
        see_runs(op, other, at.offset, data_of(local), runs, ctx)
    return transfer_runs(op, other, at, data_of(local), runs, ctx)


def iput(target, source, pe, tst=1, sst=1, size=None, ctx=None):
    """Put with strides, in elements: PE `pe`'s `target[k * tst] = source[k * sst]`, k < `size`."""
    transfer_strided(OP_PUT, target, source, pe, tst, sst, 1, size, ctx)


def iget(target, source, pe, tst=1, sst=1, size=None, ctx=None):
    """Get with strides, in elements: `target[k * tst]` = PE `pe`'s `source[k * sst]`, k < `size`."""
    transfer_strided(OP_GET, target, source, pe, tst, sst, 1, size, ctx)


def ibput(target, source, pe, tst=1, sst=1, bsize=1, nblocks=None, ctx=None):
    """Put `nblocks` runs of `bsize` elements. Run k starts at `k * sst` and lands at `k * tst`."""
    transfer_strided(OP_PUT, target, source, pe, tst, sst, bsize, nblocks, ctx, "nblocks")


def ibget(target, source, pe, tst=1, sst=1, bsize=1, nblocks=None, ctx=None):
    """Get `nblocks` runs of `bsize` elements. Run k starts at `k * sst` and lands at `k * tst`."""
    transfer_strided(OP_GET, target, source, pe, tst, sst, bsize, nblocks, ctx, "nblocks")
