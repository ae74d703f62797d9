# Picks a copy routine by size. Which one wins differs from CPU to CPU, so each size class is
# raced on the program's own first copies of that size.

cdef enum:
    SMALL_COPY = 256
    RACED_COPY = 1 << 16
    # Less than this fits in a shared cache. Bypassing that can win a race on cold buffers, but then
    # keeps them cold. The cache's reported size is no guide: it may be that of a whole socket.
    STREAMED_COPY = 1 << 24
    HEATS = 4  # copies that each routine makes in a race; the first finds the cache cold
    RACE_AGAIN = 2048  # copies after which a class is raced anew, as the buffers may have changed

cdef struct Race:
    uint64_t copies
    double best[3]  # ticks a byte
    int winner

cdef tuple ROUTINE_NAMES = ("auto", "memcpy", "movsb", "stream-sse2", "stream-avx2", "stream-avx512")
cdef int chosen_routine = COPY_AUTO
cdef Race races[65]
cdef int entrants[3]
entrants[:] = [COPY_MEMCPY, COPY_MOVSB, COPY_AVX2]
if has_routine(COPY_AVX512):
    entrants[2] = COPY_AVX512
elif not has_routine(COPY_AVX2):
    entrants[2] = COPY_SSE2


cdef void copy_raced(char* target, const char* source, size_t nbytes) noexcept nogil:
    cdef Race* race = &races[bit_length(nbytes)]
    cdef uint64_t turn = race.copies % RACE_AGAIN
    cdef uint64_t lane = turn // HEATS, start
    cdef uint64_t lanes = 3 if nbytes >= STREAMED_COPY else 2
    cdef double cost
    race.copies += 1
    if lane >= lanes:
        copy_with(entrants[race.winner], target, source, nbytes)
        return
    start = tick()
    copy_with(entrants[lane], target, source, nbytes)
    cost = <double>(tick() - start) / nbytes
    if turn == 0:
        race.winner = 0
    if turn % HEATS == 0 or cost < race.best[lane]:
        race.best[lane] = cost
    if race.best[lane] < 0.97 * race.best[race.winner]:
        race.winner = lane


cdef void copy_large(char* target, const char* source, size_t nbytes) noexcept nogil:
    if <size_t>(target - source) < nbytes or <size_t>(source - target) < nbytes:
        memmove(target, source, nbytes)
    elif chosen_routine != COPY_AUTO:
        copy_with(chosen_routine, target, source, nbytes)
    elif nbytes >= RACED_COPY and has_routine(COPY_MOVSB):
        copy_raced(target, source, nbytes)
    else:
        memcpy(target, source, nbytes)


cdef inline void copy(char* target, const char* source, size_t nbytes) noexcept nogil:
    if nbytes <= 8 or (nbytes <= SMALL_COPY and chosen_routine == COPY_AUTO):
        copy_small(target, source, nbytes)
    else:
        copy_large(target, source, nbytes)


def copy_routines():
    """Name the copy routines that this CPU has, for `set_copy_routine`."""
    return tuple([ROUTINE_NAMES[k] for k in range(COPY_MEMCPY, COPY_ROUTINES) if has_routine(k)])


def set_copy_routine(name):
    """Make this PE's transfers use one of `copy_routines()`, or "auto". Return the last choice."""
    global chosen_routine
    if name != "auto" and name not in copy_routines():
        raise refusals.unknown("copy routine", name, ("auto", *copy_routines()))
    previous, chosen_routine = chosen_routine, ROUTINE_NAMES.index(name)
    return ROUTINE_NAMES[previous]
