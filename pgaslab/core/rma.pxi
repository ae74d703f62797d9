# Remote memory access: bytes at an offset in a PE's window. If the window is mapped, a put is a
# copy and an atomic is the CPU's. If not, the transport does it. Callers need not know which.
#
# Nothing here is counted, traced or checked. `access.pxi` adds that for the program's own accesses.

cdef inline Strided contiguous(size_t nbytes) noexcept nogil:
    return Strided(1, nbytes, nbytes, nbytes)


cdef inline int put_strided(int pe, size_t offset, char* source, Strided shape,
                            bint blocking) except -1 nogil:
    """If `blocking`, `source` may be reused on return. Otherwise only after `complete`."""
    if rarely(not is_mapped(pe)):
        return put_remote(pe, offset, source, shape, blocking)
    copy_strided(job.window[pe] + offset, shape.remote_stride, source, shape.local_stride,
                 shape.count, shape.width)
    wake(&records_of(pe).futex)
    return 0


cdef inline int get_strided(int pe, size_t offset, char* target, Strided shape,
                            bint blocking) except -1 nogil:
    """If `blocking`, `target` is filled on return. Otherwise only after `complete`."""
    if rarely(not is_mapped(pe)):
        return get_remote(pe, offset, target, shape, blocking)
    copy_strided(target, shape.local_stride, job.window[pe] + offset, shape.remote_stride,
                 shape.count, shape.width)
    return 0


cdef inline int put_bytes(int pe, size_t offset, const char* source, size_t nbytes,
                          bint blocking) except -1 nogil:
    return put_strided(pe, offset, <char*>source, contiguous(nbytes), blocking)


cdef inline int get_bytes(int pe, size_t offset, char* target, size_t nbytes,
                          bint blocking) except -1 nogil:
    return get_strided(pe, offset, target, contiguous(nbytes), blocking)


cdef inline int atomic_word(int how, int pe, size_t offset, int width, uint64_t operand,
                            uint64_t condition, char* old, bint blocking=True) except -1 nogil:
    """Do the `WordOp` `how`. The word's old bytes go to `old`, unless that is NULL."""
    if rarely(not is_mapped(pe)):
        return atomic_remote(how, pe, offset, width, operand, condition, old,
                             old != NULL and blocking)
    cdef uint64_t bits = update_word(how, job.window[pe] + offset, width, operand, condition)
    if old != NULL:
        copy_small(old, <char*>&bits, width)
    if how != WORD_OP_LOAD:
        wake(&records_of(pe).futex)
    return 0


cdef inline uint64_t fetch_word(int how, int pe, size_t offset, int width, uint64_t operand,
                                uint64_t condition=0) except? 0xFFFFFFFFFFFFFFFF nogil:
    """Do the `WordOp` `how`, and give the word's old bits."""
    cdef uint64_t old = 0
    atomic_word(how, pe, offset, width, operand, condition, <char*>&old)
    return old


cdef inline int order() except -1 nogil:
    """Deliver this PE's earlier updates to each PE before its later ones."""
    release_fence()
    return submit(link.transport.fence, NULL) if has_incomplete_requests() else 0


cdef inline int complete() except -1 nogil:
    """Complete all of this PE's operations."""
    full_fence()
    return complete_requests() if has_incomplete_requests() else 0
