# What UPC's accesses, copies, atomics and collectives are to the checker.

cdef inline Deed relaxed_deed(bint putting, int pe) noexcept:
    if putting:
        return deed_of(ACT_STORE if pe == me else ACT_RELAXED, OP_PUT, TRAIT_WRITES | TRAIT_UPC)
    return deed_of(ACT_NOW, OP_GET, TRAIT_UPC)


cdef int see_shared(bint putting, int pe, size_t offset, size_t width, bint strict, size_t count=1,
                    size_t stride=0) except -1:
    """See elements of one thread. Call it before a strict write, and after a strict read."""
    if not strict or joint_traits:
        return see_stretch(relaxed_deed(putting, pe), pe, offset, width, count, stride)
    cdef Deed deed = deed_of(ACT_NOW, OP_PUT if putting else OP_GET,
                             TRAIT_ATOMIC | TRAIT_WORD | TRAIT_UPC)
    cdef size_t k
    deed.traits |= TRAIT_WRITES | TRAIT_REPLACES if putting else TRAIT_FETCHES
    deed.nbytes, deed.domain = width, DOMAIN_STRICT
    see_order(ACT_QUIET, OP_QUIET, DEFAULT_STREAM)
    take_turn(pe)
    for k in range(count):
        aim(&deed, pe, offset + k * stride)
        tell_in_turn(deed)
    return end_turn(pe)


cdef int see_strand(Selection* job, int pe, size_t offset, size_t count,
                    size_t stride) except -1 with gil:
    return see_shared(job.putting, pe, offset, job.array.itemsize, job.array.strict, count, stride)


def see_copy(int op, int pe, Extent at, size_t nbytes, cnp.ndarray local=None):
    """See the put or get `op` between one thread's memory and `local`, if that is the user's."""
    if not under_check:
        return
    cdef Deed far = relaxed_deed(is_put(op), pe), near = near_side(op, pe, copy_stream)
    if op == OP_PUT_NBI or op == OP_GET_NBI:
        far.act, far.op, far.stream = ACT_PENDING, op, copy_stream
    near.traits |= TRAIT_UPC
    if local is not None and is_put(op):
        see_local(near, local)
    see_stretch(far, pe, at.offset, nbytes)
    if local is not None and not is_put(op):
        see_local(near, local)


def see_handle(bint new):
    """Give the copies from now on a `new` stream, or that of the `_nbi` routines, and return it."""
    global streams, copy_stream
    streams += new
    copy_stream = streams if new else UPC_STREAM
    return copy_stream


def see_copies_end(uint32_t stream=UPC_STREAM):
    if under_check:
        see_order(ACT_SETTLE, OP_QUIET, stream)


def see_atomic(int op, int pe, Extent at, size_t nbytes, bint strict, bint idle, uint32_t domain):
    """See an atomic, in its turn. An `idle` one has left the element as it was.

    `domain` counts the domains that were made before this one's. Each has only one type.
    """
    cdef Deed deed = deed_of(ACT_NOW if strict else ACT_RELAXED, op,
                             TRAIT_ATOMIC | TRAIT_WORD | TRAIT_FETCHES | TRAIT_UPC)
    deed.traits |= (0 if op == OP_ATOMIC_FETCH else TRAIT_WRITES) | (TRAIT_IDLE if idle else 0)
    deed.nbytes, deed.domain = nbytes, DOMAIN_UPC + domain % (UINT16_MAX - DOMAIN_UPC)
    aim(&deed, pe, at.offset)
    tell_in_turn(deed)


# A collective's sync flags are given as 1 for NOSYNC, 2 for MYSYNC and 4 for ALLSYNC.

def see_entry(int op, int entry, int exit):
    """See all threads enter a collective. Until `see_exit`, accesses are the collective's own."""
    global joint_traits, joint_op
    if entry != 1:
        see_order(ACT_QUIET, op, DEFAULT_STREAM)
    see_arrival(&WORLD.team, op, 0)
    see_leaving(op, 0, npes if entry == 4 else 0)
    # The first of these only marks that a collective is under way.
    joint_op, joint_traits = op, TRAIT_WORD | TRAIT_UPC | (TRAIT_LATE if exit == 1 else 0)
    joint_traits |= TRAIT_EARLY if entry == 1 else TRAIT_OWNERS if entry == 2 else 0


def see_exit(int op, int exit):
    """See all threads finish that collective, or with an `exit` of 0 this one give it up."""
    global joint_traits
    joint_traits = 0
    if exit:
        tell(deed_of(ACT_FINISH, op))
        see_arrival(&WORLD.team, op, 0)
        see_leaving(op, 0, npes if exit == 4 else 0)
