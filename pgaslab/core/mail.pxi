# Letters, notes and parcels for PEs on other hosts. They go as MPI messages, since a one-sided put
# would need a second trip to say that it was whole. Whoever polls at the other end copies each to
# where a neighbour would have written it.
#
# The core is built without MPI. It is handed the addresses of three functions, and MPI's handles.

ctypedef int (*MpiSend)(const void*, int, uintptr_t, int, int, uintptr_t) noexcept nogil
ctypedef int (*MpiImprobe)(int, int, uintptr_t, int* found, void* message, void* status) noexcept nogil
ctypedef int (*MpiMrecv)(void*, int, uintptr_t, void* message, void* status) noexcept nogil

cdef enum:
    # With MPI's header, under 8 KiB: over TCP, that is sent without waiting for the receiver.
    BAG_BYTES = 8064
    # In place of a board: plain bytes for the receiver's window, with no sequence or signature.
    PARCEL_POST = -2
    AWAKE_NS = 5_000_000
    AWAKE_NS_PER_BYTE = 4
    LONGEST_AWAKE_NS = 1_000_000_000

cdef struct Label:
    uint64_t offset  # of the letter from the first board, or of the note in the receiver's window
    int board
    uint32_t nbytes  # of the payload

cdef struct Bag:
    uint64_t awake_ns  # for how long the receiver should expect one-sided operations
    uint64_t used
    char items[BAG_BYTES]  # each a label, a sequence number, a signature and a padded payload

cdef struct PostOffice:
    MpiSend send
    MpiImprobe probe
    MpiMrecv receive
    uintptr_t comm, byte
    int any_source

cdef PostOffice office
cdef Bag inbox
cdef uint32_t sorting_mail = False
cdef uint64_t nudged_until[MAX_PES]


def open_post_office(size_t send, size_t probe, size_t receive, uintptr_t comm, uintptr_t byte,
                     int any_source):
    """Start polling MPI. Ranks in `comm` are PE numbers."""
    global office, atomics_by_transport
    office = PostOffice(<MpiSend>send, <MpiImprobe>probe, <MpiMrecv>receive, comm, byte, any_source)
    # The CPU's atomics and MPI's do not exclude each other.
    atomics_by_transport = True
    start_progress(sort_mail)


cdef inline size_t item_bytes(size_t payload) noexcept nogil:
    return sizeof(Label) + 16 + (payload + 7) // 8 * 8


cdef inline void pack(Bag* bag, Label label, const void* note) noexcept nogil:
    memcpy(bag.items + bag.used, &label, sizeof(Label))
    memcpy(bag.items + bag.used + sizeof(Label), note, 16 + label.nbytes)
    bag.used += item_bytes(label.nbytes)


cdef void send_bag(Bag* bag, int pe) noexcept nogil:
    if bag.used:
        bag.awake_ns = 0
        add_word(&mine.state.posted, 1)
    office.send(bag, 16 + bag.used, office.byte, pe, 0, office.comm)


cdef void unpack(Label* label) noexcept nogil:
    if label.board == PARCEL_POST:
        memcpy(<char*>mine + label.offset, label + 1, label.nbytes)
        return
    cdef Note* note = <Note*>(label + 1)
    cdef Note* slot = <Note*>((<char*>mine if label.board == NO_BOARD else <char*>boards)
                              + label.offset)
    # What a cancelled run sent may come after its successor, by another way.
    if note.sequence > slot.sequence:
        memcpy(&slot.signature, &note.signature, 8 + label.nbytes)
        store_release(&slot.sequence, note.sequence)
        complete_stores()
        ring(&mine.bell if label.board == NO_BOARD else &header.bells[label.board])


cdef void sort_mail() noexcept nogil:
    """Let MPI make progress, and deliver a bag if one has come."""
    cdef uint64_t status[16]
    cdef uint64_t message = 0
    cdef size_t at = 0
    cdef int arrived = 0
    if exchange_word(&sorting_mail, True):
        return
    # A probe, not a standing receive: with UCX, MPICH 5.0 can leave one from any source unanswered.
    office.probe(office.any_source, 0, office.comm, &arrived, &message, status)
    if arrived:
        office.receive(&inbox, sizeof(inbox), office.byte, &message, status)
        while at < inbox.used:
            unpack(<Label*>(inbox.items + at))
            at += item_bytes((<Label*>(inbox.items + at)).nbytes)
        if inbox.used:
            add_word(&mine.state.delivered, 1)
        else:
            stay_awake(nanoseconds() + inbox.awake_ns)
    store_release(&sorting_mail, False)


