# Replays all PEs' events in an order in which they could have happened. A PE is held back at an
# atomic or a lock until the earlier ones on that heap have been replayed, and at a collective until
# all members have arrived.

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
    other texts are numbers in their PE's `texts`. A lock is its home, its address, its allocation,
    and a number that tells it from the locks that had that address before.
    """

    cdef readonly list processes
    #: Where the checker could not see: each key is a site and the number of a text that says why.
    cdef readonly dict misses
    #: By lock and site of a release without holding: the site that held it, if any, and the phase.
    cdef readonly dict stray_unlocks
    #: For a lock held and a lock then awaited: by PE and its other locks, both sites and the phase.
    cdef readonly dict nestings
    #: Whether the run has a split barrier.
    cdef readonly bint has_split_barrier
    cdef Shadow shadow
    cdef list sites, histories, turns
    cdef dict site_numbers, collectives, words, locks, holders
    cdef CachedSite cached_sites[CACHED_SITES]
    cdef uint64_t collective_count, chunks_made
    cdef int n

    def __cinit__(self, int n):
        self.n, self.processes, self.sites = n, [Process(pe, n) for pe in range(n)], []
        self.shadow, self.turns = Shadow(self.processes, self.sites), [0] * n
        self.histories = []
        self.site_numbers, self.collectives, self.words, self.locks, self.holders = {}, {}, {}, {}, {}
        self.misses, self.stray_unlocks, self.nestings = {}, {}, {}

    @property
    def conflicts(self):
        return [*self.shadow.conflicts.values(), *self.shadow.overtaken.values()]

    def history(self, site):
        return self.histories[self.site_numbers[site]]

    def feed(self, list pieces):
        """Take a PE's number and the bytes of its next deeds, for each piece, and replay them."""
        cdef Process process
        cdef bint moved = True
        for pe, deeds in pieces:
            (<Process>self.processes[pe]).backlog.append(<bytes?>deeds)
        while moved:
            moved = False
            for process in self.processes:
                moved |= self.advance(process)

    cdef bint advance(self, Process process) except -1:
        """Replay a PE's events until one must wait. Tell whether any was replayed."""
        cdef bint moved = False
        cdef bytes deeds
        while process.backlog:
            deeds = process.backlog[0]
            while process.position + <Py_ssize_t>sizeof(Deed) <= len(deeds):
                if not self.replay(process, <Deed*>(<char*>deeds + process.position)):
                    return moved
                process.position, moved = process.position + sizeof(Deed), True
            process.backlog.popleft()
            process.position = 0
        return moved

    cdef inline bint replay(self, Process process, Deed* deed) except -1:
        """Give False if the deed must wait."""
        cdef int act = deed.act
        cdef size_t run
        cdef Clock everyone
        if act == ACT_TEXT:
            process.texts[deed.file] = process.texts.get(deed.file, b"") + (<char*>deed)[:deed.line]
            return True
        if deed.turn:
            if <uint32_t>self.turns[deed.peer] + 1 != deed.turn:
                return False
            self.turns[deed.peer] = deed.turn
        if act <= ACT_JOINT:
            self.access(process, deed)
        elif act == ACT_FENCE or act == ACT_QUIET:
            if not deed.traits & TRAIT_NOSTORE:
                process.publish_stores()
            if act == ACT_FENCE:
                process.fence(deed.stream)
            else:
                process.quiet(deed.stream, deed.peer, False)
        elif act == ACT_SETTLE:
            process.quiet(deed.stream, deed.peer, True)
        elif act == ACT_ARRIVE:
            self.arrive(process, deed)
        elif act == ACT_LEAVE:
            return self.leave(process, deed)
        elif act == ACT_FINISH:
            process.confirm(self.collective_completion(process.collective, process.pe))
            everyone = self.collective_completion(process.collective, -1).everyone
            everyone.times[process.pe] = process.time()
        elif ACT_LOCK <= act <= ACT_STRAY_UNLOCK:
            self.lock(process, deed)
        elif act == ACT_BLANK or act == ACT_WRITTEN:
            if act == ACT_BLANK and not deed.allocation:
                self.chunks_made += 1
                site = self.sites[self.site(process, deed)]
                self.shadow.chunks[deed.peer, deed.address] = (
                    deed.address + deed.nbytes, site, self.chunks_made)
            for run in range(deed.count):
                self.shadow.mark(deed.peer, deed.address + run * deed.stride,
                                 deed.address + run * deed.stride + deed.nbytes, act == ACT_BLANK)
        elif act == ACT_MISS:
            self.misses[self.sites[self.site(process, deed)], deed.stream] = None
        elif act == ACT_END:
            process.ended = True
        return True

    cdef inline int64_t site(self, Process process, Deed* deed) except -1:
        cdef int traits = deed.traits & SITE_TRAITS
        cdef uint64_t where = <uint64_t>deed.allocation << 32 | deed.line
        cdef uint64_t what = (<uint64_t>(process.pe + 1) << 48 | <uint64_t>deed.file << 32
                              | traits << 16 | deed.act << 8 | deed.op)
        cdef uint32_t atomicity = deed.domain << 8 | deed.number_kind
        cdef CachedSite* cached = &self.cached_sites[
            (where * 0x9E3779B97F4A7C15ULL + what * 0xC2B2AE3D27D4EB4FULL) >> 54]
        if cached.where != where or cached.what != what or cached.atomicity != atomicity:
            site = (process.pe, deed.file, deed.line, deed.act, deed.op, traits, deed.allocation,
                    deed.domain, deed.number_kind)
            if site not in self.site_numbers:
                history = History()
                history.number = self.site_numbers[site] = len(self.sites)
                self.sites.append(site)
                self.histories.append(history)
            cached[0] = CachedSite(where, what, atomicity, self.site_numbers[site])
        return cached.number

    cdef int access(self, Process process, Deed* deed) except -1:
        cdef int act = deed.act, traits = deed.traits
        cdef bint writes = traits & TRAIT_WRITES, word = traits & TRAIT_WORD
        cdef Access access
        cdef Channel channel = None
        cdef Completion completion
        cdef Update last = None
        access.clock, access.follows = process.clock.times, process.pe
        access.process = <PyObject*>process
        access.channel = access.fence_count = access.collective_id = 0
        access.window = ~deed.peer if traits & TRAIT_PRIVATE else deed.peer
        access.reads = not writes or (traits & TRAIT_ATOMIC and not traits & TRAIT_REPLACES)
        # A PE's own accesses to private memory are in order, but for its unfinished transfers.
        access.kept = act == ACT_PENDING or not traits & TRAIT_PRIVATE
        if act == ACT_PENDING:
            channel = process.channel(deed.stream, deed.far if traits & TRAIT_BUFFER else deed.peer)
        elif act == ACT_UPDATE or act == ACT_RELAXED or (word and not traits & TRAIT_TESTS):
            channel = process.channel(deed.stream, deed.peer)
        elif act == ACT_STORE and process.streams and not traits & TRAIT_PRIVATE:
            channel = process.channel(0, deed.peer)
        if channel is not None and act != ACT_PENDING and (writes or act == ACT_NOW):
            access.channel, access.fence_count = channel.id, channel.batch.fence_count
        if word:
            key = <uint64_t>deed.peer << 48 | deed.address
            last = self.words.get(key)
        if word and writes and not traits & TRAIT_IDLE:
            completion = self.words[key] = new_update(process, deed, channel.batch, last)
        else:
            completion = self.completion(process, deed, channel)
        if traits & (TRAIT_EARLY | TRAIT_OWNERS) and len(process.collective.arrivals) > 1:
            access.follows = -1
            access.clock = (process.collective.common if traits & TRAIT_EARLY
                            else <Clock>process.collective.arrivals[deed.peer]).times
        access.collective_id = completion.collective_id
        access.entry = Entry(NULL, 0, process.time(), <PyObject*>completion, self.site(process, deed),
                             deed.phase, deed.nbytes if traits & TRAIT_ATOMIC else 0,
                             deed.domain, deed.number_kind, writes)
        (<History>self.histories[access.entry.site]).extend(deed, &process.operands)
        self.shadow.touch(&access, deed.address, deed.nbytes, 1 if word else deed.count, deed.stride)
        if word:
            self.synchronise(process, deed, channel, last, completion)
        return 0

    cdef inline Completion completion(self, Process process, Deed* deed, Channel channel):
        cdef int act = deed.act
        cdef bint writes = deed.traits & TRAIT_WRITES
        if act == ACT_NOW or (act == ACT_RELAXED and not writes):
            return process.done_now()
        if act == ACT_STORE:
            return process.stored()
        if act == ACT_JOINT:
            return self.collective_completion(process.collective,
                                              -1 if deed.traits & TRAIT_LATE else deed.peer)
        if act == ACT_PENDING or not writes:
            return process.pending(channel, writes)
        if act == ACT_RELAXED:
            if channel.relaxed is None:
                channel.relaxed = new_completion(process.pe, True, channel.batch)
            return channel.relaxed
        if not deed.traits & TRAIT_PAYLOAD:
            return channel.batch
        if process.payload is None:
            process.payload = Payload.__new__(Payload)
            process.payload.origin, process.payload.batch = process.pe, channel.batch
        return process.payload

    cdef int synchronise(self, Process process, Deed* deed, Channel channel, Update last,
                         Completion completion) except -1:
        """Acquire the update that an access to a word has read, and release the one that it has made.

        This orders what the PE does next, and not the access itself.
        """
        cdef bint updates = isinstance(completion, Update)
        cdef Update seen = last if deed.traits & TRAIT_FETCHES and still_holds(last, deed) else None
        if deed.traits & TRAIT_TESTS:
            seen = earliest_to_pass(process, seen, deed)
            if seen is not None and seen.payload is not None and not seen.payload.signal.awaited:
                seen.payload.signal.wait, seen.payload.signal.awaited = deed[0], True
            return acquire(process, seen)
        if deed.act == ACT_NOW:
            process.confirm_batches(channel.batch.earlier)
            acquire(process, <Update>completion if updates and deed.traits & TRAIT_FETCHES else seen)
            if updates and not deed.traits & TRAIT_FETCHES:
                # A strict write: complete, though the PE has seen nothing.
                process.publish_stores()
                process.quiet(deed.stream, deed.peer, False)
        elif seen is not None:
            if channel.fetched is None:
                channel.fetched = {}
            channel.fetched[deed.address] = seen
        if updates:
            if process.snapshot is None:
                process.snapshot = process.clock.copy()
            (<Update>completion).clock = process.snapshot
            if (<Update>completion).payload is not None:
                add_signal(<Update>completion, channel, deed, self.shadow.overtaken)
            process.release(deed)
        return 0

    cdef Completion collective_completion(self, Collective collective, int owner):
        if collective.completions is None:
            collective.completions = {}
        cdef Completion completion = collective.completions.get(owner)
        if completion is None:
            completion = collective.completions[owner] = new_completion(-1)
            completion.collective_id = collective.id
            completion.everyone = new_clock(self.n, 255) if owner < 0 else None
        return completion

    cdef int arrive(self, Process process, Deed* deed) except -1:
        cdef Clock clock
        self.has_split_barrier |= deed.op == OP_UPC_NOTIFY
        team = (deed.address, deed.stride if deed.count > 1 else 1, deed.count)
        number = process.collectives[team] = process.collectives.get(team, 0) + 1
        cdef Collective collective = self.collectives.get((team, number))
        if collective is None:
            collective = self.collectives[team, number] = Collective()
            self.collective_count += 1
            collective.arrivals, collective.missing = [None] * deed.count, deed.count
            collective.id, collective.idle = self.collective_count, deed.count == self.n
        if deed.traits & TRAIT_WRITES:
            process.publish_stores()
        collective.arrivals[(process.pe - <int>deed.address) // <int>team[1]] = process.clock.copy()
        collective.idle &= deed.traits & TRAIT_IDLE != 0 and not process.streams
        collective.missing -= 1
        process.collective = collective
        process.release(deed)
        if collective.missing:
            return 0
        del self.collectives[team, number]
        collective.joined, collective.common = new_clock(self.n), new_clock(self.n, 255)
        for clock in collective.arrivals:
            collective.joined.join(clock)
            collective.common.meet(clock)
        if collective.idle:
            self.shadow.clear()
            self.words.clear()
            self.locks.clear()
        return 0

    cdef bint leave(self, Process process, Deed* deed) except -1:
        cdef Collective collective = process.collective
        if collective is None or collective.missing:
            return False
        if deed.count == <uint64_t>len(collective.arrivals):
            process.join(collective.joined)
        else:
            for clock in collective.arrivals[deed.address:deed.address + deed.count]:
                process.join(clock)
        return True

    cdef int lock(self, Process process, Deed* deed) except -1:
        serial = self.shadow.chunks.get((deed.peer, deed.address), (0, None, 0))[2]
        lock = (deed.peer, deed.address, deed.allocation, serial)
        site = self.sites[self.site(process, deed)]
        if deed.act == ACT_STRAY_UNLOCK:
            self.stray_unlocks.setdefault((lock, site), (self.holders.get(lock), deed.phase))
        elif deed.act == ACT_UNLOCK:
            process.held.pop(lock, None)
            self.holders.pop(lock, None)
            self.locks[lock] = process.clock.copy()
            process.release(deed)
        else:
            if lock in self.locks:
                process.join(self.locks[lock])
            # An attempt never waits, so it closes no cycle.
            for outer in process.held if deed.op == OP_SET_LOCK or deed.op == OP_UPC_LOCK else ():
                examples = self.nestings.setdefault((outer, lock), {})
                if len(examples) < NESTINGS:
                    examples.setdefault((process.pe, frozenset(process.held)),
                                        (process.held[outer], site, deed.phase))
            process.held[lock] = self.holders[lock] = site
        return 0
