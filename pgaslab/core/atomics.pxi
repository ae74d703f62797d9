# Atomic operations on one symmetric element.

cdef inline int describe_atomic(Access* access, int op, target, value, condition, pe, ctx,
                                int narrowest=4) except -1:
    """Check an atomic's arguments. `condition` is a compare-and-swap's, or else a mask."""
    cdef int how = word_op(op)
    cdef str name = "source" if how == WORD_OP_LOAD else "target"
    describe_element(access, op, target, name)
    cdef int width = access.shape.width
    cdef bint takes_floats = how == WORD_OP_LOAD or how == WORD_OP_SWAP
    if rarely(not (narrowest <= width <= 8 and is_integer(access.kind))):
        if not (takes_floats and access.kind == b"f" and 4 <= width <= 8):
            raise refusals.no_atomic(op, name, target, takes_floats)
    require_aligned(<cnp.ndarray>target, name)
    if how != WORD_OP_LOAD:
        require_writable(<cnp.ndarray>target, name)
        bits_of(value, "value", access.kind, width, &access.operand)
    if how == WORD_OP_COMPARE_SWAP or how == WORD_OP_MASKED_SWAP:
        bits_of(condition, "cond" if how == WORD_OP_COMPARE_SWAP else "mask", access.kind, width,
                &access.condition)
    set_peer(access, pe, ctx)
    return 0


cdef inline int atomic_only(int op, target, value, pe, ctx) except -1:
    cdef Access access
    describe_atomic(&access, op, target, value, None, pe, ctx)
    return perform(&access)


cdef inline object atomic_old(int op, target, value, condition, pe, ctx, int narrowest=4):
    """Do an atomic, and give the element's old value."""
    cdef Access access
    describe_atomic(&access, op, target, value, condition, pe, ctx, narrowest)
    cdef uint64_t old = 0
    access.local = <char*>&old
    perform(&access)
    return number_of(old, access.kind, access.shape.width)


cdef int atomic_into(fetch, int op, target, value, condition, pe, ctx) except -1:
    """Start an atomic that puts the element's old value in the array `fetch`."""
    require_array(fetch, "fetch")
    require_writable(fetch, "fetch")
    if count_of(fetch) != 1:
        raise refusals.not_one_element("fetch", fetch)
    if cnp.PyArray_Check(target) and cnp.PyArray_DESCR(fetch) != cnp.PyArray_DESCR(target):
        refusals.check_same_dtype(target, fetch, "fetch")
    cdef Access access
    describe_atomic(&access, op, target, value, condition, pe, ctx)
    access.local, access.array = data_of(fetch), <PyObject*>fetch
    return perform(&access)


def atomic_set(target, value, pe, ctx=None):
    """Atomically store `value` in PE `pe`'s copy of `target`, a symmetric element like `c[0:1]`."""
    atomic_only(OP_ATOMIC_SET, target, value, pe, ctx)


def atomic_inc(target, pe, ctx=None):
    """Atomically add 1 to PE `pe`'s copy of `target`, a symmetric element like `c[0:1]`."""
    atomic_only(OP_ATOMIC_ADD, target, 1, pe, ctx)


def atomic_add(target, value, pe, ctx=None):
    """Atomically add `value` to PE `pe`'s copy of `target`, a symmetric element like `c[0:1]`."""
    atomic_only(OP_ATOMIC_ADD, target, value, pe, ctx)


def atomic_and(target, value, pe, ctx=None):
    """Atomically AND `value` into PE `pe`'s copy of `target`, a symmetric element like `c[0:1]`."""
    atomic_only(OP_ATOMIC_AND, target, value, pe, ctx)


def atomic_or(target, value, pe, ctx=None):
    """Atomically OR `value` into PE `pe`'s copy of `target`, a symmetric element like `c[0:1]`."""
    atomic_only(OP_ATOMIC_OR, target, value, pe, ctx)


def atomic_xor(target, value, pe, ctx=None):
    """Atomically XOR `value` into PE `pe`'s copy of `target`, a symmetric element like `c[0:1]`."""
    atomic_only(OP_ATOMIC_XOR, target, value, pe, ctx)


def atomic_fetch(source, pe, ctx=None):
    """Atomically read PE `pe`'s copy of `source`, a symmetric element like `c[0:1]`."""
    return atomic_old(OP_ATOMIC_FETCH, source, None, None, pe, ctx)


def atomic_swap(target, value, pe, ctx=None):
    """Do `atomic_set`, and return the old value."""
    return atomic_old(OP_ATOMIC_SWAP, target, value, None, pe, ctx)


def atomic_compare_swap(target, cond, value, pe, ctx=None):
    """Do `atomic_set` if the element equals `cond`, in one step. Return the old value."""
    return atomic_old(OP_ATOMIC_COMPARE_SWAP, target, value, cond, pe, ctx)


