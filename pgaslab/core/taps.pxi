# What each routine is to the checker: which bytes, when they are complete, and what is ordered.
# This follows the standards, and not what the routine happens to do here.

cdef enum:
    DEFAULT_STREAM, UPC_STREAM

# A stream is what one call completes: a context, UPC's `_nbi` copies, or one handle's.
cdef uint32_t streams = UPC_STREAM, copy_stream = UPC_STREAM
cdef int payload_trait = 0


cdef uint32_t stream_of(ctx) except? 0:
    global streams
    cdef Group group = group_of_ctx(ctx)
    if group is not WORLD and not group.stream:
        streams = group.stream = streams + 1
    return group.stream


cdef Deed far_side(int op, uint32_t stream) noexcept:
    cdef Deed deed
    if is_put(op):
        deed = deed_of(ACT_UPDATE, op, TRAIT_WRITES | payload_trait)
    else:
        deed = deed_of(ACT_NOW if op == OP_GET else ACT_PENDING, op)
    deed.stream = stream
    return deed


cdef Deed near_side(int op, int pe, uint32_t stream) noexcept:
    cdef Deed deed = deed_of(ACT_NOW if op == OP_PUT else ACT_STORE if op == OP_GET else ACT_PENDING,
                             op, TRAIT_BUFFER | (0 if is_put(op) else TRAIT_WRITES))
    deed.stream, deed.far = stream, pe
    return deed


cdef inline uint64_t bits_at(char* data, int width) noexcept:
    cdef uint64_t bits = 0
    memcpy(low_bytes(&bits, width), data, width)
    return bits


cdef int see_word_put(Deed deed, int pe, size_t offset, int width, uint64_t bits) except -1:
    # It may be a flag. That is a race with the wait, but need not be one on all that it announces.
    deed.traits |= TRAIT_WORD | TRAIT_REPLACES | TRAIT_NEW
    deed.nbytes, deed.stride = width, bits
    aim(&deed, pe, offset)
    return tell_at_a_turn(deed)


cdef int see_transfer(int op, cnp.ndarray remote, cnp.ndarray local, int pe, size_t count,
                      ctx) except -1:
    cdef uint32_t stream = stream_of(ctx)
    cdef bint as_in_memory = is_contiguous(remote) and is_contiguous(local)
    cdef int width = cnp.PyArray_ITEMSIZE(remote)
    cdef list near = leading_parts(local, count, as_in_memory)
    for part in near if is_put(op) else ():
        see_local(near_side(op, pe, stream), part)
    if is_put(op) and count == 1 and is_integer(kind_of(remote)) and width > 1 and not payload_trait:
        return see_word_put(far_side(op, stream), pe, data_of(remote) - <char*>mine, width,
                            bits_at(data_of(local), width))
    for part in leading_parts(remote, count, as_in_memory):
        see_remote(far_side(op, stream), pe, part)
    for part in () if is_put(op) else near:
        see_local(near_side(op, pe, stream), part)
    return 0


cdef int see_element(int op, int pe, Word* word, uint64_t bits, ctx) except -1:
    cdef Deed deed = far_side(op, stream_of(ctx))
    if op == OP_PUT and is_integer(word.kind):
        return see_word_put(deed, pe, word.at.offset, 8, bits)
    return see_stretch(deed, pe, word.at.offset, 8)


cdef inline int see_stretch(Deed deed, int pe, size_t offset, size_t nbytes, size_t count=1,
                            size_t stride=0) noexcept:
    deed.nbytes, deed.count, deed.stride = nbytes, count, stride
    aim(&deed, pe, offset)
    if nbytes and count:
        tell(deed)
    return 0


cdef int see_runs(int op, int pe, size_t offset, char* local, Runs runs, ctx) except -1:
    cdef Deed near = near_side(op, pe, stream_of(ctx))
    near.nbytes, near.count, near.stride = runs.width, runs.count, runs.local_stride
    if runs.count * runs.width == 0:
        return 0
    cdef bint matters = aim_here(&near, local, (runs.count - 1) * runs.local_stride + runs.width)
    if matters and is_put(op):
        tell(near)
    see_stretch(far_side(op, near.stream), pe, offset, runs.width, runs.count, runs.remote_stride)
    if matters and not is_put(op):
        tell(near)
    return 0


cdef inline uint64_t updated(int how, uint64_t old, int width, uint64_t value,
                             uint64_t other) noexcept:
    cdef uint64_t word = 0
    memcpy(&word, low_bytes(&old, width), width)
    update_word(how, &word, width, value, other)
    return update_word(WORD_LOAD, &word, width, 0, 0)


