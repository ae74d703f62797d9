# The segment: a shared mapping that holds no file descriptor and lasts as long as any array on it.

from cpython.exc cimport PyErr_SetFromErrno

cdef extern from "mapping.h" nogil:
    char* map_aligned(int fd, size_t length, size_t align)
    int munmap(void* start, size_t length)
    bint commit_pages(char* start, size_t length, size_t huge, bint portable)
    void release_pages(char* start, size_t length)


@cython.final
cdef class Mapping:
    """The first `length` bytes of the file `fd`, as a writable buffer."""

    cdef char* data
    cdef readonly size_t length

    def __init__(self, int fd, size_t length):
        self.data, self.length = map_aligned(fd, length, HUGE_PAGE), length
        if self.data == NULL:
            PyErr_SetFromErrno(OSError)

    def __dealloc__(self):
        if self.data != NULL:
            munmap(self.data, self.length)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.length, False, flags)

    @property
    def address(self):
        return <size_t>self.data

    def commit(self, size_t offset, size_t length):
        """Back a range with memory. Return False if the machine has none to give."""
        cdef bint done
        with nogil:
            done = commit_pages(self.data + offset, length, HUGE_PAGE, (<Header*>self.data).portable)
        return done

    def release(self, size_t offset, size_t length):
        """Give a range's memory back to the machine."""
        with nogil:
            release_pages(self.data + offset, length)
