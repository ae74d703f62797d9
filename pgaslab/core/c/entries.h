/* The seam between the library that C programs link to and the core. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* What one of the library's routines is. It moves elements of `width` bytes and NumPy's `kind`. */
typedef struct {
    const char *name;
    int op, detail, width;
    char kind;
} Routine;

/* A routine's `detail`. That of a reduction is its `records.Operator`. */
enum {
    /* Of a transfer or an atomic: its local side is a parameter or the result, and no buffer. */
    BY_VALUE = 1,
    /* Of a quiet. */
    SOME_PES = 1,
    /* Of a wait or a test. The modes are those of `flags.pxi`. */
    FOR_ALL = 0, FOR_ANY, FOR_SOME, MODE_BITS = 3, VECTOR = 4, GIVES_VALUE = 8,
    /* Of a query. */
    ASK_MY_PE = 0, ASK_N_PES, ASK_TRANSLATE, ASK_PE_ACCESSIBLE, ASK_ACCESSIBLE, ASK_PTR,
    /* Of a routine in Python: it needs no `shmem_init`. */
    AT_ANY_TIME = 1,
};

/* Who takes part in a collective: a team, or else an active set. */
typedef struct {
    void *team;
    int is_active_set, start, log_stride, size;
    long *psync;
    void *pwrk;
} Members;

/* An entry gives -1 with an exception set, and the routine must then `leave`. */
#define ENTRY(name, ...) int (*name)(const Routine *routine, void *caller, __VA_ARGS__)
typedef struct {
    ENTRY(put, void *ctx, void *dest, const void *source, size_t nelems, int pe);
    ENTRY(get, void *ctx, void *dest, const void *source, size_t nelems, int pe);
    ENTRY(strided, void *ctx, void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst,
          size_t bsize, size_t nblocks, int pe);
    ENTRY(put_signal, void *ctx, void *dest, const void *source, size_t nelems, void *sig_addr,
          uint64_t signal, int sig_op, int pe);
    ENTRY(atomic, void *ctx, const void *dest, uint64_t operand, uint64_t condition, void *old,
          int pe);
    ENTRY(signal_fetch, const void *sig_addr, int64_t *result);
    ENTRY(flags, void *ivars, size_t nelems, size_t *indices, const int *status, int cmp,
          const void *values, int64_t *result);
    ENTRY(lock, void *lock, int64_t *result);
    ENTRY(barrier, const Members *members);
    ENTRY(collective, const Members *members, void *dest, const void *source, ptrdiff_t dst,
          ptrdiff_t sst, size_t nelems, int root);
    ENTRY(query, void *team, int pe, const void *other, int64_t *result);
    ENTRY(in_python, const int64_t *arguments, int count, int64_t *result);
    void (*leave)(const Routine *routine);
    /* These two leave by themselves, so that a routine can jump to them. */
    void (*put_word)(const Routine *routine, void *caller, void *dest, const void *source,
                     size_t pe);
    void (*order)(const Routine *routine, void *caller, void *ctx, const int *pes, size_t npes);
} Entries;
#undef ENTRY
