# The checker as an instrument, from the start of a checked run to its end.

cdef Instrument checker


def start_checking(bint wanted):
    """Clear the last run's events, and emit this run's if `wanted`. `start_tracing` comes first."""
    global checker
    memset(&check, 0, sizeof(check))
    cdef CheckRing* ring = &job.records.check_ring
    ring.head = ring.tail = ring.sequence = 0
    text_numbers.clear()
    if wanted or marks.watching:
        refusals.on_read = emit_argument
    if wanted:
        check.active = True
        checker = Instrument(SCOPE_CALL | SCOPE_PART, SCOPE_CALL, <AccessHook><void*>check_before_access,
                             <AccessHook><void*>check_after_access, <SyncHook><void*>check_before_sync,
                             <SyncHook><void*>check_after_sync, NULL)
        add_instrument(&checker)


def end_checking(bint finished):
    """Write no more events. A forked child calls this too, since the ring has only one writer."""
    if check.active and finished:
        emit(check_event(CHECK_KIND_END, OP_END))
    check.active, refusals.on_read = False, None
    stop_watching()
    remove_instrument(&checker)
    forget_buffers()
