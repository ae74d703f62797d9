# Delay injection, for `--shake`. This instrument takes the program's transfers over and hands them
# to a `transport.shaking.Shaker`, which has them carried out later and in another order. It works on
# any transport, and never delays what the runtime sends for itself.

cdef enum:
    # A longer blocking put is not delayed, since that would take a copy.
    LONGEST_DELAYED_COPY = 1 << 26

cdef object shaker = None
cdef Instrument shaker_instrument
cdef bint interrupt_pending = False
# For each thread that is inside a `put_signal`: the shaker's number for the first of its puts.
cdef dict payload_starts = {}


@cython.final
cdef class Transfer:
    """A put, a get or an atomic, which happens when this is called."""

    cdef readonly int pe
    cdef readonly size_t low, high  # what it reaches in the PE's window
    cdef readonly size_t nbytes
    cdef Access access
    cdef object kept  # what `access.local` points into

    def __call__(self):
        order()
        move_data(&self.access)


cdef Transfer new_transfer(Access* access):
    cdef Transfer made = Transfer.__new__(Transfer)
    cdef Range touched = range_of(access.at.offset, &access.shape)
    made.access, made.pe, made.low, made.high = access[0], access.pe, touched.low, touched.high
    made.access.flags |= ACCESS_IMMEDIATE
    made.nbytes = access.shape.count * access.shape.width
    return made


cdef int shake_access(Access* access) except -1 with gil:
    """Give 1 if the access is delayed. If not, whatever had to come first has been delivered."""
    interrupt_if_pending()
    if access.flags & ACCESS_SIGNALLED:
        payload_starts.setdefault(PyThread_get_thread_ident(), shaker.next)
    if access.shape.count * access.shape.width == 0:
        return 0
    cdef Transfer transfer = new_transfer(access)
    shaker.meet(transfer)
    if op_is(access.op, OP_FLAG_ATOMIC):
        return delay_atomic(access, transfer)
    if access.flags & ACCESS_UPC and upc.inside_collective or access.flags & ACCESS_IMMEDIATE:
        return 0
    return delay_transfer(access, transfer)


cdef int delay_transfer(Access* access, Transfer transfer) except -1:
    cdef bint relaxed = access.flags & ACCESS_UPC and access.op == OP_PUT
    cdef Strided* shape = &access.shape
    cdef uint32_t context = access.context.number
    # A UPC thread sees its own writes, through a private pointer too.
    if relaxed and (access.pe == job.me or is_viewed(access.at.offset, access.pe)):
        return 0
    if is_nonblocking(access):
        transfer.kept = <object>access.array
    elif not op_is(access.op, OP_FLAG_WRITES):
        return 0
    elif transfer.nbytes > LONGEST_DELAYED_COPY:
        shaker.catch_up(access.pe, context)
        return 0
    else:
        transfer.kept = np.empty(transfer.nbytes, "u1")
        transfer.access.local, transfer.access.shape.local_stride = data_of(transfer.kept), shape.width
        copy_strided(transfer.access.local, shape.width, access.local, shape.local_stride,
                     shape.count, shape.width)
    if op_is(access.op, OP_FLAG_WRITES):
        shaker.hold_put(transfer, context, calling_line(), relaxed)
    else:
        shaker.hold_result(transfer, transfer, context, calling_line())
    return 1


cdef int delay_atomic(Access* access, Transfer transfer) except -1:
    cdef uint32_t context = access.context.number
    payload = payload_starts.pop(PyThread_get_thread_ident()) if access.flags & ACCESS_SIGNALLED else 0
    if access.flags & ACCESS_IMMEDIATE or (access.local != NULL and not is_nonblocking(access)):
        shaker.catch_up(access.pe, context, payload)
        return 0
    if access.local == NULL:
        shaker.hold_atomic(transfer, context, calling_line(), payload)
        return 1
    # A fence orders a non-blocking atomic, but not the filling of its `fetch`.
    fetch = <object>access.array
    transfer.kept = np.empty_like(fetch)
    transfer.access.local = data_of(transfer.kept)
    number = shaker.hold_atomic(transfer, context, calling_line(), 0)
    shaker.hold_result(partial(np.copyto, fetch, transfer.kept), transfer, context, calling_line(),
                       number)
    return 1


cdef int shake_sync(Sync* sync) except -1 with gil:
    cdef uint32_t context = sync.context.number
    if sync.kind == SYNC_QUIET or sync.kind == SYNC_COPIES:
        shaker.complete(None if context == EVERY_CONTEXT else <object>context,
                        None if sync.detail == NULL else <object>sync.detail, calling_line())
    elif sync.kind == SYNC_FENCE:
        for pe in shaker.fence(context):
            # A fence orders later stores too, and those cannot be delayed.
            if can_store_to(pe):
                shaker.catch_up(pe, context)
    return 0


cdef bint can_store_to(int pe) noexcept:
    """Whether the program can store to a PE's memory without the shaker's knowing."""
    cdef uint64_t viewed = heap.viewed_pes
    for k in range(heap.count):
        viewed |= heap.blocks[k].viewed_pes
    return pe == job.me or viewed >> pe % 64 & 1


def start_shaking(new):
    """Hand the transfers of the run that has just begun to `new`."""
    global shaker, shaker_instrument
    cdef int scopes = SCOPE_CALL | SCOPE_PART | SCOPE_RUNTIME
    shaker = new
    shaker_instrument = Instrument(scopes, scopes, shake_access, NULL, shake_sync, NULL, NULL)
    add_instrument(&shaker_instrument)


def end_shaking():
    """Deliver all that is delayed, and delay nothing more."""
    global shaker, interrupt_pending
    if shaker is not None:
        remove_instrument(&shaker_instrument)
        leaving, shaker, interrupt_pending = shaker, None, False
        listen_for_steps(None)
        payload_starts.clear()
        leaving.close()


def interrupt_later():
    """Do `interrupt` at the next access, since the shaker is in the middle of something."""
    global interrupt_pending
    interrupt_pending = True


cpdef int interrupt_if_pending() except -1:
    global interrupt_pending
    if interrupt_pending:
        interrupt_pending = False
        interrupt()
    return 0


def complete_delivered():
    """Complete what the shaker has delivered, which a transport may still be carrying."""
    complete()
