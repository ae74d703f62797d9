# Finds the user's line behind a call. A frame's line is slow to compute and its bytecode offset
# is free, so each (code, offset) is resolved once.

cdef struct Place:
    uint32_t file
    uint32_t line  # 0: nowhere, or inside pgaslab

cdef struct Site:
    PyObject* code
    int offset
    Place place

cdef enum:
    SITES = 4096

cdef Site sites[SITES]
cdef int sites_used = 0
cdef dict file_numbers = {}


cdef void forget_sites() noexcept:
    global sites_used
    for slot in range(SITES):
        Py_XDECREF(sites[slot].code)
        sites[slot].code = NULL
    sites_used = 0


cdef int file_number(str name) except -1:
    """Publish a file's name. Once the table is full, the oldest name makes room."""
    number = file_numbers.get(name)
    if number is not None:
        return number
    cdef int slot = mine.state.files % MAX_FILES
    if mine.state.files >= MAX_FILES:
        del file_numbers[next(iter(file_numbers))]
        forget_sites()
    cdef bytes text = name.encode(errors="replace")[-(sizeof(mine.files[0]) - 1):]
    memset(mine.files[slot], 0, sizeof(mine.files[0]))
    memcpy(mine.files[slot], <char*>text, len(text))
    mine.state.files += 1
    file_numbers[name] = slot
    return slot


cdef inline Site* find_site(PyObject* code, int offset) noexcept:
    cdef size_t slot = ((<uint64_t>code + offset) * 0x9E3779B97F4A7C15ULL) >> 52
    while sites[slot].code != NULL and (sites[slot].code != code or sites[slot].offset != offset):
        slot = (slot + 1) % SITES
    return &sites[slot]


cdef Place resolve_site(PyFrameObject* frame, PyObject* code, int offset) noexcept:
    global sites_used
    cdef Place place = Place(0, 0)
    name = (<object>code).co_filename
    # `A += 1` and `np.sum(A)` reach a shared array through NumPy's own Python.
    if not name.startswith((*frames.OURS, np.__path__[0] + "/")) or name.startswith(frames.KERNELS):
        place = Place(file_number(name), max(PyFrame_GetLineNumber(frame), 0))
    if sites_used >= SITES // 2:
        forget_sites()
    cdef Site* site = find_site(code, offset)
    Py_XINCREF(code)
    site.code, site.offset, site.place = code, offset, place
    sites_used += 1
    return place


cdef inline Place here() noexcept:
    """The innermost line on this thread's stack that is neither pgaslab's nor NumPy's."""
    cdef PyFrameObject* frame = PyEval_GetFrame()
    cdef PyObject* code
    cdef Site* site
    cdef Place place = Place(0, 0)
    cdef int offset
    while frame != NULL:
        # The running stack keeps both the frames and their code alive.
        code = <PyObject*>PyFrame_GetCode(frame)
        Py_XDECREF(code)
        offset = PyFrame_GetLasti(frame)
        site = find_site(code, offset)
        place = site.place if site.code != NULL else resolve_site(frame, code, offset)
        if place.line:
            break
        frame = PyFrame_GetBack(frame)
        Py_XDECREF(<PyObject*>frame)
    return place


cdef inline void publish_place(Place place) noexcept nogil:
    mine.state.file, mine.state.line = place.file, place.line


def note_place(str file, int line):
    """Publish where this PE is."""
    publish_place(Place(file_number(file), line))
