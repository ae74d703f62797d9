# Where a loop's affine accesses lie. For a chunk of iterations, such an access stays with one owner
# and moves by a fixed stride: a regular section of that owner's part.

cdef enum:
    # A group's flags.
    GROUP_SYMMETRIC = 1  # `shmem.p` or `g` on one PE, at any index
    GROUP_FETCH = 2  # remote elements may be read ahead of the chunk
    GROUP_FLUSH = 4  # remote elements may be written after it
    GROUP_VIEWED = 8  # a private array may be a view of this thread's part, so that stays in place

cdef enum:
    # How a group's chunk is served: by a call for each access, at its own addresses, or in a
    # buffer that is filled from one owner or from several in rotation.
    BY_ELEMENT, IN_PLACE, BUFFERED, INTERLEAVED

cdef enum:
    BUFFER_BYTES = 1 << 17
    LONGEST_CHUNK = 1 << 20
    SHORT_SECTION = 4
    LONGEST_PERIOD = 256
    NARROW_COLUMN = 16

cdef struct Section:
    # `count` iterations on one owner. The next `room` indices lie side by side there. If the
    # owner changes every few iterations, it `alternates`, and comes round again after `period`.
    int64_t pe, offset, stride, count, room, period
    bint alternates


cdef inline int64_t magnitude(int64_t number) noexcept nogil:
    return -number if number < 0 else number


cdef inline int64_t steps_within(int64_t at, int64_t step, int64_t extent) noexcept nogil:
    """Count the terms of `at, at + step, ...` until one leaves `range(extent)`."""
    cdef int64_t ahead = extent - 1 - at if step > 0 else at
    return 1 + (ahead if magnitude(step) == 1 else ahead // magnitude(step))


cdef inline void follow_axis(Axis* axis, int64_t at, int64_t step, Section* section) noexcept nogil:
    cdef int64_t number = at // axis.block, within = at - number * axis.block
    cdef int64_t cycle = 0 if number < axis.grid else number // axis.grid
    cdef int64_t place = number - cycle * axis.grid, lap = axis.block * axis.grid
    cdef int64_t size = local_extent(axis, place) if section.offset or section.stride else 0
    section.pe = section.pe * axis.grid + place
    section.offset = section.offset * size + cycle * axis.block + within
    section.room = min(axis.block - within, axis.extent - at)
    section.stride *= size
    if step == 0 or axis.grid == 1:
        section.stride += step
    elif magnitude(step) >= lap and step % lap == 0:
        section.stride += step // axis.grid
    else:
        section.stride += step
        section.count = min(section.count, steps_within(within, step, axis.block))
        if axis.block < 2 * SHORT_SECTION * magnitude(step):
            section.alternates = True
            section.period *= min(lap // common_divisor(lap, magnitude(step)), LONGEST_PERIOD + 1)
        else:
            section.period *= LONGEST_PERIOD + 1


cdef inline Section find_section(AccessGroup* group, int64_t skip, int64_t every,
                                 int64_t count) noexcept nogil:
    """Follow iterations `skip`, `skip + every`, ... of a group, at most `count` of them."""
    cdef Descriptor* array = group.array
    cdef Section section = Section(0, 0, 0, count, 1, 1, False)
    cdef int64_t lead = 0, step = 0, at
    cdef int axis
    for axis in range(array.ndim):
        at = group.first[axis] + skip * group.step[axis]
        if array.tiled:
            follow_axis(&array.axes[axis], at, every * group.step[axis], &section)
        lead = lead * array.axes[axis].extent + at
        step = step * array.axes[axis].extent + every * group.step[axis]
    if not array.tiled:
        follow_axis(&array.flat, lead, step, &section)
    section.pe += array.owner
    return section


cdef void note_local_block(AccessGroup* group, int64_t array) noexcept nogil:
    """Remember the block of this thread's that a group has just been found in."""
    cdef LocalBlock* block = &group.last_block
    cdef Descriptor* layout = group.array
    cdef Axis* axis
    cdef int64_t scale = 1, lead = 0, number
    cdef int k
    for k in range(layout.ndim - 1, -1, -1):
        axis = &layout.axes[k]
        number = group.first[k] // axis.block
        block.low[k] = number * axis.block
        block.high[k] = min((number + 1) * axis.block, axis.extent)
        block.scale[k] = scale
        lead += group.first[k] * scale
        scale *= local_extent(axis, number % axis.grid) if layout.tiled else axis.extent
    block.array, block.bias, block.first, block.end = array, group.offset - lead, 0, INT64_MAX
    if not layout.tiled:
        block.first = lead - lead % layout.flat.block
        block.end = block.first + layout.flat.block


cdef inline bint stays_in_block(AccessGroup* group, GroupRequest* request,
                                int64_t n) noexcept nogil:
    """Serve a chunk that lies in the same block as an earlier one: most rows of a stencil do."""
    cdef LocalBlock* block = &group.last_block
    cdef int64_t lead = 0, stride = 0, at, step, last
    cdef int k
    if block.array != request.array or group.array.freed:
        return False
    for k in range(group.array.ndim):
        at, step = request.first[k], request.second[k] - request.first[k]
        last = at + (n - 1) * step
        if min(at, last) < block.low[k] or max(at, last) >= block.high[k]:
            return False
        lead, stride = lead + at * block.scale[k], stride + step * block.scale[k]
    last = lead + (n - 1) * stride
    if min(lead, last) < block.first or max(lead, last) >= block.end:
        return False
    group.mode, group.pe, group.offset, group.stride = IN_PLACE, job.me, lead + block.bias, stride
    return True


cdef int64_t choose_mode(AccessGroup* group, GroupRequest* request, int64_t flags,
                         int64_t n) noexcept nogil:
    """Choose how to serve a shared array's group, and give for how many iterations that holds."""
    cdef Descriptor* array = descriptor_of(<PyObject*>request.array)
    cdef int64_t at, step, extent
    cdef int axis
    group.array, group.mode, group.last_block.array = array, BY_ELEMENT, 0
    if array.freed:
        return n
    for axis in range(array.ndim):
        at, extent = request.first[axis], array.axes[axis].extent
        step = request.second[axis] - at
        if not -extent <= at < extent:
            # The access raises if it is reached. If not, it may yet come into range.
            return n if step == 0 or (at < 0) == (step < 0) else 1
        group.first[axis], group.step[axis] = at + extent if at < 0 else at, step
        if step:
            n = min(n, steps_within(group.first[axis], step, extent))
    cdef Section section = find_section(group, 0, 1, n)
    cdef bint bulk = flags & (GROUP_FETCH | GROUP_FLUSH)
    group.pe, group.offset, group.stride = section.pe, section.offset, section.stride
    group.room, group.period = section.room, section.period
    if section.alternates and section.count < n and n > 4 * SHORT_SECTION:
        if (not bulk or flags & GROUP_VIEWED
                or section.period > min(LONGEST_PERIOD, n // SHORT_SECTION)):
            group.outcome.unbatched += n
            return n
        group.mode = INTERLEAVED
        return min(n, BUFFER_BYTES // array.itemsize)
    if section.pe == job.me:
        group.mode = IN_PLACE
        if section.room > section.count or array.ndim > 1:
            note_local_block(group, request.array)
    elif bulk:
        group.mode = BUFFERED
        return min(section.count, BUFFER_BYTES // array.itemsize)
    return section.count
