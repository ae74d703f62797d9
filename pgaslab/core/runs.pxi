# Joining a job, and the start and end of each run: a cell, or a whole script.
# `runtime/runs.py` calls these in order.

def attach(size_t segment, int pe):
    """Become PE `pe` of the job whose segment is mapped at address `segment`."""
    cdef Header* header = <Header*>segment
    job.header, job.me, job.npes = header, pe, header.npes
    job.oversubscribed, job.portable = header.oversubscribed, header.portable
    job.main_thread = PyThread_get_thread_ident()
    for other in range(job.npes):
        if header.hosts[other] == header.hosts[pe]:
            job.window[other] = <char*>(segment + header.windows[other])
    job.records = records_of(pe)
    job.records.segment = segment
    exchanges.slots = <Slot*>(header + 1)
    form_predefined_teams()


def follow_shmem4py():
    """Take default sizes and the order of elements as shmem4py does, from now on."""
    job.shmem4py_rules = True


def begin_run(uint64_t run):
    """Clear what the last run left. Nobody may communicate until `start_run`."""
    cdef State* state = &job.records.state
    set_awaiting(False)
    if job.header.cancelled >= state.run:
        open_locks()
    # This run's sequence numbers start above all that an earlier run can have reached.
    job.epoch, job.phase, job.cancelled_at = run << 40, 0, 0
    free_retired_psyncs()
    memset(job.records.counters, 0, job.npes * sizeof(Counter))
    state.mismatched = state.line = 0
    state.started = state.arrived = state.ended = 0
    state.status = STATUS_RUNNING
    store_release(&state.run, run)
    wake(&link.activity)


def start_run():
    """Wait for every PE, so that the time that the code took to reach them is not measured."""
    cdef Sync announced
    describe_sync(&announced, SYNC_EXCHANGE, OP_START, &RUN.team)
    begin_sync(&announced)
    barrier(&RUN.team, OP_START, ALGORITHM_AUTO)
    job.records.state.started = tick()
    end_sync(&announced)


def end_run():
    """Complete this PE's transfers and wait for the others: the run's last barrier."""
    cdef Sync announced
    describe_sync(&announced, SYNC_BARRIER, OP_END, &RUN.team)
    begin_sync(&announced)
    implied_quiet(EVERY_CONTEXT)
    barrier(&RUN.team, OP_END, ALGORITHM_AUTO)
    end_barrier(&announced)


def stop_run(int status):
    """Publish how this PE's part in the run ended."""
    if not job.records.state.ended:
        job.records.state.ended = tick()
    # Nothing of a failed run may land in the next.
    complete()
    release_arrays()
    store_release(&job.records.state.status, status)


def run_number():
    """Give the number of the run in progress."""
    require_job()
    return job.records.state.run
