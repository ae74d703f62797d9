# Marks for a list of elements, as `locate_list` gives it.
#
# To set a bit atomically takes longer than to move the element. So a long list is first marked in
# bitmaps that no other thread sees, and those are added to the PE's own a word at a time.

cdef enum:
    LONG_LIST = 1 << 14


cdef bint is_all_marked(Descriptor* array, bint writes) noexcept nogil:
    """Whether no access could add a mark. A long random list soon brings that about."""
    cdef int64_t shape[64]
    cdef size_t nbytes, bits, k
    cdef Marker* marker
    cdef int pe
    for pe in range(job.npes):
        nbytes = part_shape(array, pe, shape) * array.itemsize
        marker = marker_of(array.allocation, array.offset, pe, writes) if nbytes else NULL
        if marker == NULL:
            continue
        bits = ((array.offset - array.origin + nbytes - 1) >> marker.shift) // marker.odd + 1
        bits = min(bits, marker.bits)
        for k in range(bits // 64):
            if ~marker.words[k]:
                return False
        if bits % 64 and ~marker.words[bits // 64] << (64 - bits % 64):
            return False
    return True


cdef bint needs_marks(Descriptor* array, size_t count, bint writes) noexcept nogil:
    return trace.transfers and not (count >= LONG_LIST and is_all_marked(array, writes))


cdef void add_marks(Descriptor* array, int pe, bint writes, const uint64_t* words, size_t count,
                    size_t bin_bytes) noexcept nogil:
    """Add a private bitmap of `count` words to the one for `pe`, whose bins may be larger."""
    cdef Marker* marker
    cdef size_t k, bit
    for k in range(count):
        marker = marker_of(array.allocation, array.offset, pe, writes) if words[k] else NULL
        if marker == NULL:
            continue
        if <size_t>marker.odd << marker.shift == bin_bytes:
            set_bits(&marker.words[k], words[k])
            continue
        for bit in range(64 * k, 64 * k + 64):
            if words[k] >> bit % 64 & 1:
                mark_bytes(marker, bit * bin_bytes, bit * bin_bytes + 1)


cdef bint mark_privately(Descriptor* array, const int32_t* pes, const uint64_t* places, size_t count,
                         bint writes) noexcept nogil:
    """Mark a list by way of private bitmaps, if that pays and each element lies in one bin."""
    cdef size_t width = array.itemsize, skipped = array.offset - array.origin, shift = 0, bit, k
    cdef Block* block = block_at(array.offset)
    if block == NULL or block.id != array.allocation or block.itemsize != width or skipped % width:
        return False
    cdef size_t length = block.nbytes // width, first = skipped // width
    while marks.most_bits << shift < length:
        shift += 1
    cdef size_t each = (length >> shift) // 64 + 1
    cdef uint64_t* words = NULL
    cdef int pe
    if count >= job.npes * each:
        words = <uint64_t*>calloc(job.npes * each, sizeof(uint64_t))
    if words == NULL:
        return False
    for k in range(count):
        if pes[k] >= 0 and first + places[k] < length:
            bit = (first + places[k]) >> shift
            words[pes[k] * each + bit // 64] |= <uint64_t>1 << bit % 64
    for pe in range(job.npes):
        add_marks(array, pe, writes, words + pe * each, each, width << shift)
    free(words)
    return True


cdef void mark_list(Descriptor* array, const int32_t* pes, const uint64_t* places, size_t count,
                    bint writes) noexcept nogil:
    """Mark the listed elements, except those whose PE is negative."""
    cdef size_t width = array.itemsize, k
    if count > 64 and mark_privately(array, pes, places, count, writes):
        return
    for k in range(count):
        if pes[k] >= 0:
            mark(pes[k], address_in(array, array.offset + places[k] * width), 1, width, 0, writes)
