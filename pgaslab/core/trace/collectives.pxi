# What a collective is to the records: a delivery from each member that it takes payload from,
# whatever way the bytes travelled, and marks on the caller's own source and target.

cdef inline void record_delivery(Sync* call, int source, int target, size_t nbytes, uint64_t end,
                                 bint has_steps=False) noexcept:
    """Count payload that this PE got or gave, and in a traced run add it to the ring."""
    cdef DeliveryRing* deliveries = &job.records.deliveries
    if target == job.me:
        job.records.received[source] += nbytes
    else:
        job.records.sent[target] += nbytes
    if trace.transfers and nbytes:
        deliveries.ring[deliveries.head % RING_EVENTS] = Delivery(
            call.start, end, nbytes, call.at.allocation, job.phase, call.place.line, source, target,
            call.place.file, call.op, has_steps)
        store_release(&deliveries.head, deliveries.head + 1)


cdef void record_copy(int op, int source, int target, uint32_t allocation, size_t nbytes,
                      uint64_t start) noexcept:
    """Record a delivery in a collective that is written in Python, unless `op` is a mere step."""
    cdef Sync call
    if not op_is(op, OP_FLAG_COLLECTIVE):
        return
    describe_sync(&call, SYNC_COLLECTIVE, op)
    call.at.allocation, call.start = allocation, start
    if start:
        call.place = calling_place()
    record_delivery(&call, source, target, nbytes, trace_start())


def record_deliveries(int op, uint32_t allocation, sizes, pes=None):
    """Record that this PE has just got `sizes` bytes from `pes`, or from each PE, in a collective."""
    for pe, nbytes in enumerate(sizes) if pes is None else zip(pes, sizes):
        record_copy(op, pe, job.me, allocation, nbytes, trace_start())


cdef inline void record_collective(Sync* call, uint64_t end) noexcept:
    cdef Collective* c = <Collective*>call.detail
    cdef int op = c.call.op, first = 0, stop = c.team.size, rank
    if op == OP_BROADCAST:
        first, stop = c.call.root, c.call.root + 1
    elif op == OP_SUM_INSCAN or op == OP_SUM_EXSCAN:
        stop = c.team.rank + (op == OP_SUM_INSCAN)
    for rank in range(first, stop):
        record_delivery(call, member(c.team, rank), job.me,
                        c.contributions[rank] if op == OP_COLLECT else c.own.nbytes, end,
                        c.call.algorithm != ALGORITHM_AUTO)
    if trace.transfers:
        mark_collective(c)


cdef void mark_part(Collective* c, size_t first, size_t count, size_t step, bint writes) noexcept:
    """Mark `count` elements of a collective's target, or else its source, from number `first` on."""
    cdef PyObject* array = c.target_array if writes else c.source_array
    cdef Address at = c.target if writes else c.source
    cdef size_t itemsize = c.call.itemsize, k
    if not is_out_of_order(array) or count == count_of(<cnp.ndarray>array):
        mark(job.me, shifted(at, first * itemsize), count, itemsize, step * itemsize, writes)
        return
    for k in range(count):
        mark(job.me, shifted(at, element_offset(<cnp.ndarray>array, first + k * step)), 1, itemsize,
             0, writes)


cdef void mark_collective(Collective* c) noexcept:
    cdef int op = c.call.op
    cdef size_t itemsize = max(c.call.itemsize, 1), before = 0, after = 0
    cdef size_t written = c.written // itemsize, sent = c.own.nbytes // itemsize
    if op == OP_ALLTOALL:
        sent = written
    elif op == OP_BROADCAST and c.team.rank != c.call.root:
        sent = 0
    elif op == OP_BROADCAST and c.own.source == c.own.target:
        written = 0
    elif (op == OP_COLLECT or op == OP_FCOLLECT) and c.own.source == c.own.target + c.own_place:
        # The member's own piece is in place already.
        before = c.own_place // itemsize
        after = before + sent
    mark_part(c, 0, sent, c.call.source_stride, False)
    if before:
        mark_part(c, 0, before, 1, True)
    mark_part(c, after, written - after, c.call.target_stride, True)
