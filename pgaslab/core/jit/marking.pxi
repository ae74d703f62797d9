# The marks of a loop's chunk, set once when it ends.
#
# A site that every iteration reaches has touched a regular section. Any other tells what it touched
# in a log of its own: a *flagged* one sets a byte for each iteration that reaches it, and a *logged*
# one, whose `shmem.p` or `g` may have any index, lists each element's place in its array.

cdef enum:
    # Not a power of two, or the logs of all sites would share their sets of the cache.
    SITE_LOG_BYTES = BUFFER_BYTES + 320


cdef inline int64_t begin_marking(ThreadContext* context, const LoopInfo* loop,
                                  int64_t n) noexcept nogil:
    """Give how many of `n` iterations the sites' logs have room for."""
    cdef int k
    context.logs = <int64_t>context.site_logs if trace.transfers else 0
    for k in range(loop.nsites if context.logs and n > BUFFER_BYTES // 8 else 0):
        if loop.sites[k].each <= 0:
            n = min(n, BUFFER_BYTES // (8 if loop.sites[k].each == SITE_LOGGED else 1))
    return n


cdef inline void mark_section(Descriptor* array, int pe, int64_t offset, int64_t count,
                              int64_t stride, bint putting) noexcept nogil:
    cdef int64_t size = array.itemsize
    mark(pe, address_in(array, array.offset + offset * size), count, size, stride * size, putting)


cdef inline void mark_iterations(AccessGroup* group, int64_t first, int64_t count,
                                 bint putting) noexcept nogil:
    """Mark a shared array's elements for `count` iterations of the chunk, from `first` on."""
    cdef Section section
    cdef int64_t skip
    if group.mode != INTERLEAVED:
        mark_section(group.array, group.pe, group.offset + first * group.stride, count,
                     group.stride, putting)
        return
    for skip in range(min(group.period, count)):
        section = find_section(group, first + skip, group.period,
                               (count - skip - 1) // group.period + 1)
        mark_section(group.array, section.pe, section.offset, section.count, section.stride, putting)


cdef void mark_flagged(AccessGroup* group, char* flags, int64_t n, bint putting) noexcept nogil:
    cdef char* end = flags + n
    cdef char* first = <char*>memchr(flags, 1, n)
    cdef char* after
    # The byte after the last flag is 0 too.
    while first != NULL:
        after = <char*>memchr(first, 0, end + 1 - first)
        mark_iterations(group, first - flags, after - first, putting)
        first = <char*>memchr(after, 1, end - after)
    memset(flags, 0, n)


cdef void mark_logged(AccessGroup* group, int64_t* places, int64_t count, int64_t size,
                      bint putting) noexcept nogil:
    cdef Marker* marker = marker_of(group.at.allocation, group.at.offset, group.pe, putting)
    cdef int64_t k
    for k in range(count if marker != NULL else 0):
        mark_bytes(marker, group.at.within + places[k], group.at.within + places[k] + size)
    memset(places, 0, count * sizeof(int64_t))


cdef inline void mark_site(ThreadContext* context, const LoopInfo* loop, int k) noexcept nogil:
    cdef const Site* site = &loop.sites[k]
    cdef AccessGroup* group = &context.groups[site.group]
    cdef GroupRequest* request = &context.requests[site.group]
    cdef char* log = context.site_logs + k * SITE_LOG_BYTES
    cdef int64_t count = context.counts[k]
    if rarely(site.each == SITE_FLAGGED):
        mark_flagged(group, log, context.chunk_length, site.putting)
    elif rarely(site.each == SITE_LOGGED):
        mark_logged(group, <int64_t*>log, count, request.itemsize, site.putting)
    elif rarely(loop.groups[site.group].flags & GROUP_SYMMETRIC):
        mark(group.pe, shifted(group.at, request.first[0]), count, request.itemsize,
             request.second[0] - request.first[0], site.putting)
    else:
        # A loop that ends early has reached the site in its first iterations.
        mark_iterations(group, 0, count if site.each == 1 else (count - 1) // site.each + 1,
                        site.putting)
