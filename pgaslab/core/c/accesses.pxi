# C's puts, gets and atomics, and the fence and quiet that order them: check, describe, perform.

cdef inline int perform_for_c(Access* access, const Routine* routine, bint observed) except -1 nogil:
    if rarely(observed):
        return perform_observed_for_c(access[0], routine)
    # No instrument listens, and none may begin to in mid-call, since the caller lacks the GIL.
    access.scope = 0
    perform(access)
    cdef size_t nbytes = access.shape.count * access.shape.width
    if rarely(front.threaded):
        add_word(&job.records.counters[access.pe].calls, 1)
        add_word(&job.records.counters[access.pe].nbytes, nbytes)
    else:
        count_traffic(access.pe, 1, nbytes)
    return 0


cdef int perform_observed_for_c(Access access, const Routine* routine) except -1 nogil:
    access.local = in_heap(access.local)
    if access.flags & ACCESS_BUFFER and access.shape.width and (
            instruments.access_scopes & SCOPE_PART):
        return perform_on_array(&access, routine)
    return perform(&access)


cdef int perform_on_array(Access* access, const Routine* routine) except -1 with gil:
    """The checker and the shaker keep a transfer's buffer as an array, so make one of it."""
    cdef Strided* shape = &access.shape
    cdef cnp.npy_intp count = bytes_spanned(shape.count, shape.local_stride, shape.width) // routine.width
    dtype = np.dtype(f"{chr(routine.kind)}{routine.width}")
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(np.ndarray, dtype, 1, &count, NULL, access.local,
                                 cnp.NPY_ARRAY_WRITEABLE, NULL)
    access.array = <PyObject*>array
    return perform(access)


cdef inline int describe_c_transfer(Access* access, int op, const Routine* routine, void* caller,
                                    void* ctx, void* dest, const void* source, Strided shape,
                                    int pe) except -1 nogil:
    cdef bint putting = op_is(op, OP_FLAG_WRITES)
    cdef char* local = <char*>source if putting else <char*>dest
    cdef Address at = Address(HEAP_START, 0, 0)
    # With nothing to move, either pointer may be NULL.
    if shape.count and shape.width:
        find_symmetric(caller, <char*>"dest" if putting else <char*>"source",
                       <const void*>dest if putting else source,
                       bytes_spanned(shape.count, shape.remote_stride, shape.width), putting, &at)
        if routine.detail != BY_VALUE:
            check_local(<char*>"source" if putting else <char*>"dest", local,
                        bytes_spanned(shape.count, shape.local_stride, shape.width), not putting)
    describe_access(access, op, SCOPE_CALL, 0, at, shape, local)
    access.kind, access.flags = routine.kind, 0 if routine.detail == BY_VALUE else ACCESS_BUFFER
    return set_c_peer(access, ctx, pe)


cdef inline int c_transfer(int op, const Routine* routine, void* caller, void* ctx, void* dest,
                           const void* source, Strided shape, int pe) except -1 nogil:
    cdef Access access
    enter_core(caller)
    cdef bint observed = hold_gil_if_observed()
    describe_c_transfer(&access, op, routine, caller, ctx, dest, source, shape, pe)
    perform_for_c(&access, routine, observed)
    return exit_core(observed)


cdef int c_put(const Routine* routine, void* caller, void* ctx, void* dest, const void* source,
               size_t nelems, int pe) except -1 nogil:
    # Either operation is a constant, so that the compiler keeps only the path of a put.
    return c_transfer(OP_PUT if routine.op == OP_PUT else OP_PUT_NBI, routine, caller, ctx, dest,
                      source, contiguous(product(nelems, routine.width)), pe)


cdef int c_get(const Routine* routine, void* caller, void* ctx, void* dest, const void* source,
               size_t nelems, int pe) except -1 nogil:
    return c_transfer(OP_GET if routine.op == OP_GET else OP_GET_NBI, routine, caller, ctx, dest,
                      source, contiguous(product(nelems, routine.width)), pe)


cdef int c_strided(const Routine* routine, void* caller, void* ctx, void* dest, const void* source,
                   ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int pe) except -1 nogil:
    cdef size_t width = routine.width
    cdef Strided shape = contiguous(0)
    enter_core(caller)
    if bsize and nblocks:
        require_stride("dst", dst, bsize)
        require_stride("sst", sst, bsize)
        if routine.op == OP_GET:
            dst, sst = sst, dst
        shape = Strided(nblocks, product(bsize, width), product(dst, width), product(sst, width))
    return c_transfer(routine.op, routine, caller, ctx, dest, source, shape, pe)


