# Shadow memory: for each line of 64 bytes, the last access to each byte from each site.
# If an earlier access from a site races with something, so does the last one, so no pair of source
# lines is lost, and no list is longer than the program. Accesses to a whole page share one list.

cdef enum:
    PAGE = 4096
    LINES = 64
    CACHED_PAGES = 1024
    # A conflict lists its bytes in this many lines. Beyond that it keeps only the first and last.
    LISTED_LINES = 1024

cdef uint64_t ALL_BYTES = UINT64_MAX

cdef struct Entry:
    Entry* next
    uint64_t mask, time
    PyObject* completion
    uint32_t site, phase
    uint32_t atomic  # the width of an atomic access, or 0
    uint16_t domain
    uint8_t number_kind, writes

cdef struct Access:
    Entry entry
    const uint64_t* clock
    PyObject* process
    int follows  # the PE in whose program order it is, or -1 if a collective may begin it early
    uint64_t channel, fence_count, collective_id
    int window  # the owner's number, or its complement for private memory
    bint reads
    bint kept  # whether later accesses can conflict with it


cdef inline void drop_entry(Entry** link) noexcept:
    cdef Entry* entry = link[0]
    link[0] = entry.next
    count_use(<Completion>entry.completion, -1)
    Py_DECREF(<object>entry.completion)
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
@cython.internal
cdef class Page:
    cdef Entry* whole
    cdef Entry** lines
    # The bytes that nothing has written: all, or else those of `uninit_masks`, if there are any.
    cdef bint uninit
    cdef uint64_t* uninit_masks

    def __dealloc__(self):
        self.forget()
        free(self.uninit_masks)

    cdef void forget(self) noexcept:
        cdef int line
        forget_bytes(&self.whole, ALL_BYTES)
        for line in range(LINES if self.lines != NULL else 0):
            forget_bytes(&self.lines[line], ALL_BYTES)
        free(self.lines)
        self.lines = NULL

    cdef uint64_t* uninit_lines(self) except NULL:
        if self.uninit_masks == NULL:
            self.uninit_masks = <uint64_t*>allocated(malloc(LINES * sizeof(uint64_t)))
            memset(self.uninit_masks, 255 * self.uninit, LINES * sizeof(uint64_t))
            self.uninit = False
        return self.uninit_masks

    cdef inline void fill(self, bint uninit) noexcept:
        free(self.uninit_masks)
        self.uninit_masks, self.uninit = NULL, uninit


@cython.final
cdef class Conflict:
    """All races between two sites in one PE's memory. With no `first`, an uninitialised read."""

    cdef readonly object first, second
    cdef readonly tuple contexts, phases
    #: The PE whose heap it is in, or -1 for a private buffer.
    cdef readonly int owner
    #: The first access is known to have begun before the second, though not to have completed.
    cdef readonly bint issued
    #: If so, the release by which the second's PE knows: its op, file, line, peer and context.
    cdef readonly object release
    #: Only a signal orders the first access, and a later signal can overtake that.
    cdef readonly bint overtaken
    #: The second access belongs to a collective that the first's PE had yet to call.
    cdef readonly bint early
    #: The latest collective of the second's PE was not one of all PEs.
    cdef readonly bint in_team
    #: In a UPC allocation: the site that made it, and the conflict's first byte in it.
    cdef readonly object chunk
    #: By each line's address, a bit for each byte. If `truncated`, some lines are missing.
    cdef readonly dict masks
    cdef readonly bint truncated
    cdef readonly uint64_t low, high


cdef inline bint precedes(Completion completion, Access* access) noexcept:
    """Whether an earlier access happens before this one."""
    if is_complete(completion, access.clock):
        return True
    if completion.own and completion.origin == access.follows:
        return True
    if completion.batch is not None:
        completion = completion.batch
    if access.channel and completion.channel == access.channel:
        return completion.fence_count < access.fence_count
    return access.collective_id and completion.collective_id == access.collective_id


cdef inline bint exclude_each_other(Entry* a, Entry* b) noexcept:
    """Whether two accesses are atomics of one type and one atomicity domain."""
    return (a.atomic and a.atomic == b.atomic
            and (a.number_kind == b.number_kind or not a.number_kind or not b.number_kind)
            and (a.domain == b.domain or a.domain == DOMAIN_ANY or b.domain == DOMAIN_ANY))


cdef inline uint64_t mask_of(size_t first, size_t count) noexcept:
    return ALL_BYTES >> (64 - count) << first


