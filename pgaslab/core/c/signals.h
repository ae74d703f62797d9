/* The two signals that find where a C program is: a tick of its CPU time, and a crash. */
#ifdef __linux__
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#ifdef __x86_64__
#define INSTRUCTION(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RIP])
#define STACK_POINTER(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RSP])
#define JUMPED_FROM(context) (*(uintptr_t *)STACK_POINTER(context))
#else
#define INSTRUCTION(context) ((uintptr_t)(context)->uc_mcontext.pc)
#define STACK_POINTER(context) ((uintptr_t)(context)->uc_mcontext.sp)
#define JUMPED_FROM(context) ((uintptr_t)(context)->uc_mcontext.regs[30])
#endif
#define TICK_SIGNAL (SIGRTMAX - 3)

static int crash_log = STDERR_FILENO;
static struct sigaction outer_handlers[NSIG];
static timer_t ticker;
static pid_t own_process;

#define set_crash_log(fd) (crash_log = (fd))

static void on_tick(int number, siginfo_t *info, void *context) {
    int error = errno;
    uintptr_t at = c_caller ? (uintptr_t)c_caller - 1 : INSTRUCTION((ucontext_t *)context);
    if (c_sample.running) {
        if (!line_at(at, NULL)) at = c_sample.may_unwind ? user_instruction(at) : 0;
        if (at) c_sample.latest = at;
        c_sample.fresh = at && !c_sample.waiting;
    }
    errno = error;
}

static const char *cause_of(int number, siginfo_t *info, ucontext_t *context) {
    uintptr_t address = (uintptr_t)info->si_addr;
    if (info->si_code <= 0 || info->si_code == SI_KERNEL) return "";
    if (number == SIGFPE) return info->si_code == FPE_INTDIV ? "division" : "";
    if (number != SIGSEGV) return "";
    if (address < 1 << 16) return "null";
    if (address - STACK_POINTER(context) + (1 << 12) < 1 << 17) return "stack";
    return info->si_code == SEGV_ACCERR ? "protected" : "unmapped";
}

/* A wild pointer may have damaged the PE before it faulted. These causes give no reason to think so. */
static int spares_the_pe(const char *cause) {
    return !strcmp(cause, "null") || !strcmp(cause, "stack") || !strcmp(cause, "division");
}

/* Leaves the program if that is safe. Otherwise it logs the line as `faulthandler` logs Python's,
   and hands the signal on to that. */
static void on_crash(int number, siginfo_t *info, void *raw) {
    ucontext_t *context = raw;
    struct sigaction *outer = &outer_handlers[number];
    uintptr_t at = INSTRUCTION(context);
    int is_jump = number == SIGSEGV && (uintptr_t)info->si_addr == at && info->si_code > 0;
    const char *file = "", *cause = cause_of(number, info, context);
    char text[FILE_NAME_BYTES + 64];
    /* A child's line would be taken for that of the PE's next crash. */
    if (getpid() != own_process) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    /* A thread has come back to a program that has ended. */
    if (is_jump && info->si_code == SEGV_ACCERR) stop_thread((char *)at, 1);
    if (c_caller) at = (uintptr_t)c_caller - 1;
    else if (is_jump) at = JUMPED_FROM(context) - 1;
    if (!c_caller && spares_the_pe(cause) && can_leave()) {
        pthread_sigmask(SIG_SETMASK, &context->uc_sigmask, NULL);
        fail_for_crash((char *)at, (char *)user_instruction(at), number, cause);
    }
    fflush_unlocked(stdout);
    unsigned line = line_at(user_instruction(at), &file);
    int length = snprintf(text, sizeof text, "  File \"%s\", line %u in C: %s\n", file, line, cause);
    if (line) (void)!write(crash_log, text, length);
    if (outer->sa_flags & SA_SIGINFO) {
        outer->sa_sigaction(number, info, raw);
    } else {
        sigaction(number, outer, NULL);
        raise(number);
    }
}

/* Call it once, on the thread that runs the user's code. */
static int handle_signals(void) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    static char spare_stack[1 << 17];
    uintptr_t unused;
    own_process = getpid();
    /* The first look at the stack loads the unwinder, which a handler cannot do. */
    user_calls(&unused, 1);
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t k = 0; k < sizeof crashes / sizeof *crashes; k++)
        sigaction(crashes[k], &action, &outer_handlers[crashes[k]]);
    action.sa_sigaction = on_tick;
    action.sa_flags |= SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(TICK_SIGNAL, &action, NULL);
    /* A clock of CPU time stands still while the program sleeps, so it cuts no sleep short. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
    event._sigev_un._tid = syscall(SYS_gettid);
    return timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &ticker);
}

static void tick_every(long ns) { timer_settime(ticker, 0, &(struct itimerspec){{0, ns}, {0, ns}}, NULL); }
#else
#define set_crash_log(fd)
#define handle_signals() 0
#define tick_every(ns)
#endif
