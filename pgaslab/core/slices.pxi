# Many elements of a shared array at once: one pass over them, and one transfer for each owner.

from libc.stdlib cimport calloc, free, malloc

cdef enum:
    # Blocks shorter than this are moved as strands across many blocks, a cacheful at a time.
    SHORT_RUN = 16
    STRAND_BYTES = 1 << 14
    # Through a transport, a read fetches the gaps too unless they are this many times the rest.
    SPARSE = 8

cdef struct Share:
    # One owner's part in a selection. Offsets are from the start of its window.
    size_t low, high, nbytes
    size_t end, run, widest  # of the latest stretch without a gap, and the longest
    char* staging  # stands in for `low` to `high` of a window that is not mapped

cdef struct Selection:
    # `rows` progressions of `count` elements, each from its own row-by-row index in `starts`.
    Descriptor* array
    int64_t* starts
    int64_t rows, count, step
    char* local
    Py_ssize_t local_step
    Share* shares
    bint putting, counting, moving  # a visit that does neither of the last two is the checker's


cdef inline void copy_elements(char* target, Py_ssize_t target_step, const char* source,
                               Py_ssize_t source_step, int64_t count, size_t width) noexcept nogil:
    cdef int64_t k
    if target_step == source_step == <Py_ssize_t>width:
        copy(target, source, count * width)
    elif width == 8:
        for k in range(count):
            memcpy(target + k * target_step, source + k * source_step, 8)
    elif width == 4:
        for k in range(count):
            memcpy(target + k * target_step, source + k * source_step, 4)
    elif width == 2:
        for k in range(count):
            memcpy(target + k * target_step, source + k * source_step, 2)
    elif width == 1:
        for k in range(count):
            target[k * target_step] = source[k * source_step]
    else:
        copy_runs(target, target_step, source, source_step, count, width)


cdef inline void count_strand(Share* share, size_t offset, size_t stride, int64_t count,
                              size_t width) noexcept nogil:
    cdef size_t end = offset + (count - 1) * stride + width
    cdef size_t run = count * width if stride == width else width
    share.low = min(share.low, offset) if share.nbytes else offset
    share.run = run + (share.run if offset == share.end else 0)
    share.high, share.end, share.widest = max(share.high, end), end, max(share.widest, share.run)
    share.nbytes += count * width


cdef inline int move_strand(Selection* job, Cursor first, int64_t step, int64_t count, char* local,
                            Py_ssize_t local_step) except -1 nogil:
    """Move `count` elements of one owner, which lie `step` apart in its memory."""
    cdef int pe = first.thread + job.array.owner
    cdef size_t width = job.array.itemsize, offset = job.array.offset + first.offset * width
    cdef Py_ssize_t stride = step * width
    cdef Share* share = &job.shares[pe]
    cdef char* remote
    if job.counting:
        count_strand(share, offset, stride, count, width)
    if not job.moving:
        return 0 if job.counting else see_strand(job, pe, offset, count, stride)
    if rarely(shaking):
        return shake_strand(job, pe, offset, local, Runs(count, width, stride, local_step))
    if window[pe] == NULL and share.staging == NULL:
        if count == 1 or stride == local_step == <Py_ssize_t>width:
            return move(OP_PUT_NBI if job.putting else OP_GET_NBI, pe, offset, local, count * width)
        return move_runs(job.putting, pe, offset, local, Runs(count, width, stride, local_step))
    remote = window[pe] + offset if window[pe] != NULL else share.staging + (offset - share.low)
    if job.putting:
        copy_elements(remote, stride, local, local_step, count, width)
    else:
        copy_elements(local, local_step, remote, stride, count, width)
    return 0


