/* A thread's own variable, which a signal's handler may read. By default glibc finds it with a call
   that may allocate, and that waits for ever if the signal came inside `malloc`. */
#include <limits.h>

#ifdef __GLIBC__
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define PER_THREAD _Thread_local
#endif
