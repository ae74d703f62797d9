# Stepping: in a stepped run, every PE stays behind each barrier until the notebook lets it go.

cdef bint is_released(void* argument) noexcept nogil:
    return load_acquire(&header.released) >= phase


cdef int await_step() except -1:
    """The barrier is complete, so the heap is as the phase left it for as long as this takes."""
    global phase_start
    cdef Call call = describe(&WORLD.team, OP_HOLD)
    call.count = phase
    wait(is_released, NULL, &header.gate, &call)
    phase_start = tick()
    take_stall(phase_start)
    return 0
