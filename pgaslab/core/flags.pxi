# Point-to-point synchronisation: waiting for, and testing, this PE's own symmetric integers.

cdef enum:
    ALL, ANY, SOME

cdef struct WaitSet:
    Address at
    size_t count
    int width, compare, mode
    char kind
    uint64_t value
    uint64_t* values  # one for each element, in place of `value`; or NULL
    uint8_t* excluded  # or NULL
    Py_ssize_t* offsets  # of each element from the first; or NULL if they follow each other
    size_t next  # ALL: the first element that has not passed. ANY: where to look first
    Py_ssize_t* passed  # SOME: the indices that passed
    size_t found  # how many passed; for ANY, the last one's index is `next`
    uint64_t seen  # the last value looked at
    bint returns_value  # the caller is given `seen`

cdef dict COMPARISONS = {int(member): int(member) for member in records.Compare}
COMPARISONS.update({member.name.lower(): int(member) for member in records.Compare})
COMPARISONS.update(zip(["==", "!=", ">", "<=", "<", ">="], map(int, records.Compare)))

# Where each set's last `*_any` call ended, so that the next one starts after it and none starves.
cdef struct RoundRobin:
    size_t offset, next
    uint32_t allocation

cdef RoundRobin round_robins[251]


cdef inline size_t flag_offset(WaitSet* flags, size_t k) noexcept nogil:
    return flags.at.offset + (k * flags.width if flags.offsets == NULL else flags.offsets[k])


cdef inline uint64_t load_flag(WaitSet* flags, size_t k) noexcept nogil:
    return update_word(WORD_OP_LOAD, local_address(flag_offset(flags, k)), flags.width, 0, 0)


cdef inline bint passes(WaitSet* flags, size_t k) noexcept nogil:
    cdef uint64_t left = load_flag(flags, k)
    cdef uint64_t right = flags.value if flags.values == NULL else flags.values[k]
    flags.seen = left
    if flags.kind == b"i":
        # Flipping the sign bit makes the unsigned order the signed one.
        left, right = extend_sign(left, flags.width) ^ INT64_MIN, right ^ INT64_MIN
    if flags.compare == COMPARE_EQ or flags.compare == COMPARE_NE:
        return (left == right) == (flags.compare == COMPARE_EQ)
    if flags.compare == COMPARE_GT or flags.compare == COMPARE_LE:
        return (left > right) == (flags.compare == COMPARE_GT)
    return (left < right) == (flags.compare == COMPARE_LT)


cdef inline bint is_included(WaitSet* flags, size_t k) noexcept nogil:
    return flags.excluded == NULL or not flags.excluded[k]


cdef bint flags_pass(void* argument) noexcept nogil:
    """Whether the wait is over. It is, at once, if no element is watched."""
    cdef WaitSet* flags = <WaitSet*>argument
    cdef size_t step, k
    cdef bint watching = False
    if flags.mode == ALL:
        while flags.next < flags.count:
            if is_included(flags, flags.next) and not passes(flags, flags.next):
                return False
            flags.next += 1
        return True
    for step in range(flags.count):
        k = flags.next + step - (flags.count if flags.next + step >= flags.count else 0)
        if is_included(flags, k):
            watching = True
            if passes(flags, k):
                flags.found += 1
                if flags.mode == ANY:
                    flags.next = k
                    return True
                flags.passed[flags.found - 1] = k
    return flags.found or not watching


cdef inline int watch(WaitSet* flags, object array, str name, object cmp, int mode) except -1:
    memset(flags, 0, sizeof(WaitSet))
    require_symmetric(array, name, &flags.at)
    flags.count = count_of(<cnp.ndarray>array)
    flags.kind, flags.width = kind_of(<cnp.ndarray>array), cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
    if rarely(not is_integer(flags.kind) or flags.width < 2):
        raise TypeError(f"{name} must hold integers of 16, 32 or 64 bits, not {array.dtype}")
    require_contiguous(<cnp.ndarray>array, name)
    require_aligned(<cnp.ndarray>array, name)
    flags.compare, flags.mode = choice(cmp, "cmp", COMPARISONS), mode
    return 0


cdef inline int watch_one(WaitSet* flags, object ivar, object cmp, object value) except -1:
    watch(flags, ivar, "ivar", cmp, ALL)
    if rarely(flags.count != 1):
        raise refusals.not_one_element("ivar", ivar)
    return bits_of(value, "value", flags.kind, flags.width, &flags.value)


cdef inline void describe_wait(Sync* sync, int kind, int op, WaitSet* flags) noexcept:
    describe_sync(sync, kind, op)
    sync.pe, sync.at, sync.nbytes, sync.detail = job.me, flags.at, flags.count * flags.width, flags


cdef int await_flags(WaitSet* flags) except -1:
    cdef Sync sync
    describe_wait(&sync, SYNC_WAIT, OP_WAIT_UNTIL, flags)
    cdef Call call = new_call(NULL, OP_WAIT_UNTIL)
    call.allocation, call.offset = flags.at.allocation, flags.at.offset - HEAP_START
    call.count, call.kind, call.itemsize = flags.count, flags.kind, flags.width
    call.compare, call.value, call.has_value = flags.compare, flags.value, flags.values == NULL
    begin_sync(&sync)
    wait(flags_pass, flags, &job.records.futex, &call)
    return end_sync(&sync)


