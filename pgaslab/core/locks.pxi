# Queue locks (Mellor-Crummey and Scott). A lock is one word on its home PE that names the queue's
# tail. Each contender waits on a node in its own records, where the supervisor sees who holds what.

cdef enum:
    LOCK_HOME = 0  # of all of OpenSHMEM's locks. UPC's may be on any PE


cdef inline uint64_t node_name(LockNode* node) noexcept nogil:
    """Name one of this PE's nodes in a word that is not 0."""
    return <uint64_t>(job.me + 1) << 32 | (node - job.records.lock_nodes)


cdef inline LockNode* named_node(uint64_t name, int* pe) noexcept nogil:
    """Find a node's PE, and this PE's node at the same offset. Give NULL if `name` names none."""
    pe[0] = (name >> 32) - 1
    if (name >> 32) - 1 >= <uint64_t>job.npes or name & UINT32_MAX >= MAX_LOCK_NODES:
        return NULL
    return &job.records.lock_nodes[name & UINT32_MAX]


cdef int write_node(uint64_t name, bint grant, uint64_t value) except -1 nogil:
    """Set `granted`, or else `successor`, in a node of any PE."""
    cdef int pe
    cdef LockNode* node = named_node(name, &pe)
    if node == NULL:
        with gil:
            raise RuntimeError("lock has been overwritten: only the lock routines may change it")
    return atomic_word(WORD_OP_SWAP, pe, offset_of(&node.granted if grant else &node.successor), 8,
                       value, 0, NULL)


cdef bint is_set(void* word) noexcept nogil:
    return load_acquire(<uint64_t*>word) != 0


cdef int await_word(LockNode* node, uint64_t* word, int op) except -1 nogil:
    cdef Call call = new_call(NULL, op)
    call.offset, call.peer = node.offset - HEAP_START, node.home
    return wait(is_set, word, &job.records.futex, &call)


cdef int acquire(LockNode* node, bint block, int op) except -1 nogil:
    """Give 1 with the lock held, or 0 if it is busy and the caller will not wait."""
    cdef uint64_t tail = fetch_word(WORD_OP_SWAP if block else WORD_OP_COMPARE_SWAP, node.home,
                                    node.offset, 8, node_name(node))
    if tail and not block:
        node.state = LOCK_STATE_UNUSED
        return 0
    if tail:
        write_node(tail, False, node_name(node))
        await_word(node, &node.granted, op)
    store_release(&node.state, LOCK_STATE_HELD)
    return 1


cdef int release(LockNode* node) except -1 nogil:
    cdef uint64_t tail = 0
    node.state = LOCK_STATE_QUEUED
    complete()
    if not is_set(&node.successor):
        tail = fetch_word(WORD_OP_COMPARE_SWAP, node.home, node.offset, 8, 0, node_name(node))
    if tail != node_name(node):
        # Somebody has joined the queue, and is about to say so if it has not yet.
        await_word(node, &node.successor, OP_CLEAR_LOCK)
        write_node(node.successor, True, 1)
    store_release(&node.state, LOCK_STATE_UNUSED)
    return 0


cdef LockNode* new_node(int home, size_t offset) except NULL:
    cdef Place place = calling_place()
    cdef Records* own = job.records
    cdef uint32_t k = 0
    while k < own.state.lock_nodes and own.lock_nodes[k].state != LOCK_STATE_UNUSED:
        k += 1
    if k == MAX_LOCK_NODES:
        raise RuntimeError(f"a PE can hold or wait for at most {MAX_LOCK_NODES} locks at once")
    own.state.lock_nodes = max(own.state.lock_nodes, k + 1)
    cdef LockNode* node = &own.lock_nodes[k]
    node.successor = node.granted = 0
    node.offset, node.home, node.state = offset, home, LOCK_STATE_QUEUED
    node.file, node.line = place.file, place.line
    return node


