/* What a C program takes for its own process, which it shares with a PE that outlives it.
 *
 * As a program is loaded, the routines here take the C library's place in its table of imports
 * (c/process.py). So only its own calls come here, and those of Python do not.
 */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
/* What stands in for the routine `name`: in all C code, or only in a program with a `main`. */
#define ENDING(name) pgaslab_ending_##name
#define RESOURCE(name) pgaslab_resource_##name
#define CALLER __builtin_return_address(0)

/* Of libpgaslab_shmem. They leave the C code, and raise an exception in the Python that called it. */
_Noreturn void pgaslab_exit(int status, void *return_address);
_Noreturn void pgaslab_abort(const char *message, void *return_address);

/* life.c. It ends the program if `block`, which is given to the C library's `routine`, is symmetric. */
void refuse_symmetric(const void *block, const char *routine, void *caller);

/* resources.c */
void track_resources(bool on);
