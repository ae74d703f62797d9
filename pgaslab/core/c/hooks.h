/* What `hooks.c` calls in the core. A `caller` is the address that the user's call returns to. */
#include <stddef.h>
#include <stdint.h>

enum { CPU_LOAD, CPU_STORE, CPU_UPDATE, CPU_FAILED_SWAP };

typedef struct {
    void (*access)(const void *address, size_t nbytes, int writes, void *caller);
    /* Gives 1 if the atomic is to be checked, and then `end_atomic` must follow. */
    int (*begin_atomic)(const void *address, size_t nbytes, int writes, int order, void *caller);
    void (*end_atomic)(const void *address, size_t nbytes, int how, int order, uint64_t old, void *caller);
    void (*fence)(int order, void *caller);
    /* A routine is given `address`, and nobody knows what it does there. */
    void (*unseen)(const void *address, const char *routine, void *caller);
    /* With NULL, the sleep is over. */
    void (*sleep)(void *caller);
} Hooks;
