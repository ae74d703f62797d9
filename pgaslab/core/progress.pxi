# A transport moves data only while somebody polls it. A PE polls while it waits; the rest of the
# time a native thread does, which needs no GIL and backs off when there is nothing to do.

ctypedef void (*Poller)() noexcept nogil

cdef enum:
    BRISK_NAP_NS = 20_000
    # The longest that an operation waits for a busy or sleeping target to notice it.
    DROWSY_NAP_NS = 1_000_000
    BETWEEN_RUNS_NAP_NS = 50_000_000
    # A PE that has polled this lately will poll again, and the thread would only be in its way.
    COVERED_NS = 100_000
    COVERED_NAP_NS = 500_000
    SLOW_YIELD_NS = 200_000
    CONTENDED_NS = 50_000_000

cdef uint64_t FAR_FUTURE_NS = 1ULL << 62
cdef Poller poller = NULL
cdef uint64_t awake_until = 0, polled_at = 0
cdef int inside_transport = 0  # the threads in a transport's call, which polls if it blocks
cdef Bell progress_bell
cdef pthread_t progress_thread
cdef uint32_t progressing = False


cdef inline void poll_transport() noexcept nogil:
    global polled_at
    if rarely(poller != NULL):
        # Serving a large get is one long poll, and the thread must not start to spin meanwhile.
        polled_at = FAR_FUTURE_NS
        poller()
        polled_at = nanoseconds()


cdef inline bint is_awake() noexcept nogil:
    """Whether operations are known to be under way, from this PE or to it."""
    return rarely(poller != NULL) and nanoseconds() < load_acquire(&awake_until)


cdef void stay_awake(uint64_t until) noexcept nogil:
    global awake_until
    if until > awake_until:
        awake_until = until
    ring(&progress_bell)


cdef void doze(uint64_t ns) noexcept nogil:
    """Sleep, but not beyond a call of `stay_awake`."""
    cdef uint32_t seen = load_acquire(&progress_bell.rung)
    exchange_word(&progress_bell.wanted, 1)
    if not is_awake():
        sleep_on(&progress_bell.rung, seen, ns, portable)
    progress_bell.wanted = 0


cdef void* make_progress(void* unused) noexcept nogil:
    cdef uint64_t now, contended_until = 0
    cdef uint32_t never = 0
    cdef bint covered
    wake_promptly()
    while load_acquire(&progressing):
        now = nanoseconds()
        covered = load_acquire(&inside_transport) or now < load_acquire(&polled_at) + COVERED_NS
        poller()
        if covered:
            sleep_on(&never, 0, COVERED_NS if emulating else COVERED_NAP_NS, portable)
        elif is_awake():
            # A one-sided operation rings no bell, and may have ended a wait.
            ring(&mine.bell)
            if crowded or now < contended_until:
                # A thread that yields loses a whole time slice. One that sleeps is let back in.
                sleep_on(&never, 0, BRISK_NAP_NS, portable)
            else:
                now = nanoseconds()
                sched_yield()
                if nanoseconds() - now > SLOW_YIELD_NS:
                    contended_until = now + CONTENDED_NS
        elif STATUS_RUNNING <= load_acquire(&mine.state.status) <= STATUS_WAITING:
            doze(DROWSY_NAP_NS)
        else:
            doze(BETWEEN_RUNS_NAP_NS)
    return NULL


cdef int start_progress(Poller poll) except -1:
    global poller, progressing
    poller, progressing = poll, True
    if start_thread(&progress_thread, make_progress):
        poller, progressing = NULL, False
        raise RuntimeError("cannot start the transport's progress thread")
    return 0


def stop_progress():
    """Stop polling for good, before the transport is shut down."""
    global poller
    if exchange_word(&progressing, False):
        ring(&progress_bell)
        with nogil:
            pthread_join(progress_thread, NULL)
        poller = NULL
