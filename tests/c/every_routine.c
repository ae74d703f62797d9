/* Calls every routine of OpenSHMEM 1.6, by its own name and by its generic one, and checks the result.
   The lists of types are the standard's tables, and owe nothing to pgaslab's. It needs 2 to 8 PEs. */
#include <assert.h>
#include <complex.h>
#include <shmem.h>
#include <stdio.h>
#include <string.h>

#define OLD_AMO(X) X(int, int) X(long, long) X(long long, longlong)
#define BITWISE_AMO(X) X(unsigned, uint) X(unsigned long, ulong) X(unsigned long long, ulonglong) \
    X(int32_t, int32) X(int64_t, int64) X(uint32_t, uint32) X(uint64_t, uint64)
#define AMO(X) OLD_AMO(X) BITWISE_AMO(X) X(size_t, size) X(ptrdiff_t, ptrdiff)
#define FLOATS(X) X(float, float) X(double, double)
#define REALS(X) FLOATS(X) X(long double, longdouble)
#define COMPLEXES(X) X(float complex, complexf) X(double complex, complexd)
#define FLAGS(X) AMO(X) X(short, short) X(unsigned short, ushort)
#define INTEGERS(X) FLAGS(X) X(char, char) X(signed char, schar) X(unsigned char, uchar) \
    X(int8_t, int8) X(int16_t, int16) X(uint8_t, uint8) X(uint16_t, uint16)
#define RMA(X) INTEGERS(X) REALS(X)
#define OLD_INTEGERS(X) X(short, short) OLD_AMO(X)

/* The ways to name a routine. The context's team numbers the PEs backwards. */
#define TYPED(N, name, ...) shmem_##N##_##name(__VA_ARGS__)
#define GENERIC(N, name, ...) shmem_##name(__VA_ARGS__)
#define TYPED_CTX(N, name, ...) shmem_ctx_##N##_##name(ctx, __VA_ARGS__)
#define GENERIC_CTX(N, name, ...) shmem_##name(ctx, __VA_ARGS__)
#define PLAIN(name, ...) shmem_##name(__VA_ARGS__)
#define PLAIN_CTX(name, ...) shmem_ctx_##name(ctx, __VA_ARGS__)
#define BOTH(TEST, T, N) TEST(T, N, TYPED, next) TEST(T, N, GENERIC, next)
#define FOUR(TEST, T, N) \
    BOTH(TEST, T, N) TEST(T, N, TYPED_CTX, n - 1 - next) TEST(T, N, GENERIC_CTX, n - 1 - next)
#define EACH(k, count) for (int k = 0; k < (count); k++)
#define WORLD SHMEM_TEAM_WORLD
#define ALL_PES 0, 0, n

static int me, n, next, before;
static shmem_ctx_t ctx;
static uint64_t signal_word;
static long psync[SHMEM_SYNC_SIZE];
static void *first, *second;

static void settle(void) {
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
}

/* Gives a symmetric `dest` of zeros, and a `source` whose element k on PE p is 10 * p + k + 1. */
#define FRESH(T) T *dest = first, *source = second; settle(); \
    EACH(k, 32) dest[k] = 0, source[k] = (T)(10 * me + k + 1); \
    signal_word = 0; settle();
#define FROM(p, k) (10 * (p) + (k) + 1)

