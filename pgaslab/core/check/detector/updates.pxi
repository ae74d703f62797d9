# Synchronisation through one word. Its updates are chained in the order in which they happened, each
# with its PE's clock. A PE that reads an update's value acquires that clock, and those of the
# earlier updates that the value was computed from (in C11's terms, the release sequence).

cdef enum:
    # A wait can be matched by value to one of this many of a word's latest updates.
    RECENT_UPDATES = 64


@cython.final
@cython.no_gc
@cython.internal
cdef class Update(Completion):
    cdef Clock clock
    cdef uint64_t time, old, new
    cdef Payload payload
    # Who has acquired it, if it is a relaxed update: its own PE confirms that without acquiring it.
    cdef Completion acquisition
    cdef bint has_old, has_new
    # Its value does not depend on earlier updates: it is a set, or a plain write came between.
    cdef bint replaces, detached
    cdef size_t depth, deepest


cdef Update new_update(Process process, CheckEvent* event, Completion batch, Update last):
    cdef Update update = Update.__new__(Update)
    update.origin, update.own, update.batch = process.pe, event.kind == CHECK_KIND_RELAXED, batch
    update.time, update.earlier = process.time(), last
    update.old, update.has_old = event.old, event.flags & CHECK_FLAG_OLD
    update.new, update.has_new = event.new, event.flags & CHECK_FLAG_NEW
    update.replaces = event.flags & CHECK_FLAG_REPLACES
    update.detached = not still_holds(last, event)
    if event.flags & CHECK_FLAG_PAYLOAD:
        update.payload, process.payload = process.payload, None
    if last is not None:
        update.depth, update.deepest = last.depth + 1, last.deepest
    if update.depth > update.deepest + 2 * RECENT_UPDATES:
        prune(update)
    return update


cdef inline bint still_holds(Update last, CheckEvent* event) noexcept:
    """Whether the value that an event found is the last update's, as far as can be told."""
    return last is not None and not (
        last.has_new and event.flags & CHECK_FLAG_OLD
        and (last.new ^ event.old) << (64 - 8 * event.nbytes))


cdef int prune(Update latest) except -1:
    """Drop the old updates whose clocks are covered by a later one of the same PE and context."""
    cdef Update kept = latest, update
    cdef size_t depth
    cdef set covered = set()
    for depth in range(RECENT_UPDATES):
        kept = <Update>kept.earlier
    while kept.earlier is not None:
        update = <Update>kept.earlier
        update.has_new = update.has_old = False
        source = (update.origin, update.batch.context)
        in_use = update.uses or (update.payload is not None and update.payload.uses)
        if source not in covered or in_use:
            covered.add(source)
            kept, depth = update, depth + 1
        else:
            kept.replaces |= update.replaces or update.detached
            kept.earlier = update.earlier
    latest.depth = depth + 1
    latest.deepest = 2 * latest.depth
    return 0


cdef int acquire(Process process, Update update) except -1:
    """The PE has seen this update's value."""
    cdef bint built_on = True
    cdef uint64_t* times = process.clock.times
    # Only this loop confirms an acquisition, so all before a confirmed one have been acquired.
    while update is not None and not is_confirmed(
            update if update.acquisition is None else update.acquisition, times):
        process.confirm(update)
        process.confirm(update.acquisition)
        if built_on:
            if update.origin != process.pe:
                process.join(update.clock)
                times[update.origin] = max(times[update.origin], update.time)
            process.confirm_batches(update.batch.earlier)
            if update.payload is not None:
                process.confirm(update.payload)
                process.confirm(update.payload.signal)
            built_on = not (update.replaces or update.detached)
        update = <Update>update.earlier
    return 0


cdef bint passes(CheckEvent* test, uint64_t value) noexcept:
    cdef int spare = 64 - 8 * test.nbytes, compare = test.compare
    # Flipping the sign bit makes the unsigned order the signed one.
    cdef uint64_t flip = <uint64_t>(test.number_kind == b"i") << 63
    cdef uint64_t left = value << spare ^ flip, right = test.operand << spare ^ flip
    if compare <= COMPARE_NE:
        return (left == right) == (compare == COMPARE_EQ)
    if compare <= COMPARE_LE:
        return (left > right) == (compare == COMPARE_GT)
    return (left < right) == (compare == COMPARE_LT)


cdef Update earliest_to_pass(Process process, Update update, CheckEvent* test):
    """Give the first update that could have ended a wait, or None if it needed none.

    A PE that came late has seen later updates too, but cannot count on that in another run.
    """
    cdef Update chosen = update
    while update is not None and update.has_new:
        if passes(test, update.new):
            chosen = update
        known = update.origin == process.pe or is_complete(update, process.clock.times)
        if known or not update.has_old:
            break
        if update.detached:
            return None if passes(test, update.old) else chosen
        update = <Update>update.earlier
    return chosen
