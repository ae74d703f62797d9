# Signals: a symmetric uint64 that is updated once a put's data has arrived.

cdef dict SIGNAL_OPS = {0: OP_SIGNAL_SET, 1: OP_SIGNAL_ADD}


cdef inline int describe_signal(Access* access, int op, object signal) except -1:
    describe_element(access, op, signal, "signal")
    if rarely(access.kind != b"u" or access.shape.width != 8):
        raise TypeError(f"signal must be a uint64, as from shmem.new_signal(), not {signal.dtype}")
    require_aligned(<cnp.ndarray>signal, "signal")
    return 0


cdef inline int describe_signal_update(Access* access, int op, signal, value, pe, ctx) except -1:
    describe_signal(access, op, signal)
    bits_of(value, "value", b"u", 8, &access.operand)
    set_peer(access, pe, ctx)
    access.context.domain = DOMAIN_SIGNAL_SET if op == OP_SIGNAL_SET else DOMAIN_SIGNAL_ADD
    return 0


cdef int transfer_and_signal(int op, target, source, pe, signal, value, sigop, size, ctx) except -1:
    signal_op = SIGNAL_OPS.get(integer(sigop, "sigop"))
    if signal_op is None:
        raise ValueError(f"sigop must be SIGNAL_SET or SIGNAL_ADD, not {sigop!r}")
    cdef Access update
    describe_signal_update(&update, signal_op, signal, value, pe, ctx)
    update.flags = ACCESS_SIGNALLED
    transfer(op, target, source, pe, size, ctx, ACCESS_SIGNALLED)
    order()
    return perform(&update)


def put_signal(target, source, pe, signal, value, sigop, size=None, ctx=None):
    """Do `put`, then update PE `pe`'s `signal` with `value` by `SIGNAL_SET` or `SIGNAL_ADD`.

    A PE that sees the signal has the data.
    """
    transfer_and_signal(OP_PUT, target, source, pe, signal, value, sigop, size, ctx)


def put_signal_nbi(target, source, pe, signal, value, sigop, size=None, ctx=None):
    """Start a `put_signal`. Leave `source` unchanged until `quiet`."""
    transfer_and_signal(OP_PUT_NBI, target, source, pe, signal, value, sigop, size, ctx)


def signal_set(signal, value, pe, ctx=None):
    """Atomically set PE `pe`'s `signal` to `value`."""
    cdef Access access
    describe_signal_update(&access, OP_SIGNAL_SET, signal, value, pe, ctx)
    perform(&access)


def signal_add(signal, value, pe, ctx=None):
    """Atomically add `value` to PE `pe`'s `signal`."""
    cdef Access access
    describe_signal_update(&access, OP_SIGNAL_ADD, signal, value, pe, ctx)
    perform(&access)


def signal_fetch(signal):
    """Return the value of this PE's `signal`."""
    cdef Access access
    describe_signal(&access, OP_ATOMIC_FETCH, signal)
    return look_at_signal(&access)


cdef uint64_t look_at_signal(Access* access) except? 0xFFFFFFFFFFFFFFFF nogil:
    """A look at this PE's own memory is no traffic, and needs no transport."""
    cdef uint64_t value
    access.scope = SCOPE_PART | SCOPE_RUNTIME | SCOPE_LOOK
    access.local, access.context.domain = <char*>&value, DOMAIN_ANY
    begin_access(access)
    value = load_acquire(<uint64_t*>local_address(access.at.offset))
    end_access(access)
    return value


def signal_wait_until(signal, cmp, value):
    """Wait until this PE's `signal <cmp> value`, and return the value that passed."""
    cdef WaitSet flags
    cdef Access unused
    describe_signal(&unused, OP_WAIT_UNTIL, signal)
    watch_one(&flags, signal, cmp, value)
    flags.returns_value = True
    await_flags(&flags)
    return flags.seen
