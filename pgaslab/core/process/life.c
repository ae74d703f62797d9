/* A program's start, and the ways in which it ends without ending its PE. */
#include "process.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

typedef void (*Constructor)(int, char **, char **);

/* `_Program` in c/process.py. */
typedef struct {
    int (*main)(int, char **, char **);
    Constructor *constructors;
    size_t constructor_count;
    void (**destructors)(void);
    size_t destructor_count;
    char *globals;
    size_t global_bytes;
    char *heaps;
    size_t heap_bytes;
} Program;

typedef struct Handler {
    void (*function)(void *);
    void *argument;
    struct Handler *next;
} Handler;

static Program running;
static pthread_t main_thread;
static Handler *exit_handlers;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_child;

EXPORTED void pgaslab_construct(const Program *program, int argc, char **argv) {
    for (size_t k = 0; k < program->constructor_count; k++) program->constructors[k](argc, argv, environ);
}

/* `atexit` and C++'s static objects come here. */
EXPORTED int RESOURCE(__cxa_atexit)(void (*function)(void *), void *argument, void *object) {
    Handler *handler = malloc(sizeof *handler);
    if (!handler) return -1;
    pthread_mutex_lock(&lock);
    *handler = (Handler){function, argument, exit_handlers};
    exit_handlers = handler;
    pthread_mutex_unlock(&lock);
    return 0;
}

static bool take_handler(Handler *next) {
    pthread_mutex_lock(&lock);
    Handler *first = exit_handlers;
    if (first) *next = *first, exit_handlers = first->next;
    pthread_mutex_unlock(&lock);
    free(first);
    return first != NULL;
}

/* Each is taken off its list first, since it may call `exit` in its turn. */
static void wind_down(void) {
    for (Handler next; take_handler(&next);) next.function(next.argument);
    while (running.destructor_count) running.destructors[--running.destructor_count]();
    /* Before `main`'s frame is reused: a stream's buffer may lie in it. */
    fflush(NULL);
}

static _Noreturn void leave(int status, void *caller) {
    if (is_child) _exit(status);
    pgaslab_exit(status, caller);
}

static _Noreturn void exit_from(int status, void *caller) {
    wind_down();
    leave(status, caller);
}

EXPORTED int pgaslab_run_program(const Program *program, int argc, char **argv) {
    running = *program, main_thread = pthread_self();
    pgaslab_construct(program, argc, argv);
    errno = 0;
    int status = program->main(argc, argv, environ);
    wind_down();
    if (is_child) _exit(status);
    return status;
}

/* After a fault, as after `abort`, no handler runs. */
EXPORTED void pgaslab_forget_program(void) {
    for (Handler next; take_handler(&next);) {}
    running = (Program){0};
}

EXPORTED _Noreturn void ENDING(exit)(int status) { exit_from(status, CALLER); }
EXPORTED _Noreturn void ENDING(_exit)(int status) { leave(status, CALLER); }
EXPORTED _Noreturn void ENDING(_Exit)(int status) __attribute__((alias("pgaslab_ending__exit")));
EXPORTED _Noreturn void ENDING(quick_exit)(int status) __attribute__((alias("pgaslab_ending__exit")));

EXPORTED _Noreturn void ENDING(err)(int status, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    vwarn(format, rest);
    va_end(rest);
    exit_from(status, CALLER);
}

EXPORTED _Noreturn void ENDING(errx)(int status, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    vwarnx(format, rest);
    va_end(rest);
    exit_from(status, CALLER);
}

EXPORTED void ENDING(error)(int status, int number, const char *format, ...) {
    va_list rest;
    fflush(stdout);
    va_start(rest, format);
    errno = number;
    (number ? vwarn : vwarnx)(format, rest);
    va_end(rest);
    if (status) exit_from(status, CALLER);
}

static _Noreturn void abort_from(const char *message, void *caller) {
    if (!is_child) pgaslab_abort(message, caller);
    warnx("%s", message);
    abort();
}

EXPORTED _Noreturn void ENDING(abort)(void) { abort_from("the program called abort()", CALLER); }

