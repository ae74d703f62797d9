# The shadow of memory: for each line of 64 bytes, the last access to each byte from each site.
# If an earlier access from a site races with something, so does the last one, so no pair of lines
# is lost, and the lists are no longer than the program. Accesses to a whole page have one list.

cdef enum:
    PAGE = 4096
    LINES = 64
    CACHED_PAGES = 1024
    # A clash lists the bytes of so many lines, and beyond that only its first and last.
    LISTED_LINES = 1024

cdef uint64_t ALL_BYTES = UINT64_MAX

cdef struct Entry:
    Entry* next
    uint64_t mask, time
    PyObject* ticket
    uint32_t site, phase
    uint32_t atomic  # its width, or 0
    uint16_t domain
    uint8_t number_kind, writes

cdef struct Access:
    Entry entry
    const uint64_t* clock
    PyObject* actor
    int follows  # the PE whose own accesses it follows, or -1
    uint64_t channel, epoch, family
    int window  # the owner's number, or its complement for private memory
    bint reads, kept


cdef inline void drop_entry(Entry** link) noexcept:
    cdef Entry* entry = link[0]
    link[0] = entry.next
    count_use(<Ticket>entry.ticket, -1)
    Py_DECREF(<object>entry.ticket)
    free(entry)


cdef void forget_bytes(Entry** link, uint64_t mask) noexcept:
    while link[0] != NULL:
        link[0].mask &= ~mask
        if link[0].mask:
            link = &link[0].next
        else:
            drop_entry(link)


@cython.final
@cython.no_gc
cdef class Page:
    cdef Entry* whole
    cdef Entry** lines
    # The bytes that nothing has written: all, or else those of `blanks`, if there are any.
    cdef bint blank
    cdef uint64_t* blanks

    def __dealloc__(self):
        self.forget()
        free(self.blanks)

    cdef void forget(self) noexcept:
        cdef int line
        forget_bytes(&self.whole, ALL_BYTES)
        for line in range(LINES if self.lines != NULL else 0):
            forget_bytes(&self.lines[line], ALL_BYTES)
        free(self.lines)
        self.lines = NULL

    cdef uint64_t* blank_lines(self) except NULL:
        if self.blanks == NULL:
            self.blanks = <uint64_t*>allocated(malloc(LINES * sizeof(uint64_t)))
            memset(self.blanks, 255 * self.blank, LINES * sizeof(uint64_t))
            self.blank = False
        return self.blanks

    cdef inline void fill(self, bint blank) noexcept:
        free(self.blanks)
        self.blanks, self.blank = NULL, blank


@cython.final
cdef class Clash:
    """The conflicts between two sites in one PE's memory, or with no `first` a read of blanks.

    If `issued`, the first access is known to have begun before the second, through the `carrier`:
    its op, file, line, peer and stream. `masks` has the bytes of each line, unless `abridged`.
    In a UPC allocation, `chunk` is the site that made that, and the first byte of the clash.
    The first access is `overtaken` if only a signal orders it, whose place a later one can take.
    The second is `early` if it is a collective's, and the first's PE had yet to call that.
    """

    cdef readonly object first, second, carrier, chunk
    cdef readonly int owner
    cdef readonly bint issued, abridged, overtaken, early, in_team
    cdef readonly tuple streams, phases
    cdef readonly dict masks
    cdef readonly uint64_t low, high


cdef inline bint precedes(Ticket ticket, Access* access) noexcept:
    if is_complete(ticket, access.clock) or (ticket.own and ticket.origin == access.follows):
        return True
    if ticket.batch is not None:
        ticket = ticket.batch
    return ((access.channel and ticket.channel == access.channel and ticket.epoch < access.epoch)
            or (access.family and ticket.family == access.family))


cdef inline bint exclude_each_other(Entry* a, Entry* b) noexcept:
    """Whether two accesses are atomics of one type and one atomicity domain."""
    return (a.atomic and a.atomic == b.atomic
            and (a.number_kind == b.number_kind or not a.number_kind or not b.number_kind)
            and (a.domain == b.domain or a.domain == DOMAIN_ANY or b.domain == DOMAIN_ANY))


cdef inline uint64_t mask_of(size_t first, size_t count) noexcept:
    return ALL_BYTES >> (64 - count) << first