def atomic_fetch_inc(target, pe, ctx=None):
    """Do `atomic_inc`, and return the old value."""
    return atomic_old(OP_ATOMIC_FETCH_ADD, target, 1, None, pe, ctx)


def atomic_fetch_add(target, value, pe, ctx=None):
    """Do `atomic_add`, and return the old value."""
    return atomic_old(OP_ATOMIC_FETCH_ADD, target, value, None, pe, ctx)


def atomic_fetch_and(target, value, pe, ctx=None):
    """Do `atomic_and`, and return the old value."""
    return atomic_old(OP_ATOMIC_FETCH_AND, target, value, None, pe, ctx)


def atomic_fetch_or(target, value, pe, ctx=None):
    """Do `atomic_or`, and return the old value."""
    return atomic_old(OP_ATOMIC_FETCH_OR, target, value, None, pe, ctx)


def atomic_fetch_xor(target, value, pe, ctx=None):
    """Do `atomic_xor`, and return the old value."""
    return atomic_old(OP_ATOMIC_FETCH_XOR, target, value, None, pe, ctx)


def atomic_fetch_nbi(fetch, source, pe, ctx=None):
    """Start an `atomic_fetch`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_FETCH, source, None, None, pe, ctx)


def atomic_swap_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_swap`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_SWAP, target, value, None, pe, ctx)


def atomic_compare_swap_nbi(fetch, target, cond, value, pe, ctx=None):
    """Start an `atomic_compare_swap`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_COMPARE_SWAP, target, value, cond, pe, ctx)


def atomic_fetch_inc_nbi(fetch, target, pe, ctx=None):
    """Start an `atomic_fetch_inc`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_FETCH_ADD, target, 1, None, pe, ctx)


def atomic_fetch_add_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_add`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_FETCH_ADD, target, value, None, pe, ctx)


def atomic_fetch_and_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_and`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_FETCH_AND, target, value, None, pe, ctx)


def atomic_fetch_or_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_or`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_FETCH_OR, target, value, None, pe, ctx)


def atomic_fetch_xor_nbi(fetch, target, value, pe, ctx=None):
    """Start an `atomic_fetch_xor`. After `quiet`, the array `fetch` holds its result."""
    atomic_into(fetch, OP_ATOMIC_FETCH_XOR, target, value, None, pe, ctx)


# "inc" is an add of 1, and has no `Op` of its own.
cdef dict UPDATING_OPS = {
    "set": OP_ATOMIC_SET, "inc": OP_NONE, "add": OP_ATOMIC_ADD,
    "and": OP_ATOMIC_AND, "or": OP_ATOMIC_OR, "xor": OP_ATOMIC_XOR,
}
cdef dict FETCHING_OPS = {
    "set": OP_ATOMIC_SWAP, "inc": OP_NONE, "add": OP_ATOMIC_FETCH_ADD,
    "and": OP_ATOMIC_FETCH_AND, "or": OP_ATOMIC_FETCH_OR, "xor": OP_ATOMIC_FETCH_XOR,
}


def atomic_op(target, value, op, pe, ctx=None):
    """Do the atomic that `op` names: "set", "inc", "add", "and", "or" or "xor"."""
    cdef int code = choice(op, "op", UPDATING_OPS)
    atomic_only(code or OP_ATOMIC_ADD, target, value if code else 1, pe, ctx)


def atomic_fetch_op(target, value, op, pe, ctx=None):
    """Do `atomic_op`, and return the old value."""
    cdef int code = choice(op, "op", FETCHING_OPS)
    return atomic_old(code or OP_ATOMIC_FETCH_ADD, target, value if code else 1, None, pe, ctx)


def atomic_fetch_op_nbi(fetch, target, value, op, pe, ctx=None):
    """Start an `atomic_fetch_op`. After `quiet`, the array `fetch` holds its result."""
    cdef int code = choice(op, "op", FETCHING_OPS)
    atomic_into(fetch, code or OP_ATOMIC_FETCH_ADD, target, value if code else 1, None, pe, ctx)


def atomic_masked_swap(target, mask, value, pe):
    """Atomically take the bits under `mask` from `value`, and return the old value."""
    return atomic_old(OP_ATOMIC_MASKED_SWAP, target, value, mask, pe, None, 2)


def atomic_any_width(int op, target, value, pe, cond=None):
    """Do the atomic `op`, a `records.Op`, on 16-bit integers too. Return the old value."""
    if not records.Op(op).has(records.OpFlag.ATOMIC):
        raise ValueError(f"op {op} is not an atomic operation")
    return atomic_old(op, target, value, cond, pe, None, 2)
