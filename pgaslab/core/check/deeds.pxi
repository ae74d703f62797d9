# The checker's ring. In a checked run a PE writes a deed for each access and each synchronisation,
# and waits when the ring is full, so that none is lost. Everything here runs under the GIL.

from posix.unistd cimport usleep

cdef struct Check:
    bint active
    bint other_threads_seen
    int layouts_told
    # Within a UPC collective: what its flags make of every access. Otherwise 0.
    int joint_traits, joint_op
    uint64_t turn_held
    uint32_t files_at_last_deed
    uint16_t file_texts[MAX_FILES]

cdef Check check
cdef dict text_numbers = {}


def checking():
    """Tell whether a checked run is under way."""
    return check.active


cdef inline void tell(Deed deed) noexcept:
    cdef Deeds* deeds = &job.records.deeds
    while rarely(deeds.head - load_acquire(&deeds.tail) >= RING_DEEDS):
        # A cancelled run has no last deed, which tells the checker that some are missing.
        if run_is_cancelled():
            return
        with nogil:
            usleep(100)
    deeds.ring[deeds.head % RING_DEEDS] = deed
    store_release(&deeds.head, deeds.head + 1)


cdef uint16_t text_number(str text) noexcept:
    """Number a text, from 1, and send it the first time. 0 stands for those that do not fit."""
    number = text_numbers.get(text)
    if number is not None:
        return number
    if len(text_numbers) >= UINT16_MAX:
        return 0
    cdef bytes data = text.encode(errors="replace")[:2000]
    cdef Deed deed
    cdef Py_ssize_t at
    memset(&deed, 0, sizeof(deed))
    deed.act = ACT_TEXT
    deed.file = text_numbers[text] = len(text_numbers) + 1
    for at in range(0, len(data), DEED_TEXT):
        deed.line = min(len(data) - at, DEED_TEXT)
        memcpy(&deed, <char*>data + at, deed.line)
        tell(deed)
    return deed.file


cdef Deed deed_of(int act, int op, int traits=0, int peer=-1) noexcept:
    """Begin a deed at the user's line."""
    cdef Place place = calling_place()
    cdef Deed deed
    memset(&deed, 0, sizeof(deed))
    if rarely(check.files_at_last_deed != job.records.state.files):
        # A file's number may have passed to another.
        check.files_at_last_deed = job.records.state.files
        memset(check.file_texts, 0, sizeof(check.file_texts))
    if place.line and rarely(check.file_texts[place.file] == 0):
        check.file_texts[place.file] = text_number(job.records.files[place.file].decode(errors="replace"))
    if rarely(not on_main_thread()) and not check.other_threads_seen:
        check.other_threads_seen = True
        tell_miss("a second thread is at work here, and a PE's threads are taken to be one")
    deed.act, deed.op, deed.traits, deed.peer, deed.phase = act, op, traits, peer, job.phase
    deed.file, deed.line = check.file_texts[place.file] if place.line else 0, place.line
    deed.count = 1
    return deed


cdef void tell_miss(str reason) noexcept:
    cdef Deed deed = deed_of(ACT_MISS, OP_NONE)
    deed.stream = text_number(reason)
    tell(deed)


# The checker must meet the atomics and locks of one heap in the order in which they happened. So
# each takes its turn: a count in that heap's records, whose low bit is a lock.

cdef inline size_t turn_offset() noexcept:
    return <char*>&job.records.deeds.turn - <char*>job.records


cdef int take_turn(int pe) except -1:
    """Keep the other PEs' atomics off a PE's heap, until `end_turn`."""
    cdef uint64_t old
    while True:
        old = fetch_word(WORD_OP_OR, pe, turn_offset(), 8, 1)
        if not old & 1:
            check.turn_held = old >> 1
            return 0
        if run_is_cancelled():
            raise_cancelled()
        with nogil:
            sched_yield()


cdef inline void tell_in_turn(Deed deed) noexcept:
    check.turn_held += 1
    deed.turn = check.turn_held
    tell(deed)


cdef int end_turn(int pe) except -1:
    fetch_word(WORD_OP_SWAP, pe, turn_offset(), 8, check.turn_held << 1)
    return 0


cdef int tell_at_a_turn(Deed deed) except -1:
    take_turn(deed.peer)
    tell_in_turn(deed)
    return end_turn(deed.peer)
