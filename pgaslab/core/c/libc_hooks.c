/* The C library is not compiled with hooks. So `runtime/c_imports.py` sends a program's calls of
   the common routines that touch their caller's memory, or that sleep, to those here of the same name. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <ctype.h>
#include <printf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "hooks.h"

extern Hooks pgaslab_hooks;

#pragma GCC visibility push(default)

#define CALLER __builtin_return_address(0)
#define READS(at, n) pgaslab_hooks.access(at, n, 0, caller)
#define WRITES(at, n) pgaslab_hooks.access(at, n, 1, caller)
#define UNSEEN(at, name) pgaslab_hooks.unseen(at, name, 0, caller)
#define READS_STRING(s) READS(s, strlen(s) + 1)
#define WRITES_STRING(s) WRITES(s, strlen(s) + 1)
#define READS_AT_MOST(s, n) READS(s, strnlen(s, n) + (strnlen(s, n) < (n)))
#define READS_UP_TO(s, found) (found ? READS(s, found - s + 1) : READS_STRING(s))

/* `before` and `after` say what the call touches. The second can use its `result`. */
#define WRAP(T, name, parameters, arguments, before, after) \
    T pgaslab_hook_##name parameters {                            \
        void *caller = CALLER;                              \
        before;                                             \
        T result = name arguments;                          \
        after;                                              \
        return result;                                      \
    }

#define COPY(name) \
    WRAP(void *, name, (void *to, const void *from, size_t n), (to, from, n), READS(from, n); WRITES(to, n), )
COPY(memcpy) COPY(memmove) COPY(mempcpy)
WRAP(void *, memset, (void *to, int c, size_t n), (to, c, n), WRITES(to, n), )
WRAP(int, memcmp, (const void *a, const void *b, size_t n), (a, b, n), , READS(a, n); READS(b, n))
WRAP(int, bcmp, (const void *a, const void *b, size_t n), (a, b, n), , READS(a, n); READS(b, n))
WRAP(char *, memchr, (const char *s, int c, size_t n), (s, c, n), , READS(s, result ? result - s + 1 : n))

void pgaslab_hook_bcopy(const void *from, void *to, size_t n) {
    void *caller = CALLER;
    READS(from, n), WRITES(to, n), memmove(to, from, n);
}

void pgaslab_hook_bzero(void *to, size_t n) { pgaslab_hooks.access(to, n, 1, CALLER), memset(to, 0, n); }

void pgaslab_hook_qsort(void *all, size_t n, size_t size, int (*compare)(const void *, const void *)) {
    void *caller = CALLER;
    READS(all, n * size), WRITES(all, n * size), qsort(all, n, size, compare);
}

/* From version 15 on, clang calls these by itself. */
void *__tsan_memcpy(void *, const void *, size_t) __attribute__((alias("pgaslab_hook_memcpy")));
void *__tsan_memmove(void *, const void *, size_t) __attribute__((alias("pgaslab_hook_memmove")));
void *__tsan_memset(void *, int, size_t) __attribute__((alias("pgaslab_hook_memset")));

static void compares(const char *a, const char *b, size_t most, int folds, void *caller) {
    size_t n = 0;
    while (n < most && a[n] && (folds ? tolower((unsigned char)a[n]) == tolower((unsigned char)b[n]) : a[n] == b[n]))
        n++;
    READS(a, n + (n < most)), READS(b, n + (n < most));
}

#define STRING(T, name) WRAP(T, name, (const char *s), (s), READS_STRING(s), )
#define STRINGS (char *a, const char *b)
#define BOUNDED (char *a, const char *b, size_t n)
STRING(size_t, strlen) STRING(char *, strdup) STRING(int, puts)
STRING(int, atoi) STRING(long, atol) STRING(double, atof)
WRAP(size_t, strnlen, (const char *s, size_t n), (s, n), READS_AT_MOST(s, n), )
WRAP(char *, strndup, (const char *s, size_t n), (s, n), READS_AT_MOST(s, n), )
WRAP(char *, strcpy, STRINGS, (a, b), READS_STRING(b), WRITES_STRING(a))
WRAP(char *, stpcpy, STRINGS, (a, b), READS_STRING(b), WRITES_STRING(a))
WRAP(char *, strncpy, BOUNDED, (a, b, n), READS_AT_MOST(b, n), WRITES(a, n))
WRAP(char *, stpncpy, BOUNDED, (a, b, n), READS_AT_MOST(b, n), WRITES(a, n))
WRAP(char *, strcat, STRINGS, (a, b), READS_STRING(a); READS_STRING(b); char *end = a + strlen(a), WRITES_STRING(end))
WRAP(char *, strncat, BOUNDED, (a, b, n), READS_STRING(a); READS_AT_MOST(b, n); char *end = a + strlen(a),
     WRITES_STRING(end))
