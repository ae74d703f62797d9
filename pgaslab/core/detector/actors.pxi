# What the detector knows of one PE: its clock, and what it has begun and not completed.

cdef enum:
    RELEASES = 256


@cython.final
cdef class Channel:
    """One stream's unfinished operations on one PE."""

    cdef Ticket batch, relaxed
    # Those that no fence orders: reads, and writes.
    cdef Ticket reading, writing
    # The updates that it has fetched, by word. The PE has their news once they are complete.
    cdef dict fetched
    # The signals of its batch.
    cdef dict bursts
    cdef uint64_t id
    cdef size_t batches, most_batches


@cython.final
cdef class Stream:
    cdef dict channels
    cdef uint64_t epoch


@cython.final
cdef class Meeting:
    """One call of a collective."""

    cdef list arrivals
    cdef int missing
    cdef bint idle
    # What some member knew on arrival, and what all did.
    cdef Clock joined, common
    # A UPC collective's accesses: by the owner of the data, or under -1 those that await everyone.
    cdef dict tickets
    cdef uint64_t id


cdef struct Release:
    # How a PE published one of its times.
    uint64_t time
    uint32_t line, stream
    int peer
    uint16_t file
    uint8_t op


@cython.final
cdef class Actor:
    cdef int pe
    cdef Clock clock
    # A copy of the clock, good for all but the PE's own time.
    cdef Clock snapshot
    cdef Ticket now, stores
    cdef Payload payload
    cdef list settled
    cdef dict streams, meetings, held
    cdef uint64_t channels
    cdef Meeting meeting
    cdef Release releases[RELEASES]
    cdef Operands operands
    cdef object backlog
    cdef Py_ssize_t position
    cdef readonly dict texts
    cdef readonly bint ended

    def __cinit__(self, int pe, int n):
        self.pe, self.clock = pe, new_clock(n)
        self.clock.times[pe] = 1
        self.streams, self.meetings, self.held, self.texts = {}, {}, {}, {}
        self.settled, self.backlog = [], deque()

    cdef inline uint64_t time(self) noexcept:
        return self.clock.times[self.pe]

    cdef inline int witness(self, Ticket ticket) except -1:
        return 0 if ticket is None else sign(ticket, self.pe, self.time())

    cdef inline void learn(self, Clock other) noexcept:
        self.clock.join(other)
        self.snapshot = None

    cdef inline void release(self, Deed* deed) noexcept:
        """The PE has published its time, so what it does next is later."""
        self.releases[self.time() % RELEASES] = Release(self.time(), deed.line, deed.stream,
                                                        deed.peer, deed.file, deed.op)
        self.clock.times[self.pe] += 1
        self.now = None

    cdef inline Ticket done_now(self):
        if self.now is None:
            self.now = new_ticket(self.pe)
            self.witness(self.now)
        return self.now

    cdef inline Ticket stored(self):
        if self.stores is None:
            self.stores = new_ticket(self.pe, True)
        return self.stores

    cdef int publish_stores(self) except -1:
        self.witness(self.stores)
        self.stores = None
        while self.settled:
            self.witness(self.settled.pop())
        return 0

    cdef Channel channel(self, uint32_t number, int pe):
        """Give a channel, with a batch for the time since its stream's last fence."""
        cdef Stream stream = self.streams.get(number)
        if stream is None:
            stream = self.streams[number] = Stream()
            stream.channels = {}
        cdef Channel channel = stream.channels.get(pe)
        if channel is None:
            channel = stream.channels[pe] = Channel()
            self.channels += 1
            channel.id = self.channels * MAX_PES + self.pe
        cdef Ticket batch = channel.batch
        if batch is None or batch.epoch != stream.epoch:
            batch = new_ticket(self.pe)
            batch.channel, batch.epoch, batch.stream = channel.id, stream.epoch, number
            batch.earlier, channel.relaxed, channel.bursts = channel.batch, None, None
            channel.batch = batch
            channel.batches += 1
            if channel.batches > channel.most_batches:
                drop_unused_batches(channel)
        return channel

    cdef Ticket pending(self, Channel channel, bint writes):
        cdef Ticket ticket = channel.writing if writes else channel.reading
        if ticket is None:
            ticket = new_ticket(self.pe)
            ticket.stream = channel.batch.stream
            if writes:
                channel.writing = ticket
            else:
                channel.reading = ticket
        return ticket

    cdef int witness_batches(self, Ticket batch) except -1:
        """A batch has arrived, and so have those that fences put before it."""
        while batch is not None and not is_signed(batch, self.clock.times):
            self.witness(batch)
            batch = batch.earlier
        return 0

    cdef int fence(self, uint32_t number) except -1:
        cdef Stream stream = self.streams.get(number)
        if stream is not None:
            stream.epoch += 1
        return 0

    cdef int quiet(self, uint32_t number, int pe, bint settling) except -1:
        """Complete a stream's operations on `pe`, or on all if that is -1."""
        cdef Stream stream = self.streams.get(number)
        cdef Channel channel
        if stream is None:
            return 0
        for target in list(stream.channels) if pe < 0 else [pe] * (pe in stream.channels):
            channel = stream.channels.pop(target)
            self.witness_batches(channel.batch)
            self.witness(channel.reading)
            if settling and channel.writing is not None:
                channel.writing.own, channel.writing.own_since = True, self.time()
                self.settled.append(channel.writing)
            else:
                self.witness(channel.writing)
            for update in (channel.fetched or {}).values():
                acquire(self, update)
        if not stream.channels:
            del self.streams[number]
        return 0


cdef void drop_unused_batches(Channel channel) noexcept:
    cdef Ticket kept = channel.batch
    channel.batches = 1
    while kept.earlier is not None:
        if kept.earlier.uses:
            kept = kept.earlier
            channel.batches += 1
        else:
            kept.earlier = kept.earlier.earlier
    channel.most_batches = 2 * channel.batches + 64
