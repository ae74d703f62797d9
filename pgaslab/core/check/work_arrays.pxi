# The pSync and pWrk of a collective on an active set. The library needs neither, but others use
# each member's from when the first member calls until its own call returns. So does the checker.

cdef struct WorkArrays:
    # In the window, or 0 for one that is not symmetric.
    size_t psync, pwrk
    size_t pwrk_bytes

# Those of the collective that is under way.
cdef WorkArrays work_arrays


cdef inline void forget_work_arrays() noexcept:
    work_arrays.psync = work_arrays.pwrk = 0


cdef void use_work_arrays(const char* psync, const char* pwrk, size_t nreduce, size_t width) noexcept:
    cdef Address at
    forget_work_arrays()
    if not check.active:
        return
    if find_address(psync, 1, &at):
        work_arrays.psync = at.offset
    if find_address(pwrk, 1, &at):
        work_arrays.pwrk = at.offset
        work_arrays.pwrk_bytes = min((nreduce // 2 + 1) * width, block_at(at.offset).nbytes - at.within)


def set_work_arrays(psync=None, pwrk=None):
    """Name the work arrays of the collectives to come. Of `pwrk`, the first element is followed."""
    use_work_arrays(data_of(psync) if cnp.PyArray_Check(psync) else NULL,
                    data_of(pwrk) if cnp.PyArray_Check(pwrk) else NULL, 0, 1)


cdef void emit_work_arrays(Team* team, int op, bint is_barrier) noexcept:
    """Emit their use, once all members have arrived and before the caller knows that."""
    if team.size == 1 or not (work_arrays.psync or work_arrays.pwrk):
        return
    cdef CheckEvent event = check_event(CHECK_KIND_BLOCKING, op, CHECK_FLAG_WRITES | CHECK_FLAG_EARLY)
    if work_arrays.pwrk:
        event.text = text_number("pWrk")
        emit_blocks(event, job.me, work_arrays.pwrk, work_arrays.pwrk_bytes)
    # It must have been set. Its length differs among libraries, so one byte stands for it all.
    event.flags |= CHECK_FLAG_FETCHES
    event.text = text_number("pSync")
    if is_barrier:
        # Barriers of one active set may share it, as atomics of one domain share a word.
        event.flags |= CHECK_FLAG_ATOMIC
        event.domain = text_number(f"{team.start, team.stride, team.size}")
    if work_arrays.psync:
        emit_blocks(event, job.me, work_arrays.psync, 1)
