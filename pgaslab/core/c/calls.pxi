# The way into a C program, and the way out of it.
#
# The program runs without the GIL, and calls `library.c.in`, whose routines call the entries in this
# folder. An entry that fails returns with an exception set, and the routine then calls `leave_c`,
# which jumps back to `call_c`. So only the program's frames are ever jumped over.

from libc.stdio cimport fprintf, stderr
from posix.unistd cimport _exit

cdef extern from "c/entries.h" nogil:
    ctypedef struct Routine:
        const char* name
        int op, detail, width
        char kind
    ctypedef struct Members:
        void* team
        int is_active_set, start, log_stride, size
        long* psync
        void* pwrk
    enum:
        BY_VALUE, SOME_PES, MODE_BITS, VECTOR, GIVES_VALUE, AT_ANY_TIME
        ASK_MY_PE, ASK_N_PES, ASK_TRANSLATE, ASK_PE_ACCESSIBLE, ASK_ACCESSIBLE, ASK_PTR

cdef extern from "c/jumps.h" nogil:
    const char* C_THREAD_NAME
    const int SYS_futex
    void* way_out
    ctypedef struct Crash:
        int number
        const char* cause
    Crash last_crash
    bint is_adopted
    bint call_function(size_t address, const int64_t* words, int64_t* result)
    size_t this_thread()
    void jump_out()
    void adopt_thread()
    void end_thread()
    void prepare_jumps(void (*stop)(char* at, int faulted) noexcept nogil,
                       void (*fail)(char*, char*, int, const char*) noexcept nogil)
    void catch_faults(bint catching)
    void allow_execution(char* start, size_t nbytes, bint allowed)
    void send_stop_signal(int thread)

cdef extern from "Python.h":
    PyThreadState* PyGILState_GetThisThreadState() nogil
    void PyErr_Fetch(PyObject** kind, PyObject** value, PyObject** traceback)
    void PyErr_NormalizeException(PyObject** kind, PyObject** value, PyObject** traceback)

cdef enum:
    MAX_RANGES = 512
    WATCH_NS = 50_000_000

cdef struct Code:
    char* start
    size_t nbytes
    bint retired  # barred for good: its program has ended, but not all of its threads

cdef struct Front:
    bint initialised  # between `shmem_init` and the last `shmem_finalize`
    bint threaded  # more than one thread may be in the library
    size_t quick_thread  # the one thread that may take the fast path, or 0
    bint alone  # the user has no thread in Python
    int calls  # of `call_c`, that have not ended
    bint failed  # `call_c` has raised, and its threads are yet to be ended
    bint barred  # the programs' code faults, so that whoever comes to it stops
    Futex trouble
    bint in_collective[MAX_TEAMS]  # for each sync array
    int ncode
    Code code[MAX_RANGES]

cdef Front front
# The Python behind the library: `shmem/from_c/`.
cdef object behind_c = None
# Why a thread is leaving, by its id; or by None, if it is one that the program started.
cdef dict c_failures = {}

c_thread_name, futex_call = C_THREAD_NAME, SYS_futex


cdef inline int enter_core(void* caller, bint at_any_time=False) except -1 nogil:
    """Begin one of the library's routines."""
    set_caller(caller)
    if rarely(not is_adopted):
        front.threaded, front.quick_thread = True, 0
        adopt_thread()
    if rarely(not front.initialised or run_is_cancelled()):
        if job.forked:
            end_child(caller)
        if not at_any_time:
            return refuse_entry()
    return 0


cdef void close_library() noexcept:
    """In a forked child, send every routine to the rare branch of `enter_core`."""
    front.initialised, front.quick_thread = False, 0


pthread_atfork(NULL, NULL, close_library)


cdef void end_child(void* caller) noexcept nogil:
    """A forked child cannot raise an error: the thread that held the GIL may be gone."""
    cdef const char* file = "?"
    cdef uint32_t line = line_at(<uintptr_t>caller - 1, &file)
    fprintf(stderr, "%s, line %u: this process was forked from PE %d and is not a PE, so it cannot "
            "call OpenSHMEM. Let the PE make this call.\n", file, line, job.me)
    _exit(1)


cdef int refuse_entry() except -1 with gil:
    if run_is_cancelled():
        raise_cancelled()
    raise behind_c.uninitialised()


cdef inline bint hold_gil_if_observed() noexcept nogil:
    """The instruments count on the GIL to keep a PE's threads apart. With none, it is not taken."""
    if not rarely(instruments.access_scopes):
        return False
    PyEval_RestoreThread(PyGILState_GetThisThreadState())
    return True


cdef inline int exit_core(bint holds_gil=False) noexcept nogil:
    if rarely(holds_gil):
        PyEval_SaveThread()
    set_caller(NULL)
    return 0


cdef void leave_c(const Routine* routine) noexcept nogil:
    """Keep the exception that an entry has set, and leave the program. This never returns."""
    drop_gil()
    keep_failure(routine)
    abandon_thread()


cdef void keep_failure(const Routine* routine) noexcept with gil:
    cdef PyObject* kind
    cdef PyObject* value
    cdef PyObject* traceback
    PyErr_Fetch(&kind, &value, &traceback)
    PyErr_NormalizeException(&kind, &value, &traceback)
    error = <object>value
    Py_XDECREF(kind)
    Py_XDECREF(value)
    Py_XDECREF(traceback)
    if type(error) in (ValueError, RuntimeError):
        error.args = (f"{routine.name.decode()}: {error}",)
    fail_thread(error)