#define TRANSFERS(T, N, CALL, pe) { FRESH(T) \
    CALL(N, p, dest, source[0], pe); \
    CALL(N, put, dest + 1, source + 1, 2, pe); \
    CALL(N, put_nbi, dest + 3, source + 3, 2, pe); \
    CALL(N, put_signal, dest + 5, source + 5, 1, &signal_word, 2, SHMEM_SIGNAL_ADD, pe); \
    CALL(N, put_signal_nbi, dest + 6, source + 6, 1, &signal_word, 3, SHMEM_SIGNAL_ADD, pe); \
    CALL(N, iput, dest + 8, source, 2, 3, 2, pe); \
    CALL(N, ibput, dest + 12, source, 3, 4, 2, 2, pe); \
    T got[12] = {CALL(N, g, (const T *)source, pe)}; \
    CALL(N, get, got + 1, source + 1, 1, pe); \
    CALL(N, get_nbi, got + 2, source + 2, 1, pe); \
    CALL(N, iget, got + 3, source, 2, 3, 2, pe); \
    CALL(N, ibget, got + 6, source, 3, 4, 2, 2, pe); \
    settle(); \
    assert(signal_word == 5); \
    const int put[] = {0, 1, 2, 3, 4, 5, 6, -1, 0, -1, 3, -1, 0, 1, -1, 4, 5, -1}; \
    const int get[] = {0, 1, 2, 0, -1, 3, 0, 1, -1, 4, 5, -1}; \
    EACH(k, 18) assert(dest[k] == (T)(put[k] < 0 ? 0 : FROM(before, put[k]))); \
    EACH(k, 12) assert(got[k] == (T)(get[k] < 0 ? 0 : FROM(next, get[k]))); }

/* `put` holds, for each unit of `dest`, the unit of the source that it got, or -1. */
static void check_units(const unsigned char *dest, int width, int pe, const int *put, int count) {
    EACH(k, count * width)
        assert(dest[k] == (put[k / width] < 0 ? 0 : pe + 1 + put[k / width] * width + k % width));
}

#define BYTES unsigned char *dest = first, *source = second; settle(); signal_word = 0; \
    EACH(k, 128) dest[k] = 0, source[k] = me + 1 + k; \
    settle(); unsigned char got[128] = {0};
