/* Where a thread is in its Python code, as another thread sees it without the GIL. */
#include <Python.h>

typedef struct {
    uintptr_t code; /* an address, at which there may be no code object any more */
    intptr_t offset;
} StackEntry;

/* Call this on the thread that is to be looked at. */
void watch_stack(void);
/* List that thread's frames from the innermost outwards, and give their number. */
int read_stack(StackEntry* entries, int most);
