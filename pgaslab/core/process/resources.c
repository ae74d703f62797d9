/* The memory and the files that a program has not given back, which the end of a process would. */
#include "process.h"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* A hash set with linear probing. An empty slot holds 0. */
typedef struct {
    uintptr_t *slots;
    size_t capacity, count;
} Set;

/* Whole pages from `mmap`. */
typedef struct Mapping {
    uintptr_t start, end;
    struct Mapping *next;
} Mapping;

static Set blocks, streams, folders, descriptors;
static Mapping *mappings;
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

static uintptr_t end_of_pages(void *start, size_t nbytes) {
    return ((uintptr_t)start + nbytes + getpagesize() - 1) & -(uintptr_t)getpagesize();
}

static void insert_mapping(Mapping **link, uintptr_t start, uintptr_t end) {
    Mapping *mapping = start < end ? malloc(sizeof *mapping) : NULL;
    if (mapping) *mapping = (Mapping){start, end, *link}, *link = mapping;
}

/* A program may unmap any part of a mapping. */
static void cut_mappings(void *address, size_t nbytes) {
    uintptr_t start = (uintptr_t)address, end = end_of_pages(address, nbytes);
    for (Mapping **link = &mappings, *each; (each = *link);) {
        if (each->end <= start || end <= each->start) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        insert_mapping(link, end, each->end);
        insert_mapping(link, each->start, start);
        free(each);
    }
}

static void empty_mappings(bool release) {
    pthread_mutex_lock(&lock);
    for (Mapping *each; (each = mappings); free(each)) {
        mappings = each->next;
        if (release) munmap((void *)each->start, each->end - each->start);
    }
    pthread_mutex_unlock(&lock);
}

static void free_block(uintptr_t key) { free((void *)key); }
static void close_folder(uintptr_t key) { closedir((DIR *)key); }
static void close_descriptor(uintptr_t key) { close((int)key); }

static void close_stream(uintptr_t key) {
    /* A thread may have been ended with the stream's lock. */
    __fsetlocking((FILE *)key, FSETLOCKING_BYCALLER);
    fclose((FILE *)key);
}

void track_resources(bool on) {
    empty(&blocks, NULL);
    empty(&streams, NULL);
    empty(&folders, NULL);
    empty(&descriptors, NULL);
    empty_mappings(false);
    tracking = on;
}

EXPORTED void pgaslab_close_files(void) {
    empty(&streams, close_stream);
    empty(&folders, close_folder);
    empty(&descriptors, close_descriptor);
}

EXPORTED void pgaslab_free_memory(void) {
    empty(&blocks, free_block);
    empty_mappings(true);
}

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
EXPORTED char *RESOURCE(strndup)(const char *text, size_t most) { return taken(strndup(text, most)); }
EXPORTED void *RESOURCE(memalign)(size_t alignment, size_t size) { return taken(memalign(alignment, size)); }
EXPORTED void *RESOURCE(valloc)(size_t size) { return taken(valloc(size)); }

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

EXPORTED void *RESOURCE(mmap)(void *wanted, size_t nbytes, int access, int flags, int descriptor, off_t offset) {
    void *start = mmap(wanted, nbytes, access, flags, descriptor, offset);
    /* Fixed pages replace others: those are either listed already, or not the program's to give back. */
    if (start == MAP_FAILED || flags & MAP_FIXED || !tracking) return start;
    pthread_mutex_lock(&lock);
    insert_mapping(&mappings, (uintptr_t)start, end_of_pages(start, nbytes));
    pthread_mutex_unlock(&lock);
    return start;
}

/* The lock is held over the call, or another thread could be given these pages and list them first. */
EXPORTED int RESOURCE(munmap)(void *start, size_t nbytes) {
    pthread_mutex_lock(&lock);
    int result = munmap(start, nbytes);
    if (!result) cut_mappings(start, nbytes);
    pthread_mutex_unlock(&lock);
    return result;
}

EXPORTED void *RESOURCE(mremap)(void *old, size_t old_bytes, size_t nbytes, int flags, void *wanted) {
    pthread_mutex_lock(&lock);
    void *start = mremap(old, old_bytes, nbytes, flags, flags & MREMAP_FIXED ? wanted : NULL);
    if (start != MAP_FAILED && tracking) {
        cut_mappings(old, old_bytes);
        if (!(flags & MREMAP_FIXED)) insert_mapping(&mappings, (uintptr_t)start, end_of_pages(start, nbytes));
    }
    pthread_mutex_unlock(&lock);
    return start;
}

static FILE *opened(FILE *stream) {
    add(&streams, (uintptr_t)stream);
    return stream;
}

EXPORTED FILE *RESOURCE(fopen)(const char *path, const char *mode) { return opened(fopen(path, mode)); }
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

EXPORTED DIR *RESOURCE(opendir)(const char *path) {
    DIR *folder = opendir(path);
    add(&folders, (uintptr_t)folder);
    return folder;
}

EXPORTED DIR *RESOURCE(fdopendir)(int descriptor) {
    DIR *folder = fdopendir(descriptor);
    if (folder) drop(&descriptors, descriptor);
    add(&folders, (uintptr_t)folder);
    return folder;
}

EXPORTED int RESOURCE(closedir)(DIR *folder) {
    drop(&folders, (uintptr_t)folder);
    return closedir(folder);
}

static int given(int descriptor) {
    if (descriptor > STDERR_FILENO) add(&descriptors, descriptor);
    return descriptor;
}

static int given_two(int result, const int *ends) {
    if (!result) given(ends[0]), given(ends[1]);
    return result;
}

#define GIVES(name, parameters, ...) \
    EXPORTED int RESOURCE(name) parameters { return given(name(__VA_ARGS__)); }
#define GIVES_TWO(name, parameters, ...) \
    EXPORTED int RESOURCE(name) parameters { return given_two(name(__VA_ARGS__), ends); }

/* A `mode` that the caller has left out is a register's old value, which is then not used. */
GIVES(open, (const char *path, int flags, mode_t mode), path, flags, mode)
GIVES(openat, (int folder, const char *path, int flags, mode_t mode), folder, path, flags, mode)
GIVES(creat, (const char *path, mode_t mode), path, mode)
GIVES(mkstemp, (char *pattern), pattern)
GIVES(memfd_create, (const char *name, unsigned flags), name, flags)
GIVES(eventfd, (unsigned count, int flags), count, flags)
GIVES(epoll_create1, (int flags), flags)
GIVES(dup, (int old), old)
GIVES(socket, (int domain, int type, int protocol), domain, type, protocol)
GIVES(accept, (int listener, struct sockaddr *peer, socklen_t *size), listener, peer, size)
GIVES(accept4, (int listener, struct sockaddr *peer, socklen_t *size, int flags), listener, peer, size, flags)
GIVES_TWO(pipe, (int ends[2]), ends)
GIVES_TWO(pipe2, (int ends[2], int flags), ends, flags)
GIVES_TWO(socketpair, (int domain, int type, int protocol, int ends[2]), domain, type, protocol, ends)

EXPORTED int RESOURCE(close)(int descriptor) {
    drop(&descriptors, descriptor);
    return close(descriptor);
}