cdef int domain_of(int op, ctx) except -1:
    if op == OP_SIGNAL_SET or op == OP_SIGNAL_ADD:
        return DOMAIN_SIGNAL_SET if op == OP_SIGNAL_SET else DOMAIN_SIGNAL_ADD
    return group_of_ctx(ctx).domain


cdef int checked_update(int op, int how, int pe, Word* word, uint64_t value, uint64_t other,
                        uint64_t* old, ctx, fetch=None, bint any_domain=False) except -1:
    """Do an atomic in its turn. `old` is NULL unless it fetches, into `fetch` if non-blocking."""
    cdef Deed deed = deed_of(ACT_NOW if old != NULL and fetch is None else ACT_UPDATE, op,
                             TRAIT_ATOMIC | TRAIT_WORD | TRAIT_OLD | TRAIT_NEW | payload_trait)
    cdef uint64_t before
    deed.stream, deed.nbytes = stream_of(ctx), word.width
    deed.number_kind, deed.domain = word.kind, DOMAIN_ANY if any_domain else domain_of(op, ctx)
    deed.traits |= TRAIT_FETCHES if old != NULL else TRAIT_REPLACES if how == WORD_SWAP else 0
    deed.traits |= 0 if how == WORD_LOAD else TRAIT_WRITES
    aim(&deed, pe, word.at.offset)
    take_turn(pe)
    update(how, pe, word.at.offset, word.width, value, other, &before)
    deed.count, deed.stride = before, updated(how, before, word.width, value, other)
    if how == WORD_COMPARE_SWAP and <uint64_t>deed.stride == before:
        deed.traits |= TRAIT_IDLE
    tell_in_turn(deed)
    end_turn(pe)
    if old != NULL:
        old[0] = before
    if fetch is not None:
        deed.act, deed.traits, deed.count, deed.stride = ACT_PENDING, TRAIT_WRITES | TRAIT_BUFFER, 1, 0
        deed.far, deed.domain, deed.number_kind = pe, 0, 0
        see_local(deed, fetch)
    return 0


cdef int see_wide_swap(int pe, Word* word) except -1:
    cdef Deed deed = deed_of(ACT_NOW, OP_ATOMIC_SWAP, TRAIT_ATOMIC | TRAIT_WRITES)
    deed.number_kind, deed.domain = word.kind, DOMAIN_WORLD
    return see_stretch(deed, pe, word.at.offset, word.width)


cdef int see_flags(Flags* flags, int op, bint passed) except -1:
    """See a wait or a test. Each flag whose state it reports orders what that state implies."""
    cdef Deed look = deed_of(ACT_NOW, op, TRAIT_ATOMIC), deed
    cdef size_t k, found = 0
    cdef bint held
    look.nbytes, look.number_kind, look.domain = flags.width, flags.kind, DOMAIN_ANY
    take_turn(me)
    for k in range(flags.count):
        if not is_included(flags, k):
            continue
        deed = look
        aim(&deed, me, flags.at.offset + k * flags.width)
        if flags.mode == SOME:
            held = found < flags.found and <size_t>flags.passed[found] == k
            found += held
        else:
            held = passed if flags.mode == ALL else flags.found and flags.next == k
        if not held and flags.count > 1:
            tell(deed)
            continue
        deed.traits |= TRAIT_WORD | TRAIT_FETCHES | TRAIT_OLD | TRAIT_TESTS
        deed.count = update_word(WORD_LOAD, flags.data + k * flags.width, flags.width, 0, 0)
        deed.stride = flags.value if flags.values == NULL else flags.values[k]
        # `records.Compare` pairs each comparison with its opposite.
        deed.stream = (flags.compare ^ (not held)) | (flags.kind == b"i") << 3
        tell_in_turn(deed)
    return end_turn(me)


cdef int see_order(int act, int op, uint32_t stream, int pe=-1, int traits=0) except -1:
    cdef Deed deed = deed_of(act, op, traits, pe)
    deed.stream = stream
    tell(deed)
    if act != ACT_FENCE and pe < 0:
        forget_buffers(stream)
    return 0


cdef int see_context_order(int act, int op, ctx, int pe=-1) except -1:
    return see_order(act, op, stream_of(ctx), pe, TRAIT_NOSTORE if group_of_ctx(ctx).nostore else 0)


def see_quiet(ctx=None, pes=(-1,)):
    """See the completion of a context's operations on `pes`, by default on all."""
    for pe in pes if under_check else ():
        see_context_order(ACT_QUIET, OP_QUIET, ctx, pe)


cdef int see_lock(int act, int op, int home, Extent* at) except -1:
    cdef Deed deed = deed_of(act, op)
    aim(&deed, home, at.offset)
    return tell_at_a_turn(deed)