@cython.final
@cython.internal
cdef class Shadow:
    cdef dict pages, conflicts, overtaken
    # The pages with uninitialised bytes, which a barrier does not clear.
    cdef dict uninit_pages
    # What UPC's routines have allocated, by PE and address: its end, its site and a serial number.
    cdef dict chunks
    cdef list sites, processes
    cdef uint64_t cached_keys[CACHED_PAGES]
    cdef PyObject* cached_pages[CACHED_PAGES]
    cdef list cached_slots

    def __cinit__(self, list processes, list sites):
        self.pages, self.uninit_pages, self.conflicts, self.chunks = {}, {}, {}, {}
        self.processes, self.sites, self.cached_slots, self.overtaken = processes, sites, [], {}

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
                page = self.pages[key] = self.uninit_pages.get(key) or Page.__new__(Page)
            if self.cached_pages[slot] == NULL:
                self.cached_slots.append(slot)
            self.cached_keys[slot], self.cached_pages[slot] = key, <PyObject*>page
        return self.cached_pages[slot]

    cdef int add_conflict(self, Entry* entry, Access* access, uint64_t address, uint64_t mask,
                          int lines, dict provisional=None) except -1:
        """Record a conflict, or, if a signal's `provisional` are given, add it to those."""
        cdef dict conflicts = self.conflicts if provisional is None else provisional
        cdef Completion completion = None if entry == NULL else <Completion>entry.completion
        cdef Process process = <Process>access.process
        cdef int origin = -1 if entry == NULL else self.sites[entry.site][0]
        cdef bint issued = entry != NULL and (origin == access.follows
                                              or access.clock[origin] >= entry.time)
        cdef bint early = (entry != NULL and access.follows < 0
                           and process.collective.joined.times[origin] >= entry.time)
        cdef Release* release
        cdef int first = 0, last = 63, line
        while not mask >> first & 1:
            first += 1
        while not mask >> last & 1:
            last -= 1
        key = (UINT32_MAX if entry == NULL else entry.site, access.entry.site, access.window, issued,
               early, provisional is None)
        cdef Conflict conflict = conflicts.get(key)
        if conflict is None:
            conflict = conflicts[key] = Conflict()
            conflict.overtaken, conflict.early = provisional is not None, early
            conflict.in_team = (process.collective is not None
                                and len(process.collective.arrivals) < process.clock.n)
            conflict.second, conflict.owner = self.sites[access.entry.site], max(access.window, -1)
            conflict.issued, conflict.masks, conflict.low = issued, {}, UINT64_MAX
            conflict.phases = (access.entry.phase if entry == NULL else entry.phase,
                               access.entry.phase)
            if entry != NULL:
                conflict.first = self.sites[entry.site]
                # A UPC copy that is known to have been waited for is a relaxed write.
                done = completion.own and issued and completion.own_since <= access.clock[origin]
                conflict.contexts = (0 if done else context_of(completion),
                                     context_of(<Completion>access.entry.completion))
            if issued and origin != access.follows:
                release = &(<Process>self.processes[origin]).releases[access.clock[origin] % RELEASES]
                if release.time == access.clock[origin]:
                    conflict.release = (release.op, release.file, release.line, release.peer,
                                        release.context)
            if not conflict.second[6]:  # It is in no symmetric allocation.
                for (pe, start), (end, site, _) in self.chunks.items():
                    if pe == access.window and start <= address + first < end:
                        conflict.chunk = site, address + first - start
        conflict.low = min(conflict.low, address + first)
        conflict.high = max(conflict.high, address + 64 * (lines - 1) + last + 1)
        for line in range(lines):
            if len(conflict.masks) == LISTED_LINES and address + 64 * line not in conflict.masks:
                conflict.truncated = True
                break
            conflict.masks[address + 64 * line] = conflict.masks.get(address + 64 * line, 0) | mask
        return 0

    cdef int check_overtaking(self, Entry* entry, Access* access, uint64_t address, uint64_t mask,
                              int lines) except -1:
        """An access follows a signal's data. See whether another signal could have let it go on."""
        cdef Payload payload = <Payload>entry.completion
        cdef Signal signal = payload.signal
        cdef SignalGroup group = payload.group
        if group is None or not is_confirmed(signal, access.clock) or precedes(payload.batch, access):
            return 0
        if can_overtake(group.latest, signal) and not is_confirmed(group.latest, access.clock):
            return self.add_conflict(entry, access, address, mask, lines, self.overtaken)
        if signal.provisional is None:
            signal.provisional = {}
            group.relied_on.append(signal)
        return self.add_conflict(entry, access, address, mask, lines, signal.provisional)

    cdef inline int compare(self, Entry** link, Access* access, uint64_t address, uint64_t mask,
                            int lines, bint keep) except -1:
        """Check an access against a list's entries. With `keep` it supersedes its site's last one."""
        cdef Entry* new = &access.entry
        cdef Entry* entry
        cdef Entry* same = NULL
        cdef Entry** head = link
        cdef bint conflicting, supersedes
        while link[0] != NULL:
            entry = link[0]
            supersedes = keep and entry.site == new.site
            if supersedes and entry.completion == new.completion and entry.time == new.time:
                same, supersedes = entry, False
            if entry.mask & mask:
                conflicting = (entry.writes or new.writes) and not exclude_each_other(entry, new)
                if (conflicting or supersedes) and not precedes(<Completion>entry.completion, access):
                    if conflicting:
                        self.add_conflict(entry, access, address, entry.mask & mask, lines)
                    elif entry.completion != new.completion:
                        # Reads on two contexts may complete in either order.
                        supersedes = (new.atomic or access.collective_id) and (
                            context_of(<Completion>entry.completion)
                            == context_of(<Completion>new.completion))
                elif conflicting and type(<object>entry.completion) is Payload:
                    self.check_overtaking(entry, access, address, entry.mask & mask, lines)
                if supersedes:
                    entry.mask &= ~mask
                    if not entry.mask:
                        drop_entry(link)
                        continue
            link = &entry.next
        if same != NULL:
            same.mask |= mask
        elif keep:
            entry = <Entry*>allocated(malloc(sizeof(Entry)))
            entry[0] = new[0]
            entry.mask, entry.next, head[0] = mask, head[0], entry
            Py_INCREF(<object>entry.completion)
            count_use(<Completion>entry.completion, 1)
        return 0

    cdef inline int check_uninit(self, Page page, Access* access, uint64_t address,
                                 uint64_t mask) except -1:
        cdef uint64_t* uninit_masks = &page.uninit_lines()[address % PAGE // 64]
        if access.reads and uninit_masks[0] & mask:
            self.add_conflict(NULL, access, address, uninit_masks[0] & mask, 1)
        if access.entry.writes:
            uninit_masks[0] &= ~mask
        return 0

    cdef int touch_line(self, Access* access, uint64_t address, uint64_t mask) except -1:
        cdef Page page = <Page>self.page(access.window, address)
        if page.uninit or page.uninit_masks != NULL:
            self.check_uninit(page, access, address, mask)
        if page.whole != NULL:
            self.compare(&page.whole, access, address, mask, 1, False)
        if page.lines == NULL:
            page.lines = <Entry**>allocated(calloc(LINES, sizeof(Entry*)))
        return self.compare(&page.lines[address % PAGE // 64], access, address, mask, 1, access.kept)

    cdef int touch_page(self, Access* access, uint64_t address) except -1:
        cdef Page page = <Page>self.page(access.window, address)
        cdef int line
        if access.reads and page.uninit:
            self.add_conflict(NULL, access, address, ALL_BYTES, LINES)
        for line in range(LINES if access.reads and page.uninit_masks != NULL else 0):
            self.check_uninit(page, access, address + 64 * line, ALL_BYTES)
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

    cdef int mark(self, int window, uint64_t at, uint64_t end, bint uninit) except -1:
        """Mark bytes as `uninit`, which also forgets their accesses, or else as written."""
        cdef Page page
        cdef uint64_t mask, part, stop
        while at < end and (uninit or self.uninit_pages):
            key, stop = <uint64_t>window << 48 | at // PAGE, min(at - at % PAGE + PAGE, end)
            page = self.uninit_pages.get(key)
            if uninit and page is None:
                page = self.uninit_pages[key] = <Page>self.page(window, at)
            if page is not None and stop - at == PAGE:
                page.fill(uninit)
                if uninit:
                    page.forget()
            while page is not None and at < stop and stop - at < PAGE:
                part = min(64 - at % 64, stop - at)
                mask = mask_of(at % 64, part)
                page.uninit_lines()[at % PAGE // 64] &= ~mask
                if uninit:
                    page.uninit_masks[at % PAGE // 64] |= mask
                    forget_bytes(&page.whole, ALL_BYTES)
                    if page.lines != NULL:
                        forget_bytes(&page.lines[at % PAGE // 64], mask)
                at += part
            at = stop
        return 0


cdef inline uint32_t context_of(Completion completion) noexcept:
    return completion.context if completion.batch is None else completion.batch.context
