# A child that a PE forks has the PE's mappings and its number, so its calls would pass for the PE's.
# An instrument refuses them, and so the fast paths need no test of their own.

cdef extern from "<pthread.h>":
    int pthread_atfork(void (*before)() noexcept, void (*in_parent)() noexcept,
                       void (*in_child)() noexcept)

cdef Instrument fork_guard


cdef int refuse_child(void* call) except -1 with gil:
    raise refusals.forked_child(job.me)


cdef void guard_child() noexcept:
    """This runs inside `fork`, which C may call without the GIL, so it uses nothing of Python's."""
    global fork_guard
    if job.npes == 0:
        return
    job.forked = True
    fork_guard = Instrument(-1, -1, <AccessHook><void*>refuse_child, NULL,
                            <SyncHook><void*>refuse_child, NULL, NULL)
    add_instrument(&fork_guard)
    put_instrument_first(&fork_guard)


pthread_atfork(NULL, NULL, guard_child)
