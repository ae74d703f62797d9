# The transfers that take strides as arguments. These count elements, in index order.

cdef inline size_t blocks_in(size_t count, size_t stride, size_t block) noexcept:
    """How many blocks of `block` elements, one every `stride`, fit in `count` elements."""
    return (count - block) // stride + 1 if count >= block else 0


cdef int transfer_strided(int op, target, source, pe, tst, sst, bsize, size, ctx,
                          str name="size") except -1:
    cdef Access access
    source = check_sides(&access, op, target, source, pe, size, ctx)
    require_contiguous(target, "target")
    require_contiguous(source, "source")
    cdef size_t block = at_least(bsize, "bsize", 0), itemsize = cnp.PyArray_ITEMSIZE(target)
    cdef size_t target_step = at_least(tst, "tst", max(block, 1))
    cdef size_t source_step = at_least(sst, "sst", max(block, 1))
    cdef size_t count = count_to_move(size, blocks_in(count_of(target), target_step, block),
                                      blocks_in(count_of(source), source_step, block), name)
    cdef bint putting = op_is(op, OP_FLAG_WRITES)
    cdef cnp.ndarray remote = target if putting else source, local = source if putting else target
    cdef size_t remote_step = target_step if putting else source_step
    cdef size_t local_step = source_step if putting else target_step
    if not (is_transposed(remote) or is_transposed(local)):
        access.shape = Strided(count, block * itemsize, remote_step * itemsize, local_step * itemsize)
        return perform(&access)
    # Even steps through a transposed array's indices are uneven steps through its memory.
    cdef Address first = access.at
    cdef size_t k, within
    access.shape = contiguous(itemsize)
    for k in range(count):
        for within in range(block):
            access.at = shifted(first, element_offset(remote, k * remote_step + within))
            access.local = data_of(local) + element_offset(local, k * local_step + within)
            perform(&access)
    return 0


def iput(target, source, pe, tst=1, sst=1, size=None, ctx=None):
    """Put with strides, in elements: PE `pe`'s `target[k * tst] = source[k * sst]`, k < `size`."""
    transfer_strided(OP_PUT, target, source, pe, tst, sst, 1, size, ctx)


def iget(target, source, pe, tst=1, sst=1, size=None, ctx=None):
    """Get with strides, in elements: `target[k * tst]` = PE `pe`'s `source[k * sst]`, k < `size`."""
    transfer_strided(OP_GET, target, source, pe, tst, sst, 1, size, ctx)


def ibput(target, source, pe, tst=1, sst=1, bsize=1, nblocks=None, ctx=None):
    """Put `nblocks` blocks of `bsize` elements: block k from `k * sst` to `k * tst`."""
    transfer_strided(OP_PUT, target, source, pe, tst, sst, bsize, nblocks, ctx, "nblocks")


def ibget(target, source, pe, tst=1, sst=1, bsize=1, nblocks=None, ctx=None):
    """Get `nblocks` blocks of `bsize` elements: block k from `k * sst` to `k * tst`."""
    transfer_strided(OP_GET, target, source, pe, tst, sst, bsize, nblocks, ctx, "nblocks")
