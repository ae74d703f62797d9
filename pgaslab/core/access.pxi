# The seam: bytes at an offset in a PE's window, reached directly or else by the transport.
# Nothing above this file knows which.

# A line of UPC's software cache is valid only while this is what it was when the line was fetched.
cdef uint64_t cache_generation = 1


cdef inline void empty_cache() noexcept nogil:
    """Every synchronisation calls this, and every write that does not go through the cache."""
    global cache_generation
    cache_generation += 1


cdef inline void ring(Bell* bell) noexcept nogil:
    # No fence comes before this load, so a sleeper can be missed; its sleep has a time limit.
    if rarely(load_acquire(&bell.wanted)) and exchange_word(&bell.wanted, 0):
        add_word(&bell.rung, 1)
        if not portable:
            wake_all(&bell.rung)


cdef struct Runs:
    size_t count, width  # so many runs of so many bytes
    Py_ssize_t remote_stride, local_stride


cdef inline int put_bytes(int pe, size_t offset, const char* source, size_t nbytes,
                          bint blocking) except -1 nogil:
    if rarely(window[pe] == NULL):
        return put_remote(pe, offset, source, nbytes, blocking)
    copy(window[pe] + offset, source, nbytes)
    ring(&(<Records*>window[pe]).bell)
    return 0


cdef inline int get_bytes(int pe, size_t offset, char* target, size_t nbytes,
                          bint blocking) except -1 nogil:
    if rarely(window[pe] == NULL):
        return get_remote(pe, offset, target, nbytes, blocking)
    copy(target, window[pe] + offset, nbytes)
    return 0


cdef inline int update(int how, int pe, size_t offset, int width, uint64_t value, uint64_t other,
                       uint64_t* old) except -1 nogil:
    """Update a word atomically. Its old bits go to `old`, unless that is NULL."""
    if rarely(window[pe] == NULL or atomics_by_transport):
        return update_remote(how, pe, offset, width, value, other, old)
    cdef uint64_t bits = update_word(how, window[pe] + offset, width, value, other)
    if old != NULL:
        old[0] = bits
    if how != WORD_LOAD:
        ring(&(<Records*>window[pe]).bell)
    return 0


cdef inline int order() except -1 nogil:
    """Deliver this PE's earlier updates to each PE before its later ones."""
    order_stores()
    return order_remote(False) if rarely(issued != finished) else 0


cdef inline int complete() except -1 nogil:
    """Complete all of this PE's operations."""
    complete_stores()
    return order_remote(True) if rarely(issued != finished) else 0


def ring_at(size_t address):
    """Wake whoever sleeps on the bell at `address`."""
    ring(<Bell*>address)


def update_at(int how, size_t address, int width, uint64_t value, uint64_t other):
    """Update the word at `address` as a transport is asked to, and return its old bits."""
    return update_word(how, <void*>address, width, value, other)


#: The values of `how`.
UPDATES = {
    "load": WORD_LOAD, "swap": WORD_SWAP, "compare_swap": WORD_COMPARE_SWAP,
    "masked_swap": WORD_MASKED_SWAP, "add": WORD_ADD, "and": WORD_AND, "or": WORD_OR,
    "xor": WORD_XOR,
}


def complete_all():
    """Do what `quiet` does, without recording it."""
    complete_default()