EXPORTED _Noreturn void ENDING(__assert_fail)(const char *claim, const char *file, unsigned line,
                                             const char *function) {
    char message[1024];
    snprintf(message, sizeof message, "assert(%.1000s) failed", claim);
    abort_from(message, CALLER);
}

void refuse_symmetric(const void *block, const char *routine, void *caller) {
    bool is_global = (size_t)((const char *)block - running.globals) < running.global_bytes;
    if (!is_global && (size_t)((const char *)block - running.heaps) >= running.heap_bytes) return;
    char message[128];
    if (is_global) snprintf(message, sizeof message, "%s() is given a global or a static, which is not from malloc()", routine);
    else snprintf(message, sizeof message, "%s() is given symmetric memory. Every PE must call shmem_%s() instead", routine, routine);
    abort_from(message, caller);
}

/* The core stops a thread with these signals, and knows it by its name (c/jumps.h). */
static const sigset_t *stoppable(int how, const sigset_t *set, sigset_t *room) {
    if (!set || how == SIG_UNBLOCK) return set;
    *room = *set;
    sigdelset(room, SIGURG);
    sigdelset(room, SIGSEGV);
    return room;
}

EXPORTED int ENDING(pthread_sigmask)(int how, const sigset_t *set, sigset_t *old) {
    return pthread_sigmask(how, stoppable(how, set, &(sigset_t){0}), old);
}

EXPORTED int ENDING(sigprocmask)(int how, const sigset_t *set, sigset_t *old) {
    return sigprocmask(how, stoppable(how, set, &(sigset_t){0}), old);
}

EXPORTED int ENDING(pthread_setname_np)(pthread_t thread, const char *name) { return 0; }

/* The threads that a program starts have the name that its first one has meanwhile. */
static bool has_other_threads(void) {
    char own[16] = "", path[300];
    int count = 0;
    prctl(PR_GET_NAME, own);
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; threads && (thread = readdir(threads));) {
        char name[16] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread->d_name);
        FILE *file = thread->d_name[0] == '.' ? NULL : fopen(path, "re");
        if (!file) continue;
        count += fscanf(file, "%15[^\n]", name) == 1 && !strcmp(name, own);
        fclose(file);
    }
    if (threads) closedir(threads);
    return count > 1;
}

/* From `main`, this ends the program once its threads have ended. The PE needs that thread. */
EXPORTED _Noreturn void RESOURCE(pthread_exit)(void *result) {
    if (is_child || !pthread_equal(pthread_self(), main_thread)) pthread_exit(result);
    while (has_other_threads()) usleep(2000);
    exit_from(0, CALLER);
}

/* The globals lie in shared memory, of which a child would get no copy. */
EXPORTED pid_t ENDING(fork)(void) {
    if (is_child || !running.global_bytes) {
        pid_t pid = fork();
        is_child |= pid == 0;
        return pid;
    }
    size_t nbytes = running.global_bytes;
    void *copy = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return -1;
    memcpy(copy, running.globals, nbytes);
    pid_t pid = fork();
    if (pid) {
        munmap(copy, nbytes);
        return pid;
    }
    is_child = true;
    if (mremap(copy, nbytes, nbytes, MREMAP_MAYMOVE | MREMAP_FIXED, running.globals) == MAP_FAILED) abort();
    return 0;
}

/* A program from `pgaslab cc` defines this, and it is found only if that was started by itself. */
extern const char pgaslab_python[] __attribute__((weak, visibility("default")));

/* Such a program needs a PE around it. The C library gives a constructor the process's arguments. */
__attribute__((constructor)) static void become_a_pe(int argc, char **argv) {
    if (!pgaslab_python) return;
    char **words = calloc(argc + 6, sizeof *words), *program = realpath("/proc/self/exe", NULL);
    if (words && program) {
        char *first[] = {(char *)pgaslab_python, "-P", "-m", "pgaslab.engine.standalone", program};
        memcpy(words, first, sizeof first);
        memcpy(words + 5, argv, argc * sizeof *argv);
        execv(pgaslab_python, words);
    }
    warn("cannot start %s", pgaslab_python);
    fprintf(stderr, "Type: pgaslab run -n 4 %s\n", argv[0]);
    _exit(127);
}
