# The control channel: slots, messages and eager fragments for other hosts, packed in two-sided MPI
# messages. A one-sided put would need a second trip to say that it was whole. Whoever polls at the
# other end copies each item to where a PE of that host would have written it.
#
# Packets between two PEs keep their order. Each end counts them, since a deadlock is proved only
# when as many have been received as sent.

cdef enum:
    # With MPI's header, under 8 KiB: over TCP, that is sent without waiting for the receiver.
    PACKET_BYTES = 8064
    BUSY_NS = 5_000_000
    BUSY_NS_PER_BYTE = 4
    LONGEST_BUSY_NS = 1_000_000_000

cdef enum:
    ITEM_SLOT, ITEM_MESSAGE, ITEM_FRAGMENT

cdef struct ItemHeader:
    uint64_t offset  # of a slot from the first, or of anything else in the receiver's window
    uint32_t nbytes
    uint16_t kind
    uint16_t psync  # a slot's

cdef struct Packet:
    uint64_t busy_ns  # in a keep-alive, which has no items: for how long to expect operations
    uint64_t used
    char items[PACKET_BYTES]  # each a header and its bytes, padded to whole words

cdef struct Channel:
    uint32_t receiving
    Packet inbox
    uint64_t kept_alive_until[MAX_PES]

cdef Channel channel


cdef inline size_t item_bytes(size_t nbytes) noexcept nogil:
    return sizeof(ItemHeader) + (nbytes + 7) // 8 * 8


cdef inline void pack(Packet* packet, ItemHeader header, const void* data) noexcept nogil:
    memcpy(packet.items + packet.used, &header, sizeof(header))
    memcpy(packet.items + packet.used + sizeof(header), data, header.nbytes)
    packet.used += item_bytes(header.nbytes)


cdef void send_packet(Packet* packet, int pe) noexcept nogil:
    if packet.used:
        packet.busy_ns = 0
        add_word(&job.records.state.packets_sent, 1)
    # An error on this communicator ends the job.
    mpi.call.Send(packet, 16 + packet.used, mpi.setup.byte, pe, 0, mpi.setup.comm)


cdef void send_item(int pe, int kind, size_t offset, const void* data, size_t nbytes) noexcept nogil:
    cdef Packet packet
    packet.used = 0
    pack(&packet, ItemHeader(offset, nbytes, kind, 0), data)
    send_packet(&packet, pe)


cdef void send_fragments(int pe, size_t offset, const char* data, size_t nbytes) noexcept nogil:
    """Put `data` in a PE's window, ahead of the caller's next post."""
    cdef size_t at = 0, part
    while at < nbytes:
        part = min(nbytes - at, PACKET_BYTES - sizeof(ItemHeader))
        send_item(pe, ITEM_FRAGMENT, offset + at, data + at, part)
        at += part


cdef void send_keep_alive(int pe, size_t nbytes) noexcept nogil:
    """Keep both ends polling for an operation on `nbytes`: MPI does not say when it serves one."""
    cdef uint64_t now = nanoseconds()
    cdef uint64_t needed = min(BUSY_NS + BUSY_NS_PER_BYTE * nbytes, <size_t>LONGEST_BUSY_NS)
    cdef Packet packet
    if now + needed > channel.kept_alive_until[pe]:
        packet.busy_ns, packet.used = 2 * needed, 0
        channel.kept_alive_until[pe] = now + packet.busy_ns
        expect_traffic(now + packet.busy_ns)
        if pe != job.me:
            send_packet(&packet, pe)


cdef void unpack(ItemHeader* header) noexcept nogil:
    if header.kind == ITEM_FRAGMENT:
        memcpy(local_address(header.offset), header + 1, header.nbytes)
        return
    cdef bint is_slot = header.kind == ITEM_SLOT
    cdef Message* sent = <Message*>(header + 1)
    cdef Message* kept = <Message*>(<char*>exchanges.slots + header.offset if is_slot
                                    else local_address(header.offset))
    # What a cancelled run sent may come after its successor, from another leader.
    if sent.sequence > kept.sequence:
        memcpy(&kept.signature, &sent.signature, header.nbytes - 8)
        store_release(&kept.sequence, sent.sequence)
        full_fence()
        wake(&job.header.futexes[header.psync] if is_slot else &job.records.futex)


cdef void receive_packet() noexcept nogil:
    """Let MPI make progress, and deliver a packet if one has come."""
    cdef Packet* inbox = &channel.inbox
    cdef MpiStatus status
    cdef Handle message = 0
    cdef size_t at = 0
    cdef int arrived = 0
    if not net.running or exchange_word(&channel.receiving, True):
        return
    # A probe, not a standing receive: with UCX, MPICH 5.0 can leave one from any source unanswered.
    mpi.call.Improbe(mpi.setup.any_source, 0, mpi.setup.comm, &arrived, &message, &status)
    if arrived:
        mpi.call.Mrecv(inbox, sizeof(Packet), mpi.setup.byte, &message, &status)
        while at < inbox.used:
            unpack(<ItemHeader*>(inbox.items + at))
            at += item_bytes((<ItemHeader*>(inbox.items + at)).nbytes)
        if inbox.used:
            add_word(&job.records.state.packets_received, 1)
        else:
            expect_traffic(nanoseconds() + inbox.busy_ns)
    store_release(&channel.receiving, False)
