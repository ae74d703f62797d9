# A benchmark's list of steps (`probes/library.py`), compiled: so any pattern of puts and flags can
# be timed without Python's calls.

cdef enum:
    STEP_PUT, STEP_QUIET, STEP_SIGNAL, STEP_WAIT

cdef dict STEPS = {"put": STEP_PUT, "quiet": STEP_QUIET, "signal": STEP_SIGNAL, "wait": STEP_WAIT}

cdef struct ProbeStep:
    int kind, pe
    size_t offset, nbytes
    char* source


cdef int describe_step(ProbeStep* step, object given) except -1:
    cdef Address remote = Address(0, 0, 0)
    step.kind, step.pe = choice(given.kind, "kind", STEPS), rank_in(&WORLD.team, given.pe, "pe")
    if step.kind == STEP_QUIET:
        return 0
    step.nbytes = given.local.nbytes if step.kind == STEP_PUT else 8
    step.source = reachable(given.local, "local", step.nbytes, NULL)
    reachable(given.remote, "remote", step.nbytes, &remote)
    step.offset = remote.offset
    if step.kind != STEP_PUT and (step.offset | <size_t>step.source) % 8:
        raise ValueError("a flag is a whole, aligned 8-byte word")
    return 0


cdef inline int take_step(ProbeStep* step) except -1 nogil:
    if step.kind == STEP_QUIET:
        return complete()
    if step.kind == STEP_WAIT:
        return await_flag_value(step.offset, (<uint64_t*>step.source)[0])
    if step.kind == STEP_SIGNAL:
        order()
    return put_bytes(step.pe, step.offset, step.source, step.nbytes, step.kind == STEP_SIGNAL)


def time_steps(steps, count):
    """Take `count` steps in C, going round `steps`, unrecorded. Return the seconds that it took."""
    require_job()
    cdef tuple kept = tuple(steps)
    cdef size_t length = at_least(len(kept), "len(steps)", 1), total = at_least(count, "count", 0)
    cdef bytearray memory = bytearray(length * sizeof(ProbeStep))
    cdef ProbeStep* table = <ProbeStep*><char*>memory
    cdef size_t at, taken
    for at in range(length):
        describe_step(&table[at], kept[at])
    at = 0
    cdef uint64_t began = nanoseconds()
    with nogil:
        for taken in range(total):
            take_step(&table[at])
            compiler_barrier()
            at = at + 1 if at + 1 < length else 0
            if rarely(taken % 256 == 255) and run_is_cancelled():
                raise_cancelled()
        complete()
    empty_cache()
    return (nanoseconds() - began) * 1e-9
