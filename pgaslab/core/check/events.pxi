# The checker's ring. In a checked run a PE writes an event for each access and each synchronisation,
# and waits when the ring is full, so that none is lost. Everything here runs under the GIL.

from posix.unistd cimport usleep

cdef struct Check:
    bint active
    bint other_threads_seen
    int layouts_sent
    # The UPC collective under way, or OP_NONE, and the flags that it gives every access.
    int collective_op, collective_flags
    uint64_t sequence  # the last number taken, while this PE holds a heap's sequence
    uint32_t files_seen
    # Unless NULL, it emits the plain accesses of C that come before the next event.
    void (*emit_gathered)() noexcept nogil
    uint16_t file_texts[MAX_FILES]

cdef Check check
cdef dict text_numbers = {}


def checking():
    """Tell whether a checked run is under way."""
    return check.active


cdef inline void emit(CheckEvent event) noexcept:
    cdef CheckRing* ring = &job.records.check_ring
    while rarely(ring.head - load_acquire(&ring.tail) >= RING_CHECK_EVENTS):
        # A cancelled run has no last event, which tells the checker that some are missing.
        if run_is_cancelled():
            return
        with nogil:
            usleep(100)
    ring.events[ring.head % RING_CHECK_EVENTS] = event
    store_release(&ring.head, ring.head + 1)


cdef uint16_t text_number(str text) noexcept:
    """Number a text, from 1, and send it the first time. 0 stands for those that do not fit."""
    number = text_numbers.get(text)
    if number is not None:
        return number
    if len(text_numbers) >= UINT16_MAX:
        return 0
    cdef bytes data = text.encode(errors="replace")[:2000]
    cdef CheckEvent event
    cdef CheckText* piece = <CheckText*>&event
    cdef size_t at
    piece.kind = CHECK_KIND_TEXT
    piece.number = text_numbers[text] = len(text_numbers) + 1
    for at in range(0, len(data), sizeof(piece.data)):
        piece.length = min(len(data) - at, sizeof(piece.data))
        memcpy(piece.data, <char*>data + at, piece.length)
        emit(event)
    return piece.number


cdef inline void emit_gathered_first() noexcept:
    if rarely(check.emit_gathered != NULL) and on_main_thread():
        check.emit_gathered()


cdef CheckEvent check_event(int kind, int op, int flags=0, int pe=-1) noexcept:
    """Begin an event at the user's line."""
    emit_gathered_first()
    cdef Place place = calling_place()
    cdef CheckEvent event
    memset(&event, 0, sizeof(event))
    if rarely(check.files_seen != job.records.state.files):
        # A file's number may have passed to another.
        check.files_seen = job.records.state.files
        memset(check.file_texts, 0, sizeof(check.file_texts))
    if place.line and rarely(check.file_texts[place.file] == 0):
        name = job.records.files[place.file].decode(errors="replace")
        check.file_texts[place.file] = text_number(name)
    if rarely(not on_main_thread()) and not check.other_threads_seen:
        check.other_threads_seen = True
        emit_miss("a second thread is at work here, and the checker follows only one")
    event.kind, event.op, event.flags, event.pe, event.phase = kind, op, flags, pe, job.phase
    event.file, event.line = check.file_texts[place.file] if place.line else 0, place.line
    event.count = 1
    return event


cdef void emit_miss(str reason, uint32_t allocation=0) noexcept:
    """With an `allocation`, it matters only if the PEs communicate through that."""
    cdef CheckEvent event = check_event(CHECK_KIND_MISS, OP_NONE)
    event.text, event.allocation = text_number(reason), allocation
    emit(event)


# The detector must replay the atomics and locks of one heap in the order in which they happened. So
# each takes a sequence number from a counter in that heap's records, whose low bit is a lock.

cdef inline size_t sequence_offset() noexcept:
    return <char*>&job.records.check_ring.sequence - <char*>job.records


cdef int lock_sequence(int pe) except -1:
    """Keep the other PEs' atomics off a PE's heap, until `unlock_sequence`."""
    cdef uint64_t old
    while True:
        old = fetch_word(WORD_OP_OR, pe, sequence_offset(), 8, 1)
        if not old & 1:
            check.sequence = old >> 1
            return 0
        if run_is_cancelled():
            raise_cancelled()
        with nogil:
            poll_transport()
            sched_yield()


cdef inline void emit_numbered(CheckEvent event) noexcept:
    check.sequence += 1
    event.sequence = check.sequence
    emit(event)


cdef int unlock_sequence(int pe) except -1:
    fetch_word(WORD_OP_SWAP, pe, sequence_offset(), 8, check.sequence << 1)
    return 0


cdef int emit_in_sequence(CheckEvent event) except -1:
    lock_sequence(event.pe)
    emit_numbered(event)
    return unlock_sequence(event.pe)
