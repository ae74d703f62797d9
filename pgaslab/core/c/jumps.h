/* Into a program's code, and out of it again from any depth: by a call, or from a signal. */
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#ifdef __linux__
#include <sys/prctl.h>
#include <ucontext.h>
#endif

#include "per_thread.h"

/* A thread inherits its name, which so marks every thread that a program starts. */
#define C_THREAD_NAME "pgaslab-c"
#define STOP_SIGNAL SIGURG

/* An overrun of the program's arrays on the stack comes to `self` first, and Python's frames later. */
typedef struct {
    void *self;
    sigjmp_buf registers;
} WayOut;

/* Where this thread came in from Python, or NULL if the program started it. */
static PER_THREAD WayOut *way_out;
/* How often the stop signal has cut a sleep of this thread short. */
static PER_THREAD int interruptions;
/* Why this thread has just taken the way out, if it crashed. */
typedef struct {
    int number;
    const char *cause;
} Crash;
static PER_THREAD Crash last_crash;
/* Whether this thread has a Python thread state that lasts, and so can hold an exception. */
static PER_THREAD int is_adopted;

static inline size_t this_thread(void) {
#if defined(__linux__) && defined(__x86_64__)
    size_t self;
    __asm__("mov %%fs:0, %0" : "=r"(self));
    return self;
#else
    return (size_t)pthread_self();
#endif
}

typedef int64_t (*CFunction)(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t);

/* Give 0 if the function returned, and 1 if it was left by `jump_out`. */
static int call_function(size_t address, const int64_t *words, int64_t *result) {
    WayOut here = {&here}, *outer = way_out;
#ifdef __linux__
    char name[16];
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, C_THREAD_NAME);
#endif
    volatile int jumped = 1;
    if (!sigsetjmp(here.registers, 0)) {
        way_out = &here, interruptions = 0;
        *result = ((CFunction)address)(words[0], words[1], words[2], words[3], words[4], words[5]);
        jumped = 0;
    }
    way_out = outer;
#ifdef __linux__
    prctl(PR_SET_NAME, name);
#endif
    return jumped;
}

static int has_c_thread_name(void) {
    char name[16] = "";
#ifdef __linux__
    prctl(PR_GET_NAME, name);
#endif
    return !strcmp(name, C_THREAD_NAME);
}

static void jump_out(void) { siglongjmp(way_out->registers, 1); }

static pthread_key_t adopted_state;

static void drop_thread_state(void *state) {
    /* As in one of the library's routines: a thread must not be stopped while it awaits the GIL. */
    set_caller(state);
    PyEval_RestoreThread(state);
    PyThreadState_Clear(state);
    PyThreadState_DeleteCurrent();
    is_adopted = 0;
}

static void adopt_thread(void) {
    if (!PyGILState_GetThisThreadState()) {
        PyGILState_Ensure();
        pthread_setspecific(adopted_state, PyEval_SaveThread());
    }
    is_adopted = 1;
}

/* End one of the program's threads. `pthread_exit` would unwind, which C++ may answer by aborting. */
static void end_thread(void) {
    void *state = pthread_getspecific(adopted_state);
    if (state) drop_thread_state(state);
#ifdef __linux__
    syscall(SYS_exit, 0);
#endif
    pthread_exit(NULL);
}

/* A thread cannot be stopped just anywhere: inside a library it may hold a lock. It can be where it
   sleeps in a system call, which a signal ends. And it can be in the program's own code, which is
   therefore made to fault. Either way `stop_thread` is called, and need not return. */
static void (*stop_thread)(char *at, int faulted);
/* The same for a crash of the instruction `at`, which is to be blamed on the one at `blamed`. */
static void (*fail_for_crash)(char *at, char *blamed, int number, const char *cause);
static struct sigaction outer_fault_handler;

/* Tell whether this thread runs C code and can still leave it. */
static int can_leave(void) { return way_out ? way_out->self == way_out : has_c_thread_name(); }

static void handle_signal(int number, siginfo_t *info, void *context) {
    char *at = NULL;
    int slept = 0;
#if defined(__linux__) && defined(__x86_64__)
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    at = (char *)registers[REG_RIP];
    slept = number == STOP_SIGNAL && registers[REG_RAX] == -EINTR && !memcmp(at - 2, "\x0f\x05", 2);
#elif defined(__linux__) && defined(__aarch64__)
    mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
    at = (char *)registers->pc;
    slept = number == STOP_SIGNAL && (int64_t)registers->regs[0] == -EINTR &&
            ((uint32_t *)at)[-1] == 0xd4000001;
#endif
    /* Most calls now return to the program, and `printf` first unlocks its stream. Waits sleep on. */
    if (slept && has_c_thread_name() && ++interruptions > 2) stop_thread(at, 0);
    if (number != SIGSEGV) return;
    if (info->si_addr == at) stop_thread(at, 1);
    /* A true crash. It happens again, for the handler that was there before. */
    sigaction(SIGSEGV, &outer_fault_handler, NULL);
}

/* The handler may never return, so its signal must not be blocked while it runs. */
static const struct sigaction stopping = {.sa_sigaction = handle_signal,
                                          .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};

static void catch_faults(int catching) {
    if (catching) sigaction(SIGSEGV, &stopping, &outer_fault_handler);
    else sigaction(SIGSEGV, &outer_fault_handler, NULL);
}

static void allow_execution(char *start, size_t nbytes, int allowed) {
    size_t before = (uintptr_t)start % sysconf(_SC_PAGESIZE);
    mprotect(start - before, before + nbytes, PROT_READ | (allowed ? PROT_EXEC : 0));
}

static void prepare_jumps(void (*stop)(char *, int), void (*fail)(char *, char *, int, const char *)) {
    stop_thread = stop, fail_for_crash = fail;
    sigaction(STOP_SIGNAL, &stopping, NULL);
    pthread_key_create(&adopted_state, drop_thread_state);
}

static void send_stop_signal(int thread) {
#ifdef __linux__
    syscall(SYS_tgkill, getpid(), thread, STOP_SIGNAL);
#endif
}

#ifndef SYS_futex
#define SYS_futex -1
#endif
