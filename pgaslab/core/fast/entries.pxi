# The fast path: second entry points for the commonest calls, made positionally on small contiguous
# arrays. They skip Cython's argument parsing and reference counting, which cost more than the
# operation. If the tracer is the only instrument, they call its hooks by name, so that the compiler
# can inline them. Whatever is not plainly right goes to the full routine: nothing is refused here.

ctypedef PyObject* (*Entry)(PyObject*, PyObject**, Py_ssize_t, PyObject*) except NULL

cdef extern from "fast/entries.h":
    ctypedef struct Route:
        Entry full
    object reroute(Route* route, object routine, Entry fast)
    bint is_plain_array(PyObject* array, int flags)
    size_t plain_count(PyObject* array)
    int plain_axes(PyObject* array)
    char* plain_data(PyObject* array)
    void* plain_dtype(PyObject* array)
    size_t plain_itemsize(PyObject* array)
    char plain_kind(PyObject* array)
    bint holds_int64(PyObject* array)
    bint holds_float64(PyObject* array)
    bint is_small_int(PyObject* value)
    int64_t small_int(PyObject* value)
    PyObject* new_none()
    PyObject* new_int "PyLong_FromLongLong"(long long value)

cdef struct Routes:
    Route put, get, put_nbi, get_nbi, quiet, fetch_add, barrier_all, sum_reduce

cdef Routes routes
cdef Call world_barrier  # is the same every time, so it is signed only once


cdef inline bint is_plain_pe(PyObject* pe) noexcept:
    return is_small_int(pe) and <uint64_t>small_int(pe) < <uint64_t>job.npes


cdef inline bint are_plain_sides(PyObject* target, PyObject* source) noexcept:
    return (is_plain_array(target, cnp.NPY_ARRAY_WRITEABLE) and is_plain_array(source, 0)
            and plain_dtype(target) == plain_dtype(source))


cdef inline bint is_simple_run() noexcept nogil:
    """Whether the job is on one host, with no instrument but the tracer."""
    return instruments.count == 1 and not has_transport()


cdef inline bint is_observed() noexcept:
    """An entry asks this first, so that its code for an unobserved call holds no `Access` at all."""
    return rarely(instruments.access_scopes & SCOPE_CALL)


cdef inline int fast_perform(Access* access) except -1:
    if not (is_observed() and is_simple_run()):
        return perform(access)
    access.start = tick()
    move_data(access)
    count_traffic(access.pe, 1, access.shape.width)
    return trace_call(access)


cdef inline int plain_transfer(int op, PyObject** args) except -1:
    """Give 0 to leave the call to the full routine."""
    if not (is_plain_pe(args[2]) and are_plain_sides(args[0], args[1])):
        return 0
    cdef bint putting = op_is(op, OP_FLAG_WRITES)
    cdef PyObject* remote = args[0] if putting else args[1]
    cdef PyObject* local = args[1] if putting else args[0]
    cdef size_t itemsize = plain_itemsize(remote), nbytes = plain_count(args[1]) * itemsize
    cdef int pe = small_int(args[2])
    cdef Address at
    cdef Access access
    if nbytes > SMALL_COPY or plain_count(args[1]) > plain_count(args[0]):
        return 0
    if plain_axes(args[1]) == 0 and plain_count(args[0]) > 1:
        return 0
    if not find_address(plain_data(remote), plain_count(remote) * itemsize, &at):
        return 0
    describe_access(&access, op, SCOPE_CALL, pe, at, contiguous(nbytes), plain_data(local))
    access.array, access.kind = local, plain_kind(local)
    fast_perform(&access)
    return 1


cdef int observed_transfer(int op, PyObject** args) except -1:
    # Out of line, or an untraced put would save and restore the registers that the tracer needs.
    # A constant `op` lets the compiler drop the tests for other kinds of access.
    if op == OP_PUT:
        return plain_transfer(OP_PUT, args)
    if op == OP_GET:
        return plain_transfer(OP_GET, args)
    return plain_transfer(op, args)


cdef inline int fast_transfer(int op, PyObject** args) except -1:
    return observed_transfer(op, args) if is_observed() else plain_transfer(op, args)


cdef PyObject* fast_put(PyObject* module, PyObject** args, Py_ssize_t count,
                        PyObject* keywords) except NULL:
    if count == 3 and keywords == NULL and fast_transfer(OP_PUT, args):
        return new_none()
    return routes.put.full(module, args, count, keywords)


cdef PyObject* fast_get(PyObject* module, PyObject** args, Py_ssize_t count,
                        PyObject* keywords) except NULL:
    if count == 3 and keywords == NULL and fast_transfer(OP_GET, args):
        return new_none()
    return routes.get.full(module, args, count, keywords)


cdef PyObject* fast_put_nbi(PyObject* module, PyObject** args, Py_ssize_t count,
                            PyObject* keywords) except NULL:
    if count == 3 and keywords == NULL and fast_transfer(OP_PUT_NBI, args):
        return new_none()
    return routes.put_nbi.full(module, args, count, keywords)


