/* How long the PE's main thread has been ready to run and has had no core. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static int schedule_file = -1;
static clockid_t main_clock = CLOCK_THREAD_CPUTIME_ID;

static void watch_stalls(void) {
    schedule_file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
#ifdef __linux__
    pthread_getcpuclockid(pthread_self(), &main_clock);
#endif
}

static uint64_t running_nanoseconds(void) {
    struct timespec used = {0, 0};
    clock_gettime(main_clock, &used);
    return (uint64_t)used.tv_sec * 1000000000u + used.tv_nsec;
}

/* Without the scheduler's own figure, all time off a core counts if the PEs outnumber the cores. */
static uint64_t stalled_nanoseconds(int oversubscribed) {
    char text[80] = {0};
    if (schedule_file >= 0) {
        char *delay = pread(schedule_file, text, sizeof text - 1, 0) > 0 ? strchr(text, ' ') : NULL;
        return delay ? strtoull(delay, NULL, 10) : 0;
    }
    return oversubscribed ? nanoseconds() - running_nanoseconds() : 0;
}

/* A count that rises only while that thread sleeps or waits for the GIL. */
static int64_t idle_nanoseconds(void) {
    return schedule_file < 0 ? 0 : nanoseconds() - running_nanoseconds() - stalled_nanoseconds(0);
}
