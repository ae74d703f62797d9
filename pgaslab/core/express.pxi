# The express lane. The commonest calls, made positionally on a few contiguous elements of a
# mapped window, skip Cython's argument parsing and reference counting, which cost more than the
# operation. Whatever is not plainly right goes to the full routine, so nothing is refused here.

ctypedef PyObject* (*Entry)(PyObject*, PyObject**, Py_ssize_t, PyObject*) noexcept

cdef extern from "express.h":
    ctypedef struct PyMethodDef:
        pass
    ctypedef struct Lane:
        PyMethodDef method
        Entry full
    object open_lane(Lane* lane, object routine, Entry express)
    bint is_plain_array(PyObject* array, int flags)
    size_t plain_count(PyObject* array)
    char* plain_data(PyObject* array)
    void* plain_dtype(PyObject* array)
    size_t plain_itemsize(PyObject* array)
    bint holds_int64(PyObject* array)
    bint holds_float64(PyObject* array)
    bint is_small_int(PyObject* value)
    int64_t small_int(PyObject* value)
    PyObject* new_none()
    PyObject* new_int "PyLong_FromLongLong"(long long value)

cdef enum:
    LANE_PUT, LANE_GET, LANE_PUT_NBI, LANE_GET_NBI, LANE_QUIET, LANE_FETCH_ADD, LANE_BARRIER
    LANE_SUM, LANES

cdef Lane lanes[LANES]
# The PEs that the lane serves: none in a checked or shaken run.
cdef int express_pes = 0


cdef inline int express_peer(PyObject* pe) noexcept:
    """The PE, or -1 unless it is one whose window is mapped."""
    if not is_small_int(pe) or <uint64_t>small_int(pe) >= <uint64_t>express_pes:
        return -1
    return small_int(pe) if window[small_int(pe)] != NULL else -1


cdef inline bint express_extent(PyObject* array, size_t nbytes, Extent* at) noexcept:
    cdef size_t offset = plain_data(array) - <char*>mine
    cdef Block* block = block_at(offset)
    if block == NULL or block.freed or offset - block.offset + nbytes > block.nbytes:
        return False
    at[0] = Extent(offset, offset - block.offset, block.id)
    return True


cdef inline bint express_transfer(int op, PyObject** args) noexcept:
    cdef Extent at
    cdef int pe = express_peer(args[2])
    if not (pe >= 0 and is_plain_array(args[0], cnp.NPY_ARRAY_WRITEABLE)
            and is_plain_array(args[1], 0) and plain_dtype(args[0]) == plain_dtype(args[1])):
        return False
    cdef PyObject* remote = args[0] if is_put(op) else args[1]
    cdef size_t itemsize = plain_itemsize(remote)
    cdef size_t nbytes = min(plain_count(args[0]), plain_count(args[1])) * itemsize
    if nbytes > SMALL_COPY or not express_extent(remote, plain_count(remote) * itemsize, &at):
        return False
    cdef uint64_t start = trace_start()
    if is_put(op):
        copy(window[pe] + at.offset, plain_data(args[1]), nbytes)
        ring(&(<Records*>window[pe]).bell)
        empty_cache()
    else:
        copy(plain_data(args[0]), window[pe] + at.offset, nbytes)
    record_brief_transfer(op, pe, &at, nbytes, start)
    return True


cdef PyObject* express_put(PyObject* module, PyObject** args, Py_ssize_t count,
                          PyObject* keywords) noexcept:
    if count == 3 and keywords == NULL and express_transfer(OP_PUT, args):
        return new_none()
    return lanes[LANE_PUT].full(module, args, count, keywords)


cdef PyObject* express_get(PyObject* module, PyObject** args, Py_ssize_t count,
                          PyObject* keywords) noexcept:
    if count == 3 and keywords == NULL and express_transfer(OP_GET, args):
        return new_none()
    return lanes[LANE_GET].full(module, args, count, keywords)


cdef PyObject* express_put_nbi(PyObject* module, PyObject** args, Py_ssize_t count,
                              PyObject* keywords) noexcept:
    if count == 3 and keywords == NULL and express_transfer(OP_PUT_NBI, args):
        return new_none()
    return lanes[LANE_PUT_NBI].full(module, args, count, keywords)


