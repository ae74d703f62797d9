# The table of C functions that the compiler links to, and the desk that they work on.

@cython.final
cdef class Workspace:
    """One thread's `Desk`. A `with` block is one call of a compiled function."""

    cdef Desk* desk
    cdef cnp.ndarray memory, buffers

    def __cinit__(self):
        self.memory = np.zeros(sizeof(Desk), "u1")
        self.buffers = np.empty(MAX_STREAMS * BUFFER_BYTES, "u1")
        self.desk = <Desk*>data_of(self.memory)
        self.desk.buffers = data_of(self.buffers)

    @property
    def failure(self):
        """The file and line at which compiled code last raised, or None."""
        cdef uint64_t where = self.desk.failed_at
        return (compiled_files[where >> 32], where & UINT32_MAX) if where else None

    def __enter__(self):
        require_job()
        self.desk.failed_at = self.desk.looked = 0
        for k in range(MAX_STREAMS):
            # Another array may have the address of one from the last call.
            self.desk.streams[k].home.array = 0
        self.desk.cancelled = <int64_t>&job.header.cancelled
        # Outside any run, nothing can be cancelled.
        self.desk.run = job.records.state.run if job.records.state.run else -1
        return <size_t>self.desk

    def __exit__(self, kind, error, traceback):
        end_spin(self.desk, 0)
        try:
            # After an error, the iterations before it have still happened.
            finish_run(self.desk)
        finally:
            publish_tallies(self.desk)


cdef int64_t native_copy(char* target, const char* source, int64_t nbytes) noexcept nogil:
    # Not memcpy: a run is too short for it to think of bypassing the cache, however long the loop.
    copy(target, source, nbytes)
    return 0


def native_table():
    """Give the address of each C function. All take and give int64s, and -1 means an exception."""
    return {
        "element": <size_t>native_element, "owner": <size_t>native_owner,
        "extent": <size_t>native_extent, "part": <size_t>native_part,
        "transfer": <size_t>native_transfer, "atomic": <size_t>native_atomic,
        "order": <size_t>native_order, "copy": <size_t>native_copy, "poll": <size_t>native_poll,
        "spin": <size_t>native_spin, "end_spin": <size_t>end_spin,
        "publish": <size_t>publish_tallies, "plan": <size_t>plan_run,
        "finish": <size_t>finish_run, "forget": <size_t>forget_patches,
        "shared_atomic": <size_t>native_shared_atomic,
        "open_share": <size_t>open_share, "next_run": <size_t>next_run,
    }


def native_layout():
    """Give where a desk's fields lie, in int64s, and the limits and flags of streams."""
    cdef Desk* desk = NULL
    return {
        "failed_at": 0, "cancelled": 1, "run": 2, "direct": 3,
        "counts": <size_t>&desk.counts[0] // 8, "addresses": <size_t>&desk.addresses[0] // 8,
        "strides": <size_t>&desk.strides[0] // 8, "requests": <size_t>&desk.requests[0] // 8,
        "request_words": sizeof(StreamRequest) // 8, "share_words": sizeof(Portion) // 8,
        "streams": MAX_STREAMS, "counters": MAX_COUNTERS, "axes": STREAM_AXES,
        "longest_run": LONGEST_RUN,
        "symmetric": STREAM_SYMMETRIC, "fetch": STREAM_FETCH, "flush": STREAM_FLUSH,
        "viewed": STREAM_VIEWED,
    }


def is_foreign(cnp.ndarray array):
    """Tell whether an array is a view of another PE's heap."""
    return cnp.PyArray_BASE(array) != NULL and other_owner(array) is not None
