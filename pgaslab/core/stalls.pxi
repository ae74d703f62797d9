# The time for which a PE had work and no core. Without it, a PE that the scheduler ran last could
# not be told from one that had the most to do.

cdef extern from "stalls.h" nogil:
    void watch_stalls()
    uint64_t stalled_nanoseconds(bint crowded)
    int64_t idle_nanoseconds()

cdef enum:
    # Asking takes a system call, so it is done at most once in about half a millisecond.
    STALL_EVERY_TICKS = 1 << 20

cdef uint64_t stall_asked_at, stall_reading
cdef uint64_t working_since  # when the last recorded wait ended; 0 inside a call that has waited
cdef uint64_t work_stall_ns  # since the last recorded wait
cdef bint waiting


cdef void read_stall(uint64_t now) noexcept nogil:
    global stall_asked_at, stall_reading, work_stall_ns
    if PyThread_get_thread_ident() != main_thread:
        return
    cdef uint64_t reading = stalled_nanoseconds(crowded)
    # After a short stretch of work, the news is of the waits before it.
    if working_since and now - working_since > STALL_EVERY_TICKS // 4 and reading > stall_reading:
        work_stall_ns += reading - stall_reading
    stall_asked_at, stall_reading = now, reading


cdef inline void update_stall(uint64_t now) noexcept nogil:
    if rarely(now - stall_asked_at > STALL_EVERY_TICKS):
        read_stall(now)


cdef inline void mark_waiting(bint begins, uint64_t now) noexcept nogil:
    """Call as a wait begins and as it ends: to lack a core meanwhile costs no work."""
    global working_since, waiting
    update_stall(now)
    working_since, waiting = 0, begins


cdef inline uint64_t take_stall(uint64_t now) noexcept nogil:
    """Give the nanoseconds lost in the work before a call that ends now, and start counting anew."""
    global working_since, work_stall_ns
    update_stall(now)
    cdef uint64_t lost = work_stall_ns
    working_since, work_stall_ns = now, 0
    return lost
