# The MPI functions that the transport calls. The core is built without MPI, so `transport/mpi.py`
# finds their addresses in whichever library mpi4py has loaded.
#
# A handle is an int in MPICH and a pointer in Open MPI. Either can be passed as a uintptr_t, in a
# register or as the last argument. Only MPI_Rget_accumulate has handles elsewhere.

ctypedef uintptr_t Handle
ctypedef int (*MpiMove)(void*, int, Handle, int, Py_ssize_t, int, Handle, Handle) noexcept nogil
ctypedef int (*RgetAccumulate)(void*, int, Handle, void*, int, Handle, int, Py_ssize_t, int, Handle,
                               Handle, Handle, Handle*) noexcept nogil
ctypedef int (*NarrowRgetAccumulate)(void*, int, int, void*, int, int, int, Py_ssize_t, int, int,
                                     int, int, Handle*) noexcept nogil

cdef struct MpiCalls:
    MpiMove Put, Get
    int (*Rget)(void*, int, Handle, int, Py_ssize_t, int, Handle, Handle, Handle*) noexcept nogil
    int (*Accumulate)(void*, int, Handle, int, Py_ssize_t, int, Handle, Handle, Handle) noexcept nogil
    RgetAccumulate Rget_accumulate
    int (*Fetch_and_op)(void*, void*, Handle, int, Py_ssize_t, Handle, Handle) noexcept nogil
    int (*Compare_and_swap)(void*, void*, void*, Handle, int, Py_ssize_t, Handle) noexcept nogil
    int (*Win_flush)(int, Handle) noexcept nogil
    int (*Win_flush_local)(int, Handle) noexcept nogil
    int (*Test)(Handle*, int* done, void* status) noexcept nogil
    int (*Type_create_hvector)(int, int, Py_ssize_t, Handle, Handle*) noexcept nogil
    int (*Type_commit)(Handle*) noexcept nogil
    int (*Type_free)(Handle*) noexcept nogil
    int (*Send)(const void*, int, Handle, int, int, Handle) noexcept nogil
    int (*Improbe)(int, int, Handle, int* found, Handle* message, void* status) noexcept nogil
    int (*Mrecv)(void*, int, Handle, Handle* message, void* status) noexcept nogil

#: Their names, in that order.
MPI_CALLS = (
    "Put", "Get", "Rget", "Accumulate", "Rget_accumulate", "Fetch_and_op", "Compare_and_swap",
    "Win_flush", "Win_flush_local", "Test", "Type_create_hvector", "Type_commit", "Type_free",
    "Send", "Improbe", "Mrecv",
)

cdef struct MpiSetup:
    Handle window  # over this PE's records and heap, and locked for all
    Handle comm  # for packets. Its ranks are PE numbers
    Handle byte
    Handle words[9]  # the unsigned type of each width
    Handle operations[8]  # for each `WordOp`, or 0 if it must be made of compare-and-swaps
    int any_source
    bint narrow_handles
    bint yields  # wait by offering the core, where MPI would spin on it

cdef struct MpiStatus:
    uint64_t room[16]

cdef struct Mpi:
    MpiCalls call
    MpiSetup setup

cdef Mpi mpi
