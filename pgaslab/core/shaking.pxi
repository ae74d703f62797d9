# Shaking: the program's own transfers are handed to a `transport.shaking.Shaker`, which has them
# carried out later and in another order. This sits above the seam, so it works on any transport,
# and what the runtime sends for itself is never held.
#
# Each `held_*` function gives 1 if it has taken the operation over. On 0 the caller does it at
# once, and whatever had to come first has been delivered.

cdef enum:
    # A longer blocking put is not held, since that would take a copy.
    LONGEST_STAGED = 1 << 26

cdef object shaker = None
cdef bint shaking = False
# As a block's `pointed_at`, for all that UPC's allocation routines give out.
cdef uint64_t arena_pointed_at = 0


@cython.final
cdef class Transfer:
    """A put, a get or an atomic, which happens when this is called."""

    cdef readonly int pe
    cdef readonly size_t low, high  # what it reaches in the PE's window
    cdef readonly size_t nbytes
    cdef int how  # as for a `Flight`
    cdef size_t offset
    cdef char* local
    cdef object kept  # what `local` points into
    cdef Runs runs
    cdef uint64_t value, other

    def __call__(self):
        cdef uint64_t old
        order()
        if self.how < 0:
            move_runs(self.how == FLIGHT_PUT, self.pe, self.offset, self.local, self.runs)
        elif self.local == NULL:
            update(self.how, self.pe, self.offset, self.nbytes, self.value, self.other, NULL)
        else:
            update(self.how, self.pe, self.offset, self.nbytes, self.value, self.other, &old)
            memcpy(self.local, low_bytes(&old, self.nbytes), self.nbytes)


cdef inline Runs one_run(size_t nbytes) noexcept nogil:
    return Runs(1, nbytes, nbytes, nbytes)


cdef Transfer new_transfer(int how, int pe, size_t offset, char* local, Runs runs):
    cdef Transfer made = Transfer.__new__(Transfer)
    cdef Py_ssize_t reach = (<Py_ssize_t>runs.count - 1) * runs.remote_stride
    made.how, made.pe, made.offset, made.local, made.runs = how, pe, offset, local, runs
    made.low, made.high = offset + min(reach, 0), offset + max(reach, 0) + runs.width
    made.nbytes = runs.count * runs.width
    return made


cdef inline uint64_t calling_line() noexcept:
    cdef Place place = here()
    return <uint64_t>place.file << 32 | place.line


cdef bint has_direct_stores(int pe) noexcept:
    """Whether the program can store to a PE's memory behind the shaker's back."""
    cdef int k
    for k in range(block_count):
        if blocks[k].pointed_at >> pe % 64 & 1:
            return True
    return pe == me or arena_pointed_at >> pe % 64 & 1


cpdef void note_pointer(size_t offset, int pe) noexcept:
    """Note that the program has a plain view of `offset` in a PE's window."""
    global arena_pointed_at
    cdef Block* block = block_at(offset)
    if block != NULL:
        block.pointed_at |= <uint64_t>1 << pe % 64
    else:
        arena_pointed_at |= <uint64_t>1 << pe % 64


cdef inline bint is_pointed_at(size_t offset, int pe) noexcept:
    cdef Block* block = block_at(offset)
    return (arena_pointed_at if block == NULL else block.pointed_at) >> pe % 64 & 1


cdef int held_in(uint32_t stream, int op, int pe, size_t offset, char* local, Runs runs,
                 object kept, bint relaxed=False) except -1:
    """A put or a get. A non-blocking one has `kept`, the array that `local` points into."""
    heed_interrupt()
    if runs.count * runs.width == 0:
        return 0
    cdef Transfer made = new_transfer(FLIGHT_PUT if is_put(op) else FLIGHT_GET, pe, offset, local,
                                      runs)
    shaker.meet(made)
    if op == OP_PUT or op == OP_GET or kept is None:
        if not is_put(op):
            return 0
        if made.nbytes > LONGEST_STAGED:
            shaker.catch_up(pe, stream)
            return 0
        kept = np.empty(made.nbytes, "u1")
        made.local, made.runs.local_stride = data_of(kept), runs.width
        copy_runs(made.local, runs.width, local, runs.local_stride, runs.count, runs.width)
    made.kept = kept
    if is_put(op):
        shaker.hold_put(made, stream, calling_line(), relaxed)
    else:
        shaker.hold_result(made, made, stream, calling_line())
    return 1


cdef int held_runs(int op, int pe, size_t offset, char* local, Runs runs, ctx, kept) except -1:
    return held_in(stream_of(ctx), op, pe, offset, local, runs, kept)


cdef int held_put(int op, int pe, size_t offset, char* local, size_t nbytes) except -1 with gil:
    """A blocking put or get of compiled code."""
    return held_in(DEFAULT_STREAM, op, pe, offset, local, one_run(nbytes), None)


cdef int held_shared(bint putting, int pe, size_t offset, char* local, Runs runs,
                     bint direct) except -1 with gil:
    """A blocking UPC access. One that is `direct` is strict, or the runtime's own."""
    # A thread sees its own writes, through a private pointer too.
    direct |= unrecorded or pe == me or is_pointed_at(offset, pe)
    return held_in(DEFAULT_STREAM, OP_PUT if putting and not direct else OP_GET, pe, offset, local,
                   runs, None, True)


