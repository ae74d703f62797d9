/* The copy routines. None but memmove may be given ranges that overlap. */
#include <stdint.h>
#include <string.h>

enum { COPY_AUTO, COPY_MEMCPY, COPY_MOVSB, COPY_SSE2, COPY_AVX2, COPY_AVX512, COPY_ROUTINES };

#ifdef __x86_64__
#include <immintrin.h>

/* Non-temporal stores bypass the cache, so they never read the target's lines first. Four pages
   advance side by side, which keeps more of the memory's banks busy than one would. They are not
   ordered with later stores until the closing fence. */
#define DEFINE_STREAM(name, feature, vector, load, store)                                   \
    __attribute__((target(feature))) static void name(char *to, const char *from, size_t n) { \
        size_t head = -(uintptr_t)to & 63, at;                                              \
        if (head > n) head = n;                                                             \
        memcpy(to, from, head);                                                             \
        for (at = head; at + 16384 <= n; at += 16384)                                       \
            for (size_t line = at; line < at + 4096; line += 128)                           \
                for (size_t page = line; page < line + 16384; page += 4096)                 \
                    for (size_t k = page; k < page + 128; k += sizeof(vector))              \
                        store((vector *)(to + k), load((const vector *)(from + k)));        \
        for (; at + sizeof(vector) <= n; at += sizeof(vector))                              \
            store((vector *)(to + at), load((const vector *)(from + at)));                  \
        memcpy(to + at, from + at, n - at);                                                 \
        _mm_sfence();                                                                       \
    }
DEFINE_STREAM(stream_sse2, "sse2", __m128i, _mm_loadu_si128, _mm_stream_si128)
DEFINE_STREAM(stream_avx2, "avx2", __m256i, _mm256_loadu_si256, _mm256_stream_si256)
DEFINE_STREAM(stream_avx512, "avx512f", __m512i, _mm512_loadu_si512, _mm512_stream_si512)
#endif

static int has_routine(int routine) {
#ifdef __x86_64__
    if (routine == COPY_AVX512) return __builtin_cpu_supports("avx512f") != 0;
    if (routine == COPY_AVX2) return __builtin_cpu_supports("avx2") != 0;
    return 1;
#else
    return routine <= COPY_MEMCPY;
#endif
}

static inline void copy_with(int routine, char *to, const char *from, size_t n) {
    switch (routine) {
#ifdef __x86_64__
    case COPY_MOVSB: __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n)::"memory"); return;
    case COPY_SSE2: stream_sse2(to, from, n); return;
    case COPY_AVX2: stream_avx2(to, from, n); return;
    case COPY_AVX512: stream_avx512(to, from, n); return;
#endif
    default: memcpy(to, from, n);
    }
}

/* A word moves in one store, so that a PE waiting on it never sees half of it. */
static inline __attribute__((always_inline))
void copy_small(char *to, const char *from, size_t n) {
    if (n == 8) memmove(to, from, 8);
    else if (n == 4) memmove(to, from, 4);
    else memmove(to, from, n);
}
