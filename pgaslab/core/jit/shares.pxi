# `upc.forall` for compiled code: a thread's own iterations, as `upc/_forall.py` computes them.

cdef struct Portion:
    # Compiled code fills in the whole range, and then reads each run of its own from these three.
    int64_t run_first, run_step, run_count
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


cdef int64_t open_share(Portion* share, PyObject* array, const int64_t* outer, int64_t axis,
                        int64_t axes) except -1 nogil:
    """Begin `axis` of a loop over `axes` axes of `array`, inside the indices `outer`."""
    share.done = share.first = share.extent = 0
    share.scale, share.block, share.grid, share.place = 1, 1, job.npes, job.me
    if array == NULL or share.total == 0:
        return 0
    cdef Descriptor* layout = descriptor_of(array)
    cdef Axis* dealt = &layout.axes[axis] if layout.tiled else &layout.flat
    cdef int64_t thread = job.me - layout.owner, last = share.start + (share.total - 1) * share.step
    cdef int k
    share.extent, share.block, share.grid = layout.axes[axis].extent, dealt.block, dealt.grid
    if layout.freed or not -share.extent <= share.start < share.extent:
        return refuse_index(array, share.start, axis)
    if not -share.extent <= last < share.extent:
        return refuse_index(array, last, axis)
    if layout.tiled:
        for k in range(layout.ndim - 1, axis, -1):
            if k >= axes and thread % layout.axes[k].grid:
                share.total = 0
            thread //= layout.axes[k].grid
        share.place = thread % dealt.grid
    elif axis + 1 < axes:
        share.grid = 1
    elif not 0 <= thread < dealt.grid:
        share.total = 0
    else:
        share.place = thread
        for k in range(layout.ndim - 1, -1, -1):
            if k < axis:
                share.first += residue(outer[k], layout.axes[k].extent) * last
            if k == axis:
                last = share.scale
            if k > axis:
                share.scale *= layout.axes[k].extent
            else:
                last *= layout.axes[k].extent
    return 0


cdef int64_t next_run(Portion* share) noexcept nogil:
    """Find the thread's next run of iterations. Give 0 if there is none."""
    cdef int64_t lap = share.block * share.grid, index, left, start, step, at, every, spacing
    while share.done < share.total:
        index, left = share.start + share.done * share.step, share.total - share.done
        start = index + share.extent if index < 0 else index
        if share.extent:
            # Negative indices count from the end, so the two sides of 0 are dealt apart.
            left = min(left, steps_within(start, share.step, share.extent))
        start = residue(share.first + share.scale * start - share.place * share.block, lap)
        step = residue(share.scale * share.step, lap)
        if 2 * step > lap:
            start, step = residue(share.block - 1 - start, lap), lap - step
        at = 0 if share.grid == 1 else first_hit(start, step, lap, share.block)
        if not 0 <= at < left:
            share.done += left
            continue
        spacing = 1 if step == 1 else common_divisor(lap, step)
        if share.grid == 1 or spacing >= share.block:
            every = 1 if share.grid == 1 else lap // spacing
            share.run_count = (left - at - 1) // every + 1
            share.done += left
        else:
            every, start = 1, (start + at * step) % lap
            share.run_count = min(steps_within(start, step, share.block), left - at)
            share.done += at + share.run_count
        share.run_first, share.run_step = index + at * share.step, every * share.step
        return 1
    return 0
