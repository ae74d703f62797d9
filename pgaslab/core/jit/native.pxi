# What compiled functions call, without the GIL: single accesses, atomics, polls, and the tallies
# that become records. A `where` is a line, plus a file's number in `compiled_files` times 2 ** 32.
# A shared array is the address of its object, which the caller keeps alive.

cdef enum:
    MAX_STREAMS = 32
    MAX_COUNTERS = 64
    STREAM_AXES = 4
    TALLIES = 1024
    SIGNALS_NS = 200_000_000

cdef struct Tally:
    uint64_t where, what, count, nbytes, ticks
    size_t low, high

cdef struct StreamRequest:
    # What a loop says of one access: its indices in the next two iterations.
    int64_t array, pe, nbytes, itemsize
    int64_t first[STREAM_AXES]
    int64_t second[STREAM_AXES]

cdef struct Patch:
    # Remote elements in a buffer: `rows` runs of `width`, `pitch` apart in their owner's part.
    int64_t allocation, pe, first, width, rows, pitch

cdef struct Home:
    # One of this thread's blocks. If each index is from `low` up to `high`, and their sum by
    # `scale` from `first` up to `end`, the element's place in the part is that sum plus `bias`.
    int64_t array, first, end, bias
    int64_t low[STREAM_AXES]
    int64_t high[STREAM_AXES]
    int64_t scale[STREAM_AXES]

cdef struct Outcome:
    # For `explain()`: a stream's remote transfers, the elements in them, and the iterations that
    # went element by element because their owner changed too often.
    int64_t transfers, elements, unbatched

cdef struct Stream:
    Descriptor* array
    Outcome* outcome
    Home home
    int way
    int64_t pe, offset, stride, room, period
    int64_t first[STREAM_AXES]
    int64_t step[STREAM_AXES]
    Address at
    Patch patch

cdef struct Desk:
    # One thread's scratch space. Compiled code reads and writes the words up to `requests`.
    int64_t failed_at, cancelled, run, direct
    int64_t counts[MAX_COUNTERS]
    int64_t addresses[MAX_STREAMS]
    int64_t strides[MAX_STREAMS]
    StreamRequest requests[MAX_STREAMS]
    Stream streams[MAX_STREAMS]
    const int64_t* loop
    int64_t planned
    uint16_t recent[MAX_COUNTERS]  # the tally that each counter last went to
    char* buffers
    uint64_t looked, spinning, spin_tick
    bint asleep
    int used
    uint16_t order[TALLIES]
    Tally tallies[2 * TALLIES]

#: The files that compiled code comes from.
compiled_files = []


cdef Place place_of(uint64_t where) noexcept:
    return Place(file_number(compiled_files[where >> 32]), where & UINT32_MAX)


cdef void record_tallies(Desk* desk) noexcept with gil:
    cdef uint64_t end = trace_start()
    cdef Tally* tally
    cdef int k, pe
    for k in range(desk.used):
        tally = &desk.tallies[desk.order[k]]
        pe = <int>(tally.what >> 16 & 65535) - 1
        if pe >= 0:
            count_traffic(pe, tally.count, tally.nbytes)
        if end:
            trace_tally(tally, pe, end)
        tally.what = 0
    desk.used = 0


