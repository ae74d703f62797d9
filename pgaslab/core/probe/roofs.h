/* The loops of a roofline, compiled once for each width of vector that the CPU may have. */
#include <stddef.h>

enum { COPY, SCALE, ADD, TRIAD, UPDATE };

/* Each chain of multiply-adds waits only for itself. There are enough to fill the pipelines, and
   few enough to stay in registers. `volatile` hides their start, lest the compiler merge them. */
#define DEFINE_LOOPS(name, features, bytes, chains)                                               \
    features static void stream_##name(int loop, size_t n, double *restrict a,                    \
                                       const double *restrict b, const double *restrict c,        \
                                       double scalar) {                                           \
        if (loop == COPY) for (size_t i = 0; i < n; i++) a[i] = b[i];                             \
        if (loop == SCALE) for (size_t i = 0; i < n; i++) a[i] = scalar * b[i];                   \
        if (loop == ADD) for (size_t i = 0; i < n; i++) a[i] = b[i] + c[i];                       \
        if (loop == TRIAD) for (size_t i = 0; i < n; i++) a[i] = b[i] + scalar * c[i];            \
        if (loop == UPDATE) for (size_t i = 0; i < n; i++) a[i] += scalar * b[i];                 \
    }                                                                                             \
    features static double multiply_adds_##name(long steps, double factor, double term) {         \
        typedef double vector __attribute__((vector_size(bytes)));                                \
        volatile vector zero = {0};                                                               \
        volatile double hidden[2] = {factor, term};                                               \
        vector x[chains], times = zero + hidden[0], plus = zero + hidden[1], total = zero;        \
        _Pragma("GCC unroll 32") for (int k = 0; k < chains; k++) x[k] = zero;                    \
        for (long step = 0; step < steps; step++) {                                               \
            _Pragma("GCC unroll 32") for (int k = 0; k < chains; k++) x[k] = x[k] * times + plus; \
        }                                                                                         \
        _Pragma("GCC unroll 32") for (int k = 0; k < chains; k++) total += x[k];                  \
        double sum = 0;                                                                           \
        for (int lane = 0; lane < bytes / 8; lane++) sum += total[lane];                          \
        return sum;                                                                               \
    }

#ifdef __x86_64__
DEFINE_LOOPS(plain, , 16, 14)
DEFINE_LOOPS(avx2, __attribute__((target("avx2,fma"))), 32, 12)
DEFINE_LOOPS(avx512, __attribute__((target("avx512f"))), 64, 16)
#define WIDEST(plain, avx2, avx512)                                                   \
    (__builtin_cpu_supports("avx512f")                                 ? avx512       \
     : __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? avx2 : plain)
#else
DEFINE_LOOPS(plain, , 16, 24)
#define WIDEST(plain, avx2, avx512) plain
#endif

#define run_stream WIDEST(stream_plain, stream_avx2, stream_avx512)
#define run_multiply_adds WIDEST(multiply_adds_plain, multiply_adds_avx2, multiply_adds_avx512)
#define widest_vectors() WIDEST("128-bit vectors", "AVX2", "AVX-512")
