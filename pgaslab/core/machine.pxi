# Declarations of the C headers and of the parts of CPython that Cython does not declare.

cdef extern from "machine.h" nogil:
    uint64_t load_acquire(void* word)
    void store_release(void* word, uint64_t value)
    uint64_t exchange_word(void* word, uint64_t value)
    uint64_t add_word(void* word, uint64_t value)
    void order_stores()
    void complete_stores()
    void compiler_barrier()
    int bit_length(uint64_t value)
    bint rarely(bint condition)
    uint64_t nanoseconds()
    void choose_clock()
    uint64_t tick()
    void relax()
    void claim_line(void* line)
    int sched_yield()
    void sleep_on(uint32_t* word, uint32_t seen, uint64_t ns, bint portable)
    void wake_all(uint32_t* word)
    enum:
        WORD_LOAD, WORD_SWAP, WORD_COMPARE_SWAP, WORD_MASKED_SWAP
        WORD_ADD, WORD_AND, WORD_OR, WORD_XOR
    uint64_t update_word(int how, void* word, int width, uint64_t value, uint64_t other)

cdef extern from "threads.h" nogil:
    ctypedef struct pthread_t:
        pass
    int start_thread(pthread_t* thread, void* (*body)(void*) noexcept nogil)
    int pthread_join(pthread_t thread, void** result)
    void wake_promptly()

cdef extern from "copy.h" nogil:
    enum:
        COPY_AUTO, COPY_MEMCPY, COPY_MOVSB, COPY_SSE2, COPY_AVX2, COPY_AVX512, COPY_ROUTINES
    bint has_routine(int routine)
    void copy_with(int routine, char* target, const char* source, size_t nbytes)
    void copy_small(char* target, const char* source, size_t nbytes)

cdef extern from "arithmetic.h" nogil:
    ctypedef void (*Combine)(char* out, const char* a, const char* b, size_t count) noexcept
    Combine find_combine(int reduction, char kind, size_t itemsize)

cdef extern from "frameobject.h":
    ctypedef struct PyFrameObject
    ctypedef struct PyThreadState
    PyFrameObject* PyEval_GetFrame()
    PyFrameObject* PyFrame_GetBack(PyFrameObject* frame)
    void* PyFrame_GetCode(PyFrameObject* frame)
    int PyFrame_GetLasti(PyFrameObject* frame)
    int PyFrame_GetLineNumber(PyFrameObject* frame)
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
