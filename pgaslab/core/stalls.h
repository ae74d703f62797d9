/* How long the PE's main thread has been ready to run and has had no core. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static int schedule_file = -1;

static void watch_stalls(void) {
    schedule_file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
}

/* Without the scheduler's own figure, all time off a core counts if the PEs outnumber the cores. */
static uint64_t stalled_nanoseconds(int crowded) {
    char text[80] = {0};
    struct timespec used;
    if (schedule_file >= 0) {
        char *delay = pread(schedule_file, text, sizeof text - 1, 0) > 0 ? strchr(text, ' ') : NULL;
        return delay ? strtoull(delay, NULL, 10) : 0;
    }
    if (!crowded || clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used)) return 0;
    return nanoseconds() - ((uint64_t)used.tv_sec * 1000000000u + used.tv_nsec);
}