cdef void fail_thread(error) noexcept:
    """Keep the reason why this thread is about to be abandoned."""
    error.return_address = <size_t>c_caller
    if way_out != NULL:
        c_failures[PyThread_get_thread_ident()] = error
    elif isinstance(error, Cancelled) or front.failed:
        pass
    elif front.calls:
        c_failures.setdefault(None, error)
        abandon_run(True)
        wake(&front.trouble)
    else:
        # No call is left to raise it, and it is no fault of the next one.
        behind_c.report_late(error)


cdef void abandon_thread() noexcept nogil:
    if way_out != NULL:
        jump_out()
    # If it ended at once, a thread that joins it would go on as if all were well.
    while load_acquire(&front.calls):
        sleep_for(1_000_000)
    end_thread()


cdef Code* code_at(char* at) noexcept nogil:
    cdef int k
    for k in range(front.ncode):
        if <size_t>(at - front.code[k].start) < front.code[k].nbytes:
            return &front.code[k]
    return NULL


cdef void stop_if_safe(char* at, int faulted) noexcept nogil:
    """From a signal's handler: leave the program, if the thread is in its code or else asleep."""
    cdef Code* code = code_at(at) if faulted else NULL
    if code != NULL and code.retired and way_out == NULL:
        end_thread()
    if code != NULL if faulted else front.barred and c_caller == NULL:
        # A return address lies just after the instruction that it stands for.
        set_caller(at + 1)
        abandon_thread()


cdef void fail_if_safe(char* at, char* blamed, int number, const char* cause) noexcept nogil:
    """From a crash's handler: leave the program, if that was its own code. A library's has locks."""
    if code_at(at) == NULL:
        return
    set_caller(blamed + 1)
    if way_out != NULL:
        # Python cannot run on the handler's spare stack, so `call_c` makes the error.
        last_crash.number, last_crash.cause = number, cause
    else:
        adopt_thread()
        with gil:
            fail_thread(behind_c.crashed(number, cause.decode()))
    abandon_thread()


cdef void bar_code(bint barred) noexcept:
    if barred == front.barred:
        return
    front.barred = barred
    if barred:
        catch_faults(True)
    for k in range(front.ncode):
        allow_execution(front.code[k].start, front.code[k].nbytes,
                        not (barred or front.code[k].retired))
    if not barred:
        catch_faults(False)


cdef void prepare_calls(object behind) noexcept:
    global behind_c
    behind_c = behind
    prepare_jumps(stop_if_safe, fail_if_safe)


cdef void choose_quick_thread() noexcept:
    front.quick_thread = this_thread() if front.initialised and not front.threaded else 0


def call_c(size_t address, *words, bint alone=False):
    """Call a C function with up to six integers, and give the integer that it returns.

    If this raises, the caller must see to the program's threads, and then `set_c_stopping(False)`.
    """
    cdef int64_t arguments[6]
    cdef int64_t result
    cdef bint jumped
    if len(words) > 6:
        raise TypeError(f"a C function can be given 6 words, not {len(words)}")
    for k in range(6):
        arguments[k] = <uint64_t>(words[k] % 2**64) if k < len(words) else 0
    front.calls += 1
    front.threaded |= front.calls > 1
    front.alone = alone
    choose_quick_thread()
    with nogil:
        adopt_thread()
        jumped = call_function(address, arguments, &result)
    front.calls -= 1
    jumped |= front.barred
    cdef size_t stopped_at = <size_t>c_caller
    set_caller(NULL)
    if not (jumped or c_failures):
        return result
    own = c_failures.pop(PyThread_get_thread_ident(), None)
    error = c_failures.pop(None, own)
    number, last_crash.number = last_crash.number, 0
    if error is None and number:
        error = behind_c.crashed(number, last_crash.cause.decode())
        error.return_address = stopped_at
    if error is None and not jumped:
        return result
    if error is None:
        error = Cancelled()
        error.return_address = stopped_at
        note_cancellation()
    front.failed = True
    try:
        raise error
    finally:
        error = own = None


def return_address():
    """Give where the routine that this thread is in was called from, in C, or else 0."""
    return <size_t>c_caller


def set_c_initialised(bint initialised):
    front.initialised = initialised
    choose_quick_thread()


def set_c_threaded(bint threaded):
    """Say whether several threads may call at once. A new thread's first call says so too."""
    front.threaded = threaded
    choose_quick_thread()


def map_code(size_t address, size_t nbytes):
    """Say where a program's own instructions are. A thread can be stopped at any of them."""
    if front.ncode == MAX_RANGES:
        raise MemoryError(f"a PE can have at most {MAX_RANGES} pieces of C code loaded")
    front.code[front.ncode] = Code(<char*>address, nbytes, False)
    front.ncode += 1


def retire_code(size_t address):
    """Have any thread end that comes to this code from now on."""
    cdef Code* code = code_at(<char*>address)
    code.retired = True
    allow_execution(code.start, code.nbytes, False)


def unmap_code(size_t address):
    cdef Code* code = code_at(<char*>address)
    # The loader calls it as it unloads it.
    allow_execution(code.start, code.nbytes, True)
    front.ncode -= 1
    code[0] = front.code[front.ncode]


def await_trouble_in_c():
    """Return once C code is running in a run that has been cancelled, or that has failed."""
    cdef uint32_t wakes
    with nogil:
        while True:
            wakes = prepare_to_sleep(&front.trouble)
            if load_acquire(&front.calls) and run_is_cancelled():
                break
            sleep_on(&front.trouble, wakes, WATCH_NS)


def stop_c_threads(threads):
    """If C code is to stop, have these threads leave it as soon as they safely can."""
    if job.abandoned or front.calls and run_is_cancelled():
        bar_code(True)
        for thread in threads:
            send_stop_signal(thread)


def set_c_stopping(bint stopping):
    """Have this PE's threads take the run for cancelled, or let C code run again."""
    abandon_run(stopping)
    if not stopping:
        front.failed = False
        bar_code(False)
