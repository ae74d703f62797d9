# This PE's place in its job: the state that all of the runtime shares.
#
# The PEs of a host map one segment. In it each has a *window*: its records, then its heap. An
# object is symmetric because it lies at the same offset in every PE's window.

cdef struct Job:
    int me, npes
    Header* header
    Records* records  # at the start of this PE's window
    bint oversubscribed  # the host has more PEs than cores
    bint portable  # no futexes: sleepers poll
    bint shmem4py_rules  # sizes and element order are shmem4py's, not NumPy's
    unsigned long main_thread
    uint64_t epoch  # this run's sequence numbers start here, so a failed run leaves none to repair
    uint32_t phase  # how many barriers of all PEs this run has passed
    uint64_t cancelled_at
    bint abandoned  # this PE is to stop as if the run were cancelled: a thread of its has failed
    bint forked  # this process is only a child of the PE
    char* window[MAX_PES]  # each PE's window, or NULL if only the transport reaches it

cdef enum:
    CLEAN_UP_NS = 400_000_000

cdef Job job
cdef object runtime = None


def set_runtime(hooks):
    """Name the Python half of the runtime: `Hooks` in `runtime/startup.py`."""
    global runtime
    runtime = hooks


cdef inline int require_job() except -1:
    if rarely(job.npes == 0):
        runtime.start()
    return 0


def my_pe():
    """Return the number of the calling PE, from 0."""
    require_job()
    return job.me


def n_pes():
    """Return the number of PEs in the job."""
    require_job()
    return job.npes


cdef inline bint is_mapped(int pe) noexcept nogil:
    """Whether loads and stores reach a PE's window."""
    return job.window[pe] != NULL


cdef inline Records* records_of(int pe) noexcept nogil:
    return <Records*>job.window[pe]


cdef inline char* local_address(size_t offset) noexcept nogil:
    return <char*>job.records + offset


cdef inline size_t offset_of(const void* address) noexcept nogil:
    return <const char*>address - <char*>job.records


cdef inline bint on_main_thread() noexcept nogil:
    return PyThread_get_thread_ident() == job.main_thread


cdef inline void wake(Futex* futex) noexcept nogil:
    # No fence comes before this load, so a sleeper can be missed. Its sleep has a time limit.
    if rarely(load_acquire(&futex.has_sleepers)) and exchange_word(&futex.has_sleepers, 0):
        add_word(&futex.wakes, 1)
        if not job.portable:
            futex_wake(&futex.wakes)


cdef inline uint32_t prepare_to_sleep(Futex* futex) noexcept nogil:
    """Ask to be woken. The caller then tests its condition, and gives the result to `sleep_on`."""
    cdef uint32_t wakes = load_acquire(&futex.wakes)
    exchange_word(&futex.has_sleepers, 1)
    return wakes


cdef inline void sleep_on(Futex* futex, uint32_t wakes, uint64_t ns) noexcept nogil:
    futex_wait(&futex.wakes, wakes, ns, job.portable)


cdef inline void sleep_for(uint64_t ns) noexcept nogil:
    futex_wait(NULL, 0, ns, True)


cdef inline void yield_if_oversubscribed() noexcept:
    """Call after a failed test: the PE that would make it pass may be waiting for this core."""
    if job.oversubscribed:
        with nogil:
            sched_yield()


# The supervisor ends a run early by writing the run's number in the header.

cdef inline bint run_is_cancelled() noexcept nogil:
    return load_acquire(&job.header.cancelled) == job.records.state.run or job.abandoned


cdef inline void abandon_run(bint abandoned) noexcept nogil:
    job.abandoned = abandoned


cdef inline void note_cancellation() noexcept nogil:
    job.cancelled_at = nanoseconds()


cdef int raise_cancelled() except -1 with gil:
    note_cancellation()
    raise Cancelled


def interrupt():
    """Raise `Cancelled` in a cancelled run, unless the code is cleaning up after the last one."""
    if run_is_cancelled() and nanoseconds() - job.cancelled_at > CLEAN_UP_NS:
        raise_cancelled()


# For the processes that watch a job, which map its segment but are not PEs.

def wake_at(size_t address):
    """Wake whoever sleeps on the futex at `address`."""
    wake(<Futex*>address)


def atomic_at(int how, size_t address, int width, uint64_t operand, uint64_t condition):
    """Do the `records.WordOp` `how` on the word at `address`, and return its old bits."""
    return update_word(how, <void*>address, width, operand, condition)
