# A C program's plain loads and stores, and its CPU's atomics, as the checker's events.
#
# A loop makes millions of accesses, so those of one instruction are gathered into strided blocks,
# without the GIL. They are emitted before the PE's next event of any other kind.

from libc cimport errno

cdef extern from *:
    enum:
        RELAXED_ORDER "__ATOMIC_RELAXED"
        RELEASE_ORDER "__ATOMIC_RELEASE"

cdef enum:
    GATHERED = 16
    # C11's orders, as bits.
    ACQUIRING_ORDERS = 0b110110
    RELEASING_ORDERS = 0b111000
    # No operation has this context, so its fence publishes stores and orders nothing else.
    CPU_CONTEXT = EVERY_CONTEXT - 1

cdef struct Gathered:
    uintptr_t instruction
    char* allocation  # where that begins, or NULL for private memory
    char* low
    char* high
    size_t width, count, stride
    uint32_t phase
    bint writes

cdef struct Plain:
    int count
    Gathered gathered[GATHERED]

cdef Plain plain_accesses


cdef inline bint extend(Gathered* blocks, char* low, size_t width) noexcept nogil:
    """Add an access that continues the blocks, at either end."""
    if blocks.count == 1 and (low == blocks.high or low + width == blocks.low):
        blocks.width += width
    elif width != blocks.width:
        return False
    elif blocks.count == 1 and low > blocks.high:
        blocks.count, blocks.stride = 2, low - blocks.low
    elif blocks.count > 1 and low + width == blocks.high + blocks.stride:
        blocks.count += 1
    else:
        return False
    blocks.low, blocks.high = min(blocks.low, low), max(blocks.high, low + width)
    return True


cdef inline void gather(char* low, size_t width, bint writes, uintptr_t instruction,
                        char* allocation) noexcept nogil:
    cdef Gathered* blocks
    # To join earlier blocks, it must not pass an access to the same bytes.
    cdef bint may_pass = True
    cdef int k
    for k in range(plain_accesses.count - 1, -1, -1):
        blocks = &plain_accesses.gathered[k]
        if blocks.instruction == instruction and blocks.allocation == allocation and blocks.writes == writes:
            if blocks.count == 1 and blocks.low <= low and low + width <= blocks.high:
                return
            if may_pass and extend(blocks, low, width):
                return
        elif (writes or blocks.writes) and low < blocks.high and blocks.low < low + width:
            may_pass = False
    if plain_accesses.count == GATHERED:
        # With a caller, no signal stops the thread while it waits for the GIL.
        set_caller(<void*>(instruction + 1))
        emit_gathered()
        set_caller(NULL)
    plain_accesses.gathered[plain_accesses.count] = Gathered(
        instruction, allocation, low, low + width, width, 1, 0, job.phase, writes)
    plain_accesses.count += 1
    check.emit_gathered = emit_gathered


cdef void emit_gathered() noexcept with gil:
    cdef void* caller = c_caller
    cdef Gathered blocks
    cdef CheckEvent event
    cdef int k, count = plain_accesses.count, error = errno.errno
    plain_accesses.count, check.emit_gathered = 0, NULL
    for k in range(count):
        blocks = plain_accesses.gathered[k]
        set_caller(<void*>(blocks.instruction + 1))
        event = plain_event(blocks.writes)
        event.nbytes, event.count, event.stride = blocks.width, blocks.count, blocks.stride
        event.phase = blocks.phase
        if set_local_address(&event, blocks.low, blocks.high - blocks.low):
            emit(event)
    set_caller(caller)
    errno.errno = error


cdef void emit_cpu_fence(int order) noexcept:
    cdef int flags = CHECK_FLAG_FETCHES if ACQUIRING_ORDERS >> order & 1 else 0
    if not RELEASING_ORDERS >> order & 1:
        flags |= CHECK_FLAG_NOSTORE
    cdef CheckEvent event = check_event(CHECK_KIND_FENCE, OP_NONE, flags)
    event.context = CPU_CONTEXT
    emit(event)


cdef bint begin_cpu_atomic(char* word, bint writes, int order) noexcept:
    """Hold the sequence of the word's heap. Give False if the run is cancelled first."""
    if writes and RELEASING_ORDERS >> order & 1:
        emit_cpu_fence(RELEASE_ORDER)
    try:
        lock_sequence(heap_owner(word))
    except Cancelled:
        return False
    return True


cdef void end_cpu_atomic(char* word, size_t width, int flags, int order, uint64_t old) noexcept:
    flags |= CHECK_FLAG_ATOMIC | CHECK_FLAG_WORD | CHECK_FLAG_FETCHES | CHECK_FLAG_OLD | CHECK_FLAG_NEW
    if flags & CHECK_FLAG_REPLACES == 0 and not ACQUIRING_ORDERS >> order & 1:
        flags |= CHECK_FLAG_RELAXED
    cdef CheckEvent event = check_event(CHECK_KIND_BLOCKING, OP_NONE, flags)
    event.nbytes, event.domain, event.old = width, DOMAIN_CPU, old
    memcpy(&event.new, word, width)
    set_local_address(&event, word, width)
    emit_numbered(event)
    unlock_sequence(event.pe)
