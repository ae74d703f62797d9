# Packets: two-sided MPI messages that carry *items*, such as small puts, atomics and posts. Items
# for one PE gather in a batch, and keep their order. `delivery.pxi` is the receiving end.
#
# Nothing here waits for another PE, so two PEs that answer each other cannot block each other.
# Each end counts packets, since a deadlock is proved only when all that were sent are received.

cdef enum:
    # With MPI's header, under 8 KiB: over TCP, that is sent without waiting for the receiver.
    PACKET_BYTES = 8064
    INDEXED_ROOM = PACKET_BYTES - 32  # after an `ItemHeader` and an `IndexedHeader`
    BUSY_NS = 5_000_000
    BUSY_NS_PER_BYTE = 4
    LONGEST_BUSY_NS = 1_000_000_000

cdef enum:
    TAG_PACKET, TAG_PULLED

cdef enum:
    # An item's kind, and what its `offset` is.
    ITEM_PUT, ITEM_GET, ITEM_INDEXED, ITEM_ATOMIC  # a place in the receiver's window
    ITEM_FRAGMENT, ITEM_MESSAGE, ITEM_PULL  # the same
    ITEM_SLOT  # a place in the sync arrays
    ITEM_FETCHED  # the address that a get or an atomic gave for its answer
    ITEM_FLUSH, ITEM_ACK  # a count of requests. The first asks for the second
    ITEM_KEEP_ALIVE  # for how many nanoseconds to expect one-sided calls

cdef struct ItemHeader:
    uint64_t offset
    uint32_t nbytes  # that follow
    uint16_t kind
    uint16_t detail  # a slot's sync array; a get's bytes; an atomic's `WordOp` * 256 + its width

cdef struct Operands:
    # What follows the header of a get or an atomic, as far as it has use for them.
    uint64_t operand
    char* answer  # at the origin, or NULL
    uint64_t condition

cdef struct IndexedHeader:
    # What follows the header of an indexed item, whose `detail` is the request's `how`. Then come
    # the places, and unless it is a get the values.
    char* answer  # at the origin
    uint32_t count, width

cdef struct Packet:
    uint32_t origin, used
    char items[PACKET_BYTES]  # each a header and its bytes, padded to whole words

cdef struct Outgoing:
    Outgoing* next
    Handle request
    Packet packet

cdef struct Peer:
    Outgoing* batch  # not sent yet, or NULL
    bint listed  # in `channel.listed`
    # Counts of the puts, gets and atomics in packets for this PE. They only rise.
    uint64_t requested, flushed, acknowledged
    uint64_t kept_alive_until

cdef struct Channel:
    uint32_t sending  # the lock on all of this
    Outgoing* oldest  # of the packets that MPI may still be reading
    Outgoing* newest
    uint32_t listed_count
    int listed[MAX_PES]  # the PEs that may have a batch
    Peer peers[MAX_PES]

cdef Channel channel


cdef inline bint try_lock_channel() noexcept nogil:
    return not exchange_word(&channel.sending, True)


cdef void lock_channel() noexcept nogil:
    if try_lock_channel():
        return
    cdef uint64_t began = nanoseconds()
    while load_acquire(&channel.sending) or not try_lock_channel():
        cpu_relax()
        if job.oversubscribed or nanoseconds() - began > SPIN_NS:
            # The holder may be waiting for this core.
            sleep_for(BUSY_SLEEP_NS)


cdef inline void unlock_channel() noexcept nogil:
    store_release(&channel.sending, False)


# The callers of these hold the lock.

cdef inline size_t item_bytes(size_t nbytes) noexcept nogil:
    return sizeof(ItemHeader) + (nbytes + 7) // 8 * 8


cdef inline bint has_room(int pe, size_t nbytes) noexcept nogil:
    cdef Outgoing* batch = channel.peers[pe].batch
    return batch == NULL or batch.packet.used + item_bytes(nbytes) <= PACKET_BYTES


cdef Outgoing* new_outgoing() noexcept nogil:
    cdef Outgoing* outgoing = <Outgoing*>malloc(sizeof(Outgoing))
    if outgoing == NULL:
        abort()  # the progress thread has nobody to raise an error to
    outgoing.next, outgoing.request = NULL, 0
    return outgoing


cdef void start_send(Outgoing* outgoing, const void* data, int nbytes, int pe,
                     int tag) noexcept nogil:
    mpi.call.Isend(data, nbytes, mpi.setup.byte, pe, tag, mpi.setup.comm, &outgoing.request)
    if channel.oldest == NULL:
        channel.oldest = outgoing
    else:
        channel.newest.next = outgoing
    channel.newest = outgoing
    free_sent_packets()
    if channel.oldest != NULL:
        expect_traffic(nanoseconds() + BUSY_NS)


cdef void send_batch(int pe) noexcept nogil:
    cdef Outgoing* batch = channel.peers[pe].batch
    if batch == NULL:
        return
    channel.peers[pe].batch = NULL
    net.unsent -= 1
    add_word(&job.records.state.packets_sent, 1)
    start_send(batch, &batch.packet, sizeof(Packet) - PACKET_BYTES + batch.packet.used, pe, TAG_PACKET)


