# Large gets from a PE that is in the same collective, and so is polling. It answers an item with a
# two-sided message straight from its window, which over TCP is faster than MPI's one-sided get.

cdef struct Pulls:
    int started, finished
    Handle requests[MAX_PES]


cdef bint have_arrived(void* argument) noexcept nogil:
    cdef Pulls* pulls = <Pulls*>argument
    cdef MpiStatus status
    cdef int done = True
    while pulls.finished < pulls.started and done:
        mpi.call.Test(&pulls.requests[pulls.finished], &done, &status)
        pulls.finished += done != 0
    return done


cdef int finish_pulls(Pulls* pulls) except -1 nogil:
    if net.emulated:
        return complete()
    cdef PyThreadState* python = drop_gil()
    cdef int error = await_network(have_arrived, pulls)
    retake_gil(python)
    pulls.started = pulls.finished = 0
    if error:
        with gil:
            raise describe_transport_error(error)
    return 0


cdef int start_pull(Pulls* pulls, int pe, size_t offset, char* target, size_t nbytes) except -1 nogil:
    cdef size_t at = 0
    cdef int part
    if net.emulated:
        return get_bytes(pe, offset, target, nbytes, False)
    while at < nbytes:
        if pulls.started == MAX_PES:
            finish_pulls(pulls)
        part = min(nbytes - at, <size_t>LONGEST_MPI_CALL)
        send_keep_alive(pe, part)
        # Under one lock, so that the receives are in the order of the answers.
        lock_channel()
        pulls.requests[pulls.started] = 0
        mpi.call.Irecv(target + at, part, mpi.setup.byte, pe, TAG_PULLED, mpi.setup.comm,
                       &pulls.requests[pulls.started])
        pack(pe, ItemHeader(offset + at, sizeof(part), ITEM_PULL, 0), &part)
        send_batch(pe)
        unlock_channel()
        pulls.started += 1
        at += part
    return 0
