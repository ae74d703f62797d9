# Many elements of a shared array at once: one pass over them, and one transfer for each owner.

cdef enum:
    # Blocks shorter than this are moved as strands across many blocks, a cacheful at a time.
    SHORT_RUN = 16
    STRAND_BYTES = 1 << 14
    # Through a transport, a read fetches the gaps too unless they are this many times the rest.
    SPARSE = 8
    # A larger selection is not gone through again for its excerpts.
    EXCERPTED = 4096
    # Listed elements are located and prefetched so many at a time, which the first cache holds.
    LISTED = 512

cdef struct Share:
    # One owner's part in a selection. Offsets are from the start of its window.
    size_t low, high, nbytes
    size_t end, run, widest  # of the latest stretch without a gap, and the longest
    size_t first, step, pieces  # its elements so far: `pieces`, from `first`, `step` apart
    bint scattered  # unless they are uneven
    Excerpts excerpts
    char* staging  # stands in for `low` to `high` of a window that is not mapped

cdef struct Selection:
    # `rows` progressions of `count` elements, each from its own row-by-row index in `starts`.
    Descriptor* array
    int64_t* starts
    int64_t rows, count, step
    char* local
    Py_ssize_t local_step
    Share* shares
    bint putting, counting, moving, excerpting
    bint observed  # an instrument must hear of each strand


cdef inline void count_strand(Share* share, size_t offset, size_t stride, int64_t count,
                              size_t width) noexcept nogil:
    cdef size_t end = offset + (count - 1) * stride + width
    cdef size_t run = count * width if stride == width else width
    share.low = min(share.low, offset) if share.nbytes else offset
    share.run = run + (share.run if offset == share.end else 0)
    share.high, share.end, share.widest = max(share.high, end), end, max(share.widest, share.run)
    share.nbytes += count * width


cdef inline void follow_steps(Share* share, size_t offset, size_t stride,
                              int64_t count) noexcept nogil:
    """Find out whether an owner's elements make one progression."""
    if share.pieces == 0:
        share.first, share.step = offset, stride
    elif share.pieces == 1:
        share.step = offset - share.first
    if (offset != share.first + share.pieces * share.step or (count > 1 and stride != share.step)
            or (share.pieces > 0 and <Py_ssize_t>share.step <= 0)):
        share.scattered = True
    share.pieces += count


cdef inline int move_strand(Selection* s, Cursor first, int64_t step, int64_t count, char* local,
                            Py_ssize_t local_step) except -1 nogil:
    """Move `count` elements of one owner, which lie `step` apart in its memory."""
    cdef int pe = first.thread + s.array.owner
    cdef size_t width = s.array.itemsize, offset = s.array.offset + first.offset * width
    cdef Py_ssize_t stride = step * width
    cdef Strided shape = Strided(count, width, stride, local_step)
    cdef Share* share = &s.shares[pe]
    cdef char* remote
    if s.counting:
        count_strand(share, offset, stride, count, width)
        if trace.transfers:
            mark(pe, address_in(s.array, offset), count, width, stride, s.putting)
            if not share.scattered:
                follow_steps(share, offset, stride, count)
    if rarely(s.excerpting):
        excerpt_pieces(&share.excerpts, offset - s.array.origin, shape, local)
    if not s.moving:
        return 0
    if rarely(s.observed):
        return perform_strand(s, pe, offset, shape, local)
    if share.staging != NULL:
        remote = share.staging + (offset - share.low)
    elif is_mapped(pe):
        remote = job.window[pe] + offset
    elif s.putting:
        return put_strided(pe, offset, local, shape, False)
    else:
        return get_strided(pe, offset, local, shape, False)
    if s.putting:
        copy_strided(remote, stride, local, local_step, count, width)
    else:
        copy_strided(local, local_step, remote, stride, count, width)
    return 0


cdef int perform_strand(Selection* s, int pe, size_t offset, Strided shape,
                        char* local) except -1 nogil:
    cdef Access access
    describe_shared(&access, OP_PUT if s.putting else OP_GET, SCOPE_PART, pe,
                    address_in(s.array, offset), shape, local, s.array.strict)
    return perform_in_order(&access)


