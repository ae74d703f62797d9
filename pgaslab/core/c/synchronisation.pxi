# C's waits, tests, locks and collectives. The tracer records every wait, so these take the GIL,
# which the wait loop lets go of again.

# `check_flags_for_c` without its `except -1`, so that the caller can tidy up.
ctypedef int (*FlagCheck)(WaitSet*, bint) noexcept nogil


cdef int c_flags(const Routine* routine, void* caller, void* ivars, size_t nelems, size_t* indices,
                 const int* status, int cmp, const void* values, int64_t* result) except -1 nogil:
    cdef WaitSet flags
    enter_core(caller)
    if rarely(<unsigned>cmp > COMPARE_GE):
        with gil:
            raise ValueError(f"cmp must be SHMEM_CMP_EQ, _NE, _GT, _GE, _LT or _LE, not {cmp}")
    memset(&flags, 0, sizeof(flags))
    flags.count, flags.width, flags.kind = nelems, routine.width, routine.kind
    flags.compare, flags.mode, flags.passed = cmp, routine.detail & MODE_BITS, <Py_ssize_t*>indices
    flags.returns_value, flags.at.offset = routine.detail & GIVES_VALUE, HEAP_START
    cdef bint vector = routine.detail & VECTOR
    if nelems:
        find_words(caller, <char*>"ivar" if nelems == 1 else <char*>"ivars", ivars, nelems,
                   flags.width, False, &flags.at)
        if flags.mode == SOME:
            check_local("indices", indices, nelems * sizeof(size_t), True)
        if status != NULL:
            check_local("status", status, nelems * sizeof(int), False)
        if vector:
            check_local("cmp_values", values, nelems * flags.width, False)
    if not vector:
        flags.value = widened(&flags, values, 0)
    cdef uint64_t* room = NULL
    if nelems and (vector or status != NULL):
        room = convert_wait_set(&flags, status, values if vector else NULL)
    cdef int over = (<FlagCheck>check_flags_for_c)(&flags, routine.op == OP_WAIT_UNTIL)
    free(room)
    if over < 0:
        return -1
    if flags.mode == ALL:
        result[0] = flags.seen if flags.returns_value else over
    else:
        result[0] = flags.found if flags.mode == SOME else flags.next if flags.found else SIZE_MAX
    return exit_core()


cdef inline uint64_t widened(WaitSet* flags, const void* values, size_t k) noexcept nogil:
    cdef uint64_t bits = 0
    copy_small(<char*>&bits, <const char*>values + k * flags.width, flags.width)
    return extend_sign(bits, flags.width) if flags.kind == b"i" else bits


cdef uint64_t* convert_wait_set(WaitSet* flags, const int* status,
                                const void* values) except NULL nogil:
    """Give a set its values and its mask, in memory that the caller must free."""
    cdef uint64_t* room = <uint64_t*>malloc(9 * flags.count)
    cdef size_t k
    if room == NULL:
        with gil:
            raise MemoryError(f"no memory for a wait on {flags.count} elements")
    if values != NULL:
        flags.values = room
        for k in range(flags.count):
            room[k] = widened(flags, values, k)
    if status != NULL:
        flags.excluded = <uint8_t*>(room + flags.count)
        for k in range(flags.count):
            flags.excluded[k] = status[k] != 0
    return room


cdef int check_flags_for_c(WaitSet* flags, bint block) except -1 nogil:
    if block or instruments.access_scopes:
        with gil:
            return check_flags(flags, block)
    resume_round_robin(flags)
    cdef bint passed = flags_pass(flags)
    advance_round_robin(flags)
    if job.oversubscribed and not passed:
        sched_yield()
    return passed


cdef int c_lock(const Routine* routine, void* caller, void* lock, int64_t* result) except -1 nogil:
    cdef Address at
    enter_core(caller)
    find_words(caller, "lock", lock, 1, 8, True, &at)
    with gil:
        if routine.op == OP_CLEAR_LOCK:
            release_lock(OP_CLEAR_LOCK, SCOPE_CALL, LOCK_HOME, at)
        else:
            result[0] = not take_lock(routine.op, SCOPE_CALL, LOCK_HOME, at,
                                      routine.op == OP_SET_LOCK, False)
    return exit_core()


