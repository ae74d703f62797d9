# The receiving end of packets. Whoever polls does for each item what a PE of this host would have
# done: so every atomic is the CPU's, and those from all hosts exclude each other.

cdef enum:
    MOST_PACKETS_A_POLL = 64

cdef struct Inbox:
    uint32_t receiving  # a lock, which keeps the packets in order
    Packet packet

cdef Inbox inbox


cdef void deliver_post(ItemHeader* item, Message* kept, Futex* futex) noexcept nogil:
    cdef Message* sent = <Message*>(item + 1)
    # What a cancelled run sent may come after its successor, from another leader.
    if sent.sequence > kept.sequence:
        memcpy(&kept.signature, &sent.signature, item.nbytes - 8)
        store_release(&kept.sequence, sent.sequence)
        full_fence()
        wake(futex)


cdef void serve_indexed_item(ItemHeader* item, int origin) noexcept nogil:
    cdef IndexedHeader* given = <IndexedHeader*>(item + 1)
    cdef uint64_t* places = <uint64_t*>(given + 1)
    cdef char fetched[INDEXED_ROOM]
    cdef bint getting = item.detail == INDEXED_GET
    serve_indexed(item.detail, local_address(item.offset), places, given.count, given.width,
                  <char*>fetched if getting else <char*>(places + given.count))
    if getting:
        add_item(origin, ItemHeader(<size_t>given.answer, given.count * given.width, ITEM_FETCHED, 0),
                 fetched, False)


cdef inline void serve_request(ItemHeader* item, int origin) noexcept nogil:
    cdef char* place = local_address(item.offset)
    cdef Operands* given = <Operands*>(item + 1)
    cdef bint is_whole = item.nbytes == sizeof(Operands)
    cdef int width = item.detail & 255
    cdef uint64_t old
    if item.kind == ITEM_PUT:
        # The origin's fence is nothing but the order of its items.
        release_fence()
        copy(place, <char*>(item + 1), item.nbytes)
    elif item.kind == ITEM_GET:
        add_item(origin, ItemHeader(<size_t>given.answer, item.detail, ITEM_FETCHED, 0), place, False)
    elif item.kind == ITEM_INDEXED:
        serve_indexed_item(item, origin)
    else:
        old = update_word(item.detail >> 8, place, width, given.operand,
                          given.condition if is_whole else 0)
        if is_whole and given.answer != NULL:
            add_item(origin, ItemHeader(<size_t>given.answer, width, ITEM_FETCHED, 0), &old, False)


cdef void deliver_item(ItemHeader* item, int origin) noexcept nogil:
    if item.kind == ITEM_FLUSH:
        full_fence()
        add_item(origin, ItemHeader(item.offset, 0, ITEM_ACK, 0), NULL, True)
    elif item.kind == ITEM_ACK:
        store_release(&channel.peers[origin].acknowledged, item.offset)
    elif item.kind == ITEM_FETCHED:
        memcpy(<char*><size_t>item.offset, item + 1, item.nbytes)
    elif item.kind == ITEM_FRAGMENT:
        memcpy(local_address(item.offset), item + 1, item.nbytes)
    elif item.kind == ITEM_PULL:
        lock_channel()
        start_send(new_outgoing(), local_address(item.offset), (<int*>(item + 1))[0], origin,
                   TAG_PULLED)
        unlock_channel()
    elif item.kind == ITEM_MESSAGE:
        deliver_post(item, <Message*>local_address(item.offset), &job.records.futex)
    elif item.kind == ITEM_SLOT:
        deliver_post(item, <Message*>(<char*>exchanges.slots + item.offset),
                     &job.header.futexes[item.detail])
    else:
        expect_traffic(nanoseconds() + item.offset)


cdef bint receive_packet() noexcept nogil:
    """Let MPI make progress, and deliver a packet if one has come. Say whether it held requests."""
    cdef Packet* packet = &inbox.packet
    cdef ItemHeader* item
    cdef MpiStatus status
    cdef Handle message = 0
    cdef size_t at = 0
    cdef int arrived = 0
    cdef bint served = False
    # A probe, not a standing receive: with UCX, MPICH 5.0 can leave one from any source unanswered.
    mpi.call.Improbe(mpi.setup.any_source, TAG_PACKET, mpi.setup.comm, &arrived, &message, &status)
    if not arrived:
        return False
    mpi.call.Mrecv(packet, sizeof(Packet), mpi.setup.byte, &message, &status)
    while at < packet.used:
        item = <ItemHeader*>(packet.items + at)
        if item.kind <= ITEM_ATOMIC:
            serve_request(item, packet.origin)
            served = True
        else:
            deliver_item(item, packet.origin)
        at += item_bytes(item.nbytes)
    if served:
        full_fence()
        wake(&job.records.futex)
        send_batches()
        expect_traffic(nanoseconds() + 2 * BUSY_NS)
    add_word(&job.records.state.packets_received, 1)
    return served


cdef void poll_packets() noexcept nogil:
    if not net.running:
        return
    send_batches()
    if exchange_word(&inbox.receiving, True):
        return
    # Requests come in streams. After anything else, the caller's wait may be over.
    for _ in range(MOST_PACKETS_A_POLL):
        if not receive_packet():
            break
    store_release(&inbox.receiving, False)


cdef int await_network(Condition ready, void* argument) noexcept nogil:
    """A cancelled run waits too: nothing of it may land in the next, or in memory that is gone."""
    cdef uint64_t began = nanoseconds()
    while not ready(argument):
        if not net.running:
            return MPI_HAS_ENDED
        if nanoseconds() - began < (YIELD_NS if job.oversubscribed else BUSY_NS) or is_busy():
            spin_and_yield(ready, argument)
        else:
            sleep_for(min((nanoseconds() - began) // 8, <uint64_t>QUIET_SLEEP_NS))
            poll_transport()
    return 0
