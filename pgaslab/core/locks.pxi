# Queue locks (Mellor-Crummey and Scott). A lock is one word on its home PE that names the queue's
# tail. Each contender waits on a node in its own records, where the host can see who holds what.

cdef enum:
    LOCK_HOME = 0


cdef inline uint64_t ticket_of(LockNode* node) noexcept nogil:
    return <uint64_t>(me + 1) << 32 | (node - mine.lock_nodes)


cdef int tell_node(uint64_t ticket, bint grant, uint64_t value) except -1 nogil:
    """Set `granted` or `successor` in the node that a ticket names."""
    cdef uint64_t pe = (ticket >> 32) - 1, number = ticket & UINT32_MAX
    if pe >= <uint64_t>npes or number >= MAX_LOCK_NODES:
        with gil:
            raise RuntimeError("lock has been overwritten: only the lock routines may change it")
    cdef LockNode* twin = &mine.lock_nodes[number]
    cdef uint64_t* field = &twin.granted if grant else &twin.successor
    return update(WORD_SWAP, pe, <char*>field - <char*>mine, 8, value, 0, NULL)


cdef bint is_set(void* word) noexcept nogil:
    return load_acquire(<uint64_t*>word) != 0


cdef inline Call describe_lock(LockNode* node, int op) noexcept nogil:
    cdef Call call = describe(NULL, op)
    call.offset, call.peer = node.offset - HEAP_START, node.home
    return call


cdef int acquire(LockNode* node, bint block, int op=OP_SET_LOCK) except -1 nogil:
    """Give 1 with the lock held, or 0 if it is busy and the caller will not wait."""
    cdef uint64_t tail
    cdef Call call
    update(WORD_SWAP if block else WORD_COMPARE_SWAP, node.home, node.offset, 8, ticket_of(node), 0,
           &tail)
    empty_cache()
    if tail and not block:
        node.hold = HOLD_UNUSED
        return 0
    if tail:
        tell_node(tail, False, ticket_of(node))
        call = describe_lock(node, op)
        wait(is_set, &node.granted, &mine.bell, &call)
    store_release(&node.hold, HOLD_HELD)
    return 1


cdef int release(LockNode* node) except -1 nogil:
    cdef uint64_t tail = 0
    cdef Call call = describe_lock(node, OP_CLEAR_LOCK)
    node.hold = HOLD_QUEUED
    complete()
    empty_cache()
    if not is_set(&node.successor):
        update(WORD_COMPARE_SWAP, node.home, node.offset, 8, 0, ticket_of(node), &tail)
    if tail != ticket_of(node):
        # Somebody has joined the queue, and is about to say so.
        wait(is_set, &node.successor, &mine.bell, &call)
        tell_node(node.successor, True, 1)
    store_release(&node.hold, HOLD_UNUSED)
    return 0


cdef LockNode* new_node(int home, size_t offset) except NULL:
    cdef Place place = here()
    cdef uint32_t k = 0
    while k < mine.state.lock_nodes and mine.lock_nodes[k].hold != HOLD_UNUSED:
        k += 1
    if k == MAX_LOCK_NODES:
        raise RuntimeError(f"a PE can hold or wait for at most {MAX_LOCK_NODES} locks at once")
    mine.state.lock_nodes = max(mine.state.lock_nodes, k + 1)
    cdef LockNode* node = &mine.lock_nodes[k]
    node.successor = node.granted = 0
    node.offset, node.home, node.hold = offset, home, HOLD_QUEUED
    node.file, node.line = place.file, place.line
    return node


cdef inline LockNode* find_held(int home, size_t offset) noexcept:
    cdef LockNode* node
    for k in range(mine.state.lock_nodes):
        node = &mine.lock_nodes[k]
        if node.hold == HOLD_HELD and node.offset == offset and node.home == home:
            return node
    return NULL


cdef LockNode* held_node(int home, size_t offset) except NULL:
    cdef LockNode* node = find_held(home, offset)
    if node == NULL:
        raise RuntimeError(f"lock is not held by PE {me}: only the PE that set a lock may clear it")
    return node


cdef void forget_locks(size_t offset, size_t span) noexcept:
    """Drop the nodes of locks in a block that is going away."""
    for k in range(mine.state.lock_nodes):
        if mine.lock_nodes[k].offset - offset < span:
            mine.lock_nodes[k].hold = HOLD_UNUSED


cpdef int open_locks() except -1:
    """After a failed run, open every lock that this PE held or waited for."""
    cdef LockNode* node
    for k in range(mine.state.lock_nodes):
        node = &mine.lock_nodes[k]
        if node.hold != HOLD_UNUSED:
            update(WORD_SWAP, node.home, node.offset, 8, 0, 0, NULL)
            node.hold = HOLD_UNUSED
    return complete()


cdef inline int lock_word(object lock, Word* word) except -1:
    if rarely(not cnp.PyArray_Check(lock)):
        raise TypeError(f"lock must come from shmem.new_lock(), not be a {type(lock).__name__}")
    word_of(lock, "lock", word)
    if rarely(word.kind != b"i" or word.width != 8):
        raise TypeError(f"lock must be an int64, as from shmem.new_lock(), not {lock.dtype}")
    return require_aligned(<cnp.ndarray>lock, "lock")


cdef int take_lock(int op, object lock) except -1:
    cdef Word word
    lock_word(lock, &word)
    cdef uint64_t start = tick()
    cdef int taken = acquire(new_node(LOCK_HOME, word.at.offset), op == OP_SET_LOCK)
    # A failed attempt is an event of no bytes.
    record_wait(op, LOCK_HOME, &word.at, 8 * taken, start)
    if not taken:
        give_way()
    elif rarely(under_check):
        see_lock(ACT_LOCK, op, LOCK_HOME, &word.at)
    return taken


def set_lock(lock):
    """Wait for `lock`, from `new_lock`, and take it. PEs get it in the order that they asked."""
    take_lock(OP_SET_LOCK, lock)


def test_lock(lock):
    """Take `lock` if it is free and return False. Return True if it is busy."""
    return not take_lock(OP_TEST_LOCK, lock)


def clear_lock(lock):
    """Complete this PE's transfers, and release `lock`."""
    cdef Word word
    lock_word(lock, &word)
    if rarely(under_check) and not see_unlock(OP_CLEAR_LOCK, LOCK_HOME, &word.at):
        return
    cdef uint64_t start = tick()
    if rarely(shaking):
        complete_default()
    release(held_node(LOCK_HOME, word.at.offset))
    record_wait(OP_CLEAR_LOCK, LOCK_HOME, &word.at, 8, start)


def swap_wide(target, value, pe):
    """Swap an element that is too wide for an atomic, under a lock in its PE's records."""
    cdef Word word
    word_of(target, "target", &word)
    require_writable(target, "target")
    cdef cnp.ndarray new = refusals.as_element(value, target), old = np.empty((), target.dtype)
    cdef int owner = peer(pe, None)
    cdef uint64_t start = trace_start()
    if rarely(shaking):
        held_update(WORD_SWAP, owner, word.at.offset, word.width, 0, 0, True, DEFAULT_STREAM)
    cdef LockNode* node = new_node(owner, <char*>mine.wide_lock - <char*>mine)
    acquire(node, True)
    get_bytes(owner, word.at.offset, data_of(old), word.width, True)
    put_bytes(owner, word.at.offset, data_of(new), word.width, True)
    release(node)
    if rarely(under_check):
        see_wide_swap(owner, &word)
    record_transfer(OP_ATOMIC_SWAP, owner, &word.at, word.width, start)
    return old[()]
