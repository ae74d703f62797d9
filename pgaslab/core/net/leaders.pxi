# Exchanges and large collectives on a team that spans hosts. The team's first member on each host
# is its *leader* there, and only leaders use the network. Every host has a copy of each sync array.

cdef enum:
    SCRATCH_BYTES = 3 << 20
    SMALLEST_NETWORK_PIECE = 1 << 16

cdef struct Leaders:
    int count  # of hosts
    int own  # this host's place among them
    int ranks[MAX_PES]

ctypedef int (*ScratchUser)(Collective* c, char* scratch, size_t piece) except -1 nogil


cdef void find_leaders(Team* team, Leaders* leaders) noexcept nogil:
    cdef uint8_t seen[MAX_PES]
    cdef int rank, host
    memset(seen, 0, job.npes)
    leaders.count = 0
    for rank in range(team.size):
        host = job.header.hosts[member(team, rank)]
        if not seen[host]:
            if host == job.header.hosts[job.me]:
                leaders.own = leaders.count
            seen[host], leaders.ranks[leaders.count] = True, rank
            leaders.count += 1


cdef inline bint is_leader(Team* team) noexcept nogil:
    return next_on_host(team, 0) == team.rank


cdef bint host_has_posted(void* argument) noexcept nogil:
    cdef Arrivals* arrivals = <Arrivals*>argument
    cdef Arrivals one = arrivals[0]
    while arrivals.next < arrivals.end:
        one.next, one.end = arrivals.next, arrivals.next + 1
        if not all_have_posted(&one):
            return False
        arrivals.next = next_on_host(arrivals.team, arrivals.next + 1)
    return True


cdef int post_through_leader(Team* team, Call* call, size_t nbytes) except -1 nogil:
    """Post on this host. The leader waits for all here, and sends their slots to the other leaders."""
    cdef uint64_t sequence = exchanges.sequence[team.psync]
    cdef size_t row = 2 * team.psync + (sequence & 1)
    job.records.posted_bytes[row] = nbytes
    store_release(&slot_of(team, team.rank).sequence, sequence)
    if not is_leader(team):
        full_fence()
        wake(&job.header.futexes[team.psync])
        return 0
    cdef Arrivals arrivals = Arrivals(team, call.signature, team.rank, team.size)
    wait(host_has_posted, &arrivals, &job.header.futexes[team.psync], call)
    cdef Leaders leaders
    cdef ItemHeader header
    cdef int rank, step, pe
    find_leaders(team, &leaders)
    for step in range(1, leaders.count):
        pe, rank = member(team, leaders.ranks[(leaders.own + step) % leaders.count]), team.rank
        lock_channel()
        while rank < team.size:
            header = ItemHeader(<char*>slot_of(team, rank) - <char*>exchanges.slots,
                                16 + records_of(member(team, rank)).posted_bytes[row], ITEM_SLOT,
                                team.psync)
            pack(pe, header, slot_of(team, rank))
            rank = next_on_host(team, rank + 1)
        send_batch(pe)
        unlock_channel()
    return 0


cdef int copy_from_leader(Collective* c, bint wanted) except -1 nogil:
    """End a collective whose result is on its way to the leaders' targets."""
    cdef Leaders leaders
    find_leaders(c.team, &leaders)
    cdef int leader = leaders.ranks[leaders.own]
    if leaders.count < c.team.size:
        complete()
        open_collective(c)
        if wanted and leader != c.team.rank:
            get_bytes(member(c.team, leader), buffers_of(c, leader).target,
                      local_address(c.own.target), c.written, True)
    return close_collective(c)


cdef int broadcast_across_hosts(Collective* c) except -1 nogil:
    open_collective(c)
    cdef int root = member(c.team, c.call.root)
    cdef size_t source = buffers_of(c, c.call.root).source
    cdef bint fetches = is_mapped(root) or is_leader(c.team)
    if fetches and (root != job.me or source != c.own.target):
        get_bytes(root, source, local_address(c.own.target), c.own.nbytes, True)
    return copy_from_leader(c, not fetches)