cdef int find_members(void* caller, const Members* members, Team* team) except -1 nogil:
    """Find a collective's team. An active set is one with no sync array, unless it is all PEs."""
    if not members.is_active_set:
        team[0] = find_handle("team", members.team).team
        return 0
    cdef Address unused
    cdef int64_t start = members.start, size = members.size
    cdef int64_t stride = <int64_t>1 << min(<unsigned>members.log_stride, 31u) if size > 1 else 1
    if (start < 0 or size < 1 or start + (size - 1) * stride >= job.npes or job.me < start
            or (job.me - start) % stride or (job.me - start) // stride >= size):
        with gil:
            raise behind_c.not_in_active_set(start, members.log_stride, size)
    find_symmetric(<char*>caller + 16, "pSync", members.psync, sizeof(long), True, &unused)
    team[0] = Team(start, stride, size, (job.me - start) // stride,
                   WORLD_PSYNC if size == job.npes else NO_PSYNC)
    return 0


cdef inline int claim_team(Team* team, const Members* members, size_t nreduce=0,
                           size_t width=0) except -1:
    if team.psync != NO_PSYNC:
        if front.in_collective[team.psync]:
            raise RuntimeError(
                "another thread of this PE is in a collective on the same team. Let one thread "
                "call for the PE, as with `#pragma omp single`, or give each a team of its own."
            )
        front.in_collective[team.psync] = True
    if rarely(members.is_active_set):
        use_work_arrays(in_heap(members.psync), in_heap(members.pwrk), nreduce, width)
    return 0


cdef inline void release_team(Team* team) noexcept:
    forget_work_arrays()
    if team.psync != NO_PSYNC:
        front.in_collective[team.psync] = False


cdef int c_barrier(const Routine* routine, void* caller, const Members* members) except -1 nogil:
    cdef Team team
    enter_core(caller)
    if routine.op == OP_BARRIER_ALL and not (members.is_active_set or front.threaded) and (
            is_simple_run()):
        # The GIL costs nothing while the posts are on their way.
        post_world_barrier(&c_known.handles[WORLD_HANDLE].team)
        with gil:
            finish_world_barrier()
        return exit_core()
    find_members(caller, members, &team)
    with gil:
        claim_team(&team, members)
        try:
            barrier_for_c(&team, routine.op == OP_BARRIER_ALL)
        finally:
            release_team(&team)
    return exit_core()


cdef int barrier_for_c(Team* team, bint completes) except -1:
    if team.psync == WORLD_PSYNC:
        return announced_barrier(team, OP_BARRIER_ALL if completes else OP_SYNC_ALL, None)
    if completes:
        order_context(SYNC_QUIET, OP_QUIET, None)
    return announced_barrier(team, OP_SYNC, None)


cdef int c_collective(const Routine* routine, void* caller, const Members* members, void* dest,
                      const void* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems,
                      int root) except -1 nogil:
    cdef Team team
    cdef Collective c
    cdef int op = routine.op
    cdef size_t width = routine.width
    enter_core(caller)
    find_members(caller, members, &team)
    c_member(&team, "PE_root", root)
    require_stride("dst", dst, nelems > 0)
    require_stride("sst", sst, nelems > 0)
    cdef size_t sent = product(nelems, team.size) if op == OP_ALLTOALL else nelems
    cdef size_t written = product(nelems, team.size) if op == OP_FCOLLECT else sent
    c.target = c.source = Address(HEAP_START, 0, 0)
    if sent:
        find_symmetric(caller, "source", source, bytes_spanned(sent, product(sst, width), width), False,
                       &c.source)
        find_symmetric(caller, "dest", dest, bytes_spanned(written, product(dst, width), width), True,
                       &c.target)
    if op == OP_BROADCAST and members.is_active_set and team.rank == root:
        # Unlike a team's, this broadcast leaves the root's `dest` as it is.
        c.target = c.source
    c.team, c.call, c.target_array, c.source_array = &team, new_call(&team, op), NULL, NULL
    c.call.kind, c.call.itemsize, c.call.root, c.call.count = routine.kind, width, root, nelems
    c.call.target_stride, c.call.source_stride = (dst if sent else 1), (sst if sent else 1)
    c.own, c.written = Buffers(c.target.offset, c.source.offset, nelems * width), written * width
    c.own_place = team.rank * c.own.nbytes
    with gil:
        claim_team(&team, members, nelems, width)
        try:
            if op == OP_COLLECT:
                collect_for_c(&c, dest)
            else:
                run_collective(procedure_for_c(&c, routine), &c)
        finally:
            release_team(&team)
    return exit_core()


cdef Procedure procedure_for_c(Collective* c, const Routine* routine) except NULL:
    """Choose how a collective is done, and refuse arrays that overlap as it cannot have them."""
    if routine.op == OP_FCOLLECT:
        if collects_over_source(c):
            raise refusals.overlapping()
        return run_fcollect
    if routine.op == OP_ALLTOALL:
        require_apart(c)
        return run_alltoall
    require_same_or_apart(c)
    if routine.op == OP_BROADCAST:
        return run_broadcast
    c.call.reduction = routine.detail
    c.combine = find_combine(routine.detail, routine.kind, routine.width)
    return run_reduction


cdef int collect_for_c(Collective* c, void* dest) except -1:
    """How much `dest` must hold is known only once the members have met, so offer all of it."""
    cdef size_t contributions[MAX_PES]
    if dest != NULL:
        find_symmetric(c_caller, "dest", dest, 0, True, &c.target)
        c.own.target = c.target.offset
        c.written = block_at(c.target.offset).nbytes - c.target.within
    c.call.count, c.contributions = 0, contributions
    return run_collective(run_collect, c)
