# Elements, copies and atomics at an address that a pointer-to-shared gives.
# From Python, an `Address` is a dict of its fields.

NBI_CONTEXT = UPC_NBI_CONTEXT


cdef int traced_element(int op, int pe, size_t offset, size_t within, uint32_t allocation,
                        char* local, size_t nbytes) except -1:
    """The fast path's way to a relaxed element, which spares the copy that instruments get."""
    cdef Access access
    describe_shared(&access, op, SCOPE_CALL, pe, Address(offset, within, allocation),
                    contiguous(nbytes), local)
    return fast_perform(&access)


cdef inline int access_element(bint putting, int pe, Address at, char* local, size_t nbytes,
                               bint strict) except -1:
    if is_observed() and is_simple_run() and not strict:
        return traced_element(OP_PUT if putting else OP_GET, pe, at.offset, at.within,
                              at.allocation, local, nbytes)
    cdef Access access
    describe_shared(&access, OP_PUT if putting else OP_GET, SCOPE_CALL, pe, at, contiguous(nbytes),
                    local, strict)
    if rarely(cache is not None) and not strict:
        if pe == job.me:
            access.flags |= ACCESS_CACHED  # the cache holds none of the thread's own data
        elif putting:
            write_through(&access)
        elif read_cached(&access):
            return 0
    perform_shared(&access)
    if rarely(strict) and not putting:
        # A strict read is most often a spin on a flag that another thread is to set.
        yield_if_oversubscribed()
    return 0


cdef inline int require_in_window(int pe, size_t offset, size_t nbytes) except -1:
    require_job()
    cdef size_t end = HEAP_START + job.header.heap_span
    if rarely(not 0 <= pe < job.npes or offset < HEAP_START or offset > end or nbytes > end - offset):
        raise ValueError("the pointer-to-shared is corrupt: it points outside shared memory")
    return 0


def shares_memory(int pe):
    """Tell whether this PE reaches another's window without a transport."""
    return 0 <= pe < job.npes and is_mapped(pe)


def holds_block(size_t offset, uint32_t id):
    """Tell whether allocation `id` is still at `offset` in the heap."""
    cdef Block* block = block_at(HEAP_START + offset)
    return block != NULL and block.id == id and not block.freed


def own_bytes(size_t offset, size_t nbytes):
    """View part of this PE's window. The view keeps no block alive."""
    require_in_window(job.me, offset, nbytes)
    cdef cnp.npy_intp length = nbytes
    return cnp.PyArray_SimpleNewFromData(1, &length, cnp.NPY_UINT8, local_address(offset))


def shared_element(bint putting, int pe, Address at, cnp.ndarray local, bint strict):
    """Move the one element in `local` to or from `at`."""
    require_in_window(pe, at.offset, cnp.PyArray_NBYTES(local))
    access_element(putting, pe, at, data_of(local), cnp.PyArray_NBYTES(local), strict)


def shared_copy(int op, int pe, Address at, cnp.ndarray local, uint32_t context,
                bint temporary=False):
    """Do the put or get `op` between the contiguous `local` and one thread's memory.

    A non-blocking one belongs to `context`. A `temporary` is no array of the program's.
    """
    require_in_window(pe, at.offset, cnp.PyArray_NBYTES(local))
    cdef Access access
    describe_shared(&access, op, SCOPE_PART if upc.inside_collective else SCOPE_CALL, pe, at,
                    contiguous(cnp.PyArray_NBYTES(local)), data_of(local))
    if not temporary:
        access.array = <PyObject*>local
    if op_is(op, OP_FLAG_NONBLOCKING):
        access.context.number = context
        # A collective's copies overlap, and it completes them itself.
        access.flags &= ~ACCESS_IMMEDIATE
    cdef uint64_t start = trace_start() if upc.inside_collective else 0
    perform_shared(&access)
    if start:
        mark_access(&access)
    if upc.inside_collective:
        record_collective_copy(op_is(op, OP_FLAG_WRITES), pe, at.allocation, access.shape.width, start)
    if op_is(op, OP_FLAG_WRITES):
        empty_cache()


def complete_copies(uint32_t context):
    """Complete the non-blocking copies of a context."""
    require_job()
    cdef Sync sync
    describe_sync(&sync, SYNC_COPIES, OP_QUIET)
    sync.context.number = context
    fence_or_quiet(&sync)
    release_arrays()


def shared_atomic(int op, int pe, Address at, size_t nbytes, bint strict, uint32_t domain, update):
    """Do one of UPC's atomics, and give the old value. It is recorded as `op`.

    `update()` does the work with the two functions below, and gives the old value, whether it
    left the element alone, and the bits of the old value and of the operand, for the replay.
    `domain` counts the atomic domains that were made before this one's.
    """
    cdef Access access
    cdef uint64_t found
    describe_shared(&access, op, SCOPE_CALL, pe, at, contiguous(nbytes), NULL, strict)
    access.flags |= ACCESS_IMMEDIATE
    access.context.domain = DOMAIN_UPC + domain % (UINT16_MAX - DOMAIN_UPC)
    if strict:
        implied_quiet()
    begin_access(&access)
    try:
        old, unchanged, (found, access.operand) = update()
        # The marks take a swap whose condition is not what it found for one that failed.
        access.local, access.condition = <char*>&found if nbytes <= 8 else NULL, found
        if unchanged:
            access.flags |= ACCESS_UNCHANGED
    finally:
        end_access(&access)
    count_traffic(pe, 1, nbytes)
    if strict:
        implied_quiet()
    return old


def runtime_copy(int op, int pe, Address at, cnp.ndarray local):
    """Do a blocking `shared_copy` for the runtime's own sake: it is neither recorded nor checked."""
    require_in_window(pe, at.offset, cnp.PyArray_NBYTES(local))
    cdef Access access
    describe_shared(&access, op, SCOPE_RUNTIME, pe, at, contiguous(cnp.PyArray_NBYTES(local)),
                    data_of(local))
    perform_shared(&access)


def runtime_atomic(int op, int pe, size_t offset, int width, uint64_t operand=0,
                   uint64_t condition=0):
    """The same for the atomic `op` on a word of any PE's window. Give the word's old bits."""
    cdef uint64_t old = 0
    require_in_window(pe, offset, width)
    cdef Access access
    describe_shared(&access, op, SCOPE_RUNTIME, pe, Address(offset, 0, 0), contiguous(width),
                    <char*>&old)
    access.operand, access.condition = operand, condition
    perform_shared(&access)
    return old
