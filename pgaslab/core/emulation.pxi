# The emulated network: every PE is a host of its own, with one link. An operation waits its turn
# on the link, takes its bytes' time there, and has its effect one latency later. It is native so
# that data arrives on time while its PE computes.

cdef enum:
    MOST_IN_FLIGHT = 4096
    # Long transfers land bit by bit, so that copying them takes none of the link's time.
    LANDING_BYTES = 8192
    # A longer wait than this starts with a sleep, which may overrun by about as much.
    PUNCTUAL_NS = 300_000
    # A shorter one is over before the core could be lent and taken back.
    SWITCH_NS = 5_000

cdef enum:
    FLIGHT_PUT = -1
    FLIGHT_GET = -2

cdef struct Flight:
    int how  # one of those, or how to update a word
    int pe
    size_t offset
    char* local  # the packed data, or where a word's old bytes go
    size_t nbytes, width, landed
    Py_ssize_t stride
    uint64_t value, other
    uint64_t departure

cdef Flight flights[MOST_IN_FLIGHT]
cdef uint64_t departed = 0, landed = 0, link_free_at = 0
cdef uint32_t landing = False


cdef inline uint64_t link_ns(size_t nbytes) noexcept nogil:
    return <uint64_t>(nbytes * header.byte_ns)


cdef inline bint run_is_cancelled() noexcept nogil:
    return load_acquire(&header.cancelled) == mine.state.run


cdef inline uint64_t next_landing(Flight* flight) noexcept nogil:
    return (flight.departure + header.latency_ns
            + link_ns(min(flight.landed + LANDING_BYTES, flight.nbytes)))


cdef void land_part(Flight* flight) noexcept nogil:
    cdef char* base = <char*>header + header.windows[flight.pe]
    cdef size_t at = flight.landed, end = min(at + LANDING_BYTES, flight.nbytes), part
    cdef char* remote
    cdef uint64_t old
    if flight.how >= 0:
        old = update_word(flight.how, base + flight.offset, end, flight.value, flight.other)
        if flight.local != NULL:
            memcpy(flight.local, low_bytes(&old, end), end)
        at = end
    while at < end:
        remote = base + flight.offset + <Py_ssize_t>(at // flight.width) * flight.stride
        remote += at % flight.width
        part = min(flight.width - at % flight.width, end - at)
        if flight.how == FLIGHT_PUT:
            copy(remote, flight.local + at, part)
        else:
            copy(flight.local + at, remote, part)
        at += part
    flight.landed = end
    complete_stores()
    if flight.how != FLIGHT_GET and end == flight.nbytes:
        ring(&(<Records*>base).bell)


cdef void land_flights() noexcept nogil:
    """Carry out what is due. A cancelled run waits for nothing."""
    cdef Flight* flight
    if load_acquire(&landed) == load_acquire(&departed) or exchange_word(&landing, True):
        return
    while landed < load_acquire(&departed):
        flight = &flights[landed % MOST_IN_FLIGHT]
        if nanoseconds() < next_landing(flight) and not run_is_cancelled():
            break
        land_part(flight)
        if flight.landed == flight.nbytes:
            store_release(&landed, landed + 1)
    store_release(&landing, False)


cdef void pass_time(uint64_t until) noexcept nogil:
    """Let a moment pass, but not beyond `until`."""
    cdef uint64_t now = nanoseconds()
    cdef uint32_t never = 0
    if now + PUNCTUAL_NS < until:
        sleep_on(&never, 0, min(until - now - PUNCTUAL_NS, <uint64_t>BELL_NAP_NS), portable)
    elif crowded and now + SWITCH_NS < until:
        sched_yield()
    poll_transport()


cdef void await_landing(uint64_t count) noexcept:
    with nogil:
        while load_acquire(&landed) < count:
            pass_time(next_landing(&flights[landed % MOST_IN_FLIGHT]))


cdef void delay_letter(size_t nbytes) noexcept nogil:
    cdef uint64_t until = nanoseconds() + header.latency_ns + link_ns(nbytes)
    cdef PyThreadState* python = drop_gil()
    while nanoseconds() < until and not run_is_cancelled():
        pass_time(until)
    retake_gil(python)


cdef int unpack_buffer(object data, char** start, size_t* nbytes) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, 0)
    start[0], nbytes[0] = <char*>view.buf, view.len
    PyBuffer_Release(&view)
    return 0


cdef int depart(Flight flight, bint wait) except -1:
    global link_free_at
    while departed - load_acquire(&landed) >= MOST_IN_FLIGHT:
        await_landing(departed - MOST_IN_FLIGHT + 1)
    flight.departure = nanoseconds()
    if departed != load_acquire(&landed):
        flight.departure = max(flight.departure, link_free_at)
    link_free_at = flight.departure + link_ns(flight.nbytes)
    flights[departed % MOST_IN_FLIGHT] = flight
    store_release(&departed, departed + 1)
    if wait:
        await_landing(departed)
    else:
        stay_awake(link_free_at + header.latency_ns + DROWSY_NAP_NS)
    return 0


cdef int send_flight(int how, int pe, size_t offset, object data, size_t width, Py_ssize_t stride,
                     bint wait) except -1:
    cdef Flight flight = Flight(how, pe, offset, NULL, 0, 0, 0, stride, 0, 0, 0)
    unpack_buffer(data, &flight.local, &flight.nbytes)
    flight.width = width or flight.nbytes
    return depart(flight, wait)


cdef class Emulator:
    """The transport of a job whose header asks for emulation. See `remote.pxi`."""

    def put(self, int pe, size_t offset, data, bint wait):
        send_flight(FLIGHT_PUT, pe, offset, data, 0, 0, wait)

    def get(self, int pe, size_t offset, data, bint wait):
        send_flight(FLIGHT_GET, pe, offset, data, 0, 0, wait)

    def put_runs(self, int pe, size_t offset, data, size_t width, Py_ssize_t stride):
        send_flight(FLIGHT_PUT, pe, offset, data, width, stride, False)

    def get_runs(self, int pe, size_t offset, data, size_t width, Py_ssize_t stride):
        send_flight(FLIGHT_GET, pe, offset, data, width, stride, True)

    def update(self, int how, int pe, size_t offset, bytes value, bytes other, old, bint wait):
        cdef Flight flight = Flight(how, pe, offset, NULL, len(value), 0, 0, 0, 0, 0, 0)
        memcpy(low_bytes(&flight.value, flight.nbytes), <char*>value, flight.nbytes)
        memcpy(low_bytes(&flight.other, flight.nbytes), <char*>other, flight.nbytes)
        if old is not None:
            unpack_buffer(old, &flight.local, &flight.nbytes)
        depart(flight, wait)

    def fence(self):
        """Flights land in the order that they left."""

    def quiet(self):
        await_landing(departed)
