# Marks: which elements a traced run has read and written, for the affinity map.
#
# A PE keeps a bitmap for each allocation, peer and direction, with a bit for each element, or for
# each bin of a large array. Compiled code marks without the GIL, so bits are set atomically, but
# only after a look: a loop soon finds them all set.

cdef enum:
    BITMAP_SLOTS = 2 * MAX_BITMAPS

cdef struct Marker:
    # A `Bitmap`, as the PE that sets it wants it. `quick_bits` is 0 if finding a bit takes a division.
    uint64_t key
    uint64_t* words
    uint32_t quick_bits, bits, shift, odd

cdef struct Marking:
    bint watching  # the observer reports plain accesses
    uint32_t adding  # a lock, held while a bitmap is added
    size_t most_bits
    size_t segment_bytes  # or more
    Block* local_block  # that last held the local side of a transfer
    Marker slots[BITMAP_SLOTS]  # a hash table
    uint16_t used_slots[MAX_BITMAPS]

cdef Marking marks
marks.local_block = heap.blocks


def exact_elements(size_t npes):
    """Give the most elements of one PE's array that are marked one by one, in a job of `npes`."""
    # The bitmaps of an all-to-all grow with the square of the number of PEs.
    return max(min(<size_t>1 << 16, <size_t>1 << 22 >> min(2 * bit_length(npes - 1), 22)), 1024)


cdef int clear_marks(bint watching) except -1:
    cdef Marks* own = &job.records.marks
    for k in range(own.bitmaps_used):
        marks.slots[marks.used_slots[k]].key = 0
    memset(own.words, 0, own.words_used * sizeof(uint64_t))
    own.bitmaps_used = own.words_used = own.baselines_used = own.incomplete_from = own.missed = 0
    own.watched = marks.watching = watching
    marks.most_bits = exact_elements(job.npes)
    marks.segment_bytes = (HEAP_START + job.header.heap_span) * (job.npes + 2)
    return 0


cdef void stop_watching() noexcept:
    marks.watching = False


cdef void note_unmarked(uint32_t allocation) noexcept nogil:
    """Say that accesses to this allocation and later ones may go unmarked."""
    cdef Marks* own = &job.records.marks
    own.incomplete_from = min(own.incomplete_from, allocation) if own.incomplete_from else allocation


cdef inline uint64_t bitmap_key(uint32_t allocation, int pe, bint writes) noexcept nogil:
    # An unused slot has the key 0, which therefore no access may have.
    return <uint64_t>allocation << 32 | <uint32_t>(4 * pe + 2 * writes + 1)


cdef inline size_t bitmap_slot(uint32_t allocation, int pe, bint writes) noexcept nogil:
    return (allocation * 1063 + 2 * pe + writes) % BITMAP_SLOTS


