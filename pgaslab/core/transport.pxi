# The way to a PE whose window is not mapped. A job on one host makes no request.
#
# A transport is a table of C functions that need no GIL, and know no dtype, team or collective.
# This file keeps the bytes of a request alive for as long as the transport may use them.

cdef struct Strided:
    # `count` pieces of `width` bytes. A contiguous transfer is one piece.
    size_t count, width
    Py_ssize_t remote_stride, local_stride

cdef struct Request:
    int pe
    size_t offset  # in the PE's window
    char* data  # the pieces, packed; for an atomic, where the word's old bytes go, or NULL
    size_t count, width
    Py_ssize_t stride  # between the pieces in the window
    int how  # an atomic's `WordOp`; in an indexed request that, or one of the two below
    uint64_t operand, condition
    bint wait  # complete it before returning; otherwise the next quiet does
    const uint64_t* places  # an indexed request's pieces lie at `offset + places[k] * width`

cdef enum:
    INDEXED_GET = 64
    INDEXED_PUT

cdef enum:
    REQUEST_PUT, REQUEST_GET, REQUEST_ATOMIC

# Gives 0, or else an error code of the transport's own.
ctypedef int (*Operation)(Request* request) noexcept nogil

cdef struct Transport:
    Operation put, get
    Operation atomic  # is done by the target's CPU, so that it excludes those within that host
    Operation indexed  # never waits, and keeps the order of its pieces
    # A put of a `Message`, whose first word lands last. It arrives without a quiet.
    Operation send
    Operation fence, quiet  # their request is NULL
    void (*poll)() noexcept nogil  # a transport moves data only while somebody polls it
    bint (*is_busy)() noexcept nogil  # whether operations are under way, from this PE or to it
    # Adds a request, with a put's data, to a batch if that takes no time, and says so. May be NULL.
    bint (*batch)(int kind, Request* request) noexcept nogil

cdef struct Staged:
    # A copy of a request and, after that, of its data. It is freed once the request is complete.
    Staged* next
    Request request

cdef struct Link:
    Transport* transport  # or NULL
    uint64_t issued, completed  # counts of the requests that did not wait
    Staged* staged
    uint32_t callers  # how many threads are inside the transport
    uint32_t probed  # a benchmark of the emulated network is running: see `set_probed`
    uint64_t left_at  # when the last of them came out
    Futex activity  # is woken when there may be something for the transport to do

cdef enum:
    # A blocking put of up to this much goes from a copy, so that it need not wait for the network.
    STAGED_PUT = 8192
    MOST_INCOMPLETE = 2048
    MOST_BATCHED = 16384

cdef Link link
cdef object describe_transport_error = None
cdef list arrays_in_flight = []


cdef int use_transport(Transport* transport, object describe_error) except -1:
    """Reach other hosts through `transport`. `describe_error(code)` makes an exception."""
    global describe_transport_error
    link.transport, describe_transport_error = transport, describe_error
    return 0


cdef inline bint has_transport() noexcept nogil:
    return rarely(link.transport != NULL)


cdef inline void poll_transport() noexcept nogil:
    if has_transport():
        add_word(&link.callers, 1)
        link.transport.poll()
        link.left_at = nanoseconds()
        add_word(&link.callers, -1)


cdef int submit(Operation operation, Request* request) except -1 nogil:
    cdef PyThreadState* python = drop_gil()
    add_word(&link.callers, 1)
    cdef int error = operation(request)
    link.left_at = nanoseconds()
    add_word(&link.callers, -1)
    retake_gil(python)
    if rarely(error):
        with gil:
            raise describe_transport_error(error)
    return 0


cdef inline bint has_incomplete_requests() noexcept nogil:
    return rarely(link.issued != link.completed)


cdef int complete_requests() except -1 nogil:
    # Other threads may issue more meanwhile, or be completing the same ones.
    cdef uint64_t so_far = load_acquire(&link.issued)
    cdef Staged* staged = <Staged*>exchange_word(<uint64_t*>&link.staged, 0)
    cdef Staged* following
    submit(link.transport.quiet, NULL)
    while staged != NULL:
        following = staged.next
        free(staged)
        staged = following
    link.completed = max(link.completed, so_far)
    return 0


cdef int issue(Operation operation, Request* request) except -1 nogil:
    submit(operation, request)
    if request.wait or add_word(&link.issued, 1) - link.completed < MOST_INCOMPLETE:
        return 0
    return complete_requests()


