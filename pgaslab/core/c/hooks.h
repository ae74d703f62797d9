/* What `hooks.c` calls in the core. A `caller` is the address that the user's call returns to. */
#include <stddef.h>
#include <stdint.h>

enum { CPU_LOAD, CPU_STORE, CPU_UPDATE, CPU_FAILED_SWAP };

/* What a routine is said to be given, if it follows pointers that lie in memory. No argument is this. */
#define ANY_ADDRESS ((const void *)UINT64_C(0x8badadd2e55e5000))

typedef struct {
    void (*access)(const void *address, size_t nbytes, int writes, void *caller);
    /* Gives 1 if the atomic is to be checked, and then `end_atomic` must follow. */
    int (*begin_atomic)(const void *address, size_t nbytes, int writes, int order, void *caller);
    void (*end_atomic)(const void *address, size_t nbytes, int how, int order, uint64_t old, void *caller);
    void (*fence)(int order, void *caller);
    /* A routine is given `address`, and nobody knows what it does there. If that is `guessed`, it
       may be only what an earlier call has left in a register. */
    void (*unseen)(const void *address, const char *routine, int guessed, void *caller);
    /* With NULL, the sleep is over. */
    void (*sleep)(void *caller);
} Hooks;
