# Calls into the transport, for what no mapped window reaches. A transport knows no dtype, team or
# collective, and keeps no buffer alive: this file does that. Its methods:
#
#   put(pe, offset, data, wait)        with `wait`, `data` may be reused on return
#   get(pe, offset, data, wait)        with `wait`, `data` is filled on return
#   put_runs(pe, offset, data, width, stride), get_runs(...)    `data` is packed; only a get waits
#   update(how, pe, offset, value, other, old, wait)            `old` is a buffer, or None
#   fence(), quiet()

from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory

cdef enum:
    # A blocking put of up to this much goes from a copy, so that it need not wait for the network.
    STAGED_PUT = 8192
    MOST_HELD = 2048

cdef list buffers_held = []
cdef uint64_t issued = 0, finished = 0  # counts of the operations that only `complete` waits for
cdef bint interrupt_pending = False


cdef inline object bytes_at(const void* data, size_t nbytes):
    return PyMemoryView_FromMemory(<char*>data, nbytes, PyBUF_WRITE)


cdef int hold(object buffer) except -1:
    """Keep a buffer alive until the operations that have been started are complete."""
    global issued
    buffers_held.append(buffer)
    issued += 1
    return order_remote(True) if len(buffers_held) > MOST_HELD else 0


cdef int ask(object method, tuple arguments, object kept, bint wait) except -1:
    global inside_transport, polled_at, issued
    inside_transport += 1
    try:
        method(*arguments)
    finally:
        inside_transport -= 1
        polled_at = nanoseconds()
    if kept is not None:
        hold(kept)
    elif not wait:
        issued += 1
    return 0


cdef int heed_interrupt() except -1:
    global interrupt_pending
    if rarely(interrupt_pending):
        interrupt_pending = False
        interrupt()
    return 0


def interrupt_later():
    """Do `interrupt` before the next remote operation, since one is under way."""
    global interrupt_pending
    interrupt_pending = True


cdef int put_remote(int pe, size_t offset, const char* source, size_t nbytes,
                    bint blocking) except -1 with gil:
    heed_interrupt()
    if nbytes == 0:
        return 0
    if nbytes > STAGED_PUT:
        return ask(transport.put, (pe, offset, bytes_at(source, nbytes), blocking), None, False)
    staged = source[:nbytes]
    return ask(transport.put, (pe, offset, staged, False), staged, False)


cdef int get_remote(int pe, size_t offset, char* target, size_t nbytes,
                    bint blocking) except -1 with gil:
    heed_interrupt()
    if nbytes == 0:
        return 0
    return ask(transport.get, (pe, offset, bytes_at(target, nbytes), blocking), None, blocking)


cdef int move_runs_remote(bint putting, int pe, size_t offset, char* local,
                          Runs runs) except -1 with gil:
    heed_interrupt()
    if runs.count * runs.width == 0:
        return 0
    cdef bytearray packed = bytearray(runs.count * runs.width)
    cdef tuple arguments = (pe, offset, packed, runs.width, runs.remote_stride)
    if putting:
        copy_runs(packed, runs.width, local, runs.local_stride, runs.count, runs.width)
        ask(transport.put_runs, arguments, packed, False)
        return order_remote(True) if len(packed) > STAGED_PUT else 0
    ask(transport.get_runs, arguments, None, True)
    copy_runs(local, runs.local_stride, packed, runs.width, runs.count, runs.width)
    return 0


cdef inline char* low_bytes(uint64_t* word, int width) noexcept nogil:
    cdef uint16_t one = 1
    return <char*>word + (0 if (<char*>&one)[0] else 8 - width)


cdef int start_update(int how, int pe, size_t offset, int width, uint64_t value, uint64_t other,
                      char* old, bint wait) except -1:
    """The word's old bytes go to `old`, unless that is NULL."""
    heed_interrupt()
    operands = low_bytes(&value, width)[:width], low_bytes(&other, width)[:width]
    result = None if old == NULL else bytes_at(old, width)
    return ask(transport.update, (how, pe, offset, operands[0], operands[1], result, wait),
               None if wait else operands, wait)


cdef int update_remote(int how, int pe, size_t offset, int width, uint64_t value, uint64_t other,
                       uint64_t* old) except -1 with gil:
    if old == NULL:
        # Puts to a mapped window take effect at once, and no fence would keep them behind this.
        return start_update(how, pe, offset, width, value, other, NULL, window[pe] != NULL)
    old[0] = 0
    return start_update(how, pe, offset, width, value, other, low_bytes(old, width), True)


cdef int order_remote(bint finish) except -1 with gil:
    global finished
    if not finish:
        return ask(transport.fence, (), None, True)
    # Other threads may start more meanwhile, or be finishing the same ones.
    cdef uint64_t so_far = issued
    kept = buffers_held[:]
    del buffers_held[:]
    ask(transport.quiet, (), None, True)
    finished = max(finished, so_far)
    return 0