cdef int collect_across_hosts(Collective* c) except -1 nogil:
    if is_leader(c.team):
        fetch_sources(c)
    return copy_from_leader(c, True)


cdef int reduce_across_hosts(Collective* c) except -1 nogil:
    cdef Leaders leaders
    find_leaders(c.team, &leaders)
    # A PE has room for the eager sums of one team only, and the world is the one that counts.
    if (c.call.op == OP_REDUCE and c.team.psync == WORLD_PSYNC and c.own.nbytes <= EAGER_BYTES
            and leaders.count <= EAGER_HOSTS):
        return reduce_eagerly(c, &leaders)
    open_collective(c)
    if c.call.op != OP_REDUCE:
        # Each member of a scan has a result of its own.
        with_scratch(reduce_own_share, c, 3)
        return close_collective(c)
    if leaders.count < c.team.size:
        reduce_within_host(c)
        open_collective(c)
    if leaders.count == 2 and c.own.nbytes <= SCRATCH_BYTES:
        if is_leader(c.team):
            with_scratch(reduce_between_two_leaders, c, 1)
        else:
            close_collective(c)
        return copy_from_leader(c, True) if c.team.size > 2 else 0
    if is_leader(c.team):
        with_scratch(reduce_among_leaders, c, leaders.count)
    open_collective(c)
    if is_leader(c.team):
        gather_shares(c, &leaders)
    return copy_from_leader(c, True)


