# What `upc/_conveyor.py` needs of the core. A PE's outbox lies in its records, where others reach it.

def outbox():
    """View this PE's outbox."""
    require_job()
    cdef cnp.npy_intp length = OUTBOX_BYTES
    return cnp.PyArray_SimpleNewFromData(1, &length, cnp.NPY_UINT8, job.records.outbox)


def move_outboxes(bint putting, int first, cnp.ndarray ranges not None, list columns not None):
    """Copy a range of items from the outbox of each PE from `first` on, or else into it.

    `ranges` is contiguous int64, with a start and a stop for each PE. A column is its offset in the
    outboxes, and the private array in which the ranges lie end to end.
    """
    cdef int64_t* ends = <int64_t*>data_of(ranges)
    cdef size_t k, start, width, offset, nbytes, pes = len(ranges)
    cdef cnp.ndarray column
    cdef char* local
    for start, column in columns:
        local, width = data_of(column), cnp.PyArray_ITEMSIZE(column)
        with nogil:
            for k in range(pes):
                offset = offset_of(job.records.outbox) + start + ends[2 * k] * width
                nbytes = (ends[2 * k + 1] - ends[2 * k]) * width
                if nbytes and putting:
                    put_bytes(first + k, offset, local, nbytes, False)
                elif nbytes:
                    get_bytes(first + k, offset, local, nbytes, False)
                local += nbytes
    with nogil:
        complete()


def address_updates(Shared array not None, cnp.ndarray index not None, cnp.ndarray threads not None,
                    cnp.ndarray places not None):
    """Find the owners and places of the elements that this thread wants updated, and mark them.

    The arrays are contiguous, `threads` of int32 and the others of int64.
    """
    cdef Descriptor* layout = array.descriptor
    cdef int32_t* pes = <int32_t*>data_of(threads)
    cdef uint64_t* found = <uint64_t*>data_of(places)
    cdef int64_t* given = <int64_t*>data_of(index)
    cdef size_t count = count_of(index)
    with nogil:
        locate_list(layout, given, count, pes, found)
        if needs_marks(layout, count, True):
            mark_list(layout, pes, found, count, True)


def announce_updates(Shared array not None, cnp.ndarray places not None):
    """Tell the checker that this thread updates these places of its part: contiguous int64."""
    cdef size_t k
    for k in range(count_of(places) if instruments.access_scopes & SCOPE_PART else 0):
        announce_element(array.descriptor, OP_PUT, job.me, (<uint64_t*>data_of(places))[k])
