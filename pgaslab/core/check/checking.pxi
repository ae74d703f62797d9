# Which bytes an access touches, for the checker: from an array of any strides to deeds.

cdef enum:
    BUFFER_PAGES = 1 << 14
    # Each is a text and a site, so later buffers have only their names.
    BUFFER_LAYOUTS = 512

# Private memory matters only while a non-blocking transfer uses it. Its pages are marked here,
# by a hash, and the arrays are kept so that no other takes their addresses.
cdef uint8_t buffer_pages[BUFFER_PAGES]
cdef dict buffers_in_use = {}
cdef dict buffer_names = {}

cdef struct Footprint:
    # A view as runs of `width` bytes from `low` on, along axes of rising, positive strides.
    char* low
    size_t width, span
    int axes
    size_t extents[64]
    size_t strides[64]


cdef void forget_buffers(stream=None) noexcept:
    if not buffers_in_use:
        return
    buffers_in_use.pop(stream, None)
    if stream is None or not buffers_in_use:
        buffers_in_use.clear()
        buffer_names.clear()
        memset(buffer_pages, 0, sizeof(buffer_pages))


cdef bint find_footprint(cnp.ndarray array, Footprint* found) noexcept:
    """Give False for an array of no bytes."""
    cdef int axis, k, kept = 0
    cdef size_t extent, stride
    found.low, found.width, found.axes = data_of(array), cnp.PyArray_ITEMSIZE(array), 0
    for axis in range(cnp.PyArray_NDIM(array)):
        extent, stride = cnp.PyArray_DIMS(array)[axis], abs(cnp.PyArray_STRIDES(array)[axis])
        if extent == 0:
            return False
        if extent == 1 or stride == 0:
            continue
        if cnp.PyArray_STRIDES(array)[axis] < 0:
            found.low -= (extent - 1) * stride
        k = found.axes
        while k and found.strides[k - 1] > stride:
            found.extents[k], found.strides[k] = found.extents[k - 1], found.strides[k - 1]
            k -= 1
        found.extents[k], found.strides[k] = extent, stride
        found.axes += 1
    found.span = found.width
    for axis in range(found.axes):
        extent, stride = found.extents[axis], found.strides[axis]
        found.span += (extent - 1) * stride
        if kept == 0 and stride <= found.width:
            found.width = found.span
        elif kept and stride == found.strides[kept - 1] * found.extents[kept - 1]:
            found.extents[kept - 1] *= extent
        else:
            found.extents[kept], found.strides[kept] = extent, stride
            kept += 1
    found.axes = kept
    return found.width > 0


cdef Footprint strided_footprint(char* first, size_t count, size_t width,
                                 Py_ssize_t stride) noexcept:
    cdef Footprint found
    cdef size_t step = abs(stride), reach = (count - 1) * step
    found.low, found.span = first - (reach if stride < 0 else 0), reach + width
    found.axes = count > 1 and step > width
    found.width = width if found.axes else found.span
    found.extents[0], found.strides[0] = count, step
    return found


cdef inline bint meets_buffer(char* low, size_t span) noexcept:
    cdef size_t first = <size_t>low >> 12, page
    if not buffers_in_use:
        return False
    for page in range(first, min((<size_t>low + span - 1) >> 12, first + BUFFER_PAGES) + 1):
        if buffer_pages[page % BUFFER_PAGES]:
            return True
    return False


cdef inline void aim(Deed* deed, int pe, size_t offset) noexcept:
    """Point a deed at `offset` in a PE's window."""
    cdef Block* block = block_at(offset)
    deed.peer, deed.address = pe, offset
    deed.allocation = 0 if block == NULL else block.id
    if rarely(check.joint_traits) and deed.act <= ACT_PENDING:
        deed.act, deed.op = ACT_JOINT, check.joint_op
        deed.traits = deed.traits & TRAIT_WRITES | check.joint_traits & ~TRAIT_WORD


cdef inline bint aim_here(Deed* deed, char* low, size_t span) noexcept:
    """Point a deed at an address of this process. Give False if that is of no concern."""
    cdef int pe = heap_owner(low)
    if pe >= 0:
        aim(deed, pe, low - <char*>job.header - job.header.windows[pe])
        return True
    deed.peer, deed.address, deed.traits = job.me, <size_t>low, deed.traits | TRAIT_PRIVATE
    return deed.act == ACT_PENDING or (deed.act != ACT_WRITTEN and meets_buffer(low, span))


cdef void tell_footprint(Deed deed, Footprint* runs, int axes) noexcept:
    cdef size_t k
    deed.nbytes = runs.width
    if axes == 1:
        deed.count, deed.stride = runs.extents[0], runs.strides[0]
    if axes <= 1:
        tell(deed)
        return
    for k in range(runs.extents[axes - 1]):
        tell_footprint(deed, runs, axes - 1)
        deed.address += runs.strides[axes - 1]


cdef void see_local(Deed deed, cnp.ndarray array) noexcept:
    """See all of an array, wherever it lies."""
    cdef Footprint runs
    if find_footprint(array, &runs):
        see_footprint(deed, runs, array)


