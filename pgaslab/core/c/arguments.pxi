# C's arguments: addresses, and the handles of teams and contexts. `from_c` words the refusals.
#
# A program's globals are mapped twice: where the program has them, and in the heap. There each is a
# block of its own, so its bounds are checked as an allocation's are.

cdef enum:
    MAX_HANDLES = 1 << 16
    INVALID_HANDLE = 0
    WORLD_HANDLE = 1  # and the default context's
    SHARED_HANDLE = 2
    RECENT_BLOCKS = 256

cdef struct Globals:
    const char* start
    size_t nbytes
    char* alias  # of `start`, in the heap
    bint writable

cdef struct CHandle:
    size_t number
    Team team
    Context context

cdef struct Known:
    int nglobals
    Globals ranges[MAX_RANGES]
    # The block that each call site last named, by a hash of its return address.
    Block* recent[RECENT_BLOCKS]
    CHandle handles[MAX_HANDLES]  # by their numbers, modulo this many

cdef Known c_known


def map_globals(size_t address, cnp.ndarray array not None, bint writable=True):
    """Say that the bytes at `address`, in a C program, are those of the symmetric `array`."""
    if c_known.nglobals == MAX_RANGES:
        raise MemoryError(f"a PE can have at most {MAX_RANGES} pieces of C data loaded")
    c_known.ranges[c_known.nglobals] = Globals(<char*>address, array.nbytes, data_of(array), writable)
    c_known.nglobals += 1
    note_heap_change()


def unmap_globals(size_t address):
    for k in range(c_known.nglobals):
        if c_known.ranges[k].start == <char*>address:
            note_heap_change()
            c_known.nglobals -= 1
            c_known.ranges[k] = c_known.ranges[c_known.nglobals]
            return


cdef inline size_t window_bytes() noexcept nogil:
    """The length of a window, short of UPC's arenas."""
    return HEAP_START + job.header.heap_span - 2 * job.header.arena


cdef inline bint is_in_window(const void* address) noexcept nogil:
    return offset_of(address) < window_bytes()


cdef inline Globals* globals_at(const void* address) noexcept nogil:
    cdef int k
    if not is_in_window(address):
        for k in range(c_known.nglobals - 1, -1, -1):
            if <size_t>(<const char*>address - c_known.ranges[k].start) < c_known.ranges[k].nbytes:
                return &c_known.ranges[k]
    return NULL


cdef inline char* in_heap(const void* address) noexcept nogil:
    """A global's address in the heap. Any other address stays as it is."""
    cdef Globals* found = globals_at(address)
    return <char*>address if found == NULL else found.alias + (<const char*>address - found.start)


cdef inline bint is_constant(const void* address) noexcept nogil:
    cdef Globals* found = globals_at(address)
    return found != NULL and not found.writable


cdef inline bint holds(Block* block, size_t offset, size_t nbytes) noexcept nogil:
    return (block != NULL and offset - block.offset < block.nbytes and not block.freed
            and nbytes <= block.nbytes - (offset - block.offset) and block.span)


cdef inline int find_symmetric(void* caller, const char* name, const void* address, size_t nbytes,
                               bint writes, Address* at) except -1 nogil:
    """Find the symmetric address of an argument. One live block must hold all `nbytes`."""
    cdef Globals* found = globals_at(address)
    cdef size_t offset = offset_of(
        address if found == NULL else found.alias + (<const char*>address - found.start))
    cdef Block** recent = &c_known.recent[(<size_t>caller >> 2 ^ writes) % RECENT_BLOCKS]
    cdef Block* block = recent[0]
    cdef Address looked_up
    if rarely(not holds(block, offset, nbytes) or writes and found != NULL and not found.writable):
        look_up(name, address, nbytes, writes, recent, &looked_up)
        at.offset, at.within, at.allocation = offset, looked_up.within, looked_up.allocation
    else:
        at.offset, at.within, at.allocation = offset, offset - block.offset, block.id
    return 0


cdef int look_up(const char* name, const void* address, size_t nbytes, bint writes, Block** recent,
                 Address* at) except -1 nogil:
    cdef size_t offset = offset_of(in_heap(address))
    cdef Block* block = block_at(offset)
    if not holds(block, offset, nbytes) or writes and is_constant(address):
        # Another thread's allocation may have been moving the table. None does under the GIL.
        with gil:
            block = block_at(offset)
            if not holds(block, offset, nbytes) or writes and is_constant(address):
                refuse_address(name, address, nbytes, writes)
    recent[0], at[0] = block, Address(offset, offset - block.offset, block.id)
    return 0