@cython.final
cdef class Shadow:
    cdef dict pages, clashes, overtaken
    # Those that have blanks, which outlast a barrier.
    cdef dict blank_pages
    # What UPC's routines have allocated, by PE and address: its end, its site and a serial number.
    cdef dict chunks
    cdef list sites, actors
    cdef uint64_t cached_keys[CACHED_PAGES]
    cdef PyObject* cached_pages[CACHED_PAGES]
    cdef list cached_slots

    def __cinit__(self, list actors, list sites):
        self.pages, self.blank_pages, self.clashes, self.chunks = {}, {}, {}, {}
        self.actors, self.sites, self.cached_slots, self.overtaken = actors, sites, [], {}

    cdef int clear(self) except -1:
        """Forget all accesses, since each precedes everything to come."""
        cdef Page page
        for page in self.pages.values():
            page.forget()
        while self.cached_slots:
            self.cached_pages[<int>self.cached_slots.pop()] = NULL
        self.pages.clear()
        return 0

    cdef inline PyObject* page(self, int window, uint64_t address) except NULL:
        cdef uint64_t key = <uint64_t>window << 48 | address // PAGE
        cdef size_t slot = (key + 97 * <uint64_t>window) % CACHED_PAGES
        if self.cached_pages[slot] == NULL or self.cached_keys[slot] != key:
            page = self.pages.get(key)
            if page is None:
                page = self.pages[key] = self.blank_pages.get(key) or Page.__new__(Page)
            if self.cached_pages[slot] == NULL:
                self.cached_slots.append(slot)
            self.cached_keys[slot], self.cached_pages[slot] = key, <PyObject*>page
        return self.cached_pages[slot]

    cdef int note_clash(self, Entry* entry, Access* access, uint64_t address, uint64_t mask,
                        int lines, dict doubts=None) except -1:
        """Keep a clash, or put it among a signal's `doubts`."""
        cdef dict clashes = self.clashes if doubts is None else doubts
        cdef Ticket ticket = None if entry == NULL else <Ticket>entry.ticket
        cdef Actor actor = <Actor>access.actor
        cdef int origin = -1 if entry == NULL else self.sites[entry.site][0]
        cdef bint issued = entry != NULL and (origin == access.follows
                                              or access.clock[origin] >= entry.time)
        cdef bint early = (entry != NULL and access.follows < 0
                           and actor.meeting.joined.times[origin] >= entry.time)
        cdef Release* release
        cdef int first = 0, last = 63, line
        while not mask >> first & 1:
            first += 1
        while not mask >> last & 1:
            last -= 1
        key = (UINT32_MAX if entry == NULL else entry.site, access.entry.site, access.window, issued,
               early, doubts is None)
        cdef Clash clash = clashes.get(key)
        if clash is None:
            clash = clashes[key] = Clash()
            clash.overtaken, clash.early = doubts is not None, early
            clash.in_team = actor.meeting is not None and len(actor.meeting.arrivals) < actor.clock.n
            clash.second, clash.owner = self.sites[access.entry.site], max(access.window, -1)
            clash.issued, clash.masks, clash.low = issued, {}, UINT64_MAX
            clash.phases = (access.entry.phase if entry == NULL else entry.phase, access.entry.phase)
            if entry != NULL:
                clash.first = self.sites[entry.site]
                # A UPC copy that is known to have been waited for is a relaxed write.
                settled = ticket.own and issued and ticket.own_since <= access.clock[origin]
                clash.streams = (0 if settled else stream_of(ticket),
                                 stream_of(<Ticket>access.entry.ticket))
            if issued and origin != access.follows:
                release = &(<Actor>self.actors[origin]).releases[access.clock[origin] % RELEASES]
                if release.time == access.clock[origin]:
                    clash.carrier = (release.op, release.file, release.line, release.peer,
                                     release.stream)
            for (pe, start), (end, site, _) in () if clash.second[6] else self.chunks.items():
                if pe == access.window and start <= address + first < end:
                    clash.chunk = site, address + first - start
        clash.low = min(clash.low, address + first)
        clash.high = max(clash.high, address + 64 * (lines - 1) + last + 1)
        for line in range(lines):
            if len(clash.masks) == LISTED_LINES and address + 64 * line not in clash.masks:
                clash.abridged = True
                break
            clash.masks[address + 64 * line] = clash.masks.get(address + 64 * line, 0) | mask
        return 0

    cdef int doubt(self, Entry* entry, Access* access, uint64_t address, uint64_t mask,
                   int lines) except -1:
        """An access follows a signal's data. See whether another signal could have let it go on."""
        cdef Payload payload = <Payload>entry.ticket
        cdef Signal signal = payload.signal
        cdef Burst burst = payload.burst
        if burst is None or not is_signed(signal, access.clock) or precedes(payload.batch, access):
            return 0
        if can_overtake(burst.latest, signal) and not is_signed(burst.latest, access.clock):
            return self.note_clash(entry, access, address, mask, lines, self.overtaken)
        if signal.doubts is None:
            signal.doubts = {}
            burst.relied_on.append(signal)
        return self.note_clash(entry, access, address, mask, lines, signal.doubts)

    cdef inline int compare(self, Entry** link, Access* access, uint64_t address, uint64_t mask,
                            int lines, bint keep) except -1:
        """Hold an access against a list's, and with `keep` enter it in the list."""
        cdef Entry* new = &access.entry
        cdef Entry* entry
        cdef Entry* twin = NULL
        cdef Entry** head = link
        cdef bint conflicts, again
        while link[0] != NULL:
            entry = link[0]
            again = keep and entry.site == new.site
            if again and entry.ticket == new.ticket and entry.time == new.time:
                twin, again = entry, False
            if entry.mask & mask:
                conflicts = (entry.writes or new.writes) and not exclude_each_other(entry, new)
                if (conflicts or again) and not precedes(<Ticket>entry.ticket, access):
                    if conflicts:
                        self.note_clash(entry, access, address, entry.mask & mask, lines)
                    elif entry.ticket != new.ticket:
                        # Reads on two streams may complete in either order.
                        again = stream_of(<Ticket>entry.ticket) == stream_of(<Ticket>new.ticket) and (
                            new.atomic or access.family)
                elif conflicts and type(<object>entry.ticket) is Payload:
                    self.doubt(entry, access, address, entry.mask & mask, lines)
                if again:
                    entry.mask &= ~mask
                    if not entry.mask:
                        drop_entry(link)
                        continue
            link = &entry.next
        if twin != NULL:
            twin.mask |= mask
        elif keep:
            entry = <Entry*>allocated(malloc(sizeof(Entry)))
            entry[0] = new[0]
            entry.mask, entry.next, head[0] = mask, head[0], entry
            Py_INCREF(<object>entry.ticket)
            count_use(<Ticket>entry.ticket, 1)
        return 0

    cdef inline int meet_blanks(self, Page page, Access* access, uint64_t address,
                                uint64_t mask) except -1:
        cdef uint64_t* blanks = &page.blank_lines()[address % PAGE // 64]
        if access.reads and blanks[0] & mask:
            self.note_clash(NULL, access, address, blanks[0] & mask, 1)
        if access.entry.writes:
            blanks[0] &= ~mask
        return 0

    cdef int touch_line(self, Access* access, uint64_t address, uint64_t mask) except -1:
        cdef Page page = <Page>self.page(access.window, address)
        if page.blank or page.blanks != NULL:
            self.meet_blanks(page, access, address, mask)
        if page.whole != NULL:
            self.compare(&page.whole, access, address, mask, 1, False)
        if page.lines == NULL:
            page.lines = <Entry**>allocated(calloc(LINES, sizeof(Entry*)))
        return self.compare(&page.lines[address % PAGE // 64], access, address, mask, 1, access.kept)

    cdef int touch_page(self, Access* access, uint64_t address) except -1:
        cdef Page page = <Page>self.page(access.window, address)
        cdef int line
        if access.reads and page.blank:
            self.note_clash(NULL, access, address, ALL_BYTES, LINES)
        for line in range(LINES if access.reads and page.blanks != NULL else 0):
            self.meet_blanks(page, access, address + 64 * line, ALL_BYTES)
        if access.entry.writes:
            page.fill(False)
        for line in range(LINES if page.lines != NULL else 0):
            if page.lines[line] != NULL:
                self.compare(&page.lines[line], access, address + 64 * line, ALL_BYTES, 1, False)
        return self.compare(&page.whole, access, address, ALL_BYTES, LINES, access.kept)

    cdef int touch(self, Access* access, uint64_t address, size_t width, size_t count,
                   int64_t stride) except -1:
        """Check and enter `count` runs of `width` bytes."""
        cdef uint64_t at, end, line = 0, mask = 0
        cdef size_t run, part
        if stride == <int64_t>width:
            width, count = width * count, 1
        for run in range(count):
            at = address + run * stride
            end = at + width
            while at < end:
                if at % PAGE == 0 and end - at >= PAGE:
                    self.touch_page(access, at)
                    at += PAGE
                    continue
                if mask and at - at % 64 != line:
                    self.touch_line(access, line, mask)
                    mask = 0
                part = min(64 - at % 64, end - at)
                line, mask = at - at % 64, mask | mask_of(at % 64, part)
                at += part
        return self.touch_line(access, line, mask) if mask else 0

    cdef int renew(self, int window, uint64_t at, uint64_t end, bint blank) except -1:
        """Mark bytes as `blank`, which also forgets their past, or else as written."""
        cdef Page page
        cdef uint64_t mask, part, stop
        while at < end and (blank or self.blank_pages):
            key, stop = <uint64_t>window << 48 | at // PAGE, min(at - at % PAGE + PAGE, end)
            page = self.blank_pages.get(key)
            if blank and page is None:
                page = self.blank_pages[key] = <Page>self.page(window, at)
            if page is not None and stop - at == PAGE:
                page.fill(blank)
                if blank:
                    page.forget()
            while page is not None and at < stop and stop - at < PAGE:
                part = min(64 - at % 64, stop - at)
                mask = mask_of(at % 64, part)
                page.blank_lines()[at % PAGE // 64] &= ~mask
                if blank:
                    page.blanks[at % PAGE // 64] |= mask
                    forget_bytes(&page.whole, ALL_BYTES)
                    if page.lines != NULL:
                        forget_bytes(&page.lines[at % PAGE // 64], mask)
                at += part
            at = stop
        return 0


cdef inline uint32_t stream_of(Ticket ticket) noexcept:
    return ticket.stream if ticket.batch is None else ticket.batch.stream
