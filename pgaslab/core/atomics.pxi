# Atomic operations on one symmetric element.

cdef inline int update_for(int op) noexcept nogil:
    if op == OP_ATOMIC_FETCH:
        return WORD_LOAD
    if op == OP_ATOMIC_SET or op == OP_ATOMIC_SWAP:
        return WORD_SWAP
    if op == OP_ATOMIC_ADD or op == OP_ATOMIC_FETCH_ADD:
        return WORD_ADD
    if op == OP_ATOMIC_AND or op == OP_ATOMIC_FETCH_AND:
        return WORD_AND
    if op == OP_ATOMIC_OR or op == OP_ATOMIC_FETCH_OR:
        return WORD_OR
    if op == OP_ATOMIC_XOR or op == OP_ATOMIC_FETCH_XOR:
        return WORD_XOR
    return WORD_COMPARE_SWAP if op == OP_ATOMIC_COMPARE_SWAP else WORD_MASKED_SWAP


cdef inline int atomic(int op, object target, object value, object other, object pe, object ctx,
                       Word* word, uint64_t* old, int narrowest=4, object fetch=None) except -1:
    """Check, perform and record an atomic. `other` is the condition or the mask.

    Give 1 if it is left in flight, to put the old value in the array `fetch`.
    """
    cdef int how = update_for(op)
    cdef uint64_t operand = 0, second = 0
    cdef str name = "source" if how == WORD_LOAD else "target"
    word_of(target, name, word)
    cdef bint moves_only = how == WORD_LOAD or how == WORD_SWAP
    if rarely(not (narrowest <= word.width <= 8 and is_integer(word.kind))):
        if not (moves_only and word.kind == b"f" and 4 <= word.width <= 8):
            raise refusals.no_atomic(op, name, target, moves_only)
    require_aligned(<cnp.ndarray>target, name)
    if how != WORD_LOAD:
        require_writable(<cnp.ndarray>target, name)
        bits_of(value, "value", word.kind, word.width, &operand)
    if how == WORD_COMPARE_SWAP or how == WORD_MASKED_SWAP:
        bits_of(other, "cond" if how == WORD_COMPARE_SWAP else "mask", word.kind, word.width, &second)
    cdef int owner = peer(pe, ctx)
    cdef uint64_t start = trace_start()
    cdef bint in_flight = fetch is not None and window[owner] == NULL and not under_check
    if rarely(shaking) and held_atomic(how, owner, word, operand, second, old, ctx, fetch):
        in_flight = True
    elif rarely(under_check):
        checked_update(op, how, owner, word, operand, second, old, ctx, fetch)
    elif in_flight:
        start_update(how, owner, word.at.offset, word.width, operand, second, data_of(fetch), False)
        hold(fetch)
    else:
        update(how, owner, word.at.offset, word.width, operand, second, old)
    empty_cache()
    record_transfer(op, owner, &word.at, word.width, start)
    return in_flight


cdef inline int atomic_only(int op, target, value, pe, ctx) except -1:
    cdef Word word
    return atomic(op, target, value, None, pe, ctx, &word, NULL)


cdef inline object atomic_old(int op, target, value, other, pe, ctx, int narrowest=4):
    cdef Word word
    cdef uint64_t old
    atomic(op, target, value, other, pe, ctx, &word, &old, narrowest)
    return number_of(old, word.kind, word.width)


cdef int atomic_into(fetch, int op, target, value, other, pe, ctx) except -1:
    cdef Word word
    cdef uint64_t old
    require_array(fetch, "fetch")
    require_writable(fetch, "fetch")
    if count_of(fetch) != 1:
        raise refusals.not_one_element("fetch", fetch)
    if cnp.PyArray_Check(target) and cnp.PyArray_DESCR(fetch) != cnp.PyArray_DESCR(target):
        refusals.check_same_dtype(target, fetch, "fetch")
    if not atomic(op, target, value, other, pe, ctx, &word, &old, 4, fetch):
        memcpy(data_of(fetch), low_bytes(&old, word.width), word.width)
    return 0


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
    if not OP_ATOMIC_FETCH <= op <= OP_ATOMIC_FETCH_XOR:
        raise ValueError(f"op {op} is not an atomic operation")
    return atomic_old(op, target, value, cond, pe, None, 2)
