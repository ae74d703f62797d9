# The exchange that every collective is made of. Each member of a team hands the others a hash of
# the call's arguments, its *signature*, and a small payload. Nobody goes on until all signatures
# agree, so a barrier is just an exchange, and nobody consumes the data of a mismatched call.
#
# A team has a *sync array* (OpenSHMEM's pSync) in the segment, with a *slot* for each PE. A member
# *posts* by writing its slot, and then reads everyone's. That is a single round, so a PE that shares
# its core is scheduled only once. A team that has no sync array sends each member a `Message`.
#
# Each post has the next sequence number, and uses the first or the second of two slots by that
# number's parity. Two are enough: to be two exchanges ahead of a member that is still reading, a PE
# would have needed that member's next post.

cdef enum:
    NO_PSYNC = -1

cdef struct Exchanges:
    Slot* slots  # of all sync arrays
    bint awaiting  # this PE has posted and not yet waited, as between upc.notify and upc.wait
    # Makes a slot's post known on the team's other hosts. `net/` supplies it.
    int (*post_across_hosts)(Team* team, Call* call, size_t nbytes) except -1 nogil
    bint channels_claimed  # by a collective on a team with no sync array
    uint64_t sequence[MAX_TEAMS]  # of this PE's last post, for each sync array
    bint spans_hosts[MAX_TEAMS]
    uint64_t sent[MAX_CHANNELS]  # the sequence numbers of messages
    uint64_t received[MAX_CHANNELS]

cdef struct Arrivals:
    Team* team
    uint64_t signature
    int next, end  # the ranks that have yet to be heard from

cdef Exchanges exchanges


cdef inline int member(Team* team, int rank) noexcept nogil:
    """The PE that has this number in the team."""
    return team.start + rank * team.stride


cdef inline size_t payload_capacity(Team* team) noexcept nogil:
    return SLOT_BYTES if team.psync != NO_PSYNC else MESSAGE_BYTES


cdef inline void sign(Call* call) noexcept nogil:
    """Hash all that the members must agree on."""
    call.signature = (
        (call.op | call.reduction << 8 | call.algorithm << 16 | call.kind << 24
         | <uint64_t>call.root << 32) * 0x9E3779B97F4A7C15ULL
        + call.count * 0xC2B2AE3D27D4EB4FULL
        + (call.target_stride << 32 ^ call.source_stride) * 0xD6E8FEB86659FD93ULL
        + (call.itemsize | <uint64_t>call.allocation << 32) * 0xA0761D6478BD642FULL
        + (call.team_start | call.team_size << 16 | <uint64_t>call.team_stride << 32)
        * 0xE7037ED1A0B428DBULL
        + (call.split_start | call.split_size << 16 | <uint64_t>call.split_stride << 32)
        * 0x8EBC6AF09C88C6E3ULL
        + (call.digest | <uint64_t>call.align << 32) * 0x589965CC75374CC3ULL
    )


cdef inline uint64_t next_sequence(uint64_t* sequence) noexcept nogil:
    sequence[0] = max(sequence[0], job.epoch) + 1
    return sequence[0]


cdef inline Slot* slot_of(Team* team, int rank, int ahead=0) noexcept nogil:
    """A member's slot in the present exchange, or in the one `ahead` of it."""
    cdef size_t row = 2 * team.psync + ((exchanges.sequence[team.psync] + ahead) & 1)
    return &exchanges.slots[row * job.npes + member(team, rank)]


cdef inline Message* message_from(int channel) noexcept nogil:
    """The present message on a channel, which is `first_channel` plus the sender's number."""
    return &job.records.messages[2 * channel + (exchanges.received[channel] & 1)]


cdef inline const char* payload_of(Team* team, int rank) noexcept nogil:
    """A member's payload in the last exchange. It stays until the caller's next one."""
    if team.psync != NO_PSYNC:
        return <char*>slot_of(team, rank).payload
    return <char*>message_from(member(team, rank)).payload


cdef inline int exchange(Team* team, Call* call, const void* payload, size_t nbytes) except -1 nogil:
    post(team, call, payload, nbytes)
    return await_posts(team, call)


cdef inline int post(Team* team, Call* call, const void* payload, size_t nbytes) except -1 nogil:
    """The first half of an exchange: hand the members the caller's signature and payload."""
    sign(call)
    return post_signed(team, call, payload, nbytes)


cdef inline int post_signed(Team* team, Call* call, const void* payload,
                            size_t nbytes) except -1 nogil:
    if rarely(exchanges.awaiting):
        return refuse_post(call.op)
    if rarely(team.psync == NO_PSYNC):
        return post_messages(team, call, payload, nbytes)
    cdef uint64_t sequence = next_sequence(&exchanges.sequence[team.psync])
    cdef Slot* slot = slot_of(team, team.rank)
    if nbytes:
        copy_small(<char*>slot.payload, <const char*>payload, nbytes)
    slot.signature = call.signature
    if rarely(exchanges.spans_hosts[team.psync]):
        return exchanges.post_across_hosts(team, call, nbytes)
    # Whoever sees this number also sees the slot, and every store that this PE made before.
    store_release(&slot.sequence, sequence)
    return 0