cdef void add_bitmap(size_t slot, uint64_t key, Block* block) noexcept nogil:
    cdef Marks* own = &job.records.marks
    cdef Marker* marker = &marks.slots[slot]
    # As the words run out the bins grow, and a word is kept back for each bitmap to come.
    cdef size_t spare = MARK_WORDS - own.words_used - (MAX_BITMAPS - own.bitmaps_used)
    cdef size_t most = min(marks.most_bits, 64 * (1 + spare // 8))
    cdef size_t odd = block.itemsize, shift = 0
    while odd % 2 == 0:
        odd, shift = odd // 2, shift + 1
    while (odd << shift) * most < block.nbytes:
        shift += 1
    cdef size_t bits = (block.nbytes - 1) // (odd << shift) + 1
    own.bitmaps[own.bitmaps_used] = Bitmap(key, own.words_used, bits, shift, odd)
    marker[0] = Marker(0, &own.words[own.words_used], bits if odd == 1 else 0, bits, shift, odd)
    marks.used_slots[own.bitmaps_used] = slot
    own.words_used += (bits + 63) // 64
    store_release(&own.bitmaps_used, own.bitmaps_used + 1)
    store_release(&marker.key, key)


cdef Marker* find_or_add_marker(uint32_t allocation, size_t offset, int pe,
                                bint writes) noexcept nogil:
    cdef size_t slot = bitmap_slot(allocation, pe, writes)
    cdef uint64_t key = bitmap_key(allocation, pe, writes)
    cdef Block* block
    # UPC's arenas hold no arrays that the map could show.
    while allocation:
        while load_acquire(&marks.slots[slot].key):
            if marks.slots[slot].key == key:
                return &marks.slots[slot]
            slot = (slot + 1) % BITMAP_SLOTS
        block = block_at(offset)
        if block == NULL or block.id != allocation or block.nbytes == 0:
            break
        if job.records.marks.bitmaps_used == MAX_BITMAPS:
            note_unmarked(allocation)
            break
        if exchange_word(&marks.adding, 1):
            sched_yield()
            continue
        if marks.slots[slot].key == 0 and job.records.marks.bitmaps_used < MAX_BITMAPS:
            add_bitmap(slot, key, block)
        store_release(&marks.adding, 0)
    return NULL


cdef inline Marker* marker_of(uint32_t allocation, size_t offset, int pe,
                              bint writes) noexcept nogil:
    """The marker for the allocation that holds `offset` in a window, or NULL if it can have none."""
    cdef Marker* marker = &marks.slots[bitmap_slot(allocation, pe, writes)]
    if rarely(load_acquire(&marker.key) != bitmap_key(allocation, pe, writes)):
        return find_or_add_marker(allocation, offset, pe, writes)
    return marker


cdef inline void set_bits(uint64_t* word, uint64_t wanted) noexcept nogil:
    if rarely(wanted & ~word[0]):
        or_word(word, wanted)


cdef void mark_range(Marker* marker, size_t low, size_t high) noexcept nogil:
    cdef size_t first = low >> marker.shift, last = (high - 1) >> marker.shift, k
    if rarely(marker.odd != 1):
        first, last = first // marker.odd, last // marker.odd
    if rarely(last >= marker.bits or first > last):
        return
    cdef uint64_t from_first = UINT64_MAX << first % 64, to_last = UINT64_MAX >> (63 - last % 64)
    if first // 64 == last // 64:
        set_bits(&marker.words[first // 64], from_first & to_last)
        return
    set_bits(&marker.words[first // 64], from_first)
    for k in range(first // 64 + 1, last // 64):
        marker.words[k] = UINT64_MAX
    set_bits(&marker.words[last // 64], to_last)


cdef inline void mark_bytes(Marker* marker, size_t low, size_t high) noexcept nogil:
    """Mark from byte `low` of the allocation up to `high`, which is more."""
    cdef size_t bit = low >> marker.shift
    # Most accesses lie within one bit that is set already.
    if rarely(bit >= marker.quick_bits or (high - 1) >> marker.shift != bit
              or not marker.words[bit // 64] >> bit % 64 & 1):
        mark_range(marker, low, high)


cdef void mark_apart(Marker* marker, size_t within, size_t count, size_t width,
                     Py_ssize_t stride) noexcept nogil:
    cdef size_t step = -stride if stride < 0 else stride, k
    cdef size_t low = within - (count - 1) * step if stride < 0 else within
    # No gap can hold a whole bin.
    if step < width + (<size_t>marker.odd << marker.shift):
        mark_bytes(marker, low, low + (count - 1) * step + width)
        return
    for k in range(count):
        mark_bytes(marker, low + k * step, low + k * step + width)


cdef inline void mark(int pe, Address at, size_t count, size_t width, Py_ssize_t stride,
                      bint writes) noexcept nogil:
    """Mark `count` pieces of `width` bytes, `stride` apart, from `at` in a PE's window."""
    if rarely(count * width == 0):
        return
    cdef Marker* marker = marker_of(at.allocation, at.offset, pe, writes)
    if rarely(marker == NULL):
        return
    if count == 1 or stride == <Py_ssize_t>width:
        mark_bytes(marker, at.within, at.within + count * width)
    else:
        mark_apart(marker, at.within, count, width, stride)


cdef void mark_in_heap(char* first, size_t count, size_t width, Py_ssize_t stride,
                       bint writes) noexcept nogil:
    cdef int pe = heap_owner(first)
    if pe < 0:
        return
    cdef size_t offset = first - <char*>job.header - job.header.windows[pe]
    cdef Block* block = block_at(offset)
    if block != NULL:
        marks.local_block = block
        mark(pe, Address(offset, offset - block.offset, block.id), count, width, stride, writes)


cdef inline void mark_local(char* first, size_t count, size_t width, Py_ssize_t stride,
                            bint writes) noexcept nogil:
    """The same from an address of this process, if that lies in a heap."""
    if <size_t>(first - <char*>job.header) >= marks.segment_bytes:
        return
    # Not the heap's own `last_found`, which the two sides of a transfer would take turns to miss.
    cdef Block* block = marks.local_block
    cdef size_t offset = offset_of(first), within = offset - block.offset
    if rarely(within >= block.span):
        mark_in_heap(first, count, width, stride, writes)
    else:
        mark(job.me, Address(offset, within, block.id), count, width, stride, writes)


cdef void mark_axes(Footprint* footprint, char* low, int axes, bint writes) noexcept:
    cdef size_t k
    if axes <= 1:
        mark_in_heap(low, footprint.extents[0] if axes else 1, footprint.width,
                     footprint.strides[0], writes)
        return
    for k in range(footprint.extents[axes - 1]):
        mark_axes(footprint, low + k * footprint.strides[axes - 1], axes - 1, writes)


cdef void mark_array(cnp.ndarray array, bint writes) noexcept:
    """Mark all of an array, if it lies in a heap."""
    cdef Footprint footprint
    if heap_owner(data_of(array)) >= 0 and find_footprint(array, &footprint):
        mark_axes(&footprint, footprint.low, footprint.axes, writes)


cdef void mark_packed(PyObject* array, size_t count, bint writes) noexcept with gil:
    for part in leading_parts(<cnp.ndarray>array, count):
        mark_array(part, writes)


cdef inline bint has_fetched(Access* access) noexcept nogil:
    """Whether an access that has been made has its data at `local` by now."""
    return access.local != NULL and not (
        is_nonblocking(access) and (has_transport() or instruments.access_scopes & SCOPE_RUNTIME))


cdef inline void mark_atomic(Access* access) noexcept nogil:
    cdef size_t width = access.shape.width
    # A copy: once the address of a field is taken, every put has to build its `Access` in memory.
    cdef uint64_t condition = access.condition
    cdef bint spared = access.flags & ACCESS_UNCHANGED or (
        word_op(access.op) == WORD_OP_COMPARE_SWAP and has_fetched(access)
        and memcmp(access.local, &condition, min(width, 8)) != 0)
    if op_is(access.op, OP_FLAG_FETCHES) or spared:
        mark(access.pe, access.at, 1, width, 0, False)
    if op_is(access.op, OP_FLAG_WRITES) and not spared:
        mark(access.pe, access.at, 1, width, 0, True)
    if rarely(has_buffer(access)):
        mark_local(access.local, 1, width, 0, True)


cdef inline void mark_access(Access* access) noexcept nogil:
    """Mark both sides of an access that has been made."""
    cdef Strided* shape = &access.shape
    cdef bint putting = op_is(access.op, OP_FLAG_WRITES)
    if op_is(access.op, OP_FLAG_ATOMIC):
        mark_atomic(access)
        return
    mark(access.pe, access.at, shape.count, shape.width, shape.remote_stride, putting)
    if rarely(access.flags & ACCESS_PACKED):
        mark_packed(access.array, access.array_count, not putting)
    else:
        mark_local(access.local, shape.count, shape.width, shape.local_stride, not putting)


cdef void mark_flags(WaitSet* flags) noexcept:
    """Mark the flags that a wait or a test looks at."""
    cdef size_t k
    if flags.offsets == NULL and flags.excluded == NULL:
        mark(job.me, flags.at, 1, flags.count * flags.width, 0, False)
        return
    for k in range(flags.count):
        if is_included(flags, k):
            mark_local(local_address(flag_offset(flags, k)), 1, flags.width, 0, False)
