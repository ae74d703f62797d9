# The MPI functions that the transport calls. The core is built without MPI, so `transport/mpi.py`
# finds their addresses in whichever library mpi4py has loaded.
#
# A handle is an int in MPICH and a pointer in Open MPI. Either can be passed as a uintptr_t, in a
# register or as the last argument.

cdef enum:
    LONGEST_MPI_CALL = 1 << 30  # MPI counts in C ints
    MPI_HAS_ENDED = -1

ctypedef uintptr_t Handle
ctypedef int (*MpiMove)(void*, int, Handle, int, Py_ssize_t, int, Handle, Handle) noexcept nogil

cdef struct MpiCalls:
    MpiMove Put, Get
    int (*Win_flush)(int, Handle) noexcept nogil
    int (*Win_flush_local)(int, Handle) noexcept nogil
    int (*Type_create_hvector)(int, int, Py_ssize_t, Handle, Handle*) noexcept nogil
    int (*Type_commit)(Handle*) noexcept nogil
    int (*Type_free)(Handle*) noexcept nogil
    int (*Isend)(const void*, int, Handle, int, int, Handle, Handle* request) noexcept nogil
    int (*Irecv)(void*, int, Handle, int, int, Handle, Handle* request) noexcept nogil
    int (*Test)(Handle* request, int* done, void* status) noexcept nogil
    int (*Improbe)(int, int, Handle, int* found, Handle* message, void* status) noexcept nogil
    int (*Mrecv)(void*, int, Handle, Handle* message, void* status) noexcept nogil

#: Their names, in that order.
MPI_CALLS = (
    "Put", "Get", "Win_flush", "Win_flush_local", "Type_create_hvector", "Type_commit", "Type_free",
    "Isend", "Irecv", "Test", "Improbe", "Mrecv",
)

cdef struct MpiSetup:
    Handle window  # over this PE's records and heap, and locked for all
    Handle comm  # for packets. Its ranks are PE numbers, and an error on it ends the job
    Handle byte
    int any_source
    bint batches  # small requests may wait for others, to share a packet

cdef struct MpiStatus:
    uint64_t room[16]

cdef struct Mpi:
    MpiCalls call
    MpiSetup setup

cdef Mpi mpi
