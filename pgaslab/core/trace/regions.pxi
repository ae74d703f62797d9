# The user's named regions, from `pgaslab.region`.

cdef dict region_numbers = {}


cdef int region_number(str name) except -1:
    """Publish a region's name. Those that find the table full share its last row."""
    if name not in region_numbers and len(region_numbers) >= MAX_REGIONS - 2:
        name = "(other regions)"
    cdef int number = region_numbers.get(name, 0)
    cdef bytes text
    if not number:
        number = region_numbers[name] = len(region_numbers) + 1
        text = name.encode(errors="replace")[:sizeof(job.records.regions[0]) - 1]
        memset(job.records.regions[number], 0, sizeof(job.records.regions[0]))
        memcpy(job.records.regions[number], <char*>text, len(text))
    return number


cdef uint64_t switch_region(int number) noexcept:
    """Charge the time since the last switch to the region that the PE leaves."""
    cdef uint64_t now = tick()
    if trace.region:
        find_total(OP_REGION, -1, 0, 0, Place(0, 0), trace.region).ticks += now - trace.region_start
    trace.region, trace.region_start, trace.last_total = number, now, &no_total
    return now


def enter_region(str name):
    """Count all that follows under `name`. Give the time, for `leave_region`."""
    require_job()
    cdef uint64_t start = switch_region(region_number(name))
    add_total(OP_REGION, -1, 0, calling_place(), 1, 0, 0)
    return start


def leave_region(str name, uint64_t start, str outer):
    """End the region that began at `start`, and go back to `outer`, which is "" for none."""
    cdef Place place = calling_place()
    cdef uint64_t end = switch_region(region_number(outer) if outer else 0)
    cdef int number = region_number(name)
    if trace.transfers:
        new_event(OP_REGION, -1, Address(0, 0, 0), 0, max(start, job.records.state.started), end,
                  place).region = number
        publish_event()