WRAP(int, strcmp, STRINGS, (a, b), , compares(a, b, SIZE_MAX, 0, caller))
WRAP(int, strcasecmp, STRINGS, (a, b), , compares(a, b, SIZE_MAX, 1, caller))
WRAP(int, strncmp, BOUNDED, (a, b, n), , compares(a, b, n, 0, caller))
WRAP(int, strncasecmp, BOUNDED, (a, b, n), , compares(a, b, n, 1, caller))
WRAP(char *, strchr, (const char *s, int c), (s, c), , READS_UP_TO(s, result))
WRAP(char *, strrchr, (const char *s, int c), (s, c), READS_STRING(s), )
WRAP(char *, strstr, STRINGS, (a, b), READS_STRING(b), READS(a, result ? result - a + strlen(b) : strlen(a) + 1))
WRAP(char *, strpbrk, STRINGS, (a, b), READS_STRING(b), READS_UP_TO(a, result))
WRAP(size_t, strspn, STRINGS, (a, b), READS_STRING(b), READS(a, result + 1))
WRAP(size_t, strcspn, STRINGS, (a, b), READS_STRING(b), READS(a, result + 1))
WRAP(char *, strsep, (char **s, const char *b), (s, b), READS_STRING(b); UNSEEN(*s, "strsep"), WRITES(s, sizeof *s))

#define INTEGER(T, name) \
    WRAP(T, name, (const char *s, char **end, int base), (s, end, base), READS_STRING(s), WRITES(end, sizeof *end))
#define REAL(T, name) WRAP(T, name, (const char *s, char **end), (s, end), READS_STRING(s), WRITES(end, sizeof *end))
INTEGER(long, strtol) INTEGER(unsigned long, strtoul) INTEGER(long long, strtoll) INTEGER(unsigned long long, strtoull)
REAL(double, strtod) REAL(float, strtof)

static void moves(const struct iovec *parts, ssize_t nbytes, int writes, void *caller) {
    for (; nbytes > 0; nbytes -= parts++->iov_len)
        pgaslab_hooks.access(parts->iov_base, (size_t)nbytes < parts->iov_len ? nbytes : parts->iov_len, writes, caller);
}

#define MOVED (result > 0 ? result : 0)
WRAP(int, fputs, (const char *s, FILE *f), (s, f), READS_STRING(s), )
WRAP(char *, fgets, (char *s, int n, FILE *f), (s, n, f), , if (result) WRITES_STRING(s))
WRAP(size_t, fread, (void *p, size_t size, size_t n, FILE *f), (p, size, n, f), , WRITES(p, size * result))
WRAP(size_t, fwrite, (void *p, size_t size, size_t n, FILE *f), (p, size, n, f), , READS(p, size * result))
WRAP(ssize_t, read, (int fd, void *p, size_t n), (fd, p, n), , WRITES(p, MOVED))
WRAP(ssize_t, write, (int fd, void *p, size_t n), (fd, p, n), , READS(p, MOVED))
WRAP(ssize_t, pread, (int fd, void *p, size_t n, off_t at), (fd, p, n, at), , WRITES(p, MOVED))
WRAP(ssize_t, pwrite, (int fd, void *p, size_t n, off_t at), (fd, p, n, at), , READS(p, MOVED))
WRAP(ssize_t, readv, (int fd, const struct iovec *v, int n), (fd, v, n), , moves(v, result, 1, caller))
WRAP(ssize_t, writev, (int fd, const struct iovec *v, int n), (fd, v, n), , moves(v, result, 0, caller))
WRAP(int, gethostname, (char *s, size_t n), (s, n), , if (!result) WRITES_STRING(s))
WRAP(time_t, time, (time_t *t), (t), , WRITES(t, sizeof *t))
WRAP(int, gettimeofday, (struct timeval *t, void *zone), (t, zone), , WRITES(t, sizeof *t))
WRAP(int, clock_gettime, (clockid_t clock, struct timespec *t), (clock, t), , WRITES(t, sizeof *t))
WRAP(int, rand_r, (unsigned *seed), (seed), READS(seed, sizeof *seed), WRITES(seed, sizeof *seed))

/* Report the strings that a format prints. */
static void prints(const char *format, va_list given, void *caller) {
    va_list rest;
    va_copy(rest, given);
    READS_STRING(format);
    for (const char *at = format; (at = strchr(at, '%'));) {
        char one[32] = "";
        int types[3], last_number = -1;
        size_t length = 2 + strspn(at + 1, "-+ #'0123456789.*hlLqjzt");
        if (!at[length - 1]) break;
        if (length >= sizeof one || at[length - 1] == '$') {
            UNSEEN(ANY_ADDRESS, "printf");
            break;
        }
        size_t count = parse_printf_format(memcpy(one, at, length), 3, types);
        const char *dot = strchr(one, '.');
        for (size_t k = 0; k < count && k < 3; k++) {
            if (types[k] == PA_STRING) {
                const char *s = va_arg(rest, const char *);
                size_t most = !dot ? SIZE_MAX : dot[1] == '*' ? (size_t)last_number : (size_t)atoi(dot + 1);
                if (s) READS_AT_MOST(s, most);
            } else if (strchr("nsS", at[length - 1]) && k == count - 1) UNSEEN(va_arg(rest, void *), "printf");
            else if (types[k] == (PA_DOUBLE | PA_FLAG_LONG_DOUBLE)) (void)va_arg(rest, long double);
            else if (types[k] == PA_DOUBLE) (void)va_arg(rest, double);
            else last_number = (int)va_arg(rest, long);
        }
        at += length;
    }
    va_end(rest);
}

