# The MPI transport. Atomics and small transfers go in packets, which keep their order. The rest are
# one-sided calls on a window over each PE's records and heap. MPI's own atomics are never used.
# Each function gives 0, or the first error code that MPI gave.

cdef enum:
    LONGEST_BATCHED = 1024

cdef struct Target:
    # Counts of the one-sided calls that did not wait. They only rise, so threads need no lock.
    uint64_t started
    uint64_t fenced  # `started` at the last fence
    uint64_t flushed
    uint64_t fenced_requests  # the `Peer`'s `requested` at the last fence
    uint64_t awaited_requests  # and when the program last waited for them
    bint one_at_a_time  # the last quiet that had any request to complete had just one

cdef struct Awaited:
    Peer* peer
    uint64_t count

cdef Target targets[MAX_PES]


cdef inline bint is_small(Request* request) noexcept nogil:
    return request.count == 1 and request.width <= LONGEST_BATCHED


cdef inline bint has_unacknowledged(int pe) noexcept nogil:
    return load_acquire(&channel.peers[pe].acknowledged) < load_acquire(&channel.peers[pe].requested)


cdef inline bint is_behind_fence(int pe) noexcept nogil:
    """Whether an update must first wait for one-sided calls, which MPI orders only by completion."""
    return targets[pe].flushed < targets[pe].fenced


cdef inline bint goes_alone(int pe) noexcept nogil:
    """Whether a quiet is likely to follow this request. Then a batch and its timer only cost time."""
    return targets[pe].one_at_a_time and targets[pe].awaited_requests == channel.peers[pe].requested


cdef bint is_acknowledged(void* argument) noexcept nogil:
    cdef Awaited* awaited = <Awaited*>argument
    return load_acquire(&awaited.peer.acknowledged) >= awaited.count


cdef int await_acknowledgement(int pe, uint64_t count) noexcept nogil:
    cdef Awaited awaited = Awaited(&channel.peers[pe], count)
    return await_network(is_acknowledged, &awaited)


cdef uint64_t start_flush(int pe) noexcept nogil:
    lock_channel()
    cdef uint64_t count = send_flush(pe)
    unlock_channel()
    return count


cdef int send_request(int kind, Request* request) noexcept nogil:
    """Do a request by packet."""
    cdef int pe = request.pe, error = 0
    cdef uint64_t count = 0
    if not net.running:
        return MPI_HAS_ENDED
    if kind != REQUEST_GET and is_behind_fence(pe):
        error = flush(pe)
    if error:
        return error
    lock_channel()
    cdef bint flushes = request.wait or goes_alone(pe)
    pack_request(kind, request)
    if flushes:
        count = send_flush(pe)
    elif not mpi.setup.batches:
        send_batch(pe)
    if request.wait:
        targets[pe].awaited_requests = count
    unlock_channel()
    if mpi.setup.batches and not flushes:
        expect_batch()
    return await_acknowledgement(pe, count) if request.wait else 0


cdef bint mpi_batch(int kind, Request* request) noexcept nogil:
    cdef int pe = request.pe
    if not (mpi.setup.batches and net.running and is_small(request) and not is_behind_fence(pe)
            and not goes_alone(pe) and try_lock_channel()):
        return False
    cdef bint fits = has_room(pe, max(request.width, sizeof(Operands)))
    cdef bint is_first = channel.peers[pe].batch == NULL
    if fits:
        pack_request(kind, request)
    unlock_channel()
    if is_first:
        expect_batch()
    return fits


cdef int prepare_to_flush(int pe) noexcept nogil:
    """While MPI waits for a one-sided call, it serves no packet and keeps the core."""
    cdef uint64_t unused
    cdef Request echo = Request(pe, 0, <char*>&unused, 1, 8, 0, 0, 0, 0, True, NULL)
    poll_packets()
    # This follows the calls down the link. Once it is back, MPI has little left to wait for.
    return send_request(REQUEST_GET, &echo) if job.oversubscribed else 0


cdef int flush(int pe) noexcept nogil:
    """Complete the one-sided calls on a PE."""
    cdef uint64_t so_far = load_acquire(&targets[pe].started)
    send_keep_alive(pe, 0)
    cdef int error = prepare_to_flush(pe) or mpi.call.Win_flush(pe, mpi.setup.window)
    targets[pe].flushed = max(targets[pe].flushed, so_far)
    return error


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


cdef int move_one_sided(MpiMove move, Request* request) noexcept nogil:
    send_keep_alive(request.pe, request.count * request.width)
    cdef int error = start_move(move, request)
    if not request.wait:
        add_word(&targets[request.pe].started, 1)
    return error