def nudge(int pe, size_t nbytes):
    """Keep both ends polling for an operation on `nbytes`: MPI does not say when it serves one."""
    cdef uint64_t now = nanoseconds()
    cdef uint64_t needed = min(AWAKE_NS + AWAKE_NS_PER_BYTE * nbytes, <size_t>LONGEST_AWAKE_NS)
    cdef Bag bag
    if now + needed > nudged_until[pe]:
        bag.awake_ns, bag.used = 2 * needed, 0
        nudged_until[pe] = now + bag.awake_ns
        stay_awake(nudged_until[pe])
        if pe != me:
            with nogil:
                send_bag(&bag, pe)


cdef int find_leaders(Team* team, int* leaders) noexcept nogil:
    """List the first of the team's ranks on each of its hosts, and count them."""
    cdef uint8_t seen[MAX_PES]
    cdef int rank, count = 0
    memset(seen, 0, npes)
    for rank in range(team.size):
        if not seen[header.hosts[member(team, rank)]]:
            seen[header.hosts[member(team, rank)]] = True
            leaders[count] = rank
            count += 1
    return count


cdef inline int next_neighbour(Team* team, int rank) noexcept nogil:
    """The first rank from `rank` on that is on this host, or else the team's size."""
    while rank < team.size and window[member(team, rank)] == NULL:
        rank += 1
    return rank


cdef bint neighbours_agree(void* argument) noexcept nogil:
    cdef Meeting* meeting = <Meeting*>argument
    cdef Meeting one = meeting[0]
    while meeting.next < meeting.end:
        one.next, one.end = meeting.next, meeting.next + 1
        if not all_agree(&one):
            return False
        meeting.next = next_neighbour(meeting.team, meeting.next + 1)
    return True


cdef int forward_letters(Team* team, Call* call) except -1 nogil:
    """Have this host's leader collect its members' letters, and send them to the other leaders."""
    cdef int rank = next_neighbour(team, 0)
    if rank != team.rank:
        complete_stores()
        ring(&header.bells[team.board])
        return 0
    cdef Meeting meeting = Meeting(team, call.signature, rank, team.size)
    wait(neighbours_agree, &meeting, &header.bells[team.board], call)
    cdef int leaders[MAX_PES]
    cdef int hosts = find_leaders(team, leaders), own_place = 0, step
    cdef size_t row = 2 * team.board + (board_sequence[team.board] & 1)
    cdef Label label
    cdef Bag bag
    while leaders[own_place] != team.rank:
        own_place += 1
    while rank < team.size:
        bag.used = 0
        while rank < team.size:
            label = Label(<char*>letter_of(team, rank) - <char*>boards, team.board,
                          (<Records*>window[member(team, rank)]).letter_bytes[row])
            if bag.used + item_bytes(label.nbytes) > BAG_BYTES:
                break
            pack(&bag, label, letter_of(team, rank))
            rank = next_neighbour(team, rank + 1)
        for step in range(1, hosts):
            send_bag(&bag, member(team, leaders[(own_place + step) % hosts]))
    return 0


cdef void mail_note(int pe, size_t offset, Note* note, size_t nbytes) noexcept nogil:
    cdef Bag bag
    bag.used = 0
    pack(&bag, Label(offset, NO_BOARD, nbytes), note)
    send_bag(&bag, pe)


cdef void mail_parcel(int pe, size_t offset, const char* data, size_t nbytes) noexcept nogil:
    """Put `data` in a PE's window. Mail keeps its order, so it is there before the next letter."""
    cdef Bag bag
    cdef Label* label = <Label*>bag.items
    cdef size_t at = 0
    while at < nbytes:
        label[0] = Label(offset + at, PARCEL_POST, min(nbytes - at, BAG_BYTES - item_bytes(0)))
        memcpy(label + 1, data + at, label.nbytes)
        bag.used = item_bytes(label.nbytes)
        at += label.nbytes
        send_bag(&bag, pe)