/* Report the first `count` variables that a format has filled. */
static void scanned(const char *at, va_list rest, int count, void *caller) {
    while (count >= 0 && (at = strchr(at, '%'))) {
        int skips = *++at == '*';
        char *size;
        size_t width = strtoul(at + skips, &size, 10), sizes = strspn(size, "hlLqjztm"), n;
        char kind = size[sizes];
        at = kind == '[' ? strchr(size + sizes + 2 + (size[sizes + 1] == '^'), ']') : size + sizes + 1;
        if (kind == '$') UNSEEN(ANY_ADDRESS, "scanf");
        if (!kind || kind == '$' || !at) return;
        if (skips || kind == '%') continue;
        if (count == 0 && kind != 'n') return;
        char *to = va_arg(rest, char *);
        if (strchr("SC", kind) || (*size == 'l' && strchr("sc[", kind))) UNSEEN(to, "scanf");
        if (kind == 'p' || *size == 'm') n = sizeof(void *);
        else if (kind == 's' || kind == '[') n = strlen(to) + 1;
        else if (strchr("cCS", kind)) n = width && kind == 'c' ? width : 1;
        else if (strchr("aefgAEFG", kind)) n = !sizes ? 4 : *size == 'L' ? sizeof(long double) : 8;
        else n = !sizes ? 4 : *size == 'h' ? 3 - sizes : 8;
        WRITES(to, n);
        count -= kind != 'n';
    }
}

#define LIST(...) __VA_ARGS__
#define PRINTS(name, parameters, arguments, after)                                       \
    WRAP(int, v##name, (LIST parameters const char *format, va_list rest),               \
         (LIST arguments format, rest), prints(format, rest, caller), after)             \
    int pgaslab_hook_##name(LIST parameters const char *format, ...) {                         \
        void *caller = CALLER;                                                           \
        va_list rest;                                                                    \
        va_start(rest, format);                                                          \
        prints(format, rest, caller);                                                    \
        int result = v##name(LIST arguments format, rest);                               \
        va_end(rest);                                                                    \
        after;                                                                           \
        return result;                                                                   \
    }
PRINTS(printf, (), (), )
PRINTS(fprintf, (FILE *f, ), (f, ), )
PRINTS(sprintf, (char *s, ), (s, ), WRITES(s, MOVED + 1))
PRINTS(snprintf, (char *s, size_t n, ), (s, n, ), WRITES(s, (size_t)MOVED < n ? MOVED + 1 : n))

/* The headers choose among three symbols for each, by the program's standard. */
#define SCANS_AS(symbol, name, parameters, arguments, before)      \
    int pgaslab_hook_##symbol(LIST parameters const char *format, ...) { \
        void *caller = CALLER;                                     \
        va_list rest, again;                                       \
        va_start(rest, format);                                    \
        va_copy(again, rest);                                      \
        before;                                                    \
        int result = v##name(LIST arguments format, rest);         \
        scanned(format, again, result, caller);                    \
        va_end(again);                                             \
        va_end(rest);                                              \
        return result;                                             \
    }
#define SCANS(name, ...) \
    SCANS_AS(name, name, __VA_ARGS__) SCANS_AS(__isoc99_##name, name, __VA_ARGS__) SCANS_AS(__isoc23_##name, name, __VA_ARGS__)
SCANS(scanf, (), (), )
SCANS(fscanf, (FILE *f, ), (f, ), )
SCANS(sscanf, (const char *s, ), (s, ), READS_STRING(s))

#define SLEEPS(T, name, parameters, arguments, before) \
    WRAP(T, name, parameters, arguments, before; pgaslab_hooks.sleep(caller), pgaslab_hooks.sleep(NULL))
#define TIMES READS(t, sizeof *t); UNSEEN(left, "nanosleep")
SLEEPS(unsigned, sleep, (unsigned seconds), (seconds), )
SLEEPS(int, usleep, (useconds_t us), (us), )
SLEEPS(int, nanosleep, (struct timespec *t, struct timespec *left), (t, left), TIMES)
SLEEPS(int, clock_nanosleep, (clockid_t clock, int flags, struct timespec *t, struct timespec *left),
       (clock, flags, t, left), TIMES)
