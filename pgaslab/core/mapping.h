/* Mapping a segment, and taking and giving back its pages. */
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __linux__
/* Older headers lack these; older kernels refuse them, which the callers allow for. */
#define POPULATE_WRITE 23
#define COLLAPSE 25
#endif

/* Map a file at a multiple of `align`, which huge pages need and mmap does not promise. */
static char *map_aligned(int fd, size_t length, size_t align) {
    char *room = mmap(NULL, length + align, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED) return NULL;
    size_t skip = -(uintptr_t)room & (align - 1);
    if (mmap(room + skip, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        int error = errno;
        munmap(room, length + align);
        errno = error;
        return NULL;
    }
    if (skip) munmap(room, skip);
    munmap(room + skip + length, align - skip);
#ifdef MADV_DONTDUMP
    /* A crashing PE would otherwise write out every heap's whole reservation. */
    madvise(room + skip, length, MADV_DONTDUMP);
#endif
    return room + skip;
}

/* Back a range with memory now, in huge pages where whole ones fit. Gives 0 if there is none. */
static int commit_pages(char *start, size_t length, size_t huge, int portable) {
    size_t page = sysconf(_SC_PAGESIZE), skip = (uintptr_t)start & (page - 1);
#ifdef __linux__
    if (!portable) {
        /* Shared memory gets huge pages only by collapsing, which needs one page to start from. */
        for (char *at = start + (-(uintptr_t)start & (huge - 1)); at + huge <= start + length; at += huge)
            if (madvise(at, page, POPULATE_WRITE) || madvise(at, huge, COLLAPSE)) break;
        if (!madvise(start - skip, length + skip, POPULATE_WRITE)) return 1;
        if (errno != EINVAL) return 0;
    }
#endif
    for (size_t at = 0; at < length; at += page) ((volatile char *)start)[at] = 0;
    return 1;
}

/* Give back the pages that lie wholly in a range. They read as zeros from then on. */
static void release_pages(char *start, size_t length) {
    size_t page = sysconf(_SC_PAGESIZE), skip = -(uintptr_t)start & (page - 1);
    if (length < skip + page) return;
#ifdef MADV_REMOVE
    madvise(start + skip, (length - skip) & ~(page - 1), MADV_REMOVE);
#else
    madvise(start + skip, (length - skip) & ~(page - 1), MADV_FREE);
#endif
}
