# Where the time between calls goes: the user's named regions, and samples of the running line.

cdef dict region_numbers = {}
cdef uint64_t region_since
cdef uint64_t sample_tick, sample_ns, sample_stall, sampled_work
cdef int64_t idle_at_request
cdef PyThreadState* main_state


cdef void start_regions() noexcept:
    global region_since, main_state
    region_numbers.clear()
    region_since, main_state = mine.state.started, PyThreadState_Get()
    if tracing:
        ring(&mine.sentry_bell)


cdef int region_number(str name) except -1:
    """Publish a region's name. Those that find the table full share its last row."""
    if name not in region_numbers and len(region_numbers) >= MAX_REGIONS - 2:
        name = "(other regions)"
    cdef int number = region_numbers.get(name, 0)
    cdef bytes text
    if not number:
        number = region_numbers[name] = len(region_numbers) + 1
        text = name.encode(errors="replace")[:sizeof(mine.regions[0]) - 1]
        memset(mine.regions[number], 0, sizeof(mine.regions[0]))
        memcpy(mine.regions[number], <char*>text, len(text))
    return number


cdef uint64_t switch_region(int number) noexcept:
    """Charge the time since the last switch to the region that the PE leaves."""
    global region, region_since, last_total
    cdef uint64_t now = tick()
    if region:
        find_total(OP_REGION, -1, 0, 0, Place(0, 0)).ticks += now - region_since
    region, region_since, last_total = number, now, &no_total
    return now


def enter_region(str name):
    """Count all that follows under `name`. Give the time, for `leave_region`."""
    require_job()
    cdef uint64_t start = switch_region(region_number(name))
    add_total(OP_REGION, -1, 0, 0, 0, here())
    return start


def leave_region(str name, uint64_t start, str outer):
    """End the region that began at `start`, and go back to `outer`, which is "" for none."""
    cdef Place place = here()
    cdef uint64_t end = switch_region(region_number(outer) if outer else 0)
    if tracing:
        log(&mine.events, Event(max(start, mine.state.started), end, region_number(name), 0, 0, 0,
                                0, phase, place.line, -1, place.file, OP_REGION))


cdef inline bint wants_samples() noexcept nogil:
    return tracing and mine.state.started and not mine.state.ended


cdef void begin_sample() noexcept nogil:
    global sample_tick, sample_ns, sample_stall
    sample_tick, sample_ns, sample_stall = tick(), nanoseconds(), stalled_nanoseconds(False)


cdef bint request_sample() noexcept nogil:
    """Tell whether the PE is at work. The sentry then asks for the GIL."""
    global idle_at_request, sampled_work
    if not wants_samples() or waiting:
        return False
    idle_at_request, sampled_work = idle_nanoseconds(), working_since
    return True


def running_frame():
    """Give the innermost frame of the thread that runs the user's code, or None."""
    cdef PyObject* frame = <PyObject*>PyThreadState_GetFrame(main_state)
    if frame == NULL:
        return None
    found = <object>frame
    Py_XDECREF(frame)
    return found


def record_sample(str file, int line):
    """Charge the time since `begin_sample`, less any without a core, to the line found."""
    global work_stall_ns
    # Once the PE has given up the GIL it stands still, for as long as the sentry has no core.
    cdef int64_t held_up = max(idle_nanoseconds() - idle_at_request, 0)
    if working_since and working_since == sampled_work:
        work_stall_ns += held_up
    cdef double stalled = stalled_nanoseconds(False) - sample_stall + held_up
    cdef double share = max(1 - stalled / (nanoseconds() - sample_ns + 1), 0)
    if wants_samples() and sample_tick >= mine.state.started:
        add_total(OP_SAMPLE, -1, 0, 0, <uint64_t>(share * (tick() - sample_tick)),
                  Place(file_number(file), line))
