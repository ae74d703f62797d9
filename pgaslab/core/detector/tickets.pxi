# When an access is complete, and who knows it.
#
# A clock has a time for each PE, which goes up whenever that PE publishes it. An access may be
# complete long after it was issued, and another PE may be the first to know. So each access holds
# a ticket, and whoever learns that it is complete signs the ticket with their own time. The access
# precedes everything whose clock has caught up with one of those signatures.

cdef inline void* allocated(void* memory) except NULL:
    if memory == NULL:
        raise MemoryError("the checker has run out of memory")
    return memory


@cython.final
@cython.no_gc
cdef class Clock:
    cdef uint64_t* times
    cdef int n

    def __dealloc__(self):
        free(self.times)

    cdef inline void join(self, Clock other) noexcept:
        cdef int pe
        for pe in range(self.n):
            self.times[pe] = max(self.times[pe], other.times[pe])

    cdef inline void meet(self, Clock other) noexcept:
        cdef int pe
        for pe in range(self.n):
            self.times[pe] = min(self.times[pe], other.times[pe])

    cdef Clock copy(self):
        cdef Clock twin = new_clock(self.n)
        memcpy(twin.times, self.times, self.n * sizeof(uint64_t))
        return twin


cdef Clock new_clock(int n, int byte=0):
    cdef Clock clock = Clock.__new__(Clock)
    clock.times, clock.n = <uint64_t*>allocated(malloc(n * sizeof(uint64_t))), n
    memset(clock.times, byte, n * sizeof(uint64_t))
    return clock


cdef struct Witness:
    uint64_t time
    int pe


@cython.no_gc
cdef class Ticket:
    cdef Witness first
    cdef Witness* others
    cdef int witnesses
    cdef int origin
    cdef uint32_t stream
    # Its own PE's later accesses follow it, complete or not, from that PE's time `own_since`.
    cdef bint own
    cdef uint64_t own_since
    # A batch is the updates of one channel between two fences. It completes its members.
    cdef Ticket batch
    cdef uint64_t channel, epoch
    # A batch's is the batch before the fence; an update's, the word's update before.
    cdef Ticket earlier
    # How many of the shadow's entries hold it, or one of its members.
    cdef size_t uses
    # The UPC collective that it belongs to, and the times by which all threads will have left that.
    cdef uint64_t family
    cdef Clock everyone

    def __dealloc__(self):
        cdef Ticket link = self.earlier, after
        free(self.others)
        # One at a time, since a long chain would overflow the stack.
        self.earlier = None
        while link is not None and Py_REFCNT(link) == 1:
            after = link.earlier
            link.earlier = None
            link = after


cdef inline Ticket new_ticket(int origin, bint own=False, Ticket batch=None):
    cdef Ticket ticket = Ticket.__new__(Ticket)
    ticket.origin, ticket.own, ticket.batch = origin, own, batch
    return ticket


cdef inline int sign(Ticket ticket, int pe, uint64_t time) except -1:
    cdef int others = ticket.witnesses - 1
    if others < 0:
        ticket.first = Witness(time, pe)
    else:
        if others & (others - 1) == 0:
            ticket.others = <Witness*>allocated(
                realloc(ticket.others, max(2 * others, 1) * sizeof(Witness)))
        ticket.others[others] = Witness(time, pe)
    ticket.witnesses += 1
    return 0


cdef inline bint is_signed(Ticket ticket, const uint64_t* clock) noexcept:
    """Whether a clock has caught up with a signature on the ticket itself."""
    cdef int k
    if ticket.witnesses and clock[ticket.first.pe] >= ticket.first.time:
        return True
    for k in range(ticket.witnesses - 1):
        if clock[ticket.others[k].pe] >= ticket.others[k].time:
            return True
    return False


cdef inline bint is_complete(Ticket ticket, const uint64_t* clock) noexcept:
    cdef int pe
    if is_signed(ticket, clock) or (ticket.batch is not None and is_signed(ticket.batch, clock)):
        return True
    if ticket.everyone is None:
        return False
    for pe in range(ticket.everyone.n):
        if clock[pe] < ticket.everyone.times[pe]:
            return False
    return True


cdef inline void count_use(Ticket ticket, Py_ssize_t change) noexcept:
    ticket.uses += change
    if ticket.batch is not None:
        ticket.batch.uses += change