#define UNITS(S, width, CALL, pe) { BYTES \
    CALL(put##S, dest, source, 1, pe); \
    CALL(put##S##_nbi, dest + width, source, 1, pe); \
    CALL(put##S##_signal, dest + 2 * width, source, 1, &signal_word, 1, SHMEM_SIGNAL_ADD, pe); \
    CALL(put##S##_signal_nbi, dest + 3 * width, source, 2, &signal_word, 1, SHMEM_SIGNAL_ADD, pe); \
    CALL(get##S, got, source, 2, pe); \
    CALL(get##S##_nbi, got + 3 * width, source, 1, pe); \
    settle(); \
    assert(signal_word == 2); \
    check_units(dest, width, before, (int[]){0, 0, 0, 0, 1, -1}, 6); \
    check_units(got, width, next, (int[]){0, 1, -1, 0, -1}, 5); }
#define STRIDED_UNITS(S, width, CALL, pe) UNITS(S, width, CALL, pe) { BYTES \
    CALL(iput##S, dest, source, 2, 1, 2, pe); \
    CALL(ibput##S, dest + 3 * width, source, 2, 3, 2, 2, pe); \
    CALL(iget##S, got, source, 1, 2, 2, pe); \
    CALL(ibget##S, got + 2 * width, source, 3, 2, 2, 2, pe); \
    settle(); \
    check_units(dest, width, before, (int[]){0, -1, 1, 0, 1, 3, 4, -1}, 8); \
    check_units(got, width, next, (int[]){0, 2, 0, 1, -1, 2, 3, -1}, 8); }
#define SIZED(S) STRIDED_UNITS(S, S / 8, PLAIN, next) STRIDED_UNITS(S, S / 8, PLAIN_CTX, n - 1 - next)

#define EXTENDED(T, N, CALL, pe) { FRESH(T) T old[2]; \
    CALL(N, atomic_set, dest, (T)-2, pe); \
    CALL(N, atomic_fetch_nbi, old, source, pe); \
    CALL(N, atomic_swap_nbi, old + 1, source + 1, (T)7, pe); \
    assert(CALL(N, atomic_fetch, (const T *)source + 2, pe) == FROM(next, 2)); \
    assert(CALL(N, atomic_swap, source + 3, (T)8, pe) == FROM(next, 3)); \
    settle(); \
    assert(old[0] == FROM(next, 0) && old[1] == FROM(next, 1)); \
    assert(dest[0] == (T)-2 && !dest[1] && source[1] == 7 && source[3] == 8); }
#define ARITHMETIC(T, N, CALL, pe) { FRESH(T) T old[3]; \
    CALL(N, atomic_inc, source, pe); \
    CALL(N, atomic_add, source + 1, (T)-1, pe); \
    assert(CALL(N, atomic_fetch_inc, source + 2, pe) == (T)FROM(next, 2)); \
    assert(CALL(N, atomic_fetch_add, source + 3, 5, pe) == (T)FROM(next, 3)); \
    assert(CALL(N, atomic_compare_swap, dest, 1, 9, pe) == 0); \
    assert(CALL(N, atomic_compare_swap, dest + 1, 0, (T)-9, pe) == 0); \
    CALL(N, atomic_fetch_inc_nbi, old, source + 4, pe); \
    CALL(N, atomic_fetch_add_nbi, old + 1, source + 5, 3, pe); \
    CALL(N, atomic_compare_swap_nbi, old + 2, source + 6, FROM(next, 6), 0, pe); \
    settle(); \
    EACH(k, 3) assert(old[k] == (T)FROM(next, 4 + k)); \
    const int added[] = {1, -1, 1, 5, 1, 3}; \
    EACH(k, 6) assert(source[k] == (T)(FROM(me, k) + added[k])); \
    assert(!dest[0] && dest[1] == (T)-9 && !dest[2] && !source[6]); }
#define BITWISE_ONE(T, N, CALL, pe, how, OP) { FRESH(T) T old; \
    CALL(N, atomic_##how, source, 6, pe); \
    assert(CALL(N, atomic_fetch_##how, source + 1, 6, pe) == (T)FROM(next, 1)); \
    CALL(N, atomic_fetch_##how##_nbi, &old, source + 2, 6, pe); \
    settle(); \
    assert(old == (T)FROM(next, 2)); \
    EACH(k, 3) assert(source[k] == (T)(FROM(me, k) OP 6)); }
#define BITWISE(...) BITWISE_ONE(__VA_ARGS__, and, &) BITWISE_ONE(__VA_ARGS__, or, |) \
    BITWISE_ONE(__VA_ARGS__, xor, ^)
#define OLD_EXTENDED(T, N, CALL, pe) { FRESH(T) \
    CALL(N, set, dest, 4, pe); \
    assert(CALL(N, fetch, source, pe) == FROM(next, 0)); \
    assert(CALL(N, swap, source + 1, 6, pe) == FROM(next, 1)); \
    settle(); assert(dest[0] == 4 && source[1] == 6); }
#define OLD_ARITHMETIC(T, N, CALL, pe) { FRESH(T) \
    CALL(N, inc, dest, pe); \
    CALL(N, add, dest + 1, 2, pe); \
    assert(!CALL(N, finc, dest + 2, pe) && !CALL(N, fadd, dest + 3, 4, pe)); \
    assert(!CALL(N, cswap, dest + 4, 0, 5, pe)); \
    settle(); EACH(k, 5) assert(dest[k] == (k == 2 ? 1 : k + 1)); }

#define WAITS(T, N, CALL, pe) { FRESH(T) \
    const int is_signed = (T)-1 < 1, skip[] = {1, 0, 0}, none[] = {2, 2, 2}; \
    const T values[] = {(T)-1, 5, 7}; size_t at[3]; \
    dest[0] = (T)-1, dest[1] = 5, dest[2] = 6; \
    CALL(N, wait, dest, 0); \
    CALL(N, wait_until, dest, is_signed ? SHMEM_CMP_LT : SHMEM_CMP_GT, 5); \
    assert(CALL(N, test, dest + 1, SHMEM_CMP_LE, 5) == 1 && !CALL(N, test, dest, SHMEM_CMP_NE, -1)); \
    CALL(N, wait_until_all, dest, 3, skip, SHMEM_CMP_GE, 5); \
    CALL(N, wait_until_all_vector, dest, 2, NULL, SHMEM_CMP_EQ, values); \
    assert(!CALL(N, test_all, dest, 3, skip, SHMEM_CMP_EQ, 5)); \
    assert(CALL(N, test_all_vector, dest, 3, NULL, SHMEM_CMP_LE, values) == 1); \
    assert(CALL(N, wait_until_any, dest, 3, NULL, SHMEM_CMP_EQ, 6) == 2); \
    assert(CALL(N, wait_until_any_vector, dest, 3, skip, SHMEM_CMP_EQ, values) == 1); \
    assert(CALL(N, wait_until_any, dest, 3, none, SHMEM_CMP_EQ, 0) == SIZE_MAX); \
    assert(CALL(N, test_any, dest, 3, NULL, SHMEM_CMP_EQ, 0) == SIZE_MAX); \
    size_t one = CALL(N, test_any_vector, dest, 3, NULL, SHMEM_CMP_EQ, values); \
    assert(one + CALL(N, test_any_vector, dest, 3, NULL, SHMEM_CMP_EQ, values) == 1); \
    assert(CALL(N, wait_until_some, dest, 3, at, NULL, SHMEM_CMP_NE, 5) == 2 && at[1] == 2); \
    assert(CALL(N, wait_until_some_vector, dest, 3, at, skip, SHMEM_CMP_EQ, values) == 1 && *at == 1); \
    assert(CALL(N, test_some, dest, 0, NULL, NULL, SHMEM_CMP_NE, 5) == 0); \
    assert(CALL(N, test_some_vector, dest, 3, at, NULL, SHMEM_CMP_LT, values) == 1 && *at == 2); }

/* `run` is how to make the call `name`, less the team or the active set. */
#define MOVES(T, run, root_too) \
    { FRESH(T) run(broadcast, dest, source, 2, 1); \
      EACH(k, 3) assert(dest[k] == (T)(k < 2 && (root_too || me != 1) ? FROM(1, k) : 0)); } \
    { FRESH(T) run(fcollect, dest, source, 2); \
      EACH(k, 2 * n) assert(dest[k] == (T)FROM(k / 2, k % 2)); } \
    { FRESH(T) run(collect, dest, source, me); T *at = dest; \
      EACH(p, n) EACH(k, p) assert(*at++ == (T)FROM(p, k)); \
      assert(!*at); } \
    { FRESH(T) run(alltoall, dest, source, 2); \
      EACH(k, 2 * n) assert(dest[k] == (T)FROM(k / 2, 2 * me + k % 2)); } \
    { FRESH(T) run(alltoalls, dest, source, 2, 3, 1); \
      EACH(p, n) assert(dest[2 * p] == (T)FROM(p, 3 * me) && !dest[2 * p + 1]); }
#define BY_GENERIC(name, ...) assert(!shmem_##name(WORLD, __VA_ARGS__))
#define BY_MEM(name, ...) assert(!shmem_##name##mem(WORLD, __VA_ARGS__))
#define BY_32(name, ...) shmem_##name##32(__VA_ARGS__, ALL_PES, psync)
#define BY_64(name, ...) shmem_##name##64(__VA_ARGS__, ALL_PES, psync)
#define BY_POINTER(name, ...) assert(!name(WORLD, __VA_ARGS__))
#define TYPED_MOVES(T, N) { \
    __auto_type broadcast = shmem_##N##_broadcast; __auto_type alltoalls = shmem_##N##_alltoalls; \
    __auto_type fcollect = shmem_##N##_fcollect; __auto_type collect = shmem_##N##_collect; \
    __auto_type alltoall = shmem_##N##_alltoall; \
    MOVES(T, BY_POINTER, 1) MOVES(T, BY_GENERIC, 1) }

/* PE p gives TERM(p): negative for PE 1, so that the sign shows, and with an imaginary part. */
#define TERM(T, p) (T)(p == 1 ? (T)-3 : (T)(p + 2 + I))
#define FOLDS(T, call, terms, step) { FRESH(T) \
    source[0] = TERM(T, me); settle(); call; \
    T a = terms ? TERM(T, 0) : 0; \
    for (int p = 1; p < terms; p++) { T b = TERM(T, p); a = step; } \
    assert(dest[0] == a && dest[1] == 0); }
#define REDUCES(T, N, how, step) \
    FOLDS(T, shmem_##N##_##how##_reduce(WORLD, dest, source, 1), n, step) \
    FOLDS(T, shmem_##how##_reduce(WORLD, dest, source, 1), n, step)
#define TO_ALL(T, N, how, step) \
    FOLDS(T, shmem_##N##_##how##_to_all(dest, source, 1, ALL_PES, dest + 16, psync), n, step)
#define BITS(R, T, N) R(T, N, and, a & b) R(T, N, or, a | b) R(T, N, xor, a ^ b)
#define ORDERS(R, T, N) R(T, N, max, a > b ? a : b) R(T, N, min, a < b ? a : b)
#define SUMS(R, T, N) R(T, N, sum, a + b) R(T, N, prod, a * b)
#define SCANS(T, N, CALL, pe) FOLDS(T, CALL(N, sum_inscan, WORLD, dest, source, 1), me + 1, a + b) \
    FOLDS(T, CALL(N, sum_exscan, WORLD, dest, source, 1), me, a + b)

#define X_TRANSFERS(T, N) FOUR(TRANSFERS, T, N) TYPED_MOVES(T, N) ORDERS(REDUCES, T, N)
#define X_SUMS(T, N) SUMS(REDUCES, T, N) BOTH(SCANS, T, N)
#define X_BITS(T, N) BITS(REDUCES, T, N)
#define X_EXTENDED(T, N) FOUR(EXTENDED, T, N)
#define X_ARITHMETIC(T, N) FOUR(ARITHMETIC, T, N)
#define X_BITWISE(T, N) FOUR(BITWISE, T, N)
#define X_OLD_EXTENDED(T, N) BOTH(OLD_EXTENDED, T, N)
#define X_OLD_ARITHMETIC(T, N) BOTH(OLD_ARITHMETIC, T, N)
#define X_WAITS(T, N) BOTH(WAITS, T, N)
#define X_OLD_BITS(T, N) BITS(TO_ALL, T, N)
#define X_OLD_ORDERS(T, N) ORDERS(TO_ALL, T, N)
#define X_OLD_SUMS(T, N) SUMS(TO_ALL, T, N)

static void transfers(void) {
    RMA(X_TRANSFERS)
    UNITS(mem, 1, PLAIN, next) UNITS(mem, 1, PLAIN_CTX, n - 1 - next)
    SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128)
    shmem_putmem(NULL, NULL, 0, next);
    shmem_int_iget(NULL, NULL, 1, 1, 0, next);
}

static void atomics(void) {
    AMO(X_EXTENDED) FLOATS(X_EXTENDED) AMO(X_ARITHMETIC) BITWISE_AMO(X_BITWISE)
    AMO(X_OLD_EXTENDED) FLOATS(X_OLD_EXTENDED) AMO(X_OLD_ARITHMETIC)
}

static void collectives(void) {
    MOVES(char, BY_MEM, 1) MOVES(int32_t, BY_32, 0) MOVES(int64_t, BY_64, 0)
    RMA(X_SUMS) COMPLEXES(X_SUMS) INTEGERS(X_BITS)
    OLD_INTEGERS(X_OLD_BITS) OLD_INTEGERS(X_OLD_ORDERS) REALS(X_OLD_ORDERS)
    OLD_INTEGERS(X_OLD_SUMS) REALS(X_OLD_SUMS) COMPLEXES(X_OLD_SUMS)
    assert(!shmem_int_sum_reduce(WORLD, NULL, NULL, 0) && !shmem_collectmem(WORLD, NULL, NULL, 0));
    FRESH(long)
    if (me % 2 == 0) {
        int size = (n + 1) / 2;
        shmem_long_p(dest + 1, me, (me + 2) % (2 * size));
        shmem_barrier(0, 1, size, psync);
        assert(dest[1] == (me + 2 * size - 2) % (2 * size));
        shmem_long_sum_to_all(dest, source, 1, 0, 1, size, dest + 16, psync);
        assert(dest[0] == size * (10 * (size - 1) + 1));
        shmem_sync(0, 1, size, psync);
    }
    assert(!shmem_sync(WORLD) && !shmem_team_sync(SHMEM_TEAM_SHARED));
    shmem_sync_all();
}

static void signals_and_locks(void) {
    static long lock, count;
    FLAGS(X_WAITS)
    FRESH(long)
    shmem_putmem_signal(dest, source, 8, &signal_word, 9, SHMEM_SIGNAL_SET, next);
    assert(shmem_signal_wait_until(&signal_word, SHMEM_CMP_GT, 0) == 9 && *dest == FROM(before, 0));
    (shmem_wait)(dest, 0), (shmem_wait_until)(dest, SHMEM_CMP_GT, 0);
    settle();
    assert((shmem_swap)(dest + 1, 3, next) == 0);
    shmem_signal_set(&signal_word, 1, next), shmem_pe_quiet(&next, 1), settle();
    shmem_signal_add(&signal_word, 2, next), shmem_fence(), settle();
    assert(shmem_signal_fetch(&signal_word) == 3 && dest[1] == 3), settle();
    shmem_signal_set(ctx, &signal_word, 5, n - 1 - next), shmem_ctx_pe_quiet(ctx, &me, 1), settle();
    shmem_signal_add(ctx, &signal_word, 2, n - 1 - next), shmem_ctx_fence(ctx), settle();
    assert(shmem_signal_fetch(&signal_word) == 7);
    EACH(k, 20) {
        if (k % 2) shmem_set_lock(&lock);
        else while (shmem_test_lock(&lock)) {}
        shmem_p(&count, shmem_g(&count, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_quiet(), settle();
    assert(shmem_g(&count, 0) == 20 * n);
}

static void memory(void) {
    int local;
    assert(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_align(64, 0) && !shmem_realloc(0, 0));
    assert(!shmem_calloc(SIZE_MAX / 2, 4) && !shmem_malloc(SIZE_MAX));
    int *block = shmem_calloc(3, sizeof(int));
    assert(!block[0] && !block[2]);
    block[2] = me;
    assert(!shmem_realloc(block, SIZE_MAX / 2));
    block = shrealloc(shmem_realloc(block, 1 << 20), 12);
    assert(shmem_g(block + 2, next) == next && shmem_ptr(block, me) == block);
    int *theirs = shmem_ptr(block + 2, next);
    assert(theirs == shmem_team_ptr(WORLD, block + 2, next));
    assert(shmem_team_n_pes(SHMEM_TEAM_SHARED) < n || *theirs == next);
    assert(shmem_addr_accessible(block, next) && shmem_addr_accessible(&n, next));
    assert(!shmem_addr_accessible(&local, next) && !shmem_addr_accessible(block, n));
    assert(shmem_pe_accessible(n - 1) && !shmem_pe_accessible(n) && !shmem_pe_accessible(-1));
    assert(!shmem_realloc(block, 0));
    void *blocks[] = {shmem_align(4096, 1), shmemalign(256, 1), shmalloc(1),
                      shmem_malloc_with_hints(1, SHMEM_MALLOC_ATOMICS_REMOTE)};
    assert(!((size_t)blocks[0] % 4096) && !((size_t)blocks[1] % 256) && blocks[2] && blocks[3]);
    EACH(k, 3) shmem_free(blocks[k]);
    block = shmem_align(1 << 26, 8);
    shmem_p(block + 1, me, next), settle();
    assert(!((size_t)block % (1 << 26)) && block[1] == before);
    shmem_free(block);
    shfree(blocks[3]), shmem_free(NULL);
    shmem_clear_cache_inv(), shmem_set_cache_inv(), shmem_udcflush();
    shmem_clear_cache_line_inv(&n), shmem_set_cache_line_inv(&n), shmem_udcflush_line(&n);
}

static void teams(void) {
    shmem_team_t row, column, found;
    shmem_ctx_t own;
    shmem_team_config_t asked = {3}, got = {0};
    assert(!shmem_team_split_2d(WORLD, 2, &asked, SHMEM_TEAM_NUM_CONTEXTS, &row, NULL, 0, &column));
    assert(shmem_team_my_pe(row) == me % 2 && shmem_team_my_pe(column) == me / 2);
    assert(shmem_team_n_pes(column) == (n + 1 - me % 2) / 2);
    assert(!shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &got) && got.num_contexts == 3);
    assert(shmem_team_translate_pe(row, 0, WORLD) == me - me % 2);
    assert(shmem_team_translate_pe(WORLD, 1 - me % 2, column) == -1);
    assert(!shmem_team_create_ctx(row, 0, &own) && !shmem_ctx_get_team(own, &found) && found == row);
    shmem_team_destroy(row), shmem_team_destroy(column);
    assert(!shmem_team_split_strided(WORLD, 1, 0, 1, NULL, 0, &row));
    assert((row != SHMEM_TEAM_INVALID) == (me == 1) && shmem_team_my_pe(row) == (me == 1 ? 0 : -1));
    shmem_team_destroy(row);
    assert(shmem_team_split_strided(WORLD, 1, 1, n, NULL, 0, &row) && row == SHMEM_TEAM_INVALID);
    assert(shmem_team_create_ctx(row, 0, &own) && own == SHMEM_CTX_INVALID);
    assert(shmem_team_n_pes(row) == -1 && !shmem_team_ptr(row, &n, 0) && shmem_ctx_get_team(own, &found));
    shmem_ctx_quiet(own), shmem_ctx_destroy(own);
    assert(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &own) && own != SHMEM_CTX_DEFAULT);
    shmem_ctx_session_start(own, SHMEM_CTX_SESSION_BATCH, &(shmem_ctx_session_config_t){9},
                            SHMEM_CTX_SESSION_TOTAL_OPS);
    shmem_ctx_session_stop(own), shmem_ctx_destroy(own);
}

int main(void) {
    int flag, major, minor;
    char name[SHMEM_MAX_NAME_LEN];
    shmem_team_t backwards;
    shmem_query_initialized(&flag), assert(!flag);
    start_pes(0), start_pes(0), shmem_finalize();
    shmem_query_initialized(&flag), assert(!flag);
    assert(!shmem_init_thread(SHMEM_THREAD_FUNNELED, &flag) && flag >= SHMEM_THREAD_FUNNELED);
    shmem_query_thread(&major), assert(major == flag);
    shmem_init(), shmem_finalize(), shmem_pcontrol(1, "more");
    shmem_query_initialized(&flag), assert(flag);
    shmem_info_get_version(&major, &minor), shmem_info_get_name(name);
    assert(major == SHMEM_MAJOR_VERSION && minor == 6 && !strcmp(name, SHMEM_VENDOR_STRING));
    me = shmem_my_pe(), n = shmem_n_pes(), next = (me + 1) % n, before = (me + n - 1) % n;
    if (me != _my_pe() || n != _num_pes()) shmem_global_exit(1);
    first = shmem_malloc(1024), second = shmem_malloc(1024);
    shmem_team_split_strided(WORLD, n - 1, -1, n, NULL, 0, &backwards);
    shmem_team_create_ctx(backwards, 0, &ctx);
    transfers(), atomics(), collectives(), signals_and_locks(), memory(), teams();
    shmem_finalize();
    printf("PE %d is done\n", me);
}
