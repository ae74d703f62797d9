# MuPC's software cache of remote elements. It is an instrument: every synchronisation empties it,
# and so does every write of the thread's that does not go through it.

cdef struct Tag:
    uint64_t line  # the PE and the line's number in its window
    uint64_t generation  # the line is valid while this is `cache_generation`


@cython.final
cdef class Cache:
    """A direct-mapped, write-through cache of `lines` lines of `1 << shift` bytes."""

    cdef cnp.ndarray data, tags
    cdef size_t lines
    cdef int shift
    #: For each allocation, its hits and misses.
    cdef readonly dict counts

    def __init__(self, size_t lines, int shift):
        self.lines, self.shift, self.counts = lines, shift, {}
        self.data, self.tags = np.empty(lines << shift, "u1"), np.zeros((lines, 2), "u8")

    cdef inline size_t slot(self, int pe, size_t number) noexcept:
        # Threads hold an array at the same offset, so each starts at another part of the cache.
        return (number + pe * self.lines // job.npes) % self.lines


cdef Cache cache = None
cdef uint64_t cache_generation = 1
cdef Instrument cache_instrument


cdef inline void empty_cache() noexcept nogil:
    global cache_generation
    cache_generation += 1


cdef int empty_after_access(Access* access) except -1 nogil:
    if op_is(access.op, OP_FLAG_WRITES | OP_FLAG_ATOMIC) and not access.flags & ACCESS_CACHED:
        empty_cache()
    return 0


cdef int empty_after_sync(Sync* sync) except -1 nogil:
    empty_cache()
    return 0


def use_cache(Cache new):
    """Read remote shared elements through `new`, or through no cache if it is None."""
    global cache, cache_instrument
    cache = new
    # Whoever makes accesses of SCOPE_PART empties the cache once, after all of them.
    cache_instrument = Instrument(SCOPE_CALL | SCOPE_RUNTIME, SCOPE_CALL | SCOPE_RUNTIME,
                                  NULL, empty_after_access, NULL, empty_after_sync, NULL)
    if new is None:
        remove_instrument(&cache_instrument)
    else:
        add_instrument(&cache_instrument)


cdef int read_cached(Access* access) except -1:
    """Give 1 once the element is read, or 0 if the cache cannot serve it."""
    cdef Cache own = cache
    cdef int pe = access.pe
    cdef size_t length = <size_t>1 << own.shift, number = access.at.offset >> own.shift
    cdef size_t within = access.at.offset & (length - 1), slot = own.slot(pe, number)
    # The cache would not see this thread's own stores through a view from `cast` or `shmem.ptr`.
    if within + access.shape.width > length or is_viewed(access.at.offset, pe):
        return 0
    cdef Tag* tag = <Tag*>data_of(own.tags) + slot
    cdef Tag wanted = Tag(<uint64_t>pe << 52 | number, cache_generation)
    cdef char* line = data_of(own.data) + slot * length
    cdef bint hit = tag.line == wanted.line and tag.generation == wanted.generation
    cdef uint64_t start = trace_start()
    # The program has read the element, but what is recorded is the hit or the miss.
    access.scope = SCOPE_PART
    begin_access(access)
    if not hit:
        fetch_line(access, line, length, start)
        tag[0] = wanted
    elif start:
        record_transfers(OP_CACHE_HIT, pe, access.at, 1, access.shape.width, 0, 0, start,
                         end_of_brief(start), calling_place())
    memcpy(access.local, line + within, access.shape.width)
    end_access(access)
    if start:
        mark_access(access)
    counts = own.counts.get(access.at.allocation)
    if counts is None:
        counts = own.counts[access.at.allocation] = [0, 0]
    (<list>counts)[0 if hit else 1] += 1
    return 1


cdef int fetch_line(Access* element, char* line, size_t length, uint64_t start) except -1:
    cdef Py_ssize_t before = element.at.offset & (length - 1)
    # Not straight into the line: a transport lets the PE's other threads run meanwhile.
    cdef bytearray fetched = bytearray(length)
    cdef Access fetch
    describe_shared(&fetch, OP_GET, SCOPE_RUNTIME, element.pe, shifted(element.at, -before),
                    contiguous(length), fetched)
    perform_in_order(&fetch)
    count_traffic(element.pe, 1, length)
    if start:
        # The event begins where the line does, unless that is before the allocation.
        record_transfers(OP_CACHE_MISS, element.pe,
                         shifted(element.at, -min(before, <Py_ssize_t>element.at.within)), 1, length,
                         0, 0, start, tick(), calling_place())
    memcpy(line, <char*>fetched, length)
    return 0


cdef void write_through(Access* access) noexcept:
    """Let this thread's later reads see what it is about to write."""
    cdef size_t length = <size_t>1 << cache.shift, number = access.at.offset >> cache.shift
    cdef size_t within = access.at.offset & (length - 1), slot = cache.slot(access.pe, number)
    if within + access.shape.width > length:
        return
    access.flags |= ACCESS_CACHED
    if (<Tag*>data_of(cache.tags))[slot].line == <uint64_t>access.pe << 52 | number:
        memcpy(data_of(cache.data) + slot * length + within, access.local, access.shape.width)
