# This PE's place in its job, and the start and end of each run.

cdef Header* header
cdef Letter* boards
cdef Records* mine
cdef char* window[MAX_PES]  # each PE's window; NULL if only the transport reaches it
cdef int me = 0, npes = 0
cdef bint tracing, crowded, portable
cdef bint stepping
cdef unsigned long main_thread
# Sequence numbers start afresh from here in each run, so a failed run leaves none to repair.
cdef uint64_t epoch

cdef object runtime = None
cdef object transport = None
cdef bint has_transport = False, emulating = False, atomics_by_transport = False


def serve(hooks):
    """Name the runtime: an object with `start()`, `alone()` and `stuck()`."""
    global runtime
    runtime = hooks


cdef inline int require_job() except -1:
    if rarely(npes == 0):
        runtime.start()
    return 0


def attach(size_t segment, int pe):
    """Become PE `pe` of the job whose segment is mapped at address `segment`."""
    global header, boards, mine, me, npes, crowded, portable, main_thread, emulating
    header = <Header*>segment
    boards = <Letter*>(header + 1)
    me, npes = pe, header.npes
    crowded, portable = header.crowded, header.portable
    main_thread = PyThread_get_thread_ident()
    watch_stalls()
    for other in range(npes):
        if header.hosts[other] == header.hosts[me]:
            window[other] = <char*>(segment + header.windows[other])
    mine = <Records*>window[me]
    mine.segment = segment
    emulating = header.emulated
    if emulating:
        use_transport(Emulator())
        start_progress(land_flights)
    form_first_groups()


def use_transport(new):
    """Reach the PEs of other hosts through `new`, whose methods `remote.pxi` lists."""
    global transport, has_transport
    transport, has_transport = new, True


def begin_run(uint64_t run, bint trace, bint check=False):
    """Clear the last run's records and leftovers. Nobody may communicate until `start_run`."""
    global tracing, epoch, cancelled_at, interrupt_pending, notified
    interrupt_pending = notified = False
    if header.cancelled >= mine.state.run:
        open_locks()
    tracing, epoch, cancelled_at = trace, run << 40, 0
    clear_records()
    begin_checking(check)
    release_retired_boards()
    mine.state.traced = trace
    mine.state.mismatched = mine.state.line = 0
    mine.state.started = mine.state.arrived = mine.state.ended = 0
    mine.state.status = STATUS_RUNNING
    store_release(&mine.state.run, run)
    ring(&progress_bell)


def start_run():
    """Wait for every PE, so that the time that the code took to reach them is not measured."""
    global phase_start, stepping
    stepping = header.stepped == mine.state.run
    meet(&FRAME.team, OP_START)
    mine.state.started = phase_start = tick()
    take_stall(phase_start)
    start_regions()


def end_run():
    """Complete this PE's transfers and wait for the others: the run's last barrier."""
    cdef uint64_t start = tick()
    cdef Place nowhere = Place(0, 0)
    complete_held()
    complete()
    meet(&FRAME.team, OP_END)
    record_barrier(OP_END, start, nowhere)


def stop_run(int status):
    """Publish how this PE's part in the run ended."""
    if not mine.state.ended:
        mine.state.ended = tick()
    end_checking(status == STATUS_FINISHED)
    # Nothing of a failed run may land in the next.
    end_shaking()
    complete()
    store_release(&mine.state.status, status)


def my_pe():
    """Return the number of the calling PE, from 0."""
    require_job()
    return me


def n_pes():
    """Return the number of PEs in the job."""
    require_job()
    return npes


def pcontrol(level=1):
    """Stop tracing transfers (level 0), or resume it in a traced run (any other level)."""
    global tracing
    require_job()
    tracing = integer(level, "level") != 0 and mine.state.traced