cdef inline int64_t common_divisor(int64_t a, int64_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return a


cdef int move_along(Selection* job, Axis* axis, Cursor row, int64_t index, int64_t count,
                    char* local) except -1 nogil:
    """Move a progression that keeps to one dealt axis."""
    cdef int64_t step = job.step, turn = axis.block * axis.grid, period = count, done = 0, part, k
    cdef Cursor at
    if axis.grid > 1 and count >= SHORT_RUN and axis.block < SHORT_RUN * step:
        # After so many elements, the owners and the phases repeat.
        period = turn // common_divisor(turn, step)
    cdef int64_t batch = period * max(STRAND_BYTES // (period * job.array.itemsize), SHORT_RUN)
    while done < count:
        if 4 * period <= count:
            part = min(batch, count - done)
            for k in range(min(period, part)):
                at = row
                deal(axis, index + (done + k) * step, &at)
                move_strand(job, at, step * period // axis.grid, (part - k - 1) // period + 1,
                            local + (done + k) * job.local_step, period * job.local_step)
        else:
            at, part = row, count - done
            deal(axis, index + done * step, &at)
            if axis.grid > 1 and part > 1:
                part = min(part, (axis.block - 1 - (index + done * step) % axis.block) // step + 1)
            move_strand(job, at, step, part, local + done * job.local_step, job.local_step)
        done += part
    return 0


cdef int move_across_tiles(Selection* job, int64_t index, char* local) except -1 nogil:
    cdef Descriptor* array = job.array
    cdef Axis* last = &array.axes[array.ndim - 1]
    cdef int64_t left = job.count, rest, below, part, axis
    cdef Cursor row
    while left:
        row, rest, below = Cursor(0, 0, 0, 0), index, array.flat.extent
        for axis in range(array.ndim - 1):
            below //= array.axes[axis].extent
            deal(&array.axes[axis], rest // below, &row)
            rest %= below
        part = min(left, (last.extent - 1 - rest) // job.step + 1)
        move_along(job, last, row, rest, part, local)
        index, local, left = index + part * job.step, local + part * job.local_step, left - part
    return 0


cdef int visit(Selection* job, bint counting, bint moving) except -1 nogil:
    cdef int64_t row
    cdef char* local
    job.counting, job.moving = counting, moving
    for row in range(job.rows):
        local = job.local + row * job.count * job.local_step
        if job.array.tiled:
            move_across_tiles(job, job.starts[row], local)
        else:
            move_along(job, &job.array.flat, Cursor(0, 0, 0, 0), job.starts[row], job.count, local)
    return 0


cdef int move_with_transport(Selection* job) except -1 nogil:
    """Find each owner's stretch first, so that it can cross the transport as one message."""
    cdef Share* share
    cdef size_t span
    cdef int pe
    visit(job, True, False)
    for pe in range(npes):
        share = &job.shares[pe]
        span = share.high - share.low
        if share.nbytes and window[pe] == NULL:
            settle(pe, share.low, span, False)
            if span <= share.nbytes * (1 if job.putting else SPARSE):
                share.staging = <char*>malloc(span)
            if share.staging != NULL and not job.putting:
                get_bytes(pe, share.low, share.staging, span, True)
    visit(job, False, True)
    for pe in range(npes if job.putting else 0):
        share = &job.shares[pe]
        if share.staging != NULL:
            put_bytes(pe, share.low, share.staging, share.high - share.low, True)
    return complete()


cdef void record_shares(Selection* job, uint64_t start) noexcept:
    """Record a transfer for each owner. Irregular gaps are recorded as if they were even."""
    global moving_ticks
    cdef size_t itemsize = job.array.itemsize, width, stride
    cdef double ticks_a_byte = 0
    cdef uint64_t end
    cdef Share* share
    cdef Extent at
    cdef int pe
    if start:
        ticks_a_byte = <double>(tick() - start) / (job.rows * job.count * itemsize)
    for pe in range(npes):
        share = &job.shares[pe]
        if not share.nbytes:
            continue
        if job.putting and window[pe] != NULL:
            ring(&(<Records*>window[pe]).bell)
        at = Extent(share.low, share.low - job.array.origin, job.array.allocation)
        if unrecorded:
            continue
        record_transfer(OP_NONE, pe, &at, share.nbytes, 0)
        if not start:
            continue
        width = stride = 0
        if share.high - share.low != share.nbytes:
            width = itemsize if share.nbytes % share.widest or share.widest >> 32 else share.widest
            stride = (share.high - share.low - width) // max(share.nbytes // width - 1, 1)
        end = start + <uint64_t>(ticks_a_byte * share.nbytes)
        moving_ticks += record_span(shared_op(job.putting, pe), pe, &at, share.nbytes, start, end,
                                    stride - stride % itemsize, width)
        start = end


def shared_elements(Shared array not None, bint putting, cnp.ndarray starts not None, int64_t count,
                    int64_t step, cnp.ndarray local not None):
    """Move the elements `start + k * step`, for each start and k < `count`, counted row by row.

    `starts` is contiguous int64, and `step` is positive. `local` holds the elements in that order,
    or for a put one value for them all. A put through a transport names no element twice.
    """
    cdef Descriptor* descriptor = array.descriptor
    cdef Selection job = Selection(
        descriptor, <int64_t*>data_of(starts), count_of(starts), count, step, data_of(local),
        descriptor.itemsize if count_of(local) > 1 else 0, NULL, putting, False, False)
    if job.rows * count * descriptor.itemsize == 0:
        return
    job.shares = <Share*>calloc(npes, sizeof(Share))
    if job.shares == NULL:
        raise MemoryError
    if putting:
        empty_cache()
    cdef uint64_t start = trace_start()
    try:
        if rarely(under_check) and putting:
            visit(&job, False, False)
        if descriptor.strict:
            shared_fence()
        with nogil:
            if has_transport and not shaking:
                move_with_transport(&job)
            else:
                visit(&job, True, True)
        record_shares(&job, start)
        if descriptor.strict:
            shared_fence()
        if rarely(under_check) and not putting:
            visit(&job, False, False)
    finally:
        for pe in range(npes):
            free(job.shares[pe].staging)
        free(job.shares)
