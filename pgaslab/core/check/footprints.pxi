# From the bytes that an access touches to the checker's events. The observer's reports of plain
# accesses arrive here, and go to the marks too.

cdef enum:
    BUFFER_PAGES = 1 << 14
    # Each layout costs a text and a site, so buffers after this many are sent by name alone.
    BUFFER_LAYOUTS = 512

# Private memory matters only while a non-blocking transfer uses it. Its pages are marked here,
# by a hash, and the arrays are kept so that no other takes their addresses.
cdef uint8_t buffer_pages[BUFFER_PAGES]
cdef dict buffers_in_use = {}
cdef dict buffer_names = {}


cdef void forget_buffers(context=None) noexcept:
    if not buffers_in_use:
        return
    buffers_in_use.pop(context, None)
    if context is None or not buffers_in_use:
        buffers_in_use.clear()
        buffer_names.clear()
        memset(buffer_pages, 0, sizeof(buffer_pages))


cdef inline bint may_overlap_buffer(char* low, size_t span) noexcept:
    return len(buffers_in_use) and is_on_buffer_page(low, span)


cdef inline bint is_on_buffer_page(char* low, size_t span) noexcept nogil:
    cdef size_t first = <size_t>low >> 12, page
    for page in range(first, min((<size_t>low + span - 1) >> 12, first + BUFFER_PAGES) + 1):
        if buffer_pages[page % BUFFER_PAGES]:
            return True
    return False


cdef inline void set_address(CheckEvent* event, int pe, size_t offset) noexcept:
    """Point an event at `offset` in a PE's window."""
    cdef Block* block = block_at(offset)
    event.pe, event.address = pe, offset
    event.allocation = 0 if block == NULL else block.id
    if rarely(check.collective_op) and event.kind in (
            CHECK_KIND_BLOCKING, CHECK_KIND_STORE, CHECK_KIND_RELAXED, CHECK_KIND_UPDATE,
            CHECK_KIND_NONBLOCKING):
        event.kind, event.op = CHECK_KIND_COLLECTIVE, check.collective_op
        event.flags = event.flags & CHECK_FLAG_WRITES | check.collective_flags


cdef inline bint set_local_address(CheckEvent* event, char* low, size_t span) noexcept:
    """Point an event at an address of this process. Give False if nothing can race with it."""
    cdef int pe = heap_owner(low)
    if pe >= 0:
        set_address(event, pe, low - <char*>job.header - job.header.windows[pe])
        return True
    event.pe, event.address, event.flags = job.me, <size_t>low, event.flags | CHECK_FLAG_PRIVATE
    return event.kind == CHECK_KIND_NONBLOCKING or (
        event.kind != CHECK_KIND_INITIALISED and may_overlap_buffer(low, span))


cdef void emit_axes(CheckEvent event, Footprint* footprint, int axes) noexcept:
    cdef size_t k
    event.nbytes = footprint.width
    if axes == 1:
        event.count, event.stride = footprint.extents[0], footprint.strides[0]
    if axes <= 1:
        emit(event)
        return
    for k in range(footprint.extents[axes - 1]):
        emit_axes(event, footprint, axes - 1)
        event.address += footprint.strides[axes - 1]


cdef void emit_array(CheckEvent event, cnp.ndarray array) noexcept:
    """Emit all of an array, wherever it lies."""
    cdef Footprint footprint
    if find_footprint(array, &footprint):
        emit_footprint(event, footprint, array)


