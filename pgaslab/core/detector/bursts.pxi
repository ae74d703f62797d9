# Signals that one PE sends to one word, with no fence between them, may arrive in any order. So a
# wait that one of them ended could have been ended by a later one, before the first one's data came.
# That later signal may not have been sent yet, so an access that relies on the first is kept in doubt.

@cython.final
@cython.no_gc
cdef class Signal(Ticket):
    """It is signed by those who have seen it. It refers to no other ticket, so none is in a cycle."""

    # What its PE knew when it was sent.
    cdef Clock news
    cdef uint64_t value
    cdef bint replaces, awaited
    # The wait that it ended, if it was `awaited`.
    cdef Deed wait
    # The clashes that there are if it is overtaken.
    cdef dict doubts


@cython.final
@cython.no_gc
cdef class Burst:
    """The signals of one batch that set one word, or that add the same amount to it."""

    cdef Signal latest
    cdef list relied_on


@cython.final
@cython.no_gc
cdef class Payload(Ticket):
    """The data of a `put_signal`."""

    cdef Signal signal
    cdef Burst burst


cdef bint can_overtake(Signal later, Signal signal) noexcept:
    if later is signal or is_signed(signal, later.news.times):
        return False
    return not signal.replaces or (signal.awaited and passes(&signal.wait, later.value))


cdef int join_burst(Update update, Channel channel, Deed* deed, dict clashes) except -1:
    """Enter a signal that has data, and add to `clashes` what relied on those that it can pass."""
    cdef Signal signal = Signal.__new__(Signal), earlier
    signal.news, signal.value, signal.replaces = update.news, update.new, update.replaces
    if channel.bursts is None:
        channel.bursts = {}
    key = deed.address, None if update.replaces else update.new - update.old
    cdef Burst burst = channel.bursts.get(key)
    if burst is None:
        burst = channel.bursts[key] = Burst.__new__(Burst)
    for earlier in burst.relied_on or ():
        for pair, clash in earlier.doubts.items() if can_overtake(signal, earlier) else ():
            clashes.setdefault(pair, clash)
        earlier.doubts = None
    burst.latest, burst.relied_on = signal, []
    update.payload.signal, update.payload.burst = signal, burst
    return 0