cdef LockNode* held_node(int home, size_t offset) noexcept:
    """The node with which this PE holds a lock, or NULL."""
    cdef LockNode* node
    for k in range(job.records.state.lock_nodes):
        node = &job.records.lock_nodes[k]
        if node.state == LOCK_STATE_HELD and node.offset == offset and node.home == home:
            return node
    return NULL


cdef bint take_lock(int op, int scope, int home, Address at, bint block, bint fenced) except -1:
    """Take a lock, or give False if it is busy and not to `block`. A `fenced` one then quiets."""
    cdef Sync sync
    describe_sync(&sync, SYNC_LOCK, op, NULL, scope)
    sync.pe, sync.at = home, at
    begin_sync(&sync)
    sync.succeeded = acquire(new_node(home, at.offset), block, op)
    if sync.succeeded and fenced:
        implied_quiet()
    end_sync(&sync)
    if not sync.succeeded:
        yield_if_oversubscribed()
    return sync.succeeded


cdef int release_lock(int op, int scope, int home, Address at) except -1:
    cdef LockNode* node = held_node(home, at.offset)
    cdef Sync sync
    describe_sync(&sync, SYNC_UNLOCK, op, NULL, scope)
    sync.pe, sync.at, sync.succeeded = home, at, node != NULL
    if begin_sync(&sync):
        return 0
    if node == NULL:
        raise RuntimeError(
            f"lock is not held by PE {job.me}: only the PE that set a lock may clear it")
    if instruments.sync_scopes & SCOPE_RUNTIME:
        implied_quiet()
    release(node)
    return end_sync(&sync)


cpdef int open_locks() except -1:
    """After a failed run, open every lock that this PE held or waited for."""
    cdef LockNode* node
    for k in range(job.records.state.lock_nodes):
        node = &job.records.lock_nodes[k]
        if node.state != LOCK_STATE_UNUSED:
            atomic_word(WORD_OP_SWAP, node.home, node.offset, 8, 0, 0, NULL)
            node.state = LOCK_STATE_UNUSED
    return complete()


cdef inline Address lock_address(object word) except *:
    if rarely(not cnp.PyArray_Check(word)):
        raise TypeError(f"lock must come from shmem.new_lock(), not be a {type(word).__name__}")
    cdef Access access
    describe_element(&access, OP_NONE, word, "lock")
    if rarely(access.kind != b"i" or access.shape.width != 8):
        raise TypeError(f"lock must be an int64, as from shmem.new_lock(), not {word.dtype}")
    require_aligned(<cnp.ndarray>word, "lock")
    return access.at


def set_lock(lock):
    """Wait for `lock`, from `new_lock`, and take it. PEs get it in the order that they asked."""
    take_lock(OP_SET_LOCK, SCOPE_CALL, LOCK_HOME, lock_address(lock), True, False)


def test_lock(lock):
    """Take `lock` if it is free and return False. Return True if it is busy."""
    return not take_lock(OP_TEST_LOCK, SCOPE_CALL, LOCK_HOME, lock_address(lock), False, False)


def clear_lock(lock):
    """Complete this PE's transfers, and release `lock`."""
    release_lock(OP_CLEAR_LOCK, SCOPE_CALL, LOCK_HOME, lock_address(lock))


def swap_wide(target, value, pe):
    """Swap an element that is too wide for an atomic, under a lock in its PE's records."""
    cdef Access access
    describe_element(&access, OP_ATOMIC_SWAP, target, "target")
    require_writable(target, "target")
    cdef cnp.ndarray new = refusals.as_element(value, target), old = np.empty((), target.dtype)
    set_peer(&access, pe, None)
    access.flags = ACCESS_IMMEDIATE
    begin_access(&access)
    cdef LockNode* node = new_node(access.pe, offset_of(job.records.wide_lock))
    acquire(node, True, OP_SET_LOCK)
    get_bytes(access.pe, access.at.offset, data_of(old), access.shape.width, True)
    put_bytes(access.pe, access.at.offset, data_of(new), access.shape.width, True)
    release(node)
    end_access(&access)
    count_traffic(access.pe, 1, access.shape.width)
    return old[()]