cdef void emit_footprint(CheckEvent event, Footprint footprint, cnp.ndarray array) noexcept:
    """Emit some bytes of an array, wherever it lies."""
    cdef size_t page
    if not set_local_address(&event, footprint.low, footprint.span):
        return
    if event.kind == CHECK_KIND_NONBLOCKING and event.flags & CHECK_FLAG_PRIVATE:
        event.text = buffer_name(&event, footprint.span)
        buffers_in_use.setdefault(event.context, {})[event.address] = array
        for page in range(min(footprint.span // 4096 + 2, BUFFER_PAGES)):
            buffer_pages[((event.address >> 12) + page) % BUFFER_PAGES] = True
    emit_axes(event, &footprint, footprint.axes)


cdef uint16_t buffer_name(CheckEvent* event, size_t span) noexcept:
    """Number a text with the variable that a buffer is part of and, on a second line, its layout."""
    # In every routine, the buffer that is written comes first and the one that is read second.
    cdef int position = 0 if event.flags & CHECK_FLAG_WRITES else 1
    key = (event.file, event.line, position)
    cdef size_t low = 0, high = 0
    if key in buffer_names:
        low, high, number = buffer_names[key]
    if low <= event.address and event.address + span <= high:
        return number
    if c_caller != NULL:
        text, whole = frames.c_buffer(c_line(<uintptr_t>c_caller - 1), position), None
    else:
        text, whole = frames.argument_variable(frames.user_frame(), position)
    low, high = 0, SIZE_MAX
    if cnp.PyArray_Check(whole) and is_contiguous(<cnp.ndarray>whole):
        start = <size_t>data_of(<cnp.ndarray>whole)
        described = f"{text}\n{start, whole.itemsize, whole.shape, whole.strides}"
        known = described in text_numbers
        if start <= event.address <= start + whole.nbytes - span and (
                known or check.layouts_sent < BUFFER_LAYOUTS):
            text, low, high = described, start, start + whole.nbytes
            check.layouts_sent += not known
    buffer_names[key] = low, high, text_number(text)
    return buffer_names[key][2]


cdef inline CheckEvent plain_event(bint writing) noexcept:
    if writing:
        return check_event(CHECK_KIND_STORE, OP_NONE, CHECK_FLAG_WRITES)
    return check_event(CHECK_KIND_BLOCKING, OP_NONE)


cpdef inline bint is_observing() noexcept:
    """Tell whether plain accesses are to be reported: in a checked run, or a watched one."""
    return check.active or marks.watching


cpdef inline bint is_watched(array) noexcept:
    """Tell whether an array lies in a heap, or may meet the buffer of an unfinished transfer."""
    cdef Footprint footprint
    if not (is_observing() and cnp.PyArray_Check(array)):
        return False
    if heap_owner(data_of(<cnp.ndarray>array)) >= 0:
        return True
    return (len(buffers_in_use) and find_footprint(<cnp.ndarray>array, &footprint)
            and may_overlap_buffer(footprint.low, footprint.span))


cpdef inline void emit_read(array) noexcept:
    """Emit a plain read of all of an array. Anything else is ignored."""
    if trace.transfers and cnp.PyArray_Check(array):
        mark_array(<cnp.ndarray>array, False)
    if check.active and is_watched(array):
        emit_array(plain_event(False), <cnp.ndarray>array)


cpdef inline void emit_write(array) noexcept:
    """Emit a plain write of all of an array. Anything else is ignored."""
    if trace.transfers and cnp.PyArray_Check(array):
        mark_array(<cnp.ndarray>array, True)
    if check.active and is_watched(array):
        emit_array(plain_event(True), <cnp.ndarray>array)


def emit_argument(value, int depth=64):
    """Emit a read of all the arrays in something that a routine makes an array of."""
    if depth and isinstance(value, (list, tuple)):
        for part in value:
            if type(part) is not int and type(part) is not float:
                emit_argument(part, depth - 1)
    else:
        emit_read(value)


def emit_element(bint writing, cnp.ndarray array not None, Py_ssize_t offset):
    """Emit a plain access to the element that lies `offset` bytes from an array's first."""
    cdef char* address = data_of(array) + offset
    if trace.transfers:
        mark_local(address, 1, cnp.PyArray_ITEMSIZE(array), 0, writing)
    if not check.active or (heap_owner(address) < 0 and not buffers_in_use):
        return
    cdef CheckEvent event = plain_event(writing)
    event.nbytes = cnp.PyArray_ITEMSIZE(array)
    if event.nbytes and set_local_address(&event, address, event.nbytes):
        emit(event)


def emit_elements(bint writing, array, offsets):
    """Emit plain accesses to the elements that lie `offsets` bytes from an array's first."""
    if not is_watched(array):
        return
    cdef cnp.ndarray flat = np.ascontiguousarray(offsets, np.int64)
    cdef int64_t* at = <int64_t*>data_of(flat)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(array), k = 0, first, count = count_of(flat)
    for first in range(count if trace.transfers else 0):
        mark_local(data_of(array) + at[first], 1, width, 0, writing)
    if not check.active:
        return
    cdef CheckEvent plain = plain_event(writing), event
    while k < count and width:
        first, k = k, k + 1
        while k < count and at[k] == at[k - 1] + width:
            k += 1
        event = plain
        event.nbytes = (k - first) * width
        if set_local_address(&event, data_of(array) + at[first], event.nbytes):
            emit(event)


def miss(str reason not None, array=None):
    """Say that the checker cannot see what happens here. `array` may have been written."""
    if marks.watching:
        job.records.marks.missed = True
    if not check.active:
        return
    emit_miss(reason)
    if cnp.PyArray_Check(array):
        emit_array(check_event(CHECK_KIND_INITIALISED, OP_NONE), array)
