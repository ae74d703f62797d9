# What the instruments need of a C program beyond its calls: where it is, and its plain accesses.
# `runtime/native.py` drives this.
#
# A hook has `c_caller` set for as long as it wants or holds the GIL, so that no signal stops it there.

cdef extern from "c/signals.h" nogil:
    void set_crash_log(int fd)
    int handle_signals()
    void tick_every(long ns)

cdef extern from "c/hooks.h" nogil:
    enum:
        CPU_LOAD, CPU_STORE, CPU_UPDATE, CPU_FAILED_SWAP
    const void* ANY_ADDRESS

    ctypedef struct Hooks:
        void (*access)(const void*, size_t, int, void*) noexcept nogil
        int (*begin_atomic)(const void*, size_t, int, int, void*) noexcept nogil
        void (*end_atomic)(const void*, size_t, int, int, uint64_t, void*) noexcept nogil
        void (*fence)(int, void*) noexcept nogil
        void (*unseen)(const void*, const char*, int, void*) noexcept nogil
        void (*sleep)(void*) noexcept nogil

cdef enum:
    TICK_NS = 1_000_000

# The calls and allocations that have been reported as unseen, so that a loop reports each once.
cdef set missed_calls = set()


cdef void stop_stray_access(size_t offset, size_t nbytes, bint writes, void* caller) noexcept nogil:
    """Fail as a routine does, if no live block holds a plain access to the heap."""
    cdef Block* block
    cdef bint held
    set_caller(caller)
    with gil:
        # Another thread's allocation may have been moving the table. None does under the GIL.
        block = block_at(offset)
        held = holds(block, offset, nbytes)
        if block == NULL:
            fail_thread(behind_c.stray_access(writes))
        elif not held:
            fail_thread(behind_c.stray_access(writes, block.id, block.freed, offset - block.offset))
    if not held:
        abandon_thread()
    set_caller(NULL)


cdef void hook_access(const void* address, size_t nbytes, int writes, void* caller) noexcept nogil:
    if not (check.active or marks.watching) or nbytes == 0:
        return
    cdef char* low = in_heap(address)
    cdef int pe = heap_owner(low)
    cdef size_t offset
    cdef Block* block
    cdef char* allocation = NULL
    if pe >= 0:
        offset = low - <char*>job.header - job.header.windows[pe]
        block = block_at(offset)
        allocation = low - offset + (0 if block == NULL else block.offset)
        if not holds(block, offset, nbytes) and offset < window_bytes():
            # Between the globals lie the compiler's own variables, and constants share bytes.
            if low != address and (block.nbytes == 0 or is_constant(address)):
                return
            stop_stray_access(offset, nbytes, writes, caller)
        if block != NULL and trace.transfers:
            mark(pe, Address(offset, offset - block.offset, block.id), 1, nbytes, 0, writes)
    if kernel.count:
        check_kernel_access(<const char*>address, nbytes, writes, caller)
    if not check.active or (pe < 0 and not is_on_buffer_page(low, nbytes)):
        return
    if on_main_thread():
        gather(low, nbytes, writes, user_instruction(<uintptr_t>caller - 1), allocation)
    elif not check.other_threads_seen:
        hook_fence(RELAXED_ORDER, caller)


cdef int hook_begin_atomic(const void* address, size_t nbytes, int writes, int order,
                           void* caller) noexcept nogil:
    cdef char* word = in_heap(address)
    cdef bint begun
    if not (check.active and on_main_thread() and heap_owner(word) >= 0):
        hook_access(address, nbytes, writes, caller)
        return 0
    if trace.transfers:
        mark_local(word, 1, nbytes, 0, writes)
    set_caller(caller)
    with gil:
        begun = begin_cpu_atomic(word, writes, order & 7)
    # It stays set while the sequence is held.
    set_caller(caller if begun else NULL)
    return begun


