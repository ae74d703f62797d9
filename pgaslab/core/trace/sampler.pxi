# The sampler thread's side in the core: see `runtime/threads.py`. It tells the supervisor which line
# a busy PE is at, and in a traced run it samples that line for the profile.

cdef enum:
    SAMPLE_NS = 10_000_000

cdef struct Sample:
    uint64_t tick, ns, stalled_ns  # as it began
    uint64_t working_since
    int64_t idle_ns  # as the sampler asked for the GIL
    PyThreadState* thread  # that runs the user's code

cdef Sample sample


cdef inline bint wants_samples() noexcept nogil:
    return trace.transfers and job.records.state.started and not job.records.state.ended


def await_query():
    """Sleep until the supervisor asks where this PE is, or until a sample is due.

    Return the number of the last query, and whether a sample is due.
    """
    cdef State* state = &job.records.state
    cdef Futex* futex = &job.records.sampler_futex
    cdef uint32_t wakes
    cdef bint due = False
    with nogil:
        while not due:
            wakes = prepare_to_sleep(futex)
            if load_acquire(&state.asked) != state.answered:
                break
            if not wants_samples():
                sleep_on(futex, wakes, 100_000_000 if job.portable else 60_000_000_000)
                continue
            sample.tick, sample.ns = tick(), nanoseconds()
            sample.stalled_ns = stalled_nanoseconds(False)
            # Uneven sleeps, so as not to fall in step with a loop.
            sleep_on(futex, wakes, SAMPLE_NS // 2 + tick() * 7919 % SAMPLE_NS)
            # C is sampled at the last tick of its CPU time, and what counts is whether it waited then.
            due = wants_samples() and (c_sample.running or not stalls.waiting)
        if due:
            sample.idle_ns, sample.working_since = idle_nanoseconds(), stalls.working_since
    return state.asked, due


def running_frames():
    """List the frames of the thread that runs the user's code, from the innermost outwards."""
    # A collection could run finalisers, and so let that thread unwind the frame being looked at.
    cdef bint collecting = PyGC_Disable()
    cdef PyFrameObject* frame = NULL if sample.thread == NULL else PyThreadState_GetFrame(sample.thread)
    found = []
    while frame != NULL:
        found.append(<object>frame)
        Py_XDECREF(<PyObject*>frame)
        frame = PyFrame_GetBack(frame)
    if collecting:
        PyGC_Enable()
    return found


cdef void begin_c_samples(bint may_unwind) noexcept:
    c_sample.latest, c_sample.asleep_at, c_sample.fresh = 0, 0, False
    c_sample.may_unwind, c_sample.running = may_unwind, True


cdef uintptr_t end_c_samples() noexcept:
    c_sample.running = False
    return c_sample.asleep_at or c_sample.latest


def running_instruction(bint for_sample):
    """Give where the user's C was last seen, 0 if that is not known, or None if no C is running.

    A sighting is good for only one sample.
    """
    if not c_sample.running:
        return None
    cdef bint known = c_sample.fresh or not for_sample
    if for_sample:
        c_sample.fresh = False
    return c_sample.asleep_at or (c_sample.latest if known else 0)


def record_sample(str file, int line):
    """Charge the time since the sample began, less any without a core, to the line found."""
    # Once the PE has given up the GIL it stands still, for as long as the sampler has no core.
    cdef int64_t held_up = max(idle_nanoseconds() - sample.idle_ns, 0)
    if stalls.working_since and stalls.working_since == sample.working_since:
        stalls.work_ns += held_up
    cdef double stalled = stalled_nanoseconds(False) - sample.stalled_ns + held_up
    cdef double share = max(1 - stalled / (nanoseconds() - sample.ns + 1), 0)
    if wants_samples() and sample.tick >= job.records.state.started:
        add_total(OP_SAMPLE, -1, 0, Place(file_number(file), line), 1, 0,
                  <uint64_t>(share * (tick() - sample.tick)))
