# Follows all PEs' deeds in an order in which they could have happened: a PE is held back at a turn
# that has not come, and at a meeting that somebody has yet to reach.

cdef enum:
    CACHED_SITES = 1024
    SITE_TRAITS = (TRAIT_WRITES | TRAIT_ATOMIC | TRAIT_UPC | TRAIT_BUFFER | TRAIT_PRIVATE
                   | TRAIT_EARLY | TRAIT_OWNERS | TRAIT_LATE | TRAIT_PAYLOAD)
    # The examples kept of one order of two locks.
    NESTINGS = 64

cdef struct CachedSite:
    uint64_t where, what
    uint32_t atomicity, number


@cython.final
cdef class Detector:
    """Takes the deeds of `n` PEs, in pieces, and keeps what it finds.

    A site is a tuple: PE, file, line, act, op, traits, allocation, domain, number kind. Files and
    other texts are numbers in their PE's `texts`. A lock is its home, its address, its allocation, and a number
    that tells it from the locks that had that address before.
    """

    cdef readonly list actors
    #: Each a site and the number of a reason.
    cdef readonly dict misses
    #: By lock and site of a release without holding: who held it, at which site, and the phase.
    cdef readonly dict strays
    #: For a lock held and a lock then awaited: by PE and its other locks, both sites and the phase.
    cdef readonly dict nestings
    #: Whether the run has a split barrier.
    cdef readonly bint splits
    cdef Shadow shadow
    cdef list sites, histories, turns
    cdef dict site_numbers, meetings, words, locks, holders
    cdef CachedSite cached_sites[CACHED_SITES]
    cdef uint64_t meetings_held, chunks_made
    cdef int n

    def __cinit__(self, int n):
        self.n, self.actors, self.sites = n, [Actor(pe, n) for pe in range(n)], []
        self.shadow, self.turns = Shadow(self.actors, self.sites), [0] * n
        self.histories = []
        self.site_numbers, self.meetings, self.words, self.locks, self.holders = {}, {}, {}, {}, {}
        self.misses, self.strays, self.nestings = {}, {}, {}

    @property
    def clashes(self):
        return [*self.shadow.clashes.values(), *self.shadow.overtaken.values()]

    def history(self, site):
        return self.histories[self.site_numbers[site]]

    def feed(self, list pieces):
        """Take a PE's number and the bytes of its next deeds, for each piece, and follow them."""
        cdef Actor actor
        cdef bint moved = True
        for pe, deeds in pieces:
            (<Actor>self.actors[pe]).backlog.append(<bytes?>deeds)
        while moved:
            moved = False
            for actor in self.actors:
                moved |= self.follow(actor)

    cdef bint follow(self, Actor actor) except -1:
        cdef bint moved = False
        cdef bytes deeds
        while actor.backlog:
            deeds = actor.backlog[0]
            while actor.position + <Py_ssize_t>sizeof(Deed) <= len(deeds):
                if not self.perform(actor, <Deed*>(<char*>deeds + actor.position)):
                    return moved
                actor.position, moved = actor.position + sizeof(Deed), True
            actor.backlog.popleft()
            actor.position = 0
        return moved

    cdef inline bint perform(self, Actor actor, Deed* deed) except -1:
        """Give False if the deed must wait."""
        cdef int act = deed.act
        cdef size_t run
        if act == ACT_TEXT:
            actor.texts[deed.file] = actor.texts.get(deed.file, b"") + (<char*>deed)[:deed.line]
            return True
        if deed.turn:
            if <uint32_t>self.turns[deed.peer] + 1 != deed.turn:
                return False
            self.turns[deed.peer] = deed.turn
        if act <= ACT_JOINT:
            self.access(actor, deed)
        elif act == ACT_FENCE or act == ACT_QUIET:
            if not deed.traits & TRAIT_NOSTORE:
                actor.publish_stores()
            if act == ACT_FENCE:
                actor.fence(deed.stream)
            else:
                actor.quiet(deed.stream, deed.peer, False)
        elif act == ACT_SETTLE:
            actor.quiet(deed.stream, deed.peer, True)
        elif act == ACT_ARRIVE:
            self.arrive(actor, deed)
        elif act == ACT_LEAVE:
            return self.leave(actor, deed)
        elif act == ACT_FINISH:
            actor.witness(self.joint_ticket(actor.meeting, actor.pe))
            self.joint_ticket(actor.meeting, -1).everyone.times[actor.pe] = actor.time()
        elif ACT_LOCK <= act <= ACT_STRAY_UNLOCK:
            self.lock(actor, deed)
        elif act == ACT_BLANK or act == ACT_WRITTEN:
            if act == ACT_BLANK and not deed.allocation:
                self.chunks_made += 1
                self.shadow.chunks[deed.peer, deed.address] = (
                    deed.address + deed.nbytes, self.sites[self.site(actor, deed)], self.chunks_made)
            for run in range(deed.count):
                self.shadow.renew(deed.peer, deed.address + run * deed.stride,
                                  deed.address + run * deed.stride + deed.nbytes, act == ACT_BLANK)
        elif act == ACT_MISS:
            self.misses[self.sites[self.site(actor, deed)], deed.stream] = None
        elif act == ACT_END:
            actor.ended = True
        return True

    cdef inline int64_t site(self, Actor actor, Deed* deed) except -1:
        cdef int traits = deed.traits & SITE_TRAITS
        cdef uint64_t where = <uint64_t>deed.allocation << 32 | deed.line
        cdef uint64_t what = (<uint64_t>(actor.pe + 1) << 48 | <uint64_t>deed.file << 32
                              | traits << 16 | deed.act << 8 | deed.op)
        cdef uint32_t atomicity = deed.domain << 8 | deed.number_kind
        cdef CachedSite* cached = &self.cached_sites[
            (where * 0x9E3779B97F4A7C15ULL + what * 0xC2B2AE3D27D4EB4FULL) >> 54]
        if cached.where != where or cached.what != what or cached.atomicity != atomicity:
            site = (actor.pe, deed.file, deed.line, deed.act, deed.op, traits, deed.allocation,
                    deed.domain, deed.number_kind)
            if site not in self.site_numbers:
                history = History()
                history.number = self.site_numbers[site] = len(self.sites)
                self.sites.append(site)
                self.histories.append(history)
            cached[0] = CachedSite(where, what, atomicity, self.site_numbers[site])
        return cached.number

    cdef int access(self, Actor actor, Deed* deed) except -1:
        cdef int act = deed.act, traits = deed.traits
        cdef bint writes = traits & TRAIT_WRITES, word = traits & TRAIT_WORD
        cdef Access access
        cdef Channel channel = None
        cdef Ticket ticket
        cdef Update last = None
        access.clock, access.actor, access.follows = actor.clock.times, <PyObject*>actor, actor.pe
        access.channel = access.epoch = access.family = 0
        access.window = ~deed.peer if traits & TRAIT_PRIVATE else deed.peer
        access.reads = not writes or (traits & TRAIT_ATOMIC and not traits & TRAIT_REPLACES)
        # A PE's own accesses to private memory are in order, but for its unfinished transfers.
        access.kept = act == ACT_PENDING or not traits & TRAIT_PRIVATE
        if act == ACT_PENDING:
            channel = actor.channel(deed.stream, deed.far if traits & TRAIT_BUFFER else deed.peer)
        elif act == ACT_UPDATE or act == ACT_RELAXED or (word and not traits & TRAIT_TESTS):
            channel = actor.channel(deed.stream, deed.peer)
        elif act == ACT_STORE and actor.streams and not traits & TRAIT_PRIVATE:
            channel = actor.channel(0, deed.peer)
        if channel is not None and act != ACT_PENDING and (writes or act == ACT_NOW):
            access.channel, access.epoch = channel.id, channel.batch.epoch
        if word:
            key = <uint64_t>deed.peer << 48 | deed.address
            last = self.words.get(key)
        if word and writes and not traits & TRAIT_IDLE:
            ticket = self.words[key] = new_update(actor, deed, channel.batch, last)
        else:
            ticket = self.ticket(actor, deed, channel)
        if traits & (TRAIT_EARLY | TRAIT_OWNERS) and len(actor.meeting.arrivals) > 1:
            access.follows = -1
            access.clock = (actor.meeting.common if traits & TRAIT_EARLY
                            else <Clock>actor.meeting.arrivals[deed.peer]).times
        access.family = ticket.family
        access.entry = Entry(NULL, 0, actor.time(), <PyObject*>ticket, self.site(actor, deed),
                             deed.phase, deed.nbytes if traits & TRAIT_ATOMIC else 0,
                             deed.domain, deed.number_kind, writes)
        (<History>self.histories[access.entry.site]).extend(deed, &actor.operands)
        self.shadow.touch(&access, deed.address, deed.nbytes, 1 if word else deed.count, deed.stride)
        if word:
            self.hear(actor, deed, channel, last, ticket)
        return 0

    cdef inline Ticket ticket(self, Actor actor, Deed* deed, Channel channel):
        cdef int act = deed.act
        cdef bint writes = deed.traits & TRAIT_WRITES
        if act == ACT_NOW or (act == ACT_RELAXED and not writes):
            return actor.done_now()
        if act == ACT_STORE:
            return actor.stored()
        if act == ACT_JOINT:
            return self.joint_ticket(actor.meeting, -1 if deed.traits & TRAIT_LATE else deed.peer)
        if act == ACT_PENDING or not writes:
            return actor.pending(channel, writes)
        if act == ACT_RELAXED:
            if channel.relaxed is None:
                channel.relaxed = new_ticket(actor.pe, True, channel.batch)
            return channel.relaxed
        if not deed.traits & TRAIT_PAYLOAD:
            return channel.batch
        if actor.payload is None:
            actor.payload = Payload.__new__(Payload)
            actor.payload.origin, actor.payload.batch = actor.pe, channel.batch
        return actor.payload

    cdef int hear(self, Actor actor, Deed* deed, Channel channel, Update last,
                  Ticket ticket) except -1:
        """Have a PE learn what a word's value tells it. That orders nothing for the deed itself."""
        cdef bint updates = isinstance(ticket, Update)
        cdef Update seen = last if deed.traits & TRAIT_FETCHES and still_holds(last, deed) else None
        if deed.traits & TRAIT_TESTS:
            seen = earliest_to_pass(actor, seen, deed)
            if seen is not None and seen.payload is not None and not seen.payload.signal.awaited:
                seen.payload.signal.wait, seen.payload.signal.awaited = deed[0], True
            return acquire(actor, seen)
        if deed.act == ACT_NOW:
            actor.witness_batches(channel.batch.earlier)
            acquire(actor, <Update>ticket if updates and deed.traits & TRAIT_FETCHES else seen)
            if updates and not deed.traits & TRAIT_FETCHES:
                # A strict write: complete, though the PE has seen nothing.
                actor.publish_stores()
                actor.quiet(deed.stream, deed.peer, False)
        elif seen is not None:
            if channel.fetched is None:
                channel.fetched = {}
            channel.fetched[deed.address] = seen
        if updates:
            if actor.snapshot is None:
                actor.snapshot = actor.clock.copy()
            (<Update>ticket).news = actor.snapshot
            if (<Update>ticket).payload is not None:
                join_burst(<Update>ticket, channel, deed, self.shadow.overtaken)
            actor.release(deed)
        return 0

    cdef Ticket joint_ticket(self, Meeting meeting, int owner):
        if meeting.tickets is None:
            meeting.tickets = {}
        cdef Ticket ticket = meeting.tickets.get(owner)
        if ticket is None:
            ticket = meeting.tickets[owner] = new_ticket(-1)
            ticket.family = meeting.id
            ticket.everyone = new_clock(self.n, 255) if owner < 0 else None
        return ticket

    cdef int arrive(self, Actor actor, Deed* deed) except -1:
        cdef Clock clock
        self.splits |= deed.op == OP_UPC_NOTIFY
        team = (deed.address, deed.stride if deed.count > 1 else 1, deed.count)
        number = actor.meetings[team] = actor.meetings.get(team, 0) + 1
        cdef Meeting meeting = self.meetings.get((team, number))
        if meeting is None:
            meeting = self.meetings[team, number] = Meeting()
            self.meetings_held += 1
            meeting.arrivals, meeting.missing = [None] * deed.count, deed.count
            meeting.id, meeting.idle = self.meetings_held, deed.count == self.n
        if deed.traits & TRAIT_WRITES:
            actor.publish_stores()
        meeting.arrivals[(actor.pe - <int>deed.address) // <int>team[1]] = actor.clock.copy()
        meeting.idle &= deed.traits & TRAIT_IDLE != 0 and not actor.streams
        meeting.missing -= 1
        actor.meeting = meeting
        actor.release(deed)
        if meeting.missing:
            return 0
        del self.meetings[team, number]
        meeting.joined, meeting.common = new_clock(self.n), new_clock(self.n, 255)
        for clock in meeting.arrivals:
            meeting.joined.join(clock)
            meeting.common.meet(clock)
        if meeting.idle:
            self.shadow.clear()
            self.words.clear()
            self.locks.clear()
        return 0

    cdef bint leave(self, Actor actor, Deed* deed) except -1:
        cdef Meeting meeting = actor.meeting
        if meeting is None or meeting.missing:
            return False
        if deed.count == <uint64_t>len(meeting.arrivals):
            actor.learn(meeting.joined)
        else:
            for clock in meeting.arrivals[deed.address:deed.address + deed.count]:
                actor.learn(clock)
        return True

    cdef int lock(self, Actor actor, Deed* deed) except -1:
        serial = self.shadow.chunks.get((deed.peer, deed.address), (0, None, 0))[2]
        lock = (deed.peer, deed.address, deed.allocation, serial)
        site = self.sites[self.site(actor, deed)]
        if deed.act == ACT_STRAY_UNLOCK:
            self.strays.setdefault((lock, site), (self.holders.get(lock), deed.phase))
        elif deed.act == ACT_UNLOCK:
            actor.held.pop(lock, None)
            self.holders.pop(lock, None)
            self.locks[lock] = actor.clock.copy()
            actor.release(deed)
        else:
            if lock in self.locks:
                actor.learn(self.locks[lock])
            # An attempt never waits, so it closes no cycle.
            for outer in actor.held if deed.op == OP_SET_LOCK or deed.op == OP_UPC_LOCK else ():
                examples = self.nestings.setdefault((outer, lock), {})
                if len(examples) < NESTINGS:
                    examples.setdefault((actor.pe, frozenset(actor.held)),
                                        (actor.held[outer], site, deed.phase))
            actor.held[lock] = self.holders[lock] = site
        return 0
