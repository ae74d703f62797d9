# The run-time half of the aggregation of indirect accesses: a queue for each such access.
#
# For a read, an inspector lists the elements that the coming iterations want, `fill_queue` fetches
# them, and the loop takes them in order. For a write or an atomic, the loop lists the elements with
# their values, and `send_queue` delivers them. Either way there is one transfer for each owner.

cdef enum:
    # Fewer updates than this go one by one, which waits for no network.
    SHORT_QUEUE = 8


cdef inline Queue* begin_queue(ThreadContext* context, QueueInfo* info,
                               Descriptor* array) noexcept nogil:
    cdef Queue* queue = &context.queues[info.number]
    queue.info, queue.array = info, array
    queue.count = queue.used = queue.fetched = 0
    queue.room = 0 if array.freed else min(QUEUE_LENGTH, QUEUE_BYTES // array.itemsize)
    return queue


cdef int64_t open_queue(ThreadContext* context, QueueInfo* info, PyObject* array) noexcept nogil:
    """Give the address of the thread's part. With no `room`, each access stays in its place."""
    cdef Queue* queue = begin_queue(context, info, descriptor_of(array))
    # Picking out the thread's own elements would cost more than a batch saves in shared memory.
    if info.viewed and info.op != OP_GET and not has_transport():
        queue.room = 0
    return <int64_t>job.records + queue.array.offset


cdef int64_t open_symmetric_queue(ThreadContext* context, QueueInfo* info, char* data, int64_t size,
                                  int64_t itemsize) noexcept nogil:
    """The same for atomics on a symmetric array, whose copies count as blocks of a shared one."""
    cdef Descriptor* array = &context.queues[info.number].symmetric
    cdef Address at = Address(0, 0, 0)
    array.freed = not (size > 0 and <size_t>data % itemsize == 0
                       and is_reachable(data, size * itemsize, job.me, &at))
    array.offset, array.origin, array.allocation = at.offset, at.offset - at.within, at.allocation
    array.itemsize, array.ndim = itemsize, 1
    array.flat = array.axes[0] = Axis(size * job.npes, size, job.npes)
    begin_queue(context, info, array)
    return 0


cdef inline void describe_entry(Access* access, Queue* queue, int64_t k) noexcept nogil:
    cdef Descriptor* array = queue.array
    cdef char* value = queue.values + k * array.itemsize
    describe_access(access, queue.info.op, SCOPE_PART, queue.pes[k],
                    address_in(array, array.offset + queue.places[k] * array.itemsize),
                    contiguous(array.itemsize), value)
    if array != &queue.symmetric:
        access.flags = ACCESS_UPC
    if op_is(access.op, OP_FLAG_ATOMIC):
        access.operand = (<uint64_t*>value)[0] if array.itemsize == 8 else (<uint32_t*>value)[0]
        access.local = <char*>&access.old if op_is(access.op, OP_FLAG_FETCHES) else NULL


cdef int move_entries(ThreadContext* context, Queue* queue, int64_t first,
                      int64_t end) except -1 nogil:
    cdef Descriptor* array = queue.array
    cdef int op = queue.info.op
    cdef bint singly = end - first < SHORT_QUEUE and not op_is(op, OP_FLAG_FETCHES)
    cdef uint64_t start = 0 if singly and not has_transport() else trace_start()
    cdef Access access
    cdef int64_t k
    locate_list(array, queue.index + first, end - first, queue.pes + first, queue.places + first)
    if singly or parts_are_observed():
        for k in range(first, end):
            describe_entry(&access, queue, k)
            if access.flags & ACCESS_UPC:
                perform_shared(&access)
            else:
                perform(&access)
    else:
        move_indexed(word_op(op) if op_is(op, OP_FLAG_ATOMIC)
                     else INDEXED_PUT if op == OP_PUT else INDEXED_GET,
                     array.offset, queue.pes + first, queue.places + first, end - first,
                     array.itemsize, queue.values + first * array.itemsize, array.itemsize)
    count_entries(context, queue, first, end, singly, ticks_since(start))
    return 0


cdef void count_entries(ThreadContext* context, Queue* queue, int64_t first, int64_t end,
                        bint singly, uint64_t ticks) noexcept nogil:
    """Count a transfer for each other owner, and an access for each of the thread's own elements."""
    cdef Descriptor* array = queue.array
    cdef QueueInfo* info = queue.info
    cdef size_t size = array.itemsize, within = array.offset - array.origin, slot
    cdef OwnerCount* owner
    cdef int64_t k, calls
    cdef int pe
    memset(context.owners, 0, job.npes * sizeof(OwnerCount))
    for k in range(first, end):
        context.owners[queue.pes[k]].count += 1
    for k in range(first, end if trace.transfers else 0):
        owner = &context.owners[queue.pes[k]]
        if rarely(~queue.places[k] > owner.not_lowest or queue.places[k] > owner.highest):
            owner.not_lowest = max(owner.not_lowest, ~queue.places[k])
            owner.highest = max(owner.highest, queue.places[k])
    for pe in range(job.npes):
        owner = &context.owners[pe]
        if not owner.count:
            continue
        calls = owner.count if singly or pe == job.me else 1
        slot = count_calls(context, info.where, traced_op(info.op, pe), pe, array.allocation,
                           within + ~owner.not_lowest * size, within + (owner.highest + 1) * size,
                           calls, owner.count // calls * size, ticks * owner.count // (end - first))
        if pe != job.me:
            info.outcome.transfers += calls
            info.outcome.elements += owner.count
        if trace.transfers and takes_excerpts():
            excerpt_entries(&context.counters[slot].excerpts, queue, first, end, pe)


cdef void excerpt_entries(Excerpts* kept, Queue* queue, int64_t first, int64_t end,
                          int pe) noexcept nogil:
    cdef Access access
    while first < end and kept.count < EXCERPTS_OF_ONE and takes_excerpts():
        if queue.pes[first] == pe:
            describe_entry(&access, queue, first)
            if op_is(access.op, OP_FLAG_ATOMIC):
                access.local = NULL  # a batch brings no old values back
            excerpt_access(kept, &access)
        first += 1


cdef void mark_entries(Queue* queue, int64_t count, bint writes) noexcept nogil:
    # The loop strikes out the owner of an element that it turned out not to want.
    if needs_marks(queue.array, count, writes):
        mark_list(queue.array, queue.pes, queue.places, count, writes)


cdef int64_t rewind_queue(Queue* queue) noexcept nogil:
    """Make room for an inspector. What was fetched and is not yet used stays, for it to find."""
    cdef int64_t used = queue.used, left = queue.fetched - used, size = queue.array.itemsize
    if left and 2 * used < queue.room:
        return 0
    mark_entries(queue, used, False)
    if left:
        memmove(queue.index, queue.index + used, left * sizeof(int64_t))
        memmove(queue.places, queue.places + used, left * sizeof(uint64_t))
        memmove(queue.pes, queue.pes + used, left * sizeof(int32_t))
        memmove(queue.values, queue.values + used * size, left * size)
    queue.count, queue.fetched, queue.used = left, left, 0
    return 0


cdef int64_t fill_queue(ThreadContext* context, Queue* queue) except -1 nogil:
    if queue.count > queue.fetched:
        move_entries(context, queue, queue.fetched, queue.count)
        queue.fetched = queue.count
    return 0


cdef int64_t send_queue(ThreadContext* context, Queue* queue) except -1 nogil:
    cdef int64_t count = queue.count
    # At once, so that an error on the way has nothing sent twice.
    queue.count = 0
    if count:
        move_entries(context, queue, 0, count)
        mark_entries(queue, count, True)
        if op_is(queue.info.op, OP_FLAG_FETCHES):
            mark_entries(queue, count, False)
    return 0


cdef int64_t close_queue(ThreadContext* context, Queue* queue) except -1 nogil:
    cdef bint was_open = queue.room
    queue.room = queue.fetched = 0
    if was_open and queue.info.op == OP_GET:
        mark_entries(queue, queue.used, False)
    elif was_open:
        send_queue(context, queue)
    return 0
