# From a list of indices to the owners and places of the elements, with no division in the loop.

cdef extern from "upc/locating.h" nogil:
    ctypedef struct Divisor:
        pass
    Divisor divisor_of(uint64_t value)
    uint64_t quotient(uint64_t number, Divisor divisor)
    void locate_short(const int64_t* index, size_t count, uint32_t last, uint32_t block,
                      uint32_t grid, int owner, int32_t* pes, uint64_t* places)


cdef void locate_list(Descriptor* array, const int64_t* index, size_t count, int32_t* pes,
                      uint64_t* places) noexcept nogil:
    """Find the PE of each element, counted row by row, and its number in that PE's part.

    The indices have been checked. One that a race has changed since still names an element.
    """
    if array.tiled:
        locate_in_tiles(array, index, count, pes, places)
        return
    cdef uint64_t block = array.flat.block, grid = array.flat.grid, last = array.flat.extent - 1
    if last < INT32_MAX:
        locate_short(index, count, last, block, grid, array.owner, pes, places)
        return
    cdef uint64_t at, number, turn
    cdef Divisor by_block = divisor_of(block), by_grid = divisor_of(grid)
    cdef int owner = array.owner
    cdef size_t k
    for k in range(count):
        at = min(<uint64_t>index[k], last)
        number = quotient(at, by_block)
        turn = quotient(number, by_grid)
        pes[k], places[k] = owner + number - turn * grid, at - (number - turn) * block


cdef struct Dealer:
    # An axis, ready for many indices. A place holds `even` of them, and its share of the `rest`.
    int64_t extent, block, grid, even, rest
    Divisor by_extent, by_block, by_grid


cdef void locate_in_tiles(Descriptor* array, const int64_t* index, size_t count, int32_t* pes,
                          uint64_t* places) noexcept nogil:
    cdef Dealer dealers[64]
    cdef Dealer* d
    cdef Axis* axis
    cdef int64_t left, above, at, number, turn, place, thread, threads_below, offset, held_below
    cdef size_t k
    cdef int a
    for a in range(array.ndim):
        axis = &array.axes[a]
        turn = axis.block * axis.grid
        dealers[a] = Dealer(axis.extent, axis.block, axis.grid, axis.extent // turn * axis.block,
                            axis.extent % turn, divisor_of(axis.extent), divisor_of(axis.block),
                            divisor_of(axis.grid))
    for k in range(count):
        left = min(<uint64_t>index[k], <uint64_t>array.flat.extent - 1)
        thread, offset, threads_below, held_below = 0, 0, 1, 1
        for a in range(array.ndim - 1, -1, -1):
            d = &dealers[a]
            above = quotient(left, d.by_extent)
            at, left = left - above * d.extent, above
            number = quotient(at, d.by_block)
            turn = quotient(number, d.by_grid)
            place = number - turn * d.grid
            thread += place * threads_below
            offset += (at - (number - turn) * d.block) * held_below
            threads_below *= d.grid
            held_below *= d.even + min(max(d.rest - place * d.block, 0), d.block)
        pes[k], places[k] = array.owner + thread, offset


cdef int64_t part_shape(Descriptor* layout, int64_t pe, int64_t* shape) noexcept nogil:
    """Find the shape of a PE's part of an array, and give its size."""
    cdef int64_t thread = pe - layout.owner, size = 1
    cdef int axis
    if not layout.tiled:
        shape[0] = local_extent(&layout.flat, thread) if 0 <= thread < layout.flat.grid else 0
        return shape[0]
    for axis in range(layout.ndim - 1, -1, -1):
        shape[axis] = local_extent(&layout.axes[axis], thread % layout.axes[axis].grid)
        size *= shape[axis]
        thread //= layout.axes[axis].grid
    return size


cdef int announce_element(Descriptor* array, int op, int pe, uint64_t place) except -1 nogil:
    """Tell the instruments of an access that the caller makes itself."""
    cdef Access access
    describe_shared(&access, op, SCOPE_PART, pe,
                    address_in(array, array.offset + place * array.itemsize),
                    contiguous(array.itemsize), NULL)
    access.flags |= ACCESS_IMMEDIATE
    begin_access(&access)
    return end_access(&access)
