# Signals: a symmetric uint64 that is updated once a put's data has arrived.

cdef dict SIGNAL_OPS = {0: OP_SIGNAL_SET, 1: OP_SIGNAL_ADD}


cdef inline int signal_word(object signal, Word* word) except -1:
    word_of(signal, "signal", word)
    if rarely(word.kind != b"u" or word.width != 8):
        raise TypeError(f"signal must be a uint64, as from shmem.new_signal(), not {signal.dtype}")
    return require_aligned(<cnp.ndarray>signal, "signal")


cdef inline int send_signal(int op, Word* word, uint64_t value, int pe, ctx,
                            uint64_t payload=0) except -1:
    cdef uint64_t start = trace_start()
    cdef int how = WORD_SWAP if op == OP_SIGNAL_SET else WORD_ADD
    if rarely(shaking) and held_update(how, pe, word.at.offset, 8, value, 0, False, stream_of(ctx),
                                       payload):
        pass
    elif rarely(under_check):
        checked_update(op, how, pe, word, value, 0, NULL, ctx)
    else:
        update(how, pe, word.at.offset, 8, value, 0, NULL)
    empty_cache()
    record_transfer(op, pe, &word.at, 8, start)
    return 0


cdef int transfer_and_signal(int op, target, source, pe, signal, value, sigop, size, ctx) except -1:
    global payload_trait
    cdef Word word
    cdef uint64_t bits
    signal_word(signal, &word)
    bits_of(value, "value", b"u", 8, &bits)
    signal_op = SIGNAL_OPS.get(integer(sigop, "sigop"))
    if signal_op is None:
        raise ValueError(f"sigop must be SIGNAL_SET or SIGNAL_ADD, not {sigop!r}")
    cdef uint64_t payload = shaker.next if rarely(shaking) else 0
    payload_trait = TRAIT_PAYLOAD
    try:
        transfer(op, target, source, pe, size, ctx)
        order()
        return send_signal(signal_op, &word, bits, peer(pe, ctx), ctx, payload)
    finally:
        payload_trait = 0


def put_signal(target, source, pe, signal, value, sigop, size=None, ctx=None):
    """Do `put`, then update PE `pe`'s `signal` with `value` by `SIGNAL_SET` or `SIGNAL_ADD`.

    A PE that sees the signal has the data.
    """
    transfer_and_signal(OP_PUT, target, source, pe, signal, value, sigop, size, ctx)


def put_signal_nbi(target, source, pe, signal, value, sigop, size=None, ctx=None):
    """Start a `put_signal`. Leave `source` unchanged until `quiet`."""
    transfer_and_signal(OP_PUT_NBI, target, source, pe, signal, value, sigop, size, ctx)


cdef int signal_alone(int op, signal, value, pe, ctx) except -1:
    cdef Word word
    cdef uint64_t bits
    signal_word(signal, &word)
    bits_of(value, "value", b"u", 8, &bits)
    return send_signal(op, &word, bits, peer(pe, ctx), ctx)


def signal_set(signal, value, pe, ctx=None):
    """Atomically set PE `pe`'s `signal` to `value`."""
    signal_alone(OP_SIGNAL_SET, signal, value, pe, ctx)


def signal_add(signal, value, pe, ctx=None):
    """Atomically add `value` to PE `pe`'s `signal`."""
    signal_alone(OP_SIGNAL_ADD, signal, value, pe, ctx)


def signal_fetch(signal):
    """Return the value of this PE's `signal`."""
    cdef Word word
    cdef uint64_t value
    signal_word(signal, &word)
    empty_cache()
    if rarely(under_check):
        checked_update(OP_ATOMIC_FETCH, WORD_LOAD, me, &word, 0, 0, &value, None, None, any_domain=True)
        return value
    return load_acquire(<uint64_t*>data_of(signal))


def signal_wait_until(signal, cmp, value):
    """Wait until this PE's `signal <cmp> value`, and return the value that passed."""
    cdef Word word
    cdef Flags flags
    signal_word(signal, &word)
    watch_one(&flags, signal, cmp, value)
    await_flags(&flags, False)
    if rarely(under_check):
        # A caller that takes the value may rely on it, and not only on the comparison.
        if not frames.drops_result(frames.user_frame()):
            flags.compare, flags.value = COMPARE_EQ, flags.seen
        see_flags(&flags, OP_WAIT_UNTIL, True)
    return flags.seen
