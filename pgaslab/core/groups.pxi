# Groups of PEs, and the exchange that every collective is made of: each member hands the others
# the call's signature and a small payload, and nobody goes on until all signatures agree.
#
# With a board, a member writes one letter that all read: a single round, so a PE that shares its
# core is scheduled once. Without one, it sends a note to each. Letters and notes alternate between
# two slots, which is enough: nobody is two exchanges ahead of a member that is still reading.
# Each host has a copy of every board, which `mail.pxi` keeps in step.

cdef struct Team:
    int start, stride, size  # the members, as PE numbers
    int rank  # the caller's number in the team
    int board  # or NO_BOARD

cdef enum:
    NO_BOARD = -1
    FIRST_FREE_BOARD = 3

cdef enum:
    BOARD_FREE, BOARD_TAKEN, BOARD_RETIRED

cdef uint8_t board_use[MAX_TEAMS]
cdef uint64_t board_sequence[MAX_TEAMS]
cdef bint board_spans[MAX_TEAMS]  # whether its team is on several hosts
cdef uint64_t notes_sent[MAX_CHANNELS]
cdef uint64_t notes_read[MAX_CHANNELS]
cdef bint notified = False  # between upc.notify and upc.wait


@cython.final
cdef class Group:
    """PEs `start`, `start + stride`, ..., `size` of them, among them the caller."""

    cdef Team team
    cdef public bint valid
    cdef public object details
    # As a context, to the checker: its number, its `records.Domain`, and whether it is CTX_NOSTORE.
    cdef uint32_t stream
    cdef public int domain
    cdef public bint nostore

    def __cinit__(self, int start=0, int stride=1, int size=0, int board=NO_BOARD,
                  uint64_t sequence=0):
        self.team = Team(start, stride, size, (me - start) // stride, board)
        self.valid, self.domain = True, DOMAIN_WORLD
        if board != NO_BOARD:
            board_use[board], board_sequence[board] = BOARD_TAKEN, sequence
            board_spans[board] = not is_direct(&self.team)

    def __dealloc__(self):
        self.retire()

    cdef void retire(self) noexcept:
        # A slow member may still be reading the last letter, so the board is not free yet.
        if self.valid and self.team.board >= FIRST_FREE_BOARD:
            board_use[self.team.board] = BOARD_RETIRED
        self.valid = False

    def dissolve(self):
        self.retire()

    @property
    def members(self):
        require_job()
        return range(self.team.start, member(&self.team, self.team.size), self.team.stride)

    def spare_boards(self):
        """Give the boards that a child could take, as bits, and a sequence number none has seen."""
        # Once all PEs have come to a split of the world, none is reading an older letter.
        cdef int also = BOARD_RETIRED if self.team.size == npes else BOARD_FREE
        cdef uint64_t highest = epoch
        cdef int board
        spare, one = 0, int(1)
        for board in range(FIRST_FREE_BOARD, MAX_TEAMS):
            highest = max(highest, board_sequence[board])
            if board_use[board] == BOARD_FREE or board_use[board] == also:
                spare |= <object>one << <object>board
        return spare, highest

    def allgather(self, int op, bytes payload, uint64_t count=0, dtype=None, int root=0):
        """Give every member's payload. All must agree on the other arguments."""
        require_job()
        cdef Team* team = &self.team
        cdef Call call = describe(team, op)
        cdef size_t room = capacity(team) - 4, at = 0, part
        cdef uint32_t length, longest = 0
        cdef char buffer[LETTER_BYTES]
        cdef const char* letter
        call.count, call.root = count, root
        if dtype is not None:
            describe_elements(&call, dtype)
        parts = [b""] * team.size
        while at == 0 or at < longest:
            part = min(max(len(payload) - <Py_ssize_t>at, 0), <Py_ssize_t>room)
            (<uint32_t*>buffer)[0] = len(payload)
            memcpy(buffer + 4, <char*>payload + at, part)
            exchange(team, &call, buffer, 4 + part)
            for rank in range(team.size):
                letter = payload_of(team, rank)
                length = (<uint32_t*>letter)[0]
                longest = max(longest, length)
                if length > at:
                    parts[rank] += letter[4:4 + min(length - at, room)]
            at += room
        return parts


cdef class TeamHandle:
    """What `shmem.Team` extends, so that compiled calls reach its group at no cost."""

    cdef public Group _group


cdef class CtxHandle:
    """The same for `shmem.Ctx`."""

    cdef public Group _group


cdef Group WORLD = Group(), SHARED = Group(), FRAME = Group()
SHARED.domain = DOMAIN_SHARED
#: All PEs; those that share the caller's memory; and all PEs again, for a run's start and end.
world_group, shared_group, frame_group = WORLD, SHARED, FRAME


cdef void form_first_groups() noexcept:
    WORLD.team, FRAME.team = Team(0, 1, npes, me, 0), Team(0, 1, npes, me, 1)
    # PEs are numbered so that those of a host are evenly spaced.
    cdef int first = next_neighbour(&WORLD.team, 0), size = 0, pe
    cdef int stride = next_neighbour(&WORLD.team, first + 1) - first
    for pe in range(npes):
        size += window[pe] != NULL
    SHARED.team = Team(first, stride if size > 1 else 1, size, (me - first) // stride, 2)
    board_spans[0] = board_spans[1] = size < npes


cdef void release_retired_boards() noexcept:
    for board in range(MAX_TEAMS):
        if board_use[board] == BOARD_RETIRED:
            board_use[board] = BOARD_FREE


cdef inline int member(Team* team, int rank) noexcept nogil:
    return team.start + rank * team.stride


cdef inline uint32_t role_in(Team* team, bint is_root=False) noexcept nogil:
    """The `width` of a collective's event: see `records.EVENT`."""
    if team.size == npes:
        return is_root
    return (is_root | <uint32_t>team.start << 1 | <uint32_t>(team.stride & 511) << 13
            | <uint32_t>team.size << 22)


cdef bint is_direct(Team* team) noexcept nogil:
    cdef int rank
    for rank in range(team.size if SHARED.team.size < npes else 0):
        if window[member(team, rank)] == NULL:
            return False
    return True


cdef inline size_t capacity(Team* team) noexcept nogil:
    """The largest payload of an exchange."""
    return LETTER_BYTES if team.board != NO_BOARD else sizeof(mine.notes[0].payload)


cdef inline Call describe(Team* team, int op) noexcept nogil:
    cdef Call call
    memset(&call, 0, sizeof(call))
    call.op, call.peer = op, -1
    if team != NULL:
        call.team_start, call.team_stride, call.team_size = team.start, team.stride, team.size
    return call


cdef inline void describe_elements(Call* call, cnp.dtype dtype) noexcept:
    call.kind, call.itemsize = dtype.kind, dtype.itemsize


cdef inline void sign(Call* call) noexcept nogil:
    """Hash all that the members must agree on."""
    call.signature = (
        (call.op | call.reduction << 8 | call.algorithm << 16 | call.kind << 24
         | <uint64_t>call.root << 32) * 0x9E3779B97F4A7C15ULL
        + call.count * 0xC2B2AE3D27D4EB4FULL
        + call.value * 0xD6E8FEB86659FD93ULL
        + call.itemsize * 0xA0761D6478BD642FULL
        + (call.team_start | call.team_size << 16 | <uint64_t>call.team_stride << 32)
        * 0xE7037ED1A0B428DBULL
    )


cdef inline Letter* letter_of(Team* team, int rank, int ahead=0) noexcept nogil:
    cdef size_t row = 2 * team.board + ((board_sequence[team.board] + ahead) & 1)
    return &boards[row * npes + member(team, rank)]


cdef inline int first_channel(Team* team) noexcept nogil:
    """A PE's channel is this plus its number. Each board has its own, for threads' sake."""
    return (team.board + 1) % (MAX_CHANNELS // npes) * npes


cdef inline Note* note_from(int channel) noexcept nogil:
    return &mine.notes[2 * channel + (notes_read[channel] & 1)]


cdef inline const char* payload_of(Team* team, int rank) noexcept nogil:
    """A member's payload in the last exchange. It stays until the caller's next one."""
    if team.board != NO_BOARD:
        return <char*>letter_of(team, rank).payload
    return <char*>note_from(member(team, rank)).payload


cdef inline uint64_t advance(uint64_t* sequence) noexcept nogil:
    sequence[0] = max(sequence[0], epoch) + 1
    return sequence[0]


cdef int send_note(int pe, uint64_t signature, const void* payload, size_t nbytes,
                   int first=0) except -1 nogil:
    cdef Note note
    note.sequence, note.signature = advance(&notes_sent[first + pe]), signature
    memcpy(note.payload, payload, nbytes)
    cdef size_t offset = <char*>&mine.notes[2 * (first + me) + (note.sequence & 1)] - <char*>mine
    if window[pe] == NULL and not emulating:
        mail_note(pe, offset, &note, nbytes)
        return 0
    put_bytes(pe, offset + 8, <char*>&note.signature, 8 + nbytes, True)
    if window[pe] == NULL:
        return update(WORD_SWAP, pe, offset, 8, note.sequence, 0, NULL)
    exchange_word(<uint64_t*>(window[pe] + offset), note.sequence)
    ring(&(<Records*>window[pe]).bell)
    return 0


cdef struct Meeting:
    Team* team
    uint64_t signature
    int next, end  # the ranks that have yet to be heard from


cdef bint all_agree(void* argument) noexcept nogil:
    cdef Meeting* meeting = <Meeting*>argument
    cdef Team* team = meeting.team
    cdef Note* note
    cdef uint64_t due
    cdef int rank
    for rank in range(meeting.next, meeting.end):
        if team.board != NO_BOARD:
            note, due = <Note*>letter_of(team, rank), board_sequence[team.board]
        else:
            note, due = note_from(member(team, rank)), notes_read[member(team, rank)]
        if load_acquire(&note.sequence) < due:
            continue
        if note.signature != meeting.signature:
            # The wait never ends: the host sees this, tells the user and cancels the run.
            mine.state.mismatched = True
        elif rank == meeting.next:
            meeting.next += 1
    return meeting.next == meeting.end


cdef int await_note(int channel, Call* call) except -1 nogil:
    cdef Team sender = Team(channel, 1, 1, 0, NO_BOARD)
    cdef Meeting meeting = Meeting(&sender, call.signature, 0, 1)
    advance(&notes_read[channel])
    return wait(all_agree, &meeting, &mine.bell, call)


cdef int refuse_before_wait(int op) except -1 with gil:
    raise refusals.before_wait(op)


cdef inline int post(Team* team, Call* call, const void* payload, size_t nbytes) except -1 nogil:
    """The first half of an exchange: hand the members the caller's signature and payload."""
    cdef int rank
    if rarely(notified):
        return refuse_before_wait(call.op)
    sign(call)
    if team.board == NO_BOARD:
        for rank in range(team.size):
            advance(&notes_read[member(team, rank)])
            send_note(member(team, (team.rank + 1 + rank) % team.size), call.signature,
                      payload, nbytes)
        return 0
    cdef uint64_t sequence = advance(&board_sequence[team.board])
    cdef Letter* letter = letter_of(team, team.rank)
    if nbytes:
        copy_small(<char*>letter.payload, <const char*>payload, nbytes)
    letter.signature = call.signature
    if rarely(board_spans[team.board]):
        return post_across_hosts(team, call, sequence, nbytes)
    store_release(&letter.sequence, sequence)
    return 0


cdef int post_across_hosts(Team* team, Call* call, uint64_t sequence,
                           size_t nbytes) except -1 nogil:
    if emulating:
        delay_letter(nbytes)
    mine.letter_bytes[2 * team.board + (sequence & 1)] = nbytes
    store_release(&letter_of(team, team.rank).sequence, sequence)
    return 0 if emulating else forward_letters(team, call)


cdef inline int await_posts(Team* team, Call* call) except -1 nogil:
    """The second half: wait until every member has posted the same signature."""
    cdef Meeting meeting = Meeting(team, call.signature, 0, team.size)
    if team.board == NO_BOARD:
        return wait(all_agree, &meeting, &mine.bell, call)
    wait(all_agree, &meeting, &header.bells[team.board], call)
    # Nobody reads the caller's other letter any more. Taking its cache line back now, while the
    # caller works, saves the next exchange one of its two trips between cores.
    claim_line(letter_of(team, team.rank, 1))
    ring(&header.bells[team.board])
    return 0


cdef inline int exchange(Team* team, Call* call, const void* payload, size_t nbytes) except -1 nogil:
    post(team, call, payload, nbytes)
    return await_posts(team, call)


cdef inline int meet(Team* team, int op) except -1 nogil:
    cdef Call call = describe(team, op)
    return exchange(team, &call, NULL, 0)
