# Counters, totals and event rings. Everything here runs under the GIL, which makes a PE's
# threads one writer.

cdef struct Extent:
    # Where a call's symmetric bytes lie: the same on every PE.
    size_t offset  # from the window's start
    size_t within  # from the allocation's start
    uint32_t allocation

cdef enum:
    TOTAL_SLOTS = 2 * MAX_TOTALS
    # Rows kept back for sums by operation and size alone, once the table is nearly full.
    SPARE_TOTALS = 3072
    TIME_ONE_IN = 32

cdef uint16_t total_rows[TOTAL_SLOTS]  # a hash table of row + 1
cdef Total no_total
cdef Total* last_total = &no_total
cdef uint32_t phase, region
cdef uint64_t phase_stall_ns
cdef uint64_t phase_start, blocked_ticks, moving_ticks
cdef uint64_t brief_ticks, last_brief_ticks
cdef Extent NO_EXTENT = Extent(0, 0, 0)


cdef void clear_records() noexcept:
    global phase, blocked_ticks, moving_ticks, last_total, region, phase_stall_ns
    last_total = &no_total
    if mine.state.totals:
        memset(total_rows, 0, sizeof(total_rows))
    memset(mine.counters, 0, npes * sizeof(Counter))
    mine.state.totals = mine.events.head = mine.barriers.head = 0
    phase = blocked_ticks = moving_ticks = region = phase_stall_ns = 0


cdef Total* find_total(int op, int peer, uint32_t allocation, int size_class, Place place) noexcept:
    cdef uint64_t mixed = (
        (allocation | <uint64_t>place.line << 32) * 0x9E3779B97F4A7C15ULL
        + (place.file | op << 16 | size_class << 24 | <uint64_t>peer << 32) * 0xC2B2AE3D27D4EB4FULL
    )
    cdef size_t slot = ((mixed >> 40) + 7919 * region) % TOTAL_SLOTS
    cdef uint32_t used = mine.state.totals
    cdef Total* row
    while total_rows[slot]:
        row = &mine.totals[total_rows[slot] - 1]
        if sums(row, op, peer, allocation, size_class, place) and row.region == region:
            return row
        slot = (slot + 1) % TOTAL_SLOTS
    if used >= MAX_TOTALS - SPARE_TOTALS and (place.line or allocation or peer >= 0 or region):
        return spare_total(op, size_class)
    mine.totals[used] = Total(0, 0, 0, allocation, place.line, peer, place.file, op, size_class,
                              region)
    total_rows[slot] = used + 1
    store_release(&mine.state.totals, used + 1)
    return &mine.totals[used]


cdef Total* spare_total(int op, int size_class) noexcept:
    global region
    cdef uint32_t inside = region
    region = 0
    cdef Total* row = find_total(op, -1, 0, size_class, Place(0, 0))
    region = inside
    return row


cdef inline bint sums(Total* row, int op, int peer, uint32_t allocation, int size_class,
                      Place place) noexcept:
    return (row.line == place.line and row.op == op and row.peer == peer and row.file == place.file
            and row.allocation == allocation and row.size_class == size_class)


cdef inline void log(Ring* ring, Event event) noexcept:
    ring.events[ring.head % RING_EVENTS] = event
    store_release(&ring.head, ring.head + 1)


cdef inline void add_total(int op, int peer, uint32_t allocation, size_t nbytes, uint64_t ticks,
                           Place place) noexcept:
    global last_total
    cdef Total* total = last_total
    if not sums(total, op, peer, allocation, bit_length(nbytes), place):
        total = last_total = find_total(op, peer, allocation, bit_length(nbytes), place)
    total.count += 1
    total.nbytes += nbytes
    total.ticks += ticks


cdef uint64_t record(int op, int peer, Extent* at, size_t nbytes, uint64_t start,
                     Py_ssize_t stride, size_t width) noexcept:
    """Record a call that began at `start` and ends now, and return the ticks that it took."""
    return record_span(op, peer, at, nbytes, start, tick(), stride, width)


