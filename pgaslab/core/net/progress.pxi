# The progress thread. A transport moves data only while somebody polls it. A PE polls while it
# waits. The rest of the time this thread does, with no GIL, and it backs off when all is quiet.

cdef extern from "net/threads.h" nogil:
    ctypedef struct pthread_t:
        pass
    int start_thread(pthread_t* thread, void* (*body)(void*) noexcept nogil)
    int pthread_join(pthread_t thread, void** result)
    void wake_promptly()

cdef enum:
    BUSY_SLEEP_NS = 20_000
    # The longest that an operation waits for a target that computes or sleeps to notice it.
    QUIET_SLEEP_NS = 1_000_000
    BETWEEN_RUNS_SLEEP_NS = 50_000_000
    # A PE that has polled this lately will poll again, and the thread would only be in its way.
    RECENT_POLL_NS = 100_000
    STAND_BY_NS = 500_000
    # How often the thread sends the batches that have gathered, and for how long after the last.
    BATCH_SLEEP_NS = 75_000
    BATCHING_NS = 300_000
    SLOW_YIELD_NS = 200_000
    CONTENDED_NS = 50_000_000

cdef struct Net:
    Transport transport
    bint emulated
    Futex probe_ended, batch_opened
    uint32_t running
    uint64_t busy_until
    uint64_t batched_at
    uint32_t unsent  # how many PEs have a batch that waits for the next poll
    pthread_t thread

cdef Net net


cdef bint is_busy() noexcept nogil:
    return nanoseconds() < load_acquire(&net.busy_until)


cdef void expect_traffic(uint64_t until) noexcept nogil:
    net.busy_until = max(net.busy_until, until)
    wake(&link.activity)


cdef void expect_batch() noexcept nogil:
    """Have the thread send a batch soon, in case this PE makes no other call."""
    exchange_word(&net.batched_at, nanoseconds())
    full_fence()
    wake(&net.batch_opened)
    wake(&link.activity)


cdef bint is_batching() noexcept nogil:
    return (load_acquire(&net.unsent)
            or nanoseconds() < load_acquire(&net.batched_at) + BATCHING_NS)


cdef void stand_by(uint64_t ns) noexcept nogil:
    cdef uint32_t wakes = prepare_to_sleep(&net.batch_opened)
    if not is_batching():
        sleep_on(&net.batch_opened, wakes, ns)


cdef void await_traffic(uint64_t ns) noexcept nogil:
    cdef uint32_t wakes = prepare_to_sleep(&link.activity)
    if not (is_busy() or is_batching()):
        sleep_on(&link.activity, wakes, ns)


cdef void* make_progress(void* unused) noexcept nogil:
    cdef uint64_t now, contended_until = 0
    cdef bint pe_polls
    cdef uint32_t status, wakes
    wake_promptly()
    while load_acquire(&net.running):
        now = nanoseconds()
        pe_polls = load_acquire(&link.callers) or now < load_acquire(&link.left_at) + RECENT_POLL_NS
        net.transport.poll()
        if not (pe_polls or net.emulated):
            # Open MPI shows a probe only what an earlier call has taken off the link.
            net.transport.poll()
        status = load_acquire(&job.records.state.status)
        if link.probed:
            wakes = prepare_to_sleep(&net.probe_ended)
            if load_acquire(&link.probed):
                sleep_on(&net.probe_ended, wakes, BETWEEN_RUNS_SLEEP_NS)
        elif is_batching():
            wake(&job.records.futex)
            sleep_for(BATCH_SLEEP_NS)
        elif pe_polls:
            stand_by(RECENT_POLL_NS if net.emulated else STAND_BY_NS)
        elif is_busy():
            # A one-sided operation wakes nobody, and may have ended a wait.
            wake(&job.records.futex)
            if job.oversubscribed or now < contended_until:
                # A thread that yields loses a whole time slice. One that sleeps is let back in.
                sleep_for(BUSY_SLEEP_NS)
            else:
                now = nanoseconds()
                sched_yield()
                if nanoseconds() - now > SLOW_YIELD_NS:
                    contended_until = now + CONTENDED_NS
        elif status == STATUS_RUNNING or status == STATUS_WAITING:
            await_traffic(QUIET_SLEEP_NS)
        else:
            await_traffic(BETWEEN_RUNS_SLEEP_NS)
    return NULL


cdef int start_transport(Transport transport, object describe_error) except -1:
    net.transport, net.running = transport, True
    if start_thread(&net.thread, make_progress):
        net.running = False
        raise RuntimeError("cannot start the transport's progress thread")
    return use_transport(&net.transport, describe_error)


def set_probed(bint probed):
    """Say whether a benchmark is running, which polls for all of its own operations.

    The emulator's thread then keeps out of the way. It stands in for an adapter, and with no core
    to spare, its waking would be timed as the network's latency.
    """
    exchange_word(&link.probed, probed and net.emulated)
    wake(&net.probe_ended)


def stop_progress():
    """Stop polling for good, before the transport is shut down."""
    if exchange_word(&net.running, False):
        wake(&link.activity)
        with nogil:
            pthread_join(net.thread, NULL)