cdef PyObject* express_get_nbi(PyObject* module, PyObject** args, Py_ssize_t count,
                              PyObject* keywords) noexcept:
    if count == 3 and keywords == NULL and express_transfer(OP_GET_NBI, args):
        return new_none()
    return lanes[LANE_GET_NBI].full(module, args, count, keywords)


cdef PyObject* express_quiet(PyObject* module, PyObject** args, Py_ssize_t count,
                             PyObject* keywords) noexcept:
    if count or keywords != NULL or tracing or express_pes == 0 or issued != finished:
        return lanes[LANE_QUIET].full(module, args, count, keywords)
    complete_stores()
    empty_cache()
    return new_none()


cdef PyObject* express_fetch_add(PyObject* module, PyObject** args, Py_ssize_t count,
                                 PyObject* keywords) noexcept:
    cdef Extent at
    cdef int pe = express_peer(args[2]) if count == 3 and keywords == NULL else -1
    if not (pe >= 0 and not atomics_by_transport and is_small_int(args[1])
            and is_plain_array(args[0], cnp.NPY_ARRAY_WRITEABLE) and holds_int64(args[0])
            and plain_count(args[0]) == 1 and express_extent(args[0], 8, &at)
            and at.offset % 8 == 0):
        return lanes[LANE_FETCH_ADD].full(module, args, count, keywords)
    cdef uint64_t start = trace_start()
    cdef int64_t old = update_word(WORD_ADD, window[pe] + at.offset, 8, small_int(args[1]), 0)
    ring(&(<Records*>window[pe]).bell)
    empty_cache()
    record_brief_transfer(OP_ATOMIC_FETCH_ADD, pe, &at, 8, start)
    return new_int(old)


cdef PyObject* express_barrier(PyObject* module, PyObject** args, Py_ssize_t count,
                               PyObject* keywords) except NULL:
    if count or keywords != NULL or has_transport or express_pes == 0:
        return lanes[LANE_BARRIER].full(module, args, count, keywords)
    cdef Call call = describe(&WORLD.team, OP_BARRIER_ALL)
    cdef uint64_t start = tick()
    post(&WORLD.team, &call, NULL, 0)
    # Finding the line costs nothing while the letters are on their way.
    cdef Place place = here()
    await_posts(&WORLD.team, &call)
    record_barrier(OP_BARRIER_ALL, start, place)
    return new_none()


cdef PyObject* express_sum(PyObject* module, PyObject** args, Py_ssize_t count,
                           PyObject* keywords) except NULL:
    cdef Extent target, source
    cdef Team* team = &WORLD.team
    cdef char kind = 0
    if (count == 2 and keywords == NULL and not has_transport and express_pes
            and is_plain_array(args[0], cnp.NPY_ARRAY_WRITEABLE) and is_plain_array(args[1], 0)
            and plain_dtype(args[0]) == plain_dtype(args[1])
            and plain_count(args[0]) == plain_count(args[1]) == 1):
        kind = 102 if holds_float64(args[0]) else 105 if holds_int64(args[0]) else 0  # "f", "i"
    if not (kind and express_extent(args[0], 8, &target) and express_extent(args[1], 8, &source)
            and (target.offset | source.offset) % 8 == 0):
        return lanes[LANE_SUM].full(module, args, count, keywords)
    cdef Call call = describe(team, OP_REDUCE)
    call.reduction, call.count, call.kind, call.itemsize = OPERATOR_SUM, 1, kind, 8
    cdef uint64_t start = tick()
    post(team, &call, own(source.offset), 8)
    cdef Place place = here()
    cdef Combine add = find_combine(OPERATOR_SUM, kind, 8)
    await_posts(team, &call)
    fold_letters(team, team.size, add, own(target.offset), 1, 8)
    record_wait_at(OP_REDUCE, -1, &target, 8, start, place)
    return new_none()


cdef reroute(str name, int lane, Entry express):
    globals()[name] = open_lane(&lanes[lane], globals()[name], express)


reroute("put", LANE_PUT, express_put)
reroute("get", LANE_GET, express_get)
reroute("put_nbi", LANE_PUT_NBI, express_put_nbi)
reroute("get_nbi", LANE_GET_NBI, express_get_nbi)
reroute("barrier_all", LANE_BARRIER, <Entry>express_barrier)
reroute("sum_reduce", LANE_SUM, <Entry>express_sum)
reroute("quiet", LANE_QUIET, express_quiet)
reroute("atomic_fetch_add", LANE_FETCH_ADD, express_fetch_add)
