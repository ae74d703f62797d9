# The blocks of this PE's heap, in address order: what makes an address symmetric.

cdef struct Block:
    size_t offset  # from the window's start
    size_t nbytes
    size_t span  # the addresses that it takes: nbytes, padded
    uint32_t id
    bint freed
    uint64_t pointed_at  # a bit for each PE, modulo 64, whose copy `ptr` has given out

cdef Block blocks[MAX_ALLOCATIONS]
cdef int block_count = 0
cdef Block* last_block = blocks


cdef inline int first_block_after(size_t offset) noexcept nogil:
    cdef int low = 0, high = block_count, middle
    while low < high:
        middle = (low + high) // 2
        if blocks[middle].offset <= offset:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Block* block_at(size_t offset) noexcept:
    global last_block
    if offset - last_block.offset < last_block.span:
        return last_block
    cdef int after = first_block_after(offset)
    if after == 0 or offset - blocks[after - 1].offset >= blocks[after - 1].span:
        return NULL
    last_block = &blocks[after - 1]
    return last_block


def find_room(size_t lowest, size_t span, size_t align):
    """Find the first free, aligned `span` bytes of the heap from `lowest` on, or else -1."""
    cdef size_t at = (HEAP_START + lowest + align - 1) // align * align
    cdef int k
    for k in range(max(first_block_after(at) - 1, 0), block_count):
        if at + span <= blocks[k].offset:
            break
        at = max(at, (blocks[k].offset + blocks[k].span + align - 1) // align * align)
    return at - HEAP_START if at + span <= HEAP_START + header.heap_span - 2 * header.arena else -1


def add_block(size_t offset, size_t nbytes, size_t span, uint32_t id):
    """Enter a block at `offset` in the heap, and return its memory."""
    global block_count
    if block_count == MAX_ALLOCATIONS:
        raise MemoryError(f"the heap holds at most {MAX_ALLOCATIONS} allocations")
    cdef int k = first_block_after(HEAP_START + offset)
    memmove(&blocks[k + 1], &blocks[k], (block_count - k) * sizeof(Block))
    blocks[k] = Block(HEAP_START + offset, nbytes, span, id, False, 0)
    block_count += 1
    cdef Memory memory = Memory.__new__(Memory)
    memory.data, memory.nbytes, memory.id = <char*>mine + HEAP_START + offset, nbytes, id
    return memory


def free_block(size_t offset):
    """Refuse the block to every call from now on. It keeps its addresses."""
    cdef Block* block = block_at(HEAP_START + offset)
    block.freed = True
    forget_locks(block.offset, block.span)


def remove_block(size_t offset):
    """Give the block's addresses back."""
    global block_count
    free_block(offset)
    cdef int k = first_block_after(HEAP_START + offset)
    memmove(&blocks[k - 1], &blocks[k], (block_count - k) * sizeof(Block))
    block_count -= 1
    blocks[block_count].span = 0


def locate(cnp.ndarray array):
    """Give the id of the block that holds an array and its offset in the heap, or else None."""
    cdef size_t offset = <char*>cnp.PyArray_DATA(array) - <char*>mine
    cdef Block* block = block_at(offset)
    return None if block == NULL else (block.id, offset - HEAP_START)


cdef class Memory:
    """The bytes of one block. Every array on the block keeps this object alive."""

    cdef char* data
    cdef readonly Py_ssize_t nbytes
    cdef readonly uint32_t id
    cdef object __weakref__

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.nbytes, False, flags)
