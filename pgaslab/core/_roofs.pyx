# cython: language_level=3, boundscheck=False, wraparound=False
"""The loops that find a machine's roofs: STREAM's, and one of nothing but multiply-adds."""

cdef extern from "probe/roofs.h" nogil:
    void run_stream(int loop, size_t n, double* a, const double* b, const double* c, double scalar)
    double run_multiply_adds(long steps, double factor, double term)
    const char* widest_vectors()

LOOPS = ("copy", "scale", "add", "triad", "update")


def stream(loop, double[::1] a, const double[::1] b, const double[::1] c, double scalar, long passes):
    """Store into `a`, `passes` times: b, scalar b, b + c, b + scalar c, or a + scalar b."""
    cdef int which = LOOPS.index(loop)
    cdef size_t n = a.shape[0]
    if not 0 < a.shape[0] == b.shape[0] == c.shape[0]:
        raise ValueError("the three arrays must have the same length, of one or more")
    with nogil:
        for _ in range(passes):
            run_stream(which, n, &a[0], &b[0], &c[0], scalar)


def multiply_adds(long steps):
    """Keep the arithmetic units busy for `steps`. Each multiply-add adds one to the result."""
    cdef double count
    with nogil:
        count = run_multiply_adds(steps, 1.0, 1.0)
    return count


def instructions():
    """Name the vector instructions that these loops use on this CPU."""
    return widest_vectors().decode()
