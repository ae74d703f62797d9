# UPC's memory model for single transfers: fences, a thread's order to one place, and MuPC's
# software cache of remote data.

cdef struct Stretch:
    size_t low, high

# What this PE has put through the transport, and not yet completed, in each PE's window.
cdef Stretch unsettled[MAX_PES]
# Set within a collective, whose bulk transfers are no traffic of the caller's own.
cdef bint unrecorded = False


cdef inline int shared_fence() except -1 nogil:
    return complete_default()


cdef int settle(int pe, size_t offset, size_t nbytes, bint putting) except -1 nogil:
    """Keep two accesses to one place in order, which a transport does not do by itself."""
    cdef Stretch* pending = &unsettled[pe]
    if offset < pending.high and pending.low < offset + nbytes:
        complete()
        memset(unsettled, 0, npes * sizeof(Stretch))
    if putting:
        pending.low = min(pending.low, offset) if pending.high else offset
        pending.high = max(pending.high, offset + nbytes)
    return 0


cdef struct Tag:
    uint64_t line  # the PE and the line's number in its window
    uint64_t generation


@cython.final
cdef class Cache:
    """A direct-mapped, write-through cache of `lines` lines of `1 << shift` bytes."""

    cdef cnp.ndarray data, tags
    cdef size_t lines
    cdef int shift
    #: For each allocation, its hits and misses.
    cdef readonly dict tallies

    def __cinit__(self, size_t lines, int shift):
        self.lines, self.shift, self.tallies = lines, shift, {}
        self.data, self.tags = np.empty(lines << shift, "u1"), np.zeros((lines, 2), "u8")

    cdef inline size_t slot(self, int pe, size_t number) noexcept:
        # Threads hold an array at the same offset, so each starts at another part of the cache.
        return (number + pe * self.lines // npes) % self.lines


cdef Cache cache = None
cdef bint caching = False


def use_cache(Cache new):
    """Read remote shared elements through `new`, or through no cache if it is None."""
    global cache, caching
    cache, caching = new, new is not None


cdef int read_cached(int pe, Extent* at, char* target, size_t nbytes) except -1:
    """Give 1 once the element is read, or 0 if the cache cannot serve it."""
    cdef Cache own = cache
    cdef size_t length = <size_t>1 << own.shift, number = at.offset >> own.shift
    cdef size_t within = at.offset & (length - 1), slot = own.slot(pe, number)
    # The cache would not see this thread's own stores through a view from `cast` or `shmem.ptr`.
    if within + nbytes > length or is_pointed_at(at.offset, pe):
        return 0
    cdef Tag* tag = <Tag*>data_of(own.tags) + slot
    cdef Tag wanted = Tag(<uint64_t>pe << 52 | number, cache_generation)
    cdef char* line = data_of(own.data) + slot * length
    cdef bint hit = tag.line == wanted.line and tag.generation == wanted.generation
    cdef uint64_t start = trace_start()
    cdef bytearray fetched
    if not hit:
        # Not straight into the line: a transport lets the PE's other threads run meanwhile.
        fetched = bytearray(length)
        if window[pe] == NULL:
            settle(pe, at.offset - within, length, False)
        if rarely(shaking):
            held_shared(False, pe, at.offset - within, fetched, one_run(length), True)
        get_bytes(pe, at.offset - within, fetched, length, True)
        memcpy(line, <char*>fetched, length)
        tag[0] = wanted
        record_line(pe, at, nbytes, length, start)
    elif start:
        trace_brief_transfer(OP_CACHE_HIT, pe, at, nbytes, start)
    memcpy(target, line + within, nbytes)
    tally = own.tallies.get(at.allocation)
    if tally is None:
        tally = own.tallies[at.allocation] = [0, 0]
    (<list>tally)[0 if hit else 1] += 1
    return 1


cdef void record_line(int pe, Extent* at, size_t nbytes, size_t length, uint64_t start) noexcept:
    # The event begins where the line does, unless that is before the allocation.
    cdef Extent line = shifted(at, -<Py_ssize_t>min(at.offset & (length - 1), at.within))
    record_transfer(OP_CACHE_MISS, pe, &line, length, start)


cdef void write_cached(int pe, size_t offset, const char* source, size_t nbytes) noexcept:
    """Let this PE's later reads see what it has written."""
    cdef size_t length = <size_t>1 << cache.shift, number = offset >> cache.shift
    cdef size_t within = offset & (length - 1), slot = cache.slot(pe, number)
    if within + nbytes > length:
        empty_cache()
    elif (<Tag*>data_of(cache.tags))[slot].line == <uint64_t>pe << 52 | number:
        memcpy(data_of(cache.data) + slot * length + within, source, nbytes)


cdef inline int shared_op(bint putting, int pe) noexcept nogil:
    if pe == me:
        return OP_LOCAL_PUT if putting else OP_LOCAL_GET
    return OP_PUT if putting else OP_GET


cdef inline int access_element(bint putting, int pe, Extent* at, char* local, size_t nbytes,
                               bint strict) except -1:
    """Read or write one shared element, and record it."""
    if rarely(under_check) and (putting or not strict):
        see_shared(putting, pe, at.offset, nbytes, strict)
    if rarely(strict):
        shared_fence()
    elif rarely(caching) and pe != me:
        if putting:
            write_cached(pe, at.offset, local, nbytes)
        elif read_cached(pe, at, local, nbytes):
            return 0
    cdef uint64_t start = trace_start()
    if rarely(shaking) and held_shared(putting, pe, at.offset, local, one_run(nbytes), strict):
        record_transfer(OP_PUT, pe, at, nbytes, start)
    elif rarely(window[pe] == NULL):
        settle(pe, at.offset, nbytes, putting)
        move(OP_PUT if putting else OP_GET, pe, at.offset, local, nbytes)
        record_transfer(shared_op(putting, pe), pe, at, nbytes, start)
    else:
        move(OP_PUT if putting else OP_GET, pe, at.offset, local, nbytes)
        record_brief_transfer(shared_op(putting, pe), pe, at, nbytes, start)
    if rarely(strict):
        shared_fence()
        if not putting:
            if under_check:
                see_shared(False, pe, at.offset, nbytes, True)
            # A strict read is most often a spin on a flag that another PE is to set.
            give_way()
    return 0


cdef inline int require_in_window(int pe, size_t offset, size_t nbytes) except -1:
    require_job()
    cdef size_t end = HEAP_START + header.heap_span
    if rarely(not 0 <= pe < npes or offset < HEAP_START or offset > end or nbytes > end - offset):
        raise ValueError("the pointer-to-shared is corrupt: it points outside shared memory")
    return 0


def is_mapped(int pe):
    """Tell whether this PE reaches another's window without a transport."""
    return 0 <= pe < npes and window[pe] != NULL


def holds_block(size_t offset, uint32_t id):
    """Tell whether allocation `id` is still at `offset` in the heap."""
    cdef Block* block = block_at(HEAP_START + offset)
    return block != NULL and block.id == id and not block.freed


def own_bytes(size_t offset, size_t nbytes):
    """View part of this PE's window. The view keeps no block alive."""
    require_in_window(me, offset, nbytes)
    cdef cnp.npy_intp length = nbytes
    return cnp.PyArray_SimpleNewFromData(1, &length, cnp.NPY_UINT8, <char*>mine + offset)


def pause_records():
    """Leave this PE's UPC transfers out of the records. Give what `resume_records` needs."""
    global unrecorded
    before, unrecorded = unrecorded, True
    return before


def resume_records(bint before):
    global unrecorded
    unrecorded = before


def shared_element(bint putting, int pe, Extent at, cnp.ndarray local, bint strict):
    """Move the one element in `local` to or from `at`: a dict of offset, within and allocation."""
    require_in_window(pe, at.offset, cnp.PyArray_NBYTES(local))
    access_element(putting, pe, &at, data_of(local), cnp.PyArray_NBYTES(local), strict)


def shared_bytes(int op, int pe, Extent at, cnp.ndarray local, bint recorded=True):
    """Do the put or get `op` between the contiguous `local` and one thread's memory."""
    cdef size_t nbytes = cnp.PyArray_NBYTES(local)
    cdef char* data = data_of(local)
    cdef uint64_t start = trace_start()
    require_in_window(pe, at.offset, nbytes)
    if is_put(op):
        empty_cache()
    if window[pe] == NULL:
        settle(pe, at.offset, nbytes, is_put(op))
    if not (rarely(shaking) and held_copy(op, pe, at.offset, local, recorded)):
        with nogil:
            move(op, pe, at.offset, data, nbytes)
    if window[pe] == NULL and (op == OP_PUT_NBI or op == OP_GET_NBI):
        hold(local)
    if recorded and not unrecorded:
        record_transfer(shared_op(is_put(op), pe) if pe == me else op, pe, &at, nbytes, start)


def shared_update(int how, int pe, size_t offset, int width, uint64_t value=0, uint64_t other=0):
    """Update a word of any PE's window atomically, and give its old bits. Nothing is recorded."""
    cdef uint64_t old
    require_in_window(pe, offset, width)
    empty_cache()
    if window[pe] == NULL:
        settle(pe, offset, width, False)
    if rarely(shaking):
        held_update(how, pe, offset, width, value, other, True, DEFAULT_STREAM)
    update(how, pe, offset, width, value, other, &old)
    return old


def record_atomic(int op, int pe, Extent at, size_t nbytes, uint64_t start):
    """Record an atomic that was made of `shared_update`s and began at `start`."""
    record_transfer(op, pe, &at, nbytes, start if tracing else 0)


def upc_fence():
    """Complete this thread's shared accesses before any later one begins, and empty its cache."""
    require_job()
    put_in_order(OP_QUIET, None)