cdef void trace_tally(Tally* tally, int pe, uint64_t end) noexcept:
    """Record one event for all the calls, as if evenly spread over the bytes that they touched."""
    cdef uint64_t width = max(tally.nbytes // tally.count, 1), stride = 0
    if tally.count > 1:
        stride = (tally.high - tally.low - min(width, tally.high - tally.low)) // (tally.count - 1)
        stride -= stride % width
    if tally.nbytes <= width or stride == width or width > UINT32_MAX:
        stride = width = 0
    record_transfers(tally.what & 255, pe, Address(0, tally.low, tally.what >> 32), tally.count,
                     tally.nbytes, stride, width, end - tally.ticks, end, place_of(tally.where))


cdef int64_t publish_tallies(Desk* desk) noexcept nogil:
    # The interpreter is about to go on, and its cache has seen none of compiled code's writes.
    empty_cache()
    if desk.used:
        record_tallies(desk)
    return 0


cdef inline uint64_t tally_key(int op, int pe, uint32_t allocation, size_t each) noexcept nogil:
    return <uint64_t>allocation << 32 | (pe + 1) << 16 | bit_length(each) << 8 | op


cdef inline void add_to(Tally* tally, size_t low, size_t high, uint64_t count,
                        size_t each) noexcept nogil:
    tally.count += count
    tally.nbytes += count * each
    tally.low, tally.high = min(tally.low, low), max(tally.high, high)


cdef size_t add_tally(Desk* desk, uint64_t where, int op, int pe, uint32_t allocation, size_t low,
                      size_t high, uint64_t count, size_t each, uint64_t ticks) noexcept nogil:
    """Count calls of `each` bytes, from `low` to `high` in their allocation. Give the slot."""
    cdef uint64_t what = tally_key(op, pe, allocation, each)
    cdef size_t slot = ((what + (where << 44)) * 0x9E3779B97F4A7C15ULL) >> 53
    cdef Tally* tally = &desk.tallies[slot]
    while tally.what and (tally.what != what or tally.where != where):
        slot = (slot + 1) % (2 * TALLIES)
        tally = &desk.tallies[slot]
    if rarely(not tally.what):
        tally[0] = Tally(where, what, 0, 0, 0, low, high)
        desk.order[desk.used] = slot
        desk.used += 1
    add_to(tally, low, high, count, each)
    tally.ticks += ticks
    if rarely(desk.used == TALLIES):
        record_tallies(desk)
    return slot


cdef inline bint parts_are_observed() noexcept nogil:
    return rarely(instruments.access_scopes & SCOPE_PART)


cdef inline uint64_t transport_start(int pe) noexcept nogil:
    # A direct access is quicker than the clock, and counts as part of the computing around it.
    return tick() if rarely(not is_mapped(pe)) and trace.transfers else 0


cdef inline uint64_t ticks_since(uint64_t start) noexcept nogil:
    return tick() - start if start else 0


cdef inline Descriptor* descriptor_of(PyObject* array) noexcept nogil:
    return (<Shared>array).descriptor


cdef int refuse_index(PyObject* array, int64_t index, int axis) except -1 with gil:
    if descriptor_of(array).freed:
        raise refusals.freed((<object>array).name)
    raise (<object>array)._out_of_range(index, axis)


cdef inline int translate(PyObject* array, const int64_t* indices, Cursor* cursor) except -1 nogil:
    cdef Descriptor* layout = descriptor_of(array)
    cdef int64_t at, extent
    cdef int axis
    cursor[0] = Cursor(0, 0, 0, 0)
    if rarely(layout.freed):
        return refuse_index(array, 0, 0)
    for axis in range(layout.ndim):
        extent = layout.axes[axis].extent
        at = indices[axis] + extent if indices[axis] < 0 else indices[axis]
        if rarely(<uint64_t>at >= <uint64_t>extent):
            return refuse_index(array, indices[axis], axis)
        cursor.lead = cursor.lead * extent + at
        if layout.tiled:
            deal(&layout.axes[axis], at, cursor)
    if not layout.tiled:
        deal(&layout.flat, cursor.lead, cursor)
    cursor.thread += layout.owner
    return 0


cdef int64_t native_owner(PyObject* array, const int64_t* indices) except -1 nogil:
    cdef Cursor cursor
    translate(array, indices, &cursor)
    return cursor.thread


cdef int64_t native_extent(PyObject* array, int64_t axis) noexcept nogil:
    return descriptor_of(array).axes[axis].extent


cdef int64_t native_part(PyObject* array, int64_t* shape) except -1 nogil:
    """Give the address of `A.local`, and its shape."""
    cdef Descriptor* layout = descriptor_of(array)
    cdef int64_t thread = job.me - layout.owner
    cdef int axis
    if rarely(layout.freed):
        return refuse_index(array, 0, 0)
    shape[0] = local_extent(&layout.flat, thread) if 0 <= thread < layout.flat.grid else 0
    for axis in range(layout.ndim - 1 if layout.tiled else -1, -1, -1):
        shape[axis] = local_extent(&layout.axes[axis], thread % layout.axes[axis].grid)
        thread //= layout.axes[axis].grid
    return <int64_t>(<char*>job.records + layout.offset)


cdef inline void tally_access(Desk* desk, uint64_t where, Access* access,
                              uint64_t start) noexcept nogil:
    cdef Range touched = range_of(access.at.within, &access.shape)
    add_tally(desk, where, traced_op(access.op, access.pe) if access.flags & ACCESS_UPC else access.op,
              access.pe, access.at.allocation, touched.low, touched.high, 1,
              access.shape.count * access.shape.width, ticks_since(start))


cdef int64_t native_element(Desk* desk, uint64_t where, int64_t putting, PyObject* array,
                            const int64_t* indices, char* local) except -1 nogil:
    cdef Descriptor* layout = descriptor_of(array)
    cdef Cursor cursor
    translate(array, indices, &cursor)
    cdef Access access
    describe_shared(&access, OP_PUT if putting else OP_GET, SCOPE_PART, cursor.thread,
                    address_in(layout, layout.offset + cursor.offset * layout.itemsize),
                    contiguous(layout.itemsize), local, layout.strict)
    cdef uint64_t start = transport_start(access.pe)
    perform_shared(&access)
    tally_access(desk, where, &access, start)
    return 0


cdef inline bint find_extent(char* address, int64_t nbytes, int64_t pe, Address* at) noexcept nogil:
    """Tell whether `pe` exists and the bytes are symmetric."""
    return nbytes >= 0 and <uint64_t>pe < <uint64_t>job.npes and find_address(address, nbytes, at)


# The next two give 0 if they decline. The caller then makes the ordinary call, which either knows
# how to do it or words the refusal.

cdef int64_t native_transfer(Desk* desk, uint64_t where, int64_t op, char* symmetric,
                             int64_t room, char* local, int64_t nbytes, int64_t pe) except -1 nogil:
    cdef Address at
    if not (0 <= nbytes <= room and find_extent(symmetric, room, pe, &at)):
        return 0
    # Compiled code has no array object to keep alive while a transfer is put off.
    if op_is(op, OP_FLAG_NONBLOCKING) and (not is_mapped(pe) or parts_are_observed()):
        return 0
    cdef Access access
    describe_access(&access, op, SCOPE_PART, pe, at, contiguous(nbytes), local)
    cdef uint64_t start = trace_start() if nbytes > SMALL_COPY else transport_start(pe)
    perform(&access)
    tally_access(desk, where, &access, start)
    return 1


cdef int64_t native_atomic(Desk* desk, uint64_t where, int64_t op, char* word, int64_t width,
                           uint64_t value, uint64_t other, int64_t pe,
                           uint64_t* old) except -1 nogil:
    cdef Address at
    if <size_t>word & (width - 1) or not find_extent(word, width, pe, &at):
        return 0
    cdef Access access
    describe_access(&access, op, SCOPE_PART, pe, at, contiguous(width), <char*>old)
    cdef uint64_t start = transport_start(pe)
    access.operand, access.condition = value, other
    if old != NULL:
        old[0] = 0
    perform(&access)
    tally_access(desk, where, &access, start)
    return 1


cdef int64_t native_shared_atomic(Desk* desk, uint64_t where, int64_t op, PyObject* array,
                                  const int64_t* indices, uint64_t value, uint64_t other,
                                  uint64_t* old) except -1 nogil:
    cdef Descriptor* layout = descriptor_of(array)
    cdef Cursor cursor
    translate(array, indices, &cursor)
    cdef size_t offset = layout.offset + cursor.offset * layout.itemsize
    if not is_mapped(cursor.thread):
        keep_order(cursor.thread, offset, layout.itemsize, False)
    return native_atomic(desk, where, op, <char*>job.records + offset, layout.itemsize, value, other,
                         cursor.thread, old)


cdef int64_t native_order(Desk* desk, uint64_t where, int64_t op) except -1 nogil:
    cdef uint64_t start = tick() if has_transport() and trace.transfers else 0
    cdef Sync sync
    describe_sync(&sync, SYNC_QUIET if op == OP_QUIET else SYNC_FENCE, op, NULL, SCOPE_RUNTIME)
    fence_or_quiet(&sync)
    add_tally(desk, where, op, -1, 0, 0, 0, 1, 0, ticks_since(start))
    return 0


cdef int check_signals() except -1 with gil:
    return PyErr_CheckSignals()


cdef int64_t native_poll(Desk* desk) except -1 nogil:
    """Raise if the run is cancelled. Now and then, run the handlers of signals."""
    if load_acquire(&job.header.cancelled) == <uint64_t>desk.run:
        return raise_cancelled()
    cdef uint64_t now = nanoseconds()
    if not desk.looked:
        desk.looked = now
    elif now - desk.looked > SIGNALS_NS:
        desk.looked = now
        check_signals()
    return 0


cdef void publish_spin(Desk* desk, uint64_t where, char* flag, PyObject* array) noexcept with gil:
    cdef Call call = new_call(NULL, OP_WAIT_UNTIL)
    cdef Address at
    call.count = 1
    if array != NULL:
        call.allocation = descriptor_of(array).allocation
        call.offset = descriptor_of(array).origin - HEAP_START
        call.count = max(local_extent(&descriptor_of(array).flat, 0), 1)
    elif find_extent(flag, 1, job.me, &at):
        call.allocation, call.offset = at.allocation, at.offset - HEAP_START
    record_tallies(desk)
    publish_wait(&call, desk.spin_tick)
    publish_place(place_of(where))


cdef int64_t native_spin(Desk* desk, uint64_t where, char* flag, PyObject* array) except -1 nogil:
    """One turn of a loop that does nothing but test a flag: a wait, as far as others can tell."""
    poll_transport()
    cdef uint64_t now = nanoseconds()
    if not desk.spinning:
        desk.spinning, desk.spin_tick = now, tick()
    if now - desk.spinning < YIELD_NS:
        if job.oversubscribed or now - desk.spinning > SPIN_NS:
            sched_yield()
        return 0
    if not desk.asleep and on_main_thread():
        complete()
        publish_spin(desk, where, flag, array)
        desk.asleep = True
    if load_acquire(&job.header.cancelled) == <uint64_t>desk.run:
        return raise_cancelled()
    if desk.asleep:
        count_poll()
    if now - desk.looked > HOUSEKEEPING_NS:
        desk.looked = now
        housekeeping(never, NULL, desk.asleep)
    sleep_on(&job.records.futex, load_acquire(&job.records.futex.wakes),
             min((now - desk.spinning) // 8, FLAG_SLEEP_NS))
    return 0


cdef int64_t end_spin(Desk* desk, uint64_t where) noexcept nogil:
    if desk.asleep:
        retract_wait()
    if desk.spinning and where:
        record_spin(desk, where)
    desk.spinning = desk.asleep = 0
    return 0


cdef void record_spin(Desk* desk, uint64_t where) noexcept with gil:
    cdef Sync sync
    describe_sync(&sync, SYNC_WAIT, OP_WAIT_UNTIL)
    sync.pe, sync.start, sync.place = job.me, desk.spin_tick, place_of(where)
    record_wait(&sync, tick())
