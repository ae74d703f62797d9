# Copies between addresses of this process. The fastest routine for a large copy differs from CPU to
# CPU, so each power-of-two size tries them all on the program's own first copies of that size.

cdef extern from "copy.h" nogil:
    enum:
        COPY_AUTO, COPY_MEMCPY, COPY_MOVSB, COPY_SSE2, COPY_AVX2, COPY_AVX512, COPY_ROUTINES
    bint has_routine(int routine)
    void copy_with(int routine, char* target, const char* source, size_t nbytes)
    void copy_small(char* target, const char* source, size_t nbytes)

cdef enum:
    SMALL_COPY = 256
    TUNED_COPY = 1 << 16
    LONG_COPY = 1 << 18  # from here on, a copy lets the PE's other threads run
    # Less than this fits in a shared cache. Bypassing that can win a trial on cold buffers, but then
    # keeps them cold. The cache's reported size is no guide: it may be that of a whole socket.
    NON_TEMPORAL_COPY = 1 << 24
    TRIALS = 4  # copies that each routine is timed on; the first finds the cache cold
    RETUNE_AFTER = 2048  # copies, since the buffers may have changed

cdef struct Tuning:
    uint64_t copies
    double best[3]  # ticks a byte, for each candidate
    int winner

cdef struct Copying:
    int forced  # the user's choice of routine, or COPY_AUTO
    int candidates[3]
    Tuning by_size[65]

cdef tuple ROUTINE_NAMES = ("auto", "memcpy", "movsb", "stream-sse2", "stream-avx2", "stream-avx512")
cdef Copying copying
copying.candidates[:] = [COPY_MEMCPY, COPY_MOVSB, COPY_AVX2]
if has_routine(COPY_AVX512):
    copying.candidates[2] = COPY_AVX512
elif not has_routine(COPY_AVX2):
    copying.candidates[2] = COPY_SSE2


cdef void copy_tuned(char* target, const char* source, size_t nbytes) noexcept nogil:
    cdef Tuning* tuning = &copying.by_size[bit_length(nbytes)]
    cdef uint64_t trial = tuning.copies % RETUNE_AFTER
    cdef uint64_t candidate = trial // TRIALS
    tuning.copies += 1
    if candidate >= (3 if nbytes >= NON_TEMPORAL_COPY else 2):
        copy_with(copying.candidates[tuning.winner], target, source, nbytes)
        return
    cdef uint64_t start = tick()
    copy_with(copying.candidates[candidate], target, source, nbytes)
    cdef double cost = <double>(tick() - start) / nbytes
    if trial == 0:
        tuning.winner = 0
    if trial % TRIALS == 0 or cost < tuning.best[candidate]:
        tuning.best[candidate] = cost
    if tuning.best[candidate] < 0.97 * tuning.best[tuning.winner]:
        tuning.winner = candidate


cdef void copy_large(char* target, const char* source, size_t nbytes) noexcept nogil:
    if <size_t>(target - source) < nbytes or <size_t>(source - target) < nbytes:
        memmove(target, source, nbytes)
    elif copying.forced != COPY_AUTO:
        copy_with(copying.forced, target, source, nbytes)
    elif nbytes >= TUNED_COPY and has_routine(COPY_MOVSB):
        copy_tuned(target, source, nbytes)
    else:
        memcpy(target, source, nbytes)


cdef inline void copy(char* target, const char* source, size_t nbytes) noexcept nogil:
    if nbytes <= 8 or (nbytes <= SMALL_COPY and copying.forced == COPY_AUTO):
        copy_small(target, source, nbytes)
    else:
        copy_large(target, source, nbytes)


cdef inline void copy_strided(char* target, Py_ssize_t target_stride, const char* source,
                              Py_ssize_t source_stride, Py_ssize_t count,
                              size_t width) noexcept nogil:
    """Copy `count` pieces of `width` bytes. With a constant width, each is one instruction."""
    cdef Py_ssize_t k
    if target_stride == source_stride == <Py_ssize_t>width:
        copy(target, source, count * width)
    elif width == 8:
        for k in range(count):
            memmove(target + k * target_stride, source + k * source_stride, 8)
    elif width == 4:
        for k in range(count):
            memmove(target + k * target_stride, source + k * source_stride, 4)
    elif width == 2:
        for k in range(count):
            memmove(target + k * target_stride, source + k * source_stride, 2)
    elif width == 1:
        for k in range(count):
            target[k * target_stride] = source[k * source_stride]
    else:
        for k in range(count):
            copy(target + k * target_stride, source + k * source_stride, width)


def copy_routines():
    """Name the copy routines that this CPU has, for `set_copy_routine`."""
    return tuple([ROUTINE_NAMES[k] for k in range(COPY_MEMCPY, COPY_ROUTINES) if has_routine(k)])


def set_copy_routine(name):
    """Make this PE's transfers use one of `copy_routines()`, or "auto". Return the last choice."""
    if name != "auto" and name not in copy_routines():
        raise refusals.unknown("copy routine", name, ("auto", *copy_routines()))
    previous, copying.forced = copying.forced, ROUTINE_NAMES.index(name)
    return ROUTINE_NAMES[previous]