cdef int held_copy(int op, int pe, size_t offset, cnp.ndarray local, bint recorded) except -1:
    """One of UPC's copies. Those that are not recorded are the runtime's own."""
    cdef Runs runs = one_run(cnp.PyArray_NBYTES(local))
    if op == OP_PUT or op == OP_GET or unrecorded or not recorded:
        return held_shared(is_put(op), pe, offset, data_of(local), runs, not recorded)
    return held_in(copy_stream, op, pe, offset, data_of(local), runs, local)


cdef int shake_strand(Selection* job, int pe, size_t offset, char* local,
                      Runs runs) except -1 nogil:
    if held_shared(job.putting, pe, offset, local, runs, job.array.strict):
        return 0
    complete()
    move_runs(job.putting, pe, offset, local, runs)
    return complete()


cdef int held_update(int how, int pe, size_t offset, int width, uint64_t value, uint64_t other,
                     bint fetching, uint32_t stream, uint64_t payload=0) except -1 with gil:
    """An atomic, or a signal whose `payload` is what has been held from that number on."""
    heed_interrupt()
    cdef Transfer made = new_transfer(how, pe, offset, NULL, one_run(width))
    made.value, made.other = value, other
    shaker.meet(made)
    # The checker must see the atomics on a word in the order that they happen.
    if fetching or under_check:
        shaker.catch_up(pe, stream, payload)
        return 0
    shaker.hold_atomic(made, stream, calling_line(), payload)
    return 1


cdef int held_atomic(int how, int pe, Word* word, uint64_t value, uint64_t other, uint64_t* old,
                     ctx, fetch) except -1:
    """Any of SHMEM's atomics. If it is non-blocking, a fence orders it but not its `fetch`."""
    cdef uint32_t stream = stream_of(ctx)
    if fetch is None or under_check:
        return held_update(how, pe, word.at.offset, word.width, value, other, old != NULL, stream)
    cdef cnp.ndarray fetched = np.empty_like(fetch)
    cdef Transfer made = new_transfer(how, pe, word.at.offset, data_of(fetched), one_run(word.width))
    made.value, made.other, made.kept = value, other, fetched
    shaker.meet(made)
    number = shaker.hold_atomic(made, stream, calling_line(), 0)
    shaker.hold_result(partial(np.copyto, fetch, fetched), made, stream, calling_line(), number)
    return 1


cdef int order_held(int op, uint32_t stream) except -1 with gil:
    """A quiet or a fence."""
    if op == OP_QUIET:
        shaker.complete(stream, None, calling_line())
        return 0
    for pe in shaker.fence(stream):
        # A fence orders later stores too, and those cannot be held.
        if has_direct_stores(pe):
            shaker.catch_up(pe, stream)
    return 0


cdef inline int complete_default() except -1 nogil:
    """Do what the standards' barriers, releases and strict accesses do: quiet one context."""
    if rarely(shaking):
        order_held(OP_QUIET, DEFAULT_STREAM)
    empty_cache()
    return complete()


def complete_held():
    """Complete all that is held, on whatever context."""
    if shaking:
        shaker.complete(None, None, calling_line())


def complete_context(CtxHandle ctx, pes=None):
    """Complete a context's operations on `pes`, by default on all."""
    if shaking and (ctx is None or ctx._group.valid):
        shaker.complete(stream_of(ctx), pes, calling_line())
    complete()
    empty_cache()


def complete_copies(uint32_t stream=UPC_STREAM):
    """Complete what is held of one handle's copy, or by default of the `_nbi` copies."""
    if shaking:
        shaker.complete(stream, None, calling_line())


def use_shaker(new):
    """Hand the transfers of the run that has just begun to `new`, until `stop_run`."""
    global shaker, shaking, express_pes
    shaker, shaking, express_pes = new, True, 0


cdef int end_shaking() except -1:
    global shaker, shaking, interrupt_pending
    if shaking:
        leaving, shaker, shaking, interrupt_pending = shaker, None, False, False
        mine.state.lingering = False
        leaving.close()
    return 0


def complete_delivered():
    """Complete what the shaker has delivered, which a transport may still be carrying."""
    complete()


def set_lingering(bint lingering):
    """Say whether this PE is only letting the others get ahead."""
    store_release(&mine.state.lingering, lingering)


def standstill(bint lingering):
    """Give the turn and the polls of each waiting PE, or None if any PE may be running.

    If the caller is `lingering`, the PEs that do the same are left out.
    """
    cdef Records* theirs
    waits = []
    for pe in range(npes):
        if not header.windows[pe]:
            return None
        theirs = <Records*>(<char*>header + header.windows[pe])
        if lingering and load_acquire(&theirs.state.lingering):
            continue
        if load_acquire(&theirs.state.status) != STATUS_WAITING:
            return None
        waits.append((theirs.state.turn, theirs.state.polls))
    return waits


def spans_hosts():
    """Tell whether some PE's records are out of this one's sight."""
    return not all([header.windows[pe] for pe in range(npes)])