cdef PyObject* fast_get_nbi(PyObject* module, PyObject** args, Py_ssize_t count,
                            PyObject* keywords) except NULL:
    if count == 3 and keywords == NULL and fast_transfer(OP_GET_NBI, args):
        return new_none()
    return routes.get_nbi.full(module, args, count, keywords)


cdef PyObject* fast_quiet(PyObject* module, PyObject** args, Py_ssize_t count,
                          PyObject* keywords) except NULL:
    if count or keywords != NULL or is_observed() or not is_simple_run():
        return routes.quiet.full(module, args, count, keywords)
    full_fence()
    return new_none()


cdef inline int plain_fetch_add(PyObject** args, int64_t* old) except -1:
    cdef Address at
    if not (is_plain_pe(args[2]) and is_small_int(args[1])
            and is_plain_array(args[0], cnp.NPY_ARRAY_WRITEABLE) and holds_int64(args[0])
            and plain_count(args[0]) == 1 and find_address(plain_data(args[0]), 8, &at)
            and at.offset % 8 == 0):
        return 0
    cdef int pe = small_int(args[2])
    cdef Access access
    describe_access(&access, OP_ATOMIC_FETCH_ADD, SCOPE_CALL, pe, at, contiguous(8), <char*>old)
    access.kind, access.operand = b"i", small_int(args[1])
    fast_perform(&access)
    return 1


cdef int observed_fetch_add(PyObject** args, int64_t* old) except -1:
    return plain_fetch_add(args, old)


cdef PyObject* fast_fetch_add(PyObject* module, PyObject** args, Py_ssize_t count,
                              PyObject* keywords) except NULL:
    cdef int64_t old
    if count == 3 and keywords == NULL and (
            observed_fetch_add(args, &old) if is_observed() else plain_fetch_add(args, &old)):
        return new_int(old)
    return routes.fetch_add.full(module, args, count, keywords)


cdef inline int post_world_barrier(Team* world) except -1 nogil:
    global world_barrier
    if rarely(world_barrier.op == OP_NONE):
        world_barrier = new_call(world, OP_BARRIER_ALL)
        sign(&world_barrier)
    return post_signed(world, &world_barrier, NULL, 0)


cdef inline int finish_world_barrier() except -1:
    # The tracer's work costs nothing while the posts are on their way between the cores.
    cdef Sync announced
    describe_sync(&announced, SYNC_BARRIER, OP_BARRIER_ALL, &WORLD.team)
    start_sync_timing(&announced)
    await_posts(&WORLD.team, &world_barrier)
    trace_sync(&announced)
    next_phase()
    return 0


cdef PyObject* fast_barrier_all(PyObject* module, PyObject** args, Py_ssize_t count,
                                PyObject* keywords) except NULL:
    if count or keywords != NULL or not is_simple_run():
        return routes.barrier_all.full(module, args, count, keywords)
    post_world_barrier(&WORLD.team)
    finish_world_barrier()
    return new_none()


cdef PyObject* fast_sum_reduce(PyObject* module, PyObject** args, Py_ssize_t count,
                               PyObject* keywords) except NULL:
    cdef Collective c
    if not (count == 2 and keywords == NULL and is_simple_run()
            and are_plain_sides(args[0], args[1])
            and plain_count(args[0]) == plain_count(args[1]) == 1
            and (holds_float64(args[0]) or holds_int64(args[0]))
            and find_address(plain_data(args[0]), 8, &c.target)
            and find_address(plain_data(args[1]), 8, &c.source)
            and (c.target.offset | c.source.offset) % 8 == 0):
        return routes.sum_reduce.full(module, args, count, keywords)
    c.team, c.call = &WORLD.team, new_call(&WORLD.team, OP_REDUCE)
    c.call.reduction, c.call.kind, c.call.itemsize = OPERATOR_SUM, plain_kind(args[0]), 8
    c.call.count = c.call.target_stride = c.call.source_stride = 1
    post(c.team, &c.call, plain_data(args[1]), 8)
    c.target_array, c.source_array = args[0], args[1]
    c.own, c.written = Buffers(c.target.offset, c.source.offset, 8), 8
    cdef Sync announced
    describe_collective(&announced, &c)
    start_sync_timing(&announced)
    cdef Combine add = find_combine(OPERATOR_SUM, c.call.kind, 8)
    await_posts(c.team, &c.call)
    combine_payloads(c.team, c.team.size, add, plain_data(args[0]), 1, 8)
    trace_sync(&announced)
    return new_none()


cdef add_fast_path(str name, Route* route, Entry fast):
    globals()[name] = reroute(route, globals()[name], fast)


add_fast_path("put", &routes.put, fast_put)
add_fast_path("get", &routes.get, fast_get)
add_fast_path("put_nbi", &routes.put_nbi, fast_put_nbi)
add_fast_path("get_nbi", &routes.get_nbi, fast_get_nbi)
add_fast_path("quiet", &routes.quiet, fast_quiet)
add_fast_path("atomic_fetch_add", &routes.fetch_add, fast_fetch_add)
add_fast_path("barrier_all", &routes.barrier_all, fast_barrier_all)
add_fast_path("sum_reduce", &routes.sum_reduce, fast_sum_reduce)
