# What the detector knows of one PE: its clock, and what it has begun and not completed.

cdef enum:
    RELEASES = 256


@cython.final
@cython.internal
cdef class Channel:
    """One context's unfinished operations on one PE."""

    cdef Completion batch, relaxed
    # The non-blocking reads and writes, which only a quiet orders.
    cdef Completion reading, writing
    # By address, the updates that non-blocking atomics have read. A quiet acquires them.
    cdef dict fetched
    # The signals of the present batch.
    cdef dict signal_groups
    cdef uint64_t id
    cdef size_t batches, most_batches


@cython.final
@cython.internal
cdef class Context:
    """What one call completes: a context, UPC's `_nbi` copies, or one handle's copy."""

    cdef dict channels
    cdef uint64_t fence_count


@cython.final
@cython.internal
cdef class Collective:
    """One call of a collective."""

    cdef list arrivals
    cdef int missing
    # It is a barrier of all PEs with nothing in flight, so earlier accesses can be forgotten.
    cdef bint idle
    # The maximum and the minimum of the members' clocks on arrival.
    cdef Clock joined, common
    # For a UPC collective's accesses, by the data's owner. -1 is for those that end only when all
    # threads have returned.
    cdef dict completions
    cdef uint64_t id


cdef struct Release:
    # The call that passed one of a PE's times on to others. A cure names it.
    uint64_t time
    uint32_t line, context
    int peer
    uint16_t file
    uint8_t op


@cython.final
cdef class Process:
    """One PE."""

    cdef int pe
    cdef Clock clock
    # A copy of the clock that updates share. Only the PE's own time in it may be out of date.
    cdef Clock snapshot
    # For the accesses that are complete on return, and for the stores not yet published.
    cdef Completion now, stores
    cdef Payload payload
    # UPC copies that have been waited for, whose writes the next fence publishes.
    cdef list finished_copies
    # By word, the updates that C11's relaxed atomics have read. An acquiring fence acquires them.
    cdef dict relaxed_reads
    cdef dict contexts, collectives, held
    cdef uint64_t channels
    cdef Collective collective
    cdef Release releases[RELEASES]
    cdef Operands operands
    cdef object backlog
    cdef Py_ssize_t position
    cdef readonly dict texts
    cdef readonly bint ended

    def __cinit__(self, int pe, int n):
        self.pe, self.clock = pe, new_clock(n)
        self.clock.times[pe] = 1
        self.contexts, self.collectives, self.held, self.texts = {}, {}, {}, {}
        self.finished_copies, self.backlog = [], deque()

    cdef inline uint64_t time(self) noexcept:
        return self.clock.times[self.pe]

    cdef inline int confirm(self, Completion completion) except -1:
        return 0 if completion is None else add_epoch(completion, self.pe, self.time())

    cdef inline void join(self, Clock other) noexcept:
        self.clock.join(other)
        self.snapshot = None

    cdef inline void release(self, CheckEvent* event) noexcept:
        """Other PEs can now acquire this PE's time, so what it does next needs a later one."""
        self.releases[self.time() % RELEASES] = Release(self.time(), event.line, event.context,
                                                        event.pe, event.file, event.op)
        self.clock.times[self.pe] += 1
        self.now = None

    cdef inline Completion done_on_return(self):
        if self.now is None:
            self.now = new_completion(self.pe)
            self.confirm(self.now)
        return self.now

    cdef inline Completion stored(self):
        if self.stores is None:
            self.stores = new_completion(self.pe, True)
        return self.stores

    cdef int publish_stores(self) except -1:
        self.confirm(self.stores)
        self.stores = None
        while self.finished_copies:
            self.confirm(self.finished_copies.pop())
        return 0

    cdef Channel channel(self, uint32_t number, int pe):
        """Give a channel, with a batch for the time since its context's last fence."""
        cdef Context context = self.contexts.get(number)
        if context is None:
            context = self.contexts[number] = Context()
            context.channels = {}
        cdef Channel channel = context.channels.get(pe)
        if channel is None:
            channel = context.channels[pe] = Channel()
            self.channels += 1
            channel.id = self.channels * MAX_PES + self.pe
        cdef Completion batch = channel.batch
        if batch is None or batch.fence_count != context.fence_count:
            batch = new_completion(self.pe)
            batch.channel, batch.fence_count, batch.context = channel.id, context.fence_count, number
            batch.earlier, channel.relaxed, channel.signal_groups = channel.batch, None, None
            channel.batch = batch
            channel.batches += 1
            if channel.batches > channel.most_batches:
                drop_unused_batches(channel)
        return channel

    cdef Completion pending(self, Channel channel, bint writes):
        cdef Completion completion = channel.writing if writes else channel.reading
        if completion is None:
            completion = new_completion(self.pe)
            completion.context = channel.batch.context
            if writes:
                channel.writing = completion
            else:
                channel.reading = completion
        return completion

    cdef int confirm_batches(self, Completion batch) except -1:
        """A batch has arrived, and so have those that fences put before it."""
        while batch is not None and not is_confirmed(batch, self.clock.times):
            self.confirm(batch)
            batch = batch.earlier
        return 0

    cdef int fence(self, uint32_t number) except -1:
        cdef Context context = self.contexts.get(number)
        if context is not None:
            context.fence_count += 1
        return 0

    cdef int quiet(self, uint32_t number, int pe, bint copies) except -1:
        """Complete a context's operations on `pe`, or on all if that is -1."""
        cdef Context context = self.contexts.get(number)
        cdef Channel channel
        if context is None:
            return 0
        for target in list(context.channels) if pe < 0 else [pe]:
            channel = context.channels.pop(target, None)
            if channel is None:
                continue
            self.confirm_batches(channel.batch)
            self.confirm(channel.reading)
            if copies and channel.writing is not None:
                channel.writing.own, channel.writing.own_since = True, self.time()
                self.finished_copies.append(channel.writing)
            else:
                self.confirm(channel.writing)
            for update in (channel.fetched or {}).values():
                acquire(self, update)
        if not context.channels:
            del self.contexts[number]
        return 0


cdef void drop_unused_batches(Channel channel) noexcept:
    cdef Completion kept = channel.batch
    channel.batches = 1
    while kept.earlier is not None:
        if kept.earlier.uses:
            kept = kept.earlier
            channel.batches += 1
        else:
            kept.earlier = kept.earlier.earlier
    channel.most_batches = 2 * channel.batches + 64
