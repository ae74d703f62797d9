/* What differs between CPUs and kernels: atomics, the clock, and sleeping. */
#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/futex.h>
#include <sys/syscall.h>
#endif
#ifdef __x86_64__
#include <cpuid.h>
#include <x86intrin.h>
#endif

#include "per_thread.h"

/* A narrow word is kept in the first bytes of a uint64_t. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "pgaslab needs a little-endian CPU");

#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define exchange_word(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
#define add_word(p, v) __atomic_fetch_add(p, v, __ATOMIC_SEQ_CST)
#define or_word(p, v) __atomic_fetch_or(p, v, __ATOMIC_RELAXED)
#define release_fence() __atomic_thread_fence(__ATOMIC_RELEASE)
#ifdef __x86_64__
/* The compiler would lock the word at the top of the stack, which a return must then wait for. */
#define full_fence() __asm__ volatile("lock addl $0, -64(%%rsp)" ::: "memory", "cc")
#else
#define full_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif
#define compiler_barrier() __asm__ volatile("" ::: "memory")
#define bit_length(v) ((v) ? 64 - __builtin_clzll(v) : 0)
#define rarely(c) __builtin_expect(!!(c), 0)

/* While a thread is in a routine that C called: the address that the routine returns to. */
static PER_THREAD void *c_caller;
#define set_caller(address) (c_caller = (address))

static inline uint64_t nanoseconds(void) {
    struct timespec now;
#ifdef __APPLE__
    /* There CLOCK_MONOTONIC counts whole microseconds, which is longer than most operations. */
    clock_gettime(CLOCK_UPTIME_RAW, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (uint64_t)now.tv_sec * 1000000000u + now.tv_nsec;
}

/* Ticks run at one rate on all cores of a host. Readers find that rate from the wall clock. */
static int steady_counter;

static void choose_clock(void) {
#ifdef __x86_64__
    unsigned a, b, c, d;
    steady_counter = __get_cpuid(0x80000007, &a, &b, &c, &d) && (d >> 8 & 1);
#endif
}

/* Always inline: across a call, a traced put would have to spill and reload all that it holds. */
static inline __attribute__((always_inline)) uint64_t tick(void) {
#ifdef __x86_64__
    if (__builtin_expect(steady_counter, 1)) return __rdtsc();
#endif
    return nanoseconds();
}

static inline void cpu_relax(void) {
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Start fetching a cache line in order to write it. Processors without the hint ignore it. */
static inline void prefetch_for_write(void *line) {
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" ::"m"(*(char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Sleep while `*word == seen`, for at most `ns`. The portable form hears no wake-up. */
static void futex_wait(uint32_t *word, uint32_t seen, uint64_t ns, int portable) {
    struct timespec limit = {ns / 1000000000u, ns % 1000000000u};
#ifdef __linux__
    if (!portable) {
        syscall(SYS_futex, word, FUTEX_WAIT, seen, &limit, NULL, 0);
        return;
    }
#endif
    nanosleep(&limit, NULL);
}

static void futex_wake(uint32_t *word) {
#ifdef __linux__
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
#endif
}

#define DEFINE_UPDATE(T)                                                                           \
    static inline T update_##T(int how, T *p, T value, T condition) {                              \
        switch (how) {                                                                             \
        case WORD_OP_LOAD: return __atomic_load_n(p, __ATOMIC_SEQ_CST);                            \
        case WORD_OP_SWAP: return __atomic_exchange_n(p, value, __ATOMIC_SEQ_CST);                 \
        case WORD_OP_ADD: return __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST);                   \
        case WORD_OP_AND: return __atomic_fetch_and(p, value, __ATOMIC_SEQ_CST);                   \
        case WORD_OP_OR: return __atomic_fetch_or(p, value, __ATOMIC_SEQ_CST);                     \
        case WORD_OP_XOR: return __atomic_fetch_xor(p, value, __ATOMIC_SEQ_CST);                   \
        case WORD_OP_COMPARE_SWAP:                                                                 \
            __atomic_compare_exchange_n(p, &condition, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);\
            return condition;                                                                      \
        }                                                                                          \
        T old = __atomic_load_n(p, __ATOMIC_RELAXED);                                              \
        while (!__atomic_compare_exchange_n(p, &old, (old & ~condition) | (value & condition), 1,  \
                                            __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {}                \
        return old;                                                                                \
    }
DEFINE_UPDATE(uint16_t)
DEFINE_UPDATE(uint32_t)
DEFINE_UPDATE(uint64_t)

/* Update a word atomically and return its old bits. A masked swap's `condition` is its mask. */
static inline uint64_t update_word(int how, void *p, int width, uint64_t value, uint64_t condition) {
    if (width == 8) return update_uint64_t(how, p, value, condition);
    if (width == 4) return update_uint32_t(how, p, value, condition);
    return update_uint16_t(how, p, value, condition);
}