cdef bint see_unlock(int op, int home, Extent* at) except -1:
    """Give False if this PE does not hold the lock: that is a finding, and the run goes on."""
    if find_held(home, at.offset) == NULL:
        see_lock(ACT_STRAY_UNLOCK, op, home, at)
        return False
    see_order(ACT_QUIET, op, DEFAULT_STREAM)
    see_lock(ACT_UNLOCK, op, home, at)
    return True


# A meeting is told once it is over, when all members are sure to tell it next. Only a notify is not.

cdef void see_arrival(Team* team, int op, int traits) noexcept:
    cdef Deed deed = deed_of(ACT_ARRIVE, op, traits)
    deed.address, deed.stride, deed.count = team.start, team.stride, team.size
    tell(deed)


cdef void see_leaving(int op, int first, int end) noexcept:
    """The caller knows from now on that the members `first` to `end` have arrived."""
    cdef Deed deed = deed_of(ACT_LEAVE, op)
    deed.address, deed.count = first, end - first
    tell(deed)


cdef int see_sync(Team* team, int op, bint completes) except -1:
    if completes:
        see_order(ACT_QUIET, op, DEFAULT_STREAM)
    see_arrival(team, op, TRAIT_WRITES | TRAIT_IDLE)
    see_leaving(op, 0, team.size)
    return 0


def see_barrier(int op, bint orders=True):
    """See a meeting of all PEs that is just over: a barrier, unless it `orders` nothing."""
    if under_check and orders:
        see_sync(&WORLD.team, op, True)
    elif under_check:
        see_arrival(&WORLD.team, op, 0)
        see_leaving(op, 0, 0)


cdef void see_collective(Collective* job, size_t written, size_t own_place=0) noexcept:
    """See a collective that moved data. A collect's own part is `own_place` bytes in."""
    cdef Team* team = job.team
    cdef int op = job.call.op, first = 0, end = team.size if written else 0
    cdef size_t nbytes = job.own.nbytes, itemsize = job.call.itemsize, skipped = 0
    cdef Deed read = deed_of(ACT_NOW, op)
    # Any member may start to fill any target as soon as it has called.
    cdef Deed write = deed_of(ACT_NOW, op, TRAIT_WRITES | (TRAIT_EARLY if team.size > 1 else 0))
    see_arrival(team, op, 0)
    see_leaving(op, 0, 0)
    if op == OP_ALLTOALL:
        see_stretch(read, me, job.own.source, itemsize, written // itemsize,
                    job.source_step * itemsize)
        see_stretch(write, me, job.own.target, itemsize, written // itemsize,
                    job.target_step * itemsize)
    elif op == OP_BROADCAST:
        first, end = job.call.root, job.call.root + (written > 0)
        if team.rank == first:
            see_stretch(read, me, job.own.source, nbytes)
        if team.rank != first or job.own.source != job.own.target:
            see_stretch(write, me, job.own.target, nbytes)
    elif op == OP_COLLECT or op == OP_FCOLLECT:
        see_stretch(read, me, job.own.source, nbytes)
        own_place = own_place if op == OP_COLLECT else team.rank * nbytes
        skipped = own_place + (nbytes if job.own.source == job.own.target + own_place else 0)
        see_stretch(write, me, job.own.target, own_place)
        see_stretch(write, me, job.own.target + skipped, written - skipped)
    else:
        end = end if op == OP_REDUCE else min(end, team.rank)
        see_stretch(read, me, job.own.source, nbytes)
        if job.own.source == job.own.target:
            write.traits = TRAIT_WRITES
        see_stretch(write, me, job.own.target, nbytes)
    see_leaving(op, first, end)


def see_allocation(size_t offset, size_t nbytes, bint blank, int pe):
    """See new memory at `offset` in a PE's heap. If it is `blank`, nothing has written it."""
    if under_check:
        see_stretch(deed_of(ACT_BLANK if blank else ACT_WRITTEN, OP_ALLOC), pe, HEAP_START + offset,
                    nbytes)


def see_free(size_t offset, size_t nbytes, int pe):
    """See memory at `offset` in a PE's heap given back. To other accesses that is a write."""
    if under_check:
        see_stretch(deed_of(ACT_NOW, OP_UPC_FREE, TRAIT_WRITES), pe, HEAP_START + offset, nbytes)


def see_turn(int pe):
    """Have the checker meet what this PE has done before what others do after a turn at `pe`."""
    if under_check:
        tell_at_a_turn(deed_of(ACT_TURN, OP_NONE, 0, pe))
