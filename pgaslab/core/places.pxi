# Finds the user's line behind a call, for messages and for the profile. A frame's line is slow to
# compute and its bytecode offset is free, so each pair of a code object and an offset is looked up
# only once. So is each address that a C program calls from.

cdef extern from "lines.h" nogil:
    enum:
        MOST_LINE_TABLES, FILE_NAME_BYTES, DEEPEST_STACK

    ctypedef struct LineTable:
        size_t count
        const uint64_t* starts
        const uint32_t* lines
        const uint32_t* files
        const char* names

    LineTable line_tables[MOST_LINE_TABLES]
    void use_line_table(int number, size_t count)
    uint32_t line_at(uintptr_t address, const char** file)
    int user_calls(uintptr_t* found, int most)
    uintptr_t user_instruction(uintptr_t address)

cdef struct Place:
    uint32_t file  # an index into the records' `files`
    uint32_t line  # 0: nowhere, or inside pgaslab

cdef struct CallSite:
    PyObject* code
    int offset
    Place place
    bint is_outermost  # no frame beyond it can be the user's

cdef struct CSite:
    void* caller
    Place place

cdef enum:
    CALL_SITES = 4096

cdef CallSite call_sites[CALL_SITES]  # a hash table
cdef int call_sites_used = 0
cdef CSite c_sites[CALL_SITES]  # a cache
cdef dict file_numbers = {}


cdef void forget_call_sites() noexcept:
    global call_sites_used
    for slot in range(CALL_SITES):
        Py_XDECREF(call_sites[slot].code)
        call_sites[slot].code, c_sites[slot].caller = NULL, NULL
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


cdef CallSite* add_call_site(PyFrameObject* frame, PyObject* code, int offset) noexcept:
    global call_sites_used
    cdef Place place = Place(0, 0)
    name = (<object>code).co_filename
    # `A += 1` and `np.sum(A)` reach a shared array through NumPy's own Python.
    if not name.startswith((*frames.OURS, np.__path__[0] + "/")) or name.startswith(frames.KERNELS):
        place = Place(file_number(name), max(PyFrame_GetLineNumber(frame), 0))
    if call_sites_used >= CALL_SITES // 2:
        forget_call_sites()
    Py_XINCREF(code)
    cdef CallSite* site = find_call_site(code, offset)
    site[0] = CallSite(code, offset, place, name == frames.SERVICE)
    call_sites_used += 1
    return site


cdef Place c_place() noexcept:
    cdef CSite* site = &c_sites[<uintptr_t>c_caller % CALL_SITES]
    if site.caller == c_caller:
        return site.place
    cdef uintptr_t call = <uintptr_t>c_caller - 1, users = user_instruction(call)
    cdef const char* file = NULL
    cdef Place place = Place(0, line_at(users, &file))
    if place.line:
        place.file = file_number(file.decode(errors="replace"))
    # A call in a library's code has another line of the user's behind it each time.
    if users == call:
        site[0] = CSite(c_caller, place)
    return place


cdef inline Place calling_place() noexcept:
    """The innermost line on this thread's stack that is neither pgaslab's nor NumPy's."""
    if rarely(c_caller != NULL):
        return c_place()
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
        if rarely(site.code == NULL):
            site = add_call_site(frame, code, offset)
        place = site.place
        if place.line or site.is_outermost:
            break
        frame = PyFrame_GetBack(frame)
        Py_XDECREF(<PyObject*>frame)
    return place


cdef inline void publish_place(Place place) noexcept nogil:
    job.records.state.file, job.records.state.line = place.file, place.line


def note_place(str file, int line):
    """Publish where this PE is."""
    publish_place(Place(file_number(file), line))


def add_lines(cnp.ndarray starts, cnp.ndarray lines, cnp.ndarray files, cnp.ndarray names):
    """Enter a C program's `LineTable`, and give its number. The arrays must stay until it goes."""
    for number in range(MOST_LINE_TABLES):
        if line_tables[number].count == 0:
            line_tables[number] = LineTable(0, <uint64_t*>starts.data, <uint32_t*>lines.data,
                                            <uint32_t*>files.data, names.data)
            use_line_table(number, len(starts))
            return number
    raise MemoryError(f"a PE holds at most {MOST_LINE_TABLES} compiled programs")


def remove_lines(int number):
    use_line_table(number, 0)
    forget_call_sites()


def c_calls():
    """List the instructions of the user's C calls on this thread's stack, the innermost first."""
    cdef uintptr_t found[DEEPEST_STACK]
    return [found[k] for k in range(user_calls(found, DEEPEST_STACK))]


def c_line(uintptr_t instruction):
    """Give the file and line of an instruction of the user's C, or else None."""
    cdef const char* file = NULL
    cdef uint32_t line = line_at(instruction, &file)
    return (file.decode(errors="replace"), line) if line else None
