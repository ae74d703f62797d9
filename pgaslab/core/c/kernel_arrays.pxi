# The arrays that Python has passed to the C function that is running, and so their bounds.
#
# C may use a pointer into a view to reach the rest of the array, so the bounds are that array's.

cdef enum:
    KERNEL_ARRAYS = 32
    WALKS = 64
    RED_ZONE = 64  # as in `dwarf/program.py`
    # Just after a block from `malloc` lie its padding or the next one's header, and no object.
    MALLOC_HEADER = 8

cdef struct KernelArray:
    const char* low
    const char* high
    const char* pointer
    size_t itemsize
    bint from_malloc

cdef struct Walk:
    # An instruction's last access to one of the arrays, and how far that was from the one before.
    void* caller
    const char* address
    Py_ssize_t step
    int array

cdef struct Kernel:
    int count
    KernelArray arrays[KERNEL_ARRAYS]
    Walk walks[WALKS]
    # By id, the symmetric blocks that C has ever been given, and so may have kept a pointer to.
    bint given[MAX_ALLOCATIONS]

cdef Kernel kernel
cdef list kernel_array_names = []


def set_kernel_arrays(list named not None):
    """Give the name and the array of each pointer of the main thread's next call, or none after it."""
    cdef cnp.ndarray array, whole
    cdef Footprint footprint
    cdef Address at
    if not on_main_thread():
        return
    kernel.count = 0
    kernel_array_names.clear()
    for name, array in named[:KERNEL_ARRAYS]:
        whole = array
        while cnp.PyArray_Check((<object>whole).base):
            whole = (<object>whole).base
        if not find_footprint(whole, &footprint):
            footprint.low, footprint.span = data_of(whole), 0
        kernel.arrays[kernel.count] = KernelArray(
            footprint.low, footprint.low + footprint.span, data_of(array),
            max(cnp.PyArray_ITEMSIZE(array), 1), cnp.PyArray_CHKFLAGS(whole, cnp.NPY_ARRAY_OWNDATA))
        if find_address(data_of(array), 0, &at):
            kernel.given[at.allocation % MAX_ALLOCATIONS] = True
        kernel_array_names.append(name)
        kernel.count += 1
    if kernel.count:
        memset(kernel.walks, 0, sizeof(kernel.walks))
        # The fast path must learn these bounds.
        note_heap_change()


cdef int kernel_array_at(const char* address) noexcept nogil:
    """The array that holds an address, or -1. Of views of one buffer, the one that ends last."""
    cdef int k, found = -1
    for k in range(kernel.count):
        if kernel.arrays[k].low <= address < kernel.arrays[k].high and (
                found < 0 or kernel.arrays[k].high > kernel.arrays[found].high):
            found = k
    return found


cdef int overrun_array(const char* address, size_t nbytes) noexcept nogil:
    """The array whose end some bytes pass, or -1."""
    cdef int k = kernel_array_at(address)
    if k >= 0:
        return k if nbytes > <size_t>(kernel.arrays[k].high - address) else -1
    for k in range(kernel.count):
        if kernel.arrays[k].from_malloc and <size_t>(address - kernel.arrays[k].high) < MALLOC_HEADER:
            return k
    return -1


cdef inline bint is_known_to_c(Block* block) noexcept nogil:
    """Whether C has been given a block, or made it: only its own end in a red zone."""
    return block != NULL and (kernel.given[block.id % MAX_ALLOCATIONS]
                              or block.span - block.nbytes >= RED_ZONE)


cdef int walked_out_of(const char* address, void* caller) noexcept nogil:
    """Follow a plain access. Give the array that its instruction has just stepped out of, or -1."""
    cdef Walk* walk = &kernel.walks[(<size_t>caller >> 2) % WALKS]
    cdef int array = kernel_array_at(address)
    cdef bint goes_on = walk.caller == caller
    if array >= 0:
        walk[0] = Walk(caller, address, address - walk.address if goes_on and walk.array == array else 0,
                       array)
    elif goes_on:
        walk.caller = NULL
        if address - walk.address == walk.step and not is_known_to_c(block_at(offset_of(address))):
            return walk.array
    return -1


cdef str describe_overrun(int number, const char* address, size_t nbytes):
    cdef KernelArray* array = &kernel.arrays[number]
    cdef Py_ssize_t itemsize = array.itemsize
    cdef object start = address - array.pointer, count = (array.high - array.pointer) // itemsize
    name = f"the array that Python passed for `{kernel_array_names[number]}`"
    if address < array.low:
        return f"before the start of {name}: it reaches element {start // itemsize}"
    return (f"past the end of {name}: it reaches element {(start + nbytes - 1) // itemsize}, and "
            f"there are {count}")


cdef int check_kernel_buffer(const char* name, const char* address, size_t nbytes) except -1 nogil:
    cdef int array = overrun_array(address, nbytes) if nbytes else -1
    if array >= 0:
        with gil:
            raise ValueError(f"{name.decode()} goes {describe_overrun(array, address, nbytes)}")
    return 0


cdef void check_kernel_access(const char* address, size_t nbytes, bint writes,
                              void* caller) noexcept nogil:
    """Fail as a routine does, if a plain access is sure to have left one of the arrays."""
    cdef int array = overrun_array(address, nbytes)
    if array < 0 and on_main_thread():
        array = walked_out_of(address, caller)
    if array < 0:
        return
    set_caller(caller)
    with gil:
        fail_thread(IndexError(f"this line {'writes' if writes else 'reads'} "
                               f"{describe_overrun(array, address, nbytes)}."))
    abandon_thread()