cdef inline bint join_batch(int kind, Request* request) except -1 nogil:
    """The short way for a request that does not wait. It keeps the GIL and stages nothing."""
    if link.transport.batch == NULL or not link.transport.batch(kind, request):
        return False
    if add_word(&link.issued, 1) - link.completed >= MOST_BATCHED:
        complete_requests()
    return True


cdef Staged* stage(Request request, size_t nbytes) except NULL nogil:
    """Copy a request, with room for `nbytes` of data."""
    cdef Staged* staged = <Staged*>malloc(sizeof(Staged) + nbytes)
    if staged == NULL:
        with gil:
            raise MemoryError(f"no memory to stage a transfer of {nbytes} bytes")
    staged.request = request
    staged.request.data = <char*>(staged + 1)
    return staged


cdef int issue_staged(Operation operation, Staged* staged) except -1 nogil:
    issue(operation, &staged.request)
    if staged.request.wait:
        free(staged)
        return 0
    cdef uint64_t head
    while True:
        head = load_acquire(<uint64_t*>&link.staged)
        staged.next = <Staged*>head
        if update_word(WORD_OP_COMPARE_SWAP, &link.staged, 8, <uint64_t>staged, head) == head:
            return 0


cdef inline bint is_dense(Strided* shape) noexcept nogil:
    return shape.count == 1 or shape.remote_stride == shape.local_stride == <Py_ssize_t>shape.width


cdef inline Request transfer_request(int pe, size_t offset, char* local, Strided* shape,
                                     bint wait) noexcept nogil:
    if shape.count == 1 or shape.remote_stride == <Py_ssize_t>shape.width:
        return Request(pe, offset, local, 1, shape.count * shape.width, 0, 0, 0, 0, wait, NULL)
    return Request(pe, offset, local, shape.count, shape.width, shape.remote_stride, 0, 0, 0, wait,
                   NULL)


cdef int put_remote(int pe, size_t offset, char* source, Strided shape,
                    bint blocking) except -1 nogil:
    cdef size_t nbytes = shape.count * shape.width
    cdef Request request = transfer_request(pe, offset, source, &shape, blocking)
    if nbytes == 0 or is_dense(&shape) and join_batch(REQUEST_PUT, &request):
        return 0
    if nbytes > STAGED_PUT and is_dense(&shape):
        return issue(link.transport.put, &request)
    request.wait = nbytes > STAGED_PUT
    cdef Staged* staged = stage(request, nbytes)
    copy_strided(staged.request.data, shape.width, source, shape.local_stride, shape.count,
                 shape.width)
    return issue_staged(link.transport.put, staged)


cdef int get_remote(int pe, size_t offset, char* target, Strided shape,
                    bint blocking) except -1 nogil:
    cdef size_t nbytes = shape.count * shape.width
    cdef Request request = transfer_request(pe, offset, target, &shape, blocking)
    if nbytes == 0:
        return 0
    if is_dense(&shape):
        if not blocking and join_batch(REQUEST_GET, &request):
            return 0
        return issue(link.transport.get, &request)
    request.wait = True
    cdef Staged* staged = stage(request, nbytes)
    issue(link.transport.get, &staged.request)
    copy_strided(target, shape.local_stride, staged.request.data, shape.width, shape.count,
                 shape.width)
    free(staged)
    return 0


cdef int atomic_remote(int how, int pe, size_t offset, int width, uint64_t operand,
                       uint64_t condition, char* old, bint wait) except -1 nogil:
    cdef Request request = Request(pe, offset, old, 1, width, 0, how, operand, condition, wait, NULL)
    if not wait and join_batch(REQUEST_ATOMIC, &request):
        return 0
    return issue(link.transport.atomic, &request)


cdef int send_remote(int pe, size_t offset, Message* message, size_t nbytes) except -1 nogil:
    cdef Staged* staged = stage(Request(pe, offset, NULL, 1, nbytes, 0, 0, 0, 0, False, NULL), nbytes)
    memcpy(staged.request.data, message, nbytes)
    return issue_staged(link.transport.send, staged)


cdef inline void release_arrays() noexcept:
    if rarely(len(arrays_in_flight)) and not has_incomplete_requests():
        del arrays_in_flight[:]


cdef int hold_array(PyObject* array) except -1 with gil:
    """Keep the array of a non-blocking call from being freed while the transport uses it."""
    if len(arrays_in_flight) >= MOST_INCOMPLETE:
        complete_requests()
    release_arrays()
    arrays_in_flight.append(<object>array)
    return 0