cdef inline int await_posts(Team* team, Call* call) except -1 nogil:
    """The second half: wait until every member has posted the same signature."""
    cdef Arrivals arrivals = Arrivals(team, call.signature, 0, team.size)
    if rarely(team.psync == NO_PSYNC):
        return wait(all_have_posted, &arrivals, &job.records.futex, call)
    if not others_post_at_once(team, call.signature):
        wait(all_have_posted, &arrivals, &job.header.futexes[team.psync], call)
    # Nobody reads the caller's other slot any more. Taking its cache line back now, while the
    # caller works, saves the next exchange one of its two trips between cores.
    prefetch_for_write(slot_of(team, team.rank, 1))
    wake(&job.header.futexes[team.psync])
    return 0


cdef inline bint others_post_at_once(Team* team, uint64_t signature) noexcept nogil:
    """Spin for a moment, on one word at a time. Any more in this loop slows a barrier by a quarter."""
    cdef uint64_t due = exchanges.sequence[team.psync]
    cdef int rank, spins = SPINS_WITH_GIL
    cdef Slot* slot
    if job.oversubscribed or has_transport():
        return False
    for rank in range(team.size):
        if rank != team.rank:
            slot = slot_of(team, rank)
            while load_acquire(&slot.sequence) < due:
                spins -= 1
                if spins == 0:
                    return False
                cpu_relax()
            if slot.signature != signature:
                return False
    return True


cdef inline bint all_have_posted(void* argument) noexcept nogil:
    cdef Arrivals* arrivals = <Arrivals*>argument
    cdef Team* team = arrivals.team
    cdef Message* posted  # a slot starts with the same fields
    cdef uint64_t due
    cdef int rank
    for rank in range(arrivals.next, arrivals.end):
        if team.psync != NO_PSYNC:
            posted, due = <Message*>slot_of(team, rank), exchanges.sequence[team.psync]
        else:
            posted, due = message_from(member(team, rank)), exchanges.received[member(team, rank)]
        if load_acquire(&posted.sequence) < due:
            continue
        if posted.signature != arrivals.signature:
            # The wait never ends: the supervisor sees this, tells the user and cancels the run.
            job.records.state.mismatched = True
        elif rank == arrivals.next:
            arrivals.next += 1
    return arrivals.next == arrivals.end


cdef inline void set_awaiting(bint awaiting) noexcept nogil:
    exchanges.awaiting = awaiting


cdef int refuse_post(int op) except -1 with gil:
    raise refusals.before_wait(op)


cdef inline int claim_channels(Team* team) except -1:
    """Teams with no sync array share their channels, so a PE's threads must use them in turn."""
    if rarely(team.psync == NO_PSYNC):
        if exchanges.channels_claimed:
            raise refusals.second_thread()
        exchanges.channels_claimed = True
    return 0


cdef inline void release_channels(Team* team) noexcept:
    if rarely(team.psync == NO_PSYNC):
        exchanges.channels_claimed = False


cdef int post_messages(Team* team, Call* call, const void* payload, size_t nbytes) except -1 nogil:
    cdef int rank
    for rank in range(team.size):
        next_sequence(&exchanges.received[member(team, rank)])
        send_message(member(team, (team.rank + 1 + rank) % team.size), call, payload, nbytes)
    return 0


cdef int send_message(int pe, Call* call, const void* payload, size_t nbytes,
                      int first_channel=0) except -1 nogil:
    """Send one PE a message, on the channel that is `first_channel` plus the caller's number."""
    cdef Message message
    message.sequence = next_sequence(&exchanges.sent[first_channel + pe])
    message.signature = call.signature
    memcpy(message.payload, payload, nbytes)
    cdef size_t offset = offset_of(
        &job.records.messages[2 * (first_channel + job.me) + (message.sequence & 1)])
    if not is_mapped(pe):
        return send_remote(pe, offset, &message, 16 + nbytes)
    cdef Message* theirs = <Message*>(job.window[pe] + offset)
    memcpy(&theirs.signature, &message.signature, 8 + nbytes)
    exchange_word(&theirs.sequence, message.sequence)
    wake(&records_of(pe).futex)
    return 0


cdef int await_message(int channel, Call* call) except -1 nogil:
    cdef Team sender = Team(channel, 1, 1, 0, NO_PSYNC)
    cdef Arrivals arrivals = Arrivals(&sender, call.signature, 0, 1)
    next_sequence(&exchanges.received[channel])
    return wait(all_have_posted, &arrivals, &job.records.futex, call)
