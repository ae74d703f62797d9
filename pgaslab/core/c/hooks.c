/* What code that is compiled with -fsanitize=thread calls before each load and store, and in place
   of each atomic. The sanitizer's own library is never linked. */
#include "hooks.h"

#pragma GCC visibility push(default)

Hooks pgaslab_hooks;

#define CALLER __builtin_return_address(0)
#define ACCESS(name, nbytes, writes) \
    void __tsan_##name(void *at) { pgaslab_hooks.access(at, nbytes, writes, CALLER); }
#define ACCESSES(n)                                                       \
    ACCESS(read##n, n, 0) ACCESS(unaligned_read##n, n, 0) ACCESS(write##n, n, 1) \
    ACCESS(unaligned_write##n, n, 1)

ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ACCESS(vptr_read, sizeof(void *), 0) ACCESS(vptr_update, sizeof(void *), 1)
void __tsan_read_range(void *at, size_t n) { pgaslab_hooks.access(at, n, 0, CALLER); }
void __tsan_write_range(void *at, size_t n) { pgaslab_hooks.access(at, n, 1, CALLER); }

/* These only make clang give hooks to the stack's arrays: see `dwarf/flags.py`. */
#define COVERED(n) void __sanitizer_cov_load##n(void *at) {} void __sanitizer_cov_store##n(void *at) {}
COVERED(1) COVERED(2) COVERED(4) COVERED(8) COVERED(16)

void __tsan_init(void) {}
void __tsan_func_entry(void *caller) {}
void __tsan_func_exit(void) {}
void __tsan_ignore_thread_begin(void) {}
void __tsan_ignore_thread_end(void) {}
void __tsan_atomic_signal_fence(int order) {}

#define SC __ATOMIC_SEQ_CST

void __tsan_atomic_thread_fence(int order) {
    __atomic_thread_fence(SC);
    pgaslab_hooks.fence(order, CALLER);
}

/* `operation` leaves what the word held in `old`. */
#define CHECKED(writes, operation, how, then_order)                               \
    int checked = pgaslab_hooks.begin_atomic(at, sizeof *at, writes, order, CALLER); \
    operation;                                                                    \
    if (checked) pgaslab_hooks.end_atomic(at, sizeof *at, how, then_order, old, CALLER)

#define UPDATE(bits, T, name, builtin, how)                          \
    T __tsan_atomic##bits##_##name(T *at, T value, int order) {      \
        CHECKED(1, T old = builtin(at, value, SC), how, order);      \
        return old;                                                  \
    }

#define COMPARE_SWAP(expected)                                                      \
    __typeof__(value) old = expected;                                               \
    CHECKED(1, int swapped = __atomic_compare_exchange_n(at, &old, value, 0, SC, SC), \
            swapped ? CPU_UPDATE : CPU_FAILED_SWAP, swapped ? order : failed)

#define COMPARE_EXCHANGE(bits, T, name)                                                   \
    int __tsan_atomic##bits##_##name(T *at, T *expected, T value, int order, int failed) { \
        COMPARE_SWAP(*expected);                                                          \
        if (!swapped) *expected = old;                                                    \
        return swapped;                                                                   \
    }

#define ATOMICS(bits, T)                                                                         \
    T __tsan_atomic##bits##_load(T *at, int order) {                                             \
        CHECKED(0, T old = __atomic_load_n(at, SC), CPU_LOAD, order);                            \
        return old;                                                                              \
    }                                                                                            \
    T __tsan_atomic##bits##_compare_exchange_val(T *at, T expected, T value, int order, int failed) { \
        COMPARE_SWAP(expected);                                                                  \
        return old;                                                                              \
    }                                                                                            \
    COMPARE_EXCHANGE(bits, T, compare_exchange_strong)                                           \
    COMPARE_EXCHANGE(bits, T, compare_exchange_weak)                                             \
    UPDATE(bits, T, store, __atomic_exchange_n, CPU_STORE)                                       \
    UPDATE(bits, T, exchange, __atomic_exchange_n, CPU_UPDATE)                                   \
    UPDATE(bits, T, fetch_add, __atomic_fetch_add, CPU_UPDATE)                                   \
    UPDATE(bits, T, fetch_sub, __atomic_fetch_sub, CPU_UPDATE)                                   \
    UPDATE(bits, T, fetch_and, __atomic_fetch_and, CPU_UPDATE)                                   \
    UPDATE(bits, T, fetch_or, __atomic_fetch_or, CPU_UPDATE)                                     \
    UPDATE(bits, T, fetch_xor, __atomic_fetch_xor, CPU_UPDATE)                                   \
    UPDATE(bits, T, fetch_nand, __atomic_fetch_nand, CPU_UPDATE)

ATOMICS(8, uint8_t) ATOMICS(16, uint16_t) ATOMICS(32, uint32_t) ATOMICS(64, uint64_t)
