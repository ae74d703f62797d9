# `upc.forall` for compiled code: a thread's own iterations, as `upc/_forall.py` computes them.

cdef struct ForallState:
    # Compiled code fills in the whole range, and then reads each chunk of its own from these three.
    int64_t chunk_first, chunk_step, chunk_length
    int64_t start, step, total, done
    # Index `i` is the thread's own if `(first + scale * i) // block % grid == place`.
    int64_t first, scale, block, grid, place, extent


cdef inline int64_t residue(int64_t number, int64_t modulus) noexcept nogil:
    cdef int64_t rest = number % modulus
    return rest + modulus if rest < 0 else rest


cdef int64_t first_hit(int64_t start, int64_t step, int64_t modulus, int64_t width) noexcept nogil:
    """Find the least k with `(start + k * step) % modulus < width`, or -1."""
    start, step = residue(start, modulus), residue(step, modulus)
    if start < width:
        return 0
    if step <= 1:
        return modulus - start if step else -1
    if 2 * step > modulus:
        return first_hit(width - 1 - start, -step, modulus, width)
    cdef int64_t laps = first_hit(start - modulus, -modulus, step, width)
    return -1 if laps < 0 else ((laps + 1) * modulus - start + step - 1) // step


cdef int64_t begin_forall(ForallState* state, PyObject* array, const int64_t* outer, int64_t axis,
                          int64_t axes) except -1 nogil:
    """Begin `axis` of a loop over `axes` axes of `array`, inside the indices `outer`."""
    state.done = state.first = state.extent = 0
    state.scale, state.block, state.grid, state.place = 1, 1, job.npes, job.me
    if array == NULL or state.total == 0:
        return 0
    cdef Descriptor* layout = descriptor_of(array)
    cdef Axis* dealt = &layout.axes[axis] if layout.tiled else &layout.flat
    cdef int64_t thread = job.me - layout.owner, last = state.start + (state.total - 1) * state.step
    cdef int k
    state.extent, state.block, state.grid = layout.axes[axis].extent, dealt.block, dealt.grid
    if layout.freed or not -state.extent <= state.start < state.extent:
        return refuse_index(array, state.start, axis)
    if not -state.extent <= last < state.extent:
        return refuse_index(array, last, axis)
    if layout.tiled:
        for k in range(layout.ndim - 1, axis, -1):
            if k >= axes and thread % layout.axes[k].grid:
                state.total = 0
            thread //= layout.axes[k].grid
        state.place = thread % dealt.grid
    elif axis + 1 < axes:
        state.grid = 1
    elif not 0 <= thread < dealt.grid:
        state.total = 0
    else:
        state.place = thread
        for k in range(layout.ndim - 1, -1, -1):
            if k < axis:
                state.first += residue(outer[k], layout.axes[k].extent) * last
            if k == axis:
                last = state.scale
            if k > axis:
                state.scale *= layout.axes[k].extent
            else:
                last *= layout.axes[k].extent
    return 0


cdef int64_t next_chunk(ForallState* state) noexcept nogil:
    """Find the thread's next chunk of iterations. Give 0 if there is none."""
    cdef int64_t lap = state.block * state.grid, index, left, start, step, at, every, spacing
    while state.done < state.total:
        index, left = state.start + state.done * state.step, state.total - state.done
        start = index + state.extent if index < 0 else index
        if state.extent:
            # Negative indices count from the end, so the two sides of 0 are dealt apart.
            left = min(left, steps_within(start, state.step, state.extent))
        start = residue(state.first + state.scale * start - state.place * state.block, lap)
        step = residue(state.scale * state.step, lap)
        if 2 * step > lap:
            start, step = residue(state.block - 1 - start, lap), lap - step
        at = 0 if state.grid == 1 else first_hit(start, step, lap, state.block)
        if not 0 <= at < left:
            state.done += left
            continue
        spacing = 1 if step == 1 else common_divisor(lap, step)
        if state.grid == 1 or spacing >= state.block:
            every = 1 if state.grid == 1 else lap // spacing
            state.chunk_length = (left - at - 1) // every + 1
            state.done += left
        else:
            every, start = 1, (start + at * step) % lap
            state.chunk_length = min(steps_within(start, step, state.block), left - at)
            state.done += at + state.chunk_length
        state.chunk_first, state.chunk_step = index + at * state.step, every * state.step
        return 1
    return 0
