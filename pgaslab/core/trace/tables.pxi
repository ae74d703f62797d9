# What a run records, in this PE's window: exact totals, and rings of the newest events.
# All of this runs under the GIL, which makes a PE's threads one writer.

cdef enum:
    TOTAL_SLOTS = 2 * MAX_TOTALS
    # Rows kept back for sums by operation and size alone, once the table is nearly full.
    SPARE_TOTALS = 3072

cdef struct Trace:
    bint transfers  # are traced, and not only waits
    bint stepping
    uint32_t most_excerpts  # 0 once they have been taken
    uint32_t region
    uint64_t region_start
    # The present phase: when it began, and what it has spent in waits, in transfers and off a core.
    uint64_t phase_start, blocked_ticks, moving_ticks, stalled_ns
    uint64_t brief_ticks, last_brief_ticks
    Total* last_total
    uint16_t total_rows[TOTAL_SLOTS]  # a hash table of row + 1

cdef Trace trace
cdef Total no_total
trace.last_total = &no_total


cdef void clear_tables() noexcept:
    trace.last_total = &no_total
    if job.records.state.totals:
        memset(trace.total_rows, 0, sizeof(trace.total_rows))
    job.records.state.totals = job.records.events.head = job.records.barriers.head = 0
    job.records.state.excerpts = job.records.deliveries.head = 0
    memset(job.records.received, 0, job.npes * sizeof(uint64_t))
    memset(job.records.sent, 0, job.npes * sizeof(uint64_t))
    trace.region = trace.blocked_ticks = trace.moving_ticks = trace.stalled_ns = 0


cdef inline bint is_total_of(Total* row, int op, int peer, uint32_t allocation, int size_class,
                             Place place) noexcept:
    return (row.line == place.line and row.op == op and row.peer == peer and row.file == place.file
            and row.allocation == allocation and row.size_class == size_class)


cdef Total* find_total(int op, int peer, uint32_t allocation, int size_class, Place place,
                       uint32_t region) noexcept:
    cdef uint64_t mixed = (
        (allocation | <uint64_t>place.line << 32) * 0x9E3779B97F4A7C15ULL
        + (place.file | op << 16 | size_class << 24 | <uint64_t>peer << 32) * 0xC2B2AE3D27D4EB4FULL
    )
    cdef size_t slot = ((mixed >> 40) + 7919 * region) % TOTAL_SLOTS
    cdef uint32_t used = job.records.state.totals
    cdef Total* row
    while trace.total_rows[slot]:
        row = &job.records.totals[trace.total_rows[slot] - 1]
        if is_total_of(row, op, peer, allocation, size_class, place) and row.region == region:
            return row
        slot = (slot + 1) % TOTAL_SLOTS
    if used >= MAX_TOTALS - SPARE_TOTALS and (place.line or allocation or peer >= 0 or region):
        return find_total(op, -1, 0, size_class, Place(0, 0), 0)
    job.records.totals[used] = Total(0, 0, 0, allocation, place.line, peer, place.file, op,
                                     size_class, region)
    trace.total_rows[slot] = used + 1
    store_release(&job.records.state.totals, used + 1)
    return &job.records.totals[used]


cdef inline void add_total(int op, int peer, uint32_t allocation, Place place, uint64_t calls,
                           size_t nbytes, uint64_t ticks) noexcept:
    cdef int size_class = bit_length(nbytes // calls if calls > 1 else nbytes)
    cdef Total* total = trace.last_total
    if rarely(not is_total_of(total, op, peer, allocation, size_class, place)):
        total = trace.last_total = find_total(op, peer, allocation, size_class, place, trace.region)
    total.count += calls
    total.nbytes += nbytes
    total.ticks += ticks


cdef inline Event* new_event(int op, int peer, Address at, size_t nbytes, uint64_t start,
                             uint64_t end, Place place) noexcept:
    """Fill the ring's next event. Readers see it only after `publish_event`."""
    cdef Event* event = &job.records.events.ring[job.records.events.head % RING_EVENTS]
    event.start, event.end, event.offset, event.nbytes = start, end, at.within, nbytes
    event.op, event.peer, event.allocation = op, peer, at.allocation
    event.phase, event.line, event.file = job.phase, place.line, place.file
    event.stride = event.width = event.stalled_ns = event.team = event.region = event.is_root = 0
    event.excerpt = event.scattered = 0
    return event


cdef inline void publish_event() noexcept:
    store_release(&job.records.events.head, job.records.events.head + 1)


cdef inline void record_transfers(int op, int pe, Address at, uint64_t calls, size_t nbytes,
                                  Py_ssize_t stride, size_t width, uint64_t start, uint64_t end,
                                  Place place, uint16_t excerpt=0,
                                  bint scattered=False) noexcept:
    """Record calls of one size as one event: pieces of `width` bytes, or with 0 a single piece."""
    add_total(op, pe, at.allocation, place, calls, nbytes, end - start)
    cdef Event* event = new_event(op, pe, at, nbytes, start, end, place)
    event.stride, event.width, event.excerpt, event.scattered = stride, width, excerpt, scattered
    publish_event()
    # The steps of a collective are part of its wait.
    if op != OP_STEP_GET and op != OP_STEP_SIGNAL:
        trace.moving_ticks += end - start


cdef inline uint64_t trace_start() noexcept nogil:
    """The time, or 0 if transfers are not being traced."""
    return tick() if trace.transfers else 0