cdef int mpi_put(Request* request) noexcept nogil:
    cdef int pe = request.pe, error = 0
    if mpi.setup.batches and is_small(request):
        return send_request(REQUEST_PUT, request)
    if not net.running:
        return MPI_HAS_ENDED
    if load_acquire(&channel.peers[pe].acknowledged) < targets[pe].fenced_requests:
        error = await_acknowledgement(pe, start_flush(pe))
    if not error and is_behind_fence(pe):
        error = flush(pe)
    # Over TCP, completing a put costs no more than being told that its source is free.
    return error or move_one_sided(mpi.call.Put, request) or (flush(pe) if request.wait else 0)


cdef int mpi_get(Request* request) noexcept nogil:
    cdef int pe = request.pe
    # A one-sided get would overtake the updates that are still in a batch.
    if is_small(request) and (has_unacknowledged(pe) or job.oversubscribed and request.wait):
        return send_request(REQUEST_GET, request)
    if not net.running:
        return MPI_HAS_ENDED
    cdef int error = move_one_sided(mpi.call.Get, request)
    if error or not request.wait:
        return error
    if request.count > 1:
        return flush(pe)
    return prepare_to_flush(pe) or mpi.call.Win_flush_local(pe, mpi.setup.window)


cdef int mpi_atomic(Request* request) noexcept nogil:
    return send_request(REQUEST_ATOMIC, request)


cdef int mpi_indexed(Request* request) noexcept nogil:
    cdef size_t each = 8 + request.width, done = 0, part
    if not net.running:
        return MPI_HAS_ENDED
    if each > INDEXED_ROOM:
        return move_one_by_one(request)
    while done < request.count:
        part = min(request.count - done, INDEXED_ROOM // each)
        add_indexed(request, done, part)
        done += part
    return 0


cdef int move_one_by_one(Request* request) noexcept nogil:
    """Do an indexed request whose pieces fit in no packet. A put waits, to keep the order."""
    cdef bint putting = request.how == INDEXED_PUT
    cdef Request piece = Request(request.pe, 0, NULL, 1, request.width, 0, 0, 0, 0, putting, NULL)
    cdef size_t k
    cdef int error = 0
    for k in range(request.count):
        piece.offset = request.offset + request.places[k] * request.width
        piece.data = request.data + k * request.width
        error = error or (mpi_put(&piece) if putting else mpi_get(&piece))
    return error


cdef int mpi_send(Request* request) noexcept nogil:
    if not net.running:
        return MPI_HAS_ENDED
    add_item(request.pe, ItemHeader(request.offset, request.width, ITEM_MESSAGE, 0), request.data,
             True)
    return 0


cdef int mpi_fence(Request* unused) noexcept nogil:
    cdef int pe
    cdef Target* target
    for pe in range(job.npes):
        target = &targets[pe]
        target.fenced = max(target.fenced, target.started)
        target.fenced_requests = max(target.fenced_requests, channel.peers[pe].requested)
    return 0


cdef int mpi_quiet(Request* unused) noexcept nogil:
    cdef uint64_t counts[MAX_PES]
    cdef uint64_t requested
    cdef int pe, error = 0
    if not net.running:
        for pe in range(job.npes):
            if has_unacknowledged(pe) or targets[pe].flushed < targets[pe].started:
                return MPI_HAS_ENDED
    # Ask every PE before waiting for any.
    for pe in range(job.npes):
        requested = channel.peers[pe].requested
        if requested > targets[pe].awaited_requests:
            targets[pe].one_at_a_time = requested == targets[pe].awaited_requests + 1
            targets[pe].awaited_requests = requested
        counts[pe] = start_flush(pe) if has_unacknowledged(pe) else 0
    for pe in range(job.npes):
        if targets[pe].flushed < targets[pe].started:
            error = error or flush(pe)
        if counts[pe]:
            error = await_acknowledgement(pe, counts[pe]) or error
    return error


def start_mpi(list addresses not None, MpiSetup setup, describe_error):
    """Reach other hosts through MPI. `addresses` are those of `MPI_CALLS`."""
    for k in range(sizeof(MpiCalls) // sizeof(size_t)):
        (<size_t*>&mpi.call)[k] = addresses[k]
    mpi.setup = setup
    use_across_hosts(through_leaders(), post_through_leader)
    start_transport(Transport(mpi_put, mpi_get, mpi_atomic, mpi_indexed, mpi_send, mpi_fence,
                              mpi_quiet, poll_packets, is_busy, mpi_batch), describe_error)