cdef void hook_end_atomic(const void* address, size_t nbytes, int how, int order, uint64_t old,
                          void* caller) noexcept nogil:
    cdef int flags = CHECK_FLAG_WRITES if how == CPU_UPDATE or how == CPU_STORE else 0
    with gil:
        end_cpu_atomic(in_heap(address), nbytes,
                       flags | (CHECK_FLAG_REPLACES if how == CPU_STORE else 0), order & 7, old)
    set_caller(NULL)


cdef void hook_fence(int order, void* caller) noexcept nogil:
    if not check.active:
        return
    set_caller(caller)
    with gil:
        if on_main_thread():
            emit_cpu_fence(order & 7)
        else:
            # Beginning an event is what reports a second thread.
            check_event(CHECK_KIND_FENCE, OP_NONE)
    set_caller(NULL)


cdef void hook_unseen(const void* address, const char* routine, int guessed,
                      void* caller) noexcept nogil:
    # C++'s library calls many routines, and those that it gives the program's data have hooks.
    if not (check.active or marks.watching) or guessed and not line_at(<uintptr_t>caller - 1, NULL):
        return
    cdef char* low = in_heap(address)
    if (address == ANY_ADDRESS or heap_owner(low) >= 0 and not is_constant(address)
            or is_on_buffer_page(low, 1)):
        set_caller(caller)
        report_unseen(low, low != address, routine)
        set_caller(NULL)


cdef void report_unseen(char* low, bint is_static, const char* routine) noexcept with gil:
    cdef int pe = heap_owner(low), error = errno.errno
    cdef size_t offset = 0 if pe < 0 else low - <char*>job.header - job.header.windows[pe]
    cdef Block* block = NULL if pe < 0 else block_at(offset)
    cdef uint32_t allocation = 0 if block == NULL else block.id
    key = <size_t>c_caller, allocation
    if key in missed_calls or is_static and not holds(block, offset, 1):
        return
    if low == ANY_ADDRESS:
        given = "may reach symmetric memory through its arguments"
    elif pe >= 0:
        given = "is given symmetric memory"
    elif is_in_buffer(low):
        given = "is given the buffer of an unfinished transfer"
    else:
        return
    missed_calls.add(key)
    if marks.watching:
        job.records.marks.missed = True
    if check.active:
        emit_miss(f"{routine.decode()}() {given}, and what it does there is not known",
                  allocation if is_static else 0)
        if block != NULL:
            emit_allocation(block.offset - HEAP_START, block.nbytes, False, pe)
    errno.errno = error


cdef bint is_in_buffer(char* address) noexcept:
    for buffers in buffers_in_use.values():
        for start, array in buffers.items():
            if 0 <= <size_t>address - start < array.nbytes:
                return True
    return False


cdef void hook_sleep(void* caller) noexcept nogil:
    if on_main_thread():
        c_sample.asleep_at = 0 if caller == NULL else user_instruction(<uintptr_t>caller - 1)


def connect_hooks(uintptr_t table):
    """Fill in the library's table of hooks, and begin to handle crashes. Call it once."""
    (<Hooks*>table)[0] = Hooks(hook_access, hook_begin_atomic, hook_end_atomic, hook_fence,
                               hook_unseen, hook_sleep)
    handle_signals()


def log_crashes_to(int fd):
    """Say where a C program's line goes if it crashes."""
    set_crash_log(fd)


def start_ticking(bint wanted):
    """Start or stop the timer that finds where C is."""
    tick_every(TICK_NS if wanted else 0)


def begin_c_call(bint has_jit, bint throws):
    """Note that the calling thread is about to run C, in a process that may have a JIT compiler."""
    cdef uintptr_t unused
    missed_calls.clear()
    if not on_main_thread():
        return
    # With a JIT compiler's frames the unwinder allocates at its first use, and takes a lock at each.
    # So a handler must not be the first, or interrupt an exception.
    if has_jit:
        user_calls(&unused, 1)
    begin_c_samples(not (has_jit and throws))


def end_c_call():
    """Note that it is back. Give the instruction at which it was last seen, or 0."""
    if not on_main_thread():
        return 0
    emit_gathered_first()
    return end_c_samples()
