# The benchmarks' compiled loops: the machine's cost, without that of a Python call.

cdef enum:
    LOOP_PUT, LOOP_PUT_NBI, LOOP_GET, LOOP_FETCH_ADD, LOOP_COPY, LOOP_BARRIER, LOOP_PING, LOOP_PONG

cdef dict LOOPS = {
    "put": LOOP_PUT, "put_nbi": LOOP_PUT_NBI, "get": LOOP_GET, "fetch_add": LOOP_FETCH_ADD,
    "copy": LOOP_COPY, "barrier": LOOP_BARRIER, "ping": LOOP_PING, "pong": LOOP_PONG,
}


cdef int await_flag_value(size_t offset, uint64_t value) except -1 nogil:
    cdef WaitSet flags
    cdef Call call = new_call(NULL, OP_WAIT_UNTIL)
    memset(&flags, 0, sizeof(flags))
    flags.at.offset, flags.count, flags.width, flags.value = offset, 1, 8, value
    return wait(flags_pass, &flags, &job.records.futex, &call)


cdef int round_trip(bint starts, int pe, size_t offset, uint64_t number) except -1 nogil:
    """Bounce `number` off `pe`. The word's arrival is its own signal."""
    if not starts:
        await_flag_value(offset, number)
    put_bytes(pe, offset, <char*>&number, 8, True)
    return await_flag_value(offset, number) if starts else 0


cdef char* reachable(object array, str name, size_t nbytes, Address* at) except NULL:
    """Check that `nbytes` from an array's start can be reached: in it, or on in its block."""
    require_array(array, name)
    require_contiguous(array, name)
    cdef Block* block = block_at(offset_of(data_of(array)))
    cdef size_t room = array.nbytes
    if at != NULL:
        require_symmetric(array, name, at)
    if block != NULL:
        room = block.offset + block.nbytes - (offset_of(data_of(array)))
    elif isinstance(array.base, type(array)) and array.base.flags.c_contiguous:
        room = data_of(array.base) + <size_t>array.base.nbytes - data_of(array)
    if nbytes > room:
        raise ValueError(f"the loop needs {nbytes} bytes of {name}, which has {room}")
    return data_of(array)


def time_loop(op, target, source, pe, count, step=0, span=0):
    """Repeat an operation `count` times in C, unrecorded, and return the seconds that it took.

    Each moves `source.nbytes`. Both sides advance by `step` bytes modulo `span`, to stay cold.
    "ping" and "pong" need a zeroed target.
    """
    cdef int loop = choice(op, "op", LOOPS), other = 0
    cdef size_t repeats = at_least(count, "count", 0), nbytes = 0, at = 0, repeat
    cdef size_t stride = at_least(step, "step", 0), wrap = at_least(span, "span", 0)
    cdef Address remote = Address(0, 0, 0)
    cdef char* to = NULL
    cdef char* origin = NULL
    cdef uint64_t old
    require_job()
    if loop != LOOP_BARRIER:
        nbytes = 8 if loop == LOOP_FETCH_ADD else source.nbytes
        other = rank_in(&WORLD.team, pe, "pe")
        to = reachable(target, "target", max(wrap, nbytes),
                     NULL if loop == LOOP_GET or loop == LOOP_COPY else &remote)
        if loop != LOOP_FETCH_ADD:
            origin = reachable(source, "source", max(wrap, nbytes), &remote if loop == LOOP_GET else NULL)
        if (loop >= LOOP_PING or loop == LOOP_FETCH_ADD) and (
                nbytes == 0 or (nbytes | stride | remote.offset) % 8):
            raise ValueError(f"the {op} loop works on whole, aligned 8-byte words")
    cdef uint64_t began = nanoseconds()
    with nogil:
        for repeat in range(repeats):
            if loop == LOOP_PUT or loop == LOOP_PUT_NBI:
                put_bytes(other, remote.offset + at, origin + at, nbytes, loop == LOOP_PUT)
                if loop == LOOP_PUT:
                    complete()
            elif loop == LOOP_GET:
                get_bytes(other, remote.offset + at, to + at, nbytes, True)
            elif loop == LOOP_FETCH_ADD:
                atomic_word(WORD_OP_ADD, other, remote.offset + at, 8, 1, 0, <char*>&old)
            elif loop == LOOP_COPY:
                copy_small(to + at, origin + at, nbytes)
            elif loop == LOOP_BARRIER:
                barrier(&WORLD.team, OP_BARRIER_ALL, ALGORITHM_AUTO)
            else:
                round_trip(loop == LOOP_PING, other, remote.offset + at, repeat + 1)
            compiler_barrier()
            at = at + stride if at + stride + nbytes <= wrap else 0
            if rarely(repeat % 256 == 255) and run_is_cancelled():
                raise_cancelled()
        complete()
    empty_cache()
    return (nanoseconds() - began) * 1e-9
