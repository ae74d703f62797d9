# Declarations: atomics, the clock and futexes from `machine.h`, and what Cython lacks of CPython.

cdef extern from "machine.h" nogil:
    # Whoever loads, with acquire, what was stored with release also sees every store before that.
    uint64_t load_acquire(void* word)
    void store_release(void* word, uint64_t value)
    # These are atomic, and give the word's old value.
    uint64_t exchange_word(void* word, uint64_t value)
    uint64_t add_word(void* word, uint64_t value)
    void or_word(void* word, uint64_t value)
    void release_fence()
    void full_fence()
    void compiler_barrier()
    int bit_length(uint64_t value)
    bint rarely(bint condition)
    void* c_caller
    void set_caller(void* address)
    uint64_t nanoseconds()
    void choose_clock()
    uint64_t tick()  # the CPU's own clock, which is quicker to read
    void cpu_relax()
    void prefetch_line "__builtin_prefetch"(const void* line)
    void prefetch_for_write(void* line)
    int sched_yield()
    # Sleep in the kernel while the word holds `seen`, and wake those who sleep on a word.
    void futex_wait(uint32_t* word, uint32_t seen, uint64_t ns, bint portable)
    void futex_wake(uint32_t* word)
    uint64_t update_word(int how, void* word, int width, uint64_t value, uint64_t condition)

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(type, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int,
                                void*)

cdef extern from "frameobject.h":
    ctypedef struct PyFrameObject
    ctypedef struct PyThreadState
    PyFrameObject* PyEval_GetFrame()
    PyFrameObject* PyFrame_GetBack(PyFrameObject* frame)
    void* PyFrame_GetCode(PyFrameObject* frame)
    int PyFrame_GetLasti(PyFrameObject* frame)
    int PyFrame_GetLineNumber(PyFrameObject* frame)
    PyThreadState* PyThreadState_Get()
    PyFrameObject* PyThreadState_GetFrame(PyThreadState* state)
    bint PyGC_Disable()
    bint PyGC_Enable()
    bint PyGILState_Check() nogil
    PyThreadState* PyEval_SaveThread() nogil
    void PyEval_RestoreThread(PyThreadState* state) nogil
    unsigned long PyThread_get_thread_ident() nogil
    int PyBuffer_FillInfo(Py_buffer*, object, void*, Py_ssize_t, bint, int) except -1
    bint PyLong_CheckExact(object value)
    long long PyLong_AsLongLongAndOverflow(object value, int* overflow)

choose_clock()


cdef inline PyThreadState* drop_gil() noexcept nogil:
    """Let go of the GIL, if the caller has it: compiled callers do not."""
    return PyEval_SaveThread() if PyGILState_Check() else NULL


cdef inline void retake_gil(PyThreadState* state) noexcept nogil:
    if state != NULL:
        PyEval_RestoreThread(state)


def clock():
    """Read the clock that events are timed by, and the same moment in nanoseconds."""
    cdef uint64_t before, after, now, best = UINT64_MAX
    # The narrowest of a few brackets, since the thread may be descheduled inside one.
    for _ in range(4):
        before, now, after = nanoseconds(), tick(), nanoseconds()
        if after - before < best:
            best, reading = after - before, (now, before + (after - before) // 2)
    return reading


def now():
    """Read that clock alone."""
    return tick()
