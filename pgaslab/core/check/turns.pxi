# In a shaken run on one host, only the PE that has the *turn* runs. This instrument tells the shaker
# of each step at which the turn may pass, and `transport/turns.py` chooses who gets it.
#
# `turn` in the header is that PE's number plus one, or 0 once the PEs have stopped taking turns.

from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory

cdef enum:
    PORTABLE_TURN_SLEEP_NS = 100_000
    # One call may move millions of elements. After this many parts in a row, one in that many is a step.
    EAGER_PARTS = 2048
    PARTS_IN_A_STEP = 251

cdef object turn_taker = None  # the shaker, from the run's start barrier on
cdef Instrument turn_instrument
cdef bint in_compiled_spin = False
cdef uint64_t parts_in_a_row = 0


@cython.final
cdef class WaitCondition:
    """Tells, when it is called, whether a wait is over."""

    cdef Condition ready
    cdef void* argument

    def __call__(self):
        return self.ready(self.argument)


cdef inline uint64_t calling_line() noexcept:
    cdef Place place = calling_place()
    return <uint64_t>place.file << 32 | place.line


cdef inline Records* records_on_host(int pe) noexcept nogil:
    """Unlike `records_of`, this reaches the other PEs of an emulated job."""
    return <Records*>(<char*>job.header + job.header.windows[pe])


cdef bint takes_turns() noexcept:
    if turn_taker is None or not load_acquire(&job.header.turn):
        return False
    if not on_main_thread():
        end_turns()
    return on_main_thread()


cdef int step_in_turn() except -1 with gil:
    if takes_turns() and not in_compiled_spin:
        turn_taker.step(calling_line())
    return 0


cdef int step_at_access(Access* access) except -1 nogil:
    global parts_in_a_row
    parts_in_a_row = parts_in_a_row + 1 if access.scope == SCOPE_PART else 0
    if parts_in_a_row > EAGER_PARTS and parts_in_a_row % PARTS_IN_A_STEP:
        return 0
    return step_in_turn()


cdef int step_at_sync(Sync* sync) except -1 nogil:
    global parts_in_a_row
    parts_in_a_row = 0
    return step_in_turn()


cdef int wait_in_turn(Condition ready, void* argument, Call* call, uint64_t arrived) except -1 with gil:
    if not takes_turns():
        return 0
    cdef WaitCondition condition = WaitCondition.__new__(WaitCondition)
    condition.ready, condition.argument = ready, argument
    # No poll is counted here, so this shows where the PE is and can prove no deadlock.
    publish_wait(call, arrived)
    try:
        return turn_taker.wait(condition)
    finally:
        retract_wait()


cdef int spin_in_turn() except -1 with gil:
    """Make one pass of a compiled loop that only tests a flag. Give 0 if no turns are taken."""
    global in_compiled_spin
    if not takes_turns():
        return 0
    # The turn may have passed since the first test, so only a later one shows that the PE is stuck.
    if in_compiled_spin:
        turn_taker.idle()
    else:
        turn_taker.step(0)
    in_compiled_spin = True
    return 1


cdef inline void end_spin_in_turn() noexcept nogil:
    global in_compiled_spin
    in_compiled_spin = False


def turn_records():
    """Give the header's `turn` and `ticks`, its `idle_at` and its `claims`, as arrays of words."""
    cdef Header* header = job.header
    return words_at(&header.turn, 2), words_at(header.idle_at, job.npes), words_at(header.claims, job.npes)


cdef object words_at(uint64_t* first, int count):
    return PyMemoryView_FromMemory(<char*>first, 8 * count, PyBUF_WRITE).cast("Q")


def listen_for_steps(shaker):
    """Tell `shaker` of every step and wait from now on. With None, tell nobody."""
    global turn_taker, turn_instrument, parts_in_a_row
    turn_taker, parts_in_a_row = shaker, 0
    end_spin_in_turn()
    if shaker is None:
        set_turn_waiter(NULL)
        remove_instrument(&turn_instrument)
        return
    set_turn_waiter(<TurnWaiter><void*>wait_in_turn)
    turn_instrument = Instrument(SCOPE_CALL | SCOPE_PART, SCOPE_CALL, step_at_access, NULL, step_at_sync,
                                 step_at_sync, NULL)
    # It comes first, since the turn must not pass while the checker holds a heap's sequence.
    add_instrument(&turn_instrument)
    put_instrument_first(&turn_instrument)


def give_turn(int pe):
    """Pass the turn on, unless the turns have ended."""
    complete()
    update_word(WORD_OP_COMPARE_SWAP, &job.header.turn, 8, pe + 1, job.me + 1)
    wake(&records_on_host(pe).futex)


cpdef void end_turns() noexcept nogil:
    """Let every PE run freely, for the rest of the run."""
    cdef int pe
    exchange_word(&job.header.turn, 0)
    for pe in range(job.npes):
        wake(&records_on_host(pe).futex)


def await_turn(double seconds):
    """Sleep until this PE may run, or for `seconds`. Tell whether it may."""
    cdef uint64_t until = nanoseconds() + <uint64_t>(seconds * 1e9), turn
    cdef uint32_t wakes
    cdef bint may_run = False
    with nogil:
        while not may_run and nanoseconds() < until:
            wakes = prepare_to_sleep(&job.records.futex)
            if run_is_cancelled():
                end_turns()
            turn = load_acquire(&job.header.turn)
            may_run = turn == 0 or turn == <uint64_t>job.me + 1
            if not may_run:
                sleep_on(&job.records.futex, wakes,
                         <uint64_t>PORTABLE_TURN_SLEEP_NS if job.portable else <uint64_t>LONGEST_SLEEP_NS)
    return may_run


def ask_about(int pe):
    """Give a PE's process id, and whether it was importing or compiling when it was last asked."""
    cdef Records* theirs = records_on_host(pe)
    add_word(&theirs.state.asked, 1)
    wake(&theirs.sampler_futex)
    return theirs.state.pid, theirs.state.deferring != 0


def spans_hosts():
    """Tell whether some PE's records are out of this one's sight."""
    return not all([job.header.windows[pe] for pe in range(job.npes)])
