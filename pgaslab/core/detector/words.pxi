# Synchronisation through one word: its updates in the order of their turns, each with what its PE
# knew. Whoever sees an update's value has that news, and that of the updates that it built on.

cdef enum:
    # So many of a word's last updates are told apart by their values.
    RECENT_UPDATES = 64


@cython.final
@cython.no_gc
cdef class Update(Ticket):
    cdef Clock news
    cdef uint64_t time, old, new
    cdef Payload payload
    cdef bint has_old, has_new
    # Its value owes nothing to the earlier updates: it is a set, or a plain write came between.
    cdef bint replaces, detached
    cdef size_t depth, deepest


cdef Update new_update(Actor actor, Deed* deed, Ticket batch, Update last):
    cdef Update update = Update.__new__(Update)
    update.origin, update.own, update.batch = actor.pe, deed.act == ACT_RELAXED, batch
    update.time, update.earlier = actor.time(), last
    update.old, update.has_old = deed.count, deed.traits & TRAIT_OLD
    update.new, update.has_new = deed.stride, deed.traits & TRAIT_NEW
    update.replaces, update.detached = deed.traits & TRAIT_REPLACES, not still_holds(last, deed)
    if deed.traits & TRAIT_PAYLOAD:
        update.payload, actor.payload = actor.payload, None
    if last is not None:
        update.depth, update.deepest = last.depth + 1, last.deepest
    if update.depth > update.deepest + 2 * RECENT_UPDATES:
        thin_out(update)
    return update


cdef inline bint still_holds(Update last, Deed* deed) noexcept:
    """Whether the value that a deed found is the last update's, as far as can be told."""
    return last is not None and not (
        last.has_new and deed.traits & TRAIT_OLD
        and (last.new ^ deed.count) << (64 - 8 * deed.nbytes))


cdef int thin_out(Update latest) except -1:
    """Drop the old updates whose news is in a later one of the same stream."""
    cdef Update kept = latest, update
    cdef size_t depth
    cdef set heard = set()
    for depth in range(RECENT_UPDATES):
        kept = <Update>kept.earlier
    while kept.earlier is not None:
        update = <Update>kept.earlier
        update.has_new = update.has_old = False
        source = (update.origin, update.batch.stream)
        if source not in heard or update.uses or (update.payload is not None and update.payload.uses):
            heard.add(source)
            kept, depth = update, depth + 1
        else:
            kept.replaces |= update.replaces or update.detached
            kept.earlier = update.earlier
    latest.depth = depth + 1
    latest.deepest = 2 * latest.depth
    return 0


cdef int acquire(Actor actor, Update update) except -1:
    """The PE has seen this update's value."""
    cdef bint built_on = True
    # Only this loop signs an update itself, so a signature stands for all that comes before.
    while update is not None and not is_signed(update, actor.clock.times):
        actor.witness(update)
        if built_on:
            if update.origin != actor.pe:
                actor.learn(update.news)
                actor.clock.times[update.origin] = max(actor.clock.times[update.origin], update.time)
            actor.witness_batches(update.batch.earlier)
            if update.payload is not None:
                actor.witness(update.payload)
                actor.witness(update.payload.signal)
            built_on = not (update.replaces or update.detached)
        update = <Update>update.earlier
    return 0


cdef bint passes(Deed* test, uint64_t value) noexcept:
    cdef int spare = 64 - 8 * test.nbytes, compare = test.stream & 7
    # Flipping the sign bit makes the unsigned order the signed one.
    cdef uint64_t flip = <uint64_t>(test.stream >> 3) << 63
    cdef uint64_t left = value << spare ^ flip, right = <uint64_t>test.stride << spare ^ flip
    if compare <= COMPARE_NE:
        return (left == right) == (compare == COMPARE_EQ)
    if compare <= COMPARE_LE:
        return (left > right) == (compare == COMPARE_GT)
    return (left < right) == (compare == COMPARE_LT)


cdef Update earliest_to_pass(Actor actor, Update update, Deed* test):
    """Give the first update that could have ended a wait, or None if it needed none.

    A PE that came late has seen more, but in another run it will be early.
    """
    cdef Update chosen = update
    while update is not None and update.has_new:
        if passes(test, update.new):
            chosen = update
        if update.origin == actor.pe or is_complete(update, actor.clock.times) or not update.has_old:
            break
        if update.detached:
            return None if passes(test, update.old) else chosen
        update = <Update>update.earlier
    return chosen
