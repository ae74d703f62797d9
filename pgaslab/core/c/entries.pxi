# C's queries, the door to the routines that are written in Python, and the table of all entries.

cdef int c_query(const Routine* routine, void* caller, void* team, int pe, const void* other,
                 int64_t* result) except -1 nogil:
    enter_core(caller)
    cdef int question = routine.detail
    cdef size_t offset
    if team == NULL or question == ASK_TRANSLATE and other == NULL:
        result[0] = 0 if question == ASK_PTR else -1
        return exit_core()
    cdef Team* asked = &find_handle("team", team).team
    cdef bint is_member = <unsigned>pe < <unsigned>asked.size
    if question == ASK_MY_PE:
        result[0] = asked.rank
    elif question == ASK_N_PES:
        result[0] = asked.size
    elif question == ASK_TRANSLATE:
        result[0] = rank_of(&find_handle("team", other).team, member(asked, pe)) if is_member else -1
    elif question == ASK_PE_ACCESSIBLE:
        result[0] = is_member
    elif question == ASK_ACCESSIBLE:
        with gil:
            offset = offset_of(in_heap(other))
            result[0] = is_member and holds(block_at(offset), offset, 0)
    else:
        result[0] = <size_t>pointer_for_c(caller, other, c_member(asked, "pe", pe))
    return exit_core()


cdef inline int rank_of(Team* team, int pe) noexcept nogil:
    cdef int rank = (pe - team.start) // team.stride
    return rank if 0 <= rank < team.size and member(team, rank) == pe else -1


cdef const void* pointer_for_c(void* caller, const void* dest, int pe) except? NULL nogil:
    cdef Address at
    find_symmetric(caller, "dest", dest, 0, False, &at)
    if pe == job.me:
        return dest
    if not is_mapped(pe):
        return NULL
    if not is_viewed(at.offset, pe):
        with gil:
            note_view(at.offset, pe)
    return job.window[pe] + at.offset


cdef int c_in_python(const Routine* routine, void* caller, const int64_t* arguments, int count,
                     int64_t* result) except -1 nogil:
    enter_core(caller, routine.detail == AT_ANY_TIME)
    result[0] = call_behind_c(routine, arguments, count)
    return exit_core()


cdef int64_t call_behind_c(const Routine* routine, const int64_t* arguments,
                           int count) except? -1 with gil:
    return behind_c.routines[routine.name.decode()](*[arguments[k] for k in range(count)]) or 0


cdef extern from *:
    """
    #define ENTRIES(...) ((Entries){__VA_ARGS__})
    """
    ctypedef struct Entries:
        pass
    Entries ENTRIES(...)


def connect_c(size_t connect, behind):
    """Hand the entries to the library's `pgaslab_connect`. `behind` does what is left to Python."""
    require_job()
    prepare_calls(behind)
    publish_handle(WORLD_HANDLE, WORLD)
    publish_handle(SHARED_HANDLE, SHARED)
    # In the order of `Entries`, where the C compiler checks their types.
    cdef Entries entries = ENTRIES(
        c_put, quick_get, c_strided, c_put_signal, quick_atomic, c_signal_fetch, c_flags, c_lock,
        quick_barrier, c_collective, c_query, c_in_python, leave_c, quick_put, quick_order)
    (<void (*)(Entries*) noexcept>connect)(&entries)
