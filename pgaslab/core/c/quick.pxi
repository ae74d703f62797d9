# The fast path: what the commonest calls try first, in a run with no instrument but the untraced
# tracer. It uses only what a full entry has found out before, and whatever is not plainly right
# goes to that entry: nothing is refused here.

cdef enum:
    SPANS = 64  # for each use, by a hash of the call's return address
    USE_WRITTEN = 0
    USE_READ = 1
    USE_LOCAL = 2

cdef struct Span:
    # Addresses that are good for one use. The last word begins less than `room` bytes in.
    size_t start, room
    size_t offset  # of `start` in the window

cdef struct Quick:
    uint64_t heap_changes  # when the spans were found
    Span spans[SPANS][3]

cdef Quick quick

cdef extern from * nogil:
    """
    /* Hides which function this is, so that it is not inlined. */
    static inline void *out_of_line(void *function) {
        __asm__("" : "+r"(function));
        return function;
    }
    """
    void* out_of_line(void* function)


cdef inline bint is_quick() noexcept nogil:
    return front.quick_thread == this_thread() and not instruments.access_scopes


cdef inline bint reaches_quickly(void* ctx, int pe) noexcept nogil:
    return (is_quick() and quick.heap_changes == heap.changes and <size_t>ctx == WORLD_HANDLE
            and <unsigned>pe < MAX_PES and is_mapped(pe))


cdef inline Span* span_for(int use, void* caller) noexcept nogil:
    return &quick.spans[(<size_t>caller >> 2) % SPANS][use]


cdef inline bint is_within(Span* span, const void* word) noexcept nogil:
    return <size_t>word - span.start < span.room


cdef void learn_span(int use, void* caller, const void* word) noexcept nogil:
    """Remember the block round an address that has passed its checks, or else the private gap."""
    if quick.heap_changes != heap.changes:
        memset(quick.spans, 0, sizeof(quick.spans))
        quick.heap_changes = heap.changes
    cdef size_t offset = offset_of(in_heap(word)), start, low = 1, high = SIZE_MAX
    cdef Block* block = block_at(offset)
    cdef int k = kernel_array_at(<const char*>word)
    if block != NULL:
        low = <size_t>word - (offset - block.offset)
        high, offset = low + block.nbytes, block.offset
    elif k >= 0:
        low, high = <size_t>kernel.arrays[k].low, <size_t>kernel.arrays[k].high
    else:
        for k in range(-1, c_known.nglobals):
            start = <size_t>job.records if k < 0 else <size_t>c_known.ranges[k].start
            if start > <size_t>word:
                high = min(high, start)
            else:
                low = max(low, start + (window_bytes() if k < 0 else c_known.ranges[k].nbytes))
    span_for(use, caller)[0] = Span(low, high - low - 7 if high - low >= 8 else 0, offset)