cdef int refuse_address(const char* name, const void* address, size_t nbytes,
                        bint writes) except -1 with gil:
    cdef size_t offset = offset_of(in_heap(address))
    cdef Block* block = block_at(offset)
    if writes and is_constant(address):
        raise ValueError(f"{name.decode()} is const, and this call writes to it")
    if block == NULL and nbytes >= SIZE_MAX // 2:
        raise ValueError(f"{name.decode()} cannot be that long: is a size negative?")
    if block == NULL:
        raise behind_c.not_symmetric(name.decode(), <size_t>address, heap_owner(<char*>address))
    raise behind_c.outside(name.decode(), block.id, block.freed, offset - block.offset, nbytes,
                           block.nbytes)


cdef inline int check_local(const char* name, const void* address, size_t nbytes,
                            bint writes) except -1 nogil:
    """Check a buffer that need not be symmetric. Its bounds are known if it is, or is Python's."""
    cdef Block* unused
    cdef Address at
    if rarely(address == NULL or nbytes >= SIZE_MAX // 2 or is_in_window(in_heap(address))):
        look_up(name, address, nbytes, writes, &unused, &at)
    elif rarely(kernel.count):
        check_kernel_buffer(name, <const char*>address, nbytes)
    return 0


cdef inline int find_words(void* caller, const char* name, const void* address, size_t count,
                           int width, bint writes, Address* at) except -1 nogil:
    """Do `find_symmetric` for integers that are read or written atomically."""
    find_symmetric(caller, name, address, product(count, width), writes, at)
    if rarely(<size_t>address & (width - 1)):
        refuse_misaligned(name, width)
    return 0


cdef int refuse_misaligned(const char* name, int width) except -1 with gil:
    raise ValueError(
        f"{name.decode()} is misaligned: its address must be a multiple of {width} bytes. Look for "
        "a cast from a pointer to a smaller type, or a packed struct."
    )


cdef inline size_t product(size_t count, size_t each) noexcept nogil:
    """A size in bytes or elements. One that overflows is larger than any block."""
    if rarely((count | each) >> 31) and each and count > SIZE_MAX // 2 // each:
        return SIZE_MAX // 2
    return count * each


cdef inline size_t bytes_spanned(size_t count, size_t stride, size_t width) noexcept nogil:
    """The bytes from the first of `count` pieces to the end of the last."""
    return product(count - 1, stride) + width if count and width else 0


cdef inline int require_stride(const char* name, Py_ssize_t stride, size_t least) except -1 nogil:
    if rarely(stride < 0 or <size_t>stride < least):
        with gil:
            raise ValueError(f"{name.decode()} is {stride}, and a stride must be at least {least}")
    return 0


# Teams and contexts.

def publish_handle(size_t number, Group group):
    """Have a number stand for a group in C, or with None no longer. Give False if it cannot."""
    cdef CHandle* handle = &c_known.handles[number % MAX_HANDLES]
    if group is None:
        handle.number = INVALID_HANDLE
    elif handle.number == INVALID_HANDLE:
        handle[0] = CHandle(number, group.team, group.context)
    return handle.number == number


cdef inline CHandle* find_handle(const char* name, const void* number) except NULL nogil:
    cdef CHandle* handle = &c_known.handles[<size_t>number % MAX_HANDLES]
    if rarely(handle.number != <size_t>number or number == NULL):
        refuse_handle(name, <size_t>number)
    return handle


cdef int refuse_handle(const char* name, size_t number) except -1 with gil:
    raise behind_c.no_such_handle(name.decode(), number)


cdef inline int c_member(Team* team, const char* name, int rank) except -1 nogil:
    if rarely(<unsigned>rank >= <unsigned>team.size):
        refuse_rank(name, rank, team.size)
    return member(team, rank)


cdef int refuse_rank(const char* name, int rank, int size) except -1 with gil:
    raise behind_c.no_such_pe(name.decode(), rank, size)


cdef inline int set_c_peer(Access* access, void* ctx, int pe) except -1 nogil:
    """Give an access its context, and the PE that `pe` means in the context's team."""
    cdef CHandle* handle
    if rarely(<size_t>ctx != WORLD_HANDLE):
        handle = find_handle("ctx", ctx)
        access.pe, access.context = c_member(&handle.team, "pe", pe), handle.context
        return 0
    if rarely(<unsigned>pe >= <unsigned>job.npes):
        refuse_rank("pe", pe, job.npes)
    access.pe = pe
    return 0
