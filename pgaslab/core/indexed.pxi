# Many elements at unrelated places: one request for each PE that the transport reaches.
# As in `rma.pxi`, nothing here is counted, traced or checked.

cdef enum:
    # So many elements are asked of the memory before the first is used.
    PREFETCHED = 96
    # One round trip carries at most so many elements, and so many bytes of them.
    INDEXED_BATCH = 1 << 16
    INDEXED_BYTES = 1 << 22


cdef inline void copy_element(char* target, const char* source, size_t width) noexcept nogil:
    if width == 8:
        memcpy(target, source, 8)
    elif width == 4:
        memcpy(target, source, 4)
    else:
        copy(target, source, width)


cdef inline void move_element(int how, char* element, char* local, size_t width) noexcept nogil:
    cdef uint64_t operand = 0
    if how == INDEXED_GET:
        copy_element(local, element, width)
    elif how == INDEXED_PUT:
        copy_element(element, local, width)
    else:
        copy_small(<char*>&operand, local, min(width, sizeof(operand)))
        update_word(how, element, width, operand, 0)


cdef void serve_indexed(int how, char* base, const uint64_t* places, size_t count, size_t width,
                        char* data) noexcept nogil:
    """Carry out some of an indexed request, where the window is mapped."""
    cdef size_t k
    for k in range(count):
        if k + PREFETCHED < count:
            prefetch_line(base + places[k + PREFETCHED] * width)
        move_element(how, base + places[k] * width, data + k * width, width)


cdef int move_indexed(int how, size_t base, const int32_t* pes, const uint64_t* places, size_t count,
                      size_t width, char* local, Py_ssize_t local_step) except -1 nogil:
    """Get, put or update the elements at `base + places[k] * width` in the windows of `pes[k]`.

    `how` is INDEXED_GET, INDEXED_PUT or a `WordOp` that fetches nothing. The accesses follow this
    PE's earlier ones, keep their order for each element, and are complete on return.
    """
    cdef size_t k, part, done = 0
    if not has_transport():
        for k in range(count):
            if k + PREFETCHED < count:
                prefetch_line(job.window[pes[k + PREFETCHED]] + base + places[k + PREFETCHED] * width)
            move_mapped(how, pes[k], base + places[k] * width, local + k * local_step, width)
        return 0
    complete()
    part = min(count, <size_t>INDEXED_BATCH, max(INDEXED_BYTES // width, 1))
    cdef Sorted* batch = new_sorted(part, width)
    while done < count:
        part = min(part, count - done)
        # If the transport fails it may still be using the batch, which is therefore not freed.
        move_batch(how, base, pes + done, places + done, part, width, local + done * local_step,
                   local_step, batch)
        done += part
    free(batch)
    return 0


cdef inline void move_mapped(int how, int pe, size_t offset, char* local,
                             size_t width) noexcept nogil:
    move_element(how, job.window[pe] + offset, local, width)
    if how != INDEXED_GET:
        wake(&records_of(pe).futex)


cdef struct Sorted:
    # The elements of a batch, by PE. Those of a PE end at `ends[pe]`.
    uint64_t* places
    uint32_t* origins  # their numbers in the batch
    uint32_t* ends
    char* data


cdef Sorted* new_sorted(size_t count, size_t width) except NULL nogil:
    cdef Sorted* batch = <Sorted*>malloc(sizeof(Sorted) + count * (12 + width) + 4 * job.npes)
    if batch == NULL:
        with gil:
            raise MemoryError(f"no memory to stage a transfer of {count} elements")
    batch.places = <uint64_t*>(batch + 1)
    batch.origins = <uint32_t*>(batch.places + count)
    batch.ends = batch.origins + count
    batch.data = <char*>(batch.ends + job.npes)
    return batch


cdef int move_batch(int how, size_t base, const int32_t* pes, const uint64_t* places, size_t count,
                    size_t width, char* local, Py_ssize_t local_step, Sorted* batch) except -1 nogil:
    cdef size_t k, at, total = 0
    cdef Request request = Request(0, base, NULL, 0, width, 0, how, 0, 0, False, NULL)
    cdef int pe, step
    memset(batch.ends, 0, 4 * job.npes)
    for k in range(count):
        batch.ends[pes[k]] += 1
    for pe in range(job.npes):
        at = total
        total += batch.ends[pe]
        batch.ends[pe] = at
    for k in range(count):
        at = batch.ends[pes[k]]
        batch.ends[pes[k]] = at + 1
        batch.places[at], batch.origins[at] = places[k], k
        if how != INDEXED_GET:
            copy_element(batch.data + at * width, local + k * local_step, width)
    # The requests leave first, and each PE starts with another target.
    for step in range(2 * job.npes):
        pe = (job.me + step) % job.npes
        at = batch.ends[pe - 1] if pe else 0
        request.pe, request.count = pe, batch.ends[pe] - at
        request.places, request.data = batch.places + at, batch.data + at * width
        if request.count and step < job.npes and not is_mapped(pe):
            issue(link.transport.indexed, &request)
        elif request.count and step >= job.npes and is_mapped(pe):
            serve_indexed(how, job.window[pe] + base, request.places, request.count, width,
                          request.data)
            if how != INDEXED_GET:
                wake(&records_of(pe).futex)
    complete()
    for k in range(count if how == INDEXED_GET else 0):
        copy_element(local + batch.origins[k] * local_step, batch.data + k * width, width)
    return 0
