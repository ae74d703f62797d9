/* The memory and the files that a program has not given back, which the end of a process would. */
#include "process.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A hash set with linear probing. An empty slot holds 0. */
typedef struct {
    uintptr_t *slots;
    size_t capacity, count;
} Set;

static Set blocks, streams, descriptors;
static bool tracking;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static size_t home(const Set *set, uintptr_t key) {
    return (key * UINT64_C(0x9E3779B97F4A7C15) >> 32) & (set->capacity - 1);
}

static size_t find(const Set *set, uintptr_t key) {
    size_t at = home(set, key);
    while (set->slots[at] && set->slots[at] != key) at = (at + 1) & (set->capacity - 1);
    return at;
}

static bool make_room(Set *set) {
    if (2 * set->count < set->capacity) return true;
    Set grown = {NULL, set->capacity ? 2 * set->capacity : 64, set->count};
    if (!(grown.slots = calloc(grown.capacity, sizeof *grown.slots))) return false;
    for (size_t at = 0; at < set->capacity; at++)
        if (set->slots[at]) grown.slots[find(&grown, set->slots[at])] = set->slots[at];
    free(set->slots);
    *set = grown;
    return true;
}

static void add(Set *set, uintptr_t key) {
    if (!tracking || !key) return;
    pthread_mutex_lock(&lock);
    if (make_room(set)) {
        uintptr_t *slot = &set->slots[find(set, key)];
        set->count += !*slot;
        *slot = key;
    }
    pthread_mutex_unlock(&lock);
}

static void drop(Set *set, uintptr_t key) {
    if (!key) return;
    pthread_mutex_lock(&lock);
    size_t hole = set->count ? find(set, key) : 0, mask = set->capacity - 1;
    if (set->count && set->slots[hole]) {
        /* Move up each later key whose search would now end at the hole. */
        for (size_t at = (hole + 1) & mask; set->slots[at]; at = (at + 1) & mask)
            if (((at - home(set, set->slots[at])) & mask) >= ((at - hole) & mask)) {
                set->slots[hole] = set->slots[at];
                hole = at;
            }
        set->slots[hole] = 0;
        set->count--;
    }
    pthread_mutex_unlock(&lock);
}

static void empty(Set *set, void (*release)(uintptr_t)) {
    pthread_mutex_lock(&lock);
    Set taken = *set;
    *set = (Set){0};
    pthread_mutex_unlock(&lock);
    for (size_t at = 0; release && at < taken.capacity; at++)
        if (taken.slots[at]) release(taken.slots[at]);
    free(taken.slots);
}

static void free_block(uintptr_t key) { free((void *)key); }
static void close_stream(uintptr_t key) { fclose((FILE *)key); }
static void close_descriptor(uintptr_t key) { close((int)key); }

void track_resources(bool on) {
    empty(&blocks, NULL);
    empty(&streams, NULL);
    empty(&descriptors, NULL);
    tracking = on;
}

EXPORTED void pgaslab_close_files(void) {
    empty(&streams, close_stream);
    empty(&descriptors, close_descriptor);
}

EXPORTED void pgaslab_free_memory(void) { empty(&blocks, free_block); }

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void after_fork(void) { pthread_mutex_unlock(&lock); }
__attribute__((constructor)) static void allow_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}

static void *taken(void *block) {
    add(&blocks, (uintptr_t)block);
    return block;
}

EXPORTED void *RESOURCE(malloc)(size_t size) { return taken(malloc(size)); }
EXPORTED void *RESOURCE(calloc)(size_t count, size_t size) { return taken(calloc(count, size)); }
EXPORTED char *RESOURCE(strdup)(const char *text) { return taken(strdup(text)); }

EXPORTED void *RESOURCE(aligned_alloc)(size_t alignment, size_t size) {
    return taken(aligned_alloc(alignment, size));
}

EXPORTED int RESOURCE(posix_memalign)(void **block, size_t alignment, size_t size) {
    int error = posix_memalign(block, alignment, size);
    if (!error) taken(*block);
    return error;
}

EXPORTED void RESOURCE(free)(void *block) {
    refuse_symmetric(block, "free", CALLER);
    drop(&blocks, (uintptr_t)block);
    free(block);
}

/* Every routine of the C library that may free a caller's block must be here, or it is freed twice. */

EXPORTED void *RESOURCE(realloc)(void *block, size_t size) {
    uintptr_t old = (uintptr_t)block;
    refuse_symmetric(block, "realloc", CALLER);
    drop(&blocks, old);
    void *moved = realloc(block, size);
    add(&blocks, moved || !size ? (uintptr_t)moved : old);
    return moved;
}

EXPORTED void *RESOURCE(reallocarray)(void *block, size_t count, size_t size) {
    size_t total;
    return RESOURCE(realloc)(block, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

EXPORTED ssize_t RESOURCE(getdelim)(char **line, size_t *size, int delimiter, FILE *stream) {
    drop(&blocks, (uintptr_t)*line);
    ssize_t length = getdelim(line, size, delimiter, stream);
    taken(*line);
    return length;
}

EXPORTED ssize_t RESOURCE(__getdelim)(char **line, size_t *size, int delimiter, FILE *stream) {
    return RESOURCE(getdelim)(line, size, delimiter, stream);
}

EXPORTED ssize_t RESOURCE(getline)(char **line, size_t *size, FILE *stream) {
    return RESOURCE(getdelim)(line, size, '\n', stream);
}

static FILE *opened(FILE *stream) {
    add(&streams, (uintptr_t)stream);
    return stream;
}

EXPORTED FILE *RESOURCE(fopen)(const char *path, const char *mode) { return opened(fopen(path, mode)); }
EXPORTED FILE *RESOURCE(fopen64)(const char *path, const char *mode) { return RESOURCE(fopen)(path, mode); }
EXPORTED FILE *RESOURCE(tmpfile)(void) { return opened(tmpfile()); }

EXPORTED FILE *RESOURCE(fdopen)(int descriptor, const char *mode) {
    FILE *stream = fdopen(descriptor, mode);
    if (!stream || descriptor <= STDERR_FILENO) return stream;
    drop(&descriptors, descriptor);
    return opened(stream);
}

EXPORTED int RESOURCE(fclose)(FILE *stream) {
    if (stream == stdin || stream == stdout || stream == stderr) return fflush(stream);
    drop(&streams, (uintptr_t)stream);
    return fclose(stream);
}

EXPORTED int RESOURCE(open)(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int descriptor = open(path, flags, mode);
    if (descriptor > STDERR_FILENO) add(&descriptors, descriptor);
    return descriptor;
}

EXPORTED int RESOURCE(close)(int descriptor) {
    drop(&descriptors, descriptor);
    return close(descriptor);
}
