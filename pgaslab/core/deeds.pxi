# The checker's ring. In a checked run a PE writes a deed for each access and each synchronisation,
# and waits when the ring is full, so that none is lost. Everything here runs under the GIL.

from posix.unistd cimport usleep

cdef bint under_check = False
cdef dict text_numbers = {}
cdef uint16_t file_texts[MAX_FILES]
cdef uint32_t files_at_last_deed
cdef bint other_threads_seen
cdef uint64_t turn_held


cdef void begin_checking(bint check) noexcept:
    global under_check, other_threads_seen, joint_traits, copy_stream, express_pes, layouts_told
    under_check, other_threads_seen, joint_traits, layouts_told = check, False, 0, 0
    copy_stream, express_pes = UPC_STREAM, 0 if check else npes
    mine.deeds.head = mine.deeds.tail = mine.deeds.turn = 0
    refusals.on_read = see_argument if check else None
    text_numbers.clear()
    memset(file_texts, 0, sizeof(file_texts))
    forget_buffers()


cpdef void end_checking(bint finished) noexcept:
    """Write no more deeds. A forked child calls this too, since the ring has only one writer."""
    global under_check
    if under_check and finished:
        tell(deed_of(ACT_END, OP_END))
    under_check, refusals.on_read = False, None
    forget_buffers()


def checking():
    """Tell whether a checked run is under way."""
    return under_check


cdef inline void tell(Deed deed) noexcept:
    cdef Deeds* deeds = &mine.deeds
    while rarely(deeds.head - load_acquire(&deeds.tail) >= RING_DEEDS):
        # A cancelled run has no last deed, which tells the checker that some are missing.
        if load_acquire(&header.cancelled) == mine.state.run:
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
    global files_at_last_deed, other_threads_seen
    cdef Place place = here()
    cdef Deed deed
    memset(&deed, 0, sizeof(deed))
    if rarely(files_at_last_deed != mine.state.files):
        # A file's number may have passed to another.
        files_at_last_deed = mine.state.files
        memset(file_texts, 0, sizeof(file_texts))
    if place.line and rarely(file_texts[place.file] == 0):
        file_texts[place.file] = text_number(mine.files[place.file].decode(errors="replace"))
    if rarely(PyThread_get_thread_ident() != main_thread) and not other_threads_seen:
        other_threads_seen = True
        miss("a second thread is at work here, and a PE's threads are taken to be one")
    deed.act, deed.op, deed.traits, deed.peer, deed.phase = act, op, traits, peer, phase
    deed.file, deed.line = file_texts[place.file] if place.line else 0, place.line
    deed.count = 1
    return deed


def miss(str reason not None, array=None):
    """Say that the checker cannot see what happens here. `array` may have been written."""
    if not under_check:
        return
    cdef Deed deed = deed_of(ACT_MISS, OP_NONE)
    deed.stream = text_number(reason)
    tell(deed)
    if cnp.PyArray_Check(array):
        see_local(deed_of(ACT_WRITTEN, OP_NONE), array)


# The checker must meet the atomics and locks of one heap in the order in which they happened. So
# each takes its turn: a count in that heap's records, whose low bit is a lock.

cdef inline size_t turn_offset() noexcept:
    return <char*>&mine.deeds.turn - <char*>mine


cpdef int take_turn(int pe) except -1:
    """Keep the other PEs' atomics off a PE's heap, until `end_turn`."""
    global turn_held
    cdef uint64_t old
    while True:
        update(WORD_OR, pe, turn_offset(), 8, 1, 0, &old)
        if not old & 1:
            turn_held = old >> 1
            return 0
        if load_acquire(&header.cancelled) == mine.state.run:
            cancel()
        with nogil:
            sched_yield()


cdef inline void tell_in_turn(Deed deed) noexcept:
    global turn_held
    turn_held += 1
    deed.turn = turn_held
    tell(deed)


cpdef int end_turn(int pe) except -1:
    cdef uint64_t old
    return update(WORD_SWAP, pe, turn_offset(), 8, turn_held << 1, 0, &old)


cdef int tell_at_a_turn(Deed deed) except -1:
    take_turn(deed.peer)
    tell_in_turn(deed)
    return end_turn(deed.peer)