cdef inline uint64_t record_span(int op, int peer, Extent* at, size_t nbytes, uint64_t start,
                                 uint64_t end, Py_ssize_t stride, size_t width) noexcept:
    cdef Place place = here()
    add_total(op, peer, at.allocation, nbytes, end - start, place)
    log(&mine.events, Event(start, end, at.within, nbytes, stride, width, at.allocation, phase,
                            place.line, peer, place.file, op))
    return end - start


cdef inline uint64_t trace_start() noexcept:
    return tick() if tracing else 0


cdef inline void record_transfer(int op, int pe, Extent* at, size_t nbytes, uint64_t start,
                                 Py_ssize_t stride=0, size_t width=0) noexcept:
    """Count a put, get or atomic, and trace it if `start` came from a tracing PE."""
    global moving_ticks
    mine.counters[pe].calls += 1
    mine.counters[pe].nbytes += nbytes
    if start:
        moving_ticks += record(op, pe, at, nbytes, start, stride, width)


cdef inline void record_brief_transfer(int op, int pe, Extent* at, size_t nbytes,
                                       uint64_t start) noexcept:
    """The same for a few bytes in a mapped window."""
    record_transfer(op, pe, at, nbytes, 0)
    if start:
        trace_brief_transfer(op, pe, at, nbytes, start)


cdef void trace_brief_transfer(int op, int pe, Extent* at, size_t nbytes, uint64_t start) noexcept:
    # Reading the clock takes longer than such a transfer. So one in several is timed, and the
    # others are taken to be as quick as the quicker of the last two, as one may be interrupted.
    global moving_ticks, brief_ticks, last_brief_ticks
    cdef uint64_t ticks = brief_ticks
    if (start >> 4) % TIME_ONE_IN == 0 or ticks == 0:
        ticks = tick() - start
        brief_ticks, last_brief_ticks = min(ticks, last_brief_ticks), ticks
    moving_ticks += record_span(op, pe, at, nbytes, start, start + ticks, 0, 0)


cdef inline void record_wait(int op, int peer, Extent* at, size_t nbytes, uint64_t start,
                             uint32_t role=0) noexcept:
    record_wait_at(op, peer, at, nbytes, start, here(), role)


cdef inline void record_wait_at(int op, int peer, Extent* at, size_t nbytes, uint64_t start,
                                Place place, uint32_t role=0) noexcept:
    global blocked_ticks, phase_stall_ns
    cdef uint64_t end = tick(), stall = take_stall(end)
    phase_stall_ns += stall
    add_total(op, peer, at.allocation, nbytes, end - start, place)
    log(&mine.events, Event(start, end, at.within, nbytes, stall, role, at.allocation, phase,
                            place.line, peer, place.file, op))
    blocked_ticks += end - start


cdef inline int record_barrier(int op, uint64_t start, Place place) except -1:
    """Record a barrier of all PEs, which ends the phase."""
    global phase, phase_start, blocked_ticks, moving_ticks, phase_stall_ns
    cdef uint64_t end = tick()
    cdef uint32_t stall_us = min((phase_stall_ns + take_stall(end)) // 1000, UINT32_MAX)
    add_total(op, -1, 0, 0, end - start, place)
    log(&mine.barriers, Event(start, end, blocked_ticks, moving_ticks, phase_start, stall_us, 0,
                              phase, place.line, -1, place.file, op))
    phase, phase_start = phase + 1, end
    blocked_ticks = moving_ticks = phase_stall_ns = 0
    if op == OP_END:
        mine.state.ended = end
    elif rarely(stepping):
        await_step()
    return 0


def now():
    """Read the clock, for `record_call`."""
    return tick()


def record_call(int op, uint64_t start, uint32_t allocation=0, size_t nbytes=0):
    """Record a collective that is written in Python and began at `start`."""
    cdef Extent at = Extent(0, 0, allocation)
    record_wait(op, -1, &at, nbytes, start)
