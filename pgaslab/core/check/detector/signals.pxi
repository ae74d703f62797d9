# Signals that one PE sends to one word, with no fence between them, may arrive in any order. So a
# wait that one of them ended could have been ended by a later one, before the first one's data came.
# That later signal may not have been sent yet, so an access that relies on the first is a
# provisional conflict, which becomes a real one if such a signal follows.

@cython.final
@cython.no_gc
@cython.internal
cdef class Signal(Completion):
    """The PEs that have seen it confirm it. It refers to no other completion, to avoid cycles."""

    # Its PE's clock when it was sent.
    cdef Clock clock
    cdef uint64_t value
    cdef bint replaces, awaited
    # The wait that it ended, if it was `awaited`.
    cdef CheckEvent wait
    # The conflicts that arise if it is overtaken.
    cdef dict provisional


@cython.final
@cython.no_gc
@cython.internal
cdef class SignalGroup:
    """The signals of one batch that set one word, or that add the same amount to it."""

    cdef Signal latest
    cdef list relied_on


@cython.final
@cython.no_gc
@cython.internal
cdef class Payload(Completion):
    """The data of a `put_signal`."""

    cdef Signal signal
    cdef SignalGroup group


cdef bint can_overtake(Signal later, Signal signal) noexcept:
    if later is signal or is_confirmed(signal, later.clock.times):
        return False
    return not signal.replaces or (signal.awaited and passes(&signal.wait, later.value))


cdef int add_signal(Update update, Channel channel, CheckEvent* event, dict conflicts) except -1:
    """Add a signal that has data. Accesses that relied on one that it can overtake are conflicts."""
    cdef Signal signal = Signal.__new__(Signal), earlier
    signal.clock, signal.value, signal.replaces = update.clock, update.new, update.replaces
    if channel.signal_groups is None:
        channel.signal_groups = {}
    key = event.address, None if update.replaces else update.new - update.old
    cdef SignalGroup group = channel.signal_groups.get(key)
    if group is None:
        group = channel.signal_groups[key] = SignalGroup.__new__(SignalGroup)
    for earlier in group.relied_on or ():
        if can_overtake(signal, earlier):
            for pair, conflict in earlier.provisional.items():
                conflicts.setdefault(pair, conflict)
        earlier.provisional = None
    group.latest, group.relied_on = signal, []
    update.payload.signal, update.payload.group = signal, group
    return 0
