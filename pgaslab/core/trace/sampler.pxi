# The sampler thread's side in the core: see `runtime/threads.py`. It tells the supervisor which line
# a busy PE is at, and in a traced run it samples that line for the profile.

cdef extern from "trace/stack.h" nogil:
    ctypedef struct StackEntry:
        uintptr_t code
        Py_ssize_t offset
    void watch_stack()
    int read_stack(StackEntry* entries, int most)

cdef extern from "Python.h":
    ctypedef struct PyCodeObject
    int PyCode_Addr2Line(PyCodeObject* code, int offset)

cdef enum:
    SAMPLE_NS = 10_000_000
    # Python code hands the GIL over after this time.
    HANDOVER_NS = 5_000_000
    SAMPLED_FRAMES = 64

cdef struct Sample:
    uint64_t tick, ns, stalled_ns  # as it began
    uint64_t working_since
    # As the sampler asked for the GIL:
    uint64_t asked_ns
    int64_t idle_ns
    int region, depth
    StackEntry stack[SAMPLED_FRAMES]
    PyThreadState* thread  # that runs the user's code

cdef Sample sample
#: The code objects that this run's samples may meet, by their addresses.
sampled_codes = {}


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
            sample.depth = 0 if c_sample.running else read_stack(sample.stack, SAMPLED_FRAMES)
            sample.region, sample.asked_ns = trace.region, nanoseconds()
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


def sampled_stack():
    """Give the files and lines of the stack as it was when the sample fell due, innermost first.

    Code that is not in `sampled_codes` may be dead, so its time goes to the line that called it.
    """
    cdef StackEntry entry
    found = []
    for entry in sample.stack[:sample.depth]:
        code = sampled_codes.get(entry.code)
        if code is not None and 0 <= entry.offset < len(code.co_code):
            line = PyCode_Addr2Line(<PyCodeObject*><PyObject*>code, entry.offset)
            found.append((code.co_filename, max(line, 0)))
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


def record_sample(seen, now):
    """Charge the time since the sample began, less any without a core, to the line that was `seen`.

    If a long call has kept the GIL from the sampler, that time goes to the line that runs `now`.
    """
    # Once the PE has given up the GIL it stands still, for as long as the sampler has no core.
    cdef int64_t held_up = max(idle_nanoseconds() - sample.idle_ns, 0)
    if stalls.working_since and stalls.working_since == sample.working_since:
        stalls.work_ns += held_up
    cdef double stalled = stalled_nanoseconds(False) - sample.stalled_ns + held_up
    cdef double elapsed = nanoseconds() - sample.ns + 1, working = max(elapsed - stalled, 0)
    cdef double prompt = sample.asked_ns - sample.ns + HANDOVER_NS
    if working < prompt + SAMPLE_NS:
        prompt = working
    cdef double ticks_per_ns = (tick() - sample.tick) / elapsed
    if wants_samples() and sample.tick >= job.records.state.started:
        charge_line(seen, sample.region, prompt * ticks_per_ns)
        if working > prompt:
            charge_line(now, trace.region, (working - prompt) * ticks_per_ns)


cdef charge_line(found, int region, double ticks):
    cdef Total* total
    if found and found[1]:
        total = find_total(OP_SAMPLE, -1, 0, 0, Place(file_number(found[0]), found[1]), region)
        total.count += 1
        total.ticks += <uint64_t>ticks
