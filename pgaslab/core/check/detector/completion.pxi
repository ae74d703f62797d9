# When an access is complete, and who knows it.
#
# A vector clock has a time for each PE, which goes up at each of that PE's releases. An access may
# complete long after it was issued, and another PE may be the first to know, so one timestamp is
# not enough. Each access refers to a `Completion`, and a PE that learns of its completion confirms
# it by adding an epoch: its own number and time. The access happens before everything whose clock
# has reached one of those epochs.

cdef inline void* allocated(void* memory) except NULL:
    if memory == NULL:
        raise MemoryError("the checker has run out of memory")
    return memory


@cython.final
@cython.no_gc
@cython.internal
cdef class Clock:
    cdef uint64_t* times
    cdef int n

    def __dealloc__(self):
        free(self.times)

    cdef inline void join(self, Clock other) noexcept:
        cdef int pe
        for pe in range(self.n):
            self.times[pe] = max(self.times[pe], other.times[pe])

    cdef inline void meet(self, Clock other) noexcept:
        cdef int pe
        for pe in range(self.n):
            self.times[pe] = min(self.times[pe], other.times[pe])

    cdef Clock copy(self):
        cdef Clock copy = new_clock(self.n)
        memcpy(copy.times, self.times, self.n * sizeof(uint64_t))
        return copy


cdef Clock new_clock(int n, int byte=0):
    cdef Clock clock = Clock.__new__(Clock)
    clock.times, clock.n = <uint64_t*>allocated(malloc(n * sizeof(uint64_t))), n
    memset(clock.times, byte, n * sizeof(uint64_t))
    return clock


cdef struct Epoch:
    uint64_t time
    int pe


@cython.no_gc
@cython.internal
cdef class Completion:
    cdef Epoch first
    cdef Epoch* others
    cdef int epoch_count
    cdef int origin  # the PE that issued the access
    cdef uint32_t context
    # Whether its own PE's later accesses follow it even while it is incomplete, and since when.
    cdef bint own
    cdef uint64_t own_since
    # A batch is the updates of one channel between two fences. Confirming it confirms them all.
    cdef Completion batch
    cdef uint64_t channel, fence_count
    # For a batch, the batch before the fence. For an `Update`, the previous one of its word.
    cdef Completion earlier
    # How many shadow entries refer to it, or, if it is a batch, to one of its members.
    cdef size_t uses
    # The UPC collective that it belongs to, and the times by which all threads will have left that.
    cdef uint64_t collective_id
    cdef Clock everyone

    def __dealloc__(self):
        cdef Completion link = self.earlier, after
        free(self.others)
        # One at a time, since a long chain would overflow the stack.
        self.earlier = None
        while link is not None and Py_REFCNT(link) == 1:
            after = link.earlier
            link.earlier = None
            link = after


cdef inline Completion new_completion(int origin, bint own=False, Completion batch=None):
    cdef Completion completion = Completion.__new__(Completion)
    completion.origin, completion.own, completion.batch = origin, own, batch
    return completion


cdef inline int add_epoch(Completion completion, int pe, uint64_t time) except -1:
    cdef int others = completion.epoch_count - 1
    if others < 0:
        completion.first = Epoch(time, pe)
    else:
        if others & (others - 1) == 0:
            completion.others = <Epoch*>allocated(
                realloc(completion.others, max(2 * others, 1) * sizeof(Epoch)))
        completion.others[others] = Epoch(time, pe)
    completion.epoch_count += 1
    return 0


cdef inline bint is_confirmed(Completion completion, const uint64_t* clock) noexcept:
    """Whether a clock has reached one of this object's own epochs. Its batch is not asked."""
    cdef int k
    if completion.epoch_count and clock[completion.first.pe] >= completion.first.time:
        return True
    for k in range(completion.epoch_count - 1):
        if clock[completion.others[k].pe] >= completion.others[k].time:
            return True
    return False


cdef inline bint is_complete(Completion completion, const uint64_t* clock) noexcept:
    cdef int pe
    if is_confirmed(completion, clock):
        return True
    if completion.batch is not None and is_confirmed(completion.batch, clock):
        return True
    if completion.everyone is None:
        return False
    for pe in range(completion.everyone.n):
        if clock[pe] < completion.everyone.times[pe]:
            return False
    return True


cdef inline void count_use(Completion completion, Py_ssize_t change) noexcept:
    completion.uses += change
    if completion.batch is not None:
        completion.batch.uses += change