cdef inline int describe_c_atomic(Access* access, int op, void* caller, const char* name, void* ctx,
                                  const void* word, int width, char kind, int pe) except -1 nogil:
    cdef Address at
    find_words(caller, name, word, 1, width, op != OP_ATOMIC_FETCH, &at)
    describe_access(access, op, SCOPE_CALL, 0, at, contiguous(width), NULL)
    access.kind = kind
    set_c_peer(access, ctx, pe)
    if op == OP_SIGNAL_SET or op == OP_SIGNAL_ADD:
        access.context.domain = DOMAIN_SIGNAL_SET if op == OP_SIGNAL_SET else DOMAIN_SIGNAL_ADD
    return 0


cdef int c_atomic(const Routine* routine, void* caller, void* ctx, const void* word,
                  uint64_t operand, uint64_t condition, void* old, int pe) except -1 nogil:
    cdef int op = routine.op, width = routine.width
    cdef Access access
    enter_core(caller)
    cdef bint observed = hold_gil_if_observed()
    describe_c_atomic(&access, op, caller, <char*>"source" if op == OP_ATOMIC_FETCH else <char*>"dest",
                      ctx, word, width, routine.kind, pe)
    access.operand, access.condition, access.local = operand, condition, <char*>old
    if rarely(routine.detail != BY_VALUE):
        check_local("fetch", old, width, True)
        access.flags = ACCESS_BUFFER
    perform_for_c(&access, routine, observed)
    return exit_core(observed)


cdef int c_put_signal(const Routine* routine, void* caller, void* ctx, void* dest,
                      const void* source, size_t nelems, void* sig_addr, uint64_t signal, int sig_op,
                      int pe) except -1 nogil:
    cdef Access data, update
    enter_core(caller)
    if rarely(sig_op != 0 and sig_op != 1):
        with gil:
            raise ValueError(f"sig_op must be SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD, not {sig_op}")
    cdef bint observed = hold_gil_if_observed()
    describe_c_transfer(&data, routine.op, routine, caller, ctx, dest, source,
                        contiguous(product(nelems, routine.width)), pe)
    # As if from another call site, so that the two blocks do not take each other's place.
    describe_c_atomic(&update, OP_SIGNAL_ADD if sig_op else OP_SIGNAL_SET, <char*>caller + 8,
                      "sig_addr", ctx, sig_addr, 8, b"u", pe)
    data.flags |= ACCESS_SIGNALLED
    update.flags, update.operand = ACCESS_SIGNALLED, signal
    perform_for_c(&data, routine, observed)
    order()
    perform_for_c(&update, routine, observed)
    return exit_core(observed)


cdef int c_signal_fetch(const Routine* routine, void* caller, const void* sig_addr,
                        int64_t* result) except -1 nogil:
    cdef Access access
    enter_core(caller)
    cdef bint observed = hold_gil_if_observed()
    describe_c_atomic(&access, OP_ATOMIC_FETCH, caller, "sig_addr", <void*>WORLD_HANDLE, sig_addr, 8,
                      b"u", job.me)
    result[0] = look_at_signal(&access) if observed else load_acquire(<uint64_t*>sig_addr)
    return exit_core(observed)


cdef int c_order(const Routine* routine, void* caller, void* ctx, const int* pes,
                 size_t npes) except -1 nogil:
    enter_core(caller)
    if rarely(instruments.access_scopes or <size_t>ctx != WORLD_HANDLE or routine.detail):
        order_context_for_c(routine, ctx, pes, npes)
    elif routine.op == OP_FENCE:
        order()
    else:
        complete()
    return exit_core()


cdef int order_context_for_c(const Routine* routine, void* ctx, const int* pes,
                             size_t npes) except -1 nogil:
    cdef Sync sync
    cdef size_t k
    if ctx == NULL or routine.detail == SOME_PES and npes == 0:
        return 0
    cdef CHandle* handle = find_handle("ctx", ctx)
    if npes:
        check_local("target_pes", pes, product(npes, sizeof(int)), False)
    for k in range(npes):
        c_member(&handle.team, "an entry of target_pes", pes[k])
    if not instruments.access_scopes:
        return order() if routine.op == OP_FENCE else complete()
    describe_sync(&sync, SYNC_FENCE if routine.op == OP_FENCE else SYNC_QUIET, routine.op)
    sync.context = handle.context
    return order_observed_for_c(&sync, &handle.team, pes, npes)


cdef int order_observed_for_c(Sync* sync, Team* team, const int* pes, size_t npes) except -1 with gil:
    if npes:
        listed = [member(team, pes[k]) for k in range(npes)]
        sync.detail = <PyObject*>listed
    return fence_or_quiet(sync)
