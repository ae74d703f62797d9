/* The progress thread. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#ifdef __linux__
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

/* Signals are for the thread that runs the user's code, so the new one blocks them. */
static int start_thread(pthread_t *thread, void *(*body)(void *)) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, body, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* Ask for short sleeps to be short, and for a short time slice: from Linux 6.12, that lets a
   waking thread in ahead of one that computes. Neither needs a privilege, and either may fail. */
static void wake_promptly(void) {
#ifdef __linux__
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } wish = {sizeof wish, sched_getscheduler(0), 0, getpriority(PRIO_PROCESS, 0), 0, 100000, 0, 0};
    syscall(SYS_sched_setattr, 0, &wish, 0);
    prctl(PR_SET_TIMERSLACK, 1000);
    prctl(PR_SET_NAME, "pgas-progress");
#endif
}