cdef inline bint test_flags(WaitSet* flags) except -1:
    cdef Sync sync
    describe_wait(&sync, SYNC_TEST, OP_TEST, flags)
    begin_sync(&sync)
    sync.succeeded = flags_pass(flags)
    if not sync.succeeded:
        yield_if_oversubscribed()
    end_sync(&sync)
    return sync.succeeded


cdef inline void resume_round_robin(WaitSet* flags) noexcept nogil:
    cdef RoundRobin last = round_robins[flags.at.offset % 251]
    if flags.mode == ANY and last.offset == flags.at.offset and last.allocation == flags.at.allocation:
        flags.next = last.next if last.next < flags.count else 0


cdef inline void advance_round_robin(WaitSet* flags) noexcept nogil:
    if flags.mode == ANY and flags.found:
        round_robins[flags.at.offset % 251] = RoundRobin(flags.at.offset, flags.next + 1,
                                                         flags.at.allocation)


cdef bint check_flags(WaitSet* flags, bint block) except -1:
    """Wait for a set, or else test it. Give whether it has passed."""
    resume_round_robin(flags)
    cdef bint over = await_flags(flags) == 0 if block else test_flags(flags)
    advance_round_robin(flags)
    return over


cdef object check_set(int mode, bint block, bint vector, ivars, cmp, value, status):
    cdef WaitSet flags
    cdef cnp.ndarray values, excluded, offsets, passed
    watch(&flags, ivars, "ivars", cmp, mode)
    if vector:
        values = refusals.as_values(value, ivars)
        flags.values = <uint64_t*>data_of(values)
    else:
        bits_of(value, "value", flags.kind, flags.width, &flags.value)
    if status is not None:
        excluded = refusals.as_status(status, flags.count)
        flags.excluded = <uint8_t*>data_of(excluded)
    if is_transposed(ivars):
        offsets = np.array([element_offset(ivars, k) for k in range(flags.count)], np.intp)
        flags.offsets = <Py_ssize_t*>data_of(offsets)
    if mode == SOME:
        passed = np.empty(flags.count, np.intp)
        flags.passed = <Py_ssize_t*>data_of(passed)
    cdef bint over = check_flags(&flags, block)
    if mode == ALL:
        return None if block else over
    if mode == SOME:
        return passed[:flags.found].tolist()
    return flags.next if flags.found else None


def wait_until(ivar, cmp, value):
    """Wait until `ivar <cmp> value`, for one symmetric integer of this PE such as `flag[0:1]`.

    `cmp` is a `CMP` member, or text such as "==" or "ge".
    """
    cdef WaitSet flags
    watch_one(&flags, ivar, cmp, value)
    await_flags(&flags)


def test(ivar, cmp, value):
    """Tell whether `wait_until` would return at once."""
    cdef WaitSet flags
    watch_one(&flags, ivar, cmp, value)
    return test_flags(&flags)


def wait_until_all(ivars, cmp, value, status=None):
    """Wait until each element of `ivars` is `<cmp> value`. A non-zero `status` excludes one."""
    return check_set(ALL, True, False, ivars, cmp, value, status)


def wait_until_all_vector(ivars, cmp, values, status=None):
    """Do `wait_until_all`, with a value for each element."""
    return check_set(ALL, True, True, ivars, cmp, values, status)


def wait_until_any(ivars, cmp, value, status=None):
    """Wait until any element of `ivars` is `<cmp> value`. Return its index; None for no set."""
    return check_set(ANY, True, False, ivars, cmp, value, status)


def wait_until_any_vector(ivars, cmp, values, status=None):
    """Do `wait_until_any`, with a value for each element."""
    return check_set(ANY, True, True, ivars, cmp, values, status)


def wait_until_some(ivars, cmp, value, status=None):
    """Wait until any element of `ivars` is `<cmp> value`. Return the indices of all that are."""
    return check_set(SOME, True, False, ivars, cmp, value, status)


def wait_until_some_vector(ivars, cmp, values, status=None):
    """Do `wait_until_some`, with a value for each element."""
    return check_set(SOME, True, True, ivars, cmp, values, status)


def test_all(ivars, cmp, value, status=None):
    """Tell whether each element of `ivars` is `<cmp> value`. A non-zero `status` excludes one."""
    return check_set(ALL, False, False, ivars, cmp, value, status)


def test_all_vector(ivars, cmp, values, status=None):
    """Do `test_all`, with a value for each element."""
    return check_set(ALL, False, True, ivars, cmp, values, status)


def test_any(ivars, cmp, value, status=None):
    """Return the index of an element of `ivars` that is `<cmp> value`, or None."""
    return check_set(ANY, False, False, ivars, cmp, value, status)


def test_any_vector(ivars, cmp, values, status=None):
    """Do `test_any`, with a value for each element."""
    return check_set(ANY, False, True, ivars, cmp, values, status)


def test_some(ivars, cmp, value, status=None):
    """Return the indices of the elements of `ivars` that are `<cmp> value`."""
    return check_set(SOME, False, False, ivars, cmp, value, status)


def test_some_vector(ivars, cmp, values, status=None):
    """Do `test_some`, with a value for each element."""
    return check_set(SOME, False, True, ivars, cmp, values, status)