cdef void see_footprint(Deed deed, Footprint runs, cnp.ndarray array) noexcept:
    """See some bytes of an array, wherever it lies."""
    cdef size_t page
    if not aim_here(&deed, runs.low, runs.span):
        return
    if deed.act == ACT_PENDING and deed.traits & TRAIT_PRIVATE:
        deed.allocation = buffer_name(&deed, runs.span)
        buffers_in_use.setdefault(deed.stream, {})[deed.address] = array
        for page in range(min(runs.span // 4096 + 2, BUFFER_PAGES)):
            buffer_pages[((deed.address >> 12) + page) % BUFFER_PAGES] = True
    tell_footprint(deed, &runs, runs.axes)


cdef uint32_t buffer_name(Deed* deed, size_t span) noexcept:
    """Number a text with the variable that a buffer is part of and, on a second line, its layout."""
    # In every routine, the buffer that is written comes first and the one that is read second.
    cdef int position = 0 if deed.traits & TRAIT_WRITES else 1
    key = (deed.file, deed.line, position)
    cdef size_t low = 0, high = 0
    if key in buffer_names:
        low, high, number = buffer_names[key]
    if low <= deed.address and deed.address + span <= high:
        return number
    text, whole = frames.argument_variable(frames.user_frame(), position)
    low, high = 0, SIZE_MAX
    if cnp.PyArray_Check(whole) and is_contiguous(<cnp.ndarray>whole):
        start = <size_t>data_of(<cnp.ndarray>whole)
        described = f"{text}\n{start, whole.itemsize, whole.shape, whole.strides}"
        known = described in text_numbers
        if start <= deed.address <= start + whole.nbytes - span and (
                known or check.layouts_told < BUFFER_LAYOUTS):
            text, low, high = described, start, start + whole.nbytes
            check.layouts_told += not known
    buffer_names[key] = low, high, text_number(text)
    return buffer_names[key][2]


cdef list leading_parts(cnp.ndarray array, size_t count):
    """Give views that hold an array's first `count` elements."""
    if count == count_of(array):
        return [array]
    if count == 0:
        return []
    cdef size_t row = count_of(array) // len(array)
    return [array[:count // row], *leading_parts(array[count // row, ...], count % row)]


cdef inline Deed plain_deed(bint writing) noexcept:
    return deed_of(ACT_STORE, OP_NONE, TRAIT_WRITES) if writing else deed_of(ACT_NOW, OP_NONE)


cdef inline void see_bytes(bint writing, char* address, size_t nbytes) noexcept:
    """See a plain load or store."""
    if not check.active or nbytes == 0 or (heap_owner(address) < 0 and not buffers_in_use):
        return
    cdef Deed deed = plain_deed(writing)
    deed.nbytes = nbytes
    if aim_here(&deed, address, nbytes):
        tell(deed)


cpdef inline bint is_watched(array) noexcept:
    """Tell whether an array lies in a heap, or may meet the buffer of an unfinished transfer."""
    cdef Footprint runs
    if not (check.active and cnp.PyArray_Check(array)):
        return False
    if heap_owner(data_of(<cnp.ndarray>array)) >= 0:
        return True
    return (len(buffers_in_use) and find_footprint(<cnp.ndarray>array, &runs)
            and meets_buffer(runs.low, runs.span))


cpdef inline void see_read(array) noexcept:
    """See a plain read of all of an array. Anything else is ignored."""
    if is_watched(array):
        see_local(plain_deed(False), <cnp.ndarray>array)


cpdef inline void see_write(array) noexcept:
    """See a plain write of all of an array. Anything else is ignored."""
    if is_watched(array):
        see_local(plain_deed(True), <cnp.ndarray>array)


def see_argument(value, int depth=64):
    """See a read of all the arrays in something that a routine makes an array of."""
    if depth and isinstance(value, (list, tuple)):
        for part in value:
            if type(part) is not int and type(part) is not float:
                see_argument(part, depth - 1)
    else:
        see_read(value)


def see_one(bint writing, cnp.ndarray array not None, Py_ssize_t offset):
    """See a plain access to the element that lies `offset` bytes from an array's first."""
    see_bytes(writing, data_of(array) + offset, cnp.PyArray_ITEMSIZE(array))


def see_elements(bint writing, array, offsets):
    """See plain accesses to the elements that lie `offsets` bytes from an array's first."""
    if not is_watched(array):
        return
    cdef cnp.ndarray flat = np.ascontiguousarray(offsets, np.int64)
    cdef int64_t* at = <int64_t*>data_of(flat)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(array), k = 0, first, count = count_of(flat)
    cdef Deed plain = plain_deed(writing), deed
    while k < count and width:
        first, k = k, k + 1
        while k < count and at[k] == at[k - 1] + width:
            k += 1
        deed = plain
        deed.nbytes = (k - first) * width
        if aim_here(&deed, data_of(array) + at[first], deed.nbytes):
            tell(deed)


def miss(str reason not None, array=None):
    """Say that the checker cannot see what happens here. `array` may have been written."""
    if not check.active:
        return
    tell_miss(reason)
    if cnp.PyArray_Check(array):
        see_local(deed_of(ACT_WRITTEN, OP_NONE), array)