cdef void free_sent_packets() noexcept nogil:
    cdef MpiStatus status
    cdef Outgoing* sent
    cdef int done = True
    while channel.oldest != NULL and done:
        sent = channel.oldest
        mpi.call.Test(&sent.request, &done, &status)
        if done:
            channel.oldest = sent.next
            free(sent)


cdef void open_batch(int pe) noexcept nogil:
    cdef Peer* peer = &channel.peers[pe]
    peer.batch = new_outgoing()
    net.unsent += 1
    peer.batch.packet.origin, peer.batch.packet.used = job.me, 0
    if not peer.listed:
        peer.listed, channel.listed[channel.listed_count] = True, pe
        channel.listed_count += 1


cdef inline void pack(int pe, ItemHeader header, const void* data) noexcept nogil:
    """Add an item to a PE's batch. A full batch is sent first."""
    if not has_room(pe, header.nbytes):
        send_batch(pe)
    if channel.peers[pe].batch == NULL:
        open_batch(pe)
    cdef Packet* packet = &channel.peers[pe].batch.packet
    memcpy(packet.items + packet.used, &header, sizeof(header))
    if header.nbytes:
        memcpy(packet.items + packet.used + sizeof(header), data, header.nbytes)
    packet.used += item_bytes(header.nbytes)


cdef inline void pack_request(int kind, Request* request) noexcept nogil:
    cdef Operands operands = Operands(request.operand, request.data, request.condition)
    cdef size_t nbytes = sizeof(Operands)
    if kind == REQUEST_PUT:
        pack(request.pe, ItemHeader(request.offset, request.width, ITEM_PUT, 0), request.data)
    elif kind == REQUEST_GET:
        pack(request.pe, ItemHeader(request.offset, nbytes, ITEM_GET, request.width), &operands)
    else:
        if request.data == NULL and request.condition == 0:
            nbytes = sizeof(operands.operand)
        pack(request.pe, ItemHeader(request.offset, nbytes, ITEM_ATOMIC,
                                    request.how << 8 | request.width), &operands)
    store_release(&channel.peers[request.pe].requested, channel.peers[request.pe].requested + 1)


cdef uint64_t send_flush(int pe) noexcept nogil:
    """Have a PE acknowledge the requests so far, and give their count."""
    cdef Peer* peer = &channel.peers[pe]
    if peer.flushed < peer.requested:
        peer.flushed = peer.requested
        pack(pe, ItemHeader(peer.flushed, 0, ITEM_FLUSH, 0), NULL)
        send_batch(pe)
    return peer.flushed


# These take the lock.

cdef void send_batches() noexcept nogil:
    """Send whatever has gathered. If another thread has the lock, the next poll does it."""
    cdef uint32_t k
    if (load_acquire(&net.unsent) or channel.oldest != NULL) and try_lock_channel():
        for k in range(channel.listed_count):
            channel.peers[channel.listed[k]].listed = False
            send_batch(channel.listed[k])
        channel.listed_count = 0
        free_sent_packets()
        unlock_channel()


cdef void add_item(int pe, ItemHeader header, const void* data, bint send) noexcept nogil:
    lock_channel()
    pack(pe, header, data)
    if send:
        send_batch(pe)
    unlock_channel()


cdef void add_indexed(Request* request, size_t first, size_t count) noexcept nogil:
    """Add `count` pieces of an indexed request as one item."""
    cdef char body[PACKET_BYTES]
    cdef char* data = request.data + first * request.width
    cdef size_t values = 0 if request.how == INDEXED_GET else count * request.width
    cdef IndexedHeader header = IndexedHeader(data, count, request.width)
    memcpy(body, &header, sizeof(header))
    memcpy(body + sizeof(header), request.places + first, 8 * count)
    memcpy(body + sizeof(header) + 8 * count, data, values)
    lock_channel()
    pack(request.pe, ItemHeader(request.offset, sizeof(IndexedHeader) + 8 * count + values,
                                ITEM_INDEXED, request.how), body)
    store_release(&channel.peers[request.pe].requested, channel.peers[request.pe].requested + 1)
    unlock_channel()


cdef void send_fragments(int pe, size_t offset, const char* data, size_t nbytes) noexcept nogil:
    """Put `data` in a PE's window, ahead of the caller's next post, which it may travel with."""
    cdef size_t at = 0, part
    while at < nbytes:
        part = min(nbytes - at, PACKET_BYTES - sizeof(ItemHeader))
        add_item(pe, ItemHeader(offset + at, part, ITEM_FRAGMENT, 0), data + at, False)
        at += part


cdef void send_keep_alive(int pe, size_t nbytes) noexcept nogil:
    """Keep both ends polling for a one-sided call on `nbytes`: MPI does not say when it serves one."""
    cdef uint64_t now = nanoseconds()
    cdef uint64_t needed = min(BUSY_NS + BUSY_NS_PER_BYTE * nbytes, <size_t>LONGEST_BUSY_NS)
    if now + needed > channel.peers[pe].kept_alive_until:
        channel.peers[pe].kept_alive_until = now + 2 * needed
        expect_traffic(now + 2 * needed)
        add_item(pe, ItemHeader(2 * needed, 0, ITEM_KEEP_ALIVE, 0), NULL, True)
