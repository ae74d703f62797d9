/* The C library's state: as in a new process for each program, and afterwards as the PE had it. */
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>
#include <wchar.h>

static struct {
    int standard[3], directory;
    FILE *streams[3];
    char **environment, *locale, *name, *short_name;
    fenv_t arithmetic;
    sigset_t blocked;
    struct sigaction actions[NSIG];
} saved;

static size_t environment_bytes(char **variables) {
    size_t count = 0;
    while (variables && variables[count]) count++;
    return count * sizeof *variables;
}

/* Each line leaves at once, so that it is seen in time. The program may have lent its own buffers. */
EXPORTED void pgaslab_buffer_streams(void) {
    static char input[BUFSIZ], output[BUFSIZ];
    setvbuf(stdin, input, _IOLBF, sizeof input);
    setvbuf(stdout, output, _IOLBF, sizeof output);
    setvbuf(stderr, NULL, _IONBF, 0);
}

EXPORTED void pgaslab_flush_output(void) { fflush(stdout); }

static void seed_generators(void) {
    static int32_t table[32];
    initstate(1, (char *)table, sizeof table);
    seed48((unsigned short[3]){0});
}

static void restore_descriptor(int number) {
    if (saved.standard[number] >= 0) dup2(saved.standard[number], number);
}

/* With `tracked`, what the program takes can later be given back for it. */
EXPORTED void pgaslab_begin_program(char *name, bool tracked) {
    FILE *streams[] = {stdin, stdout, stderr};
    for (int k = 0; k < 3; k++) {
        saved.streams[k] = streams[k];
        saved.standard[k] = fcntl(k, F_DUPFD_CLOEXEC, 3);
        /* Only this makes a stream forget whether it was for bytes or for wide characters. */
        if (fwide(streams[k], 0) && lseek(k, 0, SEEK_CUR) >= 0 && freopen(NULL, k ? "a" : "r", streams[k]))
            restore_descriptor(k);
        clearerr(streams[k]);
    }
    pgaslab_buffer_streams();
    saved.directory = open(".", O_PATH | O_CLOEXEC);
    size_t nbytes = environment_bytes(environ);
    if ((saved.environment = calloc(1, nbytes + sizeof *environ)) && nbytes)
        memcpy(saved.environment, environ, nbytes);
    saved.locale = strdup(setlocale(LC_ALL, NULL));
    setlocale(LC_ALL, "C");
    saved.name = program_invocation_name, saved.short_name = program_invocation_short_name;
    program_invocation_name = name, program_invocation_short_name = basename(name);
    fegetenv(&saved.arithmetic);
    fesetenv(FE_DFL_ENV);
    pthread_sigmask(SIG_SETMASK, NULL, &saved.blocked);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &saved.actions[number]);
    seed_generators();
    /* 0, and not 1, has getopt forget the rest of its state too. */
    optind = 0, opterr = 1, optarg = NULL;
    track_resources(tracked);
}

static void restore_signals(uintptr_t code, size_t nbytes) {
    for (int timer = ITIMER_REAL; timer <= ITIMER_PROF; timer++)
        setitimer(timer, &(struct itimerval){0}, NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) || now.sa_handler == saved.actions[number].sa_handler) continue;
        /* Any other handler is one that the runtime has installed meanwhile. */
        if (now.sa_handler == SIG_IGN || now.sa_handler == SIG_DFL || (uintptr_t)now.sa_handler - code < nbytes)
            sigaction(number, &saved.actions[number], NULL);
    }
    pthread_sigmask(SIG_SETMASK, &saved.blocked, NULL);
}

static void restore_environment(void) {
    size_t nbytes = environment_bytes(saved.environment);
    if (nbytes && (nbytes != environment_bytes(environ) || memcmp(environ, saved.environment, nbytes))) {
        clearenv();
        for (char **variable = saved.environment; *variable; variable++) putenv(*variable);
    }
    free(saved.environment);
}

/* The program's code is the `nbytes` from `code` on. */
EXPORTED void pgaslab_end_program(uintptr_t code, size_t nbytes) {
    restore_signals(code, nbytes);
    stdin = saved.streams[0], stdout = saved.streams[1], stderr = saved.streams[2];
    fflush(stdout);
    fflush(stderr);
    __fpurge(stdin);
    pgaslab_buffer_streams();
    for (int k = 0; k < 3; k++) {
        restore_descriptor(k);
        close(saved.standard[k]);
    }
    if (saved.directory >= 0 && fchdir(saved.directory)) perror("pgaslab: back to the PE's directory");
    close(saved.directory);
    restore_environment();
    setlocale(LC_ALL, saved.locale);
    free(saved.locale);
    program_invocation_name = saved.name, program_invocation_short_name = saved.short_name;
    fesetenv(&saved.arithmetic);
    /* The program may have lent its own table. */
    seed_generators();
}
