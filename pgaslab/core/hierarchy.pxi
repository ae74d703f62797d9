# Large collectives on a team that spans hosts. Only each host's leader, the first member on it,
# uses the network; its neighbours combine their data before, and copy the result after.

cdef enum:
    SCRATCH_BYTES = 3 << 20
    SMALLEST_NETWORK_PIECE = 1 << 16

ctypedef int (*ScratchUser)(Collective* job, char* scratch, size_t piece) except -1 nogil


cdef int with_scratch(ScratchUser user, Collective* job, size_t pieces) except -1 with gil:
    """Call `user` with private room for so many pieces, of a size that suits a network."""
    cdef size_t piece = max(SCRATCH_BYTES // pieces, <size_t>SMALLEST_NETWORK_PIECE)
    piece = min(piece, job.own.nbytes + 63) // 64 * 64
    cdef cnp.ndarray scratch = np.empty(pieces * piece, np.uint8)
    cdef char* room = data_of(scratch)
    try:
        with nogil:
            user(job, room, piece)
    finally:
        complete()
    return 0


cdef bint has_shared_hosts(Team* team) noexcept nogil:
    cdef int leaders[MAX_PES]
    return find_leaders(team, leaders) < team.size


cdef int copy_from_leader(Collective* job, size_t nbytes, bint wanted) except -1 nogil:
    """End a collective whose result is on its way to the leaders' targets."""
    cdef int leader = next_neighbour(job.team, 0)
    if has_shared_hosts(job.team):
        complete()
        open_collective(job)
        if wanted and leader != job.team.rank:
            get_bytes(member(job.team, leader), sides_of(job, leader).target, own(job.own.target),
                      nbytes, True)
    return close_collective(job)


cdef int broadcast_across_hosts(Collective* job) except -1 nogil:
    cdef Team* team = job.team
    cdef int root = member(team, job.call.root)
    cdef size_t source = sides_of(job, job.call.root).source
    cdef bint fetches = window[root] != NULL or next_neighbour(team, 0) == team.rank
    if fetches and (root != me or source != job.own.target):
        get_bytes(root, source, own(job.own.target), job.own.nbytes, True)
    return copy_from_leader(job, job.own.nbytes, not fetches)


cdef int reduce_within_host(Collective* job) except -1 nogil:
    """Combine the neighbours' sources into their leader's target, each of them a share."""
    cdef Team* team = job.team
    cdef Piece total
    cdef int leader = next_neighbour(team, 0), rank = leader, place = 0, neighbours = 0
    while rank < team.size:
        place += rank < team.rank
        neighbours += 1
        rank = next_neighbour(team, rank + 1)
    cdef size_t at = job.call.count * place // neighbours * job.call.itemsize, nbytes
    cdef size_t end = job.call.count * (place + 1) // neighbours * job.call.itemsize
    while at < end:
        nbytes = min(<size_t>PIECE, end - at)
        memcpy(total.bytes, piece_of(job, leader, at, nbytes, NULL), nbytes)
        rank = next_neighbour(team, leader + 1)
        while rank < team.size:
            job.combine(total.bytes, total.bytes, piece_of(job, rank, at, nbytes, NULL),
                        nbytes // job.call.itemsize)
            rank = next_neighbour(team, rank + 1)
        deliver(job, leader, at, total.bytes, nbytes)
        at += nbytes
    return 0


cdef int reduce_among_leaders(Collective* job, char* scratch, size_t piece) except -1 nogil:
    """Combine this host's share of the hosts' results, and put it in every leader's target."""
    cdef Team* team = job.team
    cdef int leaders[MAX_PES]
    cdef int hosts = find_leaders(team, leaders), place = 0, host
    cdef Sides sides
    while leaders[place] != team.rank:
        place += 1
    cdef size_t at = job.call.count * place // hosts * job.call.itemsize, nbytes
    cdef size_t end = job.call.count * (place + 1) // hosts * job.call.itemsize
    while at < end:
        nbytes = min(piece, end - at)
        for host in range(hosts):
            sides = sides_of(job, leaders[host])
            get_bytes(member(team, leaders[host]),
                      (sides.target if hosts < team.size else sides.source) + at,
                      scratch + host * piece, nbytes, False)
        complete()
        for host in range(1, hosts):
            job.combine(scratch, scratch, scratch + host * piece, nbytes // job.call.itemsize)
        for host in range(hosts):
            put_bytes(member(team, leaders[host]), sides_of(job, leaders[host]).target + at,
                      scratch, nbytes, False)
        complete()
        at += nbytes
    return 0


cdef int reduce_across_hosts(Collective* job) except -1 nogil:
    cdef int leaders[MAX_PES]
    cdef int hosts = find_leaders(job.team, leaders)
    if job.call.op != OP_REDUCE:
        # Each member of a scan has a result of its own.
        with_scratch(reduce_own_share, job, 3)
        return close_collective(job)
    if hosts < job.team.size:
        reduce_within_host(job)
        open_collective(job)
    if next_neighbour(job.team, 0) == job.team.rank:
        with_scratch(reduce_among_leaders, job, hosts)
    return copy_from_leader(job, job.own.nbytes, True)


cdef bint suits_parcels(Collective* job) noexcept nogil:
    # A PE has room for the parcels of one team only, and the world's is the one that counts.
    cdef int leaders[MAX_PES]
    return (job.team.board == WORLD.team.board and job.call.op == OP_REDUCE
            and job.own.nbytes <= PARCEL_BYTES and 1 < find_leaders(job.team, leaders) <= PARCEL_HOSTS)


cdef int reduce_in_parcels(Collective* job) except -1 nogil:
    """Have each leader send its host's result to all, in one trip over the network.

    Like letters, parcels alternate between two slots, and are read only once all agree.
    """
    cdef Team* team = job.team
    cdef int leaders[MAX_PES]
    cdef int hosts = find_leaders(team, leaders), leader = next_neighbour(team, 0), place = 0, host
    cdef size_t result = job.own.source, slot
    cdef int pe
    if hosts < team.size:
        open_collective(job)
        reduce_within_host(job)
        open_collective(job)
        result = job.own.target
    slot = <char*>mine.parcels - <char*>mine
    slot += (max(board_sequence[team.board], epoch) & 1) * PARCEL_HOSTS * PARCEL_BYTES
    while leaders[place] != leader:
        place += 1
    for host in range(hosts if team.rank == leader else 0):
        pe = member(team, leaders[host])
        if pe == me or emulating:
            put_bytes(pe, slot + place * PARCEL_BYTES, own(result), job.own.nbytes, False)
        else:
            mail_parcel(pe, slot + place * PARCEL_BYTES, own(result), job.own.nbytes)
    close_collective(job)
    cdef char* parcels = window[member(team, leader)] + slot
    for host in range(1, hosts):
        job.combine(own(job.own.target), parcels if host == 1 else own(job.own.target),
                    parcels + host * PARCEL_BYTES, job.call.count)
    return 0
