# The run-time half of the optimiser. An access whose indices are affine in a loop's variable is a
# stream: for a run of iterations it stays with one owner and moves by a fixed stride. A loop asks
# for a plan, goes through that run on plain addresses, says how many accesses it made, and repeats.
#
# A loop is described by int64s: its numbers of streams and counters; the address of its streams'
# `Outcome`s; (flags, reach) for each stream; and (stream, where, putting) for each counter.

cdef enum:
    # A stream's flags.
    STREAM_SYMMETRIC = 1  # `shmem.p` or `g` on one PE, at any index
    STREAM_FETCH = 2  # remote elements may be read ahead of the run
    STREAM_FLUSH = 4  # remote elements may be written after it
    STREAM_VIEWED = 8  # a private array may be a view of this thread's part, so that stays in place

cdef enum:
    # The ways that a stream's run is served.
    BY_ELEMENT, IN_PLACE, BUFFERED, INTERLEAVED

cdef enum:
    BUFFER_BYTES = 1 << 17
    LONGEST_RUN = 1 << 20
    SHORT_LEG = 4
    LONGEST_PERIOD = 256
    NARROW_PATCH = 16

cdef struct Leg:
    # `count` iterations on one owner. The next `room` indices lie side by side there. If the
    # owner changes every few iterations, it is `choppy`, and comes round again after `period`.
    int64_t pe, offset, stride, count, room, period
    bint choppy


cdef inline int64_t magnitude(int64_t number) noexcept nogil:
    return -number if number < 0 else number


