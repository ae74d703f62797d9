# The emulated network: every PE is a host of its own, with one link. An operation queues for the
# link, takes its bytes' time there, and has its effect one latency later. The progress thread sees
# to it that data arrives on time while its PE computes.

cdef enum:
    MOST_IN_FLIGHT = 4096
    # Long transfers land bit by bit, so that copying them takes none of the link's time.
    LANDING_BYTES = 8192
    # A longer wait than this starts with a sleep, which may overrun by about as much.
    PUNCTUAL_NS = 300_000
    # A shorter one is over before the core could be lent and taken back.
    SWITCH_NS = 5_000

cdef enum:
    FLIGHT_PUT, FLIGHT_GET, FLIGHT_ATOMIC, FLIGHT_INDEXED, FLIGHT_MESSAGE

cdef struct Flight:
    int kind
    Request request
    size_t nbytes, landed
    uint64_t departure

cdef struct Emulator:
    uint64_t departed, landed  # counts of flights
    uint64_t link_free_at
    uint32_t departing, landing  # locks
    Flight flights[MOST_IN_FLIGHT]

cdef Emulator emulator


cdef inline uint64_t link_ns(size_t nbytes) noexcept nogil:
    return <uint64_t>(nbytes * job.header.byte_ns)


cdef inline size_t piece_bytes(int kind, Request* request) noexcept nogil:
    """The link carries the places of an indexed request too."""
    return request.width + (8 if kind == FLIGHT_INDEXED else 0)


cdef inline Flight* oldest_flight() noexcept nogil:
    return &emulator.flights[emulator.landed % MOST_IN_FLIGHT]


cdef inline uint64_t next_landing(Flight* flight) noexcept nogil:
    return (flight.departure + job.header.latency_ns
            + link_ns(min(flight.landed + LANDING_BYTES, flight.nbytes)))


cdef void land_part(Flight* flight) noexcept nogil:
    cdef Request* request = &flight.request
    cdef char* window = <char*>job.header + job.header.windows[request.pe]
    cdef char* first = window + request.offset
    cdef size_t at = flight.landed, end = min(at + LANDING_BYTES, flight.nbytes), part
    cdef char* remote
    cdef uint64_t old
    if flight.kind == FLIGHT_ATOMIC:
        old = update_word(request.how, first, end, request.operand, request.condition)
        if request.data != NULL:
            memcpy(request.data, &old, end)
    elif flight.kind == FLIGHT_INDEXED:
        part = piece_bytes(flight.kind, request)
        serve_indexed(request.how, first, request.places + at // part, end // part - at // part,
                      request.width, request.data + at // part * request.width)
    elif flight.kind == FLIGHT_MESSAGE:
        memcpy(first + 8, request.data + 8, end - 8)
        store_release(<uint64_t*>first, (<Message*>request.data).sequence)
    else:
        while at < end:
            remote = first + <Py_ssize_t>(at // request.width) * request.stride + at % request.width
            part = min(request.width - at % request.width, end - at)
            if flight.kind == FLIGHT_PUT:
                copy(remote, request.data + at, part)
            else:
                copy(request.data + at, remote, part)
            at += part
    flight.landed = end
    full_fence()
    if flight.kind != FLIGHT_GET and end == flight.nbytes:
        wake(&(<Records*>window).futex)


cdef void land_flights() noexcept nogil:
    """Carry out what is due. A cancelled run waits for nothing."""
    cdef Flight* flight
    if load_acquire(&emulator.landed) == load_acquire(&emulator.departed):
        return
    if exchange_word(&emulator.landing, True):
        return
    while emulator.landed < load_acquire(&emulator.departed):
        flight = oldest_flight()
        if nanoseconds() < next_landing(flight) and not run_is_cancelled():
            break
        land_part(flight)
        if flight.landed == flight.nbytes:
            store_release(&emulator.landed, emulator.landed + 1)
    store_release(&emulator.landing, False)


cdef void pass_time(uint64_t until) noexcept nogil:
    """Let a moment pass, but not beyond `until`."""
    cdef uint64_t now = nanoseconds()
    if now + PUNCTUAL_NS < until:
        sleep_for(min(until - now - PUNCTUAL_NS, <uint64_t>LONGEST_SLEEP_NS))
    elif job.oversubscribed and now + SWITCH_NS < until:
        sched_yield()
    poll_transport()


cdef void await_landing(uint64_t count) noexcept nogil:
    while load_acquire(&emulator.landed) < count:
        pass_time(next_landing(oldest_flight()))


cdef int depart(int kind, Request* request) noexcept nogil:
    cdef Flight flight = Flight(kind, request[0], request.count * piece_bytes(kind, request), 0, 0)
    while exchange_word(&emulator.departing, True):
        sched_yield()
    cdef uint64_t number = emulator.departed + 1
    if number > MOST_IN_FLIGHT:
        await_landing(number - MOST_IN_FLIGHT)
    flight.departure = nanoseconds()
    if emulator.departed != load_acquire(&emulator.landed):
        flight.departure = max(flight.departure, emulator.link_free_at)
    emulator.link_free_at = flight.departure + link_ns(flight.nbytes)
    emulator.flights[emulator.departed % MOST_IN_FLIGHT] = flight
    store_release(&emulator.departed, number)
    store_release(&emulator.departing, False)
    if request.wait:
        await_landing(number)
    else:
        expect_traffic(emulator.link_free_at + job.header.latency_ns + QUIET_SLEEP_NS)
    return 0


cdef int emulated_put(Request* request) noexcept nogil:
    return depart(FLIGHT_PUT, request)


cdef int emulated_get(Request* request) noexcept nogil:
    return depart(FLIGHT_GET, request)


cdef int emulated_atomic(Request* request) noexcept nogil:
    return depart(FLIGHT_ATOMIC, request)


cdef int emulated_indexed(Request* request) noexcept nogil:
    return depart(FLIGHT_INDEXED, request)


cdef int emulated_send(Request* request) noexcept nogil:
    return depart(FLIGHT_MESSAGE, request)


cdef int emulated_fence(Request* unused) noexcept nogil:
    """Flights land in the order that they left."""
    return 0


cdef int emulated_quiet(Request* unused) noexcept nogil:
    await_landing(load_acquire(&emulator.departed))
    return 0


cdef int post_after_latency(Team* team, Call* call, size_t nbytes) except -1 nogil:
    """The emulated hosts share one copy of each sync array, so a post only has to be late."""
    cdef uint64_t until = nanoseconds() + job.header.latency_ns + link_ns(nbytes)
    cdef PyThreadState* python = drop_gil()
    while nanoseconds() < until and not run_is_cancelled():
        pass_time(until)
    retake_gil(python)
    store_release(&slot_of(team, team.rank).sequence, exchanges.sequence[team.psync])
    return 0


def start_emulator():
    """Reach the other PEs through the network that the segment's header describes."""
    net.emulated = True
    use_across_hosts(through_leaders(), post_after_latency)
    start_transport(Transport(emulated_put, emulated_get, emulated_atomic, emulated_indexed,
                              emulated_send, emulated_fence, emulated_quiet, land_flights, is_busy,
                              NULL), None)
