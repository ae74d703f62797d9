# Finds the user's line behind a call, for messages and for the profile. A frame's line is slow to
# compute and its bytecode offset is free, so each pair of a code object and an offset is looked up
# only once.

cdef struct Place:
    uint32_t file  # an index into the records' `files`
    uint32_t line  # 0: nowhere, or inside pgaslab

cdef struct CallSite:
    PyObject* code
    int offset
    Place place

cdef enum:
    CALL_SITES = 4096

cdef CallSite call_sites[CALL_SITES]  # a hash table
cdef int call_sites_used = 0
cdef dict file_numbers = {}


cdef void forget_call_sites() noexcept:
    global call_sites_used
    for slot in range(CALL_SITES):
        Py_XDECREF(call_sites[slot].code)
        call_sites[slot].code = NULL
    call_sites_used = 0


cdef int file_number(str name) except -1:
    """Publish a file's name. Once the table is full, the oldest name makes room."""
    number = file_numbers.get(name)
    if number is not None:
        return number
    cdef Records* own = job.records
    cdef int slot = own.state.files % MAX_FILES
    if own.state.files >= MAX_FILES:
        del file_numbers[next(iter(file_numbers))]
        forget_call_sites()
    cdef bytes text = name.encode(errors="replace")[-(sizeof(own.files[0]) - 1):]
    memset(own.files[slot], 0, sizeof(own.files[0]))
    memcpy(own.files[slot], <char*>text, len(text))
    own.state.files += 1
    file_numbers[name] = slot
    return slot


cdef inline CallSite* find_call_site(PyObject* code, int offset) noexcept:
    cdef size_t slot = ((<uint64_t>code + offset) * 0x9E3779B97F4A7C15ULL) >> 52
    while call_sites[slot].code != NULL and (call_sites[slot].code != code
                                             or call_sites[slot].offset != offset):
        slot = (slot + 1) % CALL_SITES
    return &call_sites[slot]


cdef Place add_call_site(PyFrameObject* frame, PyObject* code, int offset) noexcept:
    global call_sites_used
    cdef Place place = Place(0, 0)
    name = (<object>code).co_filename
    # `A += 1` and `np.sum(A)` reach a shared array through NumPy's own Python.
    if not name.startswith((*frames.OURS, np.__path__[0] + "/")) or name.startswith(frames.KERNELS):
        place = Place(file_number(name), max(PyFrame_GetLineNumber(frame), 0))
    if call_sites_used >= CALL_SITES // 2:
        forget_call_sites()
    Py_XINCREF(code)
    find_call_site(code, offset)[0] = CallSite(code, offset, place)
    call_sites_used += 1
    return place


cdef inline Place calling_place() noexcept:
    """The innermost line on this thread's stack that is neither pgaslab's nor NumPy's."""
    cdef PyFrameObject* frame = PyEval_GetFrame()
    cdef PyObject* code
    cdef CallSite* site
    cdef Place place = Place(0, 0)
    cdef int offset
    while frame != NULL:
        # The running stack keeps both the frames and their code alive.
        code = <PyObject*>PyFrame_GetCode(frame)
        Py_XDECREF(code)
        offset = PyFrame_GetLasti(frame)
        site = find_call_site(code, offset)
        place = site.place if site.code != NULL else add_call_site(frame, code, offset)
        if place.line:
            break
        frame = PyFrame_GetBack(frame)
        Py_XDECREF(<PyObject*>frame)
    return place


cdef inline void publish_place(Place place) noexcept nogil:
    job.records.state.file, job.records.state.line = place.file, place.line


def note_place(str file, int line):
    """Publish where this PE is."""
    publish_place(Place(file_number(file), line))
