# The MPI transport: one-sided calls on a window over each PE's records and heap.
# Each function gives 0, or the first error code that MPI gave.

cdef enum:
    LONGEST_MPI_CALL = 1 << 30  # MPI counts in C ints
    MPI_HAS_ENDED = -1

cdef struct Target:
    # Counts of the operations on one PE that did not wait. They only rise, so threads need no lock.
    uint64_t started
    uint64_t fenced  # `started` at the last fence
    uint64_t flushed

cdef Target targets[MAX_PES]


cdef int flush(int pe) noexcept nogil:
    cdef uint64_t so_far = load_acquire(&targets[pe].started)
    cdef int error = mpi.call.Win_flush(pe, mpi.setup.window)
    targets[pe].flushed = max(targets[pe].flushed, so_far)
    return error


cdef inline int begin_request(Request* request, bint updates) noexcept nogil:
    cdef Target* target = &targets[request.pe]
    if not net.running:
        return MPI_HAS_ENDED
    send_keep_alive(request.pe, request.count * request.width)
    # MPI orders nothing but completion, so an update after a fence first waits for those before.
    return flush(request.pe) if updates and target.flushed < target.fenced else 0


cdef inline int end_request(Request* request) noexcept nogil:
    if request.wait:
        return flush(request.pe)
    add_word(&targets[request.pe].started, 1)
    return 0


cdef int yield_until(Handle* pending) noexcept nogil:
    cdef MpiStatus status
    cdef int done = 0, error
    while True:
        error = mpi.call.Test(pending, &done, &status)
        if error or done:
            return error
        sched_yield()


cdef int start_move(MpiMove move, Request* request) noexcept nogil:
    cdef Handle byte = mpi.setup.byte, window = mpi.setup.window, layout = 0
    cdef size_t done = 0, part, width = request.width
    cdef int error = 0
    if request.count == 1:
        while done < width and not error:
            part = min(width - done, <size_t>LONGEST_MPI_CALL)
            error = move(request.data + done, part, byte, request.pe, request.offset + done, part,
                         byte, window)
            done += part
        return error
    cdef Request piece = request[0]
    # MPI leaves it undefined where pieces overlap, and is unreliable where they go backwards.
    cdef size_t at_once = LONGEST_MPI_CALL // width if request.stride >= <Py_ssize_t>width else 1
    while done < request.count and not error:
        part = max(min(request.count - done, at_once), 1)
        piece.data, piece.count = request.data + done * width, 1
        piece.offset = request.offset + <Py_ssize_t>done * request.stride
        if part == 1:
            error = start_move(move, &piece)
        else:
            error = (mpi.call.Type_create_hvector(part, width, request.stride, byte, &layout)
                     or mpi.call.Type_commit(&layout)
                     or move(piece.data, part * width, byte, piece.pe, piece.offset, 1, layout, window)
                     or mpi.call.Type_free(&layout))
        done += part
    return error


cdef int mpi_put(Request* request) noexcept nogil:
    # Over TCP, completing a put costs no more than being told that its source is free.
    return begin_request(request, True) or start_move(mpi.call.Put, request) or end_request(request)


cdef int mpi_get(Request* request) noexcept nogil:
    cdef Handle byte = mpi.setup.byte, window = mpi.setup.window, pending = 0
    cdef int error = begin_request(request, False)
    if error or not request.wait or request.count > 1:
        return error or start_move(mpi.call.Get, request) or end_request(request)
    if mpi.setup.yields and request.width <= LONGEST_MPI_CALL:
        return (mpi.call.Rget(request.data, request.width, byte, request.pe, request.offset,
                              request.width, byte, window, &pending) or yield_until(&pending))
    return start_move(mpi.call.Get, request) or mpi.call.Win_flush_local(request.pe, window)


cdef int mpi_atomic(Request* request) noexcept nogil:
    cdef Handle word = mpi.setup.words[request.width], window = mpi.setup.window
    cdef Handle operation = mpi.setup.operations[request.how]
    cdef int pe = request.pe, error = begin_request(request, True)
    if error:
        return error
    if request.how == WORD_OP_COMPARE_SWAP:
        error = mpi.call.Compare_and_swap(&request.operand, &request.condition, request.data, word,
                                          pe, request.offset, window)
    elif not operation:
        return swap_until_unchanged(request)
    elif request.data == NULL:
        error = mpi.call.Accumulate(&request.operand, 1, word, pe, request.offset, 1, word,
                                    operation, window)
    else:
        error = mpi.call.Fetch_and_op(&request.operand, request.data, word, pe, request.offset,
                                      operation, window)
    if not error and request.wait and mpi.setup.yields:
        error = yield_for_atomic(request)
    return error or end_request(request)


cdef int yield_for_atomic(Request* request) noexcept nogil:
    """Atomics on one word keep their order, so after this read a flush has little to wait for."""
    cdef Handle word = mpi.setup.words[request.width], read = mpi.setup.operations[WORD_OP_LOAD]
    cdef Handle pending = 0
    cdef uint64_t unused = 0, seen
    cdef int error
    if mpi.setup.narrow_handles:
        error = (<NarrowRgetAccumulate>mpi.call.Rget_accumulate)(
            &unused, 1, word, &seen, 1, word, request.pe, request.offset, 1, word, read,
            mpi.setup.window, &pending)
    else:
        error = mpi.call.Rget_accumulate(&unused, 1, word, &seen, 1, word, request.pe,
                                         request.offset, 1, word, read, mpi.setup.window, &pending)
    return error or yield_until(&pending)


cdef int swap_until_unchanged(Request* request) noexcept nogil:
    """Do an atomic that MPI lacks: compute the new word here, and store it if the old one stays."""
    cdef uint64_t found = 0
    cdef Request swap = request[0]
    cdef int error
    swap.how, swap.data, swap.wait = WORD_OP_COMPARE_SWAP, <char*>&found, True
    while True:
        swap.operand = swap.condition = found
        update_word(request.how, &swap.operand, request.width, request.operand, request.condition)
        error = mpi_atomic(&swap)
        if error or found == swap.condition:
            break
    if request.data != NULL:
        memcpy(request.data, &found, request.width)
    return error


cdef int mpi_send(Request* request) noexcept nogil:
    if not net.running:
        return MPI_HAS_ENDED
    send_item(request.pe, ITEM_MESSAGE, request.offset, request.data, request.width)
    return 0


cdef int mpi_fence(Request* unused) noexcept nogil:
    cdef int pe
    for pe in range(job.npes):
        targets[pe].fenced = max(targets[pe].fenced, targets[pe].started)
    return 0


cdef int mpi_quiet(Request* unused) noexcept nogil:
    cdef int pe, error = 0
    for pe in range(job.npes):
        if targets[pe].flushed < targets[pe].started and not error:
            if not net.running:
                return MPI_HAS_ENDED
            send_keep_alive(pe, 0)
            error = flush(pe)
    return error


def start_mpi(list addresses not None, MpiSetup setup, describe_error):
    """Reach other hosts through MPI. `addresses` are those of `MPI_CALLS`."""
    for k in range(sizeof(MpiCalls) // sizeof(size_t)):
        (<size_t*>&mpi.call)[k] = addresses[k]
    mpi.setup = setup
    use_across_hosts(through_leaders(), post_through_leader)
    start_transport(Transport(mpi_put, mpi_get, mpi_atomic, mpi_send, mpi_fence, mpi_quiet,
                              receive_packet, is_busy, True), describe_error)
