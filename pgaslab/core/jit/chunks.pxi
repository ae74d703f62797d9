# The run-time half of the optimiser. A loop asks for a plan, goes through that chunk of iterations
# on plain addresses, says how many accesses it made, and repeats. Remote elements go by a buffer.

cdef inline char* buffer_of(ThreadContext* context, int number) noexcept nogil:
    return context.buffers + number * BUFFER_BYTES


cdef int move_bulk(ThreadContext* context, uint64_t where, bint putting, AccessGroup* group,
                   int pe, int64_t first, char* local, Strided blocks) except -1 nogil:
    """Make one bulk transfer, from element `first` of `pe`'s part on."""
    cdef Descriptor* array = group.array
    cdef Access access
    describe_shared(&access, OP_PUT if putting else OP_GET, SCOPE_PART, pe,
                    address_in(array, array.offset + first * array.itemsize), blocks, local)
    cdef uint64_t start = trace_start()
    perform_shared(&access)
    count_access(context, where, &access, start)
    if pe != job.me:
        group.outcome.transfers += 1
        group.outcome.elements += blocks.count * blocks.width // array.itemsize
    return 0


cdef int move_chunk(ThreadContext* context, uint64_t where, bint putting, int number,
                    int64_t n) except -1 nogil:
    """Move `n` iterations' elements to or from a group's buffer: a transfer for each owner."""
    cdef AccessGroup* group = &context.groups[number]
    cdef int64_t size = group.array.itemsize, skip
    cdef int64_t every = group.period if group.mode == INTERLEAVED else 1
    cdef Section section
    group.prefetched.rows = 0
    for skip in range(min(every, n)):
        section = find_section(group, skip, every, (n - skip - 1) // every + 1)
        move_bulk(context, where, putting, group, section.pe, section.offset,
                  buffer_of(context, number) + skip * size,
                  Strided(section.count if section.stride else 1, size, section.stride * size,
                          every * size))
    return 0


cdef inline int64_t find_prefetched(Prefetched* buffer, AccessGroup* group,
                                    int64_t n) noexcept nogil:
    """Give where in a buffer a group's next `n` adjacent elements are, or -1."""
    cdef int64_t column = group.offset - buffer.first, row = 0
    if (not buffer.rows or column < 0 or buffer.pe != group.pe
            or buffer.allocation != group.array.allocation):
        return -1
    if buffer.rows > 1:
        row = column // buffer.pitch
        column -= row * buffer.pitch
    return row * buffer.width + column if row < buffer.rows and column + n <= buffer.width else -1


cdef int prefetch(ThreadContext* context, uint64_t where, int number, int64_t n,
                  int64_t reach) except -1 nogil:
    """Serve `n` adjacent elements that the loop only reads, fetching them if no group has."""
    cdef AccessGroup* group = &context.groups[number]
    cdef Prefetched* buffer = &group.prefetched
    cdef Descriptor* array = group.array
    cdef int64_t size = array.itemsize, at, rows = 1, pitch = 0, room = BUFFER_BYTES // size
    cdef int64_t shape[GROUP_AXES]
    cdef int other
    # Later groups may still refill their buffers for this chunk, so look only in earlier ones.
    for other in range(number, -1, -1):
        at = find_prefetched(&context.groups[other].prefetched, group, n)
        if at >= 0:
            context.addresses[number] = <int64_t>(buffer_of(context, other) + at * size)
            return 0
    cdef int64_t width = max(n, min(n + reach, group.room, room))
    if (buffer.rows and width == buffer.width and width <= NARROW_COLUMN and buffer.pe == group.pe
            and buffer.allocation == array.allocation):
        # A ghost column is met a few elements a row. Each miss fetches more of the rows to come.
        pitch = group.offset - (buffer.first + (buffer.rows - 1) * buffer.pitch)
        if pitch >= width and (buffer.rows == 1 or pitch == buffer.pitch):
            at = part_shape(array, group.pe, shape) - group.offset - width
            rows = min(8 * buffer.rows, room // width, at // pitch + 1)
    buffer.rows = 0
    move_bulk(context, where, False, group, group.pe, group.offset, buffer_of(context, number),
              Strided(rows, width * size, pitch * size, width * size))
    buffer[0] = Prefetched(array.allocation, group.pe, group.offset, width, rows, pitch)
    return 0


cdef inline uint64_t first_read(const LoopInfo* loop, int number) noexcept nogil:
    """Give the line to which a group's prefetch is put down."""
    cdef const Site* site = loop.sites
    while site.group != number or site.putting:
        site += 1
    return site.where


cdef int64_t plan_chunk(ThreadContext* context, const LoopInfo* loop, int64_t left) except -1 nogil:
    """Give each group an address and a stride, or address 0, and give the chunk's length."""
    cdef int64_t n = begin_marking(context, loop, min(left, LONGEST_CHUNK)), flags
    cdef AccessGroup* group
    cdef GroupRequest* request
    cdef int k
    for k in range(loop.ngroups):
        group, request, flags = &context.groups[k], &context.requests[k], loop.groups[k].flags
        if not flags & GROUP_SYMMETRIC:
            if not stays_in_block(group, request, n):
                group.outcome = &loop.outcomes[k]
                n = choose_mode(group, request, flags, n)
        elif (is_reachable(<char*>request.array, request.nbytes, request.pe, &group.at)
              and not parts_are_observed() and is_mapped(request.pe)):
            group.mode, group.pe = IN_PLACE, request.pe
        else:
            group.mode = BY_ELEMENT
    context.direct = True
    for k in range(loop.ngroups):
        group, flags = &context.groups[k], loop.groups[k].flags & ~GROUP_VIEWED
        if group.mode == BY_ELEMENT:
            context.addresses[k] = context.direct = 0
        elif flags & GROUP_SYMMETRIC:
            context.addresses[k] = <int64_t>(job.window[group.pe] + group.at.offset)
        elif group.mode == IN_PLACE:
            context.strides[k] = group.stride
            context.addresses[k] = (<int64_t>job.records + group.array.offset
                                    + group.offset * group.array.itemsize)
        else:
            context.strides[k] = group.stride != 0 or group.mode == INTERLEAVED
            context.addresses[k] = <int64_t>buffer_of(context, k)
            if flags == GROUP_FETCH and group.mode == BUFFERED and (n == 1 or group.stride == 1):
                prefetch(context, first_read(loop, k), k, n, loop.groups[k].reach)
            elif flags == GROUP_FETCH and context.strides[k] == 0:
                prefetch(context, first_read(loop, k), k, 1, 0)
            elif flags & GROUP_FETCH:
                move_chunk(context, first_read(loop, k), False, k, n)
            else:
                group.prefetched.rows = 0
    memset(context.counts, 0, loop.nsites * sizeof(int64_t))
    context.loop, context.chunk_length = loop, n
    return n


cdef inline void count_in_place(ThreadContext* context, int k, AccessGroup* group, uint64_t where,
                                bint putting) noexcept nogil:
    cdef Descriptor* array = group.array
    cdef int64_t size = array.itemsize, count = context.counts[k]
    cdef int64_t start = array.offset - array.origin + group.offset * size
    cdef int64_t last = start + (min(count, context.chunk_length) - 1) * group.stride * size
    cdef int64_t low = min(start, last), high = max(start, last) + size
    cdef int op = traced_op(OP_PUT if putting else OP_GET, job.me)
    cdef AccessCounter* counter = &context.counters[context.recent[k]]
    if counter.where == where and counter.what == counter_key(op, job.me, array.allocation, size):
        add_to_counter(counter, low, high, count, size)
    else:
        context.recent[k] = count_calls(context, where, op, job.me, array.allocation, low, high,
                                        count, size, 0)


cdef int64_t finish_chunk(ThreadContext* context) except -1 nogil:
    """Count the accesses that the loop has made, and send the writes that were held back."""
    cdef const LoopInfo* loop = context.loop
    cdef const Site* site
    cdef AccessGroup* group
    cdef GroupRequest* request
    cdef int k
    context.loop = NULL
    # All marks come first: a transfer may raise, and no log may be left uncleared.
    for k in range(loop.nsites if loop != NULL and context.logs else 0):
        if context.counts[k]:
            mark_site(context, loop, k)
    for k in range(loop.nsites if loop != NULL else 0):
        if context.counts[k] == 0:
            continue
        site = &loop.sites[k]
        group, request = &context.groups[site.group], &context.requests[site.group]
        if loop.groups[site.group].flags & GROUP_SYMMETRIC:
            count_calls(context, site.where, OP_PUT if site.putting else OP_GET, group.pe,
                        group.at.allocation, group.at.within, group.at.within + request.nbytes,
                        context.counts[k], request.itemsize, 0)
            if site.putting:
                wake(&records_of(group.pe).futex)
        elif group.mode == IN_PLACE:
            count_in_place(context, k, group, site.where, site.putting)
        elif site.putting:
            move_chunk(context, site.where, True, site.group, context.counts[k])
    return 0


cdef int64_t drop_prefetched(ThreadContext* context) noexcept nogil:
    cdef int k
    for k in range(MAX_GROUPS):
        context.groups[k].prefetched.rows = 0
    return 0
