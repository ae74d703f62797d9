# The blocks of this PE's heap, in address order. An address is symmetric if it lies in one.
# `runtime/heap.py` has the PEs agree on where a new block goes.

cdef struct Block:
    size_t offset  # from the window's start
    size_t nbytes
    size_t span  # the addresses that it takes: nbytes, padded
    size_t itemsize
    uint32_t id
    bint freed
    uint64_t viewed_pes  # a bit for each PE, modulo 64, whose copy the program has a plain view of

cdef struct Address:
    # A symmetric address, which means the same on every PE.
    size_t offset  # from the window's start
    size_t within  # from the block's start
    uint32_t allocation  # the block's id

cdef struct Heap:
    Block* last_found
    uint64_t viewed_pes  # as in a block, for UPC's arenas, which lie beyond all blocks
    uint64_t changes  # counts the times that an address has ceased to be, or become, symmetric
    int count
    Block blocks[MAX_ALLOCATIONS]

cdef Heap heap
heap.last_found = heap.blocks


cdef inline void note_heap_change() noexcept:
    heap.changes += 1


cdef inline Address shifted(Address at, Py_ssize_t nbytes) noexcept nogil:
    return Address(at.offset + nbytes, at.within + nbytes, at.allocation)


cdef inline int first_block_after(size_t offset) noexcept nogil:
    cdef int low = 0, high = heap.count, middle
    while low < high:
        middle = (low + high) // 2
        if heap.blocks[middle].offset <= offset:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Block* block_at(size_t offset) noexcept nogil:
    """The block that holds an offset in the window, or NULL."""
    cdef Block* block = heap.last_found
    if offset - block.offset < block.span:
        return block
    cdef int after = first_block_after(offset)
    if after == 0 or offset - heap.blocks[after - 1].offset >= heap.blocks[after - 1].span:
        return NULL
    block = heap.last_found = &heap.blocks[after - 1]
    return block


cdef inline bint find_address(const char* data, size_t nbytes, Address* at) noexcept nogil:
    """Find the symmetric address of `data`. Give False unless one live block holds all `nbytes`."""
    cdef size_t offset = offset_of(data)
    cdef Block* block = block_at(offset)
    if block == NULL or block.freed or offset - block.offset + nbytes > block.nbytes:
        return False
    at[0] = Address(offset, offset - block.offset, block.id)
    return True


cdef int heap_owner(const char* data) noexcept nogil:
    """The PE of this host whose heap holds an address of this process, or -1."""
    if offset_of(data) - HEAP_START < job.header.heap_span:
        return job.me
    cdef size_t within = data - <char*>job.header - HEAP_START
    cdef int pe
    # Spare the loop for an address that lies beyond the header and all the windows.
    if within < HEAP_START + (HEAP_START + job.header.heap_span) * (job.npes + 1):
        for pe in range(job.npes):
            if job.header.windows[pe] and within - job.header.windows[pe] < job.header.heap_span:
                return pe
    return -1


cdef inline uint64_t* viewed_pes(size_t offset) noexcept nogil:
    cdef Block* block = block_at(offset)
    return &heap.viewed_pes if block == NULL else &block.viewed_pes


cpdef void note_view(size_t offset, int pe) noexcept:
    """Note that the program can load from and store to `offset` in a PE's window by itself."""
    cdef Block* block = block_at(offset)
    viewed_pes(offset)[0] |= <uint64_t>1 << pe % 64
    if block != NULL:
        job.records.viewed_pes[block.id % MAX_ALLOCATIONS] |= block.viewed_pes


cdef inline bint is_viewed(size_t offset, int pe) noexcept nogil:
    return viewed_pes(offset)[0] >> pe % 64 & 1


@cython.final
cdef class Memory:
    """The bytes of one block. Every array on the block keeps this object alive."""

    cdef char* data
    cdef readonly Py_ssize_t nbytes
    cdef readonly uint32_t id
    cdef object __weakref__

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.nbytes, False, flags)


def find_room(size_t lowest, size_t span, size_t align):
    """Find the first free, aligned `span` bytes of the heap from `lowest` on, or else -1."""
    cdef size_t at = (HEAP_START + lowest + align - 1) // align * align
    cdef size_t end = HEAP_START + job.header.heap_span - 2 * job.header.arena
    cdef int k
    for k in range(max(first_block_after(at) - 1, 0), heap.count):
        if at + span <= heap.blocks[k].offset:
            break
        at = max(at, (heap.blocks[k].offset + heap.blocks[k].span + align - 1) // align * align)
    return at - HEAP_START if at + span <= end else -1


def add_block(size_t offset, size_t nbytes, size_t span, size_t itemsize, uint32_t id):
    """Enter a block at `offset` in the heap, and return its memory."""
    if heap.count == MAX_ALLOCATIONS:
        raise MemoryError(f"the heap holds at most {MAX_ALLOCATIONS} allocations")
    cdef int k = first_block_after(HEAP_START + offset)
    memmove(&heap.blocks[k + 1], &heap.blocks[k], (heap.count - k) * sizeof(Block))
    heap.blocks[k] = Block(HEAP_START + offset, nbytes, span, itemsize, id, False, 0)
    heap.count += 1
    note_heap_change()
    cdef Memory memory = Memory.__new__(Memory)
    memory.data, memory.nbytes, memory.id = local_address(HEAP_START + offset), nbytes, id
    return memory


def free_block(size_t offset):
    """Refuse the block to every call from now on, and forget its locks. It keeps its addresses."""
    cdef Block* block = block_at(HEAP_START + offset)
    block.freed = True
    note_heap_change()
    for k in range(job.records.state.lock_nodes):
        if job.records.lock_nodes[k].offset - block.offset < block.span:
            job.records.lock_nodes[k].state = LOCK_STATE_UNUSED


def remove_block(size_t offset):
    """Give the block's addresses back."""
    free_block(offset)
    cdef int k = first_block_after(HEAP_START + offset)
    memmove(&heap.blocks[k - 1], &heap.blocks[k], (heap.count - k) * sizeof(Block))
    heap.count -= 1
    heap.blocks[heap.count].span = 0


def locate(cnp.ndarray array):
    """Give the id of the block that holds an array and its offset in the heap, or else None."""
    cdef size_t offset = offset_of(cnp.PyArray_DATA(array))
    cdef Block* block = block_at(offset)
    return None if block == NULL else (block.id, offset - HEAP_START)
