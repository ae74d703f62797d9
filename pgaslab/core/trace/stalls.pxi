# A stall is time for which a PE had work and no core. Without it, a PE that the scheduler ran last
# could not be told from one that had the most to do.

cdef extern from "trace/stalls.h" nogil:
    void watch_stalls()
    uint64_t stalled_nanoseconds(bint oversubscribed)
    int64_t idle_nanoseconds()

cdef extern from "trace/c_sample.h" nogil:
    cdef struct CSample:
        bint running, waiting, may_unwind, fresh
        uintptr_t latest, asleep_at

    CSample c_sample

cdef enum:
    # Asking takes a system call, so it is done at most once in about half a millisecond.
    STALL_EVERY_TICKS = 1 << 20

cdef struct Stalls:
    uint64_t asked_at, reading
    uint64_t working_since  # when the last recorded wait ended; 0 inside a call that has waited
    uint64_t work_ns  # of stall, since the last recorded wait
    bint waiting

cdef Stalls stalls


cdef void read_stall(uint64_t now) noexcept nogil:
    if not on_main_thread():
        return
    cdef uint64_t reading = stalled_nanoseconds(job.oversubscribed)
    # After a short stretch of work, any rise is more likely to be from the waits before it.
    if (stalls.working_since and now - stalls.working_since > STALL_EVERY_TICKS // 4
            and reading > stalls.reading):
        stalls.work_ns += reading - stalls.reading
    stalls.asked_at, stalls.reading = now, reading


cdef inline void update_stall(uint64_t now) noexcept nogil:
    if rarely(now - stalls.asked_at > STALL_EVERY_TICKS):
        read_stall(now)


cdef inline void mark_waiting(bint begins, uint64_t now) noexcept nogil:
    """Call as a wait begins and as it ends: to lack a core meanwhile costs no work."""
    update_stall(now)
    stalls.working_since, stalls.waiting, c_sample.waiting = 0, begins, begins


cdef inline uint64_t take_stall(uint64_t now) noexcept nogil:
    """Give the nanoseconds lost in the work before a call that ends now, and start counting anew."""
    update_stall(now)
    cdef uint64_t lost = stalls.work_ns
    stalls.working_since, stalls.work_ns = now, 0
    return lost