cdef inline int64_t common_divisor(int64_t a, int64_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return a


cdef int move_along(Selection* s, Axis* axis, Cursor row, int64_t index, int64_t count,
                    char* local) except -1 nogil:
    """Move a progression that keeps to one dealt axis."""
    cdef int64_t step = s.step, turn = axis.block * axis.grid, period = count, done = 0, part, k
    cdef Cursor at
    if axis.grid > 1 and count >= SHORT_RUN and axis.block < SHORT_RUN * step:
        # After so many elements, the owners and the phases repeat.
        period = turn // common_divisor(turn, step)
    cdef int64_t batch = period * max(STRAND_BYTES // (period * s.array.itemsize), SHORT_RUN)
    while done < count:
        if 4 * period <= count:
            part = min(batch, count - done)
            for k in range(min(period, part)):
                at = row
                deal(axis, index + (done + k) * step, &at)
                move_strand(s, at, step * period // axis.grid, (part - k - 1) // period + 1,
                            local + (done + k) * s.local_step, period * s.local_step)
        else:
            at, part = row, count - done
            deal(axis, index + done * step, &at)
            if axis.grid > 1 and part > 1:
                part = min(part, (axis.block - 1 - (index + done * step) % axis.block) // step + 1)
            move_strand(s, at, step, part, local + done * s.local_step, s.local_step)
        done += part
    return 0


cdef int move_across_tiles(Selection* s, int64_t index, char* local) except -1 nogil:
    cdef Descriptor* array = s.array
    cdef Axis* last = &array.axes[array.ndim - 1]
    cdef int64_t left = s.count, rest, below, part, axis
    cdef Cursor row
    while left:
        row, rest, below = Cursor(0, 0, 0, 0), index, array.flat.extent
        for axis in range(array.ndim - 1):
            below //= array.axes[axis].extent
            deal(&array.axes[axis], rest // below, &row)
            rest %= below
        part = min(left, (last.extent - 1 - rest) // s.step + 1)
        move_along(s, last, row, rest, part, local)
        index, local, left = index + part * s.step, local + part * s.local_step, left - part
    return 0


cdef int visit(Selection* s, bint counting, bint moving) except -1 nogil:
    cdef int64_t row
    cdef char* local
    s.counting, s.moving = counting, moving
    for row in range(s.rows):
        local = s.local + row * s.count * s.local_step
        if s.array.tiled:
            move_across_tiles(s, s.starts[row], local)
        else:
            move_along(s, &s.array.flat, Cursor(0, 0, 0, 0), s.starts[row], s.count, local)
    return 0


cdef int move_with_transport(Selection* s) except -1 nogil:
    """Find each owner's stretch first, so that it can cross the transport as one message."""
    cdef Share* share
    cdef size_t span
    cdef int pe
    visit(s, True, False)
    for pe in range(job.npes):
        share = &s.shares[pe]
        span = share.high - share.low
        if share.nbytes and not is_mapped(pe):
            keep_order(pe, share.low, span, False)
            if span <= share.nbytes * (1 if s.putting else SPARSE):
                share.staging = <char*>malloc(span)
            if share.staging != NULL and not s.putting:
                get_bytes(pe, share.low, share.staging, span, True)
    visit(s, False, True)
    for pe in range(job.npes if s.putting else 0):
        share = &s.shares[pe]
        if share.staging != NULL:
            put_bytes(pe, share.low, share.staging, share.high - share.low, True)
    return complete()


cdef inline void count_listed(Selection* s, const int32_t* pes, const uint64_t* places,
                              size_t count) noexcept nogil:
    """Count listed elements. If they are few, the memory fetches them meanwhile."""
    cdef size_t base = s.array.offset, width = s.array.itemsize, offset, k
    cdef bint traced = trace.transfers, fetching = count <= LISTED and not has_transport()
    cdef Share* shares = s.shares
    cdef Share* share
    for k in range(count):
        share, offset = &shares[pes[k]], base + places[k] * width
        if fetching:
            prefetch_line(job.window[pes[k]] + offset)
        if not traced:
            share.nbytes += width
            continue
        if rarely(not share.scattered):
            count_strand(share, offset, width, 1, width)
            follow_steps(share, offset, width, 1)
        else:
            share.nbytes += width
            if rarely(offset < share.low or offset >= share.high):
                share.low, share.high = min(share.low, offset), max(share.high, offset + width)


cdef int move_listed(Selection* s, int32_t* pes, uint64_t* places, size_t room) except -1 nogil:
    """Move rows of one element each, up to `room` at a time."""
    cdef size_t done = 0, batch, k
    cdef bint marking = True
    while done < <size_t>s.rows:
        marking = marking and needs_marks(s.array, s.rows - done, s.putting)
        batch = min(room, s.rows - done)
        if not marking and not has_transport():
            batch = min(batch, <size_t>LISTED)
        locate_list(s.array, s.starts + done, batch, pes, places)
        if marking:
            mark_list(s.array, pes, places, batch, s.putting)
        count_listed(s, pes, places, batch)
        for k in range(batch if s.observed else 0):
            announce_element(s.array, OP_GET, pes[k], places[k])
        move_indexed(INDEXED_PUT if s.putting else INDEXED_GET, s.array.offset, pes, places, batch,
                     s.array.itemsize, s.local + done * s.local_step, s.local_step)
        done += batch
    return 0


cdef void record_shares(Selection* s, uint64_t start) noexcept:
    """Record a transfer for each owner. Irregular gaps are recorded as if they were even."""
    cdef size_t itemsize = s.array.itemsize, width, stride
    cdef double ticks_a_byte = 0
    cdef uint64_t end
    cdef bint scattered
    cdef Share* share
    cdef int pe
    if start:
        ticks_a_byte = <double>(tick() - start) / (s.rows * s.count * itemsize)
        if takes_excerpts() and s.rows * s.count <= EXCERPTED and not upc.inside_collective:
            s.excerpting = True
            visit(s, False, False)
    for pe in range(job.npes):
        share = &s.shares[pe]
        if not share.nbytes:
            continue
        if s.putting and is_mapped(pe):
            wake(&records_of(pe).futex)
        if upc.inside_collective:
            record_collective_copy(s.putting, pe, s.array.allocation, share.nbytes, start)
            continue
        count_traffic(pe, 1, share.nbytes)
        if not start:
            continue
        width = stride = 0
        # Slices of short blocks come as several strands, which together may leave no gap.
        scattered = share.scattered and not (s.rows == 1 and share.high - share.low == share.nbytes)
        if share.high - share.low != share.nbytes:
            width = itemsize if share.nbytes % share.widest or share.widest >> 32 else share.widest
            stride = (share.high - share.low - width) // max(share.nbytes // width - 1, 1)
        end = start + <uint64_t>(ticks_a_byte * share.nbytes)
        record_transfers(traced_op(OP_PUT if s.putting else OP_GET, pe), pe,
                         address_in(s.array, share.low), 1, share.nbytes, stride - stride % itemsize,
                         width, start, end, calling_place(), share.excerpts.number, scattered)
        start = end


def shared_elements(Shared array not None, bint putting, cnp.ndarray starts not None, int64_t count,
                    int64_t step, cnp.ndarray local not None):
    """Move the elements `start + k * step`, for each start and k < `count`, counted row by row.

    `starts` is contiguous int64, and `step` is positive. `local` holds the elements in that order,
    or for a put one value for them all. Only with a `count` of 1 may it name an element twice.
    """
    cdef Descriptor* descriptor = array.descriptor
    cdef Selection s = Selection(
        descriptor, <int64_t*>data_of(starts), count_of(starts), count, step, data_of(local),
        descriptor.itemsize if count_of(local) > 1 else 0, NULL, putting, False, False, False,
        instruments.access_scopes & SCOPE_PART)
    if s.rows * count * descriptor.itemsize == 0:
        return
    # The instruments may put off a write, and must make a strict read themselves.
    cdef bint listed = count == 1 and s.rows > 1 and not (s.observed and (putting or descriptor.strict))
    cdef int64_t most = INDEXED_BATCH if has_transport() else LONG_LIST if trace.transfers else LISTED
    cdef size_t batch = min(s.rows, most) if listed else 0
    s.shares = <Share*>calloc(1, job.npes * sizeof(Share) + 12 * batch)
    cdef uint64_t* places = <uint64_t*>(s.shares + job.npes)
    if s.shares == NULL:
        raise MemoryError
    if putting:
        empty_cache()
    cdef uint64_t start = trace_start()
    try:
        if descriptor.strict:
            implied_quiet()
        with nogil:
            if listed:
                move_listed(&s, <int32_t*>(places + batch), places, batch)
            elif has_transport() and not s.observed:
                move_with_transport(&s)
            else:
                visit(&s, True, True)
        record_shares(&s, start)
        if descriptor.strict:
            implied_quiet()
    finally:
        for pe in range(job.npes):
            free(s.shares[pe].staging)
        free(s.shares)
