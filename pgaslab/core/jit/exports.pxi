# The table of C functions that the compiler links to, and the owner of a thread's context.

@cython.final
cdef class Workspace:
    """Owns one thread's `ThreadContext`. A `with` block is one call of a compiled function."""

    cdef ThreadContext* context
    cdef cnp.ndarray buffers, site_logs

    def __cinit__(self):
        # Not NumPy's zeros, whose huge pages would take memory for queues that are never used.
        self.context = <ThreadContext*>calloc(1, sizeof(ThreadContext))
        if self.context == NULL:
            raise MemoryError
        self.buffers = np.empty(MAX_GROUPS * BUFFER_BYTES, "u1")
        self.site_logs = np.zeros(MAX_SITES * SITE_LOG_BYTES, "u1")
        self.context.buffers, self.context.site_logs = data_of(self.buffers), data_of(self.site_logs)

    def __dealloc__(self):
        free(self.context)

    @property
    def failure(self):
        """The file and line at which compiled code last raised, or None."""
        cdef uint64_t where = self.context.failed_at
        return (compiled_files[where >> 32], where & UINT32_MAX) if where else None

    def __enter__(self):
        require_job()
        self.context.failed_at = self.context.last_checked = 0
        for k in range(MAX_GROUPS):
            # Another array may have the address of one from the last call.
            self.context.groups[k].last_block.array = 0
        self.context.cancelled = <int64_t>&job.header.cancelled
        self.context.networked = has_transport()
        # Outside any run, nothing can be cancelled.
        self.context.run = job.records.state.run if job.records.state.run else -1
        return <size_t>self.context

    def __exit__(self, kind, error, traceback):
        end_spin(self.context, 0)
        try:
            # After an error, the iterations before it have still happened.
            finish_chunk(self.context)
            for k in range(MAX_QUEUES if kind is not None else 0):
                close_queue(self.context, &self.context.queues[k])
        finally:
            for k in range(MAX_QUEUES if kind is not None else 0):
                self.context.queues[k].room = self.context.queues[k].fetched = 0
            flush_counters(self.context)


cdef int64_t native_copy(char* target, const char* source, int64_t nbytes) noexcept nogil:
    # Not memcpy, which bypasses the cache only for copies longer than a chunk ever is.
    copy(target, source, nbytes)
    return 0


def native_table():
    """Give the address of each C function. All take and give int64s, and -1 means an exception."""
    return {
        "element": <size_t>native_element, "owner": <size_t>native_owner,
        "extent": <size_t>native_extent, "part": <size_t>native_part,
        "transfer": <size_t>native_transfer, "atomic": <size_t>native_atomic,
        "shared_atomic": <size_t>native_shared_atomic, "order": <size_t>native_order,
        "copy": <size_t>native_copy, "poll": <size_t>native_poll, "spin": <size_t>native_spin,
        "end_spin": <size_t>end_spin, "flush_counters": <size_t>flush_counters,
        "plan_chunk": <size_t>plan_chunk, "finish_chunk": <size_t>finish_chunk,
        "drop_prefetched": <size_t>drop_prefetched, "begin_forall": <size_t>begin_forall,
        "next_chunk": <size_t>next_chunk, "field": <size_t>native_field,
        "open_queue": <size_t>open_queue, "open_symmetric_queue": <size_t>open_symmetric_queue,
        "rewind_queue": <size_t>rewind_queue, "fill_queue": <size_t>fill_queue,
        "send_queue": <size_t>send_queue, "close_queue": <size_t>close_queue,
    }


def native_layout():
    """Give where the fields of a context and a queue lie, in int64s, and the limits and flags."""
    cdef ThreadContext* context = NULL
    cdef Queue* queue = NULL
    return {
        "failed_at": 0, "cancelled": 1, "run": 2, "direct": 3, "inspected": 4, "networked": 5,
        "logs": 6, "count": 0, "fetched": 1, "used": 2, "room": 3,
        "index": <size_t>&queue.index[0] // 8, "places": <size_t>&queue.places[0] // 8,
        "pes": <size_t>&queue.pes[0] // 8, "values": <size_t>&queue.values[0] // 8,
        "queues": <size_t>&context.queues[0] // 8, "queue_words": sizeof(Queue) // 8,
        "most_queues": MAX_QUEUES, "short_queue": SHORT_QUEUE,
        "counts": <size_t>&context.counts[0] // 8, "addresses": <size_t>&context.addresses[0] // 8,
        "strides": <size_t>&context.strides[0] // 8, "requests": <size_t>&context.requests[0] // 8,
        "request_words": sizeof(GroupRequest) // 8, "forall_words": sizeof(ForallState) // 8,
        "groups": MAX_GROUPS, "sites": MAX_SITES, "axes": GROUP_AXES,
        "longest_chunk": LONGEST_CHUNK,
        "log_bytes": SITE_LOG_BYTES, "flagged": SITE_FLAGGED, "logged": SITE_LOGGED,
        "symmetric": GROUP_SYMMETRIC, "fetch": GROUP_FETCH, "flush": GROUP_FLUSH,
        "viewed": GROUP_VIEWED,
    }


def is_foreign(cnp.ndarray array):
    """Tell whether an array is a view of another PE's heap."""
    return cnp.PyArray_BASE(array) != NULL and other_owner(array) is not None