cdef inline int64_t steps_within(int64_t at, int64_t step, int64_t extent) noexcept nogil:
    """Count the terms of `at, at + step, ...` until one leaves `range(extent)`."""
    cdef int64_t ahead = extent - 1 - at if step > 0 else at
    return 1 + (ahead if magnitude(step) == 1 else ahead // magnitude(step))


cdef inline void follow_axis(Axis* axis, int64_t at, int64_t step, Leg* leg) noexcept nogil:
    cdef int64_t number = at // axis.block, within = at - number * axis.block
    cdef int64_t turn = 0 if number < axis.grid else number // axis.grid
    cdef int64_t place = number - turn * axis.grid, lap = axis.block * axis.grid
    cdef int64_t size = local_extent(axis, place) if leg.offset or leg.stride else 0
    leg.pe = leg.pe * axis.grid + place
    leg.offset = leg.offset * size + turn * axis.block + within
    leg.room = min(axis.block - within, axis.extent - at)
    leg.stride *= size
    if step == 0 or axis.grid == 1:
        leg.stride += step
    elif magnitude(step) >= lap and step % lap == 0:
        leg.stride += step // axis.grid
    else:
        leg.stride += step
        leg.count = min(leg.count, steps_within(within, step, axis.block))
        if axis.block < 2 * SHORT_LEG * magnitude(step):
            leg.choppy = True
            leg.period *= min(lap // common_divisor(lap, magnitude(step)), LONGEST_PERIOD + 1)
        else:
            leg.period *= LONGEST_PERIOD + 1


cdef inline Leg find_leg(Stream* stream, int64_t skip, int64_t every, int64_t count) noexcept nogil:
    """Follow iterations `skip`, `skip + every`, ... of a stream, at most `count` of them."""
    cdef Descriptor* array = stream.array
    cdef Leg leg = Leg(0, 0, 0, count, 1, 1, False)
    cdef int64_t lead = 0, step = 0, at
    cdef int axis
    for axis in range(array.ndim):
        at = stream.first[axis] + skip * stream.step[axis]
        if array.tiled:
            follow_axis(&array.axes[axis], at, every * stream.step[axis], &leg)
        lead = lead * array.axes[axis].extent + at
        step = step * array.axes[axis].extent + every * stream.step[axis]
    if not array.tiled:
        follow_axis(&array.flat, lead, step, &leg)
    leg.pe += array.owner
    return leg


cdef void note_home(Stream* stream, int64_t array) noexcept nogil:
    """Remember the block of this thread's that a stream has just been found in."""
    cdef Home* home = &stream.home
    cdef Descriptor* layout = stream.array
    cdef Axis* axis
    cdef int64_t scale = 1, lead = 0, number
    cdef int k
    for k in range(layout.ndim - 1, -1, -1):
        axis = &layout.axes[k]
        number = stream.first[k] // axis.block
        home.low[k], home.high[k] = number * axis.block, min((number + 1) * axis.block, axis.extent)
        home.scale[k] = scale
        lead += stream.first[k] * scale
        scale *= local_extent(axis, number % axis.grid) if layout.tiled else axis.extent
    home.array, home.bias, home.first, home.end = array, stream.offset - lead, 0, INT64_MAX
    if not layout.tiled:
        home.first = lead - lead % layout.flat.block
        home.end = home.first + layout.flat.block


cdef inline bint stays_home(Stream* stream, StreamRequest* request, int64_t n) noexcept nogil:
    """Serve a run that lies in the same block as an earlier one: most rows of a stencil do."""
    cdef Home* home = &stream.home
    cdef int64_t lead = 0, stride = 0, at, step, last
    cdef int k
    if home.array != request.array or stream.array.freed:
        return False
    for k in range(stream.array.ndim):
        at, step = request.first[k], request.second[k] - request.first[k]
        last = at + (n - 1) * step
        if min(at, last) < home.low[k] or max(at, last) >= home.high[k]:
            return False
        lead, stride = lead + at * home.scale[k], stride + step * home.scale[k]
    last = lead + (n - 1) * stride
    if min(lead, last) < home.first or max(lead, last) >= home.end:
        return False
    stream.way, stream.offset, stream.stride = IN_PLACE, lead + home.bias, stride
    return True


cdef int64_t choose_way(Stream* stream, StreamRequest* request, int64_t flags, int64_t n) noexcept nogil:
    """Settle how to serve a shared array's stream, and give for how many iterations that holds."""
    cdef Descriptor* array = descriptor_of(<PyObject*>request.array)
    cdef int64_t at, step, extent
    cdef int axis
    stream.array, stream.way, stream.home.array = array, BY_ELEMENT, 0
    if array.freed:
        return n
    for axis in range(array.ndim):
        at, extent = request.first[axis], array.axes[axis].extent
        step = request.second[axis] - at
        if not -extent <= at < extent:
            # The access raises if it is reached. If not, it may yet come into range.
            return n if step == 0 or (at < 0) == (step < 0) else 1
        stream.first[axis], stream.step[axis] = at + extent if at < 0 else at, step
        if step:
            n = min(n, steps_within(stream.first[axis], step, extent))
    cdef Leg leg = find_leg(stream, 0, 1, n)
    cdef bint bulk = flags & (STREAM_FETCH | STREAM_FLUSH)
    stream.pe, stream.offset, stream.stride = leg.pe, leg.offset, leg.stride
    stream.room, stream.period = leg.room, leg.period
    if leg.choppy and leg.count < n and n > 4 * SHORT_LEG:
        if not bulk or flags & STREAM_VIEWED or min(LONGEST_PERIOD, n // SHORT_LEG) < leg.period:
            stream.outcome.unbatched += n
            return n
        stream.way = INTERLEAVED
        return min(n, BUFFER_BYTES // array.itemsize)
    if leg.pe == job.me:
        stream.way = IN_PLACE
        if leg.room > leg.count or array.ndim > 1:
            note_home(stream, request.array)
    elif bulk:
        stream.way = BUFFERED
        return min(leg.count, BUFFER_BYTES // array.itemsize)
    return leg.count


cdef int carry(Desk* desk, uint64_t where, bint putting, Stream* stream, int pe, int64_t first,
               char* local, Strided runs) except -1 nogil:
    """Make one bulk transfer, from element `first` of `pe`'s part on."""
    cdef Descriptor* array = stream.array
    cdef Access access
    describe_shared(&access, OP_PUT if putting else OP_GET, SCOPE_PART, pe,
                    address_in(array, array.offset + first * array.itemsize), runs, local)
    cdef uint64_t start = trace_start()
    perform_shared(&access)
    tally_access(desk, where, &access, start)
    if pe != job.me:
        stream.outcome.transfers += 1
        stream.outcome.elements += runs.count * runs.width // array.itemsize
    return 0


cdef int carry_run(Desk* desk, uint64_t where, bint putting, int number, int64_t n) except -1 nogil:
    """Move `n` iterations' elements to or from a stream's buffer: a transfer for each owner."""
    cdef Stream* stream = &desk.streams[number]
    cdef int64_t size = stream.array.itemsize, skip
    cdef int64_t every = stream.period if stream.way == INTERLEAVED else 1
    cdef Leg leg
    stream.patch.rows = 0
    for skip in range(min(every, n)):
        leg = find_leg(stream, skip, every, (n - skip - 1) // every + 1)
        carry(desk, where, putting, stream, leg.pe, leg.offset,
              desk.buffers + number * BUFFER_BYTES + skip * size,
              Strided(leg.count if leg.stride else 1, size, leg.stride * size, every * size))
    return 0


cdef inline int64_t find_in_patch(Patch* patch, Stream* stream, int64_t n) noexcept nogil:
    """Give where in a patch a stream's next `n` adjacent elements are, or -1."""
    cdef int64_t column = stream.offset - patch.first, row = 0
    if (not patch.rows or column < 0 or patch.pe != stream.pe
            or patch.allocation != stream.array.allocation):
        return -1
    if patch.rows > 1:
        row = column // patch.pitch
        column -= row * patch.pitch
    return row * patch.width + column if row < patch.rows and column + n <= patch.width else -1


cdef int64_t part_size(Descriptor* array, int64_t thread) noexcept nogil:
    cdef int64_t size = 1 if array.tiled else local_extent(&array.flat, thread)
    cdef int axis
    for axis in range(array.ndim - 1 if array.tiled else -1, -1, -1):
        size *= local_extent(&array.axes[axis], thread % array.axes[axis].grid)
        thread //= array.axes[axis].grid
    return size


cdef int fetch_patch(Desk* desk, uint64_t where, int number, int64_t n,
                     int64_t reach) except -1 nogil:
    """Serve `n` adjacent elements that the loop only reads, fetching them if no stream has."""
    cdef Stream* stream = &desk.streams[number]
    cdef Patch* patch = &stream.patch
    cdef Descriptor* array = stream.array
    cdef int64_t size = array.itemsize, at, rows = 1, pitch = 0, room = BUFFER_BYTES // size
    cdef int other
    # Later streams may still refill their buffers for this run, so only earlier ones can lend.
    for other in range(number, -1, -1):
        at = find_in_patch(&desk.streams[other].patch, stream, n)
        if at >= 0:
            desk.addresses[number] = <int64_t>(desk.buffers + other * BUFFER_BYTES + at * size)
            return 0
    cdef int64_t width = max(n, min(n + reach, stream.room, room))
    if (patch.rows and width == patch.width and width <= NARROW_PATCH and patch.pe == stream.pe
            and patch.allocation == array.allocation):
        # A ghost column is met a few elements a row. Each miss fetches more of the rows to come.
        pitch = stream.offset - (patch.first + (patch.rows - 1) * patch.pitch)
        if pitch >= width and (patch.rows == 1 or pitch == patch.pitch):
            at = part_size(array, stream.pe - array.owner) - stream.offset - width
            rows = min(8 * patch.rows, room // width, at // pitch + 1)
    patch.rows = 0
    carry(desk, where, False, stream, stream.pe, stream.offset,
          desk.buffers + number * BUFFER_BYTES, Strided(rows, width * size, pitch * size, width * size))
    patch[0] = Patch(array.allocation, stream.pe, stream.offset, width, rows, pitch)
    return 0


cdef inline uint64_t first_read(const int64_t* loop, int number) noexcept nogil:
    cdef const int64_t* counter = loop + 3 + 2 * loop[0]
    while counter[0] != number or counter[2]:
        counter += 3
    return counter[1]


cdef int64_t plan_run(Desk* desk, const int64_t* loop, int64_t left) except -1 nogil:
    """Give each stream an address and a stride, or address 0, and give the run's length."""
    cdef int64_t n = min(left, LONGEST_RUN), flags
    cdef Stream* stream
    cdef StreamRequest* request
    cdef int k
    for k in range(loop[0]):
        stream, request, flags = &desk.streams[k], &desk.requests[k], loop[3 + 2 * k]
        if not flags & STREAM_SYMMETRIC:
            if not stays_home(stream, request, n):
                stream.outcome = <Outcome*>loop[2] + k
                n = choose_way(stream, request, flags, n)
        elif (find_extent(<char*>request.array, request.nbytes, request.pe, &stream.at)
              and not parts_are_observed() and is_mapped(request.pe)):
            stream.way, stream.pe = IN_PLACE, request.pe
        else:
            stream.way = BY_ELEMENT
    desk.direct = True
    for k in range(loop[0]):
        stream, flags = &desk.streams[k], loop[3 + 2 * k] & ~STREAM_VIEWED
        if stream.way == BY_ELEMENT:
            desk.addresses[k] = desk.direct = 0
        elif flags & STREAM_SYMMETRIC:
            desk.addresses[k] = <int64_t>(job.window[stream.pe] + stream.at.offset)
        elif stream.way == IN_PLACE:
            desk.strides[k] = stream.stride
            desk.addresses[k] = (<int64_t>job.records + stream.array.offset
                                 + stream.offset * stream.array.itemsize)
        else:
            desk.strides[k] = stream.stride != 0 or stream.way == INTERLEAVED
            desk.addresses[k] = <int64_t>(desk.buffers + k * BUFFER_BYTES)
            if flags == STREAM_FETCH and stream.way == BUFFERED and (n == 1 or stream.stride == 1):
                fetch_patch(desk, first_read(loop, k), k, n, loop[4 + 2 * k])
            elif flags == STREAM_FETCH and desk.strides[k] == 0:
                fetch_patch(desk, first_read(loop, k), k, 1, 0)
            elif flags & STREAM_FETCH:
                carry_run(desk, first_read(loop, k), False, k, n)
            else:
                stream.patch.rows = 0
    memset(desk.counts, 0, loop[1] * sizeof(int64_t))
    desk.loop, desk.planned = loop, n
    return n


cdef inline void tally_in_place(Desk* desk, int k, Stream* stream, uint64_t where,
                                bint putting) noexcept nogil:
    cdef Descriptor* array = stream.array
    cdef int64_t size = array.itemsize, count = desk.counts[k]
    cdef int64_t start = array.offset - array.origin + stream.offset * size
    cdef int64_t last = start + (min(count, desk.planned) - 1) * stream.stride * size
    cdef int64_t low = min(start, last), high = max(start, last) + size
    cdef int op = traced_op(OP_PUT if putting else OP_GET, job.me)
    cdef Tally* tally = &desk.tallies[desk.recent[k]]
    if tally.where == where and tally.what == tally_key(op, job.me, array.allocation, size):
        add_to(tally, low, high, count, size)
    else:
        desk.recent[k] = add_tally(desk, where, op, job.me, array.allocation, low, high, count, size, 0)


cdef int64_t finish_run(Desk* desk) except -1 nogil:
    """Tally the accesses that the loop has counted, and send the writes that were held back."""
    cdef const int64_t* loop = desk.loop
    cdef const int64_t* counter
    cdef Stream* stream
    cdef int64_t count
    cdef int k
    desk.loop = NULL
    for k in range(loop[1] if loop != NULL else 0):
        counter, count = loop + 3 + 2 * loop[0] + 3 * k, desk.counts[k]
        stream = &desk.streams[counter[0]]
        if count == 0:
            continue
        if loop[3 + 2 * counter[0]] & STREAM_SYMMETRIC:
            add_tally(desk, counter[1], OP_PUT if counter[2] else OP_GET, stream.pe,
                      stream.at.allocation, stream.at.within,
                      stream.at.within + desk.requests[counter[0]].nbytes, count,
                      desk.requests[counter[0]].itemsize, 0)
            if counter[2]:
                wake(&records_of(stream.pe).futex)
        elif stream.way == IN_PLACE:
            tally_in_place(desk, k, stream, counter[1], counter[2])
        elif counter[2]:
            carry_run(desk, counter[1], True, counter[0], count)
    return 0


cdef int64_t forget_patches(Desk* desk) noexcept nogil:
    cdef int k
    for k in range(MAX_STREAMS):
        desk.streams[k].patch.rows = 0
    return 0
