# The state that compiled code shares with the core: one `ThreadContext` for each thread.
#
# In this folder, a `where` is a line plus a file's number in `compiled_files` times 2 ** 32,
# and a shared array is the address of its object, which the caller keeps alive.

cdef enum:
    MAX_GROUPS = 32
    MAX_SITES = 64
    GROUP_AXES = 4
    MAX_COUNTERS = 1024
    MAX_QUEUES = 12
    QUEUE_LENGTH = 1 << 15
    QUEUE_BYTES = 16 * QUEUE_LENGTH
    # A site's `each`, if not the number of its accesses in every iteration: see `marking.pxi`.
    SITE_FLAGGED = 0
    SITE_LOGGED = -1

cdef struct AccessCounter:
    # The calls from one line that agree in `what`: operation, size class, PE and allocation.
    uint64_t where, what, count, nbytes, ticks
    size_t low, high
    Excerpts excerpts

# A loop's accesses to one array at one affine index form a group. The compiler describes each loop
# once, with the next four structs.

cdef struct GroupInfo:
    # Neighbouring groups read up to `reach` elements further on, so a prefetch takes those too.
    int64_t flags, reach

cdef struct Site:
    # The reads, or the writes, that one line makes of one group.
    int64_t group, where, putting, each

cdef struct Outcome:
    # For `explain()`: a group's remote transfers, the elements in them, and the iterations that
    # went element by element because their owner changed too often.
    int64_t transfers, elements, unbatched

cdef struct LoopInfo:
    int64_t ngroups, nsites
    GroupInfo* groups
    Site* sites
    Outcome* outcomes

cdef struct GroupRequest:
    # What a loop says of a group before each chunk: its indices in the first two iterations.
    # For a symmetric array, those are the bytes from its start.
    int64_t array, pe, nbytes, itemsize
    int64_t first[GROUP_AXES]
    int64_t second[GROUP_AXES]

cdef struct Prefetched:
    # What a group's buffer holds: `rows` of `width` elements, `pitch` apart in their owner's part.
    int64_t allocation, pe, first, width, rows, pitch

cdef struct LocalBlock:
    # One of this thread's blocks. If each index is from `low` up to `high`, and their sum by
    # `scale` from `first` up to `end`, the element's place in the part is that sum plus `bias`.
    int64_t array, first, end, bias
    int64_t low[GROUP_AXES]
    int64_t high[GROUP_AXES]
    int64_t scale[GROUP_AXES]

cdef struct AccessGroup:
    # How a group is served in the current chunk.
    Descriptor* array
    Outcome* outcome
    LocalBlock last_block
    int mode
    int64_t pe, offset, stride, room, period
    int64_t first[GROUP_AXES]
    int64_t step[GROUP_AXES]
    Address at
    Prefetched prefetched

cdef struct QueueInfo:
    # The compiler's account of an indirect access. A private array may have `viewed` its elements.
    int64_t number, op, where, viewed
    Outcome outcome

cdef struct Queue:
    # `count` entries, of which a read has `fetched` some and `used` some of those: see `queues.pxi`.
    int64_t count, fetched, used, room
    QueueInfo* info
    Descriptor* array
    Descriptor symmetric
    int64_t index[QUEUE_LENGTH]  # counted row by row
    uint64_t places[QUEUE_LENGTH]  # in the owner's part
    int32_t pes[QUEUE_LENGTH]
    char values[QUEUE_BYTES]

cdef struct OwnerCount:
    # One owner's entries in a queue. The lowest place is kept inverted, so that all start at 0.
    uint64_t count, not_lowest, highest

cdef struct ThreadContext:
    # Compiled code reads and writes the fields up to `requests`, and the queues.
    int64_t failed_at, cancelled, run, direct
    int64_t inspected  # how many iterations an inspector has been through
    int64_t networked
    int64_t logs  # the address of `site_logs` while the loop is to fill them in, or else 0
    int64_t counts[MAX_SITES]
    int64_t addresses[MAX_GROUPS]
    int64_t strides[MAX_GROUPS]
    GroupRequest requests[MAX_GROUPS]
    AccessGroup groups[MAX_GROUPS]
    const LoopInfo* loop
    int64_t chunk_length
    uint16_t recent[MAX_SITES]  # the counter that each site last added to
    char* buffers
    char* site_logs
    uint64_t last_checked, spinning_since, spin_tick
    bint asleep
    int used
    uint16_t order[MAX_COUNTERS]
    AccessCounter counters[2 * MAX_COUNTERS]
    OwnerCount owners[MAX_PES]
    Queue queues[MAX_QUEUES]

#: The files that compiled code comes from.
compiled_files = []


cdef Place place_of(uint64_t where) noexcept:
    return Place(file_number(compiled_files[where >> 32]), where & UINT32_MAX)