cdef void put_and_learn(const Routine* routine, void* caller, void* dest, const void* source,
                        size_t pe) noexcept nogil:
    if (<TransferEntry>c_put)(routine, caller, <void*>WORLD_HANDLE, dest, source,
                              8 // routine.width, <int>pe) < 0:
        leave_c(routine)
    if is_quick():
        learn_span(USE_WRITTEN, caller, dest)
        learn_span(USE_LOCAL, caller, source)


cdef void order_or_leave(const Routine* routine, void* caller, void* ctx, const int* pes,
                         size_t npes) noexcept nogil:
    if (<OrderEntry>c_order)(routine, caller, ctx, pes, npes) < 0:
        leave_c(routine)


cdef int get_and_learn(const Routine* routine, void* caller, void* ctx, void* dest,
                       const void* source, size_t nelems, int pe) except -1 nogil:
    c_get(routine, caller, ctx, dest, source, nelems, pe)
    if is_quick() and product(nelems, routine.width) == 8:
        learn_span(USE_READ, caller, source)
        learn_span(USE_WRITTEN if is_in_window(in_heap(dest)) else USE_LOCAL, caller, dest)
    return 0


cdef int atomic_and_learn(const Routine* routine, void* caller, void* ctx, const void* word,
                          uint64_t operand, uint64_t condition, void* old, int pe) except -1 nogil:
    c_atomic(routine, caller, ctx, word, operand, condition, old, pe)
    if is_quick() and routine.width == 8 and not is_constant(word):
        learn_span(USE_WRITTEN, caller, word)
    return 0


# The casts drop `except -1`, so that a call passes the result on by a mere jump.
ctypedef int (*TransferEntry)(const Routine*, void*, void*, void*, const void*, size_t,
                              int) noexcept nogil
ctypedef int (*AtomicEntry)(const Routine*, void*, void*, const void*, uint64_t, uint64_t, void*,
                            int) noexcept nogil
ctypedef int (*OrderEntry)(const Routine*, void*, void*, const int*, size_t) noexcept nogil
ctypedef void (*PutJump)(const Routine*, void*, void*, const void*, size_t) noexcept nogil
ctypedef void (*OrderJump)(const Routine*, void*, void*, const int*, size_t) noexcept nogil


cdef inline bint is_one_word(const Routine* routine, size_t nelems) noexcept nogil:
    return nelems <= 8 and nelems * routine.width == 8


cdef inline char* word_of(int pe, Span* span, const void* word) noexcept nogil:
    """Count an access to a word, and give its address in a PE's window."""
    count_traffic(pe, 1, 8)
    return job.window[pe] + span.offset + (<size_t>word - span.start)


# A quiet waits for every earlier store, a saved register's too. So this and `quick_order` call
# nothing but by a last jump, and leave even the waking of a sleeper to the full entry.
cdef void quick_put(const Routine* routine, void* caller, void* dest, const void* source,
                    size_t pe) noexcept nogil:
    cdef Span* span = span_for(USE_WRITTEN, caller)
    if rarely(pe >= MAX_PES or not reaches_quickly(<void*>WORLD_HANDLE, pe)
              or load_acquire(&records_of(pe).futex.has_sleepers)
              or not is_within(span + USE_LOCAL, source) or not is_within(span, dest)):
        (<PutJump>out_of_line(<void*>put_and_learn))(routine, caller, dest, source, pe)
    else:
        copy_small(word_of(pe, span, dest), <const char*>source, 8)


cdef int quick_get(const Routine* routine, void* caller, void* ctx, void* dest, const void* source,
                   size_t nelems, int pe) noexcept nogil:
    cdef Span* span = span_for(USE_READ, caller)
    if rarely(not (is_one_word(routine, nelems) and reaches_quickly(ctx, pe)
                   and is_within(span, source) and (is_within(span_for(USE_LOCAL, caller), dest)
                                                    or is_within(span_for(USE_WRITTEN, caller), dest)))):
        return (<TransferEntry>get_and_learn)(routine, caller, ctx, dest, source, nelems, pe)
    copy_small(<char*>dest, word_of(pe, span, source), 8)
    return 0


cdef int quick_atomic(const Routine* routine, void* caller, void* ctx, const void* word,
                      uint64_t operand, uint64_t condition, void* old, int pe) noexcept nogil:
    cdef Span* span = span_for(USE_WRITTEN, caller)
    if rarely(not (routine.width == 8 and routine.detail == BY_VALUE and <size_t>word % 8 == 0
                   and reaches_quickly(ctx, pe) and is_within(span, word))):
        return (<AtomicEntry>atomic_and_learn)(routine, caller, ctx, word, operand, condition, old, pe)
    cdef char* theirs = word_of(pe, span, word)
    cdef int how = word_op(routine.op)
    cdef uint64_t bits = (add_word(<uint64_t*>theirs, operand) if how == WORD_OP_ADD
                          else update_word(how, theirs, 8, operand, condition))
    if old != NULL:
        (<uint64_t*>old)[0] = bits
    if how != WORD_OP_LOAD:
        wake(&records_of(pe).futex)
    return 0


cdef void quick_order(const Routine* routine, void* caller, void* ctx, const int* pes,
                      size_t npes) noexcept nogil:
    if rarely(not is_quick() or <size_t>ctx != WORLD_HANDLE or npes or has_transport()):
        (<OrderJump>out_of_line(<void*>order_or_leave))(routine, caller, ctx, pes, npes)
    elif routine.op == OP_FENCE:
        release_fence()
    else:
        full_fence()


cdef int quick_barrier(const Routine* routine, void* caller, const Members* members) except -1 nogil:
    cdef CSite* site = &c_sites[<uintptr_t>caller % CALL_SITES]
    if not (routine.op == OP_BARRIER_ALL and not members.is_active_set and is_quick() and front.alone
            and is_simple_run() and site.caller == caller and not trace.stepping):
        return c_barrier(routine, caller, members)
    cdef Team* world = &c_known.handles[WORLD_HANDLE].team
    cdef Sync announced
    post_world_barrier(world)
    set_caller(caller)
    describe_sync(&announced, SYNC_BARRIER, OP_BARRIER_ALL, world)
    announced.start, announced.place = tick(), site.place
    await_posts(world, &world_barrier)
    # No other thread can be writing the records, so the tracer needs no GIL.
    (<SyncHook><void*>trace_sync)(&announced)
    next_phase()
    return exit_core()
