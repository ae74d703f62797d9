# Compiled code holds no GIL, so it sums its accesses in a hash table, which is recorded in one go.

cdef void record_counters(ThreadContext* context) noexcept with gil:
    cdef uint64_t end = trace_start()
    cdef AccessCounter* counter
    cdef int k, pe
    for k in range(context.used):
        counter = &context.counters[context.order[k]]
        pe = <int>(counter.what >> 16 & 65535) - 1
        if pe >= 0:
            count_traffic(pe, counter.count, counter.nbytes)
        if end:
            trace_counter(counter, pe, end)
        counter.what = 0
    context.used = 0


cdef void trace_counter(AccessCounter* counter, int pe, uint64_t end) noexcept:
    """Record one event for all the calls, as if evenly spread over the bytes that they touched."""
    cdef uint64_t width = max(counter.nbytes // counter.count, 1), stride = 0
    cdef uint64_t span = counter.high - counter.low
    if counter.count > 1:
        stride = (span - min(width, span)) // (counter.count - 1)
        stride -= stride % width
    if counter.nbytes <= width or stride == width or width > UINT32_MAX:
        stride = width = 0
    record_transfers(counter.what & 255, pe, Address(0, counter.low, counter.what >> 32),
                     counter.count, counter.nbytes, stride, width, end - counter.ticks, end,
                     place_of(counter.where), counter.excerpts.number,
                     counter.count > 1 or span != counter.nbytes)


cdef int64_t flush_counters(ThreadContext* context) noexcept nogil:
    # The interpreter is about to go on, and its cache has seen none of compiled code's writes.
    empty_cache()
    if context.used:
        record_counters(context)
    return 0


cdef inline uint64_t counter_key(int op, int pe, uint32_t allocation, size_t each) noexcept nogil:
    return <uint64_t>allocation << 32 | (pe + 1) << 16 | bit_length(each) << 8 | op


cdef inline void add_to_counter(AccessCounter* counter, size_t low, size_t high, uint64_t count,
                                size_t each) noexcept nogil:
    counter.count += count
    counter.nbytes += count * each
    counter.low, counter.high = min(counter.low, low), max(counter.high, high)


cdef size_t count_calls(ThreadContext* context, uint64_t where, int op, int pe,
                        uint32_t allocation, size_t low, size_t high, uint64_t count, size_t each,
                        uint64_t ticks) noexcept nogil:
    """Count calls of `each` bytes, from `low` to `high` in their allocation. Give the slot."""
    cdef uint64_t what = counter_key(op, pe, allocation, each)
    cdef size_t slot = ((what + (where << 44)) * 0x9E3779B97F4A7C15ULL) >> 53
    cdef AccessCounter* counter = &context.counters[slot]
    while counter.what and (counter.what != what or counter.where != where):
        slot = (slot + 1) % (2 * MAX_COUNTERS)
        counter = &context.counters[slot]
    if rarely(not counter.what):
        counter[0] = AccessCounter(where, what, 0, 0, 0, low, high, Excerpts(0, 0))
        context.order[context.used] = slot
        context.used += 1
    add_to_counter(counter, low, high, count, each)
    counter.ticks += ticks
    if rarely(context.used == MAX_COUNTERS):
        record_counters(context)
    return slot


cdef inline uint64_t ticks_since(uint64_t start) noexcept nogil:
    return tick() - start if start else 0


cdef inline void count_access(ThreadContext* context, uint64_t where, Access* access,
                              uint64_t start) noexcept nogil:
    cdef Range touched = range_of(access.at.within, &access.shape)
    cdef int op = traced_op(access.op, access.pe) if access.flags & ACCESS_UPC else access.op
    cdef size_t slot = count_calls(context, where, op, access.pe, access.at.allocation, touched.low,
                                   touched.high, 1, access.shape.count * access.shape.width,
                                   ticks_since(start))
    if trace.transfers and rarely(takes_excerpts()) and (
            context.counters[slot].excerpts.count < EXCERPTS_OF_ONE):
        excerpt_access(&context.counters[slot].excerpts, access)
