# Replays all PEs' events in an order in which they could have happened. A PE is held back at an
# atomic or a lock until the earlier ones on that heap have been replayed, and at a collective until
# all members have arrived.

cdef enum:
    CACHED_SITES = 1024
    SITE_FLAGS = (CHECK_FLAG_WRITES | CHECK_FLAG_ATOMIC | CHECK_FLAG_UPC | CHECK_FLAG_BUFFER
                  | CHECK_FLAG_PRIVATE | CHECK_FLAG_EARLY | CHECK_FLAG_OWNERS | CHECK_FLAG_LATE
                  | CHECK_FLAG_PAYLOAD)
    # The examples kept of one order of two locks.
    NESTINGS = 64

cdef struct CachedSite:
    uint64_t where, what, detail
    uint32_t number


@cython.final
cdef class Detector:
    """Takes the events of `n` PEs, in pieces, and keeps what it finds.

    A site is a tuple: PE, file, line, kind, op, flags, allocation, domain, number kind, text. Files
    and texts are numbers in their PE's `texts`. A lock is its home, its address, its allocation,
    and a number that tells it from the locks that had that address before.
    """

    cdef readonly list processes
    #: Where the checker could not see: sites whose texts say why.
    cdef readonly set misses
    #: By lock and site of a release without holding: the site that held it, if any, and the phase.
    cdef readonly dict stray_unlocks
    #: For a lock held and a lock then awaited: by PE and its other locks, both sites and the phase.
    cdef readonly dict nestings
    #: Whether the run has a split barrier.
    cdef readonly bint has_split_barrier
    cdef Shadow shadow
    cdef list sites, histories, sequences
    cdef dict site_numbers, collectives, words, locks, holders
    cdef CachedSite cached_sites[CACHED_SITES]
    cdef uint64_t collective_count, chunks_made
    cdef int n

    def __cinit__(self, int n):
        self.n, self.processes, self.sites = n, [Process(pe, n) for pe in range(n)], []
        self.shadow, self.sequences = Shadow(self.processes, self.sites), [0] * n
        self.histories = []
        self.site_numbers, self.collectives, self.words = {}, {}, {}
        self.locks, self.holders = {}, {}
        self.misses, self.stray_unlocks, self.nestings = set(), {}, {}

    @property
    def conflicts(self):
        return [*self.shadow.conflicts.values(), *self.shadow.overtaken.values()]

    @property
    def communicated(self):
        """The allocations that a routine has touched, or a PE in another's heap."""
        return {site[6] for site, history in zip(self.sites, self.histories)
                if (<History>history).communicates}

    def history(self, site):
        return self.histories[self.site_numbers[site]]

    def feed(self, list pieces):
        """Take a PE's number and the bytes of its next events, for each piece, and replay them."""
        cdef Process process
        cdef bint moved = True
        for pe, events in pieces:
            (<Process>self.processes[pe]).backlog.append(<bytes?>events)
        while moved:
            moved = False
            for process in self.processes:
                moved |= self.advance(process)

    cdef bint advance(self, Process process) except -1:
        """Replay a PE's events until one must wait. Tell whether any was replayed."""
        cdef bint moved = False
        cdef bytes events
        while process.backlog:
            events = process.backlog[0]
            while process.position + <Py_ssize_t>sizeof(CheckEvent) <= len(events):
                if not self.replay(process, <CheckEvent*>(<char*>events + process.position)):
                    return moved
                process.position, moved = process.position + sizeof(CheckEvent), True
            process.backlog.popleft()
            process.position = 0
        return moved

    cdef inline bint replay(self, Process process, CheckEvent* event) except -1:
        """Give False if the event must wait."""
        cdef int kind = event.kind
        cdef CheckText* text = <CheckText*>event
        cdef Clock everyone
        if kind == CHECK_KIND_TEXT:
            piece = (<char*>text.data)[:text.length]
            process.texts[text.number] = process.texts.get(text.number, b"") + piece
            return True
        if event.sequence:
            if <uint32_t>self.sequences[event.pe] + 1 != event.sequence:
                return False
            self.sequences[event.pe] = event.sequence
        if kind == CHECK_KIND_FENCE or kind == CHECK_KIND_QUIET:
            if not event.flags & CHECK_FLAG_NOSTORE:
                process.publish_stores()
            while event.flags & CHECK_FLAG_FETCHES and process.relaxed_reads:
                acquire(process, process.relaxed_reads.popitem()[1])
            if kind == CHECK_KIND_FENCE:
                process.fence(event.context)
            else:
                process.quiet(event.context, event.pe, False)
        elif kind == CHECK_KIND_COPIES_DONE:
            process.quiet(event.context, event.pe, True)
        elif kind == CHECK_KIND_ARRIVE:
            self.arrive(process, event)
        elif kind == CHECK_KIND_LEAVE:
            return self.leave(process, event)
        elif kind == CHECK_KIND_COLLECTIVE_DONE:
            process.confirm(self.collective_completion(process.collective, process.pe))
            everyone = self.collective_completion(process.collective, -1).everyone
            everyone.times[process.pe] = process.time()
        elif kind in (CHECK_KIND_LOCK, CHECK_KIND_UNLOCK, CHECK_KIND_STRAY_UNLOCK):
            self.lock(process, event)
        elif kind == CHECK_KIND_UNINITIALISED or kind == CHECK_KIND_INITIALISED:
            self.mark(process, event, kind == CHECK_KIND_UNINITIALISED)
        elif kind == CHECK_KIND_MISS:
            self.misses.add(self.sites[self.site(process, event)])
        elif kind == CHECK_KIND_END:
            process.ended = True
        elif kind != CHECK_KIND_ORDER:
            self.access(process, event)
        return True

    cdef int mark(self, Process process, CheckEvent* event, bint uninit) except -1:
        cdef uint64_t start
        if uninit and not event.allocation:
            self.chunks_made += 1
            site, end = self.sites[self.site(process, event)], event.address + event.nbytes
            self.shadow.chunks[event.pe, event.address] = end, site, self.chunks_made
        for block in range(event.count):
            start = event.address + block * event.stride
            self.shadow.mark(event.pe, start, start + event.nbytes, uninit)
        return 0

    cdef inline int64_t site(self, Process process, CheckEvent* event) except -1:
        cdef int flags = event.flags & SITE_FLAGS
        cdef uint64_t where = <uint64_t>event.allocation << 32 | event.line
        cdef uint64_t what = (<uint64_t>(process.pe + 1) << 48 | <uint64_t>event.file << 32
                              | flags << 16 | event.kind << 8 | event.op)
        cdef uint64_t detail = <uint64_t>event.text << 32 | event.domain << 8 | event.number_kind
        cdef CachedSite* cached = &self.cached_sites[
            (where * 0x9E3779B97F4A7C15ULL + what * 0xC2B2AE3D27D4EB4FULL) >> 54]
        if cached.where != where or cached.what != what or cached.detail != detail:
            site = (process.pe, event.file, event.line, event.kind, event.op, flags,
                    event.allocation, event.domain, event.number_kind, event.text)
            if site not in self.site_numbers:
                history = History()
                history.number = self.site_numbers[site] = len(self.sites)
                self.sites.append(site)
                self.histories.append(history)
            cached[0] = CachedSite(where, what, detail, self.site_numbers[site])
        return cached.number

    cdef int access(self, Process process, CheckEvent* event) except -1:
        cdef int kind = event.kind, flags = event.flags
        cdef bint writes = flags & CHECK_FLAG_WRITES, word = flags & CHECK_FLAG_WORD
        cdef Access access
        cdef Channel channel = None
        cdef Completion completion
        cdef Update last = None
        access.clock, access.follows = process.clock.times, process.pe
        access.process = <PyObject*>process
        access.channel = access.fence_count = access.collective_id = 0
        access.window = ~event.pe if flags & CHECK_FLAG_PRIVATE else event.pe
        access.reads = not writes or (flags & (CHECK_FLAG_ATOMIC | CHECK_FLAG_FETCHES)
                                      and not flags & CHECK_FLAG_REPLACES)
        # A PE's own accesses to private memory are in order, but for its unfinished transfers.
        access.kept = kind == CHECK_KIND_NONBLOCKING or not flags & CHECK_FLAG_PRIVATE
        if kind == CHECK_KIND_NONBLOCKING:
            channel = process.channel(event.context,
                                      event.remote_pe if flags & CHECK_FLAG_BUFFER else event.pe)
        elif kind in (CHECK_KIND_UPDATE, CHECK_KIND_RELAXED) or (word and not flags & CHECK_FLAG_TESTS):
            channel = process.channel(event.context, event.pe)
        elif kind == CHECK_KIND_STORE and process.contexts and not flags & CHECK_FLAG_PRIVATE:
            channel = process.channel(0, event.pe)
        if channel is not None and kind != CHECK_KIND_NONBLOCKING and (
                writes or kind == CHECK_KIND_BLOCKING):
            access.channel, access.fence_count = channel.id, channel.batch.fence_count
        if word:
            key = <uint64_t>event.pe << 48 | event.address
            last = self.words.get(key)
        if word and writes and not flags & CHECK_FLAG_UNCHANGED:
            completion = self.words[key] = new_update(process, event, channel.batch, last)
        else:
            completion = self.completion(process, event, channel)
        if flags & (CHECK_FLAG_EARLY | CHECK_FLAG_OWNERS) and len(process.collective.arrivals) > 1:
            access.follows = -1
            access.clock = (process.collective.common if flags & CHECK_FLAG_EARLY
                            else <Clock>process.collective.arrivals[event.pe]).times
        access.collective_id = completion.collective_id
        access.entry = Entry(NULL, 0, process.time(), <PyObject*>completion,
                             self.site(process, event),
                             event.phase, event.nbytes if flags & CHECK_FLAG_ATOMIC else 0,
                             event.domain, event.number_kind, writes)
        (<History>self.histories[access.entry.site]).extend(event, process.pe, &process.operands)
        self.shadow.touch(&access, event.address, event.nbytes, event.count, event.stride)
        if word:
            self.synchronise(process, event, channel, last, completion)
        return 0

    cdef inline Completion completion(self, Process process, CheckEvent* event, Channel channel):
        cdef int kind = event.kind
        cdef bint writes = event.flags & CHECK_FLAG_WRITES
        if kind == CHECK_KIND_BLOCKING or (kind == CHECK_KIND_RELAXED and not writes):
            return process.done_on_return()
        if kind == CHECK_KIND_STORE:
            return process.stored()
        if kind == CHECK_KIND_COLLECTIVE:
            return self.collective_completion(process.collective,
                                              -1 if event.flags & CHECK_FLAG_LATE else event.pe)
        if kind == CHECK_KIND_NONBLOCKING or not writes:
            return process.pending(channel, writes)
        if kind == CHECK_KIND_RELAXED:
            if channel.relaxed is None:
                channel.relaxed = new_completion(process.pe, True, channel.batch)
            return channel.relaxed
        if not event.flags & CHECK_FLAG_PAYLOAD:
            return channel.batch
        if process.payload is None:
            process.payload = Payload.__new__(Payload)
            process.payload.origin, process.payload.batch = process.pe, channel.batch
        return process.payload

    cdef int synchronise(self, Process process, CheckEvent* event, Channel channel, Update last,
                         Completion completion) except -1:
        """Acquire the update that an access to a word has read, and release its own.

        This orders what the PE does next, and not the access itself.
        """
        cdef bint updates = isinstance(completion, Update)
        cdef bint fetches = event.flags & CHECK_FLAG_FETCHES
        cdef Update seen = last if fetches and still_holds(last, event) else None
        if event.flags & CHECK_FLAG_TESTS:
            seen = earliest_to_pass(process, seen, event)
            if seen is not None and seen.payload is not None and not seen.payload.signal.awaited:
                seen.payload.signal.wait, seen.payload.signal.awaited = event[0], True
            return acquire(process, seen)
        if event.flags & CHECK_FLAG_RELAXED:
            process.confirm_batches(channel.batch.earlier)
            if updates:
                (<Update>completion).acquisition = new_completion(process.pe)
                process.confirm(completion)
            if process.relaxed_reads is None:
                process.relaxed_reads = {}
            if seen is not None:
                process.relaxed_reads[event.pe, event.address] = seen
        elif event.kind == CHECK_KIND_BLOCKING:
            process.confirm_batches(channel.batch.earlier)
            acquire(process, <Update>completion if updates and fetches else seen)
            if updates and not fetches:
                # A strict write: complete, though the PE has seen nothing.
                process.publish_stores()
                process.quiet(event.context, event.pe, False)
        elif seen is not None:
            if channel.fetched is None:
                channel.fetched = {}
            channel.fetched[event.address] = seen
        if updates:
            if process.snapshot is None:
                process.snapshot = process.clock.copy()
            (<Update>completion).clock = process.snapshot
            if (<Update>completion).payload is not None:
                add_signal(<Update>completion, channel, event, self.shadow.overtaken)
            process.release(event)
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

    cdef int arrive(self, Process process, CheckEvent* event) except -1:
        cdef Clock clock
        self.has_split_barrier |= event.op == OP_UPC_NOTIFY
        team = event.team_start, event.team_stride if event.team_size > 1 else 1, event.team_size
        number = process.collectives[team] = process.collectives.get(team, 0) + 1
        cdef Collective collective = self.collectives.get((team, number))
        if collective is None:
            collective = self.collectives[team, number] = Collective()
            self.collective_count += 1
            collective.arrivals, collective.missing = [None] * event.team_size, event.team_size
            collective.id, collective.idle = self.collective_count, event.team_size == self.n
        if event.flags & CHECK_FLAG_BARRIER:
            process.publish_stores()
        collective.arrivals[(process.pe - event.team_start) // <int>team[1]] = process.clock.copy()
        collective.idle &= event.flags & CHECK_FLAG_BARRIER != 0 and not process.contexts
        collective.missing -= 1
        process.collective = collective
        process.release(event)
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

    cdef bint leave(self, Process process, CheckEvent* event) except -1:
        cdef Collective collective = process.collective
        if collective is None or collective.missing:
            return False
        if event.end_rank - event.first_rank == len(collective.arrivals):
            process.join(collective.joined)
        else:
            for clock in collective.arrivals[event.first_rank:event.end_rank]:
                process.join(clock)
        return True

    cdef int lock(self, Process process, CheckEvent* event) except -1:
        serial = self.shadow.chunks.get((event.pe, event.address), (0, None, 0))[2]
        lock = (event.pe, event.address, event.allocation, serial)
        site = self.sites[self.site(process, event)]
        if event.kind == CHECK_KIND_STRAY_UNLOCK:
            self.stray_unlocks.setdefault((lock, site), (self.holders.get(lock), event.phase))
        elif event.kind == CHECK_KIND_UNLOCK:
            process.held.pop(lock, None)
            self.holders.pop(lock, None)
            self.locks[lock] = process.clock.copy()
            process.release(event)
        else:
            if lock in self.locks:
                process.join(self.locks[lock])
            # An attempt never waits, so it closes no cycle.
            for outer in process.held if event.op == OP_SET_LOCK or event.op == OP_UPC_LOCK else ():
                examples = self.nestings.setdefault((outer, lock), {})
                if len(examples) < NESTINGS:
                    examples.setdefault((process.pe, frozenset(process.held)),
                                        (process.held[outer], site, event.phase))
            process.held[lock] = self.holders[lock] = site
        return 0