cdef int with_scratch(ScratchUser user, Collective* c, size_t pieces) except -1 with gil:
    """Call `user` with private room for so many pieces, of a size that suits a network."""
    cdef size_t piece = max(SCRATCH_BYTES // pieces, <size_t>SMALLEST_NETWORK_PIECE)
    piece = min(piece, c.own.nbytes + 63) // 64 * 64
    cdef cnp.ndarray scratch = np.empty(pieces * piece, np.uint8)
    cdef char* room = data_of(scratch)
    try:
        with nogil:
            user(c, room, piece)
    finally:
        complete()
    return 0


cdef int reduce_within_host(Collective* c) except -1 nogil:
    """Combine the sources on this host into its leader's target, each member a share."""
    cdef Team* team = c.team
    cdef Piece total
    cdef int leader = next_on_host(team, 0), rank = leader, place = 0, members = 0
    while rank < team.size:
        place += rank < team.rank
        members += 1
        rank = next_on_host(team, rank + 1)
    cdef size_t at = c.call.count * place // members * c.call.itemsize, nbytes
    cdef size_t end = c.call.count * (place + 1) // members * c.call.itemsize
    while at < end:
        nbytes = min(<size_t>PIECE, end - at)
        memcpy(total.bytes, piece_of(c, leader, at, nbytes, NULL), nbytes)
        rank = next_on_host(team, leader + 1)
        while rank < team.size:
            c.combine(total.bytes, total.bytes, piece_of(c, rank, at, nbytes, NULL),
                      nbytes // c.call.itemsize)
            rank = next_on_host(team, rank + 1)
        put_in_target(c, leader, at, total.bytes, nbytes)
        at += nbytes
    return 0


cdef int reduce_between_two_leaders(Collective* c, char* scratch, size_t piece) except -1 nogil:
    """Fetch the other host's whole result: as many bytes as two halves, in one trip for two."""
    cdef Leaders leaders
    cdef Pulls pulls
    find_leaders(c.team, &leaders)
    pulls.started = pulls.finished = 0
    cdef int rank = leaders.ranks[1 - leaders.own]
    cdef Buffers theirs = buffers_of(c, rank)
    cdef char* own = local_address(c.own.target if c.team.size > 2 else c.own.source)
    start_pull(&pulls, member(c.team, rank), theirs.target if c.team.size > 2 else theirs.source,
               scratch, c.own.nbytes)
    finish_pulls(&pulls)
    # The target may be what the other leader is fetching.
    close_collective(c)
    c.combine(local_address(c.own.target), scratch if leaders.own else own,
              own if leaders.own else scratch, c.call.count)
    return 0


cdef inline size_t host_share(Collective* c, int host, int hosts) noexcept nogil:
    """Where a host's share of the result starts."""
    return c.call.count * host // hosts * c.call.itemsize


cdef int reduce_among_leaders(Collective* c, char* scratch, size_t piece) except -1 nogil:
    """Combine this host's share of the hosts' results, into the caller's target."""
    cdef Team* team = c.team
    cdef Leaders leaders
    cdef Buffers theirs
    find_leaders(team, &leaders)
    cdef int hosts = leaders.count, host, rank
    cdef size_t at = host_share(c, leaders.own, hosts), end = host_share(c, leaders.own + 1, hosts)
    cdef size_t nbytes, offset
    cdef Pulls pulls
    pulls.started = pulls.finished = 0
    cdef const char* so_far
    cdef const char* operand
    cdef const char* own
    cdef char* result
    while at < end:
        nbytes = min(piece, end - at)
        for host in range(hosts):
            rank = leaders.ranks[host]
            theirs = buffers_of(c, rank)
            offset = (theirs.target if hosts < team.size else theirs.source) + at
            if host == leaders.own:
                own = local_address(offset)
            else:
                start_pull(&pulls, member(team, rank), offset, scratch + host * piece, nbytes)
        finish_pulls(&pulls)
        so_far = own if leaders.own == 0 else scratch
        for host in range(1, hosts):
            operand = own if host == leaders.own else scratch + host * piece
            result = local_address(c.own.target + at) if host == hosts - 1 else scratch
            c.combine(result, so_far, operand, nbytes // c.call.itemsize)
            so_far = result
        at += nbytes
    return 0


cdef int gather_shares(Collective* c, Leaders* leaders) except -1 nogil:
    cdef int step, host, rank
    cdef size_t at
    cdef Pulls pulls
    pulls.started = pulls.finished = 0
    for step in range(1, leaders.count):
        host = (leaders.own + step) % leaders.count
        rank, at = leaders.ranks[host], host_share(c, host, leaders.count)
        start_pull(&pulls, member(c.team, rank), buffers_of(c, rank).target + at,
                   local_address(c.own.target + at), host_share(c, host + 1, leaders.count) - at)
    return finish_pulls(&pulls)


cdef int reduce_eagerly(Collective* c, Leaders* leaders) except -1 nogil:
    """Have each leader send its host's whole result to all, in one trip over the network.

    Like posts, the results alternate between two places, and are read only after an exchange.
    """
    cdef Team* team = c.team
    cdef size_t result = c.own.source
    cdef int host, pe
    if leaders.count < team.size:
        open_collective(c)
        reduce_within_host(c)
        open_collective(c)
        result = c.own.target
    cdef size_t parity = max(exchanges.sequence[team.psync], job.epoch) & 1
    cdef size_t results = offset_of(job.records.eager) + parity * EAGER_HOSTS * EAGER_BYTES
    cdef size_t own = results + leaders.own * EAGER_BYTES
    if is_leader(team):
        for host in range(leaders.count):
            pe = member(team, leaders.ranks[host])
            if pe == job.me or net.emulated:
                put_bytes(pe, own, local_address(result), c.own.nbytes, False)
            else:
                send_fragments(pe, own, local_address(result), c.own.nbytes)
    close_collective(c)
    cdef char* first = job.window[member(team, leaders.ranks[leaders.own])] + results
    cdef char* target = local_address(c.own.target)
    for host in range(1, leaders.count):
        c.combine(target, first if host == 1 else target, first + host * EAGER_BYTES, c.call.count)
    return 0


cdef AcrossHosts through_leaders() noexcept:
    return AcrossHosts(broadcast_across_hosts, collect_across_hosts, reduce_across_hosts)
